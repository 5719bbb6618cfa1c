//! Sets of an op's axes.

use std::ops::{BitAnd, BitOr, Sub};

/// An axis, by its place among the op's.
pub type Axis = usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AxisSet(u16);

impl AxisSet {
    pub const EMPTY: Self = Self(0);
    /// In a formula without named axes, the elements of a row.
    pub const ROW: Self = Self(1);
    pub const CAPACITY: usize = u16::BITS as usize;

    pub fn of(axis: Axis) -> Self {
        Self(1 << axis)
    }

    pub fn bits(self) -> u16 {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, axis: Axis) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Axis> {
        (0..(u16::BITS - self.0.leading_zeros()) as usize).filter(move |&axis| self.has(axis))
    }
}

impl BitOr for AxisSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for AxisSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for AxisSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Axis> for AxisSet {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        axes.into_iter().fold(Self::EMPTY, |all, axis| all | Self::of(axis))
    }
}

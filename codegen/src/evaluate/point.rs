//! Where a formula is evaluated: the sizes of its axes, and the numbers of its arguments.

use std::collections::BTreeMap;

use crate::ir::{Axis, AxisSet};

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.next() >> 11) as f64 / (1u64 << 53) as f64)
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.next() % count as u64) as usize
    }

    pub fn choose<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }
}

/// The size of each axis. A lane is a position along every one, as a number in row-major order.
///
/// A value has a number for each place along its own axes only, in the same order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    sizes: Vec<usize>,
    /// The step in a lane along each axis.
    steps: Vec<usize>,
}

impl Shape {
    pub fn new(sizes: Vec<usize>) -> Self {
        let steps = (0..sizes.len()).map(|axis| sizes[axis + 1..].iter().map(|&size| size.max(1)).product()).collect();
        Self { sizes, steps }
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    pub fn count(&self, axes: AxisSet) -> usize {
        axes.iter().map(|axis| self.sizes[axis]).product()
    }

    pub fn position(&self, lane: usize, axis: Axis) -> usize {
        lane / self.steps[axis] % self.sizes[axis].max(1)
    }

    /// The same lane, but for its position along one axis.
    pub fn moved(&self, lane: usize, axis: Axis, position: usize) -> usize {
        lane - self.position(lane, axis) * self.steps[axis] + position * self.steps[axis]
    }

    /// Which of the places along these axes a lane is at.
    pub fn place(&self, axes: AxisSet, lane: usize) -> usize {
        match self.sizes.len() {
            _ if axes.is_empty() => 0,
            1 => lane,
            _ => axes.iter().fold(0, |place, axis| place * self.sizes[axis] + self.position(lane, axis)),
        }
    }

    /// The lane that is at this place along these axes, and where `lane` is along the others.
    pub fn lane(&self, lane: usize, axes: AxisSet, mut place: usize) -> usize {
        if self.sizes.len() == 1 {
            return if axes.is_empty() { lane } else { place };
        }
        axes.iter().rev().fold(lane, |lane, axis| {
            let position = place % self.sizes[axis];
            place /= self.sizes[axis];
            self.moved(lane, axis, position)
        })
    }

    /// A lane for each place along these axes.
    pub fn lanes(&self, lane: usize, axes: AxisSet) -> impl Iterator<Item = usize> {
        (0..self.count(axes)).map(move |place| self.lane(lane, axes, place))
    }
}

/// An argument that is absent has no numbers. A bool is 0 or 1, and a `str` the position of its choice.
#[derive(Clone, Debug)]
pub struct Point {
    pub shape: Shape,
    pub args: Vec<Vec<f64>>,
    pub output_grads: Vec<Vec<f64>>,
    /// The seed of each `uniform()`, and the draws at some places that have been set instead.
    pub draws: u64,
    pub steered_draws: BTreeMap<(u32, usize), f64>,
}

impl Point {
    pub fn uniform(&self, draw: u32, place: usize) -> f64 {
        let seeded = || Random(self.draws ^ Random(u64::from(draw) << 32 | place as u64).next()).between(0.0, 1.0);
        self.steered_draws.get(&(draw, place)).copied().unwrap_or_else(seeded)
    }
}

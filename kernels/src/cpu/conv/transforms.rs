//! Winograd's F(2, 3), which gives two outputs of three taps from four products where the plain way takes six, and
//! its like for four taps at stride 2.

use std::ops::{Add, Sub};

/// The channels that go through a transform together.
pub(super) const LANES: usize = 8;

#[derive(Clone, Copy, Default)]
pub(super) struct Channels(pub(super) [f32; LANES]);

impl Channels {
    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    fn halved(self) -> Self {
        self.zip(self, |value, _| 0.5 * value)
    }
}

impl Add for Channels {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }
}

impl Sub for Channels {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }
}

#[inline(always)]
pub(super) fn from_inputs([a, b, c, d]: [Channels; 4]) -> [Channels; 4] {
    [a - c, b + c, c - b, d - b]
}

#[inline(always)]
pub(super) fn from_taps([a, b, c]: [Channels; 3]) -> [Channels; 4] {
    [a, (a + c + b).halved(), (a + c - b).halved(), c]
}

#[inline(always)]
pub(super) fn to_outputs([a, b, c, d]: [Channels; 4]) -> [Channels; 2] {
    [a + b + c, b - c + d]
}

/// The transpose of [`to_outputs`].
#[inline(always)]
pub(super) fn from_outputs([a, b]: [Channels; 2]) -> [Channels; 4] {
    [a, a + b, a - b, b]
}

/// The transpose of [`from_taps`].
#[inline(always)]
pub(super) fn to_taps([a, b, c, d]: [Channels; 4]) -> [Channels; 3] {
    [a + (b + c).halved(), (b - c).halved(), (b + c).halved() + d]
}

/// Four taps at stride 2 are two filters of two taps, on the even and on the odd inputs. F(2, 2) serves each.
pub(super) mod strided {
    use super::Channels;

    #[inline(always)]
    pub fn from_inputs([a, b, c, d, e, f]: [Channels; 6]) -> [Channels; 6] {
        [a - c, c, e - c, b - d, d, f - d]
    }

    #[inline(always)]
    pub fn from_taps([a, b, c, d]: [Channels; 4]) -> [Channels; 6] {
        [a, a + c, c, b, b + d, d]
    }

    #[inline(always)]
    pub fn to_outputs([a, b, c, d, e, f]: [Channels; 6]) -> [Channels; 2] {
        [(a + d) + (b + e), (b + e) + (c + f)]
    }

    /// The transpose of [`to_outputs`].
    #[inline(always)]
    pub fn from_outputs([a, b]: [Channels; 2]) -> [Channels; 6] {
        [a, a + b, b, a, a + b, b]
    }

    /// The transpose of [`from_taps`].
    #[inline(always)]
    pub fn to_taps([a, b, c, d, e, f]: [Channels; 6]) -> [Channels; 4] {
        [a + b, d + e, b + c, e + f]
    }

    /// For the input's gradient, in which the two filters give the even and the odd results.
    #[inline(always)]
    pub fn from_signal([a, b, c, d]: [Channels; 4]) -> [Channels; 6] {
        [a - b, b, c - b, b - c, c, d - c]
    }

    pub use to_taps as to_inputs;
}

/// Transforms a square across and then down. `read` and `write` take the row-major number of an element.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant bounds keep the values in registers")]
pub(super) fn both_ways<const FROM: usize, const TO: usize>(
    transform: impl Fn([Channels; FROM]) -> [Channels; TO],
    read: impl Fn(usize) -> [f32; LANES],
    mut write: impl FnMut(usize, [f32; LANES]),
) {
    let mut columns = [[Channels::default(); FROM]; TO];
    for row in 0..FROM {
        let mut line = [Channels::default(); FROM];
        for (col, value) in line.iter_mut().enumerate() {
            *value = Channels(read(row * FROM + col));
        }
        let line = transform(line);
        for col in 0..TO {
            columns[col][row] = line[col];
        }
    }
    for (col, &column) in columns.iter().enumerate() {
        for (row, value) in transform(column).iter().enumerate() {
            write(row * TO + col, value.0);
        }
    }
}

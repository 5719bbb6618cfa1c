//! What the tests of the kernels share.

use super::{Plane, Window};
use crate::isa::Float;
use crate::random::{Key, fill_normal};

pub fn normal<F: Float>(seed: u64, len: usize) -> Vec<F> {
    let mut values = vec![F::ZERO; len];
    fill_normal(Key::new(seed, 0, 0, 0), 0, 1, &mut values);
    values
}

#[track_caller]
pub fn assert_close<F: Float>(found: &[F], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let error = (found.into() - expected).abs();
        assert!(error <= tolerance * (1.0 + expected.abs()), "element {index} is {found:?}, not {expected}");
    }
}

pub fn window(input: usize, kernel: usize, stride: usize, padding: usize, dilation: usize) -> Window {
    let output = (input + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
    Window { input, output, kernel, stride, padding, dilation }
}

/// Each tap of one output that reads the input, with the position that it reads.
pub fn taps(Plane { down, across }: Plane, output: usize) -> impl Iterator<Item = (usize, usize)> {
    let read = |w: Window, output: usize, tap: usize| {
        (output * w.stride + tap * w.dilation).checked_sub(w.padding).filter(|&position| position < w.input)
    };
    (0..down.kernel * across.kernel).filter_map(move |tap| {
        let row = read(down, output / across.output, tap / across.kernel)?;
        Some((tap, row * across.input + read(across, output % across.output, tap % across.kernel)?))
    })
}

//! Pooling over row-major planes, none of which is empty.

use super::window::{Plane, Window, add_strided, copy_strided};
use super::{Arithmetic, runs_per_task};
use crate::gemm::ranges;
use crate::isa::{Float, vectorised};
use crate::math::select;
use crate::{Stored, parallel};

/// The outputs that take in a tap together, in one long loop.
const TILE: usize = 1024;

/// Runs `run` on each output plane, with its input plane and the taps that read something, in row-major order.
fn for_each_plane<T: Send, F: Sync>(
    outputs: impl Iterator<Item = T>,
    inputs: std::slice::Chunks<F>,
    plane: &Plane,
    run: impl Fn(T, &[F], &[[usize; 2]]) + Sync,
) {
    let mut planes: Vec<_> = outputs.zip(inputs).map(Some).collect();
    let [rows, cols] = plane.useful_taps();
    let taps: Vec<_> = rows.iter().flat_map(|&row| cols.iter().map(move |&col| [row, col])).collect();
    let work = plane.outputs().saturating_mul(taps.len());
    parallel::for_each(work.saturating_mul(planes.len()), planes.chunks_mut(runs_per_task(work)), |planes| {
        planes.iter_mut().filter_map(Option::take).for_each(|(output, input)| run(output, input, &taps));
    });
}

/// Writes the largest value of each window, and its position in its plane. The first of equals wins, and so does NaN.
pub fn max<T: Arithmetic + Stored>(out: &mut [T], positions: &mut [i64], x: &[T], plane: &Plane) {
    let outputs = out.chunks_mut(plane.outputs()).zip(positions.chunks_mut(plane.outputs()));
    for_each_plane(outputs, x.chunks(plane.inputs()), plane, |(out, positions), x, taps| {
        let (mut values, mut sources) = ([T::zeroed(); TILE], [0; TILE]);
        positions.fill(-1);
        for (tile, &tap) in ranges(out.len(), TILE).flat_map(|tile| std::iter::repeat(tile).zip(taps)) {
            sources[..tile.len()].fill(-1);
            plane.for_each_run(tap, tile.clone(), |run, first| {
                copy_strided(&mut values[run.clone()], &x[first..], plane.across.stride);
                for (at, source) in sources[run].iter_mut().enumerate() {
                    *source = (first + at * plane.across.stride) as i64;
                }
            });
            keep_larger(&mut out[tile.clone()], &mut positions[tile], &values, &sources);
        }
    });
}

/// A negative position marks a value that is not there.
fn keep_larger<T: Arithmetic>(best: &mut [T], positions: &mut [i64], values: &[T], sources: &[i64]) {
    vectorised(
        #[inline(always)]
        || {
            for ((best, position), (&value, &source)) in best.iter_mut().zip(positions).zip(values.iter().zip(sources))
            {
                #[allow(clippy::eq_op, reason = "true for NaN")]
                let wins = (source >= 0) & ((*position < 0) | (value > *best) | (value != value));
                (*best, *position) = (select(wins, value, *best), select(wins, source, *position));
            }
        },
    );
}

/// The mean of each window, with taps next to each other.
#[derive(Clone, Copy, Debug)]
pub struct Average {
    /// The windows.
    pub plane: Plane,
    /// Whether the padding counts towards a window's size. What hangs over the end of the padding never does.
    pub count_padding: bool,
}

impl Average {
    /// Writes the mean of each window. `scratch` has the size of one output plane.
    pub fn forward<F: Float>(&self, out: &mut [F], x: &[F], scratch: &mut [F]) {
        let (plane, counts) = (&self.plane, self.counts(scratch));
        for_each_plane(out.chunks_mut(plane.outputs()), x.chunks(plane.inputs()), plane, |out, x, taps| {
            out.fill(F::ZERO);
            for &tap in taps {
                plane.for_each_run(tap, 0..out.len(), |run, first| {
                    for (at, sum) in out[run].iter_mut().enumerate() {
                        *sum += x[first + at * plane.across.stride];
                    }
                });
            }
            out.iter_mut().zip(counts).for_each(|(sum, &count)| *sum = *sum / count);
        });
    }

    /// The transpose of [`Average::forward`]: shares each output's gradient among the inputs of its window.
    pub fn spread<F: Float>(&self, x_grad: &mut [F], out_grad: &[F], scratch: &mut [F]) {
        let (plane, counts) = (&self.plane, self.counts(scratch));
        let out_grads = out_grad.chunks(plane.outputs());
        for_each_plane(x_grad.chunks_mut(plane.inputs()), out_grads, plane, |x_grad, out_grad, taps| {
            x_grad.fill(F::ZERO);
            for &tap in taps {
                plane.for_each_run(tap, 0..out_grad.len(), |run, first| {
                    let shares = out_grad[run.clone()].iter().zip(&counts[run]).map(|(&grad, &count)| grad / count);
                    add_strided(&mut x_grad[first..], plane.across.stride, shares);
                });
            }
        });
    }

    fn counts<'a, F: Float>(&self, counts: &'a mut [F]) -> &'a [F] {
        let count = |window: Window, output: usize| {
            let padded = Window { input: window.input + 2 * window.padding, padding: 0, ..window };
            if self.count_padding { padded } else { window }.taps_of(output).len() as f64
        };
        for (row, counts) in counts.chunks_mut(self.plane.across.output).enumerate() {
            for (col, slot) in counts.iter_mut().enumerate() {
                *slot = F::of(count(self.plane.down, row) * count(self.plane.across, col));
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::testing::{assert_close, normal, taps, window};

    const PLANES: usize = 40;

    #[test]
    fn the_first_largest_value_wins() {
        for across in [window(31, 3, 1, 1, 2), window(31, 2, 2, 0, 1), window(31, 4, 3, 2, 1)] {
            let plane = Plane { down: window(90, 3, 2, 1, 1), across };
            let x: Vec<_> = normal::<f32>(0, PLANES * plane.inputs()).iter().map(|value| value.round() - 9.0).collect();
            let (mut out, mut positions) = (vec![0.0; PLANES * plane.outputs()], vec![0; PLANES * plane.outputs()]);
            max(&mut out, &mut positions, &x, &plane);
            for at in 0..out.len() {
                let x = &x[at / plane.outputs() * plane.inputs()..];
                let inputs = taps(plane, at % plane.outputs()).map(|(_, position)| position);
                let best = inputs.reduce(|best, next| if x[next] > x[best] { next } else { best }).unwrap();
                assert_eq!((out[at], positions[at]), (x[best], best as i64));
            }
        }
    }

    #[test]
    fn means_and_their_transpose_follow_the_windows() {
        let plane = Plane { down: window(30, 3, 2, 1, 1), across: window(31, 4, 1, 2, 1) };
        let lens = [PLANES * plane.outputs(), PLANES * plane.inputs()];
        let (out_grad, x) = (normal::<f64>(0, lens[0]), normal::<f64>(1, lens[1]));
        for count_padding in [false, true] {
            let [mut means, mut shares] = lens.map(|len| vec![0.0; len]);
            for at in 0..lens[0] {
                let count = if count_padding { 12 } else { taps(plane, at % plane.outputs()).count() } as f64;
                for (_, position) in taps(plane, at % plane.outputs()) {
                    means[at] += x[at / plane.outputs() * plane.inputs() + position] / count;
                    shares[at / plane.outputs() * plane.inputs() + position] += out_grad[at] / count;
                }
            }
            let ([mut out, mut x_grad], mut scratch) =
                (lens.map(|len| vec![f64::NAN; len]), vec![0.0; plane.outputs()]);
            Average { plane, count_padding }.forward(&mut out, &x, &mut scratch);
            Average { plane, count_padding }.spread(&mut x_grad, &out_grad, &mut scratch);
            assert_close(&out, &means, 1e-12);
            assert_close(&x_grad, &shares, 1e-12);
        }
    }
}

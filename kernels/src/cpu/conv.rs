//! Convolution and its two gradients, as matrix products over patches that are unfolded one tile at a time.
//!
//! The patches of one image and group form a matrix with a row for each channel and tap, and a column for each output
//! position. All arrays are row-major.

use std::ops::Range;

use super::depthwise::Depthwise;
use super::window::{Plane, Runs, add_strided, copy_strided};
use crate::gemm::{self, Matrix, MatrixMut, Write, ranges};
use crate::isa::{Float, vectorised};
use crate::parallel;

/// The rows of patches that are unfolded at a time.
const TILE_ROWS: usize = 128;
/// The elements that are unfolded at a time, which stay in the second-level cache.
const TILE_LEN: usize = 1 << 15;
/// The weight's gradient is summed in parts until it makes this many tasks.
const ENOUGH_TASKS: usize = 8;

/// The sizes of a 2-d convolution: `x` is `[images, groups * inputs, height, width]`, and the weight is
/// `[groups * outputs, inputs, kernel height, kernel width]`.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    /// The size of the batch.
    pub images: usize,
    /// The number of independent sets of channels.
    pub groups: usize,
    /// The input channels of one group.
    pub inputs: usize,
    /// The output channels of one group.
    pub outputs: usize,
    /// The windows, of which there is at least one.
    pub plane: Plane,
}

impl Conv {
    /// The elements of scratch memory that [`Conv::forward`] and [`Conv::input_grad`] need.
    pub fn scratch_len(&self) -> usize {
        self.buffer_len() * if self.work() < parallel::MIN_PARALLEL_WORK { 1 } else { parallel::threads() }
    }

    /// The elements of scratch memory that [`Conv::weight_grad`] needs.
    pub fn weight_grad_scratch_len(&self) -> usize {
        self.scratch_len() + (self.parts() - 1) * self.groups * self.outputs * self.depth()
    }

    /// Writes the convolution of `x` with `weight`, plus a bias for each output channel.
    pub fn forward<F: Float>(&self, out: &mut [F], x: &[F], weight: &[F], bias: Option<&[F]>, scratch: &mut [F]) {
        if let Some(depthwise) = self.depthwise() {
            let planes = out.chunks_mut(self.plane.outputs()).zip(x.chunks(self.plane.inputs())).enumerate();
            return self.run(scratch, planes, |buffer, (slab, (out, x))| {
                let bias = bias.map_or(F::ZERO, |bias| bias[slab % self.groups]);
                depthwise.forward(out, x, &weight[slab % self.groups * self.depth()..], bias, buffer);
            });
        }
        let ([height, width], positions) = (self.tile(), self.plane.outputs());
        let tasks = out.chunks_mut((self.outputs * positions).max(1)).enumerate().flat_map(|(slab, out)| {
            MatrixMut::new(out, self.outputs, positions).tiles([self.outputs, width]).map(move |tile| (slab, tile))
        });
        self.run(scratch, tasks, |buffer, (slab, ([_, cols], mut out))| {
            let first = slab % self.groups * self.outputs;
            for channel in 0..self.outputs {
                out.row(channel).fill(bias.map_or(F::ZERO, |bias| bias[first + channel]));
            }
            for rows in ranges(self.depth(), height) {
                let weight = self.group_weight(weight, slab).cols(rows.clone());
                let patches = self.unfold(x, slab, rows, cols.clone(), buffer);
                gemm::multiply_here(out.cols(0..cols.len()), Write::Add, F::ONE, weight, patches);
            }
        });
    }

    /// Writes the gradient of `x`, which is the transposed convolution of the output's gradient.
    pub fn input_grad<F: Float>(&self, x_grad: &mut [F], out_grad: &[F], weight: &[F], scratch: &mut [F]) {
        if let Some(depthwise) = self.depthwise() {
            let planes = x_grad.chunks_mut(self.plane.inputs()).zip(out_grad.chunks(self.plane.outputs())).enumerate();
            return self.run(scratch, planes, |buffer, (slab, (grad, out_grad))| {
                depthwise.input_grad(grad, out_grad, &weight[slab % self.groups * self.depth()..], buffer);
            });
        }
        let ([height, width], area, taps) = (self.tile(), self.plane.inputs(), self.plane.taps());
        let channels = (height / taps).max(1);
        let tasks = x_grad.chunks_mut((self.inputs * area).max(1)).enumerate().flat_map(|(slab, grad)| {
            grad.chunks_mut(channels * area).enumerate().map(move |(chunk, grad)| (slab, chunk * channels * taps, grad))
        });
        self.run(scratch, tasks, |buffer, (slab, first, grad)| {
            grad.fill(F::ZERO);
            for rows in ranges(grad.len() / area * taps, height) {
                let weight = self.group_weight(weight, slab).cols(first + rows.start..first + rows.end).transposed();
                for cols in ranges(self.plane.outputs(), width) {
                    let patches = MatrixMut::new(buffer, rows.len(), cols.len());
                    let out_grad = self.slab_outputs(out_grad, slab).cols(cols.clone());
                    gemm::multiply_here(patches, Write::Replace, F::ONE, weight, out_grad);
                    self.fold(grad, rows.clone(), cols, buffer);
                }
            }
        });
    }

    /// Writes the gradient of the weight.
    pub fn weight_grad<F: Float>(&self, weight_grad: &mut [F], x: &[F], out_grad: &[F], scratch: &mut [F]) {
        if weight_grad.is_empty() {
            return;
        }
        if let Some(depthwise) = self.depthwise() {
            return self.run(scratch, weight_grad.chunks_mut(self.depth()).enumerate(), |buffer, (group, grad)| {
                grad.fill(F::ZERO);
                let planes = x.chunks(self.plane.inputs()).zip(out_grad.chunks(self.plane.outputs()));
                for (x, out_grad) in planes.skip(group).step_by(self.groups) {
                    depthwise.add_weight_grad(grad, x, out_grad, buffer);
                }
            });
        }
        let ([height, width], parts, len) = (self.tile(), self.parts(), weight_grad.len());
        let (other_parts, scratch) = scratch.split_at_mut((parts - 1) * len);
        let group_len = self.outputs * self.depth();
        let groups = weight_grad.chunks_mut(group_len).chain(other_parts.chunks_mut(group_len));
        let tasks = groups.enumerate().flat_map(|(index, grad)| {
            MatrixMut::new(grad, self.outputs, self.depth())
                .tiles([self.outputs, height])
                .map(move |tile| (index, tile))
        });
        self.run(scratch, tasks, |buffer, (index, ([_, rows], mut grad))| {
            grad.fill(F::ZERO);
            for slab in (index..self.images * self.groups).step_by(parts * self.groups) {
                for cols in ranges(self.plane.outputs(), width) {
                    let out_grad = self.slab_outputs(out_grad, slab).cols(cols.clone());
                    let patches = self.unfold(x, slab, rows.clone(), cols, buffer);
                    gemm::multiply_tile(grad.cols(0..rows.len()), Write::Add, out_grad, patches.transposed());
                }
            }
        });
        for part in other_parts.chunks(len) {
            add_strided(weight_grad, 1, part.iter().copied());
        }
    }

    fn depthwise(&self) -> Option<Depthwise> {
        (self.inputs == 1 && self.outputs == 1).then(|| Depthwise::new(self.plane))?
    }

    /// The scratch of one thread.
    fn buffer_len(&self) -> usize {
        self.depthwise().map_or(self.tile().iter().product(), |depthwise| depthwise.scratch_len())
    }

    /// The rows of the matrix of patches.
    fn depth(&self) -> usize {
        self.inputs * self.plane.taps()
    }

    fn work(&self) -> usize {
        gemm::work(&[self.images, self.groups, self.outputs.saturating_add(16), self.depth(), self.plane.outputs()])
    }

    fn tile(&self) -> [usize; 2] {
        let rows = self.depth().clamp(1, TILE_ROWS);
        [rows, (TILE_LEN / rows / 64 * 64).min(self.plane.outputs())]
    }

    fn parts(&self) -> usize {
        let tasks = self.groups.saturating_mul(self.depth().div_ceil(TILE_ROWS));
        if self.work() < parallel::MIN_PARALLEL_WORK { 1 } else { ENOUGH_TASKS.div_ceil(tasks).min(self.images) }
    }

    fn run<F: Float, T>(
        &self,
        scratch: &mut [F],
        tasks: impl Iterator<Item = T> + Send,
        run: impl Fn(&mut [F], T) + Sync,
    ) {
        let mut buffers: Vec<_> = scratch.chunks_exact_mut(self.buffer_len()).collect();
        parallel::for_each_with(self.work(), &mut buffers, tasks, |buffer, task| run(buffer, task));
    }

    /// A slab is the channels of one group of one image.
    fn group_weight<'a, F: Float>(&self, weight: &'a [F], slab: usize) -> Matrix<'a, F> {
        Matrix::new(&weight[slab % self.groups * self.outputs * self.depth()..], self.outputs, self.depth())
    }

    fn slab_outputs<'a, F: Float>(&self, out: &'a [F], slab: usize) -> Matrix<'a, F> {
        Matrix::new(&out[slab * self.outputs * self.plane.outputs()..], self.outputs, self.plane.outputs())
    }

    /// Calls `visit` once for each tap among some rows of patches, with the rows that have it. Each comes as its place
    /// among `rows`, and where its channel starts in the slab. So a tap's geometry is worked out only once.
    fn for_each_tap(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut([usize; 2], &mut dyn Iterator<Item = (usize, usize)>),
    ) {
        let (taps, width, area) = (self.plane.taps(), self.plane.across.kernel, self.plane.inputs());
        for first in rows.clone().take(taps) {
            let places = (first - rows.start..rows.len()).step_by(taps);
            visit(
                [first % taps / width, first % width],
                &mut places.zip((first / taps..).map(|channel| channel * area)),
            );
        }
    }

    /// A tile of the patches of one slab.
    fn unfold<'a, F: Float>(
        &self,
        x: &'a [F],
        slab: usize,
        rows: Range<usize>,
        cols: Range<usize>,
        buffer: &'a mut [F],
    ) -> Matrix<'a, F> {
        let (x, Plane { down, across }) = (&x[slab * self.inputs * self.plane.inputs()..], self.plane);
        if [down, across].iter().all(|window| (window.kernel, window.stride, window.padding) == (1, 1, 0)) {
            return Matrix::new(x, self.inputs, self.plane.inputs()).rows(rows).cols(cols);
        }
        let mut runs = Runs::default();
        self.for_each_tap(rows.clone(), |tap, rows| {
            self.plane.find_runs(tap, cols.clone(), &mut runs);
            for (row, channel) in rows {
                let patches = &mut buffer[row * cols.len()..][..cols.len()];
                for (run, first) in &runs.reads {
                    copy_strided(&mut patches[run.clone()], &x[channel + first..], across.stride);
                }
                runs.clear_padding(patches);
            }
        });
        Matrix::new(buffer, rows.len(), cols.len())
    }

    /// Adds a tile of patches to the inputs that they stand for.
    fn fold<F: Float>(&self, x: &mut [F], rows: Range<usize>, cols: Range<usize>, tile: &mut [F]) {
        let mut runs = Runs::default();
        self.for_each_tap(rows, |tap, rows| {
            self.plane.find_runs(tap, cols.clone(), &mut runs);
            for (row, channel) in rows {
                let patches = &mut tile[row * cols.len()..][..cols.len()];
                runs.clear_padding(patches);
                vectorised(
                    #[inline(always)]
                    || {
                        for (run, first) in &runs.reads {
                            let terms = patches[run.clone()].iter().copied();
                            add_strided(&mut x[channel + first..], self.plane.across.stride, terms);
                        }
                    },
                );
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::testing::{assert_close, normal, taps, window};

    #[test]
    fn all_three_kernels_sum_the_same_products() {
        let cases = [
            (3, 1, 17, 5, window(20, 3, 1, 1, 1), window(21, 3, 1, 1, 1)),
            (2, 3, 2, 4, window(9, 2, 2, 3, 2), window(40, 4, 3, 1, 3)),
            (9, 1, 2, 3, window(30, 12, 1, 0, 1), window(28, 12, 2, 5, 1)),
            (2, 2, 140, 3, window(5, 1, 1, 0, 1), window(70, 1, 1, 0, 1)),
            (1, 1, 30, 2, window(23, 4, 1, 5, 2), window(17, 3, 1, 4, 4)),
            (1, 1, 2, 2, window(1, 5, 1, 2, 1), window(2, 7, 1, 3, 1)),
            (3, 4, 1, 1, window(9, 3, 1, 1, 1), window(37, 3, 1, 1, 1)),
            (2, 2, 1, 1, window(11, 2, 1, 5, 3), window(6, 4, 1, 7, 2)),
            (1, 3, 1, 1, window(8, 1, 1, 0, 1), window(9, 5, 1, 0, 2)),
            (2, 3, 1, 1, window(8, 3, 2, 1, 1), window(9, 3, 2, 1, 1)),
            (0, 1, 2, 2, window(3, 2, 1, 0, 1), window(3, 2, 1, 0, 1)),
            (2, 1, 0, 2, window(3, 2, 1, 0, 1), window(3, 2, 1, 0, 1)),
        ];
        for (images, groups, inputs, outputs, down, across) in cases {
            let plane = Plane { down, across };
            let conv = Conv { images, groups, inputs, outputs, plane };
            let channels = groups * outputs;
            let lens = [
                images * channels * plane.outputs(),
                images * groups * inputs * plane.inputs(),
                channels * conv.depth(),
            ];
            let ([out_grad, x, weight], bias) =
                ([0, 1, 2].map(|at| normal::<f64>(at as u64, lens[at])), normal(3, channels));

            let mut expected = lens.map(|len| vec![0.0; len]);
            for (at, map) in (0..lens[0]).map(|at| (at, at / plane.outputs())) {
                expected[0][at] = bias[map % channels];
                for (tap, position) in taps(plane, at % plane.outputs()) {
                    for input in 0..inputs {
                        let x_at = (map / outputs * inputs + input) * plane.inputs() + position;
                        let weight_at = (map % channels * inputs + input) * plane.taps() + tap;
                        expected[0][at] += x[x_at] * weight[weight_at];
                        expected[1][x_at] += out_grad[at] * weight[weight_at];
                        expected[2][weight_at] += out_grad[at] * x[x_at];
                    }
                }
            }

            let (mut found, mut scratch) =
                (lens.map(|len| vec![f64::NAN; len]), vec![f64::NAN; conv.weight_grad_scratch_len()]);
            conv.forward(&mut found[0], &x, &weight, Some(&bias), &mut scratch);
            conv.input_grad(&mut found[1], &out_grad, &weight, &mut scratch);
            conv.weight_grad(&mut found[2], &x, &out_grad, &mut scratch);
            found.iter().zip(&expected).for_each(|(found, expected)| assert_close(found, expected, 1e-11));
        }
    }
}

//! Convolution and its two gradients, as matrix products over patches that are unfolded one tile at a time.
//!
//! The patches of one image and group form a matrix with a row for each channel and tap, and a column for each output
//! position. All arrays are row-major.

mod depthwise;
#[cfg(test)]
mod tests;
mod transforms;
mod winograd;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use depthwise::Depthwise;
use winograd::Winograd;

use super::window::{Plane, Runs, add_strided, copy_strided};
use crate::gemm::{self, Elements, Factor, Floats, Matrix, MatrixMut, Write, ranges, with_elements};
use crate::isa::{Float, vectorised};
use crate::{DType, parallel};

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
    pub fn scratch_len<F: Float>(&self) -> usize {
        let weights = self.winograd::<F>().map(|it| it.scratch_len().max(it.transposed().scratch_len()));
        self.buffers_len().max(weights.unwrap_or(0))
    }

    /// The elements of scratch memory that [`Conv::weight_grad`] needs.
    pub fn weight_grad_scratch_len<F: Float>(&self) -> usize {
        self.buffers_len() + (self.parts::<F>() - 1) * self.groups * self.outputs * self.depth()
    }

    /// Writes the convolution of `x` with `weight`, plus a bias for each output channel.
    pub fn forward<F: Float>(&self, out: &mut [F], x: Floats, weight: Floats, bias: Option<&[F]>, scratch: &mut [F]) {
        let bias_of = |channel: usize| bias.map_or(F::ZERO, |bias| bias[channel]);
        if let Some(depthwise) = self.depthwise() {
            return self.run(scratch, out.chunks_mut(self.plane.outputs()).enumerate(), |buffer, (slab, out)| {
                let (x, group) = (x.skip(slab * self.plane.inputs()), slab % self.groups);
                depthwise.forward(out, x, weight.skip(group * self.depth()), bias_of(group), buffer);
            });
        }
        if let Some(winograd) = self.winograd::<F>()
            && winograd.convolve(cast_slice_mut(out), x, weight, bias.map(cast_slice), cast_slice_mut(scratch))
        {
            return;
        }
        let ([height, width], positions) = (self.tile(), self.plane.outputs());
        let tasks = out.chunks_mut((self.outputs * positions).max(1)).enumerate().flat_map(|(slab, out)| {
            MatrixMut::new(out, self.outputs, positions).tiles([self.outputs, width]).map(move |tile| (slab, tile))
        });
        self.run(scratch, tasks, |buffer, (slab, ([_, cols], mut out))| {
            let first = slab % self.groups * self.outputs;
            for channel in 0..self.outputs {
                out.row(channel).fill(bias_of(first + channel));
            }
            for rows in ranges(self.depth(), height) {
                let weight = self.group_weight(weight, slab).cols(rows.clone());
                let patches = self.unfold(x, slab, rows, cols.clone(), buffer);
                gemm::multiply_here(out.cols(0..cols.len()), Write::Add, F::ONE, weight, patches);
            }
        });
    }

    /// Writes the gradient of `x`, which is the transposed convolution of the output's gradient.
    pub fn input_grad<F: Float>(&self, x_grad: &mut [F], out_grad: Floats, weight: Floats, scratch: &mut [F]) {
        if let Some(depthwise) = self.depthwise() {
            return self.run(scratch, x_grad.chunks_mut(self.plane.inputs()).enumerate(), |buffer, (slab, grad)| {
                let (out_grad, group) = (out_grad.skip(slab * self.plane.outputs()), slab % self.groups);
                depthwise.input_grad(grad, out_grad, weight.skip(group * self.depth()), buffer);
            });
        }
        if let Some(winograd) = self.winograd::<F>()
            && winograd.transposed().convolve(cast_slice_mut(x_grad), out_grad, weight, None, cast_slice_mut(scratch))
        {
            return;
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
    pub fn weight_grad<F: Float>(&self, weight_grad: &mut [F], x: Floats, out_grad: Floats, scratch: &mut [F]) {
        if weight_grad.is_empty() {
            return;
        }
        if let Some(depthwise) = self.depthwise() {
            return self.run(scratch, weight_grad.chunks_mut(self.depth()).enumerate(), |buffer, (group, grad)| {
                grad.fill(F::ZERO);
                for slab in (group..self.images * self.groups).step_by(self.groups) {
                    let (x, out_grad) =
                        (x.skip(slab * self.plane.inputs()), out_grad.skip(slab * self.plane.outputs()));
                    depthwise.add_weight_grad(grad, x, out_grad, buffer);
                }
            });
        }
        let len = weight_grad.len();
        let (others, scratch) = scratch.split_at_mut((self.parts::<F>() - 1) * len);
        let mut parts: Vec<_> = weight_grad.chunks_mut(len).chain(others.chunks_mut(len)).collect();
        let by_winograd = |it: Winograd| it.weight_grad(parts.iter_mut().map(|part| cast_slice_mut(part)), x, out_grad);
        if !self.winograd::<F>().is_some_and(by_winograd) {
            self.weight_grad_in_parts(parts, x, out_grad, scratch);
        }
        for part in others.chunks(len) {
            add_strided(weight_grad, 1, part.iter().copied());
        }
    }

    /// Each part takes some of the images.
    fn weight_grad_in_parts<F: Float>(&self, grads: Vec<&mut [F]>, x: Floats, out_grad: Floats, scratch: &mut [F]) {
        let ([height, width], parts) = (self.tile(), grads.len());
        let groups = grads.into_iter().flat_map(|grad| grad.chunks_mut(self.outputs * self.depth()));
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
                    gemm::multiply_here(grad.cols(0..rows.len()), Write::Add, F::ONE, out_grad, patches.transposed());
                }
            }
        });
    }

    fn depthwise(&self) -> Option<Depthwise> {
        (self.inputs == 1 && self.outputs == 1).then(|| Depthwise::new(self.plane))?
    }

    /// f64 is the reference, and so goes the plain way.
    fn winograd<F: Float>(&self) -> Option<Winograd> {
        Winograd::new(self).filter(|_| F::DTYPE == DType::F32)
    }

    fn buffers_len(&self) -> usize {
        self.buffer_len() * if self.work() < parallel::MIN_PARALLEL_WORK { 1 } else { parallel::threads() }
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

    fn parts<F: Float>(&self) -> usize {
        let plain_tasks = self.groups.saturating_mul(self.depth().div_ceil(TILE_ROWS));
        let tasks = self.winograd::<F>().map_or(plain_tasks, |winograd| winograd.weight_grad_tasks());
        if self.work() < parallel::MIN_PARALLEL_WORK { 1 } else { ENOUGH_TASKS.div_ceil(tasks).min(self.images) }
    }

    fn run<F: Float, T>(
        &self,
        scratch: &mut [F],
        tasks: impl Iterator<Item = T> + Send,
        run: impl Fn(&mut [F], T) + Sync,
    ) {
        let mut buffers: Vec<_> = scratch[..self.buffers_len()].chunks_exact_mut(self.buffer_len()).collect();
        parallel::for_each_with(self.work(), &mut buffers, tasks, |buffer, task| run(buffer, task));
    }

    /// A slab is the channels of one group of one image.
    fn group_weight<'a>(&self, weight: Floats<'a>, slab: usize) -> Factor<'a> {
        Matrix::new(weight.skip(slab % self.groups * self.outputs * self.depth()), self.outputs, self.depth())
    }

    fn slab_outputs<'a>(&self, out: Floats<'a>, slab: usize) -> Factor<'a> {
        Matrix::new(out.skip(slab * self.outputs * self.plane.outputs()), self.outputs, self.plane.outputs())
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
        x: Floats<'a>,
        slab: usize,
        rows: Range<usize>,
        cols: Range<usize>,
        buffer: &'a mut [F],
    ) -> Factor<'a> {
        let (x, Plane { down, across }) = (x.skip(slab * self.inputs * self.plane.inputs()), self.plane);
        if [down, across].iter().all(|window| (window.kernel, window.stride, window.padding) == (1, 1, 0)) {
            return Matrix::new(x, self.inputs, self.plane.inputs()).rows(rows).cols(cols);
        }
        let mut runs = Runs::default();
        self.for_each_tap(rows.clone(), |tap, rows| {
            self.plane.find_runs(tap, cols.clone(), &mut runs);
            for (row, channel) in rows {
                let patches = &mut buffer[row * cols.len()..][..cols.len()];
                with_elements!(x, x => vectorised(
                    #[inline(always)]
                    || {
                        for (run, first) in &runs.reads {
                            copy_strided(&mut patches[run.clone()], &x[channel + first..], across.stride);
                        }
                    },
                ));
                runs.clear_padding(patches);
            }
        });
        Matrix::new(&*buffer, rows.len(), cols.len()).factor(x.precision_of_copy())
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

//! Convolution in which each channel is its own group, at stride 1. That leaves nothing for a matrix product to do.
//!
//! A plane is padded, and its outputs are laid out with the same width. Each tap then reads one shifted run.

use crate::cpu::Plane;
use crate::gemm::{Factor, Floats, Matrix, MatrixMut};
use crate::isa::{Float, Task};
use crate::math::Real;

const LANES: usize = 32;
/// A larger plane would leave the second-level cache.
const MAX_PADDED: usize = 1 << 16;

pub(super) struct Depthwise {
    plane: Plane,
    width: usize,
    /// Where each tap of the first output reads.
    offsets: Vec<usize>,
    /// The length of one padded plane, with room to read past its end.
    room: usize,
}

impl Depthwise {
    pub(super) fn new(plane: Plane) -> Option<Self> {
        let Plane { down, across } = plane;
        let [height, width] = [down, across].map(|window| window.input + 2 * window.padding);
        let area = height.checked_mul(width).filter(|&area| area <= MAX_PADDED && plane.inputs() > 0)?;
        let offset = |tap: usize| tap / across.kernel * down.dilation * width + tap % across.kernel * across.dilation;
        let offsets: Vec<_> =
            (down.stride == 1 && across.stride == 1).then(|| (0..plane.taps()).map(offset).collect())?;
        Some(Self { plane, width, room: area + offsets.last()? + across.padding + LANES, offsets })
    }

    pub(super) fn scratch_len(&self) -> usize {
        2 * self.room + self.offsets.len()
    }

    pub(super) fn forward<F: Float>(&self, out: &mut [F], x: Floats, weight: Floats, bias: F, scratch: &mut [F]) {
        let (weight, padded, sums) = self.split(scratch, weight);
        self.spread(padded, self.inputs(x), self.first_input());
        let sums = &mut sums[..self.span(self.plane.down.output).next_multiple_of(LANES)];
        F::dispatch(Correlate { sums, start: bias, values: padded, taps: self.offsets.iter().copied(), weight });
        self.gather(out, sums, self.plane.across.output);
    }

    pub(super) fn input_grad<F: Float>(&self, x_grad: &mut [F], out_grad: Floats, weight: Floats, scratch: &mut [F]) {
        let ((weight, padded, sums), reach) = (self.split(scratch, weight), self.offsets[self.offsets.len() - 1]);
        self.spread(padded, self.outputs(out_grad), reach);
        let sums = &mut sums[..self.span(self.plane.down.input).next_multiple_of(LANES)];
        let taps = self.offsets.iter().map(|offset| reach - offset);
        F::dispatch(Correlate { sums, start: F::ZERO, values: &padded[self.first_input()..], taps, weight });
        self.gather(x_grad, sums, self.plane.across.input);
    }

    /// Adds one plane's share to the gradient of its weights.
    pub(super) fn add_weight_grad<F: Float>(
        &self,
        weight_grad: &mut [F],
        x: Floats,
        out_grad: Floats,
        scratch: &mut [F],
    ) {
        let (padded, grads) = scratch.split_at_mut(self.room);
        self.spread(padded, self.inputs(x), self.first_input());
        self.spread(grads, self.outputs(out_grad), 0);
        let grads = &grads[..self.span(self.plane.down.output).next_multiple_of(LANES)];
        for (sum, &offset) in weight_grad.iter_mut().zip(&self.offsets) {
            *sum += F::dispatch(Dot(grads, &padded[offset..]));
        }
    }

    fn first_input(&self) -> usize {
        self.plane.down.padding * self.width + self.plane.across.padding
    }

    fn span(&self, rows: usize) -> usize {
        rows * self.width
    }

    fn inputs<'a>(&self, plane: Floats<'a>) -> Factor<'a> {
        Matrix::new(plane, self.plane.down.input, self.plane.across.input)
    }

    fn outputs<'a>(&self, plane: Floats<'a>) -> Factor<'a> {
        Matrix::new(plane, self.plane.down.output, self.plane.across.output)
    }

    /// The weights of one channel, and room for two planes.
    fn split<'s, F: Float>(&self, scratch: &'s mut [F], weight: Floats) -> (&'s [F], &'s mut [F], &'s mut [F]) {
        let (planes, taps) = scratch.split_at_mut(2 * self.room);
        weight.read(0, taps);
        let (first, second) = planes.split_at_mut(self.room);
        (taps, first, second)
    }

    /// Lays a plane out at the padded width, from `first` on, among zeros.
    fn spread<F: Float>(&self, padded: &mut [F], plane: Factor, first: usize) {
        let [rows, cols] = plane.shape();
        padded[..self.room].fill(F::ZERO);
        plane.convert_to(MatrixMut::new(&mut padded[first..], rows, self.width).cols(0..cols));
    }

    fn gather<F: Float>(&self, values: &mut [F], padded: &[F], len: usize) {
        values.chunks_mut(len).zip(padded.chunks(self.width)).for_each(|(to, from)| to.copy_from_slice(&from[..len]));
    }
}

/// `sums[i]` becomes `start` plus each weight times `values[i + tap]`.
struct Correlate<'a, F, I> {
    sums: &'a mut [F],
    start: F,
    values: &'a [F],
    taps: I,
    weight: &'a [F],
}

impl<F: Float, I: Iterator<Item = usize> + Clone> Task<F> for Correlate<'_, F, I> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        for (chunk, sums) in self.sums.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let mut lanes = [self.start; LANES];
            for (tap, &weight) in self.taps.clone().zip(self.weight) {
                let values = &self.values[chunk * LANES + tap..][..LANES];
                for lane in 0..LANES {
                    lanes[lane] = T::new(values[lane]).mul_add(T::new(weight), T::new(lanes[lane])).raw();
                }
            }
            *sums = lanes;
        }
    }
}

/// Over the length of the first, which is a multiple of [`LANES`].
struct Dot<'a, F>(&'a [F], &'a [F]);

impl<F: Float> Task<F> for Dot<'_, F> {
    type Output = F;

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) -> F {
        let mut lanes = [F::ZERO; LANES];
        for (a, b) in self.0.as_chunks::<LANES>().0.iter().zip(self.1.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                lanes[lane] = T::new(a[lane]).mul_add(T::new(b[lane]), T::new(lanes[lane])).raw();
            }
        }
        std::hint::black_box(lanes).into_iter().fold(F::ZERO, |sum, lane| sum + lane)
    }
}

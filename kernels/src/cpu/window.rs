//! The geometry that convolution and pooling share.

use std::ops::Range;

use crate::Stored;
use crate::gemm::Element;

/// A window that slides along one dimension. Output `o` reads input `o * stride + tap * dilation - padding` for each
/// tap of the kernel. The caller has checked that none of this overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The size of the input.
    pub input: usize,
    /// The size of the output.
    pub output: usize,
    /// The number of taps.
    pub kernel: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The positions added before the input, and after it.
    pub padding: usize,
    /// The distance between taps.
    pub dilation: usize,
}

impl Window {
    /// The values of `i` below `count` for which `start + i * step - padding` is inside the input.
    fn inside(&self, start: usize, step: usize, count: usize) -> Range<usize> {
        let first_from = |position: usize| position.saturating_sub(start).div_ceil(step).min(count);
        first_from(self.padding)..first_from(self.padding + self.input)
    }

    /// The outputs for which this tap reads the input and not the padding.
    pub fn outputs_of(&self, tap: usize) -> Range<usize> {
        self.inside(tap * self.dilation, self.stride, self.output)
    }

    /// The taps of this output that read the input and not the padding.
    pub fn taps_of(&self, output: usize) -> Range<usize> {
        self.inside(output * self.stride, self.dilation, self.kernel)
    }

    /// The input that a tap of an output reads.
    pub fn position(&self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation - self.padding
    }
}

/// Windows that slide down and across a row-major plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plane {
    /// Along the height.
    pub down: Window,
    /// Along the width.
    pub across: Window,
}

impl Plane {
    pub(super) fn inputs(&self) -> usize {
        self.down.input * self.across.input
    }

    pub(super) fn outputs(&self) -> usize {
        self.down.output * self.across.output
    }

    pub(super) fn taps(&self) -> usize {
        self.down.kernel.saturating_mul(self.across.kernel)
    }

    /// Calls `visit` with each run of `outputs` for which a tap reads the input, counted from the start of `outputs`,
    /// and with the first input that it reads. The others follow at the stride across.
    #[inline(always)]
    pub(super) fn for_each_run(
        &self,
        tap: [usize; 2],
        outputs: Range<usize>,
        mut visit: impl FnMut(Range<usize>, usize),
    ) {
        let (rows, cols, width) = (self.down.outputs_of(tap[0]), self.across.outputs_of(tap[1]), self.across.output);
        for row in rows.start.max(outputs.start / width)..rows.end.min(outputs.end.div_ceil(width)) {
            let (start, end) = (outputs.start.max(row * width + cols.start), outputs.end.min(row * width + cols.end));
            if start < end {
                let left = self.across.position(start - row * width, tap[1]);
                let first = self.down.position(row, tap[0]) * self.across.input + left;
                visit(start - outputs.start..end - outputs.start, first);
            }
        }
    }

    /// Finds the runs of [`Plane::for_each_run`], and the gaps between them.
    pub(super) fn find_runs(&self, tap: [usize; 2], outputs: Range<usize>, runs: &mut Runs) {
        // Where the outputs lie as the inputs do, one long run that takes in the gaps is quicker.
        let is_shift = (self.down.stride, self.across.stride, self.across.output) == (1, 1, self.across.input);
        let (Runs { reads, padding }, mut end) = (runs, 0);
        reads.clear();
        padding.clear();
        self.for_each_run(tap, outputs.clone(), |run, first| {
            padding.push(std::mem::replace(&mut end, run.end)..run.start);
            match reads.last_mut().filter(|_| is_shift) {
                Some((joined, _)) => joined.end = run.end,
                None => reads.push((run, first)),
            }
        });
        padding.push(end..outputs.len());
        padding.retain(|gap| !gap.is_empty());
    }

    /// The taps, down and across, that read the input for some output. A kernel may be far larger than its input.
    pub(super) fn useful_taps(&self) -> [Vec<usize>; 2] {
        [self.down, self.across].map(|window| {
            let mut taps = Vec::new();
            for range in (0..window.output).rev().map(|output| window.taps_of(output)) {
                taps.extend(taps.last().map_or(range.start, |last| range.start.max(last + 1))..range.end);
            }
            taps
        })
    }
}

/// What one tap reads for some outputs.
#[derive(Default)]
pub(super) struct Runs {
    /// Runs of outputs, each with the first input that it reads. They may cover padding too.
    pub(super) reads: Vec<(Range<usize>, usize)>,
    padding: Vec<Range<usize>>,
}

impl Runs {
    #[inline]
    pub(super) fn clear_padding<T: Copy + Default>(&self, values: &mut [T]) {
        for gap in &self.padding {
            match &mut values[gap.clone()] {
                // The usual gap, which is not worth a call.
                [only] => *only = T::default(),
                gap => gap.fill(T::default()),
            }
        }
    }
}

/// Fills `target` with every `stride`-th of `inputs`. The usual strides get loops of their own, which vectorise.
#[inline(always)]
pub(super) fn copy_strided<E: Element, T: Stored>(target: &mut [T], inputs: &[E], stride: usize) {
    match (stride, target) {
        (1, target) => E::convert(&inputs[..target.len()], target),
        (2, [most @ .., last]) => {
            *last = inputs[2 * most.len()].to();
            for (to, pair) in most.iter_mut().zip(inputs.as_chunks::<2>().0) {
                *to = pair[0].to();
            }
        }
        (_, target) => target.iter_mut().zip(inputs.iter().step_by(stride)).for_each(|(to, from)| *to = from.to()),
    }
}

/// Adds `terms` to every `stride`-th of `sums`.
#[inline(always)]
pub(super) fn add_strided<T: Copy + std::ops::AddAssign>(
    sums: &mut [T],
    stride: usize,
    terms: impl Iterator<Item = T>,
) {
    match stride {
        1 => sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term),
        _ => sums.iter_mut().step_by(stride).zip(terms).for_each(|(sum, term)| *sum += term),
    }
}

//! The short way for the commonest launch: one pass over contiguous tensors.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::fold::Compute;
use super::job::PerOperand;
use super::operands::{Input, Launch, Output};
use super::program::{Read, Stage, Tile, TileFn};
use super::streaming::Upcoming;
use super::tiling::{TASK, chunks};
use crate::dtype::convert;
use crate::scratch::Scratch;
use crate::{DType, Few, bf16, f16, parallel};

/// The elements that go through scratch at a time, and so stay in the first-level cache.
const STRIP: usize = 1024;

/// Whether a tensor of this dtype can take part.
pub(super) fn takes(dtype: DType, compute: DType) -> bool {
    dtype == compute || compute == DType::F32 && matches!(dtype, DType::BF16 | DType::F16)
}

/// The outputs that are there are the stage's computed writes, in order.
#[inline]
pub(super) fn run<T: Compute>(stage: &Stage, launch: &Launch, outputs: &mut [Option<Output>]) {
    let code = stage.code.as_ref().and_then(T::select).expect("the stage computes something, in a type that it takes");
    let len: usize = launch.shape.iter().product();
    let (mut present, mut targets) = (0, Few::<Target>::new());
    for (number, output) in outputs.iter_mut().enumerate() {
        if let Some(Output { buffer, offset, dtype, .. }) = output {
            let size = size_in::<T>(*dtype);
            let bytes = &mut buffer.as_mut_slice()[*offset * size..][..len * size];
            targets.push(Target { bytes, dtype: *dtype });
            present |= 1 << number;
        }
    }
    let pass = Direct { code, stage, launch, present };
    if len <= TASK {
        return pass.run(0..len, &mut targets);
    }
    let mut share = |len| targets.iter_mut().map(|rest| rest.split_off(len)).collect::<Few<_>>();
    let tasks = chunks(0..len, TASK).map(|range| (share(range.len()), range));
    parallel::for_each(len, tasks, |(mut targets, range)| pass.run(range, &mut targets));
}

/// What is yet to be written of an output.
struct Target<'a> {
    bytes: &'a mut [u8],
    dtype: DType,
}

impl Target<'_> {
    fn split_off(&mut self, len: usize) -> Self {
        Self { bytes: self.bytes.split_off_mut(..len * self.dtype.size()).unwrap_or_default(), dtype: self.dtype }
    }
}

struct Direct<'a, T> {
    code: TileFn<T>,
    stage: &'a Stage,
    launch: &'a Launch<'a>,
    /// A bit for each output that is there.
    present: u64,
}

impl<T: Compute> Direct<'_, T> {
    fn inputs(&self) -> impl Iterator<Item = &Input<'_>> {
        self.stage.reads.iter().filter_map(|read| match *read {
            Read::Input(input) => Some(&self.launch.inputs[input]),
            _ => None,
        })
    }

    #[inline]
    fn run(&self, range: Range<usize>, targets: &mut [Target]) {
        let is_staged = |input: &&Input| !matches!(input, Input::Strided { dtype, .. } if *dtype == T::DTYPE);
        let staged = self.inputs().filter(is_staged).count() + targets.iter().filter(|it| it.dtype != T::DTYPE).count();
        if staged == 0 {
            return self.run_strip(range, true, (&mut [], 0), targets);
        }
        // A spare cache line keeps the strips out of each other's cache sets.
        let room = STRIP.min(range.len()).next_multiple_of(16) + 16;
        let (scratch, mut start) = (&mut *Scratch::new(staged * room), range.start);
        while start < range.end {
            self.run_strip(start..range.end.min(start + STRIP), start == range.start, (scratch, room), targets);
            start += STRIP;
        }
    }

    /// What is staged has `room` in scratch. The first strip leaves the constants there for the rest.
    fn run_strip<'t>(
        &'t self,
        strip: Range<usize>,
        is_first: bool,
        (mut scratch, room): (&'t mut [T], usize),
        targets: &mut [Target],
    ) {
        let (len, mut reads, mut halves) = (strip.len(), Few::<&[T]>::new(), PerOperand::new());
        let mut next_room = || &mut scratch.split_off_mut(..room).unwrap_or_default()[..len];
        for input in self.inputs() {
            if let Input::Strided { buffer, offset, dtype, .. } = input
                && *dtype == T::DTYPE
            {
                reads.push(&buffer.as_slice()[offset + strip.start..]);
                continue;
            }
            let own = next_room();
            match *input {
                Input::Strided { buffer, offset, dtype, .. } => {
                    load(&buffer.as_slice()[(offset + strip.start) * dtype.size()..], dtype, own);
                    halves.push(Upcoming::new(buffer.as_slice().as_ptr(), dtype, offset + strip.end));
                }
                Input::Constant(value) if is_first => own.fill(value.cast()),
                Input::Constant(_) => {}
                Input::InPlace(output) => {
                    let target = &targets[(self.present & ((1 << output) - 1)).count_ones() as usize];
                    load(target.bytes, target.dtype, own);
                }
            }
            reads.push(own);
        }
        // A target moves on now if the loop writes it in place, and otherwise once its strip has been rounded.
        let mut writes = Few::<&mut [T]>::new();
        for target in targets.iter_mut() {
            if target.dtype == T::DTYPE {
                writes.push(cast_slice_mut(target.bytes.split_off_mut(..len * size_of::<T>()).unwrap_or_default()));
            } else {
                writes.push(next_room());
                halves.push(Upcoming::new(target.bytes.as_ptr(), target.dtype, len));
            }
        }
        let (shape, scalars, halves) = ([1, len], self.launch.scalars, &halves[..]);
        (self.code)(Tile { len, shape, scalars, halves, reads: &reads, writes: writes.iter_mut(), streaming: None });
        if halves.is_empty() {
            return;
        }
        for (target, values) in targets.iter_mut().zip(&writes) {
            match target.dtype {
                DType::BF16 => convert::<T, bf16>(values, cast_slice_mut(target.split_off(len).bytes)),
                DType::F16 => convert::<T, f16>(values, cast_slice_mut(target.split_off(len).bytes)),
                _ => {}
            }
        }
    }
}

/// The size of a dtype that takes part, with no table to look it up in.
#[inline(always)]
fn size_in<T: Compute>(dtype: DType) -> usize {
    if dtype == T::DTYPE { size_of::<T>() } else { 2 }
}

/// Fills `values` from the start of `bytes`.
#[inline]
fn load<T: Compute>(bytes: &[u8], dtype: DType, values: &mut [T]) {
    let bytes = &bytes[..values.len() * size_in::<T>(dtype)];
    match dtype {
        DType::BF16 => convert::<bf16, T>(cast_slice(bytes), values),
        DType::F16 => convert::<f16, T>(cast_slice(bytes), values),
        _ => values.copy_from_slice(cast_slice(bytes)),
    }
}

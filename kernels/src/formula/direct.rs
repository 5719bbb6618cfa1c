//! The short way for the commonest launch: one pass over contiguous tensors.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::fold::Compute;
use super::job::PerOperand;
use super::operands::{Input, Launch, Output};
use super::program::{Code, InPlace, Read, Sink, Stage, Tile, TileFn, Write};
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

/// The outputs that are there are among the stage's computed writes, which are in the same order.
#[inline]
pub(super) fn run<T: Compute>(stage: &Stage, launch: &Launch, outputs: &mut [Option<Output>]) {
    let (code, pairs) = choose_loop::<T>(stage, launch, outputs);
    let len: usize = launch.shape.iter().product();
    let (mut computed, mut targets) = (0, Few::<Target>::new());
    for write in stage.writes {
        if let Write::Computed(Sink::Output(number)) = *write {
            computed |= 1 << number;
        }
    }
    for (number, output) in outputs.iter_mut().enumerate().filter(|(number, _)| computed >> number & 1 == 1) {
        let Some(Output { buffer, offset, dtype, .. }) = output else {
            targets.push(Target { bytes: &mut [], dtype: T::DTYPE, is_staged: true });
            continue;
        };
        let is_read = launch.inputs.iter().enumerate().any(|(at, input)| {
            matches!(*input, Input::InPlace(own) if own == number) && !pairs.contains(&(at, number))
        });
        let size = size_in::<T>(*dtype);
        let bytes = &mut buffer.as_mut_slice()[*offset * size..][..len * size];
        targets.push(Target { bytes, dtype: *dtype, is_staged: is_read || *dtype != T::DTYPE });
    }
    let pass = Direct { code, pairs, stage, launch, computed };
    if len <= TASK {
        return pass.run(0..len, &mut targets);
    }
    let mut share = |len| targets.iter_mut().map(|rest| rest.split_off(len)).collect::<Few<_>>();
    let tasks = chunks(0..len, TASK).map(|range| (share(range.len()), range));
    parallel::for_each(len, tasks, |(mut targets, range)| pass.run(range, &mut targets));
}

/// The loop, and the inputs that it finds in outputs.
#[inline]
fn choose_loop<T: Compute>(stage: &Stage, launch: &Launch, outputs: &[Option<Output>]) -> (TileFn<T>, Pairs) {
    let code = stage.code.as_ref().expect("the stage computes something");
    let is_shared = |&(input, output): &(usize, usize)| match (&launch.inputs[input], &outputs[output]) {
        (Input::InPlace(own), Some(target)) => *own == output && target.dtype == DType::F32,
        (input, target) => matches!((input, target), (Input::Constant(_), None)),
    };
    let (chosen, pairs) = match code.in_place {
        Some(InPlace { f32, pairs }) if T::DTYPE == DType::F32 && pairs.iter().all(is_shared) => {
            (T::select(&Code { f32, ..*code }), pairs)
        }
        _ => (T::select(code), &[][..]),
    };
    (chosen.expect("the stage takes this type"), pairs)
}

type Pairs = &'static [(usize, usize)];

/// What is yet to be written of an output, which is nothing if that is not wanted.
struct Target<'a> {
    bytes: &'a mut [u8],
    dtype: DType,
    /// Whether the loop writes to scratch: since the output is a half, is also an input, or is not wanted.
    is_staged: bool,
}

impl Target<'_> {
    fn split_off(&mut self, len: usize) -> Self {
        Self { bytes: self.bytes.split_off_mut(..len * self.dtype.size()).unwrap_or_default(), ..*self }
    }
}

struct Direct<'a, T> {
    code: TileFn<T>,
    pairs: Pairs,
    stage: &'a Stage,
    launch: &'a Launch<'a>,
    /// A bit for each output that has a target.
    computed: u64,
}

impl<T: Compute> Direct<'_, T> {
    /// Each with the output in which the loop finds it, if it does.
    fn inputs(&self) -> impl Iterator<Item = (&Input<'_>, Option<usize>)> {
        self.stage.reads.iter().filter_map(|read| {
            let Read::Input(input) = *read else { return None };
            Some((&self.launch.inputs[input], self.pairs.iter().find(|pair| pair.0 == input).map(|pair| pair.1)))
        })
    }

    fn target_of(&self, output: usize) -> usize {
        (self.computed & ((1 << output) - 1)).count_ones() as usize
    }

    #[inline]
    fn run(&self, range: Range<usize>, targets: &mut [Target]) {
        let is_staged = |(input, output): &(&Input, Option<usize>)| {
            output.is_none() && !matches!(input, Input::Strided { dtype, .. } if *dtype == T::DTYPE)
        };
        let staged = self.inputs().filter(is_staged).count() + targets.iter().filter(|it| it.is_staged).count();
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
        let (len, mut writes, mut halves) = (strip.len(), Few::<&mut [T]>::new(), PerOperand::new());
        let mut next_room = || &mut scratch.split_off_mut(..room).unwrap_or_default()[..len];
        // A target moves on now if the loop writes it where it lies, and otherwise once its strip has been copied.
        for target in targets.iter_mut() {
            if target.dtype != T::DTYPE {
                halves.push(Upcoming::new(target.bytes.as_ptr(), target.dtype, len));
            }
            writes.push(if target.is_staged { next_room() } else { cast_slice_mut(target.split_off(len).bytes) });
        }
        let mut reads = Few::<&[T]>::new();
        for (input, shared_with) in self.inputs() {
            let (bytes, dtype): (&[u8], _) = match *input {
                _ if let Some(output) = shared_with => {
                    if let Input::Constant(value) = input {
                        writes[self.target_of(output)].fill(value.cast());
                    }
                    reads.push(&[]);
                    continue;
                }
                Input::Strided { buffer, offset, dtype, .. } => {
                    if dtype != T::DTYPE {
                        halves.push(Upcoming::new(buffer.as_slice().as_ptr(), dtype, offset + strip.end));
                    }
                    (&buffer.as_slice()[(offset + strip.start) * size_in::<T>(dtype)..], dtype)
                }
                Input::InPlace(output) => {
                    let target = &targets[self.target_of(output)];
                    (target.bytes, target.dtype)
                }
                Input::Constant(value) => {
                    let own = next_room();
                    if is_first {
                        own.fill(value.cast());
                    }
                    reads.push(own);
                    continue;
                }
            };
            let bytes = &bytes[..len * size_in::<T>(dtype)];
            reads.push(if dtype == T::DTYPE { cast_slice(bytes) } else { widened(bytes, dtype, next_room()) });
        }
        let (shape, scalars, halves) = ([1, len], self.launch.scalars, &halves[..]);
        (self.code)(Tile { len, shape, scalars, halves, reads: &reads, writes: writes.iter_mut(), streaming: None });
        drop(reads);
        for (target, values) in targets.iter_mut().zip(&writes).filter(|(it, _)| it.is_staged && !it.bytes.is_empty()) {
            let bytes = target.split_off(len).bytes;
            match target.dtype {
                DType::BF16 => convert::<T, bf16>(values, cast_slice_mut(bytes)),
                DType::F16 => convert::<T, f16>(values, cast_slice_mut(bytes)),
                _ => bytes.copy_from_slice(cast_slice(values)),
            }
        }
    }
}

/// The size of a dtype that takes part, with no table to look it up in.
#[inline(always)]
fn size_in<T: Compute>(dtype: DType) -> usize {
    if dtype == T::DTYPE { size_of::<T>() } else { 2 }
}

#[inline]
fn widened<'a, T: Compute>(halves: &[u8], dtype: DType, values: &'a mut [T]) -> &'a [T] {
    match dtype {
        DType::BF16 => convert::<bf16, T>(cast_slice(halves), values),
        _ => convert::<f16, T>(cast_slice(halves), values),
    }
    values
}

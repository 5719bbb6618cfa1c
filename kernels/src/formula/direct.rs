//! The short way for the commonest launch: one pass over contiguous tensors that need no conversion.

use std::ops::Range;

use super::fold::Compute;
use super::operands::{Input, Launch, Output};
use super::program::{Read, Stage, Tile, TileFn};
use super::tiling::{TASK, chunks};
use crate::scratch::Scratch;
use crate::{Few, parallel};

/// The elements of a read that has to be laid out in scratch first.
const STAGED: usize = 2048;

/// The outputs that are there are the stage's computed writes, in order.
#[inline]
pub(super) fn run<T: Compute>(stage: &Stage, launch: &Launch, outputs: &mut [Option<Output>]) {
    let code = stage.code.as_ref().and_then(T::select).expect("the stage computes something, in a type that it takes");
    let len: usize = launch.shape.iter().product();
    let (mut present, mut writes) = (0, Few::<&mut [T]>::new());
    for (number, output) in outputs.iter_mut().enumerate() {
        if let Some(Output { buffer, offset, .. }) = output {
            writes.push(&mut buffer.as_mut_slice()[*offset..][..len]);
            present |= 1 << number;
        }
    }
    let pass = Direct { code, stage, launch, present };
    if len <= TASK {
        return pass.run(0..len, &mut writes);
    }
    let mut share = |len| writes.iter_mut().filter_map(|rest| rest.split_off_mut(..len)).collect::<Few<_>>();
    let tasks = chunks(0..len, TASK).map(|range| (share(range.len()), range));
    parallel::for_each(len, tasks, |(mut writes, range)| pass.run(range, &mut writes));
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
    fn run(&self, range: Range<usize>, writes: &mut [&mut [T]]) {
        let staged = self.inputs().filter(|input| !matches!(input, Input::Strided { .. })).count();
        if staged == 0 {
            return self.run_tile(range, true, &mut [], writes);
        }
        let room = STAGED.min(range.len());
        let scratch = &mut *Scratch::new(staged * room.next_multiple_of(16));
            if room == range.len() {
                return self.run_tile(range, true, scratch, writes);
            }
            for tile in chunks(range.clone(), room) {
                let within = tile.start - range.start..tile.end - range.start;
                let mut writes: Few<&mut [T]> = writes.iter_mut().map(|write| &mut write[within.clone()]).collect();
                self.run_tile(tile, within.start == 0, scratch, &mut writes);
            }
    }

    /// The first tile leaves the constants in scratch for the rest.
    fn run_tile<'t>(&'t self, tile: Range<usize>, is_first: bool, mut scratch: &'t mut [T], writes: &mut [&mut [T]]) {
        let len = tile.len();
        let room = if is_first { len.next_multiple_of(16) } else { STAGED };
        let mut reads = Few::<&[T]>::new();
        for input in self.inputs() {
            if let Input::Strided { buffer, offset, .. } = input {
                reads.push(&buffer.as_slice()[offset + tile.start..]);
                continue;
            }
            let own = &mut scratch.split_off_mut(..room).unwrap_or_default()[..len];
            match *input {
                Input::Constant(value) if is_first => own.fill(value.cast()),
                Input::InPlace(output) => {
                    own.copy_from_slice(writes[(self.present & ((1 << output) - 1)).count_ones() as usize]);
                }
                _ => {}
            }
            reads.push(own);
        }
        let (scalars, mut lent) = (self.launch.scalars, Few::<&mut [T]>::new());
        writes.iter_mut().for_each(|write| lent.push(write));
        (self.code)(Tile { len, shape: [1, len], scalars, reads: &reads, writes: lent.iter_mut(), streaming: None });
    }
}

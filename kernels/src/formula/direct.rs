//! The short way for the commonest launch: one pass over contiguous tensors that need no conversion.

use std::ops::Range;

use super::fold::Compute;
use super::operands::{Input, Launch, Output};
use super::program::{Read, Stage, Tile, TileFn};
use super::stage::with_scratch;
use super::tiling::{TASK, chunks};
use crate::{Few, parallel};

/// The elements of a read that has to be laid out in scratch first.
const STAGED: usize = 2048;

/// The outputs that are there are the stage's computed writes, in order.
#[inline]
pub(super) fn run<T: Compute>(stage: &Stage, launch: &Launch, outputs: &mut [Option<Output>]) {
    let code = stage.code.as_ref().and_then(T::select).expect("the stage computes something, in a type that it takes");
    let len: usize = launch.shape.iter().product();
    let writes = outputs.iter_mut().enumerate().filter_map(|(number, output)| {
        let Output { buffer, offset, .. } = output.as_mut()?;
        Some((number, &mut buffer.as_mut_slice::<T>()[*offset..][..len]))
    });
    let (numbers, mut writes): (Few<usize>, Few<&mut [T]>) = writes.unzip();
    let pass = Direct { code, stage, launch, outputs: &numbers };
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
    /// The number of each write's output.
    outputs: &'a [usize],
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
            return self.run_tile(range.clone(), range.start, &mut [], writes);
        }
        let room = STAGED.min(range.len());
        with_scratch(staged * room.next_multiple_of(16), |scratch| {
            for tile in chunks(range.clone(), room) {
                self.run_tile(tile, range.start, scratch, writes);
            }
        });
    }

    /// `writes` start at the element `first`. The tile that starts there leaves the constants in scratch for the rest.
    #[inline]
    fn run_tile(&self, tile: Range<usize>, first: usize, mut scratch: &mut [T], writes: &mut [&mut [T]]) {
        let (len, within) = (tile.len(), tile.start - first..tile.end - first);
        let room = if tile.start == first { len.next_multiple_of(16) } else { STAGED };
        let mut reads = Few::<&[T]>::new();
        for input in self.inputs() {
            if let Input::Strided { buffer, offset, .. } = input {
                reads.push(&buffer.as_slice()[offset + tile.start..]);
                continue;
            }
            let own = &mut scratch.split_off_mut(..room).unwrap_or_default()[..len];
            match *input {
                Input::Constant(value) if tile.start == first => own.fill(value.cast()),
                Input::InPlace(output) if let Some(write) = self.outputs.iter().position(|&own| own == output) => {
                    own.copy_from_slice(&writes[write][within.clone()]);
                }
                _ => {}
            }
            reads.push(own);
        }
        let mut writes: Few<&mut [T]> = writes.iter_mut().map(|write| &mut write[within.clone()]).collect();
        let scalars = self.launch.scalars;
        (self.code)(Tile { len, shape: [1, len], scalars, reads: &reads, writes: writes.iter_mut(), streaming: None });
    }
}

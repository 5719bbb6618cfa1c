//! The short way for the commonest launch: one pass over contiguous tensors that need no conversion.

use smallvec::SmallVec;

use super::fold::Compute;
use super::operands::{Input, Launch, Output};
use super::program::{Level, Read, Sink, Stage, Tile, Write};
use super::tiling::TASK;
use crate::layout::is_contiguous;
use crate::parallel;

type Few<T> = SmallVec<[T; 4]>;

/// Up to this many elements, a constant, a copy or an unwanted result fits on the stack.
const SMALL: usize = 64;

/// Runs the launch and returns true, if it is of that kind.
pub(super) fn try_run<T: Compute>(
    stages: &[&Stage],
    launch: &Launch,
    scalars: &[T],
    outputs: &mut [Option<Output>],
) -> bool {
    let [stage] = stages else { return false };
    let (Level::Element, Some(code)) = (stage.level, stage.code.as_ref().and_then(T::select)) else { return false };
    let len: usize = launch.shape.iter().product();
    let fits = |dtype, strides: &[usize]| dtype == T::DTYPE && is_contiguous(launch.shape, strides);
    let in_order = stage
        .writes
        .iter()
        .zip(0..)
        .all(|(write, index)| matches!(*write, Write::Computed(Sink::Output(to)) if to == index));
    if len == 0 || !in_order || stage.writes.len() != outputs.len() || stage.reads.len() + outputs.len() > 6 {
        return false;
    }
    if !outputs.iter().all(|output| output.as_ref().map_or(len <= SMALL, |output| fits(output.dtype, &output.strides)))
    {
        return false;
    }

    let mut stack = [[T::default(); SMALL]; 6];
    let mut spare = stack.iter_mut().filter_map(|slice| slice.get_mut(..len));
    let mut reads = Few::<&[T]>::new();
    for read in stage.reads {
        let Read::Input(index) = *read else { return false };
        reads.push(match &launch.inputs[index] {
            Input::Strided { buffer, dtype, offset, strides } if fits(*dtype, strides) => {
                &buffer.as_slice()[*offset..][..len]
            }
            Input::Strided { .. } => return false,
            input => {
                let Some(copy) = spare.next() else { return false };
                match *input {
                    Input::Constant(value) => copy.fill(value.cast()),
                    Input::InPlace(output) => {
                        copy.copy_from_slice(elements(outputs[output].as_mut().expect("it is read"), len))
                    }
                    Input::Strided { .. } => unreachable!("matched above"),
                }
                copy
            }
        });
    }
    let mut writes: Few<&mut [T]> = outputs
        .iter_mut()
        .filter_map(|output| output.as_mut().map(|output| elements(output, len)).or_else(|| spare.next()))
        .collect();

    if len <= TASK {
        code(Tile { len, scalars, reads: &reads, writes: writes.iter_mut() });
        return true;
    }
    let mut writes: Few<_> = writes.into_iter().map(|slice| slice.chunks_mut(TASK)).collect();
    let tasks =
        (0..len).step_by(TASK).map(|start| (start, writes.iter_mut().filter_map(Iterator::next).collect::<Few<_>>()));
    parallel::for_each(len, tasks, |(start, mut writes)| {
        let reads: Few<_> = reads.iter().map(|slice| &slice[start..]).collect();
        code(Tile { len: TASK.min(len - start), scalars, reads: &reads, writes: writes.iter_mut() });
    });
    true
}

fn elements<'a, T: Compute>(output: &'a mut Output, len: usize) -> &'a mut [T] {
    &mut output.buffer.as_mut_slice()[output.offset..][..len]
}

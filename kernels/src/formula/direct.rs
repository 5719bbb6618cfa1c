//! The short way for the commonest launch: one pass over contiguous tensors that need no conversion.

use smallvec::SmallVec;

use super::fold::Compute;
use super::operands::{Input, Launch, Output};
use super::program::{Level, Read, Sink, Stage, Tile, Write};
use super::tiling::TASK;
use crate::layout::is_contiguous;
use crate::parallel;

type Few<T> = SmallVec<[T; 4]>;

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
    if len == 0 || stage.writes.len() != outputs.len() {
        return false;
    }
    let read = |read: &Read| match *read {
        Read::Input(input) if let Input::Strided { buffer, dtype, offset, strides } = &launch.inputs[input] => {
            fits(*dtype, strides).then(|| &buffer.as_slice::<T>()[*offset..][..len])
        }
        _ => None,
    };
    let Some(reads) = stage.reads.iter().map(read).collect::<Option<Few<_>>>() else { return false };
    let writes = outputs.iter_mut().zip(stage.writes).enumerate().map(|(index, (output, write))| {
        let in_order = matches!(*write, Write::Computed(Sink::Output(to)) if to == index);
        let output = output.as_mut().filter(|output| in_order && fits(output.dtype, &output.strides))?;
        Some(output.buffer.as_mut_slice::<T>()[output.offset..][..len].chunks_mut(TASK))
    });
    let Some(mut writes) = writes.collect::<Option<Few<_>>>() else { return false };

    let tasks =
        (0..len).step_by(TASK).map(|start| (start, writes.iter_mut().filter_map(Iterator::next).collect::<Few<_>>()));
    parallel::for_each(len, tasks, |(start, mut writes)| {
        let reads: Few<_> = reads.iter().map(|slice| &slice[start..]).collect();
        let len = TASK.min(len - start);
        code(Tile { len, shape: [1, len], scalars, reads: &reads, writes: writes.iter_mut(), streaming: None });
    });
    true
}

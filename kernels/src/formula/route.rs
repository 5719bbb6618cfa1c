//! The one place that chooses how a launch runs.

use std::cell::Cell;

use super::grid::Grid;
use super::operands::{Input, Launch, Output};
use super::program::{Level, Program, Read, Sink, Write};
use super::tiling::{Axes, Blocks, TASK};
use crate::layout::{contiguous_strides, is_contiguous};
use crate::{Device, Few};

/// A way to run a launch on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// One pass over contiguous tensors.
    Direct,
    /// After making one input contiguous.
    ThroughCopy,
    /// Each thread takes whole blocks of rows through every stage.
    Blocks,
    /// The threads share the columns of each block, one stage at a time.
    SharedBlocks,
}

/// What tests ask for in place of the usual choices.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forced {
    /// It is taken wherever it can be.
    pub route: Option<Route>,
    /// Blocks of a few elements, so that small tensors have seams.
    pub tiny_blocks: bool,
}

thread_local! {
    static FORCED: Cell<Forced> = const { Cell::new(Forced { route: None, tiny_blocks: false }) };
}

impl Forced {
    /// Applies to the launches that `body` starts on this thread.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        crate::scoped::with(&FORCED, self, body)
    }

    fn takes(self, route: Route, usually: bool) -> bool {
        self.route.map_or(usually, |forced| forced == route)
    }
}

pub(crate) fn forced() -> Forced {
    FORCED.get()
}

/// A route, with what was found out on the way to it.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(super) enum Choice<'a> {
    Nothing,
    Gpu(Device),
    Direct,
    ThroughCopy { input: usize },
    Tiles { axes: Axes<'a>, grids: Few<Grid>, blocks: Blocks },
}

/// `stages` are those that the outputs need.
#[inline]
pub(super) fn choose<'a>(
    program: &Program,
    stages: &[usize],
    launch: &Launch<'a>,
    outputs: &[Option<Output>],
) -> Choice<'a> {
    match outputs.iter().flatten().next().map(|output| output.buffer.device()) {
        Some(device @ Device::Cuda(_)) => return Choice::Gpu(device),
        Some(Device::Meta) => return Choice::Nothing,
        Some(Device::Cpu) | None => {}
    }
    if forced().takes(Route::Direct, true) && is_direct(program, stages, launch, outputs) {
        return Choice::Direct;
    }
    choose_tiles(program, stages, launch, outputs)
}

#[inline(never)]
fn choose_tiles<'a>(
    program: &Program,
    stages: &[usize],
    launch: &Launch<'a>,
    outputs: &[Option<Output>],
) -> Choice<'a> {
    let forced = forced();
    let axes = Axes::new(launch, outputs);
    // Each stage would turn such an input again.
    let is_large = stages.len() >= 2 && axes.cols >= 32 && axes.rows * axes.cols >= 2 * TASK;
    if forced.takes(Route::ThroughCopy, is_large)
        && let Some(input) = crosswise_input(program, launch, &axes, outputs)
    {
        return Choice::ThroughCopy { input };
    }
    let grid = |input: &Input| match input {
        Input::Strided { offset, strides, .. } => axes.grid(*offset, strides),
        Input::Constant(_) => Grid::default(),
        Input::InPlace(output) => {
            outputs[*output].as_ref().map_or_else(Grid::default, |it| axes.grid(it.offset, it.strides))
        }
    };
    let grids: Few<Grid> = launch.inputs.iter().map(grid).collect();
    let mut blocks = Blocks::new(&axes, launch.reduced.is_some(), &grids, forced.tiny_blocks);
    let are_too_few = axes.rows.div_ceil(blocks.rows) < 8 && blocks.rows * axes.cols >= 4 * TASK;
    blocks.are_shared = forced.takes(Route::SharedBlocks, are_too_few);
    Choice::Tiles { axes, grids, blocks }
}

#[inline]
fn is_direct(program: &Program, stages: &[usize], launch: &Launch, outputs: &[Option<Output>]) -> bool {
    let [stage] = *stages else { return false };
    let stage = &program.stages[stage];
    let fits =
        |dtype, strides: &[usize]| super::direct::takes(dtype, launch.compute) && is_contiguous(launch.shape, strides);
    let is_plain_read = |&read: &Read| match read {
        Read::Input(input) if !program.wholes.has_read(read) => match &launch.inputs[input] {
            Input::Strided { dtype, strides, .. } => fits(*dtype, strides),
            Input::Constant(_) | Input::InPlace(_) => true,
        },
        _ => false,
    };
    let is_plain_write = |write: &Write| match *write {
        Write::Computed(sink @ Sink::Output(output)) if !program.wholes.has_sink(sink) => {
            outputs[output].as_ref().is_none_or(|output| fits(output.dtype, output.strides))
        }
        Write::Passed(_, Sink::Output(output)) => outputs[output].is_none(),
        _ => false,
    };
    let is_whole_pass = stage.level == Level::Element && !launch.shape.contains(&0);
    is_whole_pass && stage.reads.iter().all(is_plain_read) && stage.writes.iter().all(is_plain_write)
}

/// An input whose rows lie across those of an output.
fn crosswise_input(program: &Program, launch: &Launch, axes: &Axes, outputs: &[Option<Output>]) -> Option<usize> {
    let natural = contiguous_strides(launch.shape);
    outputs.iter().flatten().find(|output| *output.strides == *natural && axes.grid(0, &natural).cols.is_dense())?;
    (0..launch.inputs.len()).find(|&input| match &launch.inputs[input] {
        Input::Strided { strides, .. } if !program.wholes.has_read(Read::Input(input)) => {
            axes.grid(0, strides).runs_along_rows(axes.rows)
        }
        _ => false,
    })
}

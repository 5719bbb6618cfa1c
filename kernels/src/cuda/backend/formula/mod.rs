//! Runs formulas on a GPU.
//!
//! The generator gives each stage as a function of one element. Here a template puts a kernel around those functions,
//! for the dtypes and the outputs at hand, and NVRTC compiles it on first use.

mod geometry;
mod plan;
mod variant;

pub(super) use variant::Variant;

use super::{Cuda, Text, c_type, nvrtc};
use crate::cuda::Gpu;
use crate::formula::{Input, Launch, Output, Program};
use crate::layout::Dims;
use crate::memory::{Account, Buffer};
use crate::random::Key;
use crate::{DType, Error, Result};
use geometry::{Axis, Geometry};
use plan::{Call, Operand, Sweep, word};

/// Launches of up to this many axes share a kernel.
const USUAL_DIMS: usize = 4;
/// The place of `Space::phase` among the parameters.
const PHASE: usize = 3;

pub(super) fn run(gpu: &Cuda, program: &Program, launch: &Launch, outputs: &[Option<Output>]) -> Result<()> {
    let tensor = |buffer: &Buffer, dtype: DType, offset: usize, strides: &Dims| Operand {
        dtype,
        address: buffer.address() + (offset * dtype.size()) as u64,
        value: 0,
        strides: strides.clone(),
    };
    let output = |it: &Output| tensor(it.buffer, it.dtype, it.offset, &it.strides);
    let outputs: Vec<_> = outputs.iter().map(|it| it.as_ref().map(output)).collect();
    let input = |input: &Input| match input {
        Input::Strided { buffer, dtype, offset, strides } => tensor(buffer, *dtype, *offset, strides),
        Input::InPlace(output) => outputs[*output].clone().expect("an input is in place only in a wanted output"),
        Input::Constant(value) => {
            let strides = smallvec::smallvec![0; launch.shape.len()];
            Operand { dtype: launch.compute, address: 0, value: word(*value, launch.compute), strides }
        }
    };
    let call = Call {
        program,
        shape: launch.shape,
        // A formula without rows is one long row.
        reduced: launch.reduced.unwrap_or(u64::MAX),
        compute: launch.compute,
        key: launch.key,
        inputs: launch.inputs.iter().map(input).collect(),
        in_place: launch.inputs.iter().any(|input| matches!(input, Input::InPlace(_))),
        outputs,
    };
    let stash = scratch(gpu, call.rows().saturating_mul(call.stashed().len()), launch.compute)?;
    let scalars: Vec<u64> = launch.scalars.iter().map(|&scalar| word(scalar, launch.compute)).collect();
    call.sweeps(stash.address()).into_iter().try_for_each(|sweep| queue(gpu, &call, sweep, &scalars))
}

fn scratch(gpu: &Cuda, len: usize, dtype: DType) -> Result<Buffer> {
    Buffer::on(gpu.stream.device(), len.saturating_mul(dtype.size()), Account::Activations)
}

fn queue(gpu: &Cuda, call: &Call, sweep: Sweep, scalars: &[u64]) -> Result<()> {
    let geometry = Geometry::new(&sweep);
    if geometry.rows == 0 {
        return Ok(());
    }
    let (blocks, threads) = geometry.blocks();
    let blocks = i32::try_from(blocks).map_err(|_| Error::TooLarge(call.shape.to_vec()))?.cast_unsigned();
    let (shares, last) = (geometry.shares, sweep.steps.last().map_or(0, |step| step.phase));
    let phases = if shares == 1 { 1 } else { last + 1 };
    // A last phase that only finishes the rows' values needs each row once.
    let element_phases = sweep.steps.iter().rfind(|step| !step.per_row).map_or(0, |step| step.phase + 1);
    let partials = scratch(gpu, if phases == 1 { 0 } else { sweep.row_values * shares * geometry.rows }, call.compute)?;

    let mut words = parameters(gpu.faults(), partials.address(), &geometry, &sweep.operands, scalars);
    let (stages, variant) = (call.program.cuda, variant(sweep, &geometry, call.compute, scalars.len()));
    let load = |(_, variant): &(Text, Variant)| gpu.stream.function(gpu.load(&variant.source(stages))?, "formula");
    let function = gpu.formulas.get((Text::new(stages), variant), load)?;
    (0..phases).try_for_each(|phase| {
        words[PHASE] = phase as u64;
        let grid = [blocks, if phase < element_phases { shares as u32 } else { 1 }, 1];
        gpu.stream.launch(function, grid, [threads, 1, 1], bytemuck::cast_slice(&words))
    })
}

fn dims(geometry: &Geometry) -> usize {
    geometry.row_axes.len().max(geometry.col_axes.len()).max(USUAL_DIMS)
}

fn variant(sweep: Sweep, geometry: &Geometry, compute: DType, scalars: usize) -> Variant {
    Variant {
        compute: c_type(compute),
        wide: geometry.wide,
        dims: dims(geometry),
        width: geometry.width,
        operands: sweep.operands.iter().map(|operand| c_type(operand.dtype)).collect(),
        scalars: scalars.max(1),
        row_values: sweep.row_values.max(1),
        steps: sweep.steps,
    }
}

/// The template's `Parameters`, word by word.
fn parameters(faults: [u64; 2], partials: u64, geometry: &Geometry, operands: &[Operand], scalars: &[u64]) -> Vec<u64> {
    let &Geometry { rows, cols, chunks, run, chunks_in_run, guide, lanes, shares, .. } = geometry;
    let mut words = vec![faults[0], faults[1], partials, 0];
    words.extend([shares, lanes, rows, cols, chunks, run].map(|count| count as u64));
    let per_axis = |words: &mut Vec<u64>, axes: &[Axis], value: &dyn Fn(usize, &Axis) -> usize| {
        words.extend((0..dims(geometry)).map(|at| axes.get(at).map_or(0, |axis| value(at, axis) as u64)));
    };
    for (axes, innermost) in [(&geometry.row_axes, None), (&geometry.col_axes, Some(chunks_in_run))] {
        words.push(axes.len() as u64);
        per_axis(&mut words, axes, &|at, axis| innermost.filter(|_| at == 0).unwrap_or(axis.size));
    }
    for axes in [&geometry.row_axes, &geometry.col_axes] {
        per_axis(&mut words, axes, &|_, axis| guide.map_or(0, |guide| operands[guide].strides[axis.dim]));
    }
    for operand in operands {
        words.extend([operand.address, operand.value]);
        for axes in [&geometry.row_axes, &geometry.col_axes] {
            per_axis(&mut words, axes, &|_, axis| operand.strides[axis.dim]);
        }
    }
    words.extend(if scalars.is_empty() { &[0] } else { scalars });
    words
}

/// Compiles, with no GPU, the kernels that a program runs on tensors of these dtypes. Each output comes with whether it
/// is summed over the rows. With `wide`, the kernels are those for more than 2^31 elements.
pub fn compile_program(
    program: &Program,
    (compute, scalars): (DType, usize),
    inputs: &[DType],
    outputs: &[(DType, bool)],
    wide: bool,
    architecture: &str,
) -> Result<Vec<Vec<u8>>> {
    let shape = [if wide { 1 << 32 } else { 64 }, 64];
    let operand =
        |dtype, summed| Operand { dtype, address: 1, value: 0, strides: [if summed { 0 } else { 64 }, 1][..].into() };
    let inputs = inputs.iter().map(|&dtype| operand(dtype, false)).collect();
    let outputs = outputs.iter().map(|&(dtype, summed)| Some(operand(dtype, summed))).collect();
    let call =
        Call { program, shape: &shape, reduced: 0b10, compute, key: Key::default(), inputs, outputs, in_place: false };
    let compile = |sweep| {
        let geometry = Geometry::new(&sweep);
        nvrtc::compile(&variant(sweep, &geometry, compute, scalars).source(program.cuda), architecture)
    };
    call.sweeps(1).into_iter().map(compile).collect()
}

//! Runs formulas on a GPU.
//!
//! The generator gives each stage as a function of one element. Here a template puts a kernel around those functions,
//! for the dtypes and the outputs at hand, and NVRTC compiles it on first use.

mod geometry;
mod plan;
pub(crate) mod traversal;
pub(crate) mod variant;

use std::sync::LazyLock;

use super::{Input, Launch, Output, Program, Read};
use crate::cuda::{self, Loaded, Memo, Text, c_type};
use crate::memory::{Account, Buffer};
use crate::random::Key;
use crate::{DType, Device, Error, Result, Scalar};
use geometry::{Axis, Geometry};
use plan::Call;
use traversal::{Operand, Traversal, word};
use variant::Variant;

/// Launches of up to this many axes share a kernel.
const USUAL_DIMS: usize = 4;
/// The place of `Space::phase` among the parameters.
const PHASE: usize = 3;

pub(super) fn run(device: Device, program: &Program, launch: &Launch, outputs: &[Option<Output>]) -> Result<()> {
    let tensor = |buffer: &Buffer, dtype: DType, offset: usize, strides: &[usize]| Operand {
        dtype,
        address: buffer.address() + (offset * dtype.size()) as u64,
        value: 0,
        strides: strides.into(),
    };
    let output = |it: &Output| tensor(it.buffer, it.dtype, it.offset, it.strides);
    let outputs: Vec<_> = outputs.iter().map(|it| it.as_ref().map(output)).collect();
    let input = |(number, input): (usize, &Input)| match input {
        Input::Strided { buffer, dtype, offset, strides } => tensor(buffer, *dtype, *offset, strides),
        Input::InPlace(output) => outputs[*output].clone().expect("an input is in place only in a wanted output"),
        Input::Constant(value) => {
            let strides = smallvec::smallvec![0; launch.shape.len()];
            let dtype = if program.wholes.has_read(Read::Input(number)) { DType::I64 } else { launch.compute };
            Operand { dtype, address: 0, value: word(*value, dtype), strides }
        }
    };
    let call = Call {
        program,
        shape: launch.shape,
        // A formula without rows is one long row.
        reduced: launch.reduced.unwrap_or(u64::MAX),
        compute: launch.compute,
        key: launch.key,
        inputs: launch.inputs.iter().enumerate().map(input).collect(),
        in_place: launch.inputs.iter().any(|input| matches!(input, Input::InPlace(_))),
        outputs,
    };
    let stash = scratch(device, call.rows().saturating_mul(call.stashed().len()), call.widest())?;
    call.traversals(stash.address())
        .into_iter()
        .try_for_each(|traversal| queue(device, program.cuda, launch, traversal))
}

fn scratch(device: Device, len: usize, dtype: DType) -> Result<Buffer> {
    Buffer::on(device, len.saturating_mul(dtype.size()), Account::Activations)
}

/// Queues a traversal over these generated functions. Of the launch it takes the scalars, and the type to compute in.
pub(crate) fn queue(device: Device, stages: &'static str, launch: &Launch, traversal: Traversal) -> Result<()> {
    static KERNELS: LazyLock<Memo<(Device, Text, Variant), Loaded>> = LazyLock::new(Memo::new);
    let gpu = cuda::gpu(device)?;
    let geometry = Geometry::new(&traversal);
    if geometry.rows == 0 {
        return Ok(());
    }
    let (blocks, threads) = geometry.blocks();
    let blocks = i32::try_from(blocks).map_err(|_| Error::TooLarge(traversal.shape.to_vec()))?.cast_unsigned();
    let (shares, last) = (geometry.shares, traversal.sections.last().map_or(0, |section| section.phase));
    let phases = if shares == 1 { 1 } else { last + 1 };
    // A last phase that only finishes the rows' values needs each row once.
    let element_phases =
        traversal.sections.iter().rfind(|section| !section.per_row).map_or(0, |section| section.phase + 1);
    let partial_count = if phases == 1 { 0 } else { traversal.row_values.len() * shares * geometry.rows };
    let partials = scratch(device, partial_count, DType::I64)?;

    let (axis, bound) = traversal.checked_axis.map_or((None, geometry.cols), |(axis, size)| (Some(axis), size));
    let faults = if traversal.can_fault() { gpu.faults(axis) } else { [0; 2] };
    let mut words = [&faults[..], &[partials.address(), 0, bound as u64]].concat();
    add_parameters(&mut words, &geometry, &traversal.operands);
    let scalars = if launch.scalars.is_empty() { &[Scalar::Int(0)] } else { launch.scalars };
    words.extend([launch.compute, DType::I64].into_iter().flat_map(|ty| scalars.iter().map(move |&it| word(it, ty))));
    let key = (device, Text::new(stages), variant(traversal, &geometry, launch.compute, scalars.len()));
    let function = KERNELS.get(key, |(_, _, variant)| gpu.load(&variant.source(stages), "formula"))?;
    (0..phases).try_for_each(|phase| {
        words[PHASE] = phase as u64;
        let grid = [blocks, if phase < element_phases { shares as u32 } else { 1 }, 1];
        gpu.queue(function, grid, [threads, 1, 1], &words)
    })
}

/// Compiles a traversal's kernel, with no GPU.
pub(crate) fn compile(
    stages: &str,
    (compute, scalars): (DType, usize),
    traversal: Traversal,
    architecture: &str,
) -> Result<Vec<u8>> {
    let geometry = Geometry::new(&traversal);
    cuda::compile_whole(&variant(traversal, &geometry, compute, scalars).source(stages), architecture)
}

fn dims(geometry: &Geometry) -> usize {
    geometry.row_axes.len().max(geometry.col_axes.len()).max(USUAL_DIMS)
}

fn variant(traversal: Traversal, geometry: &Geometry, compute: DType, scalars: usize) -> Variant {
    Variant {
        compute: c_type(compute),
        wide: geometry.wide,
        dims: dims(geometry),
        width: geometry.width,
        operands: traversal.operands.iter().map(|operand| c_type(operand.dtype)).collect(),
        scalars: scalars.max(1),
        row_values: traversal.row_values,
        sections: traversal.sections,
    }
}

/// The template's `Parameters` word by word, from `Space::shares` up to the scalars.
fn add_parameters(words: &mut Vec<u64>, geometry: &Geometry, operands: &[Operand]) {
    let &Geometry { rows, cols, chunks, run, chunks_in_run, guide, lanes, shares, .. } = geometry;
    words.extend([shares, lanes, rows, cols, chunks, run].map(|count| count as u64));
    let per_axis = |words: &mut Vec<u64>, axes: &[Axis], value: &dyn Fn(usize, &Axis) -> usize| {
        words.extend((0..dims(geometry)).map(|at| axes.get(at).map_or(0, |axis| value(at, axis) as u64)));
    };
    for (axes, innermost) in [(&geometry.row_axes, None), (&geometry.col_axes, Some(chunks_in_run))] {
        words.push(axes.len() as u64);
        per_axis(words, axes, &|at, axis| innermost.filter(|_| at == 0).unwrap_or(axis.size));
    }
    for axes in [&geometry.row_axes, &geometry.col_axes] {
        per_axis(words, axes, &|_, axis| guide.map_or(0, |guide| operands[guide].strides[axis.dim]));
    }
    for operand in operands {
        words.extend([operand.address, operand.value]);
        for axes in [&geometry.row_axes, &geometry.col_axes] {
            per_axis(words, axes, &|_, axis| operand.strides[axis.dim]);
        }
    }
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
    call.traversals(1)
        .into_iter()
        .map(|traversal| compile(program.cuda, (compute, scalars), traversal, architecture))
        .collect()
}

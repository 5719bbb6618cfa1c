//! The short way for a pointwise formula on a few f32s, where lining up the operands would take longer than the maths.

use std::cell::RefCell;

use opforge_kernels::formula::{Fault, Read, Sink, Stage, Write};
use opforge_kernels::layout::{Dims, Layout, dims};
use opforge_kernels::memory::{Account, Buffer};

use super::def::{Body, OutputDType, Pass};
use super::formula::{scalar, take_if_dying};
use super::{Context, Frame, Value};
use crate::{DType, Device, Result, Tensor};

const MAX_ELEMENTS: usize = 512;
const MAX_READS: usize = 4;
const MAX_RESULTS: usize = 3;
const MAX_SCALARS: usize = 4;

thread_local! {
    /// The numbers among the operands, repeated, and then the results.
    static SCRATCH: RefCell<[[f32; MAX_ELEMENTS]; MAX_READS + MAX_RESULTS]> =
        const { RefCell::new([[0.0; MAX_ELEMENTS]; MAX_READS + MAX_RESULTS]) };
}

/// A pass whose tensors are all small, contiguous f32s of one shape.
pub(super) struct Small<'a> {
    pass: &'a Pass,
    stage: &'static Stage,
    shape: Dims,
    len: usize,
}

impl<'a> Small<'a> {
    #[inline]
    pub(super) fn new(context: &Context, pass: &'a Pass, frame: &Frame) -> Option<Self> {
        let (stage, earlier) = pass.program.stages.split_last()?;
        let suits = (context.dtype, context.device) == (DType::F32, Device::Cpu)
            && matches!(context.op.body, Body::Formula { reduce: None, .. })
            && matches!(context.op.outputs, [only] if matches!(only.dtype, OutputDType::Shared))
            && earlier.iter().all(|stage| stage.writes[0].sink() == Sink::Fault(Fault::Division))
            && stage.reads.len() <= MAX_READS
            && stage.reads.iter().all(|read| matches!(read, Read::Input(_)))
            && stage.writes.len() <= MAX_RESULTS
            && stage.writes.iter().all(|write| matches!(write.sink(), Sink::Output(_)))
            && pass.scalars.len() <= MAX_SCALARS;
        let mut common: Option<&[usize]> = None;
        for value in frame.args.iter().chain(&*frame.outputs).chain(&*frame.output_grads).take_while(|_| suits) {
            let (shape, dtype) = match value {
                Value::Tensor(tensor) if tensor.view().is_number => continue,
                Value::Tensor(tensor) if !tensor.is_contiguous() => return None,
                other if let Some(described) = other.shape_and_dtype() => described,
                _ => continue,
            };
            if dtype != DType::F32 || !common.get_or_insert(shape).iter().eq(shape) {
                return None;
            }
        }
        let (shape, len) = common.map(|shape| (shape, shape.iter().product()))?;
        (len <= MAX_ELEMENTS).then(|| Self { pass, stage, shape: dims(shape), len })
    }

    /// Hands `deliver` each result that is wanted. With `may_share`, one that is only an operand is not copied.
    #[inline]
    pub(super) fn run(
        &self,
        frame: &mut Frame,
        may_share: bool,
        is_wanted: impl Fn(usize) -> bool,
        mut deliver: impl FnMut(usize, Tensor),
    ) -> Result<()> {
        SCRATCH.with_borrow_mut(|scratch| {
            let (repeated, results) = scratch.split_at_mut(MAX_READS);
            let mut reads = [&[][..]; MAX_READS];
            for ((read, repeated), position) in reads.iter_mut().zip(repeated).zip(0..self.stage.reads.len()) {
                *read = match self.operand(frame, position) {
                    Some(tensor) if !tensor.view().is_number => &tensor.buffer().as_slice()[tensor.layout().offset()..],
                    // A number, absent, or read only by a gradient that is not wanted.
                    other => {
                        repeated[..self.len]
                            .fill(other.and_then(Tensor::as_number).map_or(0.0, |number| number.cast()));
                        repeated
                    }
                };
            }
            let (mut writes, mut computed, mut pending) =
                (<[&mut [f32]; MAX_RESULTS]>::default(), 0, [None; MAX_RESULTS]);
            for ((write, result), pending) in self.stage.writes.iter().zip(&mut *results).zip(&mut pending) {
                let Sink::Output(output) = write.sink() else { continue };
                *pending = Some(output).filter(|&output| is_wanted(output));
                match *write {
                    Write::Computed(_) => (writes[computed], computed) = (result, computed + 1),
                    Write::Passed(read, _) => match self
                        .operand(frame, read)
                        .filter(|own| may_share && !own.view().is_number)
                    {
                        Some(operand) => pending.take().into_iter().for_each(|output| deliver(output, operand.clone())),
                        None => result[..self.len].copy_from_slice(&reads[read][..self.len]),
                    },
                }
            }
            if let Some(code) = &self.stage.code {
                let mut scalars = [0.0; MAX_SCALARS];
                for (value, &source) in scalars.iter_mut().zip(self.pass.scalars) {
                    *value = scalar(source, || 1, frame).cast();
                }
                code.run(self.len, &scalars, &reads, &mut writes);
            }
            for (output, result) in pending.into_iter().zip(&*results) {
                let Some(output) = output else { continue };
                let fill = |buffer: &mut Buffer| buffer.as_mut_slice().copy_from_slice(&result[..self.len]);
                let tensor = match self.pass.inputs.iter().find_map(|&slot| take_if_dying(&mut frame[slot], fill)) {
                    Some(reused) => reused,
                    None => {
                        let mut buffer = Buffer::new(self.len * size_of::<f32>(), Account::Activations)?;
                        fill(&mut buffer);
                        Tensor::from_buffer(buffer, Layout::contiguous(&self.shape)?, DType::F32)
                    }
                };
                deliver(output, tensor);
            }
            Ok(())
        })
    }

    #[inline]
    fn operand<'f>(&self, frame: &'f Frame, position: usize) -> Option<&'f Tensor> {
        let Read::Input(input) = self.stage.reads[position] else { return None };
        frame[self.pass.inputs[input]].tensor()
    }
}

//! Compiling CUDA with no GPU, to check it.

use opforge_kernels::cuda;

use super::def::{Body, Fused, OpDef, OutputDType, Pass, Placement, Role, Slot, Type};
use super::{CudaSource, Op, OpTable};
use crate::{DType, Result};

impl CudaSource {
    /// Checks that NVRTC compiles it for an architecture such as `sm_80`. That needs no GPU.
    pub fn check(&self, dtype: DType, architecture: &str) -> Result<()> {
        Ok(cuda::compile(self.0, dtype, architecture).map(drop)?)
    }
}

impl OpTable {
    /// Every op, private ones too.
    #[doc(hidden)]
    pub fn all(&self) -> impl Iterator<Item = Op> + use<> {
        self.0.iter().map(|op| Op(op))
    }
}

impl Op {
    /// The cubins of its formula and gradient, if it has those and takes this dtype. With `wide`, they are the
    /// kernels for more than 2^31 elements.
    #[doc(hidden)]
    pub fn cubins(&self, dtype: DType, wide: bool, architecture: &str) -> Result<Vec<Vec<u8>>> {
        let op = self.0;
        let (Body::Formula { pass, .. }, true) = (&op.body, op.dtypes.allows(dtype)) else { return Ok(Vec::new()) };
        let compile = |pass: &Pass, outputs: Vec<Slot>| {
            let inputs: Vec<_> = pass.inputs.iter().map(|&slot| dtype_of(op, slot, dtype)).collect();
            let output = |slot| (dtype_of(op, slot, dtype), op.placement(slot) == Placement::Column);
            let (outputs, numbers) = (outputs.into_iter().map(output), (dtype.compute(), pass.scalars.len()));
            cuda::compile_program(&pass.program, numbers, &inputs, &outputs.collect::<Vec<_>>(), wide, architecture)
        };
        let mut cubins = compile(pass, (0..op.outputs.len()).map(Slot::Output).collect())?;
        if let Some(gradient) = op.gradient.as_ref().filter(|_| dtype.is_float())
            && let Some(Fused::Formula(pass)) = &gradient.fused
        {
            cubins.extend(compile(pass, gradient.inputs.iter().map(|input| Slot::Arg(input.arg)).collect())?);
        }
        Ok(cubins)
    }
}

fn dtype_of(op: &OpDef, slot: Slot, shared: DType) -> DType {
    match slot {
        Slot::Arg(arg) => match op.args[arg].ty {
            Type::Tensor(Role::Index, _) => DType::I64,
            Type::Tensor(Role::Mask, _) => DType::Bool,
            _ => shared,
        },
        Slot::Output(output) | Slot::OutputGrad(output) => match op.outputs[output].dtype {
            OutputDType::Fixed(dtype) => dtype,
            OutputDType::Compute => shared.compute(),
            OutputDType::Shared | OutputDType::Arg(_) => shared,
        },
    }
}

//! Compiling CUDA with no GPU, to check it.

use opforge_kernels::{Scalar, cuda, formula, regions};

use super::{Op, OpTable};
use crate::op::CudaSource;
use crate::op::def::{Body, Fused, OpDef, OutputDType, Pass, Placement, Role, Schedule, Slot, Type};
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
        let dtypes = |slots: &[Slot]| slots.iter().map(|&slot| dtype_of(op, slot, dtype)).collect::<Vec<_>>();
        let of_rows = |pass: &Pass, outputs: &[Slot]| {
            let output = |&slot: &Slot| (dtype_of(op, slot, dtype), op.placement(slot) == Placement::Column);
            let (outputs, numbers): (Vec<_>, _) =
                (outputs.iter().map(output).collect(), (dtype.compute(), pass.scalar_count(dtype.compute())));
            formula::compile_program(&pass.program, numbers, &dtypes(pass.inputs), &outputs, wide, architecture)
        };
        let of_regions = |pass: &Pass<Schedule>, outputs: &[Slot]| {
            let numbers = (dtype.compute(), pass.scalar_count(dtype.compute()));
            regions::compile_schedule(&pass.program, numbers, [&dtypes(pass.inputs), &dtypes(outputs)], architecture)
        };
        let outputs: Vec<Slot> = (0..op.outputs.len()).map(Slot::Output).collect();
        let mut cubins = match &op.body {
            Body::Formula { pass, .. } if op.dtypes.allows(dtype) => of_rows(pass, &outputs)?,
            Body::Regions { pass, .. } if op.dtypes.allows(dtype) => of_regions(pass, &outputs)?,
            _ => return Ok(Vec::new()),
        };
        if let Some(gradient) = op.gradient.as_ref().filter(|_| dtype.is_float()) {
            let gradients: Vec<Slot> = gradient.inputs.iter().map(|input| Slot::Arg(input.arg)).collect();
            match &gradient.fused {
                Some(Fused::Formula(subsets)) => cubins.extend(of_rows(&subsets[0].pass, &gradients)?),
                Some(Fused::Regions(pass)) => cubins.extend(of_regions(pass, &gradients)?),
                _ => {}
            }
        }
        Ok(cubins)
    }
}

impl<P> Pass<P> {
    fn scalar_count(&self, compute: DType) -> usize {
        let mut scalars = self.scalars.iter().map(|_| Scalar::Int(0)).collect();
        self.work.inspect(|work| work(&mut scalars, compute));
        scalars.len()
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

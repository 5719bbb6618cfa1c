//! The generator's words for a signature, in the runtime's.

use opforge::__private as def;
use opforge_codegen::model::{
    Arg, Body, DType, DTypeClasses, Literal, Op, OutputDType, Placement, Slot, TensorRole, Type,
};

use super::{Interpreted, leak_all};

pub fn dtype(dtype: DType) -> opforge::DType {
    dtype.name().parse().expect("both spell a dtype alike")
}

pub fn dtypes(DTypeClasses { float, int, bool, bool_as_int }: DTypeClasses) -> def::DTypes {
    def::DTypes { float, int, bool, bool_as_int }
}

pub fn slot(slot: Slot) -> def::Slot {
    match slot {
        Slot::Arg(at) => def::Slot::Arg(at),
        Slot::Output(at) => def::Slot::Output(at),
        Slot::OutputGrad(at) => def::Slot::OutputGrad(at),
    }
}

pub fn literal(literal: &'static Literal) -> def::Literal {
    match literal {
        Literal::Int(value) => def::Literal::Int(*value),
        Literal::Ints(values) => def::Literal::Ints(values),
        Literal::Float(value) => def::Literal::Float(*value),
        Literal::Floats(values) => def::Literal::Floats(values),
        Literal::Bool(value) => def::Literal::Bool(*value),
        Literal::Str(text) => def::Literal::Str(text),
        Literal::DType(value) => def::Literal::DType(dtype(*value)),
    }
}

pub fn arg(arg: &'static Arg) -> def::Arg {
    let role = match arg.role {
        TensorRole::Shared => def::Role::Shared,
        TensorRole::Index => def::Role::Index,
        TensorRole::Mask => def::Role::Mask,
        TensorRole::Mixed => def::Role::Mixed,
        TensorRole::Any => def::Role::Any,
    };
    let ty = match (arg.ty, arg.placement) {
        (Type::Tensor, Placement::Element) => def::Type::Tensor(role, def::Placement::Element),
        (Type::Tensor, Placement::Row) => def::Type::Tensor(role, def::Placement::Row),
        (Type::Tensor, Placement::Column) => def::Type::Tensor(role, def::Placement::Column),
        (Type::Tensors, _) => def::Type::Tensors(role),
        (Type::Int, _) => def::Type::Int,
        (Type::Ints, _) => def::Type::Ints,
        (Type::Float, _) => def::Type::Float,
        (Type::Floats, _) => def::Type::Floats,
        (Type::Bool, _) => def::Type::Bool,
        (Type::Str, _) => def::Type::Str(leak_all(arg.choices.iter().map(String::as_str))),
        (Type::DType, _) => def::Type::DType,
    };
    let Arg { name, optional, differentiable, default, .. } = arg;
    let default = default.as_ref().map(literal);
    def::Arg { name, ty, optional: *optional, differentiable: *differentiable, default, initial: None }
}

impl Interpreted {
    pub(super) fn output(&'static self, op: &'static Op, at: usize) -> def::Output {
        let output = &op.signature.outputs[at];
        let formula = if let Body::Formula(formula) = &op.body { Some(formula) } else { None };
        let is_per_row = formula.is_some_and(|formula| formula.is_per_row(at));
        def::Output {
            name: &output.name,
            list: output.list,
            optional: output.optional,
            presence: formula.and_then(|formula| Some(super::formula::test(op, formula, formula.presence[at]?))),
            intermediate: output.intermediate,
            detached: output.detached,
            replaces: output.replaces,
            dtype: match output.dtype {
                OutputDType::Shared => def::OutputDType::Shared,
                OutputDType::Compute => def::OutputDType::Compute,
                OutputDType::Fixed(fixed) => def::OutputDType::Fixed(dtype(fixed)),
                OutputDType::Arg(arg) => def::OutputDType::Arg(arg),
            },
            placement: if is_per_row { def::Placement::Row } else { def::Placement::Element },
        }
    }
}

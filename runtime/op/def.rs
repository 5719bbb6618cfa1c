//! What the generator emits for each op. The runtime knows ops through this alone.
#![allow(missing_docs, missing_debug_implementations, reason = "for generated code only")]

use opforge_kernels::DType;
pub use opforge_kernels::formula::Program;

use super::{Context, Frame, Outputs, Value};
use crate::{Meta, Result};

pub struct OpDef {
    pub name: &'static str,
    pub args: &'static [Arg],
    pub outputs: &'static [Output],
    /// What the arguments with [`Role::Shared`] may be.
    pub dtypes: DTypes,
    pub requirements: &'static [Requirement],
    pub body: Body,
    pub gradient: Option<Gradient>,
    pub random: bool,
    pub cost: Cost,
    pub private: bool,
    /// Each gives a list of arguments for the generated tests.
    pub examples: &'static [Rule],
}

pub struct Arg {
    pub name: &'static str,
    pub ty: Type,
    pub optional: bool,
    pub differentiable: bool,
    pub default: Option<Literal>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Tensor(Role, Placement),
    Tensors(Role),
    Int,
    Ints,
    Float,
    Bool,
    Str(&'static [&'static str]),
    DType,
}

#[derive(Clone, Copy)]
pub enum Literal {
    Int(i64),
    Ints(&'static [i64]),
    Float(f64),
    Bool(bool),
    Str(&'static str),
    DType(DType),
}

#[derive(Clone, Copy)]
pub struct DTypes {
    pub float: bool,
    pub int: bool,
    pub bool: bool,
    /// Bools are cast to i64 before the body sees them.
    pub bool_as_int: bool,
}

/// Which dtypes a tensor argument takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Shared,
    Index,
    Mask,
    Mixed,
    Any,
}

/// How a formula's tensor lines up with its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Element,
    Row,
    Column,
}

pub struct Output {
    pub name: &'static str,
    pub list: bool,
    pub intermediate: bool,
    pub dtype: OutputDType,
    pub placement: Placement,
}

#[derive(Clone, Copy)]
pub enum OutputDType {
    Shared,
    Compute,
    Fixed(DType),
    Arg(usize),
}

/// The compiled form of an expression in `invoke`, `composite`, `require` or `cost`.
pub type Rule = fn(&Context, &Frame) -> Result<Value>;

pub struct Requirement {
    pub holds: Rule,
    pub message: &'static str,
}

pub enum Cost {
    Memory,
    View,
    Flops(Rule),
}

pub type KernelFn = fn(&Context, &Frame) -> Result<Outputs>;

pub type InferMetaFn = fn(&Context, &Frame) -> Result<Vec<Meta>>;

pub enum Body {
    Formula { reduce: Option<Reduce>, pass: Pass },
    Kernel { run: KernelFn, cuda: Option<KernelFn>, infer_meta: Option<InferMetaFn> },
    Invoke(Rule),
}

pub struct Reduce {
    pub dims: ReduceDims,
    pub source: DimSource,
    pub keepdim: Keepdim,
    pub nonempty: bool,
}

pub enum ReduceDims {
    Over,
    Except,
    Last,
}

pub enum DimSource {
    Arg(usize),
    Literal(&'static [i64]),
}

pub enum Keepdim {
    Fixed(bool),
    Arg(usize),
}

/// A fused program, and where its operands come from. Forward, it writes the outputs; backward, the gradients.
pub struct Pass {
    pub program: Program,
    pub inputs: &'static [Slot],
    pub scalars: &'static [ScalarSource],
}

/// A value of a call, by its place in the signature.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Arg(usize),
    Output(usize),
    OutputGrad(usize),
}

#[derive(Clone, Copy)]
pub enum ScalarSource {
    Arg(usize),
    Present(Slot),
    Chosen(usize, &'static str),
    Count,
}

pub struct Gradient {
    pub name: &'static str,
    /// One for each argument that takes a gradient. Every body returns its gradients in this order.
    pub inputs: &'static [Retention],
    /// Whether it claims to be the derivative: there is no `inexact`, and no `detach`.
    pub exact: bool,
    pub fused: Option<Fused>,
    pub composite: Option<Composite>,
}

/// The tensors whose data one gradient reads, in either body.
pub struct Retention {
    pub arg: usize,
    pub reads: &'static [Slot],
}

pub type GradientFn = fn(&Context, &Frame) -> Result<Vec<Value>>;

pub enum Fused {
    Formula(Pass),
    Kernel { run: GradientFn, cuda: Option<GradientFn> },
}

pub enum Composite {
    /// A formula's gradients as calls of standard ops, and the step that gives each.
    Steps {
        steps: &'static [Step],
        results: &'static [StepResult],
    },
    Rules(&'static [Rule]),
    Function(GradientFn),
}

pub enum Step {
    Number(f64),
    Bool(bool),
    /// The flag says to read it as a bool.
    Tensor(Slot, bool),
    Scalar(ScalarSource, bool),
    Index,
    Uniform(u32),
    Detach(usize),
    Apply(&'static OpDef, &'static [usize]),
    /// The op takes a tensor, its dims and keepdim. The number is the result for an empty row.
    Reduce(&'static OpDef, usize, f64),
}

pub struct StepResult {
    pub step: usize,
    /// Whether it stands for a value at each element, and not at each row.
    pub per_element: bool,
}

impl OpDef {
    /// Where a gradient can arrive.
    pub(crate) fn visible_outputs(&self) -> usize {
        self.outputs.iter().filter(|output| !output.intermediate).count()
    }

    pub(crate) fn returns_list(&self) -> bool {
        self.outputs[0].list
    }

    pub(crate) fn placement(&self, slot: Slot) -> Placement {
        match slot {
            Slot::Arg(arg) => match self.args[arg].ty {
                Type::Tensor(_, placement) => placement,
                _ => Placement::Element,
            },
            Slot::Output(output) | Slot::OutputGrad(output) => self.outputs[output].placement,
        }
    }
}

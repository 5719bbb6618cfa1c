//! What the generator emits for each op. The runtime knows ops through this alone.
#![allow(missing_docs, missing_debug_implementations, reason = "for generated code only")]

use std::panic::RefUnwindSafe;

pub use opforge_kernels::formula::Program;
pub use opforge_kernels::regions::{AxisBits, Schedule};
use opforge_kernels::{DType, Few, Scalar};

use super::{Context, Frame, Value};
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
    /// Whether it is random, or may call an op that is.
    pub may_draw: bool,
    /// An `invoke` in which a `detach` keeps the gradient from being the derivative.
    pub detaches: bool,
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
    /// The value with which an optimizer starts it, if it is state.
    pub initial: Option<Rule>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Tensor(Role, Placement),
    Tensors(Role),
    Int,
    Ints,
    Float,
    Floats,
    Bool,
    /// With no choices, any text.
    Str(&'static [&'static str]),
    DType,
}

#[derive(Clone, Copy)]
pub enum Literal {
    Int(i64),
    Ints(&'static [i64]),
    Float(f64),
    Floats(&'static [f64]),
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
    pub optional: bool,
    /// For a formula's optional output, whether a call has it.
    pub presence: Option<Rule>,
    pub intermediate: bool,
    /// Listed under `non_differentiable`.
    pub detached: bool,
    /// The argument whose next value it is.
    pub replaces: Option<usize>,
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

/// A function of a call's values.
pub type Function<R> = &'static (dyn Fn(&Context, &Frame) -> Result<R> + Sync + RefUnwindSafe);

/// An expression of the YAML, or a Rust function that gives an op's results. Several results make a list.
pub type Rule = Function<Value>;

pub struct Requirement {
    pub holds: Rule,
    pub message: &'static str,
    /// Whether it can be judged with no tensors.
    pub of_attributes: bool,
}

pub enum Cost {
    Memory,
    View,
    Flops(Rule),
}

pub enum Body {
    Formula {
        reduce: Option<Reduce>,
        pass: Pass,
    },
    Regions {
        axes: NamedAxes,
        pass: Pass<Schedule>,
    },
    Kernel {
        run: Rule,
        cuda: Option<Rule>,
        infer_meta: Option<Function<Vec<Meta>>>,
    },
    Invoke(Rule),
    /// A formula that has no generated loops, and is run as steps.
    Interpreted {
        reduce: Option<Reduce>,
        axes: Option<NamedAxes>,
        run: Rule,
    },
}

/// The axes of a formula that names them.
pub struct NamedAxes {
    pub axes: &'static [NamedAxis],
    pub args: &'static [Pattern],
    pub outputs: &'static [Pattern],
}

/// For each dimension of a tensor, the axes into which it is split, outermost first.
pub type Pattern = &'static [&'static [usize]];

pub struct NamedAxis {
    /// `..` for the one that stands for any number of dimensions.
    pub name: &'static str,
    /// The argument and the item of its pattern that have its size, once the other factors there are divided out.
    pub source: Option<(usize, usize)>,
    /// Gives the size if there is no source, and otherwise must agree.
    pub rule: Option<Rule>,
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
pub struct Pass<P = Program> {
    pub program: P,
    pub inputs: &'static [Slot],
    pub scalars: &'static [ScalarSource],
    /// Adds the scalars that are made of those, given the dtype that the call computes in.
    pub work: Option<fn(&mut Few<Scalar>, DType)>,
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
    /// Without named axes, there is one: the row.
    Count(AxisBits),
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

pub type GradientFn = Function<Vec<Value>>;

pub enum Fused {
    /// Largest first. Any wanted gradients are those of some of them.
    Formula(&'static [Subset]),
    Regions(Pass<Schedule>),
    Kernel {
        run: GradientFn,
        cuda: Option<GradientFn>,
    },
}

/// A pass for some of the gradients. It also passes on those that no subset computes.
pub struct Subset {
    /// A bit for each, by its place among the gradient's inputs.
    pub computes: u64,
    pub pass: Pass,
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

/// Operands are the numbers of earlier steps.
pub enum Step {
    Number(f64),
    Whole(i64),
    Bool(bool),
    Tensor(Slot, Ty),
    Scalar(ScalarSource, Ty),
    Position(AxisBits),
    Uniform(u32, AxisBits),
    Detach(usize),
    Convert(usize, Ty),
    FloorDiv([usize; 2]),
    Apply(&'static OpDef, &'static [usize]),
    /// The op takes a tensor, its dims and keepdim.
    Reduce {
        op: &'static OpDef,
        over: AxisBits,
        terms: usize,
        empty: f64,
    },
    /// The sum of the products of two steps along these axes.
    Dot(AxisBits, [usize; 2]),
    /// Of factors, terms and an initial state, the state before each step.
    Scan {
        along: AxisBits,
        reverse: bool,
        operands: [usize; 3],
    },
    /// The first operand, read at a position for each of these axes.
    At(AxisBits, &'static [usize]),
    /// The sum of the first operand along `over`, with each term put at a position for each axis of `into`.
    Scatter {
        into: AxisBits,
        over: AxisBits,
        operands: &'static [usize],
    },
}

/// The type of a value in a formula.
#[derive(Clone, Copy)]
pub enum Ty {
    Number,
    Whole,
    Bool,
}

pub struct StepResult {
    pub step: usize,
    /// It stands for a term at each place along these.
    pub axes: AxisBits,
}

/// A step that is zero throughout, unless the call is to fail.
pub struct FaultStep {
    pub step: usize,
    /// For a position, its axes. The value is then that position, plus one unless it is negative. Otherwise the
    /// fault is a zero divisor.
    pub position_along: Option<AxisBits>,
    pub only_on_integers: bool,
}

impl OpDef {
    /// How many outputs callers see. They come first.
    pub(crate) fn visible_outputs(&self) -> usize {
        self.outputs.iter().filter(|output| !output.intermediate).count()
    }

    /// The rule of an op that is only the calls that it makes, with no gradient of its own.
    pub(crate) fn as_calls(&self) -> Option<Rule> {
        match self.body {
            Body::Invoke(rule) if self.gradient.is_none() => Some(rule),
            _ => None,
        }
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

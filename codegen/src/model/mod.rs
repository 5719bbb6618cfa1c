//! The checked model: what the front end proves, and all that later phases may read.
//!
//! Every index in it is valid and every expression is well typed, so nothing after the front end can fail.

pub mod rule;
mod signature;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use signature::{
    Arg, DType, DTypeClasses, Literal, Output, OutputDType, Pattern, Placement, REST, Signature, TensorRole, Type,
    axes_of,
};

pub use crate::ir::Slot;
use crate::ir::{AxisSet, Graph, Id, Node};
use crate::source::Position;

/// The ops of one crate, or of one `define_ops!`.
#[derive(Debug, Default)]
pub struct Library {
    pub ops: Vec<Op>,
    /// Those whose ops it calls, by the path that it writes for each.
    pub uses: BTreeMap<String, Arc<Library>>,
    numbers: HashMap<String, usize>,
}

impl Library {
    pub fn new(ops: Vec<Op>, uses: BTreeMap<String, Arc<Self>>) -> Self {
        Self { numbers: ops.iter().map(|op| op.name.clone()).zip(0..).collect(), ops, uses }
    }

    /// The place of an op among all.
    pub fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn op(&self, name: &str) -> Option<&Op> {
        Some(&self.ops[self.number(name)?])
    }
}

#[derive(Debug)]
pub struct Op {
    pub name: String,
    /// A number that tells its library from the others of one compilation.
    pub home: usize,
    pub doc: String,
    pub position: Position,
    pub signature: Signature,
    /// The dtypes that the arguments with [`TensorRole::Shared`] may have.
    pub dtypes: DTypeClasses,
    pub requirements: Vec<Requirement>,
    pub body: Body,
    pub backward: Backward,
    /// Whether a call advances the random stream: declared for a Rust function, and otherwise inferred.
    pub random: bool,
    /// Whether it is random, or may call an op that is. A Rust function that is made of ops may call any.
    pub may_draw: bool,
    /// Whether it is an `invoke` in which a `detach` keeps the gradient from being the derivative.
    pub detaches: bool,
    /// For each argument, the value with which an optimizer starts it, if that is not zeros.
    pub initial: Vec<Option<rule::Expr>>,
    pub cost: Cost,
    /// A helper for other definitions, with no public function.
    pub private: bool,
    /// The op by whose name it goes at run time.
    pub part_of: Option<String>,
    /// Also a method on its first argument, which is then a required `Tensor`.
    pub method: bool,
    /// The arguments of calls for the generated tests. `None` takes the default.
    pub examples: Vec<Vec<Option<rule::Expr>>>,
}

/// What a caller sees of an op. It is all that a function for another framework is made from.
#[derive(Debug)]
pub struct Interface {
    pub name: String,
    pub doc: String,
    pub signature: Signature,
}

/// A precondition on shapes, dtypes and attributes.
#[derive(Debug)]
pub struct Requirement {
    pub condition: rule::Expr,
    pub message: String,
}

/// What it takes to run an op again, for the recompute planner.
#[derive(Debug)]
pub enum Cost {
    /// About one pass over the inputs and outputs.
    Memory,
    /// The result shares its input's buffer where it can.
    View,
    /// Floating-point operations: a number made of shapes and attributes, which may read the outputs' shapes.
    Flops(rule::Expr),
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each op, and most are formulas")]
pub enum Body {
    Formula(Formula),
    Kernel {
        function: String,
        /// The function that runs in its place on a GPU.
        cuda: Option<String>,
        infer_meta: Option<String>,
    },
    Invoke(rule::Expr),
    /// `invoke: {func: name}`: a Rust function made of other ops.
    InvokeFunction(String),
}

#[derive(Debug)]
pub struct Formula {
    /// Holds the forward values, and the written gradients too if there are any.
    pub graph: Graph,
    /// One value for each output of the signature, intermediates included.
    pub outputs: Vec<Id>,
    /// Those of each output, of which its value may lack some.
    pub output_axes: Vec<AxisSet>,
    /// For each optional output, the calls in which it is there.
    pub presence: Vec<Option<Id>>,
    pub reduce: Option<Reduce>,
    /// One for each named axis.
    pub sizes: Vec<Size>,
    /// What the ops that it calls require.
    pub conditions: Vec<Condition>,
    /// It has been applied to the values that it governs.
    pub visible: Option<Box<Visible>>,
    /// The text as written, for docs.
    pub text: String,
}

/// The key `visible`.
#[derive(Debug)]
pub struct Visible {
    pub holds: Id,
    pub span: crate::source::Span,
    pub text: String,
}

impl Formula {
    /// Whether an output has one value for each row.
    pub fn is_per_row(&self, output: usize) -> bool {
        self.reduce.is_some() && self.output_axes[output].is_empty()
    }

    /// How a gradient reads an output, or the gradient of one.
    pub fn node(&self, slot: Slot) -> Option<Node> {
        let (Slot::Output(output) | Slot::OutputGrad(output)) = slot else { return None };
        Some(Node::Read { slot, axes: self.output_axes[output], ty: self.graph.ty(self.outputs[output]) })
    }
}

/// How a call finds the size of an axis. No size depends on itself.
#[derive(Debug)]
pub struct Size {
    /// The argument and the item of its pattern that have it, once the other factors there are divided out.
    pub source: Option<(usize, usize)>,
    /// Gives it if there is no source, and otherwise must agree. [`REST`] has neither.
    pub rule: Option<rule::Expr>,
}

/// A bool of attributes and sizes that must hold.
#[derive(Clone, Debug)]
pub struct Condition {
    pub holds: Id,
    pub message: String,
}

/// The dimensions that make up a row.
#[derive(Clone, Debug)]
pub struct Reduce {
    pub dims: ReduceDims,
    pub keepdim: Keepdim,
    /// An empty row is an error.
    pub nonempty: bool,
}

#[derive(Clone, Debug)]
pub enum ReduceDims {
    /// These dimensions; none given means all.
    Over(DimSource),
    /// All but these.
    Except(DimSource),
    /// The last few: as many as an `int` says, or those whose sizes an `int[]` lists.
    Last(DimSource),
}

#[derive(Clone, Debug)]
pub enum DimSource {
    /// An `int`, `int?` or `int[]` argument.
    Arg(usize),
    /// For [`ReduceDims::Last`], one number: how many.
    Literal(Vec<i64>),
}

#[derive(Clone, Copy, Debug)]
pub enum Keepdim {
    Fixed(bool),
    Arg(usize),
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each op")]
pub enum Backward {
    /// No gradient flows: `backward: none`, or no float goes in and comes out.
    None,
    /// The body is made of other ops, and is differentiated through them.
    Through,
    /// `backward: auto`, on a formula.
    Auto,
    Written(Gradient),
}

/// An entry of backward.yaml. Lists here have one item for each of [`Signature::differentiable_args`].
#[derive(Debug)]
pub struct Gradient {
    pub name: String,
    pub position: Position,
    pub fused: Option<Fused>,
    pub composite: Composite,
    /// Why the gradient is deliberately not the derivative.
    pub inexact: Option<String>,
}

#[derive(Debug)]
pub enum Fused {
    /// Values in the graph of the forward formula. The gradient of a broadcast or per-row input is not yet summed.
    Formula {
        gradients: Vec<Id>,
        text: String,
    },
    Kernel(GradientFunction),
}

/// A Rust function that returns every gradient: a kernel, or a composite rule.
#[derive(Clone, Debug)]
pub struct GradientFunction {
    pub function: String,
    /// For a kernel, the function that runs in its place on a GPU.
    pub cuda: Option<String>,
    pub params: Vec<GradientParam>,
    /// For each gradient, the tensors among `params` whose data it reads: those under `reads`, or else all that are
    /// not `no_need_buffer`. Only [`Slot::Arg`] and [`Slot::Output`] appear.
    pub reads: Vec<Vec<Slot>>,
}

#[derive(Clone, Debug)]
pub struct GradientParam {
    pub name: String,
    pub slot: Slot,
    pub no_need_buffer: bool,
}

#[derive(Debug)]
pub enum Composite {
    /// No `composite` key. A formula supplies its own rule; a kernel has none.
    Default,
    /// `composite: false`.
    OptedOut,
    Rules {
        gradients: Vec<rule::Expr>,
        text: String,
    },
    Function(GradientFunction),
}

impl Requirement {
    /// Whether it asks nothing about the tensors.
    pub fn is_of_attributes(&self, signature: &Signature) -> bool {
        self.condition.walk().all(|expr| match *expr {
            rule::Expr::Slot(Slot::Arg(arg)) => !signature.args[arg].ty.is_tensor(),
            rule::Expr::Compute | rule::Expr::Count(_) => false,
            _ => true,
        })
    }
}

//! What a value of a formula can be.

use super::{Axis, AxisSet, Id, Inlined, Primitive};

/// Something that a gradient can name, by its index in the forward signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Arg(usize),
    Output(usize),
    OutputGrad(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// Of the type that the call computes in.
    Number,
    /// An i64, which becomes a number wherever it meets one.
    Whole,
    Bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    /// The name of the standard op that does it.
    pub fn standard_op(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Max => "amax",
            Self::Min => "amin",
        }
    }

    /// What it gives for no terms.
    pub fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        }
    }
}

/// The axis of a scan, and the end from which it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Way {
    pub axis: Axis,
    pub reverse: bool,
}

impl Way {
    pub fn opposite(self) -> Self {
        Self { reverse: !self.reverse, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of an f64.
    Number(u64),
    Whole(i64),
    Bool(bool),
    /// The data of a tensor. Absent, it reads as zero.
    Read {
        slot: Slot,
        axes: AxisSet,
        ty: Ty,
    },
    /// An `int`, `float` or `bool` argument. Absent, it reads as zero.
    Attribute {
        arg: usize,
        ty: Ty,
    },
    /// Whether this optional argument was given.
    Present(usize),
    /// Whether a gradient arrived for this output.
    GradPresent(usize),
    /// Whether this `str` argument has this one of its choices.
    Chosen {
        arg: usize,
        choice: usize,
    },
    /// The number of places along these axes.
    Count(AxisSet),
    /// The place among those, in row-major order.
    Position(AxisSet),
    /// The n-th draw of the forward formula.
    Uniform(u32, AxisSet),
    Apply(Primitive, Vec<Id>),
    /// Runs over these axes, whether or not its operand has them.
    Reduce(Reduction, AxisSet, Id),
    /// The sum of the products of two numbers along these axes, whether or not they have them. A third operand is a
    /// bool that says which of the products count.
    Dot(AxisSet, Vec<Id>),
    /// Of a factor, a term and an initial state: the state *before* each step `state = factor * state + term`. Unlike
    /// the state after, that has a transpose with no shift in it.
    Scan(Way, [Id; 3]),
    /// A position along these axes, unchanged. Wherever it is used, it is an error for it to be out of range.
    InRange(AxisSet, Id),
    /// The first operand, read at a position for each of these axes. Out of range it is unspecified.
    At(AxisSet, Vec<Id>),
    /// The transpose of `At`: the sum along `over` of the first operand, with each term put at a position for each axis
    /// of `into`. A term that is out of range is dropped.
    Scatter {
        into: AxisSet,
        over: AxisSet,
        operands: Vec<Id>,
    },
    /// The first operand, which another op computes. Its gradient is that op's written one, which reads the others.
    Inlined(Inlined, Vec<Id>),
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        match self {
            Self::Apply(_, operands)
            | Self::At(_, operands)
            | Self::Scatter { operands, .. }
            | Self::Dot(_, operands)
            | Self::Inlined(_, operands) => operands,
            Self::Scan(_, operands) => operands,
            Self::Reduce(_, _, operand) | Self::InRange(_, operand) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    /// The same operation on other operands.
    pub fn map_operands(&self, mut replace: impl FnMut(Id) -> Id) -> Self {
        let mut node = self.clone();
        match &mut node {
            Self::Apply(_, operands)
            | Self::At(_, operands)
            | Self::Scatter { operands, .. }
            | Self::Dot(_, operands)
            | Self::Inlined(_, operands) => operands.iter_mut().for_each(|operand| *operand = replace(*operand)),
            Self::Scan(_, operands) => *operands = operands.map(replace),
            Self::Reduce(_, _, operand) | Self::InRange(_, operand) => *operand = replace(*operand),
            _ => {}
        }
        node
    }

    /// The argument, output or gradient whose value it is.
    pub fn slot(&self) -> Option<Slot> {
        match *self {
            Self::Read { slot, .. } => Some(slot),
            Self::Attribute { arg, .. } => Some(Slot::Arg(arg)),
            _ => None,
        }
    }

    /// Whether each of its elements is made of many of an operand's.
    pub fn gathers(&self) -> bool {
        matches!(self, Self::Reduce(..) | Self::Dot(..) | Self::Scan(..) | Self::Scatter { .. })
    }

    pub fn is_literal(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Whole(_) | Self::Bool(_))
    }
}

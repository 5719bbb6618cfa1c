//! What the generator emits for a formula with named axes.

use super::RegionCode;
use crate::Scalar;
use crate::formula::Reduction;

/// A set of an op's axes, with a bit for each.
pub type AxisBits = u16;

/// The regions of a formula, or of its gradients.
#[derive(Debug)]
pub struct Schedule {
    /// Each comes after all that write what it reads.
    pub regions: &'static [Region],
    /// The values that pass from one region to another.
    pub temporaries: &'static [Temporary],
    /// Works out the numbers in each [`Position::Linear`] from the launch's scalars.
    pub coefficients: fn(&[Scalar]) -> Vec<i64>,
    /// A program that bounds some of its whole numbers and bools.
    pub bounds: &'static [Bound],
    /// What `visible` says.
    pub mask: Option<Mask>,
    /// The code of region N as the CUDA function `stageN`.
    pub cuda: &'static str,
}

/// One step of interval arithmetic.
#[derive(Debug)]
pub enum Bound {
    /// Nothing is known of it.
    AnyWhole,
    /// It may be true or false.
    AnyBool,
    /// One of the schedule's coefficients.
    Coefficient(usize),
    /// The place in row-major order along these axes.
    Position(AxisBits),
    /// Whatever the dtype of one of the launch's inputs can hold.
    Input(usize),
    /// The operands are earlier steps.
    Apply(Operation, &'static [usize]),
}

/// A primitive of formulas that keeps whole numbers whole.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Operation {
    Add, Sub, Mul, Neg, Abs, Remainder, FloorDiv, Minimum, Maximum, Select,
    Lt, Le, Gt, Ge, Eq, Ne, And, Or, Not,
}

/// The bool that says which places are visible.
#[derive(Debug)]
pub struct Mask {
    /// Those along which it varies.
    pub axes: AxisBits,
    /// Its step among the bounds.
    pub bound: usize,
    /// Where it lies, unless each loop computes it anew.
    pub origin: Option<Origin>,
    /// Whether it may hide more than its bound can tell.
    pub reads_tensors: bool,
}

/// A value that lies in memory: for one block if it can, and otherwise whole.
#[derive(Debug)]
pub struct Temporary {
    /// Those along which it varies.
    pub axes: AxisBits,
    /// Whether it is i64, and not of the type that the launch computes in.
    pub whole: bool,
}

/// One fused loop, product or scan.
#[derive(Debug)]
pub struct Region {
    /// Its number among the CUDA functions.
    pub number: usize,
    /// It visits each combination of positions along these.
    pub axes: AxisBits,
    /// The operands of its code.
    pub loads: &'static [Load],
    /// The results of its code.
    pub stores: &'static [Store],
    /// What makes the results of the operands.
    pub method: Method,
    /// A step among the bounds. If that is zero all over a call, the region has nothing to do.
    pub idle_if_zero: Option<usize>,
    /// The same work in pieces, for a call that wants only some of the results.
    pub parts: &'static [Region],
}

/// How a region computes.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// By generated code.
    Loop(RegionCode),
    /// It sums the products of two operands: by a GEMM, or where that cannot serve, by this code.
    Product(RegionCode),
    /// Of factors, terms and an initial state, which are temporaries, it stores the state before each step.
    #[allow(missing_docs)]
    Scan { axis: usize, reverse: bool },
}

/// An operand. It is zero where a subscript is out of range.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Load {
    pub from: Origin,
    pub whole: bool,
    pub subscripts: &'static [Subscript],
}

/// Where an operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// One of the launch's inputs.
    Input(usize),
    /// One of the schedule's temporaries.
    Temporary(usize),
    /// The place in row-major order along these axes.
    Position(AxisBits),
    /// One of the call's random draws, which has a number for each such place.
    Uniform(u32, AxisBits),
}

/// A result. It is dropped where a subscript is out of range.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Store {
    pub to: Destination,
    pub whole: bool,
    /// How it joins what is there. Without one, it is the only value for its place.
    pub combine: Option<Reduction>,
    pub subscripts: &'static [Subscript],
    /// Whether it is the identity wherever the mask is false, or else zero.
    pub skips_hidden: bool,
}

/// Where a result goes.
#[derive(Clone, Copy, Debug)]
pub enum Destination {
    /// One of the launch's outputs.
    Output(usize),
    /// One of the schedule's temporaries.
    Temporary(usize),
    /// Any value but zero is this error.
    Fault(Check),
}

/// An error that only the data can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// A position outside these axes, which the text names. The value is that position, plus one unless it is negative.
    Position(AxisBits, &'static str),
    /// A whole number is divided by zero.
    WholeDivision,
    /// A zero divisor, which matters only if the launch computes in integers.
    Division,
}

/// Says where along one axis a tensor is read or written, in place of the region's own position.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Subscript {
    pub axis: usize,
    pub position: Position,
}

/// A whole number for each place of a region.
#[derive(Debug)]
pub enum Position {
    /// A start, and a step along each of some axes. The numbers are among the schedule's coefficients.
    #[allow(missing_docs)]
    Linear {
        start: usize,
        steps: &'static [(AxisBits, usize)],
        /// Whether it is taken modulo the size of the axis.
        wraps: bool,
    },
    /// What this temporary holds.
    Table(usize),
}

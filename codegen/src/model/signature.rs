//! An op's arguments and results.

use crate::ir::{Axis, AxisSet, Node, Slot, Ty};

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub args: Vec<Arg>,
    pub outputs: Vec<Output>,
    /// The names of its axes, if it has `axes`. One may be [`REST`].
    pub axes: Option<Vec<String>>,
}

/// The name of the axis that stands for any number of dimensions.
pub const REST: &str = "..";

/// For each dimension of a tensor, the axes into which it is split, outermost first.
pub type Pattern = Vec<Vec<Axis>>;

#[derive(Clone, Debug)]
pub struct Arg {
    pub name: String,
    pub ty: Type,
    /// Written with `?`. It defaults to absent.
    pub optional: bool,
    pub default: Option<Literal>,
    /// The values that a `str` may take, or none if it takes any text.
    pub choices: Vec<String>,
    pub role: TensorRole,
    pub placement: Placement,
    pub pattern: Option<Pattern>,
    /// A tensor that may be a float, is not listed under `non_differentiable`, and belongs to an op with a gradient.
    pub differentiable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "`DType` is the name everywhere else")]
pub enum Type {
    Tensor,
    Tensors,
    Int,
    Ints,
    Float,
    Floats,
    Bool,
    Str,
    DType,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Int(i64),
    Ints(Vec<i64>),
    Float(f64),
    Floats(Vec<f64>),
    Bool(bool),
    Str(String),
    DType(DType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    F64,
    F32,
    BF16,
    F16,
    I64,
    Bool,
    U8,
    I8,
    I32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypeClasses {
    pub float: bool,
    pub int: bool,
    pub bool: bool,
    /// Bools are cast to i64 before the body sees them. This implies `int`, and rules out `bool`.
    pub bool_as_int: bool,
}

impl DTypeClasses {
    pub const FLOAT: Self = Self { float: true, int: false, bool: false, bool_as_int: false };
}

/// Which dtypes a tensor argument takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TensorRole {
    /// The one dtype that all such arguments share.
    #[default]
    Shared,
    /// `index`: any integer, which is read as i64.
    Index,
    /// `mask`: bool.
    Mask,
    /// `mixed`: a float dtype of its own.
    Mixed,
    /// `any_dtype`: any dtype of its own.
    Any,
}

/// How a formula's tensor argument lines up with the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// Broadcasts with the other such arguments.
    #[default]
    Element,
    /// `per_row`: has the shape of the dimensions that are not reduced.
    Row,
    /// `per_column`: has the shape of the reduced dimensions.
    Column,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    /// `Tensor[]`.
    pub list: bool,
    /// A call may give nothing for it.
    pub optional: bool,
    /// Listed under `non_differentiable`.
    pub detached: bool,
    /// The argument whose next value it is.
    pub replaces: Option<usize>,
    /// Hidden from callers. Intermediates come after the visible outputs.
    pub intermediate: bool,
    pub dtype: OutputDType,
    pub pattern: Option<Pattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputDType {
    /// That of the shared arguments.
    Shared,
    /// f64 if the shared arguments are f64, and otherwise f32. The default for an intermediate.
    Compute,
    /// Also what a formula's bool-valued output gets.
    Fixed(DType),
    /// That of this tensor argument, or the value of this `DataType` argument.
    Arg(usize),
}

impl Type {
    pub fn is_tensor(self) -> bool {
        matches!(self, Self::Tensor | Self::Tensors)
    }
}

impl Arg {
    /// Whether a caller has to give it.
    pub fn is_required(&self) -> bool {
        !self.optional && self.default.is_none()
    }

    /// Those of a formula's tensor.
    pub fn axes(&self) -> AxisSet {
        match (&self.pattern, self.placement) {
            (Some(pattern), _) => axes_of(pattern),
            (None, Placement::Row) => AxisSet::EMPTY,
            (None, _) if self.ty.is_tensor() => AxisSet::ROW,
            (None, _) => AxisSet::EMPTY,
        }
    }

    /// How a formula reads it, as the argument with this index of an op with these dtypes.
    pub fn node(&self, index: usize, dtypes: DTypeClasses) -> Node {
        let ty = match (self.ty, self.role) {
            (Type::Bool, _) | (Type::Tensor, TensorRole::Mask) => Ty::Bool,
            (Type::Tensor, TensorRole::Shared) if !dtypes.float && !dtypes.int => Ty::Bool,
            (Type::Int | Type::Ints, _) | (Type::Tensor, TensorRole::Index) => Ty::Whole,
            _ => Ty::Number,
        };
        match self.ty.is_tensor() {
            true => Node::Read { slot: Slot::Arg(index), axes: self.axes(), ty },
            false => Node::Attribute { arg: index, ty },
        }
    }
}

impl Output {
    /// Whether a gradient can arrive for it.
    pub fn is_differentiable(&self) -> bool {
        self.has_history() && !matches!(self.dtype, OutputDType::Fixed(dtype) if !dtype.is_float())
    }

    /// Whether it would lead back to the op in a graph, if it were a float.
    pub fn has_history(&self) -> bool {
        !self.intermediate && !self.detached
    }

    /// Whether it is one tensor in every call.
    pub fn is_single(&self) -> bool {
        !self.list && !self.optional
    }
}

pub fn axes_of(pattern: &Pattern) -> AxisSet {
    pattern.iter().flatten().copied().collect()
}

impl Signature {
    pub fn axis(&self, name: &str) -> Option<Axis> {
        self.axes.as_ref()?.iter().position(|own| own == name)
    }

    /// Nothing, if the op has no named axes.
    pub fn axis_names(&self, axes: AxisSet) -> Vec<&str> {
        self.axes.iter().flat_map(|names| axes.iter().map(|axis| names[axis].as_str())).collect()
    }

    /// Whether an output is an integer in every call.
    pub fn is_always_whole(&self, output: usize) -> bool {
        match self.outputs[output].dtype {
            OutputDType::Arg(arg) => self.args[arg].role == TensorRole::Index,
            other => matches!(other, OutputDType::Fixed(dtype) if dtype == DType::I64 || dtype.is_small_integer()),
        }
    }

    /// Whether a slot is an argument under `index`.
    pub fn is_index(&self, slot: Slot) -> bool {
        matches!(slot, Slot::Arg(arg) if self.args[arg].role == TensorRole::Index)
    }

    /// The indices of the arguments that take a gradient, in order.
    pub fn differentiable_args(&self) -> impl Iterator<Item = usize> {
        self.args.iter().enumerate().filter(|(_, arg)| arg.differentiable).map(|(index, _)| index)
    }

    pub fn visible_outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| !output.intermediate)
    }

    /// Whether an output replaces this argument.
    pub fn is_updated(&self, arg: usize) -> bool {
        self.outputs.iter().any(|output| output.replaces == Some(arg))
    }

    /// Whether an optimizer can call it: it updates a tensor `param`, given a tensor `grad`.
    pub fn is_optimizer(&self) -> bool {
        let tensor = |name: &str| self.args.iter().position(|arg| arg.name == name && arg.ty == Type::Tensor);
        tensor("param").is_some_and(|param| self.is_updated(param)) && tensor("grad").is_some()
    }

    /// Whether an optimizer gives this argument itself, so that it is not a setting.
    pub fn is_supplied(&self, arg: usize) -> bool {
        self.is_updated(arg)
            || matches!((self.args[arg].name.as_str(), self.args[arg].ty), ("grad", _) | ("step", Type::Int))
    }
}

impl Type {
    pub const ALL: [Self; 9] = [
        Self::Tensor,
        Self::Tensors,
        Self::Int,
        Self::Ints,
        Self::Float,
        Self::Floats,
        Self::Bool,
        Self::Str,
        Self::DType,
    ];

    /// As a signature spells it.
    pub fn name(self) -> &'static str {
        ["Tensor", "Tensor[]", "int", "int[]", "float", "float[]", "bool", "str", "DataType"][self as usize]
    }
}

impl DType {
    pub const ALL: [Self; 9] =
        [Self::F64, Self::F32, Self::BF16, Self::F16, Self::I64, Self::Bool, Self::U8, Self::I8, Self::I32];

    pub fn name(self) -> &'static str {
        ["f64", "f32", "bf16", "f16", "i64", "bool", "u8", "i8", "i32"][self as usize]
    }

    /// From our name or Paddle's.
    pub fn from_name(name: &str) -> Option<Self> {
        let paddle = ["FLOAT64", "FLOAT32", "BFLOAT16", "FLOAT16", "INT64", "BOOL", "UINT8", "INT8", "INT32"];
        Self::ALL.into_iter().find(|&dtype| name == dtype.name() || name == paddle[dtype as usize])
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32 | Self::BF16 | Self::F16)
    }

    pub fn is_small_integer(self) -> bool {
        matches!(self, Self::U8 | Self::I8 | Self::I32)
    }
}

impl Literal {
    pub fn ty(&self) -> Type {
        match self {
            Self::Int(_) => Type::Int,
            Self::Ints(_) => Type::Ints,
            Self::Float(_) => Type::Float,
            Self::Floats(_) => Type::Floats,
            Self::Bool(_) => Type::Bool,
            Self::Str(_) => Type::Str,
            Self::DType(_) => Type::DType,
        }
    }
}

/// As a signature spells it.
impl std::fmt::Display for Literal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Ints(values) => write!(f, "{{{}}}", values.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Floats(values) => {
                write!(f, "{{{}}}", values.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(", "))
            }
            Self::Bool(value) => write!(f, "{value}"),
            Self::Str(value) => write!(f, "\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"")),
            Self::DType(dtype) => f.write_str(dtype.name()),
        }
    }
}

/// `float eps = 1e-5`
impl std::fmt::Display for Arg {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{} {}", self.ty.name(), if self.optional { "?" } else { "" }, self.name)?;
        self.default.iter().try_for_each(|default| write!(f, " = {default}"))
    }
}

/// `(Tensor x, int dim = -1) -> Tensor(out)`, without the intermediates.
impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let args: Vec<_> = self.args.iter().map(Arg::to_string).collect();
        let outputs: Vec<_> = self.visible_outputs().map(Output::to_string).collect();
        write!(f, "({}) -> {}", args.join(", "), outputs.join(", "))
    }
}

/// `Tensor?(mask)`
impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}({})", self.ty().name(), if self.optional { "?" } else { "" }, self.name)
    }
}

impl Output {
    pub fn ty(&self) -> Type {
        if self.list { Type::Tensors } else { Type::Tensor }
    }
}

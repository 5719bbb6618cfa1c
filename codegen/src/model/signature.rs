//! An op's arguments and results.

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub args: Vec<Arg>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug)]
pub struct Arg {
    pub name: String,
    pub ty: Type,
    /// Written with `?`. It defaults to absent.
    pub optional: bool,
    pub default: Option<Literal>,
    /// The values that a `str` may take. Never empty for a `str`.
    pub choices: Vec<String>,
    pub role: TensorRole,
    pub placement: Placement,
    /// A tensor that may be a float, is not listed under `non_differentiable`, and belongs to an op with a gradient.
    pub differentiable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Tensor,
    Tensors,
    Int,
    Ints,
    Float,
    Bool,
    Str,
    DType,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Int(i64),
    Ints(Vec<i64>),
    Float(f64),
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypeClasses {
    pub float: bool,
    pub int: bool,
    pub bool: bool,
}

/// Which dtypes a tensor argument takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TensorRole {
    /// The one dtype that all such arguments share.
    #[default]
    Shared,
    /// `index`: i64.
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
    /// `Tensor[]`. Such an output is the only one.
    pub list: bool,
    /// Hidden from callers. Intermediates come after the visible outputs.
    pub intermediate: bool,
    pub dtype: OutputDType,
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
}

impl Output {
    /// Whether a gradient can arrive for it.
    pub fn is_differentiable(&self) -> bool {
        !self.intermediate && !matches!(self.dtype, OutputDType::Fixed(DType::I64 | DType::Bool))
    }
}

impl Signature {
    /// The indices of the arguments that take a gradient, in order.
    pub fn differentiable_args(&self) -> impl Iterator<Item = usize> {
        self.args.iter().enumerate().filter(|(_, arg)| arg.differentiable).map(|(index, _)| index)
    }

    pub fn visible_outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| !output.intermediate)
    }
}

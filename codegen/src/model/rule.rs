//! Expressions over ops, shapes and attributes: the bodies of `invoke`, `composite`, `require` and `cost`.

use super::{Literal, Slot};

#[derive(Clone, Debug)]
pub enum Expr {
    Literal(Literal),
    /// An absent optional.
    None,
    /// Numbers or tensors. An item that is itself a list of those is spliced in.
    List(Vec<Expr>),
    /// A list whose items stay as they are, be they lists or absent.
    Tuple(Vec<Expr>),
    /// The body for each item of a list, joined as the items of a [`Expr::List`] are.
    Map {
        list: Box<Expr>,
        item: String,
        position: String,
        body: Box<Expr>,
    },
    Slot(Slot),
    /// The dtype that the op computes in.
    Compute,
    /// The size of a named axis.
    Count(crate::ir::Axis),
    /// The nearest enclosing `let` of this name.
    Local(String),
    Block {
        lets: Vec<(String, Expr)>,
        value: Box<Expr>,
    },
    /// The value of a `let` that several gradients use, which runs once for all. The number is the `let`'s own.
    Shared(usize, Box<Expr>),
    /// `match`, `&&` and `||` on attributes are lowered to this too.
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    /// One item for each argument of the callee; `None` takes the default. A number may stand for a tensor, and an
    /// `int` for an `int[]` or a `float`. Operators on tensors are lowered to this. Several results make a list.
    Call {
        callee: Callee,
        args: Vec<Option<Expr>>,
    },
    Builtin {
        builtin: &'static Builtin,
        args: Vec<Expr>,
    },
}

impl Expr {
    /// Itself, and every expression within it.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            match expr {
                Self::List(items) | Self::Tuple(items) | Self::Builtin { args: items, .. } => pending.extend(items),
                Self::Shared(_, value) => pending.push(value),
                Self::Map { list, body, .. } => pending.extend([&**list, body]),
                Self::Block { lets, value } => pending.extend(lets.iter().map(|(_, bound)| bound).chain([&**value])),
                Self::If { condition, then, otherwise } => pending.extend([&**condition, then, otherwise]),
                Self::Call { args, .. } => pending.extend(args.iter().flatten()),
                Self::Literal(_) | Self::None | Self::Slot(_) | Self::Compute | Self::Count(_) | Self::Local(_) => {}
            }
            Some(expr)
        })
    }

    /// The ops that it calls.
    pub fn callees(&self) -> impl Iterator<Item = &Callee> {
        self.walk().filter_map(|expr| if let Self::Call { callee, .. } = expr { Some(callee) } else { None })
    }

    /// The slots and locals within it whose data it may read, and not only their shape.
    pub fn data_reads(&self) -> Vec<&Self> {
        let mut reads = Vec::new();
        self.collect_reads(true, &mut reads);
        reads
    }

    /// Whether it may read the data of a local with this name.
    pub fn reads_local(&self, name: &str) -> bool {
        self.data_reads().iter().any(|read| matches!(read, Self::Local(local) if local == name))
    }

    /// Without `as_data`, only the shape of its value is needed.
    fn collect_reads<'a>(&'a self, as_data: bool, reads: &mut Vec<&'a Self>) {
        match self {
            Self::Slot(_) | Self::Local(_) => reads.extend(as_data.then_some(self)),
            Self::List(items) | Self::Tuple(items) => items.iter().for_each(|item| item.collect_reads(as_data, reads)),
            Self::Map { list, item, body, .. } => {
                let own = body.data_reads();
                list.collect_reads(own.iter().any(|read| matches!(read, Self::Local(local) if local == item)), reads);
                reads.extend(own);
            }
            Self::Shared(_, value) => value.collect_reads(as_data, reads),
            Self::Block { lets, value } => {
                lets.iter().for_each(|(_, bound)| bound.collect_reads(true, reads));
                value.collect_reads(as_data, reads);
            }
            Self::If { condition, then, otherwise } => {
                [condition, then, otherwise].into_iter().for_each(|part| part.collect_reads(as_data, reads));
            }
            Self::Call { args, .. } => args.iter().flatten().for_each(|arg| arg.collect_reads(true, reads)),
            Self::Builtin { builtin, args } => {
                let passes_data = as_data && matches!(builtin.result, Kind::Item | Kind::List);
                args.iter().for_each(|arg| arg.collect_reads(passes_data || builtin.result == Kind::Tensor, reads));
            }
            Self::Literal(_) | Self::None | Self::Compute | Self::Count(_) => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// An op of the same library.
    Local(String),
    Standard(String),
    /// The op with this number in the library at this path.
    Foreign {
        path: String,
        number: usize,
    },
}

/// An operation on attributes and shapes. The runtime has a function of the same name for each.
#[derive(Debug)]
pub struct Builtin {
    pub name: &'static str,
    pub syntax: Syntax,
    pub params: &'static [Kind],
    pub result: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `x.name`
    Field,
    /// `x.name(rest)`
    Method,
    /// The same, but an op of that name which would take the arguments wins: it may be older than the builtin.
    LaterMethod,
    /// An operator, or a form of `x[i]`.
    Operator(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A tensor, of which only the shape and dtype are read.
    Meta,
    Tensor,
    Int,
    Ints,
    /// An int or a float. As a result: an int if every number given is one.
    Number,
    Float,
    Bool,
    DType,
    /// A list of numbers or of tensors. As a result: the same kind of list as the first argument.
    List,
    /// An item of the first argument.
    Item,
    /// An optional of any type. A tensor's data is not read.
    Optional,
    /// Any attribute; all such arguments have the same type.
    Attribute,
}

macro_rules! builtins {
    ($($name:ident: $syntax:expr, ($($param:ident),*) -> $result:ident;)*) => {
        pub static BUILTINS: &[Builtin] = {
            use Syntax::{Field, LaterMethod, Method, Operator};
            &[$(Builtin { name: stringify!($name), syntax: $syntax, params: &[$(Kind::$param),*], result: Kind::$result }),*]
        };
    };
}

// Positions in a list count from the end when negative, as dimensions do.
builtins! {
    shape: Field, (Meta) -> Ints;
    dtype: Field, (Meta) -> DType;
    ndim: Field, (Meta) -> Int;
    numel: Field, (Meta) -> Int;
    requires_grad: Field, (Meta) -> Bool;
    // The size of a dimension, and its index counted from the front. A 0-d tensor acts as if its shape were [1].
    size: Method, (Meta, Int) -> Int;
    axis: Method, (Meta, Int) -> Int;
    is_float: Method, (DType) -> Bool;
    // For a dtype of integers they are ints at run time, so that no digit is lost.
    least: Field, (DType) -> Float;
    greatest: Field, (DType) -> Float;
    detach: LaterMethod, (Tensor) -> Tensor;
    is_some: Method, (Optional) -> Bool;
    is_none: Method, (Optional) -> Bool;
    len: Method, (List) -> Int;
    product: Method, (Ints) -> Int;
    sum: LaterMethod, (Ints) -> Int;
    contains: Method, (Ints, Int) -> Bool;
    with: Method, (Ints, Int, Int) -> Ints;
    without: Method, (Ints, Int) -> Ints;
    broadcast: LaterMethod, (Ints, Ints) -> Ints;
    min: Method, (Number, Number) -> Number;
    max: Method, (Number, Number) -> Number;
    sqrt: Method, (Number) -> Float;
    abs: LaterMethod, (Number) -> Number;
    exp: LaterMethod, (Number) -> Float;
    log: LaterMethod, (Number) -> Float;
    log2: LaterMethod, (Number) -> Float;
    pow: LaterMethod, (Number, Number) -> Float;
    floor: LaterMethod, (Number) -> Int;
    ceil: LaterMethod, (Number) -> Int;
    round: LaterMethod, (Number) -> Int;
    trunc: LaterMethod, (Number) -> Int;
    item: Operator("[]"), (List, Int) -> Item;
    // An open start is 0, and an open end is i64::MAX.
    slice: Operator("[..]"), (List, Int, Int) -> List;
    // The second is a tuple: an int for a position, a list of two for a range, and nothing for `...`.
    subscript: Operator("[,]"), (Tensor, List) -> Tensor;
    add: Operator("+"), (Number, Number) -> Number;
    sub: Operator("-"), (Number, Number) -> Number;
    mul: Operator("*"), (Number, Number) -> Number;
    div: Operator("/"), (Number, Number) -> Number;
    // `div`, where an operand is a float by its type.
    quotient: Operator("/"), (Number, Number) -> Float;
    rem: Operator("%"), (Int, Int) -> Int;
    neg: Operator("-"), (Number) -> Number;
    not: Operator("!"), (Bool) -> Bool;
    eq: Operator("=="), (Attribute, Attribute) -> Bool;
    ne: Operator("!="), (Attribute, Attribute) -> Bool;
    lt: Operator("<"), (Number, Number) -> Bool;
    le: Operator("<="), (Number, Number) -> Bool;
    gt: Operator(">"), (Number, Number) -> Bool;
    ge: Operator(">="), (Number, Number) -> Bool;
}

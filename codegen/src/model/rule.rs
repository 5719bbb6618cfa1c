//! Expressions over ops, shapes and attributes: the bodies of `invoke`, `composite`, `require` and `cost`.

use super::{Literal, Slot};

#[derive(Clone, Debug)]
pub enum Expr {
    Literal(Literal),
    /// An absent optional.
    None,
    /// Ints or tensors. An item that is itself a list of those is spliced in.
    List(Vec<Expr>),
    Slot(Slot),
    /// The size of a named axis.
    Count(crate::ir::Axis),
    /// The nearest enclosing `let` of this name.
    Local(String),
    Block {
        lets: Vec<(String, Expr)>,
        value: Box<Expr>,
    },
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
                Self::List(items) | Self::Builtin { args: items, .. } => pending.extend(items),
                Self::Block { lets, value } => pending.extend(lets.iter().map(|(_, bound)| bound).chain([&**value])),
                Self::If { condition, then, otherwise } => pending.extend([&**condition, then, otherwise]),
                Self::Call { args, .. } => pending.extend(args.iter().flatten()),
                Self::Literal(_) | Self::None | Self::Slot(_) | Self::Count(_) | Self::Local(_) => {}
            }
            Some(expr)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// An op of the same library.
    Local(String),
    Standard(String),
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
    /// An operator, or `x[i]` and `x[a..b]`.
    Operator(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A tensor, of which only the shape and dtype are read.
    Meta,
    Int,
    Ints,
    /// An int or a float. As a result: an int if every number given is one.
    Number,
    Float,
    Bool,
    DType,
    /// A list of ints or of tensors. As a result: the same kind of list as the first argument.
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
            use Syntax::{Field, Method, Operator};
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
    // The size of a dimension, and its index counted from the front. A 0-d tensor acts as if its shape were [1].
    size: Method, (Meta, Int) -> Int;
    axis: Method, (Meta, Int) -> Int;
    is_float: Method, (DType) -> Bool;
    is_some: Method, (Optional) -> Bool;
    is_none: Method, (Optional) -> Bool;
    len: Method, (List) -> Int;
    product: Method, (Ints) -> Int;
    contains: Method, (Ints, Int) -> Bool;
    with: Method, (Ints, Int, Int) -> Ints;
    without: Method, (Ints, Int) -> Ints;
    min: Method, (Number, Number) -> Number;
    max: Method, (Number, Number) -> Number;
    sqrt: Method, (Number) -> Float;
    item: Operator("[]"), (List, Int) -> Item;
    // An open start is 0, and an open end is i64::MAX.
    slice: Operator("[..]"), (List, Int, Int) -> List;
    add: Operator("+"), (Number, Number) -> Number;
    sub: Operator("-"), (Number, Number) -> Number;
    mul: Operator("*"), (Number, Number) -> Number;
    div: Operator("/"), (Number, Number) -> Number;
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

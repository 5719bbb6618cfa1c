//! Calling ops by name.

use std::fmt;
use std::panic::Location;

use super::{call, call_for_values};
use crate::op::Value;
use crate::op::def::OpDef;
use crate::{Error, ErrorKind, Result, Tensor};

/// The ops of one crate. The standard ones are [`ops::OPS`](crate::ops::OPS), and `include_ops!` makes an `OPS` too.
///
/// ```
/// use opforge::{Tensor, ops::OPS};
///
/// let x = Tensor::from_slice(&[-2.0_f32, 3.0], [2])?;
/// let outputs = OPS.get("leaky_relu")?.call([("x", x.into()), ("negative_slope", 0.5.into())])?;
/// assert_eq!(outputs[0].to_vec::<f32>()?, [-1.0, 3.0]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct OpTable(pub(crate) &'static [&'static OpDef]);

/// An op in an [`OpTable`].
#[derive(Clone, Copy)]
pub struct Op(pub(crate) &'static OpDef);

impl OpTable {
    /// The public op with this name.
    pub fn get(&self, name: &str) -> Result<Op> {
        let unknown = || Error::new(ErrorKind::Argument, format_args!("there is no op named `{name}`"));
        self.iter().find(|op| op.name() == name).ok_or_else(unknown)
    }

    /// The public ops, in the order of their definitions.
    pub fn iter(&self) -> impl Iterator<Item = Op> + use<> {
        self.0.iter().filter(|op| !op.private).map(|op| Op(op))
    }
}

impl Op {
    /// Its name in the YAML.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// Calls it with named arguments, in any order. One that is left out takes its default. The tensors of a
    /// `Tensor[]` result are spread out, and an absent output is left out.
    #[track_caller]
    pub fn call<'a>(&self, arguments: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Vec<Tensor>> {
        Ok(call(self.0, &mut self.in_order(arguments)?)?.into_vec())
    }

    /// As [`Op::call`], with one value for each output: a tensor, a list of them, or [`Value::None`].
    #[track_caller]
    pub fn call_for_values<'a>(&self, arguments: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Vec<Value>> {
        call_for_values(self.0, &mut self.in_order(arguments)?)
    }

    /// What the generator says of it, for the crates that serve other frameworks.
    #[doc(hidden)]
    pub fn definition(&self) -> &'static OpDef {
        self.0
    }

    #[track_caller]
    pub(crate) fn in_order<'a>(&self, arguments: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Vec<Value>> {
        let (op, mut args) = (self.0, vec![None; self.0.args.len()]);
        for (name, value) in arguments {
            let fault = match op.args.iter().position(|arg| arg.name == name) {
                Some(arg) if args[arg].replace(value).is_none() => continue,
                Some(_) => format!("`{name}` is given twice"),
                None => format!(
                    "there is no argument `{name}`, only {:?}",
                    op.args.iter().map(|arg| arg.name).collect::<Vec<_>>()
                ),
            };
            return Err(Error::new(ErrorKind::Argument, fault).in_call(op.name, "..".into(), Location::caller()));
        }
        Ok(args.into_iter().map(Option::unwrap_or_default).collect())
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for OpTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

//! What a generated function calls: from candle's arguments to its results.
#![allow(missing_docs, reason = "for generated code only")]

use std::panic::Location;

use candle_core::{DType, Error, Result, Tensor};
use opforge::__private::{Arg, OpDef, Role, Type};
use opforge::dynamic::{OpTable, Value};
use opforge::host::Call;

use crate::OptionalTensor;
use crate::graph::{self, Function};
use crate::lending::{self, Input};

#[derive(Clone, Debug)]
pub enum Argument {
    Attribute(Value),
    DType(DType),
    Tensor(Tensor),
    List(Vec<Tensor>),
}

impl Default for Argument {
    fn default() -> Self {
        Self::Attribute(Value::None)
    }
}

impl Argument {
    pub fn optional(tensor: impl OptionalTensor) -> Self {
        tensor.into_optional().map_or_else(Self::default, Self::Tensor)
    }

    pub fn list(tensors: &[impl AsRef<Tensor>]) -> Self {
        Self::List(tensors.iter().map(|tensor| tensor.as_ref().clone()).collect())
    }

    fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::List(tensors) => tensors,
            Self::Attribute(_) | Self::DType(_) => &[],
        }
    }

    /// With the next of `borrowed` in place of each tensor.
    fn to_value(&self, borrowed: &mut impl Iterator<Item = opforge::Tensor>) -> Result<Value> {
        Ok(match self {
            Self::Attribute(value) => value.clone(),
            Self::DType(dtype) => lending::our_dtype(*dtype)?.into(),
            Self::Tensor(_) => borrowed.next().into(),
            Self::List(tensors) => borrowed.take(tensors.len()).collect::<Vec<_>>().into(),
        })
    }
}

/// candle has no bools, so a u8 tensor stands for them wherever the op asks for some.
fn takes_bools(op: &OpDef, arg: &Arg) -> bool {
    match arg.ty {
        Type::Tensor(Role::Mask, _) | Type::Tensors(Role::Mask) => true,
        Type::Tensor(Role::Shared, _) | Type::Tensors(Role::Shared) => op.dtypes.bool && !op.dtypes.int,
        Type::Tensor(Role::Any, _) => arg.name.ends_with("mask"),
        _ => false,
    }
}

#[track_caller]
pub fn call(table: OpTable, name: &'static str, arguments: Vec<Argument>) -> Result<Outputs> {
    let (op, site) = (table.get(name).map_err(Error::wrap)?, Location::caller());
    let inputs = op.definition().args.iter().zip(&arguments).flat_map(|(arg, argument)| {
        let is_bool = takes_bools(op.definition(), arg);
        argument.tensors().iter().map(move |tensor| Input { tensor: tensor.clone(), is_bool })
    });
    let inputs: Vec<_> = inputs.collect();
    let (call, outputs) = lending::with_borrowed(name, &inputs, |borrowed| {
        let mut borrowed = borrowed.into_iter();
        let args = arguments.iter().map(|argument| argument.to_value(&mut borrowed)).collect::<Result<_>>()?;
        Call::forward_at(op, args, &graph::trainable(&inputs), site).map_err(Error::wrap)
    })?;
    let (mut counts, mut results) = (Vec::new(), Vec::new());
    for output in outputs {
        let items = match output {
            Value::None => None,
            Value::List(items) => Some(items),
            single => Some(vec![single]),
        };
        counts.push(items.as_ref().map(Vec::len));
        results.extend(
            items.into_iter().flatten().filter_map(|it| if let Value::Tensor(it) = it { Some(it) } else { None }),
        );
    }
    let tensors = graph::record(name, Function::Op(call), inputs, results)?;
    Ok(Outputs { counts: counts.into_iter(), tensors: tensors.into_iter() })
}

pub struct Outputs {
    /// How many tensors each output has, if it is there.
    counts: std::vec::IntoIter<Option<usize>>,
    tensors: std::vec::IntoIter<Tensor>,
}

impl Outputs {
    pub fn take<T: Output>(&mut self) -> T {
        let count = self.counts.next().flatten();
        T::from_tensors(count.map(|count| self.tensors.by_ref().take(count).collect()))
    }
}

pub trait Output {
    fn from_tensors(tensors: Option<Vec<Tensor>>) -> Self;
}

impl Output for Tensor {
    fn from_tensors(tensors: Option<Vec<Tensor>>) -> Self {
        tensors.and_then(|mut only| only.pop()).expect("an output that is not optional is there")
    }
}

impl Output for Vec<Tensor> {
    fn from_tensors(tensors: Option<Vec<Tensor>>) -> Self {
        tensors.unwrap_or_default()
    }
}

impl<T: Output> Output for Option<T> {
    fn from_tensors(tensors: Option<Vec<Tensor>>) -> Self {
        tensors.is_some().then(|| T::from_tensors(tensors))
    }
}

//! A rule's call of an op, as that op's own body.

use std::collections::HashMap;

use super::value::{Dims, Logic, Tensor, Value};
use super::{Frame, Inliner};
use crate::ir::{Id, Level, Node, Primitive as P, Ty};
use crate::link::Linker;
use crate::model::rule::Callee;
use crate::model::{
    Backward, Body, DType, DimSource, Formula, Op, Output, OutputDType, Placement, Reduce, ReduceDims, Slot, TensorRole,
};

/// The dtype that stands for this one, as all floats are alike to the check.
pub fn class(dtype: DType) -> DType {
    if dtype.is_float() { DType::F64 } else { dtype }
}

/// The dimensions that a `reduce` names, given what each argument says.
pub fn rows(reduce: &Reduce, of_arg: impl FnOnce(usize) -> Option<Dims>) -> Option<Dims> {
    match &reduce.dims {
        ReduceDims::Over(DimSource::Arg(arg)) => of_arg(*arg),
        ReduceDims::Over(DimSource::Literal(dims)) => Some(Dims::Literal(dims.clone())),
        ReduceDims::Last(DimSource::Literal(count)) if count[0] <= 8 => Some(Dims::Literal((-count[0]..0).collect())),
        _ => None,
    }
}

impl<'a> Inliner<'a> {
    pub(super) fn call(&mut self, callee: &Callee, given: Vec<Option<Value>>, linker: Linker<'a>) -> Option<Value> {
        let (op, linker) =
            linker.follow(callee).filter(|(op, _)| op.signature.outputs.iter().all(Output::is_single))?;
        let mut args = Vec::new();
        for (param, value) in op.signature.args.iter().zip(given) {
            let default = || param.default.as_ref().map(|default| Value::literal(&mut self.graph, default));
            let value = value.or_else(default).unwrap_or(Value::Absent);
            args.push(if param.differentiable { value } else { self.detached(value) });
        }
        if linker.is_standard
            && let Some(value) = self.reshaping(&op.name, &args)
        {
            return Some(value);
        }
        let results = match &op.body {
            Body::Formula(formula) if !op.random && op.signature.axes.is_none() => self.formula(op, formula, &args)?,
            // A written gradient replaces that of the rule, which may well be another.
            Body::Invoke(rule) if !matches!(op.backward, Backward::Written(_)) => {
                let slots = args.iter().cloned().enumerate().map(|(index, arg)| (Slot::Arg(index), arg)).collect();
                match self.value(rule, &mut Frame { slots, locals: Vec::new(), linker: Some(linker) }) {
                    Value::List(results) => results,
                    single => vec![single],
                }
            }
            _ => return None,
        };
        let declared = results
            .iter()
            .zip(op.signature.visible_outputs())
            .map(|(result, output)| self.as_declared(result, output, &args));
        let mut results: Vec<_> = declared.collect::<Option<_>>()?;
        Some(if results.len() == 1 { results.remove(0) } else { Value::List(results) })
    }

    pub(super) fn detached(&mut self, value: Value) -> Value {
        match value {
            Value::Tensor(tensor) if tensor.dtype == Some(DType::F64) => {
                Value::Tensor(Tensor { id: self.graph.apply(P::Detach, &[tensor.id]), ..tensor })
            }
            Value::Optional { present, value } => Value::Optional { present, value: Box::new(self.detached(*value)) },
            other => other,
        }
    }

    /// The standard ops that have no formula to follow, in the uses that leave each value in its row.
    fn reshaping(&mut self, name: &str, args: &[Value]) -> Option<Value> {
        let args: Vec<_> = args.iter().map(Value::unwrapped).collect();
        Some(Value::Tensor(match (name, &args[..]) {
            ("contiguous", &[&Value::Tensor(x)]) => x,
            ("squeeze" | "unsqueeze", &[&Value::Tensor(x), dim]) if x.extent == Level::Row && self.is_own_rows(dim) => {
                x
            }
            ("reshape", &[&Value::Tensor(x), &Value::Shape(extent)]) if x.extent == extent => x,
            ("expand", &[&Value::Tensor(x), &Value::Shape(extent)]) if x.extent <= extent => Tensor { extent, ..x },
            ("full", &[&Value::Shape(extent), &Value::Number { id, .. }, Value::DType(dtype)]) if dtype.is_float() => {
                Tensor { id, extent, dtype: Some(DType::F64) }
            }
            _ => return None,
        }))
    }

    /// Copies the callee's formula into the graph, with `args` in place of its arguments.
    fn formula(&mut self, op: &Op, formula: &Formula, args: &[Value]) -> Option<Vec<Value>> {
        let (mut extent, mut shared) = (Level::Scalar, None);
        for (param, arg) in op.signature.args.iter().zip(args).filter(|(param, _)| param.ty.is_tensor()) {
            let Value::Tensor(tensor) = arg.unwrapped() else { continue };
            match param.placement {
                Placement::Element => extent = extent.max(tensor.extent),
                Placement::Row if tensor.extent == Level::Element => return None,
                Placement::Row | Placement::Column => {}
            }
            if param.role == TensorRole::Shared {
                shared = Some(tensor.dtype?);
            }
        }
        if let Some(reduce) = &formula.reduce {
            let dims = rows(reduce, |arg| args[arg].as_dims(&self.graph))?;
            (extent == Level::Element && self.rows == Some(dims)).then_some(())?;
        }
        let has_fraction = args.iter().any(|arg| matches!(arg, Value::Number { is_whole: false, .. }));
        let dtype = match shared {
            Some(DType::Bool) if op.dtypes.bool_as_int => DType::I64,
            None if has_fraction || !op.dtypes.int => DType::F64,
            _ => shared.unwrap_or(DType::I64),
        };
        let (source, outputs) = (&formula.graph, &formula.outputs[..op.signature.visible_outputs().count()]);
        let mut copies = HashMap::<Id, Id>::new();
        for id in source.reachable(outputs.iter().copied()) {
            self.steps += 1;
            let copy = match source[id] {
                // Integers divide, and bools add up, in ways of their own.
                Node::Apply(P::Div | P::Pow, _) if dtype != DType::F64 => return None,
                Node::Apply(P::Add, _) if dtype == DType::Bool => return None,
                Node::Read { slot: Slot::Arg(arg), ty, .. } | Node::Attribute { arg, ty } => {
                    self.read(args[arg].unwrapped(), ty)?
                }
                Node::Present(arg) => args[arg].is_present(&mut self.graph)?,
                Node::Chosen { arg, choice } => {
                    let Value::Text(texts) = &args[arg] else { return None };
                    let when = texts.iter().find(|(text, _)| *text == op.signature.args[arg].choices[choice]);
                    when.map_or_else(|| self.graph.flag(false), |&(_, when)| when)
                }
                ref node => self.graph.intern(node.map_operands(|operand| copies[&operand])),
            };
            copies.insert(id, copy);
        }
        let result = |id: &Id| {
            let extent = if formula.reduce.is_some() { source.level(*id).max(Level::Row) } else { extent };
            let dtype = if source.ty(*id) == Ty::Bool { DType::Bool } else { dtype };
            let tensor = Value::Tensor(Tensor { id: copies[id], extent, dtype: Some(dtype) });
            if let Backward::None = op.backward { self.detached(tensor) } else { tensor }
        };
        Some(outputs.iter().map(result).collect())
    }

    /// An operand as a formula reads it: absent, it is zero.
    fn read(&mut self, value: &Value, ty: Ty) -> Option<Id> {
        let id = match *value {
            Value::Number { id, .. } | Value::Bool(id) | Value::Tensor(Tensor { id, dtype: Some(_), .. }) => id,
            Value::Absent => self.graph.flag(false),
            _ => return None,
        };
        let [one, zero] = [1.0, 0.0].map(|number| self.graph.number(number));
        Some(match (self.graph.ty(id), ty) {
            (Ty::Bool, Ty::Number | Ty::Whole) => self.graph.apply(P::Select, &[id, one, zero]),
            (Ty::Number | Ty::Whole, Ty::Bool) => self.graph.apply(P::Ne, &[id, zero]),
            (Ty::Whole, Ty::Number) => self.graph.as_float(id),
            _ => id,
        })
    }

    /// A result in the dtype that its op declares, unless that would round or wrap it.
    fn as_declared(&mut self, result: &Value, output: &Output, args: &[Value]) -> Option<Value> {
        let Value::Tensor(tensor) = *result.unwrapped() else { return None };
        let declared = match output.dtype {
            OutputDType::Shared => tensor.dtype?,
            OutputDType::Compute => DType::F64,
            OutputDType::Fixed(dtype) => class(dtype),
            OutputDType::Arg(arg) => match args[arg] {
                Value::DType(dtype) | Value::Tensor(Tensor { dtype: Some(dtype), .. }) => class(dtype),
                _ => return None,
            },
        };
        let rounds = declared == DType::I64 && tensor.dtype == Some(DType::F64);
        (!rounds && !declared.is_small_integer()).then_some(())?;
        let id = self.read(result.unwrapped(), if declared == DType::Bool { Ty::Bool } else { Ty::Number })?;
        let result = Value::Tensor(Tensor { id, dtype: Some(declared), ..tensor });
        Some(if output.detached { self.detached(result) } else { result })
    }
}

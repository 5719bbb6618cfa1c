//! Finds arguments with which to test an op.

use std::panic::Location;

use super::run::{is_finite, map_floats, outputs};
use crate::call::glue;
use crate::op::def::{Arg, Body, DimSource, NamedAxes, OpDef, Pattern, Placement, Reduce, ReduceDims, Role, Type};
use crate::op::{Context, Frame, Space, Value, prepare};
use crate::{DType, Error, ErrorKind, Result, Tensor, ops};

/// For the first tensor, and for the others. The last is long enough for vector code.
const SHAPES: [[&[usize]; 2]; 8] = [
    [&[2, 3], &[2, 3]],
    [&[2, 1, 3], &[4, 1]],
    [&[3], &[2, 3]],
    [&[2, 3], &[]],
    [&[], &[]],
    [&[0, 3], &[3]],
    [&[2, 0], &[2, 0]],
    [&[2, 70], &[2, 70]],
];

/// For a formula with named axes: the dimensions of `..`, and sizes for the other axes to take in turn from the last.
const SIZES: [(&[usize], &[usize]); 6] = [
    (&[2], &[3, 4, 2, 5]),
    (&[], &[4, 2, 3]),
    (&[3, 2], &[2, 3, 1]),
    (&[0], &[2, 3]),
    (&[2], &[0, 3, 2, 4]),
    (&[], &[35, 2, 3, 2, 2, 2, 2, 2]),
];

/// Tried in turn, until the results are finite.
const DOMAINS: [(f64, f64); 4] = [(-3.0, 3.0), (0.2, 0.8), (1.2, 3.0), (-0.8, -0.2)];

/// Valid calls, with every default filled in, and floats that all dtypes hold exactly if their range allows.
pub(super) fn of(op: &'static OpDef) -> Result<Vec<Vec<Value>>> {
    if !op.examples.is_empty() {
        let context = Context::new(op, Location::caller(), DType::F64, crate::Device::current());
        let example = |example: &crate::op::def::Rule| ready(op, example(&context, &Frame::forward(&mut []))?.items());
        return op.examples.iter().map(example).collect();
    }
    let (mut cases, mut refusal) = (Vec::new(), None);
    let trials = if let Body::Regions { .. } = op.body { SIZES.len() } else { SHAPES.len() };
    for (trial, variant) in (0..trials).flat_map(|trial| (0..variants(op)).map(move |variant| (trial, variant))) {
        for domain in DOMAINS {
            let guessed = match &op.body {
                Body::Regions { axes, .. } => guess_by_axes(op, axes, SIZES[trial], variant, domain),
                _ => guess(op, &SHAPES[trial], variant, domain),
            };
            let attempt = guessed.and_then(|args| ready(op, &args));
            match attempt.and_then(|args| Ok((is_finite(&outputs(op, &args)?)?, args))) {
                Ok((true, args)) => cases.push(args),
                Ok((false, _)) => continue,
                // An op may well refuse some of these shapes.
                Err(error) => refusal = refusal.or(Some(error)),
            }
            break;
        }
    }
    let has_elements = |args: &Vec<Value>| {
        args.iter().flat_map(Value::items).filter_map(Value::tensor).all(|tensor| tensor.numel() > 0)
    };
    if cases.iter().any(has_elements) {
        return Ok(cases);
    }
    let cause = refusal.map_or_else(|| "the results were never finite".to_owned(), |error| error.to_string());
    Err(Error::new(ErrorKind::Argument, format_args!("no valid inputs were found, so give the op `examples`: {cause}")))
}

fn ready(op: &OpDef, args: &[Value]) -> Result<Vec<Value>> {
    let widest = if op.dtypes.float { DType::F64 } else { DType::I64 };
    let mut args = map_floats(args, |_, tensor| {
        [DType::BF16, DType::F16].into_iter().try_fold(tensor.cast(DType::F64)?, |wide, dtype| rounded(&wide, dtype))
    })?;
    if widest == DType::I64 {
        let dtype = if op.dtypes.int { DType::I64 } else { DType::Bool };
        let is_shared =
            |arg: usize| matches!(op.args[arg].ty, Type::Tensor(Role::Shared, _) | Type::Tensors(Role::Shared));
        args = map_floats(&args, |arg, tensor| if is_shared(arg) { tensor.cast(dtype) } else { Ok(tensor.clone()) })?;
    }
    prepare(op, &mut args)?;
    Ok(args)
}

/// Rounds the numbers that a dtype can come close to, and leaves those that would overflow or vanish in it.
fn rounded(wide: &Tensor, dtype: DType) -> Result<Tensor> {
    let near = wide.cast(dtype)?.cast(DType::F64)?;
    ops::r#where((&near - wide)?.abs()?.le((wide.abs()? * 0.25)?)?, near, wide)
}

/// Enough for each attribute to take each of its kinds of value once.
fn variants(op: &OpDef) -> usize {
    let count = |arg: &Arg| match arg.ty {
        Type::Str(choices @ [_, ..]) => choices.len(),
        Type::Tensor(..) | Type::Tensors(_) if !arg.optional => 1,
        _ => 2,
    };
    op.args.iter().map(count).max().unwrap_or(1)
}

fn guess(op: &OpDef, shapes: &[&[usize]; 2], variant: usize, domain: (f64, f64)) -> Result<Vec<Value>> {
    let reduce = if let Body::Formula { reduce, .. } = &op.body { reduce.as_ref() } else { None };
    let given = |arg: &Arg| !arg.optional || variant.is_multiple_of(2);
    let mut shapes_left = [shapes[0]].into_iter().chain(std::iter::repeat(shapes[1]));
    let mut args = Vec::new();
    for (index, arg) in op.args.iter().enumerate() {
        args.push(match arg.ty {
            Type::Tensor(role, Placement::Element) if given(arg) => {
                tensor(role, shapes_left.next().unwrap_or_default(), domain, 2)?.into()
            }
            Type::Tensors(role) if given(arg) => {
                glue::tensors([tensor(role, shapes[0], domain, 2)?, tensor(role, shapes[0], domain, 2)?])
            }
            _ if given(arg) => attribute(
                arg,
                variant,
                reduce.filter(|reduce| matches!(reduce.source, DimSource::Arg(own) if own == index)),
                shapes[0],
            ),
            _ => Value::None,
        });
    }
    // The shapes of per-row and per-column tensors follow from all the rest.
    if reduce.is_some() {
        let space = Space::new(op, reduce, &args)?;
        for (arg, value) in op.args.iter().zip(&mut args).filter(|(arg, _)| given(arg)) {
            if let Type::Tensor(role, placement @ (Placement::Row | Placement::Column)) = arg.ty {
                let shape: Vec<_> = space.dims_of(placement).map(|dim| space.shape[dim]).collect();
                *value = tensor(role, &shape, domain, space.count())?.into();
            }
        }
    }
    Ok(args)
}

fn guess_by_axes(
    op: &'static OpDef,
    named: &NamedAxes,
    (rest, sizes): (&[usize], &[usize]),
    variant: usize,
    domain: (f64, f64),
) -> Result<Vec<Value>> {
    let mut counts: Vec<usize> = sizes.iter().copied().cycle().take(named.axes.len()).collect();
    counts.reverse();
    if let Some(axis) = named.rest() {
        counts[axis] = rest.iter().product();
    }
    let arguments = |counts: &[usize]| {
        let dims = |factors: &&[usize]| match Some(factors[0]) == named.rest() {
            true => rest.to_vec(),
            false => vec![factors.iter().map(|&axis| counts[axis]).product()],
        };
        let argument = |(arg, pattern): (&Arg, &Pattern)| match arg.ty {
            _ if arg.optional && !variant.is_multiple_of(2) => Ok(Value::None),
            Type::Tensor(role, _) => {
                tensor(role, &pattern.iter().flat_map(dims).collect::<Vec<_>>(), domain, 2).map(Value::from)
            }
            // It is likely to be a size or a stride.
            Type::Int if arg.default.is_none() => Ok(Value::Int(2 - variant as i64 % 2)),
            _ => Ok(attribute(arg, variant, None, &[])),
        };
        op.args.iter().zip(named.args).map(argument).collect::<Result<Vec<_>>>()
    };
    // A rule may read the size that another gives, so they settle in rounds.
    let context = Context::new(op, Location::caller(), DType::F64, crate::Device::current());
    let rules = || named.axes.iter().enumerate().filter_map(|(axis, own)| Some((axis, own.rule?)));
    for (axis, rule) in rules().flat_map(|_| rules()) {
        let mut args = arguments(&counts)?;
        let frame = Frame::forward(&mut args);
        frame.counts.replace(counts.iter().copied().map(Some).collect());
        if let Ok(Value::Int(size @ 0..)) = rule(&context, &frame) {
            counts[axis] = size as usize;
        }
    }
    arguments(&counts)
}

fn tensor(role: Role, shape: &[usize], (low, high): (f64, f64), positions: usize) -> Result<Tensor> {
    match role {
        Role::Index => ops::randint(0, positions.max(1), shape),
        Role::Mask => ops::rand(shape, DType::F64)?.lt(0.5),
        _ => ops::lerp(low, high, ops::rand(shape, DType::F64)?),
    }
}

/// `reduce` is given if this argument is the one that it names.
fn attribute(arg: &Arg, variant: usize, reduce: Option<&Reduce>, shape: &[usize]) -> Value {
    let first = variant.is_multiple_of(2);
    match (arg.ty, reduce.map(|reduce| &reduce.dims)) {
        (Type::Int, Some(ReduceDims::Last)) => Value::Int(1),
        (Type::Ints, Some(ReduceDims::Last)) => {
            Value::Ints(shape.iter().skip(first.into()).map(|&size| size as i64).collect())
        }
        (Type::Int, Some(_)) => Value::Int(if first { -1 } else { 0 }),
        (Type::Ints, Some(_)) => Value::Ints(vec![if first { -1 } else { 0 }]),
        (Type::Str(choices @ [_, ..]), _) => choices[variant % choices.len()].into(),
        (Type::Bool, _) => Value::Bool(!first),
        _ if let Some(default) = arg.default => default.to_value(),
        (Type::Int, _) => Value::Int(first.into()),
        (Type::Ints, _) => Value::Ints(vec![first.into()]),
        (Type::Float, _) => Value::Float(if first { 0.25 } else { 0.5 }),
        (Type::Floats, _) => Value::Floats(vec![if first { 0.25 } else { 0.5 }]),
        (Type::Str(_), _) => "".into(),
        (Type::DType, _) => DType::F64.into(),
        (Type::Tensor(..) | Type::Tensors(_), _) => Value::None,
    }
}

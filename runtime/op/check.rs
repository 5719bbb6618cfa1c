//! Checks a call's arguments against the op's signature, and its results too.

use opforge_kernels::Scalar;
use opforge_kernels::memory::Account;

use super::def::{Arg, Body, DTypes, OpDef, OutputDType, Role, Type};
use super::{Context, Frame, Results, Value};
use crate::{DType, Device, Error, ErrorKind, Result, Tensor, bail, ensure};

/// Fills in defaults, brings each argument to its declared type, and finds the dtype that the shared ones have
/// and the device that all have.
pub(crate) fn prepare(op: &OpDef, args: &mut [Value]) -> Result<(DType, Device)> {
    let (dtype, device) = prepare_tensors(op, args)?;
    for index in 0..args.len() {
        if let (Type::Float, &Value::Int(whole)) = (op.args[index].ty, &args[index]) {
            args[index] = whole_as_float(op, args, dtype, index, whole)?;
        }
    }
    Ok((dtype, device))
}

/// An integer that is given for a `float` must not be rounded on its way into an i64.
fn whole_as_float(op: &OpDef, args: &[Value], dtype: DType, index: usize, whole: i64) -> Result<Value> {
    let on_integers = dtype.is_integer() || args.iter().any(|arg| matches!(arg, Value::DType(DType::I64)));
    match op.body {
        _ if whole as f64 as i64 == whole || !on_integers => Ok(Value::Float(whole as f64)),
        Body::Formula { .. } | Body::Regions { .. } | Body::Interpreted { .. } if dtype.is_integer() => {
            Ok(Value::Int(whole))
        }
        _ => bail!(
            Argument,
            "{} is a float, which cannot hold {whole} exactly; put the number into an i64 tensor",
            op.args[index].name
        ),
    }
}

fn prepare_tensors(op: &OpDef, args: &mut [Value]) -> Result<(DType, Device)> {
    let mut placed: Option<(&str, Device)> = None;
    let mut shared: Option<(&str, DType)> = None;
    let mut numbers = None;
    for (arg, value) in op.args.iter().zip(args.iter_mut()) {
        coerce(arg, value)?;
        let (Type::Tensor(role, _) | Type::Tensors(role)) = arg.ty else { continue };
        for tensor in value.items().iter().filter_map(Value::tensor) {
            let (name, dtype) = (arg.name, tensor.dtype());
            if !tensor.view().is_number {
                let (own, &mut (first, device)) = (tensor.device(), placed.get_or_insert((name, tensor.device())));
                ensure!(
                    own == device,
                    Device,
                    "{first} is on {device} but {name} is on {own}; move one with to_device"
                );
            }
            match role {
                Role::Shared if tensor.view().is_number => {
                    numbers = numbers.filter(|_| !dtype.is_float()).or(Some((name, dtype)))
                }
                Role::Shared => {
                    let (first, expected) = *shared.get_or_insert((name, dtype));
                    ensure!(dtype == expected, DType, "{first} is {expected} but {name} is {dtype}; cast one of them");
                }
                Role::Index if !dtype.is_integer() => return Err(wrong_dtype(name, "i64, i32, i8 or u8", dtype)),
                Role::Mask if dtype != DType::Bool => return Err(wrong_dtype(name, "bool", dtype)),
                Role::Mixed if !dtype.is_float() && !tensor.view().is_number => {
                    return Err(wrong_dtype(name, "a float", dtype));
                }
                Role::Index | Role::Mask | Role::Mixed | Role::Any => {}
            }
        }
    }
    let device = placed.map_or_else(Device::current, |(_, device)| device);
    let (name, dtype) = match (shared, numbers) {
        (Some((first, dtype)), Some((name, number)))
            if !dtype.is_float() && (number.is_float() || dtype == DType::Bool) =>
        {
            bail!(DType, "{first} is {dtype}, which cannot hold the number given for {name}; cast it to a float")
        }
        (Some((name, DType::Bool)), _) if op.dtypes.bool_as_int => {
            cast_shared_to_int(op, args)?;
            (name, DType::I64)
        }
        (Some(shared), _) => shared,
        (None, Some((_, DType::I64))) if op.dtypes.int => return Ok((DType::I64, device)),
        (None, Some((name, _))) => (name, DType::F32),
        (None, None) => return Ok((DType::F32, device)),
    };
    if !op.dtypes.allows(dtype) {
        return Err(wrong_dtype(name, &op.dtypes.describe(), dtype));
    }
    // To compare equal to a half, a number must be rounded as that half was.
    let compares_halves = dtype.size() == 2 && matches!(op.outputs[0].dtype, OutputDType::Fixed(DType::Bool));
    if numbers.is_some() && (compares_halves || matches!(op.body, Body::Kernel { .. })) {
        device.scope(|| give_numbers_a_buffer(op, args, dtype))?;
    }
    Ok((dtype, device))
}

#[cold]
fn wrong_dtype(name: &str, expected: &str, dtype: DType) -> Error {
    let advice = if dtype.is_small_integer() { "; cast it first" } else { "" };
    Error::new(ErrorKind::DType, format_args!("{name} must be {expected}, not {dtype}{advice}"))
}

pub(crate) fn coerce(arg: &Arg, value: &mut Value) -> Result<()> {
    let name = arg.name;
    *value = match (arg.ty, &*value) {
        (Type::Tensor(..), Value::Tensor(_))
        | (Type::Int, Value::Int(_))
        | (Type::Ints, Value::Ints(_))
        | (Type::Float, Value::Float(_) | Value::Int(_))
        | (Type::Floats, Value::Floats(_))
        | (Type::Bool, Value::Bool(_))
        | (Type::Str([]), Value::Str(_))
        | (Type::DType, Value::DType(_)) => return Ok(()),
        (Type::Tensors(_), Value::List(items)) if items.iter().all(|item| item.tensor().is_some()) => return Ok(()),
        (_, Value::None) => match arg.default {
            Some(default) => default.to_value(),
            None if arg.optional => return Ok(()),
            None => bail!(Argument, "{name} is missing"),
        },
        (Type::Tensor(..), &Value::Int(number)) => Tensor::number(Scalar::Int(number)).into(),
        (Type::Tensor(..), &Value::Float(number)) => Tensor::number(Scalar::Float(number)).into(),
        (Type::Tensors(_), Value::Ints(none)) if none.is_empty() => Value::List(Vec::new()),
        (Type::Ints, Value::List(none)) if none.is_empty() => Value::Ints(Vec::new()),
        (Type::Ints, &Value::Int(only)) => Value::Ints(vec![only]),
        (Type::Floats, &Value::Float(only)) => Value::Floats(vec![only]),
        (Type::Floats, &Value::Int(only)) => exact_floats(name, &[only])?,
        (Type::Floats, Value::Ints(wholes)) => exact_floats(name, wholes)?,
        (Type::Str(choices), Value::Str(text)) => match choices.iter().find(|choice| *choice == text) {
            Some(&choice) => choice.into(),
            None => bail!(Argument, "{name} must be one of {choices:?}, not {text:?}"),
        },
        (Type::DType, Value::Str(text)) if let Ok(dtype) = text.parse::<DType>() => dtype.into(),
        (ty, other) => bail!(Argument, "{name} must be {}, not {other:?}", ty.describe()),
    };
    Ok(())
}

fn exact_floats(name: &str, wholes: &[i64]) -> Result<Value> {
    if let Some(whole) = wholes.iter().find(|&&whole| whole as f64 as i64 != whole) {
        bail!(Argument, "{name} is a list of floats, which cannot hold {whole} exactly");
    }
    Ok(Value::Floats(wholes.iter().map(|&whole| whole as f64).collect()))
}

/// A formula converts a number as it reads it, but a hand-written kernel expects the dtype that it was promised.
fn give_numbers_a_buffer(op: &OpDef, args: &mut [Value], dtype: DType) -> Result<()> {
    for item in shared_tensors(op, args) {
        if let Some(number) = item.tensor().and_then(Tensor::as_number) {
            *item = Tensor::filled(&[], dtype, number, Account::Activations)?.into();
        }
    }
    Ok(())
}

/// The casts are calls of their own, so that recompute can replay them.
#[cold]
fn cast_shared_to_int(op: &OpDef, args: &mut [Value]) -> Result<()> {
    for item in shared_tensors(op, args) {
        if let Value::Tensor(tensor) = item {
            *tensor = tensor.cast(DType::I64)?;
        }
    }
    Ok(())
}

fn shared_tensors<'a>(op: &'a OpDef, args: &'a mut [Value]) -> impl Iterator<Item = &'a mut Value> {
    let is_shared = |arg: &Arg| matches!(arg.ty, Type::Tensor(Role::Shared, _) | Type::Tensors(Role::Shared));
    op.args.iter().zip(args).filter(move |(arg, _)| is_shared(arg)).flat_map(|(_, value)| value.items_mut())
}

pub(crate) fn requirements(context: &Context, frame: &Frame) -> Result<()> {
    for requirement in context.op.requirements {
        ensure!(matches!((requirement.holds)(context, frame)?, Value::Bool(true)), Argument, "{}", requirement.message);
    }
    Ok(())
}

pub(crate) fn output_dtype(context: &Context, args: &[Value], output: usize) -> DType {
    match context.op.outputs[output].dtype {
        OutputDType::Shared => context.dtype,
        OutputDType::Compute => context.compute_dtype(),
        OutputDType::Fixed(dtype) => dtype,
        OutputDType::Arg(arg) if context.op.args[arg].is_index() => DType::I64,
        OutputDType::Arg(arg) => match args[arg].items().first() {
            Some(&Value::DType(dtype)) => dtype,
            first => first.and_then(Value::shape_and_dtype).map_or(context.dtype, |(_, dtype)| dtype),
        },
    }
}

/// Holds a hand-written kernel to what its shape rule, or else its entry, says of the results.
pub(super) fn results(context: &Context, args: &[Value], results: &Results) -> Result<()> {
    let (op, outputs) = (context.op, &results.tensors);
    if matches!(op.body, Body::Kernel { infer_meta: Some(_), .. }) {
        let agrees = outputs.iter().map(Tensor::meta).eq(context.inferred.iter().cloned());
        ensure!(agrees, Other, "the kernel returned {outputs:?}, but `infer_meta` gave {:?}", context.inferred);
        return Ok(());
    }
    for (index, tensor) in outputs.iter().enumerate() {
        let output = results.grouping.output_at(index);
        let (name, declared) = (op.outputs[output].name, output_dtype(context, args, output));
        ensure!(
            tensor.dtype() == declared,
            Other,
            "the kernel returned {:?} for {name}, which is declared {declared}",
            tensor.meta()
        );
    }
    Ok(())
}

impl Arg {
    pub(crate) fn is_index(&self) -> bool {
        matches!(self.ty, Type::Tensor(Role::Index, _) | Type::Tensors(Role::Index))
    }
}

impl DTypes {
    pub(crate) fn allows(self, dtype: DType) -> bool {
        match dtype {
            DType::I64 => self.int,
            DType::Bool => self.bool,
            // These have no class of their own, and go only where every dtype does.
            _ if dtype.is_small_integer() => self.float && self.int && self.bool,
            _ => self.float,
        }
    }

    fn describe(self) -> String {
        let names = [(self.float, "a float"), (self.int, "i64"), (self.bool, "bool")];
        names.iter().filter(|(allowed, _)| *allowed).map(|(_, name)| *name).collect::<Vec<_>>().join(" or ")
    }
}

impl Type {
    fn describe(self) -> &'static str {
        match self {
            Self::Tensor(..) => "a tensor",
            Self::Tensors(_) => "a list of tensors",
            Self::Int => "an int",
            Self::Ints => "a list of ints",
            Self::Float => "a float",
            Self::Floats => "a list of floats",
            Self::Bool => "a bool",
            Self::Str(_) => "a string",
            Self::DType => "a dtype",
        }
    }
}

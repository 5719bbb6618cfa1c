//! An op's signature, as PyTorch's dispatcher spells it.

use opforge::__private::{Arg, Literal, OpDef, Output, Type};

/// Each argument, with the defaults that a schema can hold if `with_defaults`. Python's own functions have them all.
pub(crate) fn arguments(op: &OpDef, names: &[String], with_defaults: bool) -> Vec<String> {
    let with_default = op.args.iter().rev().take_while(|arg| with_defaults && default(arg).is_some()).count();
    let spell = |(at, (arg, name)): (usize, (&Arg, &String))| {
        let ty = match arg.ty {
            Type::Tensor(..) => "Tensor",
            Type::Tensors(_) => "Tensor[]",
            Type::Int => "int",
            // The size lets one int stand for a list, and limits nothing.
            Type::Ints => "int[1]",
            Type::Float => "float",
            Type::Floats => "float[]",
            Type::Bool => "bool",
            Type::Str(_) => "str",
            Type::DType => "ScalarType",
        };
        let default = default(arg).filter(|_| at + with_default >= op.args.len()).map(|text| format!("={text}"));
        format!("{ty}{} {name}{}", if arg.optional { "?" } else { "" }, default.unwrap_or_default())
    };
    op.args.iter().zip(names).enumerate().map(spell).collect()
}

fn default(arg: &Arg) -> Option<String> {
    match arg.default {
        None => arg.optional.then(|| "None".to_owned()),
        Some(Literal::Int(value)) => Some(value.to_string()),
        Some(Literal::Ints(values)) => Some(format!("{values:?}")),
        Some(Literal::Float(value)) if value.is_finite() => Some(format!("{value:?}")),
        Some(Literal::Bool(value)) => Some(if value { "True" } else { "False" }.to_owned()),
        Some(Literal::Str(text)) if text.chars().all(|it| it.is_ascii_alphanumeric()) => Some(format!("'{text}'")),
        Some(_) => None,
    }
}

pub(crate) fn result(output: &Output) -> String {
    format!("Tensor{}{}", if output.list { "[]" } else { "" }, if output.optional { "?" } else { "" })
}

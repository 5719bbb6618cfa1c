//! `opforge eval`: serves requests for an op's results and gradients.

mod interpret;
mod json;

use std::io::{BufRead, Write};
use std::process::ExitCode;

use opforge::autograd::{Backward, CompositeMode};
use opforge::dynamic::{Op, OpTable, Value};
use opforge::memory::retained_bytes;
use opforge::{Device, Error, ErrorKind, Result, Tensor, ensure, ops};
use serde_json::{Map, Value as Json, json};

use crate::definitions::Files;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  echo '{"op": "exp", "args": {"x": {"dtype": "f32", "shape": [2], "data": [0, 1]}}}' | opforge eval
  echo '{"op": "reglu", "args": {"gate": 2.0, "up": 3.0}}' | opforge eval --ops ops.yaml --backward backward.yaml"#)]
pub struct Args {
    /// Where the ops run: cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: Device,
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> crate::Outcome {
    opforge::synchronize(args.device)?;
    let mut own = None;
    if !args.files.are_standard() {
        let Some(checked) = args.files.check()? else { return Ok(ExitCode::FAILURE) };
        own = Some(interpret::table(checked.into_library()));
    }
    let mut out = std::io::stdout().lock();
    for line in std::io::stdin().lock().split(b'\n') {
        let line = line?;
        if !line.trim_ascii().is_empty() {
            let reply =
                args.device.scope(|| answer(&line, own)).unwrap_or_else(|error| json!({ "error": error.to_string() }));
            writeln!(out, "{reply}")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn malformed(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, message)
}

/// An op of the user's `own` hides a standard one.
fn answer(line: &[u8], own: Option<OpTable>) -> Result<Json> {
    let request: Map<String, Json> =
        serde_json::from_slice(line).map_err(|error| malformed(error).context("bad request"))?;
    let name = request.get("op").and_then(Json::as_str).ok_or_else(|| malformed("the request has no `op`"))?;
    let op = own.and_then(|own| own.get(name).ok()).map_or_else(|| ops::OPS.get(name), Ok);
    let served = op.and_then(|op| match request.get("composite") {
        Some(Json::Bool(true)) => CompositeMode::new().scope(|| serve(op, &request)),
        _ => serve(op, &request),
    });
    served.map_err(|error| if error.op().is_some() { error } else { error.context(name) })
}

fn serve(op: Op, request: &Map<String, Json>) -> Result<Json> {
    const KEYS: [&str; 5] = ["op", "args", "cotangents", "tangents", "composite"];
    if let Some(key) = request.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(malformed(format_args!("unknown key `{key}`; a request may have {KEYS:?}")));
    }
    let field = |key| request.get(key).filter(|value| !value.is_null());
    let mut trainable = Vec::new();
    let args = field("args").map(|args| json::object(args, "args")).transpose()?.into_iter().flatten();
    let args = args.map(|(name, value)| Ok((name.as_str(), json::argument(name, value, &mut trainable)?)));
    let outputs: Vec<_> = op.call_for_values(args.collect::<Result<Vec<_>>>()?)?.into_iter().flat_map(spread).collect();

    let mut reply = json!({ "outputs": outputs.iter().map(json::from_optional).collect::<Result<Vec<_>>>()? });
    let Some(cotangents) = field("cotangents") else { return Ok(reply) };
    reply["retained_bytes"] = retained_bytes(outputs.iter().flatten()).into();
    let cotangents = cotangents.as_array().map_or(&[][..], Vec::as_slice);
    ensure!(cotangents.len() == outputs.len(), Format, "`cotangents` must be a list of {} entries", outputs.len());

    let tangents = field("tangents").map(|tangents| json::object(tangents, "tangents")).transpose()?;
    let mut backward = if tangents.is_some() { Backward::new().create_graph() } else { Backward::new() };
    for (output, cotangent) in outputs.iter().zip(cotangents).filter(|(_, cotangent)| !cotangent.is_null()) {
        let output = output.as_ref().ok_or_else(|| malformed("the cotangent of an absent output must be null"))?;
        backward = backward.seeded(output, json::to_tensor(cotangent)?);
    }
    let inputs = || trainable.iter().map(|(_, tensor)| tensor);
    let gradients = backward.gradients(inputs())?;
    reply["grads"] = named(&trainable, &gradients)?;

    if let Some(tangents) = tangents {
        let mut backward = Backward::new();
        for ((name, _), gradient) in trainable.iter().zip(&gradients) {
            if let (Some(gradient), Some(tangent)) = (gradient, tangents.get(name)) {
                backward = backward.seeded(gradient, json::to_tensor(tangent)?);
            }
        }
        reply["hvp"] = named(&trainable, &backward.gradients(inputs())?)?;
    }
    Ok(reply)
}

/// The tensors of one output, where an absent one keeps its place.
fn spread(output: Value) -> Vec<Option<Tensor>> {
    match output {
        Value::Tensor(tensor) => vec![Some(tensor)],
        Value::List(items) => items.into_iter().flat_map(spread).collect(),
        _ => vec![None],
    }
}

fn named(inputs: &[(String, Tensor)], gradients: &[Option<Tensor>]) -> Result<Json> {
    let entry =
        |((name, _), gradient): (&(String, _), &Option<Tensor>)| Ok((name.clone(), json::from_optional(gradient)?));
    inputs.iter().zip(gradients).map(entry).collect()
}

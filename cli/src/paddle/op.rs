//! One of Paddle's ops, with its gradients, as our entries.

use std::collections::HashMap;
use std::fmt::Write;

use super::read::Entry;
use super::signature::{self, PLACE, Param};

/// The entries of both files, by name.
pub struct Files {
    pub ops: HashMap<String, Entry>,
    pub gradients: HashMap<String, Entry>,
}

/// How much is tried. What fails our checks in full is tried again plainly.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    Full,
    /// Without chains of gradients, and with a Rust function for each `invoke`.
    Plain,
}

/// What one op becomes.
#[derive(Default)]
pub struct Converted {
    pub ops: String,
    pub backward: String,
    /// Its own name, and those of its private ops.
    pub names: Vec<String>,
    /// Paddle's other ops that it calls.
    pub callees: Vec<String>,
    /// The keys that it does without, once for each entry.
    pub dropped: Vec<String>,
    pub notes: Vec<String>,
}

pub struct Converter<'a> {
    pub files: &'a Files,
    pub fidelity: Fidelity,
    pub result: Converted,
}

/// An `op` entry in the making. Its outputs keep Paddle's order until it is written.
pub struct Draft {
    pub name: String,
    pub args: Vec<Param>,
    pub outputs: Vec<Param>,
    pub keys: Vec<(&'static str, String)>,
}

pub fn convert(entry: &Entry, files: &Files, fidelity: Fidelity) -> Result<Converted, String> {
    let mut converter = Converter { files, fidelity, result: Converted::default() };
    let mut op = converter.declare(entry)?;
    let mut kept =
        vec!["op", "args", "output", "optional", "intermediate", "backward", "kernel.func", "infer_meta.func"];
    kept.extend(converter.read_aliases(entry, &mut op)?);
    match entry.get("invoke") {
        Some(call) => {
            let rule =
                converter.call(call, &|name| op.args.iter().find(|arg| arg.name == name).map(|arg| arg.name.clone()));
            op.keys.push(("invoke", rule.map_or_else(|| function(&op.name, "invoke"), |rule| scalar(&rule))));
            kept.push("invoke");
        }
        None if entry.has_kernel() => {
            // Without a shape rule, a result has the dtype that the tensors share.
            if entry.get("infer_meta.func") != Some("UnchangedInferMeta") || entry.get("backward").is_none() {
                op.keys.push(("infer_meta", format!("{}_meta", op.name)));
            }
            op.keys.push(("kernel", format!("{}_kernel", op.name)));
        }
        None => return Err("it has neither a `kernel` nor an `invoke`".to_owned()),
    }
    converter.drop_all_but(entry, &kept);
    converter.finish(op, entry.get("backward"), 1)?;
    Ok(converter.result)
}

impl Converter<'_> {
    fn declare(&mut self, entry: &Entry) -> Result<Draft, String> {
        let mut lost = Vec::new();
        let (mut args, mut outputs) =
            (signature::args(entry.require("args")?, &mut lost)?, signature::outputs(entry.require("output")?)?);
        self.result.notes.extend(lost.iter().map(|what| format!("dropped {what}")));
        self.result.dropped.extend(args.extract_if(.., |arg| arg.ty == PLACE).map(|_| format!("{PLACE} argument")));
        for param in args.iter_mut().chain(&mut outputs) {
            param.optional |= entry.names("optional").contains(&param.name.as_str());
            param.intermediate = entry.names("intermediate").contains(&param.name.as_str());
        }
        Ok(Draft { name: entry.name.clone(), args, outputs, keys: Vec::new() })
    }

    /// Reads the outputs that share an input's memory, and returns the keys that it had a use for.
    fn read_aliases(&mut self, entry: &Entry, op: &mut Draft) -> Result<Vec<&'static str>, String> {
        let (mut updates, mut kept) = (Vec::new(), vec!["view"]);
        // Of any other op, `inplace` asks for a second form, which we get by passing a tensor by value.
        if let Some(pairs) = entry.get("inplace").filter(|_| op.name.ends_with('_')) {
            updates = signature::pairs(pairs)?;
            kept.push("inplace");
        }
        match signature::pairs(entry.get("view").unwrap_or_default())?[..] {
            [(_, output)] if op.outputs.first().is_some_and(|first| first.name == output) => {
                op.keys.push(("view", "true".to_owned()));
            }
            // Paddle also writes running statistics through views.
            ref pairs => updates.extend(pairs),
        }
        let mut taken: Vec<String> = op.args.iter().map(|arg| arg.name.clone()).collect();
        let mut pairs = Vec::new();
        for output in &mut op.outputs {
            let input = updates.iter().find(|pair| pair.1 == output.name).map(|pair| pair.0);
            output.name = unused(&output.name, &mut taken);
            if let Some(arg) = op.args.iter().find(|arg| Some(arg.name.as_str()) == input) {
                output.optional |= arg.optional;
                pairs.push(format!("{}: {}", arg.name, output.name));
            }
        }
        op.keys.extend((!pairs.is_empty()).then(|| ("updates", format!("{{{}}}", pairs.join(", ")))));
        Ok(kept)
    }

    pub fn drop_all_but(&mut self, entry: &Entry, kept: &[&str]) {
        self.result.dropped.extend(entry.keys().filter(|key| !kept.contains(key)).map(|key| format!("`{key}`")));
    }

    /// Paddle's call of one of its ops, as a rule. `ours` gives our name for one of the caller's values.
    pub fn call(&mut self, text: &str, ours: &dyn Fn(&str) -> Option<String>) -> Option<String> {
        let translated = || {
            let (name, operands) = signature::call(text).ok().filter(|_| self.fidelity == Fidelity::Full)?;
            let params = signature::args(self.files.ops.get(name)?.get("args")?, &mut Vec::new()).ok()?;
            let operands = signature::items(operands).into_iter().zip(params).filter(|(_, param)| param.ty != PLACE);
            let operands = operands.map(|(operand, _)| match operand.split_once('.') {
                _ if matches!(operand, "true" | "false") => Some(operand.to_owned()),
                _ if let Ok(number) = operand.trim_end_matches('f').parse::<f64>() => Some(number.to_string()),
                Some((tensor, "dtype()")) => Some(ours(tensor)? + ".dtype"),
                _ => ours(operand),
            });
            Some((name, operands.collect::<Option<Vec<_>>>()?.join(", ")))
        };
        let Some((name, operands)) = translated() else {
            self.result.notes.push(format!("`{text}` is left to write in Rust"));
            return None;
        };
        self.result.callees.push(name.to_owned());
        Some(format!("{name}({operands})"))
    }

    /// Writes an op, and its gradients from this order on.
    pub fn finish(&mut self, mut op: Draft, backward: Option<&str>, order: usize) -> Result<(), String> {
        let is_invoke = op.keys.iter().any(|key| key.0 == "invoke");
        let helper = backward.map(|name| self.gradient(&mut op, name, order)).transpose()?.flatten();
        let listed = |params: &[Param], test: &dyn Fn(&Param) -> bool| {
            params.iter().filter(|param| test(param)).map(|param| param.name.clone()).collect::<Vec<_>>()
        };
        // Paddle's files give no dtypes. Only a tensor that takes a gradient is sure to be a float.
        let any_dtype = listed(&op.args, &|arg| arg.is_tensor() && !arg.differentiable);
        let cut_off = [any_dtype.clone(), listed(&op.outputs, &|it| !it.differentiable && !it.intermediate)].concat();
        op.outputs.sort_by_key(|output| output.intermediate);
        let mut keys = vec![
            ("op", op.name.clone()),
            ("args", arguments(&op.args)),
            ("output", op.outputs.iter().map(Param::as_output).collect::<Vec<_>>().join(", ")),
            ("intermediate", listed(&op.outputs, &|output| output.intermediate).join(", ")),
            ("any_text", listed(&op.args, &|arg| arg.ty == "str").join(", ")),
            ("any_dtype", any_dtype.join(", ")),
            ("non_differentiable", if backward.is_some() { cut_off.join(", ") } else { String::new() }),
        ];
        keys.extend(op.keys);
        keys.push(("backward", backward.unwrap_or(if is_invoke { "" } else { "none" }).to_owned()));
        write_entry(&mut self.result.ops, &keys);
        self.result.names.push(op.name);
        helper.map_or(Ok(()), |(helper, next)| self.finish(helper, Some(&next), order + 1))
    }
}

/// A name that is not yet taken, and now is.
pub fn unused(name: &str, taken: &mut Vec<String>) -> String {
    let mut name = name.to_owned();
    while taken.contains(&name) {
        name += "_out";
    }
    taken.push(name.clone());
    name
}

pub fn arguments(args: &[Param]) -> String {
    scalar(&format!("({})", args.iter().map(Param::to_string).collect::<Vec<_>>().join(", ")))
}

pub fn function(name: &str, role: &str) -> String {
    format!("{{func: {name}_{role}}}")
}

/// In quotes, if YAML could take any of it for its own syntax.
pub fn scalar(text: &str) -> String {
    let is_plain = !text.contains(": ") && !text.contains(|it: char| it == '#' || it.is_control());
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// Leaves out the keys that have no value. A value that starts on its own line brings its indentation.
pub fn write_entry(file: &mut String, keys: &[(&str, String)]) {
    file.push('\n');
    for (at, (key, value)) in keys.iter().filter(|(_, value)| !value.is_empty()).enumerate() {
        let (dash, gap) = (if at == 0 { '-' } else { ' ' }, if value.starts_with('\n') { "" } else { " " });
        let _ = writeln!(file, "{dash} {key}:{gap}{value}");
    }
}

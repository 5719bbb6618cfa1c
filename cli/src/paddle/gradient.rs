//! Paddle's backward entries as ours.
//!
//! Paddle lets a gradient have a gradient. Here its kernel becomes a private op, which the composite rule calls and
//! which has a backward entry of its own.

use std::collections::HashMap;

use super::op::{Converter, Draft, Fidelity, arguments, function, unused, write_entry};
use super::read::Entry;
use super::signature::{self, PLACE, Param};

/// Paddle goes to the third. The limit ends a chain that loops.
const MAX_ORDER: usize = 8;

/// A backward entry, in the names of our op.
struct Gradient<'a> {
    entry: &'a Entry,
    /// By Paddle's name in this entry.
    values: HashMap<String, Param>,
    args: Vec<Param>,
    /// The arguments whose gradients it gives.
    targets: Vec<Param>,
    unread: Vec<String>,
}

impl<'a> Converter<'a> {
    /// Writes the entry, and marks what takes a gradient. A chain goes on with a private op and the name of its entry.
    pub fn gradient(&mut self, op: &mut Draft, name: &str, order: usize) -> Result<Option<(Draft, String)>, String> {
        let mut keys = vec![("backward_op", name.to_owned()), ("forward", op.name.clone())];
        let read = self.files.gradients.get(name).ok_or_else(|| "there is no such entry".to_owned());
        let gradient = match read.and_then(|entry| self.read(op, entry)) {
            Ok(gradient) => gradient,
            Err(cause) => {
                self.result.notes.push(format!("`{name}` is taken to give every gradient, since {cause}"));
                op.args.iter_mut().chain(&mut op.outputs).for_each(|param| param.differentiable = param.is_tensor());
                keys.push(("kernel", format!("{name}_kernel")));
                write_entry(&mut self.result.backward, &keys);
                return Ok(None);
            }
        };
        let is_among = |params: &[Param], name: &str| params.iter().any(|param| param.name == name);
        op.args.iter_mut().for_each(|arg| arg.differentiable = is_among(&gradient.targets, &arg.name));
        for output in &mut op.outputs {
            output.differentiable = is_among(&gradient.args, &format!("{}_grad", output.name));
            output.intermediate &= !output.differentiable;
        }

        let entry = gradient.entry;
        let mut kept = vec!["backward_op", "forward", "args", "output", "optional", "no_need_buffer", "kernel.func"];
        let (mut helper, mut rule) = (None, None);
        if let Some(call) = entry.get("invoke") {
            let call = self.call(call, &|name| gradient.values.get(name).map(|param| param.name.clone()));
            rule = call.map(|call| gradient.rule(&call));
            kept.push("invoke");
        } else if let Some(next) = entry.get("backward") {
            if self.fidelity == Fidelity::Full && order < MAX_ORDER {
                helper = Some((gradient.as_op(), next.to_owned()));
                rule = Some(gradient.rule(&gradient.call()));
            } else {
                self.result.notes.push(format!("dropped `{next}` and any gradients of that"));
            }
            kept.push("backward");
        }
        if let Some(rule) = rule {
            keys.push(("composite", rule));
        } else {
            let has_composite = entry.get("composite").is_some() || !entry.has_kernel();
            keys.extend([("args", arguments(&gradient.args)), ("no_need_buffer", gradient.unread.join(", "))]);
            keys.extend(entry.has_kernel().then(|| ("kernel", format!("{name}_kernel"))));
            keys.extend(has_composite.then(|| ("composite", function(name, "composite"))));
            kept.push("composite");
        }
        self.drop_all_but(entry, &kept);
        write_entry(&mut self.result.backward, &keys);
        Ok(helper)
    }

    fn read(&mut self, op: &Draft, entry: &'a Entry) -> Result<Gradient<'a>, String> {
        let values = values(op, entry.require("forward")?)?;
        let mut args = Vec::new();
        for arg in signature::args(entry.require("args")?, &mut Vec::new())? {
            match values.get(&arg.name) {
                Some(ours) => args.push(Param { default: None, ..ours.clone() }),
                None if arg.is_tensor() => return Err(format!("its `{}` is nothing of `{}`", arg.name, op.name)),
                None => {
                    self.result.notes.push(format!("dropped `{}` from `{}`: the op has none", arg.name, entry.name))
                }
            }
        }
        let target = |output: &Param| {
            let ours = output.name.strip_suffix("_grad").and_then(|stem| values.get(stem));
            let ours = ours.filter(|ours| ours.is_tensor() && op.args.iter().any(|arg| arg.name == ours.name));
            ours.cloned().ok_or_else(|| format!("its `{}` is the gradient of no argument", output.name))
        };
        let targets = signature::outputs(entry.require("output")?)?.iter().map(target).collect::<Result<_, _>>()?;
        let is_forward = |name: &String| op.args.iter().chain(&op.outputs).any(|param| param.name == *name);
        let is_given = |name: &String| args.iter().any(|arg| arg.name == *name);
        let unread = entry.names("no_need_buffer").into_iter().filter_map(|name| Some(values.get(name)?.name.clone()));
        let unread = unread.filter(|name| is_forward(name) && is_given(name)).collect();
        Ok(Gradient { entry, values, args, targets, unread })
    }
}

/// What each name in a backward entry stands for. Its `forward` may rename the op's values, but keeps their order.
fn values(op: &Draft, forward: &str) -> Result<HashMap<String, Param>, String> {
    let (head, outputs) = forward.split_once("->").ok_or("its `forward` has no outputs")?;
    let args = signature::args(&head[head.find('(').unwrap_or(0)..], &mut Vec::new())?;
    let mut values: HashMap<_, _> = op.args.iter().map(|arg| (arg.name.clone(), arg.clone())).collect();
    for of_tensors in [false, true] {
        let [theirs, ours] = [&args, &op.args]
            .map(|all| Vec::from_iter(all.iter().filter(|arg| arg.is_tensor() == of_tensors && arg.ty != PLACE)));
        if theirs.len() == ours.len() {
            let is_renamed = |theirs: &Param| of_tensors || op.args.iter().all(|arg| arg.name != theirs.name);
            let pairs = theirs.into_iter().zip(ours).filter(|(theirs, _)| is_renamed(theirs));
            values.extend(pairs.map(|(theirs, ours)| (theirs.name.clone(), ours.clone())));
        }
    }
    for (theirs, ours) in signature::outputs(outputs)?.into_iter().zip(&op.outputs) {
        values.insert(format!("{}_grad", theirs.name), Param { name: format!("{}_grad", ours.name), ..ours.clone() });
        values.insert(theirs.name, ours.clone());
    }
    Ok(values)
}

impl Gradient<'_> {
    /// The private op. It says `grad_x` for `x_grad`, since that name will be the gradient of its own `x`.
    fn as_op(&self) -> Draft {
        let (name, mut taken) = (self.entry.name.clone(), Vec::new());
        let mut renamed = |param: &Param, name: &str| {
            let name = name.strip_suffix("_grad").map_or_else(|| name.to_owned(), |stem| format!("grad_{stem}"));
            Param { name: unused(&name, &mut taken), intermediate: false, ..param.clone() }
        };
        let args = self.args.iter().map(|arg| renamed(arg, &arg.name)).collect();
        let outputs = self.targets.iter().map(|target| renamed(target, &format!("{}_grad", target.name))).collect();
        let body = match self.entry.has_kernel() {
            true => ("kernel", format!("{name}_kernel")),
            false => ("invoke", function(&name, "composite")),
        };
        Draft { name, args, outputs, keys: vec![("private", "true".to_owned()), body] }
    }

    /// A call of the private op, which keeps no tensor that was under `no_need_buffer`.
    fn call(&self) -> String {
        let operand = |arg @ Param { name, .. }: &Param| match self.unread.contains(name) {
            true if arg.optional => format!("if {name}.is_some() {{ {} }} else {{ None }}", zeros_like(arg)),
            true => zeros_like(arg),
            false => name.clone(),
        };
        format!("{}({})", self.entry.name, self.args.iter().map(operand).collect::<Vec<_>>().join(", "))
    }

    /// The value of `composite`, from a call that gives every gradient.
    fn rule(&self, call: &str) -> String {
        let names: Vec<_> = self.targets.iter().map(|target| format!("{}_grad", target.name)).collect();
        let pattern = match &self.targets[..] {
            [only] if !only.optional => return format!("\n    {}: {call}", names[0]),
            [_] => names.concat(),
            _ => format!("({})", names.join(", ")),
        };
        let optional = self.targets.iter().zip(&names).filter(|(target, _)| target.optional);
        let unwrapped =
            optional.map(|(target, name)| format!("\n    let {name} = {name}.unwrap_or({});", zeros_like(target)));
        format!("|\n    let {pattern} = {call};{}", unwrapped.collect::<String>())
    }
}

/// A rule for zeros of the same shape, which take no memory and read no data. Paddle's ops hide ours of one name.
fn zeros_like(Param { name, ty, .. }: &Param) -> String {
    let single = |name: &str| format!("opforge::expand(opforge::zeros([], {name}.dtype), {name}.shape)");
    if *ty == "Tensor[]" { format!("{name}.map(|item| {})", single("item")) } else { single(name) }
}

//! An op's signature, from `args`, `output` and the keys that say more about them.

use std::collections::HashMap;

use super::names;
use crate::diagnostic::{Code, Report, all};
use crate::limits;
use crate::model::{Arg, DType, DTypeClasses, Literal, Output, OutputDType, Placement, Signature, TensorRole, Type};
use crate::parse::signature::{self, Param};
use crate::parse::{Entry, Field};
use crate::source::{Name, Span};

/// An op with a valid signature. `Arg::differentiable` does not yet know whether the op has a gradient.
pub struct Declared<'a> {
    pub entry: &'a Entry<'a>,
    pub signature: Signature,
    pub dtypes: DTypeClasses,
    pub arg_spans: Vec<Span>,
    pub output_spans: Vec<Span>,
    /// Where each axis is first named.
    pub axis_spans: Vec<Span>,
}

const ROLES: [(&str, TensorRole); 4] = [
    ("index", TensorRole::Index),
    ("mask", TensorRole::Mask),
    ("mixed", TensorRole::Mixed),
    ("any_dtype", TensorRole::Any),
];
const PLACEMENTS: [(&str, Placement); 2] = [("per_row", Placement::Row), ("per_column", Placement::Column)];

pub fn declare<'a>(entry: &'a Entry<'a>) -> Option<Declared<'a>> {
    let (report, fields) = (entry.report, &entry.fields);
    names::identifier(&entry.name, report);
    let args = match fields.get("args") {
        Some(field) => field.text("arguments in brackets").and_then(|text| signature::args(text, report)),
        None => entry.missing(Code::MissingKey, "`args`", "add them, as in `args: (Tensor x)`"),
    };
    let outputs = match fields.get("output") {
        Some(field) => outputs(field, report),
        None => {
            let name = Name { text: "out".to_owned(), span: entry.name.span };
            Some(vec![Param { span: name.span, name, ty: Type::Tensor, optional: false, default: None }])
        }
    };
    let (args, outputs) = (args?, outputs?);
    distinct_names(outputs.iter().chain(&args), entry)?;

    let mut op = Declared {
        entry,
        dtypes: DTypeClasses::FLOAT,
        arg_spans: args.iter().map(|arg| arg.name.span).collect(),
        output_spans: outputs.iter().map(|output| output.name.span).collect(),
        axis_spans: Vec::new(),
        signature: Signature {
            axes: None,
            args: args.into_iter().map(Param::into_arg).collect(),
            outputs: outputs.into_iter().map(Param::into_output).collect(),
        },
    };
    report.unless_errors(|| {
        op.read_dtypes();
        op.read_optional();
        op.read_exclusive(&ROLES, |arg, role| arg.role = role);
        op.read_exclusive(&PLACEMENTS, |arg, placement| arg.placement = placement);
        op.read_axes();
        op.read_differentiable();
        op.read_choices();
        op.read_intermediates();
        op.read_output_dtypes();
        op.read_updates();
        Some(())
    })?;
    Some(op)
}

/// The value of `output`: one text, or a YAML list of them.
pub fn outputs(field: &Field, report: &Report) -> Option<Vec<Param>> {
    let parse = |item: &Field| signature::outputs(item.text("outputs such as `Tensor(out)`")?, report);
    let outputs = all(field.items().iter().map(parse))?.concat();
    if outputs.is_empty() || outputs.len() > limits::LIST_ITEMS {
        return field.error(Code::Limit, format_args!("an op has from 1 to {} outputs", limits::LIST_ITEMS)).fail();
    }
    Some(outputs)
}

pub fn distinct_names<'p>(params: impl Iterator<Item = &'p Param>, entry: &Entry) -> Option<()> {
    let mut seen = HashMap::new();
    let check = |Param { name, .. }: &'p Param| {
        names::identifier(name, entry.report)?;
        let Some(first) = seen.insert(&name.text, name.span) else { return Some(()) };
        let label =
            if first == entry.name.span { "this op's output is called `out` by default" } else { "also declared here" };
        let draft = entry.report.add(Code::DuplicateName, name.span, format_args!("`{name}` is declared twice"));
        draft.also(first, label).help("rename one of them").fail()
    };
    all(params.map(check)).map(drop)
}

impl Declared<'_> {
    /// The argument that `key` names, which must have a type for which `suits` holds.
    pub fn find_arg(&self, key: &str, name: &Name, suits: fn(Type) -> bool, wanted: &str) -> Option<usize> {
        let (report, args) = (self.entry.report, &self.signature.args);
        let Some(index) = args.iter().position(|arg| arg.name == name.text) else {
            let message = format!("`{}` has no argument `{name}`", self.entry.name);
            let mut draft = report.add(Code::UnknownArgument, name.span, message);
            if key == "mask" && name.text.contains(['<', '>', '=']) {
                draft = draft.help("`mask` lists the bool tensors; a condition goes under `visible`");
            }
            return draft.suggest(&name.text, args.iter().filter(|arg| suits(arg.ty)).map(|arg| &arg.name)).fail();
        };
        if suits(args[index].ty) {
            return Some(index);
        }
        report
            .add(Code::BadDeclaration, name.span, format_args!("`{key}` takes {wanted}"))
            .also(self.arg_spans[index], format_args!("`{name}` is `{}`", args[index].ty.name()))
            .fail()
    }

    fn output_named(&mut self, name: &Name) -> Option<&mut Output> {
        self.signature.outputs.iter_mut().find(|output| output.name == name.text)
    }

    pub fn find_output(&self, name: &Name) -> Option<usize> {
        let names = || self.signature.outputs.iter().map(|output| &output.name);
        names().position(|each| *each == name.text).or_else(|| {
            let message = format!("`{}` has no output `{name}`", self.entry.name);
            self.entry.report.add(Code::UnknownArgument, name.span, message).suggest(&name.text, names()).fail()
        })
    }

    pub fn may_be_float(&self, arg: &Arg) -> bool {
        arg.ty.is_tensor()
            && match arg.role {
                TensorRole::Shared => self.dtypes.float,
                TensorRole::Mixed | TensorRole::Any => true,
                TensorRole::Index | TensorRole::Mask => false,
            }
    }

    pub fn output_may_be_float(&self, output: &Output) -> bool {
        match output.dtype {
            OutputDType::Shared => self.dtypes.float,
            OutputDType::Compute => true,
            OutputDType::Fixed(dtype) => dtype.is_float(),
            OutputDType::Arg(index) => {
                self.signature.args[index].ty == Type::DType || self.may_be_float(&self.signature.args[index])
            }
        }
    }

    fn read_dtypes(&mut self) {
        let Some((field, classes)) = self.entry.fields.get("dtypes").and_then(|field| Some((field, field.names()?)))
        else {
            return;
        };
        let has = |class: &str| classes.iter().any(|name| name.text == class);
        self.dtypes =
            DTypeClasses { float: has("float"), int: has("int"), bool: has("bool"), bool_as_int: has("bool_as_int") };
        let known = ["float", "int", "bool", "bool_as_int"];
        if classes.is_empty() {
            field.error(Code::BadDeclaration, "`dtypes` is empty").suggest("", known);
        }
        if let Some(name) = classes.iter().find(|name| !known.contains(&name.text.as_str())) {
            let message = format!("`{name}` is not a class of dtypes");
            self.entry.report.add(Code::BadDeclaration, name.span, message).suggest(&name.text, known);
        } else if self.dtypes.bool_as_int && (self.dtypes.bool || !self.dtypes.int) {
            let draft = field.error(Code::BadDeclaration, "`bool_as_int` goes with `int`, and in place of `bool`");
            draft.help("write `dtypes: float, int, bool_as_int`, with or without `float`");
        }
    }

    fn read_optional(&mut self) {
        for name in self.entry.fields.names("optional") {
            if let Some(output) = self.output_named(&name) {
                output.optional = true;
            } else if let Some(index) = self.find_arg("optional", &name, |_| true, "") {
                self.signature.args[index].optional = true;
                if self.signature.args[index].default.is_some() {
                    self.entry
                        .report
                        .add(Code::BadDefault, name.span, format_args!("`{name}` is optional and has a default"))
                        .also(self.arg_spans[index], "declared here")
                        .help("an optional argument is absent by default: keep one of the two");
                }
            }
        }
    }

    /// Reads keys that list tensors, of which each tensor may be under only one.
    fn read_exclusive<T: Copy>(&mut self, keys: &[(&str, T)], set: fn(&mut Arg, T)) {
        let mut listed = HashMap::new();
        for &(key, value) in keys {
            for name in self.entry.fields.names(key) {
                let Some(index) = self.find_arg(key, &name, Type::is_tensor, "tensors") else { continue };
                set(&mut self.signature.args[index], value);
                if let Some((other, span)) = listed.insert(index, (key, name.span)).filter(|&(other, _)| other != key) {
                    let message = format!("`{name}` cannot be under both `{other}` and `{key}`");
                    self.entry
                        .report
                        .add(Code::BadDeclaration, name.span, message)
                        .also(span, "also listed here")
                        .help("keep one");
                }
            }
        }
    }

    fn read_differentiable(&mut self) {
        for index in 0..self.signature.args.len() {
            self.signature.args[index].differentiable = self.may_be_float(&self.signature.args[index]);
        }
        for name in self.entry.fields.names("non_differentiable") {
            if let Some(output) = self.output_named(&name) {
                output.detached = true;
            } else if let Some(index) = self.find_arg("non_differentiable", &name, Type::is_tensor, "tensors") {
                self.signature.args[index].differentiable = false;
            }
        }
    }

    fn read_choices(&mut self) {
        let (report, fields) = (self.entry.report, &self.entry.fields);
        let listed = report.unless_errors(|| {
            for pair in fields.pairs("choices") {
                let index = self.find_arg("choices", &pair.key, |ty| ty == Type::Str, "`str` arguments");
                let (Some(index), Some(choices)) = (index, pair.names()) else { continue };
                if choices.len() > limits::LIST_ITEMS {
                    return pair.error(Code::Limit, format_args!("more than {} choices", limits::LIST_ITEMS)).fail();
                }
                names::choices(&choices, report);
                let arg = &mut self.signature.args[index];
                arg.choices = choices.into_iter().map(|choice| choice.text).collect();
                if let Some(Literal::Str(default)) = &arg.default
                    && !arg.choices.contains(default)
                {
                    let message = format!("the default \"{}\" is not one of the choices", default.escape_debug());
                    let draft = report.add(Code::BadDefault, self.arg_spans[index], message);
                    draft.also(pair.node.span, "the choices").suggest(default, &arg.choices);
                }
            }
            Some(())
        });
        let free = fields.names("any_text");
        for name in &free {
            let index = self.find_arg("any_text", name, |ty| ty == Type::Str, "`str` arguments");
            if index.is_some_and(|index| !self.signature.args[index].choices.is_empty()) {
                let message = format!("`{name}` cannot be under both `choices` and `any_text`");
                report.add(Code::BadDeclaration, name.span, message).help("keep one");
            }
        }
        for (Arg { name, ty, choices, .. }, &span) in self.signature.args.iter().zip(&self.arg_spans) {
            if listed.is_some() && *ty == Type::Str && choices.is_empty() && free.iter().all(|it| it.text != *name) {
                let draft =
                    report.add(Code::MissingKey, span, format_args!("the `str` argument `{name}` has no choices"));
                draft.help(format_args!(
                    "list its values, as in `choices: {{{name}: [first, second]}}`, or write `any_text: {name}`"
                ));
            }
        }
    }

    fn read_intermediates(&mut self) {
        for name in self.entry.fields.names("intermediate") {
            if let Some(index) = self.find_output(&name) {
                let output = &mut self.signature.outputs[index];
                (output.intermediate, output.dtype) = (true, OutputDType::Compute);
            }
        }
        let outputs = &self.signature.outputs;
        let misplaced = |at: usize| {
            outputs[at].intermediate && (at == 0 || outputs.get(at + 1).is_some_and(|next| !next.intermediate))
        };
        if let Some(at) = (0..outputs.len()).find(|&at| misplaced(at)) {
            let message = "an intermediate must follow all the visible outputs";
            let draft = self.entry.report.add(Code::BadDeclaration, self.output_spans[at], message);
            draft.help("list at least one visible output first");
        }
    }

    fn read_output_dtypes(&mut self) {
        for pair in self.entry.fields.pairs("output_dtype") {
            if let (Some(index), Some(dtype)) =
                (self.find_output(&pair.key), pair.name().and_then(|name| self.output_dtype(&name)))
            {
                self.signature.outputs[index].dtype = dtype;
            }
        }
    }

    fn output_dtype(&self, name: &Name) -> Option<OutputDType> {
        let (report, args) = (self.entry.report, &self.signature.args);
        let suits: fn(Type) -> bool = |ty| matches!(ty, Type::Tensor | Type::DType);
        if args.iter().any(|arg| arg.name == name.text) {
            let index = self.find_arg("output_dtype", name, suits, "a dtype, or a `Tensor` or `DataType` argument")?;
            if args[index].optional {
                let draft =
                    report.add(Code::BadDeclaration, name.span, "an output's dtype cannot come from an optional");
                return draft
                    .also(self.arg_spans[index], "this may be absent")
                    .help("give it a default instead")
                    .fail();
            }
            return Some(OutputDType::Arg(index));
        }
        let fixed = DType::from_name(&name.text).map(OutputDType::Fixed);
        fixed.or((name.text == "compute").then_some(OutputDType::Compute)).or_else(|| {
            let args = args.iter().filter(|arg| suits(arg.ty)).map(|arg| arg.name.as_str());
            let candidates = args.chain(DType::ALL.map(DType::name)).chain(["compute"]);
            report
                .add(Code::BadDeclaration, name.span, format_args!("unknown dtype `{name}`"))
                .suggest(&name.text, candidates)
                .fail()
        })
    }
}

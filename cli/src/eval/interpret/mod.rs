//! A user's ops, made ready to call without compiling them.
//!
//! Each gets the descriptor that the generator would emit, with closures that walk its definition. So the runtime
//! checks, records and differentiates a call as it does any other. Descriptors are static, and so are never freed.

mod formula;
mod rule;
mod signature;

use std::collections::HashMap;
use std::sync::OnceLock;

use opforge::__private::{self as def, Function, OpDef, Value, glue};
use opforge::dynamic::OpTable;
use opforge::{Error, ErrorKind};
use opforge_codegen::derive::Analysis;
use opforge_codegen::model::{Backward, Body, Composite, Fused, Library, Op};

/// A library, with a descriptor for each of its ops.
pub struct Interpreted {
    library: &'static Library,
    uses: HashMap<&'static str, &'static Self>,
    /// Set last, since its rules call each other.
    ops: OnceLock<&'static [&'static OpDef]>,
}

pub fn table(library: Library) -> OpTable {
    glue::table(Interpreted::new(leak(library)).ops())
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn leak_all<T>(items: impl IntoIterator<Item = T>) -> &'static [T] {
    Vec::from_iter(items).leak()
}

/// Stands in for a Rust function.
fn missing<R>(function: &'static str) -> Function<R> {
    leak(move |_: &def::Context, _: &def::Frame| {
        let message = format!("`{function}` is a Rust function, and `eval` runs only formulas and rules");
        Err(Error::new(ErrorKind::Argument, message))
    })
}

impl Interpreted {
    fn new(library: &'static Library) -> &'static Self {
        let uses = library.uses.iter().map(|(path, library)| (path.as_str(), Self::new(library))).collect();
        let this = leak(Self { library, uses, ops: OnceLock::new() });
        this.ops.get_or_init(|| leak_all(library.ops.iter().map(|op| leak(this.describe(op)))));
        this
    }

    fn ops(&self) -> &'static [&'static OpDef] {
        self.ops.get().expect("nothing is called before all are described")
    }

    fn describe(&'static self, op: &'static Op) -> OpDef {
        let analysis = Analysis::new(op);
        let own = op.requirements.iter().map(|it| def::Requirement {
            holds: self.rule(&it.condition),
            message: &it.message,
            of_attributes: it.is_of_attributes(&op.signature),
        });
        OpDef {
            name: &op.name,
            args: leak_all(op.signature.args.iter().map(signature::arg)),
            outputs: leak_all((0..op.signature.outputs.len()).map(|output| self.output(op, output))),
            dtypes: signature::dtypes(op.dtypes),
            requirements: leak_all(own.chain(formula::inherited_requirements(op))),
            body: match &op.body {
                Body::Formula(formula) => self.formula(&analysis, formula),
                Body::Invoke(rule) => def::Body::Invoke(self.computing_rule(op, rule)),
                Body::Kernel { function, .. } | Body::InvokeFunction(function) => def::Body::Invoke(missing(function)),
            },
            gradient: self.gradient(&analysis),
            random: op.random,
            may_draw: op.may_draw,
            detaches: op.detaches,
            cost: def::Cost::Memory,
            private: op.private,
            examples: &[],
        }
    }

    fn gradient(&'static self, analysis: &Analysis<'static>) -> Option<def::Gradient> {
        let op = analysis.op;
        let written = match &op.backward {
            Backward::None | Backward::Through => return None,
            Backward::Auto => None,
            Backward::Written(gradient) => Some(gradient),
        };
        let composite = match written.map(|gradient| &gradient.composite) {
            Some(Composite::Rules { gradients, .. }) => {
                Some(def::Composite::Rules(leak_all(gradients.iter().map(|rule| self.computing_rule(op, rule)))))
            }
            Some(Composite::Function(it)) => Some(def::Composite::Function(missing(&it.function))),
            _ => formula::composite(analysis),
        };
        let fused: Option<Function<Vec<Value>>> = match written.and_then(|gradient| gradient.fused.as_ref()) {
            Some(Fused::Kernel(kernel)) => composite.is_none().then(|| missing(&kernel.function)),
            _ => formula::gradient(analysis),
        };
        let retention = |(place, arg)| def::Retention {
            arg,
            reads: leak_all(analysis.retained(place).into_iter().map(signature::slot)),
        };
        Some(def::Gradient {
            name: written.map_or_else(|| &*format!("{}_grad", op.name).leak(), |gradient| &gradient.name),
            inputs: leak_all(op.signature.differentiable_args().enumerate().map(retention)),
            exact: written.is_none_or(|gradient| gradient.inexact.is_none()),
            fused: fused.map(|run| def::Fused::Kernel { run, cuda: Some(run) }),
            composite,
        })
    }
}

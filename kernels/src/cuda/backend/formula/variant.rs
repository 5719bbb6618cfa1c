//! All that a formula's kernel is compiled for. Shapes, strides, constants and attributes are left to the launch.

use std::sync::LazyLock;

use serde::Serialize;
use tera::{Context, Tera};

/// What `kernel.cu.tera` is filled in from.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(in crate::cuda) struct Variant {
    pub(super) compute: &'static str,
    /// Whether positions need 64 bits.
    pub(super) wide: bool,
    /// How many axes the rows may have, and how many the columns.
    pub(super) dims: usize,
    /// The elements in a chunk.
    pub(super) width: usize,
    /// The C type of each.
    pub(super) operands: Vec<&'static str>,
    /// At least one, since C has no empty arrays. So too `row_values`.
    pub(super) scalars: usize,
    pub(super) row_values: usize,
    pub(super) steps: Vec<Step>,
}

/// A stage, with only the writes that this kernel is to make.
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Step {
    /// The number of the generated function, which is called if it has any results.
    pub(super) stage: usize,
    pub(super) results: usize,
    pub(super) per_row: bool,
    /// How many steps before it reduce.
    pub(super) phase: usize,
    pub(super) reads: Vec<Source>,
    pub(super) writes: Vec<Transfer>,
    pub(super) totals: Vec<Total>,
}

/// A row value, or else an operand and the function that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", content = "at", rename_all = "lowercase")]
pub(super) enum Source {
    Row(usize),
    Load(usize),
    Positions(usize),
    Draws(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Transfer {
    pub(super) from: Item,
    pub(super) to: Target,
}

/// An item of one of the arrays of a generated function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", content = "at", rename_all = "lowercase")]
pub(super) enum Item {
    Reads(usize),
    Results(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", content = "at", rename_all = "lowercase")]
pub(super) enum Target {
    Store(usize),
    Row(usize),
    Reduce(Total),
    Index,
    Division,
}

/// A reduction into a row value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Total {
    pub(super) op: &'static str,
    pub(super) value: usize,
}

impl Variant {
    /// The whole kernel, around the generated functions of a program's stages.
    pub(super) fn source(&self, stages: &str) -> String {
        static TEMPLATES: LazyLock<Tera> = LazyLock::new(|| {
            let mut templates = Tera::new();
            templates.add_raw_template("kernel.cu", include_str!("kernel.cu.tera")).expect("the template is valid");
            templates
        });
        let mut context = Context::new();
        context.insert("prelude", include_str!("../../prelude.cuh"));
        context.insert("skeleton", include_str!("skeleton.cuh"));
        context.insert("stages", stages);
        context.insert("variant", self);
        TEMPLATES.render("kernel.cu", &context).expect("the template reads only a variant's fields")
    }
}

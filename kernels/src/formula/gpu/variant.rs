//! All that a formula's kernel is compiled for. Shapes, strides, constants and attributes are left to the launch.

use std::sync::LazyLock;

use serde::Serialize;
use tera::{Context, Tera};

use crate::formula::Reduction;

/// What `kernel.cu.tera` is filled in from.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Variant {
    pub(super) compute: &'static str,
    /// Whether positions need 64 bits.
    pub(super) wide: bool,
    /// How many axes the rows may have, and how many the columns.
    pub(super) dims: usize,
    /// The elements in a chunk.
    pub(super) width: usize,
    /// The C type of each.
    pub(super) operands: Vec<&'static str>,
    /// At least one, since C has no empty arrays.
    pub(super) scalars: usize,
    /// The C type of each.
    pub(super) row_values: Vec<&'static str>,
    pub(super) sections: Vec<Section>,
}

/// A stage, with only the writes that this kernel is to make.
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Section {
    /// The number of the generated function, which is called if it has any results.
    pub(crate) stage: usize,
    /// The C type of each.
    pub(crate) results: Vec<&'static str>,
    pub(crate) per_row: bool,
    /// How many sections before it reduce.
    pub(crate) phase: usize,
    pub(crate) reads: Vec<Source>,
    pub(crate) read_types: Vec<&'static str>,
    pub(crate) writes: Vec<Transfer>,
    pub(crate) totals: Vec<Total>,
}

/// A row value, or else an operand and the function that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", content = "at", rename_all = "lowercase")]
pub(crate) enum Source {
    Row(usize),
    Load(usize),
    Positions(usize),
    Draws(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Transfer {
    pub(crate) from: Item,
    pub(crate) to: Target,
    pub(crate) ty: &'static str,
}

/// A parameter of a generated function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", content = "at", rename_all = "lowercase")]
pub(crate) enum Item {
    Read(usize),
    Result(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", content = "at", rename_all = "lowercase")]
pub(crate) enum Target {
    Store { operand: usize, op: &'static str },
    Row(usize),
    Reduce(Total),
    Index,
    Division,
}

/// A reduction into a row value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Total {
    pub(crate) op: &'static str,
    pub(crate) value: usize,
}

impl Target {
    pub(crate) fn store(operand: usize, combine: Option<Reduction>) -> Self {
        Self::Store { operand, op: combine.map_or("Replace", super::traversal::operator) }
    }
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
        context.insert("prelude", crate::cuda::PRELUDE);
        context.insert("skeleton", include_str!("skeleton.cuh"));
        context.insert("stages", stages);
        context.insert("variant", self);
        TEMPLATES.render("kernel.cu", &context).expect("the template reads only a variant's fields")
    }
}

//! The keys that entries may have.

pub const OP: &[&str] = &[
    "op",
    "doc",
    "args",
    "output",
    "optional",
    "intermediate",
    "formula",
    "kernel",
    "cuda",
    "invoke",
    "infer_meta",
    "backward",
    "dtypes",
    "index",
    "mask",
    "mixed",
    "any_dtype",
    "per_row",
    "per_column",
    "non_differentiable",
    "output_dtype",
    "choices",
    "any_text",
    "updates",
    "initial",
    "reduce",
    "axes",
    "sizes",
    "visible",
    "require",
    "view",
    "cost",
    "random",
    "private",
    "part_of",
    "method",
    "examples",
];

pub const BACKWARD: &[&str] = &[
    "backward_op",
    "forward",
    "doc",
    "args",
    "output",
    "formula",
    "kernel",
    "cuda",
    "composite",
    "no_need_buffer",
    "inexact",
    "optional",
    "reads",
];

pub const REDUCE: &[&str] = &["over", "except", "last", "keepdim", "nonempty"];
pub const REQUIRE: &[&str] = &["that", "else"];
pub const FUNCTION: &[&str] = &["func"];

/// Keys of PaddlePaddle's files that mean nothing here, and why.
pub const PADDLE: &[(&str, &str)] = &[
    ("spmd_rule", "tensors are not sharded"),
    ("local_shape", "tensors are not sharded"),
    ("interfaces", "there is no graph IR"),
    ("traits", "there is no graph IR"),
    ("inplace", "an input passed by value is reused by itself, and state is declared under `updates`"),
    ("data_transform", "arguments are never converted"),
    ("support_tensor", "an attribute is never a tensor"),
    ("param", "a function takes all of the entry's arguments"),
    ("data_type", "dtypes are declared with `dtypes` and `output_dtype`"),
    ("backend", "an op runs on the device of its arguments"),
    ("layout", "tensors are strided"),
    ("infer_meta", "a gradient has the shape of its input"),
    ("backward", "higher derivatives come from the composite rule"),
    ("invoke", "a gradient made of other ops is written under `composite`"),
];

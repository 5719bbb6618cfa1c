//! Tests of the front end as a whole.

mod accepted;
mod composite_rules;
mod derivatives;
mod golden;
mod gradients;
mod hints;
mod limits;
mod manual;
mod mutations;
mod plain_yaml;
mod rejected;
mod saved_files;

use crate::model::Library;
use crate::{Definitions, Source, Standard};

/// A few standard ops, as an outside crate sees them.
const STANDARD: &str = r#"
op add(Tensor x, Tensor y) -> Tensor(out)
op sub(Tensor x, Tensor y) -> Tensor(out)
op mul(Tensor x, Tensor y) -> Tensor(out)
op div(Tensor x, Tensor y) -> Tensor(out)
op neg(Tensor x) -> Tensor(out)
op abs(Tensor x) -> Tensor(out)
op sqrt(Tensor x) -> Tensor(out)
op gt(Tensor x, Tensor y) -> Tensor(out); bool out
op where(Tensor condition, Tensor x, Tensor y) -> Tensor(out)
op gelu(Tensor x, str approximate = "none") -> Tensor(out); choices approximate: none,tanh
op sum(Tensor x, int[] dim = {}, bool keepdim = false) -> Tensor(out)
op reshape(Tensor x, int[] shape) -> Tensor(out)
op zeros(int[] shape, DataType dtype = f32) -> Tensor(out)
op linear(Tensor x, Tensor weight, Tensor? bias) -> Tensor(out)
op index_add(Tensor x, int dim, Tensor index, Tensor source) -> Tensor(out)
op cat(Tensor[] tensors, int dim = 0) -> Tensor(out)
op sort(Tensor x, int dim = -1, bool descending = false) -> Tensor(values), Tensor(indices)
"#;

fn workspace() -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: &str) -> String {
    std::fs::read_to_string(workspace().join(path)).unwrap()
}

/// The same cases on every run. `PROPTEST_CASES` asks for more.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

fn check(text: impl Into<Vec<u8>>) -> (Option<Library>, crate::Diagnostics) {
    crate::compile::front_end(&Definitions::new().inline(Source::new("ops.yaml", text)), &Standard::parse(STANDARD))
}

/// The real standard ops, as an outside crate sees them.
static WHOLE_STANDARD: std::sync::LazyLock<Standard> = std::sync::LazyLock::new(|| {
    let [ops, backward] = ["ops.yaml", "backward.yaml"].map(|name| Source::new(name, read(name)));
    let definitions = Definitions::new().ops(ops).backward(backward);
    let (library, diagnostics) = crate::compile::front_end(&definitions, &Standard::none());
    assert_eq!(diagnostics.to_string(), "");
    Standard::parse(&Standard::describe(&library.unwrap(), &definitions))
});

fn check_with_whole_standard(text: impl Into<Vec<u8>>) -> crate::Diagnostics {
    crate::compile::front_end(&Definitions::new().inline(Source::new("ops.yaml", text)), &WHOLE_STANDARD).1
}

/// The library of definitions that must have neither errors nor warnings.
#[track_caller]
pub(crate) fn library(text: impl Into<Vec<u8>>) -> Library {
    let (library, diagnostics) = check(text);
    assert!(diagnostics.to_string().is_empty(), "{diagnostics}");
    library.expect("there are no errors")
}

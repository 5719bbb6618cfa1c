//! A library, two that call it, and a program that calls all three. scripts/packaging.sh gets one from elsewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{edit, fail, new_crate, pass, run};

const BASE: &str = "
- op: lift
  args: (Tensor x, float by = 1)
  formula: x + by
  backward: auto

- op: reverse
  args: (Tensor x)
  kernel: reverse_kernel
  backward: none

- op: hidden
  args: (Tensor x)
  private: true
  invoke: x
";

const BASE_RUST: &str = "
opforge::include_ops!();

#[opforge::kernel]
fn reverse_kernel(_: &opforge::kernel::Context, x: &opforge::Tensor) -> opforge::Result<opforge::Tensor> {
    x.flip([0])
}
";

/// With no build script, and in a module.
const RIGHT_RUST: &str = r#"
pub mod ops {
    opforge::define_ops!("../ops.yaml");
}
"#;

const PROGRAM: &str = "
- op: mix
  args: (Tensor x)
  formula: left::lift(x) * starboard::ops::lift(x) + base_ops::lift(x, by = 100)
  backward: auto

- op: backwards
  args: (Tensor x)
  invoke: base_ops::reverse(left::lift(x))
";

const MAIN: &str = r#"
fn main() -> opforge::Result<()> {
    let x = opforge::Tensor::vector(&[1.0, 2.0])?.requiring_grad()?;
    let y = program::mix(&x)?;
    y.sum()?.backward()?;
    println!("{y} {} {} {}", x.grad()?.unwrap(), program::backwards(&x)?, base_ops::lift(&x)?);
    Ok(())
}
"#;

fn library(folder: &Path, name: &str, ops: &str, dependencies: &[&str]) -> PathBuf {
    let root = new_crate(folder, name);
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    edit(
        &root,
        "Cargo.toml",
        &manifest.replace("[dependencies]", &["[dependencies]", &dependencies.join("\n")].join("\n")),
    );
    edit(&root, "ops.yaml", ops);
    fs::remove_file(root.join("src/main.rs")).unwrap();
    root
}

fn lift(formula: &str) -> String {
    format!("- op: lift\n  args: (Tensor x)\n  formula: {formula}\n  backward: auto\n")
}

#[test]
fn a_program_calls_a_diamond_of_libraries() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, on_base) = (scratch.path(), "base-ops = { path = '../base-ops' }");
    let base = library(folder, "base-ops", BASE, &[]);
    edit(&base, "src/lib.rs", BASE_RUST);
    library(folder, "left", &lift("2 * base_ops::lift(x)"), &[on_base]);
    let right = library(folder, "right", &lift("base_ops::lift(x, 2)"), &[on_base]);
    edit(&right, "src/lib.rs", RIGHT_RUST);
    fs::remove_file(right.join("build.rs")).unwrap();
    let renamed = "starboard = { package = 'right', path = '../right' }";
    let program = library(folder, "program", PROGRAM, &[on_base, "left = { path = '../left' }", renamed]);
    edit(&program, "src/main.rs", MAIN);

    let expected = "[113.0, 126.0] [11.0, 15.0] [6.0, 4.0] [2.0, 3.0]";
    assert!(pass(&program, "cargo run").contains(expected), "{}", run(&program, "cargo run").1);
    assert!(!pass(&program, "cargo build").contains("Compiling"));
    assert!(pass(&program, "opforge explain mix --ops ops.yaml").contains("x_grad"));

    // What was inlined follows an edit to its library.
    edit(&base, "ops.yaml", &BASE.replace("x + by", "x - by"));
    assert!(pass(&program, "cargo run").contains("[-99.0, -98.0]"));

    for (formula, cause) in [
        ("left::lfit(x)", "did you mean `lift`?"),
        ("left::lift(x, 1)", "takes 1 argument, not 2"),
        ("base_ops::hidden(x)", "is private"),
        ("base_ops::reverse(x)", "it is not a formula"),
        ("right::lift(x)", "`right`"),
    ] {
        edit(&program, "ops.yaml", &lift(formula));
        fail(&program, "cargo build", &["ops.yaml:3", cause]);
        fail(&program, "opforge check ops.yaml", &["ops.yaml:3", cause]);
    }
}

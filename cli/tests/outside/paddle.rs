//! `opforge import-paddle`, from entries in Paddle's form to kernels that pass their generated tests.

use std::fs;
use std::path::Path;

use crate::support::{edit, fail, new_crate, pass};

const OPS: &str = include_str!("paddle/ops.yaml");
const BACKWARD: &str = include_str!("paddle/backward.yaml");
const IMPORT: &str = "opforge import-paddle ops.paddle backward.paddle --out";

/// The body of each function that is left to write, in their order.
const BODIES: [&str; 13] = [
    "x.square()? * x",
    "(x.square()? * grad_out)? * 3.0",
    "Ok((((x * grad_out)? * (grad_grad_x * 6.0)?)?, ((x.square()? * grad_grad_x)? * 3.0)?))",
    "let zeros = x.zeros_like()?;
     let (a, b) = (grad_x_grad.unwrap_or(&zeros), grad_grad_out_grad.unwrap_or(&zeros));
     let of_x = ((((a * grad_out)? + (b * x)?)? * grad_grad_x)? * 6.0)?;
     let of_last = (((((a * grad_out)? * 2.0)? + (b * x)?)? * x)? * 3.0)?;
     Ok((Some(of_x), Some((((a * x)? * grad_grad_x)? * 6.0)?), Some(of_last)))",
    "opforge::ensure!(x.shape() == y.shape() && bias.is_none_or(|it| it.shape() == x.shape()), Shape, \"unequal\");
     (x + (y * alpha)?)? + bias.cloned().unwrap_or(0.0.into())",
    "Ok((grad_out.clone(), (grad_out * alpha)?, bias.map(|_| grad_out.clone())))",
    "let scaled = grad_y_grad.map(|it| it * alpha).transpose()?;
     opforge::ops::stack([grad_x_grad, scaled.as_ref(), grad_bias_grad].into_iter().flatten())?
         .sum_with(opforge::ops::SumOptions::new().dim(0))",
    "opforge::ensure!(mode == \"plain#1\", Argument, \"unknown mode\");
     x * factor",
    "Ok((x.sum()?, x.zeros_like()?))",
    "Ok((Meta::new(&[], x.dtype()), x.clone()))",
    "out_grad.expand(x.shape())",
    "opforge::ensure!(param.shape() == grad.shape(), Shape, \"unequal\");
     Ok(((param - (grad * lr)?)?, spare.cloned()))",
    "Ok((param.clone(), spare.cloned()))",
];

const CHECKS: &str = r#"
#![allow(unused_variables)]
opforge::include_ops!();
opforge::test_ops!();
mod kernels;

#[test]
fn the_third_derivative_is_there_and_unread_buffers_are_not() -> opforge::Result<()> {
    let x = opforge::Tensor::scalar(2.0)?.requiring_grad()?;
    let slope = |y| opforge::autograd::Backward::new().root(&y).create_graph().gradient(&x).map(Option::unwrap);
    assert_eq!(slope(slope(slope(cube(&x)?)?)?)?.item::<f64>()?, 6.0);

    let made = || &x * 1.0;
    let results = [total(made()?)?, blend_with(made()?, made()?, BlendOptions::new().bias(made()?))?];
    assert_eq!((opforge::memory::retained_bytes(&results), results[1].item::<f64>()?), (0, 4.5));

    let params = vec![opforge::Param::new(x)?];
    twice(&params[0])?.backward()?;
    opforge::optim::Optimizer::new(&params, descend__rule())?.step()?;
    assert_eq!(params[0].tensor().item::<f64>()?, 1.0);
    Ok(())
}
"#;

fn sources(folder: &Path, ops: &str, backward: &str) {
    edit(folder, "ops.paddle", ops);
    edit(folder, "backward.paddle", backward);
}

#[test]
fn entries_become_a_crate_that_passes_its_generated_tests() {
    let scratch = tempfile::tempdir().unwrap();
    let root = new_crate(scratch.path(), "imported");
    sources(&root, OPS, BACKWARD);
    fail(&root, &format!("{IMPORT} ."), &["ops.yaml already exists, so nothing was written"]);
    assert!(!root.join("kernels.rs").exists());

    ["ops.yaml", "backward.yaml", "src/main.rs"].iter().for_each(|name| fs::remove_file(root.join(name)).unwrap());
    let report = pass(&root, &format!("{IMPORT} ."));
    for line in [
        "dropped `interfaces`: 1 entry",
        "dropped `data_transform.skip_transform`: 1 entry",
        "in blend: dropped `use_fast_path` from `blend_grad`: the op has none",
        "skipped greet: we have no type like `str[]`, which `names` has",
        "Converted 6 of 7 ops",
    ] {
        assert!(report.contains(line), "{report}");
    }

    let signatures = fs::read_to_string(root.join("kernels.rs")).unwrap();
    assert_eq!(signatures.matches("todo!()").count(), BODIES.len(), "{signatures}");
    edit(&root, "src/kernels.rs", &BODIES.iter().fold(signatures, |text, body| text.replacen("todo!()", body, 1)));
    edit(&root, "src/lib.rs", CHECKS);
    let log = pass(&root, "cargo test --lib");
    assert!(log.contains("2 passed") && !log.contains("warning"), "{log}");
}

#[test]
fn only_takes_the_named_ops_and_those_that_they_call() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    sources(folder, OPS, BACKWARD);
    fail(folder, &format!("{IMPORT} out --only twice,thrice"), &["no op `thrice`"]);
    fail(folder, &format!("{IMPORT} out --only greet"), &["skipped greet", "nothing was written"]);
    assert!(!folder.join("out").exists());
    assert!(pass(folder, &format!("{IMPORT} out --only twice")).contains("Converted 2 of 2 ops"));
    assert_eq!(pass(folder, "opforge check out/ops.yaml out/backward.yaml"), "2 ops are valid\n");
}

#[test]
fn a_damaged_entry_costs_only_itself() {
    let scratch = tempfile::tempdir().unwrap();
    let damages = [
        ("- op : total\n", "- op : total\n\t", "skipped total: "),
        (
            "(Tensor x)\n  output : Tensor(spare)",
            "\"(Tensor x)\n  output : Tensor(spare)",
            "skipped total: the entry at",
        ),
        ("Tensor(spare), Tensor(out)\n  infer", "int(spare)\n  infer", "skipped total: the output"),
        ("- op : total\n", "", "has no name under `op`"),
        ("- op : total\n", "- op : self\n", "skipped self: `self` cannot be a name"),
        ("- op : total\n", "- op : cube\n", "skipped a second cube"),
    ];
    for (number, (whole, damaged, line)) in damages.into_iter().enumerate() {
        sources(scratch.path(), &OPS.replace(whole, damaged), BACKWARD);
        let report = pass(scratch.path(), &format!("{IMPORT} {number}"));
        assert!(report.contains(line) && report.contains("Converted 5 of 7 ops"), "{damaged}:\n{report}");
    }

    sources(scratch.path(), &OPS.replace("- op : total\n", "  op : total\n"), BACKWARD);
    assert!(pass(scratch.path(), &format!("{IMPORT} dash")).contains("Converted 6 of 7 ops"));

    // The op keeps a gradient, so that none vanishes.
    sources(scratch.path(), OPS, &BACKWARD.replace("    func : total_grad", "\tfunc : [total_grad"));
    let report = pass(scratch.path(), &format!("{IMPORT} gradient"));
    assert!(report.contains("skipped total_grad: the entry at") && report.contains("Converted 6 of 7"), "{report}");
    assert!(fs::read_to_string(scratch.path().join("gradient/kernels.rs")).unwrap().contains("fn total_grad_kernel"));
}

#[test]
fn a_file_converts_the_same_however_it_was_saved() {
    let scratch = tempfile::tempdir().unwrap();
    let converted = |out: &str, save: fn(&str) -> Vec<u8>| {
        for (name, text) in [("ops.paddle", OPS), ("backward.paddle", BACKWARD)] {
            fs::write(scratch.path().join(name), save(text)).unwrap();
        }
        pass(scratch.path(), &format!("{IMPORT} {out}"));
        ["ops.yaml", "backward.yaml"].map(|name| fs::read_to_string(scratch.path().join(out).join(name)).unwrap())
    };
    let plain = converted("plain", |text| text.into());
    assert_eq!(converted("windows", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()), plain);
    assert_eq!(
        converted("wide", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        plain
    );
    assert_eq!(converted("indented", |text| format!("---\n  {}", text.replace('\n', "\n  ")).into()), plain);
}

//! `opforge check`, `explain` and `expand`.

use std::process::Command;

const OPS: &str = "
- op: gated
  args: (Tensor gate, Tensor up)
  formula: exp(gate) * up
  backward: auto

- op: gap
  args: (Tensor x, Tensor y)
  invoke: abs(sub(x, y))
";

/// Runs the command in a folder whose ops.yaml holds `ops`, and returns its status, output and error output.
fn opforge(ops: &str, args: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ops.yaml"), ops).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_opforge")).args(args).current_dir(&folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn check_passes_valid_definitions() {
    assert_eq!(opforge(OPS, &["check", "ops.yaml"]), (0, "2 ops are valid\n".to_owned(), String::new()));
}

#[test]
fn check_takes_both_kinds_of_entry_in_one_file() {
    let both = "
- {op: twice, args: (Tensor x), formula: 2 * x, backward: twice_grad}
- {backward_op: twice_grad, forward: twice, formula: 2 * out_grad}";
    let (status, _, errors) = opforge(both, &["check", "ops.yaml"]);
    assert_eq!((status, errors.as_str()), (0, ""));
}

#[test]
fn check_prints_an_error_and_fails() {
    let expected = "\
error[E309]: unknown op `subb`
 --> ops.yaml:9:15
  |
9 |   invoke: abs(subb(x, y))
  |               ^^^^
  |
  = help: did you mean `sub`?

";
    assert_eq!(opforge(&OPS.replace("sub", "subb"), &["check", "ops.yaml"]), (1, String::new(), expected.to_owned()));
}

#[test]
fn a_warning_is_no_failure() {
    let (status, _, errors) = opforge(&OPS.replace(" * up", ""), &["check", "ops.yaml"]);
    assert!(status == 0 && errors.starts_with("warning[W001]"), "{errors}");
}

#[test]
fn a_missing_file_or_op_is_named() {
    let (status, _, errors) = opforge(OPS, &["check", "ops.yaml", "backwrad.yaml"]);
    assert!(status == 1 && errors.starts_with("error: cannot read backwrad.yaml"), "{errors}");
    let (status, _, errors) = opforge(OPS, &["explain", "gatde", "--ops", "ops.yaml"]);
    assert_eq!((status, errors.as_str()), (1, "error: there is no op `gatde`; did you mean `gated`?\n"));
}

#[test]
fn explain_shows_the_derived_gradient_and_what_it_retains() {
    let expected = "\
gated(Tensor gate, Tensor up) -> Tensor(out)
    Defined at ops.yaml:2.

Forward: a fused formula
    exp(gate) * up

Gradient: a fused formula, derived
    let t1 = exp(gate);
    let gate_grad = out_grad * up * t1;
    let up_grad = out_grad * t1;

Composite rule: supplied by the formula

Retained
    for the gradient of `gate`: `gate` and `up`
    for the gradient of `up`: `gate`
";
    assert_eq!(opforge(OPS, &["explain", "gated", "--ops", "ops.yaml"]).1, expected);
}

#[test]
fn explain_shows_regions_temporaries_and_blocks() {
    let ops = "- op: nearest\n  args: (Tensor x, Tensor y)\n  axes: {x: i d, y: j d, out: i}\n  \
               formula: min(sum(square(x - y), d), j)\n  backward: none\n";
    let expected = "\
Regions, forward
    over [i d j]: sum into #1, from x, y
    over [i j]: min into out, from #1
    Temporaries: #1 [i j]
    Blocks: along `i` or `j`; along `d` only by keeping a temporary whole
";
    let (_, text, errors) = opforge(ops, &["explain", "nearest", "--ops", "ops.yaml"]);
    assert!(text.ends_with(expected), "{text}{errors}");
}

#[test]
fn standard_ops_need_no_files() {
    let (status, text, errors) = opforge("", &["explain", "mul"]);
    assert!(status == 0 && errors.is_empty() && text.contains("for the gradient of `x`: `y`\n"), "{text}{errors}");
    let (_, code, _) = opforge("", &["expand", "mul"]);
    assert!(code.contains("pub fn mul(") && code.contains("impl Loop for Backward"), "{code}");
    let (_, code, _) = opforge("", &["expand", "mul", "--cuda"]);
    assert!(code.contains("namespace backward {\nDEVICE void stage0("), "{code}");
}

#[test]
fn the_op_reference_is_up_to_date() {
    let (status, page, _) = opforge("", &["reference"]);
    let committed = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ops.md")).unwrap();
    assert!(status == 0 && page == committed, "run: cargo run -p opforge-cli -- reference > docs/ops.md");
}

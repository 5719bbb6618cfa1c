//! Help names what does work.

use super::check_with_whole_standard;

#[test]
fn help_leads_the_right_way() {
    for (body, says, omits) in [
        ("invoke: x @ x", "`matmul(x, y)`", "remove it"),
        ("invoke: x[..., 1:]", "`start..end`", "0.5"),
        ("invoke: x[:, 0]", "`start..end`", "0.5"),
        ("invoke: x[1:]", "`start..end`", "to close this"),
        ("invoke: x[x]", "`index_select`", "`start..end`"),
        ("invoke: x * .5", "`0.5`", "start..end"),
        ("invoke: narrow(x, -1, 0, (x.size(-1) * 0.5) as int)", "`floor(x)`", "convert by themselves"),
        ("backward: auto\n  formula: frobnicate(x)", "unknown function", "invoke"),
        ("backward: auto\n  formula: cumsum(x, 0)", "cannot call `cumsum`", "did you mean"),
        ("axes: {x: b t, out: ''}\n  backward: auto\n  formula: logsumexp(x, b, t)", "in a list", "bool"),
        ("axes: {x: t, out: t}\n  backward: auto\n  formula: x * x.size(0)", "`count(t)`", "index"),
        ("axes: {x: t, out: t}\n  backward: auto\n  formula: let y = x.at(t = 0); y.unwrap_or(0)", "directly", "`?`"),
        ("axes: {x: t, out: i}\n  sizes: {i: t - 1}\n  backward: auto\n  formula: sum(x, t)", "`count(t)`", "expected"),
        ("invoke: sigmoid_gate(x, x)", "`sigmoid_gate` is private", "unknown"),
        ("invoke: x\n  inplace: (x -> out)", "`updates`", "unknown"),
    ] {
        let report = check_with_whole_standard(format!("- op: f\n  args: (Tensor x)\n  {body}\n")).to_string();
        assert!(report.matches("error[").count() == 1 && report.contains(says) && !report.contains(omits), "{report}");
    }
}

#[test]
fn habits_from_other_notations_are_named() {
    let usual = "{x: t d, y: d e, out: t e}";
    for (axes, rest, says) in [
        ("t d, d e -> t e", "formula: dot(x, y, d)", "a pattern for each tensor"),
        ("{x: t,d, y: d,e, out: t e}", "formula: dot(x, y, d)", "a comma ends a pattern"),
        ("{x: [t, d], y: d e, out: t e}", "formula: dot(x, y, d)", "names with spaces between them"),
        ("{x: ... d, y: d e, out: e}", "formula: dot(x, y, d)", "with two points"),
        ("{x: td, y: de, out: te}", "formula: x * y", "put spaces between them"),
        (usual, "formula: x @ y", "`dot(a, b, d)`"),
        (usual, "formula: matmul(x, y)", "`dot(a, b, d)`"),
        (usual, "formula: cumsum(dot(x, y, d), t)", "`scan(1, x, t)`"),
        (usual, "formula: x * y", "it gets `d` from `x` and `y`"),
        (usual, "formula: dot(x, y, d) / sqrt(d)", "the size is `count(d)`"),
        ("{x: t d, y: d e, out: t d}", "formula: dot(x, y, d)", "in place of `d`"),
        (usual, "formula: scan(0.5, dot(x, y, d), t, sum(y, d))", "`initial = state`"),
        (usual, "formula: out.at(t = t - 1) + dot(x, y, d)", "a recurrence on itself is a `scan(a, b, t)`"),
        (usual, "formula: dot(x, y, d)\n  mask: d <= t", "under `visible`"),
    ] {
        let op = format!("- op: f\n  args: (Tensor x, Tensor y)\n  axes: {axes}\n  backward: auto\n  {rest}\n");
        let report = check_with_whole_standard(op).to_string();
        assert!(report.matches("error[").count() == 1 && report.contains(says), "{report}");
    }
}

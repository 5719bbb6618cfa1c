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

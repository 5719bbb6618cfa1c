//! The gradient check follows the composite rule of a formula op through the ops that it calls.

use super::check_with_whole_standard;

const HELPERS: &str = "
- {op: slope, args: '(Tensor x, float n = 3.0)', private: true, formula: 'n * pow(x, n - 1)', backward: auto}
- {op: twice, args: (Tensor x), private: true, invoke: x + x}
- {op: stop, args: (Tensor x), private: true, formula: x, backward: none}";

fn diagnostics(args: &str, keys: &str, forward: &str, rule: &str) -> String {
    let keys = keys.replace("; ", "\n  ");
    let text = format!(
        "- op: f\n  args: ({args})\n  {keys}\n  formula: |\n    {forward}\n  backward: g\n\
         - backward_op: g\n  forward: f\n  composite: |\n    {rule}{HELPERS}"
    );
    check_with_whole_standard(text).to_string()
}

/// Arguments, other keys, the forward formula, a right rule, and a part of it with what makes it wrong.
#[rustfmt::skip]
const CASES: &[[&str; 6]] = &[
    ["Tensor x", "", "x * x * x", "3 * x * x * out_grad", "3", "2"],
    ["Tensor x", "", "x * x * x", "slope(x) * out_grad", "(x)", "(x, 2)"],
    ["Tensor x", "", "x * x", "twice(x) * out_grad", "twice(x)", "twice(twice(x))"],
    ["Tensor x", "", "x * x", "twice(x) * out_grad", "twice(x)", "twice(stop(x))"],
    ["Tensor x", "", "tanh(x)", "out_grad * (ones_like(x) - out.square())", "square", "abs"],
    ["Tensor x", "", "square(maximum(x, 0))", "2 * relu(x) * out_grad", "relu", "gelu"],
    ["Tensor x", "", "maximum(x, 0)", "cast(x > 0, x.dtype) * out_grad", ">", "<"],
    ["Tensor x", "", "minimum(x, 900)", "where(x < 900, out_grad, 0.0)", "900", "901"],
    ["Tensor x", "", "minimum(x, 900)", "masked_fill(out_grad, x > 900, 0.0)", "0.0", "1.0"],
    ["Tensor x, float delta = 1.0", "require: {that: delta > 0, else: no}",
        "if abs(x) < delta { 0.5 * x * x } else { delta * (abs(x) - 0.5 * delta) }", "clamp(x, -delta, delta) * out_grad", ", delta)", ")"],
    ["Tensor x, int n = 3", "", "x * n / 2", "out_grad * (n / 2.0)", "2.0", "2"],
    ["Tensor x, Tensor? w", "", "x * w.unwrap_or(2)", "let x_grad = out_grad * w.unwrap_or(2); let w_grad = out_grad * x;", "(2)", "(1)"],
    ["Tensor x, Tensor keep, bool flip = false", "mask: keep", "if keep == flip { 0 } else { x }",
        "where(if flip { keep } else { !keep }, 0.0, out_grad)", "!keep", "keep"],
    ["Tensor x, str mode = \"a\"", "choices: {mode: [a, b, c]}", "match mode { \"c\" => -x, _ => x }",
        "match mode { \"c\" => -out_grad, _ => out_grad }", "\"c\"", "\"b\""],
    ["Tensor x, int dim = -1", "reduce: dim", "exp(x) / sum(exp(x))", "out * (out_grad - sum(out_grad * out, dim, true))", "sum", "mean"],
    ["Tensor x, int dim = -1", "reduce: dim", "log(sum(exp(x)))", "unsqueeze(out_grad, dim) * softmax(x, dim)", "softmax", "log_softmax"],
    ["Tensor x", "reduce: {over: -1, keepdim: true}", "log(sum(exp(x)))", "out_grad * exp(x - logsumexp(x, [-1], true))", "logsumexp", "amax"],
    ["Tensor x", "reduce: -1", "mean(x)", "expand(reshape(out_grad, x.shape.with(-1, 1)) / x.size(-1), x.shape)", "x.size(-1)", "3"],
    ["Tensor x, Tensor s", "reduce: -1; per_row: s", "x * s", "let x_grad = out_grad * unsqueeze(s, -1); let s_grad = sum(out_grad * x, -1);", "sum", "mean"],
];

#[test]
fn right_rules_pass() {
    for [args, keys, forward, rule, ..] in CASES {
        assert_eq!(diagnostics(args, keys, forward, rule), "", "{rule}");
    }
}

#[test]
fn wrong_rules_fail() {
    let missed = CASES.iter().filter(|[args, keys, forward, rule, part, mistake]| {
        !diagnostics(args, keys, forward, &rule.replacen(part, mistake, 1)).starts_with("error[E401]")
    });
    assert_eq!(missed.map(|case| case[3]).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_wrong_rule_fails_beside_a_right_formula() {
    let report = diagnostics("Tensor x", "", "x * x * x", "2 * x * x * out_grad\n  formula: 3 * x * x * out_grad");
    assert!(report.matches("error[E401]").count() == 1 && report.contains("|     2 * x * x * out_grad"), "{report}");
}

#[test]
fn a_rule_that_leaves_its_rows_is_for_the_generated_tests() {
    for rule in
        ["flip(flip(out_grad, [0]), [0])", "out_grad * (sum(ones_like(x)) / x.numel)", "out_grad + 0 * sum(x, 0, true)"]
    {
        assert_eq!(diagnostics("Tensor x", "reduce: -1", "x + 0 * sum(x)", rule), "", "{rule}");
    }
}

#[test]
fn calls_that_multiply_or_never_end_are_given_up() {
    let op = "- {op: f, args: (Tensor x), formula: x, backward: g}\n- {backward_op: g, forward: f, composite: h0(out_grad)}\n";
    let link = |n: usize| format!("- {{op: h{n}, args: (Tensor x), invoke: (h{0}(x) + h{0}(x)) / 2}}\n", n + 1);
    let chain = op.to_owned() + &(0..60).map(link).collect::<String>();
    assert_eq!(check_with_whole_standard(chain.clone() + "- {op: h60, args: (Tensor x), invoke: x}").to_string(), "");
    let cycle = check_with_whole_standard(chain + "- {op: h60, args: (Tensor x), invoke: h0(x)}");
    assert!(cycle.errors().all(|error| error.starts_with("error[E308]")) && cycle.has_errors(), "{cycle}");
}

#[test]
fn a_rule_may_lean_on_a_requirement() {
    let centered = |that: &str, rule: &str| {
        let keys = format!("reduce: -1; non_differentiable: t; require: {{that: '{that}', else: no}}");
        diagnostics("Tensor x, Tensor t", &keys, "t * (x - mean(x))", rule)
    };
    let of_length = |length| format!("t * out_grad - sum(t * out_grad, -1, true) / {length}");
    for length in [3, 64, 5000] {
        assert_eq!(centered(&format!("x.size(-1) == {length}"), &of_length(length)), "");
    }
    assert_eq!(centered("x.shape == [2, 64]", &of_length(64)), "");
    assert_eq!(centered("t.numel == 1", "t * (out_grad - mean(out_grad, -1, true))"), "");
    assert!(centered("x.size(-1) == 64", &of_length(63)).contains("E401"));
}

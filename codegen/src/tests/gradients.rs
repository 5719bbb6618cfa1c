//! The build-time gradient check accepts right gradients, however they are written, and finds wrong ones, however
//! rarely they are wrong.

use super::rejected::messages;

/// A forward formula and its gradient. `keys` are more keys of the op, with `;` between them.
fn definition(args: &str, keys: &str, forward: &str, gradient: &str) -> String {
    let keys = keys.replace("; ", "\n  ");
    format!(
        "- op: f\n  args: ({args})\n  {keys}\n  formula: |\n    {forward}\n  backward: g\n\
         - backward_op: g\n  forward: f\n  formula: |\n    {gradient}\n"
    )
}

fn codes(args: &str, keys: &str, forward: &str, gradient: &str) -> Vec<String> {
    messages(definition(args, keys, forward, gradient)).into_iter().map(|message| message.0).collect()
}

/// Arguments, other keys, the forward formula, a right gradient, and a part of it with what makes it wrong.
#[rustfmt::skip]
const CASES: &[[&str; 6]] = &[
    ["Tensor x", "", "tanh(x)", "out_grad * (1 - out * out)", "1 -", "1 +"],
    ["Tensor x", "", "tanh(x)", "out_grad / square(cosh(x))", "out_grad", "1"],
    ["Tensor x", "", "log1p(exp(x))", "out_grad * (1 - exp(-out))", "-out", "-x"],
    ["Tensor x", "", "log1p(exp(20 * x))", "out_grad * 20 * exp(20 * x) / (1 + exp(20 * x))", "* 20 *", "*"],
    ["Tensor x", "", "0.5 * x * (1 + erf(x / sqrt(2)))",
        "out_grad * (0.5 * (1 + erf(0.7071068 * x)) + x * 0.3989423 * exp(-0.5 * x * x))", "0.3989423", "0.399"],
    ["Tensor x", "", "1e-14 * x * x", "2e-14 * out_grad * x", "2e-14", "1e-14"],
    ["Tensor x", "", "1e14 * sin(x)", "1e14 * out_grad * cos(x)", "cos", "sin"],
    ["Tensor x", "", "abs(x)", "out_grad * x / out", "x / out", "1"],
    ["Tensor x", "", "x - floor(x)", "out_grad * 1", "1", "0"],
    ["Tensor x", "", "x * detach(x)", "out_grad * x", "* x", "* 2 * x"],
    ["Tensor x", "", "sqrt(maximum(x, 0))", "if x > 0 { 0.5 * out_grad / out } else { 0 }", "x > 0", "true"],
    // Narrow domains.
    ["Tensor x", "", "acosh(x)", "out_grad * rsqrt(x * x - 1)", "- 1", "+ 1"],
    ["Tensor x", "", "log(x - 1000)", "out_grad / (x - 1000)", "- 1000", "- 999"],
    ["Tensor x", "", "asin(5000 * (x - 7))", "out_grad * 5000 / cos(out)", "cos", "sin"],
    ["Tensor x", "", "sqrt(1e-8 - x * x)", "-out_grad * x / out", "-out", "out"],
    ["Tensor x, Tensor y", "", "log(x - 100) * acosh(-y / 300)",
        "let x_grad = out_grad * acosh(-y / 300) / (x - 100); let y_grad = -out_grad * log(x - 100) * rsqrt(y * y - 90000);", "90000", "9000"],
    ["Tensor x", "reduce: -1", "sum(log(x - 500))", "out_grad / (x - 500)", "500", "501"],
    // Branches that random points do not take.
    ["Tensor x", "", "if x > 1e6 { 3 * x } else { x }", "if x > 1e6 { 3 * out_grad } else { out_grad }", "3 *", "2 *"],
    ["Tensor x", "", "if x > 100 && x < 100.01 { 3 * x } else { x }", "if x > 100 && x < 100.01 { 3 * out_grad } else { out_grad }", "3 *", ""],
    ["Tensor x", "", "if abs(x) < 1e-7 { 2 * x } else { x }", "if abs(x) < 1e-7 { 2 * out_grad } else { out_grad }", "2 *", ""],
    ["Tensor x", "", "minimum(x, 65504)", "if x < 65504 { out_grad } else { 0 }", "{ 0 }", "{ out_grad }"],
    ["Tensor x", "", "if x > 3 { x } else { 0 }", "if x > 3 { out_grad } else { 0 }", "> 3", "> 3.01"],
    ["Tensor x", "", "x", "if x < -5000 { 1 * out_grad } else { out_grad }", "1 *", "2 *"],
    ["Tensor x, Tensor y", "non_differentiable: y", "if x > 200 { if y < -300 { 5 * x } else { x } } else { x }",
        "if x > 200 && y < -300 { 5 * out_grad } else { out_grad }", "5 *", ""],
    // Positions, counts, rounded values, rare draws and whole rows.
    ["Tensor x, int n", "reduce: -1; require: {that: n >= 16, else: no}", "if index() < n { x } else { 0 }", "if index() < n { out_grad } else { 0 }", "if index() < n { out_grad } else { 0 }", "out_grad"],
    ["Tensor x, int n = 16", "reduce: -1; require: {that: n >= 16, else: no}", "if index() < n { x } else { 0 }", "if index() < n { out_grad } else { 0 }", "<", "<="],
    ["Tensor x", "reduce: -1", "if count() > 16 { x } else { 0 }", "if count() > 16 { out_grad } else { 0 }", "if count() > 16 { out_grad } else { 0 }", "0 * out_grad"],
    ["Tensor x", "reduce: -1", "if count() > 16 { 0 } else { x }", "if count() > 16 { 0 } else { out_grad }", ">", ">="],
    ["Tensor x", "reduce: -1", "if count() >= 1024 { mean(x) } else { sum(x) }", "if count() >= 1024 { out_grad / count() } else { out_grad }", " / count()", ""],
    ["Tensor x", "reduce: -1", "sum(if index() == 300 { 0 } else { x })", "if index() == 300 { 0 } else { out_grad }", "if index() == 300 { 0 } else { out_grad }", "out_grad"],
    ["Tensor x", "reduce: -1", "if count() - index() > 40 { 0 } else { x }", "if count() - index() > 40 { 0 } else { out_grad }", "{ 0 }", "{ out_grad }"],
    ["Tensor x", "", "if round(x) > 127 { 127 } else { x }", "if round(x) > 127 { 0 } else { out_grad }", "if round(x) > 127 { 0 } else { out_grad }", "out_grad"],
    ["Tensor x", "", "if floor(x / 300) == -7 { -x } else { x }", "if floor(x / 300) == -7 { -out_grad } else { out_grad }", "-out", "out"],
    ["Tensor x", "", "if detach(x) > 500 { -x } else { x }", "if x > 500 { -out_grad } else { out_grad }", "if x > 500 { -out_grad } else { out_grad }", "out_grad"],
    ["Tensor x", "", "if uniform() < 0.001 { 0 } else { x }", "if uniform() < 0.001 { 0 } else { out_grad }", "if uniform() < 0.001 { 0 } else { out_grad }", "out_grad"],
    ["Tensor x", "", "if uniform() > 0.9999999 { 0 } else { x }", "if uniform() > 0.9999999 { 0 } else { out_grad }", "{ 0 }", "{ out_grad }"],
    ["Tensor x", "reduce: -1", "if sum(x * x) < 1e-12 { 0 } else { x }", "if sum(x * x) < 1e-12 { 0 } else { out_grad }", "{ 0 }", "{ out_grad }"],
    // Second derivatives.
    ["Tensor x", "", "x * x * x", "3 * x * x * out_grad", "* x *", "* detach(x) *"],
    ["Tensor x", "", "tanh(x)", "out_grad * (1 - out * out)", "out * out", "square(detach(out))"],
    ["Tensor x", "", "2 * x", "2 * out_grad", "out_grad", "detach(out_grad)"],
    ["Tensor x, Tensor y", "", "x * y", "let x_grad = out_grad * y; let y_grad = out_grad * x;", "* y", "* detach(y)"],
    ["Tensor x", "reduce: -1", "log(sum(exp(x)))", "let e = exp(x - detach(max(x))); out_grad * e / sum(e)", "sum(e)", "detach(sum(e))"],
    ["Tensor x", "", "x * detach(x)", "out_grad * detach(x)", "detach(x)", "2 * x"],
    // Attributes and optionals.
    ["Tensor x, float alpha = 1.0", "", "alpha * x", "alpha * out_grad", "alpha *", ""],
    ["Tensor x, float eps = 1e-12", "", "rsqrt(x * x + eps)", "-out_grad * x * pow(x * x + eps, -1.5)", "+ eps", ""],
    ["Tensor x, float beta = 1.0, float threshold = 20.0", "", "if beta * x > threshold { x } else { log1p(exp(beta * x)) / beta }",
        "if beta * x > threshold { out_grad } else { out_grad * sigmoid(beta * x) }", "{ out_grad }", "{ beta * out_grad }"],
    ["Tensor x, float p", "", "if p == 0.37 { -x } else { x }", "if p == 0.37 { -out_grad } else { out_grad }", "-out", "out"],
    ["Tensor x, int n = 2", "", "if n == 77 { -x } else { pow(x, n) }", "if n == 77 { -out_grad } else { out_grad * n * pow(x, n - 1) }", "-out", "out"],
    ["Tensor x, bool flip = false", "", "if flip { -x } else { x }", "if flip { -out_grad } else { out_grad }", "-out", "out"],
    ["Tensor x, str mode = \"a\"", "choices: {mode: [a, b, c]}", "match mode { \"c\" => -x, _ => x }",
        "if mode == \"c\" { -out_grad } else { out_grad }", "\"c\"", "\"b\""],
    ["Tensor x, Tensor? w", "", "x * w.unwrap_or(2)", "let x_grad = out_grad * w.unwrap_or(2); let w_grad = out_grad * x;", "(2)", "(1)"],
    ["Tensor x, float delta = 1.0", "require: {that: x.ndim >= 0 && delta > 0, else: no}",
        "if abs(x) < delta { 0.5 * x * x } else { delta * (abs(x) - 0.5 * delta) }", "out_grad * minimum(maximum(x, -delta), delta)", "-delta", "-1"],
    ["Tensor x, Tensor keep", "mask: keep", "if keep { x } else { 0 }", "if keep { out_grad } else { 0 }", "if keep", "if true"],
    ["Tensor x, float p = 0.5", "", "if uniform() < p { 0 } else { x / (1 - p) }", "if uniform() < p { 0 } else { out_grad / (1 - p) }", "< p", "> p"],
    // Rows, and several outputs.
    ["Tensor x", "reduce: -1", "exp(x - max(x)) / sum(exp(x - max(x)))", "out * (out_grad - sum(out_grad * out))", "sum", "mean"],
    ["Tensor x", "reduce: -1", "mean(x)", "out_grad / count()", "count()", "3"],
    ["Tensor x", "reduce: -1", "max(x)", "if x == out { out_grad / sum(if x == out { 1 } else { 0 }) } else { 0 }", "{ 0 }) } else { 0 }", "{ 0 }) } else { 1 }"],
    ["Tensor x", "reduce: -1", "sum(x - mean(x))", "0 * out_grad", "0 *", "0.01 *"],
    ["Tensor x, Tensor s", "reduce: -1; per_row: s", "x * s", "let x_grad = out_grad * s; let s_grad = out_grad * x;", "* x", "* mean(x)"],
    ["Tensor x, Tensor s", "reduce: -1; per_row: s", "sum(x) * s", "let x_grad = out_grad * s; let s_grad = out_grad * sum(x);", "sum", "mean"],
    ["Tensor x, Tensor t, int skip = -100", "reduce: -1; per_row: t; index: t", "if t == skip { 0 } else { log(sum(exp(x))) - pick(x, t) }",
        "if t == skip { 0 } else { out_grad * (exp(x) / sum(exp(x)) - if index() == t { 1 } else { 0 }) }", "t == skip", "false"],
    ["Tensor x", "output: Tensor(s), Tensor(c)", "let s = sin(x); let c = cos(x);", "s_grad * c - c_grad * s", "- c_grad * s", ""],
];

#[test]
fn right_gradients_pass() {
    for [args, keys, forward, gradient, ..] in CASES {
        assert_eq!(codes(args, keys, forward, gradient), [""; 0], "{forward}");
    }
}

#[test]
fn wrong_gradients_fail() {
    let missed = CASES.iter().filter(|[args, keys, forward, gradient, part, mistake]| {
        assert!(gradient.contains(part), "{gradient}");
        codes(args, keys, forward, &gradient.replacen(part, mistake, 1)) != ["E401"]
    });
    assert_eq!(missed.map(|case| case[2]).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn inexact_turns_the_check_off_and_needs_a_reason() {
    let text =
        "- {op: f, args: (Tensor x), formula: round(x), backward: g}\n- {backward_op: g, forward: f, formula: out_grad";
    let codes =
        |rest: &str| messages(format!("{text}{rest}}}")).into_iter().map(|message| message.0).collect::<Vec<_>>();
    assert_eq!(codes(""), ["E401"]);
    assert_eq!(codes(", inexact: straight through"), [""; 0]);
    assert_eq!(codes(", inexact: true"), ["E005"]);
}

#[test]
fn a_gradient_with_no_second_derivative_may_detach() {
    assert_eq!(codes("Tensor x", "", "x * x", "2 * detach(x) * out_grad\n  composite: false"), [""; 0]);
}

/// The branches that are warned of, in a formula whose gradient is always that of `x`.
fn unreached(keys: &str, condition: &str) -> Vec<String> {
    let text = format!(
        "- op: f\n  args: (Tensor x, float _p = 0.5)\n  reduce: -1\n  {keys}\n  formula: if {condition} {{ x + 7 }} else {{ x }}\n  \
         backward: g\n- {{backward_op: g, forward: f, formula: out_grad}}"
    );
    messages(text).into_iter().map(|(code, _, underlined)| format!("{code} {underlined}")).collect()
}

#[test]
fn a_branch_that_was_never_reached_is_named() {
    for condition in ["count() > 50000", "x > 1 && x < 0", "floor(x) * floor(x) == 2", "isnan(x) || index() > 1e6"] {
        assert_eq!(unreached("", condition), ["W004 x + 7"], "{condition}");
    }
    assert_eq!(unreached("", "count() < 50000"), ["W004 x"]);
    assert_eq!(unreached("examples: ['f(zeros([50001]))']", "count() > 50000"), [""; 0]);
}

#[test]
fn a_branch_that_no_ordinary_call_takes_is_not() {
    for condition in [
        "x == 3",
        "x != x",
        "x > -INFINITY",
        "isnan(x) || isinf(x)",
        "isfinite(x)",
        "sqrt(sum(x * x)) > 0",
        "abs(x) <= 0",
        "count() == 0",
    ] {
        assert_eq!(unreached("", condition), [""; 0], "{condition}");
    }
    assert_eq!(unreached("require: {that: _p >= 0, else: no}", "_p < 0"), [""; 0]);
    assert_eq!(unreached("require: {that: x.size(-1) <= 16, else: no}", "count() > 16"), [""; 0]);
}

#[test]
fn what_a_requirement_rules_out_is_not_judged() {
    for that in ["p > 0", "x.ndim == 2 && p > 0", "'let ok = !(p <= 0 || x.numel > 9);ok'", "x.dtype == f32 && p > 0"] {
        let keys = format!("require: {{that: {that}, else: no}}");
        assert_eq!(codes("Tensor x, float p", &keys, "x * abs(p)", "out_grad * p"), [""; 0], "{that}");
        assert_eq!(codes("Tensor x, float p", &keys, "x * abs(p)", "out_grad / p"), ["E401"], "{that}");
    }
}

#[test]
fn gradients_with_axes_are_checked_on_unequal_sizes() {
    let shift = "axes: {x: b t, out: b t}";
    #[rustfmt::skip]
    let cases = [
        ["Tensor x", shift, "x.at(t = t - 1).unwrap_or(0)", "out_grad.at(t = t + 1).unwrap_or(0)", "t + 1", "t - 1"],
        ["Tensor x", shift, "x.at(t = t - 1).unwrap_or(0)", "out_grad.at(t = t + 1).unwrap_or(0)", ".unwrap_or(0)", ""],
        ["Tensor x", shift, "x.at(t = (t + 1) % count(t))", "out_grad.at(t = (t - 1) % count(t))", "t - 1", "t + 1"],
        ["Tensor x", "axes: {x: b t, out: b}", "mean(x, t)", "out_grad / count(t)", "count(t)", "count(b)"],
        ["Tensor x", "axes: {x: t, out: t u}; sizes: {u: 3}", "x * u", "out_grad * u", "* u", "* 3"],
        ["Tensor x", shift, "if t < 20 { x } else { 0 }", "if t < 20 { out_grad } else { 0 }", "{ 0 }", "{ out_grad }"],
        ["Tensor x", "", "relu(x) * x", "2 * out_grad * relu(x)", "2 *", ""],
    ];
    for [args, keys, forward, gradient, part, wrong] in cases {
        let codes = |gradient: &str| {
            let text = definition(args, keys, forward, gradient);
            super::check_with_whole_standard(text).to_string()
        };
        assert_eq!(codes(gradient), "", "{forward}");
        assert!(codes(&gradient.replace(part, wrong)).starts_with("error[E401]"), "{forward}");
    }
}

//! The build-time gradient check accepts right gradients, however they are written, and finds wrong ones, however
//! rarely they are wrong.

use super::rejected::messages;

/// The codes for a forward formula and its gradient. `keys` are more keys of the op, with `;` between them.
fn codes(args: &str, keys: &str, forward: &str, gradient: &str) -> Vec<String> {
    let keys = keys.replace("; ", "\n  ");
    let text = format!(
        "- op: f\n  args: ({args})\n  {keys}\n  formula: |\n    {forward}\n  backward: g\n\
         - backward_op: g\n  forward: f\n  formula: |\n    {gradient}\n"
    );
    messages(text).into_iter().map(|message| message.0).collect()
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

//! Past a limit the refusal is one error, and up to it everything works, on the small stack of a test thread.

use super::library;
use super::rejected::messages;
use crate::limits;
use crate::model::Body;

fn op(key: &str, body: &str) -> String {
    let backward = if key.ends_with("formula") { "backward: auto" } else { "" };
    format!("- op: f\n  args: (Tensor x)\n  {backward}\n  {key}: |\n    {body}\n")
}

#[track_caller]
fn assert_refused(text: impl Into<Vec<u8>>) {
    assert_eq!(messages(text).into_iter().map(|message| message.0).collect::<Vec<_>>(), ["E004"]);
}

/// Checks the definitions, and generates their code.
fn generate(text: String) -> String {
    let code = crate::compile::back_end(&library(text), crate::emit::Target::User).to_string();
    // Only laying it out needs the large stack that a build script gives it.
    let worker = std::thread::Builder::new().stack_size(crate::builder::STACK_BYTES);
    worker.spawn(move || crate::format(code.parse().unwrap())).unwrap().join().unwrap()
}

const NESTS: [(&str, &str); 7] = [
    ("(", ")"),
    ("-", ""),
    ("abs(", ")"),
    ("{ let y = x; ", " }"),
    ("if 1 > 0 { ", " } else { x }"),
    ("if 1 > 0 { x } else ", ""),
    ("match true_ { true => x, false => ", " }"),
];

fn nest((open, close): (&str, &str), depth: usize) -> String {
    format!("let true_ = true; {}{{ x }}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn deep_expressions_work_up_to_the_limit() {
    for key in ["formula", "invoke"] {
        for pair in NESTS {
            generate(op(key, &nest(pair, limits::NESTING - 2)));
            assert_refused(op(key, &nest(pair, 20_000)));
        }
        for link in [" + x", ".abs()"] {
            generate(op(key, &format!("x{}", link.repeat(limits::EXPRESSION_DEPTH - 1))));
            assert_refused(op(key, &format!("x{}", link.repeat(20_000))));
        }
    }
}

#[test]
fn reductions_work_up_to_the_limit() {
    let chain = |length: usize| op("reduce: -1\n  formula", &("let x = x - mean(x); ".repeat(length) + "x"));
    generate(chain(limits::REDUCTIONS));
    assert_refused(chain(limits::REDUCTIONS + 5));
}

#[test]
fn deep_yaml_is_refused() {
    assert_refused("[".repeat(100_000));
    assert_refused("- ".repeat(100_000));
    assert_refused(format!("{}1{}", "{a: ".repeat(100), "}".repeat(100)));
}

#[test]
fn large_files_and_signatures_are_refused() {
    assert_refused(vec![b'#'; limits::FILE_BYTES + 1]);
    let args: Vec<_> = (0..=limits::LIST_ITEMS).map(|index| format!("Tensor x{index}")).collect();
    assert_refused(format!("- op: f\n  args: ({})\n  invoke: x0", args.join(", ")));
}

#[test]
fn aliases_of_aliases_are_refused() {
    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, vec![format!("*a{n}"); 9].join(", "));
    assert_refused(format!("- &a0 laugh\n{}", (0..30).map(level).collect::<String>()));
}

#[test]
fn a_ruined_file_gives_a_bounded_report() {
    let (_, diagnostics) = super::check("- op: [1]\n".repeat(1000));
    assert_eq!(diagnostics.errors().len(), limits::MESSAGES + 1);
    assert_eq!(diagnostics.errors().last(), Some("error: 800 errors not shown"));
}

#[test]
fn lets_that_each_use_the_last_twice_stay_linear() {
    let library = library(op("formula", &("let x = abs(x) * x; ".repeat(5000) + "x")));
    assert!(matches!(&library.ops[0].body, Body::Formula(formula) if formula.graph.len() == 10_001));
    for (key, step) in
        [("formula", "abs(x) * x"), ("formula", "if x > 1 { x * x } else { exp(x) }"), ("invoke", "abs(x) * x")]
    {
        let [short, long] =
            [50, 200].map(|length| generate(op(key, &(format!("let x = {step}; ").repeat(length) + "x"))).len());
        assert!(long <= 5 * short, "{step}: {short} bytes, then {long}");
    }
}

#[test]
fn a_long_chain_of_invokes_needs_no_stack() {
    let link = |n: usize| format!("- {{op: f{n}, args: (Tensor x), invoke: f{}(x)}}\n", (n + 1) % 5000);
    assert_eq!(messages((0..5000).map(link).collect::<String>()).len(), 1);
}

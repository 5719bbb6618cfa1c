//! `opforge eval`, and through it the standard ops against results from PyTorch.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

#[cfg(all(feature = "cuda", target_os = "linux"))]
#[path = "../../../tests/cuda/stand_in/mod.rs"]
mod stand_in;

/// The path is read at run time, so that this test can move with the program.
fn eval() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO_BIN_EXE_opforge").unwrap());
    command.arg("eval");
    command
}

fn file(text: &str) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn replies(eval: &mut Command, requests: &[u8]) -> Vec<Value> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(requests).and_then(|()| input.rewind()).unwrap();
    let output = eval.stdin(input).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Whether `actual` has all that `expected` has. An absent gradient stands for zeros.
fn agrees(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Null, Value::Object(tensor)) => tensor["data"].as_array().unwrap().iter().all(|value| value == 0.0),
        (_, Value::Object(fields)) => fields.iter().all(|(key, field)| agrees(&actual[key], field)),
        (Value::Array(own), Value::Array(items)) => {
            own.len() == items.len() && own.iter().zip(items).all(|(a, e)| agrees(a, e))
        }
        _ => match (actual.as_f64(), expected.as_f64()) {
            (Some(actual), Some(expected)) => (actual - expected).abs() <= 1e-9 * (1.0 + expected.abs()),
            _ => actual == expected,
        },
    }
}

#[test]
fn results_and_two_derivatives_match_pytorch() {
    assert_matches_pytorch(&mut eval());
}

#[cfg(all(feature = "cuda", target_os = "linux"))]
#[test]
fn cuda_matches_pytorch() {
    let folder = tempfile::tempdir().unwrap();
    assert_matches_pytorch(stand_in::provide_gpu(&mut eval(), folder.path()).args(["--device", "cuda"]));
}

/// The standard definitions, read as a user's own. Those that lead to a kernel cannot run so.
#[test]
fn definitions_that_are_not_compiled_match_pytorch() {
    let definitions = file(concat!(include_str!("../../../ops.yaml"), include_str!("../../../backward.yaml")));
    let (cases, replies) = serve_fixtures(eval().arg("--ops").arg(definitions.path()));
    let runs = |reply: &Value| !reply["error"].as_str().is_some_and(|error| error.contains("is a Rust function"));
    assert!(replies.iter().filter(|reply| runs(reply)).count() > cases.len() / 2);
    for (case, reply) in cases.iter().zip(&replies).filter(|(_, reply)| runs(reply)) {
        assert!(agrees(reply, &case["expected"]), "{case}\ngave {reply}");
    }
}

#[test]
fn a_users_ops_have_their_axes_faults_and_absent_outputs() {
    let ops = file(include_str!("own.yaml"));
    let tensor =
        |dtype: &str, data: Value| json!({ "dtype": dtype, "shape": [data.as_array().unwrap().len()], "data": data });
    let x = json!({ "dtype": "f64", "shape": [3], "data": [1, 2, 3], "requires_grad": true });
    let cotangents = json!([tensor("f64", json!([1, 1, 1])), null]);
    let requests = [
        json!({ "op": "running", "args": { "x": x, "weights": [0.5, 2] }, "cotangents": cotangents }),
        json!({ "op": "take", "args": { "x": x, "at": tensor("u8", json!([2, 3])) } }),
        json!({ "op": "neg", "args": { "x": x } }),
    ];
    let requests = requests.map(|request| request.to_string()).join("\n");
    let replies = replies(eval().arg("--ops").arg(ops.path()), requests.as_bytes());
    let expected = json!({ "outputs": [{ "data": [2, 5, 8.5] }, null], "grads": { "x": { "data": [3.5, 3, 2] } } });
    assert!(agrees(&replies[0], &expected), "{}", replies[0]);
    assert!(replies[1]["error"].as_str().unwrap().contains("index 3 is out of range"), "{}", replies[1]);
    assert!(agrees(&replies[2], &json!({ "outputs": [{ "data": [-1, -2, -3] }] })), "{}", replies[2]);
}

fn assert_matches_pytorch(eval: &mut Command) {
    let (cases, replies) = serve_fixtures(eval);
    for (case, reply) in cases.iter().zip(&replies) {
        assert!(agrees(reply, &case["expected"]), "{case}\ngave {reply}");
    }
}

/// Each case, and the reply to it.
fn serve_fixtures(eval: &mut Command) -> (Vec<Value>, Vec<Value>) {
    let cases: Vec<Value> =
        include_str!("pytorch.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    // Asking for a second derivative takes the composite rule, so each case runs without that too.
    let first_order = |case: &Value| {
        let mut case = case.clone();
        case["request"].as_object_mut().unwrap().remove("tangents");
        case["expected"].as_object_mut().unwrap().remove("hvp");
        case
    };
    let cases: Vec<_> = cases.iter().flat_map(|case| [first_order(case), case.clone()]).collect();
    let replies =
        replies(eval, cases.iter().map(|case| format!("{}\n", case["request"])).collect::<String>().as_bytes());
    assert_eq!(replies.len(), cases.len());
    (cases, replies)
}

#[test]
fn small_integers_go_in_and_come_out() {
    let cast = |from: &str, data: Value, to: &str| {
        json!({ "op": "cast", "args": { "x": { "dtype": from, "shape": [2], "data": data }, "dtype": to } }).to_string()
    };
    let requests = [
        cast("u8", json!([255, 1]), "i8"),
        cast("i8", json!([-128, 1]), "i32"),
        cast("i32", json!([-1, 258]), "u8"),
        cast("u8", json!([256, 1]), "i8"),
    ];
    let replies = replies(&mut eval(), requests.join("\n").as_bytes());
    for (reply, (dtype, data)) in replies.iter().zip([("i8", [-1, 1]), ("i32", [-128, 1]), ("u8", [255, 2])]) {
        assert_eq!(reply["outputs"][0], json!({ "dtype": dtype, "shape": [2], "data": data }));
    }
    assert!(replies[3]["error"].as_str().unwrap().contains("integers from 0 to 255"), "{}", replies[3]);
}

#[test]
fn a_bad_request_gets_an_error_and_the_next_is_served() {
    let x = json!({ "dtype": "f32", "shape": [2], "data": [1, "-inf"] });
    let bad = [
        (b"{\"op\": \xff".to_vec(), "bad request"),
        (b"[".repeat(10_000), "bad request"),
        (json!({ "args": {} }).to_string().into(), "no `op`"),
        (json!({ "op": "nag" }).to_string().into(), "no op named `nag`"),
        (json!({ "op": "neg", "arg": {} }).to_string().into(), "unknown key `arg`"),
        (
            json!({ "op": "neg", "args": { "x": { "dtype": "f32", "shape": [3], "data": [1] } } }).to_string().into(),
            "neg: x: shape [3] holds 3",
        ),
        (json!({ "op": "neg", "args": { "x": x }, "cotangents": [] }).to_string().into(), "a list of 1"),
    ];
    let good = json!({ "op": "neg", "args": { "x": x } }).to_string().into_bytes();
    let lines: Vec<_> = bad.iter().map(|(line, _)| line.clone()).chain([good]).collect();
    let replies = replies(&mut eval(), &lines.join(&b'\n'));
    for ((_, cause), reply) in bad.iter().zip(&replies) {
        assert!(reply["error"].as_str().unwrap().contains(cause), "{reply} lacks {cause}");
    }
    assert_eq!(replies[bad.len()]["outputs"][0]["data"], json!([-1.0, "inf"]));
}

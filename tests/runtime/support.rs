//! Short ways to make and read small tensors.

use opforge::trace::{Kind, Trace};
use opforge::{Result, Tensor};

/// The bytes of the two-element tensors that most scenarios use.
pub const PAIR: usize = 16;

pub fn tensor(values: &[f64]) -> Tensor {
    Tensor::vector(values).unwrap()
}

pub fn leaf(values: &[f64]) -> Tensor {
    tensor(values).requiring_grad().unwrap()
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_vec().unwrap()
}

pub fn grad(leaf: &Tensor) -> Vec<f64> {
    values(&leaf.grad().unwrap().expect("a gradient"))
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance * (1.0 + e.abs()), "element {index} is {a}, not {e}");
    }
}

/// The names of the events of one kind that happen in `body`.
pub fn events(kind: Kind, body: impl FnOnce() -> Result<()>) -> Vec<String> {
    let trace = Trace::new();
    trace.record("test", body).unwrap();
    trace.events().iter().filter(|event| event.kind() == kind).map(|event| event.name().to_owned()).collect()
}

#[track_caller]
pub fn assert_says<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Runs `body` in a new process, by starting the named test again after a shell command.
#[cfg(unix)]
pub fn in_a_process(test: &str, setup: &str, body: impl FnOnce()) {
    if std::env::var_os("IN_A_PROCESS").is_some() {
        return body();
    }
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!("{setup} && exec \"$0\" --exact {test}")]).arg(std::env::current_exe().unwrap());
    let output = shell.env("IN_A_PROCESS", "1").output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

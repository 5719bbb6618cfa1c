//! opforge's side of `benches/compare.py`, which starts this and takes turns with it.
//!
//! Each line of input names a case, and each line of output is the JSON for one timed run of it.

mod blocks;
mod ops;

use std::collections::HashMap;
use std::time::Instant;

use opforge::memory::{Ledger, release_cached_memory};
use opforge::recompute::Budget;
use opforge::{DType, Result, Tensor};

/// One forward and backward pass, which returns a number by which to check it. It is given the rest of its line.
type Case = Box<dyn Fn(&str) -> Result<Tensor>>;

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--serve") {
        println!("run this benchmark through benches/compare.py");
        return Ok(());
    }
    let mut cases = HashMap::<String, Case>::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let (line, cold) = line.strip_suffix(" cold").map_or((line.as_str(), false), |line| (line, true));
        let (name, setting) = line.split_once(' ').unwrap_or((line, ""));
        if !cases.contains_key(name) {
            cases.insert(name.to_owned(), prepare(name)?);
        }
        if cold {
            release_cached_memory();
            // Starts the kernel's record of peak resident memory again.
            let _ = std::fs::write("/proc/self/clear_refs", "5");
        }
        let (ledger, resident, start) = (Ledger::new(), status_bytes("VmRSS"), Instant::now());
        let result = ledger.scope(|| cases[name](setting))?;
        let (seconds, growth) = (start.elapsed().as_secs_f64(), status_bytes("VmHWM").saturating_sub(resident));
        let check = result.cast(DType::F64)?.abs()?.mean()?.item::<f64>()?;
        println!(
            "{}",
            serde_json::json!({ "seconds": seconds, "check": check, "peak": ledger.peak_activation_bytes(), "resident": growth })
        );
    }
    Ok(())
}

fn prepare(name: &str) -> Result<Case> {
    match name.split_once(':').map(|(kind, size)| (kind, size.parse::<usize>().expect("a size after the colon"))) {
        Some(("blocks", width)) => blocks::case(width),
        Some(("chain", length)) => chain(length),
        _ => ops::case(name),
    }
}

/// Many tiny ops, so that all the time is overhead. The setting is a budget, or empty.
fn chain(length: usize) -> Result<Case> {
    let x = wave(&[16], 1.0)?.requiring_grad()?;
    Ok(Box::new(move |budget| {
        let step = || {
            let loss = opforge::ops::sum((0..length).try_fold(x.clone(), |h, _| opforge::ops::sin(h))?)?;
            loss.backward().map(|()| loss)
        };
        if budget.is_empty() { step() } else { budget.parse::<Budget>()?.scope(step) }
    }))
}

/// Values that the Python side can make too.
fn wave(shape: &[usize], amplitude: f64) -> Result<Tensor> {
    let steps = Tensor::arange(0, shape.iter().product::<usize>())?.cast(DType::F64)?;
    ((steps.square()? * 1e-3)?.sin()? * amplitude)?.cast(DType::F32)?.reshape(shape)
}

/// Zero where there is no /proc.
fn status_bytes(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find(|line| line.starts_with(field));
    line.and_then(|line| line.split_whitespace().nth(1)?.parse::<usize>().ok()).unwrap_or(0) * 1024
}

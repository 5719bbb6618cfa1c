//! Memory budgets.

use opforge::memory::Ledger;
use opforge::recompute::Budget;
use opforge::trace::Kind;
use opforge::{DType, ErrorKind, Param, Result, Tensor, ops};

use crate::support::{assert_says, events, grad, leaf, values};

const KIB: usize = 1024;

fn step(x: &Tensor, depth: usize) -> Result<()> {
    ops::sum((0..depth).try_fold(x.clone(), |h, _| h.sin())?)?.backward()
}

/// How many calls are replayed for a chain of `depth` tensors when `room` of them fit.
fn replays(depth: usize, room: usize) -> usize {
    let (x, plain, ledger) = (leaf(&[0.5; KIB / 8]), leaf(&[0.5; KIB / 8]), Ledger::new());
    // A ledger that is entered inside the scope is no way out of it.
    let replays = events(Kind::Replay, || Budget::new(room * KIB + 64).scope(|| ledger.scope(|| step(&x, depth))));
    assert!(ledger.peak_activation_bytes() <= room * KIB + 64 && ledger.activation_bytes() == 0);
    step(&plain, depth).unwrap();
    assert_eq!(grad(&x), grad(&plain));
    replays.len()
}

#[test]
fn a_budget_replays_little_more_than_it_must() {
    assert_eq!(replays(100, 101), 0);
    for (depth, room, most) in [(100, 50, 55), (1000, 100, 1000), (1000, 50, 1700), (1000, 20, 4500)] {
        let replays = replays(depth, room);
        assert!(replays <= most, "{replays} replays for {depth} ops in room for {room}");
    }
}

#[test]
fn the_smallest_budget_is_one_op_at_work() {
    assert!(replays(30, 3) <= 30 * 30 / 2);
}

#[test]
fn a_budget_holds_when_shapes_change() -> Result<()> {
    let (budget, ledger) = (Budget::new(16 * KIB), Ledger::new());
    for len in [16, 256, 64, 300] {
        let x = leaf(&vec![0.5; len]);
        ledger.scope(|| budget.scope(|| step(&x, 40)))?;
    }
    assert!((14 * KIB..=16 * KIB).contains(&ledger.peak_activation_bytes()));
    Ok(())
}

#[test]
fn an_impossible_budget_gives_a_lower_bound() {
    let x = leaf(&[0.5; KIB / 8]);
    let mut budget = 100;
    let mut bounds = Vec::new();
    while let Err(error) = Budget::new(budget).scope(|| step(&x, 10)) {
        assert!(error.to_string().contains("`Budget::sufficient_for`"), "{error}");
        let needed = error.needed_bytes().unwrap();
        assert!(
            error.kind() == ErrorKind::Budget && needed > budget && error.to_string().contains(&needed.to_string())
        );
        assert!(Budget::new(needed - 1).scope(|| step(&x, 10)).is_err(), "{needed} is no lower bound");
        bounds.push(needed);
        budget = needed;
    }
    assert_eq!(bounds[..2], [KIB, 2 * KIB]);
}

#[test]
fn a_pass_that_fails_half_way_leaves_no_usable_gradient() -> Result<()> {
    let (early, late) = (Param::new(Tensor::ones([4096], DType::F64)?)?, Param::new(Tensor::ones([1], DType::F64)?)?);
    // Forward needs next to nothing, and so does the gradient of `late`. That of `early` does not fit.
    let step = || (early.tensor().amax()? * &late)?.backward();
    assert_eq!(Budget::new(KIB).scope(step).unwrap_err().kind(), ErrorKind::Budget);
    assert_says(late.grad(), &["incomplete", "zero_grad"]);
    assert_eq!(values(&late.tensor()), [1.0]);
    late.zero_grad();
    step()?;
    assert_eq!(values(&late.grad()?.unwrap()), [1.0]);
    Ok(())
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let bytes = |text: &str| text.parse::<Budget>().map(|budget| budget.bytes());
    assert_eq!(["64MiB", " 1.5 kb ", "4096", "2GiB"].map(|text| bytes(text).unwrap()), [64 << 20, 1500, 4096, 2 << 30]);
    for text in ["", "MiB", "-1", "64M", "nan", "1,5GB"] {
        assert_says(bytes(text), &["is not a size"]);
    }
}

#[test]
fn what_only_the_log_keeps_alive_does_not_break_a_budget() -> Result<()> {
    let weight = Tensor::ones([32, 32], DType::F64)?;
    Budget::new(4 * KIB).scope(|| {
        let mut total = Tensor::scalar(0.0)?;
        for _ in 0..20 {
            let batch = Tensor::from_slice(&[1.0; KIB / 8], [4, 32])?;
            total = (total + batch.matmul(&weight)?.mean()?)?;
        }
        assert_eq!(values(&total), [640.0]);
        Ok(())
    })
}

#[test]
fn a_logged_op_keeps_little_besides_its_tensors() {
    const OPS: usize = 20_000;
    let (x, budget) = (leaf(&[0.5; KIB / 8]), 400 * KIB);
    let heap = allocation_counter::measure(|| Budget::new(budget).scope(|| step(&x, OPS)).unwrap());
    let per_op = (heap.bytes_max as usize - budget) / OPS;
    assert!(per_op <= 620, "{per_op} bytes for each op");
}

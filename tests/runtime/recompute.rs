//! Regions of recompute.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use opforge::autograd::{Backward, is_grad_enabled};
use opforge::kernel::{Array, Context};
use opforge::memory::{Ledger, Report, retained_bytes};
use opforge::ops::{self, LayerNormOptions, OPS as STANDARD};
use opforge::recompute::{Budget, Selective};
use opforge::trace::{Kind, Trace};
use opforge::{DType, Param, Result, Tensor, no_grad, random, recompute};

use crate::support::{PAIR, assert_says, events, grad, leaf, tensor, values};

opforge::define_ops!(
    "
- op: jitter
  args: (Tensor x)
  random: true
  kernel: jitter_kernel
  backward: none

- op: secret_jitter
  args: (Tensor x)
  kernel: secret_jitter_kernel
  backward: none
"
);

#[opforge::kernel]
fn jitter_kernel(context: &Context, x: &Tensor) -> Result<Tensor> {
    let mut noise = Array::<f64>::new(x.shape())?;
    context.fill_uniform(0, &mut noise)?;
    x + noise.into_tensor() + Tensor::randn(x.shape(), x.dtype())?
}

#[opforge::kernel]
fn secret_jitter_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    x.dropout(0.5)
}

/// A way to run a body.
type Region<'a> = &'a dyn Fn(&dyn Fn() -> Result<Tensor>) -> Result<Tensor>;

/// Runs `region` with `g` captured, and drops every handle to the data before backward.
fn check_capture(region: impl Fn(Tensor, Tensor) -> Result<Tensor>) -> Result<()> {
    let (x, g) = (Param::new(tensor(&[1.0, 2.0]))?, Param::new(tensor(&[3.0, 4.0]))?);
    let y = region(x.tensor(), g.tensor())?;
    x.set(tensor(&[0.0, 0.0]))?;
    g.set(tensor(&[0.0, 0.0]))?;
    y.sum()?.backward()?;
    assert_eq!([x, g].map(|param| values(&param.grad().unwrap().unwrap())), [[6.0, 16.0], [1.0, 4.0]]);
    Ok(())
}

#[test]
fn c1_a_captured_tensor_is_pinned() -> Result<()> {
    check_capture(|x, g| recompute(|| &x * &x * &g))?;
    let x = leaf(&[1.0, 2.0]);
    let frozen = tensor(&[3.0, 4.0]);
    recompute(move || (&x * &x * frozen).map(|y| (x, y))).and_then(|(x, y)| {
        y.sum()?.backward()?;
        assert_eq!(grad(&x), [6.0, 16.0]);
        Ok(())
    })
}

#[test]
fn c2_however_it_is_reached() -> Result<()> {
    struct Layer {
        gain: Tensor,
    }
    check_capture(|x, g| Ok([vec![g]]).and_then(|[list]| recompute(|| &x * &x * &list[0])))?;
    check_capture(|x, g| Ok(HashMap::from([("g", g)])).and_then(|map| recompute(|| &x * &x * &map["g"])))?;
    check_capture(|x, gain| Ok(Layer { gain }).and_then(|layer| recompute(|| &x * &x * &layer.gain)))
}

#[test]
fn c3_two_regions_share_a_non_leaf() -> Result<()> {
    let w = leaf(&[1.0, 2.0]);
    let h = (&w * 2.0)?;
    (recompute(|| h.square())? + recompute(|| h.square())?)?.sum()?.backward()?;
    assert_eq!(grad(&w), [16.0, 32.0]);
    Ok(())
}

#[test]
fn c4_arguments_of_every_kind() -> Result<()> {
    let gradients = |wrap: Region| -> Result<_> {
        let (a, b) = (leaf(&[1.0, 2.0, 4.0]), leaf(&[3.0, -1.0, 0.5]));
        let body = || {
            let named = STANDARD.get("div")?.call([("y", (&b).into()), ("x", a.sin()?.into())])?.remove(0);
            let normalized = named.layer_norm_with([3], LayerNormOptions::new().bias(&b))?;
            ops::cat([&normalized, &a, &(&named * &named)?, &a])?.sin()
        };
        wrap(&body)?.sum()?.backward()?;
        Ok([grad(&a), grad(&b)])
    };
    assert_eq!(gradients(&|body| recompute(body))?, gradients(&|body| body())?);
    Ok(())
}

#[test]
fn c5_only_a_captured_weight_wants_a_gradient() -> Result<()> {
    let (x, w) = (tensor(&[0.5, 1.0]), leaf(&[5.0, 6.0]));
    recompute(|| &x * 2.0 * &w)?.sum()?.backward()?;
    assert_eq!(grad(&w), [1.0, 2.0]);
    Ok(())
}

#[test]
fn c6_nothing_wants_a_gradient() -> Result<()> {
    let ledger = Ledger::new();
    let y = ledger.scope(|| recompute(|| tensor(&[1.0, 2.0]).square()?.square()))?;
    assert_eq!((values(&y), y.requires_grad(), ledger.activation_bytes()), (vec![1.0, 16.0], false, PAIR));
    Ok(())
}

#[test]
fn c7_dropout_repeats_and_the_stream_moves_on() -> Result<()> {
    let run = |recomputed: bool| -> Result<_> {
        random::seed(3);
        let (x, w) = (leaf(&[1.0; 64]), leaf(&[1.0; 64]));
        let body = || x.dropout(0.5)? * &w;
        let y = if recomputed { recompute(body) } else { body() }?;
        y.sum()?.backward()?;
        assert!(grad(&x) == values(&y) && grad(&w) == values(&y));
        Ok((values(&y), values(&Tensor::rand([4], DType::F64)?)))
    };
    assert_eq!(run(true)?, run(false)?);
    Ok(())
}

#[test]
fn c8_user_code_runs_once() -> Result<()> {
    let (x, bumps, row) = (leaf(&[1.0, 2.0, 3.0]), Cell::new(0), Cell::new(1_i64));
    let y = recompute(|| {
        bumps.set(bumps.get() + 1);
        x.index_select(0, Tensor::from_slice(&[row.get()], [1])?)?.square()
    })?;
    row.set(2);
    y.backward()?;
    assert_eq!((bumps.get(), grad(&x)), (1, vec![0.0, 4.0, 0.0]));
    Ok(())
}

#[test]
fn c9_regions_nest_on_kept_graphs_and_to_second_order() -> Result<()> {
    let x = leaf(&[2.0]);
    let y = recompute(|| recompute(|| x.square())?.square())?;
    assert_eq!(values(&y), [16.0]);
    for _ in 0..2 {
        assert_eq!(values(&Backward::new().root(&y).keep_graph().gradient(&x)?.unwrap()), [32.0]);
        assert_eq!(retained_bytes([&y]), 8, "a kept graph drops what it replayed");
    }
    let slope = Backward::new().root(&y).create_graph().gradient(&x)?.unwrap();
    assert_eq!(values(&Backward::new().root(&slope).gradient(&x)?.unwrap()), [48.0]);
    Ok(())
}

const KIB: usize = 1024;

fn sines(x: Tensor, count: usize) -> Result<Tensor> {
    (0..count).try_fold(x, |h, _| h.sin())
}

/// The peak in whole tensors of a KiB, and how many calls were replayed.
fn peak_and_replays(keep_graph: bool, forward: impl FnOnce(Tensor) -> Result<Tensor>) -> (usize, usize) {
    let (x, ledger) = (leaf(&[0.5; KIB / 8]), Ledger::new());
    let backward = if keep_graph { Backward::new().keep_graph() } else { Backward::new() };
    let replays = events(Kind::Replay, || ledger.scope(|| backward.root(&ops::sum(forward(x)?)?).accumulate()));
    assert_eq!(ledger.activation_bytes(), 0);
    (ledger.peak_activation_bytes() / KIB, replays.len())
}

#[test]
fn c10_the_peak_is_the_boundaries_and_one_interior() {
    let regions = |x| (0..8).try_fold(x, |h, _| recompute(|| sines(h, 10)));
    // Seven boundaries, and nine values inside a region. The gradient overwrites one of those, unless the graph is kept.
    assert_eq!(peak_and_replays(false, regions), (7 + 9, 8 * 9));
    assert_eq!(peak_and_replays(true, regions), (7 + 9 + 1, 8 * 9));
    assert_eq!(peak_and_replays(false, |x| sines(x, 80)), (80, 0));
}

#[test]
fn an_outer_region_replays_inner_ones_one_at_a_time() {
    let nested = |x| recompute(|| (0..8).try_fold(x, |h, _| recompute(|| sines(h, 10))));
    let (peak, replays) = peak_and_replays(false, nested);
    assert_eq!((peak, replays), (7 + 9, 70 + 8 * 9));
}

#[test]
fn c11_a_policy_that_may_choose_keeps_the_sum_and_not_its_terms() -> Result<()> {
    let selective: Region = &|body| Selective::new().scope(body);
    let budget: Region = &|body| Budget::new(1 << 20).scope(body);
    for region in [selective, budget] {
        let (w, ledger) = (leaf(&[1.0, 2.0]), Ledger::new());
        let (a, b) = ledger.scope(|| ((&w * 2.0).unwrap(), (&w * 3.0).unwrap()));
        let y = ledger.scope(|| region(&|| (&a + &b)?.square()))?.sum()?;
        drop((a, b));
        assert_eq!(ledger.activation_bytes(), PAIR);
        y.backward()?;
        assert_eq!(grad(&w), [50.0, 100.0]);

        let w = Param::new(Tensor::eye(2, DType::F64)?)?;
        let y = region(&|| (ops::matmul(&w, &w)? + ops::matmul(&w, &w)?)?.square())?;
        assert_eq!(retained_bytes([&y]), 2 * PAIR);
    }
    Ok(())
}

#[test]
fn c12_an_error_or_a_panic_leaves_no_trace() -> Result<()> {
    let (x, ledger) = (leaf(&[1.0, 2.0]), Ledger::new());
    ledger.scope(|| {
        assert!(recompute(|| x.exp()?.sin()?.reshape([3])).is_err());
        let panics = || recompute(|| Budget::new(64).scope(|| x.exp().map(|_kept| no_grad(|| panic!("in a region")))));
        assert!(catch_unwind(AssertUnwindSafe(|| -> Result<()> { panics() })).is_err());
    });
    assert!(ledger.activation_bytes() == 0 && is_grad_enabled());
    assert_eq!(retained_bytes([&sines(x, 9)?]), 9 * PAIR, "neither the region nor the budget is still in force");
    Ok(())
}

#[test]
fn c13_a_region_returns_or_leaks_anything() -> Result<()> {
    struct Results {
        input: Tensor,
        mask: Tensor,
        fourth: Tensor,
    }
    let (x, mut leaked) = (leaf(&[1.0, 2.0]), None);
    let results = recompute(|| -> Result<_> {
        let square = leaked.insert(x.square()?);
        Ok(Results { input: x.clone(), mask: square.gt(2.0)?, fourth: square.square()? })
    })?;
    let y = ops::r#where(results.mask, results.fourth, (leaked.unwrap() * results.input)?)?;
    assert_eq!(values(&y), [1.0, 16.0]);
    y.sum()?.backward()?;
    assert_eq!(grad(&x), [3.0, 32.0]);
    Ok(())
}

#[test]
fn only_the_calls_that_backward_needs_are_replayed() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    let y = recompute(|| {
        let _unused = x.tanh()?.tanh()?;
        (x.cos()?.reshape([2, 1])?.sin()? * 2.0)?.sum()
    })?;
    assert_eq!(Report::of([&y]).total_bytes(), PAIR);
    assert_eq!(events(Kind::Replay, || y.backward()), ["cos"]);
    Ok(())
}

#[test]
fn replays_stay_linear_where_nothing_on_the_trunk_is_saved() -> Result<()> {
    let x = leaf(&[1.0]);
    let y = recompute(|| {
        let (mut trunk, mut total) = (x.clone(), tensor(&[0.0]));
        for _ in 0..200 {
            trunk = (trunk + 1.0)?;
            total = (total + trunk.exp()?)?;
        }
        Ok::<_, opforge::Error>(total)
    })?;
    assert!(events(Kind::Replay, || y.backward()).len() <= 3 * 200);
    Ok(())
}

#[test]
fn a_hand_written_kernel_replays_with_the_same_draws() -> Result<()> {
    let (x, w) = (tensor(&[0.0; 8]), leaf(&[1.0; 8]));
    let y = recompute(|| jitter(&x)? * &w)?;
    assert_eq!(events(Kind::Replay, || y.sum()?.backward()), ["jitter"]);
    assert_eq!(grad(&w), values(&y));
    assert_says(secret_jitter(&x), &["secret_jitter", "random: true"]);
    Ok(())
}

#[test]
fn selective_keeps_what_is_costly_and_replays_the_rest() -> Result<()> {
    let (x, w) = (Tensor::ones([4, 4], DType::F64)?, Param::new(Tensor::eye(4, DType::F64)?)?);
    let block = || x.matmul(&w)?.gelu()?.sin()?.matmul(&w)?.sum();
    let y = Selective::new().scope(block)?;
    assert_eq!(retained_bytes([&y]), 2 * 128);
    assert_eq!(events(Kind::Replay, || y.backward()), ["gelu", "sin"]);
    let y = Selective::costly_if(|call| call.flops() > 0.0 || call.op() == "gelu").scope(block)?;
    assert_eq!(events(Kind::Replay, || y.backward()), ["sin"]);
    Ok(())
}

#[test]
fn a_long_log_fits_a_small_stack() {
    let run = || -> Result<()> {
        let x = leaf(&[0.0]);
        drop(recompute(|| sines(x.clone(), 50_000))?);
        recompute(|| sines(x.clone(), 50_000))?.backward()?;
        assert_eq!(grad(&x), [1.0]);
        Ok(())
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap().unwrap();
}

#[test]
fn a_trace_is_chrome_json_with_replays_and_live_bytes() -> Result<()> {
    let (x, trace) = (leaf(&[1.0]), Trace::new());
    trace.record("a \"lane\"", || recompute(|| sines(x, 2))?.backward())?;
    let json: serde_json::Value = serde_json::from_str(&trace.to_json()).unwrap();
    let named = |phase| json["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase);
    assert_eq!(
        named("X").map(|event| &event["name"]).collect::<Vec<_>>(),
        ["sin", "sin", "replay sin", "sin_grad", "sin_grad"]
    );
    assert_eq!(named("M").next().unwrap()["args"]["name"], "a \"lane\"");
    assert_eq!(named("C").next().unwrap()["args"]["bytes"], 16);
    Ok(())
}

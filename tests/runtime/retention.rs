//! What a graph keeps and frees, in bytes.

use opforge::autograd::Backward;
use opforge::memory::{Ledger, Report, retained_bytes};
use opforge::trace::Kind;
use opforge::{DType, Param, Result, Tensor, no_grad, ops};

use crate::support::{PAIR, assert_says, events, grad, leaf, tensor, values};

#[test]
fn r1_a_frozen_input_makes_no_node() -> Result<()> {
    let (a, w) = (tensor(&[1.0, 2.0]), leaf(&[3.0, 4.0]));
    let squared = a.square()?;
    assert!(!squared.requires_grad());
    assert_eq!(events(Kind::Backward, || (squared * &w)?.sum()?.backward()), ["sum_grad", "mul_grad"]);
    assert_eq!(grad(&w), [1.0, 4.0]);
    assert!(a.grad()?.is_none());
    Ok(())
}

#[test]
fn r2_a_handle_outlives_backward() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    let h = (&x * 2.0)?;
    let loss = h.sum()?;
    assert_eq!(values(&h), [2.0, 4.0]);
    loss.backward()?;
    assert_eq!((values(&h), grad(&x)), (vec![2.0, 4.0], vec![2.0, 2.0]));
    Ok(())
}

#[test]
fn r3_a_shape_only_input_is_freed_before_backward() -> Result<()> {
    let (x, ledger) = (leaf(&[1.0, 2.0]), Ledger::new());
    let h = ledger.scope(|| &x * 2.0)?;
    let loss = h.sum()?;
    assert_eq!(ledger.activation_bytes(), PAIR);
    drop(h);
    assert_eq!(ledger.activation_bytes(), 0);
    loss.backward()?;
    assert_eq!(grad(&x), [2.0, 2.0]);
    Ok(())
}

#[test]
fn r4_one_use_that_reads_the_data_keeps_it() -> Result<()> {
    let (x, ledger) = (leaf(&[1.0, 2.0]), Ledger::new());
    let h = ledger.scope(|| &x * 2.0)?;
    let loss = (h.sum()? + (&h * &h)?.sum()?)?;
    drop(h);
    assert_eq!(ledger.activation_bytes(), PAIR);
    loss.backward()?;
    assert_eq!((grad(&x), ledger.activation_bytes()), (vec![10.0, 18.0], 0));
    Ok(())
}

#[test]
fn r6_a_graph_outlives_what_built_it() -> Result<()> {
    let x = Param::new(tensor(&[1.0, 2.0]))?;
    let loss = {
        let (model, input) = (x.clone(), tensor(&[1.0, 1.0]));
        let forward = move || (&model * &model * &input)?.sum();
        forward()?
    };
    loss.backward()?;
    assert_eq!(values(&x.grad()?.unwrap()), [2.0, 4.0]);
    Ok(())
}

#[test]
fn r7_two_graphs_run_backward_in_either_order() -> Result<()> {
    for order in [[0, 1], [1, 0]] {
        let inputs = [leaf(&[1.0, 2.0]), leaf(&[3.0, 4.0])];
        let losses = inputs.each_ref().map(|x| (x * x).unwrap().sum().unwrap());
        order.iter().try_for_each(|&index| losses[index].backward())?;
        assert_eq!(inputs.each_ref().map(grad), [[2.0, 4.0], [6.0, 8.0]]);
    }
    Ok(())
}

#[test]
fn r8_dropping_a_result_frees_everything() -> Result<()> {
    let ledger = Ledger::new();
    let loss = ledger.scope(|| leaf(&[1.0, 2.0]).sin()?.exp()?.sum())?;
    assert_eq!(ledger.activation_bytes(), 2 * PAIR + 8);
    drop(loss);
    assert_eq!(ledger.activation_bytes() + ledger.state_bytes(), 0);
    Ok(())
}

#[test]
fn r9_cat_gives_each_input_its_own_part() -> Result<()> {
    let (a, b) = (tensor(&[1.0, 2.0]), leaf(&[3.0]));
    Backward::new().seeded(&ops::cat([&a, &b])?, tensor(&[10.0, 20.0, 30.0])).accumulate()?;
    assert_eq!(grad(&b), [30.0]);
    Ok(())
}

#[test]
fn r10_an_unused_output_counts_as_zero() -> Result<()> {
    let x = leaf(&[1.0, 2.0, 3.0]);
    x.split([1, 2])?[1].sum()?.backward()?;
    assert_eq!(grad(&x), [0.0, 1.0, 1.0]);
    Ok(())
}

#[test]
fn r12_a_second_backward_says_how_to_keep_the_graph() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    let loss = (&x * &x)?.sum()?;
    Backward::new().root(&loss).keep_graph().accumulate()?;
    loss.backward()?;
    assert_says(loss.backward(), &["keep_graph"]);
    assert_eq!(grad(&x), [4.0, 8.0]);
    Ok(())
}

#[test]
fn r13_a_million_ops_fit_a_small_stack() {
    let run = || -> Result<()> {
        let x = leaf(&[1.0]);
        let chain = || (0..1_000_000).try_fold(x.clone(), |h, _| -h);
        drop(chain()?);
        chain()?.backward()?;
        assert_eq!(grad(&x), [1.0]);
        Ok(())
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap().unwrap();
}

#[test]
fn only_wanted_gradients_keep_anything() -> Result<()> {
    let (x, y) = (leaf(&[1.0, 2.0]), leaf(&[3.0]));
    assert_eq!(retained_bytes([&(&x * &y)?]), PAIR + 8);
    assert_eq!(retained_bytes([&(&x * y.detach())?]), 8);
    assert_eq!(retained_bytes([&(x.detach() * &y)?]), PAIR);
    assert_eq!(retained_bytes([&(&x * 2.0)?, &x.dropout(0.5)?, &no_grad(|| &x * &y)?]), 0);
    Ok(())
}

#[test]
fn backward_frees_each_buffer_as_it_goes() -> Result<()> {
    let (x, ledger) = (Tensor::ones([128], DType::F64)?.requiring_grad()?, Ledger::new());
    ledger.scope(|| ops::sum((0..10).try_fold(x.clone(), |h, _| h.tanh())?)?.backward())?;
    // The ten outputs, the loss and its gradient. Every later gradient overwrites a buffer that is done with.
    assert_eq!(ledger.peak_activation_bytes(), 10 * 1024 + 16);
    assert_eq!((ledger.activation_bytes(), ledger.state_bytes()), (0, 1024));
    Ok(())
}

#[test]
fn only_an_unshared_input_passed_by_value_is_overwritten() -> Result<()> {
    for len in [4, 100_000] {
        let ledger = Ledger::new();
        ledger.scope(|| -> Result<()> {
            let x = ops::exp(ops::neg(Tensor::zeros([len], DType::F32)?)?)?;
            assert_eq!(ledger.peak_activation_bytes(), 4 * len);
            let (borrowed, cloned, viewed) = (ops::neg(&x)?, ops::neg(x.clone())?, ops::neg(x.reshape([2, -1])?)?);
            assert!([borrowed, cloned, viewed].iter().all(|result| values(result) == vec![-1.0; len]));
            assert_eq!(values(&x), vec![1.0; len]);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_report_names_the_op_the_line_and_the_reason() -> Result<()> {
    let (x, w) = (leaf(&[1.0, 2.0]), Param::new(tensor(&[3.0, 4.0]))?);
    let (product, line) = (&x * &w, line!());
    let report = Report::of([&product?]);
    let [entry] = report.entries() else { panic!("{report}") };
    assert_eq!((entry.op(), entry.bytes(), entry.reason()), ("mul", PAIR, "the gradient of y reads x"));
    assert!(report.to_string().contains(&format!("retention.rs:{line}:")));
    Ok(())
}

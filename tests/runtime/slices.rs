//! The gradient of a slice is added where it belongs.

use opforge::autograd::Backward;
use opforge::memory::Ledger;
use opforge::{DType, Param, Result, Tensor, ops};
use proptest::prelude::*;

use crate::support::{assert_says, grad, leaf, values};

const STEPS: usize = 64;
const WIDTH: usize = 128;

type Step = fn(&Tensor, usize) -> Result<Tensor>;

#[test]
fn a_loop_over_slices_allocates_in_proportion_to_the_tensor() -> Result<()> {
    let steps: [Step; 5] = [
        |x, t| x.select(0, t),
        |x, t| x.narrow(1, 2 * t, 2),
        |x, t| x.slice((t, ..WIDTH)),
        |x, t| x.transpose(0, 1)?.select(1, t),
        |x, t| x.reshape([STEPS, 2, WIDTH / 2])?.permute([1, 2, 0])?.select(2, t),
    ];
    for (step, dtype, is_leaf) in
        steps.iter().flat_map(|step| [(step, DType::F32, true), (step, DType::BF16, true), (step, DType::F32, false)])
    {
        let w = Param::new(Tensor::ones([STEPS, WIDTH], dtype)?)?;
        let x = if is_leaf { w.tensor() } else { (&w * 1.0)? };
        let loss = ops::stack((0..STEPS).map(|t| step(&x, t)?.sum()).collect::<Result<Vec<_>>>()?)?.sum()?;
        let allocated = allocation_counter::measure(|| loss.backward().unwrap()).bytes_total as usize;
        assert_eq!(values(&w.grad()?.unwrap()), [1.0; STEPS * WIDTH]);
        // A whole gradient for each step would be 64 times the tensor.
        assert!(allocated < 12 * 4 * STEPS * WIDTH, "{allocated} bytes");
    }
    Ok(())
}

#[test]
fn a_slice_of_a_parameter_needs_no_temporary() -> Result<()> {
    let (experts, ledger) = (Param::new(Tensor::ones([8, 1024], DType::F32)?)?, Ledger::new());
    ledger.scope(|| ops::select(&experts, 0, 3)?.sum()?.backward())?;
    assert_eq!((ledger.peak_activation_bytes(), ledger.state_bytes()), (8, 8 * 4096));
    Ok(())
}

#[test]
fn nothing_that_a_caller_holds_is_added_to() -> Result<()> {
    let x = leaf(&[1.0, 2.0, 3.0]);
    let (h, seed) = ((&x * 1.0)?, Tensor::ones([3], DType::F64)?);
    Backward::new().seeded(&h, &seed).seeded(&h.narrow(0, 1, 1)?, 5.0).accumulate()?;
    let held = x.grad()?.unwrap();
    let first = x.select(0, 0)?;
    first.backward()?;
    assert_eq!([values(&seed), values(&held), grad(&x)], [[1.0; 3], [1.0, 6.0, 1.0], [2.0, 6.0, 1.0]]);
    assert_says(first.backward(), &["already run"]);
    Ok(())
}

/// A chain of views, each chosen by three numbers.
fn view(x: &Tensor, choices: &[[usize; 3]]) -> Result<Vec<Tensor>> {
    let mut views = vec![x.clone()];
    for &[kind, a, b] in choices {
        let x = &views[views.len() - 1];
        let (dim, other) = (a % x.ndim(), b % x.ndim());
        let (size, start) = (x.shape()[dim], b % (x.shape()[dim] + 1));
        views.push(match kind % 6 {
            0 => x.transpose(dim, other),
            1 => x.permute((0..x.ndim()).map(|at| (at + a) % x.ndim()).collect::<Vec<_>>()),
            2 if x.numel() % 2 == 0 => x.reshape([2, x.numel() / 2]),
            2 => x.flatten(),
            3 => x.contiguous(),
            4 => x.narrow(dim, start / 2, size - start / 2),
            _ => x.narrow(dim, start / 2, size.div_ceil(2)),
        }?);
    }
    Ok(views)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500)
    })]

    /// A pass that creates a graph goes through each view's rule.
    #[test]
    fn any_chain_of_views_gets_the_gradients_of_its_rules(
        choices in prop::collection::vec([0..6_usize, 0..9_usize, 0..9_usize], 1..7),
        middle in 0..7_usize,
    ) {
        let x = Tensor::zeros([4, 3, 6], DType::F64)?.requiring_grad()?;
        let views = view(&x, &choices)?;
        let (last, middle) = (&views[views.len() - 1], &views[middle % views.len()]);
        let seed = Tensor::arange(1, last.numel() + 1)?.cast(DType::F64)?.reshape(last.shape())?;
        let pass = || Backward::new().seeded(last, &seed).seeded(middle, 0.5).keep_graph();
        let read = |gradients: Vec<Option<Tensor>>| gradients.iter().flatten().map(values).collect::<Vec<_>>();
        let expected = read(pass().create_graph().gradients([&x, middle])?);
        prop_assert_eq!(&read(pass().gradients([&x, middle])?), &expected);
        let (now, later) = pass().input_half([middle])?;
        later.accumulate()?;
        prop_assert_eq!(&read(now)[0], &expected[1]);
        if middle.grad().is_err() {
            prop_assert_eq!(&grad(&x), &expected[0]);
        }
    }
}

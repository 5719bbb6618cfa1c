//! Random programs give the same bits under every policy, stay within their budget, and leave nothing behind.

use opforge::autograd::Backward;
use opforge::memory::Ledger;
use opforge::random::Stream;
use opforge::recompute::{Budget, Selective};
use opforge::{DType, ErrorKind, Result, Tensor, no_grad, ops, recompute};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const SIDE: usize = 8;
const TENSOR_BYTES: usize = SIDE * SIDE * 4;
const REGISTERS: usize = 4;

#[derive(Clone, Debug)]
enum Step {
    /// An op, the two registers that it may read, and the one that it writes.
    Op(usize, [usize; 3]),
    Full(Vec<Step>),
    Selective(Vec<Step>),
}

fn program() -> impl Strategy<Value = Vec<Step>> {
    let op = (0..14_usize, prop::array::uniform3(0..REGISTERS)).prop_map(|(op, registers)| Step::Op(op, registers));
    let step = op.prop_recursive(3, 24, 6, |inner| {
        let steps = prop::collection::vec(inner, 0..6);
        prop_oneof![steps.clone().prop_map(Step::Full), steps.prop_map(Step::Selective)]
    });
    prop::collection::vec(step, 1..24)
}

fn apply(op: usize, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match op {
        0 => a + b,
        1 => (a * b)?.tanh(),
        2 => a.sin(),
        3 => a.dropout(0.3),
        4 => a.transpose(0, 1),
        5 => a.matmul(b)?.softsign(),
        6 => a.softmax(0),
        7 => a.layer_norm([SIDE]),
        8 => a.narrow(0, 2, 1)?.expand([SIDE, SIDE]),
        9 => ops::cat([&b.chunk(2)?[1], &a.chunk(2)?[0]]),
        10 => ops::r#where(a.gt(b)?, a.cos()?, b),
        11 => no_grad(|| a.cos())? * b,
        12 => ops::swiglu(a.transpose(0, 1)?.reshape([-1])?.reshape([SIDE, SIDE])?, b.detach().tanh()?),
        _ => a - Tensor::randn([SIDE], DType::F32)?,
    }
}

fn run(steps: &[Step], registers: &mut [Tensor], with_regions: bool) -> Result<()> {
    for step in steps {
        match step {
            &Step::Op(op, [a, b, out]) => registers[out] = apply(op, &registers[a], &registers[b])?,
            Step::Full(inner) if with_regions => recompute(|| run(inner, registers, true))?,
            Step::Selective(inner) if with_regions => Selective::new().scope(|| run(inner, registers, true))?,
            Step::Full(inner) | Step::Selective(inner) => run(inner, registers, false)?,
        }
    }
    Ok(())
}

/// The bits of each input's gradient: of the loss, or of the norm of the loss's gradient.
fn gradients(
    steps: &[Step],
    inputs: &[Tensor],
    with_regions: bool,
    second_order: bool,
) -> Result<Vec<Option<Vec<u32>>>> {
    let total = |tensors: Vec<Tensor>| {
        tensors.into_iter().try_fold(inputs[0].sum()?, |total, tensor| total + tensor.sin()?.sum()?)
    };
    let mut registers: Vec<_> = (0..REGISTERS).map(|index| inputs[index % inputs.len()].clone()).collect();
    Stream::new(5).scope(|| run(steps, &mut registers, with_regions))?;
    let mut loss = total(registers)?;
    if second_order {
        loss = total(Backward::new().root(&loss).create_graph().gradients(inputs)?.into_iter().flatten().collect())?;
    }
    let bits = |gradient: Tensor| gradient.to_vec::<f32>().map(|values| values.into_iter().map(f32::to_bits).collect());
    Backward::new().root(&loss).gradients(inputs)?.into_iter().map(|gradient| gradient.map(bits).transpose()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_policy_gives_the_same_bits(steps in program(), share in 0.2..1.0_f64, second_order in prop::bool::weighted(0.3)) {
        let inputs = [0; 3].map(|_| Tensor::randn([SIDE, SIDE], DType::F32).and_then(Tensor::requiring_grad).unwrap());
        let plain = Ledger::new();
        let expected = plain.scope(|| gradients(&steps, &inputs, false, second_order))?;

        let ledger = Ledger::new();
        prop_assert_eq!(&ledger.scope(|| gradients(&steps, &inputs, true, second_order))?, &expected);
        prop_assert_eq!(&ledger.scope(|| recompute(|| gradients(&steps, &inputs, true, second_order)))?, &expected);
        for with_regions in [false, true] {
            let budget = (plain.peak_activation_bytes() as f64 * share) as usize;
            ledger.reset_peak();
            match ledger.scope(|| Budget::new(budget).scope(|| gradients(&steps, &inputs, with_regions, second_order))) {
                Ok(actual) => prop_assert_eq!(&actual, &expected),
                Err(error) => {
                    prop_assert_eq!(error.kind(), ErrorKind::Budget);
                    // The registers, their gradients and one op's work always fit into this much.
                    prop_assert!(second_order || budget < 24 * TENSOR_BYTES, "{}", error);
                }
            }
            prop_assert!(ledger.peak_activation_bytes() <= budget);
            prop_assert_eq!(ledger.activation_bytes() + ledger.state_bytes(), 0);
        }
    }
}

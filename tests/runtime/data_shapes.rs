//! Ops whose result's shape depends on data, and the random ones of language models.

use opforge::ops::{self, MultinomialOptions, ScaledDotProductAttentionCausalAlign, ScaledDotProductAttentionOptions};
use opforge::random::Stream;
use opforge::recompute::Budget;
use opforge::trace::Kind;
use opforge::{DType, Result, Tensor, recompute};

use crate::support::{assert_close, assert_says, events, grad, tensor, values};

#[test]
fn they_replay_under_recompute_and_budgets() -> Result<()> {
    let start = Tensor::linspace(-9.0, 9.0, 4096, DType::F64)?;
    let loss = |x: &Tensor| {
        let thinned = (0..8).try_fold(x.clone(), |x, _| {
            let (mask, waves) = (x.cos()?.gt(-0.9)?, (x.sin()? * 3.0)?);
            let kept = waves.masked_select(&mask)?.tanh()?;
            waves.masked_scatter(&mask, kept.exp()?)?.index_select(0, mask.nonzero()?.flatten()?)
        })?;
        thinned.sum()
    };
    let [plain, replayed, limited] = [(); 3].map(|()| start.clone().requiring_grad().unwrap());
    loss(&plain)?.backward()?;
    recompute(|| loss(&replayed))?.backward()?;
    let replays = events(Kind::Replay, || "450KiB".parse::<Budget>()?.scope(|| loss(&limited)?.backward()));
    assert!(replays.iter().any(|op| op == "masked_select"), "{replays:?}");
    assert_eq!([grad(&replayed), grad(&limited)], [grad(&plain), grad(&plain)]);
    Ok(())
}

#[test]
fn bad_data_is_named() -> Result<()> {
    assert_says(Tensor::vector(&[3_i64, -2])?.bincount(), &["bincount", "holds -2"]);
    let pair = tensor(&[1.0, 2.0]);
    assert_says(pair.masked_scatter(pair.gt(0)?, tensor(&[5.0])), &["masked_scatter", "source", "f64[1]"]);
    assert_says(pair.masked_select(tensor(&[1.0; 3]).gt(0)?), &["masked_select", "[2]", "[3]", "broadcast"]);
    for weights in [[1.0, -1.0], [1.0, f64::NAN], [1.0, f64::INFINITY]] {
        assert_says(tensor(&weights).multinomial(1), &["multinomial", "finite and not negative"]);
    }
    assert_says(tensor(&[1.0, 0.0]).multinomial(2), &["at least 2 weights"]);
    Ok(())
}

#[test]
fn multinomial_draws_by_the_weights() -> Result<()> {
    let weights = tensor(&[0.0, 1.0, 3.0, 0.0, 4.0, 0.0]);
    let shares = |draws: Tensor| -> Result<Vec<f64>> {
        let counts = draws.flatten()?.bincount_with(ops::BincountOptions::new().minlength(6))?;
        Ok(values(&(counts.cast(DType::F64)? / draws.numel())?))
    };
    Stream::new(0).scope(|| {
        let first = [0.0, 0.125, 0.375, 0.0, 0.5, 0.0];
        assert_close(
            &shares(weights.multinomial_with(20_000, MultinomialOptions::new().replacement(true))?)?,
            &first,
            0.01,
        );
        let orders = weights.expand([20_000, 6])?.multinomial(3)?;
        assert_close(&shares(orders.select(1, 0)?)?, &first, 0.01);
        assert_close(&shares(orders)?, &[0.0, 1.0, 1.0, 0.0, 1.0, 0.0].map(|once| once / 3.0), 1e-15);
        Ok(())
    })
}

#[test]
fn attention_drops_weights_and_backward_drops_the_same() -> Result<()> {
    let (query, key) = (Tensor::randn([2, 40, 3], DType::F64)?, Tensor::randn([2, 50, 3], DType::F64)?);
    let identity = Tensor::eye(50, DType::F64)?.requiring_grad()?;
    let options =
        ScaledDotProductAttentionOptions::new().is_causal(true).attn_mask(query.slice((.., .., ..1))?.gt(-1)?);
    let before = Stream::current();
    let whole = query.scaled_dot_product_attention_with(&key, &identity, options.clone())?;
    assert_eq!(Stream::current(), before, "without dropout it draws nothing");

    let thinned = query.scaled_dot_product_attention_with(&key, &identity, options.dropout_p(0.25))?;
    let is_kept = thinned.ne(0)?;
    assert_close(&values(&thinned), &values(&ops::r#where(&is_kept, (&whole / 0.75)?, 0.0)?), 1e-14);
    let share = is_kept.sum()?.item::<i64>()? as f64 / whole.ne(0)?.sum()?.item::<i64>()? as f64;
    assert!((0.7..0.8).contains(&share), "{share}");
    thinned.sum()?.backward()?;
    let columns = thinned.sum_with(ops::SumOptions::new().dim([0, 1]))?;
    assert_close(&values(&identity.grad()?.unwrap().select(1, 0)?), &values(&columns), 1e-12);
    Ok(())
}

#[test]
fn a_causal_mask_can_align_to_the_last_key() -> Result<()> {
    let causal = ScaledDotProductAttentionOptions::new().is_causal(true);
    let at_the_end = causal.clone().causal_align(ScaledDotProductAttentionCausalAlign::Last);
    let x = Tensor::randn([2, 300, 8], DType::F64)?;
    let whole = x.scaled_dot_product_attention_with(&x, &x, causal)?;
    for start in [0, 1, 130, 299] {
        let tail = x.slice((.., start..))?.scaled_dot_product_attention_with(&x, &x, at_the_end.clone())?;
        assert_close(&values(&tail), &values(&whole.slice((.., start..))?), 1e-13);
    }
    let few = x.slice((.., ..100))?;
    let early = x.scaled_dot_product_attention_with(&few, &few, at_the_end)?;
    assert!(values(&early.slice((.., ..200))?).iter().all(|&value| value == 0.0));
    assert_close(&values(&early.slice((.., 200))?), &values(&x.slice((.., 0))?), 1e-13);
    Ok(())
}

//! Cancellation, overflow and infinities inside ops whose results are ordinary numbers.

use opforge::random::Stream;
use opforge::{DType, Result, Tensor, ops};

fn numbers(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.detach().cast(DType::F64)?.to_vec()
}

fn normal(count: usize) -> Result<Tensor> {
    Stream::new(3).scope(|| Tensor::randn([count], DType::F32))
}

/// The unbiased variance of the f32 values, taken in f64.
fn variance(x: &Tensor) -> Result<f64> {
    let values = numbers(x)?;
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    Ok(values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
}

#[test]
fn a_constant_row_has_no_deviation() -> Result<()> {
    for count in [3, 1000, 4099, 100_000] {
        let x = Tensor::from_slice(&vec![101_325.3_f32; count], [1, 1, count])?;
        let results = [x.layer_norm([count])?, x.group_norm(1)?, x.var()?, x.std()?];
        for result in results {
            assert!(numbers(&result)?.iter().all(|value| *value == 0.0), "{count} copies gave {result}");
        }
    }
    Ok(())
}

#[test]
fn a_large_mean_leaves_the_variance_alone() -> Result<()> {
    let x = (normal(1000)? + 1e6)?;
    assert!((x.var()?.item::<f64>()? / variance(&x)? - 1.0).abs() < 2e-7);
    Ok(())
}

#[test]
fn std_is_finite_where_its_square_is_not() -> Result<()> {
    for size in [1e-25, 1e18, 1e30] {
        let x = (normal(1000)? * size)?.requiring_grad()?;
        let std = x.std()?;
        let right = variance(&x)?.sqrt();
        assert!((std.item::<f64>()? / right - 1.0).abs() < 1e-6);
        std.backward()?;
        let values = numbers(&x)?;
        let mean = values.iter().sum::<f64>() / 1000.0;
        for (gradient, value) in numbers(&x.grad()?.unwrap())?.into_iter().zip(values) {
            assert!((gradient - (value - mean) / (999.0 * right)).abs() < 1e-8);
        }
    }
    Ok(())
}

#[test]
fn gradients_of_spreads_survive_outliers_and_extreme_seeds() -> Result<()> {
    let outlier = ops::cat([Tensor::vector(&[1e4_f32])?, normal(20_000)?])?;
    let [large, small] = [[1e16_f32, -1e16, 3e15], [1e-16, 3e-16, 2.5e-16]].map(|values| Tensor::vector(&values));
    for (x, seed) in [(outlier, 1.0), (large?, 1e17), (small?, 1e-20)] {
        for spread in [Tensor::var, Tensor::std] {
            let [found, right] = [DType::F32, DType::F64].map(|dtype| {
                let x = x.cast(dtype)?.requiring_grad()?;
                (spread(&x)? * seed)?.backward()?;
                numbers(&x.grad()?.unwrap())
            });
            let mut errors: Vec<_> =
                found?.iter().zip(right?).map(|(found, right)| (found / right - 1.0).abs()).collect();
            errors.sort_by(f64::total_cmp);
            assert!(errors[errors.len() / 2] < 1e-6, "{} with a seed of {seed}", errors[errors.len() / 2]);
        }
    }
    Ok(())
}

#[test]
fn a_norm_whose_squares_overflow_is_right_or_nan_but_never_zero() -> Result<()> {
    let x = (normal(5000)? * 1000.0)?;
    for size in [2.0_f64.powi(55), 2.0_f64.powi(100)] {
        let large = (&x * size)?;
        assert!((large.rms_norm([5000])? - x.rms_norm([5000])?)?.abs()?.amax()?.item::<f64>()? < 2e-6);
        assert!(numbers(&large.layer_norm([5000])?)?.iter().all(|value| value.is_nan()));
    }
    Ok(())
}

#[test]
fn an_impossible_branch_of_logsumexp_takes_no_gradient() -> Result<()> {
    let x = Tensor::from_slice(&[f32::NEG_INFINITY, f32::NEG_INFINITY, 1.5], [3])?.requiring_grad()?;
    let impossible = x.narrow(0, 0, 2)?.logsumexp()?;
    ops::stack([impossible, x.select(0, 2)?])?.logsumexp()?.backward()?;
    assert_eq!(numbers(&x.grad()?.unwrap())?, [0.0, 0.0, 1.0]);
    Ok(())
}

//! Each kind of signature, in candle's graph.

use candle_core::{DType, Device, Result, Tensor, Var};
use candle_gallery::candle_ops::*;
use opforge_candle::ops;

fn var(values: &[f64]) -> Var {
    Var::new(values, &Device::Cpu).unwrap()
}

fn gradients<const N: usize>(root: &Tensor, inputs: [&Tensor; N]) -> Result<[Vec<f64>; N]> {
    let store = root.backward()?;
    Ok(inputs.map(|input| store.get(input).unwrap().flatten_all().unwrap().to_vec1().unwrap()))
}

#[test]
fn five_inputs_and_any_of_several_outputs() -> Result<()> {
    let [a, b, c, d, e] = [1.0, 2.0, 3.0, 4.0, 5.0].map(|value| var(&[value]));
    let (sum, product, is_positive) = sum_of_five(&a, &b, &c, &d, &e)?;
    assert_eq!(is_positive.to_vec1::<u8>()?, [1]);
    let all = |root: &Tensor| Ok::<_, candle_core::Error>(gradients(root, [&a, &b, &c, &d, &e])?.concat());
    assert_eq!(all(&sum)?, [1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_eq!(all(&product)?, [120.0, 60.0, 40.0, 30.0, 24.0]);
    assert_eq!(all(&(&sum + &product)?)?, [121.0, 62.0, 43.0, 34.0, 29.0]);
    let (twice, ..) = sum_of_five(&a, &a, &c.as_detached_tensor(), &sum, &e)?;
    assert_eq!(gradients(&twice, [&a, &c])?, [[7.0], [12.0]]);
    Ok(())
}

#[test]
fn lists_options_and_kept_results() -> Result<()> {
    let (a, b, scale) = (var(&[1.0, 2.0]), var(&[3.0]), var(&[10.0]));
    let parts = regroup_with(&[a.as_tensor(), &b], [1, 2], RegroupOptions::new().scale(&scale))?;
    assert_eq!(gradients(&parts[1], [&a, &b, &scale])?, [vec![0.0, 40.0], vec![60.0], vec![13.0]]);
    let (squared, sine) = maybe_square(&b)?;
    assert!(squared.is_none());
    for (root, slope) in [(sine, 3.0_f64.cos()), (kept_sine(&b)?, 3.0_f64.cos()), (growth(&b)?.0, 3.0_f64.exp())] {
        assert!((gradients(&root, [&b])?[0][0] - slope).abs() < 1e-12);
    }
    let options = LambdaOptions::new().mode(LambdaMode::Down).dtype(DType::F32);
    assert_eq!(lambda_with(&a, 1.0, options)?.to_vec1::<f32>()?, [1.5, 0.0]);
    Ok(())
}

#[test]
fn candles_masks_and_indices() -> Result<()> {
    let (reward, done) = (var(&[1.0, 1.0, 1.0]), Tensor::new(&[0_u8, 1, 0], &Device::Cpu)?);
    let returns = discounted_returns_with(&reward, &done, DiscountedReturnsOptions::new().discount(0.5))?;
    assert_eq!(gradients(&returns, [&reward])?, [[1.0, 1.5, 1.0]]);
    assert_eq!(ops::logical_not(&done)?.to_vec1::<u8>()?, [1, 0, 1]);
    let picked = ops::index_select(&reward, 0, &Tensor::new(&[2_u32, 2], &Device::Cpu)?)?;
    assert_eq!(gradients(&picked, [&reward])?, [[0.0, 0.0, 2.0]]);
    Ok(())
}

#[test]
fn backward_has_the_draws_of_forward() -> Result<()> {
    let (x, zeros) = (var(&[1.0; 64]), var(&[0.0; 64]));
    for (out, factor) in [(noisy(&x)?, 2.0), (bias_dropout_add(&x, &zeros, &zeros, 0.5)?, 1.0)] {
        assert_ne!(out.to_vec1::<f64>()?, noisy(&x)?.to_vec1::<f64>()?);
        assert_eq!(gradients(&out, [&x])?, [(out * factor)?.to_vec1::<f64>()?]);
    }
    Ok(())
}

#[test]
fn large_and_strided_tensors_of_every_float() -> Result<()> {
    for dtype in [DType::F64, DType::F32, DType::BF16, DType::F16] {
        let whole = Var::from_tensor(&ops::randint(-8, 8, [300, 301])?.to_dtype(dtype)?)?;
        let (before, x) = (whole.copy()?, whole.narrow(1, 1, 300)?.t()?);
        let same = |a: &Tensor, b: &Tensor| a.eq(b)?.min_all()?.to_scalar::<u8>().map(|least| least == 1);
        let (found, expected) = (ops::mul(&x, &x)?, x.sqr()?);
        assert!(same(&found, &expected)? && same(&whole, &before)?);
        assert!(same(found.backward()?.get(&whole).unwrap(), expected.backward()?.get(&whole).unwrap())?);
    }
    Ok(())
}

#[test]
fn threads_may_share_a_graph() -> Result<()> {
    let (gate, up) = (var(&[2.0]), var(&[3.0]));
    let out = reglu(&gate, &up)?;
    std::thread::scope(|scope| {
        for factor in [1.0, 2.0, 3.0, 4.0] {
            let (root, inputs) = ((&out * factor).unwrap(), [gate.as_tensor(), &up]);
            scope.spawn(move || {
                (0..200).for_each(|_| assert_eq!(gradients(&root, inputs).unwrap(), [[3.0 * factor], [2.0 * factor]]))
            });
        }
    });
    Ok(())
}

#[test]
fn errors_are_candles_with_our_message() -> Result<()> {
    let error = reglu(&var(&[1.0; 2]), &var(&[1.0; 3])).unwrap_err().to_string();
    assert!(error.contains("reglu: up has shape [3]") && error.contains(file!()), "{error}");
    let error = ops::relu(&Tensor::zeros(2, DType::I16, &Device::Cpu)?).unwrap_err().to_string();
    assert!(error.contains("no dtype like I16"), "{error}");
    Ok(())
}

/// candle reads its switch once, so this runs in a process of its own.
#[test]
fn a_second_derivative_is_right_where_candle_keeps_one() -> Result<()> {
    const SWITCH: &str = "CANDLE_GRAD_DO_NOT_DETACH";
    if std::env::var_os(SWITCH).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe()?);
        let output = alone.args(["--exact", std::thread::current().name().unwrap()]).env(SWITCH, "1").output()?;
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return Ok(());
    }
    let x = var(&[0.5]);
    let curves = [
        (ops::exp(&x)?, 0.5_f64.exp()),
        (kept_sine(&x)?, -(0.5_f64.sin())),
        (regroup(&[x.as_tensor()], [1])?.remove(0), 2.0),
    ];
    for (root, curvature) in curves {
        let slope = root.backward()?.remove(&x).unwrap();
        assert!((gradients(&slope, [&x])?[0][0] - curvature).abs() < 1e-12);
    }
    Ok(())
}

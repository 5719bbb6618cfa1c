//! Parameter names, initial values and layers.

use std::collections::BTreeMap;

use opforge::memory::Ledger;
use opforge::nn::{Conv2d, Dropout, Embedding, Fill, Init, LayerNorm, Linear, Module, RmsNorm};
use opforge::random::Stream;
use opforge::{DType, Param, Result, Tensor};

fn param() -> Param {
    Init::new(0).param("", &[1], Fill::Constant(1.0)).unwrap()
}

fn values(param: &Param) -> Vec<f64> {
    param.tensor().to_vec().unwrap()
}

#[test]
fn parameters_are_named_after_fields() {
    struct Opaque;
    #[derive(Module)]
    struct Wrapper(Param);
    #[derive(Module)]
    enum Choice {
        Neither,
        Both(Param, Param),
    }
    #[derive(Module)]
    struct Model<M, Other> {
        r#type: M,
        list: Vec<Option<Wrapper>>,
        array: [Choice; 2],
        map: BTreeMap<usize, Box<dyn Module>>,
        #[module(rename = "new")]
        old: Param,
        #[module(flatten)]
        flat: RmsNorm,
        #[module(skip)]
        _skipped: (Other, Param),
        tied: Param,
        width: usize,
    }
    let tied = param();
    let model = Model {
        r#type: tied.clone(),
        list: vec![None, Some(Wrapper(param()))],
        array: [Choice::Neither, Choice::Both(param(), param())],
        map: [(7, Box::new(param()) as Box<dyn Module>)].into(),
        old: param(),
        flat: RmsNorm::new(&Init::new(0), 3).unwrap(),
        _skipped: (Opaque, param()),
        tied,
        width: 3,
    };
    let params = model.params();
    let names: Vec<_> = params.names().collect();
    assert_eq!(names, ["type", "list.1", "array.1.0", "array.1.1", "map.7", "new", "weight"]);
    assert_eq!(params.numel(), 9);

    params.filter(|name, _| name == "type").set_trainable(false).unwrap();
    assert_eq!([model.tied.is_trainable(), model.old.is_trainable()], [false, true]);
}

#[test]
fn a_value_depends_on_the_seed_and_the_name_alone() -> Result<()> {
    let weight = |init: Init| Linear::new(&init, 4, 4).map(|layer| values(layer.weight()));
    let (stream, first) = (Stream::current(), weight(Init::new(1).at("a").at(0))?);
    assert_eq!(Stream::current(), stream);
    assert_ne!(first, weight(Init::new(1).at("a").at(1))?);
    assert_ne!(first, weight(Init::new(2).at("a").at(0))?);
    Tensor::rand([1], DType::F32)?;
    assert_eq!(first, weight(Init::new(1).at("a.0"))?);
    Ok(())
}

#[test]
fn fills_have_their_spread_in_every_dtype_and_count_as_state() -> Result<()> {
    for dtype in [DType::F64, DType::F32, DType::BF16, DType::F16] {
        for (fill, variance) in [(Fill::Normal(2.0), 4.0), (Fill::Uniform(3.0), 3.0)] {
            let ledger = Ledger::new();
            let param = ledger.scope(|| Init::new(0).dtype(dtype).param("w", &[10_000], fill))?;
            assert_eq!([ledger.state_bytes(), ledger.activation_bytes()], [10_000 * dtype.size(), 0]);
            let moment = |power| values(&param).iter().map(|value| value.powi(power)).sum::<f64>() / 1e4;
            assert!(moment(1).abs() < 0.1 && (moment(2) / variance - 1.0).abs() < 0.05, "{fill:?} in {dtype}");
        }
    }
    let error = Embedding::new(&Init::new(0).at("table"), usize::MAX, 2).unwrap_err();
    assert!(error.to_string().contains("parameter `table.weight`"), "{error}");
    Ok(())
}

#[test]
fn layers_compute_their_ops() -> Result<()> {
    let init = Init::new(0).dtype(DType::F64).weights(Fill::Constant(2.0));
    let x = Tensor::from_slice(&[1.0, 7.0], [1, 2])?;
    assert_eq!(Linear::new(&init, 2, 1)?.forward(&x)?.to_vec::<f64>()?, [16.0]);
    assert_eq!(LayerNorm::new(&init, 2)?.eps(7.0).forward(&x)?.to_vec::<f64>()?, [-0.75, 0.75]);
    assert_eq!(RmsNorm::new(&init, 2)?.eps(39.0).forward(&x)?.to_vec::<f64>()?, [0.125, 0.875]);
    let convolved = Conv2d::new(&init, 1, 1, [1, 2])?.padding([0, 1]).stride(2).forward(x.reshape([1, 1, 1, 2])?)?;
    assert_eq!(convolved.to_vec::<f64>()?, [2.0, 14.0]);
    let table = Embedding::from_param(Param::new(x.reshape([2, 1])?)?);
    assert_eq!(table.forward(Tensor::from_slice(&[1_i64, 0], [2])?)?.to_vec::<f64>()?, [7.0, 1.0]);
    Ok(())
}

#[test]
fn dropout_is_off_in_evaluation() -> Result<()> {
    let (model, x) = (vec![Dropout::new(1.0)?], Tensor::scalar(3.0)?);
    for (training, expected) in [(false, 3.0), (true, 0.0)] {
        model.set_training(training);
        assert_eq!(model[0].forward(&x)?.item::<f64>()?, expected);
    }
    assert!(Dropout::new(f64::NAN).is_err());
    Ok(())
}

#[test]
fn a_lora_starts_as_nothing_and_trains_in_f32_beside_halves() -> Result<()> {
    let lora = opforge::nn::Lora::new(&Init::new(0).weights(Fill::Constant(0.5)), 2, 1, 1)?.scale(4.0);
    let (x, base) = (Tensor::full([1, 2], 3.0, DType::BF16)?, Tensor::ones([1, 1], DType::BF16)?);
    let out = lora.forward(&x, &base)?;
    out.sum()?.backward()?;
    assert_eq!((out.dtype(), out.item::<f32>()?, lora.up().grad()?.unwrap().item::<f32>()?), (DType::BF16, 1.0, 12.0));
    lora.up().set(Tensor::full([1, 1], 0.25, DType::F32)?)?;
    assert_eq!(lora.forward(&x, &base)?.item::<f32>()?, 4.0);
    Ok(())
}

#[test]
fn a_cache_grows_in_place_and_changes_no_tensor() -> Result<()> {
    let column = |value: i64| Tensor::from_slice(&[value, -value], [2, 1]);
    let (mut cache, ledger) = (opforge::nn::Cache::with_capacity(-1, 100), Ledger::new());
    cache.append(&column(1)?)?;
    let items = (2..=100).map(column).collect::<Result<Vec<_>>>()?;
    ledger.scope(|| items[..98].iter().try_for_each(|item| cache.append(item).map(drop)))?;
    assert_eq!(ledger.peak_activation_bytes(), 0);

    let full = cache.append(&items[98])?;
    cache.truncate(1);
    assert_eq!(cache.append(&column(7)?)?.to_vec::<i64>()?, [1, 7, -1, -7]);
    assert!(full.select(0, 0)?.to_vec::<i64>()?.into_iter().eq(1..=100));
    assert_eq!(cache.append(&full)?.slice((1, -1))?.item::<i64>()?, -100);

    crate::support::assert_says(cache.append(&Tensor::zeros([3, 1], DType::I64)?), &["i64[3, 1]", "cache"]);
    crate::support::assert_says(cache.append(&Tensor::zeros([2, 1], DType::F32)?.requiring_grad()?), &["no gradient"]);
    assert_eq!(cache.len(), 102);
    Ok(())
}

//! Integers and bools mean what they do in PyTorch, which gave the expected values.

use opforge::dynamic::Value;
use opforge::ops::{self, AmaxOptions, AminOptions};
use opforge::{DType, Result, Tensor, recompute};

use crate::support::{assert_says, grad, leaf};

opforge::define_ops!(
    "
- op: wrapped
  args: (int position, int size)
  output_dtype: {out: i64}
  invoke: full([], position % size, i64)
"
);

fn ints(values: &[i64]) -> Tensor {
    Tensor::vector(values).unwrap()
}

#[test]
fn rounding_leaves_an_integer_as_it_is() -> Result<()> {
    let whole = [i64::MIN, -3, 0, (1 << 60) + 1, i64::MAX];
    for round in [Tensor::floor, Tensor::ceil, Tensor::round, Tensor::trunc] {
        assert_eq!(round(&ints(&whole))?.to_vec::<i64>()?, whole);
    }
    Ok(())
}

#[test]
fn integer_powers_are_exact() -> Result<()> {
    let bases = ints(&[3, -2, 1, -1, 0]);
    let cases = [
        (0, [1, 1, 1, 1, 1]),
        (39, [4_052_555_153_018_976_267, -(1 << 39), 1, -1, 0]),
        (41, [-420_491_770_248_316_829, -(1 << 41), 1, -1, 0]),
        (-1, [0, 0, 1, -1, 0]),
        (i64::MIN, [0, 0, 1, 1, 0]),
    ];
    for (exponent, powers) in cases {
        assert_eq!(bases.pow(ints(&[exponent]))?.to_vec::<i64>()?, powers, "to the power {exponent}");
    }
    assert_eq!(ops::pow(2, ints(&[0, 62, 64]))?.to_vec::<i64>()?, [1, 1 << 62, 0]);
    assert_says(bases.pow(0.5), &["pow", "cast it to a float"]);
    Ok(())
}

#[test]
fn sums_and_products_of_bools_are_integers() -> Result<()> {
    let mask = Tensor::from_slice(&[true, false, true, true, true, true], [2, 3])?;
    assert_eq!(mask.sum()?.item::<i64>()?, 5);
    assert_eq!(mask.sum_to_size([1, 3])?.to_vec::<i64>()?, [2, 1, 2]);
    assert_eq!(mask.cumsum(1)?.to_vec::<i64>()?, [1, 1, 2, 1, 2, 3]);
    assert_eq!(mask.cumprod(1)?.to_vec::<i64>()?, [1, 0, 0, 1, 1, 1]);
    assert_eq!(mask.prod(1)?.to_vec::<i64>()?, [0, 1]);
    assert_says(mask.mean(), &["mean", "must be a float, not bool"]);
    Ok(())
}

#[test]
fn a_count_passes_what_an_f32_can_hold() -> Result<()> {
    let count = (1_i64 << 24) + 1;
    assert_eq!(Tensor::scalar(true)?.expand(count)?.sum()?.item::<i64>()?, count);
    Ok(())
}

#[test]
fn a_position_is_exact_in_a_row_that_an_f32_cannot_count() -> Result<()> {
    let last = (1_i64 << 24) + 1;
    let ends = Tensor::vector(&[50.0_f32, 60.0])?;
    let logits = opforge::ops::cat(&[Tensor::zeros([last - 1], DType::F32)?, ends])?.unsqueeze(0)?;
    assert!(logits.cross_entropy(Tensor::vector(&[last])?)?.item::<f32>()? < 1e-4);
    Ok(())
}

#[test]
fn a_count_is_replayed_under_recompute() -> Result<()> {
    let x = leaf(&[2.0, -1.0, 3.0]);
    recompute(|| (&x * x.gt(0)?.sum()?.cast(DType::F64)?)?.sum())?.backward()?;
    assert_eq!(grad(&x), [2.0; 3]);
    Ok(())
}

#[test]
fn extremes_of_bools_are_bools() -> Result<()> {
    let x = Tensor::from_slice(&[true, true, false, false], [4])?;
    let y = Tensor::from_slice(&[true, false, true, false], [4])?;
    let (either, both) = ([true, true, true, false], [true, false, false, false]);
    let pairs = ops::stack([&x, &y])?;
    for larger in [x.maximum(&y), &x + &y, pairs.amax_with(AmaxOptions::new().dim(0))] {
        let larger = larger?;
        assert_eq!((larger.to_vec::<bool>()?, larger.sum()?.item::<i64>()?), (either.to_vec(), 3));
    }
    for smaller in [x.minimum(&y), &x * &y, pairs.amin_with(AminOptions::new().dim(0))] {
        assert_eq!(smaller?.to_vec::<bool>()?, both);
    }
    Ok(())
}

#[test]
fn one_hot_infers_its_classes() -> Result<()> {
    let hot = ints(&[2, 0]).one_hot(-1)?;
    assert_eq!((hot.shape(), hot.to_vec::<i64>()?), (&[2, 3][..], vec![0, 0, 1, 1, 0, 0]));
    assert_says(ints(&[]).one_hot(-1), &["one_hot", "no indices from which to infer"]);
    assert_says(ints(&[-1]).one_hot(-1), &["one_hot", "index -1 is out of range"]);
    assert_says(ints(&[i64::MAX]).one_hot(-1), &["one_hot", "more elements than"]);
    assert_says(ints(&[0]).one_hot(-2), &["positive, or -1"]);
    Ok(())
}

#[test]
fn a_remainder_in_a_rule_is_that_of_a_tensor() -> Result<()> {
    for (position, size, rest) in [(-1, 3, 2), (7, 3, 1), (7, -3, -2), (-6, 3, 0)] {
        assert_eq!([wrapped(position, size)?.item::<i64>()?, ints(&[position]).remainder(size)?.item()?], [rest; 2]);
    }
    assert_says(wrapped(1, 0), &["wrapped", "divides by zero"]);
    Ok(())
}

#[test]
fn an_integer_given_for_a_float_is_exact_or_refused() -> Result<()> {
    const ODD: i64 = (1 << 53) + 1;
    let call = |op: &str, args: Vec<(&str, Value)>| Ok(ops::OPS.get(op)?.call(args)?.remove(0));
    let x = || ("x", Value::from(ints(&[0, i64::MAX])));
    let mask = ("mask", Tensor::vector(&[true, false])?.into());
    assert_eq!(call("clamp", vec![x(), ("min", ODD.into())])?.to_vec::<i64>()?, [ODD, i64::MAX]);
    assert_eq!(call("hardtanh", vec![x(), ("max_val", ODD.into())])?.to_vec::<i64>()?, [0, ODD]);
    assert_eq!(call("masked_fill", vec![x(), mask, ("value", ODD.into())])?.to_vec::<i64>()?, [ODD, i64::MAX]);

    let full = |value: i64, dtype: DType| -> Result<Tensor> {
        call("full", vec![("shape", vec![1].into()), ("value", value.into()), ("dtype", dtype.into())])
    };
    let refused = ["value is a float, which cannot hold 9007199254740993 exactly"];
    assert_says(full(ODD, DType::I64), &refused);
    assert_says(call("full_like", vec![x(), ("value", ODD.into())]), &refused);
    assert_says(call("pad", vec![x(), ("pad", vec![1, 0].into()), ("value", ODD.into())]), &refused);
    assert_eq!(full(i64::MAX, DType::I64)?.item::<i64>()?, i64::MAX);
    assert_eq!(full(ODD, DType::F64)?.item::<f64>()?, ODD as f64);
    Ok(())
}

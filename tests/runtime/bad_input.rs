//! Each mistake is an error that names its cause.

use opforge::dynamic::Value;
use opforge::ops::{self, OPS};
use opforge::{DType, ErrorKind, Result, Tensor};

use crate::support::{assert_says, tensor, values};

fn ints(values: &[i64]) -> Tensor {
    Tensor::vector(values).unwrap()
}

#[test]
fn an_error_names_the_op_the_shapes_and_the_line() {
    let (sum, line) = (tensor(&[1.0, 2.0]) + tensor(&[1.0, 2.0, 3.0]), line!());
    assert_says(sum, &["add: y has shape [3]", "x: f64[2], y: f64[3]", &format!("bad_input.rs:{line}:")]);
}

#[test]
fn an_error_inside_an_invoke_names_the_op_that_was_called() -> Result<()> {
    let logits = Tensor::zeros([2, 3], DType::F32)?;
    assert_says(logits.cross_entropy(ints(&[0, 3])), &["cross_entropy: index 3 is out of range", "size 3"]);
    assert_says(logits.cross_entropy(ints(&[-1, 0])), &["index -1 is out of range"]);
    assert_says(logits.cross_entropy(ints(&[0, 1, 2])), &["target must have the shape"]);
    assert!(logits.cross_entropy(ints(&[0, -100])).is_ok());
    Ok(())
}

#[test]
fn dtypes_are_never_promoted() -> Result<()> {
    let x = tensor(&[1.0]);
    assert_says(&x + x.cast(DType::F32)?, &["x is f64 but y is f32"]);
    assert_says(ints(&[1]) * 0.5, &["x is i64", "cast"]);
    assert_says(ints(&[1]).exp(), &["exp", "must be a float, not i64"]);
    assert_says(x.to_vec::<i64>(), &["cast it first"]);
    assert_says(ints(&[1]).requiring_grad(), &["only a float"]);
    assert_eq!((2.0 * &x.cast(DType::BF16)?)?.dtype(), DType::BF16);
    Ok(())
}

#[test]
fn integers_are_exact_and_refuse_a_zero_divisor() -> Result<()> {
    let big = (1 << 60) + 1;
    assert_eq!((ints(&[big]) * 3 + ints(&[1]))?.sum()?.item::<i64>()?, 3 * big + 1);
    assert_eq!((ints(&[7, -7, i64::MIN]) / ints(&[2, 2, -1]))?.to_vec::<i64>()?, [3, -3, i64::MIN]);
    assert_says(ints(&[1, 2]) / ints(&[1, 0]), &["div: integer division by zero"]);
    assert_says(ints(&[1]).remainder(0), &["remainder: integer division by zero"]);
    assert_eq!(values(&(tensor(&[1.0]) / 0)?), [f64::INFINITY]);
    Ok(())
}

#[test]
fn a_size_that_overflows_or_cannot_be_allocated() -> Result<()> {
    let one = tensor(&[1.0]);
    let results = [
        Tensor::zeros([usize::MAX, 2], DType::F32),
        Tensor::zeros([1_usize << 50], DType::F32),
        Tensor::zeros([1_usize << 40, 1 << 40, 0], DType::F32),
        one.expand([1_usize << 50])?.exp(),
        one.expand([1_usize << 40, 1])? + one.expand([1_usize << 40])?,
    ];
    for result in results {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Memory);
    }
    assert_says(Tensor::zeros([2, -1], DType::F32), &["negative size"]);
    assert_says(Tensor::zeros([1; 65], DType::F32), &["at most 64 dimensions"]);
    assert_says(Tensor::from_slice(&[1.0, 2.0], [3]), &["holds 3 values, but 2"]);
    Ok(())
}

#[test]
fn a_call_by_name_checks_its_arguments() -> Result<()> {
    let (gelu, x) = (OPS.get("gelu")?, || ("x", Value::from(tensor(&[1.0]))));
    assert_says(OPS.get("gleu"), &["no op named `gleu`"]);
    assert_says(gelu.call([]), &["gelu: x is missing"]);
    assert_says(gelu.call([x(), x()]), &["`x` is given twice"]);
    assert_says(gelu.call([x(), ("approx", "tanh".into())]), &["no argument `approx`", "approximate"]);
    assert_says(gelu.call([x(), ("approximate", "fast".into())]), &["must be one of", "tanh"]);
    assert_says(gelu.call([x(), ("approximate", 1.into())]), &["must be a string"]);
    Ok(())
}

#[test]
fn slices_follow_rust_ranges() -> Result<()> {
    let x = ops::arange(0, 12)?.reshape([3, 4])?;
    assert_eq!(x.slice((1.., ..=1))?.to_vec::<i64>()?, [4, 5, 8, 9]);
    assert_eq!(x.slice((-1, -2..))?.to_string(), "[10, 11]");
    assert!(x.slice((.., 2))?.shares_buffer_with(&x));
    assert_says(x.slice(1..4), &["1..4 is out of range for dim 0 of shape [3, 4]"]);
    assert_says(x.slice((0, 0, 0)), &["too many"]);
    Ok(())
}

/// No attribute, however wild, may panic or hang an op.
#[test]
fn extreme_attributes_never_panic() -> Result<()> {
    let extremes = [i64::MIN, -3, -1, 0, 1, 1 << 40, i64::MAX];
    for x in [Tensor::ones([2, 3], DType::F32)?, Tensor::ones((), DType::F32)?, Tensor::ones([0, 2], DType::F32)?] {
        for (a, b) in extremes.iter().flat_map(|&a| extremes.map(|b| (a, b))) {
            let results = [
                x.reshape([a, b]),
                x.expand([a, b, -1]),
                x.narrow(0, a, b),
                x.select(a, b),
                x.flatten_with(ops::FlattenOptions::new().start_dim(a).end_dim(b)),
                x.unsqueeze(a).and_then(|x| x.squeeze(b)),
                x.permute([a, b]),
                x.layer_norm([a, b]),
                x.group_norm(a),
                x.sum_to_size([a, b]),
                x.slice(a..=b),
                x.var_with(ops::VarOptions::new().dim(a).correction(b)),
                ops::arange_with(a, 3, ops::ArangeOptions::new().step(b)),
            ];
            assert!(
                results.iter().filter_map(|result| result.as_ref().err()).all(|error| !error.to_string().is_empty())
            );
        }
    }
    Ok(())
}

#[test]
fn numbers_meet_tensors_without_silent_rounding() -> Result<()> {
    assert_says(ints(&[0, 3]).clamp_with(ops::ClampOptions::new().min(0.5)), &["clamp", "not a whole number"]);
    assert_eq!(ints(&[7, 9]).remainder(usize::pow(2, 2))?.to_vec::<i64>()?, [3, 1]);
    assert!(tensor(&[0.1]).cast(DType::BF16)?.eq(0.1)?.item::<bool>()?);
    Ok(())
}

#[test]
fn a_formula_does_not_walk_empty_rows() -> Result<()> {
    let x = Tensor::zeros([1_usize << 40, 0], DType::F32)?;
    assert_eq!(x.exp()?.softmax(1)?.shape(), x.shape());
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn more_pieces_than_memory_holds_are_an_error() {
    crate::support::in_a_process("bad_input::more_pieces_than_memory_holds_are_an_error", "ulimit -v 2000000", || {
        let repeated = |len: usize| Tensor::zeros([1], DType::F32).unwrap().expand([len]).unwrap();
        assert_says(repeated(0).chunk(16_000_000), &["chunk", "the limit is 65536"]);
        assert_says(repeated(16_000_000).chunk(16_000_000), &["chunk", "no memory for 16000000 tensors"]);
        assert_says(repeated(0).split(vec![0; 16_000_000]), &["split", "no memory for 16000000 tensors"]);
    });
}

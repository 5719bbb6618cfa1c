//! What rules can say, and the forms that results can take.

use opforge::autograd::Backward;
use opforge::dynamic::Value;
use opforge::kernel::gemm::{self, Matrix, MatrixMut, Write};
use opforge::kernel::{Array, Context, parallel};
use opforge::memory::retained_bytes;
use opforge::random::Stream;
use opforge::trace::Kind;
use opforge::{DType, Meta, Result, Tensor, kernel, recompute};

use crate::support::{PAIR, assert_close, assert_says, events, grad, leaf, tensor, values};

opforge::define_ops!("rules.yaml");
opforge::test_ops!();

#[kernel]
fn census_meta(xs: &[Meta], _: &str, with_total: bool) -> Result<(Meta, Vec<Meta>, Option<Meta>)> {
    Ok((Meta::new(&[], DType::I64), xs.to_vec(), with_total.then(|| xs[0].clone())))
}

#[kernel]
fn census_kernel(
    _: &Context,
    xs: &[Tensor],
    label: &str,
    with_total: bool,
) -> Result<(Tensor, Vec<Tensor>, Option<Tensor>)> {
    let squares = xs.iter().map(Tensor::square).collect::<Result<_>>()?;
    let total = with_total.then(|| xs[1..].iter().try_fold(xs[0].clone(), |sum, x| sum + x)).transpose()?;
    Ok((Tensor::scalar(label.chars().count() as i64)?, squares, total))
}

#[kernel]
fn census_grad(
    _: &Context,
    xs: &[Tensor],
    squares_grad: &[Option<Tensor>],
    total_grad: Option<&Tensor>,
) -> Result<Vec<Option<Tensor>>> {
    let gradient = |(x, of_square): (&Tensor, &Option<Tensor>)| {
        let own = of_square.as_ref().map_or_else(|| x.zeros_like(), |gradient| (x * gradient)? * 2.0)?;
        total_grad.map_or(Ok(own.clone()), |shared| own + shared).map(Some)
    };
    xs.iter().zip(squares_grad).map(gradient).collect()
}

#[kernel]
fn grams_kernel(context: &Context, x: &Tensor) -> Result<Tensor> {
    let [count, rows, cols] = x.dims()?;
    let (values, mut out) = (x.values::<f64>()?, Array::<f64>::new(&[count, rows, rows])?);
    let tasks = out.chunks_mut(rows * rows).zip(values.chunks(rows * cols));
    parallel::for_each(gemm::work(&[count, rows, rows, cols]), tasks, |(out, values)| {
        let a = Matrix::new(values, rows, cols).factor(context.precision());
        gemm::multiply_here(MatrixMut::new(out, rows, rows), Write::Replace, 1.0, a, a.transposed());
    });
    out.into_tensor_as(x.dtype())
}

#[test]
fn numbers_have_functions_and_become_ints() -> Result<()> {
    assert_close(&values(&arithmetic(2.5)?), &[2.5_f64.ln(), 3.0, 2.5_f64.exp(), 0.16, 2.5], 1e-15);
    assert_eq!(roundings(-2.5)?.to_vec::<i64>()?, [-3, -2, -2, -2]);
    assert_says(roundings(f64::NAN), &["roundings", "NaN does not fit in an int"]);
    assert_says(roundings(1e19), &["does not fit in an int"]);
    assert_eq!(values(&stretch(tensor(&[1.0, 2.0, 3.0]), 1.5)?), [1.0, 1.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn a_list_of_floats_goes_in_and_becomes_a_constant() -> Result<()> {
    let x = tensor(&[1.0, 10.0]);
    assert_eq!(values(&weigh(&x)?), [1.0, 40.0]);
    assert_eq!(values(&weigh_with(&x, WeighOptions::new().weights([3.0, 0.25]))?), [0.75, 0.625]);
    let from_ints = OPS.get("weigh")?.call([("x", x.into()), ("weights", vec![1_i64, 3].into())])?;
    assert_eq!(values(&from_ints[0]), [3.0, 90.0]);
    assert_says(opforge::ops::OPS.get("constant")?.call([("values", vec![i64::MAX - 1].into())]), &["exactly"]);
    Ok(())
}

#[test]
fn a_dtype_has_its_ends() -> Result<()> {
    assert_eq!(values(&ends(DType::F16)?), [-65504.0, 65504.0]);
    assert_eq!(ends(DType::F32)?.to_vec::<f32>()?, [f32::MIN, f32::MAX]);
    assert_eq!(ends(DType::I64)?.to_vec::<i64>()?, [i64::MIN, i64::MAX]);
    assert_eq!(ends(DType::I8)?.to_integers::<i8>()?, [-128, 127]);
    assert_eq!(values(&unit_of(DType::U8)?), [1.0 / 255.0]);
    Ok(())
}

#[test]
fn compute_is_wider_than_a_half() -> Result<()> {
    for (dtype, wide) in [(DType::BF16, DType::F32), (DType::F64, DType::F64)] {
        assert_eq!(widened(Tensor::ones([1], dtype)?)?.dtype(), wide);
    }
    Ok(())
}

#[test]
fn subscripts_give_views() -> Result<()> {
    let x = Tensor::arange(0, 24)?.cast(DType::F64)?.reshape([2, 3, 4])?;
    let (first, inner, last) = corners(&x)?;
    assert!([&first, &inner, &last].iter().all(|view| view.shares_buffer_with(&x)));
    assert_eq!(
        (first.shape(), values(&inner), values(&last)),
        (&[3, 4][..], vec![6.0, 10.0, 18.0, 22.0], vec![20.0, 21.0])
    );
    assert_says(corners(Tensor::ones([2, 3], DType::F64)?), &["corners", "3 slices are too many"]);
    Ok(())
}

#[test]
fn a_map_goes_over_tensors_and_keeps_only_what_it_reads() -> Result<()> {
    let xs = [leaf(&[1.0, 2.0]), leaf(&[3.0])];
    assert_eq!(scale_each(&xs, [2.0, 10.0])?.iter().map(values).collect::<Vec<_>>(), [vec![2.0, 4.0], vec![30.0]]);
    assert!(scale_each(Vec::<Tensor>::new(), [])?.is_empty());

    let joined = join_doubled([(&xs[0] * 1.0)?, (&xs[1] * 1.0)?])?;
    assert_eq!(retained_bytes([&joined]), 0);
    Backward::new().seeded(&joined, tensor(&[1.0, 2.0, 3.0])).accumulate()?;
    assert_eq!([grad(&xs[0]), grad(&xs[1])], [vec![2.0, 4.0], vec![6.0]]);
    Ok(())
}

#[test]
fn detach_and_a_written_gradient_both_pass_straight_through() -> Result<()> {
    for op in [snap_detached as fn(Tensor) -> _, snap_written] {
        let x = leaf(&[0.4, 1.6]);
        let y = op(x.clone())?;
        y.sum()?.backward()?;
        assert_eq!((values(&y), grad(&x)), (vec![0.0, 2.0], vec![1.0, 1.0]));
    }
    Ok(())
}

#[test]
fn an_invoke_with_a_written_gradient_keeps_only_what_that_reads() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    let y = sixth_power((&x * 1.0)?)?;
    assert_eq!(retained_bytes([&y]), PAIR);
    y.sum()?.backward()?;
    assert_eq!(grad(&x), [6.0, 192.0]);
    Ok(())
}

#[test]
fn such_an_invoke_draws_the_same_when_it_is_replayed() -> Result<()> {
    let gradient = |recomputed: bool| {
        let x = leaf(&[1.0; 8]);
        let forward = || jitter(&x)?.square()?.sum();
        Stream::new(3).scope(|| if recomputed { recompute(forward) } else { forward() })?.backward().map(|()| grad(&x))
    };
    assert_eq!(gradient(true)?, gradient(false)?);
    assert_ne!(gradient(false)?[0], gradient(false)?[1]);
    Ok(())
}

#[test]
fn a_let_that_two_gradients_use_runs_once() -> Result<()> {
    let y = wave_of_sum(leaf(&[1.0]), leaf(&[2.0]))?;
    assert_eq!(events(Kind::Op, || y.backward()).iter().filter(|name| *name == "cos").count(), 1);
    Ok(())
}

#[test]
fn a_kernel_gives_a_list_and_an_optional_among_its_results() -> Result<()> {
    let xs = [leaf(&[1.0, 2.0]), leaf(&[3.0, 4.0])];
    let (length, squares, total) = census(&xs, "naïve \"text\"")?;
    assert_eq!((length.item::<i64>()?, values(&squares[1]), total.is_none()), (12, vec![9.0, 16.0], true));

    let (_, squares, total) = census_with(&xs, "", CensusOptions::new().with_total(true))?;
    (&squares[1] + total.unwrap())?.sum()?.backward()?;
    assert_eq!([grad(&xs[0]), grad(&xs[1])], [[1.0, 1.0], [7.0, 9.0]]);

    let by_name = OPS.get("census")?.call_for_values([("xs", xs.to_vec().into()), ("label", "x".into())])?;
    assert!(matches!(&by_name[..], [Value::Tensor(_), Value::List(both), Value::None] if both.len() == 2));
    Ok(())
}

#[test]
fn a_rule_takes_such_results_apart_and_gives_its_own() -> Result<()> {
    let xs = [tensor(&[1.0]), tensor(&[2.0])];
    let (total, rest) = tally(&xs, true)?;
    assert_eq!((values(&total.unwrap()), values(&rest[0])), (vec![3.0], vec![4.0]));
    assert!(tally(&xs, false)?.0.is_none());
    Ok(())
}

#[test]
fn a_formula_leaves_out_an_optional_output_and_cuts_off_another() -> Result<()> {
    let x = leaf(&[1.0, 3.0]);
    let (centred, spread, mean) = centre(&x, true)?;
    assert_eq!((values(&centred), values(&mean), mean.requires_grad()), (vec![-1.0, 1.0], vec![2.0], false));
    spread.unwrap().backward()?;
    assert_eq!(grad(&x), [-2.0, 2.0]);

    let (_, spread, mean) = centre(&x, false)?;
    assert_eq!((spread.is_none(), values(&mean)), (true, vec![2.0]));

    // The condition divides as a formula does.
    assert_eq!(
        (grow(tensor(&[0.0]), 3)?.1.map(|copy| values(&copy)), grow(&x, 2)?.1.is_none()),
        (Some(vec![1.0]), true)
    );
    Ok(())
}

#[test]
fn scalars_are_worked_out_in_f64() -> Result<()> {
    let x = Tensor::ones([3], DType::F32)?.requiring_grad()?;
    let (unbiased, expected) = (unbias(&x, 0.9999, 2)?, [(1.0 - 0.9999_f64.powi(2)) as f32; 3]);
    let composite = Backward::new().root(&unbiased.sum()?).create_graph().gradient(&x)?.unwrap();
    assert_eq!([unbiased.to_vec::<f32>()?, composite.to_vec()?], [expected; 2]);
    Ok(())
}

#[test]
fn a_kernel_has_the_parallel_loop_and_the_product() -> Result<()> {
    let x = Tensor::randn([6, 70, 80], DType::F64)?;
    assert_close(&values(&grams(&x)?), &values(&x.matmul(x.transpose(1, 2)?)?), 1e-12);
    Ok(())
}

#[test]
fn a_tuple_is_taken_apart_item_by_item() -> Result<()> {
    assert_eq!(swapped_lists([3], [2, 1])?.to_vec::<i64>()?, [2, 1, 0, 3, 2, 3]);
    Ok(())
}

//! u8, i8 and i32 wherever an `index` tensor goes.

use opforge::DType::{F32, F64, I8, I32, I64, U8};
use opforge::autograd::CompositeMode;
use opforge::kernel::{Array, Context};
use opforge::memory::{Ledger, retained_bytes};
use opforge::trace::Kind;
use opforge::{Meta, Result, Tensor, ensure, kernel, ops, recompute};

use crate::support::{assert_says, events, grad, leaf, values};

opforge::define_ops!(
    "
- op: unpack_and_multiply
  args: (Tensor x, Tensor packed)
  index: packed
  axes: {x: (byte half), packed: row byte, out: row}
  sizes: {half: 2}
  require:
    - {that: packed.dtype != i8, else: packed must not be signed bytes}
  formula: sum((if half == 0 { packed % 16 } else { floor(packed / 16) } - 8) * x, byte, half)
  backward: auto

- op: weigh_rows
  args: (Tensor x, Tensor weights)
  index: weights
  reduce: -1
  formula: sum(x * weights)
  backward: auto

- op: weigh_rows_twice
  args: (Tensor x, Tensor weights)
  index: weights
  invoke: weigh_rows(x, weights) * weights.ndim

- op: look_up
  args: (Tensor table, Tensor ids)
  index: ids
  axes: {table: word d, ids: k, out: k d}
  formula: table.at(word = ids)
  backward: auto

- op: doubled
  args: (Tensor ids)
  index: ids
  output_dtype: {out: ids}
  formula: ids * 2

- op: shifted_by_rule
  args: (Tensor x, Tensor ids)
  index: ids
  invoke: x * cast(ids * 200 - ones(ids.shape, ids.dtype), x.dtype)

- op: scaled_by_hand
  args: (Tensor x, Tensor ids)
  index: ids
  infer_meta: scaled_meta
  kernel: scaled_kernel
  backward: scaled_by_hand_grad

- backward_op: scaled_by_hand_grad
  forward: scaled_by_hand
  args: (Tensor ids, Tensor out_grad)
  kernel: scaled_grad
  composite: out_grad * cast(abs(ids), out_grad.dtype)

- op: scaled_by_formula
  args: (Tensor x, Tensor ids)
  index: ids
  formula: x * ids
  backward: scaled_by_formula_grad

- backward_op: scaled_by_formula_grad
  forward: scaled_by_formula
  args: (Tensor ids, Tensor out_grad)
  kernel: scaled_grad

- op: joined
  args: (Tensor[] parts, Tensor? last)
  index: parts, last
  invoke: {func: joined_by_hand}
"
);

#[kernel]
fn scaled_meta(x: &Meta, ids: &Meta) -> Result<Meta> {
    ensure!(ids.dtype() == I64, DType, "the shape rule was given {ids:?}");
    Ok(x.clone())
}

/// `strided_values` refuses anything but i64.
#[kernel]
fn scaled_kernel(_: &Context, x: &Tensor, ids: &Tensor) -> Result<Tensor> {
    let (mut out, ids) = (Array::<f64>::copy_of(x)?, ids.contiguous()?);
    out.iter_mut().zip(ids.strided_values::<i64>()?).for_each(|(out, &id)| *out *= id as f64);
    out.into_tensor_as(x.dtype())
}

#[kernel]
fn scaled_grad(context: &Context, ids: &Tensor, out_grad: &Tensor) -> Result<Tensor> {
    scaled_kernel(context, out_grad, ids)
}

#[kernel]
fn joined_by_hand(parts: &[Tensor], last: Option<&Tensor>) -> Result<Tensor> {
    ops::cat(parts.iter().chain(last))
}

/// Asserts that a function of a `[4, 3]` tensor and of indices gives the same bits, forward and backward, however the
/// indices are stored, and whichever way the gradient is found.
#[track_caller]
fn assert_as_with_i64(ids: &Tensor, function: impl Fn(&Tensor, &Tensor) -> Result<Tensor>) {
    let start = Tensor::randn([4, 3], F64).unwrap();
    let results = |dtype, mode: &str| -> Result<[Vec<f64>; 2]> {
        let x = start.clone().requiring_grad()?;
        let forward = || function(&x.sin()?, &ids.cast(dtype)?)?.square();
        let out = if mode == "recompute" { recompute(forward) } else { forward() }?;
        let backward = || out.sum()?.backward();
        if mode == "composite" { CompositeMode::new().scope(backward) } else { backward() }?;
        Ok([values(&out), grad(&x)])
    };
    for mode in ["fused", "composite", "recompute"] {
        for dtype in [U8, I8, I32] {
            assert_eq!(results(dtype, mode).unwrap(), results(I64, mode).unwrap(), "{dtype}, {mode}");
        }
    }
}

#[test]
fn standard_ops_take_them() -> Result<()> {
    let (list, grid) = (Tensor::vector(&[2, 0, 2, 1])?, Tensor::randint(0, 3, [3, 4])?.transpose(0, 1)?);
    assert_as_with_i64(&grid, |x, ids| ops::embedding_with(ids, x, ops::EmbeddingOptions::new().padding_idx(1)));
    assert_as_with_i64(&grid, |x, ids| x.gather(1, ids));
    assert_as_with_i64(&grid, |x, ids| x.scatter_add(0, ids, x));
    assert_as_with_i64(&list, |x, ids| x.index_select(1, ids));
    assert_as_with_i64(&list, |x, ids| x.index_add(0, ids, x));
    assert_as_with_i64(&list, |x, ids| x.cross_entropy(ids));
    assert_as_with_i64(&list, |x, ids| x.nll_loss(ids));
    assert_as_with_i64(&list, |x, ids| x * ids.one_hot(-1)?.cast(F64)?);
    Ok(())
}

#[test]
fn formulas_and_rules_take_them() -> Result<()> {
    let grid = Tensor::randint(1, 100, [3, 4])?.transpose(0, 1)?;
    assert_as_with_i64(&grid, |x, ids| weigh_rows(x, ids));
    assert_as_with_i64(&grid, |x, ids| shifted_by_rule(x, ids));
    assert_as_with_i64(&Tensor::vector(&[3, 0, 3])?, |x, ids| look_up(x, ids));
    assert_eq!(doubled(Tensor::from_integers(&[200_u8], 1)?)?.to_vec::<i64>()?, [400]);
    assert_eq!(doubled(Tensor::from_integers(&[i32::MAX], 1)?)?.to_vec::<i64>()?, [(1 << 32) - 2]);
    Ok(())
}

#[test]
fn hand_written_functions_see_i64() -> Result<()> {
    let grid = Tensor::randint(1, 100, [3, 4])?.transpose(0, 1)?;
    assert_as_with_i64(&grid, |x, ids| scaled_by_hand(x, ids));
    assert_as_with_i64(&grid, |x, ids| scaled_by_formula(x, ids));
    let parts = [Tensor::from_integers(&[255_u8], 1)?, Tensor::vector(&[1 << 40])?];
    let last = JoinedOptions::new().last(Tensor::from_integers(&[-1_i8], 1)?);
    assert_eq!(joined_with(&parts, last)?.to_vec::<i64>()?, [255, 1 << 40, -1]);
    Ok(())
}

#[test]
fn a_kernel_retains_and_replays_the_small_tensor() -> Result<()> {
    let (x, ids) = (leaf(&[0.5, 2.0]), Tensor::from_integers(&[3_u8, 200], 2)?);
    assert_eq!(retained_bytes([&scaled_by_hand(&x, &ids)?]), 2);
    let replayed = events(Kind::Replay, || recompute(|| scaled_by_hand(&x, &ids)?.square()?.sum())?.backward());
    assert_eq!((replayed, grad(&x)), (vec!["scaled_by_hand".to_owned()], vec![9.0, 160_000.0]));
    Ok(())
}

#[test]
fn formulas_read_them_in_place() -> Result<()> {
    const SIDE: usize = 1024;
    let packed = ops::full([SIDE, SIDE], 0xb9.into(), U8)?;
    let check = |width: usize, total: f64, op: &dyn Fn(&Tensor) -> Result<Tensor>| -> Result<()> {
        let (x, ledger) = (Tensor::ones(width, F32)?.requiring_grad()?, Ledger::new());
        let out = ledger.scope(|| op(&x))?;
        ledger.scope(|| out.sum()?.backward())?;
        assert_eq!(values(&out), [total * SIDE as f64; SIDE]);
        assert_eq!(grad(&x).iter().sum::<f64>(), total * (SIDE * SIDE) as f64);
        assert!(ledger.peak_activation_bytes() < packed.numel(), "{} bytes", ledger.peak_activation_bytes());
        Ok(())
    };
    check(2 * SIDE, 1.0 + 3.0, &|x| unpack_and_multiply(x, &packed))?;
    check(SIDE, 185.0, &|x| weigh_rows(x, &packed))?;
    check(SIDE, 370.0, &|x| weigh_rows_twice(x, &packed))
}

#[test]
fn bad_indices_are_errors() -> Result<()> {
    let (x, negative) = (Tensor::ones([1, 2], F32)?, Tensor::from_integers(&[-1_i8], 1)?);
    assert_says(ops::embedding(&negative, &x), &["index -1 is out of range"]);
    assert_says(look_up(&x, negative.cast(U8)?), &["255", "out of range"]);
    assert_says(ops::embedding(&x, &x), &["indices must be i64, i32, i8 or u8, not f32"]);
    assert_says(unpack_and_multiply(x.flatten()?, negative.unsqueeze(0)?), &["must not be signed bytes"]);
    Ok(())
}

#[test]
fn ignore_index_does_not_wrap() -> Result<()> {
    // The default is -100, whose low byte is 156.
    let loss = Tensor::zeros([1, 256], F64)?.cross_entropy(Tensor::from_integers(&[156_u8], 1)?)?;
    assert!((loss.item::<f64>()? - 256_f64.ln()).abs() < 1e-12);
    Ok(())
}

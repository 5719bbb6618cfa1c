//! u8, i8 and i32 as the elements of tensors. tests/kernel_ops moves them about, and store.rs saves them.

use opforge::DType::{BF16, Bool, F32, F64, I8, I32, I64, U8};
use opforge::dynamic::Value;
use opforge::kernel::{Array, Byte};
use opforge::{DType, ErrorKind, Result, Tensor, ops};

use crate::support::{assert_says, tensor};

opforge::define_ops!(
    "
- op: quantize
  args: (Tensor x, float scale)
  output_dtype: {out: i8}
  formula: round(x / scale)

- op: low_byte_of_position
  args: (Tensor x)
  reduce: -1
  output_dtype: {out: u8}
  formula: if x > 0 { index() } else { 0 }

- op: pack_nibbles
  args: (Tensor nibbles)
  index: nibbles
  axes: {nibbles: (byte half), out: byte}
  sizes: {half: 2}
  output_dtype: {out: u8}
  formula: sum(nibbles * (1 + 15 * half), half)
  examples:
    - pack_nibbles(cast(randint(0, 16, [6]), u8))

- op: bits_of
  args: (DataType dtype = DataType::UINT8)
  output_dtype: {out: i32}
  invoke: full([], match dtype { i64 => 64, f64 => 64, f32 => 32, bf16 | f16 => 16, u8 => 8, bool => 1 }, i32)
"
);

const SMALL: [DType; 3] = [U8, I8, I32];

fn wide(tensor: &Tensor) -> Vec<i64> {
    tensor.cast(I64).unwrap().to_vec().unwrap()
}

#[test]
fn rust_integers_go_in_and_come_out() -> Result<()> {
    let bytes = Tensor::from_integers(&[0_u8, 2, 128, 255], [2, 2])?;
    assert_eq!(bytes.transpose(0, 1)?.to_integers::<u8>()?, [0, 128, 2, 255]);
    assert_eq!(format!("{bytes:?} {bytes}"), "Tensor(u8[2, 2]) [[0, 2],\n [128, 255]]");
    assert_eq!(Tensor::from_integers(&[i8::MIN, i8::MAX], 2)?.to_integers::<i8>()?, [i8::MIN, i8::MAX]);
    assert_eq!(Tensor::from_integers(&[i32::MIN, i32::MAX], 2)?.to_string(), "[-2147483648, 2147483647]");
    assert_says(bytes.to_integers::<i8>(), &["cannot read u8[2, 2] as i8; cast it first"]);
    assert_says(bytes.to_vec::<bool>(), &["cannot read u8[2, 2] as bool"]);
    assert_says(Tensor::from_integers(&[1_u8], 2), &["holds 2 values"]);
    Ok(())
}

#[test]
fn an_untyped_literal_makes_an_i64() -> Result<()> {
    for tensor in [Tensor::vector(&[1, 2])?, Tensor::from_slice(&[1, 2], [2])?, Tensor::scalar(1)?, Tensor::from(1)] {
        assert_eq!(tensor.dtype(), I64);
    }
    assert_eq!(Tensor::scalar(5_000_000_000)?.item::<i64>()?, 5_000_000_000);
    Ok(())
}

#[test]
fn an_array_of_u8_is_bools_and_one_of_bytes_is_u8() -> Result<()> {
    assert_eq!(Array::<u8>::zeros(&[1])?.into_tensor().dtype(), Bool);
    let mut bytes = Array::<Byte>::zeros(&[2])?;
    bytes[1] = Byte(200);
    assert_eq!(bytes.into_tensor().to_integers::<u8>()?, [0, 200]);
    Ok(())
}

#[test]
fn an_integer_wraps_in_a_narrower_one() -> Result<()> {
    let numbers = [i64::MIN, -129, -1, 0, 128, 300, (1 << 24) + 1, 1 << 31, (1 << 60) + 7];
    for from in [I64, I32, I8, U8] {
        let source = Tensor::vector(&numbers)?.cast(from)?;
        let held = || wide(&source).into_iter();
        assert!(held().map(|number| number as u8).eq(source.cast(U8)?.to_integers::<u8>()?), "from {from}");
        assert!(held().map(|number| number as i8).eq(source.cast(I8)?.to_integers::<i8>()?), "from {from}");
        assert!(held().map(|number| number as i32).eq(source.cast(I32)?.to_integers::<i32>()?), "from {from}");
    }
    Ok(())
}

#[test]
fn a_float_saturates() -> Result<()> {
    let floats = tensor(&[f64::NAN, f64::NEG_INFINITY, -200.0, -1.75, 1.75, 300.0, 1e20]);
    let (low, high) = (i32::MIN, i32::MAX);
    for from in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
        let source = floats.cast(*from)?;
        assert_eq!(source.cast(U8)?.to_integers::<u8>()?, [0, 0, 0, 0, 1, 255, 255]);
        assert_eq!(source.cast(I8)?.to_integers::<i8>()?, [0, -128, -128, -1, 1, 127, 127]);
        assert_eq!(source.cast(I32)?.to_integers::<i32>()?, [0, low, -200, -1, 1, 300, high]);
    }
    assert_eq!(wide(&ops::pad_with(ops::full(1, 300.0, U8)?, [0, 1], ops::PadOptions::new().value(-1.0))?), [255, 0]);
    Ok(())
}

#[test]
fn they_become_floats_and_bools() -> Result<()> {
    let x = Tensor::from_integers(&[0, -3, 256, (1 << 24) + 1], 4)?;
    assert_eq!(x.cast(F64)?.to_vec::<f64>()?, [0.0, -3.0, 256.0, 16_777_217.0]);
    assert_eq!(x.cast(U8)?.cast(BF16)?.to_vec::<f32>()?, [0.0, 253.0, 0.0, 1.0]);
    assert_eq!(x.cast(Bool)?.to_vec::<bool>()?, [false, true, true, true]);
    assert_eq!(x.cast(Bool)?.cast(I8)?.to_integers::<i8>()?, [0, 1, 1, 1]);
    Ok(())
}

#[test]
fn an_op_for_every_dtype_is_exact_on_them() -> Result<()> {
    let x = Tensor::from_integers(&[i32::MAX, i32::MAX - 1, -5], 3)?;
    assert_eq!(x.eq(i32::MAX)?.to_vec::<bool>()?, [true, false, false]);
    assert_eq!((&x + 1)?.to_integers::<i32>()?, [i32::MIN, i32::MAX, -4]);
    assert_eq!(x.sort()?.0.to_integers::<i32>()?, [-5, i32::MAX - 1, i32::MAX]);
    assert_eq!(x.amax()?.to_integers::<i32>()?, [i32::MAX]);
    Ok(())
}

#[test]
fn other_ops_ask_for_a_cast() -> Result<()> {
    let (floats, bytes) = (Tensor::ones([2, 2], F32)?, Tensor::ones([2, 2], U8)?);
    assert_says(bytes.sum(), &["sum", "x must be a float or i64, not u8; cast it first"]);
    assert_says(&bytes * 0.5, &["cast it to a float"]);
    assert_says(&bytes + &floats, &["x is u8 but y is f32; cast one of them"]);
    assert_says(floats.masked_fill(&bytes, 0.0), &["mask must be bool, not u8; cast it first"]);
    assert_says(bytes.clone().requiring_grad(), &["only a float can have a gradient"]);
    let masked = ops::ScaledDotProductAttentionOptions::new().attn_mask(&bytes);
    assert_says(ops::scaled_dot_product_attention_with(&floats, &floats, &floats, masked), &["not u8; cast it"]);
    Ok(())
}

#[test]
fn a_unary_op_treats_them_as_i64_or_asks_for_a_cast() -> Result<()> {
    let (x, mut served) = (Tensor::from_slice(&[3, 0, 1, 2], [2, 2])?, 0);
    for op in ops::OPS.iter() {
        let Ok(expected) = op.call([("x", Value::from(&x))]) else { continue };
        for dtype in SMALL {
            match op.call([("x", Value::from(x.cast(dtype)?))]) {
                Ok(found) => {
                    assert!(found.iter().map(wide).eq(expected.iter().map(wide)), "{op:?} on {dtype}");
                    served += 1;
                }
                Err(error) => {
                    assert!(error.kind() == ErrorKind::DType && error.to_string().contains("cast"), "{error}");
                }
            }
        }
    }
    assert!(served > 30, "only {served} calls were served");
    Ok(())
}

#[test]
fn a_formula_writes_them() -> Result<()> {
    assert_eq!(quantize(tensor(&[-100.0, -0.8, 63.9]), 0.5)?.to_integers::<i8>()?, [-128, -2, 127]);
    assert_eq!(low_byte_of_position(Tensor::ones(258, F32)?)?.to_integers::<u8>()?[254..], [254, 255, 0, 1]);
    let nibbles = Tensor::from_integers(&[1_u8, 2, 15, 15, 1, 16], 6)?;
    assert_eq!(pack_nibbles(nibbles)?.to_integers::<u8>()?, [0x21, 0xff, 0x01]);
    Ok(())
}

#[test]
fn the_generated_tests_take_them() -> Result<()> {
    opforge::testing::check_ops(OPS)
}

#[test]
fn the_arm_of_i64_takes_those_that_have_none() -> Result<()> {
    assert_eq!(bits_of()?.to_integers::<i32>()?, [8]);
    for (dtype, bits) in [(I8, 64), (I32, 64), (Bool, 1)] {
        assert_eq!(bits_of_with(BitsOfOptions::new().dtype(dtype))?.to_integers::<i32>()?, [bits]);
    }
    Ok(())
}

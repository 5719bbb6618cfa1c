//! u8, i8 and i32 against the CPU.

use opforge::DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8};
use opforge::memory::Ledger;
use opforge::{DType, ErrorKind, Tensor, ops, synchronize};

use crate::harness::{GPU, assert_fails, compare, indices, numbers, on_gpu, random};

opforge::define_ops!(
    "
- op: unpack_and_multiply
  args: (Tensor x, Tensor packed)
  index: packed
  axes: {x: (byte half), packed: row byte, out: row}
  sizes: {half: 2}
  formula: sum((if half == 0 { packed % 16 } else { floor(packed / 16) } - 8) * x, byte, half)
  backward: auto

- op: weigh_rows
  args: (Tensor x, Tensor weights)
  index: weights
  reduce: -1
  formula: sum(x * weights)
  backward: auto

- op: follow
  args: (Tensor table, Tensor links)
  index: links
  axes: {table: word d, links: k, out: k d}
  formula: table.at(word = links.at(k = links))
  backward: auto

- op: pack_nibbles
  args: (Tensor nibbles)
  index: nibbles
  axes: {nibbles: (byte half), out: byte}
  sizes: {half: 2}
  output_dtype: {out: u8}
  formula: sum(nibbles * (1 + 15 * half), half)
"
);

const SMALL: [DType; 3] = [U8, I8, I32];

#[test]
fn casts_wrap_and_saturate_alike() {
    on_gpu(|| {
        let floats = Tensor::vector(&[f64::NAN, f64::NEG_INFINITY, -3e9, -200.0, -1.75, 127.5, 300.0, 2147483648.0])?;
        let integers = Tensor::vector(&[i64::MIN, -129, -1, 0, 128, 300, (1 << 24) + 1, 1 << 31, i64::MAX])?;
        for (small, float, other) in [(U8, F32, I8), (I8, F16, I32), (I32, F32, U8), (I32, F64, Bool), (U8, BF16, I32)]
        {
            compare([&floats.cast(float)?], |[x]| x.cast(small));
            compare([&integers], |[x]| x.cast(small));
            compare([&integers.cast(other)?], |[x]| x.cast(small));
            compare([&integers.cast(small)?], |[x]| x.cast(float));
        }
        assert_eq!(GPU.scope(|| ops::full(1, 300.0, U8))?.to_integers::<u8>()?, [255]);
        assert_eq!(GPU.scope(|| Tensor::from_integers(&[-7_i8], 1))?.to_string(), "[-7]");
        Ok(())
    });
}

#[test]
fn elements_move_alike() {
    on_gpu(|| {
        for dtype in SMALL {
            let x = Tensor::randint(-1000, 1000, [5, 67])?.cast(dtype)?;
            compare([&x], |[x]| ops::cat([x.narrow(1, 1, 5)?.transpose(0, 1)?, x.narrow(1, 3, 5)?]));
            compare([&x, &indices(5, &[7])], |[x, ids]| x.index_select(0, ids)?.flip(1)?.tril());
            compare([&x], |[x]| Ok(x.sort()?.0));
        }
        compare([&indices(17, &[40]).cast(U8)?], |[nibbles]| pack_nibbles(nibbles));
        Ok(())
    });
}

#[test]
fn they_serve_as_indices() {
    on_gpu(|| {
        let x = random(&[6, 5], F32);
        for dtype in SMALL {
            let ids = indices(5, &[6]).cast(dtype)?;
            compare([&x, &ids], |[x, ids]| ops::embedding(ids, x));
            compare([&x, &ids], |[x, ids]| x.cross_entropy(ids));
            compare([&x, &ids], |[x, ids]| follow(x, ids));
        }
        ops::embedding(Tensor::from_integers(&[-1_i8], 1)?.to_device(GPU)?, x.to_device(GPU)?)?;
        assert_fails(synchronize(GPU), ErrorKind::Index, "index -1");
        Ok(())
    });
}

#[test]
fn formulas_read_them_in_place_to_the_same_bits() {
    on_gpu(|| {
        let packed = indices(256, &[128, 259]).cast(U8)?;
        for (width, op) in [(518, unpack_and_multiply as fn(Tensor, Tensor) -> _), (259, weigh_rows)] {
            let x = random(&[width], F32);
            compare([&x, &packed], |[x, packed]| op(x, packed));
            let (x, packed, ledger) = (x.to_device(GPU)?, packed.to_device(GPU)?, Ledger::new());
            let out = ledger.scope(|| op(x.clone(), packed.clone()))?;
            assert!(ledger.peak_activation_bytes() < packed.numel(), "{} bytes", ledger.peak_activation_bytes());
            assert_eq!(numbers(&out), numbers(&op(x, packed.cast(I64)?)?));
        }
        Ok(())
    });
}

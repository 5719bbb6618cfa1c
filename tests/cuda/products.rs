//! Products, masks and scans in formulas, against the CPU. Random ones are in tests/random_formulas.

use opforge::DType::{BF16, F16, F32, F64, I64, U8};
use opforge::autograd::Backward;
use opforge::{Tensor, ops};

use crate::axes::in_blocks_of_either_size;
use crate::harness::{GPU, compare, indices, logged, on_gpu, on_stand_in, random, waits};

opforge::define_ops!(
    r#"
- op: attend
  args: (Tensor q, Tensor k, Tensor v, Tensor document, int window)
  index: document
  axes: {q: b (g r) i d, k: b g j d, v: b g j e, document: b i, out: b (g r) i e}
  visible: j <= i && i - j < window && document == document.at(i = j)
  formula: dot(softmax(dot(q, k, d), j), v, j)
  backward: auto

- op: by_heads
  args: (Tensor x, Tensor weight)
  axes: {x: t h d, weight: h d e, out: t h e}
  formula: dot(x, weight, d)
  backward: auto

- op: unpacked
  args: (Tensor x, Tensor packed, Tensor scale)
  index: packed
  axes: {x: t (k p), packed: n k, scale: n, out: t n}
  sizes: {p: 2}
  formula: dot(x, scale * if p == 0 { packed % 16 } else { floor(packed / 16) }, k, p)
  backward: auto

- op: decay
  args: (Tensor gate, Tensor x, Tensor start)
  axes: {gate: t d, x: t n, start: d, out: t d}
  formula: sum(scan(sigmoid(gate), x, t, initial = start), n)
  backward: auto

- op: whole_product
  args: (Tensor x, Tensor y)
  dtypes: float, int
  axes: {x: i k, y: k j, out: i j}
  formula: scan(2, dot(x, y, k), j)
  backward: auto
"#
);

#[test]
fn attention_under_a_mask() {
    in_blocks_of_either_size(|| {
        for dtype in [F32, F64] {
            let [q, k, v] = [[2, 4, 7, 3], [2, 2, 7, 3], [2, 2, 7, 5]].map(|shape| random(&shape, dtype));
            compare([&q, &k, &v, &indices(2, &[2, 7])], |[q, k, v, document]| attend(q, k, v, document, 4));
        }
    });
}

#[test]
fn the_results_of_a_batch_may_interleave() {
    in_blocks_of_either_size(|| {
        compare([&random(&[5, 3, 4], F32), &random(&[3, 4, 2], F32)], |[x, weight]| by_heads(x, weight))
    });
}

#[test]
fn an_operand_may_be_computed_or_a_slice() {
    in_blocks_of_either_size(|| {
        let packed = indices(256, &[5, 4]).cast(U8).unwrap();
        compare([&random(&[3, 8], F32), &packed, &random(&[5], F32)], |[x, packed, scale]| unpacked(x, packed, scale));
    });
}

#[test]
fn a_fused_head() {
    in_blocks_of_either_size(|| {
        let inputs = [&random(&[2, 3, 4], F32), &random(&[9, 4], F32), &indices(9, &[2, 3])];
        compare(inputs, |[x, weight, target]| ops::linear_cross_entropy(x, weight, target));
    });
}

#[test]
fn halves_stay_near_the_processors() {
    in_blocks_of_either_size(|| {
        let inputs = [&random(&[6, 8], BF16), &random(&[9, 8], BF16), &indices(9, &[6])];
        compare(inputs, |[x, weight, target]| ops::linear_cross_entropy(x, weight, target));
    });
}

#[test]
fn a_scan_crosses_blocks_and_chunks() {
    let check = |steps: usize| {
        let inputs = [&random(&[steps, 3], F32), &random(&[steps, 2], F32), &random(&[3], F32)];
        compare(inputs, |[gate, x, start]| decay(gate, x, start));
    };
    in_blocks_of_either_size(|| check(7));
    on_gpu(|| {
        check(1000);
        compare([&indices(9, &[3, 4]), &indices(9, &[4, 11])], |[x, y]| whole_product(x, y));
        Ok(())
    });
}

#[test]
fn halves_are_multiplied_as_halves_with_no_wait() {
    let body = || {
        for dtype in [BF16, F16] {
            let x = random(&[1, 2, 6, 8], dtype).to_device(GPU)?.requiring_grad()?;
            let (document, before) = (GPU.scope(|| Tensor::zeros([1, 6], I64))?, waits());
            let out = attend(&x, &x, &x, document, 4)?;
            Backward::new().seeded(&out, &x).gradient(&x)?;
            assert_eq!(waits(), before);
        }
        assert_eq!(logged("product"), [["2"]; 2 * 7], "the bytes in an element of each product");
        Ok(())
    };
    on_stand_in(|_, _| {}, body);
}

//! Formulas with named axes against the CPU. Random ones are in tests/random_formulas.

use opforge::__private::Forced;
use opforge::DType::{BF16, F32, F64};
use opforge::{ErrorKind, Result, Tensor, synchronize};

use crate::harness::{GPU, assert_fails, compare, indices, on_gpu, on_stand_in, random, waits};

opforge::define_ops!(
    r#"
- op: halves
  args: (Tensor x, Tensor gain)
  axes: {x: .. (p f), gain: f, out: .. f}
  sizes: {p: 2}
  formula: silu(x.at(p = 0)) * x.at(p = 1) * gain
  backward: auto

- op: windows
  args: (Tensor x, int size, int stride)
  axes: {x: b t, out: b i}
  sizes: {k: size, i: count(t) / stride}
  formula: logsumexp(x.at(t = i * stride - k).unwrap_or(0), k) + x.at(t = (i + 1) % count(t))
  backward: auto

- op: reversed_windows
  args: (Tensor x, Tensor weight)
  axes: {x: b t, weight: k, out: b i}
  sizes: {i: count(t) - count(k) + 1}
  formula: sum(x.at(t = i + k) * weight.at(k = count(k) - 1 - k), k) * x.at(t = count(t) - 1 - i)
  backward: auto

- op: difference
  args: (Tensor x)
  axes: {x: b t, out: b t}
  formula: x - x.at(t = t - 1).unwrap_or(0)
  backward: auto

- op: look_up
  args: (Tensor table, Tensor ids)
  index: ids
  axes: {table: n d, ids: b k, out: b d}
  formula: sum(table.at(n = ids), k)
  backward: auto

- op: nearest
  args: (Tensor x, Tensor y)
  axes: {x: i d, y: j d, out: i}
  formula: "if uniform(i) < 0.25 { 0 } else { min(sum(square(x - y), d), j) + i }"
  backward: auto
"#
);

pub fn in_blocks_of_either_size(body: impl Fn()) {
    on_gpu(|| {
        [false, true].into_iter().for_each(|tiny_blocks| Forced { route: None, tiny_blocks }.scope(&body));
        Ok(())
    });
}

#[test]
fn slices_are_views() {
    in_blocks_of_either_size(|| {
        for dtype in [F32, BF16] {
            compare([&random(&[3, 5, 14], dtype), &random(&[7], dtype)], |[x, gain]| halves(x.transpose(0, 1)?, gain));
        }
    });
}

#[test]
fn windows_may_overlap_wrap_and_leave_the_tensor() {
    in_blocks_of_either_size(|| compare([&random(&[3, 23], F32)], |[x]| windows(x, 3, 2)));
}

#[test]
fn reads_that_stay_in_range_may_overlap_and_step_backwards() {
    in_blocks_of_either_size(|| {
        compare([&random(&[3, 300], F32), &random(&[4], F32)], |[x, weight]| reversed_windows(x, weight));
    });
}

#[test]
fn a_large_shift_has_its_edge_cut_off() {
    on_gpu(|| {
        compare([&random(&[256, 1027], F32)], |[x]| difference(x));
        Ok(())
    });
}

#[test]
fn a_gathers_gradient_adds_up_repeats() {
    in_blocks_of_either_size(|| {
        compare([&random(&[4, 9], F32), &indices(4, &[11, 3])], |[table, ids]| look_up(table, ids));
    });
}

#[test]
fn reductions_draws_and_positions_cross_blocks() {
    in_blocks_of_either_size(|| compare([&random(&[9, 3], F64), &random(&[7, 3], F64)], |[x, y]| nearest(x, y)));
}

#[test]
fn a_position_out_of_range_is_reported_with_no_wait_before() {
    let look = |position: i64| -> Result<Tensor> {
        let ids = Tensor::vector(&[0, position])?.reshape([1, 2])?.to_device(GPU)?;
        let (table, before) = (random(&[4, 9], F32).to_device(GPU)?, waits());
        let out = look_up(table, ids)?;
        assert_eq!(waits(), before);
        synchronize(GPU).map(|()| out)
    };
    let body = || {
        look(3)?;
        assert_fails(look(4), ErrorKind::Index, "the axis `n` of `table`");
        Ok(())
    };
    on_stand_in(|_, _| {}, body);
}

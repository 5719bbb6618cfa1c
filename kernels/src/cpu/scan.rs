//! Running sums and products along one dimension of row-major arrays. An `f32` runs in `f64`, so that none drifts.

use super::{Arithmetic, Axis, runs_per_task};
use crate::gemm::MatrixMut;
use crate::parallel;

/// The lanes that advance together where the dimension is not the last.
const LANES: usize = 256;

/// Sets the start of each lane of `out` to `x` there, and each later element to `next(the one before, its position)`.
fn scan<T: Arithmetic>(
    out: &mut [T],
    x: &[T],
    axis: Axis,
    reverse: bool,
    next: impl Fn(T::Wide, usize) -> T::Wide + Sync,
) {
    if out.is_empty() {
        return;
    }
    let Axis { size, inner, .. } = axis;
    let order = |step: usize| if reverse { size - 1 - step } else { step };
    if inner == 1 {
        let len = runs_per_task(size) * size;
        return parallel::for_each(x.len(), out.chunks_mut(len).enumerate(), |(task, out)| {
            for (out, start) in out.chunks_exact_mut(size).zip((task * len..).step_by(size)) {
                let mut value = x[start + order(0)].widen();
                out[order(0)] = T::narrow(value);
                for at in (1..size).map(order) {
                    value = next(value, start + at);
                    out[at] = T::narrow(value);
                }
            }
        });
    }
    let tasks = out.chunks_mut(size * inner).enumerate().flat_map(|(plane, out)| {
        MatrixMut::new(out, size, inner).tiles([size, LANES]).map(move |([_, lanes], out)| (plane, lanes.start, out))
    });
    parallel::for_each(x.len(), tasks, |(plane, first_lane, mut out)| {
        let mut values = [bytemuck::Zeroable::zeroed(); LANES];
        for step in 0..size {
            let start = (plane * size + order(step)) * inner + first_lane;
            for ((out, value), at) in out.row(order(step)).iter_mut().zip(&mut values).zip(start..) {
                *value = if step == 0 { x[at].widen() } else { next(*value, at) };
                *out = T::narrow(*value);
            }
        }
    });
}

/// The running sum.
pub fn cumsum<T: Arithmetic>(out: &mut [T], x: &[T], axis: Axis) {
    scan(out, x, axis, false, |sum, at| sum.plus(x[at].widen()));
}

/// The running product.
pub fn cumprod<T: Arithmetic>(out: &mut [T], x: &[T], axis: Axis) {
    scan(out, x, axis, false, |product, at| product.times(x[at].widen()));
}

/// `out[i] = terms[i] + factors[i] * out[i - 1]`, or if `reverse` its transpose,
/// `out[i] = terms[i] + factors[i + 1] * out[i + 1]`.
pub fn recurrence<T: Arithmetic>(out: &mut [T], factors: &[T], terms: &[T], axis: Axis, reverse: bool) {
    let ahead = if reverse { axis.inner } else { 0 };
    scan(out, terms, axis, reverse, |value, at| terms[at].widen().plus(factors[at + ahead].widen().times(value)));
}

/// Where the largest element so far is, or else the smallest. The last of equals wins, and so does NaN.
pub fn leaders<T: Arithmetic>(out: &mut [i64], x: &[T], Axis { size, inner, .. }: Axis, largest: bool) {
    let len = (runs_per_task(size * inner) * size * inner).max(1);
    parallel::for_each(x.len(), out.chunks_mut(len).zip(x.chunks(len)), |(out, x)| {
        let mut best = x[..inner].to_vec();
        let mut places = vec![0; inner];
        let steps = out.chunks_exact_mut(inner).zip(x.chunks_exact(inner)).zip((0..size as i64).cycle());
        for ((out, x), step) in steps {
            for (((out, &value), best), place) in out.iter_mut().zip(x).zip(&mut best).zip(&mut places) {
                #[allow(clippy::eq_op, reason = "true for NaN")]
                if step == 0 || value != value || if largest { value >= *best } else { value <= *best } {
                    (*best, *place) = (value, step);
                }
                *out = *place;
            }
        }
    });
}

/// The product of each lane. The dimension is not empty.
pub fn product<T: Arithmetic>(out: &mut [T], x: &[T], Axis { size, inner, .. }: Axis) {
    parallel::for_each(x.len(), out.chunks_mut(LANES).enumerate(), |(task, out)| {
        let lane_start = |at: usize| (task * LANES + at) / inner * size * inner + (task * LANES + at) % inner;
        // A few lanes at a time hide the latency of a multiplication, and share cache lines.
        for (group, out) in out.chunks_mut(8).enumerate() {
            let starts: [_; 8] = std::array::from_fn(|at| lane_start(8 * group + at.min(out.len() - 1)));
            let mut products = starts.map(|start| x[start].widen());
            for step in 1..size {
                for (product, start) in products.iter_mut().zip(starts) {
                    *product = product.times(x[start + step * inner].widen());
                }
            }
            out.iter_mut().zip(products).for_each(|(out, product)| *out = T::narrow(product));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    #[test]
    fn each_element_follows_from_its_neighbour() {
        for dim in 0..3 {
            let (axis, len) = (Axis::new(&[20, 13, 300], dim), 20 * 13 * 300);
            let odd = |key: Key| (0..len as u64).map(|at| key.element(at) as i64 | 1).collect::<Vec<_>>();
            let (x, factors) = (odd(Key::from_bits(0)), odd(Key::from_bits(1)));
            let [mut sums, mut products, mut forward, mut backward] = [(); 4].map(|()| vec![0; len]);
            cumsum(&mut sums, &x, axis);
            cumprod(&mut products, &x, axis);
            recurrence(&mut forward, &factors, &x, axis, false);
            recurrence(&mut backward, &factors, &x, axis, true);
            for at in 0..len {
                if at / axis.inner % axis.size == 0 {
                    let last = at + (axis.size - 1) * axis.inner;
                    assert_eq!([sums[at], products[at], forward[at], backward[last]], [x[at], x[at], x[at], x[last]]);
                    continue;
                }
                let before = at - axis.inner;
                assert_eq!([sums[at], products[at]], [sums[before].plus(x[at]), products[before].times(x[at])]);
                assert_eq!(forward[at], forward[before].times(factors[at]).plus(x[at]));
                assert_eq!(backward[before], backward[at].times(factors[at]).plus(x[before]));
            }
            let mut totals = vec![0; len / axis.size];
            product(&mut totals, &x, axis);
            assert!(totals.iter().eq(products.chunks(axis.inner).skip(axis.size - 1).step_by(axis.size).flatten()));
        }
    }

    #[test]
    fn a_long_sum_does_not_drift() {
        let (x, mut sums) = (vec![0.1_f32; 1 << 20], vec![0.0; 1 << 20]);
        cumsum(&mut sums, &x, Axis::new(&[1 << 20], 0));
        assert_eq!(sums.last(), Some(&(0.1 * (1 << 20) as f32)));
    }
}

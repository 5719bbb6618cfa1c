//! Sorting along the last dimension.

use super::runs_per_task;
use crate::dtype::Stored;
use crate::parallel;

/// The elements of scratch memory that [`top_positions`] needs to use every thread.
pub fn scratch_len(rows: usize, len: usize) -> usize {
    2 * len * parallel::threads().min(rows.div_ceil(runs_per_task(len)))
}

/// For each row of `len` values, writes the positions of the first `count` in sorted order. Equal values keep their
/// order, and NaN is the largest.
pub fn top_positions<T: Stored>(
    out: &mut [i64],
    x: &[T],
    [len, count]: [usize; 2],
    descending: bool,
    scratch: &mut [i64],
) {
    if out.is_empty() {
        return;
    }
    let mut buffers: Vec<_> = scratch.as_chunks_mut::<2>().0.chunks_exact_mut(len).collect();
    let tasks = out.chunks_mut(runs_per_task(len) * count).zip(x.chunks(runs_per_task(len) * len));
    parallel::for_each_with(x.len().saturating_mul(8), &mut buffers, tasks, |pairs, (out, x)| {
        for (out, row) in out.chunks_exact_mut(count).zip(x.chunks_exact(len)) {
            for ((pair, &value), position) in pairs.iter_mut().zip(row).zip(0..) {
                *pair = [if descending { !rank(value) } else { rank(value) }, position];
            }
            sort_first(pairs, count);
            out.iter_mut().zip(pairs.iter()).for_each(|(out, pair)| *out = pair[1]);
        }
    });
}

/// Puts the `count` lowest pairs of rank and position first, in order. Every dtype shares this one copy of the sort.
fn sort_first(pairs: &mut [[i64; 2]], count: usize) {
    let order = |&[rank, position]: &[i64; 2]| i128::from(rank) << 64 | i128::from(position as u64);
    if count < pairs.len() {
        pairs.select_nth_unstable_by_key(count, order);
    }
    pairs[..count].sort_unstable_by_key(order);
}

/// An integer that compares as the value does.
fn rank<T: Stored>(value: T) -> i64 {
    if T::DTYPE.is_integer() {
        return value.cast();
    }
    let value: f64 = value.cast();
    let magnitude = value.abs().to_bits() as i64;
    match value {
        _ if value.is_nan() => i64::MAX,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn top<T: Stored>(x: &[T], len: usize, count: usize, descending: bool) -> Vec<i64> {
        let mut out = vec![0; x.len() / len * count];
        top_positions(&mut out, x, [len, count], descending, &mut vec![0; scratch_len(x.len() / len, len)]);
        out
    }

    #[test]
    fn ties_keep_their_order_and_nan_is_largest() {
        let x = [0.0, -f32::NAN, -0.0, f32::INFINITY, -2.0, 0.0, -1.0];
        assert_eq!(top(&x, 7, 7, false), [4, 6, 0, 2, 5, 3, 1]);
        assert_eq!(top(&x.repeat(9000), 7, 4, true), [1, 3, 0, 2].repeat(9000));
    }

    #[test]
    fn large_integers_stay_distinct() {
        assert_eq!(top(&[i64::MAX, i64::MIN, i64::MAX - 1], 3, 3, false), [1, 2, 0]);
    }
}

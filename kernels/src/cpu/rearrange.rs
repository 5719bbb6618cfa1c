//! Copies of row-major arrays that move or clear elements.

use bytemuck::Pod;

use super::runs_per_task;
use crate::parallel;

/// Runs `run` on each row of `len` elements, with its index.
fn for_each_row<T: Send>(out: &mut [T], len: usize, run: impl Fn(usize, &mut [T]) + Sync) {
    let (len, rows) = (len.max(1), runs_per_task(len));
    parallel::for_each(out.len(), out.chunks_mut(rows * len).enumerate(), |(task, out)| {
        out.chunks_exact_mut(len).zip(task * rows..).for_each(|(out, row)| run(row, out));
    });
}

/// Reverses the dimensions for which `flipped` is true.
pub fn flip<T: Pod + Send + Sync>(out: &mut [T], x: &[T], shape: &[usize], flipped: impl Fn(usize) -> bool) {
    // Neighbours that are treated alike act as one dimension.
    let dims: Vec<_> = shape.iter().enumerate().map(|(dim, &size)| (size, flipped(dim))).collect();
    let merge = |dims: &[(usize, bool)]| (dims.iter().map(|dim| dim.0).product::<usize>(), dims[0].1);
    let mut dims: Vec<_> = dims.chunk_by(|a, b| a.1 == b.1).map(merge).collect();
    let (len, reversed) = dims.pop().unwrap_or((1, false));
    for_each_row(out, len, |mut row, out| {
        let (mut start, mut stride) = (0, len);
        for &(size, flipped) in dims.iter().rev() {
            start += stride * if flipped { size - 1 - row % size } else { row % size };
            (row, stride) = (row / size, stride * size);
        }
        if reversed {
            out.iter_mut().zip(x[start..start + len].iter().rev()).for_each(|(to, &from)| *to = from);
        } else {
            out.copy_from_slice(&x[start..start + len]);
        }
    });
}

/// Of each `[rows, cols]` matrix, keeps the elements whose `col - row` is in `lowest..=highest`, and clears the rest.
pub fn band<T: Pod + Send + Sync>(out: &mut [T], x: &[T], [rows, cols]: [usize; 2], [lowest, highest]: [i64; 2]) {
    for_each_row(out, cols, |row, out| {
        let column = |diagonal: i64| diagonal.saturating_add((row % rows) as i64).clamp(0, cols as i64) as usize;
        let (start, end) = (column(lowest), column(highest.saturating_add(1).max(lowest)));
        out[..start].fill(T::zeroed());
        out[start..end].copy_from_slice(&x[row * cols..][start..end]);
        out[end..].fill(T::zeroed());
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_set_of_dimensions_flips() {
        let x: Vec<usize> = (0..50 * 40 * 60).collect();
        for set in 0..8 {
            let mut out = vec![0; x.len()];
            flip(&mut out, &x, &[50, 40, 60], |dim| set >> dim & 1 == 1);
            let from =
                |dim: usize, size: usize, at: usize| if set >> dim & 1 == 1 { size - 1 - at % size } else { at % size };
            assert!(
                x.iter()
                    .all(|&at| out[at] == from(0, 50, at / 2400) * 2400 + from(1, 40, at / 60) * 60 + from(2, 60, at))
            );
        }
    }

    #[test]
    fn a_band_may_lie_far_outside_the_matrix() {
        let kept = |diagonals| {
            let mut out = [9; 6];
            band(&mut out, &[1; 6], [2, 3], diagonals);
            out
        };
        assert_eq!(kept([i64::MIN, 0]), [1, 0, 0, 1, 1, 0]);
        assert_eq!(kept([1, i64::MAX]), [0, 1, 1, 0, 0, 1]);
        assert_eq!([kept([i64::MIN; 2]), kept([i64::MAX; 2]), kept([i64::MIN, i64::MAX])], [[0; 6], [0; 6], [1; 6]]);
    }
}

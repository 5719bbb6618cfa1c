//! Reading and adding at the positions that a tensor of indices gives. Terms are added in the order of the indices.

use super::{Arithmetic, Axis, runs_per_task};
use crate::gemm::{Strided, offset};
use crate::layout::{Dims, contiguous_strides};
use crate::{Error, Result, parallel};

/// Fails on the first index that is not in `0..size`.
pub fn check_indices(indices: &[i64], size: usize) -> Result<()> {
    match indices.iter().find(|&&index| !usize::try_from(index).is_ok_and(|index| index < size)) {
        Some(&index) => Err(Error::IndexOutOfRange { index, size }),
        None => Ok(()),
    }
}

/// `out[o, j, i] = x[o, indices[j], i]`.
pub fn select<T: Copy + Send + Sync>(out: &mut [T], x: &[T], axis: Axis, indices: &[i64]) -> Result<()> {
    check_indices(indices, axis.size)?;
    let (Axis { size, inner, .. }, rows) = (axis, runs_per_task(axis.inner));
    parallel::for_each(out.len(), out.chunks_mut(rows * inner.max(1)).enumerate(), |(task, out)| {
        let (mut plane, mut position) = (task * rows / indices.len(), task * rows % indices.len());
        for out in out.chunks_exact_mut(inner) {
            let start = (plane * size + indices[position] as usize) * inner;
            match out {
                [only] => *only = x[start],
                _ => out.copy_from_slice(&x[start..start + inner]),
            }
            (plane, position) = if position + 1 == indices.len() { (plane + 1, 0) } else { (plane, position + 1) };
        }
    });
    Ok(())
}

/// `out[o, indices[j], i] += source[o, j, i]`.
pub fn add<T: Arithmetic>(out: &mut [T], source: &[T], axis: Axis, indices: &[i64]) -> Result<()> {
    /// Each task owns some rows of `out` and looks through all the indices, so a plane is not cut into many.
    const TASKS_PER_PLANE: usize = 8;
    check_indices(indices, axis.size)?;
    let Axis { size, inner, .. } = axis;
    let rows = if inner < 16 { runs_per_task(size * inner) * size } else { size.div_ceil(TASKS_PER_PLANE) };
    let rows = rows.max(runs_per_task(inner));
    parallel::for_each(source.len(), out.chunks_mut(rows * inner.max(1)).enumerate(), |(task, out)| {
        let owned = task * rows..task * rows + out.len() / inner;
        for plane in owned.start / size..owned.end.div_ceil(size) {
            for (source, &index) in source[plane * indices.len() * inner..].chunks_exact(inner).zip(indices) {
                let row = plane * size + index as usize;
                if owned.contains(&row) {
                    let sums = &mut out[(row - owned.start) * inner..][..inner];
                    sums.iter_mut().zip(source).for_each(|(sum, &term)| *sum = sum.plus(term));
                }
            }
        }
    });
    Ok(())
}

/// Where each element of an array of indices points, in an array of the same rank that is no smaller in the other
/// dimensions.
struct Targets<'a> {
    shape: &'a [usize],
    /// With a zero for the indexed dimension.
    strides: Dims,
    index_stride: usize,
    row_len: usize,
}

impl<'a> Targets<'a> {
    fn new(shape: &'a [usize], strides: &[usize], dim: usize) -> Self {
        let mut strides = Dims::from_slice(strides);
        let index_stride = strides.get_mut(dim).map_or(0, std::mem::take);
        Self { shape, strides, index_stride, row_len: shape.last().map_or(1, |&len| len.max(1)) }
    }

    /// Calls `visit` with each item and its target, for whole rows of indices from the element `first` on.
    fn visit<I>(
        &self,
        first: usize,
        indices: &[i64],
        mut items: impl Iterator<Item = I>,
        mut visit: impl FnMut(I, usize),
    ) {
        let step = self.strides.last().copied().unwrap_or(0);
        for (row, indices) in indices.chunks(self.row_len).enumerate() {
            let start = offset(first + row * self.row_len, self.shape, &self.strides);
            for ((col, &index), item) in indices.iter().enumerate().zip(&mut items) {
                visit(item, start + col * step + index as usize * self.index_stride);
            }
        }
    }
}

/// For dimension 1, `out[a, b, c] = x[a, indices[a, b, c], c]`. `out` and `indices` have the given shape.
pub fn gather<T>(out: &mut [T], x: Strided<&[T]>, dim: usize, indices: &[i64], shape: &[usize]) -> Result<()>
where
    T: Copy + Send + Sync,
{
    check_indices(indices, Axis::new(x.shape, dim).size)?;
    let targets = Targets::new(shape, x.strides, dim);
    let len = runs_per_task(targets.row_len) * targets.row_len;
    parallel::for_each(
        out.len(),
        out.chunks_mut(len).zip(indices.chunks(len)).enumerate(),
        |(task, (out, indices))| {
            targets.visit(task * len, indices, out.iter_mut(), |out, target| *out = x.data[target]);
        },
    );
    Ok(())
}

/// For dimension 1, `join`s `source[a, b, c]` to `out[a, indices[a, b, c], c]`. `source` and `indices` have the given
/// shape.
pub fn scatter<T: Copy + Send + Sync>(
    out: &mut [T],
    out_shape: &[usize],
    dim: usize,
    indices: &[i64],
    source: &[T],
    shape: &[usize],
    join: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    check_indices(indices, Axis::new(out_shape, dim).size)?;
    if indices.is_empty() {
        return Ok(());
    }
    let targets = Targets::new(shape, &contiguous_strides(out_shape), dim);
    // Only a first dimension that is not the indexed one keeps the targets of different tasks apart.
    let (out_len, len) = if dim == 0 {
        (out.len(), indices.len())
    } else {
        let slices = runs_per_task(indices.len() / shape[0]);
        (slices.saturating_mul(out.len() / out_shape[0]), slices * (indices.len() / shape[0]))
    };
    let tasks = out.chunks_mut(out_len).zip(indices.chunks(len).zip(source.chunks(len)));
    parallel::for_each(indices.len(), tasks, |(out, (indices, source))| {
        targets.visit(0, indices, source.iter(), |&term, target| out[target] = join(out[target], term));
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    fn indices(len: usize, size: usize) -> Vec<i64> {
        (0..len as u64).map(|index| (Key::default().element(index) % size as u64) as i64).collect()
    }

    #[test]
    fn the_four_kernels_agree_with_their_definitions() {
        for (shape, dim, picks) in [([300, 5, 70], 0, 400), ([90, 50, 33], 1, 40), ([700, 9, 11], 2, 20)] {
            let axis = Axis::new(&shape, dim);
            let mut picked = shape;
            picked[dim] = picks;
            let (x, list) = (indices(shape.iter().product(), 1000), indices(picks, axis.size));
            let full: Vec<_> = (0..picked.iter().product()).map(|at| list[at / axis.inner % picks]).collect();
            let target =
                |at: usize| (at / axis.inner / picks * axis.size + full[at] as usize) * axis.inner + at % axis.inner;

            let read: Vec<_> = (0..full.len()).map(|at| x[target(at)]).collect();
            let [mut selected, mut gathered] = [(); 2].map(|()| vec![0; full.len()]);
            select(&mut selected, &x, axis, &list).unwrap();
            gather(&mut gathered, Strided::new(&x[..], &shape, &contiguous_strides(&shape)), dim, &full, &picked)
                .unwrap();
            assert!(selected == read && gathered == read);

            let [mut sums, mut added, mut scattered] = [(); 3].map(|()| x.clone());
            (0..full.len()).for_each(|at| sums[target(at)] += read[at]);
            add(&mut added, &read, axis, &list).unwrap();
            scatter(&mut scattered, &shape, dim, &full, &read, &picked, i64::plus).unwrap();
            assert!(added == sums && scattered == sums);
        }
    }

    #[test]
    fn a_bad_index_is_an_error_and_changes_nothing() {
        let (mut out, axis) = ([0; 2], Axis::new(&[2], 0));
        assert_eq!(add(&mut out, &[1, 1], axis, &[0, 2]), Err(Error::IndexOutOfRange { index: 2, size: 2 }));
        assert_eq!(select(&mut out, &[1, 1], axis, &[0, -1]), Err(Error::IndexOutOfRange { index: -1, size: 2 }));
        assert_eq!(out, [0; 2]);
    }
}

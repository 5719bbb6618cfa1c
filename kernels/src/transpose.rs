//! Turns a block of a matrix on its side.

/// Hands `store` each `[row, col]` of `shape` with the values from there on, a few at a time, where the value at
/// `[row, col]` is `source[col * step + row]`. It must be marked `#[inline(always)]`, to see how many there are.
#[inline(always)]
pub(crate) fn transpose<T: bytemuck::Pod>(
    (source, step): (&[T], usize),
    [rows, cols]: [usize; 2],
    mut store: impl FnMut([usize; 2], &[T]),
) {
    if rows == 0 {
        return;
    }
    let column = |col: usize| &source[col * step..][..rows];
    let (wide, narrow) = (cols - cols % 16, cols - cols % 4);
    // Sixteen f32s fill a cache line of the target.
    for left in (0..wide).step_by(16) {
        band::<T, 4>(left, column, &mut store);
    }
    for left in (wide..narrow).step_by(4) {
        band::<T, 1>(left, column, &mut store);
    }
    for col in narrow..cols {
        column(col).iter().enumerate().for_each(|(row, &value)| store([row, col], &[value]));
    }
}

/// The `4 * N` columns from `left` on. The loops are plain, since the optimiser leaves `array::from_fn` out of line.
#[inline(always)]
fn band<'a, T: bytemuck::Pod, const N: usize>(
    left: usize,
    column: impl Fn(usize) -> &'a [T],
    store: &mut impl FnMut([usize; 2], &[T]),
) {
    let rows = column(left).len();
    let mut columns = [[column(left); 4]; N];
    for (col, slice) in columns.as_flattened_mut().iter_mut().enumerate() {
        *slice = column(left + col);
    }
    let mut lines = [[[T::zeroed(); 4]; N]; 4];
    for four in 0..rows / 4 {
        for (part, [a, b, c, d]) in columns.iter().enumerate() {
            let at = |column: &[T]| column.as_chunks::<4>().0[four];
            [lines[0][part], lines[1][part], lines[2][part], lines[3][part]] = turned([at(a), at(b), at(c), at(d)]);
        }
        for (row, line) in lines.iter().enumerate() {
            store([4 * four + row, left], line.as_flattened());
        }
    }
    for row in rows - rows % 4..rows {
        for (col, column) in columns.as_flattened().iter().enumerate() {
            store([row, left + col], &[column[row]]);
        }
    }
}

#[inline(always)]
#[allow(unsafe_code)]
fn turned<T: bytemuck::Pod>(square: [[T; 4]; 4]) -> [[T; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    if const { size_of::<T>() == 4 } {
        let [mut a, mut b, mut c, mut d] = bytemuck::cast(square);
        // SAFETY: every x86-64 processor has SSE.
        unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        return bytemuck::cast([a, b, c, d]);
    }
    let [a, b, c, d] = square;
    [[a[0], b[0], c[0], d[0]], [a[1], b[1], c[1], d[1]], [a[2], b[2], c[2], d[2]], [a[3], b[3], c[3], d[3]]]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<T: bytemuck::Pod + From<u16> + PartialEq + std::fmt::Debug>() {
        let source: Vec<T> = (1..=520).map(T::from).collect();
        for (rows, cols) in (0..10).flat_map(|rows| (0..40).map(move |cols| (rows, cols))) {
            let mut target = [T::from(0); 410];
            transpose((&source, 13), [rows, cols], |[row, col], values| {
                target[row * 41 + col..][..values.len()].copy_from_slice(values);
            });
            for (at, &found) in target.iter().enumerate() {
                let (row, col) = (at / 41, at % 41);
                assert_eq!(found, if row < rows && col < cols { source[col * 13 + row] } else { T::from(0) });
            }
        }
    }

    #[test]
    fn it_writes_the_block_and_nothing_else() {
        check::<f32>();
        check::<u16>();
    }
}

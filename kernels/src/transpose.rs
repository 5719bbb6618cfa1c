//! Turns a block of a matrix on its side.

/// Sets `target[row * target_step + col]` to `source[col * source_step + row]`, for every row and column of `shape`.
#[inline]
pub(crate) fn transpose<T: bytemuck::Pod>(
    (target, target_step): (&mut [T], usize),
    (source, source_step): (&[T], usize),
    [rows, cols]: [usize; 2],
) {
    for left in (0..cols - cols % 4).step_by(4) {
        let columns: [_; 4] = std::array::from_fn(|col| &source[(left + col) * source_step..][..rows]);
        let [(a, _), (b, _), (c, _), (d, _)] = columns.map(|column| column.as_chunks::<4>());
        let mut at = left;
        for (((a, b), c), d) in a.iter().zip(b).zip(c).zip(d) {
            for row in turned([*a, *b, *c, *d]) {
                target[at..at + 4].copy_from_slice(&row);
                at += target_step;
            }
        }
        for row in rows - rows % 4..rows {
            target[row * target_step + left..][..4].copy_from_slice(&columns.map(|column| column[row]));
        }
    }
    for col in cols - cols % 4..cols {
        (0..rows).for_each(|row| target[row * target_step + col] = source[col * source_step + row]);
    }
}

#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn turned<T: bytemuck::Pod>(square: [[T; 4]; 4]) -> [[T; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 4 {
        let [mut a, mut b, mut c, mut d] = square.map(bytemuck::cast);
        // SAFETY: every x86-64 processor has SSE.
        unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        return [a, b, c, d].map(bytemuck::cast);
    }
    std::array::from_fn(|row| square.map(|column| column[row]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<T: bytemuck::Pod + From<u16> + PartialEq + std::fmt::Debug>() {
        let source: Vec<T> = (1..=200).map(T::from).collect();
        for (rows, cols) in (0..10).flat_map(|rows| (0..10).map(move |cols| (rows, cols))) {
            let mut target = vec![T::from(0); 110];
            transpose((&mut target, 11), (&source, 13), [rows, cols]);
            for (at, &found) in target.iter().enumerate() {
                let (row, col) = (at / 11, at % 11);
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

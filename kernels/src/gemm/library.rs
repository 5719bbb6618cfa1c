//! Products by the gemm crate, which takes f32 or f64. Anything else is widened on the way, a panel at a time.

use gemm_common::Parallelism;

use super::{Factor, Matrix, MatrixMut, Write, even_ranges, ranges};
use crate::DType;
use crate::isa::Float;
use crate::scratch::Scratch;

/// The library packs both operands of a wider tile, but reads the left one of this in place.
pub(super) const TILE: [usize; 2] = [1024, 128];
/// The terms that are staged at a time.
pub(super) const PANEL_DEPTH: usize = 512;

pub(super) fn multiply<F: Float>(mut out: MatrixMut<F>, write: Write, scale: F, a: Factor, b: Factor) {
    // The library's own packing of a column-major right operand is slow enough to cost up to a third of the product.
    let is_small = a.rows < 8 || b.rows < 8 || b.cols < 16;
    let (left, right) = (a.exact::<F>(), b.exact::<F>().filter(|b| b.col_stride == 1 || is_small));
    if let (Some(left), Some(right)) = (left, right) {
        return call(out, write, scale, left, right);
    }
    let ([height, width], depth) = ([a.rows.min(TILE[0]), b.cols.min(TILE[1])], a.cols.min(PANEL_DEPTH));
    let mut for_right = Scratch::new(depth * width);
    let mut for_left = Scratch::new(if left.is_some() { 0 } else { height * depth });
    for rows in ranges(a.rows, height) {
        for (index, terms) in even_ranges(a.cols, PANEL_DEPTH).enumerate() {
            let part = a.rows(rows.clone()).cols(terms.clone());
            let part = match part.exact() {
                Some(exact) => exact,
                None if part.is_column_major() => part.transposed().staged(&mut for_left).transposed(),
                None => part.staged(&mut for_left),
            };
            for cols in ranges(b.cols, width) {
                let panel = match right {
                    Some(right) => right.rows(terms.clone()).cols(cols.clone()),
                    None => b.rows(terms.clone()).cols(cols.clone()).staged(&mut for_right),
                };
                call(out.rows(rows.clone()).cols(cols), write.for_term(index), scale, part, panel);
            }
        }
    }
}

/// The gemm crate itself would also compile its kernels for complex numbers, so this calls those for each float.
#[allow(unsafe_code)]
fn call<F: Float>(out: MatrixMut<F>, write: Write, scale: F, a: Matrix<&[F]>, b: Matrix<&[F]>) {
    assert_eq!([a.rows, b.cols, a.cols], [out.rows, out.cols, b.rows], "the shapes of a product must agree");
    let stride = |size: usize, stride: usize| if size == 1 { 1 } else { stride as isize };
    // The kernels want a column-major result, which is ours transposed.
    let line_stride = if out.rows == 1 { out.cols } else { out.row_stride } as isize;
    let (a, b) = if line_stride > 1 { (b.transposed(), a.transposed()) } else { (a, b) };
    macro_rules! by {
        ($kernel:expr) => {
            // SAFETY: each matrix was checked against its slice when it was made, the shapes agree, and `out` is an
            // exclusive borrow of distinct elements. A stride that is used fits an `isize`, because its slice does.
            // `F` is the kernel's own float, so no cast changes a type.
            unsafe {
                $kernel(
                    a.rows,
                    b.cols,
                    a.cols,
                    out.first.cast(),
                    line_stride,
                    1,
                    write == Write::Add,
                    a.data.as_ptr().cast(),
                    stride(a.cols, a.col_stride),
                    stride(a.rows, a.row_stride),
                    b.data.as_ptr().cast(),
                    stride(b.cols, b.col_stride),
                    stride(b.rows, b.row_stride),
                    1.0,
                    scale.cast(),
                    false,
                    false,
                    false,
                    Parallelism::None,
                )
            }
        };
    }
    match F::DTYPE {
        DType::F32 => by!(gemm_f32::gemm::f32::get_gemm_fn()),
        DType::F64 => by!(gemm_f64::gemm::f64::get_gemm_fn()),
        other => unreachable!("{other} is no `Float`"),
    }
}

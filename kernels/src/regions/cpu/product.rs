//! Runs one product on one block, on one thread.
//!
//! The longest dimension in each role goes to the GEMM, and the others are loops around it. A matrix that does not lie
//! as the GEMM wants passes through scratch, a tile at a time.

use std::ops::Range;

use smallvec::smallvec;

use super::arrange::is_native;
use super::scratch::Scratch;
use super::{Faults, RegionCode, transfer};
use crate::formula::{Compute, Reduction};
use crate::gemm::{self, Factor, Floats, Matrix, MatrixMut, Write};
use crate::isa::Float;
use crate::layout::Dims;
use crate::regions::blocks::{Area, Cut, even};
use crate::regions::products::{Role, VECTOR, as_sum_from_zero, narrowest_dtype};
use crate::regions::schedule::Region;
use crate::regions::view::{Affine, Span, Use, View};
use crate::regions::work::Work;
use crate::{DType, Precision, with_stored};

/// The most rows, columns and terms in a tile.
const TILE: [usize; 3] = [1024, 128, 1024];
/// The most columns where operands are converted, which each tile does anew.
const CONVERTING_WIDTH: usize = 384;
/// With fewer multiply-adds in each matrix, the region's own loop is quicker.
const WORTH_A_GEMM: usize = 1 << 9;

/// `views` are the two operands and the result, which replaces what is there or joins it.
///
/// # Safety
/// As for [`super::run`].
pub(in crate::regions) unsafe fn multiply(
    code: RegionCode,
    work: &Work,
    region: &Region,
    shape: &[usize],
    mut views: Vec<View>,
    faults: &Faults,
) {
    views.iter_mut().for_each(|view| view.fold_picks(shape));
    let shape = merged(shape, &mut views);
    let longest = |role| (0..shape.len()).filter(|&dim| Role::of(dim, &views) == role).max_by_key(|&dim| shape[dim]);
    let sides = [Role::Rows, Role::Cols, Role::Depth].map(longest);
    let sizes = sides.map(|side| side.map_or(1, |dim| shape[dim]));
    let is_worthwhile =
        sizes.iter().product::<usize>() >= WORTH_A_GEMM && sides[2].is_some() && sides[..2] != [None; 2];
    if !work.takes_gemm(is_worthwhile) {
        // SAFETY: the caller vouches for the views.
        return unsafe {
            if let Some((shape, result)) = as_sum_from_zero(&shape, &mut views[2]) {
                super::fill(&shape, &result, Reduction::Sum);
            }
            super::run(code, work, &shape, views, faults);
        };
    }
    let gains = narrowest_dtype(work, region, &views) == DType::BF16 && gemm::repays_rounding(sizes[0], sizes[1]);
    let precision = if gains { Precision::BF16 } else { work.precision() };
    let mut one_by_one = Cut { block: smallvec![1; shape.len()], ..Cut::none(&shape) };
    sides.into_iter().flatten().for_each(|dim| one_by_one.block[dim] = shape[dim]);
    let summed = !views[2].dims();
    let (area, order): (Area, Dims) = (shape.iter().map(|&size| 0..size).collect(), (0..shape.len()).collect());
    let Ok(()) = one_by_one.each_block(&area, &order, 0, |block, later| {
        let [rows, cols, depth] = sides;
        let [left, right, mut result] = [(0, [rows, depth]), (1, [depth, cols]), (2, [rows, cols])]
            .map(|(at, dims)| as_matrix(&views[at], block, dims));
        if later & summed != 0 {
            result.usage = Use::Combine(Reduction::Sum);
        }
        let product = Product { left, right, result, sizes, precision }.the_cheaper_way_round();
        // SAFETY: the caller vouches for the views.
        unsafe { if work.launch.compute == DType::F64 { product.run::<f64>() } else { product.run::<f32>() } };
        Ok::<_, std::convert::Infallible>(())
    });
}

/// Makes one of any two dimensions along which every view steps evenly.
pub(super) fn merged(shape: &[usize], views: &mut [View]) -> Dims {
    let (mut shape, mut kept): (Dims, Dims) = (shape.into(), (0..shape.len()).collect());
    let continues = |shape: &[usize], outer: usize, inner: usize| {
        let mut affines = views.iter().flat_map(View::affines);
        outer != inner && affines.all(|it| it.steps[inner].checked_mul(shape[inner] as i64) == Some(it.steps[outer]))
    };
    let pair = |shape: &[usize], kept: &[usize]| {
        kept.iter().find_map(|&outer| Some([outer, *kept.iter().find(|&&inner| continues(shape, outer, inner))?]))
    };
    while let Some([outer, inner]) = pair(&shape, &kept) {
        shape[inner] *= shape[outer];
        kept.retain(|dim| *dim != outer);
    }
    super::arrange::reorder(views, &kept);
    kept.iter().map(|&dim| shape[dim]).collect()
}

/// A view from the corner of an area on, with just two dimensions, either of which may be a new one of size one.
fn as_matrix(view: &View, area: &Area, dims: [Option<usize>; 2]) -> View {
    let (corner, mut matrix): (Dims, _) = (area.iter().map(|range| range.start).collect(), view.clone());
    for affine in matrix.affines_mut() {
        let steps = dims.iter().map(|dim| dim.map_or(0, |dim| affine.steps[dim])).collect();
        *affine = Affine { start: affine.at(&corner), steps };
    }
    matrix
}

struct Product {
    left: View,
    right: View,
    result: View,
    /// Rows, columns and terms.
    sizes: [usize; 3],
    precision: Precision,
}

/// The memory of a matrix and its strides, if the GEMM can come to it.
fn in_place(view: &View) -> Option<(Span, [usize; 2])> {
    let strides = [usize::try_from(view.place.steps[0]).ok()?, usize::try_from(view.place.steps[1]).ok()?];
    let is_readable = view.usage == Use::Read && view.span()?.dtype.is_float();
    ((is_native(view) || is_readable) && view.picks.is_empty()).then_some((view.span()?, strides))
}

impl Product {
    fn transposed(&self) -> Self {
        let ([rows, cols, depth], whole) = (self.sizes, smallvec![0..1, 0..1]);
        let [left, right, result] =
            [&self.right, &self.left, &self.result].map(|it| as_matrix(it, &whole, [Some(1), Some(0)]));
        Self { left, right, result, sizes: [cols, rows, depth], precision: self.precision }
    }

    fn the_cheaper_way_round(self) -> Self {
        let transposed = self.transposed();
        if transposed.cost() < self.cost() { transposed } else { self }
    }

    /// Vectors run along the rows of the right operand and of the result. With one row, any strides will do.
    fn is_staged(&self, view: &View) -> bool {
        let is_thin = self.sizes[0] == 1 && view.usage == Use::Read;
        in_place(view).is_none_or(|(_, [_, across])| across != 1 && self.sizes[1] > 1 && !is_thin)
    }

    /// Roughly the cycles.
    fn cost(&self) -> usize {
        let [rows, cols, depth] = self.sizes;
        let staging = |view: &View, len: usize| if self.is_staged(view) { len } else { 0 };
        let packing = if self.left.place.steps[1] == 1 { 0 } else { rows * depth / 2 };
        rows * depth * cols.div_ceil(VECTOR)
            + packing
            + staging(&self.right, depth * cols)
            + staging(&self.result, 2 * rows * cols)
    }

    unsafe fn run<F: Float + Compute>(&self) {
        let cut =
            |len: usize, most: usize, unit: usize| gemm::ranges(len, even(len.div_ceil(unit), most / unit) * unit);
        let [rows, cols, depth] = self.sizes;
        let staged = [in_place(&self.left).is_none(), in_place(&self.right).is_none(), self.is_staged(&self.result)];
        let height = if staged[0] || staged[2] { TILE[0] / 4 } else { TILE[0] };
        let width = match () {
            () if rows < 8 && !staged[1] => 8 * TILE[1],
            () if self.precision == Precision::BF16 || !is_native(&self.left) => CONVERTING_WIDTH,
            () => TILE[1],
        };
        for (rows, cols) in
            cut(rows, height, 1).flat_map(|rows| cut(cols, width, VECTOR).map(move |cols| (rows.clone(), cols)))
        {
            let mut sums = staged[2].then(|| Scratch::new(rows.len() * cols.len(), F::DTYPE));
            let write = if staged[2] || self.result.usage == Use::Replace { Write::Replace } else { Write::Add };
            for (number, terms) in cut(depth, TILE[2], 1).enumerate() {
                let mut scratch = [None, None];
                let [for_left, for_right] = &mut scratch;
                // SAFETY: the caller vouches for the views.
                let (left, right, out) = unsafe {
                    let out = match &mut sums {
                        Some(sums) => MatrixMut::new(sums.as_mut_slice::<F>(), rows.len(), cols.len()),
                        None => self.tile_of_result(&rows, &cols),
                    };
                    (
                        tile::<F>(&self.left, [&rows, &terms], self.precision, for_left),
                        tile::<F>(&self.right, [&terms, &cols], self.precision, for_right),
                        out,
                    )
                };
                gemm::multiply_here(out, write.for_term(number), F::ONE, left, right);
            }
            if let Some(sums) = &mut sums {
                let area: Area = smallvec![rows, cols];
                transfer::scatter(&self.result, &area, sums.as_mut_slice::<F>(), &row_major(&area), &Faults::default());
            }
        }
    }

    unsafe fn tile_of_result<F: Float>(&self, rows: &Range<usize>, cols: &Range<usize>) -> MatrixMut<'_, F> {
        let (span, [down, _]) = in_place(&self.result).expect("otherwise it is staged");
        let first = span.address(self.result.place.at(&[rows.start, cols.start]), (rows.len() - 1) * down + cols.len());
        // SAFETY: the rows lie in the span, and the places of a region's results are distinct and its thread's alone.
        unsafe { MatrixMut::from_raw_parts(first.cast(), [rows.len(), cols.len()], down) }
    }
}

fn row_major(area: &Area) -> Affine {
    let mut place = Affine::new(0, &[area[1].len(), 1]);
    place.start = -place.at(&[area[0].start, area[1].start]);
    place
}

/// Part of an operand, where it lies or else in scratch.
unsafe fn tile<'a, F: Float + Compute>(
    view: &View,
    [rows, cols]: [&Range<usize>; 2],
    precision: Precision,
    scratch: &'a mut Option<Scratch>,
) -> Factor<'a> {
    let shape = [rows.len(), cols.len()];
    if let Some((span, strides)) = in_place(view) {
        let len = (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1] + 1;
        let first = view.place.at(&[rows.start, cols.start]);
        // SAFETY: nothing writes what a region reads.
        let floats = with_stored!(span.dtype, S => Floats::new::<S>(unsafe { span.slice(first, len) }, precision));
        return Matrix::strided(floats, shape, strides);
    }
    let (values, area) = (
        scratch.insert(Scratch::new(shape[0] * shape[1], F::DTYPE)).as_mut_slice::<F>(),
        smallvec![rows.clone(), cols.clone()],
    );
    transfer::gather(view, &area, values, &row_major(&area));
    Matrix::new(&*values, shape[0], shape[1]).factor(precision)
}

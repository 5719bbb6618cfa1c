//! What the dimensions of a product are to its matrices, and what that asks of blocks and of their layout.

use super::plan::Sweep;
use super::schedule::{Load, Origin, Region};
use super::view::{Use, View, restricted};
use super::work::{Needed, Work, bits, elements, strided_dims};
use crate::formula::{Input, Reduction};
use crate::layout::Dims;
use crate::{DType, Precision};

/// The floats in the widest vector.
pub(super) const VECTOR: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Batch,
    Rows,
    Cols,
    Depth,
}

impl Role {
    /// `views` are the left operand, the right one, and the result.
    pub(super) fn of(dim: usize, views: &[View]) -> Self {
        match [0, 1, 2].map(|matrix| views[matrix].varies(dim)) {
            [_, _, false] => Self::Depth,
            [true, false, true] => Self::Rows,
            [false, true, true] => Self::Cols,
            _ => Self::Batch,
        }
    }
}

/// What a product may round its operands to. A computed one follows the op's halves, but a tensor with more precision
/// keeps that unless the call gives it up.
pub(super) fn narrowest_dtype(work: &Work, region: &Region, views: &[View]) -> DType {
    let (shared, compute) = (work.call.dtype, work.launch.compute);
    let is_wider = |side: usize| {
        matches!(region.loads[side].from, Origin::Input(_)) && views[side].span().is_some_and(|it| it.dtype != shared)
    };
    let is_half = matches!(shared, DType::BF16 | DType::F16) && compute == DType::F32;
    match () {
        () if is_half && !is_wider(0) && !is_wider(1) => shared,
        () if work.precision() == Precision::BF16 => DType::BF16,
        () => compute,
    }
}

/// A loop cannot replace a result with its first term, as a GEMM can. So that becomes a sum, and this is to be cleared.
pub(super) fn as_sum_from_zero(shape: &[usize], result: &mut View) -> Option<(Dims, View)> {
    let replaces = std::mem::replace(&mut result.usage, Use::Combine(Reduction::Sum)) == Use::Replace;
    let area = shape.iter().map(|&size| 0..size).collect();
    let (shape, mut views) = restricted(&area, result.dims(), vec![result.clone()]).filter(|_| replaces)?;
    Some((shape, views.pop()?))
}

/// The dimensions of a product's left operand, of its right one, and of its result.
fn matrices(work: &Work, product: &Needed) -> [u64; 3] {
    let of_load = |load: &Load| {
        let own = match load.from {
            Origin::Input(input) if let Input::Strided { strides, .. } = work.launch.inputs[input] => {
                strided_dims(strides)
            }
            Origin::Temporary(temporary) => work.values[temporary].dims,
            _ => 0,
        };
        own & !work.subscripted(load.subscripts) | work.subscript_dims(load.subscripts)
    };
    let [left, right] = [0, 1].map(|side| of_load(&product.region.loads[side]));
    [left, right, product.writes[0].direct]
}

/// For each dimension, the fewest positions that a block should have if the sweep's products are to run well.
///
/// Every block goes through all of a matrix that lacks a dimension. If that is too large for the cache, there must be
/// more work for each time that it is fetched. Dimensions that the same matrices lack count as one.
pub(super) fn least_extents(work: &Work, sweep: &Sweep) -> Dims {
    let (limits, shape) = (work.limits, work.launch.shape);
    let mut least: Dims = smallvec::smallvec![1; shape.len()];
    for product in sweep.regions(work).filter(|region| region.is_product()) {
        let matrices = matrices(work, product);
        let batch = matrices.iter().fold(u64::MAX, |batch, dims| batch & dims);
        // A slice may have to be copied for every block.
        let (loads, result) = (product.region.loads, &product.region.stores[0]);
        let is_sliced = !result.subscripts.is_empty() || loads.iter().any(|load| !load.subscripts.is_empty());
        for dims in matrices {
            let mut wanted = match work.elements(dims & !batch) > limits.near_matrix {
                true => limits.far_rows,
                false if is_sliced => 2 * limits.rows,
                false => limits.rows,
            };
            for &dim in work.order.iter().rev().filter(|&dim| (product.dims & !dims) >> dim & 1 == 1) {
                least[dim] = least[dim].max(wanted.min(shape[dim]));
                wanted = (wanted / shape[dim]).max(1);
            }
        }
    }
    least
}

pub(super) fn has_local_result(sweep: &Sweep, region: &Needed) -> bool {
    region.is_product() && sweep.locals.contains(&region.writes[0].value)
}

/// Whether some dimensions include one of a product's rows, and one of its columns.
pub(super) fn spans_both_sides(work: &Work, product: &Needed, dims: u64) -> bool {
    let [left, right, result] = matrices(work, product);
    [left, right].iter().all(|operand| dims & result & !operand != 0)
}

/// The order of the dimensions in the sweep's locals.
///
/// A GEMM runs along the rows of its result and of one operand, which it must first transpose if that lies the other
/// way. So the largest local result is laid out for the smaller operand, and the one that blocks share is read in place.
pub(super) fn layout(work: &Work, sweep: &Sweep) -> Dims {
    let (block, mut order) = (&sweep.cut.block, work.order.clone());
    let is_local = |region: &&Needed| has_local_result(sweep, region);
    let Some(product) = sweep.regions(work).filter(is_local).max_by_key(|it| elements(block, it.writes[0].direct))
    else {
        return order;
    };
    let [left, right, result] = matrices(work, product);
    let sides = [result & !right, result & !left];
    let lies_in_a_tensor = |&dims: &u64| spans_both_sides(work, product, dims);
    let cost = |side: usize| {
        let lies_right = order.last().is_some_and(|last| sides[side] >> last & 1 == 1)
            && {
                let Origin::Input(input) = product.region.loads[side].from else { return 0 };
                matches!(work.launch.inputs[input], Input::Strided { strides, .. } if bits(sides[side]).any(|dim| strides[dim] == 1))
            };
        if lies_right { 0 } else { elements(block, [left, right][side]) }
    };
    let long = (0..2).filter(|&side| elements(block, sides[side]) >= 2 * VECTOR.min(work.limits.rows / 2));
    if let Some(side) = long.min_by_key(|&side| cost(side)).filter(|_| !work.tensor_dims.iter().any(lies_in_a_tensor)) {
        order.sort_by_key(|dim| sides[side] >> dim & 1);
    }
    order
}

//! Deals a traversal out to threads. That depends on its shape and strides alone, so sums are the same on every GPU.

use super::traversal::{Operand, Traversal};
use crate::DType;
use crate::cuda::BLOCK;

const WARP: usize = 32;
/// Enough threads to keep a large GPU's memory busy.
const ENOUGH_THREADS: usize = 1 << 17;
/// The chunks that a lane should have, so that a reduction's shuffles are a small part of its work.
const CHUNKS_PER_LANE: usize = 8;
/// In a shorter run, the two part chunks at its ends would cost more than whole loads save.
const MIN_CHUNKS_TO_ALIGN: usize = 8;
const MAX_GRID_Y: usize = 65535;

/// One or more dimensions along which every operand steps evenly.
pub(super) struct Axis {
    pub(super) size: usize,
    /// The innermost of those dimensions, whose strides it has.
    pub(super) dim: usize,
}

pub(super) struct Geometry {
    /// Innermost first, as are `col_axes`.
    pub(super) row_axes: Vec<Axis>,
    pub(super) col_axes: Vec<Axis>,
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// The elements in a chunk, which make 16 bytes of the narrowest operand that is not a mask. An integer counts as
    /// the i64 that it becomes, so that how indices are stored does not change the order of a sum.
    pub(super) width: usize,
    /// The length of the innermost column axis.
    pub(super) run: usize,
    /// The operand at whose multiples of `width` chunks start, if its runs do not all start at one.
    pub(super) guide: Option<usize>,
    pub(super) chunks_in_run: usize,
    pub(super) chunks: usize,
    /// The threads in the group that works on a row: a power of two.
    pub(super) lanes: usize,
    /// The groups that share a row.
    pub(super) shares: usize,
    /// Whether a position could pass 2^31, which leaves a 32-bit loop room to step past its end.
    pub(super) wide: bool,
}

impl Geometry {
    pub(super) fn new(traversal: &Traversal) -> Self {
        let (row_axes, col_axes) = (axes(traversal, !traversal.reduced), axes(traversal, traversal.reduced));
        let [rows, cols] = [&row_axes, &col_axes].map(|axes| axes.iter().map(|axis| axis.size).product::<usize>());
        let sizes = traversal
            .operands
            .iter()
            .filter(|operand| operand.dtype != DType::Bool)
            .map(|operand| if operand.dtype.is_integer() { size_of::<i64>() } else { operand.dtype.size() });
        let width = 16 / sizes.min().unwrap_or(4);
        let run = col_axes.first().map_or(1, |axis| axis.size);
        let guide = guide(traversal, &row_axes, &col_axes, width);
        let chunks_in_run = (run + guide.map_or(0, |_| width - 1)).div_ceil(width);
        let chunks = cols / run.max(1) * chunks_in_run;

        let reduces = traversal.sections.iter().any(|section| !section.totals.is_empty());
        let lanes = match chunks {
            _ if rows >= WARP && neighbours_are_in_other_rows(traversal, &row_axes, &col_axes) => 1,
            _ if chunks <= WARP || !reduces => chunks.next_power_of_two().min(BLOCK as usize),
            _ => (chunks / CHUNKS_PER_LANE).next_power_of_two().clamp(WARP, BLOCK as usize),
        };
        let threads = rows.saturating_mul(lanes).max(1);
        let shares = match reduces {
            true => (ENOUGH_THREADS / threads).min(chunks / (lanes * CHUNKS_PER_LANE)).min(lanes.max(WARP) * 4),
            false => (ENOUGH_THREADS * 128 / threads).min(chunks.div_ceil(lanes)).min(MAX_GRID_Y),
        };

        let mut counts = traversal.operands.iter().map(|operand| reach(traversal, operand)).chain([rows, cols]);
        let wide = counts.any(|count: usize| count >= 1 << 31);
        Self {
            row_axes,
            col_axes,
            rows,
            cols,
            width,
            run,
            guide,
            chunks_in_run,
            chunks,
            lanes,
            shares: shares.max(1),
            wide,
        }
    }

    /// The blocks that cover the rows, and the threads in each, which are whole warps and whole groups.
    pub(super) fn blocks(&self) -> (usize, u32) {
        let threads = self.rows.saturating_mul(self.lanes).next_multiple_of(WARP).min(BLOCK as usize);
        (self.rows.div_ceil(threads / self.lanes), threads as u32)
    }
}

/// How far an operand's last element is from its first.
fn reach(traversal: &Traversal, operand: &Operand) -> usize {
    traversal.shape.iter().zip(&operand.strides).map(|(size, stride)| size.saturating_sub(1) * stride).sum()
}

/// The largest tensor with contiguous runs, if those are long and not whole chunks apart, as rows of 50,257 are not.
fn guide(traversal: &Traversal, row_axes: &[Axis], col_axes: &[Axis], width: usize) -> Option<usize> {
    let (run, outer) = col_axes.split_first().filter(|(run, _)| run.size >= MIN_CHUNKS_TO_ALIGN * width)?;
    let contiguous =
        traversal.operands.iter().enumerate().filter(|(_, it)| it.address != 0 && it.strides[run.dim] == 1);
    let (guide, largest) = contiguous.max_by_key(|(_, operand)| reach(traversal, operand))?;
    row_axes.iter().chain(outer).any(|axis| largest.strides[axis.dim] % width != 0).then_some(guide)
}

fn axes(traversal: &Traversal, dims: u64) -> Vec<Axis> {
    let mut axes = Vec::<Axis>::new();
    for dim in (0..traversal.shape.len()).rev().filter(|&dim| dims >> dim & 1 == 1 && traversal.shape[dim] != 1) {
        let continues =
            |inner: &Axis| traversal.operands.iter().all(|it| it.strides[dim] == it.strides[inner.dim] * inner.size);
        match axes.last_mut() {
            Some(inner) if continues(inner) => inner.size *= traversal.shape[dim],
            _ => axes.push(Axis { size: traversal.shape[dim], dim }),
        }
    }
    axes
}

/// Whether a warp reads memory in order only if each of its lanes takes a row, as in a sum over the first dimension.
fn neighbours_are_in_other_rows(traversal: &Traversal, row_axes: &[Axis], col_axes: &[Axis]) -> bool {
    let ([row, ..], [col, ..]) = (row_axes, col_axes) else { return false };
    let steps = traversal
        .operands
        .iter()
        .filter(|operand| operand.address != 0)
        .map(|it| (it.strides[row.dim], it.strides[col.dim]));
    steps
        .filter(|&(down, across)| down != 0 && across != 0)
        .map(|(down, across)| if down < across { 1 } else { -1 })
        .sum::<i32>()
        > 0
}

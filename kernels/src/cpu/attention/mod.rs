//! Scaled dot-product attention, one tile of scores at a time, so that no `queries x keys` matrix ever exists.
//!
//! A tile is held transposed, with a row for each key and a column for each query. The softmax then runs down the
//! columns, as whole vectors, and only the queries need packing: keys and values are read in place.

mod backward;
mod forward;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use backward::{Gradients, Saved};

use crate::gemm::{self, Factor, Floats, Matrix, MatrixMut, Strided, Write};
use crate::isa::Float;
use crate::{Precision, parallel};

const TILE_QUERIES: usize = 64;
const TILE_KEYS: usize = 128;

/// Restricts or biases the scores. It broadcasts to `[batch.., queries, keys]`.
#[derive(Clone, Copy, Debug)]
pub enum Mask<'a> {
    /// No mask.
    None,
    /// A query sees the keys where this is not zero.
    Allow(Strided<'a, &'a [u8]>),
    /// Added to the scaled scores.
    Add(Strided<'a, Floats<'a>>),
}

/// The inputs of `softmax(scale * query key^T + mask) value`. A query that sees no key gets zeros.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a, F> {
    /// The shape to which the leading dimensions of every input broadcast. Each of its elements is one head.
    pub batch: &'a [usize],
    /// `[.., queries, width]`.
    pub query: Strided<'a, Floats<'a>>,
    /// `[.., keys, width]`.
    pub key: Strided<'a, Floats<'a>>,
    /// `[.., keys, value width]`.
    pub value: Strided<'a, Floats<'a>>,
    /// Applies together with `diagonal`.
    pub mask: Mask<'a>,
    /// If there is one, query `i` sees only the keys up to `i` plus this.
    pub diagonal: Option<isize>,
    /// Multiplies the dot products.
    pub scale: F,
    /// That with which products read the weights and their gradients.
    pub precision: Precision,
}

/// The memory of one thread, each part with a column for each query of a tile.
struct Workspace<'a, F> {
    queries: &'a mut [F],
    /// The output in forward, and its gradient in backward.
    outputs: &'a mut [F],
    scores: &'a mut [F],
    score_grads: &'a mut [F],
}

impl<'a, F: Float> Attention<'a, F> {
    /// The elements of scratch memory that forward needs to use every thread.
    pub fn scratch_len(&self) -> usize {
        self.scratch_len_for(TILE_KEYS)
    }

    fn scratch_len_for(&self, keys_at_once: usize) -> usize {
        let threads = if self.work() < parallel::MIN_PARALLEL_WORK { 1 } else { parallel::threads() };
        self.workspace_lens(keys_at_once).iter().sum::<usize>().max(1) * threads
    }

    fn queries(&self) -> usize {
        self.query.matrix_shape()[0]
    }

    fn keys(&self) -> usize {
        self.key.matrix_shape()[0]
    }

    fn widths(&self) -> [usize; 2] {
        [self.query.matrix_shape()[1], self.value.matrix_shape()[1]]
    }

    fn work(&self) -> usize {
        let [width, value_width] = self.widths();
        gemm::work(&[self.batch.iter().product(), self.queries().max(8), self.keys(), width + value_width + 32])
    }

    fn workspace_lens(&self, keys_at_once: usize) -> [usize; 4] {
        let ([width, value_width], keys) = (self.widths(), self.keys().min(keys_at_once));
        [width, value_width, keys, keys].map(|rows| rows * self.queries().min(TILE_QUERIES))
    }

    fn workspaces<'s>(&self, scratch: &'s mut [F], keys_at_once: usize) -> Vec<Workspace<'s, F>> {
        let lens = self.workspace_lens(keys_at_once);
        let cut = |mut rest: &'s mut [F]| {
            let [queries, outputs, scores, score_grads] = lens.map(|len| rest.split_off_mut(..len).unwrap_or_default());
            Workspace { queries, outputs, scores, score_grads }
        };
        scratch.chunks_exact_mut(lens.iter().sum::<usize>().max(1)).map(cut).collect()
    }

    /// Some queries of one head, packed into `buffer`.
    fn block<'b>(&'b self, head: usize, rows: Range<usize>, buffer: &'b mut [F]) -> Block<'b, F> {
        let [query, key, value] = [self.query, self.key, self.value].map(|input| input.matrix(self.batch, head));
        let query = query.rows(rows.clone());
        Block { attention: self, head, rows, query, packed: query.transposed().restaged(buffer), key, value }
    }
}

/// The queries of one tile, and the keys and values of their head.
struct Block<'a, F> {
    attention: &'a Attention<'a, F>,
    head: usize,
    rows: Range<usize>,
    query: Factor<'a>,
    /// The transpose of `query`.
    packed: Factor<'a>,
    key: Factor<'a>,
    value: Factor<'a>,
}

impl<F: Float> Block<'_, F> {
    /// The keys of each tile in which a query may see one.
    fn key_ranges(&self) -> impl Iterator<Item = Range<usize>> + use<F> {
        let keys = self.attention.keys();
        let seen = self.attention.diagonal.map_or(keys, |diagonal| self.rows.end.saturating_add_signed(diagonal));
        gemm::ranges(seen.min(keys), TILE_KEYS)
    }

    /// A tile of weights, or of their gradients, as an operand.
    fn factor<'t>(&self, tile: &'t [F]) -> Factor<'t> {
        Matrix::new(tile, tile.len() / self.rows.len(), self.rows.len()).factor(self.attention.precision)
    }

    /// Computes a tile of scaled and masked scores, at the start of `buffer`.
    fn scores<'s>(&self, keys: Range<usize>, buffer: &'s mut [F]) -> &'s mut [F] {
        let (Attention { batch, mask, diagonal, scale, .. }, hidden) = (*self.attention, F::of(f64::NEG_INFINITY));
        let (width, shape) = (self.rows.len(), [self.attention.queries(), self.attention.keys()]);
        let tile = &mut buffer[..keys.len() * width];
        let key = self.key.rows(keys.clone());
        gemm::multiply_here(MatrixMut::new(tile, keys.len(), width), Write::Replace, scale, key, self.packed);
        match mask {
            Mask::None => {}
            Mask::Allow(mask) => {
                let mask = mask.broadcast_matrix(batch, self.head, shape).rows(self.rows.clone()).cols(keys.clone());
                let read = |keys, packed: MatrixMut<u8>| mask.cols(keys).transposed().copy_to(packed);
                combine(tile, width, read, |score, allowed| if allowed == 0 { hidden } else { score });
            }
            Mask::Add(mask) => {
                let mask = mask.broadcast_matrix(batch, self.head, shape).rows(self.rows.clone()).cols(keys.clone());
                let read = |keys, packed: MatrixMut<F>| mask.cols(keys).transposed().convert_to(packed);
                combine(tile, width, read, |score, bias| score + bias);
            }
        }
        if let Some(diagonal) = diagonal {
            for (scores, key) in tile.chunks_exact_mut(width).zip(keys) {
                scores[..key.saturating_add_signed(-diagonal).saturating_sub(self.rows.start)].fill(hidden);
            }
        }
        tile
    }
}

/// Combines each score with its element of a mask, of which `read` gives a row for each of some keys.
fn combine<F: Copy, M: Copy + Default>(
    tile: &mut [F],
    queries: usize,
    read: impl Fn(Range<usize>, MatrixMut<M>),
    apply: impl Fn(F, M) -> F,
) {
    const KEYS: usize = 32;
    let (keys, mut packed) = (tile.len() / queries, [M::default(); KEYS * TILE_QUERIES]);
    for (scores, keys) in tile.chunks_mut(KEYS * queries).zip(gemm::ranges(keys, KEYS)) {
        read(keys.clone(), MatrixMut::new(&mut packed, keys.len(), queries));
        scores.iter_mut().zip(&packed).for_each(|(score, &mask)| *score = apply(*score, mask));
    }
}

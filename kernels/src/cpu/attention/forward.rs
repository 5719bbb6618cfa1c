//! The forward pass, with a softmax that is brought up to date tile by tile.

use super::{Attention, TILE_KEYS, TILE_QUERIES, Workspace};
use crate::gemm::{self, Matrix, MatrixMut, Write};
use crate::isa::{Float, Task};
use crate::math::{Real, select};
use crate::parallel;

impl<F: Float> Attention<'_, F> {
    /// Writes one `[queries, value width]` matrix for each head, and the log-sum-exp of each query's scores, which is
    /// infinite for a query that sees no key.
    pub fn forward(&self, out: Vec<MatrixMut<F>>, log_sum_exp: &mut [F], scratch: &mut [F]) {
        let value_width = self.widths()[1];
        if log_sum_exp.is_empty() || value_width == 0 {
            return log_sum_exp.fill(F::ZERO);
        }
        assert_eq!(log_sum_exp.len(), out.len() * self.queries());
        let heads = out.into_iter().zip(log_sum_exp.chunks_mut(self.queries())).enumerate();
        let tasks = heads.flat_map(|(head, (out, sums))| {
            out.tiles([TILE_QUERIES, value_width]).zip(sums.chunks_mut(TILE_QUERIES)).map(move |task| (head, task))
        });
        parallel::for_each_with(self.work(), &mut self.workspaces(scratch, TILE_KEYS), tasks, |space, (head, task)| {
            let (([rows, _], out), log_sum_exp) = task;
            let (Workspace { queries, outputs, scores, .. }, width) = (space, rows.len());
            let (block, outputs) = (self.block(head, rows, queries), &mut outputs[..value_width * width]);
            let mut softmax = Softmax::new();
            outputs.fill(F::ZERO);
            for keys in block.key_ranges() {
                let tile = block.scores(keys.clone(), scores);
                F::dispatch(Absorb { softmax: &mut softmax, width, tile, outputs });
                let (weights, values) = (block.factor(tile), block.value.rows(keys).transposed());
                gemm::multiply_here(MatrixMut::new(outputs, value_width, width), Write::Add, F::ONE, values, weights);
            }
            F::dispatch(Finish { softmax, outputs, log_sum_exp });
            Matrix::new(&*outputs, value_width, width).transposed().copy_to(out);
        });
    }
}

/// For each query, its largest score so far, and the sum of `exp(score - max)`.
pub(super) struct Softmax<F> {
    pub max: [F; TILE_QUERIES],
    pub sum: [F; TILE_QUERIES],
}

impl<F: Float> Softmax<F> {
    pub fn new() -> Self {
        Self { max: [F::of(f64::NEG_INFINITY); TILE_QUERIES], sum: [F::ZERO; TILE_QUERIES] }
    }
}

/// Turns a tile of scores into `exp(score - max)`, and rescales what was summed under the old maximum.
pub(super) struct Absorb<'a, F> {
    pub softmax: &'a mut Softmax<F>,
    pub width: usize,
    pub tile: &'a mut [F],
    pub outputs: &'a mut [F],
}

impl<F: Float> Task<F> for Absorb<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let Self { softmax, width, tile, outputs } = self;
        let mut max = softmax.max;
        for scores in tile.chunks_exact(width) {
            for (max, &score) in max.iter_mut().zip(scores) {
                // A NaN is passed over here, and reaches the result through the sum.
                *max = select(score > *max, score, *max);
            }
        }
        let (mut shift, mut decay, mut sum) = (max, max, softmax.sum);
        for query in 0..width.min(TILE_QUERIES) {
            shift[query] = select(max[query] == F::of(f64::NEG_INFINITY), F::ZERO, max[query]);
            decay[query] = T::new(softmax.max[query] - shift[query]).exp().raw();
            sum[query] *= decay[query];
        }
        for scores in tile.chunks_exact_mut(width) {
            for ((score, &shift), sum) in scores.iter_mut().zip(&shift).zip(&mut sum) {
                *score = T::new(*score - shift).exp().raw();
                *sum += *score;
            }
        }
        scale_columns(outputs, &decay[..width]);
        *softmax = Softmax { max, sum };
    }
}

struct Finish<'a, F> {
    softmax: Softmax<F>,
    outputs: &'a mut [F],
    log_sum_exp: &'a mut [F],
}

impl<F: Float> Task<F> for Finish<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let Softmax { max, mut sum } = self.softmax;
        for ((log_sum_exp, max), sum) in self.log_sum_exp.iter_mut().zip(max).zip(&mut sum) {
            *log_sum_exp = select(*sum == F::ZERO, F::of(f64::INFINITY), max + T::new(*sum).log().raw());
            *sum = select(*sum == F::ZERO, F::ZERO, F::ONE / *sum);
        }
        scale_columns(self.outputs, &sum[..self.log_sum_exp.len()]);
    }
}

#[inline(always)]
fn scale_columns<F: Float>(matrix: &mut [F], factors: &[F]) {
    for row in matrix.chunks_exact_mut(factors.len()) {
        for (value, &factor) in row.iter_mut().zip(factors) {
            *value *= factor;
        }
    }
}

//! The backward pass, which computes each tile of weights again from the saved log-sum-exp.

use std::ops::Range;

use super::forward::{Absorb, Softmax};
use super::{Attention, Block, Mask, TILE_KEYS, TILE_QUERIES, Workspace};
use crate::gemm::{self, Factor, Floats, MatrixMut, Strided, Write};
use crate::isa::{Float, Task, vectorised};
use crate::math::{Real, select};
use crate::parallel;
use crate::scratch::Scratch;

/// What backward needs besides the inputs.
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a, F> {
    /// The output of forward, unless it or its weights were rounded to halves. The gradients are small differences
    /// from it, which it is then too coarse to give. Without it, a tile's queries hold their weights for all keys at once.
    pub out: Option<Strided<'a, Floats<'a>>>,
    /// Its gradient.
    pub out_grad: Strided<'a, Floats<'a>>,
    /// As forward wrote it.
    pub log_sum_exp: &'a [F],
}

impl<F> Saved<'_, F> {
    fn keys_at_once(&self) -> usize {
        if self.out.is_some() { TILE_KEYS } else { usize::MAX }
    }
}

/// Where the gradients go: a matrix for each head, or none if that gradient is not wanted. The caller sums the
/// gradient of an input that was broadcast.
#[derive(Debug, Default)]
pub struct Gradients<'a, F> {
    /// `[queries, width]`.
    pub query: Vec<MatrixMut<'a, F>>,
    /// `[keys, width]`.
    pub key: Vec<MatrixMut<'a, F>>,
    /// `[keys, value width]`.
    pub value: Vec<MatrixMut<'a, F>>,
}

impl<F: Float> Attention<'_, F> {
    /// The elements of scratch memory that backward needs to use every thread.
    pub fn backward_scratch_len(&self, saved: &Saved<F>) -> usize {
        self.scratch_len_for(saved.keys_at_once())
    }

    /// Writes the wanted gradients. One head is one task, since all its queries add to the same keys and values.
    pub fn backward(&self, saved: Saved<F>, gradients: Gradients<F>, scratch: &mut [F]) {
        let mut lists = [gradients.query, gradients.key, gradients.value].map(Vec::into_iter);
        let heads = lists.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        let tasks = (0..heads).map(|head| (head, lists.each_mut().map(Iterator::next)));
        let mut workspaces = self.workspaces(scratch, saved.keys_at_once());
        parallel::for_each_with(self.work(), &mut workspaces, tasks, |space, (head, mut gradients)| {
            gradients.iter_mut().flatten().for_each(|gradient| gradient.fill(F::ZERO));
            if self.widths()[1] > 0 {
                for rows in gemm::ranges(self.queries(), TILE_QUERIES) {
                    let Workspace { queries, outputs, scores, score_grads } = space;
                    self.block(head, rows, queries).backward(saved, &mut gradients, [outputs, scores, score_grads]);
                }
            }
        });
    }
}

impl<F: Float> Block<'_, F> {
    fn backward<'s>(&self, saved: Saved<'s, F>, gradients: &mut [Option<MatrixMut<F>>; 3], buffers: [&mut [F]; 3]) {
        let ([query_grad, key_grad, value_grad], [outputs, scores, score_grads]) = (gradients, buffers);
        let (Attention { batch, scale, .. }, width) = (*self.attention, self.rows.len());
        let own = |all: Strided<'s, Floats<'s>>| all.matrix(batch, self.head).rows(self.rows.clone());
        let (out_grad, packed_grad) = (own(saved.out_grad), own(saved.out_grad).transposed().restaged(outputs));
        let log_sum_exp = &saved.log_sum_exp[self.head * self.attention.queries()..][self.rows.clone()];
        let softmax = self.softmax(log_sum_exp, scores);
        let needs_scores = query_grad.is_some() || key_grad.is_some();
        // The weights of some keys, and the gradients of those.
        let compute = |keys: Range<usize>, weights: &mut [F], grads: &mut [F]| {
            F::dispatch(Weights { softmax: &softmax, width, tile: self.scores(keys.clone(), weights) });
            if needs_scores {
                let grads = MatrixMut::new(grads, keys.len(), width);
                gemm::multiply_here(grads, Write::Replace, F::ONE, self.value.rows(keys), packed_grad);
            }
        };
        let place = |keys: &Range<usize>| {
            let first = if saved.out.is_some() { 0 } else { keys.start * width };
            first..first + keys.len() * width
        };
        let expected = match saved.out {
            Some(out) => row_products(own(out), out_grad),
            None => {
                let mut end = 0;
                for keys in self.key_ranges() {
                    end = place(&keys).end;
                    compute(keys.clone(), &mut scores[place(&keys)], &mut score_grads[place(&keys)]);
                }
                column_means(&scores[..end], &score_grads[..end], width)
            }
        };

        for keys in self.key_ranges() {
            let (weights, grads) = (&mut scores[place(&keys)], &mut score_grads[place(&keys)]);
            if saved.out.is_some() {
                compute(keys.clone(), weights, grads);
            }
            if let Some(grad) = value_grad {
                gemm::multiply_here(grad.rows(keys.clone()), Write::Add, F::ONE, self.factor(weights), out_grad);
            }
            if !needs_scores {
                continue;
            }
            F::dispatch(ScoreGrads { weights, expected: &expected[..width], grads });
            if let Some(grad) = query_grad {
                let (grads, key) = (self.factor(grads).transposed(), self.key.rows(keys.clone()));
                gemm::multiply_here(grad.rows(self.rows.clone()), Write::Add, scale, grads, key);
            }
            if let Some(grad) = key_grad {
                gemm::multiply_here(grad.rows(keys.clone()), Write::Add, scale, self.factor(grads), self.query);
            }
        }
    }

    /// A shift and a sum that turn scores into weights. The log-sum-exp is both in one, unless a huge bias on a whole
    /// row (a mask of `-1e9`, say) has rounded the sum away: that takes another pass.
    fn softmax(&self, log_sum_exp: &[F], buffer: &mut [F]) -> Softmax<F> {
        let huge = |&value: &F| (256.0..f64::INFINITY).contains(&value.into().abs());
        let mut softmax = Softmax::new();
        if matches!(self.attention.mask, Mask::Add(_)) && log_sum_exp.iter().any(huge) {
            for keys in self.key_ranges() {
                let tile = self.scores(keys, buffer);
                F::dispatch(Absorb { softmax: &mut softmax, width: log_sum_exp.len(), tile, outputs: &mut [] });
            }
        }
        for ((max, sum), &log_sum_exp) in softmax.max.iter_mut().zip(&mut softmax.sum).zip(log_sum_exp) {
            if *sum == F::ZERO {
                (*max, *sum) = (log_sum_exp, F::ONE);
            }
        }
        softmax
    }
}

/// The dot product of each pair of rows. For the output and its gradient, that is the mean gradient of the weights.
fn row_products<F: Float>(a: Factor, b: Factor) -> [F; TILE_QUERIES] {
    let [rows, cols] = a.shape();
    let [a, b] = [a, b].map(|matrix| {
        let mut columns = Scratch::new(rows * cols);
        matrix.transposed().staged(&mut columns);
        columns
    });
    column_sums(&a, &b, rows, |a, b| a * b)
}

/// The mean of each column of `values`, by its weights.
fn column_means<F: Float>(weights: &[F], values: &[F], width: usize) -> [F; TILE_QUERIES] {
    let sums = column_sums(weights, values, width, |weight, value| weight * value);
    let totals = column_sums(weights, values, width, |weight, _| weight);
    std::array::from_fn(|query| select(totals[query] == F::ZERO, F::ZERO, sums[query] / totals[query]))
}

#[inline(always)]
fn column_sums<F: Float>(a: &[F], b: &[F], width: usize, term: impl Fn(F, F) -> F) -> [F; TILE_QUERIES] {
    let mut sums = [F::ZERO; TILE_QUERIES];
    vectorised(
        #[inline(always)]
        || {
            for (a, b) in a.chunks_exact(width).zip(b.chunks_exact(width)) {
                sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum += term(a, b));
            }
        },
    );
    sums
}

/// Turns a tile of scores into weights.
struct Weights<'a, F> {
    softmax: &'a Softmax<F>,
    width: usize,
    tile: &'a mut [F],
}

impl<F: Float> Task<F> for Weights<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let (shift, factor) = (self.softmax.max, self.softmax.sum.map(|sum| F::ONE / sum));
        for scores in self.tile.chunks_exact_mut(self.width) {
            for ((score, &shift), &factor) in scores.iter_mut().zip(&shift).zip(&factor) {
                *score = T::new(*score - shift).exp().raw() * factor;
            }
        }
    }
}

/// Turns the gradients of a tile of weights into those of its scores.
struct ScoreGrads<'a, F> {
    weights: &'a [F],
    expected: &'a [F],
    grads: &'a mut [F],
}

impl<F: Float> Task<F> for ScoreGrads<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let width = self.expected.len();
        for (grads, weights) in self.grads.chunks_exact_mut(width).zip(self.weights.chunks_exact(width)) {
            for ((grad, &weight), &expected) in grads.iter_mut().zip(weights).zip(self.expected) {
                *grad = weight * (*grad - expected);
            }
        }
    }
}

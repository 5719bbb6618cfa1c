//! The backward pass, which computes each tile of weights again from the saved log-sum-exp.

use super::forward::{Absorb, Softmax};
use super::{Attention, Block, Mask, TILE_QUERIES, Workspace, pack_transposed};
use crate::gemm::{self, Matrix, MatrixMut, Strided, Write};
use crate::isa::{Float, Task};
use crate::math::Real;
use crate::parallel;

/// What backward needs besides the inputs.
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a, F> {
    /// The output of forward.
    pub out: Strided<'a, F>,
    /// Its gradient.
    pub out_grad: Strided<'a, F>,
    /// As forward wrote it.
    pub log_sum_exp: &'a [F],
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
    /// `[queries, keys]`.
    pub mask: Vec<MatrixMut<'a, F>>,
}

impl<F: Float> Attention<'_, F> {
    /// Writes the wanted gradients. One head is one task, since all its queries add to the same keys and values.
    pub fn backward(&self, saved: Saved<F>, gradients: Gradients<F>, scratch: &mut [F]) {
        let mut lists = [gradients.query, gradients.key, gradients.value, gradients.mask].map(Vec::into_iter);
        let heads = lists.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        let tasks = (0..heads).map(|head| (head, lists.each_mut().map(Iterator::next)));
        parallel::for_each_with(self.work(), &mut self.workspaces(scratch), tasks, |space, (head, mut gradients)| {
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
    fn backward(&self, saved: Saved<F>, gradients: &mut [Option<MatrixMut<F>>; 4], buffers: [&mut [F]; 3]) {
        let ([query_grad, key_grad, value_grad, mask_grad], [outputs, scores, score_grads]) = (gradients, buffers);
        let (Attention { batch, scale, .. }, width) = (*self.attention, self.rows.len());
        let [out, out_grad] = [saved.out, saved.out_grad].map(|x| x.matrix(batch, self.head).rows(self.rows.clone()));
        let packed_grad = pack_transposed(out_grad, outputs);
        let expected = row_products(out, out_grad);
        let log_sum_exp = &saved.log_sum_exp[self.head * self.attention.queries()..][self.rows.clone()];
        let softmax = self.softmax(log_sum_exp, scores);

        for keys in self.key_ranges() {
            let tile = self.scores(keys.clone(), scores);
            F::dispatch(Weights { softmax: &softmax, width, tile });
            if let Some(grad) = value_grad {
                let weights = Matrix::new(tile, keys.len(), width);
                gemm::multiply_here(grad.rows(keys.clone()), Write::Add, F::ONE, weights, out_grad);
            }
            if query_grad.is_none() && key_grad.is_none() && mask_grad.is_none() {
                continue;
            }
            let (grads, values) = (&mut score_grads[..tile.len()], self.value.rows(keys.clone()));
            gemm::multiply_here(MatrixMut::new(grads, keys.len(), width), Write::Replace, F::ONE, values, packed_grad);
            F::dispatch(ScoreGrads { weights: tile, expected: &expected[..width], grads });
            let grads = Matrix::new(grads, keys.len(), width);
            if let Some(grad) = query_grad {
                let key = self.key.rows(keys.clone());
                gemm::multiply_here(grad.rows(self.rows.clone()), Write::Add, scale, grads.transposed(), key);
            }
            if let Some(grad) = key_grad {
                gemm::multiply_here(grad.rows(keys.clone()), Write::Add, scale, grads, self.query);
            }
            if let Some(grad) = mask_grad {
                grads.transposed().copy_to(grad.rows(self.rows.clone()).cols(keys));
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
fn row_products<F: Float>(a: Matrix<F>, b: Matrix<F>) -> [F; TILE_QUERIES] {
    let ([rows, cols], mut sums) = (a.shape(), [F::ZERO; TILE_QUERIES]);
    for (row, sum) in sums[..rows].iter_mut().enumerate() {
        *sum = (0..cols).fold(F::ZERO, |sum, col| sum + a.get(row, col) * b.get(row, col));
    }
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

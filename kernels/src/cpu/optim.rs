//! Optimizer steps, each a single pass that updates in place. Their meanings are PyTorch's.

use super::TASK_LEN;
use crate::isa::{Float, Task};
use crate::math::Real;
use crate::parallel;

/// One step of Adam with decoupled weight decay.
#[derive(Clone, Copy, Debug)]
pub struct AdamW {
    /// The learning rate.
    pub lr: f64,
    /// How much of the first and of the second moment remains after a step.
    pub betas: (f64, f64),
    /// Added to the root of the second moment.
    pub eps: f64,
    /// The share of each weight that a step removes, per unit of learning rate.
    pub weight_decay: f64,
    /// The number of this step, from 1.
    pub step: u64,
    /// Multiplies the gradient first.
    pub grad_scale: f64,
}

impl AdamW {
    /// For this step: the first moment's rate, what unbiases the second's root, and the share of a weight that stays.
    pub fn factors(&self) -> [f64; 3] {
        let bias = |beta: f64| 1.0 - beta.powf(self.step as f64);
        [self.lr / bias(self.betas.0), bias(self.betas.1).sqrt().recip(), 1.0 - self.lr * self.weight_decay]
    }

    /// Updates the weights and the two moments, which start as zeros.
    pub fn apply<F: Float>(&self, weights: &mut [F], grads: &[F], first: &mut [F], second: &mut [F]) {
        assert_eq!([grads.len(), first.len(), second.len()], [weights.len(); 3]);
        let moments = first.chunks_mut(TASK_LEN).zip(second.chunks_mut(TASK_LEN));
        let tasks = weights.chunks_mut(TASK_LEN).zip(grads.chunks(TASK_LEN)).zip(moments);
        parallel::for_each(2 * grads.len(), tasks, |((weights, grads), (first, second))| {
            F::dispatch(AdamWTask { options: self, weights, grads, first, second });
        });
    }
}

struct AdamWTask<'a, F> {
    options: &'a AdamW,
    weights: &'a mut [F],
    grads: &'a [F],
    first: &'a mut [F],
    second: &'a mut [F],
}

impl<F: Float> Task<F> for AdamWTask<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let AdamW { betas: (beta1, beta2), eps, grad_scale, .. } = *self.options;
        let [rate, unbias, kept] = self.options.factors().map(T::of);
        let [beta1, rest1, beta2, rest2] = [beta1, 1.0 - beta1, beta2, 1.0 - beta2].map(T::of);
        let [eps, grad_scale] = [eps, grad_scale].map(T::of);
        let moments = self.first.iter_mut().zip(self.second);
        for ((weight, &grad), (first, second)) in self.weights.iter_mut().zip(self.grads).zip(moments) {
            let grad = T::new(grad) * grad_scale;
            let mean = T::new(*first).mul_add(beta1, rest1 * grad);
            let square = T::new(*second).mul_add(beta2, rest2 * grad * grad);
            *weight = (T::new(*weight) * kept - rate * (mean / square.sqrt().mul_add(unbias, eps))).raw();
            (*first, *second) = (mean.raw(), square.raw());
        }
    }
}

/// One step of stochastic gradient descent.
#[derive(Clone, Copy, Debug)]
pub struct Sgd {
    /// The learning rate.
    pub lr: f64,
    /// How much of the velocity remains after a step.
    pub momentum: f64,
    /// Whether to look one step of momentum ahead.
    pub nesterov: bool,
    /// The multiple of each weight that is added to its gradient.
    pub weight_decay: f64,
    /// Multiplies the gradient first.
    pub grad_scale: f64,
}

impl Sgd {
    /// Updates the weights, and the velocity, which starts as zeros. Without a velocity there is no momentum.
    pub fn apply<F: Float>(&self, weights: &mut [F], grads: &[F], velocity: Option<&mut [F]>) {
        assert_eq!([grads.len(), velocity.as_ref().map_or(grads.len(), |v| v.len())], [weights.len(); 2]);
        let mut velocities = velocity.unwrap_or_default().chunks_mut(TASK_LEN);
        let tasks = weights.chunks_mut(TASK_LEN).zip(grads.chunks(TASK_LEN));
        let tasks =
            tasks.map(|(weights, grads)| SgdTask { options: self, weights, grads, velocity: velocities.next() });
        parallel::for_each(grads.len(), tasks, F::dispatch);
    }
}

struct SgdTask<'a, F> {
    options: &'a Sgd,
    weights: &'a mut [F],
    grads: &'a [F],
    velocity: Option<&'a mut [F]>,
}

impl<F: Float> Task<F> for SgdTask<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) {
        let Sgd { lr, momentum, nesterov, weight_decay, grad_scale } = *self.options;
        let [lr, momentum, weight_decay, grad_scale] = [lr, momentum, weight_decay, grad_scale].map(F::of);
        let decayed = |weight: F, grad: F| {
            // No decay must leave an infinite weight alone, not turn it into NaN.
            grad * grad_scale + if weight_decay == F::ZERO { F::ZERO } else { weight_decay * weight }
        };
        let pairs = self.weights.iter_mut().zip(self.grads);
        let Some(velocity) = self.velocity else {
            for (weight, &grad) in pairs {
                *weight = *weight - lr * decayed(*weight, grad);
            }
            return;
        };
        for ((weight, &grad), velocity) in pairs.zip(velocity) {
            let grad = decayed(*weight, grad);
            *velocity = momentum * *velocity + grad;
            *weight = *weight - lr * if nesterov { grad + momentum * *velocity } else { *velocity };
        }
    }
}

/// The sum of the squares, added up in `f64`, where no square of an `f32` overflows.
pub fn sum_of_squares<F: Float>(values: &[F]) -> f64 {
    let mut sums = vec![0.0; values.len().div_ceil(TASK_LEN)];
    parallel::for_each(values.len(), sums.iter_mut().zip(values.chunks(TASK_LEN)), |(sum, values)| {
        *sum = F::dispatch(SumOfSquares(values));
    });
    sums.iter().fold(0.0, |total, sum| total + sum)
}

struct SumOfSquares<'a, F>(&'a [F]);

impl<F: Float> Task<F> for SumOfSquares<'_, F> {
    type Output = f64;

    #[inline(always)]
    fn run<T: Real<Raw = F>>(self) -> f64 {
        let (groups, rest) = self.0.as_chunks::<32>();
        let mut lanes = [0.0; 32];
        for group in groups {
            for (lane, &value) in lanes.iter_mut().zip(group) {
                *lane += value.into() * value.into();
            }
        }
        lanes.into_iter().chain(rest.iter().map(|&value| value.into() * value.into())).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::testing::assert_close;

    const LEN: usize = 3 * TASK_LEN + 5;

    #[test]
    fn adamw_steps_by_the_learning_rate_under_a_steady_gradient() {
        let (mut weights, mut first, mut second) = (vec![1.0_f32; LEN], vec![0.0; LEN], vec![0.0; LEN]);
        for step in 1..=2 {
            let adam = AdamW { lr: 0.1, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.5, step, grad_scale: 0.5 };
            adam.apply(&mut weights, &vec![4.0; LEN], &mut first, &mut second);
        }
        assert_close(&weights, &vec![(0.95 - 0.1) * 0.95 - 0.1; LEN], 1e-6);
        assert_close(&first, &vec![2.0 * (1.0 - 0.9 * 0.9); LEN], 1e-6);
        assert_close(&second, &vec![4.0 * (1.0 - 0.999 * 0.999); LEN], 1e-8);
    }

    #[test]
    fn sgd_follows_its_velocity() {
        for (has_velocity, nesterov, expected) in [(false, false, 0.41), (true, false, 0.26), (true, true, 0.0625)] {
            let sgd = Sgd { lr: 0.1, momentum: 0.5, nesterov, weight_decay: 1.0, grad_scale: 2.0 };
            let (mut weights, mut velocity) = (vec![1.0; LEN], vec![0.0; LEN]);
            for grad in [1.0, 1.1] {
                sgd.apply(&mut weights, &vec![grad; LEN], has_velocity.then_some(&mut velocity[..]));
            }
            assert_close(&weights, &vec![expected; LEN], 1e-12);
        }
    }

    #[test]
    fn squares_neither_overflow_nor_drift() {
        assert_eq!(sum_of_squares(&vec![2f32.powi(100); LEN]), LEN as f64 * 2f64.powi(200));
        assert_eq!(sum_of_squares::<f32>(&[]), 0.0);
    }
}

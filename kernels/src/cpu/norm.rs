//! The norms of gradients.

use super::TASK_LEN;
use crate::isa::{Float, Task};
use crate::math::Real;
use crate::parallel;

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

    const LEN: usize = 3 * TASK_LEN + 5;

    #[test]
    fn squares_neither_overflow_nor_drift() {
        assert_eq!(sum_of_squares(&vec![2f32.powi(100); LEN]), LEN as f64 * 2f64.powi(200));
        assert_eq!(sum_of_squares::<f32>(&[]), 0.0);
    }
}

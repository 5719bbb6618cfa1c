//! Choosing the next token.

use opforge::ops::SortOptions;
use opforge::{DType, Result, Tensor, ensure};

/// How boldly to choose.
#[derive(Clone, Copy, clap::Args)]
pub struct Sampling {
    /// Divides the logits. At 0 the likeliest token is always taken
    #[arg(long, default_value_t = 0.0)]
    pub temperature: f64,
    /// Draw only among the likeliest tokens that make up this much probability
    #[arg(long, default_value_t = 1.0)]
    pub top_p: f64,
}

impl Sampling {
    /// Refuses settings that mean nothing.
    pub fn check(&self) -> Result<()> {
        let Self { temperature, top_p } = *self;
        ensure!(
            (0.0..f64::INFINITY).contains(&temperature),
            Argument,
            "--temperature must be 0 or more, not {temperature}"
        );
        ensure!(top_p > 0.0 && top_p <= 1.0, Argument, "--top-p must be above 0 and at most 1, not {top_p}");
        ensure!(top_p == 1.0 || temperature > 0.0, Argument, "--top-p needs a --temperature above 0");
        Ok(())
    }

    /// Draws from a vector of logits.
    pub fn draw(&self, logits: &Tensor) -> Result<i64> {
        if self.temperature == 0.0 {
            return logits.argmax()?.item();
        }
        let logits = logits.cast(DType::F64)?;
        let chances = ((&logits - logits.amax()?)? / self.temperature)?.softmax(0)?;
        if self.top_p == 1.0 {
            return chances.multinomial(1)?.item();
        }
        let (chances, tokens) = chances.sort_with(SortOptions::new().descending(true))?;
        let is_beyond = (chances.cumsum(0)? - &chances)?.ge(self.top_p)?;
        tokens.index_select(0, chances.masked_fill(is_beyond, 0.0)?.multinomial(1)?)?.item()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_p_keeps_the_fewest_tokens_that_reach_it() -> Result<()> {
        let logits = Tensor::vector(&[0.1, 0.5, 0.1, 0.3])?.log()?;
        let drawn = |temperature, top_p| {
            (0..200)
                .map(|_| Sampling { temperature, top_p }.draw(&logits))
                .collect::<Result<std::collections::BTreeSet<_>>>()
        };
        opforge::random::seed(0);
        assert_eq!([drawn(0.0, 1.0)?, drawn(1e-300, 1.0)?, drawn(1.0, 0.4)?], [(); 3].map(|()| [1].into()));
        assert_eq!([drawn(1.0, 0.7)?, drawn(1.0, 1.0)?], [[1, 3].into(), [0, 1, 2, 3].into()]);
        Ok(())
    }
}

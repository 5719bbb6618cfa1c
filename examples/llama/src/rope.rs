//! The angles by which queries and keys are rotated.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use common::refuse_unsupported;
use opforge::{DType, Tensor};
use serde_json::{Value, json};

use crate::config::{optional, required};

/// For each pair of features, the angle by which it turns from one position to the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope(Vec<f64>);

impl Rope {
    /// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`.
    pub fn new(settings: &Value, head_size: usize, context: usize) -> Result<Self> {
        ensure!(head_size.is_multiple_of(2), "the size of a head must be even, not {head_size}");
        let own = &settings[if settings["rope_scaling"].is_null() { "rope_parameters" } else { "rope_scaling" }];
        ensure!(own.is_null() || own.is_object(), "`rope_parameters` or `rope_scaling` is {own}, and not a map");
        let kinds = vec![json!("default"), json!("linear"), json!("llama3")];
        let whole = ("partial_rotary_factor", vec![json!(1), Value::Null]);
        refuse_unsupported(settings, std::slice::from_ref(&whole))?;
        let kind = if own["rope_type"].is_null() { "type" } else { "rope_type" };
        let per_layer = ["full_attention", "sliding_attention"].map(|key| (key, vec![Value::Null]));
        refuse_unsupported(own, &[&[(kind, kinds), whole][..], &per_layer].concat())?;

        let positive = |key: &str, value: f64| {
            ensure!(value > 0.0, "`{key}` is {value}, but must be positive");
            Ok(value)
        };
        let base = optional(own, "rope_theta")?.or(optional(settings, "rope_theta")?).unwrap_or(1e4);
        let base = positive("rope_theta", base)?;
        let plain = (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f64 / head_size as f64));
        let factor = || positive("factor", required(own, "factor")?);
        Ok(Self(match own[kind].as_str() {
            Some("linear") => factor().map(|factor| plain.map(|speed| speed / factor).collect())?,
            // Pairs that turn often within the first context keep their speed, and the slowest are slowed in full.
            Some("llama3") => {
                let (low, high): (f64, f64) = (required(own, "low_freq_factor")?, required(own, "high_freq_factor")?);
                let [outer, inner] = [settings, own].map(|map| optional(map, "original_max_position_embeddings"));
                let (factor, first) = (factor()?, outer?.or(inner?).unwrap_or(context));
                let kept = |turns: f64| if turns >= high { 1.0 } else { ((turns - low) / (high - low)).max(0.0) };
                let scaled = |speed: f64| speed / factor + kept(first as f64 * speed / TAU) * (speed - speed / factor);
                plain.map(scaled).collect()
            }
            _ => plain.collect(),
        }))
    }

    /// The cosines and sines at some positions, as `[positions, 1, pairs]`. The angles themselves are f64.
    pub fn at(&self, positions: &[i64], dtype: DType) -> opforge::Result<[Tensor; 2]> {
        let angles =
            (Tensor::from_slice(positions, [positions.len(), 1, 1])?.cast(DType::F64)? * Tensor::vector(&self.0)?)?;
        Ok([angles.cos()?.cast(dtype)?, angles.sin()?.cast(dtype)?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_llama_3_scaling_slow_the_slow_pairs() -> Result<()> {
        let mut scaling = json!({
            "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
            "original_max_position_embeddings": 128,
        });
        let old = Rope::new(&json!({"rope_theta": 1000, "rope_scaling": scaling}), 6, 1024)?;
        scaling["rope_theta"] = json!(1000);
        assert_eq!(Rope::new(&json!({"rope_parameters": scaling}), 6, 1024)?, old);
        let kept = (12.8 / TAU - 1.0) / 3.0;
        for (found, expected) in old.0.iter().zip([1.0, 0.1 * (kept + (1.0 - kept) / 8.0), 0.01 / 8.0]) {
            assert!((found / expected - 1.0).abs() < 1e-12, "{old:?}");
        }
        Ok(())
    }
}

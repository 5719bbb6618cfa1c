//! What a stage returns, and what a run reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Tensor;
use crate::world::message::Exact;

/// What a stage gives: tensors for the next stage, or from the last one a loss.
///
/// A `Tensor`, or a `Vec` or array of them, converts into it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Output {
    pub(super) tensors: Vec<Tensor>,
    pub(super) loss: Option<(Tensor, f64)>,
    pub(super) metrics: Vec<(String, f64)>,
}

impl Output {
    /// A microbatch's mean loss, and the number of terms in that mean, such as its tokens that are not ignored.
    ///
    /// With a weight of 0 the microbatch is left out, even if its loss is NaN.
    pub fn loss(loss: Tensor, weight: f64) -> Self {
        Self { loss: Some((loss, weight)), ..Vec::new().into() }
    }

    /// Adds a figure to a loss. It is averaged over microbatches with the same weights.
    pub fn metric(mut self, name: impl Into<String>, value: f64) -> Self {
        self.metrics.push((name.into(), value));
        self
    }
}

impl From<Vec<Tensor>> for Output {
    fn from(tensors: Vec<Tensor>) -> Self {
        Self { tensors, loss: None, metrics: Vec::new() }
    }
}

impl<const N: usize> From<[Tensor; N]> for Output {
    fn from(tensors: [Tensor; N]) -> Self {
        Vec::from(tensors).into()
    }
}

impl From<Tensor> for Output {
    fn from(tensor: Tensor) -> Self {
        [tensor].into()
    }
}

/// The outcome of a run over some microbatches. It is the same on every rank.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) totals: Totals,
    pub(super) outputs: Vec<Vec<Tensor>>,
    pub(super) peaks: Vec<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub(super) loss: Mean,
    pub(super) metrics: BTreeMap<String, Mean>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mean {
    sum: Exact,
    weight: Exact,
}

impl Totals {
    pub(super) fn weight(&self) -> f64 {
        self.loss.weight.0
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.loss.merge(other.loss);
        other.metrics.into_iter().for_each(|(name, mean)| self.metrics.entry(name).or_default().merge(mean));
    }
}

impl Mean {
    fn merge(&mut self, other: Self) {
        self.sum.0 += other.sum.0;
        self.weight.0 += other.weight.0;
    }

    pub(super) fn add(&mut self, value: f64, weight: f64) {
        self.sum.0 += value * weight;
        self.weight.0 += weight;
    }

    fn value(&self) -> f64 {
        self.sum.0 / self.weight.0
    }
}

impl Report {
    /// The weighted mean of the losses, which is NaN if none had any weight.
    pub fn loss(&self) -> f64 {
        self.totals.loss.value()
    }

    /// The sum of the losses' weights.
    pub fn weight(&self) -> f64 {
        self.totals.weight()
    }

    /// The weighted mean of a [metric](Output::metric), over the microbatches that gave it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.totals.metrics.get(name).map(Mean::value)
    }

    /// After an evaluation, the tensors that the last stage returned for each microbatch.
    pub fn outputs(&self) -> &[Vec<Tensor>] {
        &self.outputs
    }

    /// For each rank, the most bytes of activations that the run had alive at once.
    pub fn peak_activation_bytes(&self) -> &[usize] {
        &self.peaks
    }
}

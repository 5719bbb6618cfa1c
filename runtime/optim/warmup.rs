//! The course of a learning rate over a run.

use std::f64::consts::PI;

/// A factor on the learning rate that rises from 0 to 1, and may then fall again.
///
/// It is a function of the step alone, so a run that resumes needs nothing stored.
///
/// ```
/// # use opforge::{nn::{Init, Linear}, optim::{AdamW, Optimizer, Warmup}};
/// # let mut optimizer = Optimizer::new(&Linear::new(&Init::new(0), 3, 1)?, AdamW::new(1e-3))?;
/// let course = Warmup::new(100).cosine_until(1000).floor(0.1);
/// for step in 0..1000 {
///     optimizer.set_lr_factor(course.at(step))?;
///     optimizer.step()?;
/// }
/// assert_eq!([0, 50, 100, 1000].map(|step| course.at(step)), [0.0, 0.5, 1.0, 0.1]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Warmup {
    steps: u64,
    decay: Option<Decay>,
    end: u64,
    floor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    Cosine,
    Linear,
}

impl Warmup {
    /// Rises in a straight line over this many steps, which may be none, and then stays at 1.
    pub fn new(steps: u64) -> Self {
        Self { steps, decay: None, end: 0, floor: 0.0 }
    }

    /// After the rise, falls along half a cosine until the step `end`.
    pub fn cosine_until(self, end: u64) -> Self {
        Self { decay: Some(Decay::Cosine), end, ..self }
    }

    /// After the rise, falls in a straight line until the step `end`.
    pub fn linear_until(self, end: u64) -> Self {
        Self { decay: Some(Decay::Linear), end, ..self }
    }

    /// The factor at which the fall ends, in place of 0.
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    /// The factor once `step` steps have been taken.
    pub fn at(&self, step: u64) -> f64 {
        let progress = || (step - self.steps) as f64 / (self.end - self.steps) as f64;
        let height = match self.decay {
            _ if step < self.steps => return step as f64 / self.steps as f64,
            None => return 1.0,
            Some(_) if step >= self.end => 0.0,
            Some(Decay::Cosine) => (1.0 + (PI * progress()).cos()) / 2.0,
            Some(Decay::Linear) => 1.0 - progress(),
        };
        self.floor + (1.0 - self.floor) * height
    }
}

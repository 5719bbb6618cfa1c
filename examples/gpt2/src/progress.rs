//! A progress bar, or a line of JSON for each step.

use std::io::Write;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use opforge::pipeline::Report;

use crate::options::Options;

pub struct Progress {
    bar: Option<ProgressBar>,
    step: u64,
    since: Instant,
}

impl Progress {
    pub fn new(options: &Options, step: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}  {elapsed}").expect("it is valid");
        let bar = ProgressBar::new(options.steps).with_style(style).with_position(step);
        Self { bar: (!options.json).then(|| bar.with_finish(ProgressFinish::Abandon)), step, since: Instant::now() }
    }

    pub fn advance(&mut self, report: &Report, grad_norm: f64) -> std::io::Result<()> {
        self.step += 1;
        if let Some(bar) = &self.bar {
            bar.set_message(format!("loss {:.3}", report.loss()));
            bar.set_position(self.step);
            return Ok(());
        }
        let line = serde_json::json!({
            "step": self.step,
            "loss": report.loss(),
            "grad_norm": grad_norm,
            "seconds": std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64(),
            "peak_activation_bytes": report.peak_activation_bytes().iter().max(),
        });
        writeln!(std::io::stdout(), "{line}")
    }
}

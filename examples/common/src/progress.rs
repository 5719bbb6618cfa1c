//! A progress bar, or a line of JSON for each step.

use std::io::Write;
use std::ops::Range;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Step;

/// Reports on the steps of a run.
pub struct Progress {
    bar: Option<ProgressBar>,
    step: u64,
    since: Instant,
}

impl Progress {
    /// For these steps, of which the earlier ones have been taken.
    pub fn new(steps: Range<u64>, as_json: bool) -> Self {
        let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}  {elapsed}").expect("it is valid");
        let bar = ProgressBar::new(steps.end).with_style(style).with_position(steps.start);
        let bar = (!as_json).then(|| bar.with_finish(ProgressFinish::Abandon));
        Self { bar, step: steps.start, since: Instant::now() }
    }

    /// Reports a step, with the held-out loss after it if that was measured.
    pub fn advance(&mut self, Step { report, grad_norm }: &Step, held_out_loss: Option<f64>) -> std::io::Result<()> {
        self.step += 1;
        if let Some(bar) = &self.bar {
            bar.set_message(format!("loss {:.3}", report.loss()));
            bar.set_position(self.step);
            let Some(loss) = held_out_loss else { return Ok(()) };
            return bar.suspend(|| writeln!(std::io::stdout(), "step {}: held-out loss {loss:.4}", self.step));
        }
        let mut line = serde_json::json!({
            "step": self.step,
            "loss": report.loss(),
            "grad_norm": grad_norm,
            "seconds": std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64(),
            "peak_activation_bytes": report.peak_activation_bytes().iter().max(),
        });
        if let Some(loss) = held_out_loss {
            line["held_out_loss"] = loss.into();
        }
        writeln!(std::io::stdout(), "{line}")
    }
}

//! The options that say where and how a model runs, and a training step under them.

use std::ops::Range;
use std::path::PathBuf;

use opforge::nn::Module;
use opforge::optim::Optimizer;
use opforge::pipeline::{Output, Pipeline, Rank, Report, Schedule};
use opforge::recompute::Budget;
use opforge::trace::Trace;
use opforge::{DType, Device, ParseNameError, Precision, Result, Tensor, ensure};

const SCHEDULES: [&str; 5] = ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-v"];

/// What computes.
#[derive(Clone, Copy, clap::Args)]
pub struct Hardware {
    /// cpu, cuda:N, or cuda to deal the ranks out to all GPUs (a GPU needs the feature `cuda`)
    #[arg(long, default_value = "cpu", value_parser = placement, help_heading = "Machine")]
    device: Placement,
    /// How products read f32 operands: f32, bf16, or on a GPU tf32
    #[arg(long, default_value = "f32", help_heading = "Machine")]
    precision: Precision,
}

impl Hardware {
    /// Runs `body` on a rank's device, and at the precision.
    pub fn scope<R>(&self, rank: usize, body: impl FnOnce() -> R) -> Result<R> {
        Ok(self.device.of_rank(rank)?.scope(|| self.precision.scope(body)))
    }
}

/// How training is spread out. By default it is one stage with one microbatch: plain training.
#[derive(Clone, clap::Args)]
pub struct Machine {
    #[command(flatten)]
    hardware: Hardware,
    /// The most activation memory for each rank, such as 64MiB
    #[arg(long, help_heading = "Machine")]
    pub budget: Option<Budget>,
    /// Ranks: threads, or processes under mpirun. With interleaved and zb-v, each runs two smaller stages
    #[arg(long, default_value_t = 1, help_heading = "Machine")]
    stages: usize,
    /// Copies of all those ranks, each of which takes its share of a batch
    #[arg(long, default_value_t = 1, help_heading = "Machine")]
    replicas: usize,
    /// Have each replica keep only its share of the optimizer's state
    #[arg(long, help_heading = "Machine")]
    shard_optimizer: bool,
    /// Parts into which a batch is cut [default: one for each rank]
    #[arg(long, help_heading = "Machine")]
    microbatches: Option<usize>,
    /// The order of forward and backward passes
    #[arg(long, default_value = "1f1b", value_parser = SCHEDULES, help_heading = "Machine")]
    schedule: String,
    /// Write a timeline of the run, for Perfetto
    #[arg(long, help_heading = "Machine")]
    trace: Option<PathBuf>,
}

/// What a training step found, before it updated the model.
pub struct Step {
    pub(crate) report: Report,
    pub(crate) grad_norm: f64,
}

impl Machine {
    /// Runs `body` on each rank, for batches of so many sequences. `tied` names a weight that both ends train.
    pub fn run<R: Send + 'static>(
        &self,
        batch: usize,
        tied: Option<&str>,
        body: impl Fn(&mut Rank) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let ranks = self.stages.saturating_mul(self.replicas.max(1));
        let (hardware, microbatches) = (self.hardware, self.microbatches.unwrap_or(ranks.min(batch)));
        ensure!(microbatches <= batch, Argument, "{batch} sequences cannot be cut into {microbatches} microbatches");
        let (schedule, trace) = (Schedule::named(&self.schedule, self.stages, microbatches)?, Trace::new());
        let mut pipeline = tied.into_iter().fold(Pipeline::new(schedule).replicas(self.replicas), Pipeline::tie);
        if self.shard_optimizer {
            pipeline = pipeline.shard_optimizer();
        }
        if self.trace.is_some() {
            pipeline = pipeline.trace(&trace);
        }
        let results = pipeline.run(move |rank| Ok((rank.index(), hardware.scope(rank.index(), || body(rank))??)))?;
        // Under MPI, only the process of rank 0 writes it.
        self.trace.iter().filter(|_| results[0].0 == 0).try_for_each(|path| trace.save(path))?;
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs a batch forward and backward, clips the gradients to a norm if one is given, and updates the model.
    pub fn step<B>(
        &self,
        rank: &mut Rank,
        (model, optimizer): (&impl Module, &mut Optimizer),
        clip: Option<f64>,
        microbatches: &[B],
        forward: impl FnMut(usize, Vec<Tensor>, &B) -> Result<Output>,
    ) -> Result<Step> {
        let report = match self.budget {
            Some(budget) => budget.scope(|| rank.accumulate(model, microbatches, forward))?,
            None => rank.accumulate(model, microbatches, forward)?,
        };
        let grad_norm = match clip {
            Some(max_norm) => rank.clip_grad_norm(model, max_norm)?,
            None => rank.grad_norm(model)?,
        };
        let (loss, is_sound) = (report.loss(), report.loss().is_finite() && grad_norm.is_finite());
        ensure!(is_sound, Autograd, "training has diverged: the loss is {loss}, and the gradients' norm {grad_norm}");
        rank.step(optimizer)?;
        optimizer.zero_grad();
        Ok(Step { report, grad_norm })
    }
}

/// One of `parts` runs that share so many items evenly.
pub fn share(items: usize, part: usize, parts: usize) -> Range<usize> {
    part * items / parts..(part + 1) * items / parts
}

/// Which device each rank gets.
#[derive(Clone, Copy)]
enum Placement {
    One(Device),
    AllGpus,
}

impl Placement {
    fn of_rank(self, rank: usize) -> Result<Device> {
        Ok(match self {
            Self::One(device) => device,
            Self::AllGpus => Device::Cuda((rank % opforge::gpu_count()?.max(1)) as u8),
        })
    }
}

fn placement(name: &str) -> Result<Placement, ParseNameError> {
    if name == "cuda" { Ok(Placement::AllGpus) } else { name.parse().map(Placement::One) }
}

/// Parses the name of a float dtype.
pub fn float(name: &str) -> Result<DType, &'static str> {
    name.parse::<DType>().ok().filter(|dtype| dtype.is_float()).ok_or("expected f32, bf16, f16 or f64")
}

//! Runs one test body on either transport.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use opforge::pipeline::{Output, Pipeline, Rank, Schedule, World};
use opforge::{Param, Result, Tensor};

pub const TRAINING: [&str; 5] = ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-v"];

pub struct Lab {
    pub world: World,
    /// The same for every rank.
    pub folder: PathBuf,
}

impl Lab {
    pub fn on_threads<R>(test: impl FnOnce(&mut Self) -> R) -> R {
        let folder = tempfile::tempdir().unwrap();
        test(&mut Self { world: World::threads(), folder: folder.path().into() })
    }

    /// An MPI job runs what suits its size, and leaves the rest to the jobs of other sizes.
    pub fn fits(&self, ranks: usize) -> bool {
        self.world.processes().is_none_or(|processes| processes == ranks)
    }

    pub fn run(&mut self, pipeline: Pipeline, body: impl Fn(&mut Rank) -> Result<()> + Send + Sync + 'static) {
        pipeline.timeout(Duration::from_secs(120)).run_in(&mut self.world, body).unwrap();
    }

    pub fn under(
        &mut self,
        schedule: Result<Schedule>,
        body: impl Fn(&mut Rank) -> Result<()> + Send + Sync + 'static,
    ) {
        let schedule = schedule.unwrap();
        if self.fits(schedule.ranks()) {
            self.run(Pipeline::new(schedule), body);
        }
    }

    /// Every schedule for training on one to four ranks.
    pub fn schedules(&self) -> Vec<Schedule> {
        let sizes = (1..=4).filter(|&ranks| self.fits(ranks));
        sizes.flat_map(|ranks| TRAINING.map(|name| Schedule::named(name, ranks, 1).unwrap())).collect()
    }

    /// Runs `body` under each of those that has this many stages.
    pub fn in_stages(&mut self, stages: usize, body: fn(&mut Rank) -> Result<()>) {
        for schedule in self.schedules().into_iter().filter(|schedule| schedule.stages() == stages) {
            self.run(Pipeline::new(schedule), body);
        }
    }
}

/// Makes each function a test on threads, and lists them in `ALL` for MPI.
macro_rules! on_both_transports {
    ($($name:ident),* $(,)?) => {
        #[cfg(feature = "mpi")]
        pub const ALL: &[fn(&mut Lab)] = &[$($name),*];

        mod on_threads {$(
            #[test]
            fn $name() {
                super::Lab::on_threads(super::$name);
            }
        )*}
    };
}
pub(crate) use on_both_transports;

pub fn tensor(values: &[f64]) -> Tensor {
    Tensor::from_slice(values, [values.len()]).unwrap()
}

pub type Weights = BTreeMap<usize, Param>;

/// A parameter for each of the rank's stages, named by its stage.
pub fn weights(rank: &Rank, values: &[&[f64]]) -> Weights {
    rank.stages().iter().map(|&stage| (stage, Param::new(tensor(values[stage])).unwrap())).collect()
}

pub fn gradient(param: &Param) -> Option<Vec<f64>> {
    param.grad().unwrap().map(|gradient| gradient.to_vec().unwrap())
}

/// An empty list stands for no gradient.
#[track_caller]
pub fn assert_gradients(weights: &Weights, expected: &[&[f64]]) {
    for (&stage, param) in weights {
        assert_close(&gradient(param).unwrap_or_default(), expected[stage]);
    }
}

#[track_caller]
pub fn assert_close(got: &[f64], expected: &[f64]) {
    let close = |(got, expected): (&f64, &f64)| (got - expected).abs() <= 1e-12 * expected.abs().max(1.0);
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(close), "{got:?} is not {expected:?}");
}

/// The sum of a tensor, as a loss of weight 1.
pub fn sum_loss(tensor: Result<Tensor>) -> Result<Output> {
    Ok(Output::loss(tensor?.sum()?, 1.0))
}

/// Passes a stage's result on, or sums it if the stage is the last.
pub fn pass_on(result: Result<Tensor>, is_last: bool) -> Result<Output> {
    if is_last { sum_loss(result) } else { Ok(result?.into()) }
}

/// A model in which each stage multiplies by its weight. The microbatch is the first stage's input.
pub fn product<'a>(
    rank: &Rank,
    weights: &'a Weights,
) -> impl Fn(usize, Vec<Tensor>, &Tensor) -> Result<Output> + use<'a> {
    let stages = rank.schedule().stages();
    move |stage, inputs, x| pass_on(inputs.first().unwrap_or(x) * &weights[&stage], stage + 1 == stages)
}

//! Training a model in stages and replicas, on threads or over MPI, with the gradients of the unsplit model.
//!
//! A [`Schedule`] says which rank runs which stage on which microbatch, and when. A [`Pipeline`] runs one closure on
//! every [`Rank`], which builds that rank's part of the model and trains it.
//!
//! ```
//! use opforge::nn::{Init, Linear};
//! use opforge::optim::{Optimizer, Sgd};
//! use opforge::pipeline::{Output, Pipeline, Schedule};
//! use opforge::{DType, Tensor};
//!
//! let losses = Pipeline::new(Schedule::one_f_one_b(2, 4)?).run(|rank| {
//!     let layer = Linear::new(&Init::new(0).at(rank.index()), 8, 8)?;
//!     // Names are those of the whole model.
//!     let model = std::collections::BTreeMap::from([(rank.index(), layer)]);
//!     let mut optimizer = Optimizer::new(&model, Sgd::new(0.1))?;
//!
//!     let microbatches = Tensor::randn([16, 8], DType::F32)?.chunk(4)?;
//!     let report = rank.accumulate(&model, &microbatches, |stage, inputs, x| match stage {
//!         0 => Ok(model[&0].forward(x)?.relu()?.into()),
//!         _ => Ok(Output::loss(model[&1].forward(&inputs[0])?.mse_loss(x)?, x.numel() as f64)),
//!     })?;
//!     rank.step(&mut optimizer)?;
//!     optimizer.zero_grad();
//!     Ok(report.loss())
//! })?;
//! assert_eq!(losses[0], losses[1]);
//! # Ok::<(), opforge::Error>(())
//! ```

mod census;
mod checkpoint;
mod executor;
mod gradients;
mod launch;
mod output;
mod place;
mod rank;
mod replicas;
mod schedule;
mod tally;

pub use launch::Pipeline;
pub use output::{Output, Report};
pub use rank::Rank;
pub use schedule::{Action, Costs, Schedule, Simulation, Work};

pub use crate::world::World;

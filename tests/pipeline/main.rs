//! Pipelines. All that involves ranks runs on threads, and with the feature `mpi` also under `mpirun`.

mod faults;
mod memory;
#[cfg(feature = "mpi")]
mod over_mpi;
mod scenarios;
mod schedules;
mod support;
mod training;

//! Pipelines. All that involves ranks runs on threads, and with the feature `mpi` also under `mpirun`.

mod faults;
mod memory;
mod model;
#[cfg(feature = "mpi")]
mod over_mpi;
mod replica_faults;
mod replicas;
mod scenarios;
mod schedules;
mod support;
mod training;

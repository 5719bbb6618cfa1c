//! How messages get from rank to rank.
//!
//! Each rank of this process runs on a thread of its own, and gets messages through a channel. The thread that started
//! them carries the traffic with other processes, so that no rank waits for a send.

#[cfg(feature = "mpi")]
mod mpi;
mod switchboard;

use std::ops::Range;
use std::time::Duration;

pub(super) use switchboard::{Delivery, Event, Switchboard};

use crate::Result;

/// Where the ranks of a pipeline run: on threads of this process, or one in each process of an MPI job.
pub struct World(pub(super) Box<dyn Transport>);

/// Its defaults are those of a process that is alone.
pub(super) trait Transport {
    fn processes(&self) -> Option<usize> {
        None
    }

    /// Begins a run, and says which of its ranks are in this process.
    fn begin(&mut self, ranks: usize) -> Result<Range<usize>> {
        Ok(0..ranks)
    }

    fn send(&mut self, _to: usize, _frame: &[u8], _board: &Switchboard) {}

    /// Delivers what has arrived, and says how long to wait before asking again.
    fn poll(&mut self, _board: &Switchboard) -> Duration {
        Duration::from_millis(100)
    }

    /// Ends a run, and if it has failed, tells the other processes why.
    fn end(&mut self, _board: &Switchboard) {}
}

struct Threads;

impl Transport for Threads {}

impl World {
    /// MPI if a launcher such as `mpirun` started this process, and otherwise threads.
    ///
    /// # Errors
    /// Under a launcher, if the feature `mpi` is off, since every process would train the whole model on its own.
    pub fn detect() -> Result<Self> {
        let launchers = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"];
        match launchers.into_iter().find(|name| std::env::var_os(name).is_some()) {
            None => Ok(Self::threads()),
            #[cfg(feature = "mpi")]
            Some(_) => Self::mpi(),
            #[cfg(not(feature = "mpi"))]
            Some(name) => crate::bail!(Pipeline, "an MPI launcher has set {name}, but opforge lacks the feature `mpi`"),
        }
    }

    /// A thread for each rank. Tensors pass between them without a copy.
    pub fn threads() -> Self {
        Self(Box::new(Threads))
    }

    /// Starts MPI, which a process can do only once. Dropping the world ends it.
    #[cfg(feature = "mpi")]
    pub fn mpi() -> Result<Self> {
        Ok(Self(Box::new(mpi::Job::start()?)))
    }

    /// The number of MPI processes, and so of the ranks that a schedule must have. Threads suit any number.
    pub fn processes(&self) -> Option<usize> {
        self.0.processes()
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("World").field("processes", &self.processes()).finish()
    }
}

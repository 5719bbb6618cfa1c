//! Ranks that work together, on threads or over MPI. Nothing here knows of pipelines.
//!
//! Each rank of this process runs on a thread of its own, and gets messages through a channel. The thread that started
//! them carries the traffic with other processes, so that no rank waits for a send.

mod group;
mod launch;
mod launcher;
mod mailbox;
pub(crate) mod message;
#[cfg(feature = "mpi")]
mod mpi;
mod summation;
mod switchboard;

use std::ops::Range;
use std::sync::mpsc::Receiver;
use std::time::Duration;

pub(crate) use group::Group;
pub(crate) use launch::Crew;
use launcher::Launch;
pub(crate) use mailbox::Mailbox;
pub(crate) use summation::Summation;
use switchboard::{Event, Switchboard};

use crate::Result;

/// Where ranks run: on threads of this process, or one in each process of an MPI job.
pub struct World(Box<dyn Transport>);

/// Its defaults are those of a process that is alone.
trait Transport {
    fn processes(&self) -> Option<usize> {
        None
    }

    /// Begins a run, and says which of its ranks are in this process.
    fn begin(&mut self, crew: &Crew) -> Result<Range<usize>> {
        Ok(0..crew.ranks)
    }

    /// Does what a rank has asked for. If that takes long, it sees to the `later` events meanwhile.
    fn handle(&mut self, _event: Event, _later: &Receiver<Event>, _board: &Switchboard) {}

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
    /// MPI if a launcher such as `mpirun` or `srun` started this process as one of several, and otherwise threads.
    /// `OPFORGE_WORLD=threads` or `OPFORGE_WORLD=mpi` overrides that.
    ///
    /// # Errors
    /// Under a launcher, if the feature `mpi` is off or MPI does not find the other processes, since each would train
    /// the whole model on its own.
    pub fn detect() -> Result<Self> {
        let Some(launch) = Launch::detect(|name| std::env::var(name).ok())? else { return Ok(Self::threads()) };
        #[cfg(feature = "mpi")]
        return Ok(Self(Box::new(mpi::Lease::take(Some(&launch))?)));
        #[cfg(not(feature = "mpi"))]
        Err(launch.refusal("opforge lacks the feature `mpi`"))
    }

    /// A thread for each rank. Tensors pass between them without a copy.
    pub fn threads() -> Self {
        Self(Box::new(Threads))
    }

    /// The processes of an MPI job, all of which must call this. It has a communicator of its own.
    ///
    /// If the program has started MPI, this must be the thread that did so. Otherwise this starts it, and it ends with
    /// the thread: after `main` has returned, and any error has been printed.
    #[cfg(feature = "mpi")]
    pub fn mpi() -> Result<Self> {
        Ok(Self(Box::new(mpi::Lease::take(None)?)))
    }

    /// The number of MPI processes, and so of the ranks that a run must have. Threads suit any number.
    pub fn processes(&self) -> Option<usize> {
        self.0.processes()
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("World").field("processes", &self.processes()).finish()
    }
}

//! Starting MPI and ending it.
//!
//! Finalising waits for every process. A world that is dropped may be on the way to an error that has yet to be
//! printed, so its job stays with the thread, for the next world or until the thread ends.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use mpi::Threading;
use mpi::environment::{Universe, is_finalized};
use mpi::request::StaticScope;
use mpi::traits::{Communicator, Destination, MatchedReceiveVec, Source};

use super::Job;
use crate::world::launcher::Launch;
use crate::world::switchboard::GRACE;
use crate::world::{Crew, Event, Switchboard, Transport};
use crate::{Result, ensure};

/// The use of the thread's job, for as long as a world lasts.
pub(crate) struct Lease(Option<Session>);

struct Session {
    job: Job,
    /// Absent if the program has started MPI, and so is to end it.
    universe: Option<ManuallyDrop<Universe>>,
}

/// It ends with its thread.
struct Idle(Option<Session>);

thread_local! {
    static IDLE: Cell<Idle> = const { Cell::new(Idle(None)) };
}

impl Lease {
    pub(crate) fn take(launch: Option<&Launch>) -> Result<Self> {
        ensure!(!is_finalized(), Pipeline, "MPI has ended, and a process can start it only once");
        let mut lease = Self(Some(IDLE.replace(Idle(None)).0.take().map_or_else(Session::start, Ok)?));
        let size = lease.job().arriving.len();
        match launch.filter(|launch| size < launch.least) {
            Some(launch) => Err(launch.refusal(format_args!(
                "MPI finds {size} of its processes; use the launcher of the MPI that is linked, or `srun --mpi=pmix`"
            ))),
            None => Ok(lease),
        }
    }

    fn job(&mut self) -> &mut Job {
        &mut self.0.as_mut().expect("only a drop takes it").job
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.job().unfinished |= std::thread::panicking();
        let _ = IDLE.try_with(|idle| idle.set(Idle(self.0.take())));
    }
}

impl Session {
    fn start() -> Result<Self> {
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        ensure!(
            !HAS_STARTED.swap(true, Relaxed),
            Pipeline,
            "a process can have one MPI world at a time, on one thread"
        );
        let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Funneled) else {
            return Ok(Self { job: Job::new(), universe: None });
        };
        ensure!(threading >= Threading::Funneled, Pipeline, "this MPI does not allow a process to have threads");
        Ok(Self { job: Job::new(), universe: Some(ManuallyDrop::new(universe)) })
    }
}

/// After a failure the others may never finalise. Leaving without it has the launcher end the job with an error.
impl Drop for Idle {
    fn drop(&mut self) {
        if let Some(Session { job, universe: Some(universe) }) = self.0.take()
            && !job.unfinished
            && !is_finalized()
            && job.leave()
        {
            drop((ManuallyDrop::into_inner(job.world), ManuallyDrop::into_inner(universe)));
        }
    }
}

impl Job {
    /// Sends each peer an empty frame, which fails any run that it goes on to. Returns whether all leave too.
    fn leave(&self) -> bool {
        let peers = (0..self.world.size()).filter(|&peer| peer != self.world.rank());
        let send =
            |peer| self.world.process_at_rank(peer).immediate_send_with_tag(StaticScope, &[0_u8; 0][..], self.tag);
        let sends: Vec<_> = peers.map(send).collect();
        let all_leave = sends.iter().all(|_| {
            loop {
                match self.world.any_process().immediate_matched_probe_with_tag(self.tag) {
                    Some(frame) => break frame.matched_receive_vec::<u8>().0.is_empty(),
                    None => std::thread::sleep(Duration::from_millis(1)),
                }
            }
        });
        sends.into_iter().for_each(|send| send.wait_without_status());
        if !all_leave {
            // The launcher would kill that peer before it has said why it failed.
            std::thread::sleep(GRACE);
        }
        all_leave
    }
}

impl Transport for Lease {
    fn processes(&self) -> Option<usize> {
        self.0.as_ref()?.job.processes()
    }

    fn begin(&mut self, crew: &Crew) -> Result<Range<usize>> {
        self.job().begin(crew)
    }

    fn handle(&mut self, event: Event, later: &Receiver<Event>, board: &Switchboard) {
        self.job().handle(event, later, board);
    }

    fn poll(&mut self, board: &Switchboard) -> Duration {
        self.job().poll(board)
    }

    fn end(&mut self, board: &Switchboard) {
        self.job().end(board);
    }
}

//! The settings of a run, and what each rank does before and after the user's code.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::place::Place;
use super::{Rank, Schedule, World};
use crate::trace::Trace;
use crate::world::{Crew, Group, Mailbox};
use crate::{Result, ensure};

/// More than any job has, and few enough that a mistake is refused before it starts a thread for each.
const MAX_REPLICAS: usize = 4096;
/// MPI counts in 32 bits.
const MAX_BUCKET_BYTES: usize = 1 << 30;

/// A schedule, and the settings with which to run it. The [module](super) has an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pipeline {
    pub(super) schedule: Schedule,
    pub(super) tied: BTreeSet<String>,
    replicas: usize,
    pub(super) shards_optimizer: bool,
    pub(super) bucket_bytes: usize,
    timeout: Duration,
    threads: Option<usize>,
    trace: Option<Trace>,
}

impl Pipeline {
    /// With the default settings.
    pub fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            tied: BTreeSet::new(),
            replicas: 1,
            shards_optimizer: false,
            bucket_bytes: 4 << 20,
            timeout: Duration::from_secs(600),
            threads: None,
            trace: None,
        }
    }

    /// Declares that the parameters of this name on different ranks are one weight. They must start out equal. Each
    /// gets the sum of their gradients, and they count once in norms and checkpoints.
    pub fn tie(mut self, name: impl Into<String>) -> Self {
        self.tied.insert(name.into());
        self
    }

    /// Runs so many copies of the whole pipeline, each on its share of the microbatches. There are then `count` times
    /// the schedule's ranks. The copies must start out equal, and after each step they are equal to the bit.
    pub fn replicas(self, count: usize) -> Self {
        Self { replicas: count, ..self }
    }

    /// Has each replica keep only its share of an optimizer's state. It updates those parameters, and sends them round.
    pub fn shard_optimizer(self) -> Self {
        Self { shards_optimizer: true, ..self }
    }

    /// How many bytes of gradients the ranks add up at a time. The default is 4 MiB, and the most is 1 GiB.
    pub fn bucket_bytes(self, bytes: usize) -> Self {
        Self { bucket_bytes: bytes, ..self }
    }

    /// How long a rank waits for another before it fails the run. The default is ten minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The most threads that one rank's kernels use. By default the ranks in a process share its cores evenly.
    pub fn threads_per_rank(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Records the run, with a lane for each rank. Under MPI, every process has all the lanes once the run has ended.
    pub fn trace(self, trace: &Trace) -> Self {
        Self { trace: Some(trace.clone()), ..self }
    }

    /// As [`Pipeline::run_in`], in the world that [`World::detect`] finds.
    pub fn run<R: Send + 'static>(
        &self,
        body: impl Fn(&mut Rank) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        self.run_in(&mut World::detect()?, body)
    }

    /// Runs `body` on every rank, and returns the results of the ranks in this process, in order.
    ///
    /// Each rank starts with the caller's random seed, device and precision, and has a ledger of its own inside the caller's.
    ///
    /// # Errors
    /// The first error, panic or time-out on any rank ends them all, and is returned. A rank that is stuck in your code
    /// is left behind, which is why `body` cannot borrow. Under MPI the process should then exit.
    pub fn run_in<R: Send + 'static>(
        &self,
        world: &mut World,
        body: impl Fn(&mut Rank) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let Self { replicas, bucket_bytes, timeout, threads, .. } = *self;
        ensure!(
            (1..=MAX_REPLICAS).contains(&replicas),
            Argument,
            "there must be 1 to {MAX_REPLICAS} replicas, not {replicas}"
        );
        ensure!(
            (1..=MAX_BUCKET_BYTES).contains(&bucket_bytes),
            Argument,
            "a bucket must have 1 to {MAX_BUCKET_BYTES} bytes, not {bucket_bytes}"
        );
        let (width, pipeline) = (self.schedule.ranks(), self.clone());
        let reason = match replicas {
            1 => format!("the schedule has {width} ranks"),
            _ => format!("{replicas} replicas of a schedule of {width} need {} ranks", replicas * width),
        };
        world.launch(&Crew { ranks: replicas * width, reason, timeout, threads }, move |mailbox| {
            pipeline.live(mailbox, &body)
        })
    }

    fn live<R>(&self, mut mailbox: Mailbox, body: impl Fn(&mut Rank) -> Result<R>) -> Result<R> {
        let Self { schedule, tied, replicas, shards_optimizer, bucket_bytes, .. } = self;
        let (board, sharded) = (mailbox.board.clone(), if *shards_optimizer { "sharded " } else { "" });
        let purpose = format!(
            "start {replicas} {sharded}replicas of {}, tying {tied:?}, with buckets of {bucket_bytes} bytes",
            schedule.summary()
        );
        Group::new(&mailbox, 0..board.ranks()).meet(&mut mailbox, &purpose, ())?;
        // All ranks pass this point together, which lines up the clocks of their processes.
        let (epoch, lane) = (Instant::now(), |index: usize| format!("rank {index}"));
        let (own, place) = (lane(mailbox.rank), Place::new(&mut mailbox, schedule.ranks())?);
        let rank = &mut Rank::new(mailbox, place, self);
        let result = match &self.trace {
            Some(trace) => trace.record(&own, || body(rank)),
            None => body(rank),
        }?;
        board.check()?;
        let apart = self.trace.as_ref().filter(|_| (0..board.ranks()).any(|other| !board.is_local(other)));
        let lanes = rank.meet("finish", apart.map(|trace| trace.export(&own, epoch)).unwrap_or_default())?;
        for (other, events) in lanes.into_iter().enumerate().filter(|&(other, _)| !board.is_local(other)) {
            apart.inspect(|trace| trace.import(&lane(other), events, epoch));
        }
        Ok(result)
    }
}

//! What the user's code does on a rank.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::census::Census;
use super::executor::{Batch, Forward, Run};
use super::gradients::Gradients;
use super::place::Place;
use super::{Output, Pipeline, Report, Schedule};
use crate::nn::{Module, Params};
use crate::optim::clip;
use crate::random::Stream;
use crate::world::Mailbox;
use crate::world::message::Exact;
use crate::{Result, Tensor, ensure, no_grad};

/// One thread or process of a running [`Pipeline`](super::Pipeline).
///
/// Every rank must call the methods that take `&mut self` in the same order. An error in one of them fails the whole
/// pipeline, and later calls return it again.
pub struct Rank {
    pub(super) mailbox: Mailbox,
    pub(super) place: Place,
    pub(super) census: Census,
    pub(super) shards_optimizer: bool,
    bucket_bytes: usize,
    schedule: Schedule,
    stages: Vec<usize>,
}

impl Rank {
    pub(super) fn new(mailbox: Mailbox, place: Place, pipeline: &Pipeline) -> Self {
        let Pipeline { schedule, tied, shards_optimizer, bucket_bytes, .. } = pipeline.clone();
        let (stages, census) = (schedule.stages_of(place.pipeline.own()), Census::new(tied));
        Self { mailbox, place, census, shards_optimizer, bucket_bytes, schedule, stages }
    }

    /// Its number among all ranks, from 0. Those of one replica are consecutive.
    pub fn index(&self) -> usize {
        self.mailbox.rank
    }

    /// The replica that it is part of, from 0.
    pub fn replica(&self) -> usize {
        self.place.replicas.own()
    }

    /// How many [replicas](Pipeline::replicas) there are.
    pub fn replicas(&self) -> usize {
        self.place.replicas.len()
    }

    /// The stages that it runs, and so the parts of the model that it must build.
    pub fn stages(&self) -> &[usize] {
        &self.stages
    }

    /// The schedule of a replica's ranks. If it is built in, its microbatches are those of all replicas together.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Runs the microbatches forward and backward, and adds the gradient of their weighted mean loss to the parameters.
    ///
    /// `model` holds the parameters of this rank's stages, under the names that they have in the whole model.
    /// `forward` gets a stage, the tensors from the stage before, and the microbatch. A built-in schedule adapts to the
    /// number of microbatches. To limit a rank's memory, call this inside a [`Budget`](crate::recompute::Budget).
    ///
    /// Every rank is given all the microbatches, and each replica runs its share of them.
    ///
    /// The `n`th run draws its random numbers for microbatch `i` from [`Stream::at(n, i)`](Stream::at).
    pub fn accumulate<B>(
        &mut self,
        model: &impl Module,
        microbatches: &[B],
        forward: impl FnMut(usize, Vec<Tensor>, &B) -> Result<Output>,
    ) -> Result<Report> {
        self.extend(&Report::default(), model, microbatches, forward)
    }

    /// As [`Rank::accumulate`], but as more of the batch that `earlier` reports on. The gradients and the report become
    /// those of one weighted mean over both. The parameters must hold the gradients of `earlier` and no others.
    pub fn extend<B>(
        &mut self,
        earlier: &Report,
        model: &impl Module,
        microbatches: &[B],
        mut forward: impl FnMut(usize, Vec<Tensor>, &B) -> Result<Output>,
    ) -> Result<Report> {
        let forward = &mut |stage, inputs, index: usize| forward(stage, inputs, &microbatches[index]);
        let model = model.params_and_buffers();
        self.together(|rank| {
            rank.with_buffers_in_line(&model, |rank| rank.train(earlier, &model, microbatches.len(), forward))
        })
    }

    /// Runs any number of microbatches forward only, under [`no_grad`]. The last stage may return a loss, or tensors
    /// for [`Report::outputs`]. The random stream stays where it was, so evaluating does not change training.
    pub fn evaluate<B>(
        &mut self,
        microbatches: &[B],
        mut forward: impl FnMut(usize, Vec<Tensor>, &B) -> Result<Output>,
    ) -> Result<Report> {
        self.together(|rank| {
            let (count, earlier) = (microbatches.len(), &Report::default());
            // A replica may have none, but the batch may not.
            let own = rank.share(count);
            let schedule = (own > 0 || count == 0).then(|| rank.schedule.for_evaluation(own)).transpose()?;
            rank.meet(&format!("evaluate {count} microbatches"), ())?;
            let actions = schedule.as_ref().map_or(&[][..], |it| it.actions(rank.place.pipeline.own()));
            let batch = Batch { schedule: &rank.schedule, actions, microbatches: count, earlier };
            let forward = &mut |stage, inputs, index: usize| forward(stage, inputs, &microbatches[index]);
            no_grad(|| Run::new(&mut rank.mailbox, &rank.place, batch, forward, None).execute())
        })
    }

    /// The L2 norm of the gradients on all ranks, with a tied weight and the replicas counted once.
    pub fn grad_norm(&mut self, model: &impl Module) -> Result<f64> {
        self.squares(&model.params()).map(clip::norm)
    }

    /// As [`clip_grad_norm`](crate::optim::clip_grad_norm), by the norm over all ranks. A norm that is not finite is an
    /// error on each of them that leaves the pipeline running, so that they can skip the step.
    pub fn clip_grad_norm(&mut self, model: &impl Module, max_norm: f64) -> Result<f64> {
        let params = model.params();
        clip::clip(&params, self.squares(&params)?, max_norm)
    }

    /// Waits for every rank, and returns what each has brought.
    pub(super) fn meet<T: Serialize + DeserializeOwned>(&mut self, purpose: &str, own: T) -> Result<Vec<T>> {
        self.place.everyone.meet(&mut self.mailbox, purpose, own)
    }

    /// Runs something in which other ranks take part, and which they must not be left waiting for.
    pub(super) fn together<R>(&mut self, body: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.mailbox.board.check()?;
        body(self).map_err(|error| self.mailbox.board.fail(self.index(), error))
    }

    /// How many of so many microbatches its replica runs.
    fn share(&self, microbatches: usize) -> usize {
        self.place.share(self.replica(), microbatches).len()
    }

    fn train(&mut self, earlier: &Report, model: &Params, microbatches: usize, forward: Forward) -> Result<Report> {
        ensure!(self.schedule.has_backward(), Argument, "the schedule has no backward passes, so it can only evaluate");
        let (replicas, each) = (self.replicas(), self.schedule.microbatches());
        if self.schedule.is_custom() && replicas > 1 {
            let fits = microbatches == replicas * each;
            ensure!(
                fits,
                Argument,
                "the schedule is for {each} microbatches in each of {replicas} replicas, not {microbatches} in all"
            );
        } else if microbatches != each {
            self.schedule = self.schedule.resized(microbatches)?;
        }
        let own = match self.share(microbatches) {
            0 => None,
            count if count == self.schedule.microbatches() => Some(Cow::Borrowed(&self.schedule)),
            count => Some(Cow::Owned(self.schedule.resized(count)?)),
        };
        let purpose = format!("train under {} after a weight of {}", self.schedule.summary(), earlier.weight());
        let holders = self.census.take(&mut self.mailbox, &self.place, &purpose, model)?;
        let gradients = Gradients::begin(&self.place, model, &holders, earlier.weight() > 0.0, self.bucket_bytes)?;
        let actions = own.as_ref().map_or(&[][..], |own| own.actions(self.place.pipeline.own()));
        let batch = Batch { schedule: &self.schedule, actions, microbatches, earlier };
        let report = Run::new(&mut self.mailbox, &self.place, batch, forward, Some(gradients)).execute()?;
        Stream::current().after_run().install();
        Ok(report)
    }

    fn squares(&mut self, params: &Params) -> Result<Vec<(String, f64)>> {
        self.together(|rank| {
            let own: Vec<_> = clip::squares(params)?.into_iter().map(|(name, square)| (name, Exact(square))).collect();
            let distinct: BTreeMap<_, _> =
                rank.place.pipeline.meet(&mut rank.mailbox, "take a norm", own)?.into_iter().flatten().collect();
            Ok(distinct.into_iter().map(|(name, square)| (name, square.0)).collect())
        })
    }
}

impl std::fmt::Debug for Rank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rank").field("index", &self.index()).field("stages", &self.stages).finish_non_exhaustive()
    }
}

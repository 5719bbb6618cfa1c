//! What the user's code does on a rank.

use std::collections::{BTreeMap, BTreeSet};

use super::census::Ties;
use super::executor::{Forward, Run};
use super::gradients::Gradients;
use super::mailbox::Mailbox;
use super::message::Exact;
use super::{Output, Report, Schedule};
use crate::nn::{Module, Params};
use crate::optim::{Optimizer, clip};
use crate::random::Stream;
use crate::{Result, Tensor, ensure, no_grad};

/// One thread or process of a running [`Pipeline`](super::Pipeline).
///
/// Every rank must call the methods that take `&mut self` in the same order. An error in one of them fails the whole
/// pipeline, and later calls return it again.
pub struct Rank {
    pub(super) mailbox: Mailbox,
    pub(super) ties: Ties,
    schedule: Schedule,
    stages: Vec<usize>,
}

impl Rank {
    pub(super) fn new(mailbox: Mailbox, schedule: Schedule, tied: BTreeSet<String>) -> Self {
        Self { stages: schedule.stages_of(mailbox.rank), mailbox, ties: Ties::new(tied), schedule }
    }

    /// Its number, from 0.
    pub fn index(&self) -> usize {
        self.mailbox.rank
    }

    /// The stages that it runs, and so the parts of the model that it must build.
    pub fn stages(&self) -> &[usize] {
        &self.stages
    }

    /// The schedule of all the ranks.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Runs the microbatches forward and backward, and adds the gradient of their weighted mean loss to the parameters.
    ///
    /// `model` holds the parameters of this rank's stages, under the names that they have in the whole model.
    /// `forward` gets a stage, the tensors from the stage before, and the microbatch. A built-in schedule adapts to the
    /// number of microbatches. To limit a rank's memory, call this inside a [`Budget`](crate::recompute::Budget).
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
        self.together(|rank| rank.train(earlier, model.params_and_buffers(), microbatches.len(), forward))
    }

    /// Runs any number of microbatches forward only, under [`no_grad`]. The last stage may return a loss, or tensors
    /// for [`Report::outputs`]. The random stream stays where it was, so evaluating does not change training.
    pub fn evaluate<B>(
        &mut self,
        microbatches: &[B],
        mut forward: impl FnMut(usize, Vec<Tensor>, &B) -> Result<Output>,
    ) -> Result<Report> {
        self.together(|rank| {
            let schedule = rank.schedule.for_evaluation(microbatches.len())?;
            rank.mailbox.meet(&format!("evaluate {} microbatches", microbatches.len()), ())?;
            let forward = &mut |stage, inputs, index: usize| forward(stage, inputs, &microbatches[index]);
            Ok(no_grad(|| Run::new(&mut rank.mailbox, &schedule, &Report::default(), forward).execute())?.0)
        })
    }

    /// The L2 norm of the gradients on all ranks, with a tied weight counted once.
    pub fn grad_norm(&mut self, model: &impl Module) -> Result<f64> {
        self.squares(&model.params()).map(clip::norm)
    }

    /// As [`clip_grad_norm`](crate::optim::clip_grad_norm), by the norm over all ranks. A norm that is not finite is an
    /// error on each of them that leaves the pipeline running, so that they can skip the step.
    pub fn clip_grad_norm(&mut self, model: &impl Module, max_norm: f64) -> Result<f64> {
        let params = model.params();
        clip::clip(&params, self.squares(&params)?, max_norm)
    }

    /// As [`Optimizer::step`], but no rank changes a parameter until every rank is sure that it can.
    pub fn step(&mut self, optimizer: &mut Optimizer) -> Result<()> {
        self.together(|rank| optimizer.step_if(|| rank.mailbox.meet("step", ()).map(drop)))
    }

    /// Runs something in which other ranks take part, and which they must not be left waiting for.
    pub(super) fn together<R>(&mut self, body: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.mailbox.board.check()?;
        body(self).map_err(|error| self.mailbox.board.fail(self.index(), error))
    }

    fn train(&mut self, earlier: &Report, params: Params, microbatches: usize, forward: Forward) -> Result<Report> {
        ensure!(self.schedule.has_backward(), Argument, "the schedule has no backward passes, so it can only evaluate");
        if microbatches != self.schedule.microbatches() {
            self.schedule = self.schedule.resized(microbatches)?;
        }
        let purpose = format!("train under {} after a weight of {}", self.schedule.summary(), earlier.weight());
        let params = params.by_name()?;
        let holders = self.ties.census(&mut self.mailbox, &purpose, &params)?;
        let gradients = Gradients::begin(self.index(), params, holders, earlier.weight() > 0.0)?;
        let (report, factor) = Run::new(&mut self.mailbox, &self.schedule, earlier, forward).execute()?;
        gradients.finish(&mut self.mailbox, factor)?;
        Stream::current().after_run().install();
        Ok(report)
    }

    fn squares(&mut self, params: &Params) -> Result<Vec<(String, f64)>> {
        self.together(|rank| {
            let own: Vec<_> = clip::squares(params)?.into_iter().map(|(name, square)| (name, Exact(square))).collect();
            let distinct: BTreeMap<_, _> = rank.mailbox.meet("take a norm", own)?.into_iter().flatten().collect();
            Ok(distinct.into_iter().map(|(name, square)| (name, square.0)).collect())
        })
    }
}

impl std::fmt::Debug for Rank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rank").field("index", &self.index()).field("stages", &self.stages).finish_non_exhaustive()
    }
}

//! Runs one rank's actions.
//!
//! Between a forward pass and its backward pass a rank keeps only the edges of the graph at the stage's two boundaries,
//! never the tensors there. So those live just as long as a gradient or a recompute region reads them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::gradients::{Entries, Gradients};
use super::place::Place;
use super::tally::{Findings, Tally, Traffic};
use super::{Action, Output, Report, Schedule, Work};
use crate::autograd::{Backward, Edge, Leaf, Root, Watcher, WeightHalf};
use crate::memory::Ledger;
use crate::random::Stream;
use crate::trace::{self, Kind};
use crate::world::Mailbox;
use crate::world::message::{Exact, Tensors, malformed};
use crate::{Result, Tensor, bail, ensure};

/// The user's model, from a stage, its inputs and the number of a microbatch.
pub(super) type Forward<'a> = &'a mut dyn FnMut(usize, Vec<Tensor>, usize) -> Result<Output>;

/// What goes with a stage's outputs: the place in the random stream, and which of them want a gradient.
type Note = ([u64; 4], Vec<bool>);

/// Where the gradient of each received tensor ends up, if it wants one.
type Leaves = Vec<Option<Arc<Leaf>>>;

/// A batch, as one rank is to run it.
pub(super) struct Batch<'a> {
    /// It says where the stages are.
    pub(super) schedule: &'a Schedule,
    /// Their microbatches count from the first of this replica's.
    pub(super) actions: &'a [Action],
    /// Those of all replicas.
    pub(super) microbatches: usize,
    /// Its means are continued. It may be empty.
    pub(super) earlier: &'a Report,
}

pub(super) struct Run<'a> {
    mailbox: &'a mut Mailbox,
    place: &'a Place,
    batch: Batch<'a>,
    share: Range<usize>,
    forward: Forward<'a>,
    /// Absent in an evaluation.
    gradients: Option<Gradients>,
    /// By stage and microbatch.
    passes: HashMap<(usize, usize), InFlight>,
    halves: HashMap<(usize, usize), WeightHalf>,
    /// What the last stage has given, and in an evaluation its tensors for each microbatch.
    findings: Findings,
    outputs: Vec<Vec<Tensor>>,
    tally: Tally<'a>,
}

/// A forward pass that awaits its backward pass. Absent are the tensors that want no gradient.
struct InFlight {
    inputs: Leaves,
    outputs: Vec<Option<Root>>,
    /// The gradient of a loss.
    seed: Option<f64>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        mailbox: &'a mut Mailbox,
        place: &'a Place,
        batch: Batch<'a>,
        forward: Forward<'a>,
        gradients: Option<Gradients>,
    ) -> Self {
        let (replica, earlier) = (place.replicas.own(), batch.earlier);
        let findings = Findings {
            totals: if replica == 0 { earlier.totals.clone() } else { Default::default() },
            unit: (earlier.weight() > 0.0).then(|| Exact(earlier.weight())),
            reached_a_weight: false,
        };
        let outputs = vec![Vec::new(); if gradients.is_some() { 0 } else { batch.microbatches }];
        let tally = Tally::new(place, batch.schedule.rank_of(batch.schedule.stages() - 1));
        let (share, passes, halves) = (place.share(replica, batch.microbatches), HashMap::new(), HashMap::new());
        Self { mailbox, place, batch, share, forward, gradients, passes, halves, findings, outputs, tally }
    }

    /// Leaves the parameters with the gradients of the mean loss, unless it is an evaluation.
    pub(super) fn execute(mut self) -> Result<Report> {
        let (ledger, actions, last) = (Ledger::new(), self.batch.actions, self.batch.schedule.stages() - 1);
        // Telling at once lets the other ranks start to add up gradients while backward runs.
        let losses = actions.iter().rposition(|action| action.stage == last && action.work == Work::Forward);
        if losses.is_none() && self.mailbox.rank == self.rank_of(last) {
            self.tally.tell(self.mailbox, &self.findings)?;
        }
        for (at, &action) in actions.iter().enumerate() {
            self.mailbox.board.check()?;
            let is_final = at + 1 == actions.len();
            ledger
                .scope(|| self.act(action, is_final))
                .map_err(|error| error.context(format_args!("action {action}")))?;
            if Some(at) == losses {
                self.tally.tell(self.mailbox, &self.findings)?;
            }
        }
        self.conclude(ledger.peak_activation_bytes())
    }

    /// In this replica.
    fn rank_of(&self, stage: usize) -> usize {
        self.place.pipeline.members()[self.batch.schedule.rank_of(stage)]
    }

    fn receive<T: DeserializeOwned>(&mut self, from: usize, traffic: Traffic) -> Result<(T, Tensors)> {
        self.mailbox.receive(from, traffic.topic(), traffic)
    }

    fn act(&mut self, action: Action, is_final: bool) -> Result<()> {
        let (Action { stage, work, microbatch }, name) = (action, action.to_string());
        // Messages are received outside the span, so that waiting shows as a gap.
        match work {
            Work::Forward => {
                let (stream, inputs, leaves) = self.receive_inputs(stage, microbatch)?;
                trace::span(Kind::Action, name, || stream.scope(|| self.forward(stage, microbatch, inputs, leaves)))
            }
            Work::Backward | Work::InputGrad => {
                let pass = self.passes.remove(&(stage, microbatch)).expect("the schedule is valid");
                let backward = self.receive_gradients(stage, microbatch, pass.outputs, pass.seed)?;
                trace::span(Kind::Action, name, || self.backward(action, backward, &pass.inputs, is_final))
            }
            Work::WeightGrad => {
                let half = self.halves.remove(&(stage, microbatch));
                let accumulate = |half: WeightHalf| self.watching(is_final, |watcher| half.accumulate_watched(watcher));
                trace::span(Kind::Action, name, || half.map_or(Ok(()), accumulate))
            }
        }
    }

    /// In the final pass, the replicas start to add up each gradient as soon as it is whole. That never waits.
    fn watching(&mut self, is_final: bool, pass: impl FnOnce(Option<Watcher>) -> Result<()>) -> Result<()> {
        let Some(gradients) = self.gradients.as_mut().filter(|_| is_final && self.place.replicas.len() > 1) else {
            return pass(None);
        };
        pass(Some(&mut |is_whole| match self.tally.poll(self.mailbox)? {
            Some(findings) => gradients.advance(self.mailbox, findings.factor(), is_whole),
            None => Ok(()),
        }))
    }

    fn receive_inputs(&mut self, stage: usize, microbatch: usize) -> Result<(Stream, Vec<Tensor>, Leaves)> {
        let Some(before) = stage.checked_sub(1) else {
            return Ok((Stream::current().for_microbatch(self.share.start + microbatch), Vec::new(), Vec::new()));
        };
        let ((stream, wanted), tensors): (Note, _) =
            self.receive(self.rank_of(before), Traffic::Outputs(before, microbatch))?;
        let fits = |(tensor, &wanted): (&Option<Tensor>, &bool)| {
            tensor.as_ref().is_some_and(|it| !wanted || it.dtype().is_float())
        };
        if wanted.len() != tensors.len() || !tensors.iter().zip(&wanted).all(fits) {
            return Err(malformed("its tensors do not match its header"));
        }
        let leaves: Vec<_> = wanted.iter().map(|wanted| wanted.then(|| Arc::new(Leaf::in_flight()))).collect();
        let inputs = tensors
            .into_iter()
            .flatten()
            .zip(&leaves)
            .map(|(input, leaf)| input.with_edge(leaf.clone().map(Edge::Leaf)));
        Ok((Stream::from_words(stream), inputs.collect(), leaves))
    }

    fn forward(&mut self, stage: usize, microbatch: usize, inputs: Vec<Tensor>, leaves: Leaves) -> Result<()> {
        let Output { tensors, loss, metrics } = (self.forward)(stage, inputs, self.share.start + microbatch)?;
        ensure!(
            loss.is_some() || metrics.is_empty(),
            Argument,
            "a metric must come with a loss, which gives its weight"
        );
        let (is_last, is_training) = (stage + 1 == self.batch.schedule.stages(), self.gradients.is_some());
        let root = |tensor: &Tensor| tensor.requires_grad().then(|| Root::of(tensor));
        let mut pass = InFlight { inputs: leaves, outputs: tensors.iter().map(root).collect(), seed: None };
        match loss {
            Some(_) if !is_last => bail!(Argument, "only the last stage may return a loss"),
            Some((loss, weight)) => {
                pass.seed = self.count(&loss, weight, metrics)?;
                pass.outputs = vec![root(&loss)];
            }
            None if is_last && is_training => bail!(Argument, "the last stage must return `Output::loss`"),
            None if is_last => self.outputs[self.share.start + microbatch] = tensors,
            None => {
                let note: Note = (Stream::current().to_words(), pass.outputs.iter().map(Option::is_some).collect());
                let (to, tensors) = (self.rank_of(stage + 1), tensors.into_iter().map(Some).collect());
                self.mailbox.send(to, Traffic::Outputs(stage, microbatch).topic(), note, tensors)?;
            }
        }
        if is_training {
            self.passes.insert((stage, microbatch), pass);
        }
        Ok(())
    }

    /// Adds a loss to the report, and returns its gradient.
    fn count(&mut self, loss: &Tensor, weight: f64, metrics: Vec<(String, f64)>) -> Result<Option<f64>> {
        let is_number = loss.numel() == 1 && loss.dtype().is_float();
        ensure!(is_number, Shape, "a loss must be one float, not {:?}", loss.meta());
        ensure!(
            weight.is_finite() && weight >= 0.0,
            Argument,
            "a weight must be finite and not negative, not {weight}"
        );
        if weight == 0.0 {
            return Ok(None);
        }
        let totals = &mut self.findings.totals;
        totals.loss.add(loss.item()?, weight);
        metrics.into_iter().for_each(|(name, value)| totals.metrics.entry(name).or_default().add(value, weight));
        self.findings.reached_a_weight |= loss.requires_grad();
        // A guess at the total, with which equal weights give seeds that even a half holds exactly.
        let unit = self.findings.unit.get_or_insert(Exact(weight * self.batch.microbatches.next_power_of_two() as f64));
        Ok(Some(weight / unit.0))
    }

    /// The backward pass from the outputs that have a gradient, if any has.
    fn receive_gradients(
        &mut self,
        stage: usize,
        microbatch: usize,
        outputs: Vec<Option<Root>>,
        seed: Option<f64>,
    ) -> Result<Option<Backward>> {
        let gradients = if stage + 1 < self.batch.schedule.stages() {
            self.receive::<()>(self.rank_of(stage + 1), Traffic::Gradients(stage, microbatch))?.1
        } else {
            vec![outputs[0].as_ref().zip(seed).map(|(loss, seed)| loss.filled(seed)).transpose()?]
        };
        if gradients.len() != outputs.len() {
            return Err(malformed(format_args!("it has {} gradients for {} outputs", gradients.len(), outputs.len())));
        }
        let mut roots = outputs.into_iter().zip(gradients).filter_map(|(output, gradient)| output.zip(gradient));
        roots.try_fold(None, |backward: Option<Backward>, (root, gradient)| {
            backward.unwrap_or_default().seeded_root(root, &gradient).map(Some)
        })
    }

    fn backward(
        &mut self,
        action: Action,
        backward: Option<Backward>,
        inputs: &[Option<Arc<Leaf>>],
        is_final: bool,
    ) -> Result<()> {
        let Action { stage, work, microbatch } = action;
        let leaves = inputs.iter().flatten();
        let found = match backward {
            None => Vec::new(),
            Some(backward) if work == Work::Backward => {
                self.watching(is_final, |watcher| backward.accumulate_watched(watcher))?;
                leaves.map(|leaf| leaf.update(|sum| Ok(sum.take()))).collect::<Result<_>>()?
            }
            Some(backward) => {
                let (found, half) = backward.input_half_to(leaves.cloned().map(Edge::Leaf).collect())?;
                self.halves.insert((stage, microbatch), half);
                found
            }
        };
        // There is a reply even without a gradient, so that a frozen stage does not run ahead and flood the next.
        let Some(before) = stage.checked_sub(1) else { return Ok(()) };
        let mut found = found.into_iter();
        let gradients: Tensors = inputs.iter().map(|leaf| leaf.as_ref().and_then(|_| found.next()?)).collect();
        self.mailbox.send(self.rank_of(before), Traffic::Gradients(before, microbatch).topic(), (), gradients)
    }

    fn conclude(mut self, peak: usize) -> Result<Report> {
        let findings = self.tally.wait(self.mailbox)?.clone();
        let mut entries = None;
        if let Some(gradients) = self.gradients.take() {
            let in_vain = findings.totals.weight() > self.batch.earlier.weight() && !findings.reached_a_weight;
            ensure!(!in_vain, Autograd, "no loss depends on a trainable parameter, or they were made under no_grad");
            entries = Some(gradients.finish(self.mailbox, findings.factor())?);
        } else {
            self.share_outputs()?;
        }
        let peaks = self.place.everyone.meet(self.mailbox, "end a run", peak)?;
        entries.into_iter().for_each(Entries::confirm);
        Ok(Report { totals: findings.totals, outputs: self.outputs, peaks })
    }

    /// Gives every rank what the last stages have returned.
    fn share_outputs(&mut self) -> Result<()> {
        let (place, last) = (self.place, self.batch.schedule.stages() - 1);
        let traffic = |microbatch| Traffic::Outputs(last, microbatch);
        let is_teller = self.mailbox.rank == self.rank_of(last);
        for microbatch in self.share.clone().filter(|_| is_teller) {
            let tensors = || self.outputs[microbatch].iter().cloned().map(Some).collect();
            place
                .everyone
                .others()
                .try_for_each(|to| self.mailbox.send(to, traffic(microbatch).topic(), (), tensors()))?;
        }
        for replica in (0..place.replicas.len()).filter(|&replica| !is_teller || replica != place.replicas.own()) {
            let teller = place.rank_at(replica, self.batch.schedule.rank_of(last));
            for microbatch in place.share(replica, self.batch.microbatches) {
                self.outputs[microbatch] =
                    self.receive::<()>(teller, traffic(microbatch))?.1.into_iter().flatten().collect();
            }
        }
        Ok(())
    }
}

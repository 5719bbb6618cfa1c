//! Runs one rank's actions.
//!
//! Between a forward pass and its backward pass a rank keeps only the edges of the graph at the stage's two boundaries,
//! never the tensors there. So those live just as long as a gradient or a recompute region reads them.

use std::collections::HashMap;
use std::sync::Arc;

use super::mailbox::Mailbox;
use super::message::{Exact, Tensors, Topic, malformed};
use super::output::Totals;
use super::{Action, Output, Report, Schedule, Work};
use crate::autograd::{Backward, Edge, Leaf, Root, WeightHalf};
use crate::memory::Ledger;
use crate::random::Stream;
use crate::trace::{self, Kind};
use crate::{Result, Tensor, bail, ensure};

/// The user's model, from a stage, its inputs and the number of a microbatch.
pub(super) type Forward<'a> = &'a mut dyn FnMut(usize, Vec<Tensor>, usize) -> Result<Output>;

/// What goes with a stage's outputs: the place in the random stream, and which of them want a gradient.
type Note = ([u64; 4], Vec<bool>);

/// Where the gradient of each received tensor ends up, if it wants one.
type Leaves = Vec<Option<Arc<Leaf>>>;

/// What the last stage knows at the end of a run: the totals, and the unit of its gradients.
type Outcome = (Totals, Option<Exact>);

pub(super) struct Run<'a> {
    mailbox: &'a mut Mailbox,
    schedule: &'a Schedule,
    forward: Forward<'a>,
    is_training: bool,
    /// By stage and microbatch.
    passes: HashMap<(usize, usize), InFlight>,
    halves: HashMap<(usize, usize), WeightHalf>,
    /// What the last stage has given.
    report: Report,
    /// The weight of a loss whose backward pass starts from 1. The total is not known until the last forward pass.
    unit: Option<f64>,
    reached_a_weight: bool,
}

/// A forward pass that awaits its backward pass. Absent are the tensors that want no gradient.
struct InFlight {
    inputs: Leaves,
    outputs: Vec<Option<Root>>,
    /// The gradient of a loss.
    seed: Option<f64>,
}

impl<'a> Run<'a> {
    /// Continues the means of an `earlier` report, which may be empty.
    pub(super) fn new(
        mailbox: &'a mut Mailbox,
        schedule: &'a Schedule,
        earlier: &Report,
        forward: Forward<'a>,
    ) -> Self {
        let is_training = schedule.has_backward();
        let outputs = vec![Vec::new(); if is_training { 0 } else { schedule.microbatches() }];
        let report = Report { totals: earlier.totals.clone(), outputs, peaks: Vec::new() };
        let (passes, halves, unit) = (HashMap::new(), HashMap::new(), Some(earlier.weight()).filter(|&sum| sum > 0.0));
        Self { mailbox, schedule, forward, is_training, passes, halves, report, unit, reached_a_weight: false }
    }

    /// Returns the report, and the factor that turns the gradients so far into those of the mean loss.
    pub(super) fn execute(mut self) -> Result<(Report, f64)> {
        let (ledger, weight_before) = (Ledger::new(), self.report.weight());
        for &action in self.schedule.actions(self.mailbox.rank) {
            self.mailbox.board.check()?;
            ledger.scope(|| self.act(action)).map_err(|error| error.context(format_args!("action {action}")))?;
        }
        let in_vain = self.is_training && self.report.weight() > weight_before && !self.reached_a_weight;
        ensure!(!in_vain, Autograd, "no loss depends on a trainable parameter, or they were made under no_grad");
        self.conclude(ledger.peak_activation_bytes())
    }

    fn act(&mut self, action: Action) -> Result<()> {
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
                trace::span(Kind::Action, name, || self.backward(action, backward, &pass.inputs))
            }
            Work::WeightGrad => {
                let half = self.halves.remove(&(stage, microbatch));
                trace::span(Kind::Action, name, || half.map_or(Ok(()), WeightHalf::accumulate))
            }
        }
    }

    fn receive_inputs(&mut self, stage: usize, microbatch: usize) -> Result<(Stream, Vec<Tensor>, Leaves)> {
        let Some(before) = stage.checked_sub(1) else {
            return Ok((Stream::current().for_microbatch(microbatch), Vec::new(), Vec::new()));
        };
        let ((stream, wanted), tensors): (Note, _) =
            self.mailbox.receive(self.schedule.rank_of(before), Topic::Outputs(before, microbatch))?;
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
        let Output { tensors, loss, metrics } = (self.forward)(stage, inputs, microbatch)?;
        ensure!(
            loss.is_some() || metrics.is_empty(),
            Argument,
            "a metric must come with a loss, which gives its weight"
        );
        let is_last = stage + 1 == self.schedule.stages();
        let root = |tensor: &Tensor| tensor.requires_grad().then(|| Root::of(tensor));
        let mut pass = InFlight { inputs: leaves, outputs: tensors.iter().map(root).collect(), seed: None };
        match loss {
            Some(_) if !is_last => bail!(Argument, "only the last stage may return a loss"),
            Some((loss, weight)) => {
                pass.seed = self.count(&loss, weight, metrics)?;
                pass.outputs = vec![root(&loss)];
            }
            None if is_last && self.is_training => bail!(Argument, "the last stage must return `Output::loss`"),
            None if is_last => self.report.outputs[microbatch] = tensors,
            None => {
                let note: Note = (Stream::current().to_words(), pass.outputs.iter().map(Option::is_some).collect());
                let (to, tensors) = (self.schedule.rank_of(stage + 1), tensors.into_iter().map(Some).collect());
                self.mailbox.send(to, Topic::Outputs(stage, microbatch), note, tensors)?;
            }
        }
        if self.is_training {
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
        let totals = &mut self.report.totals;
        totals.loss.add(loss.item()?, weight);
        metrics.into_iter().for_each(|(name, value)| totals.metrics.entry(name).or_default().add(value, weight));
        self.reached_a_weight |= loss.requires_grad();
        // A guess at the total, with which equal weights give seeds that even a half holds exactly.
        let unit = self.unit.get_or_insert(weight * self.schedule.microbatches().next_power_of_two() as f64);
        Ok(Some(weight / *unit))
    }

    /// The backward pass from the outputs that have a gradient, if any has.
    fn receive_gradients(
        &mut self,
        stage: usize,
        microbatch: usize,
        outputs: Vec<Option<Root>>,
        seed: Option<f64>,
    ) -> Result<Option<Backward>> {
        let gradients = if stage + 1 < self.schedule.stages() {
            self.mailbox.receive::<()>(self.schedule.rank_of(stage + 1), Topic::Gradients(stage, microbatch))?.1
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

    fn backward(&mut self, action: Action, backward: Option<Backward>, inputs: &[Option<Arc<Leaf>>]) -> Result<()> {
        let Action { stage, work, microbatch } = action;
        let leaves = inputs.iter().flatten();
        let found = match backward {
            None => Vec::new(),
            Some(backward) if work == Work::Backward => {
                backward.accumulate()?;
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
        self.mailbox.send(self.schedule.rank_of(before), Topic::Gradients(before, microbatch), (), gradients)
    }

    /// Gives every rank what the last stage knows.
    fn conclude(self, peak: usize) -> Result<(Report, f64)> {
        let Self { mailbox, schedule, mut report, unit, .. } = self;
        let last = schedule.stages() - 1;
        let teller = schedule.rank_of(last);
        let own = (peak, (mailbox.rank == teller).then(|| (report.totals.clone(), unit.map(Exact))));
        let mut all: Vec<(usize, Option<Outcome>)> = mailbox.meet("end a run", own)?;
        let (totals, unit) = all[teller].1.take().ok_or_else(|| malformed("it lacks the loss"))?;
        (report.totals, report.peaks) = (totals, all.iter().map(|(peak, _)| *peak).collect());
        for (microbatch, tensors) in report.outputs.iter_mut().enumerate() {
            let topic = Topic::Outputs(last, microbatch);
            if mailbox.rank == teller {
                let mut others = (0..all.len()).filter(|&rank| rank != teller);
                others.try_for_each(|to| mailbox.send(to, topic, (), tensors.iter().cloned().map(Some).collect()))?;
            } else {
                *tensors = mailbox.receive::<()>(teller, topic)?.1.into_iter().flatten().collect();
            }
        }
        let factor = unit.map_or(1.0, |unit| unit.0 / report.weight());
        Ok((report, factor))
    }
}

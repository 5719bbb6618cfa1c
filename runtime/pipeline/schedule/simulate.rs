//! When each action would run, given how long each kind takes.

use super::Work::{Backward, Forward, InputGrad, WeightGrad};
use super::{Action, Schedule, Work};
use crate::{Result, ensure};

/// How long one stage takes over one microbatch, in any unit. By default `F`, `I` and `W` each take 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Costs {
    forward: f64,
    input_grad: f64,
    weight_grad: f64,
    latency: f64,
}

impl Costs {
    /// A whole backward pass takes the sum of its halves.
    pub fn new(forward: f64, input_grad: f64, weight_grad: f64) -> Self {
        Self { forward, input_grad, weight_grad, latency: 0.0 }
    }

    /// How long a message takes from one rank to another, which is 0 by default.
    pub fn latency(self, latency: f64) -> Self {
        Self { latency, ..self }
    }

    fn of(&self, work: Work) -> f64 {
        match work {
            Forward => self.forward,
            Backward => self.input_grad + self.weight_grad,
            InputGrad => self.input_grad,
            WeightGrad => self.weight_grad,
        }
    }
}

impl Default for Costs {
    fn default() -> Self {
        Self::new(1.0, 1.0, 1.0)
    }
}

/// A schedule laid out in time. It prints as a chart.
#[derive(Clone, Debug)]
pub struct Simulation {
    pub(super) lanes: Vec<Vec<Booking>>,
    has_backward: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Booking {
    pub(super) action: Action,
    pub(super) start: f64,
    pub(super) end: f64,
}

impl Schedule {
    /// Starts each action as soon as its rank is free and its inputs have arrived.
    pub fn simulate(&self, costs: Costs) -> Result<Simulation> {
        let positive =
            [costs.forward, costs.input_grad, costs.weight_grad].iter().all(|cost| (1e-30..1e30).contains(cost));
        ensure!(
            positive && (0.0..1e30).contains(&costs.latency),
            Argument,
            "costs must be positive and finite: {costs:?}"
        );
        let mut ends = vec![None; 3 * self.stages() * self.microbatches];
        let mut lanes = vec![Vec::<Booking>::new(); self.ranks()];
        let mut advanced = true;
        while std::mem::take(&mut advanced) {
            for (rank, lane) in lanes.iter_mut().enumerate() {
                while let Some(&action) = self.actions[rank].get(lane.len()) {
                    let free = lane.last().map_or(0.0, |slot| slot.end);
                    let start = self.needs(action).try_fold(free, |start, need| {
                        let travel = if self.rank_of(need.stage) == rank { 0.0 } else { costs.latency };
                        Some(start.max(ends[self.result_of(need)]? + travel))
                    });
                    let Some(start) = start else { break };
                    let end = start + costs.of(action.work);
                    (ends[self.result_of(action)], advanced) = (Some(end), true);
                    lane.push(Booking { action, start, end });
                }
            }
        }
        let waits = lanes.iter().enumerate().filter_map(|(rank, lane)| {
            let action = *self.actions[rank].get(lane.len())?;
            let need = self.result_of(self.needs(action).find(|&need| ends[self.result_of(need)].is_none())?);
            let awaited = self.actions.iter().flatten().find(|&&other| self.result_of(other) == need)?;
            Some(format!("{action} on rank {rank} waits for {awaited}"))
        });
        let waits: Vec<_> = waits.take(8).collect();
        ensure!(waits.is_empty(), Argument, "deadlock: {}", waits.join("; "));
        Ok(Simulation { lanes, has_backward: self.has_backward() })
    }

    /// What must have run before an action.
    fn needs(&self, Action { stage, work, microbatch }: Action) -> impl Iterator<Item = Action> {
        let needs = match work {
            Forward => [stage.checked_sub(1).map(|before| (before, Forward)), None],
            Backward | InputGrad => {
                [Some((stage, Forward)), (stage + 1 < self.stages()).then_some((stage + 1, Backward))]
            }
            WeightGrad => [Some((stage, InputGrad)), None],
        };
        needs.into_iter().flatten().map(move |(stage, work)| Action::new(stage, work, microbatch))
    }

    /// Numbers what actions give. `B` and `I` give the stage before the same thing.
    fn result_of(&self, Action { stage, work, microbatch }: Action) -> usize {
        let kind = match work {
            Forward => 0,
            Backward | InputGrad => 1,
            WeightGrad => 2,
        };
        (stage * self.microbatches + microbatch) * 3 + kind
    }
}

impl Simulation {
    /// From the start of the first action to the end of the last.
    pub fn duration(&self) -> f64 {
        self.lanes.iter().flatten().fold(0.0, |latest, slot| slot.end.max(latest))
    }

    /// For each rank, how long it waits between its first action and its last. The largest is the schedule's bubble.
    pub fn idle_times(&self) -> Vec<f64> {
        let idle = |lane: &Vec<Booking>| lane.windows(2).fold(0.0, |idle, pair| idle + (pair[1].start - pair[0].end));
        self.lanes.iter().map(idle).collect()
    }

    /// The time that one rank would take over all the work, divided by the [duration](Self::duration).
    pub fn speed_up(&self) -> f64 {
        self.lanes.iter().flatten().map(|slot| slot.end - slot.start).sum::<f64>() / self.duration()
    }

    /// For each rank, the most forward passes whose activations it holds at once.
    pub fn peak_microbatches(&self) -> Vec<usize> {
        let peak = |lane: &Vec<Booking>| {
            let held = lane.iter().scan(0, |held, slot| {
                match slot.action.work {
                    Forward if self.has_backward => *held += 1,
                    Backward | WeightGrad => *held -= 1,
                    Forward | InputGrad => {}
                }
                Some(*held)
            });
            held.fold(1, usize::max)
        };
        self.lanes.iter().map(peak).collect()
    }
}

//! The built-in schedules.
//!
//! Each is a few patterns that repeat. Where one needs a certain number of microbatches, it is laid out for that many
//! and the surplus ones are left out, which cannot make a valid schedule invalid.

use std::collections::HashMap;

use super::Work::{Backward, Forward, InputGrad, WeightGrad};
use super::{Action, Schedule, Work};
use crate::{Result, ensure};

/// Of stages times microbatches. It turns a slip of the keyboard into an error, and not a full memory.
const MAX_SIZE: usize = 1 << 20;
/// Laying out surplus microbatches takes time in proportion to the square of this.
const MAX_STAGES: usize = 1 << 12;

#[derive(Clone, Copy, Debug)]
pub(super) enum Recipe {
    GPipe,
    OneFOneB,
    Interleaved { chunks: usize },
    ZbH1,
    ZbV,
    ForwardOnly,
}

impl Recipe {
    pub(super) const ALL: [Self; 6] =
        [Self::GPipe, Self::OneFOneB, Self::Interleaved { chunks: 2 }, Self::ZbH1, Self::ZbV, Self::ForwardOnly];

    pub(super) fn name(self) -> &'static str {
        let same_kind = |other: &Self| std::mem::discriminant(other) == std::mem::discriminant(&self);
        Schedule::NAMES[Self::ALL.iter().position(same_kind).expect("all are listed")]
    }

    pub(super) fn make(self, ranks: usize, microbatches: usize) -> Result<Schedule> {
        let chunks = match self {
            Self::Interleaved { chunks } => chunks,
            Self::ZbV => 2,
            _ => 1,
        };
        check_size(ranks.saturating_mul(chunks), microbatches)?;
        let actions = (0..ranks).map(|rank| {
            let mut lane = Lane { rank, ranks, microbatches, next: HashMap::new(), actions: Vec::new() };
            match self {
                Self::GPipe => lane.one_f_one_b(microbatches),
                Self::OneFOneB => lane.one_f_one_b(ranks - 1 - rank),
                Self::Interleaved { chunks: 1 } => lane.one_f_one_b(ranks - 1 - rank),
                Self::Interleaved { chunks } => lane.interleaved(chunks),
                Self::ZbH1 => lane.zb_h1(),
                Self::ZbV => lane.zb_v(),
                Self::ForwardOnly => lane.repeat(microbatches, &[(rank, Forward)]),
            }
            lane.actions
        });
        Ok(Schedule { recipe: Some(self), ..Schedule::custom(actions.collect())? })
    }
}

pub(super) fn check_size(stages: usize, microbatches: usize) -> Result<()> {
    ensure!(stages > 0 && microbatches > 0, Argument, "a schedule needs at least one stage and one microbatch");
    let fits = stages <= MAX_STAGES && stages.saturating_mul(microbatches) <= MAX_SIZE;
    ensure!(fits, Argument, "{stages} stages with {microbatches} microbatches are more than a schedule can hold");
    Ok(())
}

/// The forward passes of some stages, in the order in which their inputs can arrive.
pub(super) fn wavefront(stages: &[usize], microbatches: usize) -> Vec<Action> {
    let passes = |&stage| (0..microbatches).map(move |microbatch| Action::new(stage, Forward, microbatch));
    let mut actions: Vec<_> = stages.iter().flat_map(passes).collect();
    actions.sort_by_key(|action| action.stage + action.microbatch);
    actions
}

/// One rank's actions in the making. Each stage takes the microbatches in order.
struct Lane {
    rank: usize,
    ranks: usize,
    microbatches: usize,
    next: HashMap<(usize, Work), usize>,
    actions: Vec<Action>,
}

impl Lane {
    fn repeat(&mut self, times: usize, pattern: &[(usize, Work)]) {
        for &(stage, work) in std::iter::repeat_n(pattern, times).flatten() {
            let microbatch = self.next.entry((stage, work)).or_default();
            if *microbatch < self.microbatches {
                self.actions.push(Action::new(stage, work, *microbatch));
                *microbatch += 1;
            }
        }
    }

    fn one_f_one_b(&mut self, warm_up: usize) {
        let stage = self.rank;
        self.repeat(warm_up, &[(stage, Forward)]);
        self.repeat(self.microbatches, &[(stage, Forward), (stage, Backward)]);
    }

    /// Microbatches go through a rank's chunks in groups of `ranks`: up the chunks forward, and down them backward.
    fn interleaved(&mut self, chunks: usize) {
        let (rank, ranks) = (self.rank, self.ranks);
        let warm_up = 2 * (ranks - 1 - rank) + (chunks - 1) * ranks;
        let chunk = |turn: usize| turn / ranks % chunks;
        for turn in 0..warm_up + self.microbatches.next_multiple_of(ranks) * chunks {
            self.repeat(1, &[(rank + ranks * chunk(turn), Forward)]);
            if let Some(turn) = turn.checked_sub(warm_up) {
                self.repeat(1, &[(rank + ranks * (chunks - 1 - chunk(turn)), Backward)]);
            }
        }
    }

    /// Rank `r` has `r` microbatches of room that 1F1B does not use, so its weight halves lag by that many.
    fn zb_h1(&mut self) {
        let [f, i, w] = [Forward, InputGrad, WeightGrad].map(|work| (self.rank, work));
        self.repeat(self.ranks - 1 - self.rank, &[f]);
        self.repeat(self.rank, &[f, i]);
        self.repeat(self.microbatches, &[f, i, w]);
    }

    fn zb_v(&mut self) {
        let (above, rest) = (self.rank, self.ranks - self.rank);
        let halves = |stage| [Forward, InputGrad, WeightGrad].map(|work| (stage, work));
        let ([down_f, down_i, down_w], [up_f, up_i, up_w]) = (halves(above), halves(2 * self.ranks - 1 - above));
        // Until the first microbatch is back from the bottom of the V, then from its end, then through backward.
        self.repeat(2 * rest - 1, &[down_f]);
        self.repeat(above, &[up_f, down_f]);
        self.repeat(rest, &[up_f, up_i, up_w]);
        let steady = self.microbatches.max(2 * self.ranks - 1) - self.ranks;
        self.repeat(steady, &[down_f, down_i, down_w, up_f, up_i, up_w]);
        // What other ranks wait for goes first.
        self.repeat(above, &[down_i, up_i]);
        self.repeat(rest, &[down_i, down_w]);
        self.repeat(above, &[up_w, down_w]);
    }
}

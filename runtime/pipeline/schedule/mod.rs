//! A schedule is data: a list of actions for each rank.

mod action;
mod draw;
mod recipes;
mod simulate;
mod validate;

use std::fmt;

pub use action::{Action, Work};
use recipes::Recipe;
pub use simulate::{Costs, Simulation};

use crate::{Error, Result, bail};

/// The actions of each rank, in order. Every schedule that exists has been validated.
///
/// As text, it is a line of [actions](Action) for each rank:
///
/// ```
/// use opforge::pipeline::Schedule;
///
/// let own: Schedule = "0F0 0F1 0B0 0B1 \n 1F0 1B0 1F1 1B1".parse()?;
/// assert_eq!(own.to_string(), Schedule::one_f_one_b(2, 2)?.to_string());
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Schedule {
    actions: Vec<Vec<Action>>,
    /// The rank of each stage.
    placement: Vec<usize>,
    microbatches: usize,
    /// What makes it for another number of microbatches.
    recipe: Option<Recipe>,
}

impl Schedule {
    /// What [`Schedule::named`] knows.
    pub const NAMES: &[&str] = &["gpipe", "1f1b", "interleaved", "zb-h1", "zb-v", "forward-only"];

    /// Every forward pass, then every backward pass. Each rank holds all the microbatches.
    pub fn gpipe(ranks: usize, microbatches: usize) -> Result<Self> {
        Recipe::GPipe.make(ranks, microbatches)
    }

    /// One forward, one backward. It is as fast as GPipe, but rank `r` holds at most `ranks - r` microbatches.
    pub fn one_f_one_b(ranks: usize, microbatches: usize) -> Result<Self> {
        Recipe::OneFOneB.make(ranks, microbatches)
    }

    /// 1F1B over `ranks * chunks` stages that are dealt to the ranks in turn, which divides idle time by `chunks`.
    pub fn interleaved(ranks: usize, microbatches: usize, chunks: usize) -> Result<Self> {
        Recipe::Interleaved { chunks }.make(ranks, microbatches)
    }

    /// 1F1B with the weights' gradients put off to fill idle time. No rank holds more than 1F1B's first does.
    pub fn zb_h1(ranks: usize, microbatches: usize) -> Result<Self> {
        Recipe::ZbH1.make(ranks, microbatches)
    }

    /// Two stages to a rank, down the ranks and back up. No rank idles if `F`, `I` and `W` take equally long and there
    /// are at least `2 * ranks - 1` microbatches.
    pub fn zb_v(ranks: usize, microbatches: usize) -> Result<Self> {
        Recipe::ZbV.make(ranks, microbatches)
    }

    /// No backward passes. [`Rank::evaluate`](super::Rank::evaluate) also works under any other schedule.
    pub fn forward_only(ranks: usize, microbatches: usize) -> Result<Self> {
        Recipe::ForwardOnly.make(ranks, microbatches)
    }

    /// The schedule with one of the [`Schedule::NAMES`]. `interleaved` has two chunks.
    pub fn named(name: &str, ranks: usize, microbatches: usize) -> Result<Self> {
        match Recipe::ALL.iter().find(|recipe| recipe.name() == name) {
            Some(recipe) => recipe.make(ranks, microbatches),
            None => bail!(Argument, "there is no schedule `{name}`; choose from {}", Self::NAMES.join(", ")),
        }
    }

    /// A schedule of your own, from the actions of each rank.
    ///
    /// # Errors
    /// If an action is missing or repeated, a stage is on two ranks, or ranks would wait for each other for ever.
    pub fn custom(actions: Vec<Vec<Action>>) -> Result<Self> {
        validate::schedule(actions).map_err(|error| error.context("invalid schedule"))
    }

    /// One of the [`Schedule::NAMES`], or `custom`.
    pub fn name(&self) -> &str {
        self.recipe.map_or("custom", Recipe::name)
    }

    /// The number of threads or processes that run it.
    pub fn ranks(&self) -> usize {
        self.actions.len()
    }

    /// The number of parts into which the model is cut.
    pub fn stages(&self) -> usize {
        self.placement.len()
    }

    /// The number of microbatches in a run.
    pub fn microbatches(&self) -> usize {
        self.microbatches
    }

    /// The stages that a rank runs, in order.
    pub fn stages_of(&self, rank: usize) -> Vec<usize> {
        (0..self.stages()).filter(|&stage| self.placement[stage] == rank).collect()
    }

    /// What a rank does, which is nothing if there is no such rank.
    pub fn actions(&self, rank: usize) -> &[Action] {
        self.actions.get(rank).map_or(&[], Vec::as_slice)
    }

    pub(super) fn rank_of(&self, stage: usize) -> usize {
        self.placement[stage]
    }

    pub(super) fn has_backward(&self) -> bool {
        self.actions[0].iter().any(|action| action.work != Work::Forward)
    }

    pub(super) fn is_custom(&self) -> bool {
        self.recipe.is_none()
    }

    /// The same kind of schedule, for this many microbatches.
    pub(super) fn resized(&self, microbatches: usize) -> Result<Self> {
        match self.recipe {
            Some(recipe) => recipe.make(self.ranks(), microbatches),
            None => bail!(Argument, "the schedule is for {} microbatches, not {microbatches}", self.microbatches),
        }
    }

    /// Forward passes alone, with the stages where they are.
    pub(super) fn for_evaluation(&self, microbatches: usize) -> Result<Self> {
        recipes::check_size(self.stages(), microbatches)?;
        let actions = (0..self.ranks()).map(|rank| recipes::wavefront(&self.stages_of(rank), microbatches));
        Self::custom(actions.collect())
    }

    /// Tells schedules apart, in words that suit an error about ranks that disagree.
    pub(super) fn summary(&self) -> String {
        let (name, stages, microbatches) = (self.name(), self.stages(), self.microbatches);
        let hash = crate::world::message::fingerprint(&self.actions) as u32;
        format!("{name} ({stages} stages, {microbatches} microbatches, fingerprint {hash:08x})")
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |actions: &Vec<Action>| actions.iter().map(Action::to_string).collect::<Vec<_>>().join(" ");
        self.actions.iter().try_for_each(|actions| writeln!(f, "{}", line(actions)))
    }
}

/// Blank lines, and comments from `#` on, are skipped.
impl std::str::FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lines = text.lines().filter_map(|line| line.split('#').next()).filter(|line| !line.trim().is_empty());
        Self::custom(lines.map(|line| line.split_whitespace().map(str::parse).collect()).collect::<Result<_>>()?)
    }
}

//! Rejects a schedule that could not run to its end.

use std::collections::{BTreeMap, HashSet};

use super::Work::{Backward, Forward, InputGrad, WeightGrad};
use super::{Action, Costs, Schedule};
use crate::{Result, ensure};

pub(super) fn schedule(actions: Vec<Vec<Action>>) -> Result<Schedule> {
    ensure!(!actions.is_empty(), Argument, "it has no ranks");
    let (mut placement, mut present) = (BTreeMap::new(), HashSet::new());
    for (rank, actions) in actions.iter().enumerate() {
        ensure!(!actions.is_empty(), Argument, "rank {rank} has no actions");
        for &action in actions {
            let home = *placement.entry(action.stage).or_insert(rank);
            ensure!(home == rank, Argument, "{action} is on rank {rank}, but its stage is on rank {home}");
            ensure!(present.insert(action), Argument, "{action} is repeated");
        }
    }
    let last = |index: fn(&Action) -> usize| present.iter().map(index).max().unwrap_or(0);
    let (last_stage, last_microbatch) = (last(Action::stage), last(Action::microbatch));
    let has_backward = present.iter().any(|action| action.work != Forward);
    for stage in 0..=last_stage {
        for microbatch in 0..=last_microbatch {
            let [f, b, i, w] =
                [Forward, Backward, InputGrad, WeightGrad].map(|work| Action::new(stage, work, microbatch));
            let half = [i, w].into_iter().find(|half| present.contains(half));
            let needed: &[Action] = match half {
                Some(half) => {
                    ensure!(!present.contains(&b), Argument, "{half} repeats a part of {b}");
                    &[f, i, w]
                }
                None if has_backward => &[f, b],
                None => &[f],
            };
            for action in needed {
                ensure!(present.contains(action), Argument, "{action} is missing");
            }
        }
    }
    let placement = placement.into_values().collect();
    let schedule = Schedule { actions, placement, microbatches: last_microbatch + 1, recipe: None };
    // Sends never block, so whatever the simulator can finish, real ranks can.
    schedule.simulate(Costs::default())?;
    Ok(schedule)
}

//! What ranks hold, in bytes.

use opforge::memory::Ledger;
use opforge::pipeline::{Output, Pipeline, Rank, Schedule};
use opforge::recompute::Budget;
use opforge::{DType, Param, Result, Tensor, ops};

use crate::support::*;

on_both_transports!(
    p1_an_output_is_freed_once_sent,
    p2_an_output_is_kept_if_its_gradient_reads_it,
    p3_an_input_is_kept_only_if_a_gradient_reads_it,
    releasing_boundaries_saves_both_tensors_of_every_microbatch,
    a_rank_holds_as_many_microbatches_as_its_schedule_says,
    a_budget_covers_all_of_a_ranks_microbatches,
);

/// Runs microbatches, and returns the most bytes that were alive as a forward pass began, its inputs included.
fn most_held(
    rank: &mut Rank,
    w: &Weights,
    microbatches: usize,
    mut forward: impl FnMut(&Param, Tensor) -> Result<Tensor>,
) -> Result<usize> {
    let (ledger, last, mut most) = (Ledger::current(), rank.schedule().stages() - 1, 0);
    rank.accumulate(w, &vec![(); microbatches], |stage, mut inputs, ()| {
        let x = inputs.pop().map_or_else(|| Tensor::ones([2], DType::F64), Ok)?;
        most = most.max(ledger.activation_bytes());
        pass_on(forward(&w[&stage], x), stage == last)
    })?;
    Ok(most)
}

/// The size of each tensor in [`most_held`].
const UNIT: usize = 16;

fn p1_an_output_is_freed_once_sent(lab: &mut Lab) {
    lab.under(Schedule::gpipe(2, 5), |rank| {
        let (w, sends) = (weights(rank, &[&[1.0, 2.0], &[]]), rank.index() == 0);
        assert_eq!(most_held(rank, &w, 5, |w, x| if sends { 2.0 * w } else { Ok(x) })?, UNIT);
        assert_gradients(&w, &[&[2.0, 2.0], &[]]);
        Ok(())
    });
}

fn p2_an_output_is_kept_if_its_gradient_reads_it(lab: &mut Lab) {
    lab.under(Schedule::gpipe(2, 5), |rank| {
        let (w, sends) = (weights(rank, &[&[0.0, 2_f64.ln()], &[]]), rank.index() == 0);
        let held = most_held(rank, &w, 5, |w, x| if sends { ops::exp(w) } else { Ok(x) })?;
        assert!(!sends || held == UNIT + 4 * UNIT, "{held}");
        assert_gradients(&w, &[&[1.0, 2.0], &[]]);
        assert_eq!(Ledger::current().activation_bytes(), 0);
        Ok(())
    });
}

fn p3_an_input_is_kept_only_if_a_gradient_reads_it(lab: &mut Lab) {
    lab.under(Schedule::gpipe(3, 5), |rank| {
        for trainable in [true, false] {
            let (w, index) = (weights(rank, &[&[1.0, 2.0][..]; 3]), rank.index());
            w.get(&2).map(|param| param.set_trainable(trainable)).transpose()?;
            let held = most_held(rank, &w, 5, |w, x| if index == 2 { x * w } else { x + w })?;
            assert_eq!(held, if index == 2 && trainable { 5 * UNIT } else { UNIT });
        }
        Ok(())
    });
}

fn releasing_boundaries_saves_both_tensors_of_every_microbatch(lab: &mut Lab) {
    lab.under(Schedule::gpipe(3, 8), |rank| {
        let (w, is_middle, mut boundaries) = (weights(rank, &[&[1.0, 2.0][..]; 3]), rank.index() == 1, Vec::new());
        let released = most_held(rank, &w, 8, |w, x| x + w)?;
        // As an executor would that ran backward from its stages' inputs and outputs.
        let kept = most_held(rank, &w, 8, |w, x| {
            (&x + w).inspect(|y| boundaries.extend(is_middle.then(|| [x.clone(), y.clone()])))
        })?;
        assert!(!is_middle || [released, kept] == [UNIT, UNIT + 7 * 2 * UNIT], "{released}, {kept}");
        Ok(())
    });
}

fn a_rank_holds_as_many_microbatches_as_its_schedule_says(lab: &mut Lab) {
    for schedule in lab.schedules().into_iter().filter(|schedule| ["gpipe", "1f1b"].contains(&schedule.name())) {
        lab.run(Pipeline::new(schedule), |rank| {
            for microbatches in 1..=9 {
                // A product keeps its input, and nothing else.
                let held = most_held(rank, &weights(rank, &[&[1.0, 2.0][..]; 4]), microbatches, |w, x| x * w)?;
                let room = if rank.schedule().name() == "1f1b" { rank.schedule().ranks() - rank.index() } else { 9 };
                assert_eq!((held, Ledger::current().activation_bytes()), (microbatches.min(room) * UNIT, 0));
            }
            Ok(())
        });
    }
}

fn a_budget_covers_all_of_a_ranks_microbatches(lab: &mut Lab) {
    for schedule in lab.schedules() {
        lab.run(Pipeline::new(schedule), |rank| {
            let (last, index) = (rank.schedule().stages() - 1, rank.index());
            let run = |rank: &mut Rank| -> Result<_> {
                let w = weights(rank, &[&[0.5; 64][..]; 8]);
                let report = rank.accumulate(&w, &[1.0, 2.0, 3.0, 4.0, 5.0], |stage, mut inputs, &scale| {
                    let x = (inputs.pop().unwrap_or(scale.into()) * &w[&stage])?;
                    // The last op keeps its output, which another rank reads too.
                    let y = (0..30).try_fold(x, |x, _| ops::sin(x))?.tanh()?;
                    Ok(if stage == last { Output::loss(y.sum()?, 1.0) } else { y.into() })
                })?;
                Ok((report.peak_activation_bytes()[index], w.values().map(gradient).collect::<Vec<_>>()))
            };
            let (unlimited, expected) = run(rank)?;
            let (peak, gradients) = Budget::new(unlimited / 2).scope(|| run(rank))?;
            assert!(peak <= unlimited / 2 && gradients == expected, "{peak} of {unlimited} bytes");
            Ok(())
        });
    }
}

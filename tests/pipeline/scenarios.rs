//! Ways in which pipelines have given wrong gradients.

use std::collections::BTreeMap;

use opforge::autograd::observe_rules;
use opforge::optim::{Optimizer, Sgd};
use opforge::pipeline::{Output, Pipeline, Schedule};
use opforge::{Param, Tensor, recompute};

use crate::support::*;

on_both_transports!(
    p4_a_recompute_region_captures_a_received_tensor,
    p5_a_stage_returns_its_input_a_view_and_one_tensor_twice,
    p6_uneven_microbatches_are_weighted,
    p6_ignored_targets_do_not_count,
    p7_runs_add_up_or_extend_one_mean,
    p8_a_tied_weight_counts_once,
    p9_an_input_is_unused_in_some_microbatches,
    p10_masks_and_constants_cross_without_gradients,
    p11_shapes_change_at_will,
    p12_a_frozen_stage,
    p13_few_stages_and_microbatches,
    a_schedule_of_ones_own_may_reorder_microbatches,
    evaluation_gives_every_rank_the_loss_the_metrics_and_the_outputs,
);

fn p4_a_recompute_region_captures_a_received_tensor(lab: &mut Lab) {
    lab.in_stages(2, |rank| {
        let w = weights(rank, &[&[1.0, 2.0], &[3.0, 4.0]]);
        rank.accumulate(&w, &[(); 3], |stage, mut inputs, ()| match inputs.pop() {
            None => Ok((2.0 * &w[&stage])?.into()),
            Some(x) => sum_loss(recompute(|| &x * &x * &w[&stage])),
        })?;
        assert_gradients(&w, &[&[24.0, 64.0], &[4.0, 16.0]]);
        Ok(())
    });
}

fn p5_a_stage_returns_its_input_a_view_and_one_tensor_twice(lab: &mut Lab) {
    lab.in_stages(3, |rank| {
        let w = weights(rank, &[&[1.0, 2.0], &[], &[]]);
        rank.accumulate(&w, &[(); 2], |stage, inputs, ()| match &inputs[..] {
            [] => Ok(w[&stage].tensor().into()),
            [x] => {
                let doubled = (2.0 * x)?;
                Ok([x.clone(), x.slice(1..)?, doubled.clone(), doubled].into())
            }
            _ => sum_loss(Tensor::cat(&inputs)),
        })?;
        assert_gradients(&w, &[&[5.0, 6.0], &[], &[]]);
        Ok(())
    });
}

fn p6_uneven_microbatches_are_weighted(lab: &mut Lab) {
    lab.in_stages(2, |rank| {
        let w = weights(rank, &[&[1.0], &[]]);
        let batches = [tensor(&[1.0, 2.0, 3.0]), tensor(&[4.0, 5.0, 6.0]), tensor(&[7.0, 8.0])];
        let report = rank.accumulate(&w, &batches, |stage, inputs, x| match stage {
            0 => Ok((&w[&0] * x)?.into()),
            _ => Ok(Output::loss(inputs[0].mean()?, x.numel() as f64)),
        })?;
        assert_eq!([report.loss(), report.weight()], [4.5, 8.0]);
        assert_gradients(&w, &[&[4.5], &[]]);
        Ok(())
    });
}

fn p6_ignored_targets_do_not_count(lab: &mut Lab) {
    lab.in_stages(2, |rank| {
        let logits = |w: &Param, targets: &Tensor| w.tensor().expand([targets.numel(), 3]);
        let targets = Tensor::from_slice(&[-100_i64, -100, 0, -100, 1, 1], [6])?;
        let whole = Param::new(tensor(&[0.5, -1.0, 2.0]))?;
        let loss = logits(&whole, &targets)?.cross_entropy(&targets)?;
        loss.backward()?;

        let w = weights(rank, &[&[0.5, -1.0, 2.0], &[]]);
        let report = rank.accumulate(&w, &targets.chunk(3)?, |stage, inputs, targets| match stage {
            0 => Ok(logits(&w[&0], targets)?.into()),
            _ => {
                let counted = targets.to_vec::<i64>()?.iter().filter(|&&target| target >= 0).count();
                Ok(Output::loss(inputs[0].cross_entropy(targets)?, counted as f64))
            }
        })?;
        assert_close(&[report.loss()], &[loss.item()?]);
        assert_gradients(&w, &[&gradient(&whole).unwrap(), &[]]);
        Ok(())
    });
}

fn p7_runs_add_up_or_extend_one_mean(lab: &mut Lab) {
    lab.in_stages(2, |rank| {
        let w = weights(rank, &[&[1.0], &[]]);
        let forward = |stage, inputs: Vec<Tensor>, &(x, tokens): &(f64, f64)| match stage {
            0 => Ok((x * &w[&0])?.into()),
            _ => Ok(Output::loss(inputs[0].sum()?, tokens)),
        };
        rank.accumulate(&w, &[(1.0, 3.0); 3], forward)?;
        rank.accumulate(&w, &[(1.0, 5.0); 3], forward)?;
        assert_gradients(&w, &[&[2.0], &[]]);

        w.values().for_each(Param::zero_grad);
        let first = rank.accumulate(&w, &[(1.0, 1.0); 3], forward)?;
        let both = rank.extend(&first, &w, &[(9.0, 1.0)], forward)?;
        assert_eq!([both.loss(), both.weight()], [3.0, 4.0]);
        assert_gradients(&w, &[&[3.0], &[]]);
        Ok(())
    });
}

fn p8_a_tied_weight_counts_once(lab: &mut Lab) {
    for schedule in lab.schedules().into_iter().filter(|schedule| schedule.stages() == 2) {
        lab.run(Pipeline::new(schedule).tie("w"), |rank| {
            let (w, x) = (Param::new(tensor(&[3.0]))?, [tensor(&[2.0])]);
            let model = BTreeMap::from([("w", w.clone())]);
            let forward =
                |stage, inputs: Vec<Tensor>, x: &Tensor| pass_on(inputs.first().unwrap_or(x) * &w, stage == 1);
            let first = rank.accumulate(&model, &x, forward)?;
            assert_eq!((gradient(&w), rank.grad_norm(&model)?), (Some(vec![12.0]), 12.0));
            rank.extend(&first, &model, &x, forward)?;
            assert_eq!(gradient(&w), Some(vec![12.0]));
            rank.accumulate(&model, &x, forward)?;
            assert_eq!(rank.clip_grad_norm(&model, 6.0)?, 24.0);
            rank.step(&mut Optimizer::new(&model, Sgd::new(0.25))?)?;
            assert_eq!(w.tensor().item::<f64>()?, 1.5);
            Ok(())
        });
    }
}

fn p9_an_input_is_unused_in_some_microbatches(lab: &mut Lab) {
    lab.in_stages(2, |rank| {
        let w = weights(rank, &[&[1.0], &[]]);
        rank.accumulate(&w, &[false, true], |_, inputs, &uses_both| match &inputs[..] {
            // Doubled, so that the mean of the two is their sum.
            [a, b] => sum_loss(if uses_both { (a + b)? * 2.0 } else { a * 2.0 }),
            _ => Ok([(2.0 * &w[&0])?, (3.0 * &w[&0])?].into()),
        })?;
        assert_gradients(&w, &[&[7.0], &[]]);
        Ok(())
    });
}

fn p10_masks_and_constants_cross_without_gradients(lab: &mut Lab) {
    lab.in_stages(3, |rank| {
        let w = weights(rank, &[&[1.0, 2.0], &[], &[]]);
        rank.accumulate(&w, &[(); 4], |stage, inputs, ()| {
            assert!(stage == 0 || inputs.iter().map(Tensor::requires_grad).eq([true, false, false]));
            match stage {
                0 => Ok([w[&0].tensor(), Tensor::from_slice(&[0_i64, 1], [2])?, tensor(&[5.0, 7.0])].into()),
                1 => Ok(inputs.into()),
                _ => sum_loss((&inputs[0] * &inputs[2])?.masked_fill(inputs[1].eq(0)?, 0.0)),
            }
        })?;
        assert_gradients(&w, &[&[0.0, 7.0], &[], &[]]);
        Ok(())
    });
}

fn p11_shapes_change_at_will(lab: &mut Lab) {
    lab.in_stages(2, |rank| {
        let w = weights(rank, &[&[2.0], &[3.0]]);
        for (lengths, mean) in [(&[1, 5][..], 3.0), (&[0, 20, 7], 9.0), (&[300_000], 3e5)] {
            let batches: Vec<_> = lengths.iter().map(|&length| tensor(&vec![1.0; length])).collect();
            rank.accumulate(&w, &batches, product(rank, &w))?;
            assert_gradients(&w, &[&[3.0 * mean], &[2.0 * mean]]);
            w.values().for_each(Param::zero_grad);
        }
        Ok(())
    });
}

fn p12_a_frozen_stage(lab: &mut Lab) {
    lab.in_stages(3, |rank| {
        for frozen in 0..3 {
            let w = weights(rank, &[&[2.0], &[3.0], &[4.0]]);
            w.get(&frozen).map(|param| param.set_trainable(false)).transpose()?;
            let (report, rules) = observe_rules(|| rank.accumulate(&w, &[tensor(&[1.0])], product(rank, &w)));
            let mut expected: [&[f64]; 3] = [&[12.0], &[8.0], &[6.0]];
            expected[frozen] = &[];
            assert_eq!(report?.loss(), 24.0);
            assert_gradients(&w, &expected);
            assert_eq!(rules.is_empty(), frozen == 0 && rank.index() == 0);
        }
        Ok(())
    });
}

fn p13_few_stages_and_microbatches(lab: &mut Lab) {
    for schedule in lab.schedules() {
        lab.run(Pipeline::new(schedule), |rank| {
            for microbatches in [1, 2] {
                let w = weights(rank, &[&[2.0][..]; 8]);
                rank.accumulate(&w, &vec![tensor(&[1.0]); microbatches], product(rank, &w))?;
                assert_gradients(&w, &[&[2_f64.powi(rank.schedule().stages() as i32 - 1)][..]; 8]);
            }
            Ok(())
        });
    }
}

fn a_schedule_of_ones_own_may_reorder_microbatches(lab: &mut Lab) {
    lab.under("0F0 0F1 2F1 2I1 2F0 2B0 0B0 2W1 0B1 \n 1F1 1F0 1I0 1B1 1W0".parse(), |rank| {
        let w = weights(rank, &[&[2.0], &[3.0], &[4.0]]);
        rank.accumulate(&w, &[tensor(&[1.0]), tensor(&[2.0, 3.0])], product(rank, &w))?;
        assert_gradients(&w, &[&[36.0], &[24.0], &[18.0]]);
        Ok(())
    });
}

fn evaluation_gives_every_rank_the_loss_the_metrics_and_the_outputs(lab: &mut Lab) {
    for schedule in [Schedule::forward_only(4, 1), Schedule::zb_v(2, 1)] {
        lab.under(schedule, |rank| {
            let w = weights(rank, &[&[2.0][..]; 4]);
            let scaled = |stage, inputs: Vec<Tensor>, x: &Tensor| inputs.first().unwrap_or(x) * &w[&stage];
            let batches = [tensor(&[1.0]), tensor(&[2.0, 2.0, 2.0])];
            let report = rank.evaluate(&batches, |stage, inputs, x| match scaled(stage, inputs, x)? {
                y if stage == 3 => Ok(Output::loss(y.mean()?, x.numel() as f64).metric("size", x.numel() as f64)),
                y => Ok(y.into()),
            })?;
            assert_eq!((report.loss(), report.metric("size"), report.metric("other")), (28.0, Some(2.5), None));

            let report = rank.evaluate(&batches, |stage, inputs, x| Ok(scaled(stage, inputs, x)?.into()))?;
            let last = &report.outputs()[1][0];
            assert_eq!((last.to_vec::<f64>()?, last.requires_grad()), (vec![32.0; 3], false));
            Ok(())
        });
    }
}

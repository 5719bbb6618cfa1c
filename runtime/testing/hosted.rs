//! Runs an op as another framework would: with no graph of ours, and only the tensors that retention names.

use super::run::{inputs, map_tensors, outputs};
use crate::autograd::Backward;
use crate::dynamic::{Op, Value};
use crate::error::catching_panics;
use crate::host::Call;
use crate::op::def::OpDef;
use crate::random::Stream;
use crate::{Device, ErrorKind, Result, Tensor, ensure, ops};

fn tensors(values: &[Value]) -> Vec<Tensor> {
    values.iter().flat_map(Value::items).filter_map(Value::tensor).cloned().collect()
}

fn on_meta(op: &'static OpDef, args: &[Value]) -> Result<Vec<Tensor>> {
    let hollow = map_tensors(args, |_, tensor| tensor.to_device(Device::Meta))?;
    catching_panics(ErrorKind::Other, || Device::Meta.scope(|| outputs(op, &hollow)))
}

/// An op need not run on the meta device, since its shapes may depend on values. But it must not give wrong ones.
pub(super) fn check_shapes(op: &'static OpDef, args: &[Value], expected: &[Tensor]) -> Result<()> {
    let Ok(found) = on_meta(op, args) else { return Ok(()) };
    let agree = found.iter().map(Tensor::meta).eq(expected.iter().map(Tensor::meta));
    ensure!(agree, Shape, "on meta the results are {found:?}, not {expected:?}");
    Ok(())
}

/// Pairs of a gradient as a host gets it, and as our graph does. Each input is trainable alone, and then all are.
pub(super) fn gradients(op: &'static OpDef, args: &[Value]) -> Result<Vec<(Tensor, Tensor)>> {
    if tensors(args).iter().any(|tensor| tensor.view().is_number) {
        return Ok(Vec::new());
    }
    let (inputs, mut pairs) = (inputs(op, args), Vec::new());
    let alone = inputs.iter().map(|input| vec![input]).filter(|_| inputs.len() > 1);
    for trainable in alone.chain([inputs.iter().collect()]) {
        let mut tracked = args.to_vec();
        for input in &trainable {
            input.replace(&mut tracked, input.of(args).clone().requiring_grad()?);
        }
        let places: Vec<_> = (0..).zip(tensors(&tracked)).filter(|(_, it)| it.requires_grad()).map(|it| it.0).collect();
        let (call, results) = Stream::new(1).scope(|| Call::forward(Op(op), args.to_vec(), &[]))?;
        let (retention, all, ours) =
            (call.retention(&places), [tensors(args), tensors(&results)].concat(), outputs(op, &tracked)?);
        if retention.differentiable.is_empty() {
            continue;
        }
        let (mut given, mut backward) =
            (retention.kept.iter().map(|&at| all[at].clone()).collect::<Vec<_>>(), Backward::new());
        for result in retention.differentiable.iter().map(|&at| &ours[at]) {
            let seed = ops::randn(result.shape(), result.dtype())?;
            backward = backward.seeded(result, &seed);
            given.push(seed);
        }
        let found = call.gradient(&retention.wanted, &retention.differentiable).run(given)?;
        for (found, expected) in found.into_iter().zip(backward.gradients(trainable.iter().map(|it| it.of(&tracked)))?)
        {
            pairs.push((found.clone(), expected.map_or_else(|| found.zeros_like(), Ok)?));
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::cases;

    #[test]
    fn only_standard_ops_that_look_at_values_need_them_for_their_shapes() {
        let mut refused = Vec::new();
        for Op(op) in ops::OPS.iter() {
            if let Some(error) = cases::of(op).unwrap().iter().find_map(|args| on_meta(op, args).err()) {
                assert!(error.to_string().contains("on meta there are only shapes"), "{error}");
                refused.push(op.name);
            }
        }
        assert_eq!(refused, ["multinomial", "nonzero", "masked_select", "bincount", "one_hot"]);
    }
}

//! Where the sizes of a call's results come from, so that a compiler can keep them symbolic.

use opforge_kernels::layout::Dims;

use super::call::{Call, with_placeholders};
use crate::op::def::{Body, Placement, Slot};
use crate::op::{Context, Frame, NamedSpace, Space, prepare};
use crate::{Device, Meta, Result};

/// What one size of a result is, in every call that succeeds and has ones and zeros in the same places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SizeOrigin {
    /// One.
    One,
    /// The size of an input's dimension.
    Input {
        /// The input's.
        place: usize,
        /// Its dimension.
        dim: usize,
    },
}

impl Call {
    /// For each result, the origin of each size. It is `None` unless the op is a formula that only passes sizes on.
    #[doc(hidden)]
    pub fn size_origins(&self) -> Result<Option<Vec<Vec<SizeOrigin>>>> {
        let (facts, op) = (&self.0, self.0.op);
        if op.outputs.iter().any(|output| output.optional) {
            return Ok(None);
        }
        let mut args = with_placeholders(&facts.args)?;
        let context = Context::new(op, facts.site, prepare(op, &mut args)?.0, Device::Meta);
        let spans: Vec<Vec<Dims>> = match &op.body {
            Body::Formula { reduce, .. } => {
                let space = Space::new(op, reduce.as_ref(), &args)?;
                facts.tensors().map(|(slot, meta)| spans_in_rows(&space, op.placement(slot), meta)).collect()
            }
            Body::Regions { axes, .. } => {
                let space = axes.solve(&context, &Frame::forward(&mut args))?;
                facts.tensors().map(|(slot, meta)| spans_in_axes(&space, slot, meta)).collect()
            }
            _ => return Ok(None),
        };
        let (inputs, results) = spans.split_at(facts.input_count());
        let origin = |span: &Dims| match span.is_empty() {
            true => Some(SizeOrigin::One),
            false => inputs.iter().enumerate().find_map(|(place, input)| {
                Some(SizeOrigin::Input { place, dim: input.iter().position(|own| own == span)? })
            }),
        };
        Ok(results.iter().map(|result| result.iter().map(origin).collect()).collect())
    }
}

/// For each dimension of a tensor, the dimensions of the space that it runs along.
fn spans_in_rows(space: &Space, placement: Placement, meta: &Meta) -> Vec<Dims> {
    let own: Dims = (0..meta.ndim()).collect();
    let aligned = space.align(placement, meta.shape(), &own, usize::MAX);
    own.iter().map(|dim| aligned.iter().position(|it| it == dim).into_iter().collect()).collect()
}

fn spans_in_axes(space: &NamedSpace, slot: Slot, meta: &Meta) -> Vec<Dims> {
    let mut spans = vec![Dims::new(); meta.ndim()];
    for factor in space.factors(slot, meta.shape()).iter().filter(|factor| factor.size == space.shape[factor.dim]) {
        spans[factor.own].push(factor.dim);
    }
    spans
}

//! The shape over which a formula runs, and how each of its tensors lines up with it.

use opforge_kernels::layout::{Dims, broadcast_shapes, checked_numel, dims};
use smallvec::smallvec;

use super::Value;
use super::def::{DimSource, Keepdim, OpDef, Placement, Reduce, ReduceDims, Slot};
use crate::tensor::axis;
use crate::{Result, bail, ensure};

pub(crate) struct Space {
    pub(crate) shape: Dims,
    /// A bit for each dimension that makes up a row.
    pub(crate) reduced: Option<u64>,
    keepdim: bool,
}

impl Space {
    /// Needs only the shapes of `args`.
    #[inline]
    pub(crate) fn new(op: &OpDef, reduce: Option<&Reduce>, args: &[Value]) -> Result<Self> {
        let mut shapes = args.iter().filter_map(Value::shape).filter(|shape| !shape.is_empty());
        let first = shapes.next().unwrap_or_default();
        if reduce.is_none() && shapes.all(|shape| shape.iter().eq(first)) {
            return Ok(Self { shape: dims(first), reduced: None, keepdim: false });
        }
        Self::lined_up(op, reduce, args)
    }

    fn lined_up(op: &OpDef, reduce: Option<&Reduce>, args: &[Value]) -> Result<Self> {
        let tensors = || {
            args.iter()
                .enumerate()
                .filter_map(|(arg, value)| Some((op.args[arg].name, op.placement(Slot::Arg(arg)), value.shape()?)))
        };
        let mut shape = Dims::new();
        for (name, _, own) in tensors().filter(|(_, placement, _)| *placement == Placement::Element) {
            if shape.is_empty() {
                shape = dims(own);
            } else if !own.is_empty() && !shape.iter().eq(own) {
                let Some(wider) = broadcast_shapes(&shape, own) else {
                    bail!(Shape, "{name} has shape {own:?}, which does not broadcast with {shape:?}")
                };
                checked_numel(&wider)?;
                shape = wider;
            }
        }
        let Some(reduce) = reduce else { return Ok(Self { shape, reduced: None, keepdim: false }) };
        let keepdim = match reduce.keepdim {
            Keepdim::Fixed(keepdim) => keepdim,
            Keepdim::Arg(arg) => matches!(args[arg], Value::Bool(true)),
        };
        let space = Self { reduced: Some(reduced_dims(op, reduce, args, &shape)?), shape, keepdim };
        ensure!(
            !reduce.nonempty || space.count() > 0,
            Shape,
            "cannot reduce an empty dimension of shape {:?}",
            space.shape
        );
        // A 0-d tensor cannot be meant for the wrong axis, so it may stand for every row or column.
        for (name, placement, own) in
            tensors().filter(|(_, placement, own)| *placement != Placement::Element && !own.is_empty())
        {
            let expected: Dims = space.dims_of(placement).map(|dim| space.shape[dim]).collect();
            ensure!(
                expected[..] == *own,
                Shape,
                "{name} must have shape {expected:?} to go with {:?}, not {own:?}",
                space.shape
            );
        }
        Ok(space)
    }

    pub(crate) fn is_reduced(&self, dim: usize) -> bool {
        self.reduced.is_some_and(|reduced| reduced >> dim & 1 == 1)
    }

    /// The length of a row.
    pub(crate) fn count(&self) -> usize {
        self.dims_of(Placement::Column).map(|dim| self.shape[dim]).product()
    }

    /// The dimensions along which a tensor so placed can vary.
    pub(crate) fn dims_of(&self, placement: Placement) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.shape.len()).filter(move |&dim| match placement {
            Placement::Element => true,
            Placement::Row => !self.is_reduced(dim),
            Placement::Column => self.is_reduced(dim),
        })
    }

    /// The shape of the space, with ones where a tensor so placed cannot vary.
    pub(crate) fn extent(&self, placement: Placement) -> Dims {
        let mut shape: Dims = smallvec![1; self.shape.len()];
        self.dims_of(placement).for_each(|dim| shape[dim] = self.shape[dim]);
        shape
    }

    pub(crate) fn output_shape(&self, placement: Placement) -> Dims {
        match placement {
            Placement::Element => dims(&self.shape),
            _ if self.keepdim => self.extent(placement),
            _ => self.dims_of(placement).map(|dim| self.shape[dim]).collect(),
        }
    }

    /// Spreads a value for each dimension of a tensor over those of the space, with `absent` where it is broadcast.
    #[inline(always)]
    pub(crate) fn align(&self, placement: Placement, shape: &[usize], values: &[usize], absent: usize) -> Dims {
        if shape.iter().eq(&self.shape) { dims(values) } else { self.spread(placement, shape, values, absent) }
    }

    fn spread(&self, placement: Placement, shape: &[usize], values: &[usize], absent: usize) -> Dims {
        // With keepdim, a per-row output already has every dimension.
        let placement = if shape.len() == self.shape.len() { Placement::Element } else { placement };
        let mut aligned: Dims = smallvec![absent; self.shape.len()];
        for (dim, (&size, &value)) in self.dims_of(placement).rev().zip(shape.iter().zip(values).rev()) {
            if size == self.shape[dim] {
                aligned[dim] = value;
            }
        }
        aligned
    }
}

fn reduced_dims(op: &OpDef, reduce: &Reduce, args: &[Value], shape: &[usize]) -> Result<u64> {
    let all = u64::MAX.checked_shr(64 - shape.len() as u32).unwrap_or(0);
    let (name, listed, are_sizes) = match reduce.source {
        DimSource::Literal(dims) => ("reduce", dims, false),
        DimSource::Arg(arg) => match &args[arg] {
            Value::Int(dim) => (op.args[arg].name, std::slice::from_ref(dim), false),
            Value::Ints(dims) => (op.args[arg].name, &dims[..], true),
            _ => return Ok(all),
        },
    };
    if let ReduceDims::Last = reduce.dims {
        let count = if are_sizes { listed.len() as i64 } else { listed[0] };
        let first =
            usize::try_from(count).ok().filter(|&count| count > 0).and_then(|count| shape.len().checked_sub(count));
        let matches = |&first: &usize| {
            !are_sizes || shape[first..].iter().zip(listed).all(|(&size, &given)| size as i64 == given)
        };
        let Some(first) = first.filter(matches) else {
            bail!(Shape, "{name} is {listed:?}, which does not describe the last dimensions of shape {shape:?}")
        };
        return Ok(all >> first << first);
    }
    let mut dims = 0_u64;
    for &dim in listed {
        let bit = 1 << axis(dim, shape)?;
        ensure!(dims & bit == 0, Argument, "{name} names dim {dim} more than once");
        dims |= bit;
    }
    Ok(match reduce.dims {
        ReduceDims::Over if !listed.is_empty() => all & dims,
        _ => all & !dims,
    })
}

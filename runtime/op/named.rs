//! The sizes of a formula's named axes in one call, and how each of its tensors lines up with them.

use std::ops::Range;

use opforge_kernels::layout::{Dims, MAX_DIMS, broadcast_shapes, checked_numel};
use smallvec::{SmallVec, smallvec};

use super::def::{AxisBits, NamedAxes, Pattern, Slot};
use super::{Context, Frame, Value};
use crate::{Result, bail, ensure};

const REST: &str = "..";

pub(crate) struct NamedSpace<'a> {
    axes: &'a NamedAxes,
    /// A dimension for each axis in turn, and any number for `..`.
    pub(crate) shape: Dims,
    /// For each axis, a bit for each of its dimensions.
    pub(crate) dims: SmallVec<[u64; 8]>,
}

/// One of the dimensions into which a tensor's are split.
pub(crate) struct Factor {
    /// The tensor's own that it is part of.
    pub(crate) own: usize,
    /// That of the space.
    pub(crate) dim: usize,
    /// One where the tensor is broadcast.
    pub(crate) size: usize,
}

/// An argument that is there.
#[derive(Clone, Copy)]
struct Given<'a> {
    name: &'static str,
    pattern: Pattern,
    shape: &'a [usize],
}

impl NamedAxes {
    pub(crate) fn rest(&self) -> Option<usize> {
        self.axes.iter().position(|axis| axis.name == REST)
    }

    /// The dimensions of a tensor of this rank that one item of its pattern stands for.
    fn dims_of_item(&self, pattern: Pattern, item: usize, rank: usize) -> Range<usize> {
        match pattern.iter().position(|factors| Some(factors[0]) == self.rest()) {
            Some(rest) if item >= rest => {
                let end = rank + item + 1 - pattern.len();
                if item == rest { rest..end } else { end - 1..end }
            }
            _ => item..item + 1,
        }
    }

    fn spell_item(&self, factors: &[usize]) -> String {
        let names = factors.iter().map(|&axis| self.axes[axis].name).collect::<Vec<_>>().join(" ");
        if factors.len() > 1 { format!("({names})") } else { names }
    }

    /// Fails if its rank does not fit its pattern.
    fn given<'a>(&self, context: &Context, frame: &'a Frame, arg: usize) -> Result<Option<Given<'a>>> {
        let (name, pattern) = (context.op.args[arg].name, self.args[arg]);
        let Some(shape) = frame.args[arg].shape() else { return Ok(None) };
        let has_rest = pattern.iter().any(|factors| Some(factors[0]) == self.rest());
        let (least, bound) = (pattern.len() - usize::from(has_rest), if has_rest { "at least " } else { "" });
        ensure!(
            shape.len() == least || has_rest && shape.len() > least,
            Shape,
            "{name} has shape {shape:?}, but its axes `{}` need {bound}{least} dimension{}",
            pattern.iter().map(|factors| self.spell_item(factors)).collect::<Vec<_>>().join(" "),
            if least == 1 { "" } else { "s" }
        );
        Ok(Some(Given { name, pattern, shape }))
    }

    fn all_given<'a>(&self, context: &Context, frame: &'a Frame) -> Result<SmallVec<[Given<'a>; 4]>> {
        (0..frame.args.len()).filter_map(|arg| self.given(context, frame, arg).transpose()).collect()
    }

    /// The dimensions that `..` stands for.
    fn rest_shape(&self, given: &[Given]) -> Result<Dims> {
        let (mut shape, mut names) = (Dims::new(), Vec::new());
        for &Given { name, pattern, shape: own } in given {
            let Some(item) = pattern.iter().position(|factors| Some(factors[0]) == self.rest()) else { continue };
            let own = &own[self.dims_of_item(pattern, item, own.len())];
            let Some(wider) = broadcast_shapes(&shape, own) else {
                bail!(
                    Shape,
                    "`..` is {own:?} in {name}, which does not broadcast with {shape:?} in {}",
                    names.join(" and ")
                )
            };
            shape = wider;
            names.push(name);
        }
        checked_numel(&shape)?;
        Ok(shape)
    }

    /// The size of an axis. It needs only the shapes of the frame's arguments.
    pub(crate) fn count(&self, context: &Context, frame: &Frame, axis: usize) -> Result<usize> {
        if let Some(&Some(known)) = frame.counts.borrow().get(axis) {
            return Ok(known);
        }
        let count = match self.axes[axis].source {
            Some((arg, item)) => self.count_in(context, frame, axis, (arg, item))?,
            None if let Some(ruled) = self.by_rule(context, frame, axis)? => ruled,
            None => self.rest_shape(&self.all_given(context, frame)?)?.iter().product(),
        };
        let mut counts = frame.counts.borrow_mut();
        counts.resize(self.axes.len(), None);
        counts[axis] = Some(count);
        Ok(count)
    }

    fn count_in(&self, context: &Context, frame: &Frame, axis: usize, (arg, item): (usize, usize)) -> Result<usize> {
        let Given { name, pattern, shape } = self.given(context, frame, arg)?.expect("a required tensor is there");
        let size = shape[self.dims_of_item(pattern, item, shape.len()).start];
        let others: SmallVec<[usize; 4]> = pattern[item].iter().copied().filter(|&other| other != axis).collect();
        match self.product(context, frame, &others)? {
            0 if size == 0 => Ok(1),
            divisor if divisor > 0 && size.is_multiple_of(divisor) => Ok(size / divisor),
            _ => bail!(
                Shape,
                "`{}` is {size} in {name}, which does not split for `{}`, since {}",
                self.spell_item(pattern[item]),
                self.axes[axis].name,
                self.account_for(context, frame, &others)?
            ),
        }
    }

    fn by_rule(&self, context: &Context, frame: &Frame, axis: usize) -> Result<Option<usize>> {
        let (name, Some(rule)) = (self.axes[axis].name, self.axes[axis].rule) else { return Ok(None) };
        match rule(context, frame).map_err(|error| error.context(format_args!("sizing the axis `{name}`")))? {
            Value::Int(size) if let Ok(size) = usize::try_from(size) => Ok(Some(size)),
            other => bail!(Shape, "the axis `{name}` would have the size {other:?}, which is negative"),
        }
    }

    fn product(&self, context: &Context, frame: &Frame, axes: &[usize]) -> Result<usize> {
        axes.iter().try_fold(1_usize, |all, &axis| Ok(all.saturating_mul(self.count(context, frame, axis)?)))
    }

    /// "`p` is 2 by its rule and `f` is 3 in cos"
    fn account_for(&self, context: &Context, frame: &Frame, axes: &[usize]) -> Result<String> {
        let one = |&axis: &usize| {
            let origin = self.axes[axis]
                .source
                .map_or("by its rule".to_owned(), |(arg, _)| format!("in {}", context.op.args[arg].name));
            Ok(format!("`{}` is {} {origin}", self.axes[axis].name, self.count(context, frame, axis)?))
        };
        Ok(axes.iter().map(one).collect::<Result<Vec<_>>>()?.join(" and "))
    }

    /// Finds every size, and checks that the tensors and the rules agree with them.
    pub(crate) fn solve(&self, context: &Context, frame: &Frame) -> Result<NamedSpace<'_>> {
        let (given, mut space) =
            (self.all_given(context, frame)?, NamedSpace { axes: self, shape: Dims::new(), dims: SmallVec::new() });
        for (axis, own) in self.axes.iter().enumerate() {
            let sizes =
                if own.name == REST { self.rest_shape(&given)? } else { smallvec![self.count(context, frame, axis)?] };
            let (first, end) = (space.shape.len(), space.shape.len() + sizes.len());
            ensure!(end <= MAX_DIMS, Shape, "its axes make more than {MAX_DIMS} dimensions");
            space.dims.push((first..end).fold(0, |dims, dim| dims | 1 << dim));
            space.shape.extend(sizes);
            if let Some(ruled) = own.source.map_or(Ok(None), |_| self.by_rule(context, frame, axis))? {
                let found = || self.account_for(context, frame, &[axis]);
                ensure!(ruled == space.shape[first], Shape, "{}, but its rule gives {ruled}", found()?);
            }
        }
        for &Given { name, pattern, shape } in &given {
            for (item, &factors) in pattern.iter().enumerate().filter(|(_, factors)| Some(factors[0]) != self.rest()) {
                let size = shape[self.dims_of_item(pattern, item, shape.len()).start];
                let (spelt, others) = (|| self.spell_item(factors), || self.account_for(context, frame, factors));
                let known = self.product(context, frame, factors)?;
                let hint = if size == 1 || known == 1 { "; a named axis never broadcasts" } else { "" };
                ensure!(size == known, Shape, "`{}` is {size} in {name}, but {}{hint}", spelt(), others()?);
            }
        }
        Ok(space)
    }
}

impl NamedSpace<'_> {
    fn pattern(&self, slot: Slot) -> Pattern {
        match slot {
            Slot::Arg(arg) => self.axes.args[arg],
            Slot::Output(output) | Slot::OutputGrad(output) => self.axes.outputs[output],
        }
    }

    fn dims_of(&self, axis: usize) -> Range<usize> {
        let first = self.dims[..axis].iter().map(|dims| dims.count_ones() as usize).sum();
        first..first + self.dims[axis].count_ones() as usize
    }

    /// The number of places along some axes, which wraps as a formula's whole numbers do.
    pub(crate) fn count(&self, axes: AxisBits) -> usize {
        let dims = (0..self.dims.len()).filter(|axis| axes >> axis & 1 == 1).flat_map(|axis| self.dims_of(axis));
        dims.fold(1, |all, dim| all.wrapping_mul(self.shape[dim]))
    }

    pub(crate) fn output_shape(&self, output: usize) -> Dims {
        let mut shape = Dims::new();
        for &factors in self.axes.outputs[output] {
            if Some(factors[0]) == self.axes.rest() {
                shape.extend_from_slice(&self.shape[self.dims_of(factors[0])]);
            } else {
                shape.push(
                    factors.iter().fold(1, |all, &axis| all.saturating_mul(self.shape[self.dims_of(axis).start])),
                );
            }
        }
        shape
    }

    /// Those of a tensor with this shape, outermost first.
    pub(crate) fn factors(&self, slot: Slot, shape: &[usize]) -> SmallVec<[Factor; 8]> {
        let (pattern, mut all) = (self.pattern(slot), SmallVec::new());
        for (item, &factors) in pattern.iter().enumerate() {
            let own = self.axes.dims_of_item(pattern, item, shape.len());
            if Some(factors[0]) == self.axes.rest() {
                let first = self.dims_of(factors[0]).end - own.len();
                all.extend(own.zip(first..).map(|(own, dim)| Factor { own, dim, size: shape[own] }));
            } else {
                let dims = factors.iter().map(|&axis| self.dims_of(axis).start);
                all.extend(dims.map(|dim| Factor { own: own.start, dim, size: self.shape[dim] }));
            }
        }
        all
    }

    /// A tensor's stride along each dimension of the space.
    pub(crate) fn strides(&self, slot: Slot, shape: &[usize], own_strides: &[usize]) -> Dims {
        let (mut strides, mut steps): (Dims, Dims) = (smallvec![0; self.shape.len()], own_strides.into());
        for &Factor { own, dim, size } in self.factors(slot, shape).iter().rev() {
            strides[dim] = if size == self.shape[dim] { steps[own] } else { 0 };
            steps[own] = steps[own].saturating_mul(size.max(1));
        }
        strides
    }
}

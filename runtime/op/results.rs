//! The tensors that a call gives, and the output to which each belongs.

use std::ops::Range;

use smallvec::SmallVec;

use super::def::{OpDef, Output};
use super::{Value, Values};
use crate::{Result, Tensor, bail, ensure};

/// With each `Tensor[]` spread out, and nothing for an output that is absent.
pub type Outputs = SmallVec<[Tensor; 2]>;

pub(crate) struct Results {
    pub(crate) tensors: Outputs,
    pub(crate) grouping: Grouping,
}

/// How many tensors each output has, if it is there. One for each, as most ops have, takes no memory.
#[derive(Clone, Default)]
pub(crate) struct Grouping(Option<Box<[Option<usize>]>>);

impl Grouping {
    /// For single tensors, given a bit for each that is absent.
    #[inline]
    pub(super) fn without(absent: u64, outputs: usize) -> Self {
        Self((absent != 0).then(|| (0..outputs).map(|output| (absent >> output & 1 == 0).then_some(1)).collect()))
    }

    /// For so many tensors in all, if no more than one output can have any other number than one.
    pub(super) fn of_total(outputs: &[Output], total: usize) -> Option<Self> {
        let varies = |output: &Output| output.list || output.optional;
        let rest = match outputs.iter().filter(|output| varies(output)).count() {
            0 => return Some(Self::default()),
            1 => total + 1 - outputs.len(),
            _ => return None,
        };
        let count =
            |output: &Output| if varies(output) { (rest > 0 || !output.optional).then_some(rest) } else { Some(1) };
        Some(Self(Some(outputs.iter().map(count).collect())))
    }

    /// The places of an output's tensors among all.
    #[inline]
    pub(crate) fn places(&self, output: usize) -> Range<usize> {
        let Some(counts) = &self.0 else { return output..output + 1 };
        let start = counts[..output].iter().flatten().sum();
        start..start + counts[output].unwrap_or(0)
    }

    /// The output of the tensor at this place.
    #[inline]
    pub(crate) fn output_at(&self, place: usize) -> usize {
        self.0.as_ref().map_or(place, |counts| (0..counts.len()).take_while(|&at| self.places(at).end <= place).count())
    }

    /// One value for each of these outputs, from one for each of their tensors.
    #[inline]
    pub(crate) fn group(&self, outputs: &[Output], items: impl IntoIterator<Item = Value>) -> Values {
        let (mut items, mut values) = (items.into_iter(), Values::new());
        for (at, output) in outputs.iter().enumerate() {
            values.push(match self.0.as_ref().map_or(Some(1), |counts| counts[at]) {
                None => Value::None,
                Some(count) if output.list => Value::List(items.by_ref().take(count).collect()),
                Some(_) => items.next().unwrap_or_default(),
            });
        }
        values
    }
}

impl Results {
    /// From what a rule or a Rust function gave.
    pub(crate) fn of(op: &OpDef, value: Value) -> Result<Self> {
        let values = match (value, op.outputs) {
            (Value::Tensor(only), [Output { list: false, .. }]) => {
                return Ok(Self { tensors: smallvec::smallvec![only], grouping: Grouping::default() });
            }
            (Value::List(values), [_, _, ..]) => values,
            (only, _) => vec![only],
        };
        let (given, declared) = (values.len(), op.outputs.len());
        ensure!(given == declared, Other, "{} gave {given} results, but declares {declared}", op.name);
        let (mut tensors, mut counts) = (Outputs::new(), SmallVec::<[_; 4]>::new());
        for (value, output) in values.iter().zip(op.outputs) {
            let items = match value {
                Value::None if output.optional => None,
                Value::Ints(none) if output.list && none.is_empty() => Some(&[][..]),
                other => Some(other.items()),
            };
            counts.push(items.map(<[_]>::len));
            for item in items.unwrap_or_default() {
                let Some(tensor) = item.tensor() else { bail!(Other, "the body gave {item:?} for {}", output.name) };
                tensors.push(tensor.clone());
            }
        }
        let is_plain = counts.iter().all(|&count| count == Some(1));
        Ok(Self { tensors, grouping: Grouping((!is_plain).then(|| counts[..].into())) })
    }

    /// One for each output that callers see.
    pub(crate) fn into_values(self, op: &OpDef) -> Values {
        self.grouping.group(&op.outputs[..op.visible_outputs()], self.tensors.into_iter().map(Value::Tensor))
    }
}

//! Turns one run of a program into traversals, each of which is a kernel over rows and columns.
//!
//! No sum uses atomics. An output that is summed gets a traversal of its own, whose rows are its elements.

use super::traversal::{Operand, Traversal, held_as, reduce};
use super::variant::{Item, Section, Source, Target, Transfer};
use crate::DType;
use crate::formula::{Fault, Level, Program, Read, Reduction, Sink, Stage, Write};
use crate::layout::{Dims, contiguous_strides};
use crate::random::Key;

/// What a program runs on.
pub(super) struct Call<'a> {
    pub(super) program: &'a Program,
    pub(super) shape: &'a [usize],
    pub(super) reduced: u64,
    pub(super) compute: DType,
    pub(super) key: Key,
    pub(super) inputs: Vec<Operand>,
    pub(super) outputs: Vec<Option<Operand>>,
    /// Whether an output overwrites an input.
    pub(super) in_place: bool,
}

impl Call<'_> {
    /// The row values that the sums read, and which must therefore pass through memory.
    pub(super) fn stashed(&self) -> Vec<usize> {
        let summing = self.program.stages.iter().filter(|stage| !self.sums(stage).is_empty());
        let reads: Vec<Read> = summing.flat_map(|stage| stage.reads).copied().collect();
        (0..self.program.row_values).filter(|&value| reads.contains(&Read::Row(value))).collect()
    }

    /// A type with room for any row value.
    pub(super) fn widest(&self) -> DType {
        if self.program.wholes.row_values.is_empty() { self.compute } else { DType::I64 }
    }

    pub(super) fn rows(&self) -> usize {
        self.extent(!self.reduced).iter().product()
    }

    /// `stash` is the address of room for each row's [`Call::stashed`] values.
    pub(super) fn traversals(&self, stash: u64) -> Vec<Traversal> {
        let place = |(slot, value): (usize, usize)| {
            let address = stash + (slot * self.rows() * self.widest().size()) as u64;
            let dtype = if self.program.wholes.has_read(Read::Row(value)) { DType::I64 } else { self.compute };
            (value, Operand { address, dtype, ..self.counter(!self.reduced, 0) })
        };
        let stash: Vec<_> = self.stashed().into_iter().enumerate().map(place).collect();
        let mut sums = Vec::new();
        for (number, stage) in self.program.stages.iter().enumerate() {
            let mut left = self.sums(stage);
            while let Some(&(_, dims)) = left.first() {
                let outputs: Vec<_> = left.extract_if(.., |sum| sum.1 == dims).map(|sum| sum.0).collect();
                sums.push(self.summing(number, dims, &outputs, &stash));
            }
        }
        // The sums must read an input before it is overwritten.
        let [before, after] = match self.in_place {
            true => [self.by_rows(false, &stash), self.by_rows(true, &[])],
            false => [self.by_rows(true, &stash), None],
        };
        before.into_iter().chain(sums).chain(after).collect()
    }

    /// The outputs of a stage that are summed, each with the dimensions that it is summed over.
    fn sums(&self, stage: &Stage) -> Vec<(usize, u64)> {
        let visited = if stage.level == Level::Row { !self.reduced } else { u64::MAX };
        let sum = |write: &Write| {
            let Sink::Output(output) = write.sink() else { return None };
            let strides = &self.outputs[output].as_ref()?.strides;
            let repeated = (0..self.shape.len()).filter(|&dim| self.shape[dim] != 1 && strides[dim] == 0);
            Some((output, repeated.fold(0, |dims, dim| dims | 1 << dim) & visited)).filter(|sum| sum.1 != 0)
        };
        stage.writes.iter().filter_map(sum).collect()
    }

    /// The program over its own rows. It fills the stash, and if `stores` it writes the outputs that are not summed.
    fn by_rows(&self, stores: bool, stash: &[(usize, Operand)]) -> Option<Traversal> {
        let Program { stages, row_values, wholes, .. } = self.program;
        let types = (0..*row_values).map(|value| held_as(wholes.has_read(Read::Row(value))));
        let mut traversal = Traversal::new(self.shape.into(), self.reduced, types.collect());
        traversal.store_rows(stash, None);
        let is_summed = |output| stages.iter().flat_map(|stage| self.sums(stage)).any(|sum| sum.0 == output);
        let is_wanted = |sink| match sink {
            Sink::Output(output) => stores && self.outputs[output].is_some() && !is_summed(output),
            Sink::Row(value) | Sink::Reduce(_, value) => stash.iter().any(|stashed| stashed.0 == value),
            Sink::Fault(_) => stores,
        };
        let mut needed = crate::Few::new();
        self.program.needed_stages(self.compute, is_wanted, &mut needed);
        let is_read = |value| needed.iter().any(|&stage| stages[stage].reads.contains(&Read::Row(value)));
        for &number in needed.iter().rev() {
            let section = self.section(&mut traversal, number, &[], |traversal, sink| match sink {
                Sink::Row(value) if is_wanted(sink) || is_read(value) => Some(Target::Row(value)),
                Sink::Reduce(reduction, value) if is_wanted(sink) || is_read(value) => Some(reduce(reduction, value)),
                _ if !is_wanted(sink) => None,
                Sink::Output(output) => Some(Target::store(traversal.add(self.outputs[output].clone()?), None)),
                Sink::Fault(Fault::Index) => Some(Target::Index),
                _ => Some(Target::Division),
            });
            traversal.sections.extend(section);
        }
        traversal.finish()
    }

    /// One stage, with some of its outputs summed over `dims`.
    fn summing(&self, number: usize, dims: u64, outputs: &[usize], stash: &[(usize, Operand)]) -> Traversal {
        let per_row = self.program.stages[number].level == Level::Row;
        let shape = self.extent(if per_row { !self.reduced } else { u64::MAX });
        let mut traversal = Traversal::new(shape, dims, vec![held_as(false); outputs.len()]);
        let sums: Vec<_> = outputs.iter().filter_map(|&output| self.outputs[output].clone()).enumerate().collect();
        traversal.store_rows(&sums, None);
        let section = self.section(&mut traversal, number, stash, |_, sink| {
            outputs.iter().position(|&output| sink == Sink::Output(output)).map(|value| reduce(Reduction::Sum, value))
        });
        traversal.sections.extend(section.map(|section| Section { per_row: false, ..section }));
        traversal.finish().expect("the stage writes these outputs")
    }

    /// A stage with the writes that `target` places, if there are any. It reads row values from `stash` if they are there.
    fn section(
        &self,
        traversal: &mut Traversal,
        number: usize,
        stash: &[(usize, Operand)],
        target: impl Fn(&mut Traversal, Sink) -> Option<Target>,
    ) -> Option<Section> {
        let (stage, wholes) = (&self.program.stages[number], &self.program.wholes);
        let mut section = Section { stage: number, per_row: stage.level == Level::Row, ..Section::default() };
        for write in stage.writes {
            let ty = held_as(wholes.has_sink(write.sink()));
            let from = match *write {
                Write::Passed(read, _) => Item::Read(read),
                Write::Computed(_) => Item::Result(section.results.len()),
            };
            section.results.extend(matches!(write, Write::Computed(_)).then_some(ty));
            section.writes.extend(target(traversal, write.sink()).map(|to| Transfer { from, to, ty }));
        }
        if section.writes.is_empty() {
            return None;
        }
        let source = |read: &Read| match *read {
            Read::Input(input) => Source::Load(traversal.add(self.inputs[input].clone())),
            Read::Row(value) => match stash.iter().find(|stashed| stashed.0 == value) {
                Some((_, operand)) => Source::Load(traversal.add(operand.clone())),
                None => Source::Row(value),
            },
            Read::Index | Read::WholeIndex => Source::Positions(traversal.add(self.counter(self.reduced, 0))),
            Read::Uniform(draw) => Source::Draws(traversal.add(self.counter(u64::MAX, self.key.of_draw(draw).bits()))),
        };
        section.reads = stage.reads.iter().map(source).collect();
        section.read_types = stage.reads.iter().map(|&read| held_as(wholes.has_read(read))).collect();
        Some(section)
    }

    /// The shape, with ones outside `dims`.
    fn extent(&self, dims: u64) -> Dims {
        self.shape.iter().enumerate().map(|(dim, &size)| if dims >> dim & 1 == 1 { size } else { 1 }).collect()
    }

    /// Numbers the elements of `dims` in row-major order.
    fn counter(&self, dims: u64, value: u64) -> Operand {
        let strides = contiguous_strides(&self.extent(dims)).into_iter().enumerate();
        let strides = strides.map(|(dim, stride)| if dims >> dim & 1 == 1 { stride } else { 0 }).collect();
        Operand { dtype: self.compute, address: 0, value, strides }
    }
}

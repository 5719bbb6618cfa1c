//! Turns one run of a program into sweeps, each of which is a kernel over rows and columns.
//!
//! No sum uses atomics. An output that is summed gets a sweep of its own, whose rows are its elements.

use super::variant::{Item, Source, Step, Target, Total, Transfer};
use crate::formula::{Fault, Level, Program, Read, Reduction, Sink, Stage, Write};
use crate::layout::{Dims, contiguous_strides};
use crate::random::Key;
use crate::{DType, Scalar};

/// A tensor on the device, a constant, or a counter that steps by its strides.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Operand {
    pub(super) dtype: DType,
    pub(super) address: u64,
    pub(super) value: u64,
    pub(super) strides: Dims,
}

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

pub(super) struct Sweep {
    pub(super) shape: Dims,
    /// A bit for each dimension that makes up a row.
    pub(super) reduced: u64,
    pub(super) operands: Vec<Operand>,
    pub(super) steps: Vec<Step>,
    pub(super) row_values: usize,
}

/// A number as the skeleton's `unpack` expects it.
pub(super) fn word(value: Scalar, compute: DType) -> u64 {
    match compute {
        DType::F64 => value.cast::<f64>().to_bits(),
        DType::I64 => value.cast::<i64>().cast_unsigned(),
        _ => value.cast::<f32>().to_bits().into(),
    }
}

impl Call<'_> {
    /// The row values that the sums read, and which must therefore pass through memory.
    pub(super) fn stashed(&self) -> Vec<usize> {
        let summing = self.program.stages.iter().filter(|stage| !self.sums(stage).is_empty());
        let reads: Vec<Read> = summing.flat_map(|stage| stage.reads).copied().collect();
        (0..self.program.row_values).filter(|&value| reads.contains(&Read::Row(value))).collect()
    }

    pub(super) fn rows(&self) -> usize {
        self.extent(!self.reduced).iter().product()
    }

    /// `stash` is the address of room for each row's [`Call::stashed`] values.
    pub(super) fn sweeps(&self, stash: u64) -> Vec<Sweep> {
        let place = |(slot, value): (usize, usize)| {
            let address = stash + (slot * self.rows() * self.compute.size()) as u64;
            (value, Operand { address, ..self.counter(!self.reduced, 0) })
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
    fn by_rows(&self, stores: bool, stash: &[(usize, Operand)]) -> Option<Sweep> {
        let mut sweep = Sweep::new(self.shape.into(), self.reduced, self.program.row_values);
        let mut needed: Vec<Read> = stash.iter().map(|&(value, _)| Read::Row(value)).collect();
        sweep.store_rows(stash);
        for (number, stage) in self.program.stages.iter().enumerate().rev() {
            let sums = self.sums(stage);
            let step = self.step(&mut sweep, number, &[], |sweep, sink| match sink {
                Sink::Output(output) if stores && sums.iter().all(|sum| sum.0 != output) => {
                    Some(Target::Store(sweep.add(self.outputs[output].clone()?)))
                }
                Sink::Row(value) if needed.contains(&Read::Row(value)) => Some(Target::Row(value)),
                Sink::Reduce(reduction, value) if needed.contains(&Read::Row(value)) => Some(reduce(reduction, value)),
                Sink::Fault(Fault::Index) if stores => Some(Target::Index),
                Sink::Fault(Fault::Division) if stores && self.compute == DType::I64 => Some(Target::Division),
                _ => None,
            });
            needed.extend(step.iter().flat_map(|_| stage.reads));
            sweep.steps.extend(step);
        }
        sweep.finish()
    }

    /// One stage, with some of its outputs summed over `dims`.
    fn summing(&self, number: usize, dims: u64, outputs: &[usize], stash: &[(usize, Operand)]) -> Sweep {
        let per_row = self.program.stages[number].level == Level::Row;
        let mut sweep = Sweep::new(self.extent(if per_row { !self.reduced } else { u64::MAX }), dims, outputs.len());
        sweep.store_rows(
            &outputs.iter().filter_map(|&output| self.outputs[output].clone()).enumerate().collect::<Vec<_>>(),
        );
        let step = self.step(&mut sweep, number, stash, |_, sink| {
            outputs.iter().position(|&output| sink == Sink::Output(output)).map(|value| reduce(Reduction::Sum, value))
        });
        sweep.steps.extend(step.map(|step| Step { per_row: false, ..step }));
        sweep.finish().expect("the stage writes these outputs")
    }

    /// A stage with the writes that `target` places, if there are any. It reads row values from `stash` if they are there.
    fn step(
        &self,
        sweep: &mut Sweep,
        number: usize,
        stash: &[(usize, Operand)],
        target: impl Fn(&mut Sweep, Sink) -> Option<Target>,
    ) -> Option<Step> {
        let stage = &self.program.stages[number];
        let mut step = Step { stage: number, per_row: stage.level == Level::Row, ..Step::default() };
        for write in stage.writes {
            let from = match *write {
                Write::Passed(read, _) => Item::Reads(read),
                Write::Computed(_) => Item::Results(step.results),
            };
            step.results += usize::from(matches!(write, Write::Computed(_)));
            let Some(to) = target(sweep, write.sink()) else { continue };
            step.writes.push(Transfer { from, to });
            if let Target::Reduce(total) = to {
                step.totals.push(total);
            }
        }
        if step.writes.is_empty() {
            return None;
        }
        let source = |read: &Read| match *read {
            Read::Input(input) => Source::Load(sweep.add(self.inputs[input].clone())),
            Read::Row(value) => match stash.iter().find(|stashed| stashed.0 == value) {
                Some((_, operand)) => Source::Load(sweep.add(operand.clone())),
                None => Source::Row(value),
            },
            Read::Index => Source::Positions(sweep.add(self.counter(self.reduced, 0))),
            Read::Uniform(draw) => {
                let key = if draw == 0 { self.key } else { self.key.fork(draw) };
                Source::Draws(sweep.add(self.counter(u64::MAX, key.bits())))
            }
        };
        step.reads = stage.reads.iter().map(source).collect();
        Some(step)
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

fn reduce(reduction: Reduction, value: usize) -> Target {
    let op = match reduction {
        Reduction::Sum => "Sum",
        Reduction::Max => "Max",
        Reduction::Min => "Min",
    };
    Target::Reduce(Total { op, value })
}

// Steps are added last first, since each is needed only if a later one reads it.
impl Sweep {
    fn new(shape: Dims, reduced: u64, row_values: usize) -> Self {
        Self { shape, reduced, operands: Vec::new(), steps: Vec::new(), row_values }
    }

    fn add(&mut self, operand: Operand) -> usize {
        self.operands.push(operand);
        self.operands.len() - 1
    }

    fn store_rows(&mut self, values: &[(usize, Operand)]) {
        let mut step = Step { per_row: true, ..Step::default() };
        for (value, operand) in values {
            step.writes
                .push(Transfer { from: Item::Reads(step.reads.len()), to: Target::Store(self.add(operand.clone())) });
            step.reads.push(Source::Row(*value));
        }
        self.steps.extend((!values.is_empty()).then_some(step));
    }

    fn finish(mut self) -> Option<Self> {
        self.steps.reverse();
        let mut phase = 0;
        for step in &mut self.steps {
            step.phase = phase;
            phase += usize::from(!step.totals.is_empty());
        }
        (!self.steps.is_empty()).then_some(self)
    }
}

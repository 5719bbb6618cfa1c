//! What must hold of a launch for its threads, on either device, to keep apart and to read nothing overwritten.

use smallvec::SmallVec;

use super::operands::{Input, Launch, Output};
use super::program::{Level, Program, Read, RowRead, Sink, Stage};
use crate::layout::is_one_to_one;

/// # Panics
/// If it does not hold, which is a fault of the caller.
pub(super) fn check(program: &Program, launch: &Launch, outputs: &[Option<Output>]) {
    for (index, output) in outputs.iter().enumerate() {
        let Some(Output { strides, .. }) = output else { continue };
        assert!(strides.len() == launch.shape.len(), "an output has a stride for each dimension");
        let is_column = |dim: usize| launch.reduced.is_some_and(|reduced| reduced >> dim & 1 == 1);
        let mut extents = SmallVec::<[_; 4]>::new();
        let level = program.stages[writer(program, index)].level;
        for (dim, (&size, &stride)) in
            launch.shape.iter().zip(*strides).enumerate().filter(|(_, (size, _))| **size != 1)
        {
            if level == Level::Row && (launch.reduced.is_none() || is_column(dim)) {
                assert!(stride == 0, "an output with a value for each row steps along the row");
            } else {
                extents.push((size, stride));
            }
        }
        let is_summed = extents.iter().any(|&(_, stride)| stride == 0);
        assert!(is_summed || is_one_to_one(&mut extents), "an output overlaps itself");
    }
    for (index, input) in launch.inputs.iter().enumerate() {
        let Input::InPlace(output) = *input else { continue };
        let strides = &outputs[output].as_ref().expect("an input is in place in a wanted output").strides;
        let (writer, mut extents) = (writer(program, output), launch.shape.iter().zip(*strides));
        assert!(
            program.stages[writer].level == Level::Element && extents.all(|(&size, &stride)| size == 1 || stride != 0),
            "an input is in place in an output that is summed, or has a value for each row"
        );
        let is_read_later = program.stages[writer + 1..].iter().any(|stage| reads(stage, Read::Input(index)));
        assert!(!is_read_later, "an input is read after its place has been overwritten");
    }
}

/// The position of the one stage that writes an output.
fn writer(program: &Program, output: usize) -> usize {
    let mut writers = program.stages.iter().enumerate().flat_map(|(position, stage)| {
        stage.writes.iter().filter(move |write| write.sink() == Sink::Output(output)).map(move |_| position)
    });
    writers.next().filter(|_| writers.next().is_none()).expect("an output is written once")
}

fn reads(stage: &Stage, read: Read) -> bool {
    let by_row = stage.code.and_then(|code| code.by_row).map_or(&[][..], |by_row| by_row.reads);
    let forms = [RowRead::Elements(read), RowRead::Rows(read), RowRead::Value(read)];
    stage.reads.contains(&read) || forms.iter().any(|form| by_row.contains(form))
}

#[cfg(test)]
mod tests {
    use crate::DType;
    use crate::formula::{self, Input, Launch, Level, Output, Program, Read, Reduction, Sink, Stage, Write};
    use crate::memory::{Account, Buffer};
    use crate::random::Key;

    const fn passing(level: Level, reads: &'static [Read], writes: &'static [Write]) -> Stage {
        Stage { level, reads, writes, code: None }
    }

    const SUM: Stage = passing(Level::Element, &[Read::Input(0)], &[Write::Passed(0, Sink::Reduce(Reduction::Sum, 0))]);
    const WRITE_SUM: Stage = passing(Level::Row, &[Read::Row(0)], &[Write::Passed(0, Sink::Output(0))]);
    const WRITE_INDEX: Stage = passing(Level::Element, &[Read::Index], &[Write::Passed(0, Sink::Output(0))]);
    const WRITE_SECOND: Stage = passing(Level::Element, &[Read::Input(0)], &[Write::Passed(0, Sink::Output(1))]);

    /// Runs the stages over four rows of four, with one input that lies in the first of the outputs.
    fn run_in_place(stages: &'static [Stage], strides: &[[usize; 2]]) {
        let mut buffers: Vec<_> = strides.iter().map(|_| Buffer::zeroed(64, Account::State).unwrap()).collect();
        let outputs = buffers.iter_mut().zip(strides);
        let outputs = outputs.map(|(buffer, strides)| Some(Output { buffer, dtype: DType::F32, offset: 0, strides }));
        let (inputs, key) = (&[Input::InPlace(0)], Key::from_bits(0));
        let launch = Launch { shape: &[4, 4], reduced: Some(2), compute: DType::F32, scalars: &[], inputs, key };
        formula::run(
            &Program { stages, row_values: 1, wholes: formula::Wholes::NONE, cuda: "" },
            &launch,
            &mut outputs.collect::<Vec<_>>(),
        )
        .unwrap();
    }

    #[test]
    #[should_panic(expected = "steps along the row")]
    fn rows_of_an_output_cannot_run_into_each_other() {
        run_in_place(&[SUM, WRITE_SUM], &[[1, 1]]);
    }

    #[test]
    #[should_panic(expected = "has a value for each row")]
    fn elements_cannot_lie_in_a_value_for_each_row() {
        run_in_place(&[SUM, WRITE_SUM], &[[1, 0]]);
    }

    #[test]
    #[should_panic(expected = "has been overwritten")]
    fn an_input_cannot_be_read_after_its_place_is_written() {
        run_in_place(&[WRITE_INDEX, WRITE_SECOND], &[[4, 1], [4, 1]]);
    }
}

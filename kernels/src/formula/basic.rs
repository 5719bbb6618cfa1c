//! The two programs that the runtime needs for itself.

use super::{Code, IntegerLoop, Level, Program, Read, Sink, Stage, Tile, Write};
use crate::math::Number;

/// Passes its input to its output, and so copies, casts, broadcasts or sums to a shape.
pub static COPY: Program = Program {
    stages: &[Stage {
        level: Level::Element,
        reads: &[Read::Input(0)],
        writes: &[Write::Passed(0, Sink::Output(0))],
        code: None,
    }],
    row_values: 0,
};

/// Adds its two inputs.
pub static ADD: Program = Program {
    stages: &[Stage {
        level: Level::Element,
        reads: &[Read::Input(0), Read::Input(1)],
        writes: &[Write::Computed(Sink::Output(0))],
        code: Some(Code::integer::<Add>()),
    }],
    row_values: 0,
};

struct Add;

impl IntegerLoop for Add {
    #[inline(always)]
    fn run<T: Number>(mut tile: Tile<'_, '_, T::Raw>) {
        let (x, y, out) = (tile.read(0), tile.read(1), tile.write());
        for i in 0..tile.size() {
            out[i] = (T::new(x[i]) + T::new(y[i])).raw();
        }
    }
}

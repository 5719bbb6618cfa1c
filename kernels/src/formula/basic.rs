//! The programs that the runtime needs for itself.

use super::{Code, IntegerLoop, Level, Program, Read, Sink, Stage, Tile, Wholes, Write};
use crate::math::Number;

macro_rules! passing {
    ($read:expr) => {
        Program {
            stages: &[Stage {
                level: Level::Element,
                reads: &[$read],
                writes: &[Write::Passed(0, Sink::Output(0))],
                code: None,
            }],
            row_values: 0,
            wholes: Wholes::NONE,
            cuda: "",
        }
    };
}

/// Passes its input to its output, and so copies, casts, broadcasts or sums to a shape.
pub static COPY: Program = passing!(Read::Input(0));

/// Numbers the elements of one dimension.
pub static INDEX: Program = passing!(Read::Index);

/// Writes the random draw that starts at the launch's key.
pub static UNIFORM: Program = passing!(Read::Uniform(0));

/// Adds its two inputs.
pub static ADD: Program = Program {
    stages: &[Stage {
        level: Level::Element,
        reads: &[Read::Input(0), Read::Input(1)],
        writes: &[Write::Computed(Sink::Output(0))],
        code: Some(Code::integer::<Add>()),
    }],
    row_values: 0,
    wholes: Wholes::NONE,
    cuda: "DEVICE void stage0(const T*, const i64*, T x, T y, T& sum) { sum = added(x, y); }",
};

struct Add;

impl IntegerLoop for Add {
    #[inline(always)]
    fn run<T: Number>(mut tile: Tile<'_, '_, T::Raw>) {
        let (x, y, out) = (tile.read::<T>(0), tile.read::<T>(1), tile.write::<T>());
        for (start, len) in tile.runs() {
            let (x, y, out) = (&x[start..][..len], &y[start..][..len], &mut out[start..][..len]);
            for i in 0..len {
                out[i] = (T::new(x[i]) + T::new(y[i])).raw();
            }
        }
    }
}

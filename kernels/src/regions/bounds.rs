//! Interval arithmetic on a formula's whole numbers and bools. It tells which blocks are hidden, and which checks
//! cannot fail, with no tensor read.

use std::ops::Range;

use smallvec::SmallVec;

use super::schedule::{Bound, Operation};
use super::work::{Work, bits};
use crate::DType;
use crate::formula::Input;

/// The least and the greatest value. False is 0, and true 1.
pub(super) type Interval = [i128; 2];

pub(super) const ZERO: Interval = [0, 0];
const ANY: Interval = [i64::MIN as i128, i64::MAX as i128];

/// One of the schedule's bounds, over an area.
pub(super) fn over(work: &Work, area: &[Range<usize>], bound: usize) -> Interval {
    let mut known = SmallVec::<[Interval; 32]>::new();
    for step in &work.schedule.bounds[..=bound] {
        let [least, most] = match *step {
            Bound::AnyWhole => ANY,
            Bound::AnyBool => [0, 1],
            Bound::Coefficient(coefficient) => [work.coefficients[coefficient].into(); 2],
            Bound::Position(axes) => bits(work.dims(axes)).fold(ZERO, |[least, most], dim| {
                let size = work.launch.shape[dim] as i128;
                let place = |outer: i128, position: usize| outer.saturating_mul(size).saturating_add(position as i128);
                [place(least, area[dim].start), place(most, area[dim].end.saturating_sub(1))]
            }),
            Bound::Input(input) => match work.launch.inputs[input] {
                Input::Strided { dtype, .. } => of_dtype(dtype),
                _ => ANY,
            },
            Bound::Apply(operation, operands) => {
                apply(operation, std::array::from_fn(|place| operands.get(place).map_or(ZERO, |&at| known[at])))
            }
        };
        // What wraps around may be anything.
        known.push(if least < ANY[0] || most > ANY[1] { ANY } else { [least, most] });
    }
    known[bound]
}

fn of_dtype(dtype: DType) -> Interval {
    match dtype {
        DType::Bool => [0, 1],
        DType::U8 => [0, u8::MAX.into()],
        DType::I8 => [i8::MIN, i8::MAX].map(i128::from),
        DType::I32 => [i32::MIN, i32::MAX].map(i128::from),
        _ => ANY,
    }
}

fn apply(operation: Operation, [a, b, c]: [Interval; 3]) -> Interval {
    let corners = |of: fn(i128, i128) -> i128| {
        let values = [of(a[0], b[0]), of(a[0], b[1]), of(a[1], b[0]), of(a[1], b[1])];
        values.into_iter().fold([values[0]; 2], |[least, most], value| [least.min(value), most.max(value)])
    };
    let not = |[least, most]: Interval| [1 - most, 1 - least];
    let equal = [a[0] == a[1] && a == b, a[0] <= b[1] && b[0] <= a[1]].map(i128::from);
    match operation {
        Operation::Add => corners(|a, b| a + b),
        Operation::Sub => corners(|a, b| a - b),
        Operation::Mul => corners(|a, b| a * b),
        Operation::Neg => [-a[1], -a[0]],
        Operation::Abs => [a[0].max(-a[1]).max(0), a[1].max(-a[0])],
        Operation::Minimum | Operation::And => corners(i128::min),
        Operation::Maximum | Operation::Or => corners(i128::max),
        Operation::Remainder | Operation::FloorDiv if b[0] <= 0 => ANY,
        Operation::FloorDiv => corners(i128::div_euclid),
        Operation::Remainder if b[0] == b[1] && a[0].div_euclid(b[0]) == a[1].div_euclid(b[0]) => {
            a.map(|end| end.rem_euclid(b[0]))
        }
        Operation::Remainder => [0, b[1] - 1],
        Operation::Lt => corners(|a, b| (a < b).into()),
        Operation::Le => corners(|a, b| (a <= b).into()),
        Operation::Gt => corners(|a, b| (a > b).into()),
        Operation::Ge => corners(|a, b| (a >= b).into()),
        Operation::Eq => equal,
        Operation::Ne => not(equal),
        Operation::Not => not(a),
        Operation::Select => match a {
            ZERO => c,
            [1, 1] => b,
            _ => [b[0].min(c[0]), b[1].max(c[1])],
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_holds_every_value_and_is_exact_at_a_point() {
        use Operation::*;
        let floored = |a: i128, b: i128| (a as f64 / b as f64).floor() as i128;
        type Exact<'a> = &'a dyn Fn(i128, i128) -> i128;
        let operations: [(Operation, Exact); 15] = [
            (Add, &|a, b| a + b),
            (Sub, &|a, b| a - b),
            (Mul, &|a, b| a * b),
            (Neg, &|a, _| -a),
            (Abs, &|a, _| a.abs()),
            (Minimum, &i128::min),
            (Maximum, &i128::max),
            (FloorDiv, &|a, b| if b == 0 { 0 } else { floored(a, b) }),
            (Remainder, &|a, b| if b == 0 { 0 } else { a - b * floored(a, b) }),
            (Lt, &|a, b| (a < b).into()),
            (Le, &|a, b| (a <= b).into()),
            (Gt, &|a, b| (a > b).into()),
            (Ge, &|a, b| (a >= b).into()),
            (Eq, &|a, b| (a == b).into()),
            (Ne, &|a, b| (a != b).into()),
        ];
        let intervals = || (-4..=4).flat_map(|least| (least..=4).map(move |most| [least, most]));
        for (operation, value) in operations {
            for (a, b) in intervals().flat_map(|a| intervals().map(move |b| (a, b))) {
                let [least, most] = apply(operation, [a, b, ZERO]);
                let mut values = (a[0]..=a[1]).flat_map(|a| (b[0]..=b[1]).map(move |b| value(a, b)));
                assert!(values.all(|value| (least..=most).contains(&value)), "{operation:?} of {a:?} and {b:?}");
                assert!(least == most || a[0] < a[1] || b[0] < b[1] || b[0] <= 0, "{operation:?} of {a:?} and {b:?}");
            }
        }
    }
}

//! The points at which a gradient is checked. They are seeded, so a build gives the same answer every time.

use std::collections::BTreeMap;

use crate::formula::Level;
use crate::model::{Arg, DTypeClasses, Literal, Placement, TensorRole, Type};

/// A longer row comes only by steering.
pub const LONGEST_RANDOM_ROW: usize = 4;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.next() >> 11) as f64 / (1u64 << 53) as f64)
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.next() % count as u64) as usize
    }

    pub fn choose<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }
}

/// The inputs of one row. Each has a number for every place of the row, one for all of it, or none if it is absent.
/// A bool is 0 or 1, and a `str` the position of its choice.
#[derive(Clone, Debug)]
pub struct Point {
    pub row: usize,
    pub args: Vec<Vec<f64>>,
    pub output_grads: Vec<Vec<f64>>,
    /// The seed of each `uniform()`, and the draws at places of the row that steering has set instead.
    draws: u64,
    steered_draws: BTreeMap<(u32, usize), f64>,
}

/// The values that an argument can have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Real,
    Whole,
    Flag,
    Choice,
    /// A formula cannot read it.
    Opaque,
}

/// The space that points are drawn from.
pub struct Space<'a> {
    pub args: &'a [Arg],
    pub dtypes: DTypeClasses,
    pub output_levels: Vec<Level>,
    pub has_rows: bool,
}

/// Ranges for real numbers: ordinary ones first, then those that narrow domains and thresholds call for.
const RANGES: [(f64, f64); 8] =
    [(-2.0, 2.0), (0.05, 0.95), (-2.0, 2.0), (1.05, 4.0), (-8.0, 8.0), (-0.95, 0.95), (-40.0, 40.0), (-0.01, 0.01)];

impl Space<'_> {
    pub fn kind(&self, arg: usize) -> Kind {
        match (self.args[arg].ty, self.args[arg].role) {
            (Type::Bool, _) | (Type::Tensor, TensorRole::Mask) => Kind::Flag,
            (Type::Int, _) | (Type::Tensor, TensorRole::Index) => Kind::Whole,
            (Type::Tensor, TensorRole::Shared) if !self.dtypes.float => {
                if self.dtypes.int {
                    Kind::Whole
                } else {
                    Kind::Flag
                }
            }
            (Type::Tensor | Type::Float, _) => Kind::Real,
            (Type::Str, _) => Kind::Choice,
            (Type::Tensors | Type::Ints | Type::DType, _) => Kind::Opaque,
        }
    }

    /// The `number`-th point. The first few keep the defaults, so that a message shows an ordinary call if it can.
    pub fn draw(&self, number: usize, random: &mut Random) -> Point {
        let row = if self.has_rows { 2 + number % (LONGEST_RANDOM_ROW - 1) } else { 1 };
        let output_grads = self.output_levels.iter().map(|&level| output_gradient(level, row, random)).collect();
        let mut point =
            Point { row, output_grads, args: Vec::new(), draws: random.next(), steered_draws: BTreeMap::new() };
        for (index, arg) in self.args.iter().enumerate() {
            let is_plain = number < 4;
            let range = if number < 2 * RANGES.len() { number % RANGES.len() } else { random.below(RANGES.len()) };
            point.args.push(match default(arg) {
                Some(default) if is_plain || random.below(4) == 0 => vec![default],
                _ if arg.optional && !is_plain && random.below(2) == 0 => Vec::new(),
                _ => self.numbers(index, row, range, random),
            });
        }
        point
    }

    /// Numbers for an argument that is present.
    pub fn numbers(&self, index: usize, row: usize, range: usize, random: &mut Random) -> Vec<f64> {
        let (arg, (low, high)) = (&self.args[index], RANGES[range]);
        let number = |_| match self.kind(index) {
            Kind::Real => random.between(low, high),
            Kind::Whole if arg.ty == Type::Tensor && self.has_rows => random.below(row) as f64,
            Kind::Whole => random.below(8) as f64 - 2.0,
            Kind::Flag => random.below(2) as f64,
            Kind::Choice => random.below(arg.choices.len()) as f64,
            Kind::Opaque => 0.0,
        };
        (0..if arg.ty == Type::Tensor && arg.placement != Placement::Row { row } else { 1 }).map(number).collect()
    }

    /// As a call would spell it.
    pub fn show(&self, index: usize, numbers: &[f64]) -> String {
        match (self.kind(index), numbers) {
            (_, []) => "None".to_owned(),
            (Kind::Choice, [choice]) => format!("\"{}\"", self.args[index].choices[*choice as usize]),
            (Kind::Flag, _) => bracket(numbers.iter().map(|&flag| (flag != 0.0).to_string())),
            _ => bracket(numbers.iter().map(|&number| digits(number))),
        }
    }

    /// Gives the row another length. The numbers that stay in it stay as they are.
    pub fn resize(&self, point: &mut Point, row: usize, random: &mut Random) {
        point.row = row;
        for (gradient, &level) in point.output_grads.iter_mut().zip(&self.output_levels) {
            *gradient = output_gradient(level, row, random);
        }
        for (index, numbers) in point.args.iter_mut().enumerate().filter(|(_, numbers)| !numbers.is_empty()) {
            let arg = &self.args[index];
            if arg.ty == Type::Tensor && arg.placement != Placement::Row {
                // Like those that are there, so that they lie in the same domain.
                let factor = |random: &mut Random| {
                    if self.kind(index) == Kind::Real { random.between(0.999, 1.001) } else { 1.0 }
                };
                let more: Vec<_> =
                    (numbers.len()..row).map(|lane| numbers[lane % numbers.len()] * factor(random)).collect();
                numbers.extend(more);
                numbers.truncate(row);
            }
        }
    }

    /// The same attributes, with tensors that hold nothing but zeros.
    pub fn with_zero_tensors(&self, point: &Point) -> Point {
        let mut zeros = point.clone();
        zeros
            .args
            .iter_mut()
            .zip(self.args)
            .filter(|(_, arg)| arg.ty.is_tensor())
            .for_each(|(numbers, _)| numbers.fill(0.0));
        zeros
    }
}

fn output_gradient(level: Level, row: usize, random: &mut Random) -> Vec<f64> {
    let number = |_| random.between(0.5, 1.5) * if random.below(3) == 0 { -1.0 } else { 1.0 };
    (0..if level == Level::Element { row } else { 1 }).map(number).collect()
}

impl Point {
    pub fn uniform(&self, draw: u32, lane: usize) -> f64 {
        let seeded = || Random(self.draws ^ Random(u64::from(draw) << 32 | lane as u64).next()).between(0.0, 1.0);
        self.steered_draws.get(&(draw, lane)).copied().unwrap_or_else(seeded)
    }

    pub fn set_uniform(&mut self, draw: u32, lane: usize, value: f64) {
        self.steered_draws.insert((draw, lane), value);
    }
}

fn number(literal: &Literal) -> Option<f64> {
    match *literal {
        Literal::Int(value) => Some(value as f64),
        Literal::Float(value) => Some(value),
        Literal::Bool(value) => Some(f64::from(value)),
        Literal::Ints(_) | Literal::Str(_) | Literal::DType(_) => None,
    }
}

pub fn default(arg: &Arg) -> Option<f64> {
    match arg.default.as_ref()? {
        Literal::Str(choice) => arg.choices.iter().position(|each| each == choice).map(|at| at as f64),
        other => number(other),
    }
}

/// One item alone, or several in brackets.
pub fn bracket(items: impl Iterator<Item = String>) -> String {
    match &items.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        long @ [first, second, _, _, _, _, ..] => format!("[{first}, {second} and {} more]", long.len() - 2),
        several => format!("[{}]", several.join(", ")),
    }
}

/// Seven significant digits, which is past the check's tolerance and short of where platforms differ.
pub fn digits(number: f64) -> String {
    let rounded = format!("{number:.6e}").parse().unwrap_or(number) + 0.0;
    let text = format!("{rounded:?}");
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}

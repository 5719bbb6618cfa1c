//! The points at which a gradient is checked. They are seeded, so a build gives the same answer every time.

use crate::evaluate::{Interpreter, Point, Random, Shape};
use crate::ir::{Axis, AxisSet, Id};
use crate::limits;
use crate::model::{Arg, DTypeClasses, Literal, TensorRole, Type};

/// A longer row comes only by steering.
pub const LONGEST_RANDOM_ROW: usize = 4;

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
    pub output_axes: &'a [AxisSet],
    pub extent: Extent,
}

/// Which sizes the axes can have.
pub enum Extent {
    OneElement,
    Row,
    Named {
        /// For each axis, the value that gives its size, unless it may have any.
        rules: Vec<Option<Id>>,
        /// Those of each value. Their places are held to a limit.
        domains: Vec<AxisSet>,
        /// Those that are read by subscript.
        subscripted: AxisSet,
    },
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
            (Type::Tensors | Type::Ints | Type::Floats | Type::DType, _) => Kind::Opaque,
        }
    }

    /// The `number`-th point. The first few keep the defaults, so that a message shows an ordinary call if it can.
    pub fn draw(&self, number: usize, random: &mut Random) -> Point {
        let shape = Shape::new(match &self.extent {
            Extent::OneElement => vec![1],
            Extent::Row => vec![2 + number % (LONGEST_RANDOM_ROW - 1)],
            // Unequal as far as they can be, so that a mix-up of two axes shows.
            Extent::Named { rules, .. } => {
                let kinds = if rules.len() <= 4 { 4 } else { 3 - usize::from(rules.len() > 6) };
                (0..rules.len()).map(|axis| 2 + (number + axis + axis * (number / kinds) / kinds) % kinds).collect()
            }
        });
        let output_grads = self.output_axes.iter().map(|&axes| output_gradient(shape.count(axes), random)).collect();
        let mut point =
            Point { shape, output_grads, args: Vec::new(), draws: random.next(), steered_draws: Default::default() };
        for (index, arg) in self.args.iter().enumerate() {
            let is_plain = number < 4;
            let range = if number < 2 * RANGES.len() { number % RANGES.len() } else { random.below(RANGES.len()) };
            point.args.push(match default(arg) {
                Some(default) if is_plain || random.below(4) == 0 => vec![default],
                _ if arg.optional && !is_plain && random.below(2) == 0 => Vec::new(),
                _ => self.numbers(index, &point.shape, range, random),
            });
        }
        point
    }

    /// Numbers for an argument that is present.
    pub fn numbers(&self, index: usize, shape: &Shape, range: usize, random: &mut Random) -> Vec<f64> {
        let (arg, (low, high)) = (&self.args[index], RANGES[range]);
        let number = |_| match self.kind(index) {
            Kind::Real => random.between(low, high),
            Kind::Whole
                if arg.ty == Type::Tensor
                    && let Some(size) = self.shortest_subscripted(shape) =>
            {
                random.below(size) as f64
            }
            Kind::Whole => random.below(8) as f64 - 2.0,
            Kind::Flag => random.below(2) as f64,
            Kind::Choice => random.below(arg.choices.len()) as f64,
            Kind::Opaque => 0.0,
        };
        (0..shape.count(arg.axes())).map(number).collect()
    }

    fn shortest_subscripted(&self, shape: &Shape) -> Option<usize> {
        let axes = match self.extent {
            Extent::OneElement => AxisSet::EMPTY,
            Extent::Row => AxisSet::ROW,
            Extent::Named { subscripted, .. } => subscripted,
        };
        axes.iter().map(|axis| shape.sizes()[axis]).min()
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

    /// Gives an axis another size, and those that have rules the sizes that follow. Returns `None`, and changes nothing,
    /// if that leaves an axis empty or a value too large.
    pub fn resize(
        &self,
        point: &mut Point,
        change: Option<(Axis, usize)>,
        rules: &Interpreter,
        random: &mut Random,
    ) -> Option<()> {
        let mut sizes = point.shape.sizes().to_vec();
        change.into_iter().for_each(|(axis, size)| sizes[axis] = size);
        let shape = self.settled(point, sizes, rules)?;
        if shape == point.shape && change.is_none() {
            return Some(());
        }
        for (gradient, &axes) in point.output_grads.iter_mut().zip(self.output_axes) {
            *gradient = output_gradient(shape.count(axes), random);
        }
        for (index, numbers) in point.args.iter_mut().enumerate().filter(|(_, numbers)| !numbers.is_empty()) {
            // Like those that are there, so that they lie in the same domain.
            let mut factor = || if self.kind(index) == Kind::Real { random.between(0.999, 1.001) } else { 1.0 };
            let len = shape.count(self.args[index].axes());
            let more: Vec<_> = (numbers.len()..len).map(|place| numbers[place % numbers.len()] * factor()).collect();
            numbers.extend(more);
            numbers.truncate(len);
        }
        point.shape = shape;
        Some(())
    }

    fn settled(&self, point: &Point, mut sizes: Vec<usize>, interpreter: &Interpreter) -> Option<Shape> {
        let Extent::Named { rules, domains, .. } = &self.extent else { return Some(Shape::new(sizes)) };
        // A rule may read the size that another gives.
        for _ in 0..=rules.len() {
            let shape = Shape::new(sizes.clone());
            let values = interpreter.run(&Point { shape: shape.clone(), ..point.clone() }, None, None);
            for (size, rule) in sizes.iter_mut().zip(rules) {
                let ruled = rule.map_or(*size as f64, |rule| values.at(rule, 0).value);
                *size = (1.0..=limits::CHECKED_ROW as f64).contains(&ruled).then_some(ruled as usize)?;
            }
            let count = |axes: AxisSet| axes.iter().fold(1_usize, |all, axis| all.saturating_mul(sizes[axis]));
            count((0..sizes.len()).collect()).checked_add(1)?;
            if sizes == shape.sizes() {
                return domains.iter().all(|&axes| count(axes) <= limits::CHECKED_ROW).then_some(shape);
            }
        }
        None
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

fn output_gradient(len: usize, random: &mut Random) -> Vec<f64> {
    let number = |_| random.between(0.5, 1.5) * if random.below(3) == 0 { -1.0 } else { 1.0 };
    (0..len).map(number).collect()
}

fn number(literal: &Literal) -> Option<f64> {
    match *literal {
        Literal::Int(value) => Some(value as f64),
        Literal::Float(value) => Some(value),
        Literal::Bool(value) => Some(f64::from(value)),
        Literal::Ints(_) | Literal::Floats(_) | Literal::Str(_) | Literal::DType(_) => None,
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

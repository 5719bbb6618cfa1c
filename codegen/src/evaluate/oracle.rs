//! The evaluator as tests see it, to hold generated code against.

use super::{Along, Interpreter, Point, Probe, Shape, Slopes};
use crate::ir::AxisSet;
use crate::model::{Body, Op, Pattern, axes_of};

/// A call of a formula op with named axes. Each tensor is its elements in row-major order, with nothing broadcast.
#[derive(Debug)]
pub struct Evaluation<'a> {
    /// The size of each axis, where that of `..` is the product of its dimensions.
    pub sizes: &'a [(&'a str, usize)],
    /// An attribute is one number.
    pub args: &'a [Vec<f64>],
    /// How each number of each argument moves.
    pub direction: &'a [Vec<f64>],
}

/// For each output, each element with its derivative. `None` if a position that is used is out of range.
pub fn evaluate(op: &Op, call: &Evaluation) -> Option<Vec<Vec<[f64; 2]>>> {
    let (Body::Formula(formula), Some(names)) = (&op.body, &op.signature.axes) else { return None };
    let size = |name: &String| call.sizes.iter().find(|size| size.0 == name).map(|size| size.1);
    let shape = Shape::new(names.iter().map(size).collect::<Option<_>>()?);
    let in_axis_order = |tensors: &[Vec<f64>]| -> Vec<Vec<f64>> {
        let reordered = |(numbers, arg): (&Vec<f64>, &crate::model::Arg)| {
            let mut ordered = numbers.clone();
            for (lane, &number) in arg.pattern.iter().flat_map(|pattern| lanes(&shape, pattern)).zip(numbers) {
                ordered[shape.place(arg.axes(), lane)] = number;
            }
            ordered
        };
        tensors.iter().zip(&op.signature.args).map(reordered).collect()
    };
    let (args, direction) = (in_axis_order(call.args), in_axis_order(call.direction));
    let point =
        Point { shape: shape.clone(), args, output_grads: Vec::new(), draws: 0, steered_draws: Default::default() };
    let interpreter = Interpreter::new(&formula.graph, &formula.outputs, &[]);
    let values =
        interpreter.run(&point, Some(Probe { along: Along::Direction(&direction), slopes: Slopes::Backward }), None);

    let outputs =
        || op.signature.outputs.iter().zip(&formula.outputs).filter_map(|(it, &id)| Some((it.pattern.as_ref()?, id)));
    let used = outputs().filter(|(pattern, _)| shape.count(axes_of(pattern)) > 0).map(|(_, id)| id);
    if interpreter.live(&values, used).into_iter().any(|(id, lane)| interpreter.is_out_of_range(&values, id, lane)) {
        return None;
    }
    let elements = |(pattern, id)| {
        lanes(&shape, pattern).into_iter().map(|lane| values.at(id, lane)).map(|it| [it.value, it.tangent]).collect()
    };
    Some(outputs().map(elements).collect())
}

/// The lane of each element of a tensor.
fn lanes(shape: &Shape, pattern: &Pattern) -> Vec<usize> {
    let widen =
        |lanes: Vec<usize>, &axis| lanes.into_iter().flat_map(|lane| shape.lanes(lane, AxisSet::of(axis))).collect();
    pattern.iter().flatten().fold(vec![0], widen)
}

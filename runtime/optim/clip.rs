//! The global norm of the gradients.

use super::arithmetic;
use crate::nn::{Module, Params};
use crate::{Result, Tensor, ensure};

/// The L2 norm of all of a model's gradients together, with a tied weight counted once.
pub fn grad_norm(model: &impl Module) -> Result<f64> {
    Ok(norm(squares(&model.params())?))
}

/// Scales the gradients down so that their [global norm](grad_norm) is at most `max_norm`. Returns the norm before.
///
/// # Errors
/// If the norm is infinite or NaN, which no scaling can mend. The gradients are then as they were.
pub fn clip_grad_norm(model: &impl Module, max_norm: f64) -> Result<f64> {
    let params = model.params();
    clip(&params, squares(&params)?, max_norm)
}

/// The sum of the squares of each gradient, by name.
pub(crate) fn squares(params: &Params) -> Result<Vec<(String, f64)>> {
    let (mut names, mut gradients) = (Vec::new(), Vec::new());
    for (name, param) in params.iter() {
        if let Some(gradient) = param.grad().map_err(|error| error.context(format_args!("parameter `{name}`")))? {
            names.push(name.to_owned());
            gradients.push(gradient);
        }
    }
    Ok(names.into_iter().zip(arithmetic::sums_of_squares(&gradients)?).collect())
}

/// Adds in the order of the names, so that the bits do not depend on how a model is split.
pub(crate) fn norm(mut squares: Vec<(String, f64)>) -> f64 {
    squares.sort_by(|a, b| a.0.cmp(&b.0));
    squares.iter().fold(0.0, |sum, (_, square)| sum + square).sqrt()
}

/// `squares` may cover more than `params`, which are then one part of the model.
pub(crate) fn clip(params: &Params, squares: Vec<(String, f64)>, max_norm: f64) -> Result<f64> {
    ensure!(max_norm > 0.0, Argument, "max_norm must be positive, not {max_norm}");
    for (name, square) in &squares {
        ensure!(square.is_finite(), Autograd, "cannot clip: the norm of the gradient of `{name}` is {square}");
    }
    let norm = norm(squares);
    if norm > max_norm {
        let each = |change: &dyn Fn(&mut Tensor) -> Result<()>| {
            params.iter().try_for_each(|(_, param)| param.leaf().update(|sum| sum.as_mut().map_or(Ok(()), change)))
        };
        each(&arithmetic::unshare)?;
        each(&|gradient| arithmetic::scale(gradient, max_norm / norm))?;
    }
    Ok(norm)
}

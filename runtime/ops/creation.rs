//! Ops that make a tensor from nothing.

use opforge_kernels::formula::{INDEX, UNIFORM};
use opforge_kernels::memory::Account;
use opforge_kernels::{Scalar, random};

use crate::ints::sizes;
use crate::kernel::{Array, Context, Float, Stored, parallel};
use crate::{DType, Result, Tensor, kernel, ops};

const TASK: usize = 1 << 14;

#[kernel(in super)]
fn full(_: &Context, shape: &[i64], value: f64, dtype: DType) -> Result<Tensor> {
    Tensor::filled(&sizes(shape)?, dtype, Scalar::Float(value), Account::Activations)
}

#[kernel(in super)]
fn constant(_: &Context, values: &[f64], dtype: DType) -> Result<Tensor> {
    Tensor::from_slice(values, [values.len()])?.converted(dtype)
}

#[kernel(in super)]
fn positions(context: &Context, count: i64) -> Result<Tensor> {
    Tensor::generated(&sizes(&[count])?, DType::I64, &INDEX, context.key)
}

#[kernel(in super)]
fn rand(context: &Context, shape: &[i64], dtype: DType) -> Result<Tensor> {
    let draws = Tensor::generated(&sizes(shape)?, dtype.compute(), &UNIFORM, context.key)?;
    // Rounding to a half could reach 1, so keep only as many bits as it has.
    let steps = match dtype {
        DType::BF16 => 256.0,
        DType::F16 => 2048.0,
        _ => return Ok(draws),
    };
    (ops::floor((draws * steps)?)? / steps)?.converted(dtype)
}

#[kernel(in super)]
fn randn(context: &Context, shape: &[i64], dtype: DType) -> Result<Tensor> {
    fn draw<F: Float>(context: &Context, shape: &[usize]) -> Result<Tensor> {
        fill(shape, |first, chunk: &mut [F]| random::fill_normal(context.key, first, 1, chunk))
    }
    let draw = if dtype == DType::F64 { draw::<f64> } else { draw::<f32> };
    draw(context, &sizes(shape)?)?.converted(dtype)
}

#[kernel(in super)]
fn randint(context: &Context, low: i64, high: i64, shape: &[i64]) -> Result<Tensor> {
    let span = u128::from(high.abs_diff(low));
    fill(&sizes(shape)?, |first, chunk: &mut [i64]| {
        for (value, index) in chunk.iter_mut().zip(first..) {
            *value = low.wrapping_add_unsigned(((u128::from(context.key.element(index)) * span) >> 64) as u64);
        }
    })
}

fn fill<T: Stored>(shape: &[usize], fill_from: impl Fn(u64, &mut [T]) + Sync) -> Result<Tensor> {
    let mut array = Array::new(shape)?;
    parallel::for_each(array.len(), array.chunks_mut(TASK).enumerate(), |(task, chunk)| {
        fill_from((task * TASK) as u64, chunk)
    });
    Ok(array.into_tensor())
}

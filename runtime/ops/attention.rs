//! Fused attention.

use opforge_kernels::cpu::attention::{Attention, Gradients, Mask, Saved};
use opforge_kernels::gemm::MatrixMut;
use opforge_kernels::layout::{Dims, broadcast_shapes, contiguous_strides};

use super::compute::{Factor, Operand, precision_of, with_float};
use super::linalg::{batch_of, broadcasts_to};
use crate::kernel::{Array, Context, Float, Stored};
use crate::{DType, Meta, Precision, Result, Tensor, bail, ensure, kernel};

#[kernel(in super)]
fn attention_meta(
    query: &Meta,
    key: &Meta,
    value: &Meta,
    attn_mask: Option<&Meta>,
    _diagonal: Option<i64>,
    _scale: Option<f64>,
) -> Result<(Meta, Meta)> {
    let shapes = [query, key, value].map(Meta::shape);
    let [&[.., queries, width], &[.., keys, key_width], &[.., values, value_width]] = shapes else {
        bail!(Shape, "query, key and value must each have at least two dimensions")
    };
    ensure!(width == key_width, Shape, "query has {width} features, but key has {key_width}");
    ensure!(keys == values, Shape, "key has {keys} rows, but value has {values}");
    let Some(mut rows) = shapes.iter().try_fold(Dims::new(), |batch, shape| broadcast_shapes(&batch, batch_of(shape)))
    else {
        bail!(Shape, "the batch dimensions of query, key and value do not broadcast")
    };
    rows.push(queries);
    if let Some(mask) = attn_mask {
        let dtype = mask.dtype();
        ensure!(!dtype.is_integer(), DType, "attn_mask must be bool or a float, not {dtype}; cast it first");
        let scores = [&rows[..], &[keys]].concat();
        ensure!(
            broadcasts_to(mask.shape(), &scores),
            Shape,
            "attn_mask does not broadcast to the scores' shape {scores:?}"
        );
    }
    Ok((Meta::new(&[&rows[..], &[value_width]].concat(), query.dtype()), Meta::new(&rows, query.dtype().compute())))
}

#[kernel(in super)]
fn attention(
    context: &Context,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    diagonal: Option<i64>,
    scale: Option<f64>,
) -> Result<(Tensor, Tensor)> {
    let (shape, rows) = (context.output(0)?.shape(), context.output(1)?.shape());
    with_float!(query.dtype(), F => {
        let inputs = Inputs::new(context, [query, key, value], attn_mask)?;
        let attention = inputs.attention::<F>(batch_of(shape), diagonal, scale);
        let (mut out, mut log_sum_exp) = (Heads::like(query, shape)?, Array::new(rows)?);
        attention.forward(out.matrices(), &mut log_sum_exp, &mut Array::new(&[attention.scratch_len()])?);
        Ok((out.finish()?, log_sum_exp.into_tensor()))
    })
}

#[kernel(in super)]
fn attention_grad(
    context: &Context,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    out: &Tensor,
    log_sum_exp: &Tensor,
    out_grad: &Tensor,
    diagonal: Option<i64>,
    scale: Option<f64>,
) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
    // Each head has gradients of its own, and an empty result may have any number of heads.
    if out.numel() == 0 {
        let zeros = |name, input: &Tensor| context.wants(name).then(|| input.zeros_like()).transpose();
        return Ok((zeros("query", query)?, zeros("key", key)?, zeros("value", value)?));
    }
    let batch = batch_of(out.shape());
    with_float!(query.dtype(), F => {
        let heads = |name: &str, input: &Tensor| {
            let shape = [batch, &input.shape()[input.ndim() - 2..]].concat();
            context.wants(name).then(|| Heads::<F>::like(input, &shape)).transpose()
        };
        let mut grads = [heads("query", query)?, heads("key", key)?, heads("value", value)?];

        let inputs = Inputs::new(context, [query, key, value], attn_mask)?;
        let attention = inputs.attention(batch, diagonal, scale);
        let (exact_out, out_grad) = (Factor::unrounded(out)?, Factor::new(context, out_grad)?);
        let is_exact = out.dtype() == F::DTYPE && attention.precision != Precision::BF16;
        let out = is_exact.then(|| exact_out.strided());
        let saved = Saved { out, out_grad: out_grad.strided(), log_sum_exp: &log_sum_exp.values()? };
        let mut scratch = Array::new(&[attention.backward_scratch_len(&saved)])?;
        let [query, key, value] = grads.each_mut().map(|grad| grad.as_mut().map_or(Vec::new(), Heads::matrices));
        attention.backward(saved, Gradients { query, key, value }, &mut scratch);

        let [query, key, value] = grads.map(|grad| grad.map(Heads::finish).transpose());
        Ok((query?, key?, value?))
    })
}

/// The tensors of a call, as the kernel reads them.
struct Inputs {
    operands: [Factor; 3],
    allowed: Option<Operand<u8>>,
    bias: Option<Factor>,
    precision: Precision,
}

impl Inputs {
    fn new(context: &Context, [query, key, value]: [&Tensor; 3], mask: Option<&Tensor>) -> Result<Self> {
        Ok(Self {
            operands: [Factor::new(context, query)?, Factor::new(context, key)?, Factor::new(context, value)?],
            allowed: mask.filter(|mask| !mask.dtype().is_float()).map(Operand::new).transpose()?,
            bias: mask.filter(|mask| mask.dtype().is_float()).map(Factor::unrounded).transpose()?,
            // f16 has more digits than bf16, and is never rounded to it.
            precision: if query.dtype() == DType::F16 { Precision::F32 } else { precision_of(context) },
        })
    }

    fn attention<'a, F: Float>(
        &'a self,
        batch: &'a [usize],
        diagonal: Option<i64>,
        scale: Option<f64>,
    ) -> Attention<'a, F> {
        let [query, key, value] = self.operands.each_ref().map(Factor::strided);
        let mask = match (&self.allowed, &self.bias) {
            (Some(allowed), _) => Mask::Allow(allowed.strided()),
            (_, Some(bias)) => Mask::Add(bias.strided()),
            _ => Mask::None,
        };
        let scale = F::of(scale.unwrap_or(1.0 / (query.matrix_shape()[1].max(1) as f64).sqrt()));
        let diagonal = diagonal.map(|diagonal| diagonal as isize);
        Attention { batch, query, key, value, mask, diagonal, scale, precision: self.precision }
    }
}

/// A result of shape `[.., heads, rows, width]`. Where the heads of an input are interleaved, as after the usual
/// transpose, so are those of the result, and merging them again copies nothing.
struct Heads<F> {
    array: Array<F>,
    shape: Dims,
    strides: Dims,
    dtype: DType,
}

impl<F: Stored> Heads<F> {
    fn like(input: &Tensor, shape: &[usize]) -> Result<Self> {
        let (array, mut strides) = (Array::new(shape)?, contiguous_strides(shape));
        if let (&[.., head, row, _], &[.., heads, _, width], [.., head_stride, row_stride, _]) =
            (input.strides(), shape, &mut strides[..])
            && (1..row).contains(&head)
        {
            (*head_stride, *row_stride) = (width, heads * width);
        }
        Ok(Self { array, shape: shape.into(), strides, dtype: input.dtype() })
    }

    fn matrices(&mut self) -> Vec<MatrixMut<'_, F>> {
        MatrixMut::batch(&mut self.array, &self.shape, &self.strides)
    }

    fn finish(self) -> Result<Tensor> {
        self.array.into_tensor_as(self.dtype)?.restrided(&self.shape, &self.strides, 0)
    }
}

//! Running sums and products, and linear recurrences.

use opforge_kernels::cpu::Axis;

use crate::kernel::{Context, CudaLaunch, CudaSource};
use crate::ops::compute::axis_of;
use crate::{DType, Result, Tensor, kernel};

static SOURCE: CudaSource = CudaSource::new(include_str!("scans.cu"));

/// The steps that one thread takes.
const CHUNK: usize = 32;
/// The words that hold a `Step`.
const STEP_WORDS: usize = 3;

/// The source's `Scan`.
#[derive(Clone)]
struct Scan<'a> {
    context: &'a Context,
    dtype: DType,
    factors: Option<Tensor>,
    terms: Option<Tensor>,
    axis: Axis,
    reverse: bool,
}

impl<'a> Scan<'a> {
    /// A scan with neither factors nor terms yet.
    fn along(context: &'a Context, x: &Tensor, dim: i64) -> Result<Self> {
        Ok(Self { context, dtype: x.dtype(), factors: None, terms: None, axis: axis_of(x, dim)?, reverse: false })
    }

    fn chunks(&self) -> usize {
        self.axis.size.div_ceil(CHUNK).max(1)
    }

    fn queue(&self, launch: CudaLaunch) -> Result<()> {
        let Axis { outer, size, inner } = self.axis;
        let launch = launch.optional_input(self.factors.as_ref()).optional_input(self.terms.as_ref());
        launch.ints([outer, size, inner, self.reverse.into(), CHUNK]).for_each(outer * self.chunks() * inner)
    }

    /// The total of each chunk, and the scan that goes over those.
    fn summarize(&self, steps: Option<&Tensor>) -> Result<(Self, Tensor)> {
        let axis = Axis { size: self.chunks(), ..self.axis };
        let mut totals = self.context.empty(&[axis.outer, axis.size, axis.inner, STEP_WORDS], DType::I64)?;
        self.queue(SOURCE.kernel("summarize", self.dtype).output(&mut totals).optional_input(steps))?;
        Ok((Self { axis, ..self.clone() }, totals))
    }

    /// Scans `steps`, or else the elements, into `out`, or else in place.
    fn finish(&self, out: Option<&mut Tensor>, steps: Option<&mut Tensor>) -> Result<()> {
        let mut totals = None;
        if self.chunks() > 1 {
            let (shorter, own) = self.summarize(steps.as_deref())?;
            shorter.finish(None, Some(totals.insert(own)))?;
        }
        let launch = SOURCE.kernel("finish", self.dtype).optional_output(out).optional_output(steps);
        self.queue(launch.optional_input(totals.as_ref()))
    }

    fn running(&self, shape: &[usize]) -> Result<Tensor> {
        let mut out = self.context.empty(shape, self.dtype)?;
        if out.numel() > 0 {
            self.finish(Some(&mut out), None)?;
        }
        Ok(out)
    }
}

#[kernel(in crate::ops)]
fn cumsum_cuda(context: &Context, x: &Tensor, dim: i64) -> Result<Tensor> {
    Scan { terms: Some(x.contiguous()?), ..Scan::along(context, x, dim)? }.running(x.shape())
}

#[kernel(in crate::ops)]
fn cumprod_cuda(context: &Context, x: &Tensor, dim: i64) -> Result<Tensor> {
    Scan { factors: Some(x.contiguous()?), ..Scan::along(context, x, dim)? }.running(x.shape())
}

#[kernel(in crate::ops)]
fn recurrence_cuda(context: &Context, factors: &Tensor, terms: &Tensor, dim: i64, reverse: bool) -> Result<Tensor> {
    let scan = Scan::along(context, terms, dim)?;
    Scan { factors: Some(factors.contiguous()?), terms: Some(terms.contiguous()?), reverse, ..scan }
        .running(terms.shape())
}

#[kernel(in crate::ops)]
fn prod_cuda(context: &Context, x: &Tensor, dim: i64, _keepdim: bool) -> Result<Tensor> {
    let whole = Scan { factors: Some(x.contiguous()?), ..Scan::along(context, x, dim)? };
    let (mut scan, mut totals) = whole.summarize(None)?;
    while scan.axis.size > 1 {
        (scan, totals) = scan.summarize(Some(&totals))?;
    }
    let mut out = context.empty(context.output(0)?.shape(), x.dtype())?;
    scan.finish(Some(&mut out), Some(&mut totals))?;
    Ok(out)
}

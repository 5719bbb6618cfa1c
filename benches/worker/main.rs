//! opforge's side of the comparisons that `benches/run` makes.

mod axes;
mod gpt;
mod ops;
mod protocol;
mod sequences;
mod vision;

use opforge::memory::{Ledger, release_cached_memory};
use opforge::recompute::Budget;
use opforge::{Precision, Tensor};
use protocol::{Result, classes, sizes};

/// Returns a tensor by which to check the run.
type Case = Box<dyn FnMut(&str) -> opforge::Result<Tensor>>;

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--serve") {
        println!("run this benchmark through benches/run");
        return Ok(());
    }
    protocol::serve(counted, |(result, peak)| {
        // With no ops, whose temporaries would push the next run's buffers out of the pool.
        let check =
            result.values::<f32>()?.iter().map(|value| f64::from(value.abs())).sum::<f64>() / result.numel() as f64;
        Ok(format!("\"check\": {check}, \"peak\": {peak}"))
    })
}

/// The case, with its peak activation bytes. The setting `release` only gives back cached buffers.
fn counted(name: &str, given: &[usize], variant: &str) -> Result<protocol::Case<(Tensor, usize)>> {
    let mut case = match name {
        "gpt" => gpt::training(sizes(given)?, variant),
        "gemms" => gpt::products(sizes(given)?),
        "blocks" => gpt::blocks(sizes(given)?),
        "chain" => chain(sizes(given)?),
        "copy" => copy(sizes(given)?),
        "axes" => axes::case(variant, sizes(given)?),
        "sequence" => sequences::case(variant, sizes(given)?),
        "vision" => vision::case(variant, sizes(given)?),
        "attention" => ops::attention(sizes(given)?),
        "product" => ops::product(sizes(given)?, variant),
        "conv2d" => ops::conv2d(sizes(given)?),
        _ => ops::on_rows(name, sizes(given)?, variant),
    }?;
    let ledger = Ledger::new();
    Ok(Box::new(move |setting| {
        if setting == "release" {
            release_cached_memory();
            return Ok((Tensor::scalar(0.0_f32)?, 0));
        }
        ledger.reset_peak();
        Ok((ledger.scope(|| case(setting))?, ledger.peak_activation_bytes()))
    }))
}

/// Many tiny ops, so that all the time is overhead. The setting is a budget, or empty.
fn chain([length]: [usize; 1]) -> opforge::Result<Case> {
    let x = noise(&[16], 1, 1.0, 0.0)?.requiring_grad()?;
    Ok(Box::new(move |budget| {
        let step = || {
            let loss = (0..length / 2).try_fold(x.clone(), |h, _| h.sin()? * 1.001)?.sum()?;
            loss.backward().map(|()| loss)
        };
        if budget.is_empty() { step() } else { budget.parse::<Budget>()?.scope(step) }
    }))
}

/// The yardstick for memory-bound ops: `memcpy` of so many f32s, with a thread on each part.
fn copy([rows, cols]: [usize; 2]) -> opforge::Result<Case> {
    let (source, mut target) = (noise(&[rows, cols], 1, 1.0, 0.0)?, opforge::kernel::Array::new(&[rows, cols])?);
    Ok(Box::new(move |_| {
        let (source, part) = (source.values::<f32>()?, (rows * cols).div_ceil(opforge::threads()));
        let parts = target.chunks_mut(part).zip(source.chunks(part));
        opforge_kernels::parallel::for_each(usize::MAX, parts, |(to, from)| to.copy_from_slice(from));
        Tensor::scalar(target[0])
    }))
}

fn precision_of(variant: &str) -> Precision {
    if variant == "autocast" { Precision::BF16 } else { Precision::F32 }
}

fn noise(shape: &[usize], salt: u32, amplitude: f32, center: f32) -> opforge::Result<Tensor> {
    Tensor::from_slice(&protocol::noise(shape, salt, amplitude, center), shape)
}

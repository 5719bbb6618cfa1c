//! Calls from the tasks of another pool, whose workers take up other tasks whenever they wait inside it.

use std::cell::Cell;

use opforge::autograd::is_grad_enabled;
use opforge::memory::Ledger;
use opforge::random::{self, Stream};
use opforge::recompute::Budget;
use opforge::{DType, Device, Param, Result, Tensor, no_grad, ops};
use rayon::prelude::*;

use crate::support::values;

const TASKS: u64 = 64;
/// Enough for a kernel to use threads of its own.
const LEN: usize = 1 << 20;

fn on_rayon<T: Send>(task: impl Fn(u64) -> Result<T> + Send + Sync) -> Result<Vec<T>> {
    thread_local!(static BUSY: Cell<bool> = const { Cell::new(false) });
    let alone = |index| {
        assert!(!BUSY.replace(true), "task {index} began inside another");
        let result = task(index);
        BUSY.set(false);
        result
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.install(|| (0..TASKS).into_par_iter().map(alone).collect())
}

fn ones() -> Result<Tensor> {
    Tensor::ones([LEN], DType::F32)
}

fn range(gradient: Option<Tensor>) -> Result<[f32; 2]> {
    let gradient = gradient.expect("a gradient");
    Ok([gradient.amin()?.item()?, gradient.amax()?.item()?])
}

#[test]
fn no_grad_in_one_task_cuts_no_gradient_of_another() -> Result<()> {
    let w = Param::new(ones()?)?;
    let sums = on_rayon(|_| no_grad(|| ops::sum(ops::sin(&w)?)).and_then(|_| ops::sum(&w)))?;
    ops::stack(sums)?.sum()?.backward()?;
    assert_eq!(range(w.grad()?)?, [TASKS as f32; 2]);
    Ok(())
}

#[test]
fn each_task_runs_a_backward_pass_of_its_own() -> Result<()> {
    let gradients = on_rayon(|task| {
        let x = ones()?.requiring_grad()?;
        (x.square()? * task as f64)?.sum()?.backward()?;
        range(x.grad()?)
    })?;
    assert_eq!(gradients, (0..TASKS).map(|task| [2.0 * task as f32; 2]).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn each_task_draws_from_its_own_seed() -> Result<()> {
    let draw = |task| {
        random::seed(task);
        ones()?.sin()?;
        Ok(values(&Tensor::rand([2], DType::F64)?))
    };
    assert_eq!(on_rayon(draw)?, (0..TASKS).map(draw).collect::<Result<Vec<_>>>()?);
    Ok(())
}

#[test]
fn all_tasks_run_backward_into_one_parameter() -> Result<()> {
    let w = Param::new(ones()?)?;
    on_rayon(|_| ops::square(&w)?.sum()?.backward())?;
    assert_eq!(range(w.grad()?)?, [2.0 * TASKS as f32; 2]);
    Ok(())
}

#[test]
fn no_scope_reaches_another_task() -> Result<()> {
    let x = ones()?;
    let peaks = on_rayon(|task| {
        assert_eq!((is_grad_enabled(), Device::current(), Stream::current()), (true, Device::Cpu, Stream::new(0)));
        let (ledger, work) = (Ledger::new(), || no_grad(|| Device::Cuda(7).scope(|| x.sin())));
        ledger.scope(|| Budget::new(4 * LEN).scope(|| Stream::new(task + 1).scope(work)))?;
        Ok(ledger.peak_activation_bytes())
    })?;
    assert_eq!(peaks, [4 * LEN; TASKS as usize]);
    Ok(())
}

#[test]
#[cfg(unix)]
fn an_absurd_number_of_threads_is_capped() {
    crate::support::in_a_process(
        "threads::an_absurd_number_of_threads_is_capped",
        "export OPFORGE_NUM_THREADS=100000",
        || {
            assert_eq!(opforge::threads(), 8 * std::thread::available_parallelism().unwrap().get());
            assert_eq!(ones().unwrap().sum().unwrap().item::<f32>().unwrap(), LEN as f32);
        },
    );
}

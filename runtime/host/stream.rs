//! Ordering our work on a GPU with that of a host, which has streams of its own.

use std::cell::RefCell;

use opforge_kernels::cuda::{self, ForeignStream};

use crate::{Device, Result, scoped};

thread_local! {
    static CURRENT: RefCell<Option<ForeignStream>> = const { RefCell::new(None) };
}

/// Runs `body` as if its work on a GPU were queued on another library's stream.
///
/// That library will never ask for a kernel's faults. So if `body` queues one that checks indices, this waits for it.
pub fn on_stream<R>(device: Device, stream: ForeignStream, body: impl FnOnce() -> Result<R>) -> Result<R> {
    let (gpu, mut body, mut outcome) = (cuda::gpu(device)?, Some(body), None);
    let mut run = || {
        outcome = body.take().map(|body| {
            let result = scoped::with(&CURRENT, Some(stream), body);
            gpu.report_faults()?;
            result
        });
    };
    gpu.beside(stream, &mut run)?;
    outcome.expect("the body has run")
}

#[cfg(feature = "dlpack")]
pub(super) fn current() -> Option<ForeignStream> {
    CURRENT.with_borrow(|stream| *stream)
}

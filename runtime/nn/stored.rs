//! Fitting a stored tensor to a parameter.

use opforge_kernels::memory::Account;

use crate::{Error, ErrorKind, Meta, Result, Tensor};

pub(crate) fn mismatch(stored: &Meta, wanted: &Meta) -> Error {
    Error::new(ErrorKind::Format, format_args!("it is stored as {stored:?}, but the model needs {wanted:?}"))
}

/// Floats convert, but nothing else does.
pub(crate) fn check_fit(stored: &Meta, wanted: &Meta) -> Result<()> {
    let convertible = stored.dtype() == wanted.dtype() || stored.dtype().is_float() && wanted.dtype().is_float();
    if convertible && stored.shape() == wanted.shape() { Ok(()) } else { Err(mismatch(stored, wanted)) }
}

/// A stored tensor in the form that a parameter holds, so that setting it allocates nothing.
pub(crate) fn fitted(stored: Tensor, wanted: &Meta) -> Result<Tensor> {
    check_fit(&stored.meta(), wanted)?;
    let ready = stored.dtype() == wanted.dtype() && stored.fills_buffer();
    if ready { Ok(stored) } else { stored.copied(wanted.dtype(), Account::State) }
}

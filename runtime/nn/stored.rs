//! Fitting a stored tensor to a parameter.

use std::cell::RefCell;

use opforge_kernels::memory::Account;

use crate::param::Source;
use crate::{Error, ErrorKind, Meta, Param, Result, Tensor, scoped};

pub(crate) fn mismatch(stored: &Meta, wanted: &Meta) -> Error {
    Error::new(ErrorKind::Format, format_args!("it is stored as {stored:?}, but the model needs {wanted:?}"))
}

/// Floats convert, but nothing else does.
pub(crate) fn check_fit(stored: &Meta, wanted: &Meta) -> Result<()> {
    let convertible = stored.dtype() == wanted.dtype() || stored.dtype().is_float() && wanted.dtype().is_float();
    if convertible && stored.shape() == wanted.shape() { Ok(()) } else { Err(mismatch(stored, wanted)) }
}

/// A stored tensor in the form that a parameter holds, so that setting it allocates nothing.
pub(crate) struct Fitted {
    value: Tensor,
    /// If it came from a file and had to be rounded to a half.
    unrounded: Option<Source>,
}

impl Fitted {
    pub(crate) fn read(source: Source, wanted: &Meta) -> Result<Self> {
        // A reader that opens no file may hold a whole model, or give each tensor only once, so it is not kept.
        let (stored, is_from_file) = scoped::with(&HAS_READ_FILE, false, || (source(), HAS_READ_FILE.take()));
        let stored = stored?;
        check_fit(&stored.meta(), wanted)?;
        let is_rounded = wanted.dtype().size() == 2 && stored.dtype().size() > 2;
        let ready = stored.dtype() == wanted.dtype() && stored.fills_buffer();
        let value = if ready { stored } else { stored.copied(wanted.dtype(), Account::State)? };
        Ok(Self { value, unrounded: (is_rounded && is_from_file).then_some(source) })
    }

    pub(crate) fn into_value(self) -> Tensor {
        self.value
    }

    pub(crate) fn into_param(self) -> Result<Param> {
        Param::new(self.value).inspect(|param| param.set_unrounded(self.unrounded))
    }

    pub(crate) fn set(self, param: &Param) -> Result<()> {
        param.set(self.value).map(|()| param.set_unrounded(self.unrounded))
    }
}

thread_local! {
    static HAS_READ_FILE: RefCell<bool> = const { RefCell::new(false) };
}

pub(crate) fn note_read_from_file() {
    HAS_READ_FILE.set(true);
}

//! Fitting a stored tensor to a parameter.

use std::cell::RefCell;
use std::sync::Arc;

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
    /// If it had to be rounded to a half.
    unrounded: Option<Source>,
}

impl Fitted {
    pub(crate) fn read(read: impl FnOnce() -> Result<Tensor>, wanted: &Meta) -> Result<Self> {
        let (stored, from_file) = scoped::with(&LAST_READ, Some(None), || (read(), LAST_READ.take().flatten()));
        let stored = stored?;
        check_fit(&stored.meta(), wanted)?;
        let is_rounded = wanted.dtype().size() == 2 && stored.dtype().size() > 2;
        let unrounded = is_rounded.then(|| source_of(&stored, from_file));
        let ready = stored.dtype() == wanted.dtype() && stored.fills_buffer();
        Ok(Self { value: if ready { stored } else { stored.copied(wanted.dtype(), Account::State)? }, unrounded })
    }

    pub(crate) fn into_param(self) -> Result<Param> {
        Param::new(self.value).inspect(|param| param.set_unrounded(self.unrounded))
    }

    pub(crate) fn set(self, param: &Param) -> Result<()> {
        param.set(self.value).map(|()| param.set_unrounded(self.unrounded))
    }
}

/// A tensor straight from a file, and the way to read it again.
type FromFile = (Tensor, Source);

thread_local! {
    /// It is `Some` while a parameter is being read.
    static LAST_READ: RefCell<Option<Option<FromFile>>> = const { RefCell::new(None) };
}

/// Notes that a tensor can be read again, so that a half parameter which is made of it need not hold on to it.
pub(crate) fn note_read(tensor: &Tensor, again: Source) {
    LAST_READ.with_borrow_mut(|last| last.as_mut().map(|last| *last = Some((tensor.clone(), again))));
}

/// The reader of a parameter may be the user's, which is called only once, and may give a view of what it has read.
fn source_of(stored: &Tensor, from_file: Option<FromFile>) -> Source {
    let (layout, stored) = (stored.layout().clone(), stored.detach());
    match from_file.filter(|(whole, _)| Arc::ptr_eq(whole.buffer(), stored.buffer())) {
        Some((_, again)) => Arc::new(move || again()?.restrided(layout.shape(), layout.strides(), layout.offset())),
        None => {
            stored.buffer().recharge_as_state();
            Arc::new(move || Ok(stored.clone()))
        }
    }
}

//! Tensors on their way between PyTorch and opforge, and the settings of PyTorch that a call follows.
#![allow(unsafe_code)]

use dlpark::legacy::Dlpack;
use dlpark::python::ImportedDlpack;
use opforge::host::{self, ForeignStream};
use opforge::{Device, ErrorKind, Tensor};
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// The functions that every call needs. They speak DLPack's legacy form, which all versions of PyTorch know.
pub(crate) struct Torch {
    to_dlpack: Py<PyAny>,
    from_dlpack: Py<PyAny>,
    get_num_threads: Py<PyAny>,
}

impl Torch {
    pub(crate) fn import(py: Python<'_>) -> PyResult<Self> {
        let (torch, dlpack) = (py.import("torch")?, py.import("torch.utils.dlpack")?);
        Ok(Self {
            to_dlpack: dlpack.getattr("to_dlpack")?.unbind(),
            from_dlpack: dlpack.getattr("from_dlpack")?.unbind(),
            get_num_threads: torch.getattr("get_num_threads")?.unbind(),
        })
    }

    pub(crate) fn borrow(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        let capsule = self.to_dlpack.bind(tensor.py()).call1((tensor,))?;
        let lent = dlpark::python::from_dlpack(capsule.as_borrowed(), None, None)?;
        // SAFETY: the capsule keeps the memory alive. As with any op of PyTorch's, no thread may write it meanwhile.
        let borrowed = unsafe {
            match lent {
                ImportedDlpack::Legacy(lent) => host::from_dlpack(lent),
                ImportedDlpack::Versioned(lent) => host::from_dlpack(lent),
            }
        };
        borrowed.map_err(|error| match tensor.getattr("dtype") {
            Ok(dtype) if error.kind() == ErrorKind::DType => crate::values::unknown_dtype(&dtype.to_string()),
            _ => raised(error),
        })
    }

    pub(crate) fn adopt<'py>(&self, py: Python<'py>, tensor: Dlpack) -> PyResult<Bound<'py, PyAny>> {
        self.from_dlpack.bind(py).call1((tensor,))
    }

    /// Runs `body` without the GIL, on as many threads as PyTorch would use, and in order with its current stream.
    pub(crate) fn run<R: Send>(
        &self,
        py: Python<'_>,
        device: Device,
        body: impl FnOnce() -> opforge::Result<R> + Send,
    ) -> PyResult<R> {
        let threads = self.get_num_threads.bind(py).call0()?.extract()?;
        let stream = if let Device::Cuda(ordinal) = device { Some(current_stream(py, ordinal)?) } else { None };
        let ordered = || match stream {
            Some(stream) => host::on_stream(device, stream, body),
            None => body(),
        };
        py.detach(|| opforge::with_threads(threads, ordered)).map_err(raised)
    }
}

fn current_stream(py: Python<'_>, ordinal: u8) -> PyResult<ForeignStream> {
    let stream = py.import("torch.cuda")?.call_method1("current_stream", (ordinal,))?;
    // SAFETY: PyTorch's streams come from a pool that it never destroys.
    Ok(unsafe { ForeignStream::new(stream.getattr("cuda_stream")?.extract()?) })
}

/// The exception that PyTorch would raise for such a mistake.
pub(crate) fn raised(error: opforge::Error) -> PyErr {
    let (kind, message) = (error.kind(), error.without_site().to_string());
    match kind {
        ErrorKind::Argument => PyValueError::new_err(message),
        ErrorKind::Index => PyIndexError::new_err(message),
        ErrorKind::Memory => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

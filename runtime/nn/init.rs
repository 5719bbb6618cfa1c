//! Where a new parameter's value comes from.

use std::fmt::{self, Display};
use std::sync::Arc;

use opforge_kernels::Scalar;
use opforge_kernels::memory::Account;

use super::join;
use super::stored::Fitted;
use crate::random::Stream;
use crate::{DType, Meta, Param, Result, Tensor, ensure, no_grad, ops};

/// Makes parameters, from a seed or from stored tensors.
///
/// A value depends only on the seed and the parameter's name, and not on what else is built or in what order. So a
/// pipeline stage that is built alone gets the weights that it has in the whole model.
///
/// ```
/// use opforge::nn::{Fill, Init};
///
/// let make = |init: Init| init.param("gain", &[4], Fill::Normal(0.02))?.tensor().to_vec::<f32>();
/// assert_eq!(make(Init::new(0).at("blocks").at(3))?, make(Init::new(0).at("blocks.3"))?);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone)]
pub struct Init {
    source: Source,
    path: String,
    dtype: DType,
    weights: Option<Fill>,
}

#[derive(Clone)]
enum Source {
    Seed(u64),
    Stored(Arc<Reader>),
}

type Reader = dyn Fn(&str) -> Result<Tensor> + Send + Sync;

/// The distribution of a new parameter's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fill {
    /// This value throughout.
    Constant(f64),
    /// Normal, with mean 0 and this standard deviation.
    Normal(f64),
    /// Uniform, up to this far from 0.
    Uniform(f64),
}

impl Init {
    /// Draws f32 parameters from a seed. The thread's random stream is neither read nor moved.
    pub fn new(seed: u64) -> Self {
        Self { source: Source::Seed(seed), path: String::new(), dtype: DType::F32, weights: None }
    }

    /// Asks `read` for each parameter by its full name, checks the shape and converts to the dtype. A model that is
    /// built this way is in memory only once, and does not exist until it is whole.
    ///
    /// Where `read` makes a half of wider floats from [`Weights`](crate::store::Weights), it is asked again at that
    /// parameter's first optimizer step, for the master copy.
    pub fn from_fn(read: impl Fn(&str) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self { source: Source::Stored(Arc::new(read)), ..Self::new(0) }
    }

    /// Makes parameters of another float dtype.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Replaces the layers' own choice of fill in [`Init::weight`].
    #[must_use]
    pub fn weights(self, fill: Fill) -> Self {
        Self { weights: Some(fill), ..self }
    }

    /// For a part of the model. `name` should be the part's field name, index or key.
    #[must_use]
    pub fn at(&self, name: impl Display) -> Self {
        Self { path: join(&self.path, name), ..self.clone() }
    }

    /// A trainable parameter.
    pub fn param(&self, name: &str, shape: &[usize], fill: Fill) -> Result<Param> {
        let name = join(&self.path, name);
        no_grad(|| self.make(&name, shape, fill)).map_err(|error| error.context(format_args!("parameter `{name}`")))
    }

    /// A layer's main parameter, named `weight`, filled with `default` unless [`Init::weights`] says otherwise.
    pub fn weight(&self, shape: &[usize], default: Fill) -> Result<Param> {
        self.param("weight", shape, self.weights.unwrap_or(default))
    }

    /// A [buffer](Param::buffer) of any dtype, which starts with `value` throughout unless it is stored.
    pub fn buffer(&self, name: &str, shape: &[usize], dtype: DType, value: f64) -> Result<Param> {
        let name = join(&self.path, name);
        let made = match &self.source {
            Source::Seed(_) => Tensor::filled(shape, dtype, Scalar::Float(value), Account::State),
            Source::Stored(read) => fitted(read, &name, &Meta::new(shape, dtype)).map(Fitted::into_value),
        };
        made.and_then(Param::buffer).map_err(|error| error.context(format_args!("buffer `{name}`")))
    }

    pub(super) fn is_stored(&self) -> bool {
        matches!(self.source, Source::Stored(_))
    }

    fn make(&self, name: &str, shape: &[usize], fill: Fill) -> Result<Param> {
        let dtype = self.dtype;
        ensure!(dtype.is_float(), DType, "only a float can be trained, not {dtype}");
        let seed = match &self.source {
            Source::Seed(seed) => *seed,
            Source::Stored(read) => return fitted(read, name, &Meta::new(shape, dtype))?.into_param(),
        };
        // Halves are rounded from the same f32 draws.
        let drawn = Stream::new(seed).for_parameter(name).scope(|| match fill {
            Fill::Constant(value) => Tensor::filled(shape, dtype, Scalar::Float(value), Account::State),
            Fill::Normal(deviation) => ops::randn(shape, dtype.compute())? * deviation,
            Fill::Uniform(bound) => ops::sub((ops::rand(shape, dtype.compute())? * (2.0 * bound))?, bound),
        })?;
        Param::new(drawn.converted(dtype)?)
    }
}

fn fitted(read: &Arc<Reader>, name: &str, wanted: &Meta) -> Result<Fitted> {
    let (read, name) = (read.clone(), name.to_owned());
    Fitted::read(Arc::new(move || read(&name)), wanted)
}

impl fmt::Debug for Init {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Init").field("path", &self.path).field("dtype", &self.dtype).finish_non_exhaustive()
    }
}

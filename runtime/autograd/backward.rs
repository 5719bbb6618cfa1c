//! Starting a backward pass.

use opforge_kernels::Scalar;
use opforge_kernels::memory::Account;

use super::engine::{self, Frontier, Targets, Watcher};
use super::mode::with_grad;
use super::part::Share;
use crate::{Device, Error, ErrorKind, Result, Tensor, ensure, recompute};

impl Tensor {
    /// Adds the gradient of this one-element tensor to every [`Param`](crate::Param) and
    /// [starting point](Tensor::requiring_grad) that it depends on, and frees the graph as it goes.
    pub fn backward(&self) -> Result<()> {
        Backward::new().root(self).accumulate()
    }
}

/// A backward pass with options.
///
/// ```
/// use opforge::{Tensor, autograd::Backward};
///
/// let x = Tensor::scalar(3.0_f64)?.requiring_grad()?;
/// let cube = (&x * &x * &x)?;
/// let slope = Backward::new().root(&cube).create_graph().gradient(&x)?.unwrap();
/// let curvature = Backward::new().root(&slope).gradient(&x)?.unwrap();
/// assert_eq!([slope.item::<f64>()?, curvature.item()?], [27.0, 18.0]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Backward {
    roots: Vec<Root>,
    keep_graph: bool,
    create_graph: bool,
}

/// It does not hold the root's own buffer, which backward may have no use for.
#[derive(Clone)]
pub(crate) struct Root {
    meta: crate::Meta,
    device: Device,
    edge: Option<super::Edge>,
    seed: Option<Tensor>,
}

impl Root {
    pub(crate) fn of(tensor: &Tensor) -> Self {
        Self { meta: tensor.meta(), device: tensor.device(), edge: tensor.edge().cloned(), seed: None }
    }

    /// A gradient for it with one value throughout.
    pub(crate) fn filled(&self, value: f64) -> Result<Tensor> {
        let Self { meta, device, .. } = self;
        device.scope(|| Tensor::filled(meta.shape(), meta.dtype(), Scalar::Float(value), Account::Activations))
    }
}

impl Backward {
    /// A pass with no roots yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts from a tensor of one element, with gradient 1. The gradients from several roots add up.
    pub fn root(mut self, tensor: &Tensor) -> Self {
        self.roots.push(Root::of(tensor));
        self
    }

    /// Starts from any tensor, with a gradient of the same shape and dtype, or a number for every element.
    pub fn seeded(mut self, tensor: &Tensor, gradient: impl Into<Tensor>) -> Self {
        self.roots.push(Root { seed: Some(gradient.into()), ..Root::of(tensor) });
        self
    }

    /// As [`Backward::seeded`], from a tensor that is gone, with a gradient that may come from another device.
    pub(crate) fn seeded_root(mut self, root: Root, gradient: &Tensor) -> Result<Self> {
        self.roots.push(Root { seed: Some(gradient.moved(root.device)?), ..root });
        Ok(self)
    }

    /// Leaves the graph whole, so that backward can run through it again.
    pub fn keep_graph(mut self) -> Self {
        self.keep_graph = true;
        self
    }

    /// Makes the results of [`Backward::gradients`] differentiable in turn, through composite rules. Keeps the graph.
    pub fn create_graph(mut self) -> Self {
        self.create_graph = true;
        self.keep_graph()
    }

    /// Adds the gradients to the parameters and starting points that the roots depend on.
    pub fn accumulate(self) -> Result<()> {
        self.accumulate_watched(None)
    }

    pub(crate) fn accumulate_watched(self, watcher: Option<Watcher>) -> Result<()> {
        ensure!(!self.create_graph, Autograd, "accumulated gradients have no graph; use create_graph with gradients");
        ensure!(
            self.roots.iter().any(|root| root.edge.is_some()),
            Autograd,
            "backward has nothing to do: the result depends on no trainable parameter, or was made under no_grad"
        );
        self.run(|frontier, keep| engine::accumulate(frontier, None, keep, watcher))
    }

    /// Returns the gradients of these tensors or parameters, computing nothing else and adding to nothing. A gradient
    /// is absent where the roots do not depend on that input.
    pub fn gradients(self, inputs: impl IntoIterator<Item: Into<Tensor>>) -> Result<Vec<Option<Tensor>>> {
        let edges = edges_of(inputs)?;
        self.run(|frontier, keep| {
            let mut targets = Targets::new(edges, &frontier);
            engine::run_to(frontier, &mut targets, keep, None)?;
            Ok(targets.take())
        })
    }

    /// As [`Backward::gradients`], for one input.
    pub fn gradient(self, input: impl Into<Tensor>) -> Result<Option<Tensor>> {
        Ok(self.gradients([input])?.pop().flatten())
    }

    /// Returns the gradients of `inputs` now, and leaves all others to the [`WeightHalf`]. Nothing is computed twice.
    pub fn input_half(
        self,
        inputs: impl IntoIterator<Item: Into<Tensor>>,
    ) -> Result<(Vec<Option<Tensor>>, WeightHalf)> {
        self.input_half_to(edges_of(inputs)?)
    }

    pub(crate) fn input_half_to(self, edges: Vec<super::Edge>) -> Result<(Vec<Option<Tensor>>, WeightHalf)> {
        ensure!(!self.create_graph, Autograd, "a backward pass in two halves cannot create a graph");
        self.run(|frontier, keep| {
            let (mut done, mut rest) = (Targets::new(edges, &frontier), Frontier::default());
            engine::run_to(frontier, &mut done, keep, Some(&mut rest))?;
            Ok((done.take(), WeightHalf { rest, done, keep }))
        })
    }

    fn run<R>(self, pass: impl FnOnce(Frontier, bool) -> Result<R>) -> Result<R> {
        as_pass(self.keep_graph, self.create_graph, || {
            let mut frontier = Frontier::default();
            for Root { meta, device, edge, seed } in self.roots {
                let filled =
                    |value| device.scope(|| Tensor::filled(meta.shape(), meta.dtype(), value, Account::Activations));
                let seed = match seed {
                    Some(seed) if let Some(number) = seed.as_number() => filled(number)?,
                    Some(seed) => {
                        ensure!(
                            seed.meta() == meta,
                            Shape,
                            "backward from {meta:?} was given a gradient that is {:?}",
                            seed.meta()
                        );
                        let own = seed.device();
                        ensure!(own == device, Device, "backward on {device} was given a gradient on {own}");
                        seed
                    }
                    None => {
                        ensure!(
                            meta.numel() == 1,
                            Shape,
                            "backward needs one element, not {meta:?}; sum it, or use Backward::seeded"
                        );
                        filled(Scalar::Int(1))?
                    }
                };
                edge.map_or(Ok(()), |edge| frontier.add(&edge, Share::Whole(seed)))?;
            }
            pass(frontier, self.keep_graph)
        })
    }
}

fn as_pass<R>(keep_graph: bool, create_graph: bool, body: impl FnOnce() -> R) -> R {
    with_grad(create_graph, || recompute::backward_pass(keep_graph, create_graph, body))
}

fn edges_of(inputs: impl IntoIterator<Item: Into<Tensor>>) -> Result<Vec<super::Edge>> {
    let untracked = |index| Error::new(ErrorKind::Autograd, format_args!("input {index} does not require a gradient"));
    inputs
        .into_iter()
        .enumerate()
        .map(|(index, input)| input.into().edge().cloned().ok_or_else(|| untracked(index)))
        .collect()
}

/// What is left of a backward pass after [`Backward::input_half`].
#[must_use]
pub struct WeightHalf {
    rest: Frontier,
    done: Targets,
    keep: bool,
}

impl WeightHalf {
    /// Adds the remaining gradients to their parameters.
    pub fn accumulate(self) -> Result<()> {
        self.accumulate_watched(None)
    }

    pub(crate) fn accumulate_watched(self, watcher: Option<Watcher>) -> Result<()> {
        as_pass(self.keep, false, || engine::accumulate(self.rest, Some(&self.done), self.keep, watcher))
    }
}

impl std::fmt::Debug for Backward {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let roots: Vec<_> = self.roots.iter().map(|root| &root.meta).collect();
        f.debug_struct("Backward")
            .field("roots", &roots)
            .field("keep_graph", &self.keep_graph)
            .field("create_graph", &self.create_graph)
            .finish()
    }
}

impl std::fmt::Debug for WeightHalf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WeightHalf").finish_non_exhaustive()
    }
}

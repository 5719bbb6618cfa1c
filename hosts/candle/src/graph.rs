//! Puts a call into candle's graph, whose custom ops have at most three inputs and one output.
//!
//! ```text
//! input -> Link -> Link -> .. -> Hub -> Outlet -> result
//!          input --^               `--> Outlet -> result
//! ```
//!
//! Only tiny tensors pass between these. In backward, candle visits every outlet before the hub and the hub before any
//! link. So the outlets leave their gradients with the call, the hub runs it once, and each link takes its own result.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CustomOp1, CustomOp2, DType, Device, Error, Layout, Result, Shape, Storage, Tensor};
use opforge::host::{Call, Gradient};

use crate::lending::{Input, into_storage, with_borrowed};

/// candle's own switch for gradients that can be differentiated in turn.
static KEEPS_GRAPH_OF_GRADIENTS: LazyLock<bool> =
    LazyLock::new(|| std::env::var("CANDLE_GRAD_DO_NOT_DETACH").is_ok_and(|value| !matches!(&*value, "" | "0")));

pub(crate) enum Function {
    Op(Call),
    Gradient(Gradient),
}

struct Node {
    name: &'static str,
    function: Function,
    wanted: Vec<usize>,
    differentiable: Vec<usize>,
    /// It is filled once the results are made.
    kept: OnceLock<Vec<Kept>>,
    /// Gradients on their way to the hub and from it. Several threads may run backward through one graph.
    in_flight: Mutex<HashMap<(ThreadId, End), Tensor>>,
}

struct Kept {
    input: Input,
    /// Its outlet, if it is a differentiable result. It is then detached, or it would own the node that owns it.
    outlet: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    Link(usize),
    Outlet(usize),
}

pub(crate) fn trainable(inputs: &[Input]) -> Vec<usize> {
    let is_tracked = |tensor: &Tensor| tensor.track_op() && tensor.dtype().is_float();
    (0..inputs.len()).filter(|&place| is_tracked(&inputs[place].tensor)).collect()
}

/// The results as candle's tensors, through which gradients lead back to the inputs.
pub(crate) fn record(
    name: &'static str,
    function: Function,
    inputs: Vec<Input>,
    results: Vec<opforge::Tensor>,
) -> Result<Vec<Tensor>> {
    let (wanted, kept, differentiable) = match &function {
        Function::Op(call) => {
            let retention = call.retention(&trainable(&inputs));
            (retention.wanted, retention.kept, retention.differentiable)
        }
        Function::Gradient(_) if *KEEPS_GRAPH_OF_GRADIENTS => {
            (trainable(&inputs), (0..inputs.len()).collect(), (0..results.len()).collect())
        }
        Function::Gradient(_) => Default::default(),
    };
    if wanted.is_empty() {
        return results.into_iter().map(|result| into_storage(result).map(constant)).collect();
    }
    let node =
        Arc::new(Node { name, function, wanted, differentiable, kept: OnceLock::new(), in_flight: Mutex::default() });
    let mut chain = Tensor::zeros((), DType::F32, &Device::Cpu)?;
    for (number, &place) in node.wanted.iter().enumerate() {
        chain = chain.apply_op2(&inputs[place].tensor, Link { node: node.clone(), number })?;
    }
    let (hub, mut all) = (chain.apply_op1(Hub(node.clone()))?, inputs);
    let first_result = all.len();
    for (at, result) in results.into_iter().enumerate() {
        let (is_bool, storage) = (result.dtype() == opforge::DType::Bool, into_storage(result)?);
        let tensor = match node.outlet_of(at) {
            Some(number) => node.outlet(&hub, number, storage)?,
            None => constant(storage),
        };
        all.push(Input { tensor, is_bool });
    }
    let keep = |place: usize| {
        let (Input { tensor, is_bool }, result) = (all[place].clone(), place.checked_sub(first_result));
        let tensor = if result.is_some() { tensor.detach() } else { tensor };
        Kept { input: Input { tensor, is_bool }, outlet: result.and_then(|at| node.outlet_of(at)) }
    };
    node.kept.get_or_init(|| kept.into_iter().map(keep).collect());
    Ok(all.drain(first_result..).map(|result| result.tensor).collect())
}

fn constant((storage, shape): (CpuStorage, Shape)) -> Tensor {
    Tensor::from_storage(Storage::Cpu(storage), shape, BackpropOp::none(), false)
}

impl Node {
    fn outlet_of(&self, result: usize) -> Option<usize> {
        self.differentiable.iter().position(|&own| own == result)
    }

    fn outlet(self: &Arc<Self>, hub: &Tensor, number: usize, storage: (CpuStorage, Shape)) -> Result<Tensor> {
        hub.apply_op1(Outlet { node: self.clone(), number, storage: Mutex::new(Some(storage)) })
    }

    fn leave(&self, end: End, gradient: Tensor) {
        lock(&self.in_flight).insert((thread::current().id(), end), gradient);
    }

    fn collect(&self, end: End) -> Result<Tensor> {
        let gradient = lock(&self.in_flight).remove(&(thread::current().id(), end));
        gradient.ok_or_else(|| Error::msg(format!("{}: backward came to a call out of order", self.name)))
    }

    /// A kept tensor, with its history if that is wanted.
    fn restore(self: &Arc<Self>, Kept { input, outlet }: &Kept, hub: &Tensor) -> Result<Input> {
        let Some(number) = outlet.filter(|_| *KEEPS_GRAPH_OF_GRADIENTS) else { return Ok(input.clone()) };
        let copy = with_borrowed(self.name, std::slice::from_ref(input), |mut only| into_storage(only.remove(0)))?;
        Ok(Input { tensor: self.outlet(hub, number, copy)?, is_bool: false })
    }

    /// `arrived` are the outlets that have left a gradient in this pass.
    fn backward(self: &Arc<Self>, hub: &Tensor, arrived: &[usize]) -> Result<()> {
        let mut inputs = self.kept.wait().iter().map(|kept| self.restore(kept, hub)).collect::<Result<Vec<_>>>()?;
        for &number in arrived {
            inputs.push(Input { tensor: self.collect(End::Outlet(number))?, is_bool: false });
        }
        let given: Vec<_> = arrived.iter().map(|&number| self.differentiable[number]).collect();
        let gradient = match &self.function {
            Function::Op(call) => call.gradient(&self.wanted, &given),
            Function::Gradient(lower) => lower.gradient(&self.wanted, &given),
        };
        let results = with_borrowed(self.name, &inputs, |borrowed| gradient.run(borrowed).map_err(Error::wrap))?;
        for (number, result) in
            record(self.name, Function::Gradient(gradient), inputs, results)?.into_iter().enumerate()
        {
            self.leave(End::Link(number), result);
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Joins one wanted input to the chain.
struct Link {
    node: Arc<Node>,
    number: usize,
}

impl CustomOp2 for Link {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((CpuStorage::F32(vec![0.0]), ().into()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor, token: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
        Ok(((self.number > 0).then(|| token.clone()), Some(self.node.collect(End::Link(self.number))?)))
    }
}

/// It has an element for each outlet, whose gradient says whether that outlet was reached.
struct Hub(Arc<Node>);

impl CustomOp1 for Hub {
    fn name(&self) -> &'static str {
        self.0.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let outlets = self.0.differentiable.len();
        Ok((CpuStorage::F32(vec![0.0; outlets]), outlets.into()))
    }

    fn bwd(&self, chain: &Tensor, hub: &Tensor, reached: &Tensor) -> Result<Option<Tensor>> {
        let reached = reached.to_vec1::<f32>()?;
        self.0.backward(hub, &(0..reached.len()).filter(|&number| reached[number] > 0.0).collect::<Vec<_>>())?;
        chain.zeros_like().map(Some)
    }
}

/// Hands over one result, which is computed already.
struct Outlet {
    node: Arc<Node>,
    number: usize,
    storage: Mutex<Option<(CpuStorage, Shape)>>,
}

impl CustomOp1 for Outlet {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok(lock(&self.storage).take().expect("an outlet is applied once"))
    }

    fn bwd(&self, hub: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        self.node.leave(End::Outlet(self.number), gradient.clone());
        let reached = (0..hub.elem_count()).map(|number| f32::from(number == self.number));
        Tensor::from_iter(reached, &Device::Cpu).map(Some)
    }
}

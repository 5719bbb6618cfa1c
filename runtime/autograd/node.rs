//! The record of one op call in the graph.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::saved::Saved;
use super::{Leaf, is_grad_enabled, rule};
use crate::op::def::{Gradient, Slot};
use crate::op::{Context, Frame, Value, describe};
use crate::{Meta, Result, Tensor, ensure, trace};

/// Where a tensor's gradient goes. It never leads to a tensor, so a graph holds only what its nodes saved.
#[derive(Clone)]
pub(crate) enum Edge {
    Leaf(Arc<Leaf>),
    /// One of a node's results.
    Node(Arc<Node>, usize),
}

/// An input that wants a gradient.
pub(crate) struct Input {
    arg: usize,
    item: usize,
    pub(crate) edge: Edge,
}

pub(crate) struct Node {
    /// Greater than that of every node which it leads to.
    pub(crate) order: u64,
    pub(crate) context: Context,
    pub(crate) inputs: SmallVec<[Input; 2]>,
    /// With shapes in place of tensors.
    args: SmallVec<[Value; 2]>,
    outputs: SmallVec<[Meta; 1]>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) saved: SmallVec<[Saved; 1]>,
    /// For each input, whether its gradient has been computed and may not be again.
    spent: SmallVec<[bool; 8]>,
}

/// A gradient, or none, for each result of a node.
pub(super) type Gradients = SmallVec<[Option<Tensor>; 2]>;

/// A node whose op has yet to run.
pub(crate) struct Draft(Node);

impl Draft {
    /// Notes in `context` which gradients are wanted, and saves the arguments that they read. `None` if none is.
    pub(crate) fn new(context: &mut Context, args: &[Value]) -> Option<Self> {
        static NEXT_ORDER: AtomicU64 = AtomicU64::new(0);

        let gradient = context.op.gradient.as_ref().filter(|_| is_grad_enabled())?;
        let mut inputs = SmallVec::new();
        for arg in gradient.inputs.iter().map(|input| input.arg) {
            for (item, value) in args[arg].items().iter().enumerate() {
                if let Some(edge) = value.tensor().and_then(Tensor::edge) {
                    inputs.push(Input { arg, item, edge: edge.clone() });
                    context.wanted |= 1 << arg;
                }
            }
        }
        if inputs.is_empty() {
            return None;
        }
        let mut state = State { saved: SmallVec::new(), spent: smallvec::smallvec![false; inputs.len()] };
        for (arg, value) in args.iter().enumerate() {
            state.save(gradient, context.wanted, Slot::Arg(arg), value.items().iter().filter_map(Value::tensor));
        }
        Some(Self(Node {
            order: NEXT_ORDER.fetch_add(1, Relaxed),
            context: context.clone(),
            inputs,
            args: args.iter().map(Value::without_data).collect(),
            outputs: SmallVec::new(),
            state: Mutex::new(state),
        }))
    }

    /// Saves the results that the gradients read, and points the float ones at the node.
    pub(crate) fn finish(self, outputs: &mut [Tensor]) {
        let Self(mut node) = self;
        let (op, wanted, gradient) = (node.context.op, node.context.wanted, node.gradient());
        let state = node.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (output, tensors) in outputs.chunks(if op.returns_list() { usize::MAX } else { 1 }).enumerate() {
            state.save(gradient, wanted, Slot::Output(output), tensors.iter());
        }
        node.outputs = outputs.iter().map(Tensor::meta).collect();
        let node = Arc::new(node);
        for (index, tensor) in outputs.iter_mut().enumerate() {
            if let Some(edge) = node.edge_of(index) {
                tensor.set_edge(Some(edge));
            }
        }
    }
}

impl State {
    fn save<'a>(&mut self, gradient: &Gradient, wanted: u64, slot: Slot, tensors: impl Iterator<Item = &'a Tensor>) {
        let reading = gradient.inputs.iter().filter(|input| input.reads.contains(&slot));
        let readers = wanted & reading.fold(0, |readers, input| readers | 1 << input.arg);
        if readers != 0 {
            self.saved.extend(
                tensors
                    .enumerate()
                    .filter(|(_, tensor)| !tensor.view().is_number)
                    .map(|(item, tensor)| Saved::new(slot, item, readers, tensor)),
            );
        }
    }
}

impl Node {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    fn gradient(&self) -> &'static Gradient {
        self.context.op.gradient.as_ref().expect("only an op with a gradient makes a node")
    }

    fn edge_of(self: &Arc<Self>, index: usize) -> Option<Edge> {
        let op = self.context.op;
        let visible = op.returns_list() || !op.outputs[index].intermediate;
        (visible && self.outputs[index].dtype().is_float()).then(|| Edge::Node(self.clone(), index))
    }

    /// The gradients of the inputs that `selected` marks, in their shapes and dtypes. Unless the graph is kept, each
    /// saved tensor is let go as soon as no gradient that is still to come reads it.
    pub(super) fn backward(self: &Arc<Self>, incoming: Gradients, selected: &[bool], keep: bool) -> Result<Gradients> {
        let (op, site) = (self.context.op, self.context.site);
        let differentiate =
            || Context::on_device(op, self.context.device, || self.differentiate(incoming, selected, keep));
        trace::span(trace::Kind::Backward, self.gradient().name, differentiate)
            .map_err(|error| error.in_call(self.gradient().name, describe(op, &self.args), site))
    }

    fn differentiate(self: &Arc<Self>, incoming: Gradients, selected: &[bool], keep: bool) -> Result<Gradients> {
        let (op, gradient) = (self.context.op, self.gradient());
        let context = Context { wanted: self.arg_mask(selected.iter().copied()), ..self.context.clone() };
        let kind = rule::choose(&context, gradient)?;
        let as_values = |values: &mut dyn Iterator<Item = Value>| -> SmallVec<[Value; 2]> {
            if op.returns_list() { smallvec::smallvec![Value::List(values.collect())] } else { values.collect() }
        };
        let mut frame = Frame {
            args: &mut self.args.clone(),
            outputs: &mut as_values(&mut self.outputs.iter().cloned().map(Value::Meta)),
            output_grads: &mut as_values(&mut incoming.into_iter().map(Value::from)),
        };
        self.restore(&mut frame, context.wanted, selected, keep)?;
        let mut results = rule::run(&context, gradient, kind, &mut frame)?;

        let conform = |(input, &selected): (&Input, &bool)| {
            let result = gradient.inputs.iter().position(|retention| retention.arg == input.arg).filter(|_| selected);
            let Some(result) = result else { return Ok(None) };
            let value = results[result].items_mut().get_mut(input.item).map(std::mem::take).unwrap_or_default();
            rule::conform(op.args[input.arg].name, value, &self.args[input.arg].items()[input.item]).map(Some)
        };
        self.inputs.iter().zip(selected).map(conform).collect()
    }

    fn arg_mask(&self, marks: impl Iterator<Item = bool>) -> u64 {
        self.inputs.iter().zip(marks).fold(0, |mask, (input, marked)| mask | u64::from(marked) << input.arg)
    }

    /// Puts into `frame` the saved tensors that the `wanted` gradients read.
    fn restore(self: &Arc<Self>, frame: &mut Frame, wanted: u64, selected: &[bool], keep: bool) -> Result<()> {
        let state = &mut *self.state();
        ensure!(
            !selected.iter().zip(&state.spent).any(|(&selected, &spent)| selected && spent),
            Autograd,
            "backward has already run through this graph and freed it; to run it again, start the earlier pass with \
             Backward::new().keep_graph()"
        );
        // A gradient that is to be differentiated needs to know where its operands came from.
        let differentiable = is_grad_enabled();
        for saved in state.saved.iter().filter(|saved| saved.readers & wanted != 0) {
            let edge = match saved.slot {
                _ if !differentiable => None,
                Slot::Output(output) => self.edge_of(output + saved.item),
                slot => (self.inputs.iter())
                    .find(|input| Slot::Arg(input.arg) == slot && input.item == saved.item)
                    .map(|input| input.edge.clone()),
            };
            frame[saved.slot].items_mut()[saved.item] = saved.restore(edge)?.into();
        }
        if !keep {
            state.spent.iter_mut().zip(selected).for_each(|(spent, selected)| *spent |= selected);
            let pending = self.arg_mask(state.spent.iter().map(|spent| !spent));
            state.saved.retain(|saved| saved.readers & pending != 0);
        }
        Ok(())
    }
}

/// Unlinks the graph in a loop, since recursion would overflow the stack on a long chain.
impl Drop for Node {
    fn drop(&mut self) {
        let mut inputs = std::mem::take(&mut self.inputs);
        while let Some(input) = inputs.pop() {
            if let Edge::Node(node, _) = input.edge
                && let Some(mut node) = Arc::into_inner(node)
            {
                inputs.append(&mut node.inputs);
            }
        }
    }
}

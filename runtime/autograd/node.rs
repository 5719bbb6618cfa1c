//! The record of one op call in the graph.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::mode::note_rule;
use super::saved::Saved;
use super::sums::{Loan, Touched};
use super::{Leaf, RuleKind, is_grad_enabled, rule};
use crate::op::def::{Fused, Gradient, Slot};
use crate::op::{Context, Frame, Grouping, Record, Results, Value, Values};
use crate::{Meta, Result, Tensor, ensure, trace};

/// Where a tensor's gradient goes. It never leads to a tensor, so a graph holds only what its nodes saved.
#[derive(Clone)]
pub(crate) enum Edge {
    Leaf(Arc<Leaf>),
    /// One of a node's results.
    Node(Arc<Node>, usize),
}

/// An input that wants a gradient.
pub(crate) struct Dependency {
    arg: u8,
    item: u32,
    /// Whether its gradient has been computed and may not be again. It changes only while `saved` is locked.
    spent: AtomicBool,
    pub(crate) edge: Edge,
}

impl Dependency {
    fn arg(&self) -> usize {
        self.arg.into()
    }

    fn item(&self) -> usize {
        self.item as usize
    }
}

pub(crate) struct Node {
    /// Greater than that of every node which it leads to.
    pub(crate) order: u64,
    pub(crate) record: Arc<Record>,
    pub(crate) inputs: SmallVec<[Dependency; 2]>,
    outputs: SmallVec<[Meta; 1]>,
    grouping: Grouping,
    saved: Mutex<SmallVec<[Saved; 1]>>,
}

/// A gradient, or none, for each result of a node.
pub(super) type Gradients = SmallVec<[Option<Tensor>; 2]>;

/// A node whose op has yet to run.
pub(crate) struct Draft(Arc<Node>);

impl Draft {
    /// Notes in `context` which gradients are wanted, and saves the arguments that they read. `None` if none is.
    pub(crate) fn new(context: &mut Context, args: &[Value]) -> Option<Self> {
        static NEXT_ORDER: AtomicU64 = AtomicU64::new(0);

        let gradient = context.op.gradient.as_ref().filter(|_| is_grad_enabled())?;
        let has_edge = |value: &Value| value.tensor().is_some_and(Tensor::requires_grad);
        for arg in gradient.inputs.iter().map(|input| input.arg) {
            context.wanted |= u64::from(args[arg].items().iter().any(has_edge)) << arg;
        }
        if context.wanted == 0 {
            return None;
        }
        // A node is large, so it is filled where it will stay.
        let mut draft = Self(Arc::new(Node {
            order: NEXT_ORDER.fetch_add(1, Relaxed),
            record: Record::new(context, args),
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            grouping: Grouping::default(),
            saved: Mutex::default(),
        }));
        let node = draft.node();
        for arg in gradient.inputs.iter().map(|input| input.arg) {
            for (item, value) in args[arg].items().iter().enumerate() {
                if let Some(edge) = value.tensor().and_then(Tensor::edge) {
                    node.inputs.push(Dependency {
                        arg: arg as u8,
                        item: item as u32,
                        spent: false.into(),
                        edge: edge.clone(),
                    });
                }
            }
        }
        for (arg, value) in args.iter().enumerate() {
            node.save(Slot::Arg(arg), value.items().iter().filter_map(Value::tensor));
        }
        Some(draft)
    }

    pub(crate) fn record(&self) -> &Arc<Record> {
        &self.0.record
    }

    fn node(&mut self) -> &mut Node {
        Arc::get_mut(&mut self.0).expect("nothing leads to a draft")
    }

    /// Saves the results that the gradients read, and points the float ones at the node.
    pub(crate) fn finish(mut self, Results { tensors: outputs, grouping }: &mut Results) {
        let node = self.node();
        for output in 0..node.record.op.outputs.len() {
            node.save(Slot::Output(output), outputs[grouping.places(output)].iter());
        }
        outputs.iter().for_each(|tensor| node.outputs.push(tensor.meta()));
        node.grouping.clone_from(grouping);
        for (index, tensor) in outputs.iter_mut().enumerate() {
            if let Some(edge) = self.0.edge_of(index) {
                tensor.set_edge(Some(edge));
            }
        }
    }
}

impl Node {
    fn save<'a>(&mut self, slot: Slot, tensors: impl Iterator<Item = &'a Tensor>) {
        let reading = self.gradient().inputs.iter().filter(|input| input.reads.contains(&slot));
        let readers = self.record.wanted & reading.fold(0, |readers, input| readers | 1 << input.arg);
        if readers != 0 {
            let saved = self.saved.get_mut().unwrap_or_else(PoisonError::into_inner);
            for (item, tensor) in tensors.enumerate().filter(|(_, tensor)| !tensor.view().is_number) {
                saved.push(Saved::new(slot, item, readers, tensor));
            }
        }
    }

    pub(crate) fn saved(&self) -> MutexGuard<'_, SmallVec<[Saved; 1]>> {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    fn gradient(&self) -> &'static Gradient {
        self.record.op.gradient.as_ref().expect("only an op with a gradient makes a node")
    }

    fn edge_of(self: &Arc<Self>, index: usize) -> Option<Edge> {
        let output = &self.record.op.outputs[self.grouping.output_at(index)];
        (!output.intermediate && !output.detached && self.outputs[index].dtype().is_float())
            .then(|| Edge::Node(self.clone(), index))
    }

    /// The gradients of the inputs that `selected` marks, in their shapes and dtypes. Unless the graph is kept, each
    /// saved tensor is let go as soon as no gradient that is still to come reads it. With `touched`, a kernel may add
    /// straight into a leaf's sum.
    pub(super) fn backward(
        self: &Arc<Self>,
        incoming: Gradients,
        selected: &[bool],
        keep: bool,
        touched: Option<&Arc<Touched>>,
    ) -> Result<Gradients> {
        let mut context = self.record.context();
        context.wanted = self.arg_mask(selected.iter().copied());
        if let Some(touched) =
            touched.filter(|_| matches!(self.gradient().fused, Some(Fused::Kernel { .. } | Fused::Regions(_))))
        {
            context.loan = Some(Loan::new(self.clone(), touched.clone()));
        }
        let differentiate = || self.differentiate(&context, incoming, selected, keep, touched.is_some());
        self.as_gradient(|| context.scopes().enter(differentiate))
    }

    /// For a node of one input that saves nothing: runs `body`, which passes the gradient on as its rule would.
    pub(super) fn in_place_of_rule(self: &Arc<Self>, keep: bool, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.as_gradient(|| {
            self.restore(&mut Frame::forward(&mut []), 0, &[true], keep)?;
            note_rule(self.record.op.name, RuleKind::Composite);
            body()
        })
    }

    fn as_gradient<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let name = self.gradient().name;
        trace::span(trace::Kind::Backward, name, body).map_err(|error| self.record.blame(name, error))
    }

    fn differentiate(
        self: &Arc<Self>,
        context: &Context,
        mut incoming: Gradients,
        selected: &[bool],
        keep: bool,
        reaches_sums: bool,
    ) -> Result<Gradients> {
        let (op, gradient) = (context.op, self.gradient());
        let kind = rule::choose(context, gradient)?;
        let mut args = Values::with_capacity(self.record.args.len());
        self.record.args.iter().for_each(|arg| args.push(arg.clone()));
        let mut outputs = self.grouping.group(op.outputs, self.outputs.iter().cloned().map(Value::Meta));
        let mut output_grads = self.grouping.group(op.outputs, incoming.iter_mut().map(|it| it.take().into()));
        let mut frame = Frame::new(&mut args, &mut outputs, &mut output_grads);
        self.restore(&mut frame, context.wanted, selected, keep)?;
        let mut results = rule::run(context, gradient, kind, &mut frame)?;

        let mut gradients = Gradients::new();
        for (input, &selected) in self.inputs.iter().zip(selected) {
            let result = gradient.inputs.iter().position(|retention| retention.arg == input.arg()).filter(|_| selected);
            let conform = |result: usize| {
                let value = results[result].items_mut().get_mut(input.item()).map(std::mem::take).unwrap_or_default();
                match value {
                    // A parameter's gradient is not rounded to a half on the way to its sum.
                    Value::Tensor(sum) if reaches_sums && self.is_like_sum(input.arg(), &sum) => Ok(sum),
                    value => rule::conform(
                        op.args[input.arg()].name,
                        value,
                        &self.record.args[input.arg()].items()[input.item()],
                    ),
                }
            };
            gradients.push(result.map(conform).transpose()?);
        }
        Ok(gradients)
    }

    /// The leaf that a single tensor argument is, with that argument's shape and dtype.
    pub(super) fn leaf_of(&self, arg: usize) -> Option<(&Arc<Leaf>, &Meta)> {
        match (&self.inputs.iter().find(|input| input.arg() == arg)?.edge, &self.record.args[arg]) {
            (Edge::Leaf(leaf), Value::Meta(meta)) => Some((leaf, meta)),
            _ => None,
        }
    }

    /// Whether a gradient has the form of the sum that its argument keeps, which has compute precision.
    fn is_like_sum(&self, arg: usize, gradient: &Tensor) -> bool {
        self.leaf_of(arg).is_some_and(|(leaf, meta)| {
            let is_wider = gradient.dtype() != meta.dtype() && gradient.dtype() == meta.dtype().compute();
            is_wider
                && gradient.shape() == meta.shape()
                && gradient.device() == self.record.context().device
                && !leaf.is_in_flight()
        })
    }

    fn arg_mask(&self, marks: impl Iterator<Item = bool>) -> u64 {
        self.inputs.iter().zip(marks).fold(0, |mask, (input, marked)| mask | u64::from(marked) << input.arg)
    }

    /// Puts into `frame` the saved tensors that the `wanted` gradients read.
    fn restore(self: &Arc<Self>, frame: &mut Frame, wanted: u64, selected: &[bool], keep: bool) -> Result<()> {
        let mut all_saved = self.saved();
        let chosen = || self.inputs.iter().zip(selected).filter_map(|(input, &selected)| selected.then_some(input));
        ensure!(
            !chosen().any(|input| input.spent.load(Relaxed)),
            Autograd,
            "backward has already run through this graph and freed it; to run it again, start the earlier pass with \
             Backward::new().keep_graph()"
        );
        // A gradient that is to be differentiated needs to know where its operands came from.
        let differentiable = is_grad_enabled();
        for saved in all_saved.iter().filter(|saved| saved.readers & wanted != 0) {
            let edge = match saved.slot {
                _ if !differentiable => None,
                Slot::Output(output) => self.edge_of(self.grouping.places(output).start + saved.item),
                slot => (self.inputs.iter())
                    .find(|input| Slot::Arg(input.arg()) == slot && input.item() == saved.item)
                    .map(|input| input.edge.clone()),
            };
            saved.restore(frame, edge)?;
        }
        if !keep {
            chosen().for_each(|input| input.spent.store(true, Relaxed));
            let pending = self.arg_mask(self.inputs.iter().map(|input| !input.spent.load(Relaxed)));
            all_saved.retain(|saved| saved.readers & pending != 0);
        }
        Ok(())
    }
}

/// Unlinks the graph in a loop, since recursion would overflow the stack on a long chain.
impl Drop for Node {
    fn drop(&mut self) {
        let mut inputs = std::mem::take(&mut self.inputs);
        while let Some(input) = inputs.pop() {
            if let Edge::Node(mut node, _) = input.edge {
                // In place if it can be, since moving a node out costs more than the rest.
                if let Some(node) = Arc::get_mut(&mut node) {
                    while let Some(input) = node.inputs.pop() {
                        inputs.push(input);
                    }
                } else if let Some(mut node) = Arc::into_inner(node) {
                    inputs.append(&mut node.inputs);
                }
            }
        }
    }
}

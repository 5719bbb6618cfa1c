//! Carries gradients through a graph, newest node first, so that sums always happen in one order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use smallvec::SmallVec;

use super::node::Gradients;
use super::part::{Part, Share};
use super::sums::Touched;
use super::{Edge, Leaf, Node, is_grad_enabled};
use crate::{Result, Tensor};

/// The nodes for which a gradient has arrived, by their order.
#[derive(Default)]
pub(super) struct Frontier {
    /// Newer than all in `older`. Along a chain, no other is ever needed.
    newest: Option<(Arc<Node>, Gradients)>,
    older: BTreeMap<u64, (Arc<Node>, Gradients)>,
    leaves: Vec<(Arc<Leaf>, Share)>,
}

impl Frontier {
    pub(super) fn add(&mut self, edge: &Edge, gradient: Share) -> Result<()> {
        match edge {
            Edge::Leaf(leaf) => self.leaves.push((leaf.clone(), gradient)),
            Edge::Node(node, output) => gradient.add_to(&mut self.gradients_of(node)[*output])?,
        }
        Ok(())
    }

    fn gradients_of(&mut self, node: &Arc<Node>) -> &mut Gradients {
        let absent = || {
            let mut gradients = Gradients::new();
            (0..node.output_count()).for_each(|_| gradients.push(None));
            (node.clone(), gradients)
        };
        if let Some(overtaken) = self.newest.take_if(|(newest, _)| newest.order < node.order) {
            self.older.insert(overtaken.0.order, overtaken);
        }
        let is_newest = match &self.newest {
            Some((newest, _)) => newest.order == node.order,
            None => self.older.last_key_value().is_none_or(|(&order, _)| order < node.order),
        };
        &mut if is_newest {
            self.newest.get_or_insert_with(absent)
        } else {
            self.older.entry(node.order).or_insert_with(absent)
        }
        .1
    }

    fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.older.values().chain(&self.newest).map(|(node, _)| node)
    }

    /// By the address of each leaf that lies ahead, the order of the last node that a pass visits on its way there.
    fn last_feeders(&self) -> HashMap<usize, u64> {
        let mut feeders = HashMap::new();
        for node in reachable(self.nodes()) {
            for input in &node.inputs {
                if let Edge::Leaf(leaf) = &input.edge {
                    feeders.entry(Arc::as_ptr(leaf).addr()).or_insert(node.order);
                }
            }
        }
        feeders
    }

    fn pop_newest(&mut self) -> Option<(Arc<Node>, Gradients)> {
        self.newest.take().or_else(|| Some(self.older.pop_last()?.1))
    }
}

/// Tells edges apart. A leaf's address cannot be reused while the graph that leads to it lives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum EdgeId {
    Leaf(usize),
    Node(u64, usize),
}

impl Edge {
    fn id(&self) -> EdgeId {
        match self {
            Self::Leaf(leaf) => EdgeId::Leaf(Arc::as_ptr(leaf).addr()),
            Self::Node(node, output) => EdgeId::Node(node.order, *output),
        }
    }
}

/// The tensors whose gradients were asked for, and the part of the graph that lies on the way to them.
pub(super) struct Targets {
    edges: Vec<Edge>,
    found: HashMap<EdgeId, Option<Tensor>>,
    on_the_way: HashMap<u64, bool>,
}

impl Targets {
    pub(super) fn new(edges: Vec<Edge>, from: &Frontier) -> Self {
        let mut targets =
            Self { found: edges.iter().map(|edge| (edge.id(), None)).collect(), edges, on_the_way: HashMap::new() };
        for node in reachable(from.nodes()) {
            let leads = node.inputs.iter().any(|input| targets.are_beyond(&input.edge));
            targets.on_the_way.insert(node.order, leads);
        }
        targets
    }

    fn are_beyond(&self, edge: &Edge) -> bool {
        self.found.contains_key(&edge.id())
            || matches!(edge, Edge::Node(node, _) if self.on_the_way.get(&node.order) == Some(&true))
    }

    /// Hands over the gradients, in the order in which they were asked for.
    pub(super) fn take(&mut self) -> Vec<Option<Tensor>> {
        let gradients = self.edges.iter().map(|edge| self.found[&edge.id()].clone()).collect();
        self.found.values_mut().for_each(|found| *found = None);
        gradients
    }
}

/// The nodes that the roots lead to, oldest first.
pub(crate) fn reachable<'a>(roots: impl Iterator<Item = &'a Arc<Node>>) -> Vec<&'a Node> {
    let mut pending: BTreeMap<u64, &Node> = roots.map(|node| (node.order, &**node)).collect();
    let mut found = Vec::new();
    while let Some((_, node)) = pending.pop_last() {
        found.push(node);
        for input in &node.inputs {
            if let Edge::Node(next, _) = &input.edge {
                pending.insert(next.order, next);
            }
        }
    }
    found.reverse();
    found
}

/// Runs up to the targets. With `rest`, it parks there whatever would have gone elsewhere.
pub(super) fn run_to(
    mut frontier: Frontier,
    targets: &mut Targets,
    keep: bool,
    mut rest: Option<&mut Frontier>,
) -> Result<()> {
    loop {
        for (leaf, gradient) in frontier.leaves.drain(..) {
            match targets.found.get_mut(&Edge::Leaf(leaf.clone()).id()) {
                Some(sum) => gradient.add_to(sum)?,
                None if let Some(rest) = &mut rest => rest.leaves.push((leaf, gradient)),
                None => {}
            }
        }
        let Some((node, incoming)) = frontier.pop_newest() else { return Ok(()) };
        for (output, gradient) in incoming.iter().enumerate() {
            if let Some(found) = targets.found.get_mut(&EdgeId::Node(node.order, output)) {
                found.clone_from(gradient);
            }
        }
        let selected: SmallVec<[bool; 8]> = node.inputs.iter().map(|input| targets.are_beyond(&input.edge)).collect();
        if let Some(rest) = rest.as_mut().filter(|_| selected.contains(&false)) {
            rest.gradients_of(&node).clone_from(&incoming);
        }
        if selected.contains(&true) {
            frontier.step(&node, incoming, &selected, keep, Goal::Targets(targets))?;
        }
    }
}

/// Is told, as a pass goes on, which leaves have all that the pass will give them.
pub(crate) type Watcher<'a> = &'a mut dyn FnMut(&dyn Fn(&Arc<Leaf>) -> bool) -> Result<()>;

/// Runs to the leaves and adds to their sums, leaving out the edges that an earlier run to `done` has taken.
pub(super) fn accumulate(
    mut frontier: Frontier,
    done: Option<&Targets>,
    keep: bool,
    watcher: Option<Watcher>,
) -> Result<()> {
    let (touched, mut selected) = (Arc::new(Touched::default()), Vec::new());
    let mut watched = watcher.map(|watcher| (watcher, frontier.last_feeders()));
    loop {
        for (leaf, gradient) in frontier.leaves.drain(..) {
            touched.add(&leaf);
            leaf.add(gradient)?;
        }
        let Some((node, incoming)) = frontier.pop_newest() else { break };
        if let Some((watcher, feeders)) = &mut watched {
            watcher(&|leaf| feeders.get(&Arc::as_ptr(leaf).addr()).is_none_or(|&last| last > node.order))?;
        }
        selected.clear();
        selected.extend(node.inputs.iter().map(|input| done.is_none_or(|done| !done.are_beyond(&input.edge))));
        frontier.step(&node, incoming, &selected, keep, Goal::Leaves(&touched))?;
    }
    touched.complete();
    Ok(())
}

/// Where a pass leaves its results.
#[derive(Clone, Copy)]
enum Goal<'a> {
    Targets(&'a Targets),
    Leaves(&'a Arc<Touched>),
}

impl Frontier {
    /// Takes in the gradients of those inputs of a node that `selected` marks.
    fn step(&mut self, node: &Arc<Node>, incoming: Gradients, selected: &[bool], keep: bool, goal: Goal) -> Result<()> {
        // Adding in place leaves no graph to differentiate.
        if let Some(mut part) = Part::of_slice(node, incoming[0].as_ref()).filter(|_| selected[0] && !is_grad_enabled())
        {
            let is_wanted =
                |edge: &Edge| matches!(goal, Goal::Targets(targets) if targets.found.contains_key(&edge.id()));
            return node.in_place_of_rule(keep, || {
                let edge = part.follow(&node.inputs[0].edge, is_wanted);
                self.add(edge, Share::Part(Box::new(part)))
            });
        }
        let touched = if let Goal::Leaves(touched) = goal { Some(touched) } else { None };
        for (input, gradient) in node.inputs.iter().zip(&mut node.backward(incoming, selected, keep, touched)?) {
            if let Some(gradient) = gradient.take() {
                self.add(&input.edge, Share::Whole(gradient))?;
            }
        }
        Ok(())
    }
}

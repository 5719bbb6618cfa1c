//! Cuts a formula with named axes into regions: fused loops that hand values on through temporaries.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::bounds::{Bound, Bounds};
use super::loops::{Form, Loop, Operand};
pub use super::roots::Target;
use super::roots::{self, Root};
use super::temporaries::{self, operands_and_steps, written_elsewhere};
pub use super::temporaries::{Method, Store};
use super::{Scalars, for_kernels, loaded};
use crate::derive::{Derived, tensors_read};
use crate::ir::{Axis, AxisSet, Graph, Id, Linear, Node, Primitive, Reduction, Slot};
use crate::model::{Formula, Op};

pub struct Schedule {
    pub graph: Graph,
    /// Each comes after all that write what it reads.
    pub regions: Vec<Region>,
    pub temporaries: Vec<Id>,
    pub inputs: Vec<Slot>,
    /// The nodes whose values are given as plain numbers.
    pub scalars: Scalars,
    /// The whole numbers that a call works out: the starts and steps of linear subscripts, and the like.
    pub coefficients: Vec<Id>,
    pub bounds: Bounds,
    pub mask: Option<Mask>,
    /// How many regions there are, parts included.
    numbered: usize,
}

pub struct Mask {
    pub value: Id,
    /// Its place among the bounds.
    pub bound: usize,
    /// Where it lies, unless each loop computes it anew.
    pub origin: Option<Origin>,
    pub reads_tensors: bool,
}

pub struct Region {
    pub number: usize,
    pub axes: AxisSet,
    pub method: Method,
    pub operands: Vec<Id>,
    /// One for each operand.
    pub loads: Vec<(Origin, Vec<Subscript>)>,
    /// One for each result of the code.
    pub stores: Vec<(Store, Vec<Subscript>)>,
    /// A scan has none. That of a product serves where a GEMM cannot.
    pub code: Option<Loop>,
    /// For a check, the place among the bounds of what must be zero. For a product, that of its condition.
    pub bound: Option<usize>,
    /// The same work in pieces, each for the results that the same gradients need.
    pub parts: Vec<Region>,
}

#[derive(Clone, Copy)]
pub enum Origin {
    Input(usize),
    Temporary(Id),
    Position(AxisSet),
    Uniform(u32, AxisSet),
}

pub struct Subscript {
    pub axis: Axis,
    pub position: Id,
    /// Without one, the position is a temporary.
    pub linear: Option<Linear>,
}

impl Schedule {
    pub fn forward(op: &Op, formula: &Formula, derived: &Derived) -> Self {
        let root = |target, value, axes| Root { target, value, axes, fixed: Vec::new() };
        let outputs = derived.outputs.iter().zip(&formula.output_axes).enumerate();
        let outputs = outputs.map(|(output, (&value, &axes))| root(Target::Output(output), value, axes));
        let faults = derived.faults.iter().map(|&(fault, id)| root(Target::Fault(fault), id, derived.graph.axes(id)));
        Self::new(op, derived, outputs.chain(faults).collect(), false)
    }

    pub fn backward(op: &Op, derived: &Derived, gradients: &[Id]) -> Self {
        let root = |(place, (arg, &value)): (usize, (usize, &Id))| Root {
            target: Target::Output(place),
            value,
            axes: op.signature.args[arg].axes(),
            fixed: Vec::new(),
        };
        Self::new(op, derived, op.signature.differentiable_args().zip(gradients).enumerate().map(root).collect(), true)
    }

    fn new(op: &Op, derived: &Derived, mut roots: Vec<Root>, is_backward: bool) -> Self {
        let mut graph = derived.graph.clone();
        roots = roots::unroll(&mut graph, roots);
        let values: Vec<Id> = roots.iter().map(|root| root.value).chain(derived.visible).collect();
        let values = for_kernels(&mut graph, op, &values);
        let values = roots::lower_dots(&mut graph, &values);
        let values = roots::without_idle_guards(&mut graph, &values);
        let mask = values.get(roots.len()).copied().filter(|&mask| !graph.axes(mask).is_empty());
        let of_tensors = mask.filter(|&mask| !tensors_read(&graph, [mask]).is_empty());
        roots.iter_mut().zip(values).for_each(|(root, value)| root.value = value);
        roots.retain(|root| !matches!(root.target, Target::Fault(_)) || graph[root.value] != Node::Whole(0));
        // The gradient of an input that is broadcast is summed on top of whatever gives it.
        let found = temporaries::find(&mut graph, &roots, of_tensors, is_backward);
        let temporaries = found.values.iter().copied().collect();
        let (regions, inputs, scalars, coefficients, bounds) = Default::default();
        let mut schedule =
            Self { graph, regions, temporaries, inputs, scalars, coefficients, bounds, mask: None, numbered: 0 };
        schedule.regions =
            found.groups.iter().map(|group| schedule.region(&written_elsewhere(&found.values, group), group)).collect();
        if is_backward {
            schedule.add_parts(&found.values);
        }
        schedule.mask = mask.map(|value| Mask {
            value,
            bound: schedule.bound(value),
            origin: found.values.contains(&value).then(|| schedule.load(value, &found.values).0),
            reads_tensors: of_tensors.is_some(),
        });
        let loops = schedule.regions.iter_mut().flat_map(|Region { code, parts, .. }| {
            code.iter_mut().chain(parts.iter_mut().flat_map(|part| &mut part.code))
        });
        schedule.scalars = Scalars::taken_from(&schedule.graph, loops.collect(), &schedule.coefficients);
        schedule
    }

    /// Whether a store may leave out the places that are hidden.
    pub fn skips_hidden(&self, store: &Store) -> bool {
        let Some(Mask { value: visible, .. }) = self.mask else { return false };
        let neutral = store.combine.unwrap_or(Reduction::Sum).identity();
        let is_neutral = |value: Id| self.graph.is_neutral_if_hidden(visible, value, neutral);
        match (store.method, store.target) {
            (Method::Product { .. }, _) => self.graph[store.value].operands().iter().copied().any(is_neutral),
            (_, Target::Temporary(_)) if store.combine.is_none() => false,
            _ => is_neutral(store.value),
        }
    }

    /// Of the axes that the largest region and every product have, those along which a block holds its part of
    /// every temporary, and the others.
    pub fn block_axes(&self) -> (AxisSet, AxisSet) {
        let subscripted =
            |subscripts: &[Subscript]| subscripts.iter().map(|subscript| subscript.axis).collect::<AxisSet>();
        let mut cutting = AxisSet::EMPTY;
        for region in &self.regions {
            for (store, subscripts) in &region.stores {
                if let Target::Temporary(id) = store.target {
                    cutting = cutting | (region.axes - self.graph.axes(id)) | subscripted(subscripts);
                }
            }
            let temporaries = region.loads.iter().filter(|load| matches!(load.0, Origin::Temporary(_)));
            cutting = temporaries.fold(cutting, |cutting, load| cutting | subscripted(&load.1));
        }
        let lead =
            self.regions.iter().map(|region| region.axes).max_by_key(|axes| axes.iter().count()).unwrap_or_default();
        let products = self.regions.iter().filter(|region| matches!(region.method, Method::Product { .. }));
        let lead = products.fold(lead, |lead, product| lead & product.axes);
        (lead - cutting, lead & cutting)
    }

    /// `earlier` has the temporaries that other regions write.
    fn region(&mut self, earlier: &BTreeSet<Id>, stores: &[Store]) -> Region {
        let (operands, _) = operands_and_steps(&self.graph, earlier, stores);
        let Store { method, domain: axes, target, value, .. } = stores[0];
        let load = |&id: &Id| match method {
            Method::Scan(_) => (Origin::Temporary(id), Vec::new()),
            Method::Product { .. } if !matches!(self.graph[id], Node::Read { .. } | Node::At(..)) => {
                (Origin::Temporary(id), Vec::new())
            }
            _ => self.load(id, earlier),
        };
        let loads = operands.iter().map(load).collect();
        let (results, bounded) = match (method, target) {
            (Method::Scan(_), _) => (None, None),
            (Method::Product { condition }, _) => (Some(vec![self.graph.apply(Primitive::Mul, &operands)]), condition),
            (_, Target::Fault(_)) => (Some(vec![value]), Some(value)),
            _ => (Some(stores.iter().map(|store| store.value).collect()), None),
        };
        let given = operands.iter().map(|&id| Operand { id, is_per_row: false }).collect();
        let code = results.map(|results| Loop::new(&self.graph, Form::Chunks, given, results));
        let bound = bounded.map(|value| self.bound(value));
        let stores = stores.iter().map(|store| (store.clone(), self.subscripts(&store.subscripts))).collect();
        let mut region =
            Region { number: self.numbered, axes, method, operands, loads, stores, code, bound, parts: Vec::new() };
        self.numbered += 1;
        let fetched = region.passed_once(&self.graph);
        if let Some(code) = &mut region.code {
            code.fetched = fetched;
        }
        region
    }

    fn bound(&mut self, value: Id) -> usize {
        let place = self.bounds.add(&mut self.graph, value);
        for step in &self.bounds.steps {
            if let Bound::Fixed(id) = *step {
                place_in(&mut self.coefficients, id);
            }
        }
        place
    }

    fn load(&mut self, id: Id, earlier: &BTreeSet<Id>) -> (Origin, Vec<Subscript>) {
        let origin = match loaded(&self.graph, id).unwrap_or(&self.graph[id]).clone() {
            Node::Read { slot, .. } => self.input(slot),
            Node::Position(axes) => Origin::Position(axes),
            Node::Uniform(draw, axes) => Origin::Uniform(draw, axes),
            Node::At(_, operands) if !earlier.contains(&id) => {
                let source = match self.graph[operands[0]] {
                    Node::Read { slot, .. } => self.input(slot),
                    _ => Origin::Temporary(operands[0]),
                };
                return (source, self.subscripts(&self.graph.subscripts(id)));
            }
            _ => Origin::Temporary(id),
        };
        (origin, Vec::new())
    }

    fn input(&mut self, slot: Slot) -> Origin {
        Origin::Input(place_in(&mut self.inputs, slot))
    }

    fn subscripts(&mut self, subscripts: &[(Axis, Id)]) -> Vec<Subscript> {
        let subscript = |&(axis, position): &(Axis, Id)| {
            let linear = self.graph.linear(axis, position);
            for id in linear.iter().flat_map(|form| form.steps.iter().map(|step| step.1).chain([form.start])) {
                place_in(&mut self.coefficients, id);
            }
            Subscript { axis, position, linear }
        };
        subscripts.iter().map(subscript).collect()
    }

    /// So that no gradient is computed and dropped, and no tensor is read that only an unwanted one retains.
    fn add_parts(&mut self, temporaries: &BTreeSet<Id>) {
        let mut needed_by = HashMap::<Id, u64>::new();
        for number in (0..self.regions.len()).rev() {
            let mut parts = BTreeMap::<u64, Vec<Store>>::new();
            for (store, _) in &self.regions[number].stores {
                let gradients = match store.target {
                    Target::Output(place) => 1 << place,
                    Target::Temporary(id) => needed_by.get(&id).copied().unwrap_or(0),
                    Target::Fault(_) => 0,
                };
                parts.entry(gradients).or_default().push(store.clone());
            }
            // What the whole region computes in passing, a part computes for itself.
            let earlier = written_elsewhere(temporaries, &parts.values().flatten().cloned().collect::<Vec<_>>());
            for (&gradients, stores) in &parts {
                if parts.len() > 1 {
                    let part = self.region(&earlier, stores);
                    part.temporaries_read().for_each(|id| *needed_by.entry(id).or_default() |= gradients);
                    self.regions[number].parts.push(part);
                } else {
                    self.regions[number]
                        .temporaries_read()
                        .for_each(|id| *needed_by.entry(id).or_default() |= gradients);
                }
            }
        }
    }
}

impl Region {
    /// The places of the tensors that it goes through once and in order, which no cache can hold ready.
    fn passed_once(&self, graph: &Graph) -> Vec<usize> {
        let is_in_order = |subscripts: &[Subscript]| {
            subscripts.iter().all(|subscript| subscript.linear.as_ref().is_some_and(|form| form.steps.len() <= 1))
        };
        let loads = self.loads.iter().zip(&self.operands).map(|((origin, subscripts), &operand)| {
            matches!(origin, Origin::Input(_)) && graph.axes(operand) == self.axes && is_in_order(subscripts)
        });
        let stores = self.stores.iter().map(|(store, subscripts)| {
            matches!(store.target, Target::Output(_)) && store.combine.is_none() && is_in_order(subscripts)
        });
        loads.chain(stores).enumerate().filter_map(|(place, is_passed)| is_passed.then_some(place)).collect()
    }

    pub fn temporaries_read(&self) -> impl Iterator<Item = Id> {
        let subscripts =
            self.loads.iter().flat_map(|load| &load.1).chain(self.stores.iter().flat_map(|store| &store.1));
        let tables = subscripts.filter(|subscript| subscript.linear.is_none()).map(|subscript| subscript.position);
        self.loads
            .iter()
            .filter_map(|load| if let Origin::Temporary(id) = load.0 { Some(id) } else { None })
            .chain(tables)
    }
}

/// The position of an item, which is added if it is new.
fn place_in<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

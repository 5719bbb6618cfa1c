//! Cuts a formula with named axes into regions: fused loops that hand values on through temporaries.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::loops::{Form, Loop, Operand};
pub use super::roots::Target;
use super::roots::{self, Root};
pub use super::temporaries::Store;
use super::temporaries::{self, operands_and_steps, written_elsewhere};
use super::{for_kernels, given_scalars, loaded};
use crate::derive::Derived;
use crate::ir::{Axis, AxisSet, Graph, Id, Linear, Node, Slot};
use crate::model::{Formula, Op};

pub struct Schedule {
    pub graph: Graph,
    /// Each comes after all that write what it reads.
    pub regions: Vec<Region>,
    pub temporaries: Vec<Id>,
    pub inputs: Vec<Slot>,
    /// The nodes whose values are given as plain numbers.
    pub scalars: Vec<Id>,
    /// The starts and steps of the linear subscripts.
    pub coefficients: Vec<Id>,
    /// How many regions there are, parts included.
    numbered: usize,
}

pub struct Region {
    pub number: usize,
    pub axes: AxisSet,
    /// One for each operand of the code.
    pub loads: Vec<(Origin, Vec<Subscript>)>,
    /// One for each result of the code.
    pub stores: Vec<(Store, Vec<Subscript>)>,
    pub code: Loop,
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
        let values = for_kernels(&mut graph, op, &roots.iter().map(|root| root.value).collect::<Vec<_>>());
        let values = roots::without_idle_guards(&mut graph, &values);
        roots.iter_mut().zip(values).for_each(|(root, value)| root.value = value);
        roots.retain(|root| !matches!(root.target, Target::Fault(_)) || graph[root.value] != Node::Whole(0));
        // The gradient of an input that is broadcast is summed on top of whatever gives it.
        let found = temporaries::find(&mut graph, &roots, is_backward);
        let temporaries = found.values.iter().copied().collect();
        let (regions, inputs, scalars, coefficients) = Default::default();
        let mut schedule = Self { graph, regions, temporaries, inputs, scalars, coefficients, numbered: 0 };
        schedule.regions =
            found.groups.iter().map(|group| schedule.region(&written_elsewhere(&found.values, group), group)).collect();
        if is_backward {
            schedule.add_parts(&found.values);
        }
        let used = schedule.regions.iter().flat_map(|region| &region.code.scalars).chain(&schedule.coefficients);
        schedule.scalars = given_scalars(&schedule.graph, &schedule.graph.reachable(used.copied()));
        schedule
    }

    /// The axes of the largest region along which a block holds its part of every temporary, and the others.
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
        (lead - cutting, lead & cutting)
    }

    /// `earlier` has the temporaries that other regions write.
    fn region(&mut self, earlier: &BTreeSet<Id>, stores: &[Store]) -> Region {
        let (operands, _) = operands_and_steps(&self.graph, earlier, stores);
        let loads = operands.iter().map(|&id| self.load(id, earlier)).collect();
        let operands = operands.into_iter().map(|id| Operand { id, is_per_row: false }).collect();
        let code = Loop::new(&self.graph, Form::Chunks, operands, stores.iter().map(|store| store.value).collect());
        let (axes, stores) =
            (stores[0].domain, stores.iter().map(|it| (it.clone(), self.subscripts(&it.subscripts))).collect());
        self.numbered += 1;
        let mut region = Region { number: self.numbered - 1, axes, loads, stores, code, parts: Vec::new() };
        region.code.fetched = region.passed_once(&self.graph);
        region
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
        let loads = self.loads.iter().zip(&self.code.operands).map(|((origin, subscripts), operand)| {
            matches!(origin, Origin::Input(_)) && graph.axes(operand.id) == self.axes && is_in_order(subscripts)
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

//! Which values of a formula with named axes lie in memory, and the stores that put each there.
//!
//! Those are the ones that are reduced, scattered, read by subscript or used as a table of positions; what goes into a
//! product or a scan; those that a larger loop would otherwise compute again and again; and costly ones that several
//! loops need.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::bounds::is_exact_scalar;
use super::loaded;
use super::roots::{Root, Target};
use crate::ir::{AxisSet, Graph, Id, Node, Primitive as P, Reduction, Subscripts, Way};

/// One result of a region.
#[derive(Clone)]
pub struct Store {
    pub target: Target,
    pub value: Id,
    /// The axes of the loop that computes it.
    pub domain: AxisSet,
    pub combine: Option<Reduction>,
    pub subscripts: Subscripts,
    pub method: Method,
}

/// What computes a store's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Loop,
    /// The value is a dot. It is left out of a call in which this scalar is false.
    Product {
        condition: Option<Id>,
    },
    /// The value is a scan.
    Scan(Way),
}

pub struct Temporaries {
    pub values: BTreeSet<Id>,
    /// In groups that are one loop each, and in an order in which they can run.
    pub groups: Vec<Vec<Store>>,
}

/// `mask` is kept if it is given.
pub fn find(graph: &mut Graph, roots: &[Root], mask: Option<Id>, sums_only: bool) -> Temporaries {
    let nodes = graph.reachable(roots.iter().map(|root| root.value));
    let mut uses = HashMap::<Id, usize>::new();
    let used = nodes.iter().flat_map(|&id| graph[id].operands()).copied().chain(roots.iter().map(|root| root.value));
    used.for_each(|id| *uses.entry(id).or_default() += 1);
    let mut finder = Finder {
        graph,
        uses,
        gathering: HashSet::new(),
        values: BTreeSet::new(),
        stores: Vec::new(),
        unread: Vec::new(),
    };
    for &id in &nodes {
        let is_sum = matches!(&finder.graph[id], Node::Apply(P::Add, terms) if terms.iter().any(|&term| finder.is_term(term, id)));
        let is_term = matches!(finder.graph[id], Node::Scatter { .. } | Node::Dot(..));
        if is_sum || is_term || finder.conditional_dot(id).is_some() {
            finder.gathering.insert(id);
        }
    }
    roots.iter().for_each(|root| finder.store_root(root, sums_only || !root.fixed.is_empty()));
    mask.into_iter().filter(|mask| nodes.contains(mask)).for_each(|mask| finder.keep(mask));
    finder.follow_reads();
    let shared = finder.shared_costly_values();
    shared.into_iter().for_each(|id| finder.keep(id));
    finder.follow_reads();
    Temporaries { groups: finder.with_cuts_put_off(finder.groups()), values: finder.values }
}

/// The temporaries that a group of stores does not write.
pub fn written_elsewhere(temporaries: &BTreeSet<Id>, stores: &[Store]) -> BTreeSet<Id> {
    temporaries.iter().copied().filter(|&id| stores.iter().all(|store| store.target != Target::Temporary(id))).collect()
}

/// The values that a group of stores reads, and then those that it computes.
pub fn operands_and_steps(graph: &Graph, elsewhere: &BTreeSet<Id>, stores: &[Store]) -> (Vec<Id>, Vec<Id>) {
    if stores[0].method != Method::Loop {
        return (graph[stores[0].value].operands().to_vec(), Vec::new());
    }
    let is_load = |id: Id| loaded(graph, id).is_some() || matches!(graph[id], Node::At(..));
    let is_operand = |id: Id| is_load(id) || elsewhere.contains(&id) && !graph.is_scalar(id);
    let nodes = graph.reachable_until(stores.iter().map(|store| store.value), is_operand);
    nodes.into_iter().partition(|&id| is_operand(id))
}

struct Finder<'a> {
    graph: &'a mut Graph,
    uses: HashMap<Id, usize>,
    /// The scatters and dots, and the sums that have one as a term. Such a sum's terms go straight into one place.
    gathering: HashSet<Id>,
    values: BTreeSet<Id>,
    stores: Vec<Store>,
    /// The stores whose reads have yet to be followed.
    unread: Vec<usize>,
}

impl Finder<'_> {
    fn is_term(&self, term: Id, sum: Id) -> bool {
        let has_its_axes = |id: Id| self.graph.axes(id) == self.graph.axes(sum);
        // A bias costs nothing in the loop that reads a product.
        let is_biased =
            matches!(self.graph[term], Node::Dot(..)) && !self.graph[sum].operands().iter().all(|&it| has_its_axes(it));
        self.gathering.contains(&term) && self.uses[&term] == 1 && has_its_axes(term) && !is_biased
    }

    /// The condition and the dot, if the value is one or zero as an attribute decides.
    fn conditional_dot(&self, value: Id) -> Option<[Id; 2]> {
        let (graph, Node::Apply(P::Select, choice)) = (&*self.graph, &self.graph[value]) else { return None };
        let is_dot = matches!(graph[choice[1]], Node::Dot(..)) && self.uses[&choice[1]] == 1;
        (is_dot && graph[choice[2]] == Node::Number(0) && is_exact_scalar(graph, choice[0]))
            .then(|| [choice[0], choice[1]])
    }

    fn store_root(&mut self, root: &Root, sums_only: bool) {
        let (value, axes) = (root.value, self.graph.axes(root.value));
        let is_direct = match self.graph[value] {
            _ if self.uses[&value] > 1 || axes != root.axes || matches!(root.target, Target::Fault(_)) => false,
            Node::Reduce(reduction, ..) => reduction == Reduction::Sum || !sums_only,
            _ => self.gathering.contains(&value),
        };
        if is_direct {
            self.store_terms(root.target, value, &root.fixed);
        } else {
            self.add(Store {
                target: root.target,
                value,
                domain: root.axes,
                combine: None,
                subscripts: root.fixed.clone(),
                method: Method::Loop,
            });
        }
    }

    fn add(&mut self, store: Store) {
        self.unread.push(self.stores.len());
        self.stores.push(store);
    }

    fn keep(&mut self, id: Id) {
        if self.values.insert(id) {
            self.store_terms(Target::Temporary(id), id, &[]);
        }
    }

    /// Adds the stores that make a value in a target with just its axes.
    fn store_terms(&mut self, target: Target, value: Id, fixed: &[(usize, Id)]) {
        let store = |graph: &Graph, term: Id, combine| {
            let (value, domain) = match graph[term] {
                Node::Reduce(..) | Node::Scatter { .. } => (graph[term].operands()[0], graph.domain(term)),
                Node::Dot(..) => (term, graph.domain(term)),
                _ => (term, graph.axes(value)),
            };
            let subscripts = if let Node::Scatter { .. } = graph[term] { graph.subscripts(term) } else { Vec::new() };
            let method = match graph[term] {
                Node::Dot(..) => Method::Product { condition: None },
                Node::Scan(way, _) => Method::Scan(way),
                _ => Method::Loop,
            };
            Store { target, value, domain, combine, subscripts: [fixed, &subscripts].concat(), method }
        };
        if !self.gathering.contains(&value) {
            let combine = if let Node::Reduce(reduction, ..) = self.graph[value] { Some(reduction) } else { None };
            return self.add(store(self.graph, value, combine));
        }
        let (mut pending, mut plain) = (vec![value], Vec::new());
        while let Some(term) = pending.pop() {
            match self.graph[term].clone() {
                _ if let Some([condition, dot]) = self.conditional_dot(term) => {
                    let method = Method::Product { condition: Some(condition) };
                    self.add(Store { method, ..store(self.graph, dot, Some(Reduction::Sum)) });
                }
                Node::Apply(_, terms) => {
                    let (gathering, others): (Vec<Id>, Vec<Id>) = terms.iter().partition(|&&it| self.is_term(it, term));
                    pending.extend(gathering);
                    plain.extend(others);
                }
                _ => self.add(store(self.graph, term, Some(Reduction::Sum))),
            }
        }
        for term in plain {
            let (domain, combine) = (self.graph.axes(value), Some(Reduction::Sum));
            self.add(Store { target, value: term, domain, combine, subscripts: fixed.to_vec(), method: Method::Loop });
        }
    }

    fn follow_reads(&mut self) {
        while let Some(store) = self.unread.pop().map(|at| self.stores[at].clone()) {
            self.keep_tables(&store.subscripts);
            let graph = &*self.graph;
            let is_own = |id: Id| store.target == Target::Temporary(id);
            let is_cut = |id: Id| graph[id].gathers() || self.gathering.contains(&id);
            let is_load =
                |id: Id| graph.is_scalar(id) || loaded(graph, id).is_some() || matches!(graph[id], Node::At(..));
            let is_kept = |id: Id| match store.method {
                Method::Loop => !is_own(id) && !is_load(id) && (is_cut(id) || graph.axes(id) != store.domain),
                Method::Product { .. } => !matches!(graph[id], Node::Read { .. } | Node::At(..)),
                Method::Scan(_) => true,
            };
            let nodes = match store.method {
                Method::Loop => graph.reachable_until([store.value], |id| is_load(id) || is_kept(id)),
                _ => graph[store.value].operands().to_vec(),
            };
            let reads: Vec<Id> = nodes.iter().copied().filter(|&id| matches!(graph[id], Node::At(..))).collect();
            let kept: Vec<Id> = nodes.into_iter().filter(|&id| is_kept(id)).collect();
            kept.into_iter().for_each(|id| self.keep(id));
            for at in reads {
                let source = self.graph[at].operands()[0];
                if !matches!(self.graph[source], Node::Read { .. }) {
                    self.keep(source);
                }
                self.keep_tables(&self.graph.subscripts(at));
            }
        }
    }

    fn keep_tables(&mut self, subscripts: &[(usize, Id)]) {
        for &(axis, position) in subscripts {
            if self.graph.linear(axis, position).is_none() {
                self.keep(position);
            }
        }
    }

    fn shared_costly_values(&self) -> Vec<Id> {
        let mut users = BTreeMap::<Id, usize>::new();
        for group in self.groups() {
            let (operands, steps) = operands_and_steps(self.graph, &written_elsewhere(&self.values, &group), &group);
            let costly = steps.into_iter().filter(|&id| self.graph.is_costly(id));
            costly
                .chain(operands.into_iter().filter(|&id| self.picks_single_elements(id)))
                .for_each(|id| *users.entry(id).or_default() += 1);
        }
        users.into_iter().filter(|&(_, count)| count > 1).map(|(id, _)| id).collect()
    }

    /// Whether a value is read through a table that has a position for each of two axes or more.
    fn picks_single_elements(&self, id: Id) -> bool {
        let is_large_table = |&(_, position): &(usize, Id)| {
            self.values.contains(&position) && self.graph.axes(position).iter().count() > 1
        };
        matches!(self.graph[id], Node::At(..)) && self.graph.subscripts(id).iter().any(is_large_table)
    }

    /// Fuses the stores that have one domain, and need the same number of loops to have ended.
    fn groups(&self) -> Vec<Vec<Store>> {
        let graph = &*self.graph;
        let mut writers = HashMap::<Id, Vec<&Store>>::new();
        for store in &self.stores {
            if let Target::Temporary(id) = store.target {
                writers.entry(id).or_default().push(store);
            }
        }
        // For each value, how many loops must have ended before one over its own axes can compute it, or finish it.
        let mut depths = HashMap::<Id, usize>::new();
        let after = |depths: &HashMap<Id, usize>, id: Id| depths[&id] + usize::from(self.values.contains(&id));
        let within = |depths: &HashMap<Id, usize>, id: Id, domain: AxisSet| {
            let is_in_a_loop = |stores: &Vec<&Store>| stores[0].value == id && stores[0].method == Method::Loop;
            let is_shared = writers.get(&id).is_some_and(is_in_a_loop) && graph.axes(id) == domain;
            if is_shared { depths[&id] } else { after(depths, id) }
        };
        let depth_of = |depths: &HashMap<Id, usize>, store: &Store| {
            let tables = store.subscripts.iter().filter(|it| self.values.contains(&it.1)).map(|it| after(depths, it.1));
            let own = if store.method == Method::Loop {
                within(depths, store.value, store.domain)
            } else {
                depths[&store.value]
            };
            tables.fold(own, usize::max)
        };
        let tables = self.stores.iter().flat_map(|store| &store.subscripts).map(|it| it.1);
        for id in graph
            .reachable(self.stores.iter().map(|store| store.value).chain(tables).chain(self.values.iter().copied()))
        {
            let operands = graph[id].operands().iter();
            let depth = match (writers.get(&id), &graph[id]) {
                (Some(stores), _) if stores[0].value != id => stores.iter().map(|store| depth_of(&depths, store)).max(),
                (_, Node::At(..) | Node::Dot(..) | Node::Scan(..)) => {
                    operands.map(|&operand| after(&depths, operand)).max()
                }
                _ => operands.map(|&operand| within(&depths, operand, graph.axes(id))).max(),
            };
            depths.insert(id, depth.unwrap_or(0));
        }
        let mut groups = BTreeMap::<_, Vec<Store>>::new();
        for (number, store) in self.stores.iter().enumerate() {
            // A check is a loop of its own, which a call that cannot fail leaves out.
            let alone = (matches!(store.target, Target::Fault(_)) || store.method != Method::Loop).then_some(number);
            groups.entry((depth_of(&depths, store), store.domain, alone)).or_default().push(store.clone());
        }
        groups.into_values().collect()
    }

    /// Moves each product or scan that makes more than it uses up on to the first group that reads it. Its result then
    /// takes room for less long, and a mask is known before it.
    fn with_cuts_put_off(&self, mut groups: Vec<Vec<Store>>) -> Vec<Vec<Store>> {
        let graph = &*self.graph;
        for at in (0..groups.len()).rev() {
            let Store { target: Target::Temporary(written), method, value, .. } = groups[at][0] else { continue };
            let size = |id: Id| graph.axes(id).iter().count();
            if method == Method::Loop
                || graph[value].operands().iter().any(|&it| size(it) >= size(written) && self.values.contains(&it))
            {
                continue;
            }
            let needs_it = |group: &Vec<Store>| {
                let used = group.iter().flat_map(|store| store.subscripts.iter().map(|it| it.1).chain([store.value]));
                graph.reachable(used).contains(&written)
            };
            if let Some(distance) = groups[at + 1..].iter().position(needs_it) {
                groups[at..=at + distance].rotate_left(1);
            }
        }
        groups
    }
}

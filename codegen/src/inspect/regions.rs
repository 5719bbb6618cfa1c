//! A schedule in words: its regions, its temporaries and its blocks.

use crate::derive::Fault;
use crate::diagnostic::list;
use crate::ir::{AxisSet, Id, Reduction};
use crate::model::Signature;
use crate::schedule::regions::{Method, Origin, Region, Schedule, Store, Subscript, Target};

/// `outputs` has the name of each thing that the pass writes.
pub(super) fn describe(signature: &Signature, schedule: &Schedule, outputs: Vec<String>) -> String {
    let words = Words { signature, schedule, outputs };
    let mut lines: Vec<String> = schedule.regions.iter().map(|region| words.region(region)).collect();
    let temporaries = schedule
        .temporaries
        .iter()
        .map(|&id| format!("{} {}", words.temporary(id), words.axes(schedule.graph.axes(id))));
    let temporaries: Vec<String> = temporaries.collect();
    lines.push(format!(
        "Temporaries: {}",
        if temporaries.is_empty() { "none".to_owned() } else { temporaries.join(", ") }
    ));
    let (free, cutting) = schedule.block_axes();
    let [free_names, cutting_names] = [free, cutting].map(|axes| list(signature.axis_names(axes), "or"));
    lines.push(match (free.is_empty(), cutting.is_empty()) {
        (true, true) => "Blocks: one".to_owned(),
        (false, true) => format!("Blocks: along {free_names}"),
        (true, false) => format!("Blocks: along {cutting_names}, which keeps a temporary whole"),
        (false, false) => {
            format!("Blocks: along {free_names}; along {cutting_names} only by keeping a temporary whole")
        }
    });
    lines.join("\n")
}

struct Words<'a> {
    signature: &'a Signature,
    schedule: &'a Schedule,
    outputs: Vec<String>,
}

impl Words<'_> {
    fn axes(&self, axes: AxisSet) -> String {
        format!("[{}]", self.signature.axis_names(axes).join(" "))
    }

    fn temporary(&self, id: Id) -> String {
        format!("#{}", self.schedule.temporaries.partition_point(|&earlier| earlier < id) + 1)
    }

    fn region(&self, region: &Region) -> String {
        let load = |(origin, subscripts): &(Origin, Vec<Subscript>)| {
            let name = match *origin {
                Origin::Input(input) => crate::print::slot_name(self.signature, self.schedule.inputs[input]),
                Origin::Temporary(id) => self.temporary(id),
                Origin::Position(axes) => self.signature.axis_names(axes).join(" "),
                Origin::Uniform(..) => "uniform".to_owned(),
            };
            name + &self.subscripts(subscripts)
        };
        let store = |(store, subscripts): &(Store, Vec<Subscript>)| {
            let masked = if self.schedule.skips_hidden(store) { " where visible" } else { "" };
            self.store(store) + &self.subscripts(subscripts) + masked
        };
        let [reads, writes] =
            [region.loads.iter().map(load).collect(), region.stores.iter().map(store).collect()].map(distinct);
        let method = match region.method {
            Method::Loop => String::new(),
            Method::Product { .. } => "product ".to_owned(),
            Method::Scan(way) => {
                let (axis, end) = (self.signature.axis_names(AxisSet::of(way.axis)).concat(), ["up", "down"]);
                format!("scan {} {axis} ", end[usize::from(way.reverse)])
            }
        };
        format!(
            "{method}over {}: {writes}, from {}",
            self.axes(region.axes),
            if reads.is_empty() { "attributes" } else { &reads }
        )
    }

    fn store(&self, store: &Store) -> String {
        let name = match store.target {
            Target::Output(output) => self.outputs[output].clone(),
            Target::Temporary(id) => self.temporary(id),
            Target::Fault(Fault::Position(axes)) => {
                format!("check of positions along {}", self.signature.axis_names(axes).join(" "))
            }
            Target::Fault(_) => "check of a divisor".to_owned(),
        };
        match store.combine {
            None => name,
            Some(Reduction::Sum) => format!("sum into {name}"),
            Some(Reduction::Max) => format!("max into {name}"),
            Some(Reduction::Min) => format!("min into {name}"),
        }
    }

    fn subscripts(&self, subscripts: &[Subscript]) -> String {
        let subscript = |Subscript { axis, position, linear }: &Subscript| {
            let axis = self.signature.axis_names(AxisSet::of(*axis)).concat();
            match linear {
                None => format!("{axis} by {}", self.temporary(*position)),
                Some(form) if form.steps.is_empty() => format!("slice of {axis}"),
                Some(_) => format!("strides along {axis}"),
            }
        };
        let subscripts: Vec<String> = subscripts.iter().map(subscript).collect();
        if subscripts.is_empty() { String::new() } else { format!(" ({})", subscripts.join(", ")) }
    }
}

fn distinct(items: Vec<String>) -> String {
    let firsts = items.iter().enumerate().filter(|&(at, item)| !items[..at].contains(item));
    firsts.map(|(_, item)| item.as_str()).collect::<Vec<_>>().join(", ")
}

//! Which op holds how many bytes, and why.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use opforge_kernels::memory::{Account, Buffer};

use crate::Tensor;
use crate::autograd::{Edge, reachable};
use crate::op::Record;
use crate::op::def::Slot;
use crate::recompute::{Call, Hold, Source};

/// The activations that a graph keeps for backward, largest first. A buffer counts once, for the first op that keeps it.
///
/// ```
/// use opforge::{DType, Tensor, memory::Report};
///
/// let x = Tensor::ones([256], DType::F32)?.requiring_grad()?;
/// let report = Report::of([&x.exp()?.sum()?]);
/// assert_eq!(report.entries()[0].reason(), "the gradient of x reads out");
/// println!("{report}");
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Report {
    entries: Vec<Holding>,
}

/// The buffers that the calls of one op, from one line, keep for one reason.
#[derive(Clone, Debug)]
pub struct Holding {
    op: &'static str,
    location: &'static Location<'static>,
    reason: String,
    buffers: usize,
    bytes: usize,
}

impl Holding {
    /// The op.
    pub fn op(&self) -> &'static str {
        self.op
    }

    /// The line that called it.
    pub fn location(&self) -> &'static Location<'static> {
        self.location
    }

    /// Why they are kept, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// How many buffers there are.
    pub fn buffers(&self) -> usize {
        self.buffers
    }

    /// Their bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Report {
    /// Looks through the graph behind these tensors. Parameters are left out.
    pub fn of<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Self {
        let roots = tensors.into_iter().filter_map(|tensor| match tensor.edge() {
            Some(Edge::Node(node, _)) => Some(node),
            _ => None,
        });
        let (mut tally, mut calls) = (Tally::default(), BTreeMap::new());
        for node in reachable(roots) {
            let op = node.record.op;
            for saved in node.saved().iter() {
                let readers: Vec<_> = (0..op.args.len())
                    .filter(|arg| saved.readers >> arg & 1 == 1)
                    .map(|arg| op.args[arg].name)
                    .collect();
                let name = match saved.slot {
                    Slot::Arg(arg) => op.args[arg].name,
                    Slot::Output(output) | Slot::OutputGrad(output) => op.outputs[output].name,
                };
                tally.add(&node.record, saved.hold.held(), || {
                    format!("the gradient of {} reads {name}", readers.join(" and "))
                });
                if let Hold::Claimed(claim) = &saved.hold {
                    calls.insert(claim.logged.call.order, claim.logged.call.clone());
                }
            }
        }
        tally.add_log(calls);
        let mut entries: Vec<_> = tally.entries.into_values().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.bytes));
        Self { entries }
    }

    /// The rows of the report.
    pub fn entries(&self) -> &[Holding] {
        &self.entries
    }

    /// The bytes of all of them.
    pub fn total_bytes(&self) -> usize {
        self.entries.iter().map(Holding::bytes).sum()
    }
}

#[derive(Default)]
struct Tally {
    seen: HashSet<*const Buffer>,
    entries: BTreeMap<(&'static Location<'static>, &'static str, String), Holding>,
}

impl Tally {
    fn add(&mut self, record: &Record, buffer: Option<Arc<Buffer>>, reason: impl FnOnce() -> String) {
        let counts = |buffer: &Arc<Buffer>| {
            buffer.account() == Some(Account::Activations) && self.seen.insert(Arc::as_ptr(buffer))
        };
        let Some(buffer) = buffer.filter(counts) else { return };
        let (op, location, reason) = (record.op.name, record.site, reason());
        let entry = self.entries.entry((location, op, reason.clone())).or_insert(Holding {
            op,
            location,
            reason,
            buffers: 0,
            bytes: 0,
        });
        entry.buffers += 1;
        entry.bytes += buffer.len();
    }

    /// Adds what these calls, and those before them, keep so that they can be replayed.
    fn add_log(&mut self, mut calls: BTreeMap<u64, Arc<Call>>) {
        while let Some((_, call)) = calls.pop_last() {
            for input in &call.inputs {
                if let Source::Held(hold) = &input.source {
                    self.add(&call.record, hold.held(), || {
                        format!("a replay starts from {}", call.record.op.args[usize::from(input.arg)].name)
                    });
                }
                calls.extend(input.source.origin().ok().map(|from| (from.call.order, from.call.clone())));
            }
            call.held().for_each(|buffer| {
                self.add(&call.record, Some(buffer), || "it was replayed, and will be needed again".into())
            });
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.entries.iter().map(|entry| entry.op.len()).max().unwrap_or(0).max(2);
        writeln!(f, "{:>13}  buffers  {:width$}  why, and where", "bytes", "op")?;
        for Holding { op, location, reason, buffers, bytes } in &self.entries {
            writeln!(f, "{bytes:>13}  {buffers:>7}  {op:width$}  {reason}, at {location}")?;
        }
        write!(f, "{:>13}  in all", self.total_bytes())
    }
}

//! Pairs ops with their gradients: `backward` and `forward` must name each other.

use std::collections::{HashMap, HashSet};

use crate::diagnostic::{Code, Report};
use crate::parse::signature::{self, Header};
use crate::parse::{Entry, Field};
use crate::source::{Name, Span};

/// What an op's `backward` key says.
pub enum Link<'a> {
    /// There is no key, though this entry may name the op as its forward.
    Absent(Option<&'a Name>),
    None,
    Auto(Span),
    Written(&'a Entry<'a>, &'a Header),
    /// A mistake, which has been reported.
    Broken,
}

/// A `backward_op` entry, with its `forward` if that is readable.
pub struct Claim<'a> {
    pub entry: &'a Entry<'a>,
    forward: Option<Header>,
}

impl<'a> Claim<'a> {
    pub fn new(entry: &'a Entry<'a>) -> Self {
        if matches!(entry.name.text.as_str(), "auto" | "none") {
            let message = format!("`{}` cannot name an entry", entry.name);
            entry.error(Code::BadName, message).help("as the value of `backward` it has a meaning of its own");
            return Self { entry, forward: None };
        }
        super::names::identifier(&entry.name, entry.report);
        let forward = match entry.fields.get("forward") {
            Some(field) => field.text("the name of an op").and_then(|text| signature::header(text, entry.report)),
            None => entry.missing(
                Code::WrongForward,
                "`forward`",
                "name the op whose gradient it is, as in `forward: name`",
            ),
        };
        Self { entry, forward }
    }
}

/// The entries whose links may dangle because of a mistake that has been reported.
pub struct Excuses {
    /// Some definitions were unreadable.
    all: bool,
    /// The partners of entries that repeat a name, as a copy does that was not renamed.
    partners: HashSet<String>,
}

impl Excuses {
    pub fn new(all: bool, repeated_ops: &[&Entry], repeated_gradients: &[&Entry]) -> Self {
        let backward = repeated_ops.iter().filter_map(|op| op.fields.get("backward")?.name());
        let forward = repeated_gradients.iter().filter_map(|entry| Some(Claim::new(entry).forward?.name));
        Self { all, partners: backward.chain(forward).map(|name| name.text).collect() }
    }

    fn cover(&self, entry: &Name) -> bool {
        self.all || self.partners.contains(&entry.text)
    }
}

/// One link for each op.
pub fn link<'a>(ops: &[&'a Entry<'a>], claims: &'a [Claim<'a>], excuses: &Excuses, report: &Report) -> Vec<Link<'a>> {
    let by_name: HashMap<&str, &Claim> = claims.iter().map(|claim| (claim.entry.name.text.as_str(), claim)).collect();
    let claimant: HashMap<&str, &Name> = claims
        .iter()
        .filter_map(|claim| Some((claim.forward.as_ref()?.name.text.as_str(), &claim.entry.name)))
        .collect();
    let keys: Vec<Option<Option<Name>>> = ops.iter().map(|op| op.fields.get("backward").map(Field::name)).collect();
    let key_of: HashMap<&str, &Option<Option<Name>>> = ops.iter().map(|op| op.name.text.as_str()).zip(&keys).collect();
    let named: HashSet<&str> = keys.iter().flatten().flatten().map(|name| name.text.as_str()).collect();

    // An entry that some op names is judged from that op's side, below.
    for claim in claims.iter().filter(|claim| !named.contains(claim.entry.name.text.as_str())) {
        let (name, Some(Header { name: forward, .. })) = (&claim.entry.name, &claim.forward) else { continue };
        match key_of.get(forward.text.as_str()) {
            _ if excuses.cover(name) => {}
            None => {
                let draft = report.add(Code::WrongForward, forward.span, format_args!("there is no op `{forward}`"));
                draft.suggest(&forward.text, key_of.keys());
            }
            Some(Some(Some(other)))
                if matches!(other.text.as_str(), "auto" | "none") || by_name.contains_key(other.text.as_str()) =>
            {
                report
                    .add(Code::WrongForward, forward.span, format_args!("`{forward}` does not use `{name}`"))
                    .also(other.span, "its gradient is this")
                    .help(format_args!("give it `backward: {name}`, or remove this entry"));
            }
            _ => {}
        }
    }

    let link = |(op, key): (&&Entry, &Option<Option<Name>>)| {
        let claimant = claimant.get(op.name.text.as_str()).copied();
        let name = match key {
            None => return Link::Absent(claimant),
            Some(None) => return Link::Broken,
            Some(Some(name)) if name.text == "none" => return Link::None,
            Some(Some(name)) if name.text == "auto" => return Link::Auto(name.span),
            Some(Some(name)) => name,
        };
        match by_name.get(name.text.as_str()) {
            None if excuses.cover(&op.name) => {}
            None => {
                let mut draft = report.add(
                    Code::UnknownBackward,
                    name.span,
                    format_args!("there is no `backward_op` called `{name}`"),
                );
                if let Some(claimant) = claimant {
                    draft = draft
                        .also(claimant.span, "this is the op's gradient")
                        .help(format_args!("did you mean `{claimant}`?"));
                }
                let near = crate::diagnostic::nearest(&name.text, ["auto", "none"]);
                draft
                    .suggest(&name.text, near)
                    .help("write `auto`, `none`, or the name of an entry in the backward file");
            }
            Some(Claim { forward: None, .. }) => {}
            Some(Claim { entry, forward: Some(header) }) if header.name.text == op.name.text => {
                return Link::Written(entry, header);
            }
            Some(Claim { forward: Some(Header { name: forward, .. }), .. }) => {
                let is_taken =
                    matches!(key_of.get(forward.text.as_str()), Some(Some(Some(other))) if other.text == name.text);
                let message = format!("`{name}` is the gradient of `{forward}`, not of `{}`", op.name);
                if is_taken {
                    let draft =
                        report.add(Code::WrongForward, name.span, message).also(forward.span, "it says so here");
                    draft.help("give each op an entry of its own; YAML's `<<` can share their text");
                } else {
                    let draft = report.add(Code::WrongForward, forward.span, message);
                    draft
                        .also(name.span, format_args!("but `{}` names it", op.name))
                        .help(format_args!("write `forward: {}`", op.name));
                }
            }
        }
        Link::Broken
    };
    ops.iter().zip(&keys).map(link).collect()
}

/// How one op calls another, for messages.
pub struct Calling {
    pub verb: &'static str,
    pub help: &'static str,
}

/// Reports each cycle once, and orders the ops so that each follows those that it calls. `calls` has each op's name,
/// and the local ops that it calls.
pub fn callees_first(calls: &[(&Name, Vec<Name>)], how: &Calling, report: &Report) -> Vec<usize> {
    #[derive(Clone, Copy)]
    enum Visit {
        New,
        /// At this place in the path.
        Open(usize),
        Done,
    }
    let index: HashMap<&str, usize> =
        calls.iter().enumerate().map(|(at, (name, _))| (name.text.as_str(), at)).collect();
    let (mut visits, mut order) = (vec![Visit::New; calls.len()], Vec::new());
    for root in 0..calls.len() {
        // Each op on the way, and how many of its calls have been followed.
        let mut path = if let Visit::New = visits[root] { vec![(root, 0)] } else { vec![] };
        while let Some(&(op, followed)) = path.last() {
            let depth = path.len() - 1;
            let Some(call) = calls[op].1.get(followed) else {
                visits[op] = Visit::Done;
                order.push(op);
                path.pop();
                continue;
            };
            (visits[op], path[depth].1) = (Visit::Open(depth), followed + 1);
            match index.get(call.text.as_str()).map(|&callee| (callee, visits[callee])) {
                Some((callee, Visit::New)) => path.push((callee, 0)),
                Some((callee, Visit::Open(start))) => {
                    let mut draft = report.add(Code::Cycle, call.span, format_args!("`{call}` {} itself", how.verb));
                    for &(op, followed) in path[start..depth].iter().take(8) {
                        let step = &calls[op].1[followed - 1];
                        draft = draft.also(step.span, format_args!("`{}` calls `{step}`", calls[op].0));
                    }
                    draft.help(how.help);
                    visits[callee] = Visit::Done;
                    path[depth].1 = calls[op].1.len();
                }
                _ => {}
            }
        }
    }
    order
}

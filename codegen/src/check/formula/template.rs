//! The derivatives in the table of primitives, which are formulas too.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::{Context, Lowering, Meaning};
use crate::diagnostic::Report;
use crate::ir::{AxisSet, Graph, Id, Node, Ty};
use crate::load::Text;
use crate::model::{DTypeClasses, Signature, Slot};
use crate::source::Span;

/// One of a primitive's `gradients` as a graph, in which `a` and `b` read
/// arguments 0 and 1, `out` reads output 0, and `g` its gradient.
pub fn gradient_template(text: &'static str) -> (Rc<Graph>, Id) {
    thread_local!(static CACHE: RefCell<HashMap<&'static str, (Rc<Graph>, Id)>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| cache.entry(text).or_insert_with(|| lower_template(text)).clone())
}

fn lower_template(text: &str) -> (Rc<Graph>, Id) {
    let (report, signature) = (Report::default(), Signature::default());
    let op = Context { name: "", signature: &signature, axis_spans: &[], catalog: None };
    let mut lowering = Lowering::new(op, (DTypeClasses::FLOAT, Span::default()), false, &report);
    for (name, slot) in [("a", Slot::Arg(0)), ("b", Slot::Arg(1)), ("out", Slot::Output(0)), ("g", Slot::OutputGrad(0))]
    {
        let read = lowering.graph.intern(Node::Read { slot, axes: AxisSet::ROW, ty: Ty::Number });
        lowering.scope.bind(name, Some(Meaning::Value(read)));
    }
    let root = crate::parse::expr::expression(&Text::detached(text), &report)
        .and_then(|expr| lowering.typed(&expr, Ty::Number));
    (Rc::new(lowering.graph), root.expect("the table of primitives holds only valid formulas"))
}

//! The gradient of a slice, which is zero outside it. It is added where it belongs, and the zeros are never made, so
//! that a loop over the slices of a tensor takes linear time.

use opforge_kernels::layout::Layout;
use opforge_kernels::memory::{Account, Buffer};

use super::mode::note_rule;
use super::{Edge, Node, RuleKind};
use crate::__private::standard;
use crate::op::Value;
use crate::ops::views::{narrowed, permuted, transposed};
use crate::{DType, Meta, Result, Tensor, ops};

/// A gradient on its way along an edge.
pub(super) enum Share {
    Whole(Tensor),
    Part(Box<Part>),
}

pub(super) struct Part {
    values: Tensor,
    /// The tensor whose gradient it is.
    whole: Meta,
    /// Where the values go, if that tensor is laid out in row-major order.
    place: Layout,
}

impl Share {
    /// Adds it to a gradient in flight.
    pub(super) fn add_to(self, sum: &mut Option<Tensor>) -> Result<()> {
        match self {
            Self::Part(part) => return part.add_to(sum, part.dtype(), Account::Activations),
            Self::Whole(gradient) if let Some(earlier) = sum.take() => *sum = Some(ops::add(earlier, gradient)?),
            Self::Whole(gradient) => *sum = Some(gradient),
        }
        Ok(())
    }
}

impl Part {
    /// The gradient of a node's input, if the node takes a slice of it.
    pub(super) fn of_slice(node: &Node, gradient: Option<&Tensor>) -> Option<Self> {
        let values = gradient.filter(|_| std::ptr::eq(node.record.op, &standard::narrow::OP))?.clone();
        let (whole, place) = view_of(node)?;
        Some(Self { values, whole, place })
    }

    /// Carries it on through the views beneath it, up to an edge that `is_wanted`.
    pub(super) fn follow<'a>(&mut self, mut edge: &'a Edge, is_wanted: impl Fn(&Edge) -> bool) -> &'a Edge {
        while let Edge::Node(node, _) = edge
            && !is_wanted(edge)
            && let Some((whole, view)) = view_of(node)
            && let Some(place) = self.place.through(&view)
        {
            note_rule(node.record.op.name, RuleKind::Composite);
            (self.whole, self.place, edge) = (whole, place, &node.inputs[0].edge);
        }
        edge
    }

    pub(super) fn dtype(&self) -> DType {
        self.whole.dtype()
    }

    /// Adds it to a sum. One that is absent, or that something else can see, is made anew in this dtype and account.
    pub(super) fn add_to(&self, sum: &mut Option<Tensor>, dtype: DType, account: Account) -> Result<()> {
        let sum = match sum {
            Some(sum) => sum,
            None => {
                let layout = Layout::contiguous(self.whole.shape())?;
                let zeros = Buffer::zeroed_on(self.values.device(), layout.numel() * dtype.size(), account)?;
                sum.insert(Tensor::from_buffer(zeros, layout, dtype))
            }
        };
        if sum.unshared_buffer().is_none() {
            *sum = sum.copied(dtype, account)?;
        }
        sum.add_at(&self.place, &self.values)
    }
}

/// The input of a node that only picks or reorders its elements, and where they lie in it in row-major order.
fn view_of(node: &Node) -> Option<(Meta, Layout)> {
    let [Value::Meta(input), attributes @ ..] = &node.record.args[..] else { return None };
    let (is, whole) = (|op| std::ptr::eq(node.record.op, op), Layout::contiguous(input.shape()).ok()?);
    let view = match *attributes {
        [Value::Int(dim), Value::Int(start), Value::Int(length)] if is(&standard::narrow::OP) => {
            narrowed(&whole, dim, start, length)
        }
        [Value::Int(dim0), Value::Int(dim1)] if is(&standard::transpose::OP) => transposed(&whole, dim0, dim1),
        [Value::Ints(ref dims)] if is(&standard::permute::OP) => permuted(&whole, dims),
        // Row-major order is the same in any shape.
        _ if is(&standard::reshape::OP) || is(&standard::contiguous::OP) => {
            Layout::contiguous(&[whole.numel()]).map_err(Into::into)
        }
        _ => return None,
    };
    Some((input.clone(), view.ok()?))
}

//! The values that are the same throughout a call: attributes, sizes, and what is made of those alone.
//!
//! A call works the last kind out once, in f64. In a loop's own f32, `1 - pow(0.999, step)` would keep four digits.

use std::collections::BTreeSet;

use super::loops::Loop;
use crate::ir::{Graph, Id};

/// Each is a parameter of the GPU's kernel, which has room for only so many. The loops compute any others themselves.
const MAX_WORKED: usize = 64;

/// A call lists those that are given, and then those that it has worked out. Both are sorted.
#[derive(Default)]
pub struct Scalars {
    pub given: Vec<Id>,
    pub worked: Vec<Id>,
}

impl Scalars {
    /// Those that it takes to compute these values.
    pub fn given_for(graph: &Graph, roots: impl IntoIterator<Item = Id>) -> Self {
        let is_given = |&id: &Id| graph.is_scalar(id) && graph[id].operands().is_empty() && !graph[id].is_literal();
        Self { given: graph.reachable(roots).into_iter().filter(is_given).collect(), worked: Vec::new() }
    }

    /// Takes their work on scalars out of the loops. The call also needs the scalars among `others`.
    pub fn taken_from(graph: &Graph, mut loops: Vec<&mut Loop>, others: &[Id]) -> Self {
        let mut scalars = Self::given_for(graph, loops.iter().flat_map(|code| &code.scalars).chain(others).copied());
        let is_worked = |&id: &Id| graph.is_scalar(id) && !graph[graph.before_conversion(id)].operands().is_empty();
        let outermost = loops.iter().flat_map(|code| code.values_until(graph, |id| graph.is_scalar(id)));
        scalars.worked = BTreeSet::from_iter(outermost.filter(is_worked)).into_iter().take(MAX_WORKED).collect();
        for code in &mut loops {
            let needed = code.values_until(graph, |id| scalars.position(id).is_some());
            code.scalars.retain(|id| needed.binary_search(id).is_ok());
        }
        scalars
    }

    /// Its place in a call's list.
    pub fn position(&self, id: Id) -> Option<usize> {
        let worked = || self.worked.binary_search(&id).map(|at| self.given.len() + at);
        self.given.binary_search(&id).or_else(|_| worked()).ok()
    }
}

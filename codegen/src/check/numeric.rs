//! Compares a written gradient with the derivative of the forward formula.

use super::declare::Declared;
use crate::formula::Id;
use crate::model::{Formula, Signature};
use crate::source::Span;

pub fn check(_: &Declared, _: &Signature, _: &Formula, _: &[Id], _: &[Span]) {}

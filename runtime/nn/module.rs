//! Walking a model to find its parameters.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Params, join};
use crate::{DType, Device, Param, Tensor};

/// Anything that holds named parameters. It is usually [derived](macro@super::Module).
///
/// ```
/// use opforge::nn::{Fill, Init, Module, Visitor};
///
/// struct Gain(opforge::Param);
///
/// impl Module for Gain {
///     fn visit(&self, visitor: &mut Visitor) {
///         visitor.field("gain", &self.0);
///     }
/// }
///
/// let layer = Gain(Init::new(0).param("gain", &[8], Fill::Constant(1.0))?);
/// assert!([layer].params().names().eq(["0.gain"]));
/// # Ok::<(), opforge::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list its parameters",
    note = "add `#[derive(Module)]` to it, or `#[module(skip)]` to a field that holds no parameter"
)]
pub trait Module {
    /// Shows each part that may hold parameters to [`Visitor::field`].
    fn visit(&self, visitor: &mut Visitor);

    /// The parameters, frozen ones included, with names such as `blocks.0.norm.weight`. One that is tied into several
    /// places is listed once, under its first name.
    fn params(&self) -> Params {
        self.params_and_buffers().filter(|_, param| !param.is_buffer())
    }

    /// The [buffers](Param::buffer), named in the same way.
    fn buffers(&self) -> Params {
        self.params_and_buffers().filter(|_, param| param.is_buffer())
    }

    /// All that is saved and loaded.
    fn params_and_buffers(&self) -> Params {
        let mut visitor = Visitor::new(None);
        self.visit(&mut visitor);
        visitor.found.into_iter().collect()
    }

    /// Switches every [`Mode`] in it, and with that its dropout and batch norm.
    fn set_training(&self, training: bool) {
        self.visit(&mut Visitor::new(Some(training)));
    }
}

/// A walk over a [`Module`].
#[derive(Debug)]
pub struct Visitor {
    path: String,
    found: Vec<(String, Param)>,
    training: Option<bool>,
}

impl Visitor {
    fn new(training: Option<bool>) -> Self {
        Self { path: String::new(), found: Vec::new(), training }
    }

    /// Visits a part, putting `name` before the names in it.
    pub fn field(&mut self, name: impl Display, part: &(impl Module + ?Sized)) {
        let outer_len = self.path.len();
        self.path = join(&self.path, name);
        part.visit(self);
        self.path.truncate(outer_len);
    }
}

/// A field for a layer that acts differently in training and in evaluation. It starts in training.
#[derive(Debug, Default)]
pub struct Mode {
    evaluating: AtomicBool,
}

impl Mode {
    /// What [`Module::set_training`] last set.
    pub fn is_training(&self) -> bool {
        !self.evaluating.load(Relaxed)
    }
}

impl Clone for Mode {
    fn clone(&self) -> Self {
        Self { evaluating: (!self.is_training()).into() }
    }
}

impl Module for Mode {
    fn visit(&self, visitor: &mut Visitor) {
        if let Some(training) = visitor.training {
            self.evaluating.store(!training, Relaxed);
        }
    }
}

impl Module for Param {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.found.push((visitor.path.clone(), self.clone()));
    }
}

impl<M: Module> Module for Option<M> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().for_each(|part| part.visit(visitor));
    }
}

/// The keys are the names, so a map from layer numbers gives part of a model the names that it has in the whole.
impl<K: Display, M: Module> Module for BTreeMap<K, M> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().for_each(|(key, part)| visitor.field(key, part));
    }
}

macro_rules! modules {
    ($($([$($generics:tt)*] $ty:ty),+ => |$module:pat_param, $visitor:pat_param| $visit:expr;)*) => {$($(
        impl<$($generics)*> Module for $ty {
            fn visit(&self, $visitor: &mut Visitor) {
                let $module = self;
                $visit
            }
        }
    )+)*};
}

modules! {
    [M: Module] [M], [M: Module] Vec<M>, [M: Module, const N: usize] [M; N]
        => |list, visitor| list.iter().enumerate().for_each(|(index, part)| visitor.field(index, part));
    [M: Module + ?Sized] &M, [M: Module + ?Sized] Box<M>, [M: Module + ?Sized] Arc<M>, [M: Module + ?Sized] std::rc::Rc<M>
        => |pointer, visitor| M::visit(pointer, visitor);
    [] bool, [] char, [] u8, [] u16, [] u32, [] u64, [] usize, [] i8, [] i16, [] i32, [] i64, [] isize, [] f32, [] f64,
    [] (), [] str, [] String, [] DType, [] Device, [] Tensor,
    [T] std::ops::Range<T>, [T: ?Sized] std::marker::PhantomData<T>
        => |_, _| ();
}

//! Arithmetic operators. Each gives a `Result`, and takes one on either side, so an expression needs a single `?`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::{Param, Result, Tensor, ops};

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        operators!(@tensors $trait $method: Tensor, &Tensor, &Param);
        operators!(@numbers $trait $method: f64 => Tensor, f64 => &Tensor, f64 => &Param, i64 => Tensor, i64 => &Tensor, i64 => &Param);
    )*};
    (@tensors $trait:ident $method:ident: $($ty:ty),*) => {$(
        impl<R: Into<Tensor>> $trait<R> for $ty {
            type Output = Result<Tensor>;
            #[track_caller]
            fn $method(self, other: R) -> Result<Tensor> {
                ops::$method(self, other)
            }
        }
        impl $trait<Result<Tensor>> for $ty {
            type Output = Result<Tensor>;
            #[track_caller]
            fn $method(self, other: Result<Tensor>) -> Result<Tensor> {
                ops::$method(self, other?)
            }
        }
        impl $trait<$ty> for Result<Tensor> {
            type Output = Self;
            #[track_caller]
            fn $method(self, other: $ty) -> Self {
                ops::$method(self?, other)
            }
        }
    )*};
    (@numbers $trait:ident $method:ident: $($number:ty => $ty:ty),*) => {$(
        impl $trait<$ty> for $number {
            type Output = Result<Tensor>;
            #[track_caller]
            fn $method(self, other: $ty) -> Result<Tensor> {
                ops::$method(self, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! negations {
    ($($ty:ty),*) => {$(
        impl Neg for $ty {
            type Output = Result<Tensor>;
            #[track_caller]
            fn neg(self) -> Result<Tensor> {
                ops::neg(self)
            }
        }
    )*};
}

negations!(Tensor, &Tensor, &Param);

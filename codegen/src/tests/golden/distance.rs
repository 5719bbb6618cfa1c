/// A rule made of other ops.
///
/// `dim` defaults to `-1`.
///
/// Defined at `ops.yaml:65`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn distance(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    y: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::distance::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::Tensor(y.into()),
            ::opforge::dynamic::Value::None,
        ],
    )
}
/// As [`distance()`], with options.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn distance_with(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    y: impl ::core::convert::Into<::opforge::Tensor>,
    options: DistanceOptions,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::distance::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::Tensor(y.into()),
            options.dim,
        ],
    )
}
/// The options of [`distance_with`].
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[derive(Clone, Debug, Default)]
pub struct DistanceOptions {
    dim: ::opforge::dynamic::Value,
}
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
impl DistanceOptions {
    /// Every option at its default.
    #[must_use]
    pub fn new() -> Self {
        <Self as ::core::default::Default>::default()
    }
    /// Sets `dim`, which defaults to `-1`.
    #[must_use]
    pub fn dim(mut self, dim: impl ::opforge::Int) -> Self {
        self.dim = ::opforge::dynamic::Value::Int(dim.into_int());
        self
    }
}
/// From ops.yaml:65.
pub mod distance {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "distance",
        args: &[
            Arg {
                name: "x",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
                initial: None,
            },
            Arg {
                name: "y",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
                initial: None,
            },
            Arg {
                name: "dim",
                ty: Type::Int,
                optional: false,
                differentiable: false,
                default: Some(Literal::Int(-1)),
                initial: None,
            },
        ],
        outputs: &[
            Output {
                name: "out",
                list: false,
                optional: false,
                presence: None,
                intermediate: false,
                detached: false,
                replaces: None,
                dtype: OutputDType::Shared,
                placement: Placement::Element,
            },
        ],
        dtypes: DTypes {
            float: true,
            int: false,
            bool: false,
            bool_as_int: false,
        },
        requirements: &[],
        body: Body::Invoke(
            &|context, frame| Ok(
                glue::call(
                    context,
                    &standard::div::OP,
                    [
                        glue::call(
                            context,
                            &standard::sum::OP,
                            [
                                glue::call(
                                    context,
                                    &standard::abs::OP,
                                    [
                                        glue::call(
                                            context,
                                            &standard::sub::OP,
                                            [frame[Slot::Arg(0)].clone(), frame[Slot::Arg(1)].clone()],
                                        )?,
                                    ],
                                )?,
                                frame[Slot::Arg(2)].clone(),
                                Value::None,
                            ],
                        )?,
                        builtin::size(&frame[Slot::Arg(0)], &frame[Slot::Arg(2)])?,
                    ],
                )?,
            ),
        ),
        gradient: None,
        random: false,
        may_draw: false,
        detaches: false,
        cost: Cost::Memory,
        private: false,
        examples: &[],
    };
}

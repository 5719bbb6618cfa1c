/// A draw, and a requirement.
///
/// ```text
/// if uniform() < p { 0 } else { x / (1 - p) }
/// ```
///
/// `p` defaults to `0.5`.
///
/// The gradient of `x` keeps nothing.
///
/// Defined at `ops.yaml:25`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn drop_some(
    x: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::drop_some::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::None,
        ],
    )
}
/// As [`drop_some()`], with options.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn drop_some_with(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    options: DropSomeOptions,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::drop_some::OP,
        &mut [::opforge::dynamic::Value::Tensor(x.into()), options.p],
    )
}
/// The options of [`drop_some_with`].
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[derive(Clone, Debug, Default)]
pub struct DropSomeOptions {
    p: ::opforge::dynamic::Value,
}
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
impl DropSomeOptions {
    /// Every option at its default.
    #[must_use]
    pub fn new() -> Self {
        <Self as ::core::default::Default>::default()
    }
    /// Sets `p`, which defaults to `0.5`.
    #[must_use]
    pub fn p(mut self, p: f64) -> Self {
        self.p = ::opforge::dynamic::Value::Float(p);
        self
    }
}
/// From ops.yaml:25.
pub mod drop_some {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "drop_some",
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
                name: "p",
                ty: Type::Float,
                optional: false,
                differentiable: false,
                default: Some(Literal::Float(0.5)),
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
        requirements: &[
            Requirement {
                holds: &|context, frame| Ok(
                    if glue::get::<
                        bool,
                    >(
                        &builtin::le(
                            &Literal::Float(0.0).to_value(),
                            &frame[Slot::Arg(1)],
                        )?,
                    )? {
                        builtin::lt(
                            &frame[Slot::Arg(1)],
                            &Literal::Float(1.0).to_value(),
                        )?
                    } else {
                        Literal::Bool(false).to_value()
                    },
                ),
                message: "p must be at least 0 and less than 1",
                of_attributes: true,
            },
        ],
        body: Body::Formula {
            reduce: None,
            pass: Pass {
                program: Program {
                    stages: &[
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Uniform(0), Read::Input(0)],
                            writes: &[Write::Computed(Sink::Output(0))],
                            code: Some(Code::float::<Forward0>()),
                        },
                    ],
                    row_values: 0,
                    wholes: Wholes::NONE,
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T v0_ = read0;\n    const T p_1_ = scalars[0];\n    const bool v2_ = v0_ < p_1_;\n    const T x_4_ = read1;\n    const T v7_ = scalars[1];\n    const T v8_ = divide(x_4_, v7_);\n    const T v10_ = v2_ ? of(0.0) : v8_;\n    result0 = v10_;\n}\n",
                },
                inputs: &[Slot::Arg(0)],
                scalars: &[ScalarSource::Arg(1)],
                work: Some(|scalars, compute| {
                    type T = F64;
                    let p_1 = T::from_scalar(scalars[0]);
                    let v7 = T::of(1.0) - p_1;
                    scalars.extend([Scalar::from(v7.raw())])
                }),
            },
        },
        gradient: Some(Gradient {
            name: "drop_some_grad",
            inputs: &[Retention { arg: 0, reads: &[] }],
            exact: true,
            fused: Some(
                Fused::Formula(
                    &[
                        Subset {
                            computes: 1u64,
                            pass: Pass {
                                program: Program {
                                    stages: &[
                                        Stage {
                                            level: Level::Element,
                                            reads: &[Read::Uniform(0), Read::Input(0)],
                                            writes: &[Write::Computed(Sink::Output(0))],
                                            code: Some(Code::float::<Backward0>()),
                                        },
                                    ],
                                    row_values: 0,
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T v0_ = read0;\n    const T p_1_ = scalars[0];\n    const bool v2_ = v0_ < p_1_;\n    const T v7_ = scalars[1];\n    const T out_grad_12_ = read1;\n    const bool v13_ = !v2_;\n    const T v14_ = divide(out_grad_12_, v7_);\n    const T v15_ = v13_ ? v14_ : of(0.0);\n    result0 = v15_;\n}\n",
                                },
                                inputs: &[Slot::OutputGrad(0)],
                                scalars: &[ScalarSource::Arg(1)],
                                work: Some(|scalars, compute| {
                                    type T = F64;
                                    let p_1 = T::from_scalar(scalars[0]);
                                    let v7 = T::of(1.0) - p_1;
                                    scalars.extend([Scalar::from(v7.raw())])
                                }),
                            },
                        },
                    ],
                ),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Uniform(0u32, 1),
                    Step::Scalar(ScalarSource::Arg(1), Ty::Number),
                    Step::Apply(&standard::lt::OP, &[0, 1]),
                    Step::Number(1.0),
                    Step::Apply(&standard::sub::OP, &[3, 1]),
                    Step::Number(0.0),
                    Step::Tensor(Slot::OutputGrad(0), Ty::Number),
                    Step::Apply(&standard::logical_not::OP, &[2]),
                    Step::Detach(6),
                    Step::Apply(&standard::r#where::OP, &[7, 6, 8]),
                    Step::Apply(&standard::div::OP, &[9, 4]),
                    Step::Apply(&standard::r#where::OP, &[7, 10, 5]),
                ],
                results: &[StepResult { step: 11, axes: 1 }],
            }),
        }),
        random: true,
        may_draw: true,
        detaches: false,
        cost: Cost::Memory,
        private: false,
        examples: &[],
    };
    struct Forward0;
    impl Loop for Forward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let p_1 = T::from_scalar(scalars[0]);
            let v7 = T::from_scalar(scalars[1]);
            let v0s = tile.read::<T>(0);
            let x_4s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let v0s = &v0s[start..][..len];
                let x_4s = &x_4s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let v0 = T::new(v0s[i]);
                    let v2 = v0 < p_1;
                    let x_4 = T::new(x_4s[i]);
                    let v8 = x_4 / v7;
                    let v10 = T::select(v2, T::of(0.0), v8);
                    result0[i] = v10.raw();
                }
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let p_1 = T::from_scalar(scalars[0]);
            let v7 = T::from_scalar(scalars[1]);
            let v0s = tile.read::<T>(0);
            let out_grad_12s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let v0s = &v0s[start..][..len];
                let out_grad_12s = &out_grad_12s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let v0 = T::new(v0s[i]);
                    let v2 = v0 < p_1;
                    let out_grad_12 = T::new(out_grad_12s[i]);
                    let v13 = !v2;
                    let v14 = out_grad_12 / v7;
                    let v15 = T::select(v13, v14, T::of(0.0));
                    result0[i] = v15.raw();
                }
            }
        }
    }
}

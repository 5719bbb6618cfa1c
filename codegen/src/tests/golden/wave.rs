/// A choice, an optional and an angle.
///
/// ```text
/// let height = sin(x + phase.unwrap_or(0));
/// match shape { "smooth" => height, "square" => sign(height) }
/// ```
///
/// `phase` is absent by default.
///
/// `shape` defaults to `"smooth"`.
///
/// The gradient of `x` keeps `x`, `phase`. The gradient of `phase` keeps `x`, `phase`.
///
/// Defined at `ops.yaml:9`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn wave(
    x: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::wave::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::None,
            ::opforge::dynamic::Value::None,
        ],
    )
}
/// As [`wave()`], with options.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn wave_with(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    options: WaveOptions,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::wave::OP,
        &mut [::opforge::dynamic::Value::Tensor(x.into()), options.phase, options.shape],
    )
}
/// The options of [`wave_with`].
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[derive(Clone, Debug, Default)]
pub struct WaveOptions {
    phase: ::opforge::dynamic::Value,
    shape: ::opforge::dynamic::Value,
}
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
impl WaveOptions {
    /// Every option at its default.
    #[must_use]
    pub fn new() -> Self {
        <Self as ::core::default::Default>::default()
    }
    /// Sets `phase`, which is absent by default.
    #[must_use]
    pub fn phase(mut self, phase: impl ::opforge::OptionalTensor) -> Self {
        self.phase = ::opforge::dynamic::Value::from(phase.into_optional());
        self
    }
    /// Sets `shape`, which defaults to `"smooth"`.
    #[must_use]
    pub fn shape(mut self, shape: WaveShape) -> Self {
        self.shape = ::opforge::dynamic::Value::from(shape.as_str());
        self
    }
}
/// The choices for `shape` in [`wave()`].
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaveShape {
    /// `smooth`
    Smooth,
    /// `square`
    Square,
}
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
impl WaveShape {
    /// Its spelling in YAML.
    #[must_use]
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Smooth => "smooth",
            Self::Square => "square",
        }
    }
}
impl ::core::fmt::Display for WaveShape {
    fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
        f.pad(self.as_str())
    }
}
impl ::core::str::FromStr for WaveShape {
    type Err = ::opforge::Error;
    fn from_str(text: &str) -> ::opforge::Result<Self> {
        match text {
            "smooth" => ::core::result::Result::Ok(Self::Smooth),
            "square" => ::core::result::Result::Ok(Self::Square),
            _ => {
                ::opforge::bail!(
                    Argument, "{} must be one of {:?}, not {:?}", "shape", ["smooth",
                    "square"], text
                )
            }
        }
    }
}
/// From ops.yaml:9.
pub mod wave {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "wave",
        args: &[
            Arg {
                name: "x",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
            },
            Arg {
                name: "phase",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: true,
                differentiable: true,
                default: None,
            },
            Arg {
                name: "shape",
                ty: Type::Str(&["smooth", "square"]),
                optional: false,
                differentiable: false,
                default: Some(Literal::Str("smooth")),
            },
        ],
        outputs: &[
            Output {
                name: "out",
                list: false,
                intermediate: false,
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
        body: Body::Formula {
            reduce: None,
            pass: Pass {
                program: Program {
                    stages: &[
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(0), Read::Input(1)],
                            writes: &[Write::Computed(Sink::Output(0))],
                            code: Some(Code::float::<Forward0>()),
                        },
                    ],
                    row_values: 0,
                    cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T phase_1_ = reads[1];\n    const bool v3 = scalars[0] != 0;\n    const T v4 = v3 ? phase_1_ : of(0.0);\n    const T v5 = added(x_0_, v4);\n    const T v6 = sin(v5);\n    const bool v7 = scalars[1] != 0;\n    const T v8 = sign(v6);\n    const T v9 = v7 ? v6 : v8;\n    results[0] = v9;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1)],
                scalars: &[
                    ScalarSource::Present(Slot::Arg(1)),
                    ScalarSource::Chosen(2, "smooth"),
                ],
            },
        },
        gradient: Some(Gradient {
            name: "wave_grad",
            inputs: &[
                Retention {
                    arg: 0,
                    reads: &[Slot::Arg(0), Slot::Arg(1)],
                },
                Retention {
                    arg: 1,
                    reads: &[Slot::Arg(0), Slot::Arg(1)],
                },
            ],
            exact: true,
            fused: Some(
                Fused::Formula(Pass {
                    program: Program {
                        stages: &[
                            Stage {
                                level: Level::Element,
                                reads: &[Read::Input(0), Read::Input(1), Read::Input(2)],
                                writes: &[
                                    Write::Computed(Sink::Output(0)),
                                    Write::Computed(Sink::Output(1)),
                                ],
                                code: Some(Code::float::<Backward0>()),
                            },
                        ],
                        row_values: 0,
                        cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T phase_1_ = reads[1];\n    const bool v3 = scalars[0] != 0;\n    const T v4 = v3 ? phase_1_ : of(0.0);\n    const T v5 = added(x_0_, v4);\n    const bool v7 = scalars[1] != 0;\n    const T out_grad_10_ = reads[2];\n    const T v12 = cos(v5);\n    const T v13 = multiplied(out_grad_10_, v12);\n    const bool v14 = v7 && v3;\n    const T v15 = v14 ? v13 : of(0.0);\n    const T v16 = v7 ? v13 : of(0.0);\n    results[0] = v16;\n    results[1] = v15;\n}\n",
                    },
                    inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                    scalars: &[
                        ScalarSource::Present(Slot::Arg(1)),
                        ScalarSource::Chosen(2, "smooth"),
                    ],
                }),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Tensor(Slot::Arg(0), false),
                    Step::Tensor(Slot::Arg(1), false),
                    Step::Number(0.0),
                    Step::Scalar(ScalarSource::Present(Slot::Arg(1)), true),
                    Step::Scalar(ScalarSource::Chosen(2, "smooth"), true),
                    Step::Tensor(Slot::OutputGrad(0), false),
                    Step::Apply(&standard::logical_and::OP, &[4, 3]),
                    Step::Detach(1),
                    Step::Apply(&standard::r#where::OP, &[4, 1, 7]),
                    Step::Apply(&standard::r#where::OP, &[3, 8, 2]),
                    Step::Detach(0),
                    Step::Apply(&standard::r#where::OP, &[4, 0, 10]),
                    Step::Apply(&standard::add::OP, &[11, 9]),
                    Step::Apply(&standard::cos::OP, &[12]),
                    Step::Detach(5),
                    Step::Apply(&standard::r#where::OP, &[4, 5, 14]),
                    Step::Apply(&standard::mul::OP, &[15, 13]),
                    Step::Apply(&standard::r#where::OP, &[6, 16, 2]),
                    Step::Apply(&standard::r#where::OP, &[4, 16, 2]),
                ],
                results: &[
                    StepResult {
                        step: 18,
                        per_element: true,
                    },
                    StepResult {
                        step: 17,
                        per_element: true,
                    },
                ],
            }),
        }),
        random: false,
        cost: Cost::Memory,
        private: false,
        examples: &[],
    };
    struct Forward0;
    impl Loop for Forward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let v3 = ::core::hint::black_box(tile.scalar::<T>(0) != T::of(0.0));
            let v7 = ::core::hint::black_box(tile.scalar::<T>(1) != T::of(0.0));
            let x_0s = tile.read(0);
            let phase_1s = tile.read(1);
            let result0 = tile.write();
            let mut far_angles = 0;
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let phase_1 = T::new(phase_1s[i]);
                let v4 = if v3 { phase_1 } else { T::of(0.0) };
                let v5 = x_0 + v4;
                far_angles |= u32::from(v5.is_far_angle());
                let v6 = v5.near_sin();
                let v8 = v6.sign();
                let v9 = if v7 { v6 } else { v8 };
                result0[i] = v9.raw();
            }
            if far_angles != 0 {
                for i in 0..tile.size() {
                    let x_0 = T::new(x_0s[i]);
                    let phase_1 = T::new(phase_1s[i]);
                    let v4 = if v3 { phase_1 } else { T::of(0.0) };
                    let v5 = x_0 + v4;
                    let v6 = v5.sin();
                    let v8 = v6.sign();
                    let v9 = if v7 { v6 } else { v8 };
                    result0[i] = v9.raw();
                }
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let v3 = ::core::hint::black_box(tile.scalar::<T>(0) != T::of(0.0));
            let v7 = ::core::hint::black_box(tile.scalar::<T>(1) != T::of(0.0));
            let v14 = ::core::hint::black_box(v7 & v3);
            let x_0s = tile.read(0);
            let phase_1s = tile.read(1);
            let out_grad_10s = tile.read(2);
            let result0 = tile.write();
            let result1 = tile.write();
            let mut far_angles = 0;
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let phase_1 = T::new(phase_1s[i]);
                let v4 = if v3 { phase_1 } else { T::of(0.0) };
                let v5 = x_0 + v4;
                let out_grad_10 = T::new(out_grad_10s[i]);
                far_angles |= u32::from(v5.is_far_angle());
                let v12 = v5.near_cos();
                let v13 = out_grad_10 * v12;
                let v15 = if v14 { v13 } else { T::of(0.0) };
                let v16 = if v7 { v13 } else { T::of(0.0) };
                result0[i] = v16.raw();
                result1[i] = v15.raw();
            }
            if far_angles != 0 {
                for i in 0..tile.size() {
                    let x_0 = T::new(x_0s[i]);
                    let phase_1 = T::new(phase_1s[i]);
                    let v4 = if v3 { phase_1 } else { T::of(0.0) };
                    let v5 = x_0 + v4;
                    let out_grad_10 = T::new(out_grad_10s[i]);
                    let v12 = v5.cos();
                    let v13 = out_grad_10 * v12;
                    let v15 = if v14 { v13 } else { T::of(0.0) };
                    let v16 = if v7 { v13 } else { T::of(0.0) };
                    result0[i] = v16.raw();
                    result1[i] = v15.raw();
                }
            }
        }
    }
}

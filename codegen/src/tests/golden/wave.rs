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
                initial: None,
            },
            Arg {
                name: "phase",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: true,
                differentiable: true,
                default: None,
                initial: None,
            },
            Arg {
                name: "shape",
                ty: Type::Str(&["smooth", "square"]),
                optional: false,
                differentiable: false,
                default: Some(Literal::Str("smooth")),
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
                    wholes: Wholes::NONE,
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T x_0_ = read0;\n    const T phase_1_ = read1;\n    const bool v4_ = scalars[0] != 0;\n    const T v5_ = v4_ ? phase_1_ : of(0.0);\n    const T v6_ = added(x_0_, v5_);\n    const T v7_ = sin(v6_);\n    const bool v8_ = scalars[1] != 0;\n    const T v10_ = sign(v7_);\n    const T v11_ = v8_ ? v7_ : v10_;\n    result0 = v11_;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1)],
                scalars: &[
                    ScalarSource::Present(Slot::Arg(1)),
                    ScalarSource::Chosen(2, "smooth"),
                ],
                work: None,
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
                Fused::Formula(
                    &[
                        Subset {
                            computes: 3u64,
                            pass: Pass {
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
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {\n    const T x_0_ = read0;\n    const T phase_1_ = read1;\n    const bool v4_ = scalars[0] != 0;\n    const T v5_ = v4_ ? phase_1_ : of(0.0);\n    const T v6_ = added(x_0_, v5_);\n    const bool v8_ = scalars[1] != 0;\n    const T out_grad_13_ = read2;\n    const T v14_ = cos(v6_);\n    const T v15_ = multiplied(out_grad_13_, v14_);\n    const bool v16_ = scalars[2] != 0;\n    const T v17_ = v16_ ? v15_ : of(0.0);\n    const T v18_ = v8_ ? v15_ : of(0.0);\n    result0 = v18_;\n    result1 = v17_;\n}\n",
                                },
                                inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                                scalars: &[
                                    ScalarSource::Present(Slot::Arg(1)),
                                    ScalarSource::Chosen(2, "smooth"),
                                ],
                                work: Some(|scalars, compute| {
                                    type T = F64;
                                    let v4 = T::from_scalar(scalars[0]) != T::of(0.0);
                                    let v8 = T::from_scalar(scalars[1]) != T::of(0.0);
                                    let v16 = v8 & v4;
                                    scalars
                                        .extend([
                                            Scalar::from(T::select(v16, T::of(1.0), T::of(0.0)).raw()),
                                        ])
                                }),
                            },
                        },
                        Subset {
                            computes: 1u64,
                            pass: Pass {
                                program: Program {
                                    stages: &[
                                        Stage {
                                            level: Level::Element,
                                            reads: &[Read::Input(0), Read::Input(1), Read::Input(2)],
                                            writes: &[Write::Computed(Sink::Output(0))],
                                            code: Some(Code::float::<Subset1Stage0>()),
                                        },
                                    ],
                                    row_values: 0,
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T x_0_ = read0;\n    const T phase_1_ = read1;\n    const bool v4_ = scalars[0] != 0;\n    const T v5_ = v4_ ? phase_1_ : of(0.0);\n    const T v6_ = added(x_0_, v5_);\n    const bool v8_ = scalars[1] != 0;\n    const T out_grad_13_ = read2;\n    const T v14_ = cos(v6_);\n    const T v15_ = multiplied(out_grad_13_, v14_);\n    const T v18_ = v8_ ? v15_ : of(0.0);\n    result0 = v18_;\n}\n",
                                },
                                inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                                scalars: &[
                                    ScalarSource::Present(Slot::Arg(1)),
                                    ScalarSource::Chosen(2, "smooth"),
                                ],
                                work: None,
                            },
                        },
                        Subset {
                            computes: 2u64,
                            pass: Pass {
                                program: Program {
                                    stages: &[
                                        Stage {
                                            level: Level::Element,
                                            reads: &[Read::Input(0), Read::Input(1), Read::Input(2)],
                                            writes: &[Write::Computed(Sink::Output(1))],
                                            code: Some(Code::float::<Subset2Stage0>()),
                                        },
                                    ],
                                    row_values: 0,
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T x_0_ = read0;\n    const T phase_1_ = read1;\n    const bool v4_ = scalars[0] != 0;\n    const T v5_ = v4_ ? phase_1_ : of(0.0);\n    const T v6_ = added(x_0_, v5_);\n    const T out_grad_13_ = read2;\n    const T v14_ = cos(v6_);\n    const T v15_ = multiplied(out_grad_13_, v14_);\n    const bool v16_ = scalars[2] != 0;\n    const T v17_ = v16_ ? v15_ : of(0.0);\n    result0 = v17_;\n}\n",
                                },
                                inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                                scalars: &[
                                    ScalarSource::Present(Slot::Arg(1)),
                                    ScalarSource::Chosen(2, "smooth"),
                                ],
                                work: Some(|scalars, compute| {
                                    type T = F64;
                                    let v4 = T::from_scalar(scalars[0]) != T::of(0.0);
                                    let v8 = T::from_scalar(scalars[1]) != T::of(0.0);
                                    let v16 = v8 & v4;
                                    scalars
                                        .extend([
                                            Scalar::from(T::select(v16, T::of(1.0), T::of(0.0)).raw()),
                                        ])
                                }),
                            },
                        },
                    ],
                ),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Tensor(Slot::Arg(0), Ty::Number),
                    Step::Tensor(Slot::Arg(1), Ty::Number),
                    Step::Number(0.0),
                    Step::Scalar(ScalarSource::Present(Slot::Arg(1)), Ty::Bool),
                    Step::Scalar(ScalarSource::Chosen(2, "smooth"), Ty::Bool),
                    Step::Tensor(Slot::OutputGrad(0), Ty::Number),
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
                    StepResult { step: 18, axes: 1 },
                    StepResult { step: 17, axes: 1 },
                ],
            }),
        }),
        random: false,
        may_draw: false,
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
            let v4 = ::core::hint::black_box(T::from_scalar(scalars[0]) != T::of(0.0));
            let v8 = ::core::hint::black_box(T::from_scalar(scalars[1]) != T::of(0.0));
            let x_0s = tile.read::<T>(0);
            let phase_1s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let phase_1s = &phase_1s[start..][..len];
                let result0 = &mut result0[start..][..len];
                let mut far_angles = 0;
                for i in 0..len {
                    let x_0 = T::new(x_0s[i]);
                    let phase_1 = T::new(phase_1s[i]);
                    let v5 = T::select(v4, phase_1, T::of(0.0));
                    let v6 = x_0 + v5;
                    let v7 = {
                        far_angles |= u32::from(v6.is_far_angle());
                        v6.near_sin()
                    };
                    let v10 = v7.sign();
                    let v11 = T::select(v8, v7, v10);
                    result0[i] = v11.raw();
                }
                if far_angles != 0 {
                    for i in 0..len {
                        let x_0 = T::new(x_0s[i]);
                        let phase_1 = T::new(phase_1s[i]);
                        let v5 = T::select(v4, phase_1, T::of(0.0));
                        let v6 = x_0 + v5;
                        let v7 = v6.sin();
                        let v10 = v7.sign();
                        let v11 = T::select(v8, v7, v10);
                        result0[i] = v11.raw();
                    }
                }
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let v4 = ::core::hint::black_box(T::from_scalar(scalars[0]) != T::of(0.0));
            let v8 = ::core::hint::black_box(T::from_scalar(scalars[1]) != T::of(0.0));
            let v16 = ::core::hint::black_box(T::from_scalar(scalars[2]) != T::of(0.0));
            let x_0s = tile.read::<T>(0);
            let phase_1s = tile.read::<T>(1);
            let out_grad_13s = tile.read::<T>(2);
            let result0 = tile.write::<T>();
            let result1 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let phase_1s = &phase_1s[start..][..len];
                let out_grad_13s = &out_grad_13s[start..][..len];
                let result0 = &mut result0[start..][..len];
                let result1 = &mut result1[start..][..len];
                let mut far_angles = 0;
                for i in 0..len {
                    let x_0 = T::new(x_0s[i]);
                    let phase_1 = T::new(phase_1s[i]);
                    let v5 = T::select(v4, phase_1, T::of(0.0));
                    let v6 = x_0 + v5;
                    let out_grad_13 = T::new(out_grad_13s[i]);
                    let v14 = {
                        far_angles |= u32::from(v6.is_far_angle());
                        v6.near_cos()
                    };
                    let v15 = out_grad_13 * v14;
                    let v17 = T::select(v16, v15, T::of(0.0));
                    let v18 = T::select(v8, v15, T::of(0.0));
                    result0[i] = v18.raw();
                    result1[i] = v17.raw();
                }
                if far_angles != 0 {
                    for i in 0..len {
                        let x_0 = T::new(x_0s[i]);
                        let phase_1 = T::new(phase_1s[i]);
                        let v5 = T::select(v4, phase_1, T::of(0.0));
                        let v6 = x_0 + v5;
                        let out_grad_13 = T::new(out_grad_13s[i]);
                        let v14 = v6.cos();
                        let v15 = out_grad_13 * v14;
                        let v17 = T::select(v16, v15, T::of(0.0));
                        let v18 = T::select(v8, v15, T::of(0.0));
                        result0[i] = v18.raw();
                        result1[i] = v17.raw();
                    }
                }
            }
        }
    }
    struct Subset1Stage0;
    impl Loop for Subset1Stage0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let v4 = ::core::hint::black_box(T::from_scalar(scalars[0]) != T::of(0.0));
            let v8 = ::core::hint::black_box(T::from_scalar(scalars[1]) != T::of(0.0));
            if v8 {
                let x_0s = tile.read::<T>(0);
                let phase_1s = tile.read::<T>(1);
                let out_grad_13s = tile.read::<T>(2);
                let result0 = tile.write::<T>();
                for (start, len) in tile.runs() {
                    let x_0s = &x_0s[start..][..len];
                    let phase_1s = &phase_1s[start..][..len];
                    let out_grad_13s = &out_grad_13s[start..][..len];
                    let result0 = &mut result0[start..][..len];
                    let mut far_angles = 0;
                    for i in 0..len {
                        let x_0 = T::new(x_0s[i]);
                        let phase_1 = T::new(phase_1s[i]);
                        let v5 = T::select(v4, phase_1, T::of(0.0));
                        let v6 = x_0 + v5;
                        let out_grad_13 = T::new(out_grad_13s[i]);
                        let v14 = {
                            far_angles |= u32::from(v6.is_far_angle());
                            v6.near_cos()
                        };
                        let v15 = out_grad_13 * v14;
                        let v18 = v15;
                        result0[i] = v18.raw();
                    }
                    if far_angles != 0 {
                        for i in 0..len {
                            let x_0 = T::new(x_0s[i]);
                            let phase_1 = T::new(phase_1s[i]);
                            let v5 = T::select(v4, phase_1, T::of(0.0));
                            let v6 = x_0 + v5;
                            let out_grad_13 = T::new(out_grad_13s[i]);
                            let v14 = v6.cos();
                            let v15 = out_grad_13 * v14;
                            let v18 = v15;
                            result0[i] = v18.raw();
                        }
                    }
                }
            } else {
                let result0 = tile.write::<T>();
                for (start, len) in tile.runs() {
                    let result0 = &mut result0[start..][..len];
                    for i in 0..len {
                        let v18 = T::of(0.0);
                        result0[i] = v18.raw();
                    }
                }
            }
        }
    }
    struct Subset2Stage0;
    impl Loop for Subset2Stage0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let v4 = ::core::hint::black_box(T::from_scalar(scalars[0]) != T::of(0.0));
            let v16 = ::core::hint::black_box(T::from_scalar(scalars[2]) != T::of(0.0));
            if v16 {
                let x_0s = tile.read::<T>(0);
                let phase_1s = tile.read::<T>(1);
                let out_grad_13s = tile.read::<T>(2);
                let result0 = tile.write::<T>();
                for (start, len) in tile.runs() {
                    let x_0s = &x_0s[start..][..len];
                    let phase_1s = &phase_1s[start..][..len];
                    let out_grad_13s = &out_grad_13s[start..][..len];
                    let result0 = &mut result0[start..][..len];
                    let mut far_angles = 0;
                    for i in 0..len {
                        let x_0 = T::new(x_0s[i]);
                        let phase_1 = T::new(phase_1s[i]);
                        let v5 = T::select(v4, phase_1, T::of(0.0));
                        let v6 = x_0 + v5;
                        let out_grad_13 = T::new(out_grad_13s[i]);
                        let v14 = {
                            far_angles |= u32::from(v6.is_far_angle());
                            v6.near_cos()
                        };
                        let v15 = out_grad_13 * v14;
                        let v17 = v15;
                        result0[i] = v17.raw();
                    }
                    if far_angles != 0 {
                        for i in 0..len {
                            let x_0 = T::new(x_0s[i]);
                            let phase_1 = T::new(phase_1s[i]);
                            let v5 = T::select(v4, phase_1, T::of(0.0));
                            let v6 = x_0 + v5;
                            let out_grad_13 = T::new(out_grad_13s[i]);
                            let v14 = v6.cos();
                            let v15 = out_grad_13 * v14;
                            let v17 = v15;
                            result0[i] = v17.raw();
                        }
                    }
                }
            } else {
                let result0 = tile.write::<T>();
                for (start, len) in tile.runs() {
                    let result0 = &mut result0[start..][..len];
                    for i in 0..len {
                        let v17 = T::of(0.0);
                        result0[i] = v17.raw();
                    }
                }
            }
        }
    }
}

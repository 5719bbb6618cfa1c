/// Pointwise, with a derived gradient.
///
/// ```text
/// maximum(gate, 0) * up
/// ```
///
/// The gradient of `gate` keeps `gate`, `up`. The gradient of `up` keeps `gate`.
///
/// Defined at `ops.yaml:3`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn reglu(
    gate: impl ::core::convert::Into<::opforge::Tensor>,
    up: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::reglu::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(gate.into()),
            ::opforge::dynamic::Value::Tensor(up.into()),
        ],
    )
}
/// From ops.yaml:3.
pub mod reglu {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "reglu",
        args: &[
            Arg {
                name: "gate",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
                initial: None,
            },
            Arg {
                name: "up",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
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
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T gate_0_ = read0;\n    const T v3_ = maximum(gate_0_, of(0.0));\n    const T up_4_ = read1;\n    const T v5_ = multiplied(v3_, up_4_);\n    result0 = v5_;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1)],
                scalars: &[],
                work: None,
            },
        },
        gradient: Some(Gradient {
            name: "reglu_grad",
            inputs: &[
                Retention {
                    arg: 0,
                    reads: &[Slot::Arg(0), Slot::Arg(1)],
                },
                Retention {
                    arg: 1,
                    reads: &[Slot::Arg(0)],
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
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {\n    const T gate_0_ = read0;\n    const T v3_ = maximum(gate_0_, of(0.0));\n    const T up_4_ = read1;\n    const T out_grad_7_ = read2;\n    const T v8_ = multiplied(out_grad_7_, up_4_);\n    const T v9_ = multiplied(out_grad_7_, v3_);\n    const bool v10_ = gate_0_ < of(0.0);\n    const bool v11_ = gate_0_ == of(0.0);\n    const T v13_ = multiplied(of(0.5), v8_);\n    const T v14_ = v11_ ? v13_ : v8_;\n    const T v15_ = v10_ ? of(0.0) : v14_;\n    result0 = v15_;\n    result1 = v9_;\n}\n",
                                },
                                inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                                scalars: &[],
                                work: None,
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
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T gate_0_ = read0;\n    const T up_4_ = read1;\n    const T out_grad_7_ = read2;\n    const T v8_ = multiplied(out_grad_7_, up_4_);\n    const bool v10_ = gate_0_ < of(0.0);\n    const bool v11_ = gate_0_ == of(0.0);\n    const T v13_ = multiplied(of(0.5), v8_);\n    const T v14_ = v11_ ? v13_ : v8_;\n    const T v15_ = v10_ ? of(0.0) : v14_;\n    result0 = v15_;\n}\n",
                                },
                                inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                                scalars: &[],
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
                                            reads: &[Read::Input(0), Read::Input(1)],
                                            writes: &[Write::Computed(Sink::Output(1))],
                                            code: Some(Code::float::<Subset2Stage0>()),
                                        },
                                    ],
                                    row_values: 0,
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T gate_0_ = read0;\n    const T v3_ = maximum(gate_0_, of(0.0));\n    const T out_grad_7_ = read1;\n    const T v9_ = multiplied(out_grad_7_, v3_);\n    result0 = v9_;\n}\n",
                                },
                                inputs: &[Slot::Arg(0), Slot::OutputGrad(0)],
                                scalars: &[],
                                work: None,
                            },
                        },
                    ],
                ),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Tensor(Slot::Arg(0), Ty::Number),
                    Step::Number(0.0),
                    Step::Apply(&standard::maximum::OP, &[0, 1]),
                    Step::Tensor(Slot::Arg(1), Ty::Number),
                    Step::Tensor(Slot::OutputGrad(0), Ty::Number),
                    Step::Apply(&standard::mul::OP, &[4, 2]),
                    Step::Apply(&standard::lt::OP, &[0, 1]),
                    Step::Apply(&standard::eq::OP, &[0, 1]),
                    Step::Number(0.5),
                    Step::Apply(&standard::logical_not::OP, &[6]),
                    Step::Apply(&standard::logical_and::OP, &[9, 7]),
                    Step::Detach(4),
                    Step::Apply(&standard::r#where::OP, &[9, 4, 11]),
                    Step::Detach(3),
                    Step::Apply(&standard::r#where::OP, &[9, 3, 13]),
                    Step::Apply(&standard::mul::OP, &[12, 14]),
                    Step::Detach(15),
                    Step::Apply(&standard::r#where::OP, &[10, 15, 16]),
                    Step::Apply(&standard::mul::OP, &[8, 17]),
                    Step::Detach(18),
                    Step::Apply(&standard::r#where::OP, &[9, 18, 19]),
                    Step::Apply(&standard::r#where::OP, &[7, 20, 15]),
                    Step::Apply(&standard::r#where::OP, &[6, 1, 21]),
                ],
                results: &[
                    StepResult { step: 22, axes: 1 },
                    StepResult { step: 5, axes: 1 },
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
            let gate_0s = tile.read::<T>(0);
            let up_4s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let gate_0s = &gate_0s[start..][..len];
                let up_4s = &up_4s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let gate_0 = T::new(gate_0s[i]);
                    let v3 = gate_0.maximum(T::of(0.0));
                    let up_4 = T::new(up_4s[i]);
                    let v5 = v3 * up_4;
                    result0[i] = v5.raw();
                }
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let gate_0s = tile.read::<T>(0);
            let up_4s = tile.read::<T>(1);
            let out_grad_7s = tile.read::<T>(2);
            let result0 = tile.write::<T>();
            let result1 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let gate_0s = &gate_0s[start..][..len];
                let up_4s = &up_4s[start..][..len];
                let out_grad_7s = &out_grad_7s[start..][..len];
                let result0 = &mut result0[start..][..len];
                let result1 = &mut result1[start..][..len];
                for i in 0..len {
                    let gate_0 = T::new(gate_0s[i]);
                    let v3 = gate_0.maximum(T::of(0.0));
                    let up_4 = T::new(up_4s[i]);
                    let out_grad_7 = T::new(out_grad_7s[i]);
                    let v8 = out_grad_7 * up_4;
                    let v9 = out_grad_7 * v3;
                    let v10 = gate_0 < T::of(0.0);
                    let v11 = gate_0 == T::of(0.0);
                    let v13 = T::of(0.5) * v8;
                    let v14 = T::select(v11, v13, v8);
                    let v15 = T::select(v10, T::of(0.0), v14);
                    result0[i] = v15.raw();
                    result1[i] = v9.raw();
                }
            }
        }
    }
    struct Subset1Stage0;
    impl Loop for Subset1Stage0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let gate_0s = tile.read::<T>(0);
            let up_4s = tile.read::<T>(1);
            let out_grad_7s = tile.read::<T>(2);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let gate_0s = &gate_0s[start..][..len];
                let up_4s = &up_4s[start..][..len];
                let out_grad_7s = &out_grad_7s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let gate_0 = T::new(gate_0s[i]);
                    let up_4 = T::new(up_4s[i]);
                    let out_grad_7 = T::new(out_grad_7s[i]);
                    let v8 = out_grad_7 * up_4;
                    let v10 = gate_0 < T::of(0.0);
                    let v11 = gate_0 == T::of(0.0);
                    let v13 = T::of(0.5) * v8;
                    let v14 = T::select(v11, v13, v8);
                    let v15 = T::select(v10, T::of(0.0), v14);
                    result0[i] = v15.raw();
                }
            }
        }
    }
    struct Subset2Stage0;
    impl Loop for Subset2Stage0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let gate_0s = tile.read::<T>(0);
            let out_grad_7s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let gate_0s = &gate_0s[start..][..len];
                let out_grad_7s = &out_grad_7s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let gate_0 = T::new(gate_0s[i]);
                    let v3 = gate_0.maximum(T::of(0.0));
                    let out_grad_7 = T::new(out_grad_7s[i]);
                    let v9 = out_grad_7 * v3;
                    result0[i] = v9.raw();
                }
            }
        }
    }
}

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
            },
            Arg {
                name: "up",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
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
                    cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T gate_0_ = reads[0];\n    const T v2 = maximum(gate_0_, of(0.0));\n    const T up_3_ = reads[1];\n    const T v4 = multiplied(v2, up_3_);\n    results[0] = v4;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1)],
                scalars: &[],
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
                        cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T gate_0_ = reads[0];\n    const T v2 = maximum(gate_0_, of(0.0));\n    const T up_3_ = reads[1];\n    const T out_grad_5_ = reads[2];\n    const T v7 = multiplied(out_grad_5_, up_3_);\n    const T v8 = multiplied(out_grad_5_, v2);\n    const bool v9 = gate_0_ < of(0.0);\n    const bool v10 = gate_0_ == of(0.0);\n    const T v12 = multiplied(of(0.5), v7);\n    const T v13 = v10 ? v12 : v7;\n    const T v14 = v9 ? of(0.0) : v13;\n    results[0] = v14;\n    results[1] = v8;\n}\n",
                    },
                    inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::OutputGrad(0)],
                    scalars: &[],
                }),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Tensor(Slot::Arg(0), false),
                    Step::Number(0.0),
                    Step::Apply(&standard::maximum::OP, &[0, 1]),
                    Step::Tensor(Slot::Arg(1), false),
                    Step::Tensor(Slot::OutputGrad(0), false),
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
                    StepResult {
                        step: 22,
                        per_element: true,
                    },
                    StepResult {
                        step: 5,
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
            let gate_0s = tile.read(0);
            let up_3s = tile.read(1);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let gate_0 = T::new(gate_0s[i]);
                let v2 = gate_0.maximum(T::of(0.0));
                let up_3 = T::new(up_3s[i]);
                let v4 = v2 * up_3;
                result0[i] = v4.raw();
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let gate_0s = tile.read(0);
            let up_3s = tile.read(1);
            let out_grad_5s = tile.read(2);
            let result0 = tile.write();
            let result1 = tile.write();
            for i in 0..tile.size() {
                let gate_0 = T::new(gate_0s[i]);
                let v2 = gate_0.maximum(T::of(0.0));
                let up_3 = T::new(up_3s[i]);
                let out_grad_5 = T::new(out_grad_5s[i]);
                let v7 = out_grad_5 * up_3;
                let v8 = out_grad_5 * v2;
                let v9 = gate_0 < T::of(0.0);
                let v10 = gate_0 == T::of(0.0);
                let v12 = T::of(0.5) * v7;
                let v13 = if v10 { v12 } else { v7 };
                let v14 = if v9 { T::of(0.0) } else { v13 };
                result0[i] = v14.raw();
                result1[i] = v8.raw();
            }
        }
    }
}

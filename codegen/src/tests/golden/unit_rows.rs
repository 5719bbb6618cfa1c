/// Rows, with an intermediate and a written gradient.
///
/// ```text
/// let scale = rsqrt(sum(x * x));
/// x * scale * gain
/// ```
///
/// The gradient of `x` keeps `x`, `gain`, `scale`. The gradient of `gain` keeps `x`, `scale`.
///
/// Defined at `ops.yaml:34`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn unit_rows(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    gain: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::unit_rows::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::Tensor(gain.into()),
        ],
    )
}
/// From ops.yaml:34.
pub mod unit_rows {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "unit_rows",
        args: &[
            Arg {
                name: "x",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
            },
            Arg {
                name: "gain",
                ty: Type::Tensor(Role::Shared, Placement::Column),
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
            Output {
                name: "scale",
                list: false,
                intermediate: true,
                dtype: OutputDType::Compute,
                placement: Placement::Row,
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
            reduce: Some(Reduce {
                dims: ReduceDims::Over,
                source: DimSource::Literal(&[-1]),
                keepdim: Keepdim::Fixed(false),
                nonempty: false,
            }),
            pass: Pass {
                program: Program {
                    stages: &[
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(0)],
                            writes: &[Write::Computed(Sink::Reduce(Reduction::Sum, 0))],
                            code: Some(
                                Code::float::<Forward0>()
                                    .by_row::<
                                        Forward0ByRow,
                                    >(&[RowRead::Rows(Read::Input(0))], true),
                            ),
                        },
                        Stage {
                            level: Level::Row,
                            reads: &[Read::Row(0)],
                            writes: &[
                                Write::Computed(Sink::Row(1)),
                                Write::Computed(Sink::Output(1)),
                            ],
                            code: Some(Code::float::<Forward1>()),
                        },
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(0), Read::Row(1), Read::Input(1)],
                            writes: &[Write::Computed(Sink::Output(0))],
                            code: Some(
                                Code::float::<Forward2>()
                                    .by_row::<
                                        Forward2ByRow,
                                    >(
                                        &[
                                            RowRead::Rows(Read::Input(0)),
                                            RowRead::Value(Read::Row(1)),
                                            RowRead::Rows(Read::Input(1)),
                                        ],
                                        false,
                                    ),
                            ),
                        },
                    ],
                    row_values: 2,
                    cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T v1 = multiplied(x_0_, x_0_);\n    results[0] = v1;\n}\nDEVICE void stage1(const T* scalars, const T* reads, T* results) {\n    const T v2 = reads[0];\n    const T v3 = rsqrt(v2);\n    results[0] = v3;\n    results[1] = v3;\n}\nDEVICE void stage2(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T v3 = reads[1];\n    const T v4 = multiplied(x_0_, v3);\n    const T gain_5_ = reads[2];\n    const T v6 = multiplied(v4, gain_5_);\n    results[0] = v6;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1)],
                scalars: &[],
            },
        },
        gradient: Some(Gradient {
            name: "unit_rows_grad",
            inputs: &[
                Retention {
                    arg: 0,
                    reads: &[Slot::Arg(0), Slot::Arg(1), Slot::Output(1)],
                },
                Retention {
                    arg: 1,
                    reads: &[Slot::Arg(0), Slot::Output(1)],
                },
            ],
            exact: true,
            fused: Some(
                Fused::Formula(Pass {
                    program: Program {
                        stages: &[
                            Stage {
                                level: Level::Element,
                                reads: &[
                                    Read::Input(0),
                                    Read::Input(1),
                                    Read::Input(2),
                                    Read::Input(3),
                                ],
                                writes: &[Write::Computed(Sink::Reduce(Reduction::Sum, 0))],
                                code: Some(
                                    Code::float::<Backward0>()
                                        .by_row::<
                                            Backward0ByRow,
                                        >(
                                            &[
                                                RowRead::Rows(Read::Input(0)),
                                                RowRead::Rows(Read::Input(1)),
                                                RowRead::Value(Read::Input(2)),
                                                RowRead::Rows(Read::Input(3)),
                                            ],
                                            true,
                                        ),
                                ),
                            },
                            Stage {
                                level: Level::Element,
                                reads: &[
                                    Read::Input(0),
                                    Read::Input(1),
                                    Read::Input(2),
                                    Read::Input(3),
                                    Read::Row(0),
                                ],
                                writes: &[
                                    Write::Computed(Sink::Output(0)),
                                    Write::Computed(Sink::Output(1)),
                                ],
                                code: Some(
                                    Code::float::<Backward1>()
                                        .by_row::<
                                            Backward1ByRow,
                                        >(
                                            &[
                                                RowRead::Rows(Read::Input(0)),
                                                RowRead::Rows(Read::Input(1)),
                                                RowRead::Value(Read::Input(2)),
                                                RowRead::Rows(Read::Input(3)),
                                                RowRead::Value(Read::Row(0)),
                                            ],
                                            false,
                                        ),
                                ),
                            },
                        ],
                        row_values: 1,
                        cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T gain_5_ = reads[1];\n    const T scale_7_ = reads[2];\n    const T v8 = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = reads[3];\n    const T v10 = multiplied(out_grad_9_, gain_5_);\n    const T v11 = multiplied(v10, v8);\n    results[0] = v11;\n}\nDEVICE void stage1(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T gain_5_ = reads[1];\n    const T scale_7_ = reads[2];\n    const T v8 = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = reads[3];\n    const T v10 = multiplied(out_grad_9_, gain_5_);\n    const T v12 = reads[4];\n    const T v13 = multiplied(v8, v12);\n    const T v14 = subtracted(v10, v13);\n    const T v15 = multiplied(scale_7_, v14);\n    const T v16 = multiplied(out_grad_9_, v8);\n    results[0] = v15;\n    results[1] = v16;\n}\n",
                    },
                    inputs: &[
                        Slot::Arg(0),
                        Slot::Arg(1),
                        Slot::Output(1),
                        Slot::OutputGrad(0),
                    ],
                    scalars: &[],
                }),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Tensor(Slot::Arg(0), false),
                    Step::Apply(&standard::mul::OP, &[0, 0]),
                    Step::Reduce(&standard::sum::OP, 1, 0.0),
                    Step::Apply(&standard::rsqrt::OP, &[2]),
                    Step::Apply(&standard::mul::OP, &[0, 3]),
                    Step::Tensor(Slot::Arg(1), false),
                    Step::Tensor(Slot::OutputGrad(0), false),
                    Step::Apply(&standard::mul::OP, &[6, 5]),
                    Step::Apply(&standard::mul::OP, &[7, 4]),
                    Step::Reduce(&standard::sum::OP, 8, 0.0),
                    Step::Apply(&standard::mul::OP, &[4, 9]),
                    Step::Apply(&standard::sub::OP, &[7, 10]),
                    Step::Apply(&standard::mul::OP, &[3, 11]),
                    Step::Apply(&standard::mul::OP, &[6, 4]),
                ],
                results: &[
                    StepResult {
                        step: 12,
                        per_element: true,
                    },
                    StepResult {
                        step: 13,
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
            let x_0s = tile.read(0);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let v1 = x_0 * x_0;
                result0[i] = v1.raw();
            }
        }
    }
    struct Forward0ByRow;
    impl Loop for Forward0ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows(0);
            let [rows, cols] = tile.shape();
            let result0 = tile.write();
            for row in 0..rows {
                let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                let mut sum0 = T::of(0.0);
                for run in runs_of_chunks(cols) {
                    let mut lanes0: Lanes<T> = [T::of(0.0); 16];
                    for chunk in run {
                        let x_0s = &x_0s.as_chunks::<16>().0[chunk];
                        for i in 0..16 {
                            let x_0 = T::new(x_0s[i]);
                            let v1 = x_0 * x_0;
                            lanes0[i] = lanes0[i] + v1;
                        }
                    }
                    sum0 = sum0 + sum_of_lanes(lanes0);
                }
                for i in cols - cols % 16..cols {
                    let x_0 = T::new(x_0s[i]);
                    let v1 = x_0 * x_0;
                    sum0 = sum0 + v1;
                }
                result0[row] = sum0.raw();
            }
        }
    }
    struct Forward1;
    impl Loop for Forward1 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let v2s = tile.read(0);
            let result0 = tile.write();
            let result1 = tile.write();
            for i in 0..tile.size() {
                let v2 = T::new(v2s[i]);
                let v3 = v2.rsqrt();
                result0[i] = v3.raw();
                result1[i] = v3.raw();
            }
        }
    }
    struct Forward2;
    impl Loop for Forward2 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.read(0);
            let v3s = tile.read(1);
            let gain_5s = tile.read(2);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let v3 = T::new(v3s[i]);
                let v4 = x_0 * v3;
                let gain_5 = T::new(gain_5s[i]);
                let v6 = v4 * gain_5;
                result0[i] = v6.raw();
            }
        }
    }
    struct Forward2ByRow;
    impl Loop for Forward2ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows(0);
            let v3s = tile.row_values(1);
            let gain_5s = tile.rows(2);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                for row in 0..rows {
                    let v3 = T::new(v3s[row]);
                    let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                    let gain_5s = &gain_5s.0[row * gain_5s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let x_0s = &x_0s.as_chunks::<16>().0[chunk];
                        let gain_5s = &gain_5s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let x_0 = T::new(x_0s[i]);
                            let v4 = x_0 * v3;
                            let gain_5 = T::new(gain_5s[i]);
                            let v6 = v4 * gain_5;
                            lanes0[i] = v6.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write();
            for row in 0..rows {
                let v3 = T::new(v3s[row]);
                let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                let gain_5s = &gain_5s.0[row * gain_5s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let x_0 = T::new(x_0s[i]);
                    let v4 = x_0 * v3;
                    let gain_5 = T::new(gain_5s[i]);
                    let v6 = v4 * gain_5;
                    result0[i] = v6.raw();
                }
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.read(0);
            let gain_5s = tile.read(1);
            let scale_7s = tile.read(2);
            let out_grad_9s = tile.read(3);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let gain_5 = T::new(gain_5s[i]);
                let scale_7 = T::new(scale_7s[i]);
                let v8 = x_0 * scale_7;
                let out_grad_9 = T::new(out_grad_9s[i]);
                let v10 = out_grad_9 * gain_5;
                let v11 = v10 * v8;
                result0[i] = v11.raw();
            }
        }
    }
    struct Backward0ByRow;
    impl Loop for Backward0ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows(0);
            let gain_5s = tile.rows(1);
            let scale_7s = tile.row_values(2);
            let out_grad_9s = tile.rows(3);
            let [rows, cols] = tile.shape();
            let result0 = tile.write();
            for row in 0..rows {
                let scale_7 = T::new(scale_7s[row]);
                let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                let gain_5s = &gain_5s.0[row * gain_5s.1..][..cols];
                let out_grad_9s = &out_grad_9s.0[row * out_grad_9s.1..][..cols];
                let mut sum0 = T::of(0.0);
                for run in runs_of_chunks(cols) {
                    let mut lanes0: Lanes<T> = [T::of(0.0); 16];
                    for chunk in run {
                        let x_0s = &x_0s.as_chunks::<16>().0[chunk];
                        let gain_5s = &gain_5s.as_chunks::<16>().0[chunk];
                        let out_grad_9s = &out_grad_9s.as_chunks::<16>().0[chunk];
                        for i in 0..16 {
                            let x_0 = T::new(x_0s[i]);
                            let gain_5 = T::new(gain_5s[i]);
                            let v8 = x_0 * scale_7;
                            let out_grad_9 = T::new(out_grad_9s[i]);
                            let v10 = out_grad_9 * gain_5;
                            let v11 = v10 * v8;
                            lanes0[i] = lanes0[i] + v11;
                        }
                    }
                    sum0 = sum0 + sum_of_lanes(lanes0);
                }
                for i in cols - cols % 16..cols {
                    let x_0 = T::new(x_0s[i]);
                    let gain_5 = T::new(gain_5s[i]);
                    let v8 = x_0 * scale_7;
                    let out_grad_9 = T::new(out_grad_9s[i]);
                    let v10 = out_grad_9 * gain_5;
                    let v11 = v10 * v8;
                    sum0 = sum0 + v11;
                }
                result0[row] = sum0.raw();
            }
        }
    }
    struct Backward1;
    impl Loop for Backward1 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.read(0);
            let gain_5s = tile.read(1);
            let scale_7s = tile.read(2);
            let out_grad_9s = tile.read(3);
            let v12s = tile.read(4);
            let result0 = tile.write();
            let result1 = tile.write();
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let gain_5 = T::new(gain_5s[i]);
                let scale_7 = T::new(scale_7s[i]);
                let v8 = x_0 * scale_7;
                let out_grad_9 = T::new(out_grad_9s[i]);
                let v10 = out_grad_9 * gain_5;
                let v12 = T::new(v12s[i]);
                let v13 = v8 * v12;
                let v14 = v10 - v13;
                let v15 = scale_7 * v14;
                let v16 = out_grad_9 * v8;
                result0[i] = v15.raw();
                result1[i] = v16.raw();
            }
        }
    }
    struct Backward1ByRow;
    impl Loop for Backward1ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows(0);
            let gain_5s = tile.rows(1);
            let scale_7s = tile.row_values(2);
            let out_grad_9s = tile.rows(3);
            let v12s = tile.row_values(4);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                let mut result1 = tile.stream();
                for row in 0..rows {
                    let scale_7 = T::new(scale_7s[row]);
                    let v12 = T::new(v12s[row]);
                    let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                    let gain_5s = &gain_5s.0[row * gain_5s.1..][..cols];
                    let out_grad_9s = &out_grad_9s.0[row * out_grad_9s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let x_0s = &x_0s.as_chunks::<16>().0[chunk];
                        let gain_5s = &gain_5s.as_chunks::<16>().0[chunk];
                        let out_grad_9s = &out_grad_9s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        let mut lanes1 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let x_0 = T::new(x_0s[i]);
                            let gain_5 = T::new(gain_5s[i]);
                            let v8 = x_0 * scale_7;
                            let out_grad_9 = T::new(out_grad_9s[i]);
                            let v10 = out_grad_9 * gain_5;
                            let v13 = v8 * v12;
                            let v14 = v10 - v13;
                            let v15 = scale_7 * v14;
                            let v16 = out_grad_9 * v8;
                            lanes0[i] = v15.raw();
                            lanes1[i] = v16.raw();
                        }
                        result0.push(lanes0);
                        result1.push(lanes1);
                    }
                }
                return;
            }
            let result0 = tile.write();
            let result1 = tile.write();
            for row in 0..rows {
                let scale_7 = T::new(scale_7s[row]);
                let v12 = T::new(v12s[row]);
                let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                let gain_5s = &gain_5s.0[row * gain_5s.1..][..cols];
                let out_grad_9s = &out_grad_9s.0[row * out_grad_9s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                let result1 = &mut result1[row * cols..][..cols];
                for i in 0..cols {
                    let x_0 = T::new(x_0s[i]);
                    let gain_5 = T::new(gain_5s[i]);
                    let v8 = x_0 * scale_7;
                    let out_grad_9 = T::new(out_grad_9s[i]);
                    let v10 = out_grad_9 * gain_5;
                    let v13 = v8 * v12;
                    let v14 = v10 - v13;
                    let v15 = scale_7 * v14;
                    let v16 = out_grad_9 * v8;
                    result0[i] = v15.raw();
                    result1[i] = v16.raw();
                }
            }
        }
    }
}

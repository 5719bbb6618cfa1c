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
                initial: None,
            },
            Arg {
                name: "gain",
                ty: Type::Tensor(Role::Shared, Placement::Column),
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
            Output {
                name: "scale",
                list: false,
                optional: false,
                presence: None,
                intermediate: true,
                detached: false,
                replaces: None,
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
                    wholes: Wholes::NONE,
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T& result0) {\n    const T x_0_ = read0;\n    const T v1_ = multiplied(x_0_, x_0_);\n    result0 = v1_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T& result0, T& result1) {\n    const T v2_ = read0;\n    const T v3_ = rsqrt(v2_);\n    result0 = v3_;\n    result1 = v3_;\n}\nDEVICE void stage2(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T x_0_ = read0;\n    const T v3_ = read1;\n    const T v4_ = multiplied(x_0_, v3_);\n    const T gain_5_ = read2;\n    const T v6_ = multiplied(v4_, gain_5_);\n    result0 = v6_;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1)],
                scalars: &[],
                work: None,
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
                Fused::Formula(
                    &[
                        Subset {
                            computes: 3u64,
                            pass: Pass {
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
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T& result0) {\n    const T x_0_ = read0;\n    const T gain_5_ = read1;\n    const T scale_7_ = read2;\n    const T v8_ = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = read3;\n    const T v10_ = multiplied(out_grad_9_, gain_5_);\n    const T v11_ = multiplied(v10_, v8_);\n    result0 = v11_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T read4, T& result0, T& result1) {\n    const T x_0_ = read0;\n    const T gain_5_ = read1;\n    const T scale_7_ = read2;\n    const T v8_ = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = read3;\n    const T v10_ = multiplied(out_grad_9_, gain_5_);\n    const T v12_ = read4;\n    const T v13_ = multiplied(v8_, v12_);\n    const T v14_ = subtracted(v10_, v13_);\n    const T v15_ = multiplied(scale_7_, v14_);\n    const T v16_ = multiplied(out_grad_9_, v8_);\n    result0 = v15_;\n    result1 = v16_;\n}\n",
                                },
                                inputs: &[
                                    Slot::Arg(0),
                                    Slot::Arg(1),
                                    Slot::Output(1),
                                    Slot::OutputGrad(0),
                                ],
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
                                            writes: &[Write::Computed(Sink::Output(0))],
                                            code: Some(
                                                Code::float::<Subset1Stage1>()
                                                    .by_row::<
                                                        Subset1Stage1ByRow,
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
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T& result0) {\n    const T x_0_ = read0;\n    const T gain_5_ = read1;\n    const T scale_7_ = read2;\n    const T v8_ = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = read3;\n    const T v10_ = multiplied(out_grad_9_, gain_5_);\n    const T v11_ = multiplied(v10_, v8_);\n    result0 = v11_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T read4, T& result0) {\n    const T x_0_ = read0;\n    const T gain_5_ = read1;\n    const T scale_7_ = read2;\n    const T v8_ = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = read3;\n    const T v10_ = multiplied(out_grad_9_, gain_5_);\n    const T v12_ = read4;\n    const T v13_ = multiplied(v8_, v12_);\n    const T v14_ = subtracted(v10_, v13_);\n    const T v15_ = multiplied(scale_7_, v14_);\n    result0 = v15_;\n}\n",
                                },
                                inputs: &[
                                    Slot::Arg(0),
                                    Slot::Arg(1),
                                    Slot::Output(1),
                                    Slot::OutputGrad(0),
                                ],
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
                                            reads: &[Read::Input(0), Read::Input(1), Read::Input(2)],
                                            writes: &[Write::Computed(Sink::Output(1))],
                                            code: Some(
                                                Code::float::<Subset2Stage0>()
                                                    .by_row::<
                                                        Subset2Stage0ByRow,
                                                    >(
                                                        &[
                                                            RowRead::Rows(Read::Input(0)),
                                                            RowRead::Value(Read::Input(1)),
                                                            RowRead::Rows(Read::Input(2)),
                                                        ],
                                                        false,
                                                    ),
                                            ),
                                        },
                                    ],
                                    row_values: 0,
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T x_0_ = read0;\n    const T scale_7_ = read1;\n    const T v8_ = multiplied(x_0_, scale_7_);\n    const T out_grad_9_ = read2;\n    const T v16_ = multiplied(out_grad_9_, v8_);\n    result0 = v16_;\n}\n",
                                },
                                inputs: &[
                                    Slot::Arg(0),
                                    Slot::Output(1),
                                    Slot::OutputGrad(0),
                                ],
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
                    Step::Apply(&standard::mul::OP, &[0, 0]),
                    Step::Reduce {
                        op: &standard::sum::OP,
                        over: 1,
                        terms: 1,
                        empty: 0.0,
                    },
                    Step::Apply(&standard::rsqrt::OP, &[2]),
                    Step::Apply(&standard::mul::OP, &[0, 3]),
                    Step::Tensor(Slot::Arg(1), Ty::Number),
                    Step::Tensor(Slot::OutputGrad(0), Ty::Number),
                    Step::Apply(&standard::mul::OP, &[6, 5]),
                    Step::Apply(&standard::mul::OP, &[7, 4]),
                    Step::Reduce {
                        op: &standard::sum::OP,
                        over: 1,
                        terms: 8,
                        empty: 0.0,
                    },
                    Step::Apply(&standard::mul::OP, &[4, 9]),
                    Step::Apply(&standard::sub::OP, &[7, 10]),
                    Step::Apply(&standard::mul::OP, &[3, 11]),
                    Step::Apply(&standard::mul::OP, &[6, 4]),
                ],
                results: &[
                    StepResult { step: 12, axes: 1 },
                    StepResult { step: 13, axes: 1 },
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
            let x_0s = tile.read::<T>(0);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let x_0 = T::new(x_0s[i]);
                    let v1 = x_0 * x_0;
                    result0[i] = v1.raw();
                }
            }
        }
    }
    struct Forward0ByRow;
    impl Loop for Forward0ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows::<T>(0);
            let [rows, cols] = tile.shape();
            let result0 = tile.write::<T>();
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
            let v2s = tile.read::<T>(0);
            let result0 = tile.write::<T>();
            let result1 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let v2s = &v2s[start..][..len];
                let result0 = &mut result0[start..][..len];
                let result1 = &mut result1[start..][..len];
                for i in 0..len {
                    let v2 = T::new(v2s[i]);
                    let v3 = v2.rsqrt();
                    result0[i] = v3.raw();
                    result1[i] = v3.raw();
                }
            }
        }
    }
    struct Forward2;
    impl Loop for Forward2 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.read::<T>(0);
            let v3s = tile.read::<T>(1);
            let gain_5s = tile.read::<T>(2);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let v3s = &v3s[start..][..len];
                let gain_5s = &gain_5s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let x_0 = T::new(x_0s[i]);
                    let v3 = T::new(v3s[i]);
                    let v4 = x_0 * v3;
                    let gain_5 = T::new(gain_5s[i]);
                    let v6 = v4 * gain_5;
                    result0[i] = v6.raw();
                }
            }
        }
    }
    struct Forward2ByRow;
    impl Loop for Forward2ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows::<T>(0);
            let v3s = tile.row_values::<T>(1);
            let gain_5s = tile.rows::<T>(2);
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
            let result0 = tile.write::<T>();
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
            let x_0s = tile.read::<T>(0);
            let gain_5s = tile.read::<T>(1);
            let scale_7s = tile.read::<T>(2);
            let out_grad_9s = tile.read::<T>(3);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let gain_5s = &gain_5s[start..][..len];
                let scale_7s = &scale_7s[start..][..len];
                let out_grad_9s = &out_grad_9s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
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
    }
    struct Backward0ByRow;
    impl Loop for Backward0ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows::<T>(0);
            let gain_5s = tile.rows::<T>(1);
            let scale_7s = tile.row_values::<T>(2);
            let out_grad_9s = tile.rows::<T>(3);
            let [rows, cols] = tile.shape();
            let result0 = tile.write::<T>();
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
            let x_0s = tile.read::<T>(0);
            let gain_5s = tile.read::<T>(1);
            let scale_7s = tile.read::<T>(2);
            let out_grad_9s = tile.read::<T>(3);
            let v12s = tile.read::<T>(4);
            let result0 = tile.write::<T>();
            let result1 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let gain_5s = &gain_5s[start..][..len];
                let scale_7s = &scale_7s[start..][..len];
                let out_grad_9s = &out_grad_9s[start..][..len];
                let v12s = &v12s[start..][..len];
                let result0 = &mut result0[start..][..len];
                let result1 = &mut result1[start..][..len];
                for i in 0..len {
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
    }
    struct Backward1ByRow;
    impl Loop for Backward1ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows::<T>(0);
            let gain_5s = tile.rows::<T>(1);
            let scale_7s = tile.row_values::<T>(2);
            let out_grad_9s = tile.rows::<T>(3);
            let v12s = tile.row_values::<T>(4);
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
            let result0 = tile.write::<T>();
            let result1 = tile.write::<T>();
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
    struct Subset1Stage1;
    impl Loop for Subset1Stage1 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.read::<T>(0);
            let gain_5s = tile.read::<T>(1);
            let scale_7s = tile.read::<T>(2);
            let out_grad_9s = tile.read::<T>(3);
            let v12s = tile.read::<T>(4);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let gain_5s = &gain_5s[start..][..len];
                let scale_7s = &scale_7s[start..][..len];
                let out_grad_9s = &out_grad_9s[start..][..len];
                let v12s = &v12s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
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
                    result0[i] = v15.raw();
                }
            }
        }
    }
    struct Subset1Stage1ByRow;
    impl Loop for Subset1Stage1ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows::<T>(0);
            let gain_5s = tile.rows::<T>(1);
            let scale_7s = tile.row_values::<T>(2);
            let out_grad_9s = tile.rows::<T>(3);
            let v12s = tile.row_values::<T>(4);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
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
                        for i in 0..16 {
                            let x_0 = T::new(x_0s[i]);
                            let gain_5 = T::new(gain_5s[i]);
                            let v8 = x_0 * scale_7;
                            let out_grad_9 = T::new(out_grad_9s[i]);
                            let v10 = out_grad_9 * gain_5;
                            let v13 = v8 * v12;
                            let v14 = v10 - v13;
                            let v15 = scale_7 * v14;
                            lanes0[i] = v15.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write::<T>();
            for row in 0..rows {
                let scale_7 = T::new(scale_7s[row]);
                let v12 = T::new(v12s[row]);
                let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                let gain_5s = &gain_5s.0[row * gain_5s.1..][..cols];
                let out_grad_9s = &out_grad_9s.0[row * out_grad_9s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let x_0 = T::new(x_0s[i]);
                    let gain_5 = T::new(gain_5s[i]);
                    let v8 = x_0 * scale_7;
                    let out_grad_9 = T::new(out_grad_9s[i]);
                    let v10 = out_grad_9 * gain_5;
                    let v13 = v8 * v12;
                    let v14 = v10 - v13;
                    let v15 = scale_7 * v14;
                    result0[i] = v15.raw();
                }
            }
        }
    }
    struct Subset2Stage0;
    impl Loop for Subset2Stage0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.read::<T>(0);
            let scale_7s = tile.read::<T>(1);
            let out_grad_9s = tile.read::<T>(2);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let scale_7s = &scale_7s[start..][..len];
                let out_grad_9s = &out_grad_9s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let x_0 = T::new(x_0s[i]);
                    let scale_7 = T::new(scale_7s[i]);
                    let v8 = x_0 * scale_7;
                    let out_grad_9 = T::new(out_grad_9s[i]);
                    let v16 = out_grad_9 * v8;
                    result0[i] = v16.raw();
                }
            }
        }
    }
    struct Subset2Stage0ByRow;
    impl Loop for Subset2Stage0ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let x_0s = tile.rows::<T>(0);
            let scale_7s = tile.row_values::<T>(1);
            let out_grad_9s = tile.rows::<T>(2);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                for row in 0..rows {
                    let scale_7 = T::new(scale_7s[row]);
                    let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                    let out_grad_9s = &out_grad_9s.0[row * out_grad_9s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let x_0s = &x_0s.as_chunks::<16>().0[chunk];
                        let out_grad_9s = &out_grad_9s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let x_0 = T::new(x_0s[i]);
                            let v8 = x_0 * scale_7;
                            let out_grad_9 = T::new(out_grad_9s[i]);
                            let v16 = out_grad_9 * v8;
                            lanes0[i] = v16.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write::<T>();
            for row in 0..rows {
                let scale_7 = T::new(scale_7s[row]);
                let x_0s = &x_0s.0[row * x_0s.1..][..cols];
                let out_grad_9s = &out_grad_9s.0[row * out_grad_9s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let x_0 = T::new(x_0s[i]);
                    let v8 = x_0 * scale_7;
                    let out_grad_9 = T::new(out_grad_9s[i]);
                    let v16 = out_grad_9 * v8;
                    result0[i] = v16.raw();
                }
            }
        }
    }
}

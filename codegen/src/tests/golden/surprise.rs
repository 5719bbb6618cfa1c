/// A value for each row, picked by an index.
///
/// ```text
/// let top = detach(max(logits));
/// top + log(sum(exp(logits - top))) - pick(logits, target)
/// ```
///
/// The gradient of `logits` keeps `logits`, `target`.
///
/// Defined at `ops.yaml:46`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn surprise(
    logits: impl ::core::convert::Into<::opforge::Tensor>,
    target: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::surprise::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(logits.into()),
            ::opforge::dynamic::Value::Tensor(target.into()),
        ],
    )
}
/// From ops.yaml:46.
pub mod surprise {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "surprise",
        args: &[
            Arg {
                name: "logits",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: true,
                default: None,
            },
            Arg {
                name: "target",
                ty: Type::Tensor(Role::Index, Placement::Row),
                optional: false,
                differentiable: false,
                default: None,
            },
        ],
        outputs: &[
            Output {
                name: "out",
                list: false,
                intermediate: false,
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
                            level: Level::Row,
                            reads: &[Read::Input(0)],
                            writes: &[Write::Computed(Sink::Row(1))],
                            code: Some(Code::float::<Forward0>()),
                        },
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(1), Read::Index, Read::Row(1)],
                            writes: &[
                                Write::Passed(0, Sink::Reduce(Reduction::Max, 0)),
                                Write::Computed(Sink::Reduce(Reduction::Sum, 2)),
                            ],
                            code: Some(
                                Code::float::<Forward1>()
                                    .by_row::<
                                        Forward1ByRow,
                                    >(
                                        &[
                                            RowRead::Elements(Read::Input(1)),
                                            RowRead::Rows(Read::Index),
                                            RowRead::Value(Read::Row(1)),
                                        ],
                                        true,
                                    ),
                            ),
                        },
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(1), Read::Row(0)],
                            writes: &[Write::Computed(Sink::Reduce(Reduction::Sum, 3))],
                            code: Some(
                                Code::float::<Forward2>()
                                    .by_row::<
                                        Forward2ByRow,
                                    >(
                                        &[
                                            RowRead::Rows(Read::Input(1)),
                                            RowRead::Value(Read::Row(0)),
                                        ],
                                        false,
                                    ),
                            ),
                        },
                        Stage {
                            level: Level::Row,
                            reads: &[
                                Read::Row(0),
                                Read::Input(0),
                                Read::Row(2),
                                Read::Row(3),
                            ],
                            writes: &[
                                Write::Computed(Sink::Output(0)),
                                Write::Computed(Sink::Fault(Fault::Index)),
                            ],
                            code: Some(Code::float::<Forward3>()),
                        },
                    ],
                    row_values: 4,
                    cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T target_8_ = reads[0];\n    const T v10 = target_8_;\n    results[0] = v10;\n}\nDEVICE void stage1(const T* scalars, const T* reads, T* results) {\n    const T logits_0_ = reads[0];\n    const T v9 = reads[1];\n    const T v10 = reads[2];\n    const bool v11 = v9 == v10;\n    const T v13 = v11 ? logits_0_ : of(0.0);\n    results[0] = v13;\n}\nDEVICE void stage2(const T* scalars, const T* reads, T* results) {\n    const T logits_0_ = reads[0];\n    const T v1 = reads[1];\n    const T v23 = subtracted(logits_0_, v1);\n    const T v24 = exp(v23);\n    results[0] = v24;\n}\nDEVICE void stage3(const T* scalars, const T* reads, T* results) {\n    const T v1 = reads[0];\n    const T target_8_ = reads[1];\n    const T v14 = reads[2];\n    const T v25 = reads[3];\n    const T v26 = log(v25);\n    const T v27 = added(v1, v26);\n    const T v28 = subtracted(v27, v14);\n    const T v31 = scalars[0];\n    const bool v32 = target_8_ < of(0.0);\n    const bool v33 = target_8_ >= v31;\n    const T v34 = added(target_8_, of(1.0));\n    const bool v35 = v32 || v33;\n    const T v36 = v32 ? target_8_ : v34;\n    const T v37 = v35 ? v36 : of(0.0);\n    results[0] = v28;\n    results[1] = v37;\n}\n",
                },
                inputs: &[Slot::Arg(1), Slot::Arg(0)],
                scalars: &[ScalarSource::Count],
            },
        },
        gradient: Some(Gradient {
            name: "surprise_grad",
            inputs: &[
                Retention {
                    arg: 0,
                    reads: &[Slot::Arg(0), Slot::Arg(1)],
                },
            ],
            exact: false,
            fused: Some(
                Fused::Formula(Pass {
                    program: Program {
                        stages: &[
                            Stage {
                                level: Level::Row,
                                reads: &[Read::Input(0)],
                                writes: &[Write::Computed(Sink::Row(1))],
                                code: Some(Code::float::<Backward0>()),
                            },
                            Stage {
                                level: Level::Element,
                                reads: &[Read::Input(1)],
                                writes: &[
                                    Write::Passed(0, Sink::Reduce(Reduction::Max, 0)),
                                ],
                                code: None,
                            },
                            Stage {
                                level: Level::Element,
                                reads: &[Read::Input(1), Read::Row(0)],
                                writes: &[Write::Computed(Sink::Reduce(Reduction::Sum, 2))],
                                code: Some(
                                    Code::float::<Backward2>()
                                        .by_row::<
                                            Backward2ByRow,
                                        >(
                                            &[
                                                RowRead::Rows(Read::Input(1)),
                                                RowRead::Value(Read::Row(0)),
                                            ],
                                            false,
                                        ),
                                ),
                            },
                            Stage {
                                level: Level::Row,
                                reads: &[Read::Input(0), Read::Row(2)],
                                writes: &[Write::Computed(Sink::Row(3))],
                                code: Some(Code::float::<Backward3>()),
                            },
                            Stage {
                                level: Level::Element,
                                reads: &[
                                    Read::Input(1),
                                    Read::Row(0),
                                    Read::Input(2),
                                    Read::Index,
                                    Read::Row(1),
                                    Read::Row(3),
                                ],
                                writes: &[Write::Computed(Sink::Output(0))],
                                code: Some(
                                    Code::float::<Backward4>()
                                        .by_row::<
                                            Backward4ByRow,
                                        >(
                                            &[
                                                RowRead::Rows(Read::Input(1)),
                                                RowRead::Value(Read::Row(0)),
                                                RowRead::Value(Read::Input(2)),
                                                RowRead::Rows(Read::Index),
                                                RowRead::Value(Read::Row(1)),
                                                RowRead::Value(Read::Row(3)),
                                                RowRead::Terms(2),
                                            ],
                                            false,
                                        ),
                                ),
                            },
                        ],
                        row_values: 4,
                        cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T out_grad_16_ = reads[0];\n    const T v18 = negated(out_grad_16_);\n    results[0] = v18;\n}\nDEVICE void stage2(const T* scalars, const T* reads, T* results) {\n    const T logits_0_ = reads[0];\n    const T v1 = reads[1];\n    const T v23 = subtracted(logits_0_, v1);\n    const T v24 = exp(v23);\n    results[0] = v24;\n}\nDEVICE void stage3(const T* scalars, const T* reads, T* results) {\n    const T out_grad_16_ = reads[0];\n    const T v25 = reads[1];\n    const T v27 = divide(out_grad_16_, v25);\n    results[0] = v27;\n}\nDEVICE void stage4(const T* scalars, const T* reads, T* results) {\n    const T logits_0_ = reads[0];\n    const T v1 = reads[1];\n    const T target_8_ = reads[2];\n    const T v9 = reads[3];\n    const T v18 = reads[4];\n    const T v23 = subtracted(logits_0_, v1);\n    const T v24 = exp(v23);\n    const bool v26 = v9 == target_8_;\n    const T v27 = reads[5];\n    const T v28 = multiplied(v27, v24);\n    const T v29 = v26 ? v18 : of(0.0);\n    const T v30 = added(v29, v28);\n    results[0] = v30;\n}\n",
                    },
                    inputs: &[Slot::OutputGrad(0), Slot::Arg(0), Slot::Arg(1)],
                    scalars: &[],
                }),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Tensor(Slot::Arg(0), false),
                    Step::Reduce(&standard::amax::OP, 0, -f64::INFINITY),
                    Step::Detach(1),
                    Step::Apply(&standard::sub::OP, &[0, 2]),
                    Step::Apply(&standard::exp::OP, &[3]),
                    Step::Reduce(&standard::sum::OP, 4, 0.0),
                    Step::Tensor(Slot::Arg(1), false),
                    Step::Index,
                    Step::Apply(&standard::eq::OP, &[7, 6]),
                    Step::Number(0.0),
                    Step::Tensor(Slot::OutputGrad(0), false),
                    Step::Apply(&standard::div::OP, &[10, 5]),
                    Step::Apply(&standard::mul::OP, &[11, 4]),
                    Step::Number(1.0),
                    Step::Apply(&standard::r#where::OP, &[8, 13, 9]),
                    Step::Reduce(&standard::amax::OP, 14, -f64::INFINITY),
                    Step::Apply(&standard::gt::OP, &[15, 9]),
                    Step::Detach(10),
                    Step::Apply(&standard::r#where::OP, &[16, 10, 17]),
                    Step::Apply(&standard::neg::OP, &[18]),
                    Step::Apply(&standard::r#where::OP, &[8, 19, 9]),
                    Step::Apply(&standard::add::OP, &[20, 12]),
                ],
                results: &[
                    StepResult {
                        step: 21,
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
            let target_8s = tile.read(0);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let target_8 = T::new(target_8s[i]);
                let v10 = target_8;
                result0[i] = v10.raw();
            }
        }
    }
    struct Forward1;
    impl Loop for Forward1 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.read(0);
            let v9s = tile.read(1);
            let v10s = tile.read(2);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let logits_0 = T::new(logits_0s[i]);
                let v9 = T::new(v9s[i]);
                let v10 = T::new(v10s[i]);
                let v11 = v9 == v10;
                let v13 = if v11 { logits_0 } else { T::of(0.0) };
                result0[i] = v13.raw();
            }
        }
    }
    struct Forward1ByRow;
    impl Loop for Forward1ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.rows(0);
            let v9s = tile.rows(1);
            let v10s = tile.row_values(2);
            let [rows, cols] = tile.shape();
            let result0 = tile.write();
            for row in 0..rows {
                let v10 = T::new(v10s[row]);
                let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                let v9s = &v9s.0[row * v9s.1..][..cols];
                let mut sum0 = T::of(0.0);
                for run in runs_of_chunks(cols) {
                    let mut lanes0: Lanes<T> = [T::of(0.0); 16];
                    for chunk in run {
                        let logits_0s = &logits_0s.as_chunks::<16>().0[chunk];
                        let v9s = &v9s.as_chunks::<16>().0[chunk];
                        for i in 0..16 {
                            let logits_0 = T::new(logits_0s[i]);
                            let v9 = T::new(v9s[i]);
                            let v11 = v9 == v10;
                            let v13 = if v11 { logits_0 } else { T::of(0.0) };
                            lanes0[i] = lanes0[i] + v13;
                        }
                    }
                    sum0 = sum0 + sum_of_lanes(lanes0);
                }
                for i in cols - cols % 16..cols {
                    let logits_0 = T::new(logits_0s[i]);
                    let v9 = T::new(v9s[i]);
                    let v11 = v9 == v10;
                    let v13 = if v11 { logits_0 } else { T::of(0.0) };
                    sum0 = sum0 + v13;
                }
                result0[row] = sum0.raw();
            }
        }
    }
    struct Forward2;
    impl Loop for Forward2 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.read(0);
            let v1s = tile.read(1);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let logits_0 = T::new(logits_0s[i]);
                let v1 = T::new(v1s[i]);
                let v23 = logits_0 - v1;
                let v24 = v23.exp();
                result0[i] = v24.raw();
            }
        }
    }
    struct Forward2ByRow;
    impl Loop for Forward2ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.rows(0);
            let v1s = tile.row_values(1);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                for row in 0..rows {
                    let v1 = T::new(v1s[row]);
                    let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let logits_0s = &logits_0s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let logits_0 = T::new(logits_0s[i]);
                            let v23 = logits_0 - v1;
                            let v24 = v23.exp();
                            lanes0[i] = v24.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write();
            for row in 0..rows {
                let v1 = T::new(v1s[row]);
                let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let logits_0 = T::new(logits_0s[i]);
                    let v23 = logits_0 - v1;
                    let v24 = v23.exp();
                    result0[i] = v24.raw();
                }
            }
        }
    }
    struct Forward3;
    impl Loop for Forward3 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let v31 = tile.scalar::<T>(0);
            let v1s = tile.read(0);
            let target_8s = tile.read(1);
            let v14s = tile.read(2);
            let v25s = tile.read(3);
            let result0 = tile.write();
            let result1 = tile.write();
            for i in 0..tile.size() {
                let v1 = T::new(v1s[i]);
                let target_8 = T::new(target_8s[i]);
                let v14 = T::new(v14s[i]);
                let v25 = T::new(v25s[i]);
                let v26 = v25.log();
                let v27 = v1 + v26;
                let v28 = v27 - v14;
                let v32 = target_8 < T::of(0.0);
                let v33 = target_8 >= v31;
                let v34 = target_8 + T::of(1.0);
                let v35 = v32 | v33;
                let v36 = if v32 { target_8 } else { v34 };
                let v37 = if v35 { v36 } else { T::of(0.0) };
                result0[i] = v28.raw();
                result1[i] = v37.raw();
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let out_grad_16s = tile.read(0);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let out_grad_16 = T::new(out_grad_16s[i]);
                let v18 = -out_grad_16;
                result0[i] = v18.raw();
            }
        }
    }
    struct Backward2;
    impl Loop for Backward2 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.read(0);
            let v1s = tile.read(1);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let logits_0 = T::new(logits_0s[i]);
                let v1 = T::new(v1s[i]);
                let v23 = logits_0 - v1;
                let v24 = v23.exp();
                result0[i] = v24.raw();
            }
        }
    }
    struct Backward2ByRow;
    impl Loop for Backward2ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.rows(0);
            let v1s = tile.row_values(1);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                for row in 0..rows {
                    let v1 = T::new(v1s[row]);
                    let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let logits_0s = &logits_0s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let logits_0 = T::new(logits_0s[i]);
                            let v23 = logits_0 - v1;
                            let v24 = v23.exp();
                            lanes0[i] = v24.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write();
            for row in 0..rows {
                let v1 = T::new(v1s[row]);
                let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let logits_0 = T::new(logits_0s[i]);
                    let v23 = logits_0 - v1;
                    let v24 = v23.exp();
                    result0[i] = v24.raw();
                }
            }
        }
    }
    struct Backward3;
    impl Loop for Backward3 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let out_grad_16s = tile.read(0);
            let v25s = tile.read(1);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let out_grad_16 = T::new(out_grad_16s[i]);
                let v25 = T::new(v25s[i]);
                let v27 = out_grad_16 / v25;
                result0[i] = v27.raw();
            }
        }
    }
    struct Backward4;
    impl Loop for Backward4 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.read(0);
            let v1s = tile.read(1);
            let target_8s = tile.read(2);
            let v9s = tile.read(3);
            let v18s = tile.read(4);
            let v27s = tile.read(5);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let logits_0 = T::new(logits_0s[i]);
                let v1 = T::new(v1s[i]);
                let target_8 = T::new(target_8s[i]);
                let v9 = T::new(v9s[i]);
                let v18 = T::new(v18s[i]);
                let v23 = logits_0 - v1;
                let v24 = v23.exp();
                let v26 = v9 == target_8;
                let v27 = T::new(v27s[i]);
                let v28 = v27 * v24;
                let v29 = if v26 { v18 } else { T::of(0.0) };
                let v30 = v29 + v28;
                result0[i] = v30.raw();
            }
        }
    }
    struct Backward4ByRow;
    impl Loop for Backward4ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let target_8s = tile.row_values(2);
            let v9s = tile.rows(3);
            let v18s = tile.row_values(4);
            let v27s = tile.row_values(5);
            let v24s = tile.rows(6);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                for row in 0..rows {
                    let target_8 = T::new(target_8s[row]);
                    let v18 = T::new(v18s[row]);
                    let v27 = T::new(v27s[row]);
                    let v9s = &v9s.0[row * v9s.1..][..cols];
                    let v24s = &v24s.0[row * v24s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let v9s = &v9s.as_chunks::<16>().0[chunk];
                        let v24s = &v24s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let v9 = T::new(v9s[i]);
                            let v24 = T::new(v24s[i]);
                            let v26 = v9 == target_8;
                            let v28 = v27 * v24;
                            let v29 = if v26 { v18 } else { T::of(0.0) };
                            let v30 = v29 + v28;
                            lanes0[i] = v30.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write();
            for row in 0..rows {
                let target_8 = T::new(target_8s[row]);
                let v18 = T::new(v18s[row]);
                let v27 = T::new(v27s[row]);
                let v9s = &v9s.0[row * v9s.1..][..cols];
                let v24s = &v24s.0[row * v24s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let v9 = T::new(v9s[i]);
                    let v24 = T::new(v24s[i]);
                    let v26 = v9 == target_8;
                    let v28 = v27 * v24;
                    let v29 = if v26 { v18 } else { T::of(0.0) };
                    let v30 = v29 + v28;
                    result0[i] = v30.raw();
                }
            }
        }
    }
}

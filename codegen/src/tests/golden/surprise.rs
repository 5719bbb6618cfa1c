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
                initial: None,
            },
            Arg {
                name: "target",
                ty: Type::Tensor(Role::Index, Placement::Row),
                optional: false,
                differentiable: false,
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
                            reads: &[Read::Input(0), Read::Input(1), Read::Index],
                            writes: &[
                                Write::Passed(0, Sink::Reduce(Reduction::Max, 0)),
                                Write::Computed(Sink::Reduce(Reduction::Sum, 2)),
                            ],
                            code: Some(
                                Code::float::<Forward0>()
                                    .by_row::<
                                        Forward0ByRow,
                                    >(
                                        &[
                                            RowRead::Elements(Read::Input(0)),
                                            RowRead::Value(Read::Input(1)),
                                            RowRead::Rows(Read::Index),
                                        ],
                                        true,
                                    ),
                            ),
                        },
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(0), Read::Row(0)],
                            writes: &[Write::Computed(Sink::Reduce(Reduction::Sum, 1))],
                            code: Some(
                                Code::float::<Forward1>()
                                    .by_row::<
                                        Forward1ByRow,
                                    >(
                                        &[
                                            RowRead::Rows(Read::Input(0)),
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
                                Read::Input(2),
                                Read::Row(1),
                                Read::Row(2),
                            ],
                            writes: &[
                                Write::Computed(Sink::Output(0)),
                                Write::Computed(Sink::Fault(Fault::Index)),
                            ],
                            code: Some(Code::float::<Forward2>()),
                        },
                    ],
                    row_values: 3,
                    wholes: Wholes {
                        inputs: &[2],
                        row_values: &[],
                        outputs: &[],
                    },
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T logits_0_ = read0;\n    const T target_42_ = read1;\n    const T v43_ = read2;\n    const bool v61_ = v43_ == target_42_;\n    const T v62_ = v61_ ? logits_0_ : of(0.0);\n    result0 = v62_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T logits_0_ = read0;\n    const T v1_ = read1;\n    const T v36_ = subtracted(logits_0_, v1_);\n    const T v37_ = exp(v36_);\n    result0 = v37_;\n}\nDEVICE void stage2(const T* scalars, const i64* wholes, T read0, i64 read1, T read2, T read3, T& result0, i64& result1) {\n    const T v1_ = read0;\n    const i64 target_8_ = read1;\n    const i64 v19_ = wholes[0];\n    const bool v20_ = target_8_ < i64(0LL);\n    const bool v21_ = target_8_ >= v19_;\n    const i64 v22_ = added(target_8_, i64(1LL));\n    const i64 v23_ = v20_ ? target_8_ : v22_;\n    const bool v24_ = v20_ || v21_;\n    const i64 v25_ = v24_ ? v23_ : i64(0LL);\n    const T v38_ = read2;\n    const T v39_ = log(v38_);\n    const T v40_ = added(v1_, v39_);\n    const T v63_ = read3;\n    const T v64_ = subtracted(v40_, v63_);\n    result0 = v64_;\n    result1 = v25_;\n}\n",
                },
                inputs: &[Slot::Arg(0), Slot::Arg(1), Slot::Arg(1)],
                scalars: &[ScalarSource::Count(1)],
                work: None,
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
                Fused::Formula(
                    &[
                        Subset {
                            computes: 1u64,
                            pass: Pass {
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
                                                Code::float::<Forward1>()
                                                    .by_row::<
                                                        Forward1ByRow,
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
                                                Read::Row(1),
                                                Read::Row(3),
                                                Read::Input(2),
                                                Read::Index,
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
                                                            RowRead::Value(Read::Row(1)),
                                                            RowRead::Value(Read::Row(3)),
                                                            RowRead::Value(Read::Input(2)),
                                                            RowRead::Rows(Read::Index),
                                                            RowRead::Terms(2),
                                                        ],
                                                        false,
                                                    ),
                                            ),
                                        },
                                    ],
                                    row_values: 4,
                                    wholes: Wholes::NONE,
                                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T& result0) {\n    const T out_grad_30_ = read0;\n    const T v31_ = negated(out_grad_30_);\n    result0 = v31_;\n}\nDEVICE void stage2(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T logits_0_ = read0;\n    const T v1_ = read1;\n    const T v36_ = subtracted(logits_0_, v1_);\n    const T v37_ = exp(v36_);\n    result0 = v37_;\n}\nDEVICE void stage3(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T out_grad_30_ = read0;\n    const T v38_ = read1;\n    const T v39_ = divide(out_grad_30_, v38_);\n    result0 = v39_;\n}\nDEVICE void stage4(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T read4, T read5, T& result0) {\n    const T logits_0_ = read0;\n    const T v1_ = read1;\n    const T v31_ = read2;\n    const T v36_ = subtracted(logits_0_, v1_);\n    const T v37_ = exp(v36_);\n    const T v39_ = read3;\n    const T v40_ = multiplied(v39_, v37_);\n    const T target_42_ = read4;\n    const T v43_ = read5;\n    const bool v44_ = v43_ == target_42_;\n    const T v45_ = v44_ ? v31_ : of(0.0);\n    const T v46_ = added(v45_, v40_);\n    result0 = v46_;\n}\n",
                                },
                                inputs: &[Slot::OutputGrad(0), Slot::Arg(0), Slot::Arg(1)],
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
                    Step::Reduce {
                        op: &standard::amax::OP,
                        over: 1,
                        terms: 0,
                        empty: -f64::INFINITY,
                    },
                    Step::Detach(1),
                    Step::Apply(&standard::sub::OP, &[0, 2]),
                    Step::Apply(&standard::exp::OP, &[3]),
                    Step::Reduce {
                        op: &standard::sum::OP,
                        over: 1,
                        terms: 4,
                        empty: 0.0,
                    },
                    Step::Tensor(Slot::Arg(1), Ty::Whole),
                    Step::Position(1),
                    Step::Number(0.0),
                    Step::Tensor(Slot::OutputGrad(0), Ty::Number),
                    Step::Apply(&standard::div::OP, &[9, 5]),
                    Step::Apply(&standard::mul::OP, &[10, 4]),
                    Step::Number(1.0),
                    Step::Number(-f64::INFINITY),
                    Step::Detach(9),
                    Step::Convert(6, Ty::Number),
                    Step::Convert(7, Ty::Number),
                    Step::Apply(&standard::eq::OP, &[16, 15]),
                    Step::Apply(&standard::r#where::OP, &[17, 12, 13]),
                    Step::Reduce {
                        op: &standard::amax::OP,
                        over: 1,
                        terms: 18,
                        empty: -f64::INFINITY,
                    },
                    Step::Apply(&standard::gt::OP, &[19, 8]),
                    Step::Apply(&standard::r#where::OP, &[20, 9, 14]),
                    Step::Apply(&standard::neg::OP, &[21]),
                    Step::Apply(&standard::r#where::OP, &[17, 22, 8]),
                    Step::Apply(&standard::add::OP, &[23, 11]),
                ],
                results: &[StepResult { step: 24, axes: 1 }],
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
            let logits_0s = tile.read::<T>(0);
            let target_42s = tile.read::<T>(1);
            let v43s = tile.read::<T>(2);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let logits_0s = &logits_0s[start..][..len];
                let target_42s = &target_42s[start..][..len];
                let v43s = &v43s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let logits_0 = T::new(logits_0s[i]);
                    let target_42 = T::new(target_42s[i]);
                    let v43 = T::new(v43s[i]);
                    let v61 = v43 == target_42;
                    let v62 = T::select(v61, logits_0, T::of(0.0));
                    result0[i] = v62.raw();
                }
            }
        }
    }
    struct Forward0ByRow;
    impl Loop for Forward0ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.rows::<T>(0);
            let target_42s = tile.row_values::<T>(1);
            let v43s = tile.rows::<T>(2);
            let [rows, cols] = tile.shape();
            let result0 = tile.write::<T>();
            for row in 0..rows {
                let target_42 = T::new(target_42s[row]);
                let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                let v43s = &v43s.0[row * v43s.1..][..cols];
                let mut sum0 = T::of(0.0);
                for run in runs_of_chunks(cols) {
                    let mut lanes0: Lanes<T> = [T::of(0.0); 16];
                    for chunk in run {
                        let logits_0s = &logits_0s.as_chunks::<16>().0[chunk];
                        let v43s = &v43s.as_chunks::<16>().0[chunk];
                        for i in 0..16 {
                            let logits_0 = T::new(logits_0s[i]);
                            let v43 = T::new(v43s[i]);
                            let v61 = v43 == target_42;
                            let v62 = T::select(v61, logits_0, T::of(0.0));
                            lanes0[i] = lanes0[i] + v62;
                        }
                    }
                    sum0 = sum0 + sum_of_lanes(lanes0);
                }
                for i in cols - cols % 16..cols {
                    let logits_0 = T::new(logits_0s[i]);
                    let v43 = T::new(v43s[i]);
                    let v61 = v43 == target_42;
                    let v62 = T::select(v61, logits_0, T::of(0.0));
                    sum0 = sum0 + v62;
                }
                result0[row] = sum0.raw();
            }
        }
    }
    struct Forward1;
    impl Loop for Forward1 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.read::<T>(0);
            let v1s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let logits_0s = &logits_0s[start..][..len];
                let v1s = &v1s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let logits_0 = T::new(logits_0s[i]);
                    let v1 = T::new(v1s[i]);
                    let v36 = logits_0 - v1;
                    let v37 = v36.exp();
                    result0[i] = v37.raw();
                }
            }
        }
    }
    struct Forward1ByRow;
    impl Loop for Forward1ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.rows::<T>(0);
            let v1s = tile.row_values::<T>(1);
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
                            let v36 = logits_0 - v1;
                            let v37 = v36.exp();
                            lanes0[i] = v37.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write::<T>();
            for row in 0..rows {
                let v1 = T::new(v1s[row]);
                let logits_0s = &logits_0s.0[row * logits_0s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let logits_0 = T::new(logits_0s[i]);
                    let v36 = logits_0 - v1;
                    let v37 = v36.exp();
                    result0[i] = v37.raw();
                }
            }
        }
    }
    struct Forward2;
    impl Loop for Forward2 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let v19 = Whole::from_scalar(scalars[0]);
            let v1s = tile.read::<T>(0);
            let target_8s = tile.read::<Whole>(1);
            let v38s = tile.read::<T>(2);
            let v63s = tile.read::<T>(3);
            let result0 = tile.write::<T>();
            let result1 = tile.write::<Whole>();
            for (start, len) in tile.runs() {
                let v1s = &v1s[start..][..len];
                let target_8s = &target_8s[start..][..len];
                let v38s = &v38s[start..][..len];
                let v63s = &v63s[start..][..len];
                let result0 = &mut result0[start..][..len];
                let result1 = &mut result1[start..][..len];
                for i in 0..len {
                    let v1 = T::new(v1s[i]);
                    let target_8 = Whole::new(target_8s[i]);
                    let v20 = target_8 < Whole::new(0);
                    let v21 = target_8 >= v19;
                    let v22 = target_8 + Whole::new(1);
                    let v23 = T::select(v20, target_8, v22);
                    let v24 = v20 | v21;
                    let v25 = T::select(v24, v23, Whole::new(0));
                    let v38 = T::new(v38s[i]);
                    let v39 = v38.log();
                    let v40 = v1 + v39;
                    let v63 = T::new(v63s[i]);
                    let v64 = v40 - v63;
                    result0[i] = v64.raw();
                    result1[i] = v25.raw();
                }
            }
        }
    }
    struct Backward0;
    impl Loop for Backward0 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let out_grad_30s = tile.read::<T>(0);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let out_grad_30s = &out_grad_30s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let out_grad_30 = T::new(out_grad_30s[i]);
                    let v31 = -out_grad_30;
                    result0[i] = v31.raw();
                }
            }
        }
    }
    struct Backward3;
    impl Loop for Backward3 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let out_grad_30s = tile.read::<T>(0);
            let v38s = tile.read::<T>(1);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let out_grad_30s = &out_grad_30s[start..][..len];
                let v38s = &v38s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let out_grad_30 = T::new(out_grad_30s[i]);
                    let v38 = T::new(v38s[i]);
                    let v39 = out_grad_30 / v38;
                    result0[i] = v39.raw();
                }
            }
        }
    }
    struct Backward4;
    impl Loop for Backward4 {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let logits_0s = tile.read::<T>(0);
            let v1s = tile.read::<T>(1);
            let v31s = tile.read::<T>(2);
            let v39s = tile.read::<T>(3);
            let target_42s = tile.read::<T>(4);
            let v43s = tile.read::<T>(5);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let logits_0s = &logits_0s[start..][..len];
                let v1s = &v1s[start..][..len];
                let v31s = &v31s[start..][..len];
                let v39s = &v39s[start..][..len];
                let target_42s = &target_42s[start..][..len];
                let v43s = &v43s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let logits_0 = T::new(logits_0s[i]);
                    let v1 = T::new(v1s[i]);
                    let v31 = T::new(v31s[i]);
                    let v36 = logits_0 - v1;
                    let v37 = v36.exp();
                    let v39 = T::new(v39s[i]);
                    let v40 = v39 * v37;
                    let target_42 = T::new(target_42s[i]);
                    let v43 = T::new(v43s[i]);
                    let v44 = v43 == target_42;
                    let v45 = T::select(v44, v31, T::of(0.0));
                    let v46 = v45 + v40;
                    result0[i] = v46.raw();
                }
            }
        }
    }
    struct Backward4ByRow;
    impl Loop for Backward4ByRow {
        #[inline(always)]
        fn run<T: Real>(mut tile: Tile<T::Raw>) {
            let v31s = tile.row_values::<T>(2);
            let v39s = tile.row_values::<T>(3);
            let target_42s = tile.row_values::<T>(4);
            let v43s = tile.rows::<T>(5);
            let v37s = tile.rows::<T>(6);
            let [rows, cols] = tile.shape();
            if let Some(streaming) = tile.streaming() {
                let mut result0 = tile.stream();
                for row in 0..rows {
                    let v31 = T::new(v31s[row]);
                    let v39 = T::new(v39s[row]);
                    let target_42 = T::new(target_42s[row]);
                    let v37s = &v37s.0[row * v37s.1..][..cols];
                    let v43s = &v43s.0[row * v43s.1..][..cols];
                    for chunk in 0..cols / 16 {
                        streaming.fetch(row * cols + chunk * 16);
                        let v37s = &v37s.as_chunks::<16>().0[chunk];
                        let v43s = &v43s.as_chunks::<16>().0[chunk];
                        let mut lanes0 = [T::of(0.0).raw(); 16];
                        for i in 0..16 {
                            let v37 = T::new(v37s[i]);
                            let v40 = v39 * v37;
                            let v43 = T::new(v43s[i]);
                            let v44 = v43 == target_42;
                            let v45 = T::select(v44, v31, T::of(0.0));
                            let v46 = v45 + v40;
                            lanes0[i] = v46.raw();
                        }
                        result0.push(lanes0);
                    }
                }
                return;
            }
            let result0 = tile.write::<T>();
            for row in 0..rows {
                let v31 = T::new(v31s[row]);
                let v39 = T::new(v39s[row]);
                let target_42 = T::new(target_42s[row]);
                let v37s = &v37s.0[row * v37s.1..][..cols];
                let v43s = &v43s.0[row * v43s.1..][..cols];
                let result0 = &mut result0[row * cols..][..cols];
                for i in 0..cols {
                    let v37 = T::new(v37s[i]);
                    let v40 = v39 * v37;
                    let v43 = T::new(v43s[i]);
                    let v44 = v43 == target_42;
                    let v45 = T::select(v44, v31, T::of(0.0));
                    let v46 = v45 + v40;
                    result0[i] = v46.raw();
                }
            }
        }
    }
}

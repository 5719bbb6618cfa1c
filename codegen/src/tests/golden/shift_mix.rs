/// Named axes, a call, a guarded read and a reduction.
///
/// ```text
/// reglu(sum(taps * x.at(t = t - k).unwrap_or(0), k), x)
/// ```
///
/// The gradient of `x` keeps `x`, `taps`. The gradient of `taps` keeps `x`, `taps`.
///
/// Defined at `ops.yaml:58`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn shift_mix(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    taps: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::shift_mix::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::Tensor(taps.into()),
        ],
    )
}
/// From ops.yaml:58.
pub mod shift_mix {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "shift_mix",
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
                name: "taps",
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
        body: Body::Regions {
            axes: NamedAxes {
                axes: &[
                    NamedAxis {
                        name: "b",
                        source: Some((0, 0)),
                        rule: None,
                    },
                    NamedAxis {
                        name: "t",
                        source: Some((0, 1)),
                        rule: None,
                    },
                    NamedAxis {
                        name: "k",
                        source: Some((1, 0)),
                        rule: None,
                    },
                ],
                args: &[&[&[0], &[1]], &[&[2]]],
                outputs: &[&[&[0], &[1]]],
            },
            pass: Pass {
                program: Schedule {
                    regions: &[
                        Region {
                            number: 0,
                            axes: 7,
                            loads: &[
                                Load {
                                    from: Origin::Input(0),
                                    whole: false,
                                    subscripts: &[],
                                },
                                Load {
                                    from: Origin::Input(1),
                                    whole: false,
                                    subscripts: &[
                                        Subscript {
                                            axis: 1,
                                            position: Position::Linear {
                                                start: 2,
                                                steps: &[(2, 0), (4, 1)],
                                                wraps: false,
                                            },
                                        },
                                    ],
                                },
                            ],
                            stores: &[
                                Store {
                                    to: Destination::Temporary(0),
                                    whole: false,
                                    combine: Some(Reduction::Sum),
                                    subscripts: &[],
                                    skips_hidden: false,
                                },
                            ],
                            method: Method::Loop(RegionCode::float::<Forward0>()),
                            idle_if_zero: None,
                            parts: &[],
                        },
                        Region {
                            number: 1,
                            axes: 3,
                            loads: &[
                                Load {
                                    from: Origin::Input(1),
                                    whole: false,
                                    subscripts: &[],
                                },
                                Load {
                                    from: Origin::Temporary(0),
                                    whole: false,
                                    subscripts: &[],
                                },
                            ],
                            stores: &[
                                Store {
                                    to: Destination::Output(0),
                                    whole: false,
                                    combine: None,
                                    subscripts: &[],
                                    skips_hidden: false,
                                },
                            ],
                            method: Method::Loop(RegionCode::float::<Forward1>()),
                            idle_if_zero: None,
                            parts: &[],
                        },
                    ],
                    temporaries: &[Temporary { axes: 3, whole: false }],
                    coefficients: |scalars| {
                        type T = F64;
                        Vec::from([
                            Whole::new(1).raw(),
                            Whole::new(-1).raw(),
                            Whole::new(0).raw(),
                        ])
                    },
                    bounds: &[],
                    mask: None,
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T taps_5_ = read0;\n    const T x_13_ = read1;\n    const T v42_ = multiplied(taps_5_, x_13_);\n    result0 = v42_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T x_6_ = read0;\n    const T v43_ = read1;\n    const T v44_ = maximum(v43_, of(0.0));\n    const T v45_ = multiplied(v44_, x_6_);\n    result0 = v45_;\n}\n",
                },
                inputs: &[Slot::Arg(1), Slot::Arg(0)],
                scalars: &[],
                work: None,
            },
        },
        gradient: Some(Gradient {
            name: "shift_mix_grad",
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
                Fused::Regions(Pass {
                    program: Schedule {
                        regions: &[
                            Region {
                                number: 0,
                                axes: 7,
                                loads: &[
                                    Load {
                                        from: Origin::Input(0),
                                        whole: false,
                                        subscripts: &[],
                                    },
                                    Load {
                                        from: Origin::Input(1),
                                        whole: false,
                                        subscripts: &[
                                            Subscript {
                                                axis: 1,
                                                position: Position::Linear {
                                                    start: 2,
                                                    steps: &[(2, 0), (4, 1)],
                                                    wraps: false,
                                                },
                                            },
                                        ],
                                    },
                                ],
                                stores: &[
                                    Store {
                                        to: Destination::Temporary(0),
                                        whole: false,
                                        combine: Some(Reduction::Sum),
                                        subscripts: &[],
                                        skips_hidden: false,
                                    },
                                ],
                                method: Method::Loop(RegionCode::float::<Forward0>()),
                                idle_if_zero: None,
                                parts: &[],
                            },
                            Region {
                                number: 1,
                                axes: 3,
                                loads: &[
                                    Load {
                                        from: Origin::Input(1),
                                        whole: false,
                                        subscripts: &[],
                                    },
                                    Load {
                                        from: Origin::Input(2),
                                        whole: false,
                                        subscripts: &[],
                                    },
                                    Load {
                                        from: Origin::Temporary(0),
                                        whole: false,
                                        subscripts: &[],
                                    },
                                ],
                                stores: &[
                                    Store {
                                        to: Destination::Output(0),
                                        whole: false,
                                        combine: Some(Reduction::Sum),
                                        subscripts: &[],
                                        skips_hidden: false,
                                    },
                                    Store {
                                        to: Destination::Temporary(1),
                                        whole: false,
                                        combine: None,
                                        subscripts: &[],
                                        skips_hidden: false,
                                    },
                                ],
                                method: Method::Loop(RegionCode::float::<Backward1>()),
                                idle_if_zero: None,
                                parts: &[
                                    Region {
                                        number: 5,
                                        axes: 3,
                                        loads: &[
                                            Load {
                                                from: Origin::Input(2),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                            Load {
                                                from: Origin::Temporary(0),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                        ],
                                        stores: &[
                                            Store {
                                                to: Destination::Output(0),
                                                whole: false,
                                                combine: Some(Reduction::Sum),
                                                subscripts: &[],
                                                skips_hidden: false,
                                            },
                                        ],
                                        method: Method::Loop(RegionCode::float::<Backward5>()),
                                        idle_if_zero: None,
                                        parts: &[],
                                    },
                                    Region {
                                        number: 6,
                                        axes: 3,
                                        loads: &[
                                            Load {
                                                from: Origin::Input(1),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                            Load {
                                                from: Origin::Input(2),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                            Load {
                                                from: Origin::Temporary(0),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                        ],
                                        stores: &[
                                            Store {
                                                to: Destination::Temporary(1),
                                                whole: false,
                                                combine: None,
                                                subscripts: &[],
                                                skips_hidden: false,
                                            },
                                        ],
                                        method: Method::Loop(RegionCode::float::<Backward6>()),
                                        idle_if_zero: None,
                                        parts: &[],
                                    },
                                ],
                            },
                            Region {
                                number: 2,
                                axes: 7,
                                loads: &[
                                    Load {
                                        from: Origin::Input(0),
                                        whole: false,
                                        subscripts: &[],
                                    },
                                    Load {
                                        from: Origin::Input(1),
                                        whole: false,
                                        subscripts: &[
                                            Subscript {
                                                axis: 1,
                                                position: Position::Linear {
                                                    start: 2,
                                                    steps: &[(2, 0), (4, 1)],
                                                    wraps: false,
                                                },
                                            },
                                        ],
                                    },
                                    Load {
                                        from: Origin::Temporary(1),
                                        whole: false,
                                        subscripts: &[],
                                    },
                                ],
                                stores: &[
                                    Store {
                                        to: Destination::Output(0),
                                        whole: false,
                                        combine: Some(Reduction::Sum),
                                        subscripts: &[
                                            Subscript {
                                                axis: 1,
                                                position: Position::Linear {
                                                    start: 2,
                                                    steps: &[(2, 0), (4, 1)],
                                                    wraps: false,
                                                },
                                            },
                                        ],
                                        skips_hidden: false,
                                    },
                                    Store {
                                        to: Destination::Output(1),
                                        whole: false,
                                        combine: Some(Reduction::Sum),
                                        subscripts: &[],
                                        skips_hidden: false,
                                    },
                                ],
                                method: Method::Loop(RegionCode::float::<Backward2>()),
                                idle_if_zero: None,
                                parts: &[
                                    Region {
                                        number: 3,
                                        axes: 7,
                                        loads: &[
                                            Load {
                                                from: Origin::Input(0),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                            Load {
                                                from: Origin::Temporary(1),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                        ],
                                        stores: &[
                                            Store {
                                                to: Destination::Output(0),
                                                whole: false,
                                                combine: Some(Reduction::Sum),
                                                subscripts: &[
                                                    Subscript {
                                                        axis: 1,
                                                        position: Position::Linear {
                                                            start: 2,
                                                            steps: &[(2, 0), (4, 1)],
                                                            wraps: false,
                                                        },
                                                    },
                                                ],
                                                skips_hidden: false,
                                            },
                                        ],
                                        method: Method::Loop(RegionCode::float::<Backward3>()),
                                        idle_if_zero: None,
                                        parts: &[],
                                    },
                                    Region {
                                        number: 4,
                                        axes: 7,
                                        loads: &[
                                            Load {
                                                from: Origin::Input(1),
                                                whole: false,
                                                subscripts: &[
                                                    Subscript {
                                                        axis: 1,
                                                        position: Position::Linear {
                                                            start: 2,
                                                            steps: &[(2, 0), (4, 1)],
                                                            wraps: false,
                                                        },
                                                    },
                                                ],
                                            },
                                            Load {
                                                from: Origin::Temporary(1),
                                                whole: false,
                                                subscripts: &[],
                                            },
                                        ],
                                        stores: &[
                                            Store {
                                                to: Destination::Output(1),
                                                whole: false,
                                                combine: Some(Reduction::Sum),
                                                subscripts: &[],
                                                skips_hidden: false,
                                            },
                                        ],
                                        method: Method::Loop(RegionCode::float::<Backward4>()),
                                        idle_if_zero: None,
                                        parts: &[],
                                    },
                                ],
                            },
                        ],
                        temporaries: &[
                            Temporary { axes: 3, whole: false },
                            Temporary { axes: 3, whole: false },
                        ],
                        coefficients: |scalars| {
                            type T = F64;
                            Vec::from([
                                Whole::new(1).raw(),
                                Whole::new(-1).raw(),
                                Whole::new(0).raw(),
                            ])
                        },
                        bounds: &[],
                        mask: None,
                        cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T taps_5_ = read0;\n    const T x_13_ = read1;\n    const T v42_ = multiplied(taps_5_, x_13_);\n    result0 = v42_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {\n    const T x_6_ = read0;\n    const T out_grad_19_ = read1;\n    const T v20_ = multiplied(out_grad_19_, x_6_);\n    const T v25_ = multiplied(of(0.5), v20_);\n    const T v43_ = read2;\n    const T v44_ = maximum(v43_, of(0.0));\n    const T v45_ = multiplied(out_grad_19_, v44_);\n    const bool v46_ = v43_ < of(0.0);\n    const bool v47_ = v43_ == of(0.0);\n    const T v48_ = v47_ ? v25_ : v20_;\n    const T v49_ = v46_ ? of(0.0) : v48_;\n    result0 = v45_;\n    result1 = v49_;\n}\nDEVICE void stage5(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T out_grad_19_ = read0;\n    const T v43_ = read1;\n    const T v44_ = maximum(v43_, of(0.0));\n    const T v45_ = multiplied(out_grad_19_, v44_);\n    result0 = v45_;\n}\nDEVICE void stage6(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {\n    const T x_6_ = read0;\n    const T out_grad_19_ = read1;\n    const T v20_ = multiplied(out_grad_19_, x_6_);\n    const T v25_ = multiplied(of(0.5), v20_);\n    const T v43_ = read2;\n    const bool v46_ = v43_ < of(0.0);\n    const bool v47_ = v43_ == of(0.0);\n    const T v48_ = v47_ ? v25_ : v20_;\n    const T v49_ = v46_ ? of(0.0) : v48_;\n    result0 = v49_;\n}\nDEVICE void stage2(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {\n    const T taps_5_ = read0;\n    const T x_13_ = read1;\n    const T v49_ = read2;\n    const T v50_ = multiplied(v49_, x_13_);\n    const T v52_ = multiplied(v49_, taps_5_);\n    result0 = v52_;\n    result1 = v50_;\n}\nDEVICE void stage3(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T taps_5_ = read0;\n    const T v49_ = read1;\n    const T v52_ = multiplied(v49_, taps_5_);\n    result0 = v52_;\n}\nDEVICE void stage4(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {\n    const T x_13_ = read0;\n    const T v49_ = read1;\n    const T v50_ = multiplied(v49_, x_13_);\n    result0 = v50_;\n}\n",
                    },
                    inputs: &[Slot::Arg(1), Slot::Arg(0), Slot::OutputGrad(0)],
                    scalars: &[],
                    work: None,
                }),
            ),
            composite: Some(Composite::Steps {
                steps: &[
                    Step::Position(2),
                    Step::Position(4),
                    Step::Number(0.0),
                    Step::Tensor(Slot::Arg(1), Ty::Number),
                    Step::Tensor(Slot::Arg(0), Ty::Number),
                    Step::Apply(&standard::sub::OP, &[0, 1]),
                    Step::Whole(0),
                    Step::Scalar(ScalarSource::Count(2), Ty::Whole),
                    Step::Apply(&standard::ge::OP, &[5, 6]),
                    Step::Apply(&standard::lt::OP, &[5, 7]),
                    Step::Apply(&standard::logical_and::OP, &[8, 9]),
                    Step::At(2, &[4, 5]),
                    Step::Apply(&standard::r#where::OP, &[10, 11, 2]),
                    Step::Apply(&standard::mul::OP, &[3, 12]),
                    Step::Reduce {
                        op: &standard::sum::OP,
                        over: 4,
                        terms: 13,
                        empty: 0.0,
                    },
                    Step::Apply(&standard::maximum::OP, &[14, 2]),
                    Step::Tensor(Slot::OutputGrad(0), Ty::Number),
                    Step::Apply(&standard::mul::OP, &[16, 15]),
                    Step::Apply(&standard::lt::OP, &[14, 2]),
                    Step::Apply(&standard::eq::OP, &[14, 2]),
                    Step::Number(0.5),
                    Step::Apply(&standard::logical_not::OP, &[18]),
                    Step::Apply(&standard::logical_and::OP, &[21, 19]),
                    Step::Detach(16),
                    Step::Apply(&standard::r#where::OP, &[21, 16, 23]),
                    Step::Detach(4),
                    Step::Apply(&standard::r#where::OP, &[21, 4, 25]),
                    Step::Apply(&standard::mul::OP, &[24, 26]),
                    Step::Detach(27),
                    Step::Apply(&standard::r#where::OP, &[22, 27, 28]),
                    Step::Apply(&standard::mul::OP, &[20, 29]),
                    Step::Detach(30),
                    Step::Apply(&standard::r#where::OP, &[21, 30, 31]),
                    Step::Apply(&standard::r#where::OP, &[19, 32, 27]),
                    Step::Apply(&standard::r#where::OP, &[18, 2, 33]),
                    Step::Apply(&standard::mul::OP, &[34, 12]),
                    Step::Reduce {
                        op: &standard::sum::OP,
                        over: 3,
                        terms: 35,
                        empty: 0.0,
                    },
                    Step::Detach(34),
                    Step::Apply(&standard::r#where::OP, &[10, 34, 37]),
                    Step::Detach(3),
                    Step::Apply(&standard::r#where::OP, &[10, 3, 39]),
                    Step::Apply(&standard::mul::OP, &[38, 40]),
                    Step::Apply(&standard::r#where::OP, &[10, 41, 2]),
                    Step::Scatter {
                        into: 2,
                        over: 6,
                        operands: &[42, 5],
                    },
                    Step::Apply(&standard::add::OP, &[17, 43]),
                ],
                results: &[
                    StepResult { step: 44, axes: 3 },
                    StepResult { step: 36, axes: 4 },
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
    impl RegionLoop for Forward0 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [size_of::<T>(), size_of::<T>(), size_of::<T>()],
                    #[inline(always)]
                    |chunk| {
                        let taps_5s = chunk.read::<T>(0);
                        let x_13s = chunk.read::<T>(1);
                        let mut result0 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let taps_5 = taps_5s[i];
                            let x_13 = x_13s[i];
                            let v42 = taps_5 * x_13;
                            result0[i] = v42;
                        }
                        chunk.write(2, Reduction::Sum, result0);
                    },
                );
        }
    }
    struct Forward1;
    impl RegionLoop for Forward1 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [size_of::<T>(), size_of::<T>(), size_of::<T>()],
                    #[inline(always)]
                    |chunk| {
                        chunk.fetch_ahead(0);
                        chunk.fetch_ahead(2);
                        let x_6s = chunk.read::<T>(0);
                        let v43s = chunk.read::<T>(1);
                        let mut result0 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let x_6 = x_6s[i];
                            let v43 = v43s[i];
                            let v44 = v43.maximum(T::of(0.0));
                            let v45 = v44 * x_6;
                            result0[i] = v45;
                        }
                        chunk.write(2, Reduction::Sum, result0);
                    },
                );
        }
    }
    struct Backward1;
    impl RegionLoop for Backward1 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [
                        size_of::<T>(),
                        size_of::<T>(),
                        size_of::<T>(),
                        size_of::<T>(),
                        size_of::<T>(),
                    ],
                    #[inline(always)]
                    |chunk| {
                        chunk.fetch_ahead(0);
                        chunk.fetch_ahead(1);
                        let x_6s = chunk.read::<T>(0);
                        let out_grad_19s = chunk.read::<T>(1);
                        let v43s = chunk.read::<T>(2);
                        let mut result0 = [T::of(0.0); 16];
                        let mut result1 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let x_6 = x_6s[i];
                            let out_grad_19 = out_grad_19s[i];
                            let v20 = out_grad_19 * x_6;
                            let v25 = T::of(0.5) * v20;
                            let v43 = v43s[i];
                            let v44 = v43.maximum(T::of(0.0));
                            let v45 = out_grad_19 * v44;
                            let v46 = v43 < T::of(0.0);
                            let v47 = v43 == T::of(0.0);
                            let v48 = T::select(v47, v25, v20);
                            let v49 = T::select(v46, T::of(0.0), v48);
                            result0[i] = v45;
                            result1[i] = v49;
                        }
                        chunk.write(3, Reduction::Sum, result0);
                        chunk.write(4, Reduction::Sum, result1);
                    },
                );
        }
    }
    struct Backward5;
    impl RegionLoop for Backward5 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [size_of::<T>(), size_of::<T>(), size_of::<T>()],
                    #[inline(always)]
                    |chunk| {
                        chunk.fetch_ahead(0);
                        let out_grad_19s = chunk.read::<T>(0);
                        let v43s = chunk.read::<T>(1);
                        let mut result0 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let out_grad_19 = out_grad_19s[i];
                            let v43 = v43s[i];
                            let v44 = v43.maximum(T::of(0.0));
                            let v45 = out_grad_19 * v44;
                            result0[i] = v45;
                        }
                        chunk.write(2, Reduction::Sum, result0);
                    },
                );
        }
    }
    struct Backward6;
    impl RegionLoop for Backward6 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [size_of::<T>(), size_of::<T>(), size_of::<T>(), size_of::<T>()],
                    #[inline(always)]
                    |chunk| {
                        chunk.fetch_ahead(0);
                        chunk.fetch_ahead(1);
                        let x_6s = chunk.read::<T>(0);
                        let out_grad_19s = chunk.read::<T>(1);
                        let v43s = chunk.read::<T>(2);
                        let mut result0 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let x_6 = x_6s[i];
                            let out_grad_19 = out_grad_19s[i];
                            let v20 = out_grad_19 * x_6;
                            let v25 = T::of(0.5) * v20;
                            let v43 = v43s[i];
                            let v46 = v43 < T::of(0.0);
                            let v47 = v43 == T::of(0.0);
                            let v48 = T::select(v47, v25, v20);
                            let v49 = T::select(v46, T::of(0.0), v48);
                            result0[i] = v49;
                        }
                        chunk.write(3, Reduction::Sum, result0);
                    },
                );
        }
    }
    struct Backward2;
    impl RegionLoop for Backward2 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [
                        size_of::<T>(),
                        size_of::<T>(),
                        size_of::<T>(),
                        size_of::<T>(),
                        size_of::<T>(),
                    ],
                    #[inline(always)]
                    |chunk| {
                        let taps_5s = chunk.read::<T>(0);
                        let x_13s = chunk.read::<T>(1);
                        let v49s = chunk.read::<T>(2);
                        let mut result0 = [T::of(0.0); 16];
                        let mut result1 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let taps_5 = taps_5s[i];
                            let x_13 = x_13s[i];
                            let v49 = v49s[i];
                            let v50 = v49 * x_13;
                            let v52 = v49 * taps_5;
                            result0[i] = v52;
                            result1[i] = v50;
                        }
                        chunk.write(3, Reduction::Sum, result0);
                        chunk.write(4, Reduction::Sum, result1);
                    },
                );
        }
    }
    struct Backward3;
    impl RegionLoop for Backward3 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [size_of::<T>(), size_of::<T>(), size_of::<T>()],
                    #[inline(always)]
                    |chunk| {
                        let taps_5s = chunk.read::<T>(0);
                        let v49s = chunk.read::<T>(1);
                        let mut result0 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let taps_5 = taps_5s[i];
                            let v49 = v49s[i];
                            let v52 = v49 * taps_5;
                            result0[i] = v52;
                        }
                        chunk.write(2, Reduction::Sum, result0);
                    },
                );
        }
    }
    struct Backward4;
    impl RegionLoop for Backward4 {
        #[inline(always)]
        fn run<T: Real>(lines: &Lines) {
            lines
                .each_chunk(
                    [size_of::<T>(), size_of::<T>(), size_of::<T>()],
                    #[inline(always)]
                    |chunk| {
                        let x_13s = chunk.read::<T>(0);
                        let v49s = chunk.read::<T>(1);
                        let mut result0 = [T::of(0.0); 16];
                        for i in 0..16 {
                            let x_13 = x_13s[i];
                            let v49 = v49s[i];
                            let v50 = v49 * x_13;
                            result0[i] = v50;
                        }
                        chunk.write(2, Reduction::Sum, result0);
                    },
                );
        }
    }
}

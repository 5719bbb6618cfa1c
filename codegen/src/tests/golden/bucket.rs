/// Integers too, where a zero divisor is an error.
///
/// ```text
/// x - x % width
/// ```
///
/// It has no gradient.
///
/// Defined at `ops.yaml:18`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn bucket(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    width: impl ::opforge::Int,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::bucket::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::Int(width.into_int()),
        ],
    )
}
/// From ops.yaml:18.
pub mod bucket {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "bucket",
        args: &[
            Arg {
                name: "x",
                ty: Type::Tensor(Role::Shared, Placement::Element),
                optional: false,
                differentiable: false,
                default: None,
                initial: None,
            },
            Arg {
                name: "width",
                ty: Type::Int,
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
                dtype: OutputDType::Shared,
                placement: Placement::Element,
            },
        ],
        dtypes: DTypes {
            float: true,
            int: true,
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
                            reads: &[],
                            writes: &[Write::Computed(Sink::Fault(Fault::Division))],
                            code: Some(Code::integer::<Forward0>()),
                        },
                        Stage {
                            level: Level::Element,
                            reads: &[Read::Input(0)],
                            writes: &[Write::Computed(Sink::Output(0))],
                            code: Some(Code::integer::<Forward1>()),
                        },
                    ],
                    row_values: 0,
                    wholes: Wholes::NONE,
                    cuda: "DEVICE void stage0(const T* scalars, const i64* wholes, i64& result0) {\n    const i64 v10_ = wholes[1];\n    result0 = v10_;\n}\nDEVICE void stage1(const T* scalars, const i64* wholes, T read0, T& result0) {\n    const T x_0_ = read0;\n    const i64 width_1_ = wholes[0];\n    const T width_2_ = convert<T>(width_1_);\n    const T v3_ = floored_remainder(x_0_, width_2_);\n    const T v4_ = subtracted(x_0_, v3_);\n    result0 = v4_;\n}\n",
                },
                inputs: &[Slot::Arg(0)],
                scalars: &[ScalarSource::Arg(1)],
                work: Some(|scalars, compute| {
                    if compute == DType::I64 {
                        type T = Whole;
                        let width_1 = Whole::from_scalar(scalars[0]);
                        let width_2 = T::from_whole(width_1);
                        let v9 = width_2 == T::of(0.0);
                        let v10 = T::select(v9, Whole::new(1), Whole::new(0));
                        scalars.extend([Scalar::from(v10.raw())])
                    } else {
                        type T = F64;
                        let width_1 = Whole::from_scalar(scalars[0]);
                        let width_2 = T::from_whole(width_1);
                        let v9 = width_2 == T::of(0.0);
                        let v10 = T::select(v9, Whole::new(1), Whole::new(0));
                        scalars.extend([Scalar::from(v10.raw())])
                    }
                }),
            },
        },
        gradient: None,
        random: false,
        may_draw: false,
        detaches: false,
        cost: Cost::Memory,
        private: false,
        examples: &[],
    };
    struct Forward0;
    impl IntegerLoop for Forward0 {
        #[inline(always)]
        fn run<T: Number>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let v10 = Whole::from_scalar(scalars[1]);
            let result0 = tile.write::<Whole>();
            for (start, len) in tile.runs() {
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    result0[i] = v10.raw();
                }
            }
        }
    }
    struct Forward1;
    impl IntegerLoop for Forward1 {
        #[inline(always)]
        fn run<T: Number>(mut tile: Tile<T::Raw>) {
            let scalars = tile.scalars();
            let width_1 = Whole::from_scalar(scalars[0]);
            let width_2 = T::from_whole(width_1);
            let x_0s = tile.read::<T>(0);
            let result0 = tile.write::<T>();
            for (start, len) in tile.runs() {
                let x_0s = &x_0s[start..][..len];
                let result0 = &mut result0[start..][..len];
                for i in 0..len {
                    let x_0 = T::new(x_0s[i]);
                    let v3 = x_0.remainder(width_2);
                    let v4 = x_0 - v3;
                    result0[i] = v4.raw();
                }
            }
        }
    }
}

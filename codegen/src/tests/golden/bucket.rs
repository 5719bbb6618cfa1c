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
            },
            Arg {
                name: "width",
                ty: Type::Int,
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
                    cuda: "DEVICE void stage0(const T* scalars, const T* reads, T* results) {\n    const T width_1_ = scalars[0];\n    const bool v7 = width_1_ == of(0.0);\n    const T v8 = v7 ? of(1.0) : of(0.0);\n    results[0] = v8;\n}\nDEVICE void stage1(const T* scalars, const T* reads, T* results) {\n    const T x_0_ = reads[0];\n    const T width_1_ = scalars[0];\n    const T v2 = floored_remainder(x_0_, width_1_);\n    const T v3 = subtracted(x_0_, v2);\n    results[0] = v3;\n}\n",
                },
                inputs: &[Slot::Arg(0)],
                scalars: &[ScalarSource::Arg(1)],
            },
        },
        gradient: None,
        random: false,
        cost: Cost::Memory,
        private: false,
        examples: &[],
    };
    struct Forward0;
    impl IntegerLoop for Forward0 {
        #[inline(always)]
        fn run<T: Number>(mut tile: Tile<T::Raw>) {
            let width_1 = tile.scalar::<T>(0);
            let v7 = ::core::hint::black_box(width_1 == T::of(0.0));
            let v8 = if v7 { T::of(1.0) } else { T::of(0.0) };
            let result0 = tile.write();
            for i in 0..tile.size() {
                result0[i] = v8.raw();
            }
        }
    }
    struct Forward1;
    impl IntegerLoop for Forward1 {
        #[inline(always)]
        fn run<T: Number>(mut tile: Tile<T::Raw>) {
            let width_1 = tile.scalar::<T>(0);
            let x_0s = tile.read(0);
            let result0 = tile.write();
            for i in 0..tile.size() {
                let x_0 = T::new(x_0s[i]);
                let v2 = x_0.remainder(width_1);
                let v3 = x_0 - v2;
                result0[i] = v3.raw();
            }
        }
    }
}

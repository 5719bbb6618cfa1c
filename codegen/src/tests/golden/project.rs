/// Hand-written kernels, with a cost and a composite rule.
///
/// The gradient of `x` keeps `weight`. The gradient of `weight` keeps `x`.
///
/// Defined at `ops.yaml:71`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic, rustdoc::all)]
#[track_caller]
pub fn project(
    x: impl ::core::convert::Into<::opforge::Tensor>,
    weight: impl ::core::convert::Into<::opforge::Tensor>,
) -> ::opforge::Result<::opforge::Tensor> {
    ::opforge::__private::glue::call_for_one(
        &__opforge::project::OP,
        &mut [
            ::opforge::dynamic::Value::Tensor(x.into()),
            ::opforge::dynamic::Value::Tensor(weight.into()),
        ],
    )
}
/// From ops.yaml:71.
pub mod project {
    use ::opforge::__private::*;
    pub static OP: OpDef = OpDef {
        name: "project",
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
                name: "weight",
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
        body: Body::Kernel {
            run: &|context, frame| {
                <super::__kernels::Function as super::__kernels::project>::run(
                        context,
                        &glue::get::<Tensor>(&frame[Slot::Arg(0)])?,
                        &glue::get::<Tensor>(&frame[Slot::Arg(1)])?,
                    )
                    .map(|result0| Value::from(result0))
            },
            cuda: Some(
                &|context, frame| {
                    <super::__kernels::Function as super::__kernels::project_cuda>::run(
                            context,
                            &glue::get::<Tensor>(&frame[Slot::Arg(0)])?,
                            &glue::get::<Tensor>(&frame[Slot::Arg(1)])?,
                        )
                        .map(|result0| Value::from(result0))
                },
            ),
            infer_meta: Some(
                &|context, frame| {
                    <super::__kernels::Function as super::__kernels::project_meta>::run(
                            &glue::get::<Meta>(&frame[Slot::Arg(0)])?,
                            &glue::get::<Meta>(&frame[Slot::Arg(1)])?,
                        )
                        .map(|result0| Vec::from([result0]))
                },
            ),
        },
        gradient: Some(Gradient {
            name: "project_grad",
            inputs: &[
                Retention {
                    arg: 0,
                    reads: &[Slot::Arg(1)],
                },
                Retention {
                    arg: 1,
                    reads: &[Slot::Arg(0)],
                },
            ],
            exact: true,
            fused: Some(Fused::Kernel {
                run: &|context, frame| {
                    <super::__kernels::Function as super::__kernels::project_grad>::run(
                            context,
                            &glue::get::<Retained>(&frame[Slot::Arg(0)])?,
                            &glue::get::<Retained>(&frame[Slot::Arg(1)])?,
                            &glue::get::<Tensor>(&frame[Slot::OutputGrad(0)])?,
                        )
                        .map(|(result0, result1)| Vec::from([
                            Value::from(result0),
                            Value::from(result1),
                        ]))
                },
                cuda: None,
            }),
            composite: Some(
                Composite::Rules(
                    &[
                        &|context, frame| Ok(
                            glue::call(
                                context,
                                &standard::mul::OP,
                                [
                                    frame[Slot::OutputGrad(0)].clone(),
                                    frame[Slot::Arg(1)].clone(),
                                ],
                            )?,
                        ),
                        &|context, frame| Ok(
                            glue::call(
                                context,
                                &standard::mul::OP,
                                [
                                    frame[Slot::OutputGrad(0)].clone(),
                                    frame[Slot::Arg(0)].clone(),
                                ],
                            )?,
                        ),
                    ],
                ),
            ),
        }),
        random: false,
        may_draw: false,
        detaches: false,
        cost: Cost::Flops(
            &|context, frame| Ok(
                builtin::mul(
                    &builtin::mul(
                        &Literal::Float(2.0).to_value(),
                        &builtin::numel(&frame[Slot::Output(0)])?,
                    )?,
                    &builtin::size(&frame[Slot::Arg(0)], &Literal::Int(-1).to_value())?,
                )?,
            ),
        ),
        private: false,
        examples: &[],
    };
}

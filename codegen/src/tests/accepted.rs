//! Valid definitions, and the model that they give.

use super::library;
use crate::Standard;
use crate::check::gradient_template;
use crate::ir::{Level, Primitive};
use crate::model::{Backward, Body, DType, Fused, OutputDType, Slot};

pub const SAMPLE: &str = include_str!("sample.yaml");

#[test]
fn the_sample_gives_its_model() {
    let library = library(SAMPLE);
    let op = |name: &str| library.ops.iter().find(|op| op.name == name).unwrap();
    assert_eq!(op("softmax").position.to_string(), "ops.yaml:8");
    assert!(op("activation").random && !op("softmax").random);
    assert_eq!(op("any").signature.outputs[0].dtype, OutputDType::Fixed(DType::Bool));
    assert_eq!(op("any").signature.differentiable_args().count(), 0);
    assert!(matches!(op("distance").backward, Backward::Through));

    let Body::Formula(formula) = &op("rms_norm").body else { panic!() };
    assert_eq!(
        formula.outputs.iter().map(|&id| formula.graph.level(id)).collect::<Vec<_>>(),
        [Level::Element, Level::Row]
    );
    let Backward::Written(gradient) = &op("index_select").backward else { panic!() };
    let Some(Fused::Kernel(kernel)) = &gradient.fused else { panic!() };
    assert_eq!(kernel.reads, [[Slot::Arg(2)]]);
}

#[test]
fn signatures_survive_being_described() {
    let library = library(SAMPLE);
    let standard = Standard::parse(&Standard::describe(&library, &Default::default()));
    for op in &library.ops {
        let read = standard.signature(&op.name).unwrap();
        assert_eq!(read.to_string(), op.signature.to_string());
        assert!(read.args.iter().zip(&op.signature.args).all(|(a, b)| a.choices == b.choices));
    }
}

#[test]
fn every_derivative_in_the_table_is_a_formula() {
    for text in Primitive::ALL.iter().flat_map(|primitive| primitive.info().gradients) {
        let (graph, root) = gradient_template(text);
        assert_eq!(graph.level(root), if *text == "0" { Level::Scalar } else { Level::Element }, "{text}");
    }
}

//! Generates the ops, and their functions for candle.

fn main() {
    let gallery = opforge_codegen::Builder::new().ops("../../examples/fused/ops.yaml").ops("../signatures.yaml");
    gallery.backward("../../examples/fused/backward.yaml").candle().build();
}

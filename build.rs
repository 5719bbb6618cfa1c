//! Generates the standard ops.

fn main() {
    opforge_codegen::Builder::new().ops("ops.yaml").backward("backward.yaml").standard().build();
}

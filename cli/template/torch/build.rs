fn main() {
    opforge_codegen::Builder::new().ops("ops.yaml").backward("backward.yaml").torch().build();
}

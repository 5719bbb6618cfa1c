fn main() {
    opforge_codegen::build("ops.yaml", "backward.yaml");
}

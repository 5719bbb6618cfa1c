//! Turns ops.yaml into Rust.

fn main() {
    opforge_codegen::build("ops.yaml", "backward.yaml");
}

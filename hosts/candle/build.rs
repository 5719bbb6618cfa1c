//! Generates the functions of the standard ops.

fn main() -> Result<(), String> {
    opforge_codegen::build_standard_for_candle()
}

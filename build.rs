//! Generates the standard ops.

use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut methods = Vec::new();
    find_methods(Path::new("runtime"), &mut methods)?;
    println!("cargo::rerun-if-changed=runtime");
    methods.sort_unstable();
    opforge_codegen::Builder::new().ops("ops.yaml").backward("backward.yaml").standard(methods).build();
    Ok(())
}

/// Collects the public functions of each `impl Tensor`, any of which would hide a user's method of the same name.
fn find_methods(path: &Path, methods: &mut Vec<String>) -> io::Result<()> {
    if path.is_dir() {
        return path.read_dir()?.try_for_each(|entry| find_methods(&entry?.path(), methods));
    }
    if path.extension().is_some_and(|extension| extension == "rs") {
        for rest in fs::read_to_string(path)?.split("impl Tensor {").skip(1) {
            let block = rest.lines().take_while(|line| *line != "}");
            let names = block.filter_map(|line| line.strip_prefix("    pub fn ")?.split(['(', '<']).next());
            methods.extend(names.map(str::to_owned));
        }
    }
    Ok(())
}

//! What cargo does with a build script that calls `build`. A stand-in for `opforge` spares compiling the runtime.

use std::fs;
use std::path::Path;
use std::process::Command;

const STAND_IN: [(&str, &str); 4] = [
    ("opforge/Cargo.toml", "[package]\nname = 'opforge'\nedition = '2024'\nlinks = 'opforge'\n"),
    ("opforge/src/lib.rs", ""),
    ("opforge/signatures.txt", "op neg(Tensor x) -> Tensor(out)\n"),
    (
        "opforge/build.rs",
        r#"fn main() { println!("cargo::metadata=SIGNATURES={}/signatures.txt", env!("CARGO_MANIFEST_DIR")); }"#,
    ),
];

#[test]
fn cargo_runs_the_script_when_a_definition_changes_and_shows_its_messages() {
    let (here, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let root = scratch.join("build_script/user");
    let _ = fs::remove_dir_all(&root);
    let write = |path: &str, text: &str| {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    };
    let build = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "--offline", "--color=never", "--target-dir=../target"]).current_dir(&root);
        let output = cargo.output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };

    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2024'\n[workspace]\n[dependencies]\nopforge.path = 'opforge'\n\
         [build-dependencies]\nopforge-codegen.path = '{}'\n",
        here.display()
    );
    STAND_IN.iter().for_each(|(path, text)| write(path, text));
    write("Cargo.toml", &manifest);
    write("Cargo.lock", &fs::read_to_string(here.join("../Cargo.lock")).unwrap());
    write("build.rs", r#"fn main() { opforge_codegen::build("ops.yaml", "backward.yaml"); }"#);
    write("src/lib.rs", "");
    write("ops.yaml", "- op: f\n  args: (Tensor x, int unused)\n  invoke: neg(x)\n");

    let (passed, log) = build();
    assert!(passed && log.contains("warning[W001]: `f` never uses `unused`"), "{log}");

    let (passed, log) = build();
    assert!(passed && !log.contains("Compiling") && !log.contains("Checking"), "with no edit:\n{log}");

    write("backward.yaml", "- {backward_op: g_grad, forward: g, formula: out_grad}");
    let (passed, log) = build();
    assert!(!passed && log.contains("--> backward.yaml:1:34") && !log.contains("panicked"), "with a new file:\n{log}");

    fs::remove_file(root.join("backward.yaml")).unwrap();
    assert!(build().0);

    write("ops.yaml", "- op: f\n  args: (Tensor x)\n  invoke: neg(x, x)\n");
    let (passed, log) = build();
    assert!(!passed && log.contains("error[E303]: `neg` takes 1 argument, not 2"), "after an edit:\n{log}");
}

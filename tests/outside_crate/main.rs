//! A new crate outside the workspace, built by cargo as a user's would be.

use std::fs;
use std::path::Path;
use std::process::Command;

const OPS: &str = "\
- op: reglu
  args: (Tensor gate, Tensor up)
  formula: maximum(gate, 0) * up
  backward: auto

- op: rms
  args: (Tensor x, Tensor weight, float eps = 0.0)
  reduce: -1
  formula: x * rsqrt(mean(x * x) + eps) * weight
  backward: auto
";

const MAIN: &str = r#"
use opforge::Tensor;

opforge::include_ops!();

fn main() -> opforge::Result<()> {
    let leaf = |values: [f32; 2]| Tensor::from_slice(&values, [2])?.requiring_grad();
    let (gate, up) = (leaf([-1.0, 2.0])?, leaf([3.0, 4.0])?);
    let (x, weight) = (leaf([2.0, -2.0])?, leaf([1.0, 3.0])?);
    for (out, inputs) in [(reglu(&gate, &up)?, [&gate, &up]), (rms(&x, &weight)?, [&x, &weight])] {
        out.sum()?.backward()?;
        println!("{out} {} {}", inputs[0].grad()?.unwrap(), inputs[1].grad()?.unwrap());
    }
    Ok(())
}
"#;

#[test]
fn ops_come_from_yaml_and_follow_its_edits() {
    let (opforge, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let run = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["run", "--offline", "--color=never", "--target-dir"])
            .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"));
        let output = cargo.current_dir(&folder).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && !log.contains("warning"), "{log}");
        (String::from_utf8(output.stdout).unwrap(), log.matches("Compiling").count())
    };

    let manifest = format!(
        "[package]\nname = 'outside'\nedition = '2024'\n[dependencies]\nopforge.path = '{0}'\n\
         [build-dependencies]\nopforge-codegen.path = '{0}/codegen'\n[profile.dev]\ndebug = false\n",
        opforge.display()
    );
    fs::create_dir(folder.path().join("src")).unwrap();
    write("Cargo.toml", &manifest);
    write("Cargo.lock", &fs::read_to_string(opforge.join("Cargo.lock")).unwrap());
    write("build.rs", r#"fn main() { opforge_codegen::build("ops.yaml", "backward.yaml"); }"#);
    write("src/main.rs", MAIN);
    write("ops.yaml", OPS);

    let rms = "[1.0, -3.0] [1.0, 1.0] [1.0, -1.0]\n";
    let (first, _) = run();
    assert_eq!(first, format!("[0.0, 8.0] [0.0, 4.0] [0.0, 2.0]\n{rms}"));
    assert_eq!(run(), (first, 0), "a build with no edit compiles nothing");

    write("ops.yaml", &OPS.replace("maximum(gate, 0)", "gate"));
    assert_eq!(run(), (format!("[-3.0, 8.0] [3.0, 4.0] [-1.0, 2.0]\n{rms}"), 1));
}

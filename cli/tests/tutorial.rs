//! Follows docs/tutorial.md as a user would, in a new crate outside the workspace.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::process::Command;

const OPFORGE: &str = env!("CARGO_BIN_EXE_opforge");

#[test]
fn each_command_prints_what_the_tutorial_shows() {
    let (workspace, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), tempfile::tempdir().unwrap());
    let root = scratch.path().join("my-ops");
    assert!(run(scratch.path(), "opforge new my-ops").0);
    // The versions that are already downloaded.
    fs::copy(workspace.join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
    let (passed, log) = run(&root, "cargo test");
    assert!(passed && log.contains("1 passed") && !log.contains("warning"), "as it stands:\n{log}");

    let page = fs::read_to_string(workspace.join("docs/tutorial.md")).unwrap();
    let mut last_command = None;
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        let (first, rest) = text.split_once('\n').unwrap();
        match (language, first.split_once(' ').unwrap()) {
            ("yaml", ("#", heading)) | ("rust", ("//", heading)) => edit(&root, heading, rest),
            ("console", ("$", command)) => {
                let (passed, log) = run(&root, command);
                let is_failure = rest.to_lowercase().starts_with("error");
                assert!(
                    passed != is_failure && !log.contains("warning") && !log.contains("cargo::"),
                    "{command}:\n{log}"
                );
                let mut printed = log.lines().map(str::trim);
                for line in rest.lines().map(str::trim) {
                    assert!(printed.any(|each| each == line), "{command} does not print `{line}`:\n{log}");
                }
                last_command = Some(command);
            }
            _ => assert_eq!(text, "opforge new my-ops\ncd my-ops\n", "a block that this test cannot follow"),
        }
    }
    let (_, log) = run(&root, last_command.unwrap());
    assert!(!log.contains("Compiling"), "a build with no edit compiles nothing:\n{log}");
}

/// Replaces a file, or under the heading `Add to FILE` extends it.
fn edit(root: &Path, heading: &str, text: &str) {
    if let Some(name) = heading.strip_prefix("Add to ") {
        OpenOptions::new().append(true).open(root.join(name)).unwrap().write_all(text.as_bytes()).unwrap();
    } else {
        fs::create_dir_all(root.join(heading).parent().unwrap()).unwrap();
        fs::write(root.join(heading), text).unwrap();
    }
}

/// Whether a command passed, and all that it printed.
fn run(folder: &Path, line: &str) -> (bool, String) {
    let (program, args) = line.split_once(' ').unwrap();
    let output = Command::new(if program == "cargo" { env!("CARGO") } else { OPFORGE })
        .args(args.split(' '))
        .current_dir(folder)
        .envs([("CARGO_NET_OFFLINE", "true"), ("CARGO_TERM_COLOR", "never")])
        // The quickest build. scripts/packaging.sh uses the same settings and folder, and so the same dependencies.
        .envs([("CARGO_PROFILE_DEV_OPT_LEVEL", "0"), ("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0")])
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"))
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

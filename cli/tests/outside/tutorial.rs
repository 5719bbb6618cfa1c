//! Follows docs/tutorial.md as a user would.

use std::fs;

use crate::support::{edit, new_crate, run, workspace};

#[test]
fn each_command_prints_what_the_tutorial_shows() {
    let scratch = tempfile::tempdir().unwrap();
    let root = new_crate(scratch.path(), "my-ops");
    let (passed, log) = run(&root, "cargo test");
    assert!(passed && log.contains("1 passed") && !log.contains("warning"), "as it stands:\n{log}");

    let page = fs::read_to_string(workspace().join("docs/tutorial.md")).unwrap();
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

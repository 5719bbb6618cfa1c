//! Makes crates and runs commands in them.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

const OPFORGE: &str = env!("CARGO_BIN_EXE_opforge");

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn new_crate(folder: &Path, name: &str) -> PathBuf {
    assert!(run(folder, &format!("opforge new {name}")).0);
    // The versions that are already downloaded.
    fs::copy(workspace().join("Cargo.lock"), folder.join(name).join("Cargo.lock")).unwrap();
    folder.join(name)
}

/// All that a command printed, which must pass with no warning.
#[track_caller]
pub fn pass(folder: &Path, line: &str) -> String {
    let (passed, log) = run(folder, line);
    assert!(passed && !log.contains("warning"), "{line}:\n{log}");
    log
}

/// A command must fail, and print each of these.
#[track_caller]
pub fn fail(folder: &Path, line: &str, words: &[&str]) {
    let (passed, log) = run(folder, line);
    assert!(!passed && words.iter().all(|word| log.contains(word)), "{line} should fail with {words:?}:\n{log}");
}

/// Replaces a file, or under the heading `Add to FILE` extends it.
pub fn edit(root: &Path, heading: &str, text: &str) {
    if let Some(name) = heading.strip_prefix("Add to ") {
        OpenOptions::new().append(true).open(root.join(name)).unwrap().write_all(text.as_bytes()).unwrap();
    } else {
        fs::create_dir_all(root.join(heading).parent().unwrap()).unwrap();
        fs::write(root.join(heading), text).unwrap();
    }
}

/// Whether a command passed, and all that it printed.
pub fn run(folder: &Path, line: &str) -> (bool, String) {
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

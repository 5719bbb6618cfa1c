//! `opforge new`, short of building the crate: the tests in outside/ and scripts/packaging.sh do that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value as Json, json};
use tempfile::{tempdir, tempdir_in};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";

fn workspace() -> PathBuf {
    dunce::canonicalize(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap()
}

/// The error, if `command new ARGS` fails.
fn new_with(command: &Path, folder: &Path, args: &[&str]) -> Result<(), String> {
    let output = Command::new(command).arg("new").args(args).current_dir(folder).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

fn new(folder: &Path, args: &[&str]) -> Result<(), String> {
    new_with(env!("CARGO_BIN_EXE_opforge").as_ref(), folder, args)
}

/// The package as cargo reads it, which fetches nothing.
fn package(root: &Path) -> Json {
    let args = ["metadata", "--offline", "--no-deps", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(args).current_dir(root).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Json>(&output.stdout).unwrap()["packages"][0].take()
}

/// A field of the dependencies on opforge and opforge-codegen.
fn dependencies(root: &Path, field: &str) -> Json {
    package(root)["dependencies"].as_array().unwrap().iter().map(|each| each[field].clone()).collect()
}

#[test]
fn a_command_built_in_a_checkout_depends_on_it_even_inside_another_workspace() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("Cargo.toml"), "[workspace]\n").unwrap();
    new(folder.path(), &["deep/er/my-ops"]).unwrap();
    let root = folder.path().join("deep/er/my-ops");
    assert_eq!(package(&root)["name"], "my-ops");
    assert_eq!(dependencies(&root, "path"), json!([workspace(), workspace().join("codegen")]));
}

#[test]
fn an_installed_command_depends_on_the_source_that_cargo_recorded() {
    let home = tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let command = home.path().join("bin/opforge");
    fs::create_dir(home.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_opforge"), &command).unwrap();
    let commit = "0123456789abcdef0123456789abcdef01234567";
    let pinned = format!("git+file:///srv/opforge?rev={commit}");
    for (recorded, expected) in [
        (&*format!("git+file:///srv/opforge#{commit}"), json!(pinned)),
        (&format!("git+file:///srv/opforge?branch=next#{commit}"), json!(pinned)),
        (CRATES_IO, json!(CRATES_IO)),
        ("registry+file:///srv/index", json!("registry+file:///srv/index")),
        ("sparse+file:///srv/index/", json!("sparse+file:///srv/index/")),
        ("path+file:///srv/opforge/cli", Json::Null),
    ] {
        let installs = json!({ format!("another {VERSION} ({CRATES_IO})"): {}, format!("opforge-cli {VERSION} ({recorded})"): {} });
        fs::write(home.path().join(".crates2.json"), json!({ "installs": installs }).to_string()).unwrap();
        let folder = tempdir().unwrap();
        new_with(&command, folder.path(), &[".", "--name", "ops"]).unwrap();
        assert_eq!(dependencies(folder.path(), "source"), json!([expected, expected]), "{recorded}");
    }
}

#[test]
fn a_given_source_wins() {
    let folder = tempdir().unwrap();
    let checkout = folder.path().canonicalize().unwrap().join("it's a \"checkout\"");
    for (root, name) in [(checkout.clone(), "opforge"), (checkout.join("codegen"), "opforge-codegen")] {
        fs::create_dir(&root).unwrap();
        fs::write(
            root.join("Cargo.toml"),
            format!("package = {{ name = '{name}', edition = '2024' }}\nlib.path = 'lib.rs'\n"),
        )
        .unwrap();
    }
    fs::write(checkout.join("ops.yaml"), "").unwrap();
    new(folder.path(), &["a", "--path", "it's a \"checkout\""]).unwrap();
    assert_eq!(dependencies(&folder.path().join("a"), "path"), json!([checkout, checkout.join("codegen")]));

    new(folder.path(), &["b", "--git", "file:///srv/opforge"]).unwrap();
    assert_eq!(dependencies(&folder.path().join("b"), "source"), json!(vec!["git+file:///srv/opforge"; 2]));
    new(folder.path(), &["c", "--git", "file:///srv/opforge", "--rev", "v1"]).unwrap();
    assert_eq!(dependencies(&folder.path().join("c"), "source"), json!(vec!["git+file:///srv/opforge?rev=v1"; 2]));
}

#[test]
fn nothing_is_overwritten() {
    let folder = tempdir().unwrap();
    let root = folder.path().join("mine");
    fs::create_dir_all(root.join("src")).unwrap();
    fs::write(root.join("src/main.rs"), "mine").unwrap();
    assert_eq!(new(&root, &["."]).unwrap_err(), "error: ./src/main.rs already exists, so nothing was written\n");
    assert_eq!(fs::read_to_string(root.join("src/main.rs")).unwrap(), "mine");
    assert_eq!(root.read_dir().unwrap().count(), 1);

    fs::rename(root.join("src/main.rs"), root.join("src/other.rs")).unwrap();
    new(&root, &["."]).unwrap();
    assert_eq!(package(&root)["name"], "mine");
}

#[test]
fn a_bad_name_or_path_is_explained_and_leaves_nothing() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for (args, expected) in [
        (
            &["2d"][..],
            "a crate cannot be named `2d`: it must start with an ASCII letter\nhelp: choose one with `--name`",
        ),
        (&["ops", "--name", ""], "it must start with an ASCII letter"),
        (&["my ops"], "it may hold only ASCII letters, digits, `-` and `_`"),
        (&["match"], "it is a Rust keyword"),
        (&["gen"], "it is a Rust keyword"),
        (&["std"], "Rust has a library of that name"),
        (&["deps"], "cargo has a build folder of that name"),
        (&["opforge-codegen"], "it depends on one of that name"),
        (&["absent/.."], "absent/.. has no name for the crate"),
        (&["file"], "cannot create file: "),
        (&["file/ops"], "cannot create file/ops: "),
        (&["ops", "--path", "absent"], "cannot open absent: "),
        (&["ops", "--path", "."], ". is not a checkout of opforge: it has no Cargo.toml"),
        (&["ops", "--git", "../opforge"], "`../opforge` is not a URL"),
        (&["ops", "--git", "file:///a", "--path", "."], "cannot be used with"),
        (&["ops", "--rev", "main"], "--git <URL>"),
    ] {
        let error = new(folder.path(), args).unwrap_err();
        assert!(error.starts_with("error: ") && error.contains(expected), "{args:?}: {error}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{args:?}");
    }
}

#[test]
fn a_package_for_pytorch_is_named_after_its_folder_as_python_would() {
    let folder = tempdir().unwrap();
    new(folder.path(), &["--torch", "my-ops"]).unwrap();
    let root = folder.path().join("my-ops");
    assert_eq!(dependencies(&root, "name"), json!(["opforge", "opforge-torch", "opforge-codegen"]));
    assert!(fs::read_to_string(root.join("pyproject.toml")).unwrap().contains("\"my_ops._native\""));
    assert!(root.join("python/my_ops/__init__.py").is_file());
    for (name, why) in [("lambda", "Python keyword"), ("torch", "depends on one"), ("ops-", "must end in")] {
        assert!(new(folder.path(), &["--torch", name]).unwrap_err().contains(why));
    }
}

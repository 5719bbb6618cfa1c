//! The manual and `--help` show what the command does, and no page's code goes untested.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

fn pages() -> Vec<String> {
    let docs = workspace().join("docs").read_dir().unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.filter(|path| path.ends_with(".md")).chain(["README.md".into(), "CONTRIBUTING.md".into()]).collect()
}

/// Runs a shell line in a new folder that has these files, and returns whether it passed and all that it printed.
fn shell(line: &str, files: &[(&str, &str)]) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let script = format!("opforge() {{ \"$0\" \"$@\"; }}; {line}");
    let args = ["-c", &script, env!("CARGO_BIN_EXE_opforge")];
    let output = Command::new("sh").args(args).current_dir(&folder).output().unwrap();
    (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

#[track_caller]
fn assert_shows(page: &str, printed: &str) {
    assert!(read(page).contains(&format!("\n{}\n```", printed.trim_end())), "{page} should show:\n{printed}");
}

#[test]
fn every_command_has_examples_that_run() {
    let (_, help) = shell("opforge --help", &[]);
    let listed = help.split_once("Commands:\n").unwrap().1.lines().map_while(|line| line.split_whitespace().next());
    let files = [
        ("ops.yaml", include_str!("../template/ops.yaml")),
        ("backward.yaml", ""),
        ("paddle_ops.yaml", include_str!("outside/paddle/ops.yaml")),
        ("paddle_backward.yaml", include_str!("outside/paddle/backward.yaml")),
    ];
    for command in listed.filter(|&command| command != "help") {
        assert!(read("docs/cli.md").contains(&format!("`opforge {command}")), "docs/cli.md lacks {command}");
        let (_, help) = shell(&format!("opforge {command} --help"), &[]);
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("no examples in:\n{help}"));
        for example in examples.lines() {
            let example = example.replace("../opforge", &format!("'{}'", workspace().display()));
            let (passed, log) = shell(&example, if command == "new" { &[] } else { &files });
            assert!(passed && !log.starts_with("{\"error\""), "{example}:\n{log}");
        }
    }
}

#[test]
fn the_messages_and_charts_are_real() {
    let cube = "- op: cube\n  args: (Tensor x)\n  formula: x * x * x\n  backward: cube_grad\n";
    let wrong = "- backward_op: cube_grad\n  forward: cube\n  formula:\n    x_grad: 2 * x * x * out_grad\n";
    let files = [("ops.yaml", cube), ("backward.yaml", wrong)];
    assert_shows("README.md", &shell("opforge check ops.yaml backward.yaml", &files).1);

    let typo = "- op: reglu\n  args: (Tensor gate, Tensor up)\n  formula: maximum(gaet, 0) * up\n  backward: auto\n";
    assert_shows("docs/errors.md", &shell("opforge check ops.yaml", &[("ops.yaml", typo)]).1);

    assert_shows("docs/pipelines.md", &shell("opforge schedule zb-h1 --stages 3 --microbatches 4", &[]).1);

    let page = read("docs/cli.md");
    let request = page.split_once("```json\n").unwrap().1.lines().next().unwrap();
    assert_shows("docs/cli.md", &shell("opforge eval < request", &[("request", request)]).1);
}

/// Rust runs as doctests. outside/tutorial.rs follows the tutorial, and the generator's tests check other YAML.
#[test]
fn a_test_compiles_the_code_of_every_page() {
    let library = read("runtime/lib.rs");
    assert!(read("hosts/candle-gallery/src/lib.rs").contains("/docs/candle.md\")]"));
    for page in pages().iter().filter(|page| !["docs/tutorial.md", "docs/candle.md"].contains(&page.as_str())) {
        let text = read(page);
        let is_doctest = library.contains(&format!("#[doc = include_str!(\"../{page}\")]"));
        assert!(is_doctest || !text.contains("```rust"), "add {page} to `Manual` in runtime/lib.rs");
        assert!(page == "docs/pytorch.md" || !text.contains("```python"), "nothing runs the Python of {page}");
        assert!(!text.contains("```rust,ignore"), "{page} ignores an example");
        let is_language = ["README.md", "docs/definitions.md", "docs/axes.md"].contains(&page.as_str());
        assert!(is_language || !text.contains("```yaml"), "put the YAML of {page} in `define_ops!`");
    }
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let anchor = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|each| each.is_alphanumeric() || matches!(each, '-' | '_')).collect()
    };
    for page in pages() {
        let path = workspace().join(&page);
        let text = read(&page);
        // Odd pieces are code.
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            assert!(target.exists(), "{page} links to {link}");
            if !fragment.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|heading| anchor(heading) == fragment), "{page} links to {link}");
            }
        }
    }
}

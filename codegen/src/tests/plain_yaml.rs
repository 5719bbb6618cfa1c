//! Definition files are ordinary YAML: serde_yaml, which has no positions and so cannot be the loader, reads the same.

use std::path::{Path, PathBuf};

use serde_yaml::Value as Theirs;

use crate::Source;
use crate::diagnostic::Report;
use crate::load::{Node, Value, load};

/// Our scalars are untyped, so one agrees with a number or a bool if it reads as that.
fn agree(ours: &Node, theirs: &Theirs) -> bool {
    match (&*ours.value, theirs) {
        (Value::Null, Theirs::Null) => true,
        (Value::Scalar(text), Theirs::String(string)) => text.value == *string,
        (Value::Scalar(text), _) => serde_yaml::from_str::<Theirs>(&text.value).is_ok_and(|typed| typed == *theirs),
        (Value::List(ours), Theirs::Sequence(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
        }
        (Value::Map(ours), Theirs::Mapping(theirs)) => {
            ours.len() == theirs.len()
                && ours.iter().all(|(key, ours)| theirs.get(&key.text).is_some_and(|theirs| agree(ours, theirs)))
        }
        _ => false,
    }
}

fn definition_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && !name.starts_with('.') && !matches!(&*name, "target" | "rejected") {
            definition_files(&path, found);
        } else if name.ends_with(".yaml") {
            found.push(path);
        }
    }
}

#[test]
fn every_definition_file_reads_the_same_through_serde_yaml() {
    let mut files = Vec::new();
    definition_files(&super::workspace(), &mut files);
    assert!(!files.is_empty());
    for path in files {
        let source = Source::read(&path).unwrap();
        let mut theirs: Theirs = serde_yaml::from_slice(&source.bytes).unwrap();
        theirs.apply_merge().unwrap();
        let ours = load(&source, &mut Report::default()).unwrap();
        assert!(ours.first().map_or(theirs.is_null(), |ours| agree(ours, &theirs)), "{}", path.display());
    }
}

//! The manual and the schema say what the code does.

use std::collections::BTreeSet;

use super::{check_with_whole_standard, read};
use crate::check::formula::call::functions;
use crate::diagnostic::Code;
use crate::limits;
use crate::model::rule::{BUILTINS, Syntax};
use crate::parse::keys;

#[test]
fn the_list_of_codes_is_complete() {
    let page = read("docs/errors.md");
    let listed = page
        .lines()
        .filter_map(|row| row.split(' ').nth(1))
        .filter(|word| word.get(1..).is_some_and(|number| number.parse::<u32>().is_ok()));
    let listed: Vec<_> = listed.filter(|word| word.starts_with(['E', 'W'])).collect();
    assert_eq!(listed, Code::ALL.iter().map(|code| code.id()).collect::<Vec<_>>());
}

#[test]
fn the_schema_has_exactly_the_known_keys() {
    let schema: serde_json::Value = serde_json::from_str(&read("docs/definitions.schema.json")).unwrap();
    for (name, known) in [
        ("op", keys::OP),
        ("backward_op", keys::BACKWARD),
        ("reduce", keys::REDUCE),
        ("requirement", keys::REQUIRE),
        ("func", keys::FUNCTION),
    ] {
        let properties = schema["definitions"][name]["properties"].as_object().unwrap();
        assert_eq!(properties.keys().map(String::as_str).collect::<BTreeSet<_>>(), known.iter().copied().collect());
    }
}

#[test]
fn the_manual_names_every_key_and_function() {
    let page = read("docs/definitions.md");
    let builtins =
        BUILTINS.iter().filter(|builtin| !matches!(builtin.syntax, Syntax::Operator(_))).map(|builtin| builtin.name);
    let is_operator = |name: &str| {
        crate::ir::Primitive::ALL.iter().any(|each| each.info().name == name && each.info().operator.is_some())
    };
    let names = keys::OP
        .iter()
        .chain(keys::BACKWARD)
        .copied()
        .chain(builtins)
        .chain(functions().filter(|name| !is_operator(name)));
    assert_eq!(names.filter(|name| !page.contains(&format!("`{name}`"))).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_manual_states_the_limits() {
    let page = read("docs/definitions.md");
    let stated = page
        .split_once("### Limits")
        .unwrap()
        .1
        .lines()
        .filter_map(|row| row.split('|').nth(2)?.split(' ').nth(1)?.parse().ok());
    let (files, aliases) = (limits::FILE_BYTES >> 20, limits::ALIAS_BYTES >> 20);
    assert_eq!(
        stated.collect::<Vec<usize>>(),
        [
            files,
            aliases,
            limits::YAML_DEPTH,
            limits::NESTING,
            limits::EXPRESSION_DEPTH,
            limits::REDUCTIONS,
            limits::AXES,
            limits::INLINED_VALUES,
            limits::LIST_ITEMS
        ]
    );
}

#[test]
fn the_manuals_examples_are_valid() {
    for block in ["README.md", "docs/definitions.md", "docs/axes.md"].map(read).concat().split("```yaml\n").skip(1) {
        assert_eq!(check_with_whole_standard(block.split_once("```").unwrap().0).to_string(), "");
    }
}

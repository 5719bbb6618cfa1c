//! Definitions and kernels, as rustc sees them through the macros.

mod awkward;

/// After a deliberate change of wording, run this with `TRYBUILD=overwrite`.
#[test]
fn each_mistake_has_exactly_its_message() {
    trybuild::TestCases::new().compile_fail("tests/definitions/rejected/*.rs");
}

//! The code that a few ops generate. It may change: these files put each change before a reviewer.

use expect_test::expect_file;

use crate::{Checked, Definitions, Source, Standard};

#[test]
fn generated_code_is_as_recorded() {
    let definitions = Definitions::new()
        .ops(Source::new("ops.yaml", include_str!("golden/ops.yaml")))
        .backward(Source::new("backward.yaml", include_str!("golden/backward.yaml")));
    let (checked, diagnostics) = Checked::new(&definitions, &Standard::parse(super::STANDARD));
    assert_eq!(diagnostics.to_string(), "");
    let checked = checked.unwrap();
    for op in checked.names() {
        expect_file![format!("golden/{op}.rs")].assert_eq(&checked.expand(op).unwrap());
        let cuda = checked.expand_cuda(op).unwrap();
        if cuda.contains("DEVICE") {
            expect_file![format!("golden/{op}.cu")].assert_eq(&cuda);
        }
    }
}

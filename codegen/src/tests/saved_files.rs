//! Files as people save them give the same model as clean ones.

use super::accepted::SAMPLE;
use super::rejected::messages;
use super::{check, library};
use crate::model::Library;
use crate::{Definitions, Source, Standard};

/// All that a library says, but for positions, and for the graphs' hash tables, whose order varies.
fn meaning(mut library: Library) -> Vec<String> {
    use crate::model::{Backward, Body};
    let describe = |op: &mut crate::model::Op| {
        op.position.line = 0;
        if let Backward::Written(gradient) = &mut op.backward {
            gradient.position.line = 0;
        }
        let mut nodes = Vec::new();
        if let Body::Formula(formula) = &mut op.body {
            let graph = std::mem::take(&mut formula.graph);
            nodes = graph.reachable(formula.outputs.clone()).into_iter().map(|id| graph[id].clone()).collect();
        }
        format!("{op:?} {nodes:?}")
    };
    library.ops.iter_mut().map(describe).collect()
}

#[test]
fn encodings_line_ends_and_layout_do_not_matter() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let text = SAMPLE.replace("Gated ReLU.", "Gated ReLU, σ, 门控, 🚪.");
    let (marked, crlf) = (format!("\u{FEFF}{text}"), text.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 15] = [
        marked.clone().into(),
        crlf.clone().into(),
        text.replace('\n', "\r").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&crlf, u16::to_le_bytes),
        format!("%YAML 1.2\n---\n{text}...\n").into(),
        text.replace("\n- op:", "\n---\n- op:").into(),
        text.replace("\n- op:", "\n\u{FEFF}- op:").into(),
        text.replace("\n- ", "\n# An entry.\n- ").replace("auto", "auto   # derived").into(),
        text.replace("args:", "args :").replace("op:", "op   :").into(),
        text.lines().map(|line| format!("    {line}\n")).collect::<String>().into(),
        text.replace("\n  ", "\n    ").replace("\n- ", "\n-   ").replacen("- op", "-   op", 1).into(),
        text.replace(", Tensor", ",\n      Tensor").replace("args: (", "args:\n    (").into(),
        text.trim_end().into(),
    ];
    let clean = meaning(library(text));
    for (index, variant) in variants.into_iter().enumerate() {
        assert_eq!(meaning(library(variant)), clean, "variant {index}");
    }
}

#[test]
fn spellings_mean_the_same() {
    let ours = "
- op: f
  args: (Tensor x, Tensor? y, Tensor? n, int k, int[] dims = {}, float a = 1.0, float b = -2.0, DataType t = f32)
  mixed: y, n
  infer_meta: f_meta
  kernel: f
  backward: none";
    let paddle = "
- op : f
  args : (Tensor x, Tensor y, Tensor n, int64_t k, IntArray dims={},
          double a=1.0f, Scalar b=-2, DataType t=DataType::FLOAT32)
  output : Tensor
  optional : y, n
  mixed : [y, n]
  infer_meta :
    func : f_meta
  kernel : {func: f}
  backward : 'none'";
    assert_eq!(meaning(library(paddle)), meaning(library(ours)));
}

#[test]
fn anchors_and_merge_keys_are_written_out() {
    let shared = "
- &base {op: f, args: &args (Tensor x), formula: exp(x), backward: auto}
- <<: *base
  op: g
  formula: sin(x)
- {op: h, <<: [{args: *args, backward: none}, *base]}";
    let plain = "
- {op: f, args: (Tensor x), formula: exp(x), backward: auto}
- {op: g, args: (Tensor x), formula: sin(x), backward: auto}
- {op: h, args: (Tensor x), formula: exp(x), backward: none}";
    assert_eq!(meaning(library(shared)), meaning(library(plain)));
}

#[test]
fn an_empty_file_has_no_ops() {
    for text in ["", "\n", "\u{FEFF}", "# nothing yet\n", "---\n", "[]", "---\n...\n"] {
        assert!(library(text).ops.is_empty(), "{text:?}");
    }
}

#[test]
fn several_files_are_one_library() {
    let files = Definitions::new()
        .ops(Source::new("a.yaml", "- {op: f, args: (Tensor x), invoke: g(x)}"))
        .ops(Source::new("b.yaml", "- {op: g, args: (Tensor x), formula: -x, backward: g_grad}"))
        .backward(Source::new("c.yaml", "- {backward_op: g_grad, forward: g, formula: -out_grad}"));
    let (library, diagnostics) = crate::compile::front_end(&files, &Standard::none());
    assert_eq!(library.map(|library| library.ops.len()), Some(2), "{diagnostics}");

    let again = files.ops(Source::new("d.yaml", "- {op: f, args: (Tensor x), invoke: x}"));
    let text = crate::compile::front_end(&again, &Standard::none()).1.to_string();
    assert!(text.contains("--> d.yaml:1:8") && text.contains("::: a.yaml:1:8"), "{text}");
}

#[test]
fn other_encodings_are_named() {
    let (_, diagnostics) = check(b"- op: f\n  doc: caf\xE9\n".to_vec());
    assert!(
        diagnostics.to_string().starts_with("error[E001]: the file is not valid UTF-8\n --> ops.yaml:2:11"),
        "{diagnostics}"
    );
    let utf32 = check(b"\xFF\xFE\0\0-\0\0\0".to_vec()).1.to_string();
    assert!(utf32.starts_with("error[E001]") && utf32.contains("in UTF-8 or UTF-16"), "{utf32}");
}

#[test]
fn a_control_character_is_an_error_wherever_it_stands() {
    let text = "# a?\n- op: f?\n  doc: 'b?'\n?  args: (Tensor x)\n  invoke: |\n    x?\n?- {op: g, args: (Tensor x), invoke: x}\n";
    for (control, (at, _)) in
        ['\0', '\u{7}', '\u{1B}'].into_iter().flat_map(|c| text.match_indices('?').map(move |at| (c, at)))
    {
        let damaged = format!("{}{control}{}", &text[..at], &text[at..]).replace('?', "");
        let line = damaged[..damaged.find(control).unwrap()].split('\n').count();
        assert!(
            matches!(&messages(damaged.clone())[..], [(code, at, _)] if code == "E001" && *at == line),
            "{damaged:?}: {}",
            check(damaged.clone()).1
        );
    }
}

#[test]
fn nulls_and_merge_keys_are_yamls() {
    let doc =
        |value: &str| library(format!("- {{op: f, args: (Tensor x), invoke: x, doc: {value}}}")).ops.remove(0).doc;
    assert_eq!(["null", "Null", "NULL", "~"].map(doc), [""; 4]);
    assert_eq!(["!!str null", "'NULL'", "nuLL"].map(doc), ["null", "NULL", "nuLL"]);
    let quoted = messages("- &f {op: f, args: (Tensor x), invoke: x}\n- {op: g, \"<<\": *f}");
    assert!(matches!(&quoted[..], [(code, 2, _)] if code == "E101"), "{quoted:?}");
}

#[test]
fn one_file_may_hold_both_kinds_of_entry() {
    let text =
        "- {op: f, args: (Tensor x), formula: -x, backward: g}\n- {backward_op: g, forward: f, formula: -out_grad}";
    let alone = Definitions::new().ops(Source::new("ops.yaml", text));
    assert_eq!(crate::compile::front_end(&alone, &Standard::none()).1.to_string(), "");
    let split = alone.backward(Source::new("backward.yaml", ""));
    assert!(crate::compile::front_end(&split, &Standard::none()).1.to_string().starts_with("error[E102]"));
}

#[test]
fn the_token_is_underlined_in_every_style_of_scalar() {
    for formula in [
        "x +\n    oops",
        "'x /* it''s é */ +\n\n    oops'",
        "\"x\\t/* \\u00e9\\x41\\\\ */ \\\n    +\\n oops\"",
        "|\n    x +\n      oops",
        "|2-  # oops?\n     x +\n    oops",
        ">\n\n    x\n    + oops\n",
    ] {
        let text = format!("- op: f\n  args: (Tensor x)\n  backward: auto\n  formula: {formula}\n");
        let line = text.trim_end().lines().count();
        for text in [text.replace('\n', "\r\n"), text] {
            assert_eq!(messages(text.clone()), [("E301".to_owned(), line, "oops".to_owned())], "{}", check(text).1);
        }
    }
}

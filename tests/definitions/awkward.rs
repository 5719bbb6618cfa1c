//! Valid definitions that could trip the generated code: keywords, names that it uses itself, and text with marks.

#![deny(warnings)]

use opforge::{Result, Tensor};

opforge::define_ops!(
    r#"
- op: type
  doc: "Quotes \" ', */ /* {braces} {}, \\, [no link], <T>, σ, \r, \u202E\n\n```\nnot rust\n```\n\n    nor this"
  args: (Tensor where, Tensor? ref, float fn = 2.0, str mod = "in", bool default = false)
  choices: {mod: [in, half-way]}
  require:
    - that: fn >= 0
      else: 'needs "{fn}" */ \ to be positive'
  formula: |
    // A comment with ``` and */ in it.
    let loop = where * fn + ref.unwrap_or(0);
    if mod == "in" && !default { loop } else { -loop }
  backward: auto
  method: true

- op: f64
  args: (Tensor i, Tensor tile, Tensor T, float options, float result0 = 1.0)
  formula: i + tile * T + options * result0
  backward: auto

- op: standard
  args: (Tensor context, Tensor frame, int OP = 1)
  invoke: let glue = type(context, fn = OP); let self = f64(glue, frame, frame, 0); self
"#
);

#[test]
fn keywords_and_generated_names_work_as_names() -> Result<()> {
    let x = Tensor::from_slice(&[3.0_f32], [1])?;
    assert_eq!(r#type(&x)?.to_vec::<f32>()?, [6.0]);
    assert_eq!(x.type_with(TypeOptions::new().r#ref(&x).r#mod(TypeMod::HalfWay))?.to_vec::<f32>()?, [-9.0]);
    assert_eq!(f64(&x, &x, &x, 1.0)?.to_vec::<f32>()?, [13.0]);
    assert_eq!(standard(&x, &x)?.to_vec::<f32>()?, [12.0]);
    Ok(())
}

#[test]
fn choices_and_options_read_as_in_the_yaml() -> Result<()> {
    assert_eq!((TypeMod::HalfWay.to_string().as_str(), "in".parse::<TypeMod>()?), ("half-way", TypeMod::In));
    let error = "out".parse::<TypeMod>().unwrap_err();
    assert_eq!(error.to_string(), r#"mod must be one of ["in", "half-way"], not "out""#);
    assert!(format!("{:?}", TypeOptions::new().default(true)).contains("default: true"));
    Ok(())
}

#[test]
fn a_message_stays_text() -> Result<()> {
    let error = type_with(Tensor::from_slice(&[3.0_f32], [1])?, TypeOptions::new().r#fn(-1.0)).unwrap_err();
    assert!(error.to_string().contains(r#"needs "{fn}" */ \ to be positive"#), "{error}");
    Ok(())
}

//! Paddle's arguments and outputs, and how we spell them.

use std::fmt;

/// An argument or an output.
#[derive(Clone)]
pub struct Param {
    pub name: String,
    /// In our spelling, or [`PLACE`].
    pub ty: &'static str,
    pub default: Option<String>,
    pub optional: bool,
    pub differentiable: bool,
    pub intermediate: bool,
}

/// The device of a result, which we take from the arguments or the scope.
pub const PLACE: &str = "Place";

impl Param {
    fn new(ty: &'static str, name: &str) -> Result<Self, String> {
        if !is_name(name) {
            return Err(format!("`{}` is not a name", name.escape_debug()));
        }
        Ok(Self {
            name: name.to_owned(),
            ty,
            default: None,
            optional: false,
            differentiable: false,
            intermediate: false,
        })
    }

    pub fn is_tensor(&self) -> bool {
        self.ty.starts_with("Tensor")
    }

    pub fn as_output(&self) -> String {
        format!("{}{}({})", self.ty, if self.optional { "?" } else { "" }, self.name)
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {}", self.ty, if self.optional { "?" } else { "" }, self.name)?;
        self.default.iter().filter(|_| !self.optional).try_for_each(|default| write!(f, " = {default}"))
    }
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The parts between the commas that are outside all brackets and quotes.
pub fn items(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_separator = |character| {
        match character {
            '"' => is_quoted = !is_quoted,
            '(' | '[' | '{' if !is_quoted => depth += 1,
            ')' | ']' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && !is_quoted
    };
    text.split(is_separator).map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// `name(inside)`, where the name may be empty.
pub fn call(text: &str) -> Result<(&str, &str), String> {
    let parts = text.trim().strip_suffix(')').and_then(|rest| rest.split_once('('));
    parts
        .map(|(name, inside)| (name.trim(), inside))
        .ok_or_else(|| format!("expected brackets in `{}`", text.escape_debug()))
}

/// `(Tensor x, int axis = -1)`. A default that we cannot spell is dropped, and named in `lost`.
pub fn args(text: &str, lost: &mut Vec<String>) -> Result<Vec<Param>, String> {
    let arg = |item: &str| {
        let (declaration, default) =
            item.split_once('=').map_or((item, None), |(left, right)| (left, Some(right.trim())));
        let (ty, name) = declaration.trim().rsplit_once([' ', '\t']).ok_or_else(|| format!("`{item}` has no type"))?;
        let mut param = Param::new(our_type(&ty.replace(' ', ""), name)?, name)?;
        match default {
            Some("DataType::UNDEFINED") => param.optional = true,
            Some(default) if param.ty != PLACE => {
                param.default = our_default(param.ty, default);
                lost.extend(param.default.is_none().then(|| format!("the default `{default}` of `{name}`")));
            }
            _ => {}
        }
        Ok(param)
    };
    items(call(text)?.1).into_iter().map(arg).collect()
}

/// `Tensor(out), Tensor[](parts){num}`
pub fn outputs(text: &str) -> Result<Vec<Param>, String> {
    let output = |item: &str| {
        let declaration = item.split('{').next().unwrap_or_default().trim();
        let (ty, name) = if declaration.contains('(') { call(declaration)? } else { (declaration, "out") };
        match ty {
            "Tensor" => Param::new("Tensor", name.trim()),
            "Tensor[]" => Param::new("Tensor[]", name.trim()),
            _ => Err(format!("the output `{}` is not a tensor", item.escape_debug())),
        }
    };
    items(text).into_iter().map(output).collect()
}

/// `(x -> out), (mean -> mean_out)`
pub fn pairs(text: &str) -> Result<Vec<(&str, &str)>, String> {
    let pair = |item| {
        let (input, output) = call(item)?.1.split_once("->").ok_or_else(|| format!("expected `->` in `{item}`"))?;
        Ok((input.trim(), output.trim()))
    };
    items(text).into_iter().map(pair).collect()
}

fn our_type(ty: &str, name: &str) -> Result<&'static str, String> {
    Ok(match ty {
        "Tensor" => "Tensor",
        "Tensor[]" => "Tensor[]",
        // Paddle leaves the type of a bare `Scalar` to the call.
        "Scalar" if name == "axis" || name.starts_with("num_") => "int",
        "int" | "int64_t" | "Scalar(int)" | "Scalar(int64_t)" => "int",
        "int[]" | "int64_t[]" | "IntArray" => "int[]",
        "float" | "double" | "Scalar" | "Scalar(float)" | "Scalar(double)" => "float",
        "float[]" | "double[]" | "Scalar[]" => "float[]",
        "bool" | "Scalar(bool)" => "bool",
        "str" => "str",
        "DataType" => "DataType",
        "Place" => PLACE,
        _ => return Err(format!("we have no type like `{}`, which `{name}` has", ty.escape_debug())),
    })
}

fn our_default(ty: &str, text: &str) -> Option<String> {
    let int = |text: &str| if text == "INT64_MAX" { Some(i64::MAX) } else { text.trim_end_matches('L').parse().ok() };
    let float = |text: &str| text.trim().trim_end_matches('f').parse::<f64>().ok().filter(|value| value.is_finite());
    match ty {
        "int" => int(text).map(|value| value.to_string()),
        "float" => {
            let (dividend, divisor) = text.split_once('/').unwrap_or((text, "1"));
            Some(format!("{:?}", float(dividend)? / float(divisor)?))
        }
        "int[]" | "float[]" => {
            let list = items(text.strip_prefix('{')?.strip_suffix('}')?).into_iter();
            let list: Option<Vec<_>> = list.map(|item| our_default(ty.trim_end_matches("[]"), item)).collect();
            Some(format!("{{{}}}", list?.join(", ")))
        }
        "bool" => Some(text.to_lowercase()).filter(|text| text == "true" || text == "false"),
        "str" => Some(format!("\"{}\"", text.trim_matches(['"', '\'']))),
        "DataType" => {
            Some(opforge_codegen::model::DType::from_name(text.strip_prefix("DataType::")?)?.name().to_owned())
        }
        _ => None,
    }
}

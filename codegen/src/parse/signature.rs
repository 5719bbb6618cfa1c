//! The grammar of `args`, `output` and a restated `forward`, in our spelling and in Paddle's.

use super::tokens::{Token, Tokens};
use crate::diagnostic::{Code, Report};
use crate::limits;
use crate::load::Text;
use crate::model::{Arg, DType, Literal, Output, OutputDType, Type};
use crate::source::{Name, Span};

#[derive(Clone, Debug)]
pub struct Param {
    pub name: Name,
    pub ty: Type,
    pub optional: bool,
    pub default: Option<Literal>,
    pub span: Span,
}

impl Param {
    /// As an argument of which no other key has said anything yet.
    pub fn into_arg(self) -> Arg {
        let Self { name, ty, optional, default, .. } = self;
        let (role, placement) = Default::default();
        let (choices, pattern) = Default::default();
        Arg { name: name.text, ty, optional, default, choices, role, placement, pattern, differentiable: false }
    }

    /// As such an output.
    pub fn into_output(self) -> Output {
        Output {
            name: self.name.text,
            list: self.ty == Type::Tensors,
            optional: self.optional,
            detached: false,
            replaces: None,
            intermediate: false,
            dtype: OutputDType::Shared,
            pattern: None,
        }
    }
}

/// `name`, `name(args)` or `name(args) -> outputs`.
#[derive(Debug)]
pub struct Header {
    pub name: Name,
    pub args: Option<Vec<Param>>,
    pub outputs: Option<Vec<Param>>,
}

pub fn args(text: &Text, report: &Report) -> Option<Vec<Param>> {
    whole(text, report, arg_list)
}

pub fn outputs(text: &Text, report: &Report) -> Option<Vec<Param>> {
    whole(text, report, output_list)
}

pub fn header(text: &Text, report: &Report) -> Option<Header> {
    whole(text, report, |tokens| {
        let name = tokens.name("the name of an op")?;
        let args = if tokens.at("(") { Some(arg_list(tokens)?) } else { None };
        let outputs = if tokens.eat("->") { Some(output_list(tokens)?) } else { None };
        Some(Header { name, args, outputs })
    })
}

fn whole<T>(text: &Text, report: &Report, parse: impl FnOnce(&mut Tokens) -> Option<T>) -> Option<T> {
    report.unless_errors(|| {
        let mut tokens = Tokens::new(text, report)?;
        let parsed = parse(&mut tokens)?;
        tokens.finish().map(|()| parsed)
    })
}

fn arg_list(tokens: &mut Tokens) -> Option<Vec<Param>> {
    let opening = tokens.span();
    if !tokens.eat("(") {
        return tokens.expected("`(`").help("write the arguments as `(Tensor x, float alpha = 1.0)`").fail();
    }
    let params = params(tokens, |tokens| {
        let start = tokens.span();
        let (ty, optional) = (ty(tokens)?, tokens.eat("?"));
        let name = tokens.name("the argument's name")?;
        let default = if tokens.eat("=") { default(tokens, ty, optional, start.to(name.span))? } else { None };
        Some(Param { name, ty: ty.unwrap_or(Type::Tensor), optional, default, span: tokens.since(start) })
    })?;
    tokens.close(")", opening).map(|()| params)
}

fn output_list(tokens: &mut Tokens) -> Option<Vec<Param>> {
    if tokens.at_end() || tokens.at(")") {
        return tokens.expected("an output such as `Tensor(out)`").fail();
    }
    params(tokens, |tokens| {
        let start = tokens.span();
        let (ty, optional) = (ty(tokens)?.unwrap_or(Type::Tensor), tokens.eat("?"));
        let mut name = Name { text: "out".to_owned(), span: tokens.since(start) };
        if !ty.is_tensor() {
            tokens
                .report
                .add(Code::UnknownType, name.span, "an output is a `Tensor` or a `Tensor[]`")
                .help("return a 0-d tensor");
        }
        let opening = tokens.span();
        if tokens.eat("(") {
            name = tokens.name("the output's name")?;
            tokens.close(")", opening)?;
        } else if let Token::Word(word) = tokens.peek() {
            return tokens.expected("`(`").help(format_args!("write `Tensor({word})`")).fail();
        }
        // Paddle states the length of a list here; the shape rule decides it.
        let opening = tokens.span();
        if ty == Type::Tensors && tokens.eat("{") {
            while !tokens.at("}") && tokens.advance() != Token::End {}
            tokens.close("}", opening)?;
        }
        Some(Param { name, ty, optional, default: None, span: tokens.since(start) })
    })
}

fn params(tokens: &mut Tokens, param: impl Fn(&mut Tokens) -> Option<Param>) -> Option<Vec<Param>> {
    let mut params = Vec::new();
    while !tokens.at(")") && !tokens.at_end() {
        if params.len() == limits::LIST_ITEMS {
            let message = format!("more than {} arguments or outputs", limits::LIST_ITEMS);
            return tokens
                .report
                .add(Code::Limit, tokens.span(), message)
                .help("use a `Tensor[]` or an `int[]`")
                .fail();
        }
        params.push(param(tokens)?);
        if !tokens.eat(",") {
            break;
        }
    }
    Some(params)
}

/// The inner `None` is an unknown type, after which parsing can go on.
fn ty(tokens: &mut Tokens) -> Option<Option<Type>> {
    let mut name = tokens.name("a type")?;
    if tokens.at(":") {
        let help = format!("the type comes first, as in `Tensor {name}`");
        return tokens.expected("the argument's name").help(help).fail();
    }
    let opening = tokens.span();
    if name.text == "Scalar" && tokens.eat("(") {
        name = tokens.name("a type")?;
        tokens.close(")", opening)?;
    }
    if tokens.eat("[") {
        tokens.expect("]")?;
        name = Name { text: format!("{name}[]"), span: tokens.since(name.span) };
    }
    Some(Some(match name.text.as_str() {
        "int64_t" => Type::Int,
        "int64_t[]" | "IntArray" => Type::Ints,
        "double" | "Scalar" => Type::Float,
        text if let Some(ty) = Type::ALL.into_iter().find(|ty| ty.name() == text) => ty,
        text => {
            let draft = tokens.report.add(Code::UnknownType, name.span, format_args!("unknown type `{name}`"));
            if tokens.at(",") || tokens.at(")") {
                return draft.help(format_args!("an argument is a type and a name, as in `Tensor {name}`")).fail();
            }
            let near = match text {
                "f32" | "f64" => "float",
                "i32" | "i64" | "usize" | "long" => "int",
                "String" | "string" => "str",
                _ => text,
            };
            draft.suggest(near, Type::ALL.map(Type::name));
            return Some(None);
        }
    }))
}

/// The inner `None` is no usable default, after which parsing can go on.
fn default(tokens: &mut Tokens, ty: Option<Type>, optional: bool, declaration: Span) -> Option<Option<Literal>> {
    let start = tokens.span();
    let literal = literal(tokens)?;
    let (span, Some(ty)) = (tokens.since(start), ty) else { return Some(None) };
    let example = match (ty, literal) {
        (_, None) if optional => return Some(None),
        _ if optional => "an optional argument is absent by default: remove the `?` or the default".to_owned(),
        (Type::Float, Some(Literal::Int(value))) => return Some(Some(Literal::Float(value as f64))),
        (Type::Ints, Some(Literal::Int(value))) => return Some(Some(Literal::Ints(vec![value]))),
        (Type::Floats, Some(Literal::Ints(values))) => {
            return Some(Some(Literal::Floats(values.into_iter().map(|value| value as f64).collect())));
        }
        (_, Some(literal)) if literal.ty() == ty => return Some(Some(literal)),
        (Type::Tensor | Type::Tensors, _) | (_, None) => format!("for an optional argument, write `{}?`", ty.name()),
        (Type::Int, _) => "write a whole number, or make the argument a `float`".to_owned(),
        (Type::Ints, _) => "write a list of whole numbers, such as `{1, 1}` or `{}`".to_owned(),
        (Type::Floats, _) => "write a list such as `{0.5, 2}` or `{}`".to_owned(),
        (Type::Float, _) => "write a number such as `1e-5`".to_owned(),
        (Type::Bool, _) => "write `true` or `false`".to_owned(),
        (Type::Str, _) => "write one of the choices in quotes".to_owned(),
        (Type::DType, _) => "write a dtype such as `f32`".to_owned(),
    };
    let message = format!("this default does not suit `{}{}`", ty.name(), if optional { "?" } else { "" });
    tokens.report.add(Code::BadDefault, span, message).also(declaration, "declared here").help(example);
    Some(None)
}

/// The inner `None` is the word `None`.
fn literal(tokens: &mut Tokens) -> Option<Option<Literal>> {
    let start = tokens.span();
    if let Some((_, close)) = [("{", "}"), ("[", "]")].into_iter().find(|(open, _)| tokens.eat(open)) {
        let (mut ints, mut floats) = (Vec::new(), Vec::new());
        while !tokens.at(close) {
            let start = tokens.span();
            match scalar(tokens)? {
                Some(Literal::Int(item)) => {
                    ints.push(item);
                    floats.push(item as f64);
                }
                Some(Literal::Float(item)) => floats.push(item),
                _ => {
                    return tokens
                        .report
                        .add(Code::BadDefault, tokens.since(start), "a list holds only numbers")
                        .fail();
                }
            }
            if !tokens.eat(",") {
                break;
            }
        }
        let list = if ints.len() == floats.len() { Literal::Ints(ints) } else { Literal::Floats(floats) };
        return tokens.close(close, start).map(|()| Some(list));
    }
    scalar(tokens)
}

fn scalar(tokens: &mut Tokens) -> Option<Option<Literal>> {
    let start = tokens.span();
    let sign: i8 = if tokens.eat("-") { -1 } else { 1 };
    if tokens.eat("DataType") {
        tokens.expect("::")?;
    }
    if matches!(tokens.peek(), Token::Symbol(_) | Token::End) {
        return tokens.expected("a default value").fail();
    }
    let literal = match (tokens.advance(), sign) {
        (Token::Int(value), _) => i64::try_from(value * i128::from(sign)).ok().map(Literal::Int),
        (Token::Float(value), _) => Some(Literal::Float(value * f64::from(sign))),
        (Token::Word("INFINITY" | "inf"), _) => Some(Literal::Float(f64::INFINITY * f64::from(sign))),
        (Token::Word("NAN" | "NaN"), _) => Some(Literal::Float(f64::NAN)),
        (Token::Str(value), 1) => Some(Literal::Str(value)),
        (Token::Word("true" | "True"), 1) => Some(Literal::Bool(true)),
        (Token::Word("false" | "False"), 1) => Some(Literal::Bool(false)),
        (Token::Word("None"), 1) => return Some(None),
        (Token::Word(word), 1) => DType::from_name(word).map(Literal::DType),
        _ => None,
    };
    let help = "a default is a 64-bit number, a list of them, `true`, `false`, a quoted string or a dtype";
    literal
        .map(Some)
        .or_else(|| tokens.report.add(Code::BadDefault, tokens.since(start), "invalid default").help(help).fail())
}

//! The expression grammar: a small part of Rust's, with named arguments.

use super::ast::{Body, Call, Expr, ExprKind, Let, Match, Subscript};
use super::tokens::{Token, Tokens};
use crate::diagnostic::{Code, Report};
use crate::limits;
use crate::load::Text;
use crate::model::{DType, REST};
use crate::source::{Name, Span};

/// Parses `let`s and an optional last expression.
pub fn body(text: &Text, report: &Report) -> Option<Body> {
    let mut parser = Parser { tokens: Tokens::new(text, report)?, nesting: 0 };
    let lets = parser.lets()?;
    let tail = if parser.tokens.at_end() && !lets.is_empty() { None } else { Some(parser.expr()?) };
    parser.end_of_block()?;
    parser.tokens.finish()?;
    Some(Body { lets, tail, is_map: false, text: text.value.trim().to_owned() })
}

/// Parses a body that has a value.
pub fn expression(text: &Text, report: &Report) -> Option<Expr> {
    let mut parser = Parser { tokens: Tokens::new(text, report)?, nesting: 0 };
    let expr = parser.block_contents()?;
    parser.tokens.finish().map(|()| expr)
}

const COMPARISON: u8 = 3;

/// How tightly an infix operator binds.
pub fn precedence(symbol: &str) -> Option<u8> {
    match symbol {
        "||" => Some(1),
        "&&" => Some(2),
        "==" | "!=" | "<" | "<=" | ">" | ">=" => Some(COMPARISON),
        "+" | "-" => Some(4),
        "*" | "/" | "%" => Some(5),
        _ => None,
    }
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    nesting: usize,
}

impl Parser<'_> {
    fn node(&self, kind: ExprKind, start: Span) -> Option<Expr> {
        let expr = Expr::new(kind, self.tokens.since(start));
        if expr.depth > limits::EXPRESSION_DEPTH { self.too_deep(limits::EXPRESSION_DEPTH) } else { Some(expr) }
    }

    fn too_deep<T>(&self, limit: usize) -> Option<T> {
        let message = format!("this expression is more than {limit} levels deep");
        self.tokens.report.add(Code::Limit, self.tokens.span(), message).help("name parts of it with `let`").fail()
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.nesting > limits::NESTING {
            return self.too_deep(limits::NESTING);
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn lets(&mut self) -> Option<Vec<Let>> {
        let mut lets = Vec::new();
        while self.tokens.at("let") && matches!(self.tokens.peek_at(1), Token::Word(_) | Token::Symbol("(")) {
            self.tokens.advance();
            let start = self.tokens.span();
            let parts =
                if self.tokens.eat("(") { self.separated(")", start, |p| p.tokens.name("a name"))? } else { vec![] };
            let name = if parts.is_empty() {
                self.tokens.name("a name")?
            } else {
                Name { text: "__tuple".to_owned(), span: self.tokens.since(start) }
            };
            self.tokens.expect("=")?;
            let value = self.expr()?;
            if !self.tokens.eat(";") && !self.tokens.at_end() {
                let end = self.tokens.since(start);
                return self.tokens.expected("`;`").also(end, "this `let` needs a `;` at its end").fail();
            }
            if let ExprKind::List(items) = &value.kind
                && !parts.is_empty()
                && items.len() == parts.len()
            {
                lets.extend(item_by_item(parts, items));
                continue;
            }
            lets.push(Let { name: name.clone(), value });
            for (index, part) in parts.into_iter().enumerate() {
                let leaves = [ExprKind::Name(name.text.clone()), ExprKind::Int(index as i128)];
                let item = ExprKind::Index(Box::new(leaves.map(|kind| Expr::new(kind, part.span))));
                lets.push(Let { value: Expr::new(item, part.span), name: part });
            }
        }
        Some(lets)
    }

    fn block_contents(&mut self) -> Option<Expr> {
        let start = self.tokens.span();
        let lets = self.lets()?;
        let value = self.expr()?;
        self.end_of_block()?;
        if lets.is_empty() { Some(value) } else { self.node(ExprKind::Block(lets, Box::new(value)), start) }
    }

    fn end_of_block(&self) -> Option<()> {
        let help = match self.tokens.peek() {
            Token::Symbol(";") => "remove the `;`: the last expression is the value",
            Token::Symbol("=") => "bind a name with `let name = value;`, and compare with `==`",
            Token::Symbol("?") | Token::Word("if") => "write a choice as `if condition { a } else { b }`",
            Token::Symbol("&") | Token::Word("and") => "write `&&`",
            Token::Symbol("|") | Token::Word("or") => "write `||`",
            Token::Word("as") if matches!(self.tokens.peek_at(1), Token::Word(ty) if ty.starts_with(['i', 'u'])) => {
                "drop a fraction with `trunc(x)` or `floor(x)`; a rule converts a tensor with `cast(x, i64)`"
            }
            Token::Word("as") => "remove the cast: an int converts by itself, and a tensor with `cast(x, dtype)`",
            _ => return Some(()),
        };
        self.tokens.expected("an operator").help(help).fail()
    }

    fn block(&mut self) -> Option<Expr> {
        let opening = self.tokens.span();
        self.end_of_block()?;
        self.tokens.expect("{")?;
        let value = self.block_contents()?;
        self.tokens.close("}", opening).map(|()| value)
    }

    fn expr(&mut self) -> Option<Expr> {
        self.nested(|parser| parser.binary(1))
    }

    fn binary(&mut self, weakest: u8) -> Option<Expr> {
        let start = self.tokens.span();
        let mut left = self.unary()?;
        let mut compared = false;
        while let Token::Symbol(symbol) = *self.tokens.peek() {
            let (span, report) = (self.tokens.span(), self.tokens.report);
            if matches!(symbol, "**" | "^") {
                let message = format!("`{symbol}` is not a power");
                return report.add(Code::Power, span, message).help("write `pow(x, y)`, or `square(x)`").fail();
            }
            let Some(strength) = precedence(symbol).filter(|&strength| strength >= weakest) else { break };
            if std::mem::replace(&mut compared, strength == COMPARISON) && compared {
                return report
                    .add(Code::Syntax, span, "comparisons cannot be chained")
                    .help("write `a < b && b < c`")
                    .fail();
            }
            self.tokens.advance();
            let right = self.binary(strength + 1)?;
            left = self.node(ExprKind::Operator(Name { text: symbol.to_owned(), span }, vec![left, right]), start)?;
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expr> {
        let start = self.tokens.span();
        let Token::Symbol(symbol @ ("-" | "!")) = *self.tokens.peek() else { return self.postfix() };
        self.tokens.advance();
        let operand = self.nested(Self::unary)?;
        let kind = match (symbol, &operand.kind) {
            ("-", ExprKind::Int(value)) => ExprKind::Int(-value),
            ("-", ExprKind::Float(value)) => ExprKind::Float(-value),
            _ => ExprKind::Operator(Name { text: symbol.to_owned(), span: start }, vec![operand]),
        };
        self.node(kind, start)
    }

    fn postfix(&mut self) -> Option<Expr> {
        let start = self.tokens.span();
        let mut base = self.primary()?;
        loop {
            let opening = self.tokens.span();
            let kind = if self.tokens.eat("[") {
                self.index(base, opening)?
            } else if !self.tokens.eat(".") {
                return Some(base);
            } else if let Token::Int(_) = self.tokens.peek() {
                ExprKind::Index(Box::new([base, self.primary()?]))
            } else {
                let name = self.tokens.name("a field or method")?;
                if self.tokens.at("(") { self.call(name, Some(base))? } else { ExprKind::Field(Box::new(base), name) }
            };
            base = self.node(kind, start)?;
        }
    }

    fn index(&mut self, base: Expr, opening: Span) -> Option<ExprKind> {
        let subscripts = self.separated("]", opening, |parser| parser.subscript(opening))?;
        Some(match &subscripts[..] {
            [] => {
                return self.tokens.report.add(Code::Syntax, self.tokens.since(opening), "expected a position").fail();
            }
            [Subscript::At(position)] => ExprKind::Index(Box::new([base, position.clone()])),
            _ => ExprKind::Slice(Box::new(base), subscripts),
        })
    }

    fn subscript(&mut self, opening: Span) -> Option<Subscript> {
        if self.tokens.eat("...") {
            return Some(Subscript::Rest);
        }
        let open_end = |value: i64| Expr::new(ExprKind::Int(value.into()), opening);
        let start = if self.tokens.at("..") { open_end(0) } else { self.position()? };
        if !self.tokens.eat("..") {
            return Some(Subscript::At(start));
        }
        let end = if self.tokens.at("]") || self.tokens.at(",") { open_end(i64::MAX) } else { self.position()? };
        Some(Subscript::Range([start, end]))
    }

    fn position(&mut self) -> Option<Expr> {
        let refuse_numpy = |tokens: &Tokens| match tokens.peek() {
            Token::Symbol(":" | "::") => {
                tokens.expected("a position").help("a range is `start..end`, and a whole dimension `..`").fail()
            }
            _ => Some(()),
        };
        refuse_numpy(&self.tokens)?;
        self.expr().filter(|_| refuse_numpy(&self.tokens).is_some())
    }

    /// The rest of `lib::op(..)`, after its first word.
    fn foreign_call(&mut self, mut function: Name) -> Option<ExprKind> {
        while self.tokens.eat("::") {
            let next = self.tokens.name("the name of an op")?;
            function = Name { text: format!("{function}::{next}"), span: function.span.to(next.span) };
        }
        if !self.tokens.at("(") {
            return self.tokens.expected("`(`").help("a path names an op of another library, to call it").fail();
        }
        self.call(function, None)
    }

    fn closure(&mut self, opening: Span) -> Option<ExprKind> {
        let mut names = vec![self.tokens.name("a name for each item")?];
        if self.tokens.eat(",") {
            names.push(self.tokens.name("a name for its position")?);
        }
        self.tokens.close("|", opening)?;
        Some(ExprKind::Closure(names, Box::new(self.expr()?)))
    }

    fn call(&mut self, function: Name, receiver: Option<Expr>) -> Option<ExprKind> {
        let opening = self.tokens.span();
        self.tokens.advance();
        let mut call =
            Call { function, method: receiver.is_some(), args: receiver.into_iter().collect(), named: vec![] };
        self.separated(")", opening, |parser| {
            if matches!(parser.tokens.peek_at(1), Token::Symbol("=")) || !call.named.is_empty() {
                let name = parser.tokens.name("`name = value`, since a named argument came before")?;
                parser.tokens.expect("=")?;
                call.named.push((name, parser.expr()?));
            } else {
                call.args.push(parser.expr()?);
            }
            Some(())
        })?;
        Some(ExprKind::Call(call))
    }

    /// Items with commas between them, and then the closing bracket.
    fn separated<T>(
        &mut self,
        close: &str,
        opening: Span,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.tokens.at(close) {
            items.push(item(self)?);
            if !self.tokens.eat(",") {
                break;
            }
        }
        self.end_of_block()?;
        self.tokens.close(close, opening).map(|()| items)
    }

    fn primary(&mut self) -> Option<Expr> {
        let start = self.tokens.span();
        match self.tokens.peek() {
            Token::Symbol("{") => return self.block(),
            Token::Symbol("(" | "[" | "|") => {}
            Token::Symbol("..") if matches!(self.tokens.peek_at(1), Token::Symbol("," | ")" | "]")) => {
                self.tokens.advance();
                return self.node(ExprKind::Name(REST.to_owned()), start);
            }
            Token::Symbol(".") if matches!(self.tokens.peek_at(1), Token::Int(_) | Token::Float(_)) => {
                return self.tokens.expected("an expression").help("write `0.5`, not `.5`").fail();
            }
            Token::Symbol(_) | Token::End => return self.tokens.expected("an expression").fail(),
            _ => {}
        }
        let kind = match self.tokens.advance() {
            Token::Int(value) => ExprKind::Int(value),
            Token::Float(value) => ExprKind::Float(value),
            Token::Str(value) => ExprKind::Str(value),
            Token::Word("true") => ExprKind::Bool(true),
            Token::Word("false") => ExprKind::Bool(false),
            Token::Word("if") => self.conditional(start)?,
            Token::Word("match") => self.arms(start)?,
            Token::Word(word) if self.tokens.at("(") => self.call(Name { text: word.to_owned(), span: start }, None)?,
            Token::Word(word) if self.tokens.at("::") && matches!(self.tokens.peek_at(1), Token::Word(_)) => {
                self.foreign_call(Name { text: word.to_owned(), span: start })?
            }
            Token::Word(word) => ExprKind::Name(word.to_owned()),
            Token::Symbol("|") => self.closure(start)?,
            Token::Symbol("[") => ExprKind::List(self.separated("]", start, Self::expr)?),
            _ => match <[Expr; 1]>::try_from(self.separated(")", start, Self::expr)?) {
                Ok([inner]) => return Some(inner),
                Err(items) => ExprKind::List(items),
            },
        };
        self.node(kind, start)
    }

    fn conditional(&mut self, keyword: Span) -> Option<ExprKind> {
        let (condition, then) = (self.expr()?, self.block()?);
        if !self.tokens.eat("else") {
            return self.tokens.expected("`else`").also(keyword, "this `if` needs a value either way").fail();
        }
        let otherwise = if self.tokens.at("if") { self.nested(Self::primary)? } else { self.block()? };
        Some(ExprKind::If(Box::new([condition, then, otherwise])))
    }

    fn arms(&mut self, keyword: Span) -> Option<ExprKind> {
        let subject = self.expr()?;
        if !matches!(&subject.kind, ExprKind::Name(_) | ExprKind::Field(..)) || subject.depth > 2 {
            let draft = self.tokens.report.add(Code::Unsupported, subject.span, "`match` takes a name or a field");
            return draft.help("bind the value with `let` first").fail();
        }
        let opening = self.tokens.span();
        self.tokens.expect("{")?;
        let (mut arms, mut has_wildcard) = (Vec::new(), false);
        while !has_wildcard && (arms.is_empty() || !self.tokens.at("}")) {
            has_wildcard = self.tokens.eat("_");
            let patterns = if has_wildcard { Vec::new() } else { self.alternatives()? };
            self.tokens.expect("=>")?;
            let braced = self.tokens.at("{");
            arms.push((patterns, if braced { self.block()? } else { self.expr()? }));
            if !self.tokens.eat(",") && !braced {
                break;
            }
        }
        self.tokens.close("}", opening)?;
        let patterns: Vec<Expr> = arms.iter().flat_map(|(own, _)| own.clone()).collect();
        let (_, mut chain) = arms.pop()?;
        for (mut own, value) in arms.into_iter().rev() {
            if !has_wildcard {
                own.extend(implied_by_i64(&own, &patterns));
            }
            chain = self.node(ExprKind::If(Box::new([self.is_any_of(&subject, own)?, value, chain])), keyword)?;
        }
        Some(ExprKind::Match(Box::new(Match { subject, patterns, has_wildcard, chain })))
    }

    /// Reads `a | b`.
    fn alternatives(&mut self) -> Option<Vec<Expr>> {
        let mut patterns = Vec::new();
        while patterns.is_empty() || self.tokens.eat("|") {
            let pattern = self.nested(Self::unary)?;
            if pattern.depth > 1 {
                return self.tokens.report.add(Code::Syntax, pattern.span, "a pattern is a literal or `_`").fail();
            }
            patterns.push(pattern);
        }
        Some(patterns)
    }

    /// `subject == a || subject == b`.
    fn is_any_of(&self, subject: &Expr, patterns: Vec<Expr>) -> Option<Expr> {
        let mut test = None;
        for pattern in patterns {
            let span = pattern.span;
            let join = |symbol: &str, left, right| {
                self.node(ExprKind::Operator(Name { text: symbol.to_owned(), span }, vec![left, right]), span)
            };
            let equal = join("==", subject.clone(), pattern)?;
            test = Some(match test {
                Some(earlier) => join("||", earlier, equal)?,
                None => equal,
            });
        }
        test
    }
}

/// The arm of `i64` also takes the small integers that no pattern of the `match` names.
fn implied_by_i64(arm: &[Expr], all: &[Expr]) -> Vec<Expr> {
    let names = |pattern: &Expr, dtype| pattern.as_name().and_then(DType::from_name) == Some(dtype);
    let Some(wide) = arm.iter().find(|pattern| names(pattern, DType::I64)) else { return Vec::new() };
    let is_implied = |&dtype: &DType| dtype.is_small_integer() && !all.iter().any(|pattern| names(pattern, dtype));
    let pattern = |dtype: DType| Expr { kind: ExprKind::Name(dtype.name().to_owned()), ..*wide };
    DType::ALL.into_iter().filter(is_implied).map(pattern).collect()
}

/// `let (a, b) = (x, y);`, in which a list stays one item, and `y` does not yet see `a`.
fn item_by_item(names: Vec<Name>, items: &[Expr]) -> Vec<Let> {
    let (mut values, mut renames) = (Vec::new(), Vec::new());
    for (name, item) in names.into_iter().zip(items) {
        let hidden = Name { text: format!("__item{}", values.len()), span: name.span };
        renames.push(Let { value: Expr::new(ExprKind::Name(hidden.text.clone()), name.span), name });
        values.push(Let { name: hidden, value: item.clone() });
    }
    values.into_iter().chain(renames).collect()
}

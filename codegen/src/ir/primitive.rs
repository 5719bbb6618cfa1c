//! The one table of primitives: value, derivative, vector code and CUDA spelling.

use super::{Ty, special};

#[derive(Debug)]
pub struct PrimitiveInfo {
    /// The name in a formula, of the standard op that composite rules use, and of the vector function in
    /// `opforge_kernels::math`.
    pub name: &'static str,
    /// How a formula writes it, if not as a call.
    pub operator: Option<&'static str>,
    /// `None` is any type; all such operands, and such a result, have the same one. A number may be a whole one.
    pub operands: &'static [Option<Ty>],
    pub result: Option<Ty>,
    /// Whether it is exact on i64.
    pub integer: bool,
    /// The value in f64, with bools as 0 and 1.
    pub value: fn(f64, f64, f64) -> f64,
    /// For each operand, its gradient as a formula in the operands `a` and `b`, the result `out` and its gradient `g`.
    /// Empty where no gradient flows, and for `Select`, whose untaken branch must get none at all.
    pub gradients: &'static [&'static str],
    /// A CUDA C expression in `{a}`, `{b}` and `{c}`.
    pub cuda: &'static str,
}

const N: Option<Ty> = Some(Ty::Number);
const B: Option<Ty> = Some(Ty::Bool);
const W: Option<Ty> = Some(Ty::Whole);
const T: Option<Ty> = None;

macro_rules! primitives {
    (@some) => { None };
    (@some $operator:literal) => { Some($operator) };
    (@integer exact) => { true };
    (@integer float) => { false };
    ($($variant:ident $name:literal $($operator:literal)? ($($operand:ident: $ty:ident),*) -> $result:ident, $domain:ident,
        $value:expr, [$($gradient:literal),*], $cuda:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Primitive {
            $($variant),*
        }

        impl Primitive {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn info(self) -> &'static PrimitiveInfo {
                static TABLE: &[PrimitiveInfo] = &[$(PrimitiveInfo {
                    name: $name,
                    operator: primitives!(@some $($operator)?),
                    operands: &[$($ty),*],
                    result: $result,
                    integer: primitives!(@integer $domain),
                    value: |a, b, c| {
                        let [$($operand,)* ..] = [a, b, c];
                        f64::from($value)
                    },
                    gradients: &[$($gradient),*],
                    cuda: $cuda,
                }),*];
                &TABLE[self as usize]
            }
        }
    };
}

primitives! {
    Add "add" "+" (a: N, b: N) -> N, exact, a + b, ["g", "g"], "added({a}, {b})";
    Sub "sub" "-" (a: N, b: N) -> N, exact, a - b, ["g", "-g"], "subtracted({a}, {b})";
    Mul "mul" "*" (a: N, b: N) -> N, exact, a * b, ["g * b", "g * a"], "multiplied({a}, {b})";
    Div "div" "/" (a: N, b: N) -> N, exact, a / b, ["g / b", "-(g / b) * out"], "divide({a}, {b})";
    Neg "neg" "-" (a: N) -> N, exact, -a, ["-g"], "negated({a})";
    Lt "lt" "<" (a: N, b: N) -> B, exact, a < b, [], "{a} < {b}";
    Le "le" "<=" (a: N, b: N) -> B, exact, a <= b, [], "{a} <= {b}";
    Gt "gt" ">" (a: N, b: N) -> B, exact, a > b, [], "{a} > {b}";
    Ge "ge" ">=" (a: N, b: N) -> B, exact, a >= b, [], "{a} >= {b}";
    Eq "eq" "==" (a: T, b: T) -> B, exact, a == b, [], "{a} == {b}";
    Ne "ne" "!=" (a: T, b: T) -> B, exact, a != b, [], "{a} != {b}";
    And "logical_and" "&&" (a: B, b: B) -> B, exact, a != 0.0 && b != 0.0, [], "{a} && {b}";
    Or "logical_or" "||" (a: B, b: B) -> B, exact, a != 0.0 || b != 0.0, [], "{a} || {b}";
    Not "logical_not" "!" (a: B) -> B, exact, a == 0.0, [], "!{a}";
    Select "where" "if" (a: B, b: T, c: T) -> T, exact, if a != 0.0 { b } else { c }, [], "{a} ? {b} : {c}";
    Detach "detach" (a: N) -> N, exact, a, [], "{a}";

    IsNan "isnan" (a: N) -> B, exact, a.is_nan(), [], "{a} != {a}";
    IsInf "isinf" (a: N) -> B, exact, a.is_infinite(), [], "is_inf({a})";
    IsFinite "isfinite" (a: N) -> B, exact, a.is_finite(), [], "is_finite({a})";
    Abs "abs" (a: N) -> N, exact, a.abs(), ["g * sign(a)"], "magnitude({a})";
    Sign "sign" (a: N) -> N, exact, i8::from(a > 0.0) - i8::from(a < 0.0), [], "sign({a})";
    Floor "floor" (a: N) -> N, exact, a.floor(), [], "rounded_down({a})";
    Ceil "ceil" (a: N) -> N, exact, a.ceil(), [], "rounded_up({a})";
    Round "round" (a: N) -> N, exact, a.round_ties_even(), [], "rounded_to_even({a})";
    Trunc "trunc" (a: N) -> N, exact, a.trunc(), [], "rounded_to_zero({a})";
    Maximum "maximum" (a: N, b: N) -> N, exact, if a > b || a.is_nan() { a } else { b },
        ["if a < b { 0 } else if a == b { 0.5 * g } else { g }", "if a > b { 0 } else if a == b { 0.5 * g } else { g }"],
        "maximum({a}, {b})";
    Minimum "minimum" (a: N, b: N) -> N, exact, if a < b || a.is_nan() { a } else { b },
        ["if a > b { 0 } else if a == b { 0.5 * g } else { g }", "if a < b { 0 } else if a == b { 0.5 * g } else { g }"],
        "minimum({a}, {b})";
    Remainder "remainder" (a: N, b: N) -> N, exact, floored_remainder(a, b),
        ["g", "-g * round((a - out) / b)"], "floored_remainder({a}, {b})";

    Sqrt "sqrt" (a: N) -> N, float, a.sqrt(), ["0.5 * g / out"], "sqrt({a})";
    Rsqrt "rsqrt" (a: N) -> N, float, 1.0 / a.sqrt(), ["-0.5 * g * out * out * out"], "rsqrt({a})";
    Hypot "hypot" (a: N, b: N) -> N, float, a.hypot(b), ["g * (a / out)", "g * (b / out)"], "hypot({a}, {b})";
    Pow "pow" (a: N, b: N) -> N, exact, a.powf(b),
        ["if b == 0 { 0 } else { g * b * pow(a, b - 1) }", "if a == 0 && b >= 0 { 0 } else { g * out * log(a) }"],
        "raised({a}, {b})";
    Exp "exp" (a: N) -> N, float, a.exp(), ["g * out"], "exp({a})";
    Exp2 "exp2" (a: N) -> N, float, a.exp2(), ["g * out * 0.6931471805599453"], "exp2({a})";
    Expm1 "expm1" (a: N) -> N, float, a.exp_m1(), ["g * exp(a)"], "expm1({a})";
    Log "log" (a: N) -> N, float, a.ln(), ["g / a"], "log({a})";
    Log2 "log2" (a: N) -> N, float, a.log2(), ["g / (a * 0.6931471805599453)"], "log2({a})";
    Log10 "log10" (a: N) -> N, float, a.log10(), ["g / (a * 2.302585092994046)"], "log10({a})";
    Log1p "log1p" (a: N) -> N, float, a.ln_1p(), ["g / (1 + a)"], "log1p({a})";
    Sigmoid "sigmoid" (a: N) -> N, float, 1.0 / (1.0 + (-a).exp()), ["g * out * (1 - out)"], "sigmoid({a})";
    Erf "erf" (a: N) -> N, float, libm::erf(a), ["g * 1.1283791670955126 * exp(-a * a)"], "erf({a})";
    Erfc "erfc" (a: N) -> N, float, libm::erfc(a), ["g * -1.1283791670955126 * exp(-a * a)"], "erfc({a})";
    Erfinv "erfinv" (a: N) -> N, float, special::erfinv(a), ["g * 0.886226925452758 * exp(out * out)"], "erfinv({a})";
    Lgamma "lgamma" (a: N) -> N, float, libm::lgamma(a), ["g * digamma(a)"], "lgamma({a})";
    Digamma "digamma" (a: N) -> N, float, special::polygamma(a, 0.0), ["g * polygamma(a, 1)"], "digamma({a})";
    Polygamma "polygamma" (a: N, b: N) -> N, float, special::polygamma(a, b), ["g * polygamma(a, floor(b) + 1)", "0"],
        "polygamma({a}, {b})";

    Sin "sin" (a: N) -> N, float, a.sin(), ["g * cos(a)"], "sin({a})";
    Cos "cos" (a: N) -> N, float, a.cos(), ["-g * sin(a)"], "cos({a})";
    Tan "tan" (a: N) -> N, float, a.tan(), ["g * (1 + out * out)"], "tan({a})";
    Asin "asin" (a: N) -> N, float, a.asin(), ["g * rsqrt((1 - a) * (1 + a))"], "asin({a})";
    Acos "acos" (a: N) -> N, float, a.acos(), ["-g * rsqrt((1 - a) * (1 + a))"], "acos({a})";
    Atan "atan" (a: N) -> N, float, a.atan(), ["g / (1 + a * a)"], "atan({a})";
    Atan2 "atan2" (a: N, b: N) -> N, float, a.atan2(b),
        ["if a == 0 && b == 0 { 0 } else { g * (b / hypot(a, b)) / hypot(a, b) }",
         "if a == 0 && b == 0 { 0 } else { -g * (a / hypot(a, b)) / hypot(a, b) }"],
        "atan2({a}, {b})";
    Sinh "sinh" (a: N) -> N, float, a.sinh(), ["g * cosh(a)"], "sinh({a})";
    Cosh "cosh" (a: N) -> N, float, a.cosh(), ["g * sinh(a)"], "cosh({a})";
    Tanh "tanh" (a: N) -> N, float, a.tanh(), ["g * (1 - out * out)"], "tanh({a})";
    Asinh "asinh" (a: N) -> N, float, libm::asinh(a), ["g / hypot(a, 1)"], "asinh({a})";
    Acosh "acosh" (a: N) -> N, float, libm::acosh(a), ["g * rsqrt(a - 1) * rsqrt(a + 1)"], "acosh({a})";
    Atanh "atanh" (a: N) -> N, float, libm::atanh(a), ["g / ((1 - a) * (1 + a))"], "atanh({a})";

    Float "from_whole" (a: W) -> N, exact, a, [], "convert<T>({a})";
    ToWhole "to_whole" (a: N) -> W, exact, (a as i64) as f64, [], "convert<i64>({a})";
    FloorDiv "floor_div" (a: W, b: W) -> W, exact, if b == 0.0 { 0.0 } else { (a / b).floor() }, [], "floored_quotient({a}, {b})";
}

impl Primitive {
    /// Whether its value moves in steps.
    pub fn is_stepped(self) -> bool {
        self.rounds_to_whole() || matches!(self, Self::Sign | Self::ToWhole | Self::FloorDiv)
    }

    pub fn rounds_to_whole(self) -> bool {
        matches!(self, Self::Ceil | Self::Floor | Self::Round | Self::Trunc)
    }

    /// Whether whole operands stay whole in it.
    pub fn takes_wholes(self) -> bool {
        let is_inexact =
            matches!(self, Self::Div | Self::Pow | Self::Sign | Self::IsNan | Self::IsInf | Self::IsFinite);
        self.info().integer && !is_inexact
    }

    /// Those that a formula can call by name. The others only convert to and from whole numbers.
    pub fn callable() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|each| !matches!(each, Self::Float | Self::ToWhole | Self::FloorDiv))
    }

    /// The primitive that this prefix or infix operator stands for.
    pub fn for_operator(symbol: &str, operands: usize) -> Option<Self> {
        let is_written = |info: &PrimitiveInfo| info.operator == Some(symbol) && info.operands.len() == operands;
        Self::ALL.iter().copied().find(|each| is_written(each.info())).or((symbol == "%").then_some(Self::Remainder))
    }
}

/// The remainder with the sign of the divisor.
fn floored_remainder(a: f64, b: f64) -> f64 {
    let remainder = a % b;
    if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) { remainder + b } else { remainder }
}

//! Writes random formulas and generates their code. `FORMULAS=100..200` chooses other seeds.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

use fastrand::Rng;

type Axes = BTreeSet<&'static str>;

/// `p` is small enough to be unrolled, and an attribute gives the size of `u`.
const AXES: [&str; 6] = ["..", "i", "j", "k", "p", "u"];

#[derive(Clone)]
struct Expr {
    text: String,
    axes: Axes,
}

impl Expr {
    fn new(text: impl Into<String>, axes: impl IntoIterator<Item = &'static str>) -> Self {
        Self { text: text.into(), axes: axes.into_iter().collect() }
    }

    /// Puts the operands in the places of `A`, `B` and `C`.
    fn of(template: &str, operands: &[&Self]) -> Self {
        let fill = |letter: char| match "ABC".find(letter) {
            Some(place) => format!("({})", operands[place].text),
            None => letter.to_string(),
        };
        Self::new(template.chars().map(fill).collect::<String>(), operands.iter().flat_map(|it| it.axes.clone()))
    }

    fn without(mut self, axes: &[&str]) -> Self {
        self.axes.retain(|axis| !axes.contains(axis));
        self
    }
}

struct Writer {
    random: Rng,
    floats: Vec<Expr>,
    ids: Expr,
}

impl Writer {
    fn choose<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn some_of(&mut self, axes: impl IntoIterator<Item = &'static str>, most: usize) -> Vec<&'static str> {
        let mut axes: Vec<_> = axes.into_iter().collect();
        self.random.shuffle(&mut axes);
        axes.truncate(self.random.usize(1..=most));
        axes
    }

    /// The axes in any order, with `p` as one factor of a dimension if it has a neighbour.
    fn pattern(&mut self, axes: &Axes) -> String {
        let mut items: Vec<String> = axes.iter().map(ToString::to_string).collect();
        self.random.shuffle(&mut items);
        let splits = |pair: &[String]| pair.iter().any(|it| it == "p") && pair.iter().all(|it| it != "..");
        if let Some(first) = items.windows(2).position(splits) {
            let second = items.remove(first + 1);
            items[first] = format!("({} {second})", items[first]);
        }
        format!("\"{}\"", items.join(" "))
    }

    fn position(&mut self) -> Expr {
        let axis = self.choose(&AXES[1..]);
        Expr::new(axis, [axis])
    }

    fn subscript(&mut self, axis: &'static str) -> Expr {
        let templates = [
            "1",
            "count(@) - 1",
            "A + _shift",
            "A - 1",
            "count(@) - 1 - A",
            "B",
            "A + B",
            "2 * B + A - _shift",
            "(B + _shift) % maximum(count(@), 1)",
            "(A + _shift) % count(@)",
            "minimum(A + B, count(@) - 1)",
            "floor(0.6 * A + 0.1)",
            "floor(B / 2)",
            "C",
            "C + A",
        ];
        let template = self.choose(&templates).replace('@', axis);
        let mut operands = [Expr::new(axis, [axis]), self.position(), self.ids.clone()];
        for (operand, _) in operands.iter_mut().zip("ABC".chars()).filter(|(_, letter)| !template.contains(*letter)) {
            operand.axes.clear();
        }
        Expr::of(&template, &operands.each_ref())
    }

    fn read(&mut self, source: &Expr) -> Expr {
        let axes = self.some_of(source.axes.iter().copied().filter(|&axis| axis != ".."), 2);
        if axes.is_empty() {
            return source.clone();
        }
        let subscripts: Vec<Expr> = axes.iter().map(|axis| self.subscript(axis)).collect();
        let written: Vec<_> = axes.iter().zip(&subscripts).map(|(axis, it)| format!("{axis} = {}", it.text)).collect();
        let mut read = Expr::of(&format!("A.at({})", written.join(", ")), &[source]).without(&axes);
        read.axes.extend(subscripts.into_iter().flat_map(|it| it.axes));
        match self.random.usize(..6) {
            0 => read,
            1 | 2 => Expr::of("A.unwrap_or(B)", &[&read, &self.number(0)]),
            _ => Expr::of("A.unwrap_or(0)", &[&read]),
        }
    }

    fn along(&mut self, terms: &Expr) -> Expr {
        let axes = self.some_of(terms.axes.iter().copied(), 2);
        let Some(first) = axes.first() else { return terms.clone() };
        match self.choose(&["sum", "sum", "sum", "mean", "max", "min", "softmax", "logsumexp"]) {
            "softmax" => Expr::of(&format!("softmax(A, {first})"), &[terms]),
            "logsumexp" => Expr::of(&format!("logsumexp(A, {first})"), &[terms]).without(&[first]),
            reduction => Expr::of(&format!("{reduction}(A, {})", axes.join(", ")), &[terms]).without(&axes),
        }
    }

    fn number(&mut self, depth: usize) -> Expr {
        let Some(depth) = depth.checked_sub(1) else { return self.choose(&self.floats.clone()) };
        let first = self.number(depth);
        let second_depth = self.random.usize(..=depth);
        match self.random.usize(..12) {
            0..3 => self.read(&first),
            3..6 => self.along(&first),
            6 => Expr::of(self.choose(&["tanh(A)", "silu(A)", "sqrt(1 + square(A))", "gelu(A)"]), &[&first]),
            7 => Expr::of(self.choose(&["A * (0.25 * B - 0.4)", "sin(A + B)"]), &[&first, &self.position()]),
            8 => {
                let test = match self.random.bool() {
                    true => Expr::of("A > 0.123", &[&self.number(0)]),
                    false => {
                        Expr::of(self.choose(&["A <= B", "(A + B) % 2 == 0"]), &[&self.position(), &self.position()])
                    }
                };
                Expr::of("if A { B } else { C }", &[&test, &first, &self.number(second_depth)])
            }
            _ => Expr::of(
                self.choose(&["A * B", "A * B", "A - B", "A / (2 + sin(B))"]),
                &[&first, &self.number(second_depth)],
            ),
        }
    }
}

/// Any argument may go unused, which its underscore says.
fn definition(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), floats: Vec::new(), ids: Expr::new("", []) };
    let mut x = Expr::new("_x", writer.some_of(AXES, 4));
    let mut y = Expr::new("_y", writer.some_of(AXES, 3));
    // Some tensor must give the size of each axis that has no rule.
    for axis in AXES[..4].iter().filter(|axis| !x.axes.contains(*axis) && !y.axes.contains(*axis)).collect::<Vec<_>>() {
        if writer.random.bool() { &mut x } else { &mut y }.axes.insert(axis);
    }
    let z = Expr::new("_z.unwrap_or(0.5)", writer.some_of(AXES[1..].iter().copied(), 2));
    writer.ids = Expr::new("_ids", writer.some_of(AXES, 2));
    writer.floats = vec![x.clone(), x.clone(), y.clone(), y.clone(), z.clone()];
    let shared = writer.number(2);
    writer.floats.extend(vec![Expr::new("shared", shared.axes); 3]);
    let [mut out, other] = [3, 1].map(|depth| writer.number(depth));
    if writer.random.usize(..4) == 0 {
        out.axes.extend(writer.position().axes);
    }
    let tensors = [("_x", &x), ("_y", &y), ("_z", &z), ("_ids", &writer.ids.clone()), ("out", &out), ("other", &other)];
    let patterns = tensors.map(|(name, it)| format!("{name}: {}", writer.pattern(&it.axes))).join(", ");
    format!(
        "- op: f{seed}
  args: (Tensor _x, Tensor _y, Tensor? _z, Tensor _ids, int _shift, int width)
  output: Tensor(out), Tensor(other)
  index: _ids
  axes: {{{patterns}}}
  sizes: {{p: 2, u: width}}
  formula: |
    let shared = {};
    let other = {};
    {}
  backward: auto
",
        shared.text, other.text, out.text
    )
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=FORMULAS");
    let seeds = env::var("FORMULAS").unwrap_or("0..24".to_owned());
    let (first, end) = seeds.split_once("..").ok_or("FORMULAS is a range, such as 0..24")?;
    let text = (first.parse()?..end.parse()?).map(definition).collect::<Vec<_>>().join("\n");
    let path = PathBuf::from(env::var("OUT_DIR")?).join("ops.yaml");
    // The file is watched, so writing it again would run this again.
    if !fs::read_to_string(&path).is_ok_and(|old| old == text) {
        fs::write(&path, text)?;
    }
    opforge_codegen::Builder::new().ops(path).build();
    Ok(())
}

//! Writes random formulas and generates their code. `FORMULAS=100..200` chooses other seeds.
//!
//! Of every three seeds, one has only subscripts and reductions, one has products and scans too, and one a mask as well.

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
    has_cuts: bool,
    visible: Option<Expr>,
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
        let terms = &self.governed(terms, &axes);
        let reduced = match self.choose(&["sum", "sum", "sum", "mean", "max", "min", "softmax", "logsumexp"]) {
            "softmax" => return Expr::of(&format!("softmax(A, {first})"), &[terms]),
            "logsumexp" => Expr::of(&format!("logsumexp(A, {first})"), &[terms]).without(&[first]),
            reduction => Expr::of(&format!("{reduction}(A, {})", axes.join(", ")), &[terms]).without(&axes),
        };
        // The extreme of a blind row is infinite.
        if self.visible.is_some() { Expr::of("tanh(A)", &[&reduced]) } else { reduced }
    }

    /// Terms that may be reduced along these axes: if the mask has one, they have all of its, and are NaN where hidden.
    fn governed(&self, terms: &Expr, axes: &[&str]) -> Expr {
        match self.visible.as_ref().filter(|visible| axes.iter().any(|axis| visible.axes.contains(axis))) {
            Some(visible) => Expr::of("A * sqrt(if B { 1.5 } else { -1.5 })", &[terms, visible]),
            None => terms.clone(),
        }
    }

    fn product(&mut self, left: &Expr, right: &Expr) -> Expr {
        let shared: Axes = left.axes.intersection(&right.axes).copied().collect();
        let is_odd = shared.is_empty() || self.random.usize(..6) == 0;
        let axes = if is_odd { self.some_of(left.axes.clone(), 2) } else { self.some_of(shared.clone(), shared.len()) };
        let left = self.governed(left, &axes);
        if axes.is_empty() {
            left
        } else {
            Expr::of(&format!("dot(A, B, {})", axes.join(", ")), &[&left, right]).without(&axes)
        }
    }

    fn scan(&mut self, factors: &Expr, terms: &Expr) -> Expr {
        let (axis, reverse, initial) = (self.choose(&AXES[1..]), self.random.bool(), self.number(0));
        let initial = if initial.axes.contains(axis) { Expr::new("0", []) } else { initial };
        let template = format!("scan(sin(A), B, {axis}, reverse = {reverse}, initial = C)");
        let mut scan = Expr::of(&template, &[factors, terms, &initial]);
        scan.axes.insert(axis);
        scan
    }

    fn mask(&mut self) -> Expr {
        let templates = [
            "B <= A + _shift",
            "B <= A && A - B < 2 + _shift",
            "B == 0 || abs(A - B) <= _shift",
            "floor(A / 2) == floor(B / 3)",
            "(A + B) % 3 != 0",
            "B < A && C > 0",
            "A + _shift > C + B",
        ];
        let (template, mut axes) = (self.choose(&templates), ["i", "j", "k"]);
        self.random.shuffle(&mut axes);
        let ids = if template.contains('C') { self.ids.clone() } else { Expr::new("", []) };
        Expr::of(template, &[&Expr::new(axes[0], [axes[0]]), &Expr::new(axes[1], [axes[1]]), &ids])
    }

    fn number(&mut self, depth: usize) -> Expr {
        let Some(depth) = depth.checked_sub(1) else { return self.choose(&self.floats.clone()) };
        let first = self.number(depth);
        let second_depth = self.random.usize(..=depth);
        match self.random.usize(..if self.has_cuts { 21 } else { 12 }) {
            12..18 => {
                let second = self.number(second_depth);
                self.product(&first, &second)
            }
            18.. => {
                let terms = self.number(second_depth);
                self.scan(&first, &terms)
            }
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
    let (random, ids) = (Rng::with_seed(seed), Expr::new("", []));
    let mut writer = Writer { random, floats: Vec::new(), ids, has_cuts: !seed.is_multiple_of(3), visible: None };
    let mut x = Expr::new("_x", writer.some_of(AXES, 4));
    let mut y = Expr::new("_y", writer.some_of(AXES, 3));
    // Some tensor must give the size of each axis that has no rule.
    for axis in AXES[..4].iter().filter(|axis| !x.axes.contains(*axis) && !y.axes.contains(*axis)).collect::<Vec<_>>() {
        if writer.random.bool() { &mut x } else { &mut y }.axes.insert(axis);
    }
    let z = Expr::new("_z.unwrap_or(0.5)", writer.some_of(AXES[1..].iter().copied(), 2));
    writer.ids = Expr::new("_ids", writer.some_of(AXES, 2));
    writer.floats = vec![x.clone(), x.clone(), y.clone(), y.clone(), z.clone()];
    writer.visible = (seed % 3 == 2).then(|| writer.mask());
    let shared = writer.number(2);
    writer.floats.extend(vec![Expr::new("shared", shared.axes); 3]);
    let [mut out, other] = [3, 1].map(|depth| writer.number(depth));
    if let Some(visible) = writer.visible.clone() {
        let governed = writer.governed(&out, &Vec::from_iter(visible.axes));
        out = match writer.random.usize(..4) {
            0 => governed,
            1 => writer.along(&governed),
            _ => {
                let values = writer.number(0);
                writer.product(&governed, &values)
            }
        };
    }
    let visible = writer.visible.as_ref().map_or(String::new(), |visible| format!("\n  visible: {}", visible.text));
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
  sizes: {{p: 2, u: width}}{visible}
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
    let seeds = env::var("FORMULAS").unwrap_or("0..36".to_owned());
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

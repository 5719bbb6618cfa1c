//! The random formulas of build.rs give what the evaluator gives: values, gradients and second derivatives.

use fastrand::Rng;
use opforge::__private::{Forced, definitions};
use opforge::autograd::Backward;
use opforge::dynamic::{Op, Value};
use opforge::{DType, Device, ErrorKind, Result, Tensor};
use opforge_codegen::{Checked, Definitions, Evaluation, Source, Standard};

#[allow(dead_code, reason = "they are called by name")]
mod ops {
    opforge::include_ops!();
}

const TEXT: &str = include_str!(concat!(env!("OUT_DIR"), "/ops.yaml"));
const FLOATS: usize = 3;
const NAMES: [&str; 6] = ["_x", "_y", "_z", "_ids", "_shift", "width"];

/// A number for each element of each argument, or of each output.
type Numbers = Vec<Vec<f64>>;

struct Case<'a> {
    checked: &'a Checked,
    op: Op,
    sizes: [(&'static str, usize); 6],
    /// Those of the tensor arguments.
    shapes: Vec<Vec<usize>>,
    args: Numbers,
}

/// How many comparisons of each kind were made.
#[derive(Debug, Default)]
struct Tally {
    out_of_range: usize,
    values: usize,
    derivatives: usize,
}

impl<'a> Case<'a> {
    fn new(checked: &'a Checked, op: Op, definition: &str, random: &mut Rng) -> Self {
        let rest: Vec<usize> = (0..random.usize(..3)).map(|_| random.usize(1..4)).collect();
        let mut sizes = ["..", "i", "j", "k", "u", "p"].map(|axis| (axis, random.usize(1..5)));
        (sizes[0].1, sizes[5].1) = (rest.iter().product(), 2);
        match random.usize(..8) {
            0 => sizes[random.usize(1..5)].1 = 0,
            1 => sizes[random.usize(1..4)].1 = random.usize(17..40),
            2 => sizes[random.usize(1..4)].1 = random.usize(80..160),
            _ => {}
        }
        let shapes: Vec<_> = NAMES[..4].iter().map(|name| shape(definition, name, &sizes, &rest)).collect();
        let mut args: Numbers = shapes.iter().map(|shape| noise(shape.iter().product(), random)).collect();
        let positions = random.usize(1..5);
        args[3].fill_with(|| random.usize(..positions) as f64);
        args.extend([vec![random.i32(-2..3).into()], vec![sizes[4].1 as f64]]);
        if random.usize(..4) == 0 {
            args[2].clear();
        }
        Self { checked, op, sizes, shapes, args }
    }

    /// Each element of each output, with its derivative along `direction`.
    fn expected(&self, args: &Numbers, direction: &Numbers) -> Option<Vec<Vec<[f64; 2]>>> {
        self.checked.evaluate(self.op.name(), &Evaluation { sizes: &self.sizes, args, direction }).unwrap()
    }

    fn is_absent(&self, arg: usize) -> bool {
        arg == 2 && self.args[arg].is_empty()
    }

    fn check(&self, device: Device, random: &mut Rng, tally: &mut Tally) -> Result<()> {
        let wanted: Vec<usize> = (0..FLOATS).filter(|&arg| !self.is_absent(arg) && random.usize(..4) > 0).collect();
        let mut tensors = Vec::new();
        for (arg, shape) in self.shapes.iter().enumerate() {
            let numbers = if self.is_absent(arg) { &vec![0.0; shape.iter().product()] } else { &self.args[arg] };
            let tensor = Tensor::from_slice(numbers, &shape[..])?.to_device(device)?;
            let tensor = laid_out(&tensor.cast(if arg < FLOATS { DType::F64 } else { DType::I64 })?, random)?;
            tensors.push(if wanted.contains(&arg) { tensor.requiring_grad()? } else { tensor });
        }
        let mut values: Vec<Value> = tensors.iter().cloned().map(Value::from).collect();
        values.extend(self.args[4..].iter().map(|attribute| Value::Int(attribute[0] as i64)));
        let given = NAMES.into_iter().zip(values).enumerate().filter(|&(arg, _)| !self.is_absent(arg));
        let outcome =
            self.op.call(given.map(|(_, named)| named)).and_then(|it| opforge::synchronize(device).map(|()| it));

        let [first, second]: [Numbers; 2] = [(); 2].map(|()| {
            let moves = |(arg, own): (usize, &Vec<f64>)| noise(own.len(), random).into_iter().map(move |it| (arg, it));
            let amount = |(arg, amount)| if wanted.contains(&arg) { amount } else { 0.0 };
            self.args.iter().enumerate().map(moves).map(|it| it.map(amount).collect()).collect()
        });
        let Some(expected) = self.expected(&self.args, &first) else {
            assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Index));
            tally.out_of_range += 1;
            return Ok(());
        };
        let outputs = outcome?;
        for (output, expected) in outputs.iter().zip(&expected) {
            assert_eq!(output.numel(), expected.len());
            numbers(output)?
                .into_iter()
                .zip(expected)
                .for_each(|(found, it)| assert_close("a value", found, it[0], 1e-10));
        }
        tally.values += 1;
        // An empty axis makes infinite maxima, whose derivatives mean nothing.
        let is_empty = self.sizes.iter().any(|size| size.1 == 0);
        let is_finite = expected.iter().flatten().flatten().all(|number| number.is_finite());

        let weights: Numbers = expected.iter().map(|output| noise(output.len(), random)).collect();
        let slope = |outputs: &[Vec<[f64; 2]>]| -> f64 {
            outputs.iter().flatten().zip(weights.iter().flatten()).map(|(it, weight)| it[1] * weight).sum()
        };
        let leaves: Vec<Tensor> = wanted.iter().map(|&arg| tensors[arg].clone()).collect();
        let of_wanted = |all: &Numbers| -> Numbers { wanted.iter().map(|&arg| all[arg].clone()).collect() };
        let fused = gradients(Backward::new().keep_graph(), &outputs, &weights, &leaves)?;
        let composite = gradients(Backward::new().create_graph(), &outputs, &weights, &leaves)?;
        let curvature = gradients(Backward::new(), &composite, &of_wanted(&first), &leaves)?;
        let found = [(&fused, &first), (&composite, &first), (&curvature, &second)];
        let [fused, composite, curvature] = found.map(|(tensors, along)| inner(tensors, &of_wanted(along)).unwrap());
        if !is_finite || is_empty && (fused + composite + curvature).is_nan() {
            return Ok(());
        }
        assert_close("the gradient", fused, slope(&expected), 1e-9);
        assert_close("the differentiable gradient", composite, slope(&expected), 1e-9);
        let slope_at = |step: f64| {
            let moved =
                |(own, along): (&Vec<f64>, &Vec<f64>)| own.iter().zip(along).map(|(a, b)| a + step * b).collect();
            slope(&self.expected(&self.args.iter().zip(&second).map(moved).collect(), &first).unwrap())
        };
        let [near, nearer] = [1e-5, 1e-6].map(|step| (slope_at(step) - slope_at(-step)) / (2.0 * step));
        // Otherwise a step has crossed a threshold.
        if (near - nearer).abs() < 1e-6 * (1.0 + near.abs()) {
            assert_close("the second derivative", curvature, near, 1e-5);
            tally.derivatives += 1;
        }
        Ok(())
    }
}

fn shape(definition: &str, tensor: &str, sizes: &[(&str, usize)], rest: &[usize]) -> Vec<usize> {
    let pattern = definition.split_once(&format!("{tensor}: \"")).unwrap().1.split('"').next().unwrap();
    let mut shape = Vec::new();
    for word in pattern.split_whitespace() {
        let size = sizes.iter().find(|size| size.0 == word.trim_matches(['(', ')'])).unwrap().1;
        match word {
            ".." => shape.extend(rest),
            _ if word.ends_with(')') => *shape.last_mut().unwrap() *= size,
            _ => shape.push(size),
        }
    }
    shape
}

fn noise(count: usize, random: &mut Rng) -> Vec<f64> {
    (0..count).map(|_| 3.0 * random.f64() - 1.5).collect()
}

fn numbers(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.detach().to_device(Device::Cpu)?.to_vec()
}

/// The same values, with the dimensions stored in any order, and sometimes with gaps.
fn laid_out(tensor: &Tensor, random: &mut Rng) -> Result<Tensor> {
    let mut order: Vec<usize> = (0..tensor.ndim()).collect();
    if random.bool() {
        random.shuffle(&mut order);
    }
    let (stored, step) = (tensor.permute(&order)?, random.choice([1, 1, 2]).unwrap());
    let spread: Vec<usize> = stored.shape().iter().copied().chain([step]).collect();
    let back: Vec<usize> = (0..order.len()).map(|dim| order.iter().position(|&it| it == dim).unwrap()).collect();
    stored.unsqueeze(-1)?.expand(spread)?.contiguous()?.select(-1, -1)?.permute(back)
}

/// Zeros where none arrives.
fn gradients(mut backward: Backward, roots: &[Tensor], seeds: &Numbers, leaves: &[Tensor]) -> Result<Vec<Tensor>> {
    if !roots.iter().any(Tensor::requires_grad) {
        return leaves.iter().map(Tensor::zeros_like).collect();
    }
    for (root, seed) in roots.iter().zip(seeds).filter(|(root, _)| root.requires_grad()) {
        backward = backward.seeded(root, Tensor::from_slice(seed, root.shape())?.to_device(root.device())?);
    }
    let found = backward.gradients(leaves)?;
    found.into_iter().zip(leaves).map(|(gradient, leaf)| gradient.map_or_else(|| leaf.zeros_like(), Ok)).collect()
}

fn inner(tensors: &[Tensor], others: &Numbers) -> Result<f64> {
    let numbers = tensors.iter().map(numbers).collect::<Result<Numbers>>()?;
    Ok(numbers.iter().flatten().zip(others.iter().flatten()).map(|(a, b)| a * b).sum())
}

#[track_caller]
fn assert_close(what: &str, found: f64, expected: f64, tolerance: f64) {
    let is_near = expected.is_finite() && (found - expected).abs() <= tolerance * (1.0 + expected.abs());
    assert!(is_near || found == expected || found.is_nan() && expected.is_nan(), "{what} is {found}, not {expected}");
}

fn check_all(device: Device, calls: u64) {
    let definitions = Definitions::new().ops(Source::new("ops.yaml", TEXT));
    let checked = Checked::new(&definitions, &Standard::parse(definitions::SIGNATURES)).0.unwrap();
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    for (name, definition) in checked.names().zip(TEXT.split("\n\n")) {
        let fails = |&call: &u64| {
            let mut random = Rng::with_seed(name[1..].parse::<u64>().unwrap() << 16 | call);
            let case = Case::new(&checked, ops::OPS.get(name).unwrap(), definition, &mut random);
            let forced = Forced { route: None, tiny_blocks: call % 2 == 1 };
            let check = || forced.scope(|| case.check(device, &mut random, &mut tally)).unwrap();
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            outcome
                .inspect_err(|_| eprintln!("{definition}\n{:?}, {:?}, {forced:?}\n", case.sizes, &case.args[4..]))
                .is_err()
        };
        failures.extend((0..calls).find(fails).map(|call| format!("call {call} of {name}")));
    }
    assert_eq!(failures, [""; 0]);
    let all = calls as usize * checked.names().len();
    assert!(tally.out_of_range > 0 && tally.values > all / 2 && tally.derivatives > all / 3, "{tally:?} of {all}");
}

#[test]
fn on_the_processor() {
    check_all(Device::Cpu, 24);
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "it needs a GPU, or the stand-in for one"]
fn on_a_gpu() {
    check_all(Device::Cuda(0), 4);
}

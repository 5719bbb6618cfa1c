//! `opforge import-paddle`: PaddlePaddle's op definitions in our language.
//!
//! Each op is converted by itself. The build's own checks then judge the whole, and an op that they refuse is tried in
//! a plainer form, or else skipped.

mod gradient;
mod op;
mod read;
mod signature;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use op::{Converted, Fidelity, Files};
use opforge::__private::definitions::SIGNATURES;
use opforge_codegen::{Checked, Definitions, Source, Standard};

use crate::{Outcome, create, print};

#[derive(clap::Args)]
#[command(after_help = "\
Writes ops.yaml and backward.yaml, and in kernels.rs the signature of each function that is left to write.

Examples:
  opforge import-paddle paddle_ops.yaml paddle_backward.yaml --out imported
  opforge import-paddle paddle_ops.yaml paddle_backward.yaml --out imported --only cube,total")]
pub struct Args {
    /// Paddle's file of ops
    ops: PathBuf,
    /// Paddle's file of gradients
    backward: PathBuf,
    /// Where the files go. It may exist, but no file in it is overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Convert only these ops, and those that they call
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
}

const HEADER: &str = "# Converted from PaddlePaddle's definitions. Those name no dtypes, so only a tensor that takes a gradient is held\n\
                      # to be a float, and no choices, so a `str` takes any text.\n";

/// The ops that are still in the running, in the order of the file, and those that are out.
struct Import {
    files: Files,
    ops: Vec<Candidate>,
    skipped: Vec<(String, String)>,
}

struct Candidate {
    name: String,
    fidelity: Fidelity,
    converted: Converted,
}

pub fn run(args: &Args) -> Outcome {
    let mut skipped = Vec::new();
    let (order, ops) = by_name(read::entries(&args.ops, "op")?, &mut skipped);
    if let Some(unknown) =
        args.only.iter().find(|&name| !ops.contains_key(name) && skipped.iter().all(|it| it.0 != *name))
    {
        return Err(format!("{} has no op `{unknown}`", args.ops.display()).into());
    }
    skipped.retain(|(name, _)| args.only.is_empty() || args.only.contains(name));
    let mut damaged_gradients = Vec::new();
    let (_, gradients) = by_name(read::entries(&args.backward, "backward_op")?, &mut damaged_gradients);

    let mut import = Import { files: Files { ops, gradients }, ops: Vec::new(), skipped };
    let mut pending = if args.only.is_empty() { order.clone() } else { args.only.clone() };
    let mut seen = HashSet::new();
    while let Some(name) = pending.pop() {
        if seen.insert(name.clone())
            && let Some(op) = import.convert(name, Fidelity::Full)
        {
            pending.extend(op.converted.callees.iter().cloned());
            import.ops.push(op);
        }
    }
    import.ops.sort_by_cached_key(|op| order.iter().position(|name| *name == op.name));
    let checked = import.settle()?;
    import.skipped.sort();

    print(std::io::stdout(), &import.report(&damaged_gradients))?;
    if import.ops.is_empty() {
        return Err(format!("{} has no op that converts, so nothing was written", args.ops.display()).into());
    }
    let [ops, backward] = import.texts();
    create(&args.out, &[("ops.yaml", ops), ("backward.yaml", backward), ("kernels.rs", import.kernels(&checked)?)])?;
    let (count, skipped, out) = (import.ops.len(), import.skipped.len(), args.out.display());
    print(std::io::stdout(), &format!("Converted {count} of {} ops into {out}.\n", count + skipped))?;
    Ok(ExitCode::SUCCESS)
}

/// The names in their order, and the first entry of each.
fn by_name(
    entries: Vec<Result<read::Entry, read::Damaged>>,
    skipped: &mut Vec<(String, String)>,
) -> (Vec<String>, HashMap<String, read::Entry>) {
    let (mut order, mut by_name) = (Vec::new(), HashMap::new());
    for entry in entries {
        match entry {
            Ok(entry) if by_name.contains_key(&entry.name) => {
                skipped.push((format!("a second {}", entry.name), "the first of that name stands".to_owned()));
            }
            Ok(entry) => {
                order.push(entry.name.clone());
                by_name.insert(entry.name.clone(), entry);
            }
            Err(read::Damaged { name, reason }) => skipped.push((name, reason)),
        }
    }
    (order, by_name)
}

impl Import {
    fn convert(&mut self, name: String, fidelity: Fidelity) -> Option<Candidate> {
        match op::convert(self.files.ops.get(&name)?, &self.files, fidelity) {
            Ok(converted) => Some(Candidate { name, fidelity, converted }),
            Err(reason) => {
                self.skipped.push((name, reason));
                None
            }
        }
    }

    fn texts(&self) -> [String; 2] {
        let joined = |part: fn(&Converted) -> &str| self.ops.iter().map(|op| part(&op.converted)).collect::<String>();
        [joined(|it| &it.ops), joined(|it| &it.backward)].map(|entries| HEADER.to_owned() + &entries)
    }

    /// Simplifies or skips each op that has an error, until none has.
    fn settle(&mut self) -> Result<Checked, String> {
        let standard = Standard::parse(SIGNATURES);
        loop {
            let [ops, backward] = self.texts();
            let definitions =
                Definitions::new().ops(Source::new("ops", ops)).backward(Source::new("backward", backward));
            let (checked, diagnostics) = Checked::new(&definitions, &standard);
            // A rule that calls a skipped op would find a standard one of that name, which may mean something else.
            let mut culprits = BTreeMap::new();
            for (at, op) in self.ops.iter().enumerate() {
                let lost = op.converted.callees.iter().find(|callee| self.ops.iter().all(|op| op.name != **callee));
                culprits.extend(lost.map(|callee| (at, format!("it calls `{callee}`, which was skipped"))));
            }
            for (position, message) in diagnostics.causes() {
                if let Some(at) = self.op_at(&position.file, position.line) {
                    culprits.entry(at).or_insert_with(|| message.to_owned());
                }
            }
            if culprits.is_empty() {
                return checked.ok_or_else(|| format!("the converted files do not pass the checks:\n{diagnostics}"));
            }
            for (at, reason) in culprits.into_iter().rev() {
                let Candidate { name, fidelity, .. } = self.ops.remove(at);
                if fidelity == Fidelity::Plain {
                    self.skipped.push((name, reason));
                } else if let Some(mut plain) = self.convert(name, Fidelity::Plain) {
                    plain.converted.notes.push(format!("in full, {reason}"));
                    self.ops.insert(at, plain);
                }
            }
        }
    }

    /// The op that wrote a line of one of the files.
    fn op_at(&self, file: &str, line: usize) -> Option<usize> {
        let mut end = HEADER.lines().count();
        self.ops.iter().position(|Candidate { converted, .. }| {
            end += if file == "ops" { &converted.ops } else { &converted.backward }.lines().count();
            line <= end
        })
    }

    fn report(&self, damaged_gradients: &[(String, String)]) -> String {
        let (mut dropped, mut text) = (BTreeMap::<&str, usize>::new(), String::new());
        self.ops.iter().flat_map(|op| &op.converted.dropped).for_each(|key| *dropped.entry(key).or_default() += 1);
        for (key, count) in dropped {
            let _ = writeln!(text, "dropped {key}: {count} {}", if count == 1 { "entry" } else { "entries" });
        }
        for Candidate { name, converted, .. } in &self.ops {
            text.extend(converted.notes.iter().map(|note| format!("in {name}: {note}\n")));
        }
        for (name, reason) in damaged_gradients.iter().chain(&self.skipped) {
            let _ = writeln!(text, "skipped {name}: {reason}");
        }
        text.lines().map(|line| line.replace(char::is_control, " ") + "\n").collect()
    }

    fn kernels(&self, checked: &Checked) -> Result<String, opforge_codegen::UnknownOp> {
        let mut functions = String::new();
        for name in self.ops.iter().flat_map(|op| &op.converted.names) {
            for declaration in checked.functions(name)? {
                let _ = write!(functions, "\n#[kernel(in super)]\n{declaration} {{\n    todo!()\n}}\n");
            }
        }
        let imports = ["kernel::Context", "DType", "Meta", "Result", "Tensor", "kernel"];
        let imports =
            imports.into_iter().filter(|path| path.rsplit("::").next().is_some_and(|name| functions.contains(name)));
        let about = "//! The functions that are left to write. Declare this module beside `opforge::include_ops!()`.\n\
                     #![allow(non_snake_case, reason = \"the names are Paddle's\")]";
        Ok(format!("{about}\n\nuse opforge::{{{}}};\n{functions}", imports.collect::<Vec<_>>().join(", ")))
    }
}

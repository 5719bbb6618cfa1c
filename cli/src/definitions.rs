//! The definition files that the commands read.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use opforge::__private::definitions as standard;
use opforge_codegen::{Checked, Definitions, Source, Standard, UnknownOp};

use crate::packages::Packages;
use crate::{Outcome, print};

/// A user's files, or with none the standard ops.
#[derive(clap::Args)]
pub struct Files {
    /// A file of ops; may be given more than once
    #[arg(long, value_name = "FILE")]
    pub ops: Vec<PathBuf>,
    /// A file of gradients; may be given more than once
    #[arg(long, value_name = "FILE")]
    pub backward: Vec<PathBuf>,
}

impl Files {
    pub fn are_standard(&self) -> bool {
        self.ops.is_empty() && self.backward.is_empty()
    }

    /// Prints every diagnostic, and returns the definitions if they have no errors.
    pub fn check(&self) -> Result<Option<Checked>, Box<dyn Error>> {
        let (checked, diagnostics) = match self.ops.iter().chain(&self.backward).next() {
            None => {
                let definitions = Definitions::new().ops(Source::new("ops.yaml", standard::OPS));
                let definitions = definitions.backward(Source::new("backward.yaml", standard::BACKWARD));
                Checked::new(&definitions, &Standard::none())
            }
            Some(first) => {
                let (definitions, known) = (self.read()?, Standard::parse(standard::SIGNATURES));
                match Checked::new(&definitions, &known) {
                    (_, diagnostics) if diagnostics.wanted_libraries().next().is_some() => {
                        let packages = Packages::around(first)?;
                        packages.check(definitions, packages.own(), &known)?.1
                    }
                    outcome => outcome,
                }
            }
        };
        print(std::io::stderr(), &diagnostics.to_string())?;
        Ok(checked)
    }

    /// Those of the crate in this folder, under the usual names.
    pub fn of_crate(folder: &Path) -> Self {
        let backward = Some(folder.join("backward.yaml")).filter(|path| path.exists());
        Self { ops: vec![folder.join("ops.yaml")], backward: Vec::from_iter(backward) }
    }

    pub fn read(&self) -> Result<Definitions, String> {
        let mut definitions = Definitions::new();
        for path in &self.ops {
            definitions = definitions.ops(read(path)?);
        }
        for path in &self.backward {
            definitions = definitions.backward(read(path)?);
        }
        Ok(definitions)
    }

    /// Prints what `view` shows of an op.
    pub fn show(&self, view: impl FnOnce(&Checked) -> Result<String, UnknownOp>) -> Outcome {
        let Some(checked) = self.check()? else { return Ok(ExitCode::FAILURE) };
        let hint = if self.ops.is_empty() { "\nhelp: for an op of your own, name its file with `--ops`" } else { "" };
        print(std::io::stdout(), &view(&checked).map_err(|unknown| format!("{unknown}{hint}"))?)?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn read(path: &Path) -> Result<Source, String> {
    Source::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

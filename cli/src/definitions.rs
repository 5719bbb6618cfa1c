//! The definition files that `check`, `explain` and `expand` read.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use opforge::__private::definitions as standard;
use opforge_codegen::{Checked, Definitions, Source, Standard, UnknownOp};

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
    /// Prints every diagnostic, and returns the definitions if they have no errors.
    pub fn check(&self) -> Result<Option<Checked>, Box<dyn Error>> {
        let read =
            |path: &PathBuf| Source::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()));
        let (mut definitions, mut known) = (Definitions::new(), Standard::none());
        if self.ops.is_empty() && self.backward.is_empty() {
            definitions = definitions.ops(Source::new("ops.yaml", standard::OPS));
            definitions = definitions.backward(Source::new("backward.yaml", standard::BACKWARD));
        } else {
            known = Standard::parse(standard::SIGNATURES);
        }
        for path in &self.ops {
            definitions = definitions.ops(read(path)?);
        }
        for path in &self.backward {
            definitions = definitions.backward(read(path)?);
        }
        let (checked, diagnostics) = Checked::new(&definitions, &known);
        print(std::io::stderr(), &diagnostics.to_string())?;
        Ok(checked)
    }

    /// Prints what `view` shows of an op.
    pub fn show(&self, view: impl FnOnce(&Checked) -> Result<String, UnknownOp>) -> Outcome {
        let Some(checked) = self.check()? else { return Ok(ExitCode::FAILURE) };
        let hint = if self.ops.is_empty() { "\nhelp: for an op of your own, name its file with `--ops`" } else { "" };
        print(std::io::stdout(), &view(&checked).map_err(|unknown| format!("{unknown}{hint}"))?)?;
        Ok(ExitCode::SUCCESS)
    }
}

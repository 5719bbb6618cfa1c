//! Finds the libraries that definitions call, among the dependencies that cargo knows of.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use opforge_codegen::{Checked, Definitions, Diagnostics, Standard};
use serde_json::Value as Json;

use crate::definitions::Files;

type Outcome = (Option<Checked>, Diagnostics);

/// What `cargo metadata` says.
pub struct Packages(Json);

impl Packages {
    /// Those that the crate which holds this file leads to.
    pub fn around(file: &Path) -> Result<Self, Box<dyn Error>> {
        let failure =
            |cause: &str| format!("{} calls other libraries, which cargo cannot find: {cause}", file.display());
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        // With no filter, cargo downloads the dependencies of every platform, which no build has needed.
        cargo.args(["metadata", "--format-version", "1", "--filter-platform", "host-tuple"]);
        cargo.current_dir(std::path::absolute(file)?.with_file_name(""));
        let output = cargo.output().map_err(|error| failure(&error.to_string()))?;
        if !output.status.success() {
            return Err(failure(String::from_utf8_lossy(&output.stderr).trim()).into());
        }
        Ok(Self(serde_json::from_slice(&output.stdout)?))
    }

    /// The id of that crate.
    pub fn own(&self) -> &Json {
        &self.0["resolve"]["root"]
    }

    /// Adds to a package's definitions each library that they call, and checks them.
    pub fn check(
        &self,
        mut definitions: Definitions,
        package: &Json,
        standard: &Standard,
    ) -> Result<(Definitions, Outcome), Box<dyn Error>> {
        loop {
            let outcome = Checked::new(&definitions, standard);
            let next = outcome.1.wanted_libraries().find_map(|(path, _)| Some((path, self.dependency(package, path)?)));
            let Some((path, (id, folder))) = next else { return Ok((definitions, outcome)) };
            let unreadable = |error| format!("{error}\nhelp: only `cargo build` finds the ops of `{path}` elsewhere");
            let (library, (_, diagnostics)) =
                self.check(Files::of_crate(folder).read().map_err(unreadable)?, id, standard)?;
            if diagnostics.has_errors() {
                return Ok((definitions, (None, diagnostics)));
            }
            definitions = definitions.library(path, library);
        }
    }

    /// The id and the folder of the crate that a path starts with.
    fn dependency(&self, package: &Json, path: &str) -> Option<(&Json, &Path)> {
        let node = with_id(&self.0["resolve"]["nodes"], package)?;
        let name = path.split("::").next()?;
        // A dependency for tests alone may lead back to this crate.
        let is_normal =
            |it: &Json| it["dep_kinds"].as_array().is_some_and(|all| all.iter().any(|it| it["kind"].is_null()));
        let id = &node["deps"].as_array()?.iter().find(|it| it["name"] == name && is_normal(it))?["pkg"];
        Some((id, Path::new(with_id(&self.0["packages"], id)?["manifest_path"].as_str()?).parent()?))
    }
}

fn with_id<'a>(list: &'a Json, id: &Json) -> Option<&'a Json> {
    list.as_array()?.iter().find(|item| item["id"] == *id)
}

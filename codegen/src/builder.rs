//! The entry points for a build script.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use quote::quote;

use crate::compile::{compile, interfaces};
use crate::emit::{Target, candle, python};
use crate::tokens::library_path;
use crate::{Definitions, Diagnostics, Source, Standard, carrier};

/// Unoptimised, laying out the code of the deepest expression takes more stack than a main thread has.
pub(crate) const STACK_BYTES: usize = 64 << 20;

/// How cargo passes on the path of the standard signatures.
const SIGNATURES: &str = "DEP_OPFORGE_SIGNATURES";

/// The file that `include_ops!` includes.
const GENERATED: &str = "opforge_ops.rs";

/// Generates the ops of one pair of files, for `opforge::include_ops!()`. The second file may be absent.
///
/// ```no_run
/// // In the `main` of build.rs:
/// opforge_codegen::build("ops.yaml", "backward.yaml");
/// ```
///
/// If a definition is invalid, this prints every error and ends the build script with a failure.
pub fn build(ops: impl AsRef<Path>, backward: impl AsRef<Path>) {
    Builder::new().ops(ops).backward(backward).build();
}

/// [`build`] for any number of files. Paths are relative to the crate's root.
///
/// ```no_run
/// opforge_codegen::Builder::new().ops("ops/losses.yaml").ops("ops/norms.yaml").backward("ops/backward.yaml").build();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    ops: Vec<PathBuf>,
    backward: Vec<PathBuf>,
    standard: bool,
    candle: bool,
    torch: bool,
}

impl Builder {
    /// A builder with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file of `op` entries.
    pub fn ops(mut self, path: impl AsRef<Path>) -> Self {
        self.ops.push(path.as_ref().to_owned());
        self
    }

    /// Adds a file of `backward_op` entries, which may be absent.
    pub fn backward(mut self, path: impl AsRef<Path>) -> Self {
        self.backward.push(path.as_ref().to_owned());
        self
    }

    /// Also makes a module `candle_ops`, with a function on candle's tensors for each op. The crate must depend on
    /// `opforge-candle`.
    pub fn candle(mut self) -> Self {
        self.candle = true;
        self
    }

    /// Also writes the Python functions and stubs of a package for PyTorch, such as `opforge new --torch` makes.
    pub fn torch(mut self) -> Self {
        self.torch = true;
        self
    }

    /// Builds the standard ops, and passes their signatures on to the build scripts of dependent crates.
    #[doc(hidden)]
    pub fn standard(mut self) -> Self {
        self.standard = true;
        self
    }

    /// Generates the code. If a definition is invalid, prints every error and ends the build script with a failure.
    pub fn build(self) {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || self.run());
        let outcome = worker
            .map_err(|error| format!("error: cannot start a thread: {error}"))
            .and_then(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        if let Err(errors) = outcome {
            eprintln!("{errors}");
            std::process::exit(1);
        }
    }

    fn run(&self) -> Result<(), String> {
        let (out_dir, definitions) = (out_dir()?, self.read()?);
        let target = if self.standard { Target::Standard } else { Target::User };
        let (compiled, diagnostics) = compile(&definitions, &self.read_standard()?, target);
        if diagnostics.wanted_libraries().next().is_some() && !self.standard {
            self.watch(&out_dir);
            return self.write(&out_dir, &definitions, deferred(&definitions, &diagnostics));
        }
        for line in diagnostics.warnings().flat_map(str::lines) {
            println!("cargo::warning={line}");
        }
        let (library, code) = compiled.ok_or_else(|| diagnostics.errors().collect::<Vec<_>>().join("\n\n"))?;
        // Only now: cargo runs a failed script again anyway, and would print these lines above the errors.
        self.watch(&out_dir);

        self.write(&out_dir, &definitions, crate::format(code))?;
        if self.standard {
            let path = out_dir.join("signatures.txt");
            let signatures = Standard::describe(&library, &definitions);
            write_if_changed(&path, &signatures)?;
            // A procedural macro cannot see cargo's metadata, so `define_ops!` carries the text along.
            let carrier = quote! {
                #[doc(hidden)]
                #[macro_export]
                macro_rules! __define_ops {
                    ($($input:tt)*) => { $crate::__private::define_ops_with! { #signatures, $($input)* } };
                }
            };
            write_if_changed(&out_dir.join("define_ops.rs"), &carrier.to_string())?;
            println!("cargo::metadata=SIGNATURES={}", path.display());
        }
        Ok(())
    }

    /// Writes the ops, and their functions for other frameworks.
    fn write(&self, out_dir: &Path, definitions: &Definitions, mut code: String) -> Result<(), String> {
        let ops = if self.candle || self.torch { interfaces(definitions) } else { Vec::new() };
        if self.candle {
            let functions = candle::functions(&ops, &quote!(super));
            code += &crate::format(quote! {
                /// These ops as functions on candle's tensors.
                pub mod candle_ops { #functions }
            });
        }
        if self.torch {
            write_if_changed(&out_dir.join("_ops.py"), &python::functions(&ops, python::Form::Module))?;
            write_if_changed(&out_dir.join("_ops.pyi"), &python::functions(&ops, python::Form::Stub))?;
        }
        write_if_changed(&out_dir.join(GENERATED), &code)
    }

    fn read(&self) -> Result<Definitions, String> {
        let mut definitions = Definitions::new();
        for path in &self.ops {
            definitions = definitions.ops(Source::read(path).map_err(|error| cannot("read", path, &error))?);
        }
        for path in &self.backward {
            match Source::read(path) {
                Ok(source) => definitions = definitions.backward(source),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(cannot("read", path, &error)),
            }
        }
        Ok(definitions)
    }

    fn watch(&self, out_dir: &Path) {
        let (present, absent): (Vec<_>, Vec<_>) = self.ops.iter().chain(&self.backward).partition(|path| path.exists());
        // Without links, an absent file is noticed once an op names an entry of it: the build fails until it is there.
        let (links, signatures) = (links_to(&absent, out_dir).ok(), env::var_os(SIGNATURES).map(PathBuf::from));
        for path in present.into_iter().chain(&links).chain(&signatures) {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }

    fn read_standard(&self) -> Result<Standard, String> {
        if self.standard {
            return Ok(Standard::none());
        }
        let path = env::var_os(SIGNATURES)
            .ok_or("error: the generated ops need `opforge`: add it under [dependencies] in Cargo.toml")?;
        let text = fs::read_to_string(&path).map_err(|error| cannot("read", path.as_ref(), &error))?;
        Ok(Standard::parse(&text))
    }
}

/// The standard ops as functions on candle's tensors, for the build script of opforge-candle.
pub fn build_standard_for_candle() -> Result<(), String> {
    let ops = interfaces(&Builder::new().read_standard()?.definitions());
    let code = crate::format(candle::functions(&ops, &quote!(::opforge::ops)));
    println!("cargo::rerun-if-changed={}", env::var(SIGNATURES).unwrap_or_default());
    write_if_changed(&out_dir()?.join(GENERATED), &code)
}

fn out_dir() -> Result<PathBuf, String> {
    Ok(env::var_os("OUT_DIR").ok_or("error: OUT_DIR is not set: call this from a build script")?.into())
}

/// Leaves definitions that call other libraries to `define_ops!`, since only a macro can reach those.
fn deferred(definitions: &Definitions, diagnostics: &Diagnostics) -> String {
    // If a path is wrong, rustc quotes its line.
    let imports = diagnostics.wanted_libraries().map(|(path, position)| {
        let (module, place) = (library_path(path).to_string().replace(' ', ""), position.to_string());
        let place = place.escape_debug();
        format!("const _: () = {{ let _ = &{module}::OPS; }}; // {place} needs `{path}` to be a library of ops\n")
    });
    imports.collect::<String>() + &format!("::opforge::__define_ops! {{ {} }}\n", carrier::write(definitions))
}

/// A folder of dangling links, which changes when one of their targets appears. Watching an absent path itself would
/// make cargo run the script on every build.
fn links_to(absent: &[&PathBuf], out_dir: &Path) -> io::Result<PathBuf> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;

    let folder = out_dir.join("absent");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    for (index, path) in absent.iter().enumerate() {
        symlink(std::path::absolute(path)?, folder.join(index.to_string()))?;
    }
    // A folder made during this run would itself count as a change.
    filetime::set_file_mtime(&folder, filetime::FileTime::from_unix_time(1, 0))?;
    Ok(folder)
}

fn write_if_changed(path: &Path, contents: &str) -> Result<(), String> {
    if fs::read(path).is_ok_and(|old| old == contents.as_bytes()) {
        return Ok(());
    }
    fs::write(path, contents).map_err(|error| cannot("write", path, &error))
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> String {
    format!("error: cannot {verb} {}: {error}", path.display())
}

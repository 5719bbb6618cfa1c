//! `opforge new`: a crate with one op, or a Python package.

mod origin;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::origin::Origin;
use crate::{Outcome, create, print};

#[derive(clap::Args)]
#[command(after_help = "\
Without --path or --git, the crate depends on the source that this command was installed from.

Examples:
  opforge new my-ops
  opforge new --torch my-ops
  opforge new my-ops --path ../opforge
  opforge new . --name my-ops --git file:///srv/git/opforge --rev main")]
pub struct Args {
    /// The crate's folder. It may exist, but no file in it is overwritten
    dir: PathBuf,
    /// The crate's name [default: that of the folder]
    #[arg(long)]
    name: Option<String>,
    /// Make it a Python package, whose ops take and give PyTorch's tensors
    #[arg(long)]
    torch: bool,
    /// Depend on this checkout of opforge
    #[arg(long, value_name = "DIR", conflicts_with_all = ["git", "rev"])]
    path: Option<PathBuf>,
    /// Depend on this git repository of opforge
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// The commit, tag or branch of that repository [default: its head]
    #[arg(long, requires = "git")]
    rev: Option<String>,
}

pub fn run(args: &Args) -> Outcome {
    let name = args.name.clone().map_or_else(|| folder_name(&args.dir), Ok)?;
    check_name(&name)
        .and_then(|()| if args.torch { check_python_name(&name) } else { Ok(()) })
        .map_err(|why| format!("a crate cannot be named `{name}`: {why}\nhelp: choose one with `--name`"))?;
    let origin = match (&args.path, &args.git) {
        (Some(path), _) => Origin::checkout(path)?,
        (_, Some(url)) => Origin::git(url, args.rev.as_deref())?,
        _ => Origin::of_this_command()?,
    };
    let (module, dir) = (name.replace('-', "_"), args.dir.display());
    let (mut files, next) = if args.torch {
        (package_files(&name, &module, &origin), format!("`pip install .`, and then `import {module}` in Python"))
    } else {
        (crate_files(&name, &module, &origin), "`cargo run` and `cargo test`".to_owned())
    };
    files.push(("ops.yaml".into(), include_str!("../../template/ops.yaml").into()));
    files.push(("backward.yaml".into(), include_str!("../../template/backward.yaml").into()));
    create(&args.dir, &files)?;
    let next = format!("Its op is in ops.yaml. In that folder, try {next}.");
    print(std::io::stdout(), &format!("Created `{name}` in {dir}, on opforge from {origin}.\n{next}\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn folder_name(dir: &Path) -> Result<String, String> {
    // `.` and `..` have a name only once they are resolved.
    let name = dir.file_name().map(Into::into).or_else(|| dir.canonicalize().ok()?.file_name().map(PathBuf::from));
    let name = name.ok_or_else(|| format!("{} has no name for the crate\nhelp: give one with `--name`", dir.display()));
    Ok(name?.display().to_string())
}

fn check_name(name: &str) -> Result<(), &'static str> {
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return Err("it must start with an ASCII letter");
    }
    if !name.chars().all(|each| each.is_ascii_alphanumeric() || matches!(each, '-' | '_')) {
        return Err("it may hold only ASCII letters, digits, `-` and `_`");
    }
    match name.replace('-', "_").as_str() {
        "opforge" | "opforge_codegen" | "opforge_kernels" | "opforge_macros" => Err("it depends on one of that name"),
        "std" | "core" | "alloc" | "proc_macro" | "test" => Err("Rust has a library of that name"),
        "build" | "deps" | "examples" | "incremental" => Err("cargo has a build folder of that name"),
        // syn does not know the newest keyword.
        name if name == "gen" || syn::parse_str::<syn::Ident>(name).is_err() => Err("it is a Rust keyword"),
        _ => Ok(()),
    }
}

fn check_python_name(name: &str) -> Result<(), &'static str> {
    const KEYWORDS: &str = "False None True and assert class def del elif except finally from global import is lambda \
        nonlocal not or pass raise with";
    match name.replace('-', "_").as_str() {
        "torch" | "opforge_torch" => Err("it depends on one of that name"),
        "aten" | "prim" | "prims" | "inductor" | "quantized" => Err("PyTorch has ops of its own under that name"),
        name if KEYWORDS.split(' ').any(|keyword| keyword == name) => Err("it is a Python keyword"),
        name if name.ends_with('_') => Err("a Python package's name must end in a letter or a digit"),
        _ => Ok(()),
    }
}

fn crate_files(name: &str, module: &str, origin: &Origin) -> Vec<(String, String)> {
    let manifest = format!(
        include_str!("../../template/Cargo.toml.in"),
        name = name,
        rust_version = env!("CARGO_PKG_RUST_VERSION"),
        opforge = origin.dependency(None),
        codegen = origin.dependency(Some("codegen")),
    );
    vec![
        ("Cargo.toml".into(), manifest),
        (".gitignore".into(), "/target\n".into()),
        ("build.rs".into(), include_str!("../../template/build.rs").into()),
        ("src/lib.rs".into(), include_str!("../../template/src/lib.rs").into()),
        ("src/main.rs".into(), include_str!("../../template/src/main.rs").replace("CRATE", module)),
    ]
}

fn package_files(name: &str, module: &str, origin: &Origin) -> Vec<(String, String)> {
    let manifest = format!(
        include_str!("../../template/torch/Cargo.toml.in"),
        name = name,
        rust_version = env!("CARGO_PKG_RUST_VERSION"),
        opforge = origin.dependency(None),
        codegen = origin.dependency(Some("codegen")),
        torch = origin.dependency(Some("hosts/torch")),
    );
    let project = format!(include_str!("../../template/torch/pyproject.toml.in"), name = name, module = module);
    vec![
        ("Cargo.toml".into(), manifest),
        ("pyproject.toml".into(), project),
        (".gitignore".into(), "/target\n__pycache__/\n".into()),
        ("build.rs".into(), include_str!("../../template/torch/build.rs").into()),
        ("src/lib.rs".into(), include_str!("../../template/torch/lib.rs").into()),
        (format!("python/{module}/__init__.py"), include_str!("../../template/torch/__init__.py.in").into()),
        (format!("python/{module}/py.typed"), String::new()),
    ]
}

//! `opforge new`: a crate with one op.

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
  opforge new my-ops --path ../opforge
  opforge new . --name my-ops --git file:///srv/git/opforge --rev main")]
pub struct Args {
    /// The crate's folder. It may exist, but no file in it is overwritten
    dir: PathBuf,
    /// The crate's name [default: that of the folder]
    #[arg(long)]
    name: Option<String>,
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
        .map_err(|why| format!("a crate cannot be named `{name}`: {why}\nhelp: choose one with `--name`"))?;
    let origin = match (&args.path, &args.git) {
        (Some(path), _) => Origin::checkout(path)?,
        (_, Some(url)) => Origin::git(url, args.rev.as_deref())?,
        _ => Origin::of_this_command()?,
    };
    create(&args.dir, &files(&name, &origin))?;
    let dir = args.dir.display();
    let next = "Its op is in ops.yaml. In that folder, try `cargo run` and `cargo test`.";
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

fn files(name: &str, origin: &Origin) -> Vec<(&'static str, String)> {
    let manifest = format!(
        include_str!("../../template/Cargo.toml.in"),
        name = name,
        rust_version = env!("CARGO_PKG_RUST_VERSION"),
        opforge = origin.dependency(None),
        codegen = origin.dependency(Some("codegen")),
    );
    vec![
        ("Cargo.toml", manifest),
        (".gitignore", "/target\n".into()),
        ("ops.yaml", include_str!("../../template/ops.yaml").into()),
        ("backward.yaml", include_str!("../../template/backward.yaml").into()),
        ("build.rs", include_str!("../../template/build.rs").into()),
        ("src/lib.rs", include_str!("../../template/src/lib.rs").into()),
        ("src/main.rs", include_str!("../../template/src/main.rs").replace("CRATE", &name.replace('-', "_"))),
    ]
}

//! Where a new crate gets opforge from.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use serde_json::Value as Json;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";

pub enum Origin {
    /// An absolute path, as text.
    Checkout(String),
    Git {
        url: String,
        rev: Option<String>,
    },
    /// This command's version, in the registry with this index or else on crates.io.
    Registry(Option<String>),
}

impl Origin {
    pub fn checkout(path: &Path) -> Result<Self, String> {
        // The standard library's form of a path on Windows, with `\\?\`, is no use to `include_str!`.
        let root = dunce::canonicalize(path).map_err(|error| format!("cannot open {}: {error}", path.display()))?;
        if let Some(missing) =
            ["Cargo.toml", "ops.yaml", "codegen/Cargo.toml"].iter().find(|file| !root.join(file).is_file())
        {
            return Err(format!("{} is not a checkout of opforge: it has no {missing}", path.display()));
        }
        let text = root.to_str().ok_or_else(|| format!("cargo needs a path in UTF-8, not {}", root.display()))?;
        Ok(Self::Checkout(text.to_owned()))
    }

    pub fn git(url: &str, rev: Option<&str>) -> Result<Self, String> {
        if !url.split_once("://").is_some_and(|(scheme, rest)| !scheme.is_empty() && !rest.is_empty()) {
            return Err(format!("`{url}` is not a URL: cargo needs https://, ssh:// or file:// at its start"));
        }
        Ok(Self::Git { url: url.to_owned(), rev: rev.map(str::to_owned) })
    }

    /// What `cargo install` recorded, or else the folder in which the command was built.
    pub fn of_this_command() -> Result<Self, String> {
        if let Some(origin) = installed_source().as_deref().and_then(Self::from_source_id) {
            return Ok(origin);
        }
        let built_in = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
        // `cargo package` adds this file.
        if built_in.join("Cargo.toml.orig").exists() {
            return Ok(Self::Registry(None));
        }
        let root = built_in.parent().unwrap_or(&built_in);
        // Cargo marks its own checkouts, and deletes them when it likes.
        let is_cached = root.join(".cargo-ok").exists();
        let found = if is_cached { Err("cargo has no record of this copy".into()) } else { Self::checkout(root) };
        found.map_err(|why| format!("the source of this command is unknown: {why}\nhelp: give `--path` or `--git`"))
    }

    /// Reads cargo's name for a source other than a path, such as `git+URL?branch=main#COMMIT`.
    fn from_source_id(id: &str) -> Option<Self> {
        Some(match id.split_once('+')? {
            _ if id == CRATES_IO => Self::Registry(None),
            ("registry", index) => Self::Registry(Some(index.to_owned())),
            ("sparse", _) => Self::Registry(Some(id.to_owned())),
            ("git", rest) => {
                let (url, commit) = rest.rsplit_once('#')?;
                Self::Git { url: url.split('?').next()?.to_owned(), rev: Some(commit.to_owned()) }
            }
            _ => return None,
        })
    }

    /// The TOML that asks for the crate in this folder of the repository, or for the one at its root.
    pub fn dependency(&self, folder: Option<&str>) -> String {
        // JSON's escapes are also TOML's.
        let quoted = |text: &str| Json::from(text).to_string();
        match self {
            Self::Checkout(root) => {
                let path = folder.map_or_else(|| root.into(), |folder| Path::new(root).join(folder));
                format!("{{ path = {} }}", quoted(&path.to_string_lossy()))
            }
            Self::Git { url, rev: None } => format!("{{ git = {} }}", quoted(url)),
            Self::Git { url, rev: Some(rev) } => format!("{{ git = {}, rev = {} }}", quoted(url), quoted(rev)),
            Self::Registry(None) => quoted(VERSION),
            Self::Registry(Some(index)) => format!("{{ version = \"{VERSION}\", registry-index = {} }}", quoted(index)),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkout(place) | Self::Git { url: place, rev: None } => f.write_str(place),
            Self::Git { url, rev: Some(rev) } => write!(f, "{url} at {rev}"),
            Self::Registry(index) => write!(f, "{}, version {VERSION}", index.as_deref().unwrap_or("crates.io")),
        }
    }
}

/// `cargo install` lists each package as `NAME VERSION (SOURCE)`, in a file beside the `bin` folder.
fn installed_source() -> Option<String> {
    let command = env::current_exe().ok()?.canonicalize().ok()?;
    let record: Json =
        serde_json::from_slice(&fs::read(command.parent()?.parent()?.join(".crates2.json")).ok()?).ok()?;
    let start = format!("{} {VERSION} (", env!("CARGO_PKG_NAME"));
    let mut packages = record.get("installs")?.as_object()?.keys();
    packages.find_map(|package| Some(package.strip_prefix(&start)?.strip_suffix(')')?.to_owned()))
}

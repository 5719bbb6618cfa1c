//! Cuts one of Paddle's files into entries, each of which is parsed alone so that damage stays where it is.

use std::collections::BTreeMap;
use std::path::Path;

use granit_parser::{Event, Parser};

/// Real files have a few hundred KiB.
const MAX_BYTES: u64 = 4 << 20;

/// The text under each key. That of a nested key is under `outer.inner`, and the items of a list are joined by commas.
pub struct Entry {
    pub name: String,
    fields: BTreeMap<String, String>,
}

impl Entry {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn require(&self, key: &str) -> Result<&str, String> {
        self.get(key).ok_or_else(|| format!("`{}` has no `{key}`", self.name))
    }

    /// The names that are listed under a key.
    pub fn names(&self, key: &str) -> Vec<&str> {
        self.get(key).map(super::signature::items).unwrap_or_default()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    pub fn has_kernel(&self) -> bool {
        self.get("kernel.func").or(self.get("kernel")).is_some()
    }
}

/// An entry that cannot be read.
pub struct Damaged {
    /// Or its place, if even the name is lost.
    pub name: String,
    pub reason: String,
}

/// `kind` is the key that names an entry.
pub fn entries(path: &Path, kind: &str) -> Result<Vec<Result<Entry, Damaged>>, String> {
    let cannot_read = |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(|error| cannot_read(&error))?;
    std::io::Read::read_to_end(&mut std::io::Read::take(file, MAX_BYTES + 1), &mut bytes)
        .map_err(|it| cannot_read(&it))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(cannot_read(&format_args!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let parse = |Piece { line, name, text }: Piece| {
        let place = format!("{}:{line}", path.display());
        let damaged = |cause| Damaged {
            name: name.clone().unwrap_or_else(|| place.clone()),
            reason: format!("the entry at {place} is damaged: {cause}"),
        };
        let fields = fields(&text).map_err(damaged)?;
        let name = fields.get(kind).filter(|name| super::signature::is_name(name));
        Ok(Entry { name: name.ok_or_else(|| damaged(format!("it has no name under `{kind}`")))?.clone(), fields })
    };
    Ok(pieces(&text, kind).into_iter().map(parse).collect())
}

struct Piece {
    line: usize,
    name: Option<String>,
    text: String,
}

/// An entry starts at a dash that is no deeper than the first. Where that line is lost, it starts at a leading key
/// which the one before has already.
fn pieces(text: &str, kind: &str) -> Vec<Piece> {
    let (mut pieces, mut margin, mut seen) = (Vec::<Piece>::new(), None, Vec::new());
    let has_content =
        |line: &str| !matches!(line.trim(), "" | "---" | "...") && !line.trim_start().starts_with(['#', '%']);
    for (index, line) in text.lines().enumerate().filter(|(_, line)| has_content(line)) {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        let is_item = content.starts_with('-') && indent <= *margin.get_or_insert(indent);
        let (key, value) = content.trim_start_matches(['-', ' ']).split_once(':').unwrap_or_default();
        let key = key.trim();
        if pieces.is_empty() || is_item || seen.contains(&key) {
            pieces.push(Piece { line: index + 1, name: None, text: String::new() });
            seen.clear();
        }
        seen.extend([kind, "forward", "args"].into_iter().filter(|&leading| leading == key));
        if let Some(last) = pieces.last_mut() {
            if key == kind {
                last.name = value.split_whitespace().next().map(str::to_owned);
            }
            last.text.extend([line, "\n"]);
        }
    }
    pieces
}

fn fields(text: &str) -> Result<BTreeMap<String, String>, String> {
    /// An open map, with the key whose value comes next, or an open list.
    enum Level {
        Map(Option<String>),
        List,
    }
    let (mut fields, mut levels) = (BTreeMap::<String, String>::new(), Vec::new());
    let mut parser = Parser::new_from_str(text);
    while let Some(event) = parser.next_event() {
        match (event.map_err(|error| error.info().to_string())?.0, levels.last_mut()) {
            (Event::MappingStart { .. }, _) => levels.push(Level::Map(None)),
            (Event::SequenceStart { .. }, _) => levels.push(Level::List),
            (Event::Scalar { value, .. }, Some(Level::Map(key @ None))) => *key = Some(value.into_owned()),
            (Event::Scalar { value, .. }, last) => {
                let is_item = matches!(last, Some(Level::List));
                let keys =
                    levels.iter().filter_map(|level| if let Level::Map(key) = level { key.as_deref() } else { None });
                let key = keys.collect::<Vec<_>>().join(".");
                match fields.get_mut(&key) {
                    Some(list) if is_item => list.extend([", ", &value]),
                    Some(_) => return Err(format!("it has `{key}` twice")),
                    None => drop(fields.insert(key, value.into_owned())),
                }
                if let Some(Level::Map(key)) = levels.last_mut() {
                    *key = None;
                }
            }
            (Event::MappingEnd { .. } | Event::SequenceEnd { .. }, _) => {
                levels.pop();
                if let Some(Level::Map(key)) = levels.last_mut() {
                    *key = None;
                }
            }
            (Event::Alias { .. }, _) => return Err("it has an alias".to_owned()),
            _ => {}
        }
    }
    Ok(fields)
}

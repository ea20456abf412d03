//! The config as it was written: all files merged into one tree, each key with its origin.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;

use crate::keys::path::Step;
use crate::{Diagnostic, KeyPath, Location};

const INCLUDE: &str = "$include";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 100;
const MAX_DEPTH: usize = 64;

pub const BOM: char = '\u{feff}';

/// The parser's defaults are JSON5, and missing commas besides.
pub fn json5() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

#[derive(Debug, Clone)]
pub struct Node {
    pub content: Content,
    /// Where the key stands.
    pub declared: Origin,
    /// Where its value stands, which is elsewhere when an `$include` supplies it.
    pub body: Origin,
}

#[derive(Debug, Clone)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

#[derive(Debug, Clone)]
pub struct Origin {
    pub location: Location,
    /// The path within that one file.
    pub local: KeyPath,
}

impl Node {
    pub fn empty(file: &Path) -> Self {
        let location = Location { file: file.into(), line: None };
        let origin = Origin { location, local: KeyPath::default() };
        Self { content: Content::Map(IndexMap::new()), declared: origin.clone(), body: origin }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(map) => map.iter().map(|(key, node)| (key, node.to_value())).collect(),
        }
    }

    /// The deepest node on the way to `path`, and the steps that lead nowhere.
    pub fn nearest<'p>(&self, path: &'p [Step]) -> (&Self, &'p [Step]) {
        let descend = |(step, rest): (&Step, &'p [Step])| {
            let child = match &self.content {
                Content::Scalar(_) => None,
                Content::List(items) => items.get(step.as_index()?),
                Content::Map(map) => map.get(step.as_key()?),
            };
            Some(child?.nearest(rest))
        };
        path.split_first().and_then(descend).unwrap_or((self, path))
    }

    pub fn find(&self, path: &KeyPath) -> Option<&Self> {
        let (node, missing) = self.nearest(path.steps());
        missing.is_empty().then_some(node)
    }

    pub fn diagnose(&self, path: KeyPath, message: impl Into<String>) -> Diagnostic {
        let location = self.nearest(path.steps()).0.declared.location.clone();
        Diagnostic { location, path, message: message.into() }
    }

    /// Where a file other than `file` has a say in this node.
    pub fn location_outside(&self, file: &Path) -> Option<&Location> {
        let own = Some(&self.body.location).filter(|location| *location.file != *file);
        own.or_else(|| match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => items.iter().find_map(|node| node.location_outside(file)),
            Content::Map(map) => map.values().find_map(|node| node.location_outside(file)),
        })
    }

    /// Maps merge and lists join; otherwise the later one wins.
    fn merge(self, later: Self) -> Self {
        let content = match (self.content, later.content) {
            (Content::Map(mut map), Content::Map(overrides)) => {
                for (key, node) in overrides {
                    let merged = match map.shift_remove(&key) {
                        Some(earlier) => earlier.merge(node),
                        None => node,
                    };
                    map.insert(key, merged);
                }
                Content::Map(map)
            }
            (Content::List(items), Content::List(more)) => Content::List([items, more].concat()),
            (_, content) => content,
        };
        Self { content, ..later }
    }
}

/// Texts to read in place of files, so that a change is checked before it is saved.
pub type Drafts = IndexMap<PathBuf, String>;

/// Reads a config and what it includes.
pub struct Reader<'a> {
    /// Includes must stay inside this folder.
    root: PathBuf,
    drafts: &'a Drafts,
    open: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

struct Document {
    file: Arc<Path>,
    newlines: Vec<usize>,
}

impl Document {
    fn origin(&self, offset: usize, local: KeyPath) -> Origin {
        let line = Some(self.newlines.partition_point(|newline| *newline < offset) + 1);
        Origin { location: Location { file: Arc::clone(&self.file), line }, local }
    }
}

impl<'a> Reader<'a> {
    /// Also returns the files that were included, even if one of them is at fault.
    pub fn read(file: &Path, drafts: &'a Drafts) -> (Result<Node, Diagnostic>, Vec<PathBuf>) {
        let folder = folder_of(file);
        let root = fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned());
        let open = fs::canonicalize(file).into_iter().collect();
        let mut reader = Self { root, drafts, open, files: Vec::new() };
        (reader.file(file, &KeyPath::default()), reader.files)
    }

    fn file(&mut self, file: &Path, path: &KeyPath) -> Result<Node, Diagnostic> {
        let fail = |line, message| Diagnostic {
            location: Location { file: file.into(), line },
            path: path.clone(),
            message,
        };
        let text = match self.drafts.get(file) {
            Some(text) => text.clone(),
            None => {
                read_text(file).map_err(|error| fail(None, format!("cannot be read: {error}")))?
            }
        };
        let text = text.trim_start_matches(BOM);
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &json5())
            .map_err(|error| {
                let kind = error.kind();
                let column = error.column_display();
                fail(
                    Some(error.line_display()),
                    format!("not valid JSON5: {kind} (column {column})"),
                )
            })?;
        let Some(value) = parsed.value else { return Ok(Node::empty(file)) };
        let newlines = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let document = Document { file: file.into(), newlines };
        let origin = document.origin(value.start(), KeyPath::default());
        self.node(&document, value, origin, path)
    }

    fn node(
        &mut self,
        document: &Document,
        value: ast::Value<'_>,
        origin: Origin,
        path: &KeyPath,
    ) -> Result<Node, Diagnostic> {
        if path.steps().len() > MAX_DEPTH {
            return Err(complain(&origin, path, format!("is nested more than {MAX_DEPTH} deep")));
        }
        let mut child = |step: Step, offset, value| {
            let origin = document.origin(offset, origin.local.with(step.clone()));
            self.node(document, value, origin, &path.with(step))
        };
        let content = match value {
            ast::Value::Array(array) => Content::List(
                (array.elements.into_iter().enumerate())
                    .map(|(index, item)| child(Step::Index(index), item.start(), item))
                    .collect::<Result<_, _>>()?,
            ),
            ast::Value::Object(object) => {
                let mut map = IndexMap::new();
                for property in object.properties {
                    let offset = property.start();
                    let key = property.name.into_string();
                    let node = child(Step::Key(key.clone()), offset, property.value)?;
                    let again = node.declared.clone();
                    if let Some(first) = map.insert(key.clone(), node) {
                        let first = first.declared.location;
                        let message = format!("is also set at {first}; merge the two");
                        return Err(complain(&again, &path.key(&key), message));
                    }
                }
                if let Some(include) = map.shift_remove(INCLUDE) {
                    return self.include(&include, map, origin, path);
                }
                Content::Map(map)
            }
            scalar => Content::Scalar(whole_if_it_is(scalar.into())),
        };
        Ok(Node { content, declared: origin.clone(), body: origin })
    }

    /// Included files merge in order, and the keys beside `$include` come last.
    fn include(
        &mut self,
        include: &Node,
        siblings: IndexMap<String, Node>,
        origin: Origin,
        path: &KeyPath,
    ) -> Result<Node, Diagnostic> {
        let fail = |message: String| complain(&include.declared, &path.key(INCLUDE), message);
        let names = match include.to_value() {
            Value::String(name) => vec![name],
            list => serde_json::from_value(list)
                .map_err(|_| fail("expected a file name or a list of them".to_owned()))?,
        };
        let mut parts = Vec::new();
        for name in names {
            let file = self.admit(&folder_of(&origin.location.file).join(&name));
            let file = file.map_err(|reason| fail(format!("cannot include {name:?}: {reason}")))?;
            self.open.push(file.clone());
            parts.push(self.file(&file, path)?);
            self.open.pop();
        }
        if parts.is_empty() || !siblings.is_empty() {
            if !parts.iter().all(|part| matches!(part.content, Content::Map(_))) {
                return Err(fail(
                    "has keys beside it, so what it includes must be an object".into(),
                ));
            }
            let content = Content::Map(siblings);
            parts.push(Node { content, declared: origin.clone(), body: origin.clone() });
        }
        let merged = parts.into_iter().reduce(Node::merge);
        Ok(Node { declared: origin, ..merged.unwrap_or_else(|| Node::empty(&self.root)) })
    }

    fn admit(&mut self, file: &Path) -> Result<PathBuf, String> {
        self.files.push(file.to_owned());
        let file = fs::canonicalize(file).map_err(|error| error.to_string())?;
        if !file.starts_with(&self.root) {
            Err(format!("it lies outside {}; move it there", self.root.display()))
        } else if self.open.contains(&file) {
            Err("it includes itself".to_owned())
        } else if self.files.len() > MAX_FILES {
            Err(format!("a config may include at most {MAX_FILES} files"))
        } else {
            Ok(file)
        }
    }
}

fn complain(origin: &Origin, path: &KeyPath, message: String) -> Diagnostic {
    Diagnostic { location: origin.location.clone(), path: path.clone(), message }
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn read_text(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB; split it with $include"));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8; save it as UTF-8"))
}

/// To JSON `90.0` is 90, and some programs write it so.
fn whole_if_it_is(value: Value) -> Value {
    let whole =
        value.as_number().and_then(|it| it.to_string().strip_suffix(".0")?.parse::<i64>().ok());
    whole.map_or(value, Value::from)
}

//! Several edits that are checked together and saved together, each new key with a comment.

use serde_json::Value;

use crate::edit::failed_on;
use crate::files::disk::make_private;
use crate::load::accounts;
use crate::load::source::folder_of;
use crate::secrets::references::SECRET_KEYS;
use crate::secrets::variables;
use crate::{ConfigFile, EditError, KeyPath, lock_folder};

const BLANK: &str = "\
// Drover's config, in JSON5. Every key is optional.
// `drover config schema` describes them all, and `drover config set` changes one.
{}
";

#[derive(Clone)]
pub struct Change {
    path: KeyPath,
    /// `None` removes the key, if it is there.
    value: Option<Value>,
    comment: Option<&'static str>,
}

impl Change {
    /// A text is taken as it is, and never for a `${NAME}`.
    pub fn set(path: KeyPath, value: impl Into<Value>) -> Self {
        let value = match value.into() {
            Value::String(text) => variables::escape(&text).into(),
            other => other,
        };
        Self { path, value: Some(value), comment: None }
    }

    pub fn unset(path: KeyPath) -> Self {
        Self { path, value: None, comment: None }
    }

    /// The comment goes above the key, if that is new.
    pub fn explained(self, comment: &'static str) -> Self {
        Self { comment: Some(comment), ..self }
    }
}

impl ConfigFile {
    /// The config as it would be. Nothing is written.
    pub fn with_changes(&self, changes: &[Change]) -> Result<Self, EditError> {
        Ok(self.changed(changes)?.0)
    }

    /// Returns the keys that were not so already. Unless all of the changes are valid, none is saved.
    pub fn apply(&self, changes: &[Change]) -> Result<Vec<KeyPath>, EditError> {
        let _lock = lock_folder(folder_of(self.path())).map_err(failed_on(self.path()))?;
        let (draft, keys) = self.changed(changes)?;
        let source = draft.source()?;
        let secrets = keys.iter().filter(|key| accounts::is_named(key, &SECRET_KEYS));
        for node in secrets.filter_map(|key| source.find(key)) {
            let file = &node.body.location.file;
            make_private(file).map_err(failed_on(file))?;
        }
        draft.save_drafts().map(|()| keys)
    }

    fn changed(&self, changes: &[Change]) -> Result<(Self, Vec<KeyPath>), EditError> {
        let blank = || self.drafted(self.path(), BLANK.to_owned());
        let mut draft = if self.is_missing() { blank() } else { self.clone() };
        let mut keys = Vec::new();
        for Change { path, value, comment } in changes {
            let old = draft.source()?.find(path).map(crate::load::source::Node::to_value);
            if old == *value {
                continue;
            }
            draft = draft.edited(path, value.as_ref())?.0;
            if let Some(comment) = comment.filter(|_| old.is_none()) {
                draft = draft.commented(path, comment).unwrap_or(draft);
            }
            keys.push(path.clone());
        }
        Ok((draft, keys))
    }

    /// `None` if the key does not begin a line.
    fn commented(&self, path: &KeyPath, comment: &str) -> Option<Self> {
        let source = self.source().ok()?;
        let key = format!("\"{}\"", path.names().last()?);
        let place = &source.find(path)?.declared.location;
        let mut lines: Vec<_> = self.drafts.get(&*place.file)?.split_inclusive('\n').collect();
        let index = place.line? - 1;
        let line = lines.get(index)?;
        let indent = line.split_once(&key).map(|it| it.0).filter(|it| it.trim().is_empty())?;
        let ending = if line.ends_with("\r\n") { "\r\n" } else { "\n" };
        let comment = format!("{indent}// {comment}{ending}");
        lines.insert(index, &comment);
        Some(self.drafted(&place.file, lines.concat()))
    }
}

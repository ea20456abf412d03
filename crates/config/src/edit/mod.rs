//! `set` and `unset`. An edit changes the text of the one file that holds the key, so comments and
//! references stay, and it is saved only after the whole config has been checked with it.

pub mod changes;
mod rewrite;

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::edit::rewrite::rewrite;
use crate::files::disk::{lock_folder, replace_file};
use crate::keys::path::Step;
use crate::load::openclaw;
use crate::load::source::{folder_of, json5, read_text};
use crate::{ConfigFile, Diagnostic, Invalid, KeyPath, Location};

#[derive(Debug, Clone, Copy)]
pub enum NewValue<'a> {
    /// JSON5 where it is that and the key takes it, else text.
    Typed(&'a str),
    Json5(&'a str),
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("Nothing was written, because the config would not be valid:{0}")]
    Invalid(#[from] Invalid),
    #[error("Nothing was written: the value is not valid JSON5. Put quotes around text.")]
    NotJson5,
    #[error("Nothing was written: {0} is not set.")]
    NotSet(KeyPath),
    #[error("Nothing was written: {0} leads into a plain value or past the end of a list.")]
    NoSuchPlace(KeyPath),
    #[error(
        "Nothing was written: {path} is also set at {other}, by way of $include. Edit it there."
    )]
    SetElsewhere { path: KeyPath, other: Location },
    #[error("Could not write {}: {source}", file.display())]
    Io { file: PathBuf, source: io::Error },
}

impl From<Diagnostic> for EditError {
    fn from(error: Diagnostic) -> Self {
        Self::Invalid(error.into())
    }
}

impl ConfigFile {
    /// Returns the warnings that concern this key.
    pub fn set(&self, path: &KeyPath, value: NewValue<'_>) -> Result<Vec<Diagnostic>, EditError> {
        let parse = |text| {
            let parsed = jsonc_parser::parse_to_ast(text, &<_>::default(), &json5()).ok()?;
            parsed.value.map(Value::from)
        };
        match value {
            NewValue::Json5(text) => {
                self.edit(path, Some(&parse(text).ok_or(EditError::NotJson5)?))
            }
            NewValue::Typed(text) => {
                let as_text = || self.edit(path, Some(&text.into()));
                match parse(text) {
                    Some(value @ Value::String(_)) => self.edit(path, Some(&value)),
                    Some(value) => {
                        self.edit(path, Some(&value)).or_else(|error| as_text().or(Err(error)))
                    }
                    None => as_text(),
                }
            }
        }
    }

    pub fn unset(&self, path: &KeyPath) -> Result<(), EditError> {
        let removed = self.edit(path, None).map(drop);
        // A value in the second home would otherwise take its place.
        match openclaw::second_home(path).map(|other| self.edit(&other, None)) {
            None | Some(Err(EditError::NotSet(_))) => removed,
            Some(other) if matches!(removed, Ok(()) | Err(EditError::NotSet(_))) => other.map(drop),
            Some(_) => removed,
        }
    }

    fn edit(&self, path: &KeyPath, value: Option<&Value>) -> Result<Vec<Diagnostic>, EditError> {
        let _lock = lock_folder(folder_of(self.path())).map_err(failed_on(self.path()))?;
        let (edited, warnings) = self.edited(path, value)?;
        edited.save_drafts()?;
        Ok(warnings)
    }

    /// Writes each file whose draft differs from it.
    pub(crate) fn save_drafts(&self) -> Result<(), EditError> {
        let mut changed = self
            .drafts
            .iter()
            .filter(|(file, text)| !read_text(file).is_ok_and(|old| old == **text));
        changed.try_for_each(|(file, text)| replace_file(file, text).map_err(failed_on(file)))
    }

    /// The config with this edit as a draft, and the warnings that concern the key.
    pub(crate) fn edited(
        &self,
        path: &KeyPath,
        value: Option<&Value>,
    ) -> Result<(Self, Vec<Diagnostic>), EditError> {
        let before = self.source()?;
        let (node, missing) = before.nearest(path.steps());
        if value.is_none() && !missing.is_empty() {
            return Err(EditError::NotSet(path.clone()));
        }
        let origin = if missing.is_empty() { &node.declared } else { &node.body };
        let file = &*origin.location.file;
        let old = match self.drafts.get(file) {
            Some(draft) => Ok(draft.clone()),
            None if self.is_missing() => Ok(String::new()),
            None => read_text(file),
        };
        let new = rewrite(&old.map_err(failed_on(file))?, &origin.local.join(missing), value)
            .ok_or_else(|| EditError::NoSuchPlace(path.clone()))?;

        let edited = self.drafted(file, new);
        let after = edited.source()?;
        // Removing an item of a list moves the next one into its place.
        let shifts = value.is_none() && path.steps().last().and_then(Step::as_index).is_some();
        if let Some(found) = after.find(path).filter(|it| !shifts && Some(&it.to_value()) != value)
            && let Some(other) = found.location_outside(file)
        {
            return Err(EditError::SetElsewhere { path: path.clone(), other: other.clone() });
        }

        // Faults elsewhere do not block an edit, or a broken config could never be repaired.
        let old = self.check(&before);
        let new_report = self.check(&after);
        let concerns = |it: &Diagnostic| value.is_some() && it.path.overlaps(path);
        let is_new = |it: &Diagnostic| !old.errors.iter().any(|old| old.message == it.message);
        let mut errors = new_report.errors;
        errors.retain(|it| concerns(it) || is_new(it));
        errors.extend(new_report.strangers.into_iter().filter(concerns));
        if !errors.is_empty() {
            return Err(Invalid(errors).into());
        }
        Ok((edited, new_report.warnings.into_iter().filter(concerns).collect()))
    }
}

pub(crate) fn failed_on(file: &Path) -> impl Fn(io::Error) -> EditError {
    move |source| EditError::Io { file: file.to_owned(), source }
}

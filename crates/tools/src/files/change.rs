//! Changes to files: worked out first, shown as diffs, and made only if the files are still as they were.

use std::fs::Permissions;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use drover_domain::text::list;
use drover_domain::{FileDiff, PermissionProfile, Redactor, ToolCall, ToolKind};

use super::folder::Folder;
use crate::workspace::Intent;
use crate::{Plan, ToolError, TurnTools, Workspace};

const MAX_BYTES: u64 = 4 << 20;

pub struct Change {
    pub path: PathBuf,
    pub name: String,
    /// `None` for a file that does not exist.
    old: Option<Vec<u8>>,
    /// `None` removes it.
    pub new: Option<String>,
    pub mode: Option<Permissions>,
}

impl Change {
    pub async fn of(turn_tools: &TurnTools, name: &str) -> Result<Self, ToolError> {
        let toolbox = &turn_tools.toolbox;
        let workspace = &turn_tools.toolbox.workspace;
        let path = workspace.resolve(name, Intent::Write)?;
        let name = workspace.name_of(&path);
        let old = path.metadata().ok();
        // What is wrong with an edit tells what the file holds, so this is a read like any other.
        let is_free = (workspace.is_sandboxed() || workspace.holds(&path))
            && toolbox.permissions != PermissionProfile::DenyAll;
        let look = ToolCall {
            title: format!("Read {name}, to change it"),
            paths: vec![path.display().to_string()],
            ..ToolCall::default()
        };
        if old.is_some() && !is_free {
            toolbox.tool_events.ask(&look, None).await?;
        }
        let mode = old.map(|it| it.permissions());
        if mode.as_ref().is_some_and(Permissions::readonly) {
            return Err(format!("{name} is read-only, so it was not changed.").into());
        }
        Ok(Self {
            old: content(&path).map_err(|error| format!("{name}: {error}."))?,
            name,
            path,
            new: None,
            mode,
        })
    }

    /// What its text has that the file would lose by it. A model writes back what it was shown.
    fn damage(&self, redactor: &Redactor) -> Option<&'static str> {
        let old = self.old.as_ref()?;
        let new = self.new.as_ref()?;
        let text = String::from_utf8_lossy(old);
        if new.matches(Redactor::MASK).count() > text.matches(Redactor::MASK).count()
            && redactor.clean(&*text) != text
        {
            Some("[secret] stands for a key in it, which would be lost. Use edit, on other lines")
        } else {
            (new.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(old).is_err())
                .then_some("it is not UTF-8, and its other characters would be lost. Use a command")
        }
    }

    pub fn exists(&self) -> bool {
        self.old.is_some()
    }

    pub fn text(&self) -> Result<&str, ToolError> {
        let bytes = self.old.as_ref().ok_or_else(|| format!("{} does not exist.", self.name))?;
        Ok(str::from_utf8(bytes).map_err(|_| {
            format!("{} is not UTF-8, and an edit would damage it. Use a command.", self.name)
        })?)
    }

    fn make(&self) -> io::Result<()> {
        let (parent, name) =
            self.path.parent().zip(self.path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = Folder::create(parent)?;
        match &self.new {
            Some(text) => folder.write(name, text.as_bytes(), self.mode.clone()),
            None => folder.remove(name),
        }
    }
}

fn content(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match Workspace::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(count) if count as u64 > MAX_BYTES => Err(io::Error::other(format!(
            "it is larger than {} MiB; use a command",
            MAX_BYTES >> 20
        ))),
        read => read.map(|_| Some(bytes)),
    }
}

pub fn plan(turn_tools: &TurnTools, verb: &str, changes: Vec<Change>) -> Result<Plan, ToolError> {
    if let Some((name, why)) = changes
        .iter()
        .find_map(|it| Some((&it.name, it.damage(&turn_tools.toolbox.config().redactor)?)))
    {
        return Err(format!("{name} was not changed: {why}.").into());
    }
    if changes.iter().flat_map(|it| &it.new).map(String::len).sum::<usize>() as u64 > MAX_BYTES {
        return Err(format!("One call writes at most {} MiB. Split it.", MAX_BYTES >> 20).into());
    }
    let diff = |it: &Change| FileDiff {
        path: it.path.display().to_string(),
        old: it.old.as_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
        new: it.new.clone().unwrap_or_default(),
    };
    let names = list(changes.iter().map(|it| &it.name));
    let call = ToolCall {
        title: format!("{verb} {names}"),
        kind: if changes.iter().any(|it| it.new.is_none()) {
            ToolKind::Delete
        } else {
            ToolKind::Edit
        },
        diffs: changes.iter().map(diff).collect(),
        ..ToolCall::default()
    };
    // With no await in it, no cancel can come between two files, or let one be written after the turn.
    Ok(Plan::new(call, async move {
        if let Some(stale) =
            changes.iter().find(|it| content(&it.path).ok().as_ref() != Some(&it.old))
        {
            return Err(format!(
                "{} has changed since this call was made, so nothing was written. Read it again.",
                stale.name
            )
            .into());
        }
        for (done, change) in changes.iter().enumerate() {
            change.make().map_err(|error| {
                format!("{}: {error}. Files changed before it: {done}.", change.name)
            })?;
        }
        Ok(format!("Done: {names}."))
    }))
}

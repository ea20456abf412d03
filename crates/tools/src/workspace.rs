//! Where a path leads, and whether a file tool may go there.
//!
//! A path is resolved once, and what is shown and allowed is the result. That is then opened without
//! following any link, so none that is put in its way meanwhile can lead elsewhere.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{StatePaths, expand_home, follow_links, open_without_links};
use drover_sandbox::{Mount, Sandbox};

use crate::ToolError;
use crate::sandbox::ToolSandbox;

pub struct Workspace {
    root: PathBuf,
    state: PathBuf,
    limit: PathLimit,
}

enum PathLimit {
    /// Any path may be used, and a person is asked about one outside the workspace.
    None,
    Workspace,
    Sandbox(Arc<Sandbox>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
}

impl Workspace {
    pub(crate) fn new(
        cwd: &Path,
        paths: &StatePaths,
        sandbox: Option<&ToolSandbox>,
        is_workspace_only: bool,
    ) -> Self {
        let state = follow_links(paths.state()).unwrap_or_else(|_| paths.state().to_owned());
        match sandbox {
            Some(ToolSandbox { sandbox, home, .. }) => {
                Self { root: home.clone(), state, limit: PathLimit::Sandbox(Arc::clone(sandbox)) }
            }
            None => Self {
                root: cwd.to_owned(),
                state,
                limit: if is_workspace_only { PathLimit::Workspace } else { PathLimit::None },
            },
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_sandboxed(&self) -> bool {
        matches!(self.limit, PathLimit::Sandbox(_))
    }

    /// The folders that a sandbox can read besides its own.
    pub fn also_readable(&self) -> impl Iterator<Item = &Path> {
        let sandbox =
            if let PathLimit::Sandbox(sandbox) = &self.limit { Some(sandbox) } else { None };
        let paths = sandbox.into_iter().flat_map(|it| it.policy().read_only_paths());
        paths.filter(|path| !path.starts_with(&self.root))
    }

    /// Drover's own files are no part of a workspace that happens to hold them.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
            && (!path.starts_with(&self.state)
                || (self.root.starts_with(&self.state) && self.root != self.state))
    }

    pub fn readable(&self, name: &str) -> Result<PathBuf, ToolError> {
        self.resolve(name, Intent::Read)
    }

    pub(crate) fn resolve(&self, name: &str, intent: Intent) -> Result<PathBuf, ToolError> {
        let path = follow_links(&self.root.join(expand_home(Path::new(name))))
            .map_err(|error| format!("{name}: {error}."))?;
        let refusal = match &self.limit {
            _ if path.to_str().is_none_or(|text| text.trim() != text) => {
                "has a name that cannot be shown as it is"
            }
            PathLimit::Workspace if !self.holds(&path) => {
                "is outside the workspace, and tools.fs.workspaceOnly is set"
            }
            PathLimit::None | PathLimit::Workspace => return Ok(path),
            PathLimit::Sandbox(sandbox) => match sandbox.policy().at(&path) {
                Mount::ReadOnly if intent == Intent::Write => "is read-only in the sandbox",
                Mount::ReadOnly | Mount::Writable => return Ok(path),
                Mount::Private | Mount::Hidden | Mount::Link(_) | Mount::Copy(_) => {
                    "is outside the sandbox"
                }
            },
        };
        Err(format!("{name} {refusal}. The workspace is {}.", self.root.display()).into())
    }

    /// The path as it is shown: relative to the workspace if it lies within.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .ok()
            .filter(|it| *it != Path::new(""))
            .unwrap_or(path)
            .display()
            .to_string()
    }

    /// Opens an ordinary file at a resolved path.
    pub fn open(path: &Path) -> io::Result<File> {
        let file = open_without_links(path)?;
        match file.metadata()?.file_type() {
            kind if kind.is_file() => Ok(file),
            kind if kind.is_dir() => Err(io::Error::other("it is a folder; ls lists it")),
            _ => Err(io::Error::other("it is no ordinary file")),
        }
    }
}

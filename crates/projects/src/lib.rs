//! Projects: the folders in which people work, so that nobody has to type a path.
//!
//! They are found anew at each use and never at a start, so the list is neither stale nor a cost.

mod complete;
mod names;
mod scan;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use drover_config::{Config, StatePaths, expand_home};
use drover_domain::text::{excerpt, list};
use drover_domain::{AgentId, Failure, FailureKind};
use drover_store::Store;
use jiff::Timestamp;
use serde::Serialize;

pub use complete::complete;
pub use names::Lookup;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub name: String,
    /// Canonical, and in UTF-8.
    pub path: PathBuf,
    pub source: Source,
    pub agent: Option<AgentId>,
    pub used_at: Option<Timestamp>,
}

/// How Drover knows of a project. Of several ways, the first here counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Entry,
    Root,
    Session,
}

/// The most recently used first, and the others by name.
pub struct Projects(pub Vec<Project>);

/// How much of a project's name stands for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// For a script, which must not work in another folder than it meant.
    Whole,
    Part,
}

impl Projects {
    pub async fn find(config: &Config, store: &Store, paths: &StatePaths) -> Result<Self, Failure> {
        let (settings, state) = (config.projects.clone(), paths.state().to_owned());
        let used = store.used_folders().await?;
        let found = tokio::task::spawn_blocking(move || gather(&settings, used, &state)).await;
        found.map(Self).map_err(|error| FailureKind::Internal.because(error.to_string()))
    }

    pub fn at(&self, folder: &Path) -> Option<&Project> {
        self.0.iter().find(|it| it.path == folder)
    }

    /// The folder that `text` names, as a path from `base` or as a project. A folder that does not
    /// exist is returned as it is, unless there is a project to suggest.
    pub fn locate(
        &self,
        base: Option<&Path>,
        text: &str,
        naming: Naming,
    ) -> Result<PathBuf, Failure> {
        let path = path_of(base, text);
        if let Some(folder) = path.as_ref().filter(|it| it.is_dir()) {
            return Ok(folder.clone());
        }
        let is_name = !text.starts_with(['/', '~', '.']);
        let last = Path::new(text).file_name().and_then(|it| it.to_str()).unwrap_or(text);
        let others = match self.look_up(if is_name { text } else { last }) {
            Lookup::Whole(project) if is_name => return Ok(project.path.clone()),
            Lookup::Part(project) if is_name && naming == Naming::Part => {
                return Ok(project.path.clone());
            }
            Lookup::Whole(project) | Lookup::Part(project) => vec![project],
            Lookup::Several(projects) | Lookup::Near(projects) => projects,
        };
        let text = excerpt(text, 200);
        match path {
            Some(path) if others.is_empty() => Ok(path),
            None if others.is_empty() => Err(FailureKind::Input.because(format!(
                "{text} is relative, and no project's name. /project lists those. Begin a path with / or ~."
            ))),
            _ => Err(FailureKind::Input.because(format!(
                "{text} names no folder, and no one project. Did you mean {}?",
                list(others.iter().map(|it| &it.name))
            ))),
        }
    }
}

/// `None` for a relative path with no `base`.
pub fn path_of(base: Option<&Path>, text: &str) -> Option<PathBuf> {
    let path = base.unwrap_or(Path::new("")).join(expand_home(Path::new(text)));
    path.is_absolute().then_some(path)
}

fn gather(
    settings: &drover_config::Projects,
    used: Vec<(PathBuf, Timestamp)>,
    state: &Path,
) -> Vec<Project> {
    let mut projects = BTreeMap::new();
    let mut add = |path: &Path, source, name: &str, agent: Option<&AgentId>| {
        if let Some(path) =
            path.canonicalize().ok().filter(|it| it.is_dir() && it.to_str().is_some())
        {
            let (name, agent) = (name.to_owned(), agent.cloned());
            projects.entry(path.clone()).or_insert(Project {
                name,
                path,
                source,
                agent,
                used_at: None,
            });
        }
    };
    for (name, entry) in &settings.entries {
        add(&entry.path, Source::Entry, name, entry.agent.as_ref());
    }
    for repository in settings.roots.iter().flat_map(|root| scan::repositories(root)) {
        add(&repository, Source::Root, "", None);
    }
    // Worktrees and agents' own folders lie in the state folder, and a home is where one happened to stand.
    let [state, home] =
        [state, &expand_home(Path::new("~"))].map(|it| it.canonicalize().unwrap_or(it.into()));
    for (folder, _) in
        used.iter().filter(|(it, _)| !it.starts_with(&state) && !home.starts_with(it))
    {
        add(folder, Source::Session, "", None);
    }
    for (folder, time) in used {
        projects.entry(folder).and_modify(|it| it.used_at = Some(time));
    }
    let mut projects: Vec<_> = projects.into_values().collect();
    names::give(&mut projects);
    projects.sort_by(|a, b| b.used_at.cmp(&a.used_at).then_with(|| a.name.cmp(&b.name)));
    projects
}

//! A project's set-up, check and teardown: where they come from, and what its lock file suggests.

use std::path::{Path, PathBuf};

use drover_config::{Config, ProjectEntry, RepositoryScripts, expand_home};
use drover_domain::{Failure, Trust};
use drover_engine::Folders;
use drover_workspace::Worktree;

/// A file, and the set-up and check that usually go with it. The first that exists counts.
#[rustfmt::skip]
const USUAL: [(&str, &str, &str); 14] = [
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm test"),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
    ("bun.lock", "bun install --frozen-lockfile", "bun test"),
    ("bun.lockb", "bun install --frozen-lockfile", "bun test"),
    ("package-lock.json", "npm ci", "npm test"),
    ("uv.lock", "uv sync", "uv run pytest"),
    ("poetry.lock", "poetry install", "poetry run pytest"),
    ("Pipfile.lock", "pipenv sync --dev", "pipenv run pytest"),
    ("Cargo.lock", "cargo fetch --locked", "cargo test"),
    ("go.sum", "go mod download", "go test ./..."),
    ("Gemfile.lock", "bundle install", "bundle exec rake test"),
    ("composer.lock", "composer install", "composer test"),
    ("pom.xml", "mvn -B -q dependency:resolve", "mvn -B test"),
    ("requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", ".venv/bin/python -m pytest"),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Script {
    pub command: String,
    pub folder: PathBuf,
}

#[derive(Debug, Default)]
pub struct Scripts {
    pub setup: Option<Script>,
    pub check: Option<Script>,
    pub teardown: Option<Script>,
    /// Why those of the repository do not count.
    pub warning: Option<String>,
}

impl Scripts {
    /// For work in `folder`, which is in the worktree.
    pub async fn of(
        config: &Config,
        folders: &Folders,
        worktree: &Worktree,
        folder: &Path,
    ) -> Result<Self, Failure> {
        let (committed, warning) = committed(folders, worktree, folder).await?;
        let origin =
            worktree.home.join(folder.strip_prefix(&worktree.path).unwrap_or(Path::new("")));
        let entry = Self::entry_at(config, &worktree.home, &origin);
        let choose = |own: fn(&ProjectEntry) -> &Option<String>, committed: Option<String>| {
            let own = entry.as_ref().and_then(|(_, entry, inside)| {
                let folder = worktree.path.iter().chain(inside).collect();
                Some(Script { command: own(entry).clone()?, folder })
            });
            let committed =
                committed.map(|command| Script { command, folder: worktree.path.clone() });
            own.or(committed).filter(|it| !it.command.trim().is_empty())
        };
        Ok(Self {
            setup: choose(|it| &it.setup, committed.setup),
            check: choose(|it| &it.check, committed.check),
            teardown: choose(|it| &it.teardown, committed.teardown),
            warning,
        })
    }

    /// The entry of `projects` that is nearest to `folder` in the checkout at `top`. It comes with its
    /// name, and with its folder as named from the top.
    pub fn entry_at<'a>(
        config: &'a Config,
        top: &Path,
        folder: &Path,
    ) -> Option<(&'a str, &'a ProjectEntry, PathBuf)> {
        let inside = config.projects.entries.iter().filter_map(|(name, entry)| {
            let path =
                expand_home(&entry.path).canonicalize().ok().filter(|it| folder.starts_with(it))?;
            Some((name.as_str(), entry, path.strip_prefix(top).ok()?.to_owned()))
        });
        inside.max_by_key(|(.., inside)| inside.iter().count())
    }

    /// The file from which it is guessed, the set-up, and the check.
    pub fn usual_in(folder: &Path) -> Option<(&'static str, &'static str, &'static str)> {
        USUAL.into_iter().find(|(file, ..)| folder.join(file).exists())
    }
}

async fn committed(
    folders: &Folders,
    worktree: &Worktree,
    folder: &Path,
) -> Result<(RepositoryScripts, Option<String>), Failure> {
    let (file, none) = (Worktree::SCRIPTS, RepositoryScripts::default());
    let Some(text) = &worktree.scripts else { return Ok((none, None)) };
    if folders.trust_in(folder).await?.is_none_or(|it| it.trust != Trust::Trusted) {
        let warning = format!(
            "The scripts in {file} do not run, because the folder is not trusted. Read them, and allow them with /acp trust {}",
            worktree.owner
        );
        return Ok((none, Some(warning)));
    }
    Ok(match RepositoryScripts::parse(text) {
        Ok(scripts) => (scripts, None),
        Err(fault) => {
            let fault = drover_domain::text::excerpt(&fault, 200);
            (
                none,
                Some(format!(
                    "{file} cannot be read: {fault}. Commit a correction, or name the scripts with /scripts."
                )),
            )
        }
    })
}

//! `drover projects`, and `--cwd` with a project's name.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Subcommand, ValueHint};
use drover_config::{Change, Config, KeyPath, expand_home};
use drover_domain::clock::age;
use drover_domain::{Failure, FailureKind};
use drover_projects::{Lookup, Naming, Project, Projects, Source};
use serde_json::json;

use crate::cli::Context;
use crate::output;

/// List the folders that can be chosen by name, and add or remove one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover projects\n  drover projects add --root ~/code\n  drover projects add ~/notes"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the projects, the most recently used first (the default)
    List,
    /// Add a folder to the config
    Add {
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
        /// Its name [default: the folder's]
        #[arg(long)]
        name: Option<String>,
        /// Add every repository below the folder, also those that come later
        #[arg(long, conflicts_with = "name")]
        root: bool,
    },
    /// Remove a project that was added by name. Its folder stays
    Remove { name: String },
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let change = match args.action {
        None | Some(Action::List) => None,
        Some(Action::Add { folder, root: true, .. }) => {
            Some(add_root(&context.config.load()?.config, &folder)?)
        }
        Some(Action::Add { folder, name, .. }) => Some(add(&context, &folder, name)?),
        Some(Action::Remove { name }) => Some(remove(&find(&context).await?, &name)?),
    };
    if let Some(change) = change {
        context
            .config
            .apply(&[change])
            .map_err(|error| FailureKind::Config.because(error.to_string()))?;
    }
    let Projects(projects) = find(&context).await?;
    if args.json {
        output::json(&json!({ "projects": projects }))?;
    } else if projects.is_empty() {
        output::note(
            "No project is known yet. `drover projects add --root <folder>` adds the repositories in a folder.",
        );
    } else {
        let row = |Project { name, path, used_at, .. }| {
            vec![name, used_at.map(age).unwrap_or_default(), path.display().to_string()]
        };
        let header = ["NAME", "USED", "FOLDER"].map(str::to_owned).into();
        output::text(&output::table([header].into_iter().chain(projects.into_iter().map(row))))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn find(context: &Context) -> Result<Projects, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    Projects::find(&context.config.load()?.config, &store, &context.paths).await
}

fn existing(folder: &Path) -> Result<String, Failure> {
    let found = expand_home(folder).canonicalize().ok().filter(|it| it.is_dir());
    found.and_then(|it| it.into_os_string().into_string().ok()).ok_or_else(|| {
        FailureKind::Input
            .because(format!("{} is no folder. Name one that exists.", folder.display()))
    })
}

pub fn add_root(config: &Config, folder: &Path) -> Result<Change, Failure> {
    let folder = existing(folder)?;
    let mut roots: Vec<_> =
        config.projects.roots.iter().map(|it| it.to_string_lossy().into_owned()).collect();
    roots.extend(Some(folder).filter(|it| !roots.contains(it)));
    Ok(Change::set(KeyPath::of(&["projects", "roots"]), roots))
}

fn add(context: &Context, folder: &Path, name: Option<String>) -> Result<Change, Failure> {
    let folder = existing(folder)?;
    let name = name.unwrap_or_else(|| folder.rsplit('/').next().unwrap_or_default().to_owned());
    let config = context.config.load()?.config;
    if name.trim().is_empty()
        || config.projects.entries.get(&name).is_some_and(|it| it.path != Path::new(&folder))
    {
        let message = format!("The name \"{name}\" is empty or taken. Give another with --name.");
        return Err(FailureKind::Input.because(message));
    }
    Ok(Change::set(KeyPath::of(&["projects", "entries", &name, "path"]), folder))
}

fn remove(projects: &Projects, name: &str) -> Result<Change, Failure> {
    let why = match projects.look_up(name) {
        Lookup::Whole(Project { source: Source::Root, .. }) => {
            "it lies below one of projects.roots. Change that key"
        }
        Lookup::Whole(Project { source: Source::Session, .. }) => {
            "it is listed only because a session has worked there"
        }
        Lookup::Whole(project) => {
            return Ok(Change::unset(KeyPath::of(&["projects", "entries", &project.name])));
        }
        _ => "no project has that name. `drover projects` lists them",
    };
    Err(FailureKind::Input.because(format!("{name} was not removed: {why}.")))
}

/// Only a person sees at once what part of a name was taken for.
pub fn naming() -> Naming {
    if std::io::stderr().is_terminal() { Naming::Part } else { Naming::Whole }
}

/// The folder that `--cwd` names, by its path or as a project.
pub async fn locate(context: &Context, cwd: Option<&Path>) -> Result<Option<PathBuf>, Failure> {
    let Some(cwd) = cwd else { return Ok(None) };
    let here = std::env::current_dir().unwrap_or_default();
    let path = here.join(expand_home(cwd));
    let Some(name) = cwd.to_str().filter(|_| !path.exists()) else { return Ok(Some(path)) };

    let folder = find(context).await?.locate(Some(&here), name, naming())?;
    if folder != path {
        output::note(&format!("Working in {}.", folder.display()));
    }
    Ok(Some(folder))
}

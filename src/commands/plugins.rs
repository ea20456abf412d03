//! `drover plugins`. Each change ends with one to the config, which a running gateway takes up.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use clap::Subcommand;
use drover_app::{COPILOT_PACKAGE, CopilotCli, System};
use drover_config::{
    Config, KeyPath, Manifest, NewValue, Plugin, Plugins, create_private, expand_home,
};
use drover_domain::text::{excerpt, list as listed};
use drover_domain::{Failure, FailureKind};
use serde_json::{Value, json};

use crate::cli::Context;
use crate::output::{self, Format};

/// Install plugins, and turn them on and off
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover plugins install ./examples/plugins/guard\n  drover plugins disable guard"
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
    /// List them (the default)
    List,
    /// Copy a plugin's folder into the state folder, and turn it on. Its commands run with your rights.
    /// `@openclaw/copilot` fetches the Copilot CLI
    Install {
        folder: PathBuf,
        /// Link to the folder instead
        #[arg(long, short)]
        link: bool,
        /// Replace one of the same name
        #[arg(long)]
        force: bool,
    },
    /// Turn one on
    Enable { id: String },
    /// Turn one off
    Disable { id: String },
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode, Failure> {
    let format = Format::json_if(args.json);
    let (id, done) = match args.action.unwrap_or(Action::List) {
        Action::List => {
            return list(&context.config.load()?.config, format).map(|()| ExitCode::SUCCESS);
        }
        Action::Enable { id } => (switch(context, &id, true)?, "is enabled"),
        Action::Disable { id } => (switch(context, &id, false)?, "is disabled"),
        Action::Install { folder, link, force } => match built_in(&folder.to_string_lossy()) {
            Some(id @ "copilot") => {
                fetch_copilot(context, force)?;
                (id.to_owned(), "is built in, and the Copilot CLI is installed")
            }
            Some(id) => (id.to_owned(), "is built in, so there is nothing to install"),
            None => (
                switch(context, &install(context, &expand_home(&folder), link, force)?, true)?,
                "is installed",
            ),
        },
    };
    let blocker = context.config.load()?.config.plugins.blocker(&id);
    if let Some(fix) = blocker.as_ref().filter(|_| done != "is disabled") {
        output::warn(&format!("It stays off until you {fix}."));
    }
    let message = format!("The plugin {id} {done}.");
    match format {
        Format::Text => output::text(&format!("{message}\n")),
        _ => output::json(
            &json!({ "ok": true, "id": id, "enabled": blocker.is_none(), "message": message }),
        ),
    }
    .map(|()| ExitCode::SUCCESS)
}

pub fn fetch_copilot(context: &Context, force: bool) -> Result<(), Failure> {
    let config = context.config.load()?.config;
    let system = System::of_this_process(context.paths.clone());
    let cli = CopilotCli { config: &config, paths: &system.paths, helpers: &system.helpers };
    if force || cli.find().is_err() {
        output::note(&format!("Fetching {COPILOT_PACKAGE} with npm."));
        cli.install()?;
    }
    cli.find().map(|program| output::note(&format!("Turns will use {}.", program.display())))
}

/// For one of OpenClaw's packages, with or without a version.
fn built_in(name: &str) -> Option<&'static str> {
    let name = name
        .trim_start_matches("npm:")
        .trim_start_matches("clawhub:")
        .trim_start_matches("@openclaw/")
        .split('@')
        .next()?;
    Plugins::BUILT_IN.into_iter().find(|id| *id == name)
}

/// It works with a config that the plugin itself makes invalid.
fn switch(context: &Context, name: &str, is_on: bool) -> Result<String, Failure> {
    let id = built_in(name).map_or_else(|| name.trim().to_lowercase(), str::to_owned);
    let is_listed =
        |config: Config| config.installed.iter().any(|it| it.id == id) || built_in(&id).is_some();
    if context.config.load().is_ok_and(|loaded| !is_listed(loaded.config)) {
        return Err(FailureKind::Input.because(format!(
            "There is no plugin {:?}. `drover plugins` lists them.",
            excerpt(name, 80)
        )));
    }
    let set = context.config.set(
        &KeyPath::of(&["plugins", "entries", &id, "enabled"]),
        NewValue::Json5(&is_on.to_string()),
    );
    set.map(|_| id).map_err(|error| FailureKind::Config.because(error.to_string()))
}

fn install(context: &Context, source: &Path, link: bool, force: bool) -> Result<String, Failure> {
    let refuse = |problem: String| {
        FailureKind::Input.because(format!("{} was not installed: {problem}.", source.display()))
    };
    let folder = source.canonicalize().ok().filter(|it| it.join(Manifest::FILE).exists());
    let folder = folder.ok_or_else(|| {
        refuse(format!(
            "a plugin is a folder with a {}. OpenClaw's packages do not run in Drover",
            Manifest::FILE
        ))
    })?;
    let id = Plugin::id_of(&folder).map_err(refuse)?;
    Manifest::read(&folder).map_err(|error| refuse(error.to_string()))?;
    let home = context.paths.plugins();
    let target = context.paths.plugins().join(&id);
    if target.symlink_metadata().is_ok() && !force {
        return Err(refuse(format!("there is a plugin {id} already. --force replaces it")));
    }
    // It appears whole or not at all, and one that it replaces goes with the scratch folder.
    let place = || {
        create_private(&home)?;
        if home.canonicalize()?.starts_with(&folder) || folder.starts_with(home.canonicalize()?) {
            return Err(io::Error::other(
                "it holds, or lies in, the folder of the installed plugins",
            ));
        }
        let scratch = tempfile::tempdir_in(&home)?;
        let new = scratch.path().join(&id);
        if link { std::os::unix::fs::symlink(&folder, &new) } else { copy(&folder, &new) }?;
        let flags = if target.symlink_metadata().is_ok() {
            rustix::fs::RenameFlags::EXCHANGE
        } else {
            rustix::fs::RenameFlags::NOREPLACE
        };
        Ok(rustix::fs::renameat_with(rustix::fs::CWD, &new, rustix::fs::CWD, &target, flags)?)
    };
    place().map_err(|error: io::Error| refuse(error.to_string()))?;
    Ok(id)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    match from.symlink_metadata()?.file_type() {
        kind if kind.is_symlink() => std::os::unix::fs::symlink(from.read_link()?, to),
        kind if kind.is_dir() => fs::create_dir(to).and_then(|()| {
            from.read_dir()?.try_for_each(|entry| {
                entry.and_then(|it| copy(&it.path(), &to.join(it.file_name())))
            })
        }),
        kind if kind.is_file() => fs::copy(from, to).map(drop),
        _ => Ok(()),
    }
}

fn list(config: &Config, format: Format) -> Result<(), Failure> {
    let installed = config.installed.iter().map(|it| (it.id.as_str(), Some(it)));
    let all: Vec<_> = Plugins::BUILT_IN.into_iter().map(|id| (id, None)).chain(installed).collect();
    let hooks = |it: &Plugin| {
        it.manifest.hooks.iter().map(|hook| hook.event.to_string()).collect::<Vec<_>>()
    };
    if format == Format::Json {
        let row = |(id, plugin): &(&str, Option<&Plugin>)| {
            json!({
                "id": id, "enabled": config.plugins.blocker(id).is_none(), "builtIn": plugin.is_none(), "path": plugin.map(|it| it.folder.to_string_lossy()),
                "description": plugin.map(|it| &it.manifest.description), "hooks": plugin.map(hooks),
                "mcpServers": plugin.map(|it| it.manifest.mcp_servers.keys().collect::<Vec<_>>()),
            })
        };
        return output::json(&json!({ "plugins": all.iter().map(row).collect::<Value>() }));
    }
    let row = |(id, plugin): &(&str, Option<&Plugin>)| {
        let parts = plugin.map(|it| {
            listed(
                it.manifest
                    .mcp_servers
                    .keys()
                    .map(|name| format!("MCP server {name}"))
                    .chain(hooks(it)),
            )
        });
        vec![
            (*id).to_owned(),
            config.plugins.blocker(id).map_or("on", |_| "off").to_owned(),
            parts.unwrap_or_else(|| "built in".to_owned()),
        ]
    };
    output::text(&output::table(
        [["ID", "STATE", "HAS"].map(str::to_owned).into()].into_iter().chain(all.iter().map(row)),
    ))
}

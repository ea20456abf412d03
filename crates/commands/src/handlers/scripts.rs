//! `/scripts`: a project's set-up, check and teardown, as its entry in the config has them.

use std::path::Path;

use drover_config::{Change, Config, KeyPath};
use drover_domain::{AnswerBlock, CommandAnswer, FailureKind, escape};
use drover_shipping::{Scripts, Work};

use super::{Answer, task};
use crate::context::Context;
use crate::table::Command;
use crate::words;

const NAMES: [&str; 3] = ["setup", "check", "teardown"];

pub async fn scripts(context: &Context, command: &Command, text: &str) -> Answer {
    let (snapshot, here) =
        (context.engine().snapshot(), context.stored_current().await?.map(|it| it.session));
    let folder = task::folder(context, None, here.as_ref()).await?;
    let Some(workspace) = folder.and_then(|it| snapshot.workspaces.find(&it)) else {
        return Err(FailureKind::Input.because("Choose a /project that is in git first."));
    };
    let entry = Scripts::entry_at(&snapshot.config, &workspace.root, &workspace.folder);
    let Some((which, script)) = words::first(text) else {
        return Ok(show(
            entry.map(|(_, it, _)| [&it.setup, &it.check, &it.teardown].map(Clone::clone)),
            &workspace.folder,
        ));
    };
    let which = NAMES.into_iter().find(|it| it.eq_ignore_ascii_case(&which.replace('-', "")));
    let Some(which) = which.filter(|_| !script.is_empty()) else {
        return Err(command.misused("Name a script, and then its command."));
    };
    let script =
        if script.eq_ignore_ascii_case("none") { String::new() } else { words::as_typed(script) };
    let name = entry
        .as_ref()
        .map_or_else(|| free_name(&snapshot.config, &workspace.folder), |it| it.0.to_owned());
    let key = |last| KeyPath::of(&["projects", "entries", &name, last]);
    let path =
        entry.is_none().then(|| Change::set(key("path"), workspace.folder.to_string_lossy()));
    let changes: Vec<_> =
        path.into_iter().chain([Change::set(key(which), script.as_str())]).collect();
    let file = snapshot
        .config
        .file
        .as_ref()
        .ok_or_else(|| FailureKind::Config.because("There is no config file to write to."))?;
    file.apply(&changes).map_err(|it| FailureKind::Config.because(it.to_string()))?;

    let text = match &*script {
        "" => format!("{name} has no {which} now."),
        script => format!("The {which} of {name} is now: {}", escape::line(script)),
    };
    let Some(worktree) = here.and_then(|it| snapshot.workspaces.worktree_at(&it.cwd)) else {
        return Ok(text.into());
    };
    if which == "setup" {
        Work::forget_setup(context.engine().store(), &worktree).await?;
    }
    let check = format!("/check {}", worktree.name);
    Ok(CommandAnswer::from(text)
        .with_text(format!("{check} sets up and checks this worktree."))
        .with_action("Check", check))
}

fn show(own: Option<[Option<String>; 3]>, folder: &Path) -> CommandAnswer {
    let own = own.unwrap_or_default();
    let has_file =
        folder.ancestors().any(|it| it.join(drover_workspace::Worktree::SCRIPTS).exists());
    let unset = if has_file { "as in .drover.json5" } else { "none" };
    let shown = |it: &Option<String>| match it.as_deref() {
        Some("") => "none".to_owned(),
        script => script.unwrap_or(unset).to_owned(),
    };
    let mut answer = CommandAnswer::from(AnswerBlock::fields(
        NAMES.into_iter().zip(own.iter().map(shown).map(Some)),
    ));
    let usual =
        Scripts::usual_in(folder).filter(|_| !has_file).map(|(_, setup, check)| [setup, check]);
    for ((name, script), _) in
        NAMES.into_iter().zip(usual.into_iter().flatten()).zip(&own).filter(|it| it.1.is_none())
    {
        let command = format!("/scripts {name} {script}");
        answer = answer.with_text(format!("This may fit: {command}")).with_action(script, command);
    }
    answer
}

fn free_name(config: &Config, folder: &Path) -> String {
    let mut name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    while config.projects.entries.contains_key(&name) {
        name.push_str("-2");
    }
    name
}

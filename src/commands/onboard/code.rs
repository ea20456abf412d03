//! Where the user's code is, so that a chat can offer it as projects.

use std::path::{Path, PathBuf};

use drover_config::expand_home;
use drover_domain::Failure;

use super::interview::Interview;
use super::{Args, Plan};
use crate::commands::projects::add_root;

const USUAL: [&str; 6] = ["~/code", "~/src", "~/projects", "~/dev", "~/repos", "~/work"];
const NONE: &str = "none";

pub async fn ask(args: &Args, interview: Interview, plan: &mut Plan) -> Result<(), Failure> {
    let config = plan.config_with(&[])?;
    if let Some(folder) = &args.projects {
        plan.changes.push(add_root(&config, folder)?);
    } else if interview.is_attended() && config.projects.roots.is_empty() {
        let usual = guess().map_or_else(|| NONE.to_owned(), |it| it.display().to_string());
        loop {
            let answer = interview.ask("\nWhich folder holds your repositories?", &usual).await?;
            if answer.eq_ignore_ascii_case(NONE) {
                break;
            }
            match add_root(&config, Path::new(answer.trim_matches(['"', '\'']))) {
                Ok(change) => break plan.changes.push(change),
                Err(failure) => interview.object(failure)?,
            }
        }
    }
    Ok(())
}

/// The folder above the repository in which the command runs, else one with a usual name.
fn guess() -> Option<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let home = expand_home(Path::new("~"));
    let repository = here.ancestors().find(|it| it.join(".git").exists() && !home.starts_with(it));
    let usual = || USUAL.iter().map(|it| expand_home(Path::new(it))).find(|it| it.is_dir());
    repository.and_then(Path::parent).map(Path::to_owned).or_else(usual)
}

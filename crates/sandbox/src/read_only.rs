//! The lightest confinement: one folder is read-only, and all else is as it is outside.

use std::ffi::OsString;

use drover_process::{Command, Helpers};
use tokio::sync::OnceCell;

use crate::Sandbox;

static WORKS: OnceCell<bool> = OnceCell::const_new();

/// Has `command` run with its own folder read-only, if this machine can make a sandbox.
pub async fn keep_from_writing(command: &mut Command, helpers: &Helpers) {
    let works = WORKS.get_or_init(|| async { Sandbox::try_empty(helpers).await.is_ok() }).await;
    let (true, Ok(bwrap)) = (works, Sandbox::find_bubblewrap(&helpers.env)) else { return };
    let mut words = ["--dev-bind", "/", "/", "--cap-drop", "ALL"].map(OsString::from).to_vec();
    let folder = || OsString::from(&command.cwd);
    words.extend(["--ro-bind".into(), folder(), folder(), "--chdir".into(), folder(), "--".into()]);
    words.push(std::mem::replace(&mut command.program, bwrap).into());
    command.args.splice(..0, words);
}

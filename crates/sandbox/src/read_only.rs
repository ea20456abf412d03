//! The lightest confinement: one folder is read-only, and all else is as it is outside.

use std::ffi::OsString;

use drover_process::{Command, Helpers};

use crate::{Sandbox, on_disk};

/// Has `command` run with its own folder read-only, if this machine can make a sandbox.
pub async fn keep_from_writing(command: &mut Command, helpers: &Helpers) {
    let machine = Sandbox::check_machine(helpers).await;
    let Ok(bwrap) = machine.and_then(|()| Sandbox::find_bubblewrap(&helpers.env)) else { return };
    let mut words = ["--dev-bind", "/", "/", "--cap-drop", "ALL"].map(OsString::from).to_vec();
    let folder = || OsString::from(&command.cwd);
    words.extend(["--ro-bind".into(), folder(), folder(), "--chdir".into(), folder(), "--".into()]);
    let program = std::mem::replace(&mut command.program, bwrap);
    // In there, the name of the running program would be that of bwrap.
    words.push(
        if program == helpers.spawner.executable() { on_disk(&program) } else { program }.into(),
    );
    command.args.splice(..0, words);
}

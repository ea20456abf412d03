//! The tools that start commands, and follow those that go on in the background.

mod exec;
mod process;
mod shell;

pub use self::shell::Shell;
use crate::{Group, Tool};

pub fn tools() -> [Tool; 2] {
    [
        Tool::new("exec", "Run a shell command. All that it starts ends with it, so use background for a server, not `&`.", Group::Commands, exec::exec).alone(),
        Tool::new("process", "Follow, feed or end a command that exec left running.", Group::Commands, process::process).alone(),
    ]
}

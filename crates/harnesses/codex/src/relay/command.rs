//! Codex's side of the relay: Drover's executable, started as a hook.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

pub const UNAVAILABLE: &str = "Native hook relay unavailable";
/// Codex runs the tool when a hook outlasts this. So the command gives up first, which blocks it.
pub const CODEX_HOOK_TIMEOUT: Duration = Duration::from_hours(25);
const ANSWER_TIMEOUT: Duration = Duration::from_hours(24);
const ARGUMENT: &str = "--codex-hook-relay";

/// For the user's shell, whichever that is. Codex blocks a tool only on the exit status 2, so a guard
/// ends with that whatever goes wrong, also if the executable is gone.
pub fn line(executable: &Path, socket: &Path, is_guard: bool) -> Option<String> {
    let executable = match executable.strip_prefix("/proc/self") {
        Ok(rest) => Path::new("/proc").join(std::process::id().to_string()).join(rest),
        Err(_) => executable.to_owned(),
    };
    let otherwise = if is_guard {
        format!("{{ echo {UNAVAILABLE} >&2; exit 2; }}")
    } else {
        "exit 1".to_owned()
    };
    let script = format!("\"$0\" {ARGUMENT} \"$1\" 2>/dev/null || {otherwise}");
    shlex::try_join(["/bin/sh", "-c", &script, executable.to_str()?, socket.to_str()?]).ok()
}

/// Call it first in `main`. `None` unless this process is a hook of Codex's.
pub fn relay_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let socket = args.next().filter(|it| it == ARGUMENT).and_then(|_| args.next())?;
    Some(relay(Path::new(&socket)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn relay(socket: &Path) -> io::Result<()> {
    let mut stream = super::by_short_name(socket, UnixStream::connect)?;
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    io::copy(&mut io::stdin(), &mut stream)?;
    stream.shutdown(Shutdown::Write)?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    // Half an answer, or none, is no leave to go on.
    serde_json::from_slice::<serde::de::IgnoredAny>(&answer)?;
    io::stdout().write_all(&answer).and_then(|()| io::stdout().flush())
}

//! What is written to the remote shell. All of it goes by stdin, so none of it is on a command line.

use std::os::unix::ffi::OsStrExt;

use crate::{RemoteCommand, RemoteError};

/// Asks for a line on each stream, to learn that a shell listens and that the two stay apart.
pub fn greeting(mark: &str) -> String {
    format!(
        "echo {mark} alive >&2; echo {mark} in \"$PWD\"; echo {mark} on \"$(uname -n 2>/dev/null)\"\n"
    )
}

/// One compound command, which the shell has read whole before it answers. What follows the answer
/// can therefore not be lost in the shell's own buffer.
pub fn program(mark: &str, remote: &RemoteCommand) -> Result<Vec<u8>, RemoteError> {
    let beat = remote.heartbeat.interval().as_secs();
    let beats = remote.heartbeat.beats();
    let mut text = format!("{{\nmark={mark} beat={beat} beats={beats} folder=").into_bytes();
    text.extend(quoted(remote.folder.as_os_str().as_bytes())?);
    text.extend(b"\nset_variables() {\n:");
    for (name, value) in remote.env.iter() {
        let name = name.to_string_lossy();
        if !is_name(&name) {
            return Err(RemoteError::VariableName(name.into_owned()));
        }
        text.extend(format!("\nexport {name}=").bytes().chain(quoted(value.as_bytes())?));
    }
    text.extend(b"\n}\nset --");
    for word in &remote.command {
        let (home, rest) = word.strip_prefix("~/").map_or(("", &**word), |it| ("\"$HOME\"/", it));
        text.extend(format!(" {home}").bytes().chain(quoted(rest.as_bytes())?));
    }
    for word in &remote.args {
        text.extend(b" ".iter().copied().chain(quoted(word.as_bytes())?));
    }
    text.extend(concat!("\n", include_str!("remote.sh"), "}\n").bytes());
    Ok(text)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

fn quoted(word: &[u8]) -> Result<Vec<u8>, RemoteError> {
    shlex::bytes::try_quote(word).map(Into::into).map_err(|_| RemoteError::Nul)
}

/// One line, from which `printf %b` makes `bytes` again.
pub fn piece(bytes: &[u8]) -> Vec<u8> {
    let mut line = Vec::with_capacity(bytes.len() + 2);
    for &byte in bytes {
        if byte == b'\\' {
            line.extend(br"\\");
        } else if byte.is_ascii_control() {
            line.extend(format!("\\0{byte:03o}").bytes());
        } else {
            line.push(byte);
        }
    }
    line.push(b'\n');
    line
}

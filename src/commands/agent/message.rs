use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use drover_domain::{Failure, FailureKind};

use super::Args;

const MAX_BYTES: u64 = drover_protocol::MAX_MESSAGE_BYTES as u64;

pub async fn read(args: &Args) -> Result<String, Failure> {
    let message = match (args.message.clone(), args.message_file.clone()) {
        (Some(_), Some(_)) => {
            return Err(
                FailureKind::Usage.because("Use either --message or --message-file, not both.")
            );
        }
        (None, Some(path)) => read_file(path, args.reads_stdin()).await?,
        (text, None) if args.reads_stdin() => {
            let parts = [text.unwrap_or_default(), read_file(PathBuf::new(), true).await?];
            parts.into_iter().filter(|it| !it.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
        }
        (text, None) => text.unwrap_or_default(),
    };
    if message.trim().is_empty() {
        let way = if args.is_everyday {
            "as in: drover run \"fix the test\""
        } else {
            "with -m or --message-file."
        };
        return Err(FailureKind::Usage.because(format!("The message is empty. Give one {way}")));
    }
    Ok(message)
}

pub fn has_piped_input() -> bool {
    !io::stdin().is_terminal()
        && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
}

async fn read_file(path: PathBuf, stdin: bool) -> Result<String, Failure> {
    let reading = tokio::task::spawn_blocking(move || from_file(&path, stdin));
    reading.await.map_err(|error| FailureKind::Internal.because(error.to_string()))?
}

fn from_file(path: &Path, stdin: bool) -> Result<String, Failure> {
    let name = if stdin { "stdin".into() } else { path.to_string_lossy() };
    let refuse = |problem: &str, advice: &str| {
        FailureKind::Input.because(format!("Message file {problem}: {name}\n{advice}."))
    };
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    if stdin {
        read(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    }
    .map_err(|error| refuse("cannot be read", &format!("{error}. Check the path")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse(
            "is larger than 4 MiB",
            "Leave it in the workspace and ask the agent to read it",
        ));
    }
    // UTF-16 without a byte order mark is valid UTF-8 when its text is ASCII; its NULs give it away.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| refuse("must be valid UTF-8", "Save it as UTF-8 text"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

//! Files to and from the Mac. imsg deals only in paths there, so a fixed script moves the bytes. Names
//! reach it by stdin, and never as part of a command.

use std::io;
use std::path::Path;
use std::time::Duration;

use drover_domain::chat::{ChannelError, Fault, Upload};
use drover_process::Pipes;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;
use wildmatch::WildMatch;

use crate::mac::{Mac, Running};

/// Begins a script's one line of output, which a login's greeting may precede.
const MARK: &str = "drover-folder:";
/// Names the folder that the file really is in, and waits for our word to read it. What only Apple's
/// programs can open is converted, as [`converted`] says.
const READ: &str = concat!(
    r#"IFS= read -r file; [ -e "$file" ] || exit 3; [ -f "$file" ] || exit 4; [ -L "$file" ] && exit 4; "#,
    r#"cd -P "${file%/*}/" && echo && echo "drover-folder:$(pwd -P)" && read -r go || exit; "#,
    r#"file=./${file##*/}; case $file in *.[hH][eE][iI][cC] | *.[cC][aA][fF]) ;; *) exec cat "$file" ;; esac; "#,
    r#"folder=$(mktemp -d) || exit; trap 'rm -rf "$folder"' EXIT; trap exit HUP PIPE TERM; "#,
    r#"case $file in *[cC]) sips -s format jpeg "$file" --out "$folder/it.jpg" ;; "#,
    r#"*) afconvert -f m4af -d aac "$file" "$folder/it.m4a" ;; esac >&2 || exit 5; cat "$folder"/it.*"#,
);
const ABSENT: i32 = 3;
const NO_PLAIN_FILE: i32 = 4;
const UNCONVERTED: i32 = 5;
/// Keeps the file until its input closes, which it also does when we are killed.
const KEEP: &str = concat!(
    r#"umask 077; folder=$(mktemp -d) || exit; trap 'rm -rf "$folder"' EXIT; trap exit HUP PIPE TERM; "#,
    r#"IFS= read -r name; read -r size; cd -P "$folder" && : >"./$name" || exit; "#,
    r#"[ "$size" = 0 ] || head -c "$size" >"./$name" || exit; echo; echo "drover-folder:$(pwd -P)"; read -r end"#,
);
const DEADLINE: Duration = Duration::from_mins(5);
const MAX_GREETING_BYTES: u64 = 64 << 10;

struct Script {
    stdin: pipe::Sender,
    stdout: BufReader<pipe::Receiver>,
    running: Running,
}

impl Script {
    fn start(mac: &Mac, text: &'static str) -> Result<Self, ChannelError> {
        let (running, Pipes { stdin, stdout }) = mac.script(text, &[])?;
        Ok(Self { stdin, stdout: BufReader::new(stdout), running })
    }

    /// Gives it `input`, and returns the folder that it names. `None` if it ends instead.
    async fn folder(&mut self, input: &[&[u8]]) -> Option<String> {
        for part in input {
            self.stdin.write_all(part).await.ok()?;
        }
        let mut output = (&mut self.stdout).take(MAX_GREETING_BYTES);
        let mut line = Vec::new();
        while output.read_until(b'\n', &mut line).await.ok()? > 0 {
            if let Some(folder) = String::from_utf8_lossy(&line).strip_prefix(MARK) {
                return Some(folder.trim_end_matches('\n').to_owned());
            }
            line.clear();
        }
        None
    }

    async fn read(&mut self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stdin.write_all(b"\n").await?;
        (&mut self.stdout).take(limit).read_to_end(&mut bytes).await?;
        Ok(bytes)
    }
}

async fn in_time<T>(
    work: impl Future<Output = Result<T, ChannelError>>,
) -> Result<T, ChannelError> {
    let late = || Fault::PASSING.because("The file took more than 5 minutes to copy.");
    timeout(DEADLINE, work).await.map_err(|_| late())?
}

/// The ending and the media type that a file has once it is fetched, if those are not its own.
pub fn converted(path: &str) -> Option<(&'static str, &'static str)> {
    match path.rsplit_once('.')?.1.to_lowercase().as_str() {
        "heic" => Some(("jpg", "image/jpeg")),
        "caf" => Some(("m4a", "audio/mp4")),
        _ => None,
    }
}

pub async fn fetch(mac: &Mac, path: &str, limit: u64) -> Result<Vec<u8>, ChannelError> {
    let settings = &mac.settings;
    let refused = |words: String| Err(Fault::Refused.because(words));
    if !settings.takes_files {
        return refused(format!(
            "Files are taken only with {}.",
            settings.key("includeAttachments")
        ));
    } else if !path.starts_with('/') || path.contains(char::is_control) {
        return refused("Messages has no usable path for it. Send it again.".to_owned());
    }
    in_time(async {
        let mut script = Script::start(mac, READ)?;
        let Some(folder) = script.folder(&[path.as_bytes(), b"\n"]).await else {
            return Err(match script.running.status().await {
                Some(ABSENT) if settings.host.is_none() => Fault::PASSING.because(format!(
                    "It is not on this machine. Set {} to the Mac.",
                    settings.key("remoteHost")
                )),
                Some(ABSENT) => Fault::PASSING.because("The Mac has not downloaded it."),
                Some(NO_PLAIN_FILE) => Fault::Refused.because("It is a link or a folder."),
                _ => script.running.cause().await,
            });
        };
        if !settings.roots.iter().any(|root| is_within(folder.as_ref(), root)) {
            let key = settings.key("attachmentRoots");
            return refused(format!("It lies in {folder}, which is outside {key}."));
        }
        match script.read(limit.saturating_add(1)).await {
            Ok(bytes) if bytes.len() as u64 > limit => {
                refused(format!("It is larger than {} MiB (mediaMaxMb).", limit >> 20))
            }
            bytes => match (bytes, script.running.status().await) {
                (Ok(bytes), Some(0)) => Ok(bytes),
                (_, Some(UNCONVERTED)) => {
                    refused("The Mac could not convert it. Send it in another format.".to_owned())
                }
                _ => Err(script.running.cause().await),
            },
        }
    })
    .await
}

/// A `*` in the root stands for part of one name.
fn is_within(folder: &Path, root: &Path) -> bool {
    let mut names = folder.iter().map(|name| name.to_string_lossy());
    root.is_absolute()
        && root.iter().all(|pattern| {
            names
                .next()
                .is_some_and(|name| WildMatch::new(&pattern.to_string_lossy()).matches(&name))
        })
}

/// A file on the Mac that only its user can read, for as long as this lasts.
pub struct MacTempFile {
    pub path: String,
    script: Script,
}

pub async fn lend(mac: &Mac, file: &Upload) -> Result<MacTempFile, ChannelError> {
    let name = file.name.replace(|c: char| c == '/' || c.is_control(), "_");
    let head = format!("{name}\n{}\n", file.bytes.len());
    in_time(async {
        let mut script = Script::start(mac, KEEP)?;
        match script.folder(&[head.as_bytes(), &file.bytes]).await {
            Some(folder) => Ok(MacTempFile { path: format!("{folder}/{name}"), script }),
            None => Err(script.running.cause().await),
        }
    })
    .await
}

impl MacTempFile {
    pub async fn remove(self) {
        let Script { stdin, mut running, .. } = self.script;
        drop(stdin);
        running.status().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_holds_whole_names() {
        for (folder, root, expected) in [
            ("/Users/a/Files", "/Users/*/Files", true),
            ("/Users/a/Files/b/c", "/Users/*/Files/", true),
            ("/Users/a/b/Files", "/Users/*/Files", false),
            ("/Users/a/Files2", "/Users/*/Files", false),
            ("/Users/a", "/Users/*/Files", false),
            ("/Users/a", "", false),
        ] {
            assert_eq!(is_within(folder.as_ref(), root.as_ref()), expected, "{folder} {root}");
        }
    }
}

//! Questions at the terminal. Nothing reads between two of them, so the first turn's own prompts get
//! every key.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use drover_config::expand_home;
use drover_domain::{Failure, FailureKind};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::output;
use crate::terminal::Keyboard;

const MAX_ANSWER_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy)]
pub struct Interview {
    is_attended: bool,
}

impl Interview {
    pub fn new(asks_nothing: bool) -> Self {
        Self { is_attended: !asks_nothing && Keyboard::find(false).is_some() }
    }

    pub fn is_attended(self) -> bool {
        self.is_attended
    }

    /// An empty answer, or none to be had, is `usual`.
    pub async fn ask(self, question: &str, usual: &str) -> Result<String, Failure> {
        if !self.is_attended {
            return Ok(usual.to_owned());
        }
        let hint = if usual.is_empty() { String::new() } else { format!(" [{usual}]") };
        let _ = io::stderr()
            .write_all(drover_domain::escape::prose(&format!("{question}{hint} ")).as_bytes());
        let read = tokio::task::spawn_blocking(|| {
            let mut line = Vec::new();
            io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut line).map(|_| line)
        });
        let line =
            read.await.ok().and_then(Result::ok).filter(|line| !line.is_empty()).ok_or_else(
                || {
                    output::note("");
                    FailureKind::Interrupted.because(
                    "The input ended. The config is whole, and `drover onboard` can be run again.",
                )
                },
            )?;
        Ok(match String::from_utf8_lossy(&line).trim() {
            "" => usual.to_owned(),
            answer => answer.to_owned(),
        })
    }

    pub async fn confirm(self, question: &str, usual: &str) -> Result<bool, Failure> {
        loop {
            match self.ask(question, usual).await?.to_lowercase().as_str() {
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => output::note("Answer yes or no."),
            }
        }
    }

    /// What is typed is not shown. `None` for an empty answer.
    pub async fn secret(self, what: &str) -> Result<Option<String>, Failure> {
        let _unechoed = self.is_attended.then(Unechoed::begin);
        loop {
            let answer = self.ask(&format!("Paste {what} (not shown; Enter skips):"), "").await?;
            match lone_secret(&answer) {
                None if !answer.is_empty() => {
                    output::note("That holds more than a token or a key.");
                }
                secret => return Ok(secret),
            }
        }
    }

    /// Says what was wrong with an answer, so that it can be asked again. With nobody to ask, it is the end.
    pub fn object(self, failure: Failure) -> Result<(), Failure> {
        if !self.is_attended {
            return Err(failure);
        }
        output::note(&failure.message);
        Ok(())
    }
}

/// The terminal gets its echo back however the question ends.
struct Unechoed(Termios);

impl Unechoed {
    fn begin() -> Option<Self> {
        let usual = tcgetattr(io::stdin()).ok()?;
        let mut silent = usual.clone();
        silent.local_modes = (usual.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(io::stdin(), OptionalActions::Now, &silent).ok().map(|()| Self(usual))
    }
}

impl Drop for Unechoed {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// The error does not repeat the path, since people give the secret itself by mistake.
pub fn secret_in(file: &Path, flag: &str) -> Result<String, Failure> {
    let text = File::open(expand_home(file))
        .and_then(|file| io::read_to_string(file.take(MAX_ANSWER_BYTES)));
    let refuse = |problem: String| {
        FailureKind::Input.because(format!(
            "The file that {flag} names {problem}. It must hold the token or key alone, as UTF-8."
        ))
    };
    let text = text.map_err(|error| refuse(format!("cannot be read: {error}")))?;
    lone_secret(&text).ok_or_else(|| refuse("is empty, or holds more".to_owned()))
}

fn lone_secret(text: &str) -> Option<String> {
    let secret = text.trim_start_matches('\u{feff}').trim().trim_matches(['"', '\'']);
    let is_whole = (text.len() as u64) < MAX_ANSWER_BYTES;
    (is_whole && !secret.is_empty() && secret.chars().all(|c| c.is_ascii_graphic()))
        .then(|| secret.to_owned())
}

//! The prompt: editing and history.

use std::io::stdin;
use std::path::PathBuf;
use std::sync::mpsc;

use drover_config::{StatePaths, create_private};
use drover_domain::{Failure, FailureKind, escape};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, ExternalPrinter};

use super::completion::Completion;
use crate::output;

const PROMPT: &str = "> ";
const REMEMBERED_LINES: usize = 1000;
const MAX_REMEMBERED_BYTES: usize = 16 << 10;
const BRACKETED_PASTE_OFF: &[u8] = b"\x1b[?2004l\n";

type Lines = rustyline::Editor<Completion, FileHistory>;

pub enum Input {
    Line(String),
    Interrupt,
    End,
}

pub struct Editor {
    /// `None` while it reads, on another thread.
    lines: Option<Lines>,
    /// `None` once it has proved unwritable.
    history: Option<PathBuf>,
    /// Prints above the line that is being edited.
    above: mpsc::Sender<String>,
    usual_mode: Option<Termios>,
}

impl Editor {
    pub fn new(paths: &StatePaths) -> Result<Self, Failure> {
        let config = Config::builder().max_history_size(REMEMBERED_LINES).map_err(unusable)?;
        let config = config.history_ignore_space(true).completion_type(CompletionType::List);
        let mut lines = Lines::with_config(config.build()).map_err(unusable)?;

        let history = paths.chat_history();
        // If either fails for good, saving the first line says so.
        let _ = create_private(paths.state());
        let _ = lines.load_history(&history);

        // A thread of its own, since the printer may wait for the next prompt.
        let (above, texts) = mpsc::channel::<String>();
        let mut printer = lines.create_external_printer().ok();
        std::thread::spawn(move || {
            for text in texts {
                match &mut printer {
                    Some(printer) => drop(printer.print(escape::prose(&text).into_owned())),
                    None => drop(output::text(&text)),
                }
            }
        });
        Ok(Self {
            lines: Some(lines),
            history: Some(history),
            above,
            usual_mode: tcgetattr(stdin()).ok(),
        })
    }

    /// The line begins as `draft`. Shows each of the `news` meanwhile. If this is cancelled, the editor is of no further use.
    pub async fn read(
        &mut self,
        draft: String,
        completion: Completion,
        mut news: impl AsyncFnMut() -> String,
    ) -> Result<Input, Failure> {
        let Some(mut lines) = self.lines.take() else { return Ok(Input::End) };
        lines.set_helper(Some(completion));
        let mut reading = tokio::task::spawn_blocking(move || {
            (lines.readline_with_initial(PROMPT, (&draft, "")), lines)
        });
        let (line, lines) = loop {
            tokio::select! {
                read = &mut reading => break read.map_err(unusable)?,
                text = news() => drop(self.above.send(text)),
            }
        };
        self.lines = Some(lines);
        match line {
            Ok(line) => {
                self.remember(&line);
                Ok(Input::Line(line))
            }
            Err(ReadlineError::Interrupted) => Ok(Input::Interrupt),
            Err(ReadlineError::Eof) => Ok(Input::End),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                output::error("That was not UTF-8, and was not sent. Set the terminal to UTF-8.");
                Ok(Input::Line(String::new()))
            }
            Err(error) => Err(unusable(error)),
        }
    }

    fn remember(&mut self, line: &str) {
        let Some(lines) = self.lines.as_mut().filter(|_| line.len() <= MAX_REMEMBERED_BYTES) else {
            return;
        };
        if lines.add_history_entry(line).is_ok_and(|is_new| is_new)
            && let Some(file) = &self.history
            && let Err(error) = lines.append_history(file)
        {
            output::warn(&format!("The history is not saved in {}: {error}.", file.display()));
            self.history = None;
        }
    }
}

/// A read that was given up would leave the terminal raw.
impl Drop for Editor {
    fn drop(&mut self) {
        if let (None, Some(mode)) = (&self.lines, &self.usual_mode) {
            let _ = tcsetattr(stdin(), OptionalActions::Now, mode);
            let _ = output::write(BRACKETED_PASTE_OFF);
        }
    }
}

fn unusable(cause: impl std::fmt::Display) -> Failure {
    FailureKind::Input
        .because(format!("The terminal cannot be read: {cause}. Use `drover agent` instead."))
}

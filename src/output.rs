//! Stdout holds the answer and nothing else; everything else goes to stderr.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use drover_domain::{Failure, FailureKind, escape};
use drover_protocol::ErrorEnvelope;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    /// One event a line, the result last.
    StreamJson,
}

impl Format {
    pub fn json_if(json: bool) -> Self {
        if json { Self::Json } else { Self::Text }
    }

    /// Prints a command's one document, if this format has one.
    pub fn document(self, body: &impl Serialize) -> Result<(), Failure> {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "result")]
        struct LastLine<T> {
            #[serde(flatten)]
            body: T,
        }
        match self {
            Self::Text => Ok(()),
            Self::Json => json(body),
            Self::StreamJson => json_line(&LastLine { body }),
        }
    }
}

/// A reader that has left, as `head` does, is no failure.
pub fn write(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).or_else(ignore_departure)
}

fn ignore_departure(error: io::Error) -> Result<(), Failure> {
    match error {
        error if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        error => Err(FailureKind::Input.because(format!("Could not write to stdout: {error}."))),
    }
}

/// Prints text that may hold an agent's words: as it is into a pipe, escaped at a terminal.
pub fn text(text: &str) -> Result<(), Failure> {
    if io::stdout().is_terminal() {
        write(escape::prose(text).as_bytes())
    } else {
        write(text.as_bytes())
    }
}

pub fn json(value: &impl Serialize) -> Result<(), Failure> {
    serialized(|out| serde_json::to_writer_pretty(out, value))
}

pub fn json_line(value: &impl Serialize) -> Result<(), Failure> {
    serialized(|out| serde_json::to_writer(out, value))
}

fn serialized(
    serialize: impl FnOnce(&mut dyn Write) -> serde_json::Result<()>,
) -> Result<(), Failure> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    (serialize(&mut out).map_err(io::Error::from))
        .and_then(|()| out.write_all(b"\n"))
        .and_then(|()| out.flush())
        .or_else(ignore_departure)
}

/// Aligned columns, the header first.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let cells = |row: Vec<String>| row.iter().map(|cell| escape::line(cell).into_owned()).collect();
    let rows: Vec<Vec<_>> = rows.into_iter().map(cells).collect();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let padded =
        |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 2 - cell.width());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

pub fn note(message: &str) {
    let _ = writeln!(io::stderr(), "{}", escape::prose(message));
}

pub fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

pub fn error(message: &str) {
    note(&format!("error: {message}"));
}

pub fn fail(failure: &Failure, format: Format) -> ExitCode {
    error(&failure.message);
    fail_quietly(failure, format)
}

pub fn fail_quietly(failure: &Failure, format: Format) -> ExitCode {
    let _ = format.document(&ErrorEnvelope::new(failure, ()));
    ExitCode::from(if failure.kind == FailureKind::Usage { 2 } else { 1 })
}

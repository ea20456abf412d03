//! `drover logs`: the gateway's log file, so it works best when the gateway does not.

use std::collections::VecDeque;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use drover_config::StatePaths;
use drover_domain::{Failure, FailureKind};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Map, Value};

use crate::logging::LogFile;
use crate::output;

const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Print the end of the gateway's log
#[derive(clap::Args)]
pub struct Args {
    /// Go on printing what is added, also across restarts
    #[arg(short, long)]
    follow: bool,
    /// Begin with at most this many lines
    #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
    limit: usize,
    /// Print each line as the JSON that it is
    #[arg(long)]
    pub json: bool,
}

pub fn run(args: &Args, paths: &StatePaths) -> Result<ExitCode, Failure> {
    let LogFile { current, previous, .. } = LogFile::of(paths);
    let unreadable = |error: io::Error| {
        let folder = paths.logs();
        FailureKind::Storage.because(format!(
            "The log in {} cannot be read: {error}. `drover doctor` checks the files.",
            folder.display()
        ))
    };
    let mut tail = Tail::new(&current);
    let mut last = VecDeque::new();
    let mut keep = |line| {
        last.push_back(line);
        if last.len() > args.limit {
            last.pop_front();
        }
    };
    Tail::new(&previous).read(&mut keep).and_then(|()| tail.read(&mut keep)).map_err(unreadable)?;
    if tail.file.is_none() {
        output::note("There is no log yet. `drover gateway` keeps one.");
    }
    loop {
        for line in last.drain(..) {
            output::text(&if args.json { line } else { in_words(&line).unwrap_or(line) })?;
        }
        if !args.follow || reader_leaves() {
            return Ok(ExitCode::SUCCESS);
        }
        tail.read(&mut |line| last.push_back(line)).map_err(unreadable)?;
    }
}

/// Waits a moment for that. Without it, `logs --follow | head` would never end.
fn reader_leaves() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&PAUSE)).is_ok_and(|count| count > 0)
}

/// Whichever file has this name.
struct Tail<'a> {
    path: &'a Path,
    file: Option<BufReader<File>>,
    unfinished: Vec<u8>,
}

impl<'a> Tail<'a> {
    fn new(path: &'a Path) -> Self {
        Self { path, file: None, unfinished: Vec::new() }
    }

    /// Hands over each whole line that has not been read yet.
    fn read(&mut self, take: &mut impl FnMut(String)) -> io::Result<()> {
        // Opened first: once the name has passed to another file, nothing is added to ours.
        let named = match File::open(self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return self.drain(take),
            named => named?,
        };
        self.drain(take)?;
        let ours = self.file.as_ref().map(|it| it.get_ref().metadata()).transpose()?;
        if ours.map(|it| it.ino()) != Some(named.metadata()?.ino()) {
            self.file = Some(BufReader::new(named));
            self.unfinished = Vec::new();
            self.drain(take)?;
        }
        Ok(())
    }

    fn drain(&mut self, take: &mut impl FnMut(String)) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        while file.read_until(b'\n', &mut self.unfinished)? > 0 && self.unfinished.ends_with(b"\n")
        {
            take(String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned());
        }
        Ok(())
    }
}

fn in_words(line: &str) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_str(line).ok()?;
    let mut take = |name| Some(fields.shift_remove(name)?.as_str()?.to_owned());
    let time = take("timestamp")?.parse::<Timestamp>().ok()?.to_zoned_datetime(TimeZone::system());
    let level = take("level")?;
    let message = take("message").unwrap_or_default();
    let _ = take("target");
    let mut text =
        format!("{} {level:5} {}", time.strftime("%F %T"), message.replace('\n', "\n  "));
    for (name, value) in fields {
        let _ = write!(text, " {name}={value}");
    }
    Some(text + "\n")
}

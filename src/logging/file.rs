//! The gateway's log on the disk: the present file and the one before it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use drover_config::{StatePaths, create_private};

const MAX_BYTES: u64 = 4 << 20;

pub struct LogFile {
    pub current: PathBuf,
    pub previous: PathBuf,
    open: Option<File>,
}

impl LogFile {
    pub fn of(paths: &StatePaths) -> Self {
        let [current, previous] = ["gateway.log", "gateway.log.1"].map(|it| paths.logs().join(it));
        Self { current, previous, open: None }
    }

    fn with_room_for(&mut self, bytes: u64) -> io::Result<&File> {
        // Someone may have deleted, moved or replaced it, as logrotate does.
        let identity = |it: fs::Metadata| (it.dev(), it.ino());
        let named = self.current.metadata().map(identity).ok();
        let kept = self.open.take().filter(|it| it.metadata().map(identity).ok() == named);
        let mut file = kept.map_or_else(|| self.create(), Ok)?;
        if file.metadata()?.len() + bytes > MAX_BYTES {
            fs::rename(&self.current, &self.previous)?;
            file = self.create()?;
        }
        Ok(self.open.insert(file))
    }

    fn create(&self) -> io::Result<File> {
        self.current.parent().map_or(Ok(()), create_private)?;
        File::options().append(true).create(true).mode(0o600).open(&self.current)
    }
}

/// Each write is one whole line, so none is split between the files.
impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let bytes = line.len() as u64;
        if bytes <= MAX_BYTES {
            self.with_room_for(bytes)?.write_all(line)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Which files may leave the machine.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{Config, StatePaths, open_without_links};

/// Drover reads a file with its own rights, so it must not send what a sandbox would hide.
#[derive(Clone)]
pub struct Sendable {
    pub max_bytes: u64,
    /// Relative ones count from the working folder.
    hidden: Arc<[PathBuf]>,
    /// Only an agent's own reply puts an image there, and its name cannot be guessed.
    agent_images: PathBuf,
}

impl Sendable {
    pub fn new(config: &Config, paths: &StatePaths, max_bytes: u64) -> Self {
        let secrets = config.trusted.iter().filter(|it| it.is_file()).cloned();
        let hidden = config.hidden_paths().chain(secrets).chain([paths.state().to_owned()]);
        Self { max_bytes, hidden: hidden.collect(), agent_images: paths.agent_images() }
    }

    /// The error completes "was not sent: ".
    pub fn open(&self, folder: Option<&Path>, path: &Path) -> io::Result<impl Read + use<>> {
        let folder = folder.ok_or_else(|| outside("the working folder"))?.canonicalize()?;
        let path = folder.join(path).canonicalize()?;
        self.admit(&folder, &path)?;
        let about = path.metadata()?;
        if !about.is_file() || about.len() == 0 {
            return Err(io::Error::other("it is empty, or no ordinary file"));
        } else if about.len() > self.max_bytes {
            let why = format!("it is larger than {} MiB", self.max_bytes >> 20);
            return Err(io::Error::other(why));
        }
        Ok(open_without_links(&path)?.take(self.max_bytes))
    }

    fn admit(&self, folder: &Path, path: &Path) -> io::Result<()> {
        if self.agent_images.canonicalize().is_ok_and(|it| path.starts_with(it)) {
            return Ok(());
        } else if !path.starts_with(folder) {
            return Err(outside(&folder.to_string_lossy()));
        }
        let mut hidden = self.hidden.iter().filter_map(|it| folder.join(it).canonicalize().ok());
        // A worktree lies in the state folder.
        if hidden.any(|it| path.starts_with(&it) && !folder.starts_with(&it)) {
            return Err(io::Error::other("it is one of Drover's own files, or in sandbox.hide"));
        }
        Ok(())
    }
}

fn outside(folder: &str) -> io::Error {
    io::Error::other(format!("it is outside {folder}; copy it there first"))
}

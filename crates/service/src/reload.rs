//! Notices changes to the config and the tokens. It compares file times, which costs microseconds,
//! so it can run before every request and nothing that was saved is ever missed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_config::{Config, ConfigFile, Loaded};
use drover_domain::Failure;
use drover_engine::ConfigSnapshot;

/// A file's identity, size and time of change; `None` while it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(file: &Path) -> Stamp {
    file.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}

#[derive(Default)]
pub struct FileWatch(Vec<(PathBuf, Stamp)>);

impl FileWatch {
    pub fn new(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(files.into_iter().map(|file| (file.clone(), stamp(&file))).collect())
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(file, seen)| stamp(file) != *seen)
    }
}

/// The config's files, as they were when they were last read.
pub struct ConfigWatch {
    file: ConfigFile,
    watch: FileWatch,
}

pub struct Reloader {
    pub watch: ConfigWatch,
    /// Makes the harnesses, channels and hooks of a changed config.
    pub build: Box<dyn Fn(Config) -> ConfigSnapshot + Send>,
}

impl Reloader {
    pub(crate) fn changed(&mut self) -> Option<ConfigSnapshot> {
        self.watch.changed().map(&self.build)
    }
}

impl ConfigWatch {
    /// Also returns the config as it is now.
    pub fn start(file: ConfigFile) -> Result<(Self, Config), Failure> {
        let this = Self { watch: FileWatch::new(file.files()), file };
        let config = logged(this.file.load()?);
        Ok((this, config))
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// `None` unless there is a new config and it is good.
    fn changed(&mut self) -> Option<Config> {
        if !self.watch.has_changed() {
            return None;
        }
        self.watch = FileWatch::new(self.file.files());
        // Editors empty or move a file on their way to saving it, and no config allows everything.
        if self.watch.0.iter().any(|(_, stamp)| matches!(stamp, None | Some((_, 0, ..)))) {
            tracing::warn!(
                "a config file is missing or empty; the last good config stays in force"
            );
            return None;
        }
        match self.file.load() {
            Ok(loaded) => {
                tracing::info!("config reloaded");
                Some(logged(loaded))
            }
            Err(errors) => {
                let errors = errors.to_string();
                tracing::warn!(errors, "the config is not valid; the last good one stays in force");
                None
            }
        }
    }
}

fn logged(Loaded { config, warnings }: Loaded) -> Config {
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    config
}

//! Notices changes to the config and the tokens. It compares file times, which costs microseconds,
//! so it can run before every request and nothing that was saved is ever missed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_config::{Config, ConfigFile, Loaded};
use drover_domain::Failure;
use drover_engine::Setup;

/// A file's identity, size and time of change; `None` while it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(file: &Path) -> Stamp {
    file.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}

#[derive(Default)]
pub struct Watch(Vec<(PathBuf, Stamp)>);

impl Watch {
    pub fn new(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(files.into_iter().map(|file| (file.clone(), stamp(&file))).collect())
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(file, seen)| stamp(file) != *seen)
    }
}

pub struct Reloader {
    file: ConfigFile,
    watch: Watch,
    build: Box<dyn Fn(Config) -> Setup + Send>,
}

impl Reloader {
    /// Begins to watch the config, and returns it as it is now. `build` makes the harnesses of a changed one.
    pub fn start(
        file: ConfigFile,
        build: impl Fn(Config) -> Setup + Send + 'static,
    ) -> Result<(Self, Config), Failure> {
        let this = Self { watch: Watch::new(file.files()), file, build: Box::new(build) };
        let config = logged(this.file.load()?);
        Ok((this, config))
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    /// The new config's setup, if the config has changed and is valid.
    pub(crate) fn changed(&mut self) -> Option<Setup> {
        if !self.watch.has_changed() {
            return None;
        }
        self.watch = Watch::new(self.file.files());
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
                Some((self.build)(logged(loaded)))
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

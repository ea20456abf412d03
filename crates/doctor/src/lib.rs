//! Finds what is wrong with an installation, and says which command fixes it.
//!
//! Each module is one kind of [`Check`]. None of them changes anything: a fault that can be mended
//! carries a `repair`, which [`Report::repair`] applies after a backup.

mod agents;
mod channels;
mod checkpoints;
mod config;
mod files;
mod harnesses;
mod plugins;
mod port;
mod repair;
mod report;
mod sandbox;
mod sessions;
mod shell;
mod store;

use std::sync::Arc;

use drover_config::{ConfigFile, Invalid, StatePaths};
use drover_domain::HarnessId;
use drover_engine::ConfigSnapshot;

pub use self::channels::AccountHealth;
pub use self::harnesses::neutral_ground;
pub use self::port::Gateway;
pub use self::repair::Repaired;
pub use self::report::{Check, HarnessReport, Report, Status};

/// Hears of each harness as it is started, and as it is done with.
pub type Watcher<'a> = &'a (dyn Fn(&HarnessId, Stage) + Sync);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Started,
    Done,
}

pub struct Doctor<'a> {
    pub paths: &'a StatePaths,
    pub file: &'a ConfigFile,
    /// The config in force, or why there is none. Then only what needs no config is checked.
    pub snapshot: Result<&'a Arc<ConfigSnapshot>, &'a Invalid>,
    pub gateway: Gateway,
}

impl Doctor<'_> {
    /// With a `probe`, it also starts each installed harness and shows each bot's token to its
    /// platform. Dropping the future stops them.
    pub async fn examine(&self, probe: Option<Watcher<'_>>) -> Report {
        let loaded = self.snapshot.map(Arc::as_ref);
        let mut checks = config::check(self.file, loaded);
        let (verdict, store) = store::check(self.paths).await;
        checks.extend(files::check(self.paths, self.file, loaded.ok()));
        checks.push(verdict);
        if let Some(store) = &store {
            checks.extend(sessions::check(store, self.paths, loaded.ok()).await);
        }
        let Ok(snapshot) = self.snapshot else { return Report::new(checks, Vec::new()) };

        checks.push(checkpoints::check(snapshot).await);
        checks.push(port::check(snapshot, &self.gateway));
        let (channels, sandbox, (findings, harnesses)) = tokio::join!(
            channels::check(snapshot, &self.gateway, probe.is_some()),
            sandbox::check(snapshot),
            harnesses::check(snapshot, probe),
        );
        checks.extend(channels);
        checks.push(sandbox);
        checks.extend(plugins::check(snapshot));
        checks.extend(agents::check(snapshot));
        checks.extend(findings);
        Report::new(checks, harnesses)
    }
}

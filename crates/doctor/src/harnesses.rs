//! Each ACP agent that is installed or that the config counts on, started side by side.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use drover_config::{create_private, expand_home};
use drover_domain::{
    AgentId, Backend, Failure, FailureKind, HarnessId, Measurement, Presence, Probe, SessionKey,
};
use drover_engine::ConfigSnapshot;
use drover_process::Lease;
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use crate::{Check, HarnessReport, Stage, Status, Watcher, agents, shell};

/// An agent takes up to 500 MB, and any number of the gateway's clients may ask at once.
static ROOM: Semaphore = Semaphore::const_new(6);

pub async fn check(
    snapshot: &Arc<ConfigSnapshot>,
    watcher: Option<Watcher<'_>>,
) -> (Vec<Check>, Vec<HarnessReport>) {
    if let Err(failure) = snapshot.harnesses.check() {
        let message = format!("None can run. {failure}");
        let fix = agents::fix(snapshot, "acpx", &failure);
        return (
            vec![
                Status::fail_if(failure.kind == FailureKind::Config)
                    .of("harnesses", message)
                    .fix(fix),
            ],
            Vec::new(),
        );
    }
    let wanted = wanted(snapshot);
    let mut ids = snapshot.harnesses.ids();
    ids.extend(wanted.iter().filter(|id| !ids.contains(id)).cloned().collect::<Vec<_>>());
    let visits = ids
        .into_iter()
        .map(|id| Visit { snapshot, is_wanted: wanted.contains(&id), id }.run(watcher));
    let (checks, reports): (Vec<_>, Vec<_>) = join_all(visits).await.into_iter().flatten().unzip();
    (checks, reports.into_iter().flatten().collect())
}

/// Where to start an agent that is only asked about itself. Never the caller's folder: an agent
/// obeys the settings and hooks of the one that it starts in.
pub fn neutral_ground(snapshot: &ConfigSnapshot) -> Result<(PathBuf, Lease), Failure> {
    let paths = &snapshot.paths;
    let configured = snapshot.config.acp.cwd.as_deref().map(expand_home);
    let cwd = configured
        .filter(|it| it.is_absolute() && it.is_dir())
        .unwrap_or_else(|| paths.state().join("probe"));
    let prepare = || {
        paths.create().and_then(|()| create_private(&cwd))?;
        let (lease, _) = Lease::unique(&paths.locks(), "probe-")?;
        io::Result::Ok((cwd.canonicalize()?, lease))
    };
    prepare().map_err(|error| {
        let state = paths.state().display();
        FailureKind::Storage
            .because(format!("It was not started, since {state} cannot be written: {error}."))
    })
}

/// Those that the config names, or that one of its agents would run on.
fn wanted(snapshot: &Arc<ConfigSnapshot>) -> Vec<HarnessId> {
    let acp = &snapshot.config.acp;
    let chosen =
        agents::all(&snapshot.config).into_iter().filter_map(|it| snapshot.first_choice(&it).ok());
    let chosen = chosen.filter(|(backend, ..)| *backend == Backend::Acp).map(|(_, id, _)| id);
    let default = acp.default_agent.as_ref().map(|id| snapshot.harnesses.canonical(id));
    let mut ids: Vec<_> = acp.agents.keys().cloned().chain(default).chain(chosen).collect();
    ids.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    ids.dedup();
    ids
}

struct Visit<'a> {
    snapshot: &'a ConfigSnapshot,
    id: HarnessId,
    is_wanted: bool,
}

impl Visit<'_> {
    /// `None` for one that is of no concern here.
    async fn run(self, watcher: Option<Watcher<'_>>) -> Option<(Check, Option<HarnessReport>)> {
        let config = &self.snapshot.config;
        let harnesses = &self.snapshot.harnesses;
        let edit = || shell::edit_config(config);
        let probe = match harnesses.probe(&self.id) {
            Ok(probe) => probe,
            Err(failure) if config.acp.default_agent.as_ref() == Some(&self.id) => {
                return Some((self.fault(&failure).fix(edit()), None));
            }
            Err(_) => return None,
        };
        let presence = probe.presence();
        if !self.is_wanted && matches!(presence, Presence::Absent | Presence::OnRequest) {
            return None;
        }
        let agent = self.id.as_str().parse().unwrap_or_else(|_| AgentId::main());
        let how = config
            .check_restrictions(&SessionKey::spawned(agent.clone()), &agent, &self.id)
            .map_err(|failure| (failure, None))
            .and_then(|()| {
                let how = harnesses.get(&self.id).and_then(|harness| harness.check());
                how.map_err(|failure| (failure, probe.install_command()))
            });
        let check = match (how, presence, watcher) {
            (Err((failure, fix)), ..) => self.fault(&failure).fix(fix.unwrap_or_else(edit)),
            (_, Presence::Absent, _) => self.not_started(&*probe, "it"),
            (_, Presence::Fetched(what), _) => self.not_started(&*probe, &what),
            (Ok(how), _, None) => Status::Ok.of(self.name(), format!("{how} (not started)")),
            (Ok(how), _, Some(watcher)) => return Some(self.examine(&*probe, how, watcher).await),
        };
        Some((check, None))
    }

    async fn examine(
        &self,
        probe: &dyn Probe,
        how: String,
        watcher: Watcher<'_>,
    ) -> (Check, Option<HarnessReport>) {
        let _room = ROOM.acquire().await;
        watcher(&self.id, Stage::Started);
        let (measured, failure) = match neutral_ground(self.snapshot) {
            Ok((cwd, lease)) => probe.measure(&cwd, lease.owner()).await,
            Err(failure) => (Measurement::default(), Some(failure)),
        };
        watcher(&self.id, Stage::Done);
        let check = failure.as_ref().map_or_else(
            || Status::Ok.of(self.name(), how),
            |failure| {
                let fix = match failure.kind {
                    FailureKind::Auth => probe.login_command(),
                    FailureKind::Storage => Some("export DROVER_STATE_DIR=<folder>".to_owned()),
                    _ => probe.install_command(),
                };
                self.fault(failure)
                    .fix(fix.unwrap_or_else(|| shell::edit_config(&self.snapshot.config)))
            },
        );
        let error = failure.map(|it| it.message);
        (check, Some(HarnessReport { id: self.id.clone(), measured, error }))
    }

    fn name(&self) -> String {
        format!("harnesses.{}", self.id)
    }

    fn fault(&self, failure: &Failure) -> Check {
        Status::fail_if(self.is_wanted).of(self.name(), &failure.message)
    }

    fn not_started(&self, probe: &dyn Probe, what: &str) -> Check {
        let message =
            format!("It was not started, since that may download {what}. A turn does so.");
        match probe.install_command() {
            Some(install) => Status::Warn.of(self.name(), message).fix(install),
            None => Status::Ok.of(self.name(), message),
        }
    }
}

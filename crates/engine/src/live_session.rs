//! A session while it has a process.

use std::path::PathBuf;
use std::sync::Arc;

use drover_config::Config;
use drover_domain::text::{excerpt, list};
use drover_domain::{
    AgentId, Backend, HarnessId, PermissionProfile, SandboxPolicy, SessionKey, SessionRow,
    Shutdown, Trust, TurnOptions, Wanted, Worker, escape,
};
use drover_process::Lease;

use tokio::sync::OwnedSemaphorePermit;

use crate::request::TurnRequest;
use crate::services::{IdleOutput, Services};

const MAX_NAMED: usize = 5;

pub struct LiveSession {
    pub worker: Box<dyn Worker>,
    pub key: SessionKey,
    pub agent: AgentId,
    /// `None` until the session has been saved.
    pub row: Option<SessionRow>,
    /// What the process was started with; a turn that wants otherwise needs a new one.
    pub cwd: PathBuf,
    pub permissions: PermissionProfile,
    pub trust: Trust,
    pub variables: drover_domain::CallerVariables,
    pub sandbox: Option<SandboxPolicy>,
    /// The sandbox that its profile wanted, and that could not be made.
    pub missing_sandbox: Option<SandboxPolicy>,
    pub runtime: (Backend, HarnessId),
    /// The config that it enforces, if it is tied to one.
    pub config: Option<Arc<Config>>,
    /// What was last applied to it.
    pub options: TurnOptions,
    /// A turn that the agent begins by itself runs for the same person and chat as this one.
    pub last_request: Option<TurnRequest>,
    /// Its place among the live workers.
    pub slot: OwnedSemaphorePermit,
}

/// A session that this process owns. The worker goes first, so that it never runs without the lock.
pub struct LockedSession {
    pub live: Box<LiveSession>,
    pub lease: Lease,
}

impl LockedSession {
    /// Leaves a worker in a host, and the lock that it shares, to the next gateway.
    pub fn detach(self) {
        self.live.worker.detach();
        self.lease.leave();
    }
}

impl LiveSession {
    pub fn is_hosted(&self) -> bool {
        self.worker.position().is_some()
    }

    /// Whether the worker, as it was started, can go on under this profile. No sandbox can be added.
    pub fn can_follow(&self, profile: PermissionProfile) -> bool {
        profile <= self.permissions
            || (profile != PermissionProfile::ApproveSandboxed
                && self.worker.asks_enough_for(profile))
    }

    pub fn has_sandbox_for(&self, wanted: Option<&SandboxPolicy>) -> bool {
        match (&self.sandbox, wanted) {
            (Some(own), Some(wanted)) => own.serves(wanted),
            (own, wanted) => own.as_ref() == wanted,
        }
    }

    /// Takes back options that were applied only in part. Returns whether that worked.
    pub async fn restore_options(&mut self, model: Option<String>) -> bool {
        let options = TurnOptions {
            model: model.map(Wanted::preferred),
            mode: self.worker.state().mode.map(|it| Wanted::explicit(it, "the mode")),
            ..self.options.clone()
        };
        self.worker.configure(&options).await.is_ok()
    }

    pub async fn close(self, services: &Services, shutdown: Shutdown) {
        let text = self.worker.close(shutdown).await;
        drop(self.slot);
        publish(services, &self.key, self.row, text).await;
    }

    /// Ends a worker that may have commands running, and if so tells its chat. `why` completes "because ...".
    pub async fn retire(mut self, services: &Services, why: &str) {
        let commands = self.worker.running_commands().await;
        let (key, row) = (self.key.clone(), self.row);
        self.close(services, Shutdown::Graceful).await;
        if !commands.is_empty() {
            let names = list(
                commands
                    .iter()
                    .take(MAX_NAMED)
                    .map(|it| escape::line(&excerpt(it, 100)).replace('`', "'"))
                    .map(|it| format!("`{it}`")),
            );
            let text = format!(
                "Drover has ended the agent, because {why}. That also ended what it was running in the background: {names}."
            );
            publish(services, &key, row, text).await;
        }
    }
}

async fn publish(services: &Services, key: &SessionKey, row: Option<SessionRow>, text: String) {
    let Some(row) = row.filter(|_| !text.trim().is_empty()) else { return };
    if let Err(error) = services.store.record_idle_output(row, text.clone()).await {
        tracing::warn!(%key, %error, "what an agent said between turns was not recorded");
    }
    let _ = services.idle_output.send(IdleOutput { key: key.clone(), text });
}

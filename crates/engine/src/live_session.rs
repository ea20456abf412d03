//! A session while it has a process.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use drover_config::Config;
use drover_domain::{
    Backend, HarnessId, PermissionProfile, SandboxPolicy, SessionKey, SessionRow, Shutdown, Signal,
    Trust, TurnEvent, TurnOptions, Wanted, Worker,
};
use drover_process::Lease;
use futures_util::FutureExt;
use tokio::sync::OwnedSemaphorePermit;

use crate::policy::Grant;
use crate::services::{IdleOutput, Services};

pub struct LiveSession {
    pub worker: Box<dyn Worker>,
    pub key: SessionKey,
    /// `None` until the session has been saved.
    pub row: Option<SessionRow>,
    /// What the process was started with; a turn that wants otherwise needs a new one.
    pub cwd: PathBuf,
    pub permissions: PermissionProfile,
    pub trust: Trust,
    pub sandbox: Option<SandboxPolicy>,
    pub runtime: (Backend, HarnessId),
    /// The config that it enforces, if it is tied to one.
    pub config: Option<Arc<Config>>,
    /// What was last applied to it.
    pub options: TurnOptions,
    pub grants: HashSet<Grant>,
    /// What the agent has said since its turn ended, until that is published.
    pub idle_output: String,
    /// Its place among the live workers.
    pub slot: OwnedSemaphorePermit,
}

/// A session that this process owns. The worker goes first, so that it never runs without the lock.
pub struct LockedSession {
    pub live: Box<LiveSession>,
    pub lease: Lease,
}

impl LiveSession {
    /// Takes a signal from between turns. Returns whether the worker is still of use.
    pub fn take_idle_signal(&mut self, signal: &Signal) -> bool {
        if let Signal::Event(TurnEvent::Text { text }) = signal {
            self.idle_output.push_str(text);
        }
        !matches!(signal, Signal::Gone(_))
    }

    /// Takes what has already arrived, so that it cannot pass for the next answer.
    pub fn catch_up(&mut self) -> bool {
        while let Some(signal) = self.worker.next().now_or_never() {
            if !self.take_idle_signal(&signal) {
                return false;
            }
        }
        true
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

    pub async fn publish_idle_output(&mut self, services: &Services) {
        publish(services, &self.key, self.row, std::mem::take(&mut self.idle_output)).await;
    }

    pub async fn close(self, services: &Services, shutdown: Shutdown) {
        let text = self.idle_output + &self.worker.close(shutdown).await;
        drop(self.slot);
        publish(services, &self.key, self.row, text).await;
    }
}

async fn publish(services: &Services, key: &SessionKey, row: Option<SessionRow>, text: String) {
    let Some(row) = row.filter(|_| !text.trim().is_empty()) else { return };
    if let Err(error) = services.store.record_idle_output(row, text.clone()).await {
        tracing::warn!(%key, %error, "what an agent said between turns was not recorded");
    }
    let _ = services.idle_output.send(IdleOutput { key: key.clone(), text });
}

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

use crate::Aside;
use crate::engine::Shared;
use crate::policy::Grant;

pub struct Live {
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
    pub aside: String,
    /// Its place among the live workers.
    pub slot: OwnedSemaphorePermit,
}

/// A session that this process owns. The worker goes first, so that it never runs without the lock.
pub struct Held {
    pub live: Box<Live>,
    pub lease: Lease,
}

impl Live {
    /// Takes a signal from between turns. Returns whether the worker is still of use.
    pub fn overhear(&mut self, signal: &Signal) -> bool {
        if let Signal::Event(TurnEvent::Text { text }) = signal {
            self.aside.push_str(text);
        }
        !matches!(signal, Signal::Gone(_))
    }

    /// Takes what has already arrived, so that it cannot pass for the next answer.
    pub fn catch_up(&mut self) -> bool {
        while let Some(signal) = self.worker.next().now_or_never() {
            if !self.overhear(&signal) {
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

    pub async fn publish_aside(&mut self, shared: &Shared) {
        publish(shared, &self.key, self.row, std::mem::take(&mut self.aside)).await;
    }

    pub async fn close(self, shared: &Shared, shutdown: Shutdown) {
        let text = self.aside + &self.worker.close(shutdown).await;
        drop(self.slot);
        publish(shared, &self.key, self.row, text).await;
    }
}

async fn publish(shared: &Shared, key: &SessionKey, row: Option<SessionRow>, text: String) {
    let Some(row) = row.filter(|_| !text.trim().is_empty()) else { return };
    if let Err(error) = shared.store.record_aside(row, text.clone()).await {
        tracing::warn!(%key, %error, "what an agent said between turns was not recorded");
    }
    let _ = shared.asides.send(Aside { key: key.clone(), text });
}

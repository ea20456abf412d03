use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_domain::chat::Account;
use drover_domain::{Failure, RunId};
use drover_store::{EphemeralMessage, Store};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::ChannelHandle;
use crate::budget::Budgets;

type Handles = dyn Fn(&Account) -> Result<ChannelHandle, Failure> + Send + Sync;

/// Carries messages to chats. Several processes may each have one on the same store.
#[derive(Clone)]
pub struct OutboxSender {
    pub(crate) store: Store,
    pub(crate) locks: PathBuf,
    handles: Arc<Handles>,
    /// Each is cancelled when its preview has been taken down.
    pub(crate) previews: Arc<Mutex<HashMap<RunId, CancellationToken>>>,
    budgets: Arc<Budgets>,
    pub(crate) tasks: TaskTracker,
    /// What an earlier gateway has left on show, until it is taken up again or taken down.
    pub(crate) left: Arc<Mutex<Vec<EphemeralMessage>>>,
}

impl OutboxSender {
    /// `handles` is asked each time, so that it can follow a changing config.
    pub fn new(
        store: Store,
        locks: PathBuf,
        handles: impl Fn(&Account) -> Result<ChannelHandle, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self {
            store,
            locks,
            handles: Arc::new(handles),
            previews: Arc::default(),
            budgets: Arc::default(),
            tasks: TaskTracker::new(),
            left: Arc::default(),
        }
    }

    pub fn handle(&self, account: &Account) -> Result<ChannelHandle, Failure> {
        Ok(ChannelHandle { budgets: Arc::clone(&self.budgets), ..(self.handles)(account)? })
    }

    /// Runs `work` in the background, where [`settled`](Self::settled) waits for it.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    /// For the end: waits until what is on show has been taken down, and all that is owed is sent.
    pub async fn settled(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        let chats = self.store.owed_chats().await.unwrap_or_default();
        futures_util::future::join_all(
            chats.into_iter().map(|chat| self.clone().drain(chat, None)),
        )
        .await;
    }
}

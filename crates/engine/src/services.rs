//! What turns work with. It knows no run and no session.

use std::sync::Arc;

use drover_config::StatePaths;
use drover_domain::{Failure, Progress, Session, SessionKey, Usd};
use drover_process::Lease;
use drover_store::Store;
use tokio::sync::{broadcast, watch};

use crate::budget::{Budgets, ReachedBudget, Spender};
use crate::config_snapshot::ConfigSnapshot;
use crate::decisions::Decisions;
use crate::folders::Folders;
use crate::locks::{Locks, Owner};
use crate::order::Order;
use crate::pool::Pool;
use crate::steps::{StepContext, Steps};
use crate::stops::Stop;
use crate::subscribers::Subscribers;

const IDLE_OUTPUT_BACKLOG: usize = 256;

/// What an agent said outside any turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IdleOutput {
    pub key: SessionKey,
    pub text: String,
}

pub struct Services {
    pub owner: Owner,
    pub store: Store,
    pub paths: StatePaths,
    pub locks: Locks,
    pub folders: Folders,
    pub steps: Box<dyn Steps>,
    budgets: Box<dyn Budgets>,
    pub pool: Pool,
    pub decisions: Decisions,
    pub idle_output: broadcast::Sender<IdleOutput>,
    pub stops: Subscribers<Stop>,
    pub snapshots: watch::Sender<Arc<ConfigSnapshot>>,
}

impl Services {
    pub fn new(
        owner: Owner,
        store: Store,
        snapshot: ConfigSnapshot,
        steps: Box<dyn Steps>,
        budgets: Box<dyn Budgets>,
    ) -> Self {
        let role = owner.role;
        Self {
            owner,
            paths: snapshot.paths.clone(),
            locks: Locks(snapshot.paths.locks()),
            folders: Folders::new(
                store.clone(),
                snapshot.paths.clone(),
                snapshot.workspaces.clone(),
            ),
            steps,
            budgets,
            store,
            pool: Pool::new(&snapshot.config),
            decisions: Decisions::new(role),
            idle_output: broadcast::Sender::new(IDLE_OUTPUT_BACKLOG),
            stops: Subscribers::new(),
            snapshots: watch::Sender::new(Arc::new(snapshot)),
        }
    }

    /// `None` unless the session works in a worktree.
    pub fn step_context<'a>(
        &'a self,
        order: &'a Order,
        session: &'a Session,
        lease: &Lease,
        progress: Progress,
    ) -> Option<StepContext<'a>> {
        let ConfigSnapshot { config, workspaces, .. } = &*order.snapshot;
        Some(StepContext {
            request: &order.request,
            session,
            worktree: workspaces.worktree_at(&session.cwd)?,
            config,
            workspaces,
            store: &self.store,
            folders: &self.folders,
            process_owner: lease.owner(),
            progress,
        })
    }

    /// By the config as it is now, so that a change to a budget reaches the runs that wait for it.
    pub async fn reached_budget(
        &self,
        order: &Order,
        unrecorded: Usd,
    ) -> Result<Option<ReachedBudget>, Failure> {
        let (request, key, config) = (&order.request, &order.route.key, &self.snapshot().config);
        self.budgets.reached(Spender { request, key, config, store: &self.store, unrecorded }).await
    }

    pub fn snapshot(&self) -> Arc<ConfigSnapshot> {
        Arc::clone(&self.snapshots.borrow())
    }
}

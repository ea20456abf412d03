//! The way from a task in a worktree to a merged pull request. Drover judges each part of it by what a
//! program or a forge says, never by the agent's word.
//!
//! | Modules | Subject |
//! |---|---|
//! | `work` | The stored record of how far a worktree has got |
//! | `scripts`, `runner` | Which commands a project has, and running one in the session's confinement |
//! | `steps` | What the engine calls: `setup`, `check` and `ship`, each under the session's lock |
//! | `message`, `hooks`, `remote` | A commit's words, the user's git hooks, and where the work is pushed |
//! | `follow` | The gateway's polling of open pull requests |
//! | `finish` | Merging, discarding and restoring |
//! | `race` | One task on several agents |

mod check;
mod finish;
mod follow;
mod hooks;
mod message;
mod race;
mod remote;
mod runner;
mod scripts;
mod setup;
mod ship;
mod steps;
mod work;

use std::sync::Arc;

use drover_delivery::AccountStatuses;
use drover_domain::{Failure, Notice, Session};
use drover_engine::{Change, Engine, Route, TurnRequest};
use drover_process::Helpers;
pub use drover_workspace::Base;
use drover_workspace::Worktree;
use tokio::sync::Mutex;

pub use self::finish::{MergePlace, MergeWish};

pub use self::message::subject_of;
pub use self::remote::repository_at;
pub use self::scripts::{Script, Scripts};
pub use self::ship::ShipOrder;
pub use self::steps::{Step, WorktreeSteps};
pub use self::work::Work;

/// What commands ask for, beside the [steps](Step) that they queue.
#[derive(Clone)]
pub struct Shipping {
    engine: Engine,
    helpers: Helpers,
    accounts: AccountStatuses,
    /// Held for a merge and for a look, which would otherwise take that merge for news.
    merging: Arc<Mutex<()>>,
}

impl Shipping {
    pub fn new(engine: Engine, helpers: Helpers, accounts: AccountStatuses) -> Self {
        Self { engine, helpers, accounts, merging: Arc::default() }
    }

    /// Makes the session and the worktree of a task. It may be called again for the same session.
    pub async fn begin_task(
        &self,
        request: TurnRequest,
        route: &Route,
        change: Change,
        prompt: &str,
    ) -> Result<Worktree, Failure> {
        let mut notices =
            self.engine.change(TurnRequest { worktree: true, ..request }, change).await?;
        // The last says that the agent has not started yet.
        notices.pop();
        let stored = self.engine.store().session(&route.key).await?;
        let worktree =
            stored.and_then(|it| self.engine.snapshot().workspaces.worktree_at(&it.session.cwd));
        let worktree =
            worktree.ok_or_else(|| work::refusal("The task's session was closed as it began."))?;
        let task = message::subject_of(prompt);
        let begin = move |work: &mut Work| (work.task, work.notices) = (Some(task), notices);
        Work::edit(self.engine.store(), &worktree, begin).await.map(|()| worktree)
    }

    /// The open session that works in a worktree. Its own goes before any other.
    pub async fn session_in(&self, worktree: &Worktree) -> Result<Option<Session>, Failure> {
        let sessions = self.engine.store().sessions_under(&worktree.path).await?.into_iter();
        Ok(sessions.map(|it| it.session).min_by_key(|it| it.key.to_string() != worktree.owner))
    }

    /// Closes the worktree's sessions, and removes it if it has nothing unmerged.
    async fn close_sessions(&self, worktree: &Worktree) -> Result<Vec<Notice>, Failure> {
        let sessions = self.engine.store().sessions_under(&worktree.path).await?;
        if sessions.is_empty() {
            return Ok(self.engine.folders().leave(&worktree.path).await.into_iter().collect());
        }
        let mut notices = Vec::new();
        for stored in sessions {
            notices = self.engine.close(Route::of(&stored.session)).await?;
        }
        Ok(notices)
    }
}

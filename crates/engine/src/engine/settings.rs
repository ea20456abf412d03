//! Settings that hold at once: a new permission profile or time limit also reaches the turns that
//! are under way.

use std::sync::Arc;

use super::Engine;
use crate::change::Change;
use crate::clock::TimeLimit;
use crate::request::Arrival;
use crate::routing::Route;
use crate::run::Run;
use drover_domain::{
    Failure, FailureKind, Notice, PermissionProfile, Session, SessionKey, SessionSettings,
    StoredSession,
};
use drover_store::TaskQuery;

impl Engine {
    /// Stores a change that needs no agent, and returns once it holds.
    pub(super) async fn change_at_once(
        &self,
        stored: StoredSession,
        change: Change,
    ) -> Result<Vec<Notice>, Failure> {
        let session = &stored.session;
        let before = self.snapshot().config.permissions_of(session);
        // A run can have a looser profile than its session, so any but the loosest may restrict it.
        let restriction = match change {
            Change::Permissions(profile) => {
                Some(profile).filter(|it| *it != PermissionProfile::ApproveAll)
            }
            _ => None,
        };
        if restriction.is_some()
            && stored.status == StoredSession::RUNNING
            && self.is_held_elsewhere(&session.key)
        {
            return Err(FailureKind::Busy.because(format!(
                "Another process runs a turn of {}, which would keep its profile. Stop that turn \
                 there, then send this again.",
                session.key
            )));
        }
        let saved = change.clone();
        self.store().edit_settings(stored.row, move |settings| saved.apply(settings)).await?;
        let mut notices = Vec::new();
        for run in self.pass_to_runs(&session.key, &change) {
            tokio::select! {
                () = run.profile.followed() => {}
                outcome = run.ended() => if outcome.status.problem().is_some() {
                    let name = session.id.short().map_or_else(|| session.key.to_string(), str::to_owned);
                    notices.push(Notice::warning(format!(
                        "The running turn was stopped, since its agent would not have asked. /continue {name} resumes it."
                    )));
                },
            }
        }
        if let Some(profile) = restriction {
            notices.extend(Box::pin(self.restrict_tasks_of(session, profile)).await?);
            // An idle agent may work on in the background, under the profile that it began with.
            if profile > before
                && !self.has_turn(&session.key)
                && self.sessions.has_actor(&session.key)
            {
                self.release(Route::of(session)).await?;
            }
        }
        Ok(notices)
    }

    /// Dropping a session's options waits for its turn, but a looser profile among them must end now.
    pub(super) async fn restore_usual_profile(
        &self,
        key: &SessionKey,
    ) -> Result<Vec<Notice>, Failure> {
        let Some(stored) = self.store().session(key).await? else { return Ok(Vec::new()) };
        let bare = Session { settings: SessionSettings::default(), ..stored.session.clone() };
        let [usual, own] =
            [&bare, &stored.session].map(|it| self.snapshot().config.permissions_of(it));
        if usual > own {
            self.change_at_once(stored, Change::Permissions(usual)).await
        } else {
            Ok(Vec::new())
        }
    }

    /// Returns the runs that have a new profile to follow.
    pub(super) fn pass_to_runs(&self, key: &SessionKey, change: &Change) -> Vec<Arc<Run>> {
        let runs = self.runs.matching(|run| run.key() == key);
        match *change {
            Change::Permissions(profile) => {
                for run in &runs {
                    let request = run.request();
                    let own = request
                        .permissions
                        .into_iter()
                        .chain(request.delegation.as_ref().map(|it| it.ceiling));
                    run.profile.wanted.send_replace(Some(own.fold(profile, Ord::max)));
                }
                return runs;
            }
            Change::Timeout(seconds) => {
                let settings = SessionSettings { timeout_seconds: Some(seconds), ..<_>::default() };
                // A caller has been told its turn's limit, and counts the time too.
                for run in runs.iter().filter(|it| it.request().arrival != Arrival::Call) {
                    run.clock.set_limit(TimeLimit::of(
                        run.request(),
                        Some(&settings),
                        &self.snapshot().config,
                    ));
                }
            }
            _ => {}
        }
        Vec::new()
    }

    /// A child never has a looser profile than its parent.
    async fn restrict_tasks_of(
        &self,
        parent: &Session,
        profile: PermissionProfile,
    ) -> Result<Vec<Notice>, Failure> {
        let mut notices = Vec::new();
        for task in self
            .store()
            .tasks(TaskQuery { parent: Some(parent.key.clone()), awaited: true })
            .await?
        {
            let child = self.store().session(&task.spec.child).await?;
            if let Some(child) =
                child.filter(|it| self.snapshot().config.permissions_of(&it.session) < profile)
                && !self.change_at_once(child, Change::Permissions(profile)).await?.is_empty()
            {
                notices.push(Notice::warning(format!(
                    "The task \"{}\" was stopped, since its agent would not have asked.",
                    task.spec.title()
                )));
            }
        }
        Ok(notices)
    }
}

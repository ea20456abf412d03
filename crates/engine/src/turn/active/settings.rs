//! Changes in mid-turn: to the profile by a command, and to the mode by the agent.

use std::time::Duration;

use drover_domain::{
    Decider, Failure, FailureKind, PermissionProfile, Status, TurnOptions, Verdict, Wanted,
};

use super::ActiveTurn;
use crate::history::Record;

/// Nothing else is heard meanwhile, a stop included.
const MODE_DEADLINE: Duration = Duration::from_secs(10);

impl ActiveTurn<'_> {
    pub(super) fn follow_profile(&mut self, profile: PermissionProfile) {
        self.dispatched.history.add(self.run, Record::Profile(profile));
        if !self.live.can_follow(profile) {
            self.is_worker_unfit = true;
            return self.stop(Status::Failed(FailureKind::Interrupted.because(format!(
                "The profile is now {profile}, and the agent was started so that it would not ask. \
                 Send /continue to resume it."
            ))));
        }
        if profile == PermissionProfile::DenyAll {
            self.settle_open(&Verdict::deny(Decider::Profile { profile }));
        }
        self.run.profile.in_force.send_replace(Some(profile));
    }

    /// Keeps a mode that the agent has chosen, unless it asks less there than the profile allows.
    pub(super) async fn follow_mode(&mut self) {
        if self.mode.is_some()
            && let Err(failure) = Box::pin(self.review_mode()).await
        {
            self.is_worker_unfit = true;
            self.stop(Status::Failed(failure));
        }
    }

    async fn review_mode(&mut self) -> Result<(), Failure> {
        let Some(chosen) =
            self.live.worker.state().mode.filter(|it| self.mode.as_ref() != Some(it))
        else {
            return Ok(());
        };
        let session = &self.dispatched.session;
        let is_back = session.options.last_mode.as_ref() == Some(&chosen);
        if session.settings.mode.is_some() {
            // The user's choice would otherwise be applied again before the next turn.
            let kept = session.settings.mode.clone().filter(|_| is_back);
            self.services
                .store
                .edit_settings(self.dispatched.row, |settings| settings.mode = kept)
                .await?;
        }
        if !is_back && !self.is_worker_unfit {
            let options = TurnOptions {
                mode: Some(Wanted::preferred(chosen)),
                permissions: self.dispatched.history.permissions.max(self.live.permissions),
                ..TurnOptions::default()
            };
            let silent = |_| {
                FailureKind::AgentUnresponsive.because(
                "The agent changed its mode, and did not answer when it was told to ask again. Send /continue to go on.",
            )
            };
            let applied = tokio::time::timeout(MODE_DEADLINE, self.live.worker.configure(&options));
            for notice in applied.await.map_err(silent)?? {
                self.notice(notice).await;
            }
        }
        self.mode = self.live.worker.state().mode;
        Ok(())
    }
}

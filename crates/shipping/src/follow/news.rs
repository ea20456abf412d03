//! Tells the owner of a pull request about an event, once.

use drover_access::OwnersChat;
use drover_domain::chat::ReplyTo;
use drover_domain::{CommandAnswer, Failure, RunId};
use drover_engine::TurnRequest;
use drover_workspace::Worktree;

use crate::Shipping;
use crate::work::{FollowedPull, Work};

impl FollowedPull {
    /// The id of the run that deals with an event, so that a crash cannot have it dealt with twice.
    pub(super) fn run_for(&self, event: &str) -> RunId {
        RunId::derived_from(&format!("{}:{event}", self.url))
    }
}

impl Shipping {
    pub(super) async fn tell(
        &self,
        worktree: &Worktree,
        followed: &FollowedPull,
        event: &str,
        news: CommandAnswer,
    ) -> Result<(), Failure> {
        if followed.seen.contains(event) {
            return Ok(());
        }
        let store = self.engine.store();
        let key = self.engine.route(&followed.shipper).await?.key;
        if let Some(stored) = store.last_session(&key).await? {
            let request = TurnRequest {
                run_id: followed.run_for(&format!("news:{event}")),
                message: format!("Pull request #{}", followed.number).into(),
                reply_to: self.reader(followed).await?,
                ..followed.shipper.clone()
            };
            self.engine.tell(request, &stored.session, news).await?;
        }
        self.mark_seen(worktree, vec![event.to_owned()]).await
    }

    pub(super) async fn tell_of_trouble(
        &self,
        worktree: &Worktree,
        followed: &FollowedPull,
        failure: &Failure,
    ) -> Result<(), Failure> {
        let text = format!(
            "Drover cannot read pull request #{}, and keeps trying. {failure}",
            followed.number
        );
        let event = format!("trouble:{}", jiff::Timestamp::now().strftime("%F"));
        self.tell(worktree, followed, &event, text.into()).await
    }

    pub(super) async fn mark_seen(
        &self,
        worktree: &Worktree,
        events: Vec<String>,
    ) -> Result<(), Failure> {
        let mark = |work: &mut Work| {
            work.pull_mut()
                .into_iter()
                .zip([events])
                .for_each(|(pull, events)| pull.seen.extend(events));
        };
        Work::edit(self.engine.store(), worktree, mark).await
    }

    /// The chat that has shipped it, or else an owner's own, since nobody stays at a terminal for this.
    pub(super) async fn reader(&self, followed: &FollowedPull) -> Result<Option<ReplyTo>, Failure> {
        if followed.shipper.origin().is_some() {
            return Ok(followed.shipper.reply_to.clone());
        }
        OwnersChat::for_replies(&self.engine, &self.accounts).await
    }
}

use drover_domain::chat::{Action, Press};
use drover_domain::{Decider, Failure, FailureKind, QueueMode, RunId, Verdict};
use drover_engine::{Arrival, Submission, TurnRequest};

use super::{Desk, audience_of, messages, signature};
use crate::access::{Access, Gate};
use crate::commands::resumption;

const STALE: &str = "That request is no longer open.";

fn refusal(text: impl Into<String>) -> Failure {
    FailureKind::Input.because(text)
}

impl Desk {
    /// The error is for the one who pressed. A press that comes twice has its effect once.
    pub(super) async fn press(&self, press: &Press) -> Result<(), Failure> {
        let (setup, pairings, at) =
            (self.engine().setup(), self.store().pairings().await?, &press.conversation.address);
        let (Some(gate), Ok(action)) =
            (Gate::of(&setup.config, &at.account, &pairings), press.data.parse())
        else {
            return Err(refusal("That button no longer works."));
        };
        let sender = gate.sender(&press.sender);
        let is_in = sender.may_command
            && matches!(gate.access(&press.conversation, &press.sender), Access::Granted { .. });
        let name = signature(&press.sender, &sender);
        match action {
            Action::Decide(..) | Action::Choose(..) if !sender.is_owner => {
                Err(refusal("Only an owner can answer this. The request stays open."))
            }
            Action::Stop(_) | Action::Continue(_) if !is_in && !sender.is_owner => {
                Err(refusal("You are not allowed to do that."))
            }
            Action::Decide(id, decision) => {
                let board = &self.engine().decisions().approvals;
                let is_offered =
                    board.request(&id).is_ok_and(|request| request.choices.contains(&decision));
                let verdict = Verdict { decision, by: Decider::Person { name } };
                (is_offered && board.settle(&id, verdict).is_ok())
                    .then_some(())
                    .ok_or_else(|| refusal(STALE))
            }
            Action::Choose(id, question, option) => self
                .answer_by_button(&id, question, option, name)
                .then_some(())
                .ok_or_else(|| refusal(STALE)),
            Action::Stop(run) if audience_of(self.engine(), &run).as_ref() == Some(at) => {
                self.engine().cancel(&[run]);
                Ok(())
            }
            Action::Stop(_) => Err(refusal("That turn has already ended.")),
            Action::Continue(run) => self.resume(&gate, press, run).await,
        }
    }

    async fn resume(&self, gate: &Gate<'_>, press: &Press, run: RunId) -> Result<(), Failure> {
        let (at, again) =
            (&press.conversation.address, || refusal("That turn has already been continued."));
        let cut = self.store().cut_turn(run.clone(), at.clone()).await?;
        let cut = cut.ok_or_else(|| {
            refusal("That session has been closed or reset since. Send a new message.")
        })?;
        let message = resumption(&cut.message);
        if self.store().was_followed_by(run.clone(), message.clone()).await? {
            return Err(again());
        }
        let id = RunId::derived_from(&format!("continue:{run}"));
        let request = TurnRequest {
            arrival: Arrival::Chat {
                channel: at.account.channel.to_string(),
                mode: Some(QueueMode::Followup),
            },
            ..messages::request(gate, &press.conversation, &press.sender, &cut.key, id, &message)
        };
        let route = self.engine().route(&request).await?;
        let Submission::Accepted(resumed) = self.engine().submit(request, route).await? else {
            return Err(again());
        };
        self.chat.follow(resumed);
        let courier = self.chat.courier.clone();
        self.chat.courier.spawn(async { courier.retire_buttons(run).await.unwrap_or_default() });
        Ok(())
    }
}

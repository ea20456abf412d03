//! What a press of a button does.

use drover_access::{Access, AccessRules};
use drover_commands::requests::audience_of;
use drover_commands::{ChatOrigin, SessionBinding};
use drover_domain::chat::{Action, Address, Message, Press};
use drover_domain::{ApprovalId, Choice, Failure, FailureKind, QueueMode, RunId, SessionKey};
use drover_engine::{Arrival, NotOpen, Route, Selector, Submission, TurnRequest, resumption};
use drover_store::{Reception, ReturnedTurn, TurnState};
use jiff::Timestamp;

use super::{Ingress, messages};

const STALE: &str = "That request is no longer open.";

fn refusal(text: impl Into<String>) -> Failure {
    FailureKind::Input.because(text)
}

impl Ingress {
    /// The error is for the one who pressed. A press that comes twice has its effect once.
    pub(super) async fn press(&self, press: &Press) -> Result<(), Failure> {
        let snapshot = self.engine().snapshot();
        let pairings = self.store().pairings().await?;
        let at = &press.conversation.address;
        let (Some(rules), Ok(action)) =
            (AccessRules::of(&snapshot.config, &at.account, &pairings), press.data.parse())
        else {
            return Err(refusal("That button no longer works."));
        };
        let sender = rules.sender(&press.sender);
        let is_in = sender.may_command
            && matches!(rules.access(&press.conversation, &press.sender), Access::Granted { .. });
        let name = sender.label();
        match action {
            Action::Decide(..) | Action::Extend(..) | Action::Choose(..) if !sender.is_owner => {
                Err(refusal("Only an owner can answer this. The request stays open."))
            }
            Action::Command(..) | Action::Diff(_) | Action::SwitchAgent(_) | Action::Undo(_)
                if !sender.is_owner =>
            {
                Err(refusal("Only an owner can do that."))
            }
            Action::Stop(_)
            | Action::Continue(_)
            | Action::ContinueAtReset(_)
            | Action::GiveUp(_)
            | Action::Resend(_)
                if !is_in && !sender.is_owner =>
            {
                Err(refusal("You are not allowed to do that."))
            }
            Action::Decide(id, decision) => self.decide(&id, decision.into(), name),
            Action::Extend(id, extent) => self.decide(&id, extent.into(), name),
            Action::Choose(id, question, option) => self
                .answer_by_button(at, &id, question, option, name)
                .then_some(())
                .ok_or_else(|| refusal(STALE)),
            Action::Stop(run) if audience_of(self.engine(), &run).as_ref() == Some(at) => {
                self.engine().cancel(&[run]);
                Ok(())
            }
            Action::Stop(_) => Err(refusal("That turn has already ended.")),
            Action::Continue(run) => self.resume(&rules, press, run, false).await,
            Action::ContinueAtReset(run) => self.resume(&rules, press, run, true).await,
            Action::GiveUp(run) => self.give_up(at, run).await,
            Action::Resend(run) => self.resend(&rules, press, run).await,
            Action::Command(run, position) => {
                self.command(press, &self.offered(&run, position).await?).await
            }
            Action::SwitchAgent(run) => {
                let key = self.store().cut_turn(run, at.clone()).await?.map(|it| it.key);
                if key != Some(self.current_session(&rules, press).await?) {
                    return Err(refusal(
                        "That session is not this chat's any more. /sessions lists the open ones.",
                    ));
                }
                self.command(press, "/agent").await
            }
            Action::Diff(run) => self.command(press, &format!("/diff --turn {run}")).await,
            Action::Undo(run) => self.command(press, &format!("/undo --turn {run}")).await,
        }
    }

    fn decide(&self, id: &ApprovalId, choice: Choice, name: String) -> Result<(), Failure> {
        let approvals = &self.engine().decisions().approvals;
        let is_offered = approvals.request(id).is_ok_and(|request| request.takes(&choice));
        match is_offered.then(|| approvals.settle(id, choice.by(name))) {
            Some(Ok(())) => Ok(()),
            Some(Err(NotOpen::Closed)) => {
                Err(refusal("Drover is restarting. Answer again in a moment."))
            }
            Some(Err(NotOpen::Settled | NotOpen::Unknown)) | None => Err(refusal(STALE)),
        }
    }

    async fn offered(&self, run: &RunId, position: usize) -> Result<String, Failure> {
        let answer = match self.store().turn_state(run).await? {
            Some(TurnState::Finished(outcome)) => outcome.answer,
            _ => None,
        };
        let action = answer.and_then(|it| it.actions.into_iter().nth(position));
        action
            .map(|it| it.command)
            .ok_or_else(|| refusal("That button is too old. Send its command again."))
    }

    /// Takes a command as if the one who pressed had typed it, so that it goes before their next message.
    async fn command(&self, press: &Press, text: &str) -> Result<(), Failure> {
        let Press { conversation, sender, .. } = press.clone();
        // Each such command names what it acts on, so a second press does no harm.
        let message =
            Message::new(RunId::random().to_string(), conversation, sender, text.to_owned());
        Ok(self.store().receive(vec![(message, Reception::Admit)], None).await?)
    }

    /// What a message of the one who pressed would be taken with.
    fn origin(&self, Press { conversation, sender, .. }: &Press) -> Result<ChatOrigin, Failure> {
        Ok(ChatOrigin {
            answers: None,
            conversation: conversation.clone(),
            person: sender.clone(),
            handle: self.outbox().handle(&conversation.address.account)?,
            received_at: Timestamp::now(),
            overtaken: 0,
        })
    }

    /// The session that takes the messages of the one who pressed.
    async fn current_session(
        &self,
        rules: &AccessRules<'_>,
        press: &Press,
    ) -> Result<SessionKey, Failure> {
        match SessionBinding::of(self.engine(), &self.origin(press)?).await? {
            Some(link) => Ok(link.session().clone()),
            None => self.home(rules, &press.conversation, &press.sender),
        }
    }

    async fn resend(
        &self,
        rules: &AccessRules<'_>,
        press: &Press,
        run: RunId,
    ) -> Result<(), Failure> {
        let Press { conversation, sender, .. } = press;
        let returned = self.store().returned_turn(
            run.clone(),
            conversation.address.clone(),
            sender.id.clone(),
        );
        let ReturnedTurn { message, attachments, session } = returned
            .await?
            .ok_or_else(|| refusal("Only the one who wrote that message can send it again."))?;
        let home = self.home(rules, conversation, sender)?;
        let id = RunId::derived_from(&format!("resend:{run}"));
        let request = TurnRequest {
            attachments,
            ..messages::request(rules, conversation, sender, &home, id, &message)
        };
        let current = self.current_session(rules, press).await?;
        let submission = match session.filter(|key| *key != current) {
            None => self.dispatcher.receive_from_chat(request, self.origin(press)?).await?,
            Some(key) => {
                let stored = self.store().session(&key).await?.filter(|_| rules.is_owner(sender));
                let stored = stored.ok_or_else(|| refusal("That message was for a session that this chat no longer has. Copy it to send it here."))?;
                let request =
                    TurnRequest { selector: Selector::of(&key), unbound: Some(current), ..request };
                self.engine().submit(request, Route::of(&stored.session)).await?
            }
        };
        let Submission::Accepted(_) = submission else {
            return Err(refusal("That message has already been sent again."));
        };

        Ok(())
    }

    /// Stops what waits for this chat in the session of a run that has met a usage limit.
    async fn give_up(&self, at: &Address, run: RunId) -> Result<(), Failure> {
        let engine = self.engine();
        self.retire_buttons(run.clone());
        let over = || refusal("The session has gone on since. /stop ends its present turn.");
        let cut = self.store().cut_turn(run.clone(), at.clone()).await?.ok_or_else(over)?;
        let mut runs = engine.runs_behind(&cut.key, &run).await?.ok_or_else(over)?;
        runs.retain(|id| audience_of(engine, id).as_ref() == Some(at));
        engine.cancel(&runs);
        Ok(())
    }

    fn retire_buttons(&self, run: RunId) {
        let outbox = self.outbox().clone();
        self.outbox().spawn(async { outbox.retire_buttons(run).await.unwrap_or_default() });
    }

    async fn resume(
        &self,
        rules: &AccessRules<'_>,
        press: &Press,
        run: RunId,
        is_at_reset: bool,
    ) -> Result<(), Failure> {
        let at = &press.conversation.address;
        let again = || refusal("That turn has already been continued.");
        let cut = self.store().cut_turn(run.clone(), at.clone()).await?;
        let cut = cut.ok_or_else(|| {
            refusal("That session has been closed or reset since. Send a new message.")
        })?;
        // The chat may have been given a session of its own since.
        let current = self.current_session(rules, press).await?;
        if cut.key != current && !rules.is_owner(&press.sender) {
            return Err(refusal("That turn is not this chat's any more. Send a new message."));
        }
        let message = resumption(&cut.message);
        if self.store().was_followed_by(run.clone(), message.clone()).await? {
            return Err(again());
        }
        let id = RunId::derived_from(&format!("continue:{run}"));
        let start =
            if is_at_reset { self.engine().limit_reset(&cut.key).await? } else { Timestamp::now() };
        let request = TurnRequest {
            not_before: Some(start),
            arrival: Arrival::Chat {
                channel: at.account.channel.to_string(),
                mode: Some(QueueMode::Followup),
            },
            unbound: Some(current),
            ..messages::request(rules, &press.conversation, &press.sender, &cut.key, id, &message)
        };
        let route = self.engine().route(&request).await?;
        let Submission::Accepted(_) = self.engine().submit(request, route).await? else {
            return Err(again());
        };

        self.retire_buttons(run);
        Ok(())
    }
}

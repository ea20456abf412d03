//! A stored message's way to its turn, command or answer.

use std::sync::Arc;

use drover_access::{Access, AccessRules};
use drover_commands::{ChatOrigin, home_session};
use drover_domain::chat::{Address, Anchor, Asker, Conversation, Message, Person, Press, ReplyTo};
use drover_domain::{Caller, Failure, FailureKind, RunId, SessionKey};
use drover_engine::{Arrival, Selector, Submission, TurnRequest};
use drover_store::{OutgoingMessage, Waiting};
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::Ingress;
use super::prompt::Prompt;

/// A platform's clock is not ours, and may count whole seconds.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(5);
const EDITED_COMMAND: &str = "An edit runs no command. Send it as a new message.";

const EDITED_PIECE: &str = "That was sent in several pieces, which Drover did not keep, since none \
    mentioned it. Send them again with the mention.";

const DAMAGED: &str =
    "A message from this chat is damaged in Drover's database, and was not run. Send it again.";

impl Ingress {
    pub(super) async fn drain(self: Arc<Self>, chat: Address) -> Result<(), Failure> {
        let mut stops = self.stops.subscribe();
        // One may have been stored before this began to listen.
        stops.mark_changed();
        while !self.engine().is_draining()
            && let Some(waiting) = self.next_whole(&chat).await?
        {
            let at_hand = waiting.clone();
            let done = CancellationToken::new();
            let taking = async {
                let _ends = done.drop_guard_ref();
                self.take_and_answer(&chat, waiting, 0).await
            };
            let (taken, overtaken) =
                tokio::join!(taking, self.overtake_until(&chat, &at_hand, &mut stops, &done));
            taken.and(overtaken)?;
        }
        Ok(())
    }

    /// Takes a message from the inbox. `overtaken` is as in [`ChatOrigin`].
    pub(super) async fn take_and_answer(
        &self,
        chat: &Address,
        waiting: Waiting,
        overtaken: usize,
    ) -> Result<(), Failure> {
        let taken = match waiting.message {
            Some(message) => self.take(message, waiting.received_at, overtaken).await,
            None => Err(FailureKind::Input.because(DAMAGED)),
        };
        let answer = match taken {
            Ok(Taken::AsRun) => return Ok(()),
            Ok(Taken::NotForUs) => return Ok(self.store().pass_over(waiting.run_id).await?),
            Ok(Taken::Otherwise) => None,
            // It stays in the inbox, and is tried again.
            Err(failure) if failure.kind == FailureKind::Storage => return Err(failure),
            Err(failure) => Some((chat.clone(), OutgoingMessage::plain(failure.message))),
        };
        Ok(self.store().dismiss(waiting.run_id, answer).await?)
    }

    /// Asked again: a message may have waited through a restart, and a change of mind.
    pub(super) async fn is_admitted(
        &self,
        rules: &AccessRules<'_>,
        message: &Message,
    ) -> Result<bool, Failure> {
        let Access::Granted { needs_mention } =
            rules.access(&message.conversation, &message.sender)
        else {
            return Ok(false);
        };
        let anchor = Anchor::Chat(message.conversation.address.clone());
        Ok(!needs_mention
            || self.is_for_us(message)
            || self.store().binding(anchor).await?.is_some())
    }

    /// The key of the conversation's own session.
    pub(super) fn home(
        &self,
        rules: &AccessRules<'_>,
        conversation: &Conversation,
        person: &Person,
    ) -> Result<SessionKey, Failure> {
        let traits = self.outbox().handle(&conversation.address.account)?.channel.traits();
        home_session(
            &self.engine().snapshot().config,
            traits,
            conversation,
            person,
            rules.is_owner(person),
        )
    }

    async fn take(
        &self,
        message: Message,
        received_at: Timestamp,
        overtaken: usize,
    ) -> Result<Taken, Failure> {
        // One that was held up on its way answers nothing that was asked meanwhile.
        let written_at = message.written_at.and_then(|it| it.checked_add(CLOCK_SLACK).ok());
        let received_at = written_at.map_or(received_at, |it| it.min(received_at));
        let snapshot = self.engine().snapshot();
        let pairings = self.store().pairings().await?;
        let at = &message.conversation.address;
        let handle = self.outbox().handle(&at.account)?;

        let Some(rules) = AccessRules::of(&snapshot.config, &at.account, &pairings) else {
            return Ok(Taken::Otherwise);
        };
        if !self.is_admitted(&rules, &message).await? {
            return Ok(Taken::NotForUs);
        }
        let command = self.command_in(&message);
        if command.is_some() && (message.edits.is_some() || message.is_late_version) {
            return Err(FailureKind::Input.because(EDITED_COMMAND));
        }
        let is_settled = match &message.edits {
            Some(original)
                if self.store().is_piece_passed_over(message.run_id_of(original)).await? =>
            {
                return Err(FailureKind::Input.because(EDITED_PIECE));
            }
            Some(_) if message.text.is_empty() => true,
            Some(original) => {
                self.engine().edit(&message.run_id_of(original), message.text.clone()).await
            }
            None => command.is_none() && self.take_as_answer(&rules, &message, received_at).await?,
        };
        if is_settled {
            return Ok(Taken::Otherwise);
        }

        let channel = Arc::clone(&handle.channel);
        let chat = at.clone();
        let id = message.id.clone();
        tokio::spawn(async move { channel.typing(&chat, id.as_ref()).await });
        let home = self.home(&rules, &message.conversation, &message.sender)?;
        let Prompt { text, attachments } = match &command {
            Some((command, arguments)) if !command.takes_message(arguments) => {
                if !message.files.is_empty() {
                    let notice = format!(
                        "{} takes no file, so that was not passed on. Send it in a message of its own.",
                        command.full_name()
                    );
                    self.store().post(at.clone(), OutgoingMessage::plain(notice), false).await?;
                }
                Prompt { text: message.text.clone(), attachments: Vec::new() }
            }
            _ => {
                let agent =
                    home.agent().cloned().unwrap_or_else(|| snapshot.config.agents.default_id());
                Box::pin(self.prompt(&message, &handle, &agent)).await?
            }
        };
        let command = command.map(|(command, _)| command);
        let sender = rules.sender(&message.sender);
        // These words have a label, so they can answer a question but never choose an option.
        let is_labelled = !attachments.is_empty() || message.is_forward();
        if is_labelled
            && attachments.iter().all(|it| it.is_voice)
            && command.is_none()
            && sender.is_owner
            && self.answer_in_words(at, &text, received_at, sender.label())
        {
            return Ok(Taken::Otherwise);
        }
        let request = TurnRequest {
            attachments,
            editable: Some(message.text.clone()).filter(|it| !it.is_empty()),
            ..request(
                &rules,
                &message.conversation,
                &message.sender,
                &home,
                message.run_id(),
                &text,
            )
        };

        // The next message must go to the session that this leaves bound, and not be stopped by it.
        let goes_first = command.as_ref().is_some_and(|it| it.reroutes() || it.stops_turns());
        let origin = ChatOrigin {
            answers: message.answers.clone().filter(|_| command.is_none_or(|it| !it.reroutes())),
            conversation: message.conversation.clone(),
            person: message.sender.clone(),
            handle,
            received_at,
            overtaken,
        };
        let Submission::Accepted(run) = self.dispatcher.receive_from_chat(request, origin).await?
        else {
            return Ok(Taken::Otherwise);
        };
        if goes_first {
            run.into_run().started().await;
        }
        Ok(Taken::AsRun)
    }

    /// A question comes before a permission request, so that a number never allows by accident.
    async fn take_as_answer(
        &self,
        rules: &AccessRules<'_>,
        message: &Message,
        received_at: Timestamp,
    ) -> Result<bool, Failure> {
        let Message { conversation, sender: person, pressed, files, .. } = message;
        let (at, text) = (&conversation.address, &message.words());
        let sender = rules.sender(person);
        let data = match pressed {
            Some(data) => Some(data.clone()),
            None if text.trim().is_empty() || !files.is_empty() || message.is_forward() => None,
            None if sender.is_owner
                && self.answer_in_words(at, text, received_at, sender.label()) =>
            {
                return Ok(true);
            }
            None => self.numbers.lock().read(at, text, received_at),
        };
        let Some(data) = data else { return Ok(false) };
        self.press(&Press { conversation: conversation.clone(), sender: person.clone(), data })
            .await?;
        Ok(true)
    }
}

enum Taken {
    /// The commit that admitted it also took it from the inbox.
    AsRun,
    Otherwise,
    /// It lacks a mention, or its sender is no longer let in.
    NotForUs,
}

/// A turn that is answered in the chat that it came from.
pub fn request(
    rules: &AccessRules<'_>,
    conversation: &Conversation,
    person: &Person,
    session: &SessionKey,
    run_id: RunId,
    text: &str,
) -> TurnRequest {
    let asker =
        Asker { id: person.id.clone(), kind: conversation.kind, has_owner: rules.has_owner() };
    TurnRequest {
        run_id,
        arrival: Arrival::Chat {
            channel: conversation.address.account.channel.to_string(),
            mode: None,
        },
        reply_to: Some(ReplyTo { address: conversation.address.clone(), asker: Some(asker) }),
        sender: rules.sender(person),
        caller: Caller::Person,
        ..TurnRequest::new(Selector::of(session), text)
    }
}

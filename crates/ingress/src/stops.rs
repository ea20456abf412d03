//! A command that stops turns never waits behind the chat's earlier messages. One of those can be
//! held up by an agent's start, a download or a hook, and would then run after all.

use drover_access::AccessRules;

use drover_domain::Failure;
use drover_domain::chat::{Address, Message, QuoteKind};
use drover_engine::Submission;
use drover_store::Waiting;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Ingress, MAX_WAITING, messages};

impl Ingress {
    pub(super) fn is_stop(&self, message: &Message) -> bool {
        message.edits.is_none()
            && self.command_in(message).is_some_and(|(command, _)| command.stops_turns())
    }

    /// Takes each stop that is or comes behind the message `at_hand`, until that is `done`.
    pub(super) async fn overtake_until(
        &self,
        chat: &Address,
        at_hand: &Waiting,
        stops: &mut watch::Receiver<()>,
        done: &CancellationToken,
    ) -> Result<(), Failure> {
        while let Some(Ok(())) = done.run_until_cancelled(stops.changed()).await {
            while self.overtake(chat, at_hand).await? {}
        }
        Ok(())
    }

    /// Returns whether a stop was taken.
    async fn overtake(&self, chat: &Address, at_hand: &Waiting) -> Result<bool, Failure> {
        let mut behind = self.store().waiting_messages(chat, MAX_WAITING).await?;
        behind.retain(|it| it.run_id != at_hand.run_id);
        if behind.is_empty() {
            return Ok(false);
        }
        let snapshot = self.engine().snapshot();
        let pairings = self.store().pairings().await?;
        let Some(rules) = AccessRules::of(&snapshot.config, &chat.account, &pairings) else {
            return Ok(false);
        };
        // A command that its sender may give, and whether it has no arguments.
        let command_in = |waiting: &Waiting| {
            let message = waiting.message.as_ref().filter(|it| it.edits.is_none())?;
            let (command, arguments) = self.command_in(message)?;
            command.check(&rules.sender(&message.sender), arguments).ok()?;
            Some((command, arguments.is_empty()))
        };
        let Some(place) =
            behind.iter().position(|it| command_in(it).is_some_and(|(it, _)| it.stops_turns()))
        else {
            return Ok(false);
        };
        let stop = behind.remove(place);
        let mut overtaken = 0;
        let mut rebinding = None;
        if command_in(&stop).is_some_and(|(_, is_for_here)| is_for_here) {
            // The stop means the session that the last such command leaves bound.
            let ahead: Vec<_> = [at_hand].into_iter().chain(behind.iter().take(place)).collect();
            let last =
                ahead.iter().rposition(|it| command_in(it).is_some_and(|(it, _)| it.reroutes()));
            rebinding =
                last.and_then(|place| command_in(ahead.get(place)?)).map(|(command, _)| command);
            for message in ahead.iter().skip(last.unwrap_or(0)).filter_map(|it| it.message.as_ref())
            {
                overtaken += usize::from(self.hand_back(&rules, message).await?);
            }
        }
        // With nothing sent to a new session yet, the stop is for what runs now.
        if rebinding.is_some_and(|command| !command.spawns() || overtaken > 0) {
            return Ok(false);
        }
        self.take_and_answer(chat, stop, overtaken).await.map(|()| true)
    }

    /// Its run id is then taken, so it cannot run even if it is on its way already.
    async fn hand_back(&self, rules: &AccessRules<'_>, message: &Message) -> Result<bool, Failure> {
        let is_prompt =
            self.command_in(message).is_none_or(|(command, rest)| command.prompts(rest));
        if !is_prompt || message.pressed.is_some() || !self.is_admitted(rules, message).await? {
            return Ok(false);
        }
        let Message { conversation, sender, .. } = message;
        let home = self.home(rules, conversation, sender)?;
        let forwards = message.quotes.iter().filter(|it| it.kind == QuoteKind::Forward);
        let files = message.files.iter().chain(forwards.clone().flat_map(|it| &it.files));
        let text: String = [message.words()]
            .into_iter()
            .chain(forwards.map(|it| format!("\n\n{}", it.labelled(&it.text))))
            .chain(files.map(|it| format!("\n[Attach again: {}]", it.name)))
            .collect();
        let request =
            messages::request(rules, conversation, sender, &home, message.run_id(), text.trim());
        let route = self.engine().route(&request).await?;
        Ok(matches!(self.engine().hand_back(request, route).await?, Submission::Accepted(_)))
    }
}

//! A command that stops turns never waits behind the chat's earlier messages. One of those can be
//! held up by an agent's start, a download or a hook, and would then run after all.

use drover_domain::chat::{Address, Message};
use drover_domain::{Failure, RunId};
use drover_engine::Submission;
use drover_store::Waiting;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Desk, messages};
use crate::access::Gate;
use crate::table;

/// More than the senders of one chat may have waiting.
const SEARCHED: u32 = 1000;

impl Desk {
    pub(super) fn is_stop(&self, message: &Message) -> bool {
        table::parse_for(&self.engine().setup(), &message.text)
            .is_some_and(|(command, _)| command.stops_turns())
    }

    /// Takes each stop that is or comes behind the message `at_hand`, until that is `done`.
    pub(super) async fn overtake_until(
        &self,
        chat: &Address,
        at_hand: &RunId,
        stops: &mut watch::Receiver<()>,
        done: &CancellationToken,
    ) -> Result<(), Failure> {
        while let Some(Ok(())) = done.run_until_cancelled(stops.changed()).await {
            while self.overtake(chat, at_hand).await? {}
        }
        Ok(())
    }

    /// Returns whether there was a stop to take.
    async fn overtake(&self, chat: &Address, at_hand: &RunId) -> Result<bool, Failure> {
        let (setup, pairings) = (self.engine().setup(), self.store().pairings().await?);
        let Some(gate) = Gate::of(&setup.config, &chat.account, &pairings) else {
            return Ok(false);
        };
        // For a stop that its sender may give, whether it is for this conversation's own session.
        let as_stop = |waiting: &Waiting| {
            let message = waiting.message.as_ref().filter(|_| waiting.run_id != *at_hand)?;
            let (command, target) = table::parse_for(&setup, &message.text)?;
            (command.stops_turns() && command.check(&gate.sender(&message.sender), target).is_ok())
                .then_some(target.is_empty())
        };
        let mut waiting = self.store().waiting_messages(chat, SEARCHED).await?;
        let found = waiting.iter().enumerate().find_map(|(place, it)| Some((place, as_stop(it)?)));
        let Some((place, is_for_here)) = found else { return Ok(false) };
        let stop = waiting.remove(place);
        let mut overtaken = 0;
        for message in
            waiting.into_iter().take(place).filter_map(|it| it.message).filter(|_| is_for_here)
        {
            overtaken += usize::from(self.hand_back(&gate, &message).await?);
        }
        self.take_and_answer(chat, stop, overtaken).await.map(|()| true)
    }

    /// Its run id is then taken, so it cannot run even if it is on its way already.
    async fn hand_back(&self, gate: &Gate<'_>, message: &Message) -> Result<bool, Failure> {
        let setup = self.engine().setup();
        let is_prompt = table::parse_for(&setup, &message.text)
            .is_none_or(|(command, rest)| command.prompts(rest));
        if !is_prompt || message.pressed.is_some() || !self.is_admitted(gate, message).await? {
            return Ok(false);
        }
        let Message { conversation, sender, .. } = message;
        let home = self.home(gate, conversation, sender)?;
        let files = message.files.iter().map(|it| format!("\n[Attach again: {}]", it.name));
        let text: String = [message.text.clone()].into_iter().chain(files).collect();
        let request =
            messages::request(gate, conversation, sender, &home, message.run_id(), text.trim());
        let route = self.engine().route(&request).await?;
        Ok(matches!(self.engine().hand_back(request, route).await?, Submission::Accepted(_)))
    }
}

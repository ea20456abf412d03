//! How a turn goes on under the next gateway: with the agent that it had, or with a new worker.

use drover_domain::{Notice, Prompt, Status, ToolCall, ToolStatus, TurnEvent};

use super::{ActiveTurn, Ending, over};
use crate::history::Record;
use crate::request::Allowance;
use crate::resumption::{RESTART_NOTE, late_answers, late_decision, resumption};

impl ActiveTurn<'_> {
    /// For an agent in a host, which has noticed nothing. The host ignores what it has had before.
    pub(super) async fn rejoin(&mut self) {
        if self.dispatched.checkpoint.ready(self.sink).await.is_err() {
            return;
        }
        let history = &self.dispatched.history;
        for (ticket, decision) in
            history.decisions.iter().filter(|(ticket, _)| !ticket.is_of_our_tool())
        {
            self.live.worker.answer(*ticket, *decision);
        }
        for (ticket, chosen) in &history.replies {
            self.live.worker.reply(*ticket, chosen);
        }
        let agents: Vec<_> = history.agents_questions.values().cloned().collect();
        // The calls of our own tools have ended with the earlier gateway.
        for (ticket, open) in history.asked.clone() {
            if ticket.is_of_our_tool() {
                self.given_up(ticket).await;
            } else {
                self.await_answer(ticket, open.approval.id);
            }
        }
        self.leave_questions(|id| !agents.contains(id)).await;
        for id in agents {
            self.await_reply(id);
        }
        self.send_offer().await;
        if let Some(status) = self.dispatched.history.stop.clone() {
            self.stop(status);
        }
    }

    /// For a runtime of ours, which has lost its calls. Once all that was asked is answered, `prompt`
    /// becomes one that has the model go on from its stored history.
    pub(super) async fn restart(&mut self, prompt: &mut Prompt) -> Result<(), Ending> {
        self.record(Record::Restarted).await;
        let recorder = &self.dispatched.history.recorder;
        if recorder.shows_prompt_was_heard(&Status::Cancelled) {
            prompt.files.clear();
        }
        let unknown: Vec<_> = recorder
            .open_tools()
            .map(|it| ToolCall { status: ToolStatus::Abandoned, ..it.clone() })
            .collect();
        for call in unknown {
            self.record(Record::Event(TurnEvent::Tool(Box::new(call)))).await;
        }
        self.notice(Notice::info("Drover has restarted, and the turn goes on.")).await;
        let mut paragraphs = vec![RESTART_NOTE.to_owned(), resumption(&prompt.text)];
        let _pause = self.run.clock.pause();
        let decisions = &self.services.decisions;
        for (ticket, open) in self.dispatched.history.asked.clone() {
            let verdict = self.unless_stopped(decisions.verdict(open.approval.id.clone())).await?;
            paragraphs.push(late_decision(&open.approval, &verdict));
            if let Some(allowance) = Allowance::given(&open, &verdict) {
                self.record(Record::Allowed(allowance)).await;
            }
            self.answered(ticket, verdict).await;
        }
        for (id, asked) in self.dispatched.history.open_questions.clone() {
            let answers = self.unless_stopped(decisions.questions.answer(&id)).await?;
            paragraphs.extend(answers.map(|answers| late_answers(&asked, &answers)));
            self.event(TurnEvent::QuestionSettled { id }).await;
        }
        prompt.text = paragraphs.join("\n\n").into();
        Ok(())
    }

    async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Ending> {
        tokio::select! {
            biased;
            cause = self.sink.stop.wait() => Err(self.stopped(cause).unwrap_or(over(Status::Cancelled, true))),
            () = self.lifecycle.restarting.cancelled(), if self.dispatched.history.is_kept() => Err(Ending::Left),
            value = work => Ok(value),
        }
    }
}

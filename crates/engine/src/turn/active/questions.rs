//! Questions within a turn, from the agent itself or from a tool of ours.

use std::sync::Arc;

use drover_domain::{ApprovalId, Chosen, Notice, Question, Questions, Ticket, TurnEvent};
use jiff::Timestamp;

use super::ActiveTurn;
use crate::history::Record;
use crate::stored_request::StoredRequest;

impl ActiveTurn<'_> {
    pub(super) async fn agent_asks(&mut self, ticket: Ticket, questions: Vec<Question>) {
        let request = &self.order.request;
        if self.stop_deadline.is_some() || !self.services.decisions.can_ask(request) {
            self.live.worker.reply(ticket, &Chosen::new());
            let text = "The agent asked a question, and goes on without an answer since nobody can be asked.";
            return self.notice(Notice::info(text)).await;
        }
        let now = Timestamp::now();
        let asked = Questions {
            id: ApprovalId::random_for_question(),
            session_key: Some(self.run.key().clone()),
            run_id: Some(request.run_id.clone()),
            questions,
            created_at: now,
            expires_at: now + request.answer_timeout(),
        };
        self.question_asked(&asked).await;
        self.record(Record::Questioned(ticket, Box::new(asked))).await;
    }

    pub(super) async fn question_asked(&mut self, asked: &Questions) {
        let request = StoredRequest::Questions(Box::new(asked.clone()));
        self.store_request(&request).await;
        self.services.decisions.open(request);
        self.await_reply(asked.id.clone());
    }

    /// The clock stands still until the question is settled.
    pub(super) fn await_reply(&mut self, id: ApprovalId) {
        let questions = Arc::clone(&self.services.decisions.questions);
        let pause = self.run.clock.pause();
        self.questions.push(Box::pin(async move {
            let chosen = questions.answer(&id).await.map(|it| it.chosen);
            drop(pause);
            (id, chosen.unwrap_or_default())
        }));
    }

    /// A tool of ours takes its answer by itself.
    pub(super) async fn replied(&mut self, id: ApprovalId, chosen: Chosen) {
        let mut own = self.dispatched.history.agents_questions.iter();
        let Some((&ticket, _)) = own.find(|(_, it)| **it == id) else { return };
        self.record(Record::Replied(ticket, chosen.clone())).await;
        self.close_request(&id).await;
        self.live.worker.reply(ticket, &chosen);
    }

    /// The calls that asked have gone without an answer, for each question that `is_left`.
    pub(super) async fn leave_questions(&mut self, is_left: impl Fn(&ApprovalId) -> bool) {
        let open = self.dispatched.history.open_questions.clone();
        for (id, asked) in open.into_iter().filter(|(id, _)| is_left(id)) {
            if self.keeps_requests_open() {
                self.outlast(StoredRequest::Questions(Box::new(asked))).await;
            } else {
                self.services.decisions.cancel(&id);
                self.close_request(&id).await;
                self.record(Record::Event(TurnEvent::QuestionSettled { id })).await;
            }
        }
    }
}

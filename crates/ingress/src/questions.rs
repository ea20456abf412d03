//! Questions, one at a time, each answered by a button or by the next plain message.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_commands::requests::{audience_of, chat_for};
use drover_delivery::Document;
use drover_domain::chat::{Action, Address, Button, Style};
use drover_domain::text::excerpt;
use drover_domain::{Answers, ApprovalId, Decider, Question, Questions, escape};
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::Ingress;

const MAX_BUTTONS: usize = 10;

/// The question that is on show in a chat.
pub struct Asking {
    id: ApprovalId,
    index: usize,
    at: Address,
    since: Timestamp,
    question: Question,
    /// Takes the answer, and who gave it.
    answer: oneshot::Sender<(String, String)>,
}

impl Ingress {
    pub(super) async fn ask_questions(self: Arc<Self>, request: Arc<Questions>) {
        let origin = request.run_id.as_ref().and_then(|run| audience_of(self.engine(), run));
        let Some(at) = origin.or(chat_for(self.engine(), None, request.session_key.as_ref()).await)
        else {
            return;
        };
        let board = &self.engine().decisions().questions;
        let id = &request.id;
        let mut chosen = BTreeMap::new();
        for (index, question) in request.questions.iter().enumerate() {
            let button = |(option, label): (usize, &str)| {
                Button::new(
                    if label.trim().is_empty() { "?" } else { label },
                    &Action::Choose(id.clone(), index, option),
                )
            };
            let buttons = question.labels().enumerate().take(MAX_BUTTONS).map(button).collect();
            let (answer, answered) = oneshot::channel();
            self.asking.lock().push(Asking {
                id: id.clone(),
                index,
                at: at.clone(),
                since: Timestamp::now(),
                question: question.clone(),
                answer,
            });
            let how = |has_buttons: bool| {
                let is_choice = !has_buttons && question.labels().next().is_some();
                let more = if is_choice { " A number will do." } else { "" };
                format!("Your next message answers this.{more}")
            };
            let Some(card) = self.outbox().ask(&at, &describe(question), how, buttons).await else {
                break;
            };
            let (text, name) = tokio::select! {
                Ok(answer) = answered => answer,
                elsewhere = board.answer(id) => {
                    self.asking.lock().retain(|it| it.id != *id);
                    return card.settle(&match elsewhere.map(|it| it.by) {
                        Some(Decider::Person { name }) => format!("✓ Answered by {name}."),
                        _ => "✗ Nobody answered in time.".to_owned(),
                    }).await;
                }
            };
            let ending = format!("✓ {name} answered: {}", excerpt(&text, 80));
            self.outbox().spawn(async move { card.settle(&ending).await });
            chosen.insert(question.question_id.clone(), vec![text]);
            if chosen.len() == request.questions.len() {
                let _ = board.settle(
                    id,
                    Answers { chosen: std::mem::take(&mut chosen), by: Decider::Person { name } },
                );
            }
        }
        self.asking.lock().retain(|it| it.id != *id);
    }

    pub(super) fn answer_by_button(
        &self,
        id: &ApprovalId,
        question: usize,
        option: usize,
        name: String,
    ) -> bool {
        self.answer(
            |it| {
                it.question
                    .labels()
                    .nth(option)
                    .filter(|_| it.id == *id && it.index == question)
                    .map(str::to_owned)
            },
            name,
        )
    }

    /// An option's number or label stands for that option. Returns whether a question took it.
    pub(super) fn answer_in_words(
        &self,
        at: &Address,
        text: &str,
        received_at: Timestamp,
        name: String,
    ) -> bool {
        let read = |it: &Asking| {
            (it.at == *at && it.since.as_millisecond() <= received_at.as_millisecond())
                .then(|| it.question.read(text))
        };
        self.answer(read, name)
    }

    /// Whether this is the number of a choice that is on show there. Such a reply needs no mention.
    pub(super) fn is_choice(&self, at: &Address, text: &str) -> bool {
        let is_option = |it: &Asking| it.at == *at && it.question.read(text) != text.trim();
        self.asking.lock().iter().any(is_option)
            || self.numbers.lock().read(at, text, Timestamp::now()).is_some()
    }

    fn answer(&self, read: impl Fn(&Asking) -> Option<String>, name: String) -> bool {
        let mut asking = self.asking.lock();
        let found = asking.iter().enumerate().find_map(|(index, it)| Some((index, read(it)?)));
        found.is_some_and(|(index, text)| asking.remove(index).answer.send((text, name)).is_ok())
    }
}

fn describe(question: &Question) -> Document {
    let mut card = Document::default();
    card.styled(Style::Bold, &escape::line(&question.header))
        .line()
        .text(&question.question)
        .paragraph();
    for option in question.numbered() {
        card.text(&option).line();
    }
    card
}

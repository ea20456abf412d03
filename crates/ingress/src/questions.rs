//! Questions, one at a time, each answered by a button or by the next plain message.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_delivery::{CardContent, Document};
use drover_domain::chat::{Action, Address, Button, Style};
use drover_domain::text::excerpt;
use drover_domain::{Answers, ApprovalId, Decider, Question, Questions, escape};
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::Ingress;
use super::cards::{Audience, Request};

const MAX_BUTTONS: usize = 10;
/// Marks a message as the answer to another session's question.
const ANSWER_MARK: &str = "answer:";

/// The question that is on show in a chat.
pub struct Asking {
    id: ApprovalId,
    index: usize,
    at: Address,
    /// `None` while its card could not be sent.
    since: Option<Timestamp>,
    is_elsewhere: bool,
    question: Question,
    /// Takes the answer, and who gave it.
    answer: oneshot::Sender<(String, String)>,
}

impl Asking {
    /// Where the chat's messages are for another session, one must show that it is meant for this.
    fn read(&self, text: &str) -> Option<String> {
        let text = text.trim();
        if !self.is_elsewhere || self.question.read(text) != text {
            return Some(self.question.read(text));
        }
        let (mark, rest) = text.split_at_checked(ANSWER_MARK.len())?;
        mark.eq_ignore_ascii_case(ANSWER_MARK).then(|| self.question.read(rest))
    }
}

impl Ingress {
    pub(super) async fn ask_questions(
        self: Arc<Self>,
        Audience { at, remark, is_elsewhere }: Audience,
        request: Arc<Questions>,
    ) {
        // An answer that was written while no gateway ran counts, if it is clear which question it is for.
        let first_since =
            if request.questions.len() == 1 { request.created_at } else { Timestamp::now() };
        let mut shown_since =
            self.outbox().chats_with_card(&request.id).contains(&at).then_some(first_since);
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
                since: shown_since.take(),
                is_elsewhere,
                question: question.clone(),
                answer,
            });
            let how = |has_buttons: bool| {
                self.set_shown(&at, id, Some(Timestamp::now()));
                let is_choice = !has_buttons && question.labels().next().is_some();
                let more = if is_choice { " A number will do." } else { "" };
                if is_elsewhere {
                    (
                        format!(
                            "To answer in words, begin your message with “{ANSWER_MARK}”.{more}"
                        ),
                        None,
                    )
                } else {
                    (format!("Your next message answers this.{more}"), None)
                }
            };
            let content =
                CardContent { id, index, document: describe(question, remark.as_deref()), buttons };
            let Some(card) =
                self.send_card(&at, &Request::Questions(Arc::clone(&request)), &content, how).await
            else {
                break;
            };
            let (text, name) = tokio::select! {
                biased;
                Ok(answer) = answered => answer,
                elsewhere = board.answer(id) => {
                    self.asking.lock().retain(|it| it.id != *id);
                    return card.settle(&match elsewhere.map(|it| it.by) {
                        Some(Decider::Person { name }) => format!("✓ Answered by {name}."),
                        Some(Decider::Silence) => "✗ Nobody answered in time.".to_owned(),
                        _ => "✗ This is no longer asked.".to_owned(),
                    }).await;
                }
                () = self.engine().decisions().closed() => break,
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
        self.asking.lock().retain(|it| it.id != *id || it.at != at);
    }

    pub(super) fn set_shown(&self, at: &Address, id: &ApprovalId, since: Option<Timestamp>) {
        if let Some(asking) = self.asking.lock().iter_mut().find(|it| it.id == *id && it.at == *at)
        {
            asking.since = since;
        }
    }

    pub(super) fn answer_by_button(
        &self,
        at: &Address,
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
                    .filter(|_| it.id == *id && it.index == question && it.at == *at)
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
            let was_shown = it.since?.as_millisecond() <= received_at.as_millisecond();
            it.read(text).filter(|_| it.at == *at && was_shown)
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

fn describe(question: &Question, remark: Option<&str>) -> Document {
    let mut card = Document::default();
    if let Some(remark) = remark {
        card.text(remark).line();
    }
    card.styled(Style::Bold, &escape::line(&question.header))
        .line()
        .text(&question.question)
        .paragraph();
    for option in question.numbered() {
        card.text(&option).line();
    }
    card
}

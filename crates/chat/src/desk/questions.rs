//! Questions, one at a time, each answered by a button or by the next plain message.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_delivery::Document;
use drover_domain::chat::{Action, Address, Button, Style};
use drover_domain::text::excerpt;
use drover_domain::{ApprovalId, Decider, Question};
use drover_engine::{Answers, Questions};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Desk, chat_for};

const MAX_BUTTONS: usize = 10;

/// The question that is on show in a chat.
pub struct Asking {
    id: ApprovalId,
    index: usize,
    at: Address,
    since: Timestamp,
    labels: Vec<String>,
    /// Takes the answer, and who gave it.
    answer: oneshot::Sender<(String, String)>,
}

impl Desk {
    pub(super) async fn ask_questions(self: Arc<Self>, request: Arc<Questions>) {
        let origin = request.run_id.as_ref().and_then(|run| self.engine().origin_of(run));
        let Some(at) = origin.or(chat_for(self.engine(), None, request.session_key.as_ref()).await)
        else {
            return;
        };
        let (board, id, mut chosen) =
            (&self.engine().decisions().questions, &request.id, BTreeMap::new());
        for (index, question) in request.questions.iter().enumerate() {
            let labels: Vec<String> = question
                .options
                .iter()
                .filter_map(|it| Some(it.get("label")?.as_str()?.to_owned()))
                .collect();
            let button = |(option, label): (usize, &String)| {
                Button::new(
                    if label.trim().is_empty() { "?" } else { label },
                    &Action::Choose(id.clone(), index, option),
                )
            };
            let buttons = labels.iter().enumerate().take(MAX_BUTTONS).map(button).collect();
            let (answer, answered) = oneshot::channel();
            self.asking.lock().push(Asking {
                id: id.clone(),
                index,
                at: at.clone(),
                since: Timestamp::now(),
                labels,
                answer,
            });
            let Some(card) = self
                .chat
                .courier
                .ask(&at, &describe(question), "Your next message answers this.", buttons)
                .await
            else {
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
            self.chat.courier.spawn(async move { card.settle(&ending).await });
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
            |it| it.labels.get(option).filter(|_| it.id == *id && it.index == question).cloned(),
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
        let text = text.trim();
        let read = |it: &Asking| {
            let by_label =
                it.labels.iter().find(|label| label.to_lowercase() == text.to_lowercase());
            let option =
                by_label.or_else(|| it.labels.get(text.parse::<usize>().ok()?.checked_sub(1)?));
            (it.at == *at && it.since.as_millisecond() <= received_at.as_millisecond())
                .then(|| option.map_or(text, String::as_str).to_owned())
        };
        self.answer(read, name)
    }

    fn answer(&self, read: impl Fn(&Asking) -> Option<String>, name: String) -> bool {
        let mut asking = self.asking.lock();
        let found = asking.iter().enumerate().find_map(|(index, it)| Some((index, read(it)?)));
        found.is_some_and(|(index, text)| asking.remove(index).answer.send((text, name)).is_ok())
    }
}

fn describe(question: &Question) -> Document {
    let mut card = Document::default();
    card.styled(Style::Bold, &question.header).line().text(&question.question).paragraph();
    for (option, number) in question.options.iter().zip(1..) {
        let words: Vec<_> = ["label", "description"]
            .into_iter()
            .filter_map(|key| option.get(key).and_then(Value::as_str))
            .collect();
        card.text(&format!("{number}. {}", words.join(": "))).line();
    }
    card
}

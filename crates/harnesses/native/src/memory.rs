//! What the model has been sent, here and in the store. The first record there names the format.

use std::sync::Arc;

use drover_domain::{Durability, Failure, History, NativeSessionId, WorkerSpec};
use drover_hooks::Hook;
use drover_models::Message;
use drover_runtime::Unloadable;
use drover_tools::TurnTools;
use serde_json::json;

const HEADER: &str = r#"{"format":1}"#;
const NO_RESULT: &str = "Error: Drover stopped before the result of this call was known. It may have had its effect: check before you repeat it.";

pub struct Memory {
    pub id: NativeSessionId,
    history: Arc<dyn History>,
    messages: Vec<Message>,
    /// How many of them the store has.
    saved: usize,
    /// How many messages the provider last counted, and their tokens with those of prompt and tools.
    measured: Option<(usize, usize)>,
}

impl Memory {
    pub async fn open(spec: &WorkerSpec) -> Result<Self, Failure> {
        let (id, messages) = match &spec.resume {
            None => (NativeSessionId::random(), Vec::new()),
            Some(id) => {
                let records = spec.history.read(id).await?;
                (id.clone(), parse(&records).map_err(|why| why.failure(id))?)
            }
        };
        Ok(Self {
            id,
            history: Arc::clone(&spec.history),
            saved: messages.len(),
            messages,
            measured: None,
        })
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    pub fn pop(&mut self) {
        self.messages.pop();
        self.saved = self.saved.min(self.messages.len());
    }

    /// Puts `summary` in the place of the first so many.
    pub fn replace_start(&mut self, count: usize, summary: Message) {
        self.messages.splice(..count, [summary]);
        self.saved = 0;
        self.measured = None;
    }

    /// Gives a result to each call that has none, since no provider takes a history with such a call.
    pub fn close_open_calls(&mut self) {
        let answered =
            self.messages.iter().rev().take_while(|it| matches!(it, Message::Tool { .. })).count();
        let Some(Message::Assistant(said)) = self.messages.iter().nth_back(answered) else {
            return;
        };
        let results: Vec<_> = said
            .calls
            .iter()
            .skip(answered)
            .map(|call| Message::result(call, NO_RESULT.to_owned(), Vec::new()))
            .collect();
        self.messages.extend(results);
    }

    pub fn measure(&mut self, tokens: u64) {
        self.measured = usize::try_from(tokens)
            .ok()
            .filter(|it| *it > 0)
            .map(|tokens| (self.messages.len(), tokens));
    }

    /// Those of the next request. `overhead` estimates what it has besides the messages.
    pub fn tokens(&self, overhead: impl FnOnce() -> usize) -> usize {
        let (counted, tokens) = self.measured.unwrap_or_else(|| (0, overhead()));
        tokens.saturating_add(self.messages.iter().skip(counted).map(Message::tokens).sum())
    }

    /// Not to be cut short: a write that went on by itself could overtake the next one.
    pub async fn save(
        &mut self,
        turn_tools: &TurnTools,
        durability: Durability,
    ) -> Result<(), Failure> {
        let mut records: Vec<_> =
            (self.saved == 0).then(|| HEADER.to_owned()).into_iter().collect();
        for message in self.messages.iter().skip(self.saved) {
            let event = || turn_tools.event(json!({ "role": message.role() }));
            let mut message = message.clone();
            let text = turn_tools
                .toolbox
                .tool_context
                .hooks
                .rewrite(Hook::BeforeMessageWrite, std::mem::take(message.text_mut()), event)
                .await;
            *message.text_mut() = text.unwrap_or_else(|| "[This message was not kept.]".to_owned());
            records.push(json!(message).to_string());
        }
        let kept = if self.saved == 0 { 0 } else { self.saved + 1 };
        self.history.write(&self.id, kept, records, durability).await?;
        self.saved = self.messages.len();
        Ok(())
    }
}

fn parse(records: &[String]) -> Result<Vec<Message>, Unloadable> {
    match records.split_first() {
        None => Err(Unloadable::Missing),
        Some((header, _)) if header != HEADER => Err(Unloadable::Newer),
        Some((_, messages)) => messages
            .iter()
            .map(|it| serde_json::from_str(it).map_err(|_| Unloadable::Damaged))
            .collect(),
    }
}

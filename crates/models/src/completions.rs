//! Reads a stream of chat completions from its raw frames.
//!
//! genai's own reading drops a chunk that has `"error": null`, and allocates as many calls as a
//! server's index says. So it only carries the frames here, and tells of errors and the end.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use drover_domain::json;
use drover_web::Json;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use genai::chat::{
    ChatOptions, ChatStream, ChatStreamEvent, ContentPart, StreamChunk, StreamEnd, ToolCall,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::faults::{Fault, Kind};

const MAX_CALLS: usize = 1024;
pub const MAX_ARGUMENT_BYTES: usize = 16 << 20;

pub type Events = BoxStream<'static, Result<ChatStreamEvent, Fault>>;

#[derive(Default)]
pub struct Reader(Arc<Mutex<Reading>>);

#[derive(Default)]
struct Reading {
    unread: VecDeque<Result<ChatStreamEvent, Fault>>,
    text: String,
    /// By the server's index.
    calls: BTreeMap<u64, Call>,
    /// Thoughts that a router wants back with the results of the calls.
    sealed: Vec<Value>,
    end: StreamEnd,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<String>,
}

pub fn too_many_arguments() -> Fault {
    let words = format!("sent more than {} MiB of arguments to a tool", MAX_ARGUMENT_BYTES >> 20);
    Fault::new(Kind::Lasting, words)
}

impl Reader {
    /// Has the frames sent here, and genai gather nothing.
    pub fn tap(&self, options: ChatOptions) -> ChatOptions {
        let reading = Arc::clone(&self.0);
        options
            .with_capture_content(false)
            .with_capture_reasoning_content(false)
            .with_capture_tool_calls(false)
            .with_raw_frame_fn(move |_, frame| {
                if let Ok(chunk) = json::from_str(frame.data) {
                    reading.lock().hear(&chunk);
                }
            })
    }

    pub fn events(self, carrier: ChatStream) -> Events {
        let next = async |(this, mut carrier): (Self, ChatStream)| {
            loop {
                if let Some(event) = this.pop() {
                    return Some((event, (this, carrier)));
                }
                let last = match carrier.next().await? {
                    Ok(ChatStreamEvent::End(_)) => Ok(ChatStreamEvent::End(this.0.lock().finish())),
                    Ok(_) | Err(genai::Error::ChatResponse { body: Value::Null, .. }) => continue,
                    Err(error) => Err(Fault::of(&error)),
                };
                this.0.lock().unread.push_back(last);
            }
        };
        stream::unfold((self, carrier), next).boxed()
    }

    /// The end comes with the chunk that gives a reason to stop.
    pub fn of_chunks(chunks: impl Stream<Item = Result<Value, Fault>> + Send + 'static) -> Events {
        let mut reading = Reading::default();
        let events = move |chunk: Result<Value, Fault>| {
            match chunk {
                Ok(chunk) => reading.hear(&chunk),
                Err(fault) => reading.unread.push_back(Err(fault)),
            }
            let end = reading.end.captured_stop_reason.is_some().then(|| reading.finish());
            reading.unread.extend(end.map(|end| Ok(ChatStreamEvent::End(end))));
            stream::iter(std::mem::take(&mut reading.unread))
        };
        chunks.flat_map(events).boxed()
    }

    fn pop(&self) -> Option<Result<ChatStreamEvent, Fault>> {
        self.0.lock().unread.pop_front()
    }
}

impl Reading {
    fn hear(&mut self, chunk: &Value) {
        if chunk.get("error").is_some_and(|it| !it.is_null()) {
            return;
        }
        let usage = chunk.get("usage").and_then(|it| serde_json::from_value(it.clone()).ok());
        if let Some(usage @ genai::chat::Usage { prompt_tokens: Some(_), .. }) = usage {
            self.end.captured_usage = Some(usage);
        }
        let Some(choice) = chunk.pointer("/choices/0") else { return };
        if let Some(reason) = choice.get("finish_reason").and_then(Value::as_str) {
            self.end.captured_stop_reason = Some(reason.to_owned().into());
        }
        let thoughts = ["/delta/reasoning_content", "/delta/reasoning"].map(|it| choice.text(it));
        self.think(thoughts.into_iter().find(|it| !it.is_empty()).unwrap_or_default());
        choice.list("/delta/reasoning_details").iter().for_each(|it| self.add_detail(it));
        self.say(choice.text("/delta/content"));
        // Some send the content in parts, with their thoughts among those.
        for part in choice.list("/delta/content") {
            self.think(part.text("/thinking"));
            part.list("/thinking").iter().for_each(|it| self.think(it.text("/text")));
            self.say(part.text("/text"));
        }
        for piece in choice.list("/delta/tool_calls") {
            if let Err(fault) = self.add_to_a_call(piece) {
                return self.unread.push_back(Err(fault));
            }
        }
    }

    /// A block of text comes in pieces, and its signature in the last.
    fn add_detail(&mut self, piece: &Value) {
        let field = match piece.text("/type") {
            "reasoning.text" => "text",
            "reasoning.summary" => "summary",
            _ => "",
        };
        let continues = |last: &&mut Value| {
            !field.is_empty()
                && last.text("/signature").is_empty()
                && ["/type", "/index"].iter().all(|it| last.at(it) == piece.at(it))
        };
        if let Some(Value::Object(last)) = self.sealed.last_mut().filter(continues) {
            for (name, value) in
                piece.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null())
            {
                match (last.get_mut(name), value) {
                    (Some(Value::String(text)), Value::String(more)) if name == field => {
                        text.push_str(more);
                    }
                    _ => drop(last.insert(name.clone(), value.clone())),
                }
            }
        } else if self.sealed.len() < MAX_CALLS {
            self.sealed.push(piece.clone());
        }
    }

    fn say(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.unread.push_back(Ok(ChatStreamEvent::Chunk(StreamChunk { content: text.into() })));
        }
    }

    fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.end.captured_reasoning_content.get_or_insert_default().push_str(text);
            let chunk = StreamChunk { content: text.into() };
            self.unread.push_back(Ok(ChatStreamEvent::ReasoningChunk(chunk)));
        }
    }

    fn add_to_a_call(&mut self, piece: &Value) -> Result<(), Fault> {
        let name = piece.text("/function/name");
        // Without an index, a name begins the next call.
        let latest = self.calls.keys().next_back().copied().unwrap_or_default();
        let index = piece.get("index").and_then(Value::as_u64);
        let index = index.unwrap_or(latest.saturating_add((!name.is_empty()).into()));
        let call = self.calls.entry(index).or_default();
        for (field, value) in [(&mut call.id, piece.text("/id")), (&mut call.name, name)] {
            if !value.is_empty() {
                value.clone_into(field);
            }
        }
        call.arguments.push_str(piece.text("/function/arguments"));
        if let Some(extra) = piece.get("extra_content").filter(|it| it.is_object()) {
            call.extra_content = Some(extra.to_string());
        }
        if call.arguments.len() > MAX_ARGUMENT_BYTES {
            Err(too_many_arguments())
        } else if self.calls.len() > MAX_CALLS {
            Err(Fault::new(Kind::Lasting, format!("made more than {MAX_CALLS} calls at once")))
        } else {
            Ok(())
        }
    }

    fn finish(&mut self) -> StreamEnd {
        let calls = std::mem::take(&mut self.calls).into_values().map(|it| ToolCall {
            call_id: it.id,
            fn_name: it.name,
            fn_arguments: json::from_str(&it.arguments).unwrap_or(Value::String(it.arguments)),
            thought_signatures: it.extra_content.map(|it| vec![it]),
        });
        let text = ContentPart::Text(std::mem::take(&mut self.text));
        let sealed = self.sealed.drain(..).map(|it| ContentPart::from_custom(it, None));
        let parts: Vec<_> = sealed.chain([text]).chain(calls.map(ContentPart::ToolCall)).collect();
        StreamEnd { captured_content: Some(parts.into()), ..std::mem::take(&mut self.end) }
    }
}

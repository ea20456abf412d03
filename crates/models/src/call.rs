//! One request to a model, and its streamed answer. It is tried again only while nothing has come.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use drover_domain::{AgentId, Failure, FailureKind, Notice, StopReason, ToolSchema, Usage};
use futures_util::{StreamExt, TryStreamExt};
use genai::chat::{ChatStreamEvent, ContentPart, StreamEnd};

use crate::completions::{self, Events, MAX_ARGUMENT_BYTES, Reader};
use crate::faults::{Fault, Kind};
use crate::reasoning::Replay;
use crate::{
    Api, CallError, GITHUB_COPILOT, Key, Message, Model, Models, Reasoning, Said, ToolRequest,
    extra_content, ollama, wire,
};

/// The longest that every API takes.
const MAX_CALL_ID_BYTES: usize = 40;
const MAX_TOOL_NAME_CHARS: usize = 64;
/// Other servers' words for an answer that is whole. Any further word may mean that it is not.
const PLAIN_ENDINGS: [&str; 7] =
    ["", "end", "eos", "eos_token", "normal", "stop_sequence", "tool_call"];
const MAX_THOUGHT_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSchema],
    pub thinking: Option<&'a str>,
    /// Names a conversation that will go on, and so is worth a provider's cache.
    pub conversation: Option<&'a str>,
}

pub enum Step {
    Text(String),
    Thought(String),
    /// It failed, and will be tried again.
    Notice(Notice),
    Done(Answer),
}

pub struct Answer {
    pub said: Said,
    pub reason: StopReason,
    pub usage: Usage,
}

pub struct Call<'a> {
    models: &'a Models,
    named: &'a Model,
    /// The same, unless a subscription has had its say.
    model: Cow<'a, Model>,
    request: Request<'a>,
    /// The first is the one in use.
    keys: Vec<Key>,
    stream: Option<Events>,
    pause: Option<Duration>,
    retries: u32,
    has_output: bool,
    thought_bytes: usize,
    is_reasoning_refused: bool,
    /// The digest of what was last sent.
    context: Option<String>,
}

impl Models {
    pub fn call<'a>(
        &'a self,
        agent: &AgentId,
        model: &'a Model,
        request: Request<'a>,
    ) -> Result<Call<'a>, Failure> {
        let keys = self.keys_for(agent, model)?;
        Ok(Call {
            models: self,
            named: model,
            model: Cow::Borrowed(model),
            request,
            keys,
            stream: None,
            pause: None,
            retries: 0,
            has_output: false,
            thought_bytes: 0,
            is_reasoning_refused: false,
            context: None,
        })
    }
}

impl Call<'_> {
    /// Call it until it is done or fails.
    pub async fn next(&mut self) -> Result<Step, CallError> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.begin().await?,
        };
        let step = loop {
            match stream.next().await {
                Some(Ok(ChatStreamEvent::Chunk(it))) if !it.content.is_empty() => {
                    break Ok(Step::Text(it.content));
                }
                Some(Ok(ChatStreamEvent::ReasoningChunk(it))) if !it.content.is_empty() => {
                    self.thought_bytes += it.content.len();
                    let too_much = || {
                        Fault::new(
                            Kind::Lasting,
                            format!("thought for more than {} MiB", MAX_THOUGHT_BYTES >> 20),
                        )
                    };
                    break if self.thought_bytes > MAX_THOUGHT_BYTES {
                        Err(too_much())
                    } else {
                        Ok(Step::Thought(it.content))
                    };
                }
                Some(Ok(ChatStreamEvent::ToolCallChunk(it)))
                    if it
                        .tool_call
                        .fn_arguments
                        .as_str()
                        .is_some_and(|it| it.len() > MAX_ARGUMENT_BYTES) =>
                {
                    break Err(completions::too_many_arguments());
                }
                // genai makes up an end for most streams that break off, but has no reason to give.
                Some(Ok(ChatStreamEvent::End(end)))
                    if end.captured_stop_reason.is_some() || self.model.api == Api::Completions =>
                {
                    break self.answer(end).map(Step::Done);
                }
                None | Some(Ok(ChatStreamEvent::End(_))) => {
                    break Err(Fault::new(
                        Kind::Passing,
                        "broke off before its answer was complete",
                    ));
                }
                Some(Ok(_)) => {}
                Some(Err(fault)) => break Err(fault),
            }
        };
        match step {
            Ok(step) => {
                self.stream = Some(stream);
                self.has_output = true;
                Ok(step)
            }
            Err(fault) if self.leaves_out_cause(&fault) => Box::pin(self.next()).await,
            Err(fault) => self.recover(fault).map(|text| Step::Notice(Notice::warning(text))),
        }
    }

    /// The whole answer, for a caller who shows none of it on the way.
    pub async fn finish(mut self) -> Result<Answer, CallError> {
        loop {
            if let Step::Done(answer) = self.next().await? {
                return Ok(answer);
            }
        }
    }

    async fn begin(&mut self) -> Result<Events, CallError> {
        if let Some(pause) = self.pause.take() {
            tokio::time::sleep(pause).await;
        }
        self.named.check_headers()?;
        let key = match self.keys.first() {
            Some(key) => Some(self.models.reveal(key).await?),
            None => None,
        };
        if self.named.provider == GITHUB_COPILOT {
            self.model = Cow::Owned(
                self.models.subscribed(self.named, self.keys.first(), &mut self.request).await?,
            );
        }
        let model = &*self.model;
        let provider = &self.model.provider;
        let http = drover_web::client_through(model.settings.proxy()).map_err(|cause| {
            FailureKind::Launch.because(format!("{provider} cannot be reached: {cause}."))
        })?;
        if model.api == Api::Ollama {
            return Ok(ollama::call(&http, model, key.as_deref(), &self.request));
        }
        let Replay { has_reasoning, context } =
            Replay::of(model, &self.request, self.is_reasoning_refused);
        self.context = context;
        let request = wire::request(model, &self.request, &has_reasoning);
        let has_summaries = !self.models.without_summaries.lock().contains(provider);
        let mut options = wire::options(model, &self.request, has_summaries);
        if model.api == Api::Completions {
            extra_content::restore(&mut options, &request);
        }
        let mut reader = None;
        if model.api == Api::Completions {
            options = reader.insert(Reader::default()).tap(options);
        }
        let started = async {
            let client = genai::Client::builder().with_reqwest(http).build()?;
            client
                .exec_chat_stream(wire::target(model, key.as_deref()), request, Some(&options))
                .await
        };
        let started =
            started.await.map_err(|error| self.cleaned(Fault::of(&error)).explain(model, None))?;
        Ok(match reader {
            Some(reader) => reader.events(started.stream),
            None => started.stream.map_err(|error| Fault::of(&error)).boxed(),
        })
    }

    fn cleaned(&self, mut fault: Fault) -> Fault {
        fault.words = self.models.config.redactor.clean(fault.words);
        fault
    }

    /// Whether the next try goes without what was refused. Each such thing can be left out only once.
    fn leaves_out_cause(&mut self, fault: &Fault) -> bool {
        match fault.kind {
            _ if self.has_output => false,
            Kind::StaleReasoning => !std::mem::replace(&mut self.is_reasoning_refused, true),
            Kind::NoSummaries => {
                self.models.without_summaries.lock().insert(self.model.provider.clone())
            }
            _ => false,
        }
    }

    /// Sets up another try if there is to be one, and says so.
    fn recover(&mut self, fault: Fault) -> Result<String, CallError> {
        let fault = self.cleaned(fault);
        let what = fault.sentence(&self.model);
        let pause = fault.pause(self.retries);
        match (self.keys.get(1), pause) {
            (Some(next), _)
                if !self.has_output
                    && matches!(
                        fault.kind,
                        Kind::KeyRefused | Kind::RateLimit | Kind::Exhausted
                    ) =>
            {
                let text = format!("{what} Trying {}, the next in auth.order.", next.source);
                self.keys.remove(0);
                Ok(text)
            }
            (_, Some(pause)) if !self.has_output => {
                self.pause = Some(pause);
                self.retries += 1;
                Ok(format!("{what} Trying again in {:.1} s.", pause.as_secs_f32()))
            }
            _ => Err(fault.explain(&self.model, self.keys.first().map(|key| key.source.as_str()))),
        }
    }

    fn answer(&self, end: StreamEnd) -> Result<Answer, Fault> {
        use genai::chat::StopReason::{ContentFilter, MaxTokens, Other, ToolCall};
        // The library knows each word in one spelling only, and servers differ in case.
        let ending = end.captured_stop_reason.map(|ending| match ending {
            Other(word) => word.to_lowercase().into(),
            known => known,
        });
        let reason = match &ending {
            Some(MaxTokens(_)) => StopReason::Length,
            Some(ContentFilter(_)) => StopReason::Refusal,
            Some(Other(word)) if !PLAIN_ENDINGS.contains(&word.as_str()) => {
                return Err(Fault::new(Kind::Passing, format!("ended its answer with {word}")));
            }
            _ => StopReason::Stop,
        };
        let mut said = Said {
            model: self.model.name(),
            context: self.context.clone(),
            disowns_earlier: self.is_reasoning_refused,
            ..Said::default()
        };
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::Text(text) => said.text.push_str(&text),
                ContentPart::ThoughtSignature(signature) => {
                    said.reasoning.push(Reasoning::Signature(signature));
                }
                ContentPart::ReasoningContent(text) => said.reasoning.push(Reasoning::Text(text)),
                ContentPart::Custom(block) => said.reasoning.push(Reasoning::Opaque(block.data)),
                ContentPart::ToolCall(call) => {
                    if self.model.api == Api::Completions {
                        said.reasoning.extend(
                            extra_content::of(&call)
                                .map(|it| Reasoning::OfCall(said.calls.len(), it)),
                        );
                    }
                    said.calls.push(ToolRequest {
                        id: call.call_id,
                        name: call.fn_name,
                        arguments: call.fn_arguments,
                    });
                }
                ContentPart::Binary(_) | ContentPart::ToolResponse(_) => {}
            }
        }
        let answers_a_person = matches!(self.request.messages.last(), Some(Message::User { .. }));
        if said.calls.is_empty() && matches!(ending, Some(ToolCall(_))) {
            return Err(Fault::new(Kind::Lasting, "called a tool in a form that cannot be read"));
        } else if said.calls.is_empty()
            && said.text.is_empty()
            && reason == StopReason::Stop
            && answers_a_person
        {
            return Err(Fault::new(Kind::Lasting, "gave an empty answer"));
        }
        // Some want back the thoughts that led to a call.
        if matches!(self.model.api, Api::Completions | Api::Ollama) && !said.calls.is_empty() {
            said.reasoning.extend(end.captured_reasoning_content.map(Reasoning::Text));
        }
        make_portable(&mut said.calls, self.request.messages);
        Ok(Answer {
            said,
            reason,
            usage: end.captured_usage.as_ref().map(usage).unwrap_or_default(),
        })
    }
}

/// Gives calls ids and names that any provider will take back. Some repeat their ids, or have none.
fn make_portable(calls: &mut Vec<ToolRequest>, earlier: &[Message]) {
    if calls.is_empty() {
        return;
    }
    // A call that a server has sent twice must not be run twice.
    calls.dedup_by(|a, b| a.id == b.id && a.name == b.name && a.arguments == b.arguments);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let used = earlier.iter().filter_map(|it| {
        if let Message::Tool { call_id, .. } = it { Some(call_id.clone()) } else { None }
    });
    let mut used: HashSet<_> = used.collect();
    for call in calls {
        if !(1..=MAX_CALL_ID_BYTES).contains(&call.id.len())
            || !call.id.chars().all(is_plain)
            || !used.insert(call.id.clone())
        {
            call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
        }
        call.name = call
            .name
            .trim()
            .chars()
            .take(MAX_TOOL_NAME_CHARS)
            .map(|c| if is_plain(c) { c } else { '_' })
            .collect();
        if call.name.is_empty() {
            call.name.push('_');
        }
    }
}

fn usage(usage: &genai::chat::Usage) -> Usage {
    let count =
        |tokens: Option<i32>| tokens.and_then(|it| u64::try_from(it).ok()).unwrap_or_default();
    let details = usage.prompt_tokens_details.as_ref();
    let cache_read = count(details.and_then(|it| it.cached_tokens));
    let cache_write = count(details.and_then(|it| it.cache_creation_tokens));
    let prompt = count(usage.prompt_tokens);
    let output = count(usage.completion_tokens);
    Usage::with_cached(prompt, output, cache_read, cache_write)
}

//! A request as `genai` takes it, with what each API wants otherwise than the rest.

use std::collections::HashMap;

use drover_domain::Image;
use drover_web::Json;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ContentPart, MessageContent,
    ReasoningEffort, Tool, ToolCall, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::{Value, json};

use crate::catalogue::NO_THINKING;
use crate::{Api, Message, Model, Reasoning, Request, Said, ToolRequest};

const ANTHROPIC_VERSION: &str = "2023-06-01";
const LEAST_OUTPUT_OF_CLAUDE: u32 = 32_000;
pub const NO_VISION: &str = "[An image was left out: this model takes none.]";

/// The address and the headers are all ours, so that every API takes the same settings.
pub fn target(model: &Model, key: Option<&str>) -> ServiceTarget {
    let mut url = model.endpoint();
    let kind = match model.api {
        Api::Completions => AdapterKind::OpenAI,
        Api::Responses | Api::AzureResponses => AdapterKind::OpenAIResp,
        Api::Anthropic => AdapterKind::Anthropic,
        Api::Gemini => AdapterKind::Gemini,
        Api::Ollama => AdapterKind::Ollama,
    };
    if model.api == Api::Gemini {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    // genai shapes a request by the name, while the body or the address has the id. It reads Claude's
    // version only with dashes, and knows no Gemini after 3.
    let is_later_gemini =
        model.id.strip_prefix("gemini-").is_some_and(|it| !it.starts_with(['1', '2', '3']));
    let name = match model.api {
        Api::Anthropic => model.id.replace('.', "-"),
        Api::Gemini if is_later_gemini => "gemini-3".to_owned(),
        _ => model.id.clone(),
    };
    ServiceTarget {
        endpoint: Endpoint::from_owned(model.base_url.as_str()),
        auth: AuthData::RequestOverride {
            url: url.into(),
            headers: headers(model, key).into_iter().collect::<Vec<_>>().into(),
        },
        model: ModelIden::new(kind, name),
    }
}

pub fn headers(model: &Model, key: Option<&str>) -> HashMap<String, String> {
    let key_header = match model.api {
        Api::AzureResponses => Some("api-key"),
        Api::Anthropic => Some("x-api-key"),
        Api::Gemini => Some("x-goog-api-key"),
        Api::Completions | Api::Responses | Api::Ollama => None,
    };
    let mut headers = HashMap::new();
    if model.api == Api::Anthropic {
        headers.insert("anthropic-version".to_owned(), ANTHROPIC_VERSION.to_owned());
    }
    headers.extend(key.map(|key| {
        match key_header.filter(|_| model.settings.auth_header != Some(true)) {
            Some(name) => (name.to_owned(), key.to_owned()),
            None => ("authorization".to_owned(), format!("Bearer {key}")),
        }
    }));
    headers.extend(
        model.settings.headers.iter().map(|(name, value)| (name.to_lowercase(), value.0.clone())),
    );
    headers
}

/// Whether the API takes a key under which it caches a conversation. Other servers refuse the field.
fn takes_cache_key(model: &Model) -> bool {
    let version = model.id.rsplit('/').next().and_then(|it| it.strip_prefix("gpt-"));
    let is_gpt = version.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    match model.api {
        Api::Responses | Api::AzureResponses => true,
        Api::Completions => {
            model.provider == "openai" || (is_gpt && model.provider != crate::GITHUB_COPILOT)
        }
        Api::Anthropic | Api::Gemini | Api::Ollama => false,
    }
}

/// What genai has no option for.
fn extra_body(
    model: &Model,
    request: &Request<'_>,
    effort: Option<&ReasoningEffort>,
    has_summaries: bool,
) -> Value {
    let is_openrouter =
        model.provider == "openrouter" || model.base_url.host_str() == Some("openrouter.ai");
    let is_cached =
        is_openrouter && model.id.contains("anthropic/") && request.conversation.is_some();
    let effort = effort
        .map(|it| if matches!(it, ReasoningEffort::Zero) { Some("none") } else { it.as_keyword() });
    json!({ "model": model.id }).with(json!({
        "cache_control": is_cached.then(|| json!({ "type": "ephemeral" })),
        "reasoning": (!has_summaries).then(|| json!({ "summary": null }).with(json!({ "effort": effort }))),
    }))
}

pub fn options(model: &Model, request: &Request<'_>, has_summaries: bool) -> ChatOptions {
    let thinks = model.levels != NO_THINKING;
    let effort = request.thinking.filter(|_| thinks).map(|level| match level {
        "off" if model.api == Api::Gemini => ReasoningEffort::Budget(0),
        "off" => ReasoningEffort::Zero,
        // `adaptive` is how the models that have it think at any level.
        level => ReasoningEffort::from_keyword(level).unwrap_or(ReasoningEffort::High),
    });
    // Given no effort, genai reads one from a name such as `qwen-max`, and cuts it off. A budget is
    // what these APIs have no word for, and so sends nothing.
    let is_openai = matches!(model.api, Api::Completions | Api::Responses | Api::AzureResponses);
    let is_misread = is_openai && ReasoningEffort::from_model_name(&model.id).0.is_some();
    let extra_body = (model.api != Api::Gemini)
        .then(|| extra_body(model, request, effort.as_ref(), has_summaries));
    // Thoughts count as output there, and the budget that genai gives them must fit.
    let budget = match effort.as_ref().filter(|_| model.api == Api::Anthropic) {
        None | Some(ReasoningEffort::Zero) => 0,
        Some(ReasoningEffort::Minimal | ReasoningEffort::Low) => 1024,
        Some(ReasoningEffort::Medium) => 8000,
        Some(_) => 24_000,
    };
    let with_thoughts = |cap: u32| {
        let is_short = cap <= budget && model.provider != crate::GITHUB_COPILOT;
        if is_short { (cap + budget).min(LEAST_OUTPUT_OF_CLAUDE) } else { cap }
    };
    ChatOptions {
        temperature: model.params.temperature,
        max_tokens: model.max_tokens.map(with_thoughts),
        reasoning_effort: effort.or(is_misread.then_some(ReasoningEffort::Budget(0))),
        stream_header_timeout: Some(model.silence()),
        stream_read_timeout: Some(model.silence()),
        capture_usage: Some(true),
        capture_content: Some(true),
        capture_tool_calls: Some(true),
        // The Responses API refuses to send the reasoning of a model that has none.
        capture_reasoning_content: Some(
            thinks || !matches!(model.api, Api::Responses | Api::AzureResponses),
        ),
        prompt_cache_key: request
            .conversation
            .filter(|_| takes_cache_key(model))
            .map(str::to_owned),
        extra_body,
        ..ChatOptions::default()
    }
}

/// `has_reasoning` says for each message whether its reasoning goes with it.
pub fn request(model: &Model, request: &Request<'_>, has_reasoning: &[bool]) -> ChatRequest {
    let mut messages = vec![ChatMessage::system(request.system)];
    let is_result = |message: &Message| matches!(message, Message::Tool { .. });
    let mut place = 0;
    for run in request.messages.chunk_by(|a, b| is_result(a) && is_result(b)) {
        let has_reasoning = has_reasoning.get(place) == Some(&true);
        place += run.len();
        match run {
            [Message::User { text, images }] => messages.push(user(model, text, images.iter())),
            [Message::Assistant(said)] => messages.push(assistant(model, said, has_reasoning)),
            results => add_results(&mut messages, model, results),
        }
    }
    if model.api == Api::Anthropic && request.conversation.is_some() {
        // It caches only up to a mark: one for what all sessions share, one for this conversation.
        let last = messages.len() - 1;
        for (_, message) in
            messages.iter_mut().enumerate().filter(|(index, _)| [0, last].contains(index))
        {
            message.options = Some(CacheControl::Ephemeral.into());
        }
    }
    let tools = request.tools.iter().map(|it| {
        let tool = Tool::new(it.name.clone())
            .with_description(&it.description)
            .with_schema(it.parameters.clone());
        // Unless told, this API makes optional parameters required.
        if matches!(model.api, Api::Responses | Api::AzureResponses) {
            tool.with_strict(false)
        } else {
            tool
        }
    });
    ChatRequest {
        tools: (!request.tools.is_empty()).then(|| tools.collect()),
        ..ChatRequest::new(messages)
    }
}

fn user<'a>(model: &Model, text: &str, images: impl Iterator<Item = &'a Image>) -> ChatMessage {
    let image = |it: &Image| {
        if model.takes_images {
            ContentPart::from_binary_base64(&it.media_type, it.base64.clone(), None)
        } else {
            ContentPart::from_text(NO_VISION)
        }
    };
    ChatMessage::user(MessageContent::from_parts(
        [ContentPart::from_text(text)].into_iter().chain(images.map(image)).collect::<Vec<_>>(),
    ))
}

fn assistant(model: &Model, said: &Said, has_reasoning: bool) -> ChatMessage {
    let reasoning = said.reasoning.iter().filter(|_| has_reasoning);
    let mut parts = Vec::new();
    let mut signatures: HashMap<usize, Vec<String>> = HashMap::new();
    for piece in reasoning {
        match piece {
            // There it belongs on the first call.
            Reasoning::Signature(signature) if model.api == Api::Gemini => {
                signatures.entry(0).or_default().push(signature.clone());
            }
            Reasoning::OfCall(place, extra) => {
                signatures.entry(*place).or_default().push(extra.to_string());
            }
            Reasoning::Signature(signature) => {
                parts.push(ContentPart::ThoughtSignature(signature.clone()));
            }
            Reasoning::Text(text) => parts.push(ContentPart::ReasoningContent(text.clone())),
            Reasoning::Opaque(block) => parts.push(ContentPart::from_custom(block.clone(), None)),
        }
    }
    parts.extend((!said.text.trim().is_empty()).then(|| ContentPart::from_text(&said.text)));
    parts.extend(said.calls.iter().enumerate().map(|(place, call)| {
        ContentPart::ToolCall(ToolCall {
            call_id: call.id.clone(),
            fn_name: call.name.clone(),
            fn_arguments: arguments(call),
            thought_signatures: signatures.remove(&place),
        })
    }));
    ChatMessage::assistant(MessageContent::from_parts(parts))
}

/// No provider takes back arguments that are no object.
pub fn arguments(call: &ToolRequest) -> Value {
    if call.arguments.is_object() { call.arguments.clone() } else { json!({}) }
}

/// A result is only text, so its images follow in a message of the user's.
fn add_results(messages: &mut Vec<ChatMessage>, model: &Model, results: &[Message]) {
    let mut responses = Vec::new();
    let mut shown = Vec::new();
    for result in results {
        if let Message::Tool { call_id, name, text, images } = result {
            responses.push(ToolResponse::new(call_id, text).with_fn_name(name));
            shown.extend(images);
        }
    }
    messages.push(ChatMessage::tool(MessageContent::from_tool_responses(responses)));
    messages.extend(
        (!shown.is_empty())
            .then(|| user(model, "The images that those tools returned:", shown.into_iter())),
    );
}

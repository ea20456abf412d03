//! What each hook may answer. A guard that fails blocks; any other handler that fails is skipped.

use std::time::Duration;

use drover_domain::{Decision, Demand};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Hook, Hooks, joined};

pub struct ToolRuling {
    pub params: Value,
    /// A person must meet each of these.
    pub demands: Vec<Demand>,
}

/// What hooks add to a turn's prompt.
#[derive(Default)]
pub struct Framing {
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub system_prompt: Option<String>,
}

pub enum Outgoing {
    Unchanged,
    Rewritten(String),
    /// With the reason that scripts see.
    Cancelled(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Required {
    title: String,
    description: String,
    timeout_ms: Option<u64>,
    allowed_decisions: Option<Vec<Decision>>,
}

/// A text under either name.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Words {
    #[serde(alias = "content")]
    text: Option<String>,
}

impl Hooks {
    /// An error is why the call is blocked.
    pub async fn before_tool_call(
        &self,
        params: Value,
        event: impl Fn() -> Value,
    ) -> Result<ToolRuling, String> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Answer {
            params: Option<serde_json::Map<String, Value>>,
            block: bool,
            block_reason: Option<String>,
            require_approval: Option<Required>,
        }
        let mut ruling = ToolRuling { params, demands: Vec::new() };
        for handler in self.of(Hook::BeforeToolCall) {
            let answer: Answer =
                handler.ask(&joined(event(), json!({ "params": ruling.params }))).await?;
            let plugin = &handler.plugin;
            if answer.block {
                return Err(format!(
                    "Blocked by the plugin {plugin}: {}",
                    answer.block_reason.as_deref().unwrap_or("no reason given")
                ));
            }
            // What one plugin wants a person to see, no later one may change.
            if let Some(params) = answer.params.filter(|_| ruling.demands.is_empty()) {
                ruling.params = params.into();
            }
            ruling.demands.extend(answer.require_approval.map(|it| {
                let is_offered = |choice: &Decision| {
                    *choice == Decision::Deny
                        || it.allowed_decisions.as_ref().is_none_or(|all| all.contains(choice))
                };
                Demand {
                    reason: format!("The plugin {plugin} asks: {}\n{}", it.title, it.description)
                        .trim_end()
                        .to_owned(),
                    choices: Decision::ALL.into_iter().filter(is_offered).collect(),
                    timeout: it.timeout_ms.map(Duration::from_millis),
                }
            }));
        }
        Ok(ruling)
    }

    /// An error is what the sender is told.
    pub async fn before_agent_run(&self, event: impl Fn() -> Value) -> Result<(), String> {
        #[derive(Default, PartialEq, Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Outcome {
            #[default]
            Pass,
            Block,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Answer {
            outcome: Outcome,
            /// Its `reason` is for the plugin's author, and is not passed on.
            message: Option<String>,
        }
        for handler in self.of(Hook::BeforeAgentRun) {
            let Answer { outcome, message } = handler.ask(&event()).await?;
            if outcome == Outcome::Block {
                return Err(format!(
                    "The plugin {} blocked this message. {}",
                    handler.plugin,
                    message.unwrap_or_default()
                )
                .trim_end()
                .to_owned());
            }
        }
        Ok(())
    }

    /// Returns the model that takes the place of `provider/model`. The first override wins.
    pub async fn before_model_resolve(
        &self,
        current: &str,
        event: impl Fn() -> Value,
    ) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Answer {
            provider_override: Option<String>,
            model_override: Option<String>,
        }
        let (provider, model) = current.split_once('/').unwrap_or(("", current));
        for handler in self.of(Hook::BeforeModelResolve) {
            match handler
                .ask(&joined(event(), json!({ "provider": provider, "model": model })))
                .await
            {
                Ok(Answer { provider_override: Some(provider), model_override }) => {
                    return Some(format!(
                        "{provider}/{}",
                        model_override.as_deref().unwrap_or(model)
                    ));
                }
                Ok(Answer { model_override: Some(model), .. }) if provider.is_empty() => {
                    return Some(model);
                }
                Ok(Answer { model_override: Some(model), .. }) => {
                    return Some(format!("{provider}/{model}"));
                }
                _ => {}
            }
        }
        None
    }

    pub async fn before_prompt_build(&self, event: impl Fn() -> Value) -> Framing {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Answer {
            prepend_context: Option<String>,
            append_context: Option<String>,
            system_prompt: Option<String>,
        }
        let mut framing = Framing::default();
        for handler in self.of(Hook::BeforePromptBuild) {
            let answer: Answer = handler.ask(&event()).await.unwrap_or_default();
            framing.before.extend(answer.prepend_context);
            framing.after.extend(answer.append_context);
            framing.system_prompt = framing.system_prompt.or(answer.system_prompt);
        }
        framing
    }

    /// Returns what the model is to do before it may end the turn. Any `finalize` wins.
    pub async fn before_agent_finalize(&self, event: impl Fn() -> Value) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Answer {
            action: String,
            reason: String,
            retry: Value,
        }
        let mut wishes = Vec::new();
        for handler in self.of(Hook::BeforeAgentFinalize) {
            let Answer { action, reason, retry } = handler.ask(&event()).await.unwrap_or_default();
            match action.as_str() {
                "finalize" => return None,
                "revise" => wishes.push(format!(
                    "{reason}\n{}",
                    retry.get("instruction").and_then(Value::as_str).unwrap_or_default()
                )),
                _ => {}
            }
        }
        (!wishes.is_empty()).then(|| wishes.join("\n").trim().to_owned())
    }

    /// Whether a hook may change or stop what is sent to a chat.
    pub fn guard_sending(&self) -> bool {
        self.has(Hook::ReplyPayloadSending) || self.has(Hook::MessageSending)
    }

    /// `reply_payload_sending`, if it is an agent's reply, and then `message_sending`.
    pub async fn sending(&self, text: &str, is_reply: bool, event: impl Fn() -> Value) -> Outgoing {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Answer {
            cancel: bool,
            content: Option<String>,
            payload: Words,
        }
        let mut rewritten = None;
        for handler in self
            .of(Hook::ReplyPayloadSending)
            .filter(|_| is_reply)
            .chain(self.of(Hook::MessageSending))
        {
            let text = rewritten.as_deref().unwrap_or(text);
            let answer: Answer =
                handler.ask(&joined(event(), json!({ "content": text }))).await.unwrap_or_default();
            if answer.cancel {
                return Outgoing::Cancelled(format!("cancelled_by_{}_hook", handler.hook));
            }
            rewritten = answer.content.or(answer.payload.text).or(rewritten);
        }
        rewritten.map_or(Outgoing::Unchanged, Outgoing::Rewritten)
    }

    /// The answer of the first handler that takes the message, which may be empty.
    pub async fn claim(&self, hooks: &[Hook], event: impl Fn() -> Value) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Answer {
            handled: bool,
            text: Option<String>,
            reply: Words,
        }
        for hook in hooks {
            for handler in self.of(*hook) {
                if let Ok(Answer { handled: true, text, reply }) = handler.ask(&event()).await {
                    return Some(text.or(reply.text).unwrap_or_default());
                }
            }
        }
        None
    }

    /// For `tool_result_persist` and `before_message_write`. `None` if the second blocks the text.
    pub async fn rewrite(
        &self,
        hook: Hook,
        mut text: String,
        event: impl Fn() -> Value,
    ) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Answer {
            block: bool,
            message: Words,
        }
        for handler in self.of(hook) {
            let answer: Answer = handler
                .ask(&joined(event(), json!({ "message": { "text": text } })))
                .await
                .unwrap_or_default();
            if answer.block && hook == Hook::BeforeMessageWrite {
                return None;
            }
            text = answer.message.text.unwrap_or(text);
        }
        Some(text)
    }
}

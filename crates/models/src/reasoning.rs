//! Which earlier answers go back with their reasoning. Claude signs its thoughts together with all that
//! came before them, and refuses them once any of that has changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::json;

use crate::{Api, Message, Model, Request};

pub struct Replay {
    /// For each message.
    pub has_reasoning: Vec<bool>,
    /// What [`Said::context`](crate::Said::context) is for the answer to this request.
    pub context: Option<String>,
}

impl Replay {
    /// A digest may differ in another release, which only costs the thoughts of a running conversation.
    pub fn of(model: &Model, request: &Request<'_>, is_refused: bool) -> Self {
        let name = model.name();
        let is_signed = model.api == Api::Anthropic || model.id.contains("claude-");
        let disowns = |it: &Message| matches!(it, Message::Assistant(said) if said.disowns_earlier);
        let first = request.messages.iter().rposition(disowns).unwrap_or(0);
        let mut digest = is_signed.then(DefaultHasher::new);
        let finish =
            |digest: &Option<DefaultHasher>| digest.as_ref().map(|it| format!("{:x}", it.finish()));
        if let Some(digest) = &mut digest {
            request.system.hash(digest);
            request
                .tools
                .iter()
                .for_each(|it| (&it.name, &it.description, &it.parameters).hash(digest));
        }
        let mut has_reasoning = Vec::new();
        for (place, message) in request.messages.iter().enumerate() {
            let is_sent = matches!(message, Message::Assistant(said)
                if said.model == name && !is_refused && place >= first && (!is_signed || said.context == finish(&digest)));
            if let Some(digest) = &mut digest {
                (is_sent, json!(message)).hash(digest);
            }
            has_reasoning.push(is_sent);
        }
        Self { has_reasoning, context: finish(&digest) }
    }
}

//! Slash commands and button presses. Each must be answered within three seconds.

use drover_domain::chat::{ChannelError, Fault, Inbound, Inbox, Message, Press};
use drover_domain::text::excerpt;
use drover_web::{Json, Method};
use serde_json::{Value, json};

use crate::events::person;
use crate::{Discord, markdown};

const COMMAND: u8 = 2;
const PRESS: u8 = 3;
const STRING_OPTION: u8 = 3;
const REPLY: u8 = 4;
const REPLY_LATER: u8 = 5;
const NO_REPLY: u8 = 6;
const ONLY_FOR_THEM: u8 = 1 << 6;
const OUTSIDE: &str = "Nothing was run: Drover cannot see this channel. Give it View Channel here, or write to it directly.";

impl Discord {
    /// Each takes its arguments as one text, just as when it is typed.
    pub(crate) async fn register_commands(&self, ready: &Value, inbox: &dyn Inbox) {
        let option = json!({ "type": STRING_OPTION, "name": "args", "description": "What follows the command", "required": false });
        let commands = inbox.menu().into_iter().map(|it| {
            json!({ "type": 1, "name": it.name, "description": it.summary })
                .with(json!({ "options": it.has_arguments.then_some([&option]) }))
        });
        let path = ["applications", ready.text("/application/id"), "commands"];
        if let Err(error) = self.rest.call(Method::PUT, &path, Some(&commands.collect())).await {
            inbox.warn(format!("The slash commands were not registered; typed ones work. {error}"));
        }
    }

    pub(crate) async fn interaction(
        &self,
        data: &Value,
        inbox: &dyn Inbox,
    ) -> Result<(), ChannelError> {
        let sender =
            person(data.pointer("/member/user").unwrap_or(data.at("/user")), data.at("/member"));
        let (Some(conversation), Some(sender)) = (self.place_of(data).await?, sender) else {
            let reply = quoting(OUTSIDE).with(json!({ "flags": ONLY_FOR_THEM }));
            drop(self.call_back(data, &json!({ "type": REPLY, "data": reply })).await);
            return Ok(());
        };
        match data.parsed("/type") {
            Some(PRESS) => {
                let press =
                    Press { conversation, sender, data: data.text("/data/custom_id").to_owned() };
                let answer = inbox.press(press).await.map_or(json!({ "type": NO_REPLY }), |text| {
                    let reply = quoting(&text).with(json!({ "flags": ONLY_FOR_THEM }));
                    json!({ "type": REPLY, "data": reply })
                });
                drop(self.call_back(data, &answer).await);
            }
            Some(COMMAND) => {
                // One that is too late has been shown as failed, so its sender will type it again.
                let wait = json!({ "type": REPLY_LATER, "data": { "flags": ONLY_FOR_THEM } });
                if self.call_back(data, &wait).await.is_err_and(|it| it.fault == Fault::Gone) {
                    return Ok(());
                }
                let text = format!("/{}", typed(data.at("/data")));
                let echo = quoting(&format!("› {}", excerpt(&text, 200)));
                let identity = data.text("/id").to_owned();
                let message = Message {
                    mentions_us: true,
                    ..Message::new(identity, conversation, sender, text)
                };
                inbox.accept(vec![Inbound::Message(Box::new(message))]).await?;
                let app = data.text("/application_id");
                let token = data.text("/token");
                let path = ["webhooks", app, token, "messages", "@original"];
                drop(self.rest.call(Method::PATCH, &path, Some(&echo)).await);
            }
            _ => {}
        }
        Ok(())
    }

    async fn call_back(&self, data: &Value, answer: &Value) -> Result<Value, ChannelError> {
        let path = ["interactions", data.text("/id"), data.text("/token"), "callback"];
        let answered = self.rest.call(Method::POST, &path, Some(answer)).await;
        answered.inspect_err(|error| tracing::warn!(%error, "an interaction was not answered"))
    }
}

fn quoting(text: &str) -> Value {
    let words: Vec<_> =
        text.split_whitespace().map(|word| (markdown::DIALECT.word)(word, false)).collect();
    json!({ "content": words.join(" "), "allowed_mentions": { "parse": [] } })
}

/// A command or an option, with all that is under it, as it would have been typed.
fn typed(option: &Value) -> String {
    let own = option.parsed("/value").unwrap_or_else(|| option.text("/name").to_owned());
    [own].into_iter().chain(option.list("/options").iter().map(typed)).collect::<Vec<_>>().join(" ")
}

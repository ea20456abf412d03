//! Slack: events by Socket Mode, everything else through the Web API.

mod api;
mod content;
mod events;
mod history;
mod mrkdwn;
mod socket;

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{
    Account, Address, Attempt, Button, Channel, ChannelError, EditRate, Fault, Inbox, Post, Quote,
    RemoteFile, Trace, Traits, Upload,
};
use drover_domain::{ChatId, Failure, MessageId, ThreadId};
use drover_web::{Credentials, Json};
use serde_json::{Value, json};

use self::api::WebApi;

pub static TRAITS: Traits = Traits {
    dialect: mrkdwn::DIALECT,
    // That of a section, which is what a message with buttons is made of.
    text_limit: 3000,
    upload_limit: 1 << 30,
    download_limit: None,
    // All chats together get fifty edits a minute.
    edit_rate: Some(EditRate { direct: EDIT_PAUSE, group: EDIT_PAUSE, is_for_account: true }),
    shows_buttons: |_, _| true,
    typing_lasts: None,
    thread_word: "thread",
    threads_inherit: true,
    read_id: |id| {
        (!id.is_empty() && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)))
            .then(|| id.to_owned())
    },
};

const EDIT_PAUSE: Duration = Duration::from_millis(1500);
/// The type of the metadata by which a message of ours can be found again.
const METADATA: &str = "drover_message";

pub struct Slack {
    api: WebApi,
    account: Account,
}

impl Slack {
    pub fn new(credentials: Credentials) -> Result<Self, Failure> {
        Ok(Self { api: WebApi::new(&credentials)?, account: credentials.account })
    }

    async fn channel(&self, at: &Address) -> Result<String, ChannelError> {
        let id = at.chat.as_str();
        // Ids are in capitals, and names have none.
        let is_name = !id.contains(char::is_uppercase);
        let is_person = id.starts_with(['U', 'W']) && !id.contains(char::is_lowercase);
        let Some(person) = at.person().or(is_person.then_some(id)) else {
            return if is_name { self.channel_named(id).await } else { Ok(id.to_owned()) };
        };
        Ok(self.direct_chat(person).await?.to_string())
    }

    /// Only a post takes a name in place of an id; an upload, an edit and the history do not.
    async fn channel_named(&self, name: &str) -> Result<String, ChannelError> {
        let chats = self.chats("public_channel,private_channel").await;
        let chats = chats.map_err(ChannelError::before_the_send)?;
        if let Some(found) = chats.iter().find(|it| it.text("/name") == name) {
            return Ok(found.text("/id").to_owned());
        }
        Err(Fault::Refused.because(format!(
            "The app is in no channel named #{name}. Invite it there, or give the channel's id."
        )))
    }

    async fn post(&self, to: &Address, body: Value) -> Result<Value, ChannelError> {
        let place = json!({ "channel": self.channel(to).await?, "thread_ts": to.thread, "unfurl_links": false, "unfurl_media": false });
        self.api.write("chat.postMessage", &body.with(place)).await
    }
}

fn ts_of<T: std::str::FromStr>(answer: &Value) -> Result<T, ChannelError> {
    answer.parsed("/ts").ok_or_else(|| Fault::Unknown.because("Slack's answer has no ts."))
}

/// `verbatim` keeps Slack from making a mention of a bare `@here`.
fn blocks(post: &Post) -> Option<Value> {
    let button = |(index, it): (usize, &Button)| json!({ "type": "button", "action_id": format!("drover-{index}"), "value": it.data, "text": { "type": "plain_text", "text": it.label } });
    (!post.buttons.is_empty()).then(|| {
        json!([
            { "type": "section", "text": { "type": "mrkdwn", "text": post.markup, "verbatim": true } },
            { "type": "actions", "elements": post.buttons.iter().enumerate().map(button).collect::<Value>() },
        ])
    })
}

#[async_trait]
impl Channel for Slack {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    async fn direct_chat(&self, person: &str) -> Result<ChatId, ChannelError> {
        let opened = self.api.write("conversations.open", &json!({ "users": person })).await;
        let id = opened.map_err(ChannelError::before_the_send)?.parsed("/channel/id");
        id.ok_or_else(|| Fault::PASSING.because("Slack's answer names no chat."))
    }

    async fn identify(&self) -> Result<String, ChannelError> {
        let me = self.api.identify().await?;
        self.api.socket_ticket().await?;
        Ok(format!("@{}", me.text("/user")))
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        socket::run(self, inbox).await
    }

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        let metadata = json!({ "event_type": METADATA, "event_payload": { "key": attempt.key } });
        ts_of(
            &self
                .post(
                    to,
                    json!({ "text": post.markup, "metadata": metadata })
                        .with(json!({ "blocks": blocks(post) })),
                )
                .await?,
        )
    }

    async fn upload(&self, to: &Address, file: &Upload, _: &Attempt) -> Result<(), ChannelError> {
        let id = self.api.stage(file).await.map_err(ChannelError::before_the_send)?;
        let body = json!({ "files": [{ "id": id, "title": file.name }], "channel_id": self.channel(to).await? });
        let caption = Some(file.caption).filter(|it| !it.is_empty());
        self.api
            .write(
                "files.completeUploadExternal",
                &body.with(json!({ "thread_ts": to.thread, "initial_comment": caption })),
            )
            .await
            .map(drop)
    }

    async fn trace(
        &self,
        to: &Address,
        post: Option<&Post>,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        if post.is_some() { self.find(to, attempt).await } else { Ok(Trace::Unknowable) }
    }

    /// An edit that names no blocks would keep the old ones.
    async fn edit(&self, at: &Address, id: &MessageId, post: &Post) -> Result<(), ChannelError> {
        let body = json!({ "channel": self.channel(at).await?, "ts": id, "text": post.markup, "blocks": blocks(post).unwrap_or(json!([])) });
        self.api.write("chat.update", &body).await.map(drop)
    }

    async fn delete(&self, at: &Address, id: &MessageId) -> Result<(), ChannelError> {
        self.api
            .write("chat.delete", &json!({ "channel": self.channel(at).await?, "ts": id }))
            .await
            .map(drop)
    }

    /// An app cannot show that it is typing, so the message gets a reaction.
    async fn typing(&self, at: &Address, to: Option<&MessageId>) -> Result<(), ChannelError> {
        let Some(message) = to else { return Ok(()) };
        self.api
            .write(
                "reactions.add",
                &json!({ "channel": at.chat, "timestamp": message, "name": "eyes" }),
            )
            .await
            .map(drop)
    }

    /// A thread is the replies to a message.
    async fn open_thread(&self, at: &Address, title: &str) -> Result<ThreadId, ChannelError> {
        ts_of(
            &self
                .post(
                    &Address { thread: None, ..at.clone() },
                    json!({ "text": mrkdwn::literal(title) }),
                )
                .await?,
        )
    }

    async fn thread_start(
        &self,
        at: &Address,
        _: Option<&MessageId>,
    ) -> Result<Option<Quote>, ChannelError> {
        self.first_in(at).await
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        self.api.download(file, limit).await
    }
}

//! Telegram's Bot API, by long polling.

mod api;
mod html;
mod menu;
mod poll;
mod privacy;
mod updates;
mod words;

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{
    Account, Address, Attempt, Channel, ChannelError, ChatMenus, EditRate, Fault, Inbox, Post,
    RemoteFile, Trace, Traits, Upload,
};
use drover_domain::{Failure, MessageId, ThreadId};
use drover_web::multipart::{Form, Part};
use drover_web::{Credentials, Json};
use serde_json::{Value, json};

use self::api::BotApi;

pub static TRAITS: Traits = Traits {
    dialect: html::DIALECT,
    text_limit: 4096,
    upload_limit: 50_000_000,
    download_limit: Some(20 << 20),
    // A chat takes about one message a second, and a group twenty a minute, edits included.
    edit_rate: Some(EditRate {
        direct: Duration::from_millis(1200),
        group: Duration::from_secs(5),
        is_for_account: false,
    }),
    shows_buttons: |_, _| true,
    typing_lasts: Some(Duration::from_secs(5)),
    thread_word: "topic",
    threads_inherit: false,
    read_id: |id| {
        let is_name = |name: &str| {
            name.len() > 3 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        (id.parse::<i64>().is_ok() || id.strip_prefix('@').is_some_and(is_name))
            .then(|| id.to_owned())
    },
};

/// A forum's first topic has this id, which a message may not name.
const GENERAL_TOPIC: &str = "1";
const MAX_PHOTO_BYTES: usize = 10_000_000;

pub struct Telegram {
    api: BotApi,
    account: Account,
}

impl Telegram {
    pub fn new(credentials: Credentials) -> Result<Self, Failure> {
        Ok(Self { api: BotApi::new(&credentials)?, account: credentials.account })
    }

    /// If Telegram rejects the markup, the text goes without it.
    async fn write(
        &self,
        method: &str,
        to: &Address,
        body: Value,
        post: &Post,
    ) -> Result<Value, ChannelError> {
        let rows =
            post.buttons.iter().map(|it| json!([{ "text": it.label, "callback_data": it.data }]));
        let keyboard = (!post.buttons.is_empty())
            .then(|| json!({ "inline_keyboard": rows.collect::<Value>() }));
        let body = body.with(
            json!({ "reply_markup": keyboard, "link_preview_options": { "is_disabled": true } }),
        );
        match self
            .api
            .call_in(
                to,
                method,
                &body.clone().with(json!({ "text": post.markup, "parse_mode": "HTML" })),
            )
            .await
        {
            Err(error) if error.message.contains("can't parse entities") => {
                self.api.call_in(to, method, &body.with(json!({ "text": post.plain }))).await
            }
            result => result,
        }
    }

    async fn send_file(
        &self,
        kind: (&str, &'static str),
        to: &Address,
        file: &Upload,
    ) -> Result<(), ChannelError> {
        let mut form =
            Form::new().part(kind.1, Part::bytes(file.bytes.clone()).file_name(file.name.clone()));
        let fields =
            place(to).with(json!({ "caption": Some(file.caption).filter(|it| !it.is_empty()) }));
        for (name, value) in fields.as_object().into_iter().flatten() {
            form = form.text(
                name.clone(),
                value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            );
        }
        self.api.upload(to, kind.0, form).await.map(drop)
    }
}

/// Ids are numbers, but for a public chat's `@name`.
fn number(id: &str) -> Value {
    id.parse::<i64>().map_or_else(|_| id.into(), Value::from)
}

fn chat(at: &Address) -> Value {
    number(at.person().unwrap_or(at.chat.as_str()))
}

fn place(to: &Address) -> Value {
    let topic = to
        .thread
        .as_ref()
        .map(ThreadId::as_str)
        .filter(|id| *id != GENERAL_TOPIC || !to.chat.as_str().starts_with('-'));
    json!({ "chat_id": chat(to) }).with(json!({ "message_thread_id": topic.map(number) }))
}

fn unreadable() -> ChannelError {
    Fault::Unknown.because("Telegram's answer has no id.")
}

#[async_trait]
impl Channel for Telegram {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn chat_menus(&self) -> Option<&dyn ChatMenus> {
        Some(self)
    }

    async fn identify(&self) -> Result<String, ChannelError> {
        Ok(format!("@{}", self.api.call("getMe", &json!({})).await?.text("/username")))
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        poll::run(&self.api, &self.account, inbox).await
    }

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        _: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        let body = place(to).with(json!({ "disable_notification": post.silent.then_some(true) }));
        self.write("sendMessage", to, body, post)
            .await?
            .parsed("/message_id")
            .ok_or_else(unreadable)
    }

    async fn upload(&self, to: &Address, file: &Upload, _: &Attempt) -> Result<(), ChannelError> {
        let is_photo = [".png", ".jpg", ".jpeg", ".webp"]
            .iter()
            .any(|end| file.name.to_lowercase().ends_with(end));
        if is_photo && file.bytes.len() <= MAX_PHOTO_BYTES {
            // One with an odd shape is refused as a photo, and taken as a document.
            match self.send_file(("sendPhoto", "photo"), to, file).await {
                Err(error) if error.fault == Fault::Refused => {}
                result => return result,
            }
        }
        self.send_file(("sendDocument", "document"), to, file).await
    }

    /// A bot can neither name a send nor read its chat's history.
    async fn trace(
        &self,
        _: &Address,
        _: Option<&Post>,
        _: &Attempt,
    ) -> Result<Trace, ChannelError> {
        Ok(Trace::Unknowable)
    }

    async fn edit(&self, at: &Address, id: &MessageId, post: &Post) -> Result<(), ChannelError> {
        let body = json!({ "chat_id": chat(at), "message_id": number(id.as_str()) });
        match self.write("editMessageText", at, body, post).await {
            Err(error) if !error.message.contains("message is not modified") => Err(error),
            _ => Ok(()),
        }
    }

    async fn delete(&self, at: &Address, id: &MessageId) -> Result<(), ChannelError> {
        let body = json!({ "chat_id": chat(at), "message_id": number(id.as_str()) });
        self.api.call_in(at, "deleteMessage", &body).await.map(drop)
    }

    async fn typing(&self, at: &Address, _: Option<&MessageId>) -> Result<(), ChannelError> {
        let body = place(at).with(json!({ "action": "typing" }));
        self.api.call("sendChatAction", &body).await.map(drop)
    }

    async fn open_thread(&self, at: &Address, title: &str) -> Result<ThreadId, ChannelError> {
        let topic = self
            .api
            .call_in(at, "createForumTopic", &json!({ "chat_id": chat(at), "name": title }))
            .await?;
        topic.parsed("/message_thread_id").ok_or_else(unreadable)
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        let found = self.api.call("getFile", &json!({ "file_id": file.handle })).await?;
        self.api.download(found.text("/file_path"), limit).await
    }
}

//! The Cloud API. `graph` calls it, `webhook` is called by it, `events` reads what that brings, and
//! `statuses` keeps what it says of our own sends.

mod events;
mod graph;
mod statuses;
mod webhook;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{
    Address, Attempt, Button, Channel, ChannelError, Fault, Inbox, Post, RemoteFile, Trace, Traits,
    Upload,
};
use drover_domain::text::excerpt;
use drover_domain::{ChatId, Failure, MessageId};
use drover_web::{Credentials, Json};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::events::Business;
use self::graph::Graph;
use self::statuses::Statuses;
use self::webhook::Webhook;
use crate::ids;

pub static TRAITS: Traits = Traits {
    dialect: crate::markup::DIALECT,
    text_limit: 4096,
    upload_limit: 100_000_000,
    download_limit: None,
    edit_rate: None,
    shows_buttons,
    typing_lasts: Some(Duration::from_secs(25)),
    thread_word: "thread",
    threads_inherit: false,
    read_id: ids::read,
};

const MAX_BUTTONS: usize = 3;
const MAX_TITLE_CHARS: usize = 20;
/// With room for the mark on a repeat.
const MAX_TEXT_WITH_BUTTONS: usize = 1000;
const MAX_IMAGE_BYTES: usize = 5_000_000;

#[derive(Clone, PartialEq, Eq)]
pub struct CloudSettings {
    pub credentials: Credentials,
    pub phone_number_id: String,
    /// Without these two it can send, and cannot listen.
    pub app_secret: Option<String>,
    pub verify_token: Option<String>,
    pub webhook_address: SocketAddr,
    pub webhook_path: String,
}

pub struct Cloud {
    settings: CloudSettings,
    graph: Graph,
    statuses: Statuses,
    /// Typing is shown only in answer to a message, so each chat's last one is kept.
    answering: Mutex<HashMap<ChatId, MessageId>>,
}

impl Cloud {
    pub fn new(settings: CloudSettings) -> Result<Self, Failure> {
        Ok(Self {
            graph: Graph::new(&settings)?,
            settings,
            statuses: Statuses::default(),
            answering: Mutex::default(),
        })
    }

    /// A 200 only says that it was accepted. Whether it was sent is in a status, if one comes soon.
    async fn post(
        &self,
        to: &Address,
        kind: &str,
        content: Value,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        let body = recipient(to).with(json!({
            "messaging_product": "whatsapp", "type": kind, kind: content,
            "biz_opaque_callback_data": attempt.key,
        }));
        let expectation = self.statuses.expect(&attempt.key);
        let answer = self.graph.message(to.chat.as_str(), &body).await?;
        let id = answer.parsed("/messages/0/id");
        let id = id.ok_or_else(|| Fault::Unknown.because("WhatsApp's answer has no id."))?;
        match expectation.error_of(&id).await {
            Some(error) => Err(self.graph.error(to.chat.as_str(), &error)),
            None => Ok(id),
        }
    }
}

fn recipient(to: &Address) -> Value {
    let id = to.person().unwrap_or(to.chat.as_str());
    match (id.strip_suffix(ids::GROUP), id.strip_prefix('+')) {
        (Some(group), _) => json!({ "recipient_type": "group", "to": group }),
        (_, Some(digits)) => json!({ "recipient_type": "individual", "to": digits }),
        _ => json!({ "recipient_type": "individual", "recipient": id }),
    }
}

fn title(button: &Button) -> String {
    excerpt(&button.label, MAX_TITLE_CHARS - 1).into_owned()
}

fn shows_buttons(at: &Address, post: &Post) -> bool {
    let titles: HashSet<_> = post.buttons.iter().map(title).collect();
    !at.chat.as_str().ends_with(ids::GROUP)
        && post.markup.encode_utf16().count() <= MAX_TEXT_WITH_BUTTONS
        && (1..=MAX_BUTTONS).contains(&titles.len())
        && titles.len() == post.buttons.len()
}

/// The kind of message, and the media type. Only a few are taken, so any text goes as plain text.
fn media_kind(file: &Upload) -> (&'static str, &'static str) {
    match mime_guess::from_path(&file.name).first_raw() {
        Some(image @ ("image/png" | "image/jpeg")) if file.bytes.len() <= MAX_IMAGE_BYTES => {
            ("image", image)
        }
        Some("application/pdf") => ("document", "application/pdf"),
        _ if str::from_utf8(&file.bytes).is_ok() => ("document", "text/plain"),
        other => ("document", other.unwrap_or("application/octet-stream")),
    }
}

#[async_trait]
impl Channel for Cloud {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    async fn identify(&self) -> Result<String, ChannelError> {
        self.graph.own_number().await
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        let webhook = Webhook::new(&self.settings)?;
        let number = self.graph.own_number().await?;
        let business = Business { settings: &self.settings, number: &number };
        let (server, mut calls) = webhook.bind().await?;
        let take = async {
            inbox.caught_up(&number).await?;
            self.statuses.are_coming();
            while let Some(call) = calls.recv().await {
                let late = self.statuses.record(business.statuses(&call.body));
                let receipts = late.into_iter().map(|it| it.undelivered(&self.graph));
                inbox
                    .accept(business.messages(&call.body).into_iter().chain(receipts).collect())
                    .await?;
                call.acknowledge();
            }
            Ok(())
        };
        tokio::select! {
            () = server => {}
            ended = take => ended?,
        }
        Err(Fault::PASSING.because("The webhook's server stopped."))
    }

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        if post.buttons.is_empty() {
            let text = json!({ "body": post.markup, "preview_url": false });
            return self.post(to, "text", text, attempt).await;
        }
        let button = |it: &Button| json!({ "type": "reply", "reply": { "id": it.data, "title": title(it) } });
        let card = json!({
            "type": "button", "body": { "text": post.markup },
            "action": { "buttons": post.buttons.iter().map(button).collect::<Value>() },
        });
        self.post(to, "interactive", card, attempt).await
    }

    async fn upload(
        &self,
        to: &Address,
        file: &Upload,
        attempt: &Attempt,
    ) -> Result<(), ChannelError> {
        let (kind, media_type) = media_kind(file);
        let id =
            self.graph.upload(file, media_type).await.map_err(ChannelError::before_the_send)?;
        let content = json!({ "id": id }).with(json!({
            "caption": Some(file.caption).filter(|it| !it.is_empty()),
            "filename": (kind == "document").then_some(&file.name),
        }));
        self.post(to, kind, content, attempt).await.map(drop)
    }

    /// There is no history. Only a status with the attempt's key can tell.
    async fn trace(
        &self,
        _: &Address,
        _: Option<&Post>,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        Ok(self.statuses.arrival(&attempt.key).await.map_or(Trace::Unknowable, Trace::Arrived))
    }

    /// It also marks the message as read.
    async fn typing(&self, at: &Address, to: Option<&MessageId>) -> Result<(), ChannelError> {
        if let Some(id) = to {
            self.answering.lock().insert(at.chat.clone(), id.clone());
        }
        let Some(id) = self.answering.lock().get(&at.chat).cloned() else { return Ok(()) };
        let body = json!({
            "messaging_product": "whatsapp", "status": "read", "message_id": id,
            "typing_indicator": { "type": "text" },
        });
        self.graph.message("typing", &body).await.map(drop)
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        self.graph.download(&file.handle, limit).await
    }
}

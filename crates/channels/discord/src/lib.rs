//! Discord: events from its gateway, everything else through REST.

mod catch_up;
mod events;
mod gateway;
mod interactions;
mod markdown;
mod rest;
mod snowflake;

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{
    Account, Address, Attempt, Button, Channel, ChannelError, Conversation, EditRate, Fault, Inbox,
    Post, Quote, RemoteFile, Trace, Traits, Upload,
};
use drover_domain::{ChatId, Failure, MessageId, ThreadId};
use drover_web::multipart::{Form, Part};
use drover_web::{Credentials, Json, Method};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::rest::Rest;

pub static TRAITS: Traits = Traits {
    dialect: markdown::DIALECT,
    text_limit: 2000,
    upload_limit: 10 << 20,
    download_limit: None,
    edit_rate: Some(EditRate { direct: EDIT_PAUSE, group: EDIT_PAUSE, is_for_account: false }),
    shows_buttons: |_, _| true,
    typing_lasts: Some(Duration::from_secs(10)),
    thread_word: "thread",
    threads_inherit: true,
    read_id: |id| id.parse::<u64>().is_ok().then(|| id.to_owned()),
};

const EDIT_PAUSE: Duration = Duration::from_millis(1500);
/// Discord promises to know a nonce for "a few minutes".
const NONCE_LIFE: SignedDuration = SignedDuration::from_secs(90);
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(30);
const NO_EMBEDS: u32 = 1 << 2;
const NO_NOTIFICATION: u32 = 1 << 12;
const PUBLIC_THREAD: u32 = 11;
const PAGE: usize = 100;

pub struct Discord {
    rest: Rest,
    account: Account,
    session: Mutex<Option<gateway::GatewaySession>>,
    /// By channel id. An event names its channel, and not what kind that is.
    conversations: Mutex<HashMap<String, Conversation>>,
}

impl Discord {
    pub fn new(credentials: Credentials) -> Result<Self, Failure> {
        Ok(Self {
            rest: Rest::new(&credentials)?,
            account: credentials.account,
            session: Mutex::default(),
            conversations: Mutex::default(),
        })
    }

    /// A thread is a channel of its own.
    async fn channel(&self, at: &Address) -> Result<String, ChannelError> {
        let Some(person) = at.person() else {
            return Ok(at.thread.as_ref().map_or(at.chat.as_str(), ThreadId::as_str).to_owned());
        };
        Ok(self.direct_chat(person).await?.to_string())
    }
}

fn id_of<T: std::str::FromStr>(answer: &Value) -> Result<T, ChannelError> {
    answer.parsed("/id").ok_or_else(|| Fault::Unknown.because("Discord's answer has no id."))
}

/// Everything pings unless each create and each edit says otherwise.
fn body(post: &Post) -> Value {
    let button =
        |it: &Button| json!({ "type": 2, "style": 2, "label": it.label, "custom_id": it.data });
    let rows = post
        .buttons
        .chunks(5)
        .map(|row| json!({ "type": 1, "components": row.iter().map(button).collect::<Value>() }));
    json!({ "content": post.markup, "components": rows.collect::<Value>(), "allowed_mentions": { "parse": [] } })
}

fn creation(post: &Post, attempt: &Attempt) -> Value {
    let flags = NO_EMBEDS | if post.silent { NO_NOTIFICATION } else { 0 };
    body(post).with(json!({ "nonce": attempt.key, "enforce_nonce": true, "flags": flags }))
}

#[async_trait]
impl Channel for Discord {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    async fn direct_chat(&self, person: &str) -> Result<ChatId, ChannelError> {
        let body = json!({ "recipient_id": person });
        let opened = self.rest.call(Method::POST, &["users", "@me", "channels"], Some(&body)).await;
        id_of(&opened.map_err(ChannelError::before_the_send)?)
    }

    async fn identify(&self) -> Result<String, ChannelError> {
        Ok(self.rest.get(&["users", "@me"], &[]).await?.text("/username").to_owned())
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        gateway::run(self, inbox).await
    }

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        let path = ["channels", &self.channel(to).await?, "messages"];
        id_of(&self.rest.call(Method::POST, &path, Some(&creation(post, attempt))).await?)
    }

    async fn upload(
        &self,
        to: &Address,
        file: &Upload,
        attempt: &Attempt,
    ) -> Result<(), ChannelError> {
        let caption = Post { markup: file.caption.to_owned(), ..Post::default() };
        let payload = creation(&caption, attempt)
            .with(json!({ "attachments": [{ "id": "0", "filename": file.name }] }));
        let form = Form::new()
            .text("payload_json", payload.to_string())
            .part("files[0]", Part::bytes(file.bytes.clone()).file_name(file.name.clone()));
        self.rest.upload(&["channels", &self.channel(to).await?, "messages"], form).await.map(drop)
    }

    async fn trace(
        &self,
        to: &Address,
        post: Option<&Post>,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        if Timestamp::now().duration_since(attempt.first_at) < NONCE_LIFE {
            return Ok(Trace::SafeToResend);
        }
        let Some(post) = post else { return Ok(Trace::Unknowable) };
        let me = self.rest.get(&["users", "@me"], &[]).await?;
        let page = self
            .rest
            .get(
                &["channels", &self.channel(to).await?, "messages"],
                &[("limit", &PAGE.to_string())],
            )
            .await?;
        let page = page.list("");
        let earliest = attempt.first_at - CLOCK_SLACK;
        let time = |message: &Value| snowflake::time(message.text("/id"));
        let is_twin = |it: &&Value| {
            it.at("/author/id") == me.at("/id")
                && it.text("/content") == post.markup
                && time(it) >= earliest
        };
        Ok(match page.iter().find(is_twin) {
            // One from the future means that our clock is behind, and may be an older message.
            Some(twin)
                if (attempt.first_at..Timestamp::now() + CLOCK_SLACK).contains(&time(twin)) =>
            {
                Trace::Arrived(id_of(twin)?)
            }
            // Without the right to read history the page is empty; a full one may not reach back.
            None if !page.is_empty()
                && (page.len() < PAGE || page.iter().any(|it| time(it) < earliest)) =>
            {
                Trace::SafeToResend
            }
            _ => Trace::Unknowable,
        })
    }

    async fn edit(&self, at: &Address, id: &MessageId, post: &Post) -> Result<(), ChannelError> {
        let path = ["channels", &self.channel(at).await?, "messages", id.as_str()];
        self.rest.call(Method::PATCH, &path, Some(&body(post))).await.map(drop)
    }

    async fn delete(&self, at: &Address, id: &MessageId) -> Result<(), ChannelError> {
        self.rest
            .call(
                Method::DELETE,
                &["channels", &self.channel(at).await?, "messages", id.as_str()],
                None,
            )
            .await
            .map(drop)
    }

    async fn typing(&self, at: &Address, _: Option<&MessageId>) -> Result<(), ChannelError> {
        self.rest
            .call(Method::POST, &["channels", &self.channel(at).await?, "typing"], Some(&json!({})))
            .await
            .map(drop)
    }

    async fn open_thread(&self, at: &Address, title: &str) -> Result<ThreadId, ChannelError> {
        let body = json!({ "name": title, "type": PUBLIC_THREAD, "auto_archive_duration": 1440 });
        id_of(
            &self
                .rest
                .call(Method::POST, &["channels", at.chat.as_str(), "threads"], Some(&body))
                .await?,
        )
    }

    async fn add_to_thread(&self, at: &Address, person: &str) -> Result<(), ChannelError> {
        let path = ["channels", &self.channel(at).await?, "thread-members", person];
        self.rest.call(Method::PUT, &path, Some(&json!({}))).await.map(drop)
    }

    async fn thread_start(
        &self,
        at: &Address,
        current: Option<&MessageId>,
    ) -> Result<Option<Quote>, ChannelError> {
        self.first_in(at, current).await
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        self.rest.download(&file.handle, limit).await
    }
}

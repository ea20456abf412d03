//! Socket Mode. An envelope is acknowledged once the inbox has it, and Slack repeats one that is not.

use std::convert::Infallible;
use std::time::Duration;

use drover_domain::chat::{ChannelError, Fault, Inbox};
use drover_web::{Frame, Json, Socket};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::events::Bot;
use crate::{Slack, mrkdwn};

/// After this much silence Slack is pinged, and after as much again the link counts as dead.
const SILENCE: Duration = Duration::from_secs(20);
/// New messages wait this long for missed ones, to keep their order. Slack waits three seconds.
const HEAD_START: Duration = Duration::from_secs(2);
/// How often the history is read while another connection may take some of the messages.
const CATCH_UP_PAUSE: Duration = Duration::from_mins(1);
const SHARED: &str = "This Slack app has another connection open, which takes some of the messages and \
    button presses. After a sleep or a change of network that is an old one of Drover's, which Slack \
    drops in time. Drover reads what it misses once a minute. If it is a second instance, stop that, or \
    give each its own app.";
const OUTSIDE: &str =
    "Nothing was run: Drover is not in this chat. Invite it, or write to it under Apps.";

/// Slack keeps giving events to a socket that has ended without a close frame.
struct Connection(Socket);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.say_goodbye();
    }
}

pub async fn run(slack: &Slack, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
    let bot = Bot { account: &slack.account, me: slack.api.identify().await?, menu: inbox.menu() };
    let mut connection = Connection(slack.api.open_socket().await?);
    let (caught_up, is_shared) = (Notify::new(), Notify::new());
    let catch_up = async {
        slack.catch_up(&bot, inbox).await?;
        inbox.caught_up(&format!("@{}", bot.me.text("/user"))).await?;
        caught_up.notify_one();
        is_shared.notified().await;
        loop {
            tokio::time::sleep(CATCH_UP_PAUSE).await;
            slack.catch_up(&bot, inbox).await?;
        }
    };
    let listen = async {
        let _ = timeout(HEAD_START, caught_up.notified()).await;
        converse(slack, &bot, &mut connection.0, inbox, &is_shared).await
    };
    tokio::select! {
        ended = catch_up => ended,
        ended = listen => ended,
    }
}

async fn converse(
    slack: &Slack,
    bot: &Bot<'_>,
    socket: &mut Socket,
    inbox: &dyn Inbox,
    is_shared: &Notify,
) -> Result<Infallible, ChannelError> {
    loop {
        let frame = if let Ok(frame) = timeout(SILENCE, socket.read()).await {
            frame
        } else {
            socket.ping().await?;
            timeout(SILENCE, socket.read())
                .await
                .map_err(|_| Fault::PASSING.because("Slack went silent."))?
        };
        let envelope = match frame? {
            Frame::Json(envelope) => envelope,
            Frame::Alive => continue,
            Frame::Closed(code) => {
                return Err(
                    Fault::PASSING.because(format!("Slack closed the connection ({code})."))
                );
            }
        };
        if envelope.text("/type") == "hello" && envelope.parsed("/num_connections") > Some(1) {
            inbox.warn(SHARED.to_owned());
            is_shared.notify_one();
        }
        if envelope.text("/type") == "slash_commands"
            && is_outside(slack, envelope.text("/payload/channel_id")).await
        {
            let id = envelope.at("/envelope_id");
            let refusal = json!({ "text": OUTSIDE });
            socket.write(&json!({ "envelope_id": id, "payload": refusal })).await?;
            continue;
        }
        let private_reply = take(bot, &envelope, inbox).await?;
        if let Some(id) = envelope.get("envelope_id") {
            socket.write(&json!({ "envelope_id": id })).await?;
        }
        if let Some(private_reply) = private_reply
            && let Ok(Err(error)) =
                timeout(HEAD_START, slack.api.write("chat.postEphemeral", &private_reply)).await
        {
            tracing::debug!(%error, "a press was not answered");
        }
    }
}

/// A command can be typed in any chat, also in one where the app cannot answer. In doubt it counts
/// as inside, since the acknowledgement cannot wait.
async fn is_outside(slack: &Slack, channel: &str) -> bool {
    let fields = [("channel", channel)];
    match timeout(HEAD_START / 2, slack.api.read("conversations.info", &fields)).await {
        Ok(Ok(about)) => about.at("/channel/is_member") == false,
        Ok(Err(error)) => error.fault == Fault::Gone,
        Err(_) => false,
    }
}

/// Returns a message that only the sender is to see.
async fn take(
    bot: &Bot<'_>,
    envelope: &Value,
    inbox: &dyn Inbox,
) -> Result<Option<Value>, ChannelError> {
    match envelope.text("/type") {
        "events_api" => {
            inbox.accept(Vec::from_iter(bot.event(envelope.at("/payload/event")))).await?;
        }
        "slash_commands" => inbox.accept(Vec::from_iter(bot.command(envelope))).await?,
        "interactive" => {
            let Some(press) = bot.press(envelope.at("/payload")) else { return Ok(None) };
            let at = &press.conversation.address;
            let place = json!({ "channel": at.chat, "user": press.sender.id })
                .with(json!({ "thread_ts": at.thread }));
            return Ok(inbox
                .press(press)
                .await
                .map(|text| place.with(json!({ "text": mrkdwn::literal(&text) }))));
        }

        "disconnect" if envelope.text("/reason") == "link_disabled" => {
            return Err(Fault::Fatal.because("Socket Mode was turned off. Turn it on in the Slack app's settings. `drover gateway restart` then connects at once."));
        }
        "disconnect" => return Err(Fault::PASSING.because("Slack asked for a new connection.")),
        _ => {}
    }
    Ok(None)
}

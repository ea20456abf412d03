//! The gateway's connection: heartbeats, and a session that is resumed where that can be done.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::chat::{ChannelError, Fault, Inbox};
use drover_web::{Frame, Json, Socket};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use crate::Discord;

const DISPATCH: u8 = 0;
const HEARTBEAT: u8 = 1;
const IDENTIFY: u8 = 2;
const RESUME: u8 = 6;
const RECONNECT: u8 = 7;
const INVALID_SESSION: u8 = 9;
const HEARTBEAT_ACK: u8 = 11;
/// Guilds, their messages, direct messages, and the content of messages.
const INTENTS: u32 = 1 | 1 << 9 | 1 << 12 | 1 << 15;
const HELLO_DEADLINE: Duration = Duration::from_secs(20);
/// Events that wait while an earlier one is handled. More than that, and the link is resumed later.
const BACKLOG: usize = 4096;

/// What Discord needs in order to resume a connection to its gateway.
pub struct GatewaySession {
    /// What the `READY` event said.
    pub ready: Arc<Value>,
    /// The last event that is safe with the inbox. A resume gets all after it again.
    seq: u64,
}

pub async fn run(discord: &Discord, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
    let (socket, pace) = open(discord).await?;
    let (sender, mut events) = mpsc::channel(BACKLOG);
    // What arrived before the link failed is still handled.
    let mut is_accepted = false;
    let read = async { Ok(converse(discord, socket, pace, sender, &mut is_accepted).await) };
    let handle = async {
        while let Some(event) = events.recv().await {
            handle(discord, &event, inbox).await?;
        }
        Ok(())
    };
    let (Err((error, next)), ()) = tokio::try_join!(read, handle)?;
    // A session that could not be resumed now would fail again.
    if next == Next::Identify || !is_accepted {
        *discord.session.lock() = None;
    }
    Err(error)
}

/// Returns the socket once it has been told who we are, and the pace of its heartbeats.
async fn open(discord: &Discord) -> Result<(Socket, Duration), ChannelError> {
    // Taken, so that an address that no longer works is not tried for ever.
    let token = &discord.rest.token;
    let session = discord.session.lock().take();
    let (url, greeting) = if let Some(GatewaySession { ready, seq, .. }) = &session {
        let resume = json!({ "token": token, "session_id": ready.at("/session_id"), "seq": seq });
        (ready.text("/resume_gateway_url").to_owned(), json!({ "op": RESUME, "d": resume }))
    } else {
        let gateway = discord.rest.get(&["gateway", "bot"], &[]).await?;
        if gateway.parsed("/session_start_limit/remaining") == Some(0) {
            // One more would make Discord reset the token.
            let wait = Duration::from_millis(
                gateway.parsed("/session_start_limit/reset_after").unwrap_or_default(),
            );
            return Err(
                Fault::Later(wait).because("This bot has used up today's logins to Discord.")
            );
        }
        let properties =
            json!({ "os": std::env::consts::OS, "browser": "drover", "device": "drover" });
        let identify = json!({ "token": token, "intents": INTENTS, "properties": properties });
        (gateway.text("/url").to_owned(), json!({ "op": IDENTIFY, "d": identify }))
    };
    let mut socket = discord.rest.connect(&url).await?;
    let pace = match timeout(HELLO_DEADLINE, socket.read()).await {
        Ok(Ok(Frame::Json(hello))) => {
            hello.parsed("/d/heartbeat_interval").filter(|ms: &u32| *ms > 0)
        }
        _ => None,
    };
    let pace =
        pace.ok_or_else(|| Fault::PASSING.because("Discord's gateway did not say hello."))?;
    socket.write(&greeting).await?;
    *discord.session.lock() = session;
    Ok((socket, Duration::from_millis(pace.into())))
}

#[derive(PartialEq, Eq)]
enum Next {
    Resume,
    Identify,
}

/// Keeps the link alive and passes on its events. It never waits for them to be handled.
async fn converse(
    discord: &Discord,
    mut socket: Socket,
    pace: Duration,
    events: mpsc::Sender<Value>,
    is_accepted: &mut bool,
) -> Result<Infallible, (ChannelError, Next)> {
    let again = |error| (error, Next::Resume);
    let because = |why: &str| again(Fault::PASSING.because(why));
    let mut beats = interval_at(Instant::now() + pace.mul_f64(fastrand::f64()), pace);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut seq = discord.session.lock().as_ref().map(|it| it.seq);
    let mut is_answered = true;
    loop {
        let frame = tokio::select! {
            biased;
            frame = socket.read() => frame.map_err(again)?,
            _ = beats.tick() => {
                if !std::mem::take(&mut is_answered) {
                    return Err(because("Discord stopped answering heartbeats."));
                }
                Frame::Json(json!({ "op": HEARTBEAT }))
            }
        };
        let frame = match frame {
            Frame::Json(frame) => frame,
            Frame::Alive => continue,
            Frame::Closed(code) => return Err(closed(discord, code)),
        };
        match frame.parsed("/op") {
            Some(DISPATCH) => {
                seq = frame.parsed("/s").or(seq);
                *is_accepted |= ["READY", "RESUMED"].contains(&frame.text("/t"));
                events.try_send(frame).map_err(|_| because("Too many events are waiting."))?;
            }
            Some(HEARTBEAT) => {
                socket.write(&json!({ "op": HEARTBEAT, "d": seq })).await.map_err(again)?;
            }
            Some(HEARTBEAT_ACK) => is_answered = true,
            Some(INVALID_SESSION) if !frame.has("/d") => {
                let wait = Duration::from_millis(fastrand::u64(1000..5000));
                return Err((
                    Fault::Later(wait).because("Discord ended the session."),
                    Next::Identify,
                ));
            }
            Some(RECONNECT | INVALID_SESSION) => {
                return Err(because("Discord asked for a new connection."));
            }
            _ => {}
        }
    }
}

fn closed(discord: &Discord, code: u16) -> (ChannelError, Next) {
    let passing = Fault::PASSING.because(format!("Discord closed the connection ({code})."));
    let error = match code {
        4004 => discord.rest.wrong_token(),
        4013 | 4014 => Fault::Fatal.because(
            "Discord refuses the Message Content intent. Turn it on under Bot, Privileged Gateway Intents in the \
             Developer Portal. `drover gateway restart` then connects at once.",
        ),
        4010..=4012 => Fault::Fatal.because(format!("Discord wants shards or a newer API for this bot ({code}). Use a bot that is in fewer servers, or upgrade Drover.")),
        1000 | 1001 | 4003 | 4007 | 4009 => passing,
        _ => return (passing, Next::Resume),
    };
    (error, Next::Identify)
}

async fn handle(discord: &Discord, event: &Value, inbox: &dyn Inbox) -> Result<(), ChannelError> {
    let kind = event.text("/t");
    let data = event.at("/d");
    let known = discord.session.lock().as_ref().map(|it| Arc::clone(&it.ready));
    let Some(ready) = (kind == "READY").then(|| Arc::new(data.clone())).or(known) else {
        return Ok(());
    };
    let name = ready.text("/user/username");
    match kind {
        "READY" => {
            discord.catch_up(&ready, inbox).await?;
            discord.register_commands(&ready, inbox).await;
            inbox.caught_up(name).await?;
        }
        "RESUMED" => inbox.caught_up(name).await?,
        "INTERACTION_CREATE" => discord.interaction(data, inbox).await?,
        _ => {
            inbox
                .accept(Vec::from_iter(discord.event(kind, data, ready.text("/user/id")).await?))
                .await?;
        }
    }
    if let Some(seq) = event.parsed("/s") {
        *discord.session.lock() = Some(GatewaySession { ready, seq });
    }
    Ok(())
}

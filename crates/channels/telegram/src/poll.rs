//! Long polling. Asking for the next offset is what tells Telegram that an update has arrived, so
//! nothing needs to be remembered across a restart.

use std::convert::Infallible;
use std::time::Duration;

use drover_domain::chat::{Account, ChannelError, Fault, Inbox};
use drover_domain::text::excerpt;
use drover_web::Json;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::BotApi;
use crate::privacy;
use crate::updates::Bot;

const POLL_SECONDS: u64 = 25;
const POLL_DEADLINE: Duration = Duration::from_secs(POLL_SECONDS + 15);
/// For calls that updates wait behind.
pub const BRIEF: Duration = Duration::from_secs(3);
/// After a quiet week the next id is random, and an old offset could be above it.
const OFFSET_LIFE: Duration = Duration::from_hours(24);
/// For a server that answers an empty poll at once.
const MIN_ROUND: Duration = Duration::from_millis(100);
const MAX_TOAST_CHARS: usize = 199;

pub async fn run(
    api: &BotApi,
    account: &Account,
    inbox: &dyn Inbox,
) -> Result<Infallible, ChannelError> {
    let me = api.call("getMe", &json!({})).await?;
    let bot = Bot { account, me: &me };
    let commands = crate::menu::commands(&inbox.menu());
    if let Err(error) =
        api.call_within(BRIEF, "setMyCommands", &json!({ "commands": commands })).await
    {
        inbox.warn(format!("The command menu was not set. {error}"));
    }
    privacy::check_groups(api, &me, inbox).await;
    let (mut offset, mut is_first): (Option<(i64, Instant)>, _) = (None, true);
    loop {
        let started = Instant::now();
        let body = json!({
            "timeout": if is_first { 0 } else { POLL_SECONDS }, "limit": 100,
            "allowed_updates": ["message", "edited_message", "callback_query", "my_chat_member"],
        });
        let next = offset.filter(|(_, since)| since.elapsed() < OFFSET_LIFE).map(|(next, _)| next);
        let updates = api
            .call_within(POLL_DEADLINE, "getUpdates", &body.with(json!({ "offset": next })))
            .await?;
        let updates = updates
            .as_array()
            .ok_or_else(|| Fault::PASSING.because("Telegram's answer holds no updates."))?;
        // A press may choose the project for the message that follows it.
        for part in updates.split_inclusive(|update| update.has("/callback_query")) {
            hand_over(api, &bot, part, inbox).await?;
        }
        if updates.is_empty() {
            inbox.accept(Vec::new()).await?;
        }
        let last = updates.iter().filter_map(|update| update.parsed::<i64>("/update_id")).max();
        offset = last.map(|last| (last.saturating_add(1), Instant::now())).or(offset);
        if std::mem::take(&mut is_first) {
            inbox.caught_up(&format!("@{}", me.text("/username"))).await?;
        } else if last.is_none() {
            tokio::time::sleep_until(started + MIN_ROUND).await;
        }
    }
}

async fn hand_over(
    api: &BotApi,
    bot: &Bot<'_>,
    updates: &[Value],
    inbox: &dyn Inbox,
) -> Result<(), ChannelError> {
    inbox.accept(updates.iter().filter_map(|update| bot.event(update)).collect()).await?;
    for update in updates {
        privacy::note_joining(update, bot.me);
    }
    for query in updates.iter().filter_map(|update| update.get("callback_query")) {
        let mut answer = json!({ "callback_query_id": query.at("/id") });
        if let Some(press) = bot.press(query)
            && let Some(text) = inbox.press(press).await
        {
            answer =
                answer.with(json!({ "text": excerpt(&text, MAX_TOAST_CHARS), "show_alert": true }));
        }
        if let Err(error) = api.call_within(BRIEF, "answerCallbackQuery", &answer).await {
            tracing::debug!(%error, "a press was not answered");
        }
    }
    Ok(())
}

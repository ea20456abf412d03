//! In privacy mode, which is a new bot's, Telegram gives it only commands and replies from a group, and
//! no mention. An admin gets everything.

use drover_domain::chat::Inbox;
use drover_web::Json;
use serde_json::{Value, json};

use crate::api::BotApi;
use crate::number;
use crate::poll::BRIEF;

const MAX_CHECKED: usize = 5;

fn is_on(me: &Value) -> bool {
    me.at("/can_read_all_group_messages") == false
}

fn warning(group: &str) -> String {
    format!(
        "The bot gets no mentions from the group {group}, since its privacy mode is on. Make it an admin \
         there. Or turn /setprivacy off at @BotFather, and add it to the group again."
    )
}

pub async fn check_groups(api: &BotApi, me: &Value, inbox: &dyn Inbox) {
    for group in inbox.groups().iter().filter(|_| is_on(me)).take(MAX_CHECKED) {
        let who = json!({ "chat_id": number(group), "user_id": me.at("/id") });
        let member = api.call_within(BRIEF, "getChatMember", &who).await;
        if member.is_ok_and(|it| it.text("/status") == "member") {
            return inbox.warn(warning(group));
        }
    }
}

/// Logs the id of a group that the bot has joined, which its user needs for the config.
pub fn note_joining(update: &Value, me: &Value) {
    let change = update.at("/my_chat_member");
    let (group, status) =
        (change.at("/chat/id").to_string(), change.text("/new_chat_member/status"));
    if change.text("/chat/type") == "private" || !["member", "administrator"].contains(&status) {
        return;
    }
    tracing::info!(%group, "the bot is in a Telegram group");
    if status == "member" && is_on(me) {
        tracing::warn!("{}", warning(&group));
    }
}

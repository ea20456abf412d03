//! The menu of commands, within Telegram's rules: one command that breaks them has all refused.

use std::collections::HashSet;

use async_trait::async_trait;
use drover_domain::chat::{Address, ChannelError, ChatMenus, MenuItem};
use drover_domain::text::excerpt;
use serde_json::{Value, json};

use crate::{Telegram, chat};

const MAX_COMMANDS: usize = 100;
const MAX_NAME_BYTES: usize = 32;
/// A hundred descriptions of the 256 characters that are allowed are more than Telegram takes at once.
const MAX_SUMMARY_CHARS: usize = 60;

pub fn commands(items: &[MenuItem]) -> Value {
    let mut names = HashSet::new();
    let command = |item: &MenuItem| {
        let name = MenuItem::plain_name(&item.name);
        let summary = Some(item.summary.trim()).filter(|it| !it.is_empty()).unwrap_or(&item.name);
        let fits = (1..=MAX_NAME_BYTES).contains(&name.len()) && names.insert(name.clone());
        fits.then(|| json!({ "command": name, "description": excerpt(summary, MAX_SUMMARY_CHARS) }))
    };
    items.iter().filter_map(command).take(MAX_COMMANDS).collect()
}

#[async_trait]
impl ChatMenus for Telegram {
    async fn set_menu(&self, at: &Address, items: &[MenuItem]) -> Result<(), ChannelError> {
        let scope = json!({ "type": "chat", "chat_id": chat(at) });
        let body = json!({ "commands": commands(items), "scope": scope });
        self.api.call("setMyCommands", &body).await.map(drop)
    }
}

//! A new session replays nothing, so what was written meanwhile is read from each channel's history.

use std::collections::HashMap;

use drover_domain::chat::{ChannelError, Conversation, Downtime, Inbound, Inbox};
use drover_web::{Json, read_with_retries};
use serde_json::{Value, json};

use crate::events::{as_edit, is_written};
use crate::{Discord, PAGE, snowflake};

/// Of one channel.
const MAX_PAGES: usize = 10;

impl Discord {
    pub(crate) async fn catch_up(
        &self,
        ready: &Value,
        inbox: &dyn Inbox,
    ) -> Result<(), ChannelError> {
        let Some(Downtime { since, conversations, .. }) = inbox.downtime().await? else {
            return Ok(());
        };
        let after = snowflake::first_at(since);
        let mut places = conversations;
        for guild in ready.list("/guilds").iter().map(|guild| guild.text("/id")) {
            let channels = self.read(&["guilds", guild, "channels"], &[]).await?;
            let threads = self.read(&["guilds", guild, "threads", "active"], &[]).await?;
            for channel in channels.list("").iter().chain(threads.list("/threads")) {
                let Some(place) =
                    self.conversation(&channel.clone().with(json!({ "guild_id": guild })))
                else {
                    continue;
                };
                if let Some(last) = channel.parsed::<i64>("/last_message_id") {
                    places.retain(|known| known.address != place.address);
                    places.extend((last > after).then_some(place));
                }
            }
        }
        for place in &places {
            self.read_history(place, after, ready.text("/user/id"), inbox).await?;
        }
        Ok(())
    }

    async fn read_history(
        &self,
        place: &Conversation,
        mut after: i64,
        me: &str,
        inbox: &dyn Inbox,
    ) -> Result<(), ChannelError> {
        let channel = self.channel(&place.address).await?;
        let mut members = HashMap::new();
        for _ in 0..MAX_PAGES {
            let query = [("after", &*after.to_string()), ("limit", &PAGE.to_string())];
            let mut page =
                self.read(&["channels", &channel, "messages"], &query).await?.list("").to_vec();
            page.sort_by_key(|it| it.parsed::<i64>("/id"));
            let last = page.last().and_then(|it| it.parsed("/id"));
            let is_full = page.len() >= PAGE;
            let mut events = Vec::new();
            for data in page.into_iter().filter(is_written) {
                // History leaves out the author's roles, which access may depend on.
                let author = data.text("/author/id").to_owned();
                if let Some(guild) = place.space.as_ref().filter(|_| !members.contains_key(&author))
                {
                    members.insert(
                        author.clone(),
                        self.read(&["guilds", guild, "members", &author], &[]).await?,
                    );
                }
                let data = data.with(json!({ "member": members.get(&author) }));
                // The inbox drops whichever of the two it knows.
                let message = self.message(&data, place.clone(), me).await?;
                let edit = message.clone().and_then(|it| as_edit(it, &data));
                events.extend(
                    message.into_iter().chain(edit).map(|it| Inbound::Message(Box::new(it))),
                );
            }
            inbox.accept(events).await?;
            match last {
                Some(last) if is_full => after = last,
                _ => return Ok(()),
            }
        }
        inbox.warn(format!(
            "More was written in {} during the downtime than is caught up on.",
            place.address
        ));
        Ok(())
    }

    pub(crate) async fn read(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Value, ChannelError> {
        read_with_retries(|| self.rest.get(path, query)).await
    }
}

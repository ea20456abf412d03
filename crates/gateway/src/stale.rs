//! Tells pages of the changes that have no event of their own, so that no page has to poll.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::StaleEvent;
use tokio::time::sleep;

use crate::clients::ConnectedClient;
use crate::state::State;

const INTERVAL: Duration = Duration::from_millis(500);

pub async fn publish(state: Arc<State>) {
    let read = async || {
        let marks = state.engine.store().change_marks().await.unwrap_or_default();
        (marks, state.services().accounts.all())
    };
    let (mut marks, mut accounts) = read().await;
    loop {
        sleep(INTERVAL).await;
        if !state.clients.any_listener(ConnectedClient::follows_lists) {
            continue;
        }
        let now = read().await;
        if now.0.by_others != marks.by_others {
            state.publish_stale(StaleEvent::Sessions);
        }
        if now.0.jobs != marks.jobs {
            state.publish_stale(StaleEvent::Jobs);
        }
        if now.0.chats != marks.chats || now.1 != accounts {
            state.publish_stale(StaleEvent::System);
        }
        (marks, accounts) = now;
    }
}

use std::collections::HashSet;
use std::time::Duration;

use drover_domain::Failure;
use drover_domain::chat::Address;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Runs one `drain` at a time for each chat that is `waiting`, so that each keeps its order and none
/// holds up another. It looks again whenever one ends or the `has_grown` rings.
pub async fn run_lanes<Bell, Waiting, Drain>(
    has_grown: impl Fn() -> Bell,
    waiting: impl Fn() -> Waiting,
    drain: impl Fn(Address) -> Drain,
) -> !
where
    Bell: Future<Output = ()>,
    Waiting: Future<Output = Result<Vec<Address>, drover_store::Error>>,
    Drain: Future<Output = Result<(), Failure>> + Send + 'static,
{
    let mut busy = HashSet::new();
    let mut lanes = FuturesUnordered::new();
    loop {
        let chats = waiting()
            .await
            .inspect_err(|error| tracing::error!(%error, "cannot see which chats wait"));
        for chat in chats.into_iter().flatten().filter(|chat| busy.insert(chat.clone())) {
            let lane = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(drain(chat.clone())));
            lanes.push(async move {
                let ended = lane.await.map_err(|panic| panic.to_string());
                if let Err(error) = ended.and_then(|result| result.map_err(|it| it.message)) {
                    tracing::error!(%chat, error, "a chat's messages are held up");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
                chat
            });
        }
        tokio::select! {
            Some(chat) = lanes.next() => drop(busy.remove(&chat)),
            () = has_grown() => {}
        }
    }
}

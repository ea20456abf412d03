//! What the webhook has lately said of our sends.
//!
//! A send waits briefly for its first status. Most failures, the 24-hour window among them, come
//! only there, and the wait also keeps the next message from overtaking this one.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use drover_domain::MessageId;
use drover_domain::chat::{Inbound, Receipt};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use super::graph::Graph;

const STATUS_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_KEPT: usize = 1000;

#[derive(Clone)]
pub struct Status {
    pub id: MessageId,
    /// That of the attempt.
    pub key: Option<String>,
    pub error: Option<Value>,
}

impl Status {
    pub fn undelivered(self, graph: &Graph) -> Inbound {
        let cause = graph.cause(&self.error.unwrap_or_default());
        Inbound::Undelivered(Receipt { id: self.id, key: self.key, cause })
    }
}

#[derive(Default)]
pub struct Statuses(watch::Sender<Log>);

#[derive(Default)]
struct Log {
    /// The newest first.
    recent: VecDeque<Status>,
    /// The keys of the sends that are under way.
    expected: HashSet<String>,
    /// The messages whose failure their sender has been told.
    told: HashSet<MessageId>,
    /// Whether a wait is likely to be rewarded.
    are_prompt: bool,
}

pub struct Expectation<'a> {
    statuses: &'a Statuses,
    key: &'a str,
}

impl Statuses {
    pub fn are_coming(&self) {
        self.0.send_modify(|log| log.are_prompt = true);
    }

    /// Returns the failures that no send is waiting to hear.
    pub fn record(&self, statuses: Vec<Status>) -> Vec<Status> {
        let mut late = Vec::new();
        self.0.send_modify(|log| {
            for status in statuses {
                let is_expected = status.key.as_ref().is_some_and(|key| log.expected.contains(key));
                if status.error.is_some() && !is_expected && !log.told.contains(&status.id) {
                    late.push(status.clone());
                }
                log.recent.push_front(status);
                log.are_prompt = true;
                if log.recent.len() > MAX_KEPT
                    && let Some(oldest) = log.recent.pop_back()
                {
                    log.told.remove(&oldest.id);
                }
            }
        });
        late
    }

    pub fn expect<'a>(&'a self, key: &'a str) -> Expectation<'a> {
        self.0.send_modify(|log| log.expected.extend([key.to_owned()]));
        Expectation { statuses: self, key }
    }

    /// The message that an attempt has become, if a status says that it was sent.
    pub async fn arrival(&self, key: &str) -> Option<MessageId> {
        let find = |log: &Log| {
            let newest = log.recent.iter().find(|it| it.key.as_deref() == Some(key))?;
            newest.error.is_none().then(|| newest.id.clone())
        };
        self.wait(|log| find(log).is_some()).await;
        find(&self.0.borrow())
    }

    async fn wait(&self, is_done: impl Fn(&Log) -> bool) {
        drop(timeout(STATUS_TIMEOUT, self.0.subscribe().wait_for(is_done)).await);
    }
}

impl Expectation<'_> {
    pub async fn error_of(self, id: &MessageId) -> Option<Value> {
        let has_come = |log: &Log| log.recent.iter().any(|it| it.id == *id);
        self.statuses.wait(|log| !log.are_prompt || has_come(log)).await;
        let mut error = None;
        self.statuses.0.send_modify(|log| {
            log.expected.remove(self.key);
            log.are_prompt = has_come(log);
            error = log.recent.iter().filter(|it| it.id == *id).find_map(|it| it.error.clone());
            log.told.extend(error.as_ref().map(|_| id.clone()));
        });
        error
    }
}

impl Drop for Expectation<'_> {
    fn drop(&mut self) {
        self.statuses.0.send_if_modified(|log| log.expected.remove(self.key));
    }
}

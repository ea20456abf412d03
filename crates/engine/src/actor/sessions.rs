use std::collections::HashMap;
use std::sync::Arc;

use drover_domain::SessionKey;

use super::{Actor, Mailboxes, Message};
use crate::lifecycle::Lifecycle;
use crate::runs::Runs;
use crate::services::Services;

/// The actors of the sessions that are in use. One is started when its session gets a message.
#[derive(Clone)]
pub struct Sessions {
    services: Arc<Services>,
    lifecycle: Lifecycle,
    runs: Arc<Runs>,
    mailboxes: Mailboxes,
}

impl Sessions {
    pub fn new(services: Arc<Services>, lifecycle: Lifecycle, runs: Arc<Runs>) -> Self {
        Self { services, lifecycle, runs, mailboxes: Arc::new(HashMap::new().into()) }
    }

    pub fn send(&self, key: &SessionKey, message: Message) {
        let Self { services, lifecycle, runs, mailboxes } = self;
        let start = || Actor::spawn(services, lifecycle, runs, mailboxes, key.clone());
        let _ = mailboxes.lock().entry(key.clone()).or_insert_with(start).send(message);
    }

    pub fn has_actor(&self, key: &SessionKey) -> bool {
        self.mailboxes.lock().contains_key(key)
    }

    pub fn wake_all(&self) {
        for mailbox in self.mailboxes.lock().values() {
            let _ = mailbox.send(Message::Recheck);
        }
    }
}

//! How a chat message takes its place when its session is busy.

use std::fmt;
use std::time::Duration;

use drover_config::Config;
use drover_domain::text::is_slash_command;
use drover_domain::{DropPolicy, QueueMode, Session};

use crate::request::{Arrival, TurnRequest};

/// The most runs that wait in one session, whatever their kind and the settings.
pub const MAX_WAITING: usize = 100;
/// The cap for a user who has chosen what gives way, and no cap.
const CAP_WITH_DROP: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueuePolicy {
    pub mode: QueueMode,
    pub debounce: Duration,
    pub cap: usize,
    pub drop: DropPolicy,
}

impl QueuePolicy {
    pub fn of(config: &Config, channel: &str, session: Option<&Session>) -> Self {
        let own = session.map(|session| session.settings.queue).unwrap_or_default();
        let settings = own.or(config.messages.queue.on(channel));
        let usual_cap = if settings.drop.is_some() { CAP_WITH_DROP } else { MAX_WAITING };
        Self {
            mode: settings.mode.unwrap_or_default(),
            debounce: Duration::from_millis(settings.debounce_ms.unwrap_or(500).into()),
            cap: settings.cap.map_or(usual_cap, |cap| cap as usize).min(MAX_WAITING),
            drop: settings.drop.unwrap_or_default(),
        }
    }

    /// `None` unless the request is a chat message.
    pub(crate) fn for_request(
        config: &Config,
        request: &TurnRequest,
        session: Option<&Session>,
    ) -> Option<Self> {
        let Arrival::Chat { channel, mode } = &request.arrival else { return None };
        let policy = Self::of(config, channel, session);
        // Only text can join a turn or another message, and an agent's command is no text.
        let is_text =
            request.attachments.iter().all(|it| it.is_voice) && !is_slash_command(&request.message);
        let mode = match mode.unwrap_or(policy.mode) {
            _ if request.not_before.is_some() => QueueMode::Followup,
            QueueMode::Steer | QueueMode::Collect if !is_text => QueueMode::Followup,
            mode => mode,
        };
        Some(Self { mode, ..policy })
    }
}

impl fmt::Display for QueuePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, debounce, cap, drop } = self;
        let text =
            format!("{mode:?}, debounce {} ms, cap {cap}, drop {drop:?}", debounce.as_millis());
        f.write_str(&text.to_lowercase())
    }
}

//! Why there is no connection, and what its user can do about that.

use std::time::Duration;

use drover_domain::AccountId;
use drover_domain::chat::{Account, ChannelError, Fault};
use whatsapp_rust::types::events::{ConnectFailureReason, Event};

const THROTTLED_PAUSE: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DisconnectCause {
    NotLinked,
    InUse,
    /// For a cause that may pass, in a whole sentence.
    Dropped(String),
    Throttled,
    LoggedOut,
    Replaced,
    Locked,
    Banned {
        hours: i64,
    },
    Outdated,
    Rejected(ConnectFailureReason),
    NotScanned,
    NotPaired(String),
}

impl DisconnectCause {
    pub fn dropped(cause: &str) -> Self {
        Self::Dropped(format!("The connection to WhatsApp dropped: {cause}."))
    }

    pub fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::Disconnected(it) => Self::dropped(&it.reason.to_string()),
            Event::LoggedOut(it) if it.reason == ConnectFailureReason::AccountLocked => {
                Self::Locked
            }
            Event::LoggedOut(_) => Self::LoggedOut,
            Event::StreamReplaced(_) => Self::Replaced,
            Event::TemporaryBan(ban) => {
                Self::Banned { hours: (ban.expire.num_minutes() + 59) / 60 }
            }
            Event::ClientOutdated(_) => Self::Outdated,
            Event::ConnectFailure(it) if it.reason.should_reconnect() => {
                Self::dropped("the service is unavailable")
            }
            Event::ConnectFailure(it) => Self::Rejected(it.reason),
            Event::PairingQrCodesExhausted(_) => Self::NotScanned,
            Event::PairError(it) => Self::NotPaired(it.error.clone()),
            Event::PairPasskeyRequest(_) => {
                Self::NotPaired("the account asks for a passkey, which Drover cannot give".into())
            }
            _ => return None,
        })
    }

    pub fn explain(&self, account: &Account) -> ChannelError {
        let flag = if account.id == AccountId::default() {
            String::new()
        } else {
            format!(" --account {}", account.id)
        };
        let login = format!("`drover channels login {}{flag}`", account.channel);
        Fault::Fatal.because(match self {
            Self::InUse => {
                return Fault::PASSING.because(
                    "The WhatsApp login is in use by another Drover command, such as a login or logout.",
                );
            }
            Self::Dropped(sentence) => return Fault::PASSING.because(sentence),
            Self::Throttled => {
                return Fault::Later(THROTTLED_PAUSE)
                    .because("WhatsApp says that this account is doing too much, and must wait.");
            }
            Self::NotLinked => format!("No WhatsApp account is linked. Run {login}."),
            Self::LoggedOut => format!("WhatsApp has logged this device out. Run {login}."),
            Self::Replaced => format!(
                "Another program has connected with this WhatsApp login, perhaps from a copy of the state folder. \
                 Stop it, then run {login}."
            ),
            Self::Locked => format!(
                "WhatsApp has locked or banned this account. Open WhatsApp on the phone to see why; \
                 once it works there, run {login}, after a logout if it is still refused."
            ),
            Self::Banned { hours } => {
                format!("WhatsApp has banned this account for {hours} h. After that, run {login}.")
            }
            Self::Outdated => "WhatsApp no longer accepts this client. Update Drover.".to_owned(),
            Self::Rejected(reason) => format!(
                "WhatsApp refused the connection ({}). Update Drover, or try again with {login}.",
                reason.code()
            ),
            Self::NotScanned => format!("The code was not scanned in time. Run {login} again."),
            Self::NotPaired(cause) => {
                format!("The device was not linked: {cause}. To try again, run {login}.")
            }
        })
    }
}

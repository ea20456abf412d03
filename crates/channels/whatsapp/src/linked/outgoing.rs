//! Sending one message, up to the server's word on it.

use std::error::Error;
use std::time::Duration;

use drover_domain::MessageId;
use drover_domain::chat::{Address, Attempt, ChannelError, Fault};
use drover_web::root_cause;
use tokio::time::timeout;
use uuid::Uuid;
use whatsapp_rust::prelude::wa;
use whatsapp_rust::{Client, ErrorChainExt, Jid, NodeFilter, SendError, SendOptions, Server};

use super::connection::Connection;

const DEADLINE: Duration = Duration::from_mins(1);
/// When WhatsApp asks for a pause, and does not say how long.
const USUAL_PAUSE: Duration = Duration::from_secs(10);
/// An id of WhatsApp Web's has this and 18 hex digits. The last six of ours follow from the rest.
const ID_PREFIX: &str = "3EB0";
const ID_STEM_CHARS: usize = 16;

/// The same for each try at a message.
pub fn id_for(attempt: &Attempt) -> String {
    sealed(&format!("{ID_PREFIX}{:012X}", digest(&attempt.key) >> 80))
}

/// Whether a Drover made this id, be it another one on the same account.
pub fn is_ours(id: &str) -> bool {
    id.get(..ID_STEM_CHARS).is_some_and(|stem| sealed(stem) == id)
}

fn sealed(stem: &str) -> String {
    format!("{stem}{:06X}", digest(stem) >> 104)
}

fn digest(text: &str) -> u128 {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).as_u128()
}

pub fn recipient(to: &Address) -> Result<Jid, ChannelError> {
    let id = to.person().unwrap_or(to.chat.as_str());
    let jid = id.strip_prefix('+').map(Jid::pn).or_else(|| id.parse().ok());
    jid.filter(|it| matches!(it.server, Server::Pn | Server::Lid | Server::Group)).ok_or_else(
        || {
            Fault::Refused.because(format!(
            "A linked device cannot write to {id}. Name a number such as +15555550123, or a group."
        ))
        },
    )
}

pub async fn send(
    connection: &Connection,
    to: Jid,
    message: wa::Message,
    attempt: &Attempt,
) -> Result<MessageId, ChannelError> {
    let client = connection.client();
    let id = id_for(attempt);
    check_exists(client, &to).await?;
    // Reading a message can make a new key, which the library saves only later. If a crash took one that a
    // reply has used, both sides would have to ask for their next messages again.
    client.flush_pending_signal_state().await.map_err(|error| not_sent(&error, &to))?;
    // The library returns once it has written to the socket, which proves nothing.
    let answer = client.wait_for_node(NodeFilter::tag("ack").attr("id", &id));
    let options = SendOptions::default().with_message_id(&id);
    let unknown = |why| Fault::Unknown.because(format!("WhatsApp did not confirm it: {why}."));
    let exchange = async {
        match client.send_message_with_options(to.clone(), message, options).await {
            Err(SendError::Client(error)) => return Err(unknown(root_cause(&error))),
            Err(error) => return Err(not_sent(&error, &to)),
            Ok(_) => {}
        }
        tokio::select! {
            biased;
            Ok(answer) = answer => match answer.get_attr("error") {
                Some(code) => Err(rejected(code.as_str().parse().unwrap_or(0), None, &to)),
                None => id.parse().map_err(|_| unknown("its id is unusable".into())),
            },
            _ = connection.ended() => Err(unknown("the connection dropped".into())),
        }
    };
    timeout(DEADLINE, exchange).await.map_err(|_| unknown("no answer came in time".into()))?
}

/// To a number with no devices the library sends only our own phone's copy, and calls that a success.
async fn check_exists(client: &Client, to: &Jid) -> Result<(), ChannelError> {
    if to.server == Server::Group {
        return Ok(());
    }
    match client.signal().get_user_devices(std::slice::from_ref(to)).await {
        Ok(devices) if devices.is_empty() => Err(Fault::Refused.because(format!(
            "{} is not on WhatsApp. Check the number, with its country code.",
            super::incoming::id_of(to).unwrap_or_default()
        ))),
        devices => devices.map(drop).map_err(|error| not_sent(&error, to)),
    }
}

/// For a failure before the message itself was written.
fn not_sent(error: &(impl Error + 'static), to: &Jid) -> ChannelError {
    match error.server_rejection() {
        Some(it) => rejected(it.code, it.backoff, to),
        None => Fault::PASSING.because(format!("It was not sent: {}.", root_cause(error))),
    }
}

fn rejected(code: u16, seconds: Option<u32>, to: &Jid) -> ChannelError {
    let pause = seconds.map(|it| Duration::from_secs(it.into()));
    let (fault, why) = match code {
        429 => (Fault::Later(pause.unwrap_or(USUAL_PAUSE)), "it asks for a pause"),
        500.. => (Fault::Later(pause.unwrap_or_default()), "the service is unavailable"),
        404 if to.server == Server::Group => (Fault::Gone, "there is no such group"),
        401 | 403 if to.server == Server::Group => {
            (Fault::Refused, "this account is not in the group, or may not write there")
        }
        463 => (Fault::Refused, "this account may not start a chat now, so they must write first"),
        _ => (Fault::Refused, "it gave no reason"),
    };
    fault.because(format!("WhatsApp did not take the message ({code}): {why}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_looks_like_any_other_and_is_known_again() {
        let attempt = Attempt::new();
        let id = id_for(&attempt);
        assert!(id.len() == 22 && id.chars().all(|c| c.is_ascii_hexdigit()), "{id}");
        assert!(is_ours(&id) && id == id_for(&attempt) && id != id_for(&Attempt::new()));
        for theirs in ["3EB0C127D7BACC83D6A1F2", "3A5F", "", "3EB0C127D7BACC8é"] {
            assert!(!is_ours(theirs), "{theirs}");
        }
    }
}

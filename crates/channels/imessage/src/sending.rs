//! Sending, and finding out what became of a send.

use std::time::Duration;

use drover_config::Service;
use drover_domain::MessageId;
use drover_domain::chat::{Address, Attempt, ChannelError, Fault, Trace};
use drover_rpc::ErrorObject;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::IMessage;
use crate::cursor::CLOCK_SLACK;
use crate::echo::{Digest, Note};
use crate::imsg::{
    BUSY, CallError, INVALID_PARAMS, Imsg, MAX_LISTED, NO_DATABASE, READ_DEADLINE, UNKNOWN_METHOD,
};
use crate::target::Target;

/// imsg gives Messages minutes, and then looks for the row.
const SEND_DEADLINE: Duration = Duration::from_mins(3);
const BUSY_PAUSE: Duration = Duration::from_secs(1);
/// Apple's error numbers, which imsg passes on in its words.
const NOT_PERMITTED: &str = "-1743";
const NO_SUCH_CHAT: &str = "-1728";
const NOT_ANSWERING: [&str; 3] = ["-600", "-609", "-1712"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub service: Option<String>,
    send_state: String,
}

impl IMessage {
    pub(crate) async fn transmit(
        &self,
        to: &Address,
        text: &str,
        file: Option<&str>,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        let settings = &self.mac.settings;
        let mut params = json!({
            "text": Some(text).filter(|it| !it.is_empty()),
            "file": file,
            "transport": settings.transport,
        });
        for (key, value) in self.recipient(target(to)?).await? {
            params.as_object_mut().map(|it| it.insert(key.to_owned(), value));
        }
        // A text and a file get a row each.
        let mut notes = Vec::new();
        for text in [Some(text).filter(|it| !it.is_empty()), file.map(|_| "")].into_iter().flatten()
        {
            notes.push(self.pending_sends.note(text).await.map_err(|error| {
                Fault::PASSING
                    .because(format!("The send cannot be noted in the state folder: {error}."))
            })?);
        }
        let error = match self.pool.call(&self.mac, "send", params, SEND_DEADLINE).await {
            Ok(Ok(sent)) => {
                // It is missing when imsg did not see the row in time.
                let guid = sent.get("guid").and_then(Value::as_str).filter(|it| !it.is_empty());
                let id = guid.unwrap_or(&attempt.key).parse::<MessageId>();
                return id.map_err(|error| Fault::Unknown.because(error.to_string()));
            }
            Ok(Err(CallError::Refused(error))) => judge(error),
            Ok(Err(CallError::Lost(error))) => Fault::Unknown.because(error.message),
            Err(error) => error,
        };
        if error.fault != Fault::Unknown {
            notes.into_iter().for_each(Note::discard);
        }
        Err(error)
    }

    /// imsg is never left to choose the service: it would fall back to SMS, which is not encrypted.
    async fn recipient(&self, target: Target) -> Result<Vec<(&'static str, Value)>, ChannelError> {
        let settings = &self.mac.settings;
        let direct = |handle: String, service: &str| {
            vec![
                ("to", handle.into()),
                ("service", service.into()),
                ("region", json!(settings.region)),
            ]
        };
        Ok(match target {
            Target::Handle(handle) if settings.service != Service::Sms || handle.contains('@') => {
                direct(handle, "imessage")
            }
            Target::Handle(handle) | Target::Sms(handle) => direct(handle, "sms"),
            Target::Id(id) => vec![("chat_id", id.into())],
            Target::Guid(guid) => vec![("chat_guid", guid.into())],
            // Messages itself finds a chat only by its guid.
            Target::Identifier(_) => {
                let chats = Imsg::start(&self.mac)?.chats_until(|chat| chat.is(&target)).await?;
                let chat = chats.into_iter().find(|chat| chat.is(&target)).ok_or_else(|| {
                    Fault::Refused
                        .because(format!("There is no {target}. `imsg chats` lists them."))
                })?;
                vec![("chat_guid", chat.guid.into())]
            }
        })
    }

    /// A send that is not in the chat may still be on its way there, so its repeat gets a mark.
    pub(crate) async fn look_for(
        &self,
        to: &Address,
        text: &str,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        let target = target(to)?;
        let digest = Digest::of(text);
        let mut imsg = Imsg::start(&self.mac)?;
        let since = attempt.first_at - CLOCK_SLACK;
        let chats = imsg.chats_until(|chat| chat.last_message_at < since).await?;
        for chat in chats.iter().filter(|chat| chat.is(&target)) {
            for row in imsg.history(chat.id, (Some(since), None), MAX_LISTED).await? {
                // The same words from before the attempt may be another message.
                if row.is_from_me
                    && row.created_at.as_millisecond() >= attempt.first_at.as_millisecond()
                    && row.created_at <= Timestamp::now() + CLOCK_SLACK
                    && Digest::of(&row.text()) == digest
                    && self.status_of(&row.guid).await?.send_state != "failed"
                    && let Ok(id) = row.guid.parse()
                {
                    return Ok(Trace::Arrived(id));
                }
            }
        }
        Ok(Trace::Unknowable)
    }

    /// It is empty if this imsg cannot tell.
    pub(crate) async fn status_of(&self, guid: &str) -> Result<Status, ChannelError> {
        let params = json!({ "guid": guid });
        match self.pool.call(&self.mac, "message.send_status", params, READ_DEADLINE).await? {
            // Any other refusal may pass, and must not make an SMS count as an iMessage.
            Err(CallError::Refused(error))
                if [UNKNOWN_METHOD, INVALID_PARAMS].contains(&error.code) =>
            {
                Ok(Status::default())
            }
            status => Ok(Status::deserialize(status?).unwrap_or_default()),
        }
    }
}

fn target(to: &Address) -> Result<Target, ChannelError> {
    if to.thread.is_some() {
        return Err(Fault::Refused.because("iMessage has no threads. Name the chat alone."));
    }
    Target::read(to.person().unwrap_or(to.chat.as_str()))
        .ok_or_else(|| Fault::Refused.because(format!("{} cannot be written to.", to.chat)))
}

/// Whatever imsg does not rule out may have happened. 0.9.0 gives no disposition at all.
fn judge(error: ErrorObject) -> ChannelError {
    let field = |name| error.data.get(name).and_then(Value::as_str);
    let said = field("detail").map_or_else(|| error.to_string(), str::to_owned);
    let said = said.trim_end_matches('.');
    let disposition = field("disposition");
    let words = || said.split(|c: char| c != '-' && !c.is_ascii_digit());
    let has = |number: &str| words().any(|word| word == number);
    let may_have_started = disposition.is_some_and(|it| it != "not_started");
    let (fault, advice) = match error.code {
        NO_DATABASE => return CallError::Refused(error).into(),
        BUSY => (Fault::Later(BUSY_PAUSE), ""),
        UNKNOWN_METHOD | INVALID_PARAMS => (Fault::Refused, ""),
        _ if may_have_started => (Fault::Unknown, ""),
        _ if has(NOT_PERMITTED) => (
            Fault::Refused,
            " On the Mac, let what starts imsg control Messages, under Privacy & Security, Automation.",
        ),
        _ if has(NO_SUCH_CHAT) => {
            (Fault::Refused, " Messages does not know that chat, or that person has no iMessage.")
        }
        _ if disposition.is_none() => (Fault::Unknown, ""),
        _ if NOT_ANSWERING.into_iter().any(has) => (Fault::PASSING, ""),
        _ => (Fault::Refused, ""),
    };
    fault.because(format!("imsg said: {said}.{advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_send_that_cannot_have_started_is_known_to_have_failed() {
        let typed = |disposition, number| json!({ "disposition": disposition, "detail": format!("AppleScript error {number}.") });
        for (code, data, fault) in [
            (-32602, json!("unknown chat_id 9"), Fault::Refused),
            (-32000, json!("too many requests"), Fault::Later(BUSY_PAUSE)),
            (-32002, json!({ "retryable": true }), Fault::PASSING),
            (-32603, json!("Not authorized to send Apple events. (-1743)"), Fault::Refused),
            (-32603, json!("AppleEvent timed out. (-1712)"), Fault::Unknown),
            (-32603, typed("not_started", -600), Fault::PASSING),
            (-32603, typed("not_started", -6000), Fault::Refused),
            (-32001, typed("may_have_completed", -1728), Fault::Unknown),
            (-32004, typed("still_in_flight", 0), Fault::Unknown),
        ] {
            let error = ErrorObject { code, message: "Failed".to_owned(), data };
            assert_eq!(judge(error.clone()).fault, fault, "{error}");
        }
    }
}

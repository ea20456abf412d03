//! Web Push: a message goes to a browser through its vendor's service, which cannot read it.
//!
//! This stands on `ring`, which TLS needs anyway. Each crate for Web Push would add a second set of ciphers.

mod encryption;
mod identity;
mod subscription;

use std::time::Duration;

use drover_web::{Forbidden, PublicClient, root_cause};
use jiff::Timestamp;

pub use identity::Identity;
pub use subscription::{InvalidSubscription, Subscription};

const DEADLINE: Duration = Duration::from_secs(15);
/// How long a service keeps a message for a phone that is off.
const LIFETIME: Duration = Duration::from_hours(24);

/// It has no `Topic`, since Google's service keeps only four of those for a phone that is off.
pub struct Message<'a> {
    /// At most 3,993 bytes.
    pub content: &'a [u8],
    /// Whether it may wake a phone that saves its battery.
    pub is_urgent: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the subscription has ended: {0}")]
    Ended(String),
    #[error("the message was refused: {0}")]
    Refused(String),
    #[error("{cause}")]
    Passing { cause: String, retry_after: Duration },
}

/// `contact` is an `https:` or `mailto:` address by which the service may know the sender.
pub async fn send(
    identity: &Identity,
    contact: &str,
    to: &Subscription,
    message: &Message<'_>,
) -> Result<(), SendError> {
    let passing = |cause| SendError::Passing { cause, retry_after: Duration::ZERO };
    let bad_key = |_| SendError::Ended("its key is not valid".to_owned());
    let forbidden = |why: &Forbidden| SendError::Ended(why.to_string());
    let authorization = identity.authorization(to.endpoint(), contact, Timestamp::now());
    let request = (PublicClient::shared().map_err(|it| passing(it.to_owned()))?)
        .post(to.endpoint().clone())
        .map_err(|it| forbidden(&it))?
        .timeout(DEADLINE)
        .header("authorization", authorization.map_err(bad_key)?)
        .header("content-encoding", "aes128gcm")
        .header("content-type", "application/octet-stream")
        .header("ttl", LIFETIME.as_secs())
        .header("urgency", if message.is_urgent { "high" } else { "normal" })
        .body(encryption::encrypt(to, message.content).map_err(bad_key)?);
    // A name may lead to a private address for a time, as behind a hotel's login page.
    let response = request.send().await.map_err(|it| passing(root_cause(&it.without_url())))?;
    let cause = format!("the push service answered {}", response.status());
    match response.status().as_u16() {
        200..300 => Ok(()),
        404 | 410 => Err(SendError::Ended(cause)),
        400 | 413 => Err(SendError::Refused(cause)),
        // A signature is also refused for a wrong clock, or until the browser has subscribed to a new key.
        _ => {
            let asked = response.headers().get("retry-after");
            let seconds = asked.and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(0);
            Err(SendError::Passing {
                cause,
                retry_after: LIFETIME.min(Duration::from_secs(seconds)),
            })
        }
    }
}

//! Checks the secret of a client that connects.

use drover_protocol::{ErrorCode, ErrorShape};
use drover_web::Slot;

use super::{Grant, Keyring, Peer};
use crate::state::State;

/// What a client shows.
pub enum Proof {
    Nothing,
    Token(String),
    /// The token behind a ticket, which nobody can have guessed.
    Redeemed(String),
    /// Both halves of a device's login.
    Device(String),
}

impl Proof {
    fn secret(&self) -> &str {
        match self {
            Self::Nothing => "",
            Self::Token(secret) | Self::Redeemed(secret) | Self::Device(secret) => secret,
        }
    }
}

/// Runs `admit` with the proof's grant, so that no rotation can come between the two.
pub async fn authenticate<T>(
    state: &State,
    proof: &Proof,
    (peer, slot): (Peer, &Slot),
    admit: impl Fn(Grant) -> T,
) -> Result<T, ErrorShape> {
    let from = peer.address;
    let check = |guessable_too| {
        state.with_keyring(|keyring| keyring.find(proof.secret(), guessable_too, peer).map(&admit))
    };
    if let Some(admitted) = check(matches!(proof, Proof::Redeemed(_))) {
        return Ok(admitted);
    }
    let refuse = |error| {
        state.metrics.auth_failures.inc();
        Err(error)
    };
    if matches!(proof, Proof::Nothing) {
        return refuse(wrong_token("AUTH_TOKEN_MISSING", "missing"));
    } else if matches!(proof, Proof::Device(_)) {
        let problem = "this device has been logged out. `drover dashboard` gives a new link.";
        return refuse(refusal("DEVICE_LOGGED_OUT", problem));
    }
    let Err(wait) = state.throttle.count(from) else {
        if let Some(admitted) = check(true) {
            state.throttle.forgive(from);
            return Ok(admitted);
        }
        tracing::warn!(%from, "refused a client without a valid token");
        return refuse(wrong_token("AUTH_TOKEN_MISMATCH", "mismatch"));
    };
    if state.with_keyring(Keyring::has_guessable) && !state.throttle.pause(from, slot).await {
        let problem = "too many failed attempts, so this token was not checked. Try again later. A \
                       gateway.auth token of 20 or more varied characters never has to wait.";
        return refuse(refusal("AUTH_RATE_LIMITED", problem).retry_after(wait));
    }
    let mismatch = || wrong_token("AUTH_RATE_LIMITED", "mismatch, after too many failed attempts");
    check(true).map_or_else(|| refuse(mismatch().retry_after(wait)), Ok)
}

fn wrong_token(code: &str, fault: &str) -> ErrorShape {
    let advice = "`drover gateway token` shows it; give it in DROVER_GATEWAY_TOKEN.";
    refusal(code, &format!("gateway token {fault}. {advice}"))
}

fn refusal(code: &str, problem: &str) -> ErrorShape {
    ErrorCode::InvalidRequest.because(format!("unauthorized: {problem}")).with("code", code)
}

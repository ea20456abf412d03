//! `POST /login` and `POST /logout`, by which a browser becomes a device and stops being one.
//!
//! No other site can forge them: each needs a trusted `Origin`, and a secret in its body.

use std::sync::Arc;

use axum::extract::{self, DefaultBodyLimit};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use drover_domain::{DeviceName, Failure};
use drover_web::{Slot, Transport};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::access::{
    Grant, Login, Peer, Proof, TICKET_PREFIX, authenticate, header_text, names_this_machine,
};
use crate::http::{EXPOSED, Refusal, screen};
use crate::state::State;

const MAX_BODY_BYTES: usize = 8 << 10;
/// The most that browsers allow.
const COOKIE_SECONDS: u32 = 400 * 24 * 3600;
const SPENT: &str = "That link has been used, or is more than 5 minutes old. \
    `drover dashboard` prints a new one, and with --phone one for another device.";

#[derive(Deserialize)]
struct Form {
    /// A ticket or a token. Without one, the answer only says whether this origin may log in.
    secret: Option<String>,
    /// The key of the login that the browser has had until now.
    key: Option<String>,
    kind: Option<DeviceName>,
}

#[derive(Serialize)]
struct Answer {
    key: Option<String>,
}

pub fn routes() -> Router<Arc<State>> {
    (Router::new().route("/login", post(log_in)).route("/logout", post(log_out)))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn log_in(
    extract::State(state): extract::State<Arc<State>>,
    Extension(transport): Extension<Transport>,
    Extension(slot): Extension<Slot>,
    headers: HeaderMap,
    Json(Form { secret, key, kind }): Json<Form>,
) -> Result<Response, Refusal> {
    let peer = screen_browser(&state, transport, &headers)?;
    let Some(secret) = secret else { return Ok(Json(Answer { key: None }).into_response()) };
    let grant = redeem(&state, secret.trim(), (peer, &slot)).await?;
    let earlier = device_of(&state, &headers, key.clone());
    if earlier.as_ref().is_some_and(|it| it.has_token_of(&grant)) {
        return Ok(Json(Answer { key }).into_response());
    }
    let Login { cookie, key } = state.devices.add(kind.as_ref(), &grant)?;
    revoke(&state, earlier)?;
    let cookie = set_cookie(&headers, &cookie, COOKIE_SECONDS);
    Ok((cookie, Json(Answer { key: Some(key) })).into_response())
}

async fn log_out(
    extract::State(state): extract::State<Arc<State>>,
    Extension(transport): Extension<Transport>,
    headers: HeaderMap,
    Json(Form { key, .. }): Json<Form>,
) -> Result<Response, Refusal> {
    screen_browser(&state, transport, &headers)?;
    revoke(&state, device_of(&state, &headers, key))?;
    Ok((set_cookie(&headers, "", 0), Json(Answer { key: None })).into_response())
}

fn screen_browser(
    state: &State,
    transport: Transport,
    headers: &HeaderMap,
) -> Result<Peer, Refusal> {
    let peer = screen(state, transport, headers)?;
    let page = Url::parse(header_text(headers, "origin")).map_err(|_| {
        Refusal::forbidden("Only the page logs in here. Other clients use a token.")
    })?;
    let is_private = page.scheme() == "https" || names_this_machine(&page);
    // With an address of this machine's in place of `localhost`, nothing leaves it either.
    let stays_here = transport.is_from_here
        && !transport.peer.is_loopback()
        && page.port_or_known_default() == Some(state.reach.port());
    if is_private || stays_here || state.engine.snapshot().config.gateway.allow_plaintext {
        Ok(peer)
    } else {
        Err(Refusal::forbidden(EXPOSED))
    }
}

async fn redeem(state: &State, secret: &str, from: (Peer, &Slot)) -> Result<Grant, Refusal> {
    let unauthorized = |text: &str| Refusal(StatusCode::UNAUTHORIZED, text.to_owned());
    let linked = state.links.lock().redeem(secret);
    if let Some(grant) = linked.filter(|it| state.with_keyring(|keyring| keyring.holds(it))) {
        return Ok(grant);
    }
    let redeemed = state.tickets.lock().redeem(secret);
    let proof = redeemed.map_or_else(|| Proof::Token(secret.to_owned()), Proof::Redeemed);
    authenticate(state, &proof, from, |grant| grant).await.map_err(|error| {
        unauthorized(match secret {
            _ if secret.starts_with(TICKET_PREFIX) => SPENT,
            _ if error.retryable => {
                "There were too many wrong tries. Wait a minute, or use a link."
            }
            _ => "That is neither a link of this gateway nor one of its tokens.",
        })
    })
}

fn device_of(state: &State, headers: &HeaderMap, key: Option<String>) -> Option<Grant> {
    let login = Login { cookie: cookie(headers)?, key: key? };
    state.with_keyring(|keyring| keyring.of_login(&login))
}

fn revoke(state: &State, grant: Option<Grant>) -> Result<(), Failure> {
    if let Some(name) = grant.and_then(|it| it.device) {
        state.devices.remove(&name)?;
        state.refresh();
    }
    Ok(())
}

/// The half of a login that a request's cookie holds.
pub fn cookie(headers: &HeaderMap) -> Option<String> {
    let start = format!("{}=", cookie_name(headers));
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|it| it.to_str().ok());
    lines.flat_map(|it| it.split(';')).find_map(|it| Some(it.trim().strip_prefix(&start)?.into()))
}

/// Each origin has its own, since gateways on several ports of a host share their cookies.
fn cookie_name(headers: &HeaderMap) -> String {
    let origin = header_text(headers, "origin");
    let prefix = if origin.starts_with("https:") { "__Host-" } else { "" };
    format!("{prefix}drover-{:.8x}", Sha256::digest(origin))
}

fn set_cookie(headers: &HeaderMap, value: &str, seconds: u32) -> [(header::HeaderName, String); 2] {
    let name = cookie_name(headers);
    let secure = if name.starts_with("__Host-") { "; Secure" } else { "" };
    let rules = format!("Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}");
    [
        (header::SET_COOKIE, format!("{name}={value}; {rules}")),
        (header::CACHE_CONTROL, "no-store".into()),
    ]
}

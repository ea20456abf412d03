//! `POST /hooks/agent`, by which another program gives an agent work. Its token opens nothing else.

use std::time::Duration;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use drover_config::{SecretRef, Webhooks};
use drover_domain::text::excerpt;
use drover_domain::{JobRunState, RunId};
use drover_jobs::{Call, Refusal};
use drover_web::{Slot, Transport};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::access::{header_text, is_guessable};
use crate::http::screen;
use crate::state::State;

const MAX_BODY_BYTES: usize = 256 << 10;
const BODY_DEADLINE: Duration = Duration::from_secs(30);
const RETRY_SECONDS: &str = "60";

struct Error(StatusCode, String);

fn error(status: StatusCode, text: impl Into<String>) -> Error {
    Error(status, text.into())
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let may_pass =
            matches!(self.0, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        let retry = may_pass.then_some([(header::RETRY_AFTER, RETRY_SECONDS)]);
        (self.0, retry, Json(json!({ "ok": false, "error": self.1 }))).into_response()
    }
}

/// Whether the config has the webhook at this request's path.
pub fn is_for(state: &State, request: &Request) -> bool {
    let path = request.uri().path();
    path.ends_with("/agent") && {
        state.refresh();
        state.engine.snapshot().config.hooks.address().is_some_and(|it| it == path)
    }
}

pub async fn serve(state: &State, transport: Transport, slot: &Slot, request: Request) -> Response {
    take(state, transport, slot, request).await.map(Json).into_response()
}

async fn take(
    state: &State,
    transport: Transport,
    slot: &Slot,
    request: Request,
) -> Result<Value, Error> {
    let (parts, body) = request.into_parts();
    if parts.method != Method::POST {
        return Err(error(StatusCode::METHOD_NOT_ALLOWED, "Use POST."));
    }
    authenticate(state, transport, &parts.headers)?;
    slot.release();
    let too_large = || {
        error(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The body can have {} KiB.", MAX_BODY_BYTES >> 10),
        )
    };
    if header_text(&parts.headers, "content-length")
        .parse()
        .is_ok_and(|it: u64| it > MAX_BODY_BYTES as u64)
    {
        return Err(too_large());
    }
    let bytes = tokio::time::timeout(BODY_DEADLINE, to_bytes(body, MAX_BODY_BYTES)).await;
    let bytes =
        bytes.map_err(|_| error(StatusCode::REQUEST_TIMEOUT, "The body came too slowly."))?;
    let mut call = parse(&bytes.map_err(|_| too_large())?)?;
    let keys =
        ["idempotency-key", "x-openclaw-idempotency-key"].map(|it| header_text(&parts.headers, it));
    call.idempotency_key =
        keys.into_iter().find(|it| !it.is_empty()).map(str::to_owned).or(call.idempotency_key);
    let waits = call.wait_for_completion;
    let run_id =
        state.services().runner.jobs().take_call(call).await.map_err(|refusal| match refusal {
            Refusal::Invalid(why) => error(StatusCode::BAD_REQUEST, why),
            Refusal::Flood => error(
                StatusCode::TOO_MANY_REQUESTS,
                "Too many calls are open, or have just come. Try again in a minute.",
            ),
            Refusal::Unavailable(failure) => {
                tracing::error!("a webhook's call was not stored: {failure}");
                error(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "The call could not be stored. Send it again.",
                )
            }
        })?;
    if waits { completion(state, run_id).await } else { Ok(json!({ "ok": true, "runId": run_id })) }
}

fn parse(body: &[u8]) -> Result<Call, Error> {
    let invalid = |why: String| {
        error(StatusCode::BAD_REQUEST, format!("The body is no JSON call: {}", excerpt(&why, 300)))
    };
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let value: Value =
        drover_domain::json::from_slice(body).map_err(|it| invalid(it.to_string()))?;
    serde_path_to_error::deserialize(value).map_err(|it| invalid(it.to_string()))
}

fn authenticate(state: &State, transport: Transport, headers: &HeaderMap) -> Result<(), Error> {
    let peer = screen(state, transport, headers).map_err(|it| Error(it.0, it.1))?;
    let config = &state.engine.snapshot().config;
    let token = config.hooks.token.as_ref().map(|it| it.0.trim()).unwrap_or_default();
    let is_shared = state.with_keyring(|keyring| keyring.has_secret(token));
    if token.chars().count() < Webhooks::MIN_TOKEN_CHARS || token == SecretRef::MARKER || is_shared
    {
        let text = format!(
            "The webhook is off until hooks.token is set to {} characters or more that are no token of the gateway.",
            Webhooks::MIN_TOKEN_CHARS
        );
        return Err(error(StatusCode::NOT_FOUND, text));
    }
    let bearer = header_text(headers, "authorization")
        .split_once(' ')
        .filter(|it| it.0.eq_ignore_ascii_case("bearer"));
    let given = bearer.map_or_else(|| header_text(headers, "x-openclaw-token"), |it| it.1).trim();
    let is_right = bool::from(Sha256::digest(given).ct_eq(&Sha256::digest(token)));
    // Behind a proxy all callers have one address, so a stranger's guesses must not lock a good token out.
    if is_right && !is_guessable(token) {
        return Ok(());
    } else if state.webhook_throttle.count(peer.address).is_err() {
        return Err(error(
            StatusCode::TOO_MANY_REQUESTS,
            "There were too many wrong tokens. Wait a minute.",
        ));
    } else if !is_right {
        return Err(error(
            StatusCode::UNAUTHORIZED,
            "Send hooks.token as `Authorization: Bearer <token>`.",
        ));
    }
    state.webhook_throttle.forgive(peer.address);
    Ok(())
}

/// It tells nothing of what the agent has said, since the token is for giving work and not for reading it.
async fn completion(state: &State, run_id: RunId) -> Result<Value, Error> {
    let ended =
        state.closing.run_until_cancelled(state.services().runner.jobs().await_end(&run_id)).await;
    let lost = || {
        error(
            StatusCode::SERVICE_UNAVAILABLE,
            "The run goes on. Send the same idempotency key to wait again.",
        )
    };
    let status = if ended.and_then(Result::ok).ok_or_else(lost)?.state == JobRunState::Ok {
        "ok"
    } else {
        "error"
    };
    Ok(json!({ "ok": true, "runId": run_id, "completion": { "status": status } }))
}

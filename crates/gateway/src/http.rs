//! The HTTP routes: the probes, the page, the webhook, and the upgrade to a WebSocket.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{self, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use drover_domain::Failure;
use drover_domain::text::excerpt;
use drover_web::{Slot, Transport};
use serde::Serialize;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::access::{Peer, header_text, is_trusted_origin};
use crate::handshake::Newcomer;
use crate::readiness::Readiness;
use crate::socket::Socket;
use crate::state::State;
use crate::{connection, login, webhook};

type Shared = extract::State<Arc<State>>;

pub const EXPOSED: &str = "This connection is not encrypted, so the gateway takes no login on it. \
    On the gateway's machine, `drover dashboard --phone` says how to set up HTTPS. For a network that is \
    private already, set gateway.allowPlaintext to true.";

/// An answer that is a sentence or two for a person.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn forbidden(text: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, text.into())
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, failure.message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, [("x-content-type-options", "nosniff")], self.1 + "\n").into_response()
    }
}

/// The body of `/healthz`.
#[derive(Clone, Serialize)]
struct Liveness {
    ok: bool,
    status: &'static str,
}

/// The body of `/readyz`.
#[derive(Serialize)]
struct ReadinessReport {
    ready: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failing: Vec<&'static str>,
}

pub fn router(state: Arc<State>, readiness: Arc<Readiness>) -> Router {
    Router::new()
        .route("/healthz", get(Json(Liveness { ok: true, status: "live" })))
        .route("/readyz", get(ready).layer(Extension(readiness)))
        .route("/metrics", get(metrics))
        .merge(login::routes())
        .fallback(page_or_socket)
        .with_state(state)
}

async fn ready(
    state: Shared,
    Extension(readiness): Extension<Arc<Readiness>>,
) -> impl IntoResponse {
    let failing = readiness.failing(&state).await;
    let ready = failing.is_empty();
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(ReadinessReport { ready, failing }))
}

async fn metrics(
    state: Shared,
    Extension(transport): Extension<Transport>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let is_proxied = Peer::of(transport, &headers, false).address != transport.peer;
    if is_proxied && state.engine.snapshot().config.gateway.is_behind_proxy() {
        return Err(Refusal::forbidden("The metrics are served only on the gateway's own port."));
    }
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([("content-type", kind)], state.metrics.render(&state)))
}

/// Refuses a request on which no secret may be sent: one that others can read, or one from a foreign page.
pub fn screen(state: &State, transport: Transport, headers: &HeaderMap) -> Result<Peer, Refusal> {
    state.refresh();
    let settings = &state.engine.snapshot().config.gateway;
    let peer = Peer::of(transport, headers, settings.is_behind_proxy());
    if peer.is_exposed && !settings.allow_plaintext {
        return Err(Refusal::forbidden(EXPOSED));
    } else if !headers.contains_key("origin") {
        return Ok(peer);
    }
    let (origin, host) = (header_text(headers, "origin"), header_text(headers, "host"));
    let certificate = state.reach.certificate().filter(|_| transport.is_encrypted);
    let proxied = state.reach.proxied_origins();
    let listed = proxied.iter().chain(&settings.control_ui.allowed_origins);
    if is_trusted_origin(origin, host, certificate.as_ref(), listed) {
        return Ok(peer);
    }
    Err(Refusal::forbidden(format!(
        "The gateway does not know the origin {} as its own. If a proxy offers it there by HTTPS, \
         set gateway.publicOrigin to that. Another page needs gateway.controlUi.allowedOrigins.",
        excerpt(origin, 200)
    )))
}

async fn page_or_socket(
    extract::State(state): Shared,
    Extension(transport): Extension<Transport>,
    Extension(slot): Extension<Slot>,
    request: Request,
) -> Result<Response, Refusal> {
    if webhook::is_for(&state, &request) {
        return Ok(Box::pin(webhook::serve(&state, transport, &slot, request)).await);
    }
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        return page(&state, transport, &request);
    };
    let peer = screen(&state, transport, request.headers())?;
    let cookie = login::cookie(request.headers());
    state.connections.clone().spawn(async move {
        let converse = async {
            if let Ok(stream) = hyper::upgrade::on(request).await {
                let newcomer = Newcomer { peer, slot: &slot, cookie };
                connection::serve(state, Socket::new(stream).await, newcomer).await;
            }
        };
        slot.unless_evicted(Box::pin(converse)).await;
    });
    Ok(response)
}

/// The page is not served where it could not log in, since it would first have sent its secret.
fn page(state: &State, transport: Transport, request: &Request) -> Result<Response, Refusal> {
    let headers = request.headers();
    let allows_plaintext = state.engine.snapshot().config.gateway.allow_plaintext;
    if Peer::of(transport, headers, false).is_exposed && !allows_plaintext {
        if transport.is_from_here || state.reach.certificate().is_none() {
            return Err(Refusal::forbidden(EXPOSED));
        }
        let secure = format!("https://{}/", header_text(headers, "host"));
        return Ok(Redirect::temporary(&secure).into_response());
    }
    let missing = "This is a Drover gateway. Its page is at /.";
    crate::page::file(request.uri().path(), headers)
        .ok_or_else(|| Refusal(StatusCode::NOT_FOUND, missing.to_owned()))
}

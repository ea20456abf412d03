//! The HTTP routes: the probes, the page, and the upgrade to a WebSocket.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{self, ConnectInfo, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use drover_web::Slot;
use serde::Serialize;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::access::is_trusted_origin;
use crate::connection;
use crate::readiness::Readiness;
use crate::socket::Socket;
use crate::state::State;

type Shared = extract::State<Arc<State>>;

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
        .fallback(upgrade)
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

async fn metrics(state: Shared) -> impl IntoResponse {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], state.metrics.render(&state))
}

async fn upgrade(
    extract::State(state): Shared,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Extension(slot): Extension<Slot>,
    request: Request,
) -> Response {
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        let text = "This is a Drover gateway. Its page is at /.\n";
        return crate::page::file(request.uri().path())
            .unwrap_or_else(|| (StatusCode::NOT_FOUND, text).into_response());
    };
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    if let Some(origin) = header(header::ORIGIN) {
        state.refresh();
        let host = header(header::HOST).unwrap_or_default();
        let snapshot = state.engine.snapshot();
        if !is_trusted_origin(origin, host, &snapshot.config.gateway.control_ui.allowed_origins) {
            let text = "This origin is not allowed. Add it to gateway.controlUi.allowedOrigins.\n";
            return (StatusCode::FORBIDDEN, text).into_response();
        }
    }
    state.connections.clone().spawn(async move {
        let converse = async {
            if let Ok(stream) = hyper::upgrade::on(request).await {
                connection::serve(state, Socket::new(stream).await, (from.ip(), &slot)).await;
            }
        };
        slot.unless_evicted(Box::pin(converse)).await;
    });
    response
}

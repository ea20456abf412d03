//! The server that Meta calls. It has a port of its own, so that a tunnel to it opens nothing else.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Extension, Query, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use drover_domain::chat::{ChannelError, Fault};
use drover_web::{Slot, Slots};
use ring::hmac;
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::CloudSettings;

/// Meta sends 3 MB at most.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Anyone can make us read a body, since only the whole of it can be checked.
const MAX_LARGE_BODIES: usize = 32;
/// Nearly all of Meta's are smaller. The server's own limit on strangers is enough for these.
const SMALL_BODY_BYTES: usize = 64 << 10;
const MAX_UNREAD_CALLS: usize = 32;
const BODY_DEADLINE: Duration = Duration::from_secs(10);

/// A signed body. Dropping it has Meta send it again later.
pub struct Call {
    pub body: Value,
    stored: oneshot::Sender<()>,
}

impl Call {
    pub fn acknowledge(self) {
        let _ = self.stored.send(());
    }
}

pub struct Webhook {
    settings: CloudSettings,
    key: hmac::Key,
    verify_token: String,
    large_bodies: Slots,
}

impl Webhook {
    pub fn new(settings: &CloudSettings) -> Result<Self, ChannelError> {
        let required = |value: &Option<String>, key: &str, what: &str| {
            let path = settings.credentials.account.config_path();
            value.clone().ok_or_else(|| {
                Fault::Fatal.because(format!(
                    "The webhook cannot tell Meta from a stranger. Set {path}.{key} to {what}."
                ))
            })
        };
        let secret =
            required(&settings.app_secret, "appSecret", "the secret in the app's basic settings")?;
        Ok(Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            verify_token: required(
                &settings.verify_token,
                "verifyToken",
                "a word that you also give Meta",
            )?,
            settings: settings.clone(),
            large_bodies: Slots::new(MAX_LARGE_BODIES),
        })
    }

    /// Returns the server, and the calls that it takes.
    pub async fn bind(
        self,
    ) -> Result<(impl Future<Output = ()>, mpsc::Receiver<Call>), ChannelError> {
        let address = self.settings.webhook_address;
        let listener = TcpListener::bind(address).await.map_err(|error| {
            Fault::PASSING.because(format!(
                "The webhook cannot listen on {address}: {error}. Free that, or set {}.webhookPort.",
                self.settings.credentials.account.config_path()
            ))
        })?;
        let (calls, taken) = mpsc::channel(MAX_UNREAD_CALLS);
        let router = Router::new().fallback(route).with_state((Arc::new(self), calls));
        Ok((async { match drover_web::serve(listener, router, || None).await {} }, taken))
    }

    fn verify(&self, request: &Request) -> Result<String, StatusCode> {
        let Query(mut query) = Query::<HashMap<String, String>>::try_from_uri(request.uri())
            .map_err(|_| StatusCode::BAD_REQUEST)?;
        let mut field = |name| query.remove(name).unwrap_or_default();
        let is_ours = field("hub.verify_token").as_bytes().ct_eq(self.verify_token.as_bytes());
        (field("hub.mode") == "subscribe" && is_ours.into())
            .then(|| field("hub.challenge"))
            .ok_or(StatusCode::FORBIDDEN)
    }

    async fn take(
        &self,
        request: Request,
        from: IpAddr,
        calls: &mpsc::Sender<Call>,
    ) -> Result<String, StatusCode> {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name)?.to_str().ok();
        let signature = header("x-hub-signature-256")
            .and_then(|it| hex::decode(it.strip_prefix("sha256=")?).ok());
        let length = header("content-length").and_then(|it| it.parse().ok());
        if length > Some(MAX_BODY_BYTES) {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let signature = signature.ok_or(StatusCode::UNAUTHORIZED)?;
        let read = async {
            if length.is_some_and(|it| it <= SMALL_BODY_BYTES) {
                return Some(to_bytes(body, SMALL_BODY_BYTES).await);
            }
            self.large_bodies.take(from).await.unless_evicted(to_bytes(body, MAX_BODY_BYTES)).await
        };
        let bytes = timeout(BODY_DEADLINE, read)
            .await
            .map_err(|_| StatusCode::REQUEST_TIMEOUT)?
            .ok_or(StatusCode::SERVICE_UNAVAILABLE)?
            .map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        if hmac::verify(&self.key, &bytes, &signature).is_err() {
            let path = self.settings.credentials.account.config_path();
            tracing::warn!(
                "refused a webhook with a wrong signature; if it was Meta's, check {path}.appSecret"
            );
            return Err(StatusCode::UNAUTHORIZED);
        }
        Slot::release_in(&head.extensions);
        let body = drover_domain::json::from_slice(&bytes).map_err(|_| StatusCode::BAD_REQUEST)?;
        let (stored, acknowledged) = oneshot::channel();
        let _ = calls.send(Call { body, stored }).await;
        acknowledged.await.map(|()| String::new()).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
    }
}

async fn route(
    State((webhook, calls)): State<(Arc<Webhook>, mpsc::Sender<Call>)>,
    Extension(drover_web::Transport { peer, .. }): Extension<drover_web::Transport>,
    request: Request,
) -> Response {
    let is_ours =
        request.uri().path().trim_matches('/') == webhook.settings.webhook_path.trim_matches('/');
    let answer = match *request.method() {
        // A connection that is kept alive can outlast the listener that took it.
        _ if calls.is_closed() => Err(StatusCode::SERVICE_UNAVAILABLE),
        _ if !is_ours => Err(StatusCode::NOT_FOUND),
        Method::GET => webhook.verify(&request),
        Method::POST => webhook.take(request, peer, &calls).await,
        _ => Err(StatusCode::METHOD_NOT_ALLOWED),
    };
    answer.map_err(|status| (status, [(header::CONNECTION, "close")])).into_response()
}

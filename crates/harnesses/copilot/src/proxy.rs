//! The CLI's way to the user's own provider: a loopback server that lives for one attempt.
//!
//! It answers only under a secret path, and sends all that it takes to one URL, which the CLI cannot choose.
//! A session's next one opens at the same address if it can, since to be told another slows the CLI's turn.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, Redactor};
use drover_web::{Forbidden, PublicClient, RequestBuilder, Url};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;
/// Those of one hop, and the one that would have errors come compressed, where no key could be found.
const DROPPED_HEADERS: [&str; 10] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Dropping it ends its connections too.
pub struct Proxy {
    target: Arc<Target>,
    _serving: AbortOnDropHandle<Infallible>,
}

#[derive(Clone)]
pub struct Address {
    port: u16,
    secret: String,
}

pub struct Upstream {
    pub provider: String,
    pub endpoint: Url,
    pub may_be_private: bool,
    /// The user's proxy. It looks the provider's name up, so we cannot check where that leads.
    pub proxy: Option<String>,
    pub redactor: Redactor,
}

struct Target {
    address: Address,
    upstream: Upstream,
    refusal: OnceLock<Failure>,
    trouble: Mutex<Option<String>>,
}

pub fn forbidden(provider: &str, why: &Forbidden) -> Failure {
    FailureKind::Policy.because(format!(
        "The Copilot runtime does not use models.providers.{provider}.baseUrl: {why}. For a server of your own, set models.providers.{provider}.request.allowPrivateNetwork to true, or use the built-in runtime."
    ))
}

impl Proxy {
    pub async fn start(upstream: Upstream, earlier: Option<Address>) -> Result<Self, Failure> {
        let unable = |error| {
            FailureKind::Launch.because(format!(
                "No port on loopback could be opened for {}: {error}.",
                upstream.provider
            ))
        };
        let ports = [earlier.as_ref().map_or(0, |it| it.port), 0]
            .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let listener = TcpListener::bind(&ports[..]).await.map_err(unable)?;
        let port = listener.local_addr().map_err(unable)?.port();
        let address = earlier
            .filter(|it| it.port == port)
            .unwrap_or_else(|| Address { port, secret: uuid::Uuid::new_v4().simple().to_string() });
        let target = Arc::new(Target {
            address,
            upstream,
            refusal: OnceLock::new(),
            trouble: Mutex::default(),
        });
        let router = Router::new().fallback(relay).with_state(Arc::clone(&target));
        let serving = tokio::spawn(drover_web::serve_until_dropped(listener, router));
        Ok(Self { target, _serving: AbortOnDropHandle::new(serving) })
    }

    pub fn address(&self) -> Address {
        self.target.address.clone()
    }

    pub fn url(&self) -> String {
        format!(
            "http://{}:{}/{}",
            Ipv4Addr::LOCALHOST,
            self.target.address.port,
            self.target.address.secret
        )
    }

    /// What went wrong with the latest request, which the CLI does not tell while it tries again. It
    /// completes a sentence whose subject is the model.
    pub fn trouble(&self) -> Option<String> {
        self.target.trouble.lock().clone()
    }

    /// Why it would not pass a request on, which the CLI reports only as the provider's error.
    pub fn refusal(&self) -> Option<Failure> {
        self.target.refusal.get().cloned()
    }
}

async fn relay(State(target): State<Arc<Target>>, request: Request) -> Response {
    target.forward(request).await.unwrap_or_else(error_response)
}

type Refusal = (StatusCode, String);

impl Target {
    async fn forward(&self, request: Request) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let mut path = head.uri.path().split('/').skip(1);
        if head.method != Method::POST
            || path.next() != Some(&self.address.secret)
            || path.last() != self.upstream.endpoint.path().rsplit('/').next()
        {
            return Err((StatusCode::NOT_FOUND, "Not found.".to_owned()));
        }
        drover_web::Slot::release_in(&head.extensions);
        let body = to_bytes(body, MAX_REQUEST_BYTES).await;
        let body = body.map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("The request is over {} MiB.", MAX_REQUEST_BYTES >> 20),
            )
        })?;
        let response = self.post()?.headers(end_to_end(head.headers)).body(body).send().await;
        let response = response.map_err(|error| self.unreached(&error))?;
        // The CLI would follow it by itself, key and all.
        if response.status().is_redirection() {
            return Err(self.refuse(FailureKind::Config.because(format!(
                "{0} answered with a redirect, which is not followed. Set models.providers.{0}.baseUrl to its final address.",
                self.upstream.provider
            ))));
        }
        let (head, body) = axum::http::Response::from(response).into_parts();
        let mut body = Body::new(body);
        self.trouble.lock().take();
        if !head.status.is_success() {
            // An error may quote the key, and the CLI keeps errors in its files.
            let text = self.upstream.redactor.clean(String::from_utf8_lossy(
                &to_bytes(body, MAX_ERROR_BYTES).await.unwrap_or_default(),
            ));
            *self.trouble.lock() =
                Some(format!("answered {}: {}", head.status.as_u16(), excerpt(text.trim(), 200)));
            body = text.into();
        }
        Ok((head.status, end_to_end(head.headers), body).into_response())
    }

    fn post(&self) -> Result<RequestBuilder, Refusal> {
        let endpoint = self.upstream.endpoint.clone();
        let unable = |why: &str| {
            self.refuse(
                FailureKind::Launch
                    .because(format!("{} cannot be reached: {why}.", self.upstream.provider)),
            )
        };
        if self.upstream.may_be_private || self.upstream.proxy.is_some() {
            let client = drover_web::client_through(self.upstream.proxy.as_deref());
            Ok(client.map_err(|why| unable(&why))?.post(endpoint))
        } else {
            PublicClient::shared()
                .map_err(unable)?
                .post(endpoint)
                .map_err(|why| self.refuse(forbidden(&self.upstream.provider, &why)))
        }
    }

    fn unreached(&self, error: &(dyn std::error::Error + 'static)) -> Refusal {
        if let Some(why) = Forbidden::behind(error) {
            return self.refuse(forbidden(&self.upstream.provider, why));
        }
        let trouble = format!("could not be reached: {}", drover_web::root_cause(error));
        (
            StatusCode::BAD_GATEWAY,
            format!("{} {}", self.upstream.provider, self.trouble.lock().insert(trouble)),
        )
    }

    /// With a status that the CLI does not try again.
    fn refuse(&self, failure: Failure) -> Refusal {
        (StatusCode::BAD_REQUEST, self.refusal.get_or_init(|| failure).message.clone())
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in DROPPED_HEADERS {
        headers.remove(name);
    }
    headers
}

fn error_response((status, message): Refusal) -> Response {
    (status, [(header::CONNECTION, "close")], Json(json!({ "error": { "message": message } })))
        .into_response()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn pair(may_be_private: bool, host: &str) -> (TcpListener, Proxy) {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("{host}:{}/v1/responses?v=1", server.local_addr().unwrap().port());
        let upstream = Upstream {
            provider: "lab".into(),
            endpoint: endpoint.parse().unwrap(),
            may_be_private,
            proxy: None,
            redactor: Redactor::default(),
        };
        upstream.redactor.learn("the-key");
        (server, Proxy::start(upstream, None).await.unwrap())
    }

    fn post(url: String) -> RequestBuilder {
        drover_web::client().unwrap().post(url).header("api-key", "k").body("{}")
    }

    async fn answer(server: &TcpListener, response: &str) -> (tokio::net::TcpStream, String) {
        let mut stream = server.accept().await.unwrap().0;
        let mut request = Vec::new();
        while !request.ends_with(b"{}") {
            stream.read_buf(&mut request).await.unwrap();
        }
        stream.write_all(response.as_bytes()).await.unwrap();
        (stream, String::from_utf8(request).unwrap())
    }

    #[tokio::test]
    async fn it_streams_from_its_one_endpoint_and_ends_with_the_attempt() {
        let (server, proxy) = pair(true, "http://127.0.0.1").await;
        let url = format!("{}/elsewhere/responses?w=2", proxy.url());
        let (response, (_open, request)) =
            tokio::join!(post(url.clone()).send(), answer(&server, "HTTP/1.1 200 OK\r\n\r\nfirst"));
        assert!(
            request.starts_with("POST /v1/responses?v=1 ") && request.contains("api-key: k\r\n"),
            "{request}"
        );
        let mut response = response.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), "first");
        drop(proxy);
        assert!(response.chunk().await.is_err());
        assert!(post(url).send().await.unwrap_err().is_connect());
    }

    #[tokio::test]
    async fn it_serves_nobody_who_lacks_the_secret_and_no_other_call() {
        let (_server, proxy) = pair(true, "http://127.0.0.1").await;
        let origin = proxy.url().rsplit_once('/').unwrap().0.to_owned();
        for url in [
            format!("{origin}/v1/responses"),
            format!("{}x/responses", proxy.url()),
            format!("{}/files", proxy.url()),
        ] {
            assert_eq!(post(url).send().await.unwrap().status(), 404);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn it_hangs_up_on_a_client_that_says_nothing() {
        let (_server, proxy) = pair(true, "http://127.0.0.1").await;
        let address = (Ipv4Addr::LOCALHOST, proxy.address().port);
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let started = tokio::time::Instant::now();
        drop(stream.read_to_end(&mut Vec::new()).await);
        assert_eq!(started.elapsed().as_secs(), 10);
    }

    #[tokio::test]
    async fn a_redirect_reaches_neither_its_target_nor_the_cli() {
        let (server, proxy) = pair(true, "http://127.0.0.1").await;
        let moved = "HTTP/1.1 307 Moved\r\nlocation: /other\r\ncontent-length: 0\r\n\r\n";
        let response =
            tokio::join!(post(format!("{}/responses", proxy.url())).send(), answer(&server, moved))
                .0
                .unwrap();
        assert_eq!((response.status().as_u16(), response.headers().get("location")), (400, None));
        assert!(proxy.refusal().unwrap().message.contains("redirect"));
    }

    #[tokio::test]
    async fn an_error_reaches_the_cli_without_the_key_and_is_remembered() {
        let (server, proxy) = pair(true, "http://127.0.0.1").await;
        let limited = "HTTP/1.1 429 No\r\ncontent-length: 11\r\n\r\nnot the-key";
        let response = tokio::join!(
            post(format!("{}/responses", proxy.url())).send(),
            answer(&server, limited)
        )
        .0
        .unwrap();
        assert_eq!(response.text().await.unwrap(), "not [secret]");
        assert_eq!(proxy.trouble().unwrap(), "answered 429: not [secret]");
    }

    #[tokio::test]
    async fn without_leave_it_reaches_nothing_private() {
        for host in ["https://localhost", "https://0x7f.1", "http://localhost"] {
            let (server, proxy) = pair(false, host).await;
            assert_eq!(
                post(format!("{}/responses", proxy.url())).send().await.unwrap().status(),
                400
            );
            assert!(proxy.refusal().unwrap().message.contains("lab.request.allowPrivateNetwork"));
            assert!(server.into_std().unwrap().accept().is_err(), "{host}");
        }
    }
}

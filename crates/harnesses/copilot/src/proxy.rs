//! The CLI's way to the user's own provider: a loopback server that lives for one attempt.
//!
//! It answers only under a secret path, and sends all that it takes to one URL, which the CLI cannot choose.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use drover_domain::{Failure, FailureKind};
use drover_web::{Forbidden, PublicClient, RequestBuilder, Url};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

const MAX_REQUEST_BYTES: usize = 64 << 20;
const HOP_BY_HOP: [&str; 9] = [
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
    pub url: String,
    target: Arc<Target>,
    _serving: AbortOnDropHandle<()>,
}

struct Target {
    provider: String,
    endpoint: Url,
    may_be_private: bool,
    secret: String,
    refusal: OnceLock<Failure>,
}

pub fn forbidden(provider: &str, why: &Forbidden) -> Failure {
    FailureKind::Policy.because(format!(
        "The Copilot runtime does not use models.providers.{provider}.baseUrl: {why}. For a server of your own, set models.providers.{provider}.request.allowPrivateNetwork to true, or use the built-in runtime."
    ))
}

impl Proxy {
    pub async fn start(
        provider: &str,
        endpoint: Url,
        may_be_private: bool,
    ) -> Result<Self, Failure> {
        let unable = |error| {
            FailureKind::Launch
                .because(format!("No port on loopback could be opened for {provider}: {error}."))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(unable)?;
        let secret = uuid::Uuid::new_v4().simple().to_string();
        let url = format!("http://{}/{secret}", listener.local_addr().map_err(unable)?);
        let target = Arc::new(Target {
            provider: provider.to_owned(),
            endpoint,
            may_be_private,
            secret,
            refusal: OnceLock::new(),
        });
        let serving = tokio::spawn(serve(listener, Arc::clone(&target)));
        Ok(Self { url, target, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Why it would not pass a request on, which the CLI reports only as the provider's error.
    pub fn refusal(&self) -> Option<Failure> {
        self.target.refusal.get().cloned()
    }
}

async fn serve(listener: TcpListener, target: Arc<Target>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (target, _) = (Arc::clone(&target), stream.set_nodelay(true));
        let service = service_fn(move |request| {
            let target = Arc::clone(&target);
            async move {
                Ok::<_, Infallible>(target.forward(request).await.unwrap_or_else(error_response))
            }
        });
        while connections.try_join_next().is_some() {}
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

type Refusal = (StatusCode, String);

impl Target {
    async fn forward(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let mut path = head.uri.path().split('/').skip(1);
        if head.method != Method::POST
            || path.next() != Some(&self.secret)
            || path.last() != self.endpoint.path().rsplit('/').next()
        {
            return Err((StatusCode::NOT_FOUND, "Not found.".to_owned()));
        }
        let body = to_bytes(Body::new(body), MAX_REQUEST_BYTES).await;
        let body = body.map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("The request is over {} MiB.", MAX_REQUEST_BYTES >> 20),
            )
        })?;
        let response = self.post()?.headers(end_to_end(head.headers)).body(body).send().await;
        let response = response.map_err(|error| match Forbidden::behind(&error) {
            Some(why) => self.refuse(forbidden(&self.provider, why)),
            None => (
                StatusCode::BAD_GATEWAY,
                format!(
                    "{} could not be reached: {}",
                    self.provider,
                    drover_web::root_cause(&error)
                ),
            ),
        })?;
        // The CLI would follow it by itself, key and all.
        if response.status().is_redirection() {
            return Err(self.refuse(FailureKind::Config.because(format!(
                "{0} answered with a redirect, which is not followed. Set models.providers.{0}.baseUrl to its final address.",
                self.provider
            ))));
        }
        let (head, body) = axum::http::Response::from(response).into_parts();
        Ok((head.status, end_to_end(head.headers), Body::new(body)).into_response())
    }

    fn post(&self) -> Result<RequestBuilder, Refusal> {
        let (endpoint, unable) = (self.endpoint.clone(), |why| {
            self.refuse(
                FailureKind::Launch.because(format!("{} cannot be reached: {why}.", self.provider)),
            )
        });
        if self.may_be_private {
            Ok(drover_web::client().map_err(unable)?.post(endpoint))
        } else {
            PublicClient::shared()
                .map_err(unable)?
                .post(endpoint)
                .map_err(|why| self.refuse(forbidden(&self.provider, &why)))
        }
    }

    /// With a status that the CLI does not try again.
    fn refuse(&self, failure: Failure) -> Refusal {
        (StatusCode::BAD_REQUEST, self.refusal.get_or_init(|| failure).message.clone())
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in HOP_BY_HOP {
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
        (server, Proxy::start("lab", endpoint.parse().unwrap(), may_be_private).await.unwrap())
    }

    fn post(url: String) -> RequestBuilder {
        drover_web::client().unwrap().post(url).header("api-key", "k").body("{}")
    }

    async fn answer(server: &TcpListener, response: &str) -> (tokio::net::TcpStream, String) {
        let (mut stream, mut request) = (server.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"{}") {
            stream.read_buf(&mut request).await.unwrap();
        }
        stream.write_all(response.as_bytes()).await.unwrap();
        (stream, String::from_utf8(request).unwrap())
    }

    #[tokio::test]
    async fn it_streams_from_its_one_endpoint_and_ends_with_the_attempt() {
        let (server, proxy) = pair(true, "http://127.0.0.1").await;
        let url = format!("{}/elsewhere/responses?w=2", proxy.url);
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
        let origin = proxy.url.rsplit_once('/').unwrap().0;
        for url in [
            format!("{origin}/v1/responses"),
            format!("{}x/responses", proxy.url),
            format!("{}/files", proxy.url),
        ] {
            assert_eq!(post(url).send().await.unwrap().status(), 404);
        }
    }

    #[tokio::test]
    async fn a_redirect_reaches_neither_its_target_nor_the_cli() {
        let (server, proxy) = pair(true, "http://127.0.0.1").await;
        let moved = "HTTP/1.1 307 Moved\r\nlocation: /other\r\ncontent-length: 0\r\n\r\n";
        let response =
            tokio::join!(post(format!("{}/responses", proxy.url)).send(), answer(&server, moved))
                .0
                .unwrap();
        assert_eq!((response.status().as_u16(), response.headers().get("location")), (400, None));
        assert!(proxy.refusal().unwrap().message.contains("redirect"));
    }

    #[tokio::test]
    async fn without_leave_it_reaches_nothing_private() {
        for host in ["https://localhost", "https://0x7f.1", "http://localhost"] {
            let (server, proxy) = pair(false, host).await;
            assert_eq!(
                post(format!("{}/responses", proxy.url)).send().await.unwrap().status(),
                400
            );
            assert!(proxy.refusal().unwrap().message.contains("lab.request.allowPrivateNetwork"));
            assert!(server.into_std().unwrap().accept().is_err(), "{host}");
        }
    }
}

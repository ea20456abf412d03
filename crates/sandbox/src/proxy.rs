//! The way out of a sandbox with no network: an HTTP proxy that knows a few hosts, and plain
//! relays to the servers on this machine that it may use.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drover_domain::Endpoint;
use drover_process::Environment;
use http::header::{CONNECTION, HeaderValue};
use http::{Method, Request, Response, StatusCode, Uri, Version};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tower_service::Service;

use crate::HostGate;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const CLOSE: HeaderValue = HeaderValue::from_static("close");
/// The limit for a request's head to arrive, and again for its host to be reached.
const SETUP_TIMEOUT: Duration = Duration::from_mins(1);
/// The wait after `accept` has failed, as it does while descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone)]
pub struct Proxy {
    allowed: Arc<[Endpoint]>,
    others: OtherHosts,
    /// The proxies that Drover itself is told to use.
    upstream: Arc<Matcher>,
}

/// What becomes of a host that is not named. None of them is ever on this machine.
#[derive(Debug, Clone)]
pub enum OtherHosts {
    Refused,
    Asked(HostGate),
    Allowed,
}

/// The body of a host's response, or a text of ours.
type Body = Either<Incoming, String>;
/// The tunnel or the host's connection that goes on after a request has been answered.
type Transfers = Mutex<JoinSet<io::Result<()>>>;

impl Proxy {
    pub fn new(allowed: Vec<Endpoint>, others: OtherHosts, env: &Environment) -> Self {
        let variable = |name: &str| {
            let value = env.get(&name.to_uppercase()).or(env.get(name));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        let upstream = Matcher::builder()
            .all(variable("all_proxy"))
            .http(variable("http_proxy"))
            .https(variable("https_proxy"))
            .no(variable("no_proxy"));
        Self { allowed: allowed.into(), others, upstream: Arc::new(upstream.build()) }
    }

    pub fn gate(&self) -> Option<&HostGate> {
        if let OtherHosts::Asked(gate) = &self.others { Some(gate) } else { None }
    }

    /// The allowed servers on this machine. Each is opened in the sandbox under the same address,
    /// so that any protocol works.
    pub fn local_addresses(&self) -> Vec<SocketAddr> {
        let mut addresses: Vec<_> = self.allowed.iter().filter_map(Endpoint::local).collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }

    /// Relays each connection to `target`, or with none, to where it asks to go.
    pub async fn serve(self, listener: TcpListener, target: Option<SocketAddr>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((inside, _)) => drop(connections.spawn(self.clone().accept(inside, target))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        }
    }

    async fn accept(self, mut inside: TcpStream, target: Option<SocketAddr>) -> io::Result<()> {
        inside.set_nodelay(true)?;
        if let Some(address) = target {
            let mut outside = TcpStream::connect(address).await?;
            outside.set_nodelay(true)?;
            return copy_bidirectional(&mut inside, &mut outside).await.map(drop);
        }
        let transfers = Transfers::default();
        let service = service_fn(|request| async {
            let response = self.answer(request, &transfers).await;
            Ok::<_, Infallible>(response.unwrap_or_else(|error| refusal(&error)))
        });
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(SETUP_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEADERS)
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(inside), service)
            .with_upgrades()
            .await
            .map_err(io::Error::other)?;
        transfers.into_inner().join_all().await.into_iter().collect()
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        transfers: &Transfers,
    ) -> io::Result<Response<Body>> {
        let is_tunnel = request.method() == Method::CONNECT;
        let host = request.uri().host().unwrap_or_default();
        let port = request.uri().port_u16().unwrap_or(80);
        let is_named = self.allowed.iter().any(|it| it.admits(host, port));
        if !is_named && !self.admits_other(host, port).await {
            tracing::warn!(host, port, "a sandboxed agent was kept from a host");
            let why = format!("{host}:{port} is not in acp.sandbox.allowHosts");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        let connecting = self.connect(host, port, is_tunnel, is_named);
        let mut outside = timeout(SETUP_TIMEOUT, connecting).await??;
        outside.set_nodelay(true)?;
        if !is_tunnel {
            return forward(request, outside, transfers).await.map_err(io::Error::other);
        }
        transfers.lock().spawn(async move {
            let inside = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
            copy_bidirectional(&mut TokioIo::new(inside), &mut outside).await.map(drop)
        });
        Ok(Response::new(Either::Right(String::new())))
    }

    async fn admits_other(&self, host: &str, port: u16) -> bool {
        match (&self.others, Endpoint::tried(host, port)) {
            (OtherHosts::Asked(gate), Some(endpoint)) => gate.admits(endpoint).await,
            (OtherHosts::Allowed, Some(_)) => true,
            (OtherHosts::Refused, _) | (_, None) => false,
        }
    }

    async fn connect(
        &self,
        host: &str,
        port: u16,
        is_tunnel: bool,
        is_named: bool,
    ) -> io::Result<TcpStream> {
        let scheme = if is_tunnel { "https" } else { "http" };
        let origin = format!("{scheme}://{host}:{port}").parse().map_err(io::Error::other)?;
        // Plain HTTP takes a tunnel too, so that the upstream proxy gets no header from the
        // sandbox that could name another host.
        if let Some(upstream) = self.upstream.intercept(&origin) {
            return tunnel(&upstream, host, port).await;
        }
        let found = lookup_host((host.trim_matches(['[', ']']), port)).await?;
        // Whoever owns a name can have it lead to this machine.
        let addresses: Vec<_> = found.filter(|it| is_named || !is_here(it.ip())).collect();
        if addresses.is_empty() {
            let why = format!("{host} leads to this machine");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        TcpStream::connect(&*addresses).await
    }
}

/// A link-local address counts, since a cloud serves the machine's own keys at one.
fn is_here(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => it.is_loopback() || it.is_unspecified() || it.is_link_local(),
        IpAddr::V6(it) => it.is_loopback() || it.is_unspecified() || it.is_unicast_link_local(),
    }
}

/// Sends a plain HTTP request on to its host. Both connections close after this one exchange.
async fn forward(
    mut request: Request<Incoming>,
    outside: TcpStream,
    transfers: &Transfers,
) -> hyper::Result<Response<Body>> {
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    let for_proxy: Vec<_> =
        headers.keys().filter(|it| it.as_str().starts_with("proxy-")).cloned().collect();
    for name in for_proxy {
        headers.remove(name);
    }
    headers.insert(CONNECTION, CLOSE);

    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .max_headers(MAX_HEADERS)
        .preserve_header_case(true)
        .handshake(TokioIo::new(outside))
        .await?;
    transfers.lock().spawn(async { connection.await.map_err(io::Error::other) });
    let mut response = sender.send_request(request).await?;
    response.headers_mut().insert(CONNECTION, CLOSE);
    Ok(response.map(Either::Left))
}

async fn tunnel(upstream: &Intercept, host: &str, port: u16) -> io::Result<TcpStream> {
    if upstream.uri().scheme_str() != Some("http") {
        return Err(io::Error::other("the proxy that Drover is given must be an http:// one"));
    }
    let mut connector = Tunnel::new(upstream.uri().clone(), HttpConnector::new());
    if let Some(login) = upstream.basic_auth() {
        connector = connector.with_auth(login.clone());
    }
    let target = format!("https://{host}:{port}").parse().map_err(io::Error::other)?;
    Ok(connector.call(target).await.map_err(io::Error::other)?.into_inner())
}

fn refusal(error: &io::Error) -> Response<Body> {
    let mut response = Response::new(Either::Right(format!("Drover's sandbox: {error}.\n")));
    *response.status_mut() = match error.kind() {
        io::ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        _ => StatusCode::BAD_GATEWAY,
    };
    response.headers_mut().insert(CONNECTION, CLOSE);
    response
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// A connection to a proxy, and the one server that the proxy allows.
    async fn proxied() -> (TcpStream, TcpListener, SocketAddr) {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = server.local_addr().unwrap();
        let allowed = vec![address.to_string().parse().unwrap()];
        let proxy = Proxy::new(allowed, OtherHosts::Allowed, &Environment::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tokio::spawn(proxy.serve(listener, None));
        (client, server, address)
    }

    async fn read_through(stream: &mut TcpStream, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            text.push(stream.read_u8().await.unwrap().into());
        }
        text
    }

    #[tokio::test]
    async fn a_tunnel_carries_bytes_both_ways_and_loses_none_that_came_early() {
        let (mut client, server, address) = proxied().await;
        client
            .write_all(format!("CONNECT {address} HTTP/1.1\r\n\r\nearly").as_bytes())
            .await
            .unwrap();
        let (mut host, _) = server.accept().await.unwrap();
        assert_eq!(read_through(&mut client, "\r\n\r\n").await, "HTTP/1.1 200 OK\r\n\r\n");
        client.write_all(b" and late").await.unwrap();
        client.shutdown().await.unwrap();
        let mut text = String::new();
        host.read_to_string(&mut text).await.unwrap();
        host.write_all(text.to_uppercase().as_bytes()).await.unwrap();
        drop(host);
        text.clear();
        client.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "EARLY AND LATE");
    }

    #[tokio::test]
    async fn a_host_that_is_not_named_never_leads_to_this_machine() {
        let other = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = other.local_addr().unwrap().port();
        for host in ["127.0.0.1", "localhost", "0.0.0.0", "[::ffff:127.0.0.1]"] {
            let (mut client, ..) = proxied().await;
            let request = format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n");
            client.write_all(request.as_bytes()).await.unwrap();
            assert_eq!(
                read_through(&mut client, "\r\n").await,
                "HTTP/1.1 403 Forbidden\r\n",
                "{host}"
            );
        }
    }

    #[tokio::test]
    async fn a_plain_request_goes_on_without_the_proxys_headers_and_its_answer_streams() {
        let (mut client, server, address) = proxied().await;
        let request = format!(
            "POST http://{address}/a?b HTTP/1.1\r\nX-Mine: 1\r\nContent-Length: 4\r\nProxy-Authorization: x\r\n\r\nbody"
        );
        client.write_all(request.as_bytes()).await.unwrap();
        let (mut host, _) = server.accept().await.unwrap();
        assert_eq!(
            read_through(&mut host, "body").await,
            "POST /a?b HTTP/1.1\r\nX-Mine: 1\r\nContent-Length: 4\r\nconnection: close\r\n\r\nbody"
        );
        host.write_all(b"HTTP/1.1 201 Created\r\nContent-Length: 9\r\n\r\nfirst").await.unwrap();
        assert!(read_through(&mut client, "first").await.starts_with("HTTP/1.1 201 Created\r\n"));
        host.write_all(b"last").await.unwrap();
        let mut rest = String::new();
        client.read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "last");
    }
}

//! The way out of a sandbox with no network: an HTTP proxy that knows a few hosts, and plain
//! relays to the servers on this machine that it may use.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::Endpoint;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tower_service::Service;

use crate::Environment;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const SETUP_DEADLINE: Duration = Duration::from_mins(1);
/// After `accept` has failed, as it does while descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone)]
pub struct Proxy {
    allowed: Arc<[Endpoint]>,
    /// The proxies that Drover itself is told to use.
    upstream: Arc<Matcher>,
}

/// A request's head, as far as it decides where the connection goes.
struct Request {
    uri: Uri,
    method: String,
    /// Each with its line's end, and none that is meant for a proxy.
    headers: Vec<u8>,
    /// What came after the head.
    rest: Vec<u8>,
}

impl Proxy {
    pub fn new(allowed: Vec<Endpoint>, env: &Environment) -> Self {
        let variable = |name: &str| {
            let value = env.get(&name.to_uppercase()).or(env.get(name));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        let upstream = Matcher::builder()
            .all(variable("all_proxy"))
            .http(variable("http_proxy"))
            .https(variable("https_proxy"))
            .no(variable("no_proxy"));
        Self { allowed: allowed.into(), upstream: Arc::new(upstream.build()) }
    }

    /// These are opened in the sandbox under the same address, so that any protocol works.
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
                    Ok((inside, _)) => drop(connections.spawn(self.clone().relay(inside, target))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        }
    }

    async fn relay(self, mut inside: TcpStream, target: Option<SocketAddr>) -> io::Result<()> {
        let mut outside = match target {
            Some(address) => TcpStream::connect(address).await?,
            None => match timeout(SETUP_DEADLINE, self.open(&mut inside)).await? {
                Ok(outside) => outside,
                Err(error) => return inside.write_all(refusal(&error).as_bytes()).await,
            },
        };
        inside.set_nodelay(true).and(outside.set_nodelay(true))?;
        copy_bidirectional(&mut inside, &mut outside).await.map(drop)
    }

    async fn open(&self, inside: &mut TcpStream) -> io::Result<TcpStream> {
        let Request { uri, method, headers, rest } = Request::read(inside).await?;
        let is_tunnel = method == "CONNECT";
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
        if !self.allowed.iter().any(|it| it.admits(host, port)) {
            tracing::warn!(host, port, "a sandboxed agent was kept from a host");
            let why = format!("{host}:{port} is not in acp.sandbox.allowHosts");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        let scheme = if is_tunnel { "https" } else { "http" };
        let origin = format!("{scheme}://{host}:{port}");
        let mut outside = match self.upstream.intercept(&origin.parse().map_err(io::Error::other)?)
        {
            // Always a tunnel: a second request on the connection could otherwise name any host.
            Some(upstream) => tunnel(&upstream, host, port).await?,
            None => connect(host, port).await?,
        };
        if is_tunnel {
            inside.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            let path = uri.path_and_query().map_or("/", |it| it.as_str());
            let head = format!("{method} {path} HTTP/1.1\r\nConnection: close\r\n");
            outside.write_all(&[head.as_bytes(), &headers, b"\r\n"].concat()).await?;
        }
        outside.write_all(&rest).await.map(|()| outside)
    }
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

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    TcpStream::connect((host.trim_matches(['[', ']']), port)).await
}

impl Request {
    async fn read(stream: &mut TcpStream) -> io::Result<Self> {
        let mut bytes = Vec::new();
        while bytes.len() < MAX_HEAD_BYTES && stream.read_buf(&mut bytes).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            let parsed = request.parse(&bytes).map_err(io::Error::other)?;
            let httparse::Status::Complete(length) = parsed else { continue };
            let is_passed = |it: &&httparse::Header<'_>| {
                let name = it.name.to_ascii_lowercase();
                name != "connection" && !name.starts_with("proxy-")
            };
            let lines = request.headers.iter().filter(is_passed);
            return Ok(Self {
                uri: request.path.unwrap_or_default().parse().map_err(io::Error::other)?,
                method: request.method.unwrap_or_default().to_owned(),
                headers: lines
                    .flat_map(|it| [it.name.as_bytes(), b": ", it.value, b"\r\n"].concat())
                    .collect(),
                rest: bytes.get(length..).unwrap_or_default().to_vec(),
            });
        }
        Err(io::Error::other("that is no whole HTTP request"))
    }
}

fn refusal(error: &io::Error) -> String {
    let is_forbidden = error.kind() == io::ErrorKind::PermissionDenied;
    let status = if is_forbidden { "403 Forbidden" } else { "502 Bad Gateway" };
    let text = format!("Drover's sandbox: {error}.\n");
    format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
        text.len()
    )
}

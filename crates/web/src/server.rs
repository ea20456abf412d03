//! An HTTP server on which strangers can neither hold a connection nor keep others out.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;

use axum::serve::Listener;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tower_service::Service;

use crate::{Certificate, Slot, Slots};

/// Connections whose [`Slot`](crate::Slot) no handler has released.
const MAX_STRANGERS: usize = 512;
/// Connections that wait their turn in the kernel. Past that, it drops them at random.
const BACKLOG: i32 = 4096;
const HEAD_DEADLINE: Duration = Duration::from_secs(10);

/// The first byte of a TLS handshake, with which no HTTP request begins.
const TLS_HANDSHAKE: u8 = 0x16;

type Connection = Pin<Box<dyn Future<Output = ()> + Send>>;
type CertificateSource = Arc<dyn Fn() -> Option<Certificate> + Send + Sync>;

/// How a request has come. Each has this among its extensions.
#[derive(Debug, Clone, Copy)]
pub struct Transport {
    pub peer: IpAddr,
    /// Whether the peer is this machine, by any of its addresses.
    pub is_from_here: bool,
    pub is_encrypted: bool,
}

/// Serves HTTP, and on the same port HTTPS whenever `certificate` gives one. Dropping it lets the
/// requests under way finish.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    certificate: impl Fn() -> Option<Certificate> + Send + Sync + 'static,
) -> Infallible {
    let spawn = &mut |connection| drop(tokio::spawn(connection));
    accept(listener, router, Arc::new(certificate), spawn).await
}

/// Serves HTTP alone. Dropping it cuts the requests under way off.
pub async fn serve_until_dropped(listener: TcpListener, router: Router) -> Infallible {
    let mut connections = JoinSet::new();
    accept(listener, router, Arc::new(|| None), &mut |connection| {
        while connections.try_join_next().is_some() {}
        connections.spawn(connection);
    })
    .await
}

async fn accept(
    mut listener: TcpListener,
    router: Router,
    certificate: CertificateSource,
    spawn: &mut (dyn FnMut(Connection) + Send),
) -> Infallible {
    let _ = rustix::net::listen(&listener, BACKLOG);
    let slots = Slots::new(MAX_STRANGERS);
    loop {
        let (stream, from) = Listener::accept(&mut listener).await;
        let slot = slots.take(from.ip()).await;
        let connection = open(stream, from.ip(), router.clone(), certificate.clone(), slot.clone());
        spawn(Box::pin(async move { _ = slot.unless_evicted(connection).await }));
    }
}

async fn open(
    stream: TcpStream,
    peer: IpAddr,
    router: Router,
    certificate: CertificateSource,
    slot: Slot,
) -> Option<()> {
    trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
    impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

    drop(stream.set_nodelay(true));
    let peer = peer.to_canonical();
    let is_from_here = peer.is_loopback() || stream.local_addr().ok()?.ip().to_canonical() == peer;
    let mut first = [0];
    timeout(HEAD_DEADLINE, stream.peek(&mut first)).await.ok()?.ok()?;
    let is_encrypted = first == [TLS_HANDSHAKE];
    let stream: Box<dyn Stream> = if is_encrypted {
        let handshake = Box::pin(certificate()?.acceptor.accept(stream));
        Box::new(timeout(HEAD_DEADLINE, handshake).await.ok()?.ok()?)
    } else {
        Box::new(stream)
    };
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(Transport { peer, is_from_here, is_encrypted });
        request.extensions_mut().insert(slot.clone());
        router.clone().call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE);
    http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_that_never_ends_its_head_is_hung_up_on() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_until_dropped(listener, Router::new()));
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        let started = tokio::time::Instant::now();
        drop(stream.read_to_end(&mut Vec::new()).await);
        // A paused clock may pass one deadline before the first byte is seen.
        assert!((HEAD_DEADLINE..=HEAD_DEADLINE * 2).contains(&started.elapsed()));
    }
}

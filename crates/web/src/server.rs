//! An HTTP server on which strangers can neither hold a connection nor keep others out.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower_service::Service;

use crate::Slots;

/// Connections whose [`Slot`](crate::Slot) no handler has released.
const MAX_STRANGERS: usize = 512;
/// Connections that wait their turn in the kernel. Past that, it drops them at random.
const BACKLOG: i32 = 4096;
const HEAD_DEADLINE: Duration = Duration::from_secs(10);

type Connection = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Handlers can take a [`ConnectInfo`]. Dropping it lets the requests under way finish.
pub async fn serve(listener: TcpListener, router: Router) -> Infallible {
    accept(listener, router, &mut |connection| drop(tokio::spawn(connection))).await
}

/// As [`serve`], but dropping it cuts the requests under way off.
pub async fn serve_until_dropped(listener: TcpListener, router: Router) -> Infallible {
    let mut connections = JoinSet::new();
    accept(listener, router, &mut |connection| {
        while connections.try_join_next().is_some() {}
        connections.spawn(connection);
    })
    .await
}

async fn accept(
    mut listener: TcpListener,
    router: Router,
    spawn: &mut (dyn FnMut(Connection) + Send),
) -> Infallible {
    let _ = rustix::net::listen(&listener, BACKLOG);
    let slots = Slots::new(MAX_STRANGERS);
    loop {
        let (stream, from) = Listener::accept(&mut listener).await;
        let router = router.clone();
        let slot = slots.take(from.ip()).await;
        let lent = slot.clone();
        drop(stream.set_nodelay(true));
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(ConnectInfo(from));
            request.extensions_mut().insert(lent.clone());
            router.clone().call(request)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE);
        let connection = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
        spawn(Box::pin(async move { drop(slot.unless_evicted(connection).await) }));
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_that_never_ends_its_head_is_hung_up_on() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Router::new()));
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        let started = tokio::time::Instant::now();
        drop(stream.read_to_end(&mut Vec::new()).await);
        assert_eq!(started.elapsed().as_secs(), HEAD_DEADLINE.as_secs());
    }
}

//! The gateway's start and end.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_chat::Chat;
use drover_config::{AuthMode, Bind, Config, StatePaths};
use drover_domain::{Failure, FailureKind};
use drover_hooks::Hook;
use drover_process::Lease;
use futures_util::FutureExt;
use tokio::net::TcpListener;

use crate::readiness::Readiness;
use crate::state::State;
use crate::{Reloader, Running, discovery, http, news};

/// A gateway that has its state folder and its port, and does not serve yet.
pub struct Gateway {
    lease: Lease,
    listener: TcpListener,
    address: SocketAddr,
}

impl Gateway {
    /// `bind` and `port` override the config.
    pub async fn bind(
        paths: &StatePaths,
        config: &Config,
        bind: Option<Bind>,
        port: Option<u16>,
    ) -> Result<Self, Failure> {
        drover_domain::clock::start();
        let (settings, default_port) = (&config.gateway, drover_config::Gateway::DEFAULT_PORT);
        let Bind(ip) = bind.unwrap_or(settings.bind);
        let address = SocketAddr::new(ip, port.or(settings.port).unwrap_or(default_port));
        if !ip.is_loopback() && settings.auth.mode == Some(AuthMode::None) {
            return Err(FailureKind::Config.because(format!(
                "Refusing to bind the gateway to {ip} without auth. Remove gateway.auth.mode, \
                 or set gateway.bind to loopback."
            )));
        }
        let lease = discovery::claim(paths).await?;
        let refused = |error: std::io::Error| {
            FailureKind::Config.because(match error.kind() {
                ErrorKind::AddrInUse => format!(
                    "Port {} is in use on {ip}. Free it, or choose another with gateway.port or --port.",
                    address.port()
                ),
                _ => format!("Cannot listen on {address}: {error}. Check gateway.bind and gateway.port."),
            })
        };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        Ok(Self { lease, address: listener.local_addr().map_err(refused)?, listener })
    }

    /// Serves until `stop`, or until its database or its lock is another's. Then it drains, for a
    /// time or until `hurry`, and shuts the engine down.
    pub async fn serve(
        self,
        chat: Chat,
        reloader: Reloader,
        stop: impl Future<Output = ()>,
        hurry: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        let Self { lease, listener, address } = self;
        let engine = chat.engine().clone();
        let state = State::new(chat, reloader, address.ip().is_loopback())?;
        let running = Running::at(address);
        (lease.sign(&serde_json::json!(running).to_string()))
            .map_err(|error| discovery::unusable(&engine.setup().paths, &error))?;
        let news = tokio::spawn(news::publish(Arc::clone(&state)));
        // Before the desk opens: what was waiting is older than what is in the inbox.
        for run in engine.take_over().await? {
            tracing::info!(run = %run.id(), "resuming a run that was waiting");
            state.chat.follow(run);
        }
        let close_desk = state.desk.open().await?;
        state.chat.keep_tasks();

        let readiness = Arc::new(Readiness::new(lease));
        let router = http::router(Arc::clone(&state), Arc::clone(&readiness));
        let server = tokio::spawn(drover_web::serve(listener, router));
        if !address.ip().is_loopback() {
            tracing::warn!(%address, "other machines can connect, and the traffic is not encrypted");
        }
        tracing::info!(url = running.url, pid = running.pid, "gateway ready");
        engine
            .setup()
            .hooks
            .observe(Hook::GatewayStart, || serde_json::json!({ "port": address.port() }));

        let ending = tokio::select! {
            () = stop => Ok(()),
            ending = readiness.watch(&state) => ending,
        };
        engine.setup().hooks.observe(Hook::GatewayStop, || serde_json::json!({}));

        // Clients are still served meanwhile: a turn may need an approval in order to finish.
        let seconds = engine.setup().config.gateway.drain_seconds;
        state.draining.cancel();
        tracing::info!(runs = engine.runs_in(None).len(), seconds, "gateway draining");
        news::health(&state).await;
        let grace = tokio::time::timeout(Duration::from_secs(seconds.into()), hurry);
        engine.shutdown(grace.map(drop)).await;
        state.relays.finish().await;
        close_desk.await;
        server.abort();
        let _ = server.await;
        state.closing.cancel();
        state.connections.close();
        state.connections.wait().await;
        news.abort();
        if let Err(error) = engine.store().keep_in_place().await {
            tracing::error!("{error}");
        }
        tracing::info!("gateway stopped");
        ending
    }
}

//! What all of the server shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use drover_commands::CommandServices;
use drover_domain::Failure;
use drover_engine::{ConfigSnapshot, Engine};
use drover_protocol::StaleEvent;
use drover_service::{Dispatcher, FileWatch};
use parking_lot::Mutex;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Devices, Grant, Keyring, Throttle, Tickets, Tokens};
use crate::clients::{Clients, ConnectedClient};
use crate::metrics::Metrics;
use crate::notifications::Notifier;
use crate::reach::Reach;
use crate::runs::{Callers, Relay};
use crate::shutdown::Shutdown;

pub struct State {
    pub engine: Engine,
    pub dispatcher: Dispatcher,
    pub clients: Arc<Clients>,
    pub relay: Arc<Relay>,
    pub callers: Arc<Callers>,
    pub metrics: Arc<Metrics>,
    pub started: Instant,
    pub config_path: PathBuf,
    pub shutdown: Shutdown,
    /// Once this is cancelled, no further run is accepted.
    pub draining: CancellationToken,
    /// Once this is cancelled, each connection writes what it has left, and closes.
    pub closing: CancellationToken,
    pub connections: TaskTracker,
    /// Each stands for a token.
    pub tickets: Mutex<Tickets<String>>,
    /// Each stands for a new device with these rights.
    pub links: Mutex<Tickets<Grant>>,
    pub starts: crate::methods::Starts,
    pub reach: Reach,
    pub notifier: Notifier,
    pub devices: Devices,
    pub tokens: Tokens,
    pub throttle: Throttle,
    /// A caller with a wrong token must not slow the owner's logins.
    pub webhook_throttle: Throttle,

    keys: Mutex<LoadedKeys>,
}

/// The keyring, and what it was loaded from.
struct LoadedKeys {
    keyring: Keyring,
    snapshot: Arc<ConfigSnapshot>,
    files: FileWatch,
}

impl State {
    pub fn new(
        dispatcher: Dispatcher,
        config_path: PathBuf,
        shutdown: Shutdown,
        reach: Reach,
    ) -> Result<Arc<Self>, Failure> {
        let engine = dispatcher.engine().clone();
        let snapshot = engine.snapshot();
        let tokens = Tokens::of(&snapshot.paths);
        let devices = Devices::of(&snapshot.paths);
        let files = watch(&tokens, &devices);
        let keyring = Keyring::load(&tokens, &devices, &snapshot.config, reach.is_loopback())?;
        let clients = Arc::default();
        let metrics = Arc::new(Metrics::new());
        Ok(Arc::new(Self {
            relay: Relay::start(&engine, &clients, &metrics),
            callers: Callers::new(engine.clone()),
            engine,
            dispatcher,
            clients,
            metrics,
            started: Instant::now(),
            config_path,
            shutdown,
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            connections: TaskTracker::new(),
            tickets: Mutex::new(Tickets::new()),
            links: Mutex::new(Tickets::new()),
            notifier: Notifier::default(),
            starts: <_>::default(),
            throttle: Throttle::new(),
            webhook_throttle: Throttle::new(),
            reach,
            devices,
            tokens,
            keys: Mutex::new(LoadedKeys { keyring, snapshot, files }),
        }))
    }

    pub fn services(&self) -> &CommandServices {
        self.dispatcher.services()
    }

    /// Takes up any change to the config or the tokens, and drops clients whose token has gone.
    pub fn refresh(&self) {
        self.dispatcher.refresh_config();
        let mut keys = self.keys.lock();
        let snapshot = self.engine.snapshot();
        if Arc::ptr_eq(&keys.snapshot, &snapshot) && !keys.files.has_changed() {
            return;
        }
        let files = watch(&self.tokens, &self.devices);
        // If the tokens cannot be read, one of them may have been revoked, so none is trusted.
        let keyring =
            Keyring::load(&self.tokens, &self.devices, &snapshot.config, self.reach.is_loopback())
                .inspect_err(|failure| tracing::error!("no client is let in: {failure}"))
                .unwrap_or_default();
        for client in self.clients.all().iter().filter(|client| !keyring.holds(&client.grant)) {
            client.hang_up(CloseCode::Policy, "the token is no longer valid");
        }
        *keys = LoadedKeys { keyring, snapshot, files };
        self.publish_stale(StaleEvent::System);
        self.notifier.wake();
    }

    pub fn publish_stale(&self, event: StaleEvent) {
        self.clients.publish(ConnectedClient::follows_lists, || event);
    }

    /// The tokens as they are now. None changes while `read` runs.
    pub fn with_keyring<T>(&self, read: impl FnOnce(&Keyring) -> T) -> T {
        self.refresh();
        read(&self.keys.lock().keyring)
    }
}

fn watch(tokens: &Tokens, devices: &Devices) -> FileWatch {
    FileWatch::new(tokens.files().into_iter().chain([devices.file()]))
}

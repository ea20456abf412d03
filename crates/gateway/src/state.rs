//! What all of the server shares.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Instant;

use drover_chat::{Chat, Desk};
use drover_domain::Failure;
use drover_engine::Engine;
use parking_lot::Mutex;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Keyring, Throttle, Tickets, Tokens};
use crate::metrics::Metrics;
use crate::peers::Peers;
use crate::relay::Relays;
use crate::reload::{Reloader, Watch};

pub struct State {
    pub engine: Engine,
    pub chat: Chat,
    pub desk: Arc<Desk>,
    pub peers: Arc<Peers>,
    pub relays: Relays,
    pub metrics: Arc<Metrics>,
    pub started: Instant,
    pub config_path: PathBuf,
    /// No further turn is accepted.
    pub draining: CancellationToken,
    /// Connections say their last words.
    pub closing: CancellationToken,
    pub connections: TaskTracker,
    pub tickets: Mutex<Tickets>,
    is_loopback: bool,
    tokens: Tokens,
    files: Mutex<Files>,
    pub throttle: Throttle,
}

/// What was last read from the disk.
struct Files {
    reloader: Reloader,
    token_watch: Watch,
    keyring: Keyring,
}

impl State {
    pub fn new(chat: Chat, reloader: Reloader, is_loopback: bool) -> Result<Arc<Self>, Failure> {
        let (engine, setup) = (chat.engine().clone(), chat.engine().setup());
        let tokens = Tokens::of(&setup.paths);
        let token_watch = Watch::new(tokens.files());
        let keyring = Keyring::load(&tokens, &setup.config, is_loopback)?;
        let (peers, metrics) = (Arc::<Peers>::default(), Arc::new(Metrics::new()));
        let relays = Relays::new(Arc::clone(&peers), Arc::clone(&metrics));
        let adopter = relays.clone();
        chat.adopt_with(move |run| drop(adopter.follow(run)));
        let refresher =
            |this: Weak<Self>| move || this.upgrade().iter().for_each(|state| state.refresh());
        Ok(Arc::new_cyclic(|this| Self {
            desk: Desk::new(chat.clone(), refresher(this.clone())),
            chat,
            engine,
            peers,
            relays,
            metrics,
            started: Instant::now(),
            config_path: reloader.path().to_owned(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            connections: TaskTracker::new(),
            tickets: Mutex::default(),
            is_loopback,
            tokens,
            files: Mutex::new(Files { reloader, token_watch, keyring }),
            throttle: Throttle::new(),
        }))
    }

    /// Takes up any change to the config or the tokens, and drops clients whose token has gone.
    pub fn refresh(&self) {
        let mut files = self.files.lock();
        let reconfigured = files.reloader.changed().map(|setup| self.engine.reconfigure(setup));
        if reconfigured.is_none() && !files.token_watch.has_changed() {
            return;
        }
        files.token_watch = Watch::new(self.tokens.files());
        // If the tokens cannot be read, one of them may have been revoked, so none is trusted.
        files.keyring = Keyring::load(&self.tokens, &self.engine.setup().config, self.is_loopback)
            .inspect_err(|failure| tracing::error!("no client is let in: {failure}"))
            .unwrap_or_default();
        for peer in self.peers.all().iter().filter(|peer| !files.keyring.holds(&peer.grant)) {
            peer.hang_up(CloseCode::Policy, "the token is no longer valid");
        }
    }

    /// The tokens as they are now. None changes while `read` runs.
    pub fn with_keyring<T>(&self, read: impl FnOnce(&Keyring) -> T) -> T {
        self.refresh();
        read(&self.files.lock().keyring)
    }
}

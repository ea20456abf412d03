//! The one place where store, engine, harnesses and channels are wired. The binary and the tests both
//! boot it.

mod channels;

use std::sync::Arc;

use drover_acp::AcpHarnesses;
use drover_config::{Config, Places};
use drover_domain::{Failure, FailureKind};
use drover_engine::{Engine, Role, Setup};
use drover_process::{Environment, Launcher};
use drover_store::Store;

pub use drover_acp::demo;

/// What Drover takes from the machine that it runs on.
#[derive(Clone)]
pub struct Host {
    pub places: Places,
    pub launcher: Launcher,
    pub env: Environment,
    adapters: Arc<channels::Adapters>,
}

impl Host {
    pub fn new(places: Places, launcher: Launcher, env: Environment) -> Self {
        Self { places, launcher, env, adapters: Arc::default() }
    }

    pub fn of_this_process(places: Places) -> Self {
        Self::new(places, Launcher::of_this_process(), Environment::of_this_process())
    }

    pub fn setup(&self, config: Config) -> Setup {
        let (Self { places, launcher, env, adapters }, config) = (self.clone(), Arc::new(config));
        let channels = adapters.for_config(&config, &env);
        let harnesses = AcpHarnesses::new(Arc::clone(&config), places, launcher, env);
        Setup { config, places: self.places.clone(), harnesses: Arc::new(harnesses), channels }
    }
}

pub struct App {
    pub engine: Engine,
    host: Host,
}

impl App {
    pub async fn start(host: Host, config: Config, role: Role) -> Result<Self, Failure> {
        let store = open_store(&host.places).await?;
        let engine = Engine::new(store, host.setup(config), role)?;
        Ok(Self { engine, host })
    }

    /// Cuts off any running turn, and returns once every child has ended.
    pub async fn shutdown(self) {
        self.engine.shutdown(async {}).await;
        self.host.launcher.all_ended().await;
    }
}

/// Opens the database, and settles the turns of any process that died.
pub async fn open_store(places: &Places) -> Result<Store, Failure> {
    places.create().map_err(|error| {
        FailureKind::Storage.because(format!(
            "Cannot create the state folder {}: {error}. Fix that, or set DROVER_STATE_DIR.",
            places.state().display()
        ))
    })?;
    let store = Store::open(&places.database())?;
    drover_engine::recover(&store, places).await?;
    Ok(store)
}

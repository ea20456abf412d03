//! The one place where store, engine, harnesses and channels are wired. The binary and the tests both
//! boot it.

mod channels;

use std::sync::{Arc, Weak};

use drover_acp::AcpHarnesses;
use drover_cli_backends::CliBackend;
use drover_codex::Codex;
use drover_commands::{CommandServices, Logins};
use drover_config::{Config, Runner, SecretProvider, StatePaths};
use drover_copilot::{Copilot, Pool};
use drover_delegation::{Delegator, ToolMaker};
use drover_delivery::{AccountStatuses, ChannelHandle, OutboxSender};
use drover_domain::{Failure, FailureKind};
use drover_engine::{ConfigSnapshot, Engine, Folders, Owner, Role};
use drover_hooks::Hooks;
use drover_jobs::Runner as JobRunner;
use drover_mcp::{Bridged, PluginTools};
use drover_models::Models;
use drover_native::Native;
use drover_process::{Environment, Helpers, Program, Spawner};
use drover_runtime::{ModelRuntimes, Runtime};
use drover_service::{ConfigWatch, Dispatcher, Reloader};
use drover_session_tools::SessionTools;
use drover_shipping::{Shipping, WorktreeSteps};
use drover_store::Store;
use drover_tools::{ToolContext, ToolProvider};
use drover_usage::ConfiguredBudgets;
use drover_workspace::Workspaces;

pub use drover_acp::{demo, host_if_asked};
pub use drover_codex::relay_if_asked;
pub use drover_copilot::{Cli as CopilotCli, PACKAGE as COPILOT_PACKAGE};

/// What Drover takes from the machine that it runs on.
#[derive(Clone)]
pub struct System {
    pub paths: StatePaths,
    pub helpers: Helpers,
    copilots: Pool,
    adapters: Arc<channels::Adapters>,
}

impl System {
    pub fn new(paths: StatePaths, spawner: Spawner, env: Environment) -> Self {
        Self {
            helpers: Helpers::new(spawner, env, paths.locks()),
            paths,
            copilots: Pool::default(),
            adapters: Arc::default(),
        }
    }

    pub fn of_this_process(paths: StatePaths) -> Self {
        Self::new(paths, Spawner::of_this_process(), Environment::of_this_process())
    }

    /// How the commands that give secrets are run.
    pub fn secret_runner(&self) -> Runner {
        let helpers = self.helpers.clone();
        Runner(Arc::new(move |provider: &SecretProvider, input: &str| {
            let SecretProvider { command, args, pass_env, env, .. } = provider.clone();
            let program = Program {
                command,
                args,
                cwd: "/".into(),
                passed: pass_env,
                env: env.into_iter().collect(),
            };
            helpers
                .run_blocking(&program, input, provider.deadline())
                .map_err(|error| error.to_string())
        }))
    }

    /// For a command that runs no turn, and so needs no session tools.
    pub fn snapshot(&self, config: Config) -> ConfigSnapshot {
        self.snapshot_for(config, Weak::new())
    }

    fn snapshot_for(&self, config: Config, delegator: Weak<Delegator>) -> ConfigSnapshot {
        let workspaces = self.workspaces();
        let Self { paths, helpers, copilots, adapters } = self.clone();
        let config = Arc::new(config);
        let channels = adapters.for_config(&config, &helpers, &paths);
        let hooks = Hooks::new(&config, &helpers);
        let agents = AcpHarnesses::new(Arc::clone(&config), paths.clone(), helpers.clone());

        let providers: Vec<Box<dyn ToolProvider>> = vec![
            Box::new(SessionTools::new(ToolMaker(delegator))),
            Box::new(PluginTools::new(&config, &helpers)),
        ];
        let models = Arc::new(Models::new(Arc::clone(&config), paths.clone(), helpers.env.clone()));
        let tool_context = Arc::new(ToolContext {
            config: Arc::clone(&config),
            paths: paths.clone(),
            helpers,
            hooks: hooks.clone(),
            providers,
        });
        let harnesses = Arc::new(Bridged::new(agents, Arc::clone(&tool_context)));
        let codex = Codex { models: Arc::clone(&models), tool_context: Arc::clone(&tool_context) };
        let copilot = Copilot {
            models: Arc::clone(&models),
            tool_context: Arc::clone(&tool_context),
            pool: copilots,
        };
        let mut others: Vec<Arc<dyn Runtime>> = vec![Arc::new(codex), Arc::new(copilot)];
        others.extend(CliBackend::all(&tool_context));
        let runtimes =
            Arc::new(ModelRuntimes { models, tool_context, built_in: Arc::new(Native), others });
        ConfigSnapshot { config, paths, harnesses, runtimes, hooks, channels, workspaces }
    }

    fn steps(&self) -> WorktreeSteps {
        let Self { paths, helpers, .. } = self.clone();
        WorktreeSteps::new(self.helpers.clone(), move |config| {
            Box::new(AcpHarnesses::new(config, paths.clone(), helpers.clone()))
        })
    }

    fn workspaces(&self) -> Workspaces {
        Workspaces::new(self.helpers.clone(), self.paths.state().to_owned(), self.paths.locks())
    }

    /// For a command that needs neither the config nor an engine.
    pub fn folders(&self, store: Store) -> Folders {
        Folders::new(store, self.paths.clone(), self.workspaces())
    }
}

pub struct App {
    pub engine: Engine,
    pub dispatcher: Dispatcher,
    system: System,
}

impl App {
    /// With a `watch`, the app follows changes to the config.
    pub async fn start(
        system: System,
        config: Config,
        role: Role,
        watch: Option<ConfigWatch>,
    ) -> Result<Self, Failure> {
        let store = open_store(&system.paths).await?;
        let owner = Owner::claim(&system.paths, role)?;
        // The engine's tools call the delegator, which calls the engine.
        let delegator = Arc::new_cyclic(|delegator| {
            let snapshot = system.snapshot_for(config, Weak::clone(delegator));
            let engine = Engine::new(
                owner,
                store,
                snapshot,
                Box::new(system.steps()),
                Box::new(ConfiguredBudgets),
            );
            Delegator::new(engine.clone(), outbox_sender(&engine))
        });
        delegator.follow_engine();
        let reloader = watch.map(|watch| {
            let system = system.clone();
            let delegator = Arc::downgrade(&delegator);
            Reloader {
                watch,
                build: Box::new(move |config| system.snapshot_for(config, delegator.clone())),
            }
        });
        let engine = delegator.engine().clone();
        let accounts = AccountStatuses::default();
        let shipping = Shipping::new(engine.clone(), system.helpers.clone(), accounts.clone());
        let (outbox, helpers) = (delegator.outbox().clone(), system.helpers.clone());
        let runner = JobRunner::new(
            engine.clone(),
            shipping.clone(),
            outbox.clone(),
            accounts.clone(),
            helpers,
        );
        let services = CommandServices {
            engine: engine.clone(),
            outbox,
            runner,
            accounts,
            shipping,
            logins: Logins::default(),
            delegator,
        };
        Ok(Self {
            engine,
            dispatcher: Dispatcher::new(services, system.helpers.clone(), reloader),
            system,
        })
    }

    pub fn outbox(&self) -> &OutboxSender {
        &self.dispatcher.services().outbox
    }

    /// Cuts off any running turn, and returns once every hook has been heard and every child has ended.
    pub async fn shutdown(self) {
        self.engine.shutdown(async {}).await;
        self.system.helpers.stop().await;
        self.engine.owner().release();
    }
}

fn outbox_sender(engine: &Engine) -> OutboxSender {
    let snapshots = engine.snapshots();
    OutboxSender::new(engine.store().clone(), engine.snapshot().paths.locks(), move |account| {
        let snapshot = snapshots.borrow();
        ChannelHandle::of(
            account,
            &snapshot.channels,
            &snapshot.config,
            &snapshot.paths,
            &snapshot.hooks,
        )
    })
}

/// Opens the database, and settles the turns of any process that died.
pub async fn open_store(paths: &StatePaths) -> Result<Store, Failure> {
    paths.create().map_err(|error| {
        FailureKind::Storage.because(format!(
            "Cannot create the state folder {}: {error}. Fix that, or set DROVER_STATE_DIR.",
            paths.state().display()
        ))
    })?;
    let store = Store::open(&paths.database())?;
    drover_engine::recover(&store, paths).await?;
    Ok(store)
}

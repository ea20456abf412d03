//! Opening a worker in a host. The host reads no config, so it is given the part that a start needs.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{AuthMode, Config, HarnessSettings, McpServer, StatePaths};
use drover_domain::{Failure, Worker, WorkerSpec};
use drover_host::Opening;
use drover_process::{Environment, Helpers};
use serde::{Deserialize, Serialize};

use crate::catalogue;
use crate::launch::AcpHarness;
use crate::registry::AcpContext;

/// Its paths are no `PathBuf`s, which JSON takes only in UTF-8.
#[derive(Serialize, Deserialize)]
struct Recipe {
    state: OsString,
    trusted: Vec<OsString>,
    settings: Option<HarnessSettings>,
    mcp_servers: Vec<(String, McpServer)>,
    timeout_seconds: NonZeroU64,
    gateway_has_auth: bool,
    /// The terms leave these out, since a host may write its terms to the disk.
    passed: drover_domain::Variables,
}

impl AcpHarness {
    pub async fn open_in_host(
        &self,
        spec: &WorkerSpec,
        detach_limit: Duration,
    ) -> Result<Box<dyn Worker>, Failure> {
        let AcpContext { config, paths, helpers } = &*self.context;
        let recipe = Recipe {
            passed: spec.variables.passed.clone(),
            state: paths.state().into(),
            trusted: config.trusted.iter().map(Into::into).collect(),
            settings: self.settings().cloned(),
            mcp_servers: config.acp.mcp_servers.clone().into_iter().collect(),
            timeout_seconds: config.acp.timeout_seconds,
            gateway_has_auth: config.gateway.auth.mode != Some(AuthMode::None),
        };
        drover_host::start(helpers, &paths.hosts(), self.id.clone(), spec, detach_limit, recipe)
            .await
    }
}

/// Runs a host if this process was started as one.
pub fn host_if_asked(start_logging: impl FnOnce(&StatePaths)) -> Option<ExitCode> {
    drover_host::serve_if_asked(async |opening: Opening<Recipe>| {
        let Opening { recipe, mut terms, spawner, owner, progress } = opening;
        terms.variables.passed = recipe.passed;
        let id = terms.harness.clone();
        let mut config = Config::default();
        config.trusted = recipe.trusted.into_iter().map(PathBuf::from).collect();
        config.acp.agents.extend(recipe.settings.map(|it| (id.clone(), it)));
        config.acp.mcp_servers.extend(recipe.mcp_servers);
        config.acp.timeout_seconds = recipe.timeout_seconds;
        config.gateway.auth.mode = (!recipe.gateway_has_auth).then_some(AuthMode::None);
        let paths = StatePaths::at(recipe.state.into());
        start_logging(&paths);
        let helpers = Helpers::new(spawner, Environment::of_this_process(), paths.locks());
        let row = catalogue::find(id.as_str()).unwrap_or(&catalogue::CUSTOM);
        let context = Arc::new(AcpContext { config: Arc::new(config), paths, helpers });
        AcpHarness { id, row, context }.open_here(terms, owner, progress).await
    })
}

//! The running CLIs. Sessions share one only if they share the agent, the home and the credential.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use drover_domain::{AgentId, Failure, NativeSessionId};
use drover_process::Program;
use drover_tools::ToolContext;
use parking_lot::Mutex;

use crate::access::{Access, sha256};
use crate::client::{Client, SessionHandle};

const TOKEN_VARIABLE: &str = "COPILOT_SDK_AUTH_TOKEN";
/// Where the account lives, and for a login, the way to the system's keyring.
const PASSED: [&str; 3] = ["COPILOT_GH_HOST", "DBUS_SESSION_BUS_ADDRESS", "GH_HOST"];

/// It outlasts a reload of the config.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<HashMap<PoolKey, Pooled>>>);

/// Names a CLI in the pool. An agent has at most one for its subscription, and one for all its own
/// providers.
#[derive(PartialEq, Eq, Hash)]
struct PoolKey {
    agent: AgentId,
    is_subscription: bool,
}

struct Pooled {
    /// Of all that it was started with, the token included.
    fingerprint: String,
    client: Arc<Client>,
}

pub struct Launch<'a> {
    pub tool_context: &'a ToolContext,
    pub agent: &'a AgentId,
    pub program: &'a Path,
    pub home: &'a Path,
    pub access: &'a Access,
}

impl Pool {
    /// A CLI that was started otherwise is retired: it ends with the last of its running turns.
    pub(crate) fn handle(
        &self,
        launch: &Launch<'_>,
        session: &NativeSessionId,
    ) -> Result<SessionHandle, Failure> {
        let ToolContext { config, helpers, .. } = launch.tool_context;
        let program = launch.program();
        let settings = config.copilot();
        let fingerprint = sha256(&format!(
            "{:?}",
            (&program.command, &program.env, &settings.hooks_config, settings.idle_timeout_seconds)
        ));
        let place = PoolKey {
            agent: launch.agent.clone(),
            is_subscription: !matches!(launch.access, Access::Own(_)),
        };
        let mut pooled = self.0.lock();
        pooled.retain(|_, it| it.client.is_open());
        if let Some(handle) = pooled
            .get(&place)
            .filter(|it| it.fingerprint == fingerprint)
            .and_then(|it| it.client.handle(session))
        {
            return Ok(handle);
        }
        let handle = Client::start(&program, Arc::clone(config), helpers, session)?;
        pooled.insert(place, Pooled { fingerprint, client: Arc::clone(&handle.client) });
        Ok(handle)
    }

    pub(crate) fn retire(&self, client: &Arc<Client>) {
        self.0.lock().retain(|_, it| !Arc::ptr_eq(&it.client, client));
    }
}

impl Launch<'_> {
    /// No variable of Drover's that holds a token gets through, so the CLI has no other to fall back on.
    fn program(&self) -> Program {
        let mut args = vec!["--server", "--stdio", "--no-auto-update"];
        let mut env = vec![("COPILOT_HOME", self.home.display().to_string())];
        match self.access {
            Access::LoggedIn => {}
            Access::Token(token) => {
                args.extend(["--auth-token-env", TOKEN_VARIABLE]);
                env.push((TOKEN_VARIABLE, token.value.clone()));
            }
            // Our own proxy must not be looked for behind the user's.
            Access::Own(_) => {
                env.extend(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1".to_owned())));
            }
        }
        if !matches!(self.access, Access::LoggedIn) {
            args.push("--no-auto-login");
            env.push(("COPILOT_DISABLE_KEYTAR", "1".to_owned()));
        }
        let own = env.into_iter().map(|(name, value)| (name.to_owned(), value));
        Program {
            command: self.program.display().to_string(),
            args: args.into_iter().map(str::to_owned).collect(),
            cwd: self.home.to_owned(),
            passed: PASSED.map(str::to_owned).into(),
            env: self.tool_context.config.copilot().env.clone().into_iter().chain(own).collect(),
        }
    }
}

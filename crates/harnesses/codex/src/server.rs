//! One running app-server. Its owner pulls from it, so a fast one is held back by its own pipe.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use drover_codex_home::Terms;
use drover_config::create_private;
use drover_domain::text::{abridge, excerpt};
use drover_domain::{AgentId, Failure, FailureKind, ProcessOwner, Redactor, Shutdown};
use drover_process::{Child, Command, HelperError, Lease, Pipes, Program};
use drover_rpc::{CallId, Connection, Error, ErrorObject, PeerId};
use futures_util::FutureExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::unix::pipe;

use crate::account::CodexDefaults;
use crate::wire::{Incoming, UNWANTED};
use crate::{Codex, PACKAGE};

/// Of major version 0. Drover relies on parts of the protocol that are marked experimental.
const OLDEST_MINOR: u32 = 172;
/// On its first start in a home it indexes every stored thread.
const CALL_DEADLINE: Duration = Duration::from_secs(90);
const MAX_BACKLOG: usize = 4096;
/// In its home: where a thread works that is to see no workspace.
pub const NOWHERE: &str = "no-workspace";

pub struct Server {
    link: Connection<pipe::Receiver>,
    child: Child,
    /// What came while a call was waiting.
    backlog: VecDeque<Incoming>,
    is_lost: bool,
    redactor: Redactor,
    pub nowhere: PathBuf,
    /// Once it has been asked.
    pub defaults: Option<CodexDefaults>,
    _lease: Option<Lease>,
}

pub enum CallError {
    Refused { method: &'static str, words: String },
    Lost(Failure),
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Lost(failure) => failure,
            CallError::Refused { method, words } => FailureKind::Agent
                .because(format!("Codex refused {method}: {}.", words.trim_end_matches('.'))),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Greeting {
    /// `<client>/<the server's version> (<system>)`.
    #[serde(default)]
    user_agent: String,
}

impl Server {
    /// With an `owner` the server is a session's, and holds its lock for as long as it lives.
    pub async fn start(
        codex: &Codex,
        agent: &AgentId,
        owner: Option<&ProcessOwner>,
        overrides: &[String],
        terms: &Terms,
    ) -> Result<Self, Failure> {
        let path = codex.program()?;
        let own = &codex.config().codex().app_server.env;
        let folder = codex.tool_context.paths.agent(agent);
        let home = drover_codex_home::prepare(&codex.users_environment(), &folder, terms)?;
        let overrides = overrides.iter().chain([&home.users_index]).flat_map(|it| ["-c", it]);
        let isolation = (drover_codex_home::VARIABLE.to_owned(), home.path.display().to_string());
        let program = Program {
            command: path.display().to_string(),
            args: ["app-server"].into_iter().chain(overrides).map(str::to_owned).collect(),
            cwd: home.path.join(NOWHERE),
            passed: home.variables,
            env: own.clone().into_iter().chain([isolation]).collect(),
        };
        let (child, pipes, lease) = spawn(codex, &program, owner).map_err(|error| {
            FailureKind::Launch.because(format!("Codex, {}, {error}.", program.command))
        })?;
        let mut this = Self {
            link: Connection::new(pipes.stdout, pipes.stdin).unversioned(),
            child,
            backlog: VecDeque::new(),
            is_lost: false,
            redactor: codex.config().redactor.clone(),
            nowhere: program.cwd,
            defaults: None,
            _lease: lease,
        };
        if let Err(problem) = this.greet().await {
            this.stop(Shutdown::Fast).await;
            return Err(FailureKind::Launch.because(format!(
                "{problem}\nDrover works with Codex 0.{OLDEST_MINOR}.0 and later 0.x versions; `npm install -g {PACKAGE}` installs the tested one."
            )));
        }
        Ok(this)
    }

    async fn greet(&mut self) -> Result<(), String> {
        let client = json!({ "name": "drover", "version": env!("CARGO_PKG_VERSION") });
        let capabilities =
            json!({ "experimentalApi": true, "optOutNotificationMethods": UNWANTED });
        let Greeting { user_agent } = self
            .call("initialize", json!({ "clientInfo": client, "capabilities": capabilities }))
            .await
            .map_err(|error| Failure::from(error).message)?;
        let version = user_agent.split(['/', ' ']).nth(1).unwrap_or("unknown");
        let minor = version.strip_prefix("0.").and_then(|it| it.split('.').next()?.parse().ok());
        if minor.is_none_or(|minor: u32| minor < OLDEST_MINOR) {
            return Err(format!(
                "The Codex app-server is version {}, which is not supported.",
                excerpt(version, 40)
            ));
        }
        self.link.notify("initialized", json!({})).map_err(|error| error.to_string())
    }

    /// Whether it can still be asked anything.
    pub fn is_alive(&mut self) -> bool {
        !self.is_lost && self.child.ended().now_or_never().is_none()
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Result<T, CallError> {
        let backlog = &mut self.backlog;
        let result = self.link.call(method, params, CALL_DEADLINE, |_, message| {
            let incoming = Incoming::read(message).ok().flatten();
            backlog.extend(incoming.filter(|_| backlog.len() < MAX_BACKLOG));
        });
        match result.await.and_then(|it| Ok(serde_json::from_str(it.get())?)) {
            Ok(result) => Ok(result),
            Err(Error::Refused(error)) => Err(self.refusal(method, &error.to_string())),
            Err(error) => Err(CallError::Lost(self.lose(error).await)),
        }
    }

    pub fn refusal(&self, method: &'static str, words: &str) -> CallError {
        CallError::Refused { method, words: excerpt(&self.redactor.clean(words), 500).into_owned() }
    }

    /// Its response comes from [`next`](Self::next).
    pub fn request(&mut self, method: &str, params: Value) -> Result<CallId, Error> {
        self.link.request(method, params)
    }

    pub fn respond(&self, id: &PeerId, result: Value) -> Result<(), Error> {
        self.link.respond(id, result)
    }

    pub fn refuse(&self, id: &PeerId, why: &str) -> Result<(), Error> {
        self.link.refuse(id, &ErrorObject::invalid_params(why))
    }

    /// Cancel-safe. An error goes to [`lose`](Self::lose).
    pub async fn next(&mut self) -> Result<Incoming, Error> {
        if let Some(incoming) = self.backlog.pop_front() {
            return Ok(incoming);
        }
        loop {
            let read = self.link.recv(|_, message| Incoming::read(message).transpose());
            if let Some(incoming) = read.await? {
                return Ok(incoming?);
            }
        }
    }

    /// Ends it, and says what became of it.
    pub async fn lose(&mut self, error: Error) -> Failure {
        let has_left = matches!(error, Error::Closed);
        self.stop(if has_left { Shutdown::Graceful } else { Shutdown::Fast }).await;
        let (kind, cause) = if has_left {
            (FailureKind::AgentExited, format!("ended with {}", self.child.ended().await))
        } else {
            (FailureKind::AgentUnresponsive, format!("was stopped, as {error}"))
        };
        let said = self.redactor.clean(self.child.stderr_tail());
        let text = format!(
            "The Codex app-server {cause}. The next turn starts it anew.\n{}",
            abridge(&said, 1000)
        );
        kind.because(text.trim_end())
    }

    /// Returns once it and all that it started have ended.
    pub async fn stop(&mut self, shutdown: Shutdown) {
        self.is_lost = true;
        self.link.hang_up();
        self.child.stop(shutdown);
        self.child.ended().await;
    }
}

fn spawn(
    codex: &Codex,
    program: &Program,
    owner: Option<&ProcessOwner>,
) -> Result<(Child, Pipes, Option<Lease>), HelperError> {
    let helpers = &codex.tool_context.helpers;
    create_private(&program.cwd)?;
    let Some(owner) = owner.cloned() else {
        return helpers.start(program).map(|(child, pipes, lease)| (child, pipes, Some(lease)));
    };
    let passed: Vec<_> = program.passed.iter().map(String::as_str).collect();
    let mut env = helpers.env.allowlisted(&passed);
    program.env.iter().for_each(|(name, value)| env.set(name, value));
    let (child, pipes) = helpers.spawner.spawn(Command {
        program: program.command.clone().into(),
        args: program.args.iter().map(Into::into).collect(),
        cwd: program.cwd.clone(),
        env,
        owner,
    })?;
    Ok((child, pipes, None))
}

//! The hook relay. Codex runs a `command` around each of its own tools and before it ends a turn. That
//! reaches a socket which is there only while the turn runs, and Drover's plugins answer.
//!
//! Only the hooks that some plugin has are set, so that without one it costs nothing.

mod call;
mod command;

use std::io;
use std::path::PathBuf;

use drover_config::create_private;
use drover_domain::{Failure, FailureKind, NativeSessionId, WorkerSpec};
use drover_hooks::{Hook, joined};
use drover_process::by_short_name;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::{UnixListener, UnixStream};

pub use self::call::{Call, HookEvent};
pub use self::command::relay_if_asked;
use crate::Codex;
use crate::server::Server;
use crate::wire::Page;

const EVENTS: [(Hook, &str); 3] = [
    (Hook::BeforeToolCall, "PreToolUse"),
    (Hook::AfterToolCall, "PostToolUse"),
    (Hook::BeforeAgentFinalize, "Stop"),
];
/// Codex's name for the hooks that come from its command line.
pub const SOURCE: &str = "sessionFlags";

pub struct HookRelay {
    socket: PathBuf,
    /// One for each hook, after the switch for them all.
    overrides: Vec<String>,
}

/// The socket goes with it.
pub struct Listener {
    listener: UnixListener,
    socket: PathBuf,
}

#[derive(Deserialize)]
struct Folder {
    hooks: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    key: String,
    source: String,
    enabled: bool,
    current_hash: String,
    trust_status: String,
}

impl HookRelay {
    pub fn new(codex: &Codex, spec: &WorkerSpec) -> Result<Self, Failure> {
        let tool_context = &codex.tool_context;
        let socket =
            tool_context.paths.agent(&spec.agent).join("codex-relay").join(spec.key.digest());
        let mut overrides = Vec::new();
        for (hook, event) in EVENTS.into_iter().filter(|(hook, _)| tool_context.hooks.has(*hook)) {
            let executable = tool_context.helpers.spawner.executable();
            let line = command::line(executable, &socket, hook == Hook::BeforeToolCall)
                .ok_or_else(|| {
                    unavailable("the path of Drover or of its state folder is not UTF-8")
                })?;
            overrides.push(format!(
                "hooks.{event}=[{{hooks=[{{type=\"command\",command={},timeout={}}}]}}]",
                json!(line),
                command::CODEX_HOOK_TIMEOUT.as_secs()
            ));
        }
        if !overrides.is_empty() {
            overrides.insert(0, "features.hooks=true".to_owned());
        }
        Ok(Self { socket, overrides })
    }

    pub fn overrides(&self) -> &[String] {
        &self.overrides
    }

    /// A thread's `params`, with trust in our hooks and in no others.
    pub async fn trusted(&self, server: &mut Server, mut params: Value) -> Result<Value, Failure> {
        let scope = json!({ "cwds": [server.nowhere] });
        let trust = |it: Listed| (it.key, json!({ "trusted_hash": it.current_hash }));
        let state: Vec<_> = self.ours(server, scope).await?.into_iter().map(trust).collect();
        if let Some(config) = params.get_mut("config").filter(|_| !state.is_empty()) {
            *config = joined(config.take(), json!({ "hooks.state": Value::from_iter(state) }));
        }
        Ok(params)
    }

    /// Codex passes over a hook that it does not trust, or that its administrator has turned off.
    pub async fn verify(
        &self,
        server: &mut Server,
        thread: &NativeSessionId,
    ) -> Result<(), Failure> {
        let listed = self.ours(server, json!({ "threadId": thread })).await?;
        let active = listed.iter().filter(|it| it.enabled && it.trust_status == "trusted").count();
        if active < self.overrides.len().saturating_sub(1) {
            return Err(unavailable(
                "Codex does not take Drover's hooks; its managed settings may forbid them",
            ));
        }
        Ok(())
    }

    async fn ours(&self, server: &mut Server, scope: Value) -> Result<Vec<Listed>, Failure> {
        if self.overrides.is_empty() {
            return Ok(Vec::new());
        }
        let Page::<Folder> { data } = server.call("hooks/list", scope).await?;
        Ok(data.into_iter().flat_map(|it| it.hooks).filter(|it| it.source == SOURCE).collect())
    }

    /// `None` if no plugin has a hook that needs it.
    pub fn listen(&self) -> Result<Option<Listener>, Failure> {
        let bind = || {
            self.socket.parent().map(create_private).transpose()?;
            // Only this session uses that name, so what is there is left from a crash.
            let _ = std::fs::remove_file(&self.socket);
            let listener = by_short_name(&self.socket, UnixListener::bind)?;
            Ok(Listener { listener, socket: self.socket.clone() })
        };
        (!self.overrides.is_empty()).then(bind).transpose().map_err(|error: io::Error| {
            unavailable(&format!("{} cannot be opened: {error}", self.socket.display()))
        })
    }
}

impl Listener {
    /// Cancel-safe.
    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.listener.accept().await?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.socket);
    }
}

pub fn unavailable(why: &str) -> Failure {
    FailureKind::Policy.because(format!(
        "{}: {why}. Codex does not work on without the plugins' hooks. Fix that, and send /continue.",
        command::UNAVAILABLE
    ))
}

//! A running Claude CLI, and its bridge.

use drover_domain::text::{excerpt, list};
use drover_domain::{Failure, FailureKind, Image, RunId, Shutdown};
use drover_mcp::RuntimeBridge;
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::events::{Event, System};
use super::launch::{LaunchSettings, SERVER, Start, TOOL_PREFIX};
use crate::process::Process;
use crate::{CliBackend, Site};

pub struct RunningCli {
    pub setup: LaunchSettings,
    pub process: Process,
    pub bridge: Option<RuntimeBridge>,
    backend: CliBackend,
}

impl RunningCli {
    pub fn start(
        backend: &CliBackend,
        site: &Site,
        setup: LaunchSettings,
        start: &Start<'_>,
    ) -> Result<Self, Failure> {
        let mut bridge = None;
        let mut endpoints = Vec::new();
        if !setup.tools.is_empty() {
            let opened = RuntimeBridge::open(SERVER, &setup.tools).map_err(|error| {
                FailureKind::Launch.because(format!(
                    "The MCP bridge cannot listen: {error}. Turn off {}.",
                    backend.key("bundleMcp")
                ))
            })?;
            bridge = Some(opened.0);
            endpoints = opened.1;
        }
        let (args, env) = setup.command(backend, start, endpoints.first());
        let process = Process::start(backend, site, args, env)?;
        let this = Self { setup, process, bridge, backend: backend.clone() };
        this.request(&this.setup.greeting());
        Ok(this)
    }

    fn send(&self, line: &Value) {
        self.process.send(format!("{line}\n"));
    }

    fn request(&self, request: &Value) {
        let id = RunId::random();
        self.send(&json!({ "type": "control_request", "request_id": id, "request": request }));
    }

    pub fn interrupt(&self) {
        self.request(&json!({ "subtype": "interrupt" }));
    }

    /// For the model, whatever it looks like.
    pub fn say(&self, text: &str, images: &[Image]) {
        let image = |it: &Image| json!({ "type": "image", "source": { "type": "base64", "media_type": it.media_type, "data": it.base64 } });
        // A CLI that does not know `client_composed` would take that for one of its commands.
        let guard = if text.trim_start().starts_with('/') { "[Message]\n" } else { "" };
        let text = json!({ "type": "text", "text": format!("{guard}{text}") });
        let content: Value = images.iter().map(image).chain([text]).collect();
        self.send(&json!({ "type": "user", "message": { "role": "user", "content": content }, "client_composed": true }));
    }

    pub fn compact(&self, focus: &str) {
        let content = format!("/compact {focus}");
        self.send(&json!({ "type": "user", "message": { "role": "user", "content": content.trim_end() } }));
    }

    /// Drops what it has said since its last turn. Returns whether it still runs.
    pub fn catch_up(&mut self) -> bool {
        while let Some(line) = self.process.line().now_or_never() {
            if !matches!(line, Ok(Some(_))) {
                return false;
            }
        }
        true
    }

    /// After an error it is of no further use. Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Failure> {
        let Some(line) = self.process.line().await? else {
            let exit = self.process.stop(Shutdown::Fast).await;
            return Err(self.process.failure(exit, &self.process.stderr()));
        };
        let id = &self.backend.id;
        let event = drover_domain::json::from_str(&line).unwrap_or(Event::Other);
        match &event {
            Event::System(System::Init { tools, mcp_servers }) => {
                let own: Vec<_> = tools.iter().filter(|it| !it.starts_with(TOOL_PREFIX)).collect();
                if !own.is_empty() {
                    return Err(FailureKind::Policy.because(format!(
                        "{id} has tools that would get round Drover's permissions, so it was stopped: {}. Take them out of its command or its managed settings.",
                        excerpt(&list(own), 300)
                    )));
                } else if self.bridge.is_some()
                    && mcp_servers.iter().all(|it| it.status == "failed")
                {
                    return Err(FailureKind::Launch.because(format!(
                        "{id} did not connect to the MCP bridge. Check that its settings allow MCP servers, or turn off {}.",
                        self.backend.key("bundleMcp")
                    )));
                }
            }
            Event::ControlRequest { request_id } => {
                let response = json!({ "subtype": "error", "request_id": request_id, "error": "Nobody can be asked." });
                self.send(&json!({ "type": "control_response", "response": response }));
            }
            Event::ControlResponse { response } => {
                if let Some(error) = &response.error {
                    return Err(FailureKind::Agent.because(format!(
                        "{id} refused a request: {}. Run `claude update`.",
                        self.backend.quote(error)
                    )));
                }
            }
            _ => {}
        }
        Ok(event)
    }
}

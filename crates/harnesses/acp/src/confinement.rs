//! What a worker tells of its sandbox: the hosts that a command asks for, and the writes that fail.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use drover_domain::{Decision, Endpoint, Notice, Opening, Signal, Ticket, ToolCall};
use drover_sandbox::{HostGate, Sandbox};

const MAX_WARNINGS: usize = 3;
/// Agents report their use to these in the background. Nobody is woken for that.
#[rustfmt::skip]
const TELEMETRY: &[&str] = &[
    "*.sentry.io", "*.datadoghq.com", "*.statsig.com", "statsig.anthropic.com", "ab.chatgpt.com",
    "play.googleapis.com", "*.rum.aliyuncs.com", "collector.github.com",
];

pub struct Confinement {
    sandbox: Arc<Sandbox>,
    workspace: PathBuf,
    /// Whether the agent's own hosts are known, and so allowed already.
    knows_hosts: bool,
    asked: HashMap<Ticket, Endpoint>,
    /// Those that have been given in this turn.
    warnings: HashSet<String>,
}

impl Confinement {
    pub fn new(sandbox: Arc<Sandbox>, workspace: PathBuf, knows_hosts: bool) -> Self {
        Self { sandbox, workspace, knows_hosts, asked: HashMap::new(), warnings: HashSet::new() }
    }

    /// An answer counts for one turn, and between turns nobody is asked.
    pub fn reset(&mut self, is_in_turn: bool) {
        self.sandbox.gate().inspect(|it| it.reset(is_in_turn));
        self.asked.clear();
        self.warnings.clear();
    }

    /// What it has tried to reach as it started, when nobody could be asked.
    pub fn refusals(&self) -> impl Iterator<Item = String> + use<> {
        let gate = self.sandbox.gate().filter(|_| !self.knows_hosts);
        let hosts = gate.map(HostGate::refused).unwrap_or_default().into_iter();
        hosts.take(MAX_WARNINGS).map(|it| Opening::Host(it).explain_refusal())
    }

    /// Cancel-safe.
    pub async fn next_host(&self) -> Option<Endpoint> {
        Some(self.sandbox.gate()?.next().await)
    }

    /// Before the turn's first tool, it is the agent's own program that calls, and no command.
    pub fn ask(&mut self, host: Endpoint, ticket: Ticket, has_used_tool: bool) -> Option<Signal> {
        let mut telemetry = TELEMETRY.iter().filter_map(|it| it.parse::<Endpoint>().ok());
        if (self.knows_hosts && !has_used_tool) || telemetry.any(|it| it.admits(&host.host(), 443))
        {
            self.sandbox.gate()?.dismiss(&host);
            return None;
        }
        let call = ToolCall::for_host(format!("host-{}", ticket.0), &host);
        self.asked.insert(ticket, host);
        Some(Signal::Permission(ticket, Box::new(call)))
    }

    pub fn answer(&mut self, ticket: Ticket, decision: Decision) {
        if let Some((gate, host)) = self.sandbox.gate().zip(self.asked.remove(&ticket)) {
            gate.answer(&host, decision != Decision::Deny);
        }
    }

    pub fn warning_about(&mut self, call: &ToolCall) -> Option<Notice> {
        if call.status.is_open() || self.warnings.len() >= MAX_WARNINGS {
            return None;
        }
        let text = self.sandbox.policy().explain_blocked_write(&call.output, &self.workspace)?;
        self.warnings.insert(text.clone()).then(|| Notice::warning(text))
    }
}

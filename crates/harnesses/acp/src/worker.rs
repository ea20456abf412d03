//! One conversation in one agent process.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use async_trait::async_trait;
use drover_domain::{
    Chosen, Decision, Failure, FailureKind, NativeSessionId, Notice, Prompt, RunId, Shutdown,
    Signal, Ticket, TurnEvent, TurnOptions, Worker, WorkerState,
};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::attachment_dir::AttachmentDir;
use crate::attachments::{self, AcceptedContent};
use crate::configure::Configure;
use crate::confinement::Confinement;
use crate::controls::Control;
use crate::folder::{Adjustments, Watch};
use crate::link::{AgentLink, Step};
use crate::login_watch::LoginWatch;
use crate::state::Item;

const CLOSE_DEADLINE: Duration = Duration::from_secs(2);
/// Longer than the supervisor takes; only a process outside the tree can keep stdout open so long.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
const MAX_PARTING_BYTES: usize = 1 << 20;

pub struct AcpWorker {
    link: AgentLink,
    native_id: NativeSessionId,
    abilities: Abilities,
    asking_mode: Option<String>,
    /// From its start, until they have been told.
    warnings: Vec<Notice>,
    attachment_dir: Option<AttachmentDir>,
    confinement: Option<Confinement>,
    /// The folder's, until they have been sent.
    instructions: Option<String>,
    watch: Option<Watch>,
    login: Option<LoginWatch>,
    /// It follows the tool call that it is about.
    blocked_write: Option<Notice>,
    is_in_turn: bool,
    /// What starts after this is a command of the agent's, and no server of its own.
    first_prompt_at: Option<Instant>,
}

/// What a conversation is given each time that it is opened.
pub struct ConversationSetup {
    pub cwd: PathBuf,
    pub servers: Vec<acp::McpServer>,
    /// Servers of ours, which an agent that cannot reach them goes without.
    pub bridges: Vec<acp::McpServer>,
    pub meta: Option<acp::Meta>,
}

impl ConversationSetup {
    /// With no servers.
    pub fn bare(cwd: PathBuf, adjustments: &Adjustments) -> Self {
        Self {
            cwd: adjustments.cwd.clone().unwrap_or(cwd),
            servers: Vec::new(),
            bridges: Vec::new(),
            meta: adjustments.meta.as_object().cloned(),
        }
    }
}

#[derive(Clone, Copy)]
struct Abilities {
    close: bool,
    steer: bool,
    accepted: AcceptedContent,
}

impl AcpWorker {
    pub async fn open(
        mut link: AgentLink,
        setup: ConversationSetup,
        resume: Option<NativeSessionId>,
        asking_mode: Option<String>,
    ) -> Result<Self, Failure> {
        match handshake(&mut link, setup, resume).await {
            Ok((native_id, abilities, warning)) => Ok(Self {
                link,
                native_id,
                abilities,
                asking_mode,
                warnings: Vec::from_iter(warning),
                attachment_dir: None,
                confinement: None,
                instructions: None,
                watch: None,
                login: None,
                blocked_write: None,
                is_in_turn: false,
                first_prompt_at: None,
            }),
            Err(failure) => {
                link.stop(Shutdown::Fast).await;
                Err(failure)
            }
        }
    }

    pub fn in_sandbox(
        self,
        attachment_dir: Option<AttachmentDir>,
        confinement: Option<Confinement>,
    ) -> Self {
        let mut warnings = self.warnings;
        warnings.extend(confinement.iter().flat_map(Confinement::refusals).map(Notice::warning));
        Self { warnings, attachment_dir, confinement, ..self }
    }

    pub fn with(
        mut self,
        Adjustments { notices, instructions, watch, .. }: Adjustments,
        login: Option<LoginWatch>,
    ) -> Self {
        self.warnings.extend(notices);
        Self { instructions, watch, login, ..self }
    }

    fn has_new_settings(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::finds_settings)
    }

    fn begin_turn(&mut self) {
        self.is_in_turn = true;
        self.confinement.iter_mut().for_each(|it| it.reset(true));
    }

    fn end_turn(&mut self) {
        self.is_in_turn = false;
        self.confinement.iter_mut().for_each(|it| it.reset(false));
        self.login.iter_mut().for_each(LoginWatch::accept_change);
    }

    /// Waits for the agent, or for its sandbox to ask about a host. Cancel-safe.
    async fn listen(&mut self) -> Result<Option<Signal>, drover_rpc::Error> {
        let Self { link, confinement, .. } = self;
        let Some(confinement) = confinement else { return link.pump().await.map(|()| None) };
        tokio::select! {
            // An agent announces a tool before it runs, so that is read first.
            biased;
            pumped = link.pump() => pumped.map(|()| None),
            Some(host) = confinement.next_host() => {
                let state = &mut link.acp_state;
                Ok(confinement.ask(host, state.next_ticket(), state.has_used_tool()))
            }
        }
    }
}

async fn handshake(
    link: &mut AgentLink,
    mut setup: ConversationSetup,
    resume: Option<NativeSessionId>,
) -> Result<(NativeSessionId, Abilities, Option<Notice>), Failure> {
    let acp::InitializeResponse { agent_capabilities: agent, meta, .. } = initialize(link).await?;
    check_transports(link, &agent.mcp_capabilities, &setup.servers)?;
    if agent.mcp_capabilities.http && link.place().is_none() {
        setup.servers.append(&mut setup.bridges);
    }
    let no_bridge = || {
        let why = match link.place() {
            Some(place) => format!("runs on {place}, and our MCP bridge listens only here"),
            None => "cannot reach MCP servers over HTTP".to_owned(),
        };
        Notice::warning(format!("{} {why}, so it gets none of Drover's tools.", link.id))
    };
    let warning = (!setup.bridges.is_empty()).then(no_bridge);
    let (native_id, answer) = match resume {
        Some(id) => {
            link.acp_state.session = id.to_string();
            (id, reopen(link, &agent, setup).await?)
        }
        None => create(link, setup).await?,
    };
    link.acp_state.controls.absorb(&answer);
    let steer = can_steer(meta);
    let accepted = AcceptedContent {
        images: agent.prompt_capabilities.image,
        text_files: agent.prompt_capabilities.embedded_context,
        audio: agent.prompt_capabilities.audio,
    };
    Ok((
        native_id,
        Abilities { close: agent.session_capabilities.close.is_some(), steer, accepted },
        warning,
    ))
}

pub fn can_steer(meta: Option<acp::Meta>) -> bool {
    meta.is_some_and(|meta| {
        Value::Object(meta).pointer("/steering/supported") == Some(&Value::Bool(true))
    })
}

pub async fn initialize(link: &mut AgentLink) -> Result<acp::InitializeResponse, Failure> {
    // We offer neither files nor terminals: agents do that work themselves, after asking.
    // With notices, they keep their own warnings out of the reply.
    let options = acp::SessionConfigOptionsCapabilities::new()
        .boolean(acp::BooleanConfigOptionCapabilities::new());
    let session = acp::ClientSessionCapabilities::new()
        .notices(acp::NoticeCapabilities::new())
        .config_options(options);
    let forms = acp::ElicitationCapabilities::new().form(acp::ElicitationFormCapabilities::new());
    let meta = link.row.client_meta.and_then(|it| serde_json::from_str::<acp::Meta>(it).ok());
    let request = acp::InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(
            acp::ClientCapabilities::new().session(session).elicitation(forms).meta(meta),
        )
        .client_info(acp::Implementation::new("drover", env!("CARGO_PKG_VERSION")));
    let answer: acp::InitializeResponse = link.call("initialize", request).await?;
    if answer.protocol_version != ProtocolVersion::V1 {
        return Err(FailureKind::Launch.because(format!(
            "{} speaks ACP version {}, and Drover version 1. Install a release of it that speaks 1.",
            link.id, answer.protocol_version
        )));
    }
    link.acp_state.name_and_version =
        answer.agent_info.as_ref().map(|it| format!("{} {}", it.name, it.version));
    Ok(answer)
}

fn check_transports(
    link: &AgentLink,
    offered: &acp::McpCapabilities,
    servers: &[acp::McpServer],
) -> Result<(), Failure> {
    let unsupported = servers.iter().find_map(|server| match server {
        acp::McpServer::Http(server) if !offered.http => Some((&server.name, "HTTP")),
        acp::McpServer::Sse(server) if !offered.sse => Some((&server.name, "SSE")),
        _ => None,
    });
    unsupported.map_or(Ok(()), |(name, transport)| {
        Err(FailureKind::UnsupportedOption.because(format!(
            "{} cannot reach the MCP server {name:?} over {transport}. \
             Move it to acp.agents.<id>.mcpServers of the agents that can.",
            link.id
        )))
    })
}

pub async fn create(
    link: &mut AgentLink,
    ConversationSetup { cwd, servers, meta, .. }: ConversationSetup,
) -> Result<(NativeSessionId, Value), Failure> {
    let request = acp::NewSessionRequest::new(cwd).mcp_servers(servers).meta(meta);
    let answer: Value = link.call("session/new", request).await?;
    let text = answer.get("sessionId").and_then(Value::as_str).unwrap_or_default();
    let id = text.parse().map_err(|error| {
        FailureKind::AgentUnresponsive
            .because(format!("{} answered session/new wrongly: {error}.", link.id))
    })?;
    text.clone_into(&mut link.acp_state.session);
    Ok((id, answer))
}

/// Resuming is preferred, since loading replays the whole history only for us to drop it.
async fn reopen(
    link: &mut AgentLink,
    agent: &acp::AgentCapabilities,
    ConversationSetup { cwd, servers, meta, .. }: ConversationSetup,
) -> Result<Value, Failure> {
    let session = link.acp_state.session.clone();
    let answer = if agent.session_capabilities.resume.is_some() {
        let request =
            acp::ResumeSessionRequest::new(session.clone(), cwd).mcp_servers(servers).meta(meta);
        link.try_call("session/resume", request).await?.map_err(|refusal| refusal.message)
    } else if agent.load_session {
        let request =
            acp::LoadSessionRequest::new(session.clone(), cwd).mcp_servers(servers).meta(meta);
        link.try_call("session/load", request).await?.map_err(|refusal| refusal.message)
    } else {
        Err(format!("{} cannot load sessions.", link.id))
    };
    answer.map_err(|cause| {
        FailureKind::SessionLoad.because(format!(
            "The conversation {session} could not be loaded. {cause}\n\
             The session is unchanged. Try again, or start afresh with /new (--new in a script)."
        ))
    })
}

#[async_trait]
impl Worker for AcpWorker {
    fn state(&self) -> WorkerState {
        let controls = &self.link.acp_state.controls;
        let current = |control: &Control| control.current.clone();
        WorkerState {
            native_id: self.native_id.clone(),
            model: controls.model().map(current),
            stand_in: None,
            mode: controls.mode().map(current),
            models: controls.models(),
            modes: controls.modes(),
            can_steer: self.abilities.steer,
            machine: self.link.place().map(str::to_owned),
            commands: self.link.acp_state.commands.clone(),
            title: self.link.acp_state.title.clone(),
            cost: self.link.acp_state.cost.clone(),
            tool_use: crate::configure::tool_use(&self.link, self.asking_mode.as_deref()),
        }
    }

    fn asks_enough_for(&self, profile: drover_domain::PermissionProfile) -> bool {
        crate::configure::asks_enough(&self.link, self.asking_mode.as_deref(), profile)
    }

    async fn configure(&mut self, options: &TurnOptions) -> Result<Vec<Notice>, Failure> {
        let asking_mode = self.asking_mode.as_deref();
        let is_confined = self.attachment_dir.is_some();
        let notices = Configure::run(&mut self.link, asking_mode, is_confined, options).await?;
        let early = self.link.acp_state.early_notices.drain(..);
        Ok(self.warnings.drain(..).chain(early).chain(notices).collect())
    }

    fn prompt(&mut self, Prompt { text, files, .. }: &Prompt) -> Result<(), Failure> {
        let passed = self.attachment_dir.as_ref().map(|it| it.pass(files)).transpose()?;
        let files = passed.as_ref().unwrap_or(files);
        let mut content = vec![(**text).into()];
        let voices = files.iter().filter(|it| it.is_voice);
        content.extend(voices.filter_map(|it| attachments::voice(it, self.abilities.accepted)));
        for file in files.iter().filter(|it| !it.is_voice) {
            let (block, notice) =
                attachments::block(file, self.abilities.accepted, self.link.place());
            content.push(block);
            if let Some(notice) = notice {
                self.link.acp_state.notice(notice);
            }
        }
        // A command of the agent's would take them for its arguments, or drop them.
        content.extend(self.instructions.take_if(|_| !text.starts_with('/')).map(Into::into));
        let call = self.link.send("session/prompt", content, None)?;
        self.begin_turn();
        self.first_prompt_at.get_or_insert_with(Instant::now);
        self.link.acp_state.begin_turn(call);
        Ok(())
    }

    fn steer(&mut self, _: &RunId, text: &str) -> Result<(), Failure> {
        // Without this, an agent whose turn has just ended would start one that nobody follows.
        let meta = [("steering".to_owned(), json!({ "idleBehavior": "promptRequired" }))];
        let call = self.link.send(
            "_session/steering",
            vec![text.into()],
            Some(meta.into_iter().collect()),
        )?;
        self.link.acp_state.begin_steering(call);
        Ok(())
    }

    async fn next(&mut self) -> Signal {
        if !self.is_in_turn && self.has_new_settings() {
            let why = format!("The folder has gained settings, so {} starts anew.", self.link.id);
            return Signal::Gone(FailureKind::Policy.because(why));
        }
        if let Some(notice) = self.blocked_write.take() {
            return Signal::Event(TurnEvent::Notice(notice));
        }
        loop {
            match self.link.acp_state.pop() {
                Some(Item::Signal(signal)) => {
                    match &signal {
                        Signal::Event(TurnEvent::Tool(call)) => {
                            let warning =
                                self.confinement.as_mut().and_then(|it| it.warning_about(call));
                            self.blocked_write = warning;
                        }
                        Signal::Woke(_) => self.begin_turn(),
                        Signal::Rested if !self.link.acp_state.is_prompted() => self.end_turn(),
                        _ => {}
                    }
                    return signal;
                }
                Some(Item::Ended(end)) => {
                    self.end_turn();
                    return Signal::Ended(end.map_err(|error| self.link.turn_failure(&error)));
                }
                None => {}
            }
            let pumped = match self.link.acp_state.rest_due() {
                Some(due) => tokio::time::timeout_at(due, self.listen()).await,
                None => Ok(self.listen().await),
            };
            match pumped {
                Ok(Ok(Some(signal))) => return signal,
                Ok(Ok(None)) => {}
                Ok(Err(error)) => return Signal::Gone(self.link.explain(error, Step::Turn).await),
                Err(_) => self.link.acp_state.rest(&self.link.connection),
            }
        }
    }

    async fn is_stale(&mut self) -> bool {
        let has_ended = self.link.pump().now_or_never().is_some_and(|it| it.is_err());
        let has_new_login = self.login.as_ref().is_some_and(LoginWatch::has_changed);
        // A new login can wait for a turn that fails, where it would end work that is under way.
        has_ended
            || self.has_new_settings()
            || (has_new_login && self.running_commands().await.is_empty())
    }

    async fn running_commands(&mut self) -> Vec<String> {
        match (&self.link.acp_state.background_tasks, self.first_prompt_at) {
            (Some(named), _) => named.clone(),
            (None, Some(since)) => self.link.running_commands(since.elapsed()).await,
            (None, None) => Vec::new(),
        }
    }

    fn answer(&mut self, ticket: Ticket, decision: Decision) {
        self.confinement.iter_mut().for_each(|it| it.answer(ticket, decision));
        self.link.acp_state.answer(&self.link.connection, ticket, decision);
    }

    fn reply(&mut self, ticket: Ticket, chosen: &Chosen) {
        self.link.acp_state.reply(&self.link.connection, ticket, chosen);
    }

    fn cancel(&mut self) {
        self.confinement.iter_mut().for_each(|it| it.reset(false));
        let AgentLink { connection, acp_state, .. } = &mut self.link;
        if acp_state.can_cancel() {
            let _ = connection
                .notify("session/cancel", acp::CancelNotification::new(acp_state.session.clone()));
            acp_state.cancel_turn(connection);
        }
    }

    async fn close(mut self: Box<Self>, shutdown: Shutdown) -> String {
        self.cancel();
        let link = &mut self.link;
        if self.abilities.close && shutdown == Shutdown::Graceful {
            let request = acp::CloseSessionRequest::new(link.acp_state.session.clone());
            let closing = link.try_call::<Value>("session/close", request);
            let _ = tokio::time::timeout(CLOSE_DEADLINE, closing).await;
        }
        link.hang_up(shutdown);
        let mut parting = String::new();
        let drain = async {
            loop {
                while let Some(item) = link.acp_state.pop() {
                    if let Item::Signal(Signal::Event(TurnEvent::Text { text })) = item {
                        parting.push_str(&text);
                    }
                }
                if parting.len() > MAX_PARTING_BYTES || link.pump().await.is_err() {
                    break;
                }
            }
        };
        let _ = tokio::time::timeout(DRAIN_DEADLINE, drain).await;
        link.stop(shutdown).await;
        parting
    }
}

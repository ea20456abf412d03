use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{Config, NonInteractive};
use drover_domain::chat::{Address, Asker, ChatKind, ReplyTo};
use drover_domain::{
    AgentId, Approval, Attachment, Caller, GrantId, PermissionProfile, QueueMode, RunId, Sender,
    Session, SessionId, SessionKey, TurnContext,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// For a script's request, which only someone who happens to be connected can answer.
const UNATTENDED_TIMEOUT: Duration = Duration::from_mins(10);

/// Which session a caller means. With nothing set, it is the default agent's main one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selector {
    pub agent: Option<AgentId>,
    pub key: Option<String>,
    pub id: Option<SessionId>,
    /// A recipient, from whom `session.dmScope` derives a key.
    pub to: Option<String>,
}

/// A gateway stores this with each turn that waits, so its JSON may gain fields but never lose one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct TurnRequest {
    pub run_id: RunId,
    pub selector: Selector,
    #[serde(skip)]
    pub message: Arc<str>,
    /// The start of the message that its sender can still edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub editable: Option<String>,
    /// Where the caller stands, for agents that have no folder of their own.
    pub caller_dir: Option<PathBuf>,
    #[serde(default)]
    pub variables: drover_domain::CallerVariables,
    pub cwd: Option<PathBuf>,
    /// Begin a new conversation under the same key.
    pub fresh: bool,
    /// Give a new session a git worktree of its own, and keep one that has it there.
    #[serde(default)]
    pub worktree: bool,
    /// The commit from which that worktree begins.
    #[serde(default)]
    pub base: drover_workspace::Base,
    /// For this run.
    pub model: Option<String>,
    pub permissions: Option<PermissionProfile>,
    /// 0 is unlimited.
    pub timeout_seconds: Option<u64>,
    /// For the session from now on.
    pub thinking: Option<String>,
    pub verbose: Option<bool>,
    #[serde(default)]
    pub sandbox: Option<bool>,
    /// Whether the caller will put permission requests to a person.
    /// The next gateway has no such caller.
    #[serde(skip_deserializing)]
    pub attended: bool,
    /// Whether its requests stay open while nobody is connected. Only a gateway's do.
    #[serde(default)]
    pub waits_for_answers: bool,
    #[serde(default)]
    pub caller: Caller,
    pub arrival: Arrival,
    pub lane: Lane,
    /// The conversation that the message came from, if that is bound to this session.
    pub conversation: Option<SessionKey>,
    pub reply_to: Option<ReplyTo>,
    /// Where the messages of its chat go while no command has bound that chat. An answer from any
    /// other session is marked as such.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unbound: Option<SessionKey>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// The person on whose behalf it runs, also where an agent sent it.
    #[serde(default)]
    pub sender: Sender,
    #[serde(default)]
    pub delegation: Option<Delegation>,
    /// Why it runs, if no message has asked for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// It goes before all that wait, at this time. Until then they wait too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// The run with which its work began, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_run: Option<RunId>,
    /// The name of the job that it works for. Nobody has then been there to send it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The agent has gone to work by itself. The run has no message.
    Background,
    /// A request has been answered after its call had gone.
    LateAnswer(Option<Allowance>),
    /// A usage limit has reset, and this many turns in a row have been resumed for that.
    LimitReset { tries: u8 },
    /// The agent was ended so that its sandbox could be made anew, this many times in a row.
    NewSandbox { tries: u8 },
    /// A budget has paused the turn before it.
    Budget,
    /// Its message is a report of something that the agent is to fix.
    Fix,
    /// No agent gets its message. `Steps` carries this out in its place.
    Step(serde_json::Value),
}

/// What a person has allowed before the agent asks for it again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    pub once: Option<GrantId>,

    pub by: String,
}

/// What a message keeps of the turn whose agent sent it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delegation {
    /// The chat of that turn, where this one asks for permission if it has no chat of its own.
    pub chat: Option<ReplyTo>,
    /// This turn's profile is at least as strict.
    pub ceiling: PermissionProfile,
    /// Where its progress is written. With one, the chat is shown it too.
    pub stream_log: Option<PathBuf>,
    /// Whether its answer is for the agent that sent it.
    pub is_exchange: bool,
}

/// How a message takes its place when the session is busy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    /// It waits for a turn and an answer of its own, within its timeout.
    Call,
    /// As the queue settings of its session and channel say, unless it names a mode.
    Chat { channel: String, mode: Option<QueueMode> },
    /// A task, or word of its end. It waits for as long as it takes, and is never refused for that.
    Task,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    People,
    /// Runs a few at a time, so that it cannot take every worker.
    Background,
}

impl Selector {
    pub fn of(key: &SessionKey) -> Self {
        Self { key: Some(key.to_string()), ..Self::default() }
    }
}

impl TurnRequest {
    pub fn new(selector: Selector, message: impl Into<Arc<str>>) -> Self {
        Self {
            run_id: RunId::random(),
            selector,
            message: message.into(),
            editable: None,
            caller_dir: None,
            variables: <_>::default(),
            cwd: None,
            fresh: false,
            worktree: false,
            base: <_>::default(),
            model: None,
            permissions: None,
            timeout_seconds: None,
            thinking: None,
            verbose: None,
            sandbox: None,
            attended: false,
            waits_for_answers: false,
            cause: None,
            not_before: None,
            first_run: None,
            job: None,
            caller: Caller::Script,
            unbound: None,
            arrival: Arrival::Call,
            lane: Lane::People,
            conversation: None,
            reply_to: None,
            attachments: Vec::new(),
            sender: Sender::default(),
            delegation: None,
        }
    }

    /// The chat that the message came from, and who wrote it there.
    pub fn origin(&self) -> Option<(&Address, &Asker)> {
        self.reply_to.as_ref()?.origin()
    }

    /// Its origin, else that of the turn which it works for.
    pub fn audience(&self) -> Option<(&Address, &Asker)> {
        self.origin().or_else(|| self.delegation.as_ref()?.chat.as_ref()?.origin())
    }

    /// Who wrote the message. `None` if an agent or Drover did.
    pub fn author(&self) -> Option<String> {
        let is_written =
            self.delegation.is_none() && self.arrival != Arrival::Task && self.cause.is_none();
        is_written.then(|| self.sender.label())
    }

    pub fn first_run(&self) -> &RunId {
        self.first_run.as_ref().unwrap_or(&self.run_id)
    }

    /// Whom its requests name as the one that the work is for.
    pub(crate) fn requester(&self) -> String {
        self.job.as_ref().map_or_else(|| self.sender.label(), |name| format!("the job “{name}”"))
    }

    /// An agent takes its own commands only at a prompt's very start.
    pub(crate) fn takes_preface(&self) -> bool {
        !self.is_background() && !drover_domain::text::is_slash_command(&self.message)
    }

    pub fn is_background(&self) -> bool {
        self.cause == Some(Cause::Background)
    }

    pub fn profile(&self, config: &Config, session: &Session) -> PermissionProfile {
        let own = self.permissions.unwrap_or_else(|| config.permissions_of(session));
        // An earlier run's flag must not outlast a stricter choice for the session.
        let chosen = session.settings.permissions.filter(|_| self.cause.is_some());
        let own = chosen.map_or(own, |it| own.max(it));
        self.delegation.as_ref().map_or(own, |it| own.max(it.ceiling))
    }

    /// Whether a person has sent it, or a script that asks to wait for one.
    pub(crate) fn is_worth_waiting(&self, config: &Config) -> bool {
        let is_from_page =
            self.caller == Caller::Person && matches!(self.arrival, Arrival::Chat { .. });
        self.waits_for_answers
            || self.attended
            || is_from_page
            || self.audience().is_some()
            || config.acp.non_interactive_permissions == NonInteractive::Wait
    }

    /// A further turn in the session `key`, for the same person and chat and with the same rights.
    pub fn continuation(
        &self,
        run_id: RunId,
        key: &SessionKey,
        message: String,
        cause: Cause,
    ) -> Self {
        let channel = match &self.arrival {
            Arrival::Chat { channel, .. } => channel.clone(),
            Arrival::Call | Arrival::Task => String::new(),
        };
        Self {
            run_id,
            cause: Some(cause),
            arrival: Arrival::Chat { channel, mode: Some(QueueMode::Followup) },
            model: self.model.clone(),
            permissions: self.permissions,
            waits_for_answers: self.waits_for_answers,
            caller: self.caller,
            conversation: self.conversation.clone(),
            reply_to: self.reply_to.clone(),
            unbound: self.unbound.clone(),
            sender: self.sender.clone(),
            delegation: self.delegation.clone(),
            first_run: Some(self.first_run().clone()),
            job: self.job.clone(),
            ..Self::new(Selector::of(key), message)
        }
    }

    /// Whether a person would read a notice about this turn.
    pub fn has_reader(&self) -> bool {
        self.attended || self.caller != Caller::Script || self.audience().is_some()
    }

    /// Whether its chat is one in which an owner could answer.
    pub fn is_seen_by_owner(&self) -> bool {
        self.audience().is_some_and(|(_, asker)| {
            self.sender.is_owner || (asker.has_owner && asker.kind != ChatKind::Direct)
        })
    }

    /// How long this turn's requests wait for an answer.
    pub fn answer_timeout(&self) -> Duration {
        let is_awaited = self.waits_for_answers || self.has_reader() || self.delegation.is_some();
        if is_awaited { Approval::TIMEOUT } else { UNATTENDED_TIMEOUT }
    }

    pub fn is_exchange(&self) -> bool {
        self.delegation.as_ref().is_some_and(|it| it.is_exchange)
    }

    /// A message that this turn's agent sends to another session, with no more rights than it has itself.
    pub fn delegate(
        &self,
        to: &SessionKey,
        message: impl Into<Arc<str>>,
        ceiling: PermissionProfile,
    ) -> Self {
        let chat = self.audience().map(|(address, asker)| ReplyTo {
            address: address.clone(),
            asker: Some(asker.clone()),
        });
        let delegation = Some(Delegation { chat, ceiling, stream_log: None, is_exchange: false });
        Self {
            sender: self.sender.clone(),
            delegation,
            waits_for_answers: self.waits_for_answers,
            first_run: Some(self.first_run().clone()),
            job: self.job.clone(),
            ..Self::new(Selector::of(to), message)
        }
    }

    pub fn context(&self) -> TurnContext {
        TurnContext {
            run_id: self.run_id.clone(),
            sender: self.sender.clone(),
            chat: self.audience().map(|(address, _)| address.clone()),
            announces_effects: false,
        }
    }
}

//! Turns what an agent sends into signals.

mod background;
mod extensions;
mod permissions;
mod prompt;
mod questions;
mod updates;

use std::collections::VecDeque;

use drover_domain::{
    Chosen, Decision, Login, Notice, PermissionProfile, Signal, Ticket, TurnEnd, TurnEvent, Usage,
};
use drover_rpc::{CallId, ErrorObject, Message, PeerId};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::extensions::ReportedLimit;
use self::permissions::OpenRequests;
use self::prompt::OpenPrompt;
use self::questions::Form;
use crate::catalogue::Row;
use crate::controls::Controls;
use crate::link::Connection;
use crate::tools::Tools;

const UNSHOWN_FORM: &str = "The agent asked for a secret, or with a form that cannot be shown here. It was told that you decline.";

fn tree(params: &RawValue) -> Value {
    serde_json::from_str(params.get()).unwrap_or_default()
}

/// The end of a turn is still the agent's raw answer; the worker has the words for a refusal.
pub enum Item {
    Signal(Signal),
    Ended(Result<TurnEnd, ErrorObject>),
}

enum Phase {
    /// Before the first prompt. Whatever is said now is replayed history or a banner.
    Starting,
    Turn(Box<OpenPrompt>),
    /// With the calls of the last turn, of which more may yet be told.
    Idle(Tools),
}

impl Phase {
    fn is_turn(&self) -> bool {
        matches!(self, Self::Turn(_))
    }
}

/// Our side of the protocol with one agent: where the conversation stands, and what has come in.
pub struct AcpState {
    row: &'static Row,
    pub session: String,
    pub controls: Controls,
    /// What the agent has said of it unasked.
    pub login: Login,
    /// As its handshake gives them.
    pub name_and_version: Option<String>,
    pub profile: PermissionProfile,
    /// From outside a turn, for the next one to tell.
    pub early_notices: Vec<Notice>,
    /// The commands that it runs in the background. `None` unless it reports them.
    pub background_tasks: Option<Vec<String>>,
    pub reported_limit: ReportedLimit,
    /// The last piece of text of the last prompted turn.
    pub last_words: String,
    pub commands: Vec<drover_domain::AgentCommand>,
    pub title: Option<String>,
    pub cost: Option<drover_domain::Cost>,
    /// `None` outside a session.
    pub images: Option<crate::images::Folder>,
    phase: Phase,
    requests: OpenRequests,
    /// All that an agent which counts cumulatively has reported so far.
    usage_so_far: Usage,
    /// An unanswered steering call, and the end of the turn if that came first.
    steering: Option<(CallId, Option<Item>)>,
    items: VecDeque<Item>,
}

impl AcpState {
    pub fn new(row: &'static Row) -> Self {
        Self {
            row,
            session: String::new(),
            controls: Controls::default(),
            login: Login::Unknown,
            name_and_version: None,
            profile: PermissionProfile::default(),
            early_notices: Vec::new(),
            background_tasks: None,
            reported_limit: ReportedLimit::default(),
            last_words: String::new(),
            commands: Vec::new(),
            title: None,
            cost: None,
            images: None,
            phase: Phase::Starting,
            requests: OpenRequests::default(),
            usage_so_far: Usage::default(),
            steering: None,
            items: VecDeque::new(),
        }
    }

    pub fn pop(&mut self) -> Option<Item> {
        self.items.pop_front()
    }

    /// A turn that the agent has begun by itself becomes part of this one.
    pub fn begin_turn(&mut self, prompt: CallId) {
        let tools = match &mut self.phase {
            Phase::Turn(turn) => std::mem::take(&mut turn.tools),
            Phase::Starting | Phase::Idle(_) => Tools::default(),
        };
        self.reported_limit.has_failed_turn = false;
        self.phase = Phase::Turn(Box::new(OpenPrompt::new(Some(prompt), tools)));
    }

    pub fn is_prompted(&self) -> bool {
        matches!(&self.phase, Phase::Turn(turn) if turn.prompt.is_some())
    }

    pub fn begin_steering(&mut self, call: CallId) {
        // The turn may have ended in what was read but not yet taken.
        let ended = self
            .items
            .iter()
            .position(|item| matches!(item, Item::Ended(_) | Item::Signal(Signal::Rested)));
        self.steering = Some((call, ended.and_then(|index| self.items.remove(index))));
    }

    pub fn has_used_tool(&self) -> bool {
        matches!(&self.phase, Phase::Turn(turn) if !turn.tools.is_empty())
    }

    pub fn next_ticket(&mut self) -> Ticket {
        self.requests.next_ticket()
    }

    pub fn can_cancel(&self) -> bool {
        matches!(&self.phase, Phase::Turn(turn) if !turn.cancelled)
    }

    pub fn cancel_turn(&mut self, connection: &Connection) {
        if let Phase::Turn(turn) = &mut self.phase {
            turn.cancelled = true;
        }
        self.requests.cancel_all(connection);
    }

    pub fn answer(&mut self, connection: &Connection, ticket: Ticket, decision: Decision) {
        if self.phase.is_turn() {
            self.stir(false);
        }
        if let Some(notice) = self.requests.answer(connection, ticket, decision) {
            self.notice(notice);
        }
    }

    pub fn reply(&mut self, connection: &Connection, ticket: Ticket, chosen: &Chosen) {
        if self.phase.is_turn() {
            self.stir(false);
        }
        if let Some((id, form)) = self.requests.forms.reply(connection, ticket, chosen) {
            self.ask(connection, id, form);
        }
    }

    /// Outside a turn nobody would see the questions, so they go unanswered at once.
    fn ask(&mut self, connection: &Connection, id: PeerId, form: Form) {
        self.stir(false);
        let ticket = self.requests.next_ticket();
        match self.requests.forms.open(connection, id, ticket, form) {
            Some(questions) if self.can_cancel() => self.push(Signal::Questions(ticket, questions)),
            Some(_) => drop(self.requests.forms.reply(connection, ticket, &Chosen::new())),
            None => self.notice(Notice::warning(UNSHOWN_FORM)),
        }
    }

    /// A failure to send is not handled here: the agent then stalls, and a deadline ends that.
    pub fn receive(&mut self, connection: &Connection, message: Message<'_>) {
        match message {
            Message::Notification { method, params } => match &*method {
                "session/update" => self.update(params),
                "_auth/status_update" => self.login = crate::probe::reported_login(params),
                "$/cancel_request" => {
                    if let Some(ticket) = self.requests.withdraw(connection, params) {
                        self.push(Signal::Withdrawn(ticket));
                    }
                }
                method => self.extension(connection, method, params),
            },
            Message::Request { id, method, params } if method == "elicitation/create" => {
                if let Some(form) = Form::of_elicitation(&tree(params)) {
                    return self.ask(connection, id, form);
                }
                self.notice(Notice::warning(UNSHOWN_FORM));
                let _ = connection.respond(&id, serde_json::json!({ "action": "decline" }));
            }
            Message::Request { id, method, params } if method == "session/request_permission" => {
                if let Some(form) = Form::of_permission(&tree(params)) {
                    return self.ask(connection, id, form);
                }
                self.stir(false);
                let tools = match &mut self.phase {
                    Phase::Turn(turn) if !turn.cancelled => {
                        turn.has_asked = true;
                        Some(&mut turn.tools)
                    }
                    _ => None,
                };
                if let Some((ticket, call)) = self.requests.open(connection, id, params, tools) {
                    self.event(TurnEvent::Tool(call.clone()));
                    self.push(Signal::Permission(ticket, call));
                }
            }
            Message::Request { id, method, params } => {
                // An agent that asks for leave to begin a turn takes this refusal for a yes.
                self.extension(connection, &method, params);
                tracing::debug!(%method, "refused a request");
                let _ = connection.refuse(&id, &ErrorObject::method_not_found());
            }
            Message::Response { id, result } => self.response(connection, id, result),
        }
    }

    fn response(
        &mut self,
        connection: &Connection,
        id: CallId,
        result: Result<&RawValue, ErrorObject>,
    ) {
        if let Some((_, ended)) = self.steering.take_if(|(call, _)| *call == id) {
            let answer = result.ok().and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
            let declined = |answer: &Value| {
                answer.get("outcome").is_some_and(|it| it == "promptRequired" || it == "failed")
            };
            self.push(Signal::Steered(answer.is_some_and(|answer| !declined(&answer))));
            return self.items.extend(ended);
        }
        match std::mem::replace(&mut self.phase, Phase::Starting) {
            Phase::Turn(mut turn) if turn.prompt == Some(id) => {
                self.phase = Phase::Idle(std::mem::take(&mut turn.tools));
                self.requests.cancel_all(connection);
                self.last_words.clone_from(&turn.last_chunk);
                let end = result.and_then(|result| self.conclude(*turn, result));
                self.push_end(Item::Ended(end));
            }
            other => self.phase = other,
        }
    }

    fn push_end(&mut self, end: Item) {
        match &mut self.steering {
            Some((_, held_back @ None)) => *held_back = Some(end),
            _ => self.items.push_back(end),
        }
    }

    fn push(&mut self, signal: Signal) {
        self.items.push_back(Item::Signal(signal));
    }

    fn event(&mut self, event: TurnEvent) {
        self.push(Signal::Event(event));
    }

    pub fn notice(&mut self, notice: Notice) {
        self.event(TurnEvent::Notice(notice));
    }
}

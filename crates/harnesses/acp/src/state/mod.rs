//! Turns what an agent sends into signals.

mod permissions;
mod prompt;
mod updates;

use std::collections::VecDeque;

use drover_domain::text::excerpt;
use drover_domain::{
    Decision, Login, Notice, PermissionProfile, Signal, Ticket, ToolCall, TurnEnd, TurnEvent, Usage,
};
use drover_rpc::{CallId, ErrorObject, Message};
use serde_json::Value;
use serde_json::value::RawValue;

use self::permissions::OpenRequests;
use self::prompt::OpenPrompt;
use crate::catalogue::Row;
use crate::controls::Controls;
use crate::link::Connection;
use crate::tools::Tools;

/// The end of a turn is still the agent's raw answer; the worker has the words for a refusal.
pub enum Item {
    Signal(Signal),
    Ended(Result<TurnEnd, ErrorObject>),
}

enum Phase {
    /// Before the first prompt. Whatever is said now is replayed history or a banner.
    Starting,
    Turn(Box<OpenPrompt>),
    /// An agent may work on, as when a command in the background has ended.
    Idle(Tools),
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

    pub fn begin_turn(&mut self, prompt: CallId) {
        self.phase = Phase::Turn(Box::new(OpenPrompt::new(prompt)));
    }

    pub fn begin_steering(&mut self, call: CallId) {
        // The turn may have ended in what was read but not yet taken.
        let ended = self.items.iter().position(|item| matches!(item, Item::Ended(_)));
        self.steering = Some((call, ended.and_then(|index| self.items.remove(index))));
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
        if let Some(notice) = self.requests.answer(connection, ticket, decision) {
            self.notice(notice);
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
                _ => tracing::debug!(%method, "ignored a notification"),
            },
            Message::Request { id, method, params } if method == "session/request_permission" => {
                let tools = match &mut self.phase {
                    Phase::Idle(tools) => {
                        if let Some(call) = permissions::turn_down(connection, &id, params, tools) {
                            self.remark("Refused, since no turn was running", &call);
                        }
                        return;
                    }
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
            Message::Request { id, method, .. } => {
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
            Phase::Turn(mut turn) if turn.prompt == id => {
                self.phase = Phase::Idle(std::mem::take(&mut turn.tools));
                self.requests.cancel_all(connection);
                let end = Item::Ended(result.and_then(|result| self.conclude(*turn, result)));
                match &mut self.steering {
                    Some((_, held_back)) => *held_back = Some(end),
                    None => self.items.push_back(end),
                }
            }
            other => self.phase = other,
        }
    }

    fn push(&mut self, signal: Signal) {
        self.items.push_back(Item::Signal(signal));
    }

    fn event(&mut self, event: TurnEvent) {
        self.push(Signal::Event(event));
    }

    /// Between turns only text reaches the user and the transcript.
    fn remark(&mut self, what: &str, call: &ToolCall) {
        let text = format!("\n\n[{what}: {}]\n\n", excerpt(&call.title, 200));
        self.event(TurnEvent::Text { text });
    }

    pub fn notice(&mut self, notice: Notice) {
        self.event(TurnEvent::Notice(notice));
    }
}

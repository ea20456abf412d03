//! A run on the gateway, followed across dropped links until it ends or the gateway is given up.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use drover_config::Config;
use drover_domain::{ApprovalId, Failure, TurnEvent};
use drover_gateway::Running;
use drover_protocol::methods::{Agent, AgentWait, ChatAbort};
use drover_protocol::{
    Acceptance, AgentWaitParams, ChatAbortParams, Client, ClientError, Endpoint, ErrorCode, Frame,
    GatewayResult, OWN_RUNS, Response, TurnUpdate,
};
use drover_store::TurnState;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Ending, Turn};
use crate::endpoint::{Overrides, absent};
use crate::output;

const ACCEPT_DEADLINE: Duration = Duration::from_secs(30);
const SENDS: u32 = 3;
/// A gateway enforces the timeout itself, and needs less than this to say so.
const GRACE: Duration = Duration::from_secs(10);
const ABORT_DEADLINE: Duration = Duration::from_secs(6);
const RECONNECT_FOR: Duration = Duration::from_mins(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const WAIT_MS: u64 = 3_600_000;

pub enum Remote {
    Ended(Ending),
    /// With no cause when there was no gateway to try.
    NeverAccepted(Option<String>),
    /// The gateway has the request, or may have it, and has stopped answering.
    Abandoned(Unanswering),
}

/// What is known of a gateway that was given up.
#[derive(Clone, Copy, Default)]
pub struct Unanswering {
    /// Whether it keeps its runs in our database, where we can see and end them.
    pub shares_store: bool,
    pub shares_config: bool,
    /// Whether it was told to abort the run because its time was up.
    pub was_aborted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Abort {
    NotSent,
    ForSignal,
    ForTimeout,
}

struct Link<'a> {
    turn: &'a mut Turn,
    sends: u32,
    accepted: Option<Acceptance>,
    gateway: Unanswering,
    deadline: Option<Instant>,
    /// The requests that wait for a person, and since when any has. The turn's time stands still then.
    asked: HashSet<ApprovalId>,
    asked_at: Instant,
    abort: Abort,
}

pub async fn run(turn: &mut Turn) -> Result<Remote, Failure> {
    let mut link = Link {
        turn,
        sends: 0,
        accepted: None,
        gateway: Unanswering::default(),
        deadline: None,
        asked: HashSet::new(),
        asked_at: Instant::now(),
        abort: Abort::NotSent,
    };
    let mut lost_at = None;
    loop {
        let cause = match link.endpoint()? {
            None if link.sends == 0 => return Ok(Remote::NeverAccepted(None)),
            None => absent(&link.turn.context.paths),
            Some(endpoint) => match link.attempt(&endpoint).await {
                Ok(end) => return Ok(end),
                Err(ClientError::Refused(error))
                    if error.code != ErrorCode::Unavailable || !error.retryable =>
                {
                    return Err(link.refused(error.into()));
                }
                Err(ClientError::Refused(busy)) if link.accepted.is_none() => {
                    return Ok(Remote::NeverAccepted(Some(busy.message)));
                }
                Err(error @ ClientError::Dropped(_)) => {
                    lost_at = None;
                    if link.accepted.is_none() && link.sends < SENDS {
                        continue;
                    }
                    error.to_string()
                }
                Err(error) => error.to_string(),
            },
        };
        if let Some(ending) = link.consult_store().await? {
            return Ok(Remote::Ended(ending));
        }
        if link.accepted.is_none() {
            return Ok(link.unaccepted(cause));
        }
        let since = *lost_at.get_or_insert_with(|| {
            link.turn.view.warn(&format!("{cause} Waiting for it to come back."));
            Instant::now()
        });
        let is_overdue = link.due().is_some_and(|deadline| deadline <= Instant::now());
        if is_overdue
            || since.elapsed() >= RECONNECT_FOR
            || link.turn.signals.exit_status().is_some()
        {
            return Ok(link.abandoned());
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

impl Link<'_> {
    fn config(&self) -> Option<&Config> {
        self.turn.config.as_ref().ok().map(|loaded| &loaded.config)
    }

    /// Looked up anew each time: a restart may bring another port, and a rotation another token.
    fn endpoint(&self) -> Result<Option<Endpoint>, Failure> {
        Overrides::default().find(&self.turn.context.paths, self.config())
    }

    fn abandoned(&self) -> Remote {
        Remote::Abandoned(Unanswering {
            was_aborted: self.abort == Abort::ForTimeout,
            ..self.gateway
        })
    }

    /// A request that was sent may yet be read. In one database its run id runs only once.
    fn unaccepted(&self, cause: String) -> Remote {
        if self.sends == 0 || self.gateway.shares_store {
            Remote::NeverAccepted(Some(cause))
        } else {
            self.abandoned()
        }
    }

    fn due(&self) -> Option<Instant> {
        self.deadline.filter(|_| self.asked.is_empty() || self.abort != Abort::NotSent)
    }

    fn refused(&self, failure: Failure) -> Failure {
        let (Failure { kind, message }, id) = (&failure, &self.turn.id);
        match (&self.accepted, &self.turn.config) {
            (Some(_), _) => {
                kind.because(format!("{message}\nThe gateway had accepted the run {id}."))
            }
            // The token may be in the config that could not be read.
            (None, Err(invalid)) if self.sends == 0 => invalid.clone().into(),
            (None, _) => failure,
        }
    }

    /// A dead gateway of this state folder cannot answer, but its database can. One that is dying still
    /// holds its lock, so a request without an answer is looked up in any case.
    async fn consult_store(&mut self) -> Result<Option<Ending>, Failure> {
        let will_answer =
            self.accepted.is_some() && Running::find(&self.turn.context.paths).is_some();
        if self.sends == 0 || will_answer {
            return Ok(None);
        }
        let Some(store) = self.turn.existing_store().await? else { return Ok(None) };
        match store.turn_state(&self.turn.id).await? {
            Some(TurnState::Finished(outcome)) => {
                return self.turn.recorded(&outcome).await.map(Some);
            }
            Some(TurnState::InFlight { key, agent }) if self.accepted.is_none() => {
                self.accept(Acceptance::in_flight(self.turn.id.clone(), key, agent));
            }
            _ => {}
        }
        Ok(None)
    }

    fn accept(&mut self, acceptance: Acceptance) {
        let configured = self.config().and_then(|config| config.agents.defaults.timeout_seconds);
        let seconds = acceptance.timeout.or(self.turn.params.timeout).or(configured);
        let limit = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        self.deadline =
            limit.and_then(|limit| Instant::now().checked_add(limit.saturating_add(GRACE)));
        self.turn.view.begin(acceptance.verbose);
        self.accepted = Some(acceptance);
    }

    async fn attempt(&mut self, endpoint: &Endpoint) -> Result<Remote, ClientError> {
        let signals = self.turn.signals.clone();
        let mut client = tokio::select! {
            client = Client::connect(endpoint, &[OWN_RUNS]) => client?,
            () = signals.first(), if self.sends == 0 => return Ok(Remote::NeverAccepted(None)),
        };
        // Asking again for a run that is known to be there could start it anew on another gateway.
        let mut awaited = match self.accepted {
            Some(_) => self.wait(&mut client).await?,
            None => self.start(&mut client).await?,
        };
        if self.abort != Abort::NotSent {
            self.send_abort(&mut client, self.abort).await?;
        }
        loop {
            let can_abort = self.accepted.is_some() && self.abort == Abort::NotSent;
            let due = self.due();
            tokio::select! {
                biased;
                () = signals.first(), if can_abort => self.send_abort(&mut client, Abort::ForSignal).await?,
                reply = self.turn.view.attend() => reply.send(&mut client).await?,
                frame = client.next() => match frame? {
                    Frame::Event { event, payload } => self.event(&event, payload),
                    Frame::Response { id, response } if id == awaited.id => {
                        if let Some(end) = self.answer(&mut client, &mut awaited, response).await? {
                            return Ok(end);
                        }
                    }
                    _ => {}
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    if can_abort {
                        self.send_abort(&mut client, Abort::ForTimeout).await?;
                    } else if self.accepted.is_some() {
                        return Ok(self.abandoned());
                    } else {
                        return Ok(self.unaccepted("The gateway has not accepted the run.".to_owned()));
                    }
                }
            }
        }
    }

    async fn start(&mut self, client: &mut Client) -> Result<Awaited, ClientError> {
        let ours = self.turn.context.config.path();
        let theirs = Path::new(&client.hello.snapshot.config_path);
        if self.turn.context.names_config && ours != theirs {
            output::warn(&format!(
                "The gateway uses {}, not {}. --local uses that.",
                theirs.display(),
                ours.display()
            ));
        }
        let paths = &self.turn.context.paths;
        let state = Path::new(&client.hello.snapshot.state_dir);
        self.gateway.shares_store = paths.state() == state && Running::find(paths).is_some();
        self.gateway.shares_config = ours == theirs;
        self.sends += 1;
        self.deadline = Some(Instant::now() + ACCEPT_DEADLINE);
        Ok(Awaited { id: client.send::<Agent>(&self.turn.params).await?, is_wait: false })
    }

    async fn wait(&self, client: &mut Client) -> Result<Awaited, ClientError> {
        let params = AgentWaitParams { run_id: self.turn.id.clone(), timeout_ms: Some(WAIT_MS) };
        Ok(Awaited { id: client.send::<AgentWait>(&params).await?, is_wait: true })
    }

    async fn send_abort(&mut self, client: &mut Client, why: Abort) -> Result<(), ClientError> {
        if std::mem::replace(&mut self.abort, why) == Abort::NotSent {
            self.deadline = Some(Instant::now() + ABORT_DEADLINE);
        }
        let key = self.accepted.as_ref().and_then(|it| it.session_key.as_ref());
        let params = ChatAbortParams {
            session_key: key.map(ToString::to_string).unwrap_or_default(),
            run_id: Some(self.turn.id.clone()),
            agent_id: None,
        };
        client.send::<ChatAbort>(&params).await.map(drop)
    }

    async fn answer(
        &mut self,
        client: &mut Client,
        awaited: &mut Awaited,
        Response { payload, error, .. }: Response,
    ) -> Result<Option<Remote>, ClientError> {
        let Some(status) = payload.get("status").and_then(Value::as_str) else {
            return Err(
                error.map_or_else(|| ClientError::unreadable("it has no status"), Into::into)
            );
        };
        match status {
            "timeout" if awaited.is_wait && payload.get("endedAt").is_none() => {
                sleep(RECONNECT_PAUSE).await;
                *awaited = self.wait(client).await?;
            }
            _ if awaited.is_wait => {
                *awaited =
                    Awaited { id: client.send::<Agent>(&self.turn.params).await?, is_wait: false };
            }
            "accepted" => self.accept(parse(&payload)?),
            "in_flight" if self.sends == 1 && self.accepted.is_none() => {
                return Ok(Some(Remote::Ended(Ending::InFlight(parse(&payload)?))));
            }
            // Our own earlier request got through.
            "in_flight" => {
                if self.accepted.is_none() {
                    self.accept(parse(&payload)?);
                }
                *awaited = self.wait(client).await?;
            }
            "aborted" if self.abort == Abort::ForTimeout => return Ok(Some(self.abandoned())),
            _ => {
                let result = parse::<GatewayResult>(&payload)?;
                if self.sends == 1 && self.accepted.is_none() {
                    self.turn
                        .view
                        .repeats(&self.turn.id, result.result.meta.agent.session_key.as_ref());
                }
                return Ok(Some(Remote::Ended(self.turn.received(result, error.map(Into::into)))));
            }
        }
        Ok(None)
    }

    fn request_opened(&mut self, id: &ApprovalId) {
        if self.asked.is_empty() {
            self.asked_at = Instant::now();
        }
        self.asked.insert(id.clone());
    }

    fn request_settled(&mut self, id: &ApprovalId) {
        if self.asked.remove(id) && self.asked.is_empty() && self.abort == Abort::NotSent {
            self.deadline = self.deadline.and_then(|it| it.checked_add(self.asked_at.elapsed()));
        }
    }

    fn event(&mut self, name: &str, payload: Value) {
        if name == "turn"
            && let Ok(TurnUpdate { run_id, offset, event }) = serde_json::from_value(payload)
            && run_id == self.turn.id
        {
            match &event {
                TurnEvent::ApprovalRequested(approval) => self.request_opened(&approval.id),
                TurnEvent::QuestionAsked(questions) => self.request_opened(&questions.id),
                TurnEvent::ApprovalSettled { id, .. } | TurnEvent::QuestionSettled { id } => {
                    self.request_settled(id);
                }
                _ => {}
            }
            // After a gap, the rest of the text comes with the result.
            if !matches!(event, TurnEvent::Text { .. }) || offset == self.turn.view.shown() {
                self.turn.view.event(event);
            }
        }
    }
}

/// The request whose answer moves the run on.
struct Awaited {
    id: String,
    is_wait: bool,
}

fn parse<'a, T: Deserialize<'a>>(payload: &'a Value) -> Result<T, ClientError> {
    T::deserialize(payload).map_err(ClientError::unreadable)
}

//! A run on the gateway, followed across dropped links until it ends or the gateway is given up.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use drover_domain::{AgentId, ApprovalId, Failure, SessionKey, TurnEvent};
use drover_gateway::Running;
use drover_host::HostFolder;
use drover_protocol::methods::{Agent, AgentWait, ChatAbort};
use drover_protocol::{
    Acceptance, AcceptanceStatus, AgentResponse, AgentWaitParams, AgentWaitResponse,
    ChatAbortParams, Client as Connection, ClientError, Endpoint, ErrorCode, Frame, OWN_RUNS,
    Response, RunCursor, TurnUpdate,
};
use drover_store::TurnState;

use tokio::time::{Instant, sleep, sleep_until};

use super::{Client, Invocation, RunReport};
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

pub enum SocketResult {
    Ended(RunReport),
    /// With no cause when there was no gateway to try.
    NeverAccepted(Option<String>),
    /// The gateway has the request, or may have it, and has stopped answering.
    Abandoned(SilentGateway),
}

/// What is known of a gateway that was given up.
#[derive(Clone, Copy, Default)]
pub struct SilentGateway {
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

struct RunOverSocket<'a> {
    client: &'a mut Client,
    invocation: &'a mut Invocation,
    cursor: RunCursor,
    sends: u32,
    accepted: Option<Acceptance>,
    gateway: SilentGateway,
    deadline: Option<Instant>,
    /// The requests that wait for a person, and since when any has. The turn's time stands still then.
    asked: HashSet<ApprovalId>,
    asked_at: Instant,
    abort: Abort,
}

pub async fn run(
    client: &mut Client,
    invocation: &mut Invocation,
) -> Result<SocketResult, Failure> {
    to_its_end(RunOverSocket::new(client, invocation)).await
}

/// For a run that the gateway has begun by itself, in the session `key`.
pub async fn follow(
    client: &mut Client,
    invocation: &mut Invocation,
    key: SessionKey,
) -> Result<SocketResult, Failure> {
    let agent = key.agent().cloned().unwrap_or_else(AgentId::main);
    let acceptance = Acceptance::in_flight(invocation.id.clone(), key, agent);
    let mut follower = RunOverSocket { sends: 1, ..RunOverSocket::new(client, invocation) };
    follower.gateway.shares_store = Running::find(&follower.client.context.paths).is_some();
    follower.accept(acceptance);
    to_its_end(follower).await
}

async fn to_its_end(mut follower: RunOverSocket<'_>) -> Result<SocketResult, Failure> {
    let mut lost_at = None;
    loop {
        let cause = match follower.endpoint()? {
            None if follower.sends == 0 => return Ok(SocketResult::NeverAccepted(None)),
            None => absent(&follower.client.context.paths),
            Some(endpoint) => match follower.attempt(&endpoint).await {
                Ok(end) => return Ok(end),
                Err(ClientError::Refused(error))
                    if error.code != ErrorCode::Unavailable || !error.retryable =>
                {
                    return Err(follower.refused(error.into()));
                }
                Err(ClientError::Refused(busy)) if follower.accepted.is_none() => {
                    return Ok(SocketResult::NeverAccepted(Some(busy.message)));
                }
                Err(error @ ClientError::Dropped(_)) => {
                    lost_at = None;
                    if follower.accepted.is_none() && follower.sends < SENDS {
                        continue;
                    }
                    error.to_string()
                }
                Err(error) => error.to_string(),
            },
        };
        if let Some(report) = follower.consult_store().await? {
            return Ok(SocketResult::Ended(report));
        }
        if follower.accepted.is_none() {
            return Ok(follower.unaccepted(cause));
        }
        let since = *lost_at.get_or_insert_with(|| {
            follower.invocation.view.warn(&format!("{cause} Waiting for it to come back."));
            Instant::now()
        });
        let is_overdue = follower.due().is_some_and(|deadline| deadline <= Instant::now());
        if is_overdue
            || (since.elapsed() >= RECONNECT_FOR && !follower.goes_on_in_host())
            || follower.invocation.signals.exit_status().is_some()
        {
            return Ok(follower.abandoned());
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

impl<'a> RunOverSocket<'a> {
    fn new(client: &'a mut Client, invocation: &'a mut Invocation) -> Self {
        Self {
            client,
            invocation,
            cursor: RunCursor::default(),
            sends: 0,
            accepted: None,
            gateway: SilentGateway::default(),
            deadline: None,
            asked: HashSet::new(),
            asked_at: Instant::now(),
            abort: Abort::NotSent,
        }
    }

    /// Looked up anew each time: a restart may bring another port, and a rotation another token.
    fn endpoint(&self) -> Result<Option<Endpoint>, Failure> {
        Overrides::default().find(&self.client.context.paths, self.client.config())
    }

    /// Whether the session's agent is working on with no gateway, which it does only for a time.
    fn goes_on_in_host(&self) -> bool {
        let key = self.accepted.as_ref().and_then(|it| it.session_key.as_ref());
        let hosts = self.client.context.paths.hosts();
        self.gateway.shares_store
            && key.is_some_and(|key| HostFolder::of(&hosts, key).is_listening())
    }

    fn abandoned(&self) -> SocketResult {
        SocketResult::Abandoned(SilentGateway {
            was_aborted: self.abort == Abort::ForTimeout,
            ..self.gateway
        })
    }

    /// A request that was sent may yet be read. In one database its run id runs only once.
    fn unaccepted(&self, cause: String) -> SocketResult {
        if self.sends == 0 || self.gateway.shares_store {
            SocketResult::NeverAccepted(Some(cause))
        } else {
            self.abandoned()
        }
    }

    fn due(&self) -> Option<Instant> {
        self.deadline.filter(|_| self.asked.is_empty() || self.abort != Abort::NotSent)
    }

    fn refused(&self, failure: Failure) -> Failure {
        let Failure { kind, message, .. } = &failure;
        let id = &self.invocation.id;
        match (&self.accepted, &self.client.config) {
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
    async fn consult_store(&mut self) -> Result<Option<RunReport>, Failure> {
        let will_answer =
            self.accepted.is_some() && Running::find(&self.client.context.paths).is_some();
        if self.sends == 0 || will_answer {
            return Ok(None);
        }
        let Some(store) = self.client.existing_store().await? else { return Ok(None) };
        match store.turn_state(&self.invocation.id).await? {
            Some(TurnState::Finished(outcome)) => {
                return self.client.recorded(self.invocation, &outcome).await.map(Some);
            }
            Some(TurnState::InFlight { key, agent }) if self.accepted.is_none() => {
                self.accept(Acceptance::in_flight(self.invocation.id.clone(), key, agent));
            }
            _ => {}
        }
        Ok(None)
    }

    fn accept(&mut self, acceptance: Acceptance) {
        let configured =
            self.client.config().and_then(|config| config.agents.defaults.timeout_seconds);
        let seconds = acceptance.timeout.or(self.invocation.params.timeout).or(configured);
        let limit = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        self.deadline =
            limit.and_then(|limit| Instant::now().checked_add(limit.saturating_add(GRACE)));
        self.invocation.view.begin(acceptance.verbose);
        self.accepted = Some(acceptance);
    }

    async fn attempt(&mut self, endpoint: &Endpoint) -> Result<SocketResult, ClientError> {
        let signals = self.invocation.signals.clone();
        let mut connection = tokio::select! {
            connection = Connection::connect(endpoint, &[OWN_RUNS]) => connection?,
            () = signals.first(), if self.sends == 0 => return Ok(SocketResult::NeverAccepted(None)),
        };
        // Asking again for a run that is known to be there could start it anew on another gateway.
        let mut awaited = match self.accepted {
            Some(_) => self.wait(&mut connection).await?,
            None => self.start(&mut connection).await?,
        };
        if self.abort != Abort::NotSent {
            self.send_abort(&mut connection, self.abort).await?;
        }
        loop {
            let can_abort = self.accepted.is_some() && self.abort == Abort::NotSent;
            let due = self.due();
            tokio::select! {
                biased;
                () = signals.first(), if can_abort => self.send_abort(&mut connection, Abort::ForSignal).await?,
                reply = self.invocation.view.attend() => reply.send(&mut connection).await?,
                frame = connection.next() => match frame? {
                    frame if let Some(update) = frame.event() => self.event(update),
                    Frame::Response { id, response } if id == awaited.id => {
                        if let Some(end) = self.answer(&mut connection, &mut awaited, response).await? {
                            return Ok(end);
                        }
                    }
                    _ => {}
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    if can_abort {
                        self.send_abort(&mut connection, Abort::ForTimeout).await?;
                    } else if self.accepted.is_some() {
                        return Ok(self.abandoned());
                    } else {
                        return Ok(self.unaccepted("The gateway has not accepted the run.".to_owned()));
                    }
                }
            }
        }
    }

    async fn start(&mut self, connection: &mut Connection) -> Result<Awaited, ClientError> {
        let ours = self.client.context.config.path();
        let theirs = Path::new(&connection.hello.snapshot.config_path);
        if self.client.context.names_config && ours != theirs {
            output::warn(&format!(
                "The gateway uses {}, not {}. --local uses that.",
                theirs.display(),
                ours.display()
            ));
        }
        let paths = &self.client.context.paths;
        let state = Path::new(&connection.hello.snapshot.state_dir);
        self.gateway.shares_store = paths.state() == state && Running::find(paths).is_some();
        // Our PATH means nothing on another machine.
        self.invocation.params.caller_env.take_if(|_| !self.gateway.shares_store);
        self.gateway.shares_config = ours == theirs;
        self.sends += 1;
        self.deadline = Some(Instant::now() + ACCEPT_DEADLINE);
        Ok(Awaited { id: connection.send::<Agent>(&self.invocation.params).await?, is_wait: false })
    }

    async fn wait(&self, connection: &mut Connection) -> Result<Awaited, ClientError> {
        let params = AgentWaitParams {
            run_id: self.invocation.id.clone(),
            timeout_ms: Some(WAIT_MS),
            after_seq: Some(self.cursor.seq),
        };
        Ok(Awaited { id: connection.send::<AgentWait>(&params).await?, is_wait: true })
    }

    async fn send_abort(
        &mut self,
        connection: &mut Connection,
        why: Abort,
    ) -> Result<(), ClientError> {
        if std::mem::replace(&mut self.abort, why) == Abort::NotSent {
            self.deadline = Some(Instant::now() + ABORT_DEADLINE);
        }
        let key = self.accepted.as_ref().and_then(|it| it.session_key.as_ref());
        let params = ChatAbortParams {
            session_key: key.map(ToString::to_string).unwrap_or_default(),
            run_id: Some(self.invocation.id.clone()),
            agent_id: None,
        };
        connection.send::<ChatAbort>(&params).await.map(drop)
    }

    async fn answer(
        &mut self,
        connection: &mut Connection,
        awaited: &mut Awaited,
        mut response: Response,
    ) -> Result<Option<SocketResult>, ClientError> {
        if awaited.is_wait {
            *awaited = self.waited(connection, response.read::<AgentWait>()?).await?;
            return Ok(None);
        }
        // A run that failed has an error beside its result.
        let error = response.error.take_if(|_| !response.payload.is_null());
        let is_first = self.sends == 1 && self.accepted.is_none();
        match response.read::<Agent>()? {
            AgentResponse::Accepted(run) if run.status == AcceptanceStatus::Accepted => {
                self.accept(run);
            }
            AgentResponse::Accepted(run) if is_first => {
                return Ok(Some(SocketResult::Ended(RunReport::InFlight(run))));
            }
            // Our own earlier request got through.
            AgentResponse::Accepted(run) => {
                if self.accepted.is_none() {
                    self.accept(run);
                }
                *awaited = self.wait(connection).await?;
            }
            AgentResponse::Ended(end) if self.abort == Abort::ForTimeout && end.is_aborted() => {
                return Ok(Some(self.abandoned()));
            }
            AgentResponse::Ended(end) => {
                if is_first {
                    let key = end.result.meta.agent.session_key.as_ref();
                    self.invocation.view.repeats(&self.invocation.id, key);
                }
                let report = self.invocation.received(*end, error.map(Into::into));
                return Ok(Some(SocketResult::Ended(report)));
            }
        }
        Ok(None)
    }

    /// Waits again, or asks for the whole result of a run that has ended.
    async fn waited(
        &mut self,
        connection: &mut Connection,
        response: AgentWaitResponse,
    ) -> Result<Awaited, ClientError> {
        let AgentWaitResponse::Ended(end) = response else {
            sleep(RECONNECT_PAUSE).await;
            return self.wait(connection).await;
        };
        if end.has_gap {
            self.invocation.view.warn_of_gap();
        }
        Ok(Awaited { id: connection.send::<Agent>(&self.invocation.params).await?, is_wait: false })
    }

    /// Returns whether the request is new.
    fn request_opened(&mut self, id: &ApprovalId) -> bool {
        if self.asked.is_empty() {
            self.asked_at = Instant::now();
        }
        self.asked.insert(id.clone())
    }

    fn request_settled(&mut self, id: &ApprovalId) {
        if self.asked.remove(id) && self.asked.is_empty() && self.abort == Abort::NotSent {
            self.deadline = self.deadline.and_then(|it| it.checked_add(self.asked_at.elapsed()));
        }
    }

    fn event(&mut self, update: TurnUpdate) {
        if update.run_id != self.invocation.id {
            return;
        }
        if update.has_gap {
            self.invocation.view.warn_of_gap();
        }
        let Some(event) = self.cursor.advance(update) else { return };
        let is_new = match &event {
            TurnEvent::ApprovalRequested(approval) => self.request_opened(&approval.id),
            TurnEvent::QuestionAsked(questions) => self.request_opened(&questions.id),
            TurnEvent::ApprovalSettled { id, .. } | TurnEvent::QuestionSettled { id } => {
                self.request_settled(id);
                true
            }
            _ => true,
        };
        let view = &mut self.invocation.view;
        if is_new {
            view.event(event);
        } else if view.can_ask() {
            // The gateway repeats an open request on each new link, since an answer may have been lost.
            view.show(event);
        }
    }
}

/// The request whose answer moves the run on.
struct Awaited {
    id: String,
    is_wait: bool,
}

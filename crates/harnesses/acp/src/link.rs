//! An agent's process and the connection to it, and the words for what can go wrong with them.

use std::fmt;
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, HarnessId, Pace};
use drover_process::remote::{Fate, Tether};
use drover_process::{Child, Command, Environment, Exit, Launcher, Pipes};
use drover_rpc::{CallId, Error, ErrorObject};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;

use crate::catalogue::Row;
use crate::inbox::Inbox;

pub type Connection = drover_rpc::Connection<pipe::Receiver>;

const MAX_CAUSE_CHARS: usize = 2000;

pub struct Link {
    pub id: HarnessId,
    pub row: &'static Row,
    pub connection: Connection,
    pub inbox: Inbox,
    child: Child,
    env: Environment,
    deadline: Duration,
    far: Option<Far>,
}

/// The other machine of an agent whose child here is only its launcher.
pub struct Far {
    pub tether: Tether,
    pub place: String,
}

impl Link {
    pub fn start(
        launcher: &Launcher,
        command: Command,
        id: HarnessId,
        row: &'static Row,
        deadline: Duration,
    ) -> Result<Self, Failure> {
        let env = command.env.clone();
        let (child, pipes) = launcher.spawn(command).map_err(|error| {
            FailureKind::Launch
                .because(format!("{id} did not start: {error}. Check acp.agents.{id}."))
        })?;
        Ok(Self::over(child, pipes, env, id, row, deadline))
    }

    /// `env` holds the secrets to keep out of messages.
    pub fn over(
        child: Child,
        pipes: Pipes,
        env: Environment,
        id: HarnessId,
        row: &'static Row,
        deadline: Duration,
    ) -> Self {
        let connection = Connection::new(pipes.stdout, pipes.stdin);
        Self { id, row, connection, inbox: Inbox::new(row), child, env, deadline, far: None }
    }

    pub fn to(self, far: Far) -> Self {
        Self { far: Some(far), ..self }
    }

    /// Where the agent runs, if not on this machine.
    pub fn place(&self) -> Option<&str> {
        self.far.as_ref().map(|far| &*far.place)
    }

    /// A control call. The inner error is the agent's refusal, which only the caller can explain.
    pub async fn try_call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<Result<T, Failure>, Failure> {
        let inbox = &mut self.inbox;
        let other = |connection: &Connection, message: drover_rpc::Message<'_>| {
            inbox.receive(connection, message);
        };
        let result = self.connection.call(method, params, self.deadline, other).await;
        match result.and_then(|raw| Ok(serde_json::from_str(raw.get())?)) {
            Ok(value) => Ok(Ok(value)),
            Err(Error::Refused(error)) if !is_logged_out(&error) => Ok(Err(self.refusal(&error))),
            Err(error) => Err(self.explain(error, Step::Call(method)).await),
        }
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, Failure> {
        self.try_call(method, params).await?.map_err(|Failure { kind, message }| {
            kind.because(format!(
                "{message}\nThat was its answer to {method}. {}",
                self.try_alone()
            ))
        })
    }

    pub fn send(
        &mut self,
        method: &str,
        content: Vec<acp::ContentBlock>,
        meta: Option<acp::Meta>,
    ) -> Result<CallId, Failure> {
        let request = acp::PromptRequest::new(self.inbox.session.clone(), content).meta(meta);
        self.connection.request(method, request).map_err(|error| {
            FailureKind::AgentUnresponsive
                .because(format!("{} took no message: {error}. Try again.", self.id))
        })
    }

    pub fn refusal(&self, error: &ErrorObject) -> Failure {
        let (id, cause) = (&self.id, self.quote(&error.to_string()));
        if is_logged_out(error) {
            self.logged_out(&cause)
        } else {
            FailureKind::Agent.because(format!("{id} reported an error: {cause}"))
        }
    }

    pub fn logged_out(&self, cause: &str) -> Failure {
        let (id, login) = (&self.id, self.row.login.replace("<id>", self.id.as_str()));
        let on = self.on_place();
        FailureKind::Auth
            .because(format!("{id} is not logged in: {cause}\nTo log in{on}, {login}."))
    }

    /// Cancel-safe.
    pub async fn explain(&mut self, error: Error, step: Step<'_>) -> Failure {
        let id = self.id.clone();
        let (kind, cause, advice) = match error {
            Error::Refused(error) => return self.refusal(&error),
            Error::Closed => {
                let exit = self.stop(Pace::Hurried).await;
                self.departure(exit, step)
            }
            Error::Deadline(_) => (
                FailureKind::AgentUnresponsive,
                format!("{id} hung at {step}: {error}."),
                "If it is only slow, raise acp.timeoutSeconds.".to_owned(),
            ),
            error => (
                FailureKind::AgentUnresponsive,
                format!("{id} was stopped during {step}: {}.", self.quote(&error.to_string())),
                self.try_alone(),
            ),
        };
        let stderr = stderr_section(&self.env, &self.child.stderr_tail());
        kind.because(format!("{cause}\n{stderr}{advice}"))
    }

    /// The kind, the cause and the advice for an agent whose output has ended.
    fn departure(&self, exit: Exit, step: Step<'_>) -> (FailureKind, String, String) {
        let (id, on) = (&self.id, self.on_place());
        let exited = |status: &dyn fmt::Display| {
            let cause = format!("{id} exited{on} during {step} ({status}).");
            (FailureKind::AgentExited, cause, self.try_alone())
        };
        let loss = match (self.far.as_ref().map(|far| far.tether.fate()), exit) {
            (None, Exit::NotStarted(_)) => {
                let advice = format!("Check its interpreter, and acp.agents.{id}.command.");
                return (FailureKind::Launch, format!("{id} did not start: {exit}."), advice);
            }
            (None, _) => return exited(&exit),
            (Some(Fate::Exited(status)), _) => return exited(&format!("exit status: {status}")),
            (Some(Fate::Stopped), _) => format!("{id} was stopped{on}"),
            (Some(Fate::Dropped), _) => format!("The link to {id}{on} was lost"),
            (Some(Fate::Silent), _) => format!("The link to {id}{on} fell silent"),
        };
        match step {
            Step::Turn => (
                FailureKind::Interrupted,
                format!("{loss} during this turn, which may have changed files."),
                "It was not run again. Send /continue to resume it.".to_owned(),
            ),
            Step::Call(_) => {
                (FailureKind::Launch, format!("{loss} during {step}."), "Try again.".to_owned())
            }
        }
    }

    /// Closes the agent's stdin and has its tree ended. Cancel-safe.
    pub async fn stop(&mut self, pace: Pace) -> Exit {
        self.hang_up(pace);
        self.child.ended().await
    }

    pub fn hang_up(&mut self, pace: Pace) {
        self.connection.hang_up();
        self.child.stop(self.far.as_ref().map_or(pace, |far| far.tether.pace()));
    }

    /// Reads what has arrived into the inbox. Cancel-safe.
    pub async fn pump(&mut self) -> Result<(), Error> {
        let inbox = &mut self.inbox;
        let receive = |connection: &Connection, message: drover_rpc::Message<'_>| {
            inbox.receive(connection, message);
            None::<()>
        };
        self.connection.recv(receive).await.map(drop)
    }

    fn quote(&self, text: &str) -> String {
        excerpt(self.env.redact(text).trim(), MAX_CAUSE_CHARS).into_owned()
    }

    fn try_alone(&self) -> String {
        format!("Check that {} works by itself{}, then try again.", self.id, self.on_place())
    }

    fn on_place(&self) -> String {
        self.place().map(|place| format!(" on {place}")).unwrap_or_default()
    }
}

/// What was under way when something went wrong.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Call(&'a str),
    Turn,
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Call(method) = self { method } else { "the turn" })
    }
}

/// Whole lines of a message, or nothing.
pub fn stderr_section(secrets: &Environment, tail: &str) -> String {
    match secrets.redact(tail).replace("\r\n", "\n").replace('\n', "\n  ") {
        tail if tail.is_empty() => tail,
        tail => format!("The end of its stderr:\n  {tail}\n"),
    }
}

/// One agent sends the HTTP status. ACP's own code is also JSON-RPC's for any error of a server, so
/// it counts only with words to match.
fn is_logged_out(error: &ErrorObject) -> bool {
    let text = error.to_string().to_lowercase();
    let words = ["auth", "log in", "login", "logged", "sign in", "key", "credential", "token"];
    error.code == 401 || (error.code == -32000 && words.iter().any(|word| text.contains(word)))
}

//! An agent's process and the connection to it, and the words for what can go wrong with them.

use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, HarnessId, Pace};
use drover_process::{Child, Command, Environment, Exit, Launcher};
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
        let connection = Connection::new(pipes.stdout, pipes.stdin);
        Ok(Self { id, row, connection, inbox: Inbox::new(row), child, env, deadline })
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
            Err(error) => Err(self.explain(error, method).await),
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
        FailureKind::Auth.because(format!("{id} is not logged in: {cause}\nTo log in, {login}."))
    }

    /// Cancel-safe.
    pub async fn explain(&mut self, error: Error, step: &str) -> Failure {
        let id = self.id.clone();
        let (kind, cause, advice) = match error {
            Error::Refused(error) => return self.refusal(&error),
            Error::Closed => match self.stop(Pace::Hurried).await {
                exit @ Exit::NotStarted(_) => (
                    FailureKind::Launch,
                    format!("{id} did not start: {exit}."),
                    format!("Check its interpreter, and acp.agents.{id}.command."),
                ),
                exit => (
                    FailureKind::AgentExited,
                    format!("{id} exited during {step} ({exit})."),
                    self.try_alone(),
                ),
            },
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
        let stderr = match self.env.redact(&self.child.stderr_tail()).replace('\n', "\n  ") {
            tail if tail.is_empty() => tail,
            tail => format!("The end of its stderr:\n  {tail}\n"),
        };
        kind.because(format!("{cause}\n{stderr}{advice}"))
    }

    /// Closes the agent's stdin and has its tree ended. Cancel-safe.
    pub async fn stop(&mut self, pace: Pace) -> Exit {
        self.hang_up(pace);
        self.child.ended().await
    }

    pub fn hang_up(&mut self, pace: Pace) {
        self.connection.hang_up();
        self.child.stop(pace);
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
        format!("Check that {} works by itself, then try again.", self.id)
    }
}

/// One agent sends the HTTP status. ACP's own code is also JSON-RPC's for any error of a server, so
/// it counts only with words to match.
fn is_logged_out(error: &ErrorObject) -> bool {
    let text = error.to_string().to_lowercase();
    let words = ["auth", "log in", "login", "logged", "sign in", "key", "credential", "token"];
    error.code == 401 || (error.code == -32000 && words.iter().any(|word| text.contains(word)))
}

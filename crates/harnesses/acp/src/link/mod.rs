//! An agent's process and the connection to it.

mod faults;
mod limits;

use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{Failure, FailureKind, HarnessId, Shutdown};
use drover_process::{Child, Environment, Exit, Pipes};
use drover_remote::RemoteLink;
use drover_rpc::{CallId, Error};
use futures_util::future::OptionFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;

use self::faults::is_logged_out;
pub use self::faults::{Step, stderr_section};
use crate::catalogue::Row;
use crate::launch::Source;
use crate::state::AcpState;

pub type Connection = drover_rpc::Connection<pipe::Receiver>;

/// A running agent: its process, the connection to it, and the state of the protocol.
pub struct AgentLink {
    pub id: HarnessId,
    pub row: &'static Row,
    pub connection: Connection,
    pub acp_state: AcpState,
    child: Child,
    env: Environment,
    deadline: Duration,
    remote: Option<RemoteHost>,
    source: Source,
}

/// The other machine of an agent whose child here is only its launcher.
pub struct RemoteHost {
    pub remote_link: RemoteLink,
    pub place: String,
}

impl AgentLink {
    /// `env` holds the secrets to keep out of messages.
    pub fn new(
        child: Child,
        pipes: Pipes,
        env: Environment,
        id: HarnessId,
        row: &'static Row,
        deadline: Duration,
    ) -> Self {
        let connection = Connection::new(pipes.stdout, pipes.stdin);
        Self {
            id,
            row,
            connection,
            acp_state: AcpState::new(row),
            child,
            env,
            deadline,
            remote: None,
            source: Source::Installed,
        }
    }

    pub fn started_from(self, source: Source) -> Self {
        Self { source, ..self }
    }

    pub fn to(self, remote: RemoteHost) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Where the agent runs, if not on this machine.
    pub fn place(&self) -> Option<&str> {
        self.remote.as_ref().map(|remote| &*remote.place)
    }

    /// A control call. The inner error is the agent's refusal, which only the caller can explain.
    pub async fn try_call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<Result<T, Failure>, Failure> {
        let acp_state = &mut self.acp_state;
        let other = |connection: &Connection, message: drover_rpc::Message<'_>| {
            acp_state.receive(connection, message);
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
        self.try_call(method, params).await?.map_err(|Failure { kind, message, .. }| {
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
        let request = acp::PromptRequest::new(self.acp_state.session.clone(), content).meta(meta);
        self.connection.request(method, request).map_err(|error| {
            FailureKind::AgentUnresponsive
                .because(format!("{} took no message: {error}. Try again.", self.id))
        })
    }

    /// The commands that began within the last `age`. Behind a launcher none can be seen.
    pub fn running_commands(&self, age: Duration) -> impl Future<Output = Vec<String>> + use<> {
        let search = self.remote.is_none().then(|| self.child.running_commands(age));
        async { OptionFuture::from(search).await.unwrap_or_default() }
    }

    /// Closes the agent's stdin and has its tree ended. Cancel-safe.
    pub async fn stop(&mut self, shutdown: Shutdown) -> Exit {
        self.hang_up(shutdown);
        self.child.ended().await
    }

    pub fn hang_up(&mut self, shutdown: Shutdown) {
        self.connection.hang_up();
        self.child
            .stop(self.remote.as_ref().map_or(shutdown, |remote| remote.remote_link.shutdown()));
    }

    /// Reads what has arrived into the [`AcpState`]. Cancel-safe.
    pub async fn pump(&mut self) -> Result<(), Error> {
        let acp_state = &mut self.acp_state;
        let receive = |connection: &Connection, message: drover_rpc::Message<'_>| {
            acp_state.receive(connection, message);
            None::<()>
        };
        self.connection.recv(receive).await.map(drop)
    }
}

//! The ACP client, as the tasks see it. Whoever says more than it reads has to wait.

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{ApprovalId, Failure, FailureKind, SessionKey};
use drover_rpc::{ErrorObject, PeerId};
use serde_json::{Value, json};
use tokio::sync::mpsc;

const BACKLOG: usize = 64;

/// What was asked about, and the editor's result: null if it gave an error.
pub type Answer = (ApprovalId, Value);

pub enum Outgoing {
    Update(Value),
    Response(PeerId, Result<Value, ErrorObject>),
    Request {
        about: ApprovalId,
        method: &'static str,
        params: Value,
        answers: mpsc::UnboundedSender<Answer>,
    },
    Withdrawal(ApprovalId),
}

/// What the editor said of itself in `initialize`.
#[derive(Clone, Default)]
pub struct EditorInfo {
    pub name: Option<String>,
    pub shows_notices: bool,
    pub shows_forms: bool,
}

impl EditorInfo {
    pub fn of(request: acp::InitializeRequest) -> Self {
        let acp::ClientCapabilities { session, elicitation, .. } = request.client_capabilities;
        Self {
            name: request.client_info.map(|it| it.name),
            shows_notices: session.is_some_and(|it| it.notices.is_some()),
            shows_forms: elicitation.is_some_and(|it| it.form.is_some()),
        }
    }

    /// As a harness, the bridge is sent the words of people and agents who are not its token's owner.
    pub fn is_drover(&self) -> bool {
        self.name.as_deref() == Some("drover")
    }
}

#[derive(Clone)]
pub struct Editor {
    pub info: EditorInfo,
    outgoing: mpsc::Sender<Outgoing>,
}

impl Editor {
    pub fn new() -> (Self, mpsc::Receiver<Outgoing>) {
        let (outgoing, unsent) = mpsc::channel(BACKLOG);
        (Self { info: EditorInfo::default(), outgoing }, unsent)
    }

    pub async fn send(&self, message: Outgoing) {
        let _ = self.outgoing.send(message).await;
    }

    pub async fn update(&self, session: &SessionKey, update: Value) {
        self.send(Outgoing::Update(json!({ "sessionId": session, "update": update }))).await;
    }

    pub async fn respond(&self, id: PeerId, result: Result<Value, Failure>) {
        self.send(Outgoing::Response(id, result.map_err(refusal))).await;
    }
}

pub fn refusal(Failure { kind, message, .. }: Failure) -> ErrorObject {
    let code = match kind {
        FailureKind::Usage | FailureKind::Input => acp::ErrorCode::InvalidParams,
        FailureKind::SessionLoad => acp::ErrorCode::ResourceNotFound,
        _ => acp::ErrorCode::InternalError,
    };
    ErrorObject { code: i32::from(code).into(), message, data: Value::Null }
}

//! Every method: its name on the wire, the scope that it needs, and its types.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[allow(clippy::wildcard_imports, reason = "the table names nearly every type")]
use crate::*;

pub trait Method {
    const NAME: &str;
    const SCOPE: Scope;
    type Params: Serialize + DeserializeOwned + JsonSchema;
    type Response: Serialize + DeserializeOwned + JsonSchema;
}

macro_rules! methods {
    ($($method:ident = $name:literal, $scope:ident, $params:ty => $response:ty;)*) => {
        $(
            #[doc = concat!("`", $name, "`")]
            pub enum $method {}

            impl Method for $method {
                const NAME: &str = $name;
                const SCOPE: Scope = Scope::$scope;
                type Params = $params;
                type Response = $response;
            }
        )*

        pub(crate) fn describe(schema: &mut crate::schema::Builder) {
            $(schema.method::<$method>();)*
        }
    };
}

methods! {
    Agent = "agent", Write, AgentParams => AgentResponse;
    AgentWait = "agent.wait", Write, AgentWaitParams => AgentWaitResponse;
    ChatSend = "chat.send", Write, ChatSendParams => ChatSendResponse;
    ChatAbort = "chat.abort", Write, ChatAbortParams => ChatAbortResponse;

    ChatHistory = "chat.history", Read, ChatHistoryParams => ChatHistoryResponse;
    ChatMessage = "chat.message", Read, ChatMessageParams => ChatMessageResponse;
    SessionsGet = "sessions.get", Read, ChatHistoryParams => ChatHistoryResponse;

    SessionsList = "sessions.list", Read, SessionsListParams => SessionsListResponse;
    SessionsSearch = "sessions.search", Read, SessionsSearchParams => SessionsSearchResponse;
    SessionsLook = "sessions.look", Read, SessionsLookParams => OkResponse;
    SessionsMarkRead = "sessions.markRead", Admin, NoParams => OkResponse;
    SessionsRename = "sessions.rename", Admin, SessionsRenameParams => OkResponse;
    SessionsResolve = "sessions.resolve", Read, SessionsResolveParams => SessionKeyResponse;
    SessionsReset = "sessions.reset", Admin, SessionsResetParams => SessionKeyResponse;
    SessionsCreate = "sessions.create", Admin, SessionsCreateParams => SessionChangeResponse;
    SessionsSetOption = "sessions.setOption", Admin, SessionsSetOptionParams => SessionChangeResponse;
    SessionsWatch = "sessions.watch", Read, SessionsWatchParams => SessionsWatchResponse;
    SessionsImage = "sessions.image", Admin, SessionsImageParams => SessionsImageResponse;
    SessionsDiff = "sessions.diff", Admin, SessionsDiffParams => SessionsDiffResponse;
    SessionsUndoFile = "sessions.undoFile", Admin, SessionsUndoFileParams => MessageResponse;

    ProjectsList = "projects.list", Admin, NoParams => ProjectsListResponse;
    ProjectsComplete = "projects.complete", Admin, ProjectsCompleteParams => ProjectsCompleteResponse;
    WorktreesList = "worktrees.list", Admin, NoParams => WorktreesListResponse;
    WorktreesMerge = "worktrees.merge", Admin, WorktreeParams => MessageResponse;
    WorktreesDiscard = "worktrees.discard", Admin, WorktreeParams => MessageResponse;
    WorktreesRestore = "worktrees.restore", Admin, WorktreeParams => MessageResponse;

    JobsList = "jobs.list", Admin, PageParams => JobsListResponse;
    JobsAdd = "jobs.add", Admin, drover_domain::JobEdit => JobResponse;
    JobsEdit = "jobs.edit", Admin, JobsEditParams => JobResponse;
    JobsRemove = "jobs.remove", Admin, JobParams => OkResponse;
    JobsRun = "jobs.run", Admin, JobsRunParams => drover_domain::JobRun;
    JobsRuns = "jobs.runs", Admin, JobsRunsParams => JobsRunsResponse;
    JobsReload = "jobs.reload", Admin, NoParams => OkResponse;
    UsageReport = "usage.report", Admin, UsageReportParams => drover_domain::SpendingReport;
    AgentsList = "agents.list", Read, NoParams => AgentsListResponse;
    AgentsStartable = "agents.startable", Read, NoParams => AgentsStartableResponse;
    CommandsList = "commands.list", Read, CommandsListParams => CommandsListResponse;
    ChannelsStatus = "channels.status", Read, ProbeParams => ChannelsStatusResponse;
    Health = "health", Read, ProbeParams => HealthResponse;
    Status = "status", Read, ProbeParams => StatusResponse;
    DoctorRun = "doctor.run", Admin, DoctorRunParams => DoctorRunResponse;
    GatewayRestart = "gateway.restart", Admin, NoParams => OkResponse;
    GatewayStop = "gateway.stop", Admin, NoParams => OkResponse;
    AuthTicket = "auth.ticket", Read, AuthTicketParams => AuthTicketResponse;

    DevicesLink = "devices.link", Read, NoParams => DevicesLinkResponse;
    DevicesList = "devices.list", Admin, NoParams => DevicesListResponse;
    DevicesRevoke = "devices.revoke", Admin, DevicesRevokeParams => OkResponse;
    PushKey = "push.key", Read, NoParams => PushKeyResponse;
    PushSubscribe = "push.subscribe", Read, PushSubscribeParams => OkResponse;

    TasksList = "tasks.list", Read, PageParams => TasksListResponse;
    TasksCancel = "tasks.cancel", Admin, TasksCancelParams => TasksCancelResponse;

    PairingList = "pairing.list", Admin, NoParams => PairingListResponse;
    PairingApprove = "pairing.approve", Admin, PairingApproveParams => PairingApproveResponse;
    PairingRemove = "pairing.remove", Admin, PairingRemoveParams => OkResponse;
    DeliveriesList = "deliveries.list", Read, PageParams => DeliveriesListResponse;
    DeliveriesRetry = "deliveries.retry", Admin, DeliveriesRetryParams => DeliveryRow;
    DeliveriesDiscard = "deliveries.discard", Admin, DeliveryParams => OkResponse;
    RoutesList = "routes.list", Read, RoutesListParams => RoutesListResponse;
    RoutesSend = "routes.send", Write, RoutesSendParams => RoutesSendResponse;
    MessagesWait = "messages.wait", Read, MessagesWaitParams => MessagesWaitResponse;
    MessagesAttachments = "messages.attachments", Read, MessagesAttachmentsParams => MessagesAttachmentsResponse;

    ApprovalRequest = "plugin.approval.request", Approvals, ApprovalRequestParams => ApprovalRequestResponse;
    ApprovalWait = "plugin.approval.waitDecision", Approvals, ApprovalWaitParams => ApprovalOutcome;
    ApprovalList = "plugin.approval.list", Approvals, NoParams => Vec<ApprovalRow>;
    ApprovalResolve = "plugin.approval.resolve", Approvals, ApprovalResolveParams => OkResponse;

    QuestionRequest = "question.request", Questions, QuestionRequestParams => QuestionRequestResponse;
    QuestionWait = "question.waitAnswer", Questions, QuestionWaitParams => QuestionOutcome;
    QuestionList = "question.list", Questions, NoParams => QuestionListResponse;
    QuestionResolve = "question.resolve", Questions, QuestionResolveParams => QuestionOutcome;
}

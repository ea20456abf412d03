// Generated from crates/protocol. `DROVER_REWRITE_MANUAL=1 cargo test --test it gateway::schema` renews it.

export interface Methods {
  "connect": { params: ConnectParams; response: Hello };
  "agent": { params: AgentParams; response: AgentResponse };
  "agent.wait": { params: AgentWaitParams; response: AgentWaitResponse };
  "chat.send": { params: ChatSendParams; response: ChatSendResponse };
  "chat.abort": { params: ChatAbortParams; response: ChatAbortResponse };
  "chat.history": { params: ChatHistoryParams; response: ChatHistoryResponse };
  "chat.message": { params: ChatMessageParams; response: ChatMessageResponse };
  "sessions.get": { params: ChatHistoryParams; response: ChatHistoryResponse };
  "sessions.list": { params: SessionsListParams; response: SessionsListResponse };
  "sessions.search": { params: SessionsSearchParams; response: SessionsSearchResponse };
  "sessions.look": { params: SessionsLookParams; response: OkResponse };
  "sessions.markRead": { params: NoParams; response: OkResponse };
  "sessions.rename": { params: SessionsRenameParams; response: OkResponse };
  "sessions.resolve": { params: SessionsResolveParams; response: SessionKeyResponse };
  "sessions.reset": { params: SessionsResetParams; response: SessionKeyResponse };
  "sessions.create": { params: SessionsCreateParams; response: SessionChangeResponse };
  "sessions.setOption": { params: SessionsSetOptionParams; response: SessionChangeResponse };
  "sessions.watch": { params: SessionsWatchParams; response: SessionsWatchResponse };
  "sessions.image": { params: SessionsImageParams; response: SessionsImageResponse };
  "sessions.diff": { params: SessionsDiffParams; response: SessionsDiffResponse };
  "sessions.undoFile": { params: SessionsUndoFileParams; response: MessageResponse };
  "projects.list": { params: NoParams; response: ProjectsListResponse };
  "projects.complete": { params: ProjectsCompleteParams; response: ProjectsCompleteResponse };
  "worktrees.list": { params: NoParams; response: WorktreesListResponse };
  "worktrees.merge": { params: WorktreeParams; response: MessageResponse };
  "worktrees.discard": { params: WorktreeParams; response: MessageResponse };
  "worktrees.restore": { params: WorktreeParams; response: MessageResponse };
  "jobs.list": { params: PageParams; response: JobsListResponse };
  "jobs.add": { params: JobEdit; response: JobResponse };
  "jobs.edit": { params: JobsEditParams; response: JobResponse };
  "jobs.remove": { params: JobParams; response: OkResponse };
  "jobs.run": { params: JobsRunParams; response: JobRun };
  "jobs.runs": { params: JobsRunsParams; response: JobsRunsResponse };
  "jobs.reload": { params: NoParams; response: OkResponse };
  "usage.report": { params: UsageReportParams; response: SpendingReport };
  "agents.list": { params: NoParams; response: AgentsListResponse };
  "agents.startable": { params: NoParams; response: AgentsStartableResponse };
  "commands.list": { params: CommandsListParams; response: CommandsListResponse };
  "channels.status": { params: ProbeParams; response: ChannelsStatusResponse };
  "health": { params: ProbeParams; response: HealthResponse };
  "status": { params: ProbeParams; response: StatusResponse };
  "doctor.run": { params: DoctorRunParams; response: DoctorRunResponse };
  "gateway.restart": { params: NoParams; response: OkResponse };
  "gateway.stop": { params: NoParams; response: OkResponse };
  "auth.ticket": { params: AuthTicketParams; response: AuthTicketResponse };
  "devices.link": { params: NoParams; response: DevicesLinkResponse };
  "devices.list": { params: NoParams; response: DevicesListResponse };
  "devices.revoke": { params: DevicesRevokeParams; response: OkResponse };
  "push.key": { params: NoParams; response: PushKeyResponse };
  "push.subscribe": { params: PushSubscribeParams; response: OkResponse };
  "tasks.list": { params: PageParams; response: TasksListResponse };
  "tasks.cancel": { params: TasksCancelParams; response: TasksCancelResponse };
  "pairing.list": { params: NoParams; response: PairingListResponse };
  "pairing.approve": { params: PairingApproveParams; response: PairingApproveResponse };
  "pairing.remove": { params: PairingRemoveParams; response: OkResponse };
  "deliveries.list": { params: PageParams; response: DeliveriesListResponse };
  "deliveries.retry": { params: DeliveriesRetryParams; response: DeliveryRow };
  "deliveries.discard": { params: DeliveryParams; response: OkResponse };
  "routes.list": { params: RoutesListParams; response: RoutesListResponse };
  "routes.send": { params: RoutesSendParams; response: RoutesSendResponse };
  "messages.wait": { params: MessagesWaitParams; response: MessagesWaitResponse };
  "messages.attachments": { params: MessagesAttachmentsParams; response: MessagesAttachmentsResponse };
  "plugin.approval.request": { params: ApprovalRequestParams; response: ApprovalRequestResponse };
  "plugin.approval.waitDecision": { params: ApprovalWaitParams; response: ApprovalOutcome };
  "plugin.approval.list": { params: NoParams; response: Array<ApprovalRow> };
  "plugin.approval.resolve": { params: ApprovalResolveParams; response: OkResponse };
  "question.request": { params: QuestionRequestParams; response: QuestionRequestResponse };
  "question.waitAnswer": { params: QuestionWaitParams; response: QuestionOutcome };
  "question.list": { params: NoParams; response: QuestionListResponse };
  "question.resolve": { params: QuestionResolveParams; response: QuestionOutcome };
}

export interface Events {
  "connect.challenge": ChallengeEvent;
  "tick": TickEvent;
  "health": HealthResponse;
  "chat": ChatEvent;
  "agent": AgentEvent;
  "turn": TurnUpdate;
  "task": TaskEvent;
  "chat.side_result": SideResultEvent;
  "plugin.approval.requested": ApprovalRow;
  "plugin.approval.resolved": ApprovalResolvedEvent;
  "question.requested": QuestionRow;
  "question.resolved": QuestionOutcome;
  "sessions.changed": SessionsChangedEvent;
  "stale": StaleEvent;
  "session.step": SessionStepEvent;
}

/** The first answer to `agent`. */
export type Acceptance = {
  runId: RunId | null;
  status: AcceptanceStatus;
  sessionKey: SessionKey | null;
  agentId: AgentId | null;
  acceptedAt?: number | null;
  /** The timeout in force, in seconds; 0 is unlimited. */
  timeout?: number | null;
  /** Whether the session wants progress shown. */
  verbose?: boolean;
};

export type AcceptanceStatus = "accepted" | "in_flight";

/** One of the bots that the config has on a platform. */
export type AccountId = string;

export type AccountRow = {
  channel: ChannelId;
  accountId: AccountId;
  state: AccountState;
  /** What the bot is called on its channel. */
  name: string | null;
  lastError: string | null;
  configured: boolean;
  running: boolean;
  connected: boolean;
};

export type AccountState = "connecting" | "connected" | "stopped";

/** `agent`: one step of a run, on one of several streams. */
export type AgentEvent = {
  runId: RunId;
  sessionKey: SessionKey;
  agentId: AgentId | null;
  /** Grows with each event of the run, including those that this client does not get. */
  seq: number;
  ts: number;
} & ({
  stream: "lifecycle";
  data: Lifecycle;
} | {
  stream: "assistant";
  data: {
    text: string;
    delta: string;
  };
} | {
  stream: "thinking";
  data: {
    delta: string;
  };
} | {
  stream: "plan";
  data: {
    steps: Array<PlanStep>;
  };
} | {
  stream: "usage";
  data: {
    used: number;
    size: number;
  };
} | {
  stream: "run_status";
  data: Notice;
} | {
  stream: "tool";
  data: ToolProgress;
});

/** Who owns a session: a configured agent, or a harness used as one. */
export type AgentId = string;

export type AgentMeta = {
  sessionId: SessionId | null;
  sessionKey: SessionKey | null;
  agentId: AgentId | null;
  provider: string | null;
  model: string | null;
  agentHarnessId: HarnessId | null;
  usage: Usage;
  /** It is left out if it is not known. */
  costUsd?: number | null;
};

export type AgentModel = {
  primary: string | null;
};

export type AgentParams = {
  message?: string | null;
  /** One turn, and its idempotency key. */
  idempotencyKey?: string | null;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId?: string | null;
  sessionKey?: string | null;
  /** One conversation. Starting afresh keeps the session key and changes this. */
  sessionId?: string | null;
  to?: string | null;
  model?: string | null;
  thinking?: string | null;
  /** In seconds; 0 is unlimited. */
  timeout?: number | null;
  cwd?: string | null;
  lane?: string | null;
  deliver?: boolean | null;
  /** It has no effect: a delivery that fails is always reported beside the reply. */
  bestEffortDeliver?: boolean | null;
  channel?: string | null;
  replyChannel?: string | null;
  replyTo?: string | null;
  replyAccountId?: string | null;
  threadId?: unknown;
  attachments?: Array<{
    fileName?: string | null;
    mimeType?: string | null;
    /** In base64. */
    content: string;
    /** For `chat.send`: it is a voice note, whose words become part of the message. */
    isVoice?: boolean | null;
  }> | null;
  /** Refused unless empty: no harness can take it. */
  extraSystemPrompt?: string | null;
  /** OpenClaw's clients send this. It has no effect. */
  cleanupBundleMcpOnRunEnd?: boolean | null;
  callerDir?: string | null;
  /** The caller's `PATH` and toolchain variables. */
  callerEnv?: Record<string, string> | null;
  /** Further variables for this run's agent. They are not stored. */
  env?: Record<string, string> | null;
  fresh?: boolean | null;
  /** Give a new session a git worktree of its own. */
  worktree?: boolean | null;
  permissions?: "approve-all" | "deny-all" | "approve-sandboxed" | "approve-reads" | "strict" | null;
  verbose?: boolean | null;
  /** The session keeps it. `false` does not lift a sandbox that the config asks for. */
  sandbox?: boolean | null;
  /** Whether the caller will put permission requests to a person. */
  attended?: boolean | null;
  /** Keep the turn's requests open until a person answers, also while nobody is connected. */
  waitForApproval?: boolean | null;
  /** Only a script's turn has a time limit by default. */
  caller?: "script" | "person" | "editor" | null;
  /** What happens if a turn is running, as in `chat.send`. Without it, the run waits for its own turn. */
  queueMode?: "steer" | "followup" | "collect" | "interrupt" | null;
};

/** `agent` is answered twice: when the run is accepted, and when it has ended. */
export type AgentResponse = GatewayResult | Acceptance;

export type AgentRow = {
  id: AgentId;
  /** The same as `id`. */
  agentId: AgentId;
  workspace: string | null;
  model: AgentModel;
};

export type AgentWaitParams = {
  /** One turn, and its idempotency key. */
  runId: string;
  /** 30 seconds unless given. */
  timeoutMs?: number | null;
  /** For a client with `own-runs` that comes back: it is sent the run's events after this number, 0 for all. */
  afterSeq?: number | null;
};

export type AgentWaitResponse = RunEnd | {
  runId: RunId;
  status: WaitTimeout;
};

export type AgentsListResponse = {
  defaultId: AgentId;
  ownership: string;
  selectionRequired: boolean;
  mainKey: string;
  scope: string;
  agents: Array<AgentRow>;
};

export type AgentsStartableResponse = {
  /** The permission profile that each has unless a session is given another. */
  permissions: Record<string, PermissionProfile>;
  /** What a session can be started on: the config's agents, then the installed harnesses. */
  agents: Array<string>;
};

/** A command that the answer's reader may want to send next. */
export type AnswerAction = {
  label: string;
  /** The command names its session, so that it means the same wherever it is sent from. */
  command: string;
  /** A message that the reader may edit first. An edited one follows the command, after `-m`. */
  draft?: string | null;
};

export type AnswerBlock = {
  type: "text";
  text: string;
} | {
  type: "problem";
  text: string;
} | {
  type: "markdown";
  text: string;
} | {
  type: "fields";
  fields: Array<AnswerField>;
} | {
  type: "diff";
  summary: string;
  patch: string;
} | {
  type: "output";
  text: string;
} | {
  type: "table";
  columns: Array<string>;
  rows: Array<Array<string>>;
};

export type AnswerField = {
  name: string;
  value: string;
};

/** A permission request that waits for a person. */
export type Approval = {
  id: ApprovalId;
  /** `None` for a request that a client of the gateway made. */
  runId: RunId | null;
  sessionKey: SessionKey | null;
  /** Who wrote the message of the turn that asks. */
  requestedBy?: string | null;
  description: string;
  choices: Array<Decision>;
  tool: ToolCall;
  /** Those of its files that are not inside the workspace. */
  outside: Array<string>;
  /** What [`Decision::AllowAlways`] would cover, in words. */
  always: string;
  /** Whether it may be allowed with an [`Extent`]. */
  extendable: boolean;
  /** Whether `approve-sandboxed` would have spared its owner this request. */
  offersSandbox?: boolean;
  /** The workspace of its session. */
  folder?: string | null;
  /** What else a client said of its own request, for those who show it. */
  labels?: Record<string, string>;
  createdAt: string;
  expiresAt: string;
};

export type ApprovalDetails = {
  title: string;
  description: string;
  sessionKey: SessionKey | null;
  /** `None` for a request that a client made. */
  runId: RunId | null;
  /** Who wrote the message of the turn that asks. */
  requestedBy?: string | null;
  allowedDecisions: Array<Decision>;
  toolCallId: string;
  /** The whole call, with its command and diffs. */
  tool: ToolCall;
  outside: Array<string>;
  always: string;
  /** Whether its decision may have an `extent`. */
  extendable: boolean;
  /** Whether the profile `approve-sandboxed` would have spared this request. */
  offersSandbox?: boolean;
};

/** One request that waits for a person. */
export type ApprovalId = string;

export type ApprovalOutcome = {
  id: ApprovalId;
  /** Null unless a person decided, which clients take for a denial. */
  decision: Decision | null;
  /** `user`, `no-route`, `timeout`, `run-aborted` or `policy`. */
  terminalReason: string;
};

export type ApprovalRequestParams = {
  title: string;
  description: string;
  pluginId?: string | null;
  severity?: string | null;
  toolName?: string | null;
  toolCallId?: string | null;
  agentId?: string | null;
  sessionKey?: string | null;
  /** `deny` is always allowed. */
  allowedDecisions?: Array<"allow-once" | "deny" | "allow-always"> | null;
  /** Asks for a first answer with the approval's id, before the decision. */
  twoPhase?: boolean | null;
  timeoutMs?: number | null;
};

export type ApprovalRequestResponse = {
  createdAtMs: number;
  expiresAtMs: number;
} & ({
  status: AcceptanceStatus;
  id: ApprovalId;
} | ApprovalOutcome);

export type ApprovalResolveParams = {
  /** One request that waits for a person. */
  id: string;
  decision: "allow-once" | "deny" | "allow-always";
  extent?: "turn" | "project" | null;
  /** With `deny`: what the agent should know. */
  reason?: string | null;
};

/** `plugin.approval.resolved`. */
export type ApprovalResolvedEvent = {
  id: ApprovalId;
  decision: Decision;
  /** A person's name, or `no-route`, `timeout`, `run-aborted` or `policy`. */
  resolvedBy: string;
  ts: number;
  request: ApprovalDetails;
};

/** An open request, in `plugin.approval.list` and in `plugin.approval.requested`. */
export type ApprovalRow = {
  id: ApprovalId;
  request: ApprovalDetails;
  createdAtMs: number;
  expiresAtMs: number;
  approvalKind: string;
};

export type ApprovalWaitParams = {
  /** One request that waits for a person. */
  id: string;
};

export type AssistantMessage = {
  role: AssistantRole;
  content: Array<ContentBlock>;
  timestamp: number;
};

export type AssistantRole = "assistant";

export type AttachmentRow = {
  fileName: string | null;
  contentType: string | null;
  /** The file's path on the gateway's machine. */
  path: string;
  /** Null once the file has been removed. */
  sizeBytes: number | null;
};

export type AuthTicketParams = {
  /** The token of this connection. */
  token: string;
};

export type AuthTicketResponse = {
  /** Stands for the token in one `connect`, within 5 minutes. */
  ticket: string;
};

export type Authorization = {
  /** `token`, or `none` where the gateway needs no token. */
  method: string;
  role: string;
  scopes: Array<Scope>;
  /** The token that a ticket stood for. */
  deviceToken?: string | null;
  /** The device that has logged in, if it is one. */
  device?: DeviceName | null;
};

/** `connect.challenge`, the first frame of every connection. */
export type ChallengeEvent = {
  nonce: string;
  ts: number;
};

/** A chat platform. */
export type ChannelId = string;

export type ChannelsStatusResponse = {
  ts: number;
  accounts: Array<AccountRow>;
};

export type ChatAbortParams = {
  sessionKey: string;
  /** Without it, all of the session's runs and tasks are stopped. */
  runId?: string | null;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId?: string | null;
};

export type ChatAbortResponse = {
  ok: boolean;
  /** Whether any run was stopped. */
  aborted: boolean;
  runIds: Array<RunId>;
  /** The messages that never reached the agent. */
  returned: Array<Returned>;
};

/** `chat`: a run's reply as it grows, and then how the run ended. */
export type ChatEvent = {
  runId: RunId;
  sessionKey: SessionKey;
  agentId: AgentId | null;
  /** Grows with each event of the run, including those that this client does not get. */
  seq: number;
} & ({
  state: "delta";
  deltaText: string;
  message: AssistantMessage;
} | {
  state: "final";
  stopReason: string;
  message?: AssistantMessage | null;
} | {
  state: "aborted";
  stopReason: string;
  /** The message never reached the agent. */
  returned?: boolean;
  message?: AssistantMessage | null;
} | {
  state: "error";
  errorMessage: string;
  message?: AssistantMessage | null;
});

export type ChatHistoryParams = {
  sessionKey: string;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId?: string | null;
  /** 200 unless given, and at most 1000. A page of large messages holds fewer. */
  limit?: number | null;
  /** How many of the newest messages to pass over. */
  offset?: number | null;
  /** An earlier page's `nextCursor`. Unlike an offset, it holds while messages are added. */
  cursor?: string | null;
  /** Leaves out the messages before this `position`, for a client that has them already. */
  from?: number | null;
  /** Cuts each message's text to this many characters. */
  maxChars?: number | null;
  /** If no session has the key now, reads the last that had it. */
  includeClosed?: boolean | null;
  /** Reads this session, which may have been closed or replaced. */
  sessionId?: string | null;
};

export type ChatHistoryResponse = {
  sessionKey: SessionKey;
  /** Null if there is no such session yet. */
  sessionId: SessionId | null;
  /** The oldest first. */
  messages: Array<HistoryMessage>;
  /** Whether there are earlier messages, other than those before `from`. */
  hasMore: boolean;
  /** The `cursor` for the page before this one. */
  nextCursor: string | null;
  /** The `offset` for the page before this one, unless this one was asked for by a cursor. */
  nextOffset: number | null;
  totalMessages: number;
  sessionInfo: SessionInfo | null;
};

/** A platform's id for a direct chat, a group or a room. */
export type ChatId = string;

export type ChatMessageParams = {
  sessionKey: string;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId?: string | null;
  /** The message's `position` in `chat.history`. */
  position: number;
  /** An earlier answer's `nextOffset`. */
  offset?: number | null;
};

/** One slice of a message that is too large for `chat.history`. */
export type ChatMessageResponse = {
  /** Joined in order, the slices are the JSON of the whole message. */
  json: string;
  /** The `offset` of the next slice, if there is one. */
  nextOffset: number | null;
};

/** A session with its chat. */
export type ChatRoute = {
  sessionKey: SessionKey;
  channel: ChannelId;
  accountId: AccountId;
  to: ChatId;
  threadId: ThreadId | null;
};

export type ChatSendParams = {
  sessionKey: string;
  message: string;
  /** The run's id. A repeat of it starts no second run. */
  idempotencyKey: string;
  /** The message is refused unless this session would take it. */
  sessionId?: string | null;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId?: string | null;
  thinking?: string | null;
  /** OpenClaw's clients send this. It has no effect. */
  deliver?: boolean | null;
  attachments?: Array<{
    fileName?: string | null;
    mimeType?: string | null;
    /** In base64. */
    content: string;
    /** For `chat.send`: it is a voice note, whose words become part of the message. */
    isVoice?: boolean | null;
  }> | null;
  queueMode?: "steer" | "followup" | "collect" | "interrupt" | null;
  timeoutMs?: number | null;
};

export type ChatSendResponse = {
  runId: RunId;
  /** `started`; or for a repeat, `in_flight` or the run's outcome. */
  status: string;
  /** For `/task`, `/check`, `/fix` and `/ship`, the worktree's session, which has the run. */
  sessionKey?: SessionKey | null;
};

export type CheckRow = {
  /** The check's kind, and after a dot its subject. */
  id: string;
  status: CheckStatus;
  message: string;
  /** A shell command that mends the fault. */
  fix: string | null;
};

export type CheckStatus = "ok" | "warn" | "fail";

/** Each front end draws the blocks and actions in its own way. One that has only text displays it. */
export type CommandAnswer = {
  blocks: Array<AnswerBlock>;
  /** The blocks name these commands in words too, so a front end may leave them out. */
  actions?: Array<AnswerAction>;
};

export type CommandRow = {
  /** Such as `/acp spawn`. */
  name: string;
  arguments: string;
  summary: string;
};

export type CommandsListParams = {
  /** List only what works in this session, and add its agent's own commands. */
  sessionKey?: string | null;
};

export type CommandsListResponse = {
  commands: Array<CommandRow>;
};

/** The gateway ignores any further fields, such as the scopes that a client would like. */
export type ConnectParams = {
  minProtocol: number;
  maxProtocol: number;
  client?: {
    /** What the client calls itself, which proves nothing. */
    id?: string;
  };
  caps?: Array<string>;
  auth?: {
    /** One half of a device's login, whose other half is in a cookie. */
    deviceKey?: string | null;
    /** A token, or a ticket for one. */
    token?: string | null;
    /** Another name for `token`. */
    password?: string | null;
  } | null;
};

export type ContentBlock = {
  type: "text";
  text: string;
} | {
  type: "toolCall";
  id: string;
  name: string;
  arguments: unknown;
  kind: ToolKind;
  status: ToolStatus;
  diffs: Array<FileDiff>;
  command: string | null;
  exitCode?: number | null;
};

/** How full the model's context was when the agent last said so, in tokens. */
export type ContextUse = {
  used: number;
  size: number;
};

/** What the agent last said that its conversation has cost. */
export type Cost = {
  amount: number;
  /** A code such as `USD`, or another unit such as `credits`. */
  currency: string;
};

/** Who, or what, made a decision. */
export type Decider = {
  kind: "profile";
  profile: PermissionProfile;
} | {
  kind: "person";
  name: string;
} | {
  kind: "grant";
} | {
  kind: "nobody_to_ask";
} | {
  kind: "silence";
} | {
  kind: "cancellation";
};

export type Decision = "allow-once" | "deny" | "allow-always";

export type DeliveriesListResponse = {
  /** The deliveries that are pending, failed or unknown, the oldest first. */
  deliveries: Array<DeliveryRow>;
  /** The `offset` of the next page, if there is one. */
  nextOffset: number | null;
};

export type DeliveriesRetryParams = {
  id: number;
  /** With `false`, the answer does not wait until the delivery is sent or given up. */
  wait?: boolean | null;
};

export type DeliveryParams = {
  id: number;
};

export type DeliveryResult = "sent" | "suppressed" | "failed" | "partial_failed";

export type DeliveryRow = {
  id: number;
  /** `pending`, `sent`, `suppressed`, `failed`, `unknown` or `discarded`. */
  status: string;
  channel: ChannelId;
  accountId: AccountId;
  to: ChatId;
  threadId: ThreadId | null;
  runId: RunId | null;
  /** The start of the message. */
  text: string;
  /** How many of its `parts` have arrived. */
  sent: number;
  parts: number | null;
  error: string | null;
  /** In RFC 3339. */
  createdAt: string;
};

/** How a requested delivery went. */
export type DeliveryStatus = {
  requested: boolean;
  attempted: boolean;
  status: DeliveryResult;
  reason?: string | null;
  errorMessage?: string | null;
  succeeded: Success;
  error?: boolean;
  /** How many messages arrived. */
  resultCount?: number | null;
  payloadOutcomes?: Array<PayloadOutcome>;
  sentBeforeError?: boolean;
};

/** A browser that is logged in to the gateway. */
export type DeviceName = string;

export type DeviceRow = {
  name: DeviceName;
  /** The name of the token whose link it was, and whose scopes it has. */
  token: string;
  scopes: Array<Scope>;
  createdAt: number;
  /** When it last connected, to within an hour. */
  seenAt: number;
};

export type DevicesLinkResponse = {
  /** Logs one browser in, within 5 minutes, by a link that ends with `/#ticket=` and this. */
  ticket: string;
  /** Where other devices reach the page, if they do. */
  origin: string | null;
  /** If they do not, what is missing. */
  problem: string | null;
};

export type DevicesListResponse = {
  devices: Array<DeviceRow>;
};

export type DevicesRevokeParams = {
  /** A browser that is logged in to the gateway. */
  name: string;
};

export type DiscardedRow = {
  name: string;
  /** The last day on which it can be restored. */
  until: string;
};

export type Disposition = "empty" | "visible";

export type DoctorRunParams = {
  /** Starts each installed harness, which takes seconds. Without it, no harness is listed. */
  probe?: boolean | null;
  /** Checks what would stop work with nobody there, and sends the owner a test message. */
  leaving?: boolean | null;
};

export type DoctorRunResponse = {
  /** Whether no check failed. Warnings do not count. */
  ok: boolean;
  checks: Array<CheckRow>;
  harnesses: Array<HarnessRow>;
};

export type ErrorCode = "INVALID_REQUEST" | "FORBIDDEN" | "APPROVAL_NOT_FOUND" | "UNAVAILABLE";

export type ErrorShape = {
  code: ErrorCode;
  message: string;
  details?: Record<string, unknown>;
  retryable?: boolean;
  retryAfterMs?: number | null;
};

/** An event's number in its run's log. The first event has 1. */
export type EventSeq = number;

/** How far an allowance goes beyond what its decision says. */
export type Extent = "turn" | "project";

export type Features = {
  methods: Array<string>;
  events: Array<string>;
  capabilities: Array<string>;
};

/** What a turn's checkpoints have found. It displays as the line that ends the turn. */
export type FileChanges = {
  files: number;
  insertions: number;
  deletions: number;
} | {
  error: string;
};

export type FileDiff = {
  path: string;
  /** `None` for a new file. */
  old: string | null;
  new: string;
};

export type FilePatch = {
  /** The path from the top of the repository. */
  path: string;
  renamedFrom: string | null;
  isNew: boolean;
  isDeleted: boolean;
  isBinary: boolean;
  /** The file's mode in octal, if that has changed. */
  newMode: string | null;
  hunks: Array<Hunk>;
};

export type FoundSession = {
  session: SessionInfo;
  /** The place in its transcript that has the words, if it was found by that. */
  quote: string | null;
};

/** The last answer to `agent`. */
export type GatewayResult = {
  runId: RunId | null;
  status: string;
  summary: string;
  result: RunResult;
  deliveryStatus?: DeliveryStatus | null;
};

export type Grouping = "day" | "project" | "agent" | "job";

/** What runs a turn. */
export type HarnessId = string;

export type HarnessRow = {
  id: HarnessId;
  version: string | null;
  login: Login;
  resume: boolean;
  models: Array<string>;
  modes: Array<string>;
  steering: boolean;
  images: boolean;
  error: string | null;
};

/** A window as an agent has last reported it. */
export type HarnessWindow = {
  harness: HarnessId;
  /** Such as `5-hour` or `weekly`. */
  name: string;
  usedPercent: number;
  resetsAt: string;
};

/** The answer to `health`, and the event of that name. */
export type HealthResponse = {
  /** False once the gateway has begun to stop. */
  ok: boolean;
  ts: number;
  durationMs: number;
  channelOrder: Array<string>;
  /** Each channel's default account, or without one its first. */
  channels: Record<string, AccountRow>;
  defaultAgentId: AgentId;
  agents: Array<AgentRow>;
  sessions: SessionsSummary;
};

export type Heartbeat = {
  defaultAgentId: AgentId;
  /** Always empty. */
  agents: Array<unknown>;
};

/** The answer to `connect`. */
export type Hello = {
  type: HelloType;
  protocol: number;
  server: ServerInfo;
  features: Features;
  snapshot: Snapshot;
  auth: Authorization;
  policy: Policy;
};

export type HelloType = "hello-ok";

export type HistoryMessage = {
  timestamp: number;
  /** Null for a notice, and for what an agent said between turns. */
  runId: RunId | null;
  position: Position;
  /** The message is too large for a frame, and only its start is here. `chat.message` has all of it. */
  truncated?: boolean;
} & ({
  role: "user";
  content: string;
  /** Who wrote the prompt, unless an agent did. */
  senderLabel?: string | null;
} | {
  role: "assistant";
  content: Array<ContentBlock>;
} | {
  role: "toolResult";
  toolCallId: string;
  toolName: string;
  content: Array<ContentBlock>;
  isError: boolean;
} | {
  role: "system";
  content: string;
} & ({
  kind: "plan";
  steps: Array<PlanStep>;
} | {
  kind: "decision";
  decision: Decision;
  by: Decider;
} | {
  kind: "problem";
} | {
  kind: "changes";
  changes: FileChanges;
} | {
  kind: "command";
  command: string;
  senderLabel: string | null;
  /** The answer in blocks, with its actions. It is absent from a message that was cut short. */
  answer?: CommandAnswer | null;
} | {
  kind: "notice";
}));

export type Hunk = {
  /** The line that begins with `@@`. */
  header: string;
  blocks: Array<LineBlock>;
};

/** A prompt that a person wrote in a chat. */
export type IncomingMessage = {
  runId: RunId;
  route: ChatRoute;
  senderId: PersonId;
  text: string;
  timestamp: number;
};

/** What a person says of a job. Whatever is left out has its default, or stays as it is. */
export type JobEdit = {
  name?: string | null;
  /** A time such as `2027-03-01T07:00` or `07:00`, or a delay such as `20m`. */
  at?: string | null;
  /** An interval such as `2h`. */
  every?: string | null;
  cron?: string | null;
  tz?: string | null;
  message?: string | null;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agent?: string | null;
  /** A project's name, or a folder. */
  project?: string | null;
  workplace?: "folder" | "worktree" | "draft" | null;
  permissions?: "approve-all" | "deny-all" | "approve-sandboxed" | "approve-reads" | "strict" | null;
  model?: string | null;
  thinking?: string | null;
  timeoutSeconds?: number | null;
  /** Whether results go to a chat: that of `to`, or else an owner's. */
  announce?: boolean | null;
  channel?: string | null;
  to?: string | null;
  account?: string | null;
  threadId?: string | null;
  keepAfterRun?: boolean | null;
  enabled?: boolean | null;
};

/** A job with a schedule. Unlike its name, this never changes. */
export type JobId = string;

export type JobParams = {
  /** The job's id or name. */
  id: string;
};

/** A job as it is shown. */
export type JobReport = {
  id: JobId;
  name: string;
  state: JobState;
  schedule: Schedule;
  /** The schedule in words. */
  when: string;
  /** Up to three, each in RFC 3339 with the offset of the job's zone. */
  nextRuns: Array<string>;
  message: string;
  agent: AgentId;
  project: string | null;
  workplace: Workplace;
  permissions: PermissionProfile;
  model: string | null;
  /** Where its results go, in words. */
  results: string;
  lastRun: JobRun | null;
};

export type JobResponse = {
  job: JobReport;
  /** What its maker should know. */
  notices: Array<string>;
};

/** What has become of one slot, label or call. */
export type JobRun = {
  /** That of its first turn. */
  runId: RunId;
  source: JobSource;
  name: string;
  slot: string;
  /** For `missed`, the slot of the catch-up. The record stands for all from `slot` up to that one. */
  missedUntil: string | null;
  state: JobRunState;
  /** The start of its result, or why it has none. */
  note: string | null;
  sessionKey: SessionKey | null;
  pullUrl: string | null;
  /** `None` if it is not known. */
  costUsd: number | null;
  endedAt: string | null;
};

export type JobRunState = "running" | "ok" | "failed" | "stopped" | "skipped" | "missed";

export type JobSource = {
  kind: "job";
  id: JobId;
} | {
  kind: "issue";
  id: string;
} | {
  kind: "webhook";
};

export type JobState = "enabled" | "disabled" | "paused";

export type JobsEditParams = {
  /** The job's id or name. */
  id: string;
  /** What a person says of a job. Whatever is left out has its default, or stays as it is. */
  edit: {
    name?: string | null;
    /** A time such as `2027-03-01T07:00` or `07:00`, or a delay such as `20m`. */
    at?: string | null;
    /** An interval such as `2h`. */
    every?: string | null;
    cron?: string | null;
    tz?: string | null;
    message?: string | null;
    /** Who owns a session: a configured agent, or a harness used as one. */
    agent?: string | null;
    /** A project's name, or a folder. */
    project?: string | null;
    workplace?: "folder" | "worktree" | "draft" | null;
    permissions?: "approve-all" | "deny-all" | "approve-sandboxed" | "approve-reads" | "strict" | null;
    model?: string | null;
    thinking?: string | null;
    timeoutSeconds?: number | null;
    /** Whether results go to a chat: that of `to`, or else an owner's. */
    announce?: boolean | null;
    channel?: string | null;
    to?: string | null;
    account?: string | null;
    threadId?: string | null;
    keepAfterRun?: boolean | null;
    enabled?: boolean | null;
  };
};

export type JobsListResponse = {
  /** In the order of their names. */
  jobs: Array<JobReport>;
  /** The `offset` of the next page, if there is one. */
  nextOffset: number | null;
};

export type JobsRunParams = {
  /** The job's id or name. */
  id: string;
  /** One turn, and its idempotency key. */
  idempotencyKey?: string | null;
};

export type JobsRunsParams = {
  /** A job's id or name. Without one, the runs of all jobs, labels and webhooks are listed. */
  id?: string | null;
  /** The default is 50. */
  limit?: number | null;
};

export type JobsRunsResponse = {
  /** The newest first. */
  runs: Array<JobRun>;
};

export type Lifecycle = {
  phase: "start";
  startedAt: number;
} | LifecycleEnd & {
  phase: "end";
} | LifecycleEnd & {
  phase: "error";
};

export type LifecycleEnd = {
  startedAt: number;
  endedAt: number;
  aborted: boolean;
  error: string | null;
};

/** Neighbouring lines of one kind. */
export type LineBlock = {
  kind: LineKind;
  /** The lines without their first character, which `kind` stands for, and without their line feed. */
  lines: Array<string>;
};

export type LineCount = {
  path: string;
  insertions: number;
  deletions: number;
};

export type LineKind = "context" | "added" | "removed" | "remark";

/** Whether the agent has credentials. Only a turn can tell whether its provider takes them. */
export type Login = "yes" | "no" | "unknown";

/** A platform's id for a message. */
export type MessageId = string;

/** What was done, in a sentence or two. */
export type MessageResponse = {
  message: string;
};

export type MessagesAttachmentsParams = {
  sessionKey: string;
  /** One turn, and its idempotency key. */
  runId: string;
};

export type MessagesAttachmentsResponse = {
  attachments: Array<AttachmentRow>;
};

export type MessagesWaitParams = {
  /** An earlier answer's `cursor`. Without one, the answer comes at once with the present cursor. */
  after?: number | null;
};

export type MessagesWaitResponse = {
  cursor: number;
  messages: Array<IncomingMessage>;
};

export type Meta = {
  durationMs: number;
  aborted: boolean;
  stopReason: string;
  finalAssistantVisibleText: string;
  transport: Transport;
  changes?: FileChanges | null;
  /** The run that carries this one's work on, such as its check. `agent.wait` follows it. */
  nextRunId?: RunId | null;
  agentMeta: AgentMeta;
};

/** The id under which a harness itself keeps a conversation. */
export type NativeSessionId = string;

export type NoParams = Record<string, never>;

/** A word to the user that is not part of the reply. */
export type Notice = {
  severity: Severity;
  text: string;
  /** Whether a front end should put a Stop button beside it. */
  offersStop?: boolean;
};

export type OkResponse = {
  ok: boolean;
};

/** Without either field, a page holds as many rows as fit a frame. */
export type PageParams = {
  limit?: number | null;
  /** An earlier page's `nextOffset`. */
  offset?: number | null;
};

export type PairingApproveParams = {
  code: string;
};

export type PairingApproveResponse = {
  ok: boolean;
  /** Whether the person became the owner, as there was none. */
  owner: boolean;
};

export type PairingListResponse = {
  requests: Array<PairingRow>;
  approved: Array<PairingRow>;
  /** The next person who is let in becomes the owner. */
  needsOwner?: boolean;
};

export type PairingRemoveParams = {
  /** A chat platform. */
  channel: string;
  /** One of the bots that the config has on a platform. */
  accountId: string;
  /** A platform's id for a user. Unlike a name, it cannot be taken by someone else. */
  id: string;
};

export type PairingRow = {
  channel: ChannelId;
  accountId: AccountId;
  id: PersonId;
  name: string;
  /** Null once the person has been let in. */
  code: string | null;
  owner: boolean;
  /** In RFC 3339. */
  createdAt: string;
};

export type Payload = {
  text: string;
  mediaUrl: string | null;
  isError?: boolean;
};

export type PayloadOutcome = {
  index: number;
} & ({
  status: "sent";
  resultCount: number;
} | {
  status: "suppressed";
  reason: string;
} | {
  status: "failed";
  stage: string;
  error: string;
  resultCount: number;
  sentBeforeError: boolean;
});

/** How an agent's permission requests are answered. The greater is the stricter. */
export type PermissionProfile = "approve-all" | "deny-all" | "approve-sandboxed" | "approve-reads" | "strict";

/** A platform's id for a user. Unlike a name, it cannot be taken by someone else. */
export type PersonId = string;

export type PlanStep = {
  text: string;
  status: StepStatus;
};

export type Policy = {
  /** The size of the largest frame, in bytes. */
  maxPayload: number;
  /** How much may wait unread before the client is disconnected. */
  maxBufferedBytes: number;
  tickIntervalMs: number;
};

/** A message's place in its transcript. It never changes, and later messages have greater ones. */
export type Position = number;

export type ProbeParams = {
  /** OpenClaw's clients send this. It has no effect, as the state is always current. */
  probe?: boolean | null;
};

export type ProjectRow = {
  name: string;
  /** With `~` for the home folder. */
  path: string;
  /** The agent that the config names for it. */
  agent: AgentId | null;
};

export type ProjectsCompleteParams = {
  /** The start of a path, beginning with `/` or `~`. */
  path: string;
};

export type ProjectsCompleteResponse = {
  /** Up to 50 folders whose paths begin so. */
  paths: Array<string>;
};

export type ProjectsListResponse = {
  /** The most recently used first. */
  projects: Array<ProjectRow>;
};

export type PushKeyResponse = {
  /** The `applicationServerKey` to subscribe with, in base64url. */
  key: string;
  /** Whether the gateway has a subscription of this device's. If not, the browser's may have ended. */
  isSubscribed: boolean;
};

export type PushSubscribeParams = {
  /** Null ends this device's notifications. */
  subscription?: {
    endpoint: string;
    keys: {
      p256dh: string;
      auth: string;
    };
  } | null;
};

/** Something to ask a person, with answers to choose from. */
export type Question = {
  questionId: string;
  header: string;
  question: string;
  /** Each has a `label`. */
  options: Array<Record<string, unknown>>;
};

export type QuestionAnswers = {
  /** The answers to each question, by its id. */
  answers: Record<string, Array<string>>;
};

export type QuestionListResponse = {
  questions: Array<QuestionRow>;
};

/** What has become of a request, in `question.resolved` and as the answer to a call. */
export type QuestionOutcome = {
  id: ApprovalId;
  status: QuestionStatus;
  answers?: QuestionAnswers | null;
};

export type QuestionRequestParams = {
  /** One to three, with distinct ids. */
  questions: Array<{
    questionId: string;
    header: string;
    question: string;
    /** Each has a `label`. */
    options?: Array<Record<string, unknown>>;
  }>;
  sessionKey?: string | null;
  /** One turn, and its idempotency key. */
  runId?: string | null;
  timeoutMs?: number | null;
};

export type QuestionRequestResponse = {
  id: ApprovalId;
  expiresAtMs: number;
};

export type QuestionResolveParams = {
  /** One request that waits for a person. */
  id: string;
  answers: {
    /** The answers to each question, by its id. */
    answers: Record<string, Array<string>>;
  };
};

/** An open request, in `question.list` and in `question.requested`. */
export type QuestionRow = {
  id: ApprovalId;
  questions: Array<Question>;
  status: QuestionStatus;
  sessionKey: SessionKey | null;
  runId: RunId | null;
  createdAtMs: number;
  expiresAtMs: number;
};

export type QuestionStatus = "pending" | "answered" | "expired";

export type QuestionWaitParams = {
  /** One request that waits for a person. */
  id: string;
  timeoutMs?: number | null;
};

export type Questions = {
  id: ApprovalId;
  sessionKey: SessionKey | null;
  runId: RunId | null;
  questions: Array<Question>;
  createdAt: string;
  expiresAt: string;
};

/** A message that goes back to its sender. */
export type Returned = {
  runId: RunId;
  text: string;
};

/** A session with its chat. */
export type RouteRow = {
  sessionKey: SessionKey;
  channel: ChannelId;
  accountId: AccountId;
  to: ChatId;
  threadId: ThreadId | null;
  label: string | null;
  derivedTitle: string | null;
  lastMessagePreview: string | null;
  updatedAt: number;
};

export type RoutesListParams = {
  /** Lists only this session, which must have a chat. */
  sessionKey?: string | null;
  /** Part of a session's key, workspace or label. */
  search?: string | null;
  /** A chat platform. */
  channel?: string | null;
  /** 50 unless given, and at most 500. */
  limit?: number | null;
};

export type RoutesListResponse = {
  /** The most recently used first. */
  routes: Array<RouteRow>;
};

export type RoutesSendParams = {
  sessionKey: string;
  /** Markdown, which is sent as the bot. No agent is prompted. */
  message: string;
};

/** A session with its chat. */
export type RoutesSendResponse = {
  sessionKey: SessionKey;
  channel: ChannelId;
  accountId: AccountId;
  to: ChatId;
  threadId: ThreadId | null;
  messageId: MessageId | null;
  deliveryStatus: DeliveryStatus;
};

/** How a run ended, as `agent.wait` tells it. */
export type RunEnd = {
  runId: RunId;
  status: RunEndStatus;
  stopReason: string;
  error: string | null;
  startedAt: number;
  endedAt: number;
  /** The messages that never reached the agent. */
  returned: Array<Returned>;
  terminalReply: TerminalReply;
  /** Whether the events that `afterSeq` asked for were no longer kept. */
  hasGap?: boolean;
};

export type RunEndStatus = "ok" | "error";

/** One turn, and its idempotency key. */
export type RunId = string;

/** What a turn produced. */
export type RunResult = {
  runId: RunId | null;
  status: string;
  payloads: Array<Payload>;
  meta: Meta;
  deliveryStatus?: DeliveryStatus | null;
};

export type RunStep = {
  type: "began";
  message: string;
  senderLabel: string | null;
} | {
  type: "ended";
  stopReason: string;
  reply: string;
  /** The answer to a command, of which `reply` is the text. */
  answer?: CommandAnswer | null;
  problem: string | null;
  returned?: Array<Returned>;
} | TurnEvent;

export type Schedule = {
  kind: "at";
  at: string;
} | {
  kind: "every";
  seconds: number;
  anchor: string;
} | {
  kind: "cron";
  expr: string;
  tz: string | null;
};

/** A right that a token carries. */
export type Scope = string;

export type ServerInfo = {
  version: string;
  connId: string;
};

export type SessionChangeResponse = {
  key: SessionKey;
  notices: Array<Notice>;
};

export type SessionDefaults = {
  defaultAgentId: AgentId;
  mainKey: string;
  mainSessionKey: string;
};

/** One conversation. Starting afresh keeps the session key and changes this. */
export type SessionId = string;

export type SessionInfo = {
  key: SessionKey;
  sessionId: SessionId;
  agentId: AgentId;
  kind: SessionKind;
  label: string | null;
  /** The start of the first prompt, if `includeDerivedTitles` asked for it. */
  derivedTitle?: string | null;
  harness: HarnessId;
  /** The same as `harness`. */
  modelProvider: HarnessId;
  harnessSessionId: NativeSessionId | null;
  cwd: string;
  /** `new`, `running`, `closed`, or the outcome of the last turn. */
  status: string;
  hasActiveRun: boolean;
  model: string | null;
  mode: string | null;
  availableModels: Array<string>;
  availableModes: Array<string>;
  thinkingLevel: string | null;
  totalTokens: number;
  createdAt: number;
  updatedAt: number;
  /** The session's chat or null, if `includeActivity` asked for it. */
  chat?: string | null;
  /** How many runs wait or are under way, if `includeActivity` asked for it. */
  activeRuns?: number | null;
  /** If `includeActivity` asked for it. */
  overview?: SessionOverview | null;
};

/** Where a conversation lives: `agent:<agent>:<name>`, or an unscoped `global` or `unknown`. */
export type SessionKey = string;

export type SessionKeyResponse = {
  ok: boolean;
  key: SessionKey;
};

export type SessionKind = "direct" | "global";

/** What people know a session by. */
export type SessionOverview = {
  /** Its label, else the agent's name for it, else the start of its first prompt. */
  title: string | null;
  /** Its folder, or the one that its worktree was made from, with `~` for the home folder. */
  project: string;
  /** That of its worktree. */
  branch: string | null;
  permissions: PermissionProfile;
  /** Whether it runs on a coding agent, for which another can take over. */
  isCodingAgent: boolean;
  /** Whether it has been closed or replaced. */
  isClosed: boolean;
  /** Whether its last turn has ended with nobody there to see it. */
  isUnread: boolean;
  context: ContextUse | null;
  cost: Cost | null;
};

/** `session.step`: a step of a run in the watched session. */
export type SessionStepEvent = {
  runId: RunId;
  step: RunStep;
};

/** `sessions.changed`: a session's run has begun or ended, or something else that a list shows has changed. */
export type SessionsChangedEvent = {
  sessionKey: SessionKey;
};

export type SessionsCreateParams = {
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId: string;
  /** The workspace, beginning with `/` or `~`, or a project's name. */
  cwd?: string | null;
  label?: string | null;
  permissions?: "approve-all" | "deny-all" | "approve-sandboxed" | "approve-reads" | "strict" | null;
  worktree?: boolean | null;
  /** The first prompt. It is sent once the agent has started, even if the client has left. */
  message?: string | null;
  /** That prompt's run id. A repeat gives the same session. */
  idempotencyKey?: string | null;
};

export type SessionsDiffParams = {
  sessionKey: string;
  /** Without it, the diff covers the whole session. */
  runId?: string | null;
  /** A session that has had the key earlier. */
  sessionId?: string | null;
  /** Only these files, each with all its lines, and only in `filePatches`. */
  paths?: Array<string> | null;
};

export type SessionsDiffResponse = {
  /** Null if no file has changed. */
  diff: WorkspaceDiff | null;
};

export type SessionsImageParams = {
  sessionKey: string;
  /** A PNG, JPEG, GIF or WebP file in the session's workspace. */
  path: string;
};

export type SessionsImageResponse = {
  mimeType: string;
  /** In base64. */
  content: string;
};

export type SessionsListParams = {
  /** 200 unless given, and at most 1000. */
  limit?: number | null;
  offset?: number | null;
  /** Part of a session's key, workspace or label. */
  search?: string | null;
  /** Who owns a session: a configured agent, or a harness used as one. */
  agentId?: string | null;
  includeDerivedTitles?: boolean | null;
  includeActivity?: boolean | null;
  /** Lists the sessions that were closed or replaced, in place of the open ones. */
  closed?: boolean | null;
};

export type SessionsListResponse = {
  ts: number;
  /** The database's path. */
  path: string;
  /** How many sessions this page holds. */
  count: number;
  totalCount: number;
  hasMore: boolean;
  nextOffset: number | null;
  /** Always empty. */
  defaults: Record<string, unknown>;
  /** The most recently used first. */
  sessions: Array<SessionInfo>;
};

export type SessionsLookParams = {
  /** Null when the person looks away. */
  sessionKey?: string | null;
};

export type SessionsRenameParams = {
  sessionKey: string;
  label: string;
};

export type SessionsResetParams = {
  key: string;
  /** OpenClaw's clients send this. It has no effect. */
  reason?: string | null;
};

/** One of the three is needed. */
export type SessionsResolveParams = {
  key?: string | null;
  sessionId?: string | null;
  label?: string | null;
};

export type SessionsSearchParams = {
  words: string;
};

export type SessionsSearchResponse = {
  /** Up to 50, closed ones among them. */
  found: Array<FoundSession>;
};

export type SessionsSetOptionParams = {
  sessionKey: string;
  option: "model" | "mode" | "permissions";
  value: string;
};

export type SessionsSummary = {
  /** The database's path. */
  path: string;
  count: number;
  recent: Array<SessionInfo>;
};

export type SessionsUndoFileParams = {
  sessionKey: string;
  /** One conversation. Starting afresh keeps the session key and changes this. */
  sessionId?: string | null;
  /** As in a diff. A renamed file has two. */
  paths: Array<string>;
  /** The file goes back to before this turn. Without it, to before the session's first. */
  runId?: string | null;
};

export type SessionsWatchParams = {
  sessionKey: string;
};

export type SessionsWatchResponse = {
  sessionKey: SessionKey;
  /** The runs under way. What they do next comes in `session.step` events. */
  runs: Array<WatchedRun>;
};

export type Severity = "info" | "warning" | "detail";

/** `chat.side_result`: the answer to `/btw`. */
export type SideResultEvent = {
  runId: RunId;
  sessionKey: SessionKey;
  agentId: AgentId | null;
  /** Grows with each event of the run, including those that this client does not get. */
  seq: number;
  kind: SideResultKind;
  question: string;
  text: string;
  isError: boolean;
  ts: number;
};

export type SideResultKind = "btw";

export type Snapshot = {
  /** Always empty. */
  presence: Array<unknown>;
  /** Always empty; the method `health` has the content. */
  health: Record<string, unknown>;
  stateVersion: StateVersion;
  uptimeMs: number;
  configPath: string;
  stateDir: string;
  sessionDefaults: SessionDefaults;
};

export type SpendingReport = {
  /** The first and the last day that it covers, in the machine's time zone. */
  since: string;
  until: string;
  by: Grouping;
  /** Days are in their order, and anything else has the costliest first. */
  rows: Array<SpendingRow>;
  total: Spent;
  today: Spent;
  dailyBudgetUsd: number | null;
  /** Those that have not reset since they were reported. */
  windows: Array<HarnessWindow>;
};

/** The sum of some turns. */
export type SpendingRow = {
  /** A date, a folder, an agent or a job. It is empty for the turns of no job. */
  name: string;
  turns: number;
  /** How many of them have an unknown cost, and so add nothing to `costUsd`. */
  unpricedTurns: number;
  tokens: Usage;
  costUsd: number;
};

/** The sum of some turns. */
export type Spent = {
  turns: number;
  /** How many of them have an unknown cost, and so add nothing to `costUsd`. */
  unpricedTurns: number;
  tokens: Usage;
  costUsd: number;
};

/** `stale`: what a client has read of this subject may be out of date. */
export type StaleEvent = {
  subject: "sessions";
} | {
  subject: "jobs";
} | {
  subject: "system";
};

/** Both counters are always 0. */
export type StateVersion = {
  presence: number;
  health: number;
};

export type StatusResponse = {
  runtimeVersion: string;
  pid: number;
  uptimeMs: number;
  /** Whether the gateway is stopping, and takes no new run. */
  draining: boolean;
  heartbeat: Heartbeat;
  channelSummary: Array<string>;
  sessions: SessionsSummary;
  tasks: TasksSummary;
  activeRuns: number;
  liveWorkers: number;
  connections: number;
  pendingApprovals: number;
};

export type StepStatus = "pending" | "in_progress" | "completed";

export type Success = "partial" | boolean;

/** All that is settled when a task is made. */
export type Task = {
  taskId: TaskId;
  runtime: TaskRuntime;
  agentId: AgentId;
  requesterSessionKey: SessionKey;
  childSessionKey: SessionKey;
  /** The child's first turn. */
  runId: RunId;
  /** The parent's turn that made it. */
  requesterRunId: RunId;
  wakesParent: boolean;
  label: string | null;
  /** The start of what the child was asked. */
  task: string;
  /** 1 for the child of a session that is no child. */
  depth: number;
  tidying: Tidying;
  status: TaskStatus;
  /** What the child said, and why it did not finish. */
  result: string | null;
  createdAt: string;
  endedAt: string | null;
};

/** `task`: a task has been made, or has ended. */
export type TaskEvent = {
  action: "upserted";
  task: Task;
};

/** Work that one session has handed to another. */
export type TaskId = string;

export type TaskRuntime = "subagent" | "acp";

export type TaskStatus = "queued" | "running" | "succeeded" | "failed" | "timed_out" | "cancelled" | "lost";

export type TasksCancelParams = {
  taskId: string;
};

export type TasksCancelResponse = {
  /** False if the task had ended already. */
  cancelled: boolean;
};

export type TasksListResponse = {
  /** How many tasks this page holds. */
  count: number;
  /** The newest first. */
  tasks: Array<Task>;
  /** The `offset` of the next page, if there is one. */
  nextOffset: number | null;
};

export type TasksSummary = {
  total: number;
  active: number;
  byStatus: Record<string, number>;
  byRuntime: Record<string, number>;
};

export type TerminalReply = {
  disposition: Disposition;
  text: string;
};

/** A platform's id for a thread or topic. */
export type ThreadId = string;

/** `tick`, which shows that the gateway is alive. */
export type TickEvent = {
  ts: number;
};

/** What becomes of the child's session once the task has ended. */
export type Tidying = "keep" | "close" | "close_when_unbound";

export type ToolCall = {
  id: string;
  title: string;
  kind: ToolKind;
  status: ToolStatus;
  /** The files that the agent says the call touches. */
  paths?: Array<string>;
  command?: string | null;
  diffs?: Array<FileDiff>;
  /** The arguments, in the agent's own shape. */
  input?: unknown;
  output?: string;
  /** That of its command, if the agent has said it. */
  exitCode?: number | null;
  /** Some of what it does was too large to keep, so nothing can be concluded from the rest. */
  is_incomplete?: boolean;
};

export type ToolKind = "read" | "search" | "edit" | "delete" | "move" | "execute" | "fetch" | "think" | "other" | "switch_mode" | "trust" | "budget" | "host";

export type ToolOutput = {
  content: Array<ContentBlock>;
};

export type ToolProgress = {
  name: string;
  toolCallId: string;
} & ({
  phase: "start";
  args: unknown;
} | {
  phase: "update";
  args: unknown;
  partialResult: ToolOutput;
} | {
  phase: "result";
  result: ToolOutput;
  isError: boolean;
});

export type ToolStatus = "pending" | "running" | "completed" | "failed" | "abandoned";

export type Transport = "embedded" | "gateway";

/** Something that happens while a turn runs. */
export type TurnEvent = {
  type: "text";
  text: string;
} | {
  type: "thought";
  text: string;
} | {
  type: "plan";
  steps: Array<PlanStep>;
} | ToolCall & {
  type: "tool";
} | {
  type: "usage";
  used: number;
  size: number;
} | Notice & {
  type: "notice";
} | {
  type: "user";
  text: string;
  senderLabel: string | null;
} | Approval & {
  type: "approval_requested";
} | {
  type: "approval_settled";
  id: ApprovalId;
  verdict: Verdict;
} | Questions & {
  type: "question_asked";
} | {
  type: "question_settled";
  id: ApprovalId;
};

/** The payload of a `turn` event. */
export type TurnUpdate = {
  runId: RunId;
  /** The event's number in the run's log. Numbers rise, also across a restart, and may skip. */
  seq: EventSeq;
  /** How many bytes of the reply came before the event. */
  offset: number;
  /** Whether earlier events were no longer kept for this client. The reply's text always is. */
  hasGap?: boolean;
  event: TurnEvent;
};

/** Tokens spent on a turn, as far as the agent reports them. */
export type Usage = {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  total: number;
};

export type UsageReportParams = {
  /** A length such as `30d`, or a date. The default is `7d`. */
  since?: string | null;
  by?: "day" | "project" | "agent" | "job" | null;
};

export type Verdict = {
  decision: Decision;
  by: Decider;
  extent?: Extent | null;
  /** What the person has said of a denial, for the agent. */
  reason?: string | null;
};

export type WaitTimeout = "timeout";

export type WatchedRun = {
  runId: RunId;
  message: string;
  senderLabel: string | null;
  steps: Array<RunStep>;
};

export type Workplace = "folder" | "worktree" | "draft";

export type WorkspaceDiff = {
  changes: FileChanges;
  files: Array<LineCount>;
  /** Files that changed too, but were too large, unreadable or always changing. */
  unrecorded: Array<string>;
  /** Files that changed before the turn's first snapshot had them. */
  early: Array<string>;
  /** Files that changed meanwhile, and may be someone else's work. */
  doubtful: Array<string>;
  /** The changes as `git diff` prints them. */
  patch: string;
  /** The content of `patch`, file by file. */
  filePatches: Array<FilePatch>;
  /** Whether `patch` and `filePatches` end early, at their limit. */
  isCut: boolean;
};

export type WorktreeParams = {
  name: string;
};

export type WorktreeRow = {
  name: string;
  branch: string;
  /** The checkout that it was made from, with `~` for the home folder. */
  project: string;
  /** The branch that it is merged into. */
  base: string | null;
  sessionKey: string;
  hasUnmerged: boolean;
  /** What is unmerged, in a few words. */
  state: string;
  /** Whether its last check has passed. `None` if none has run. */
  hasPassed: boolean | null;
  /** The page of its open pull request. */
  pullUrl: string | null;
};

export type WorktreesListResponse = {
  worktrees: Array<WorktreeRow>;
  discarded: Array<DiscardedRow>;
};

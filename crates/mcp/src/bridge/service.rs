//! One session's tools over loopback HTTP. A call needs its secret, and a running turn to belong to.

use std::sync::Arc;

use drover_domain::{McpEndpoint, TurnContext};
use drover_tools::{Group, Output, ToolError, Toolbox, TurnTools};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::port::{self, IDLE, Port};

/// Dropping it closes the port.
pub struct Bridge {
    current: Current,
    is_settled: CancellationToken,
    _open: DropGuard,
}

type Current = Arc<Mutex<Option<Arc<BridgedTurn>>>>;

type Serves = fn(&Group) -> bool;

struct BridgedTurn {
    context: TurnContext,
    /// Made at its first call.
    turn_tools: OnceCell<Arc<TurnTools>>,
}

#[derive(Clone)]
struct Service {
    toolbox: Arc<Toolbox>,
    current: Current,
    is_settled: CancellationToken,
    serves: Serves,
}

impl Bridge {
    /// Calls wait until [`settle`](Self::settle), since a turn that an earlier gateway began may be running.
    pub fn open(toolbox: &Arc<Toolbox>, port: Port) -> std::io::Result<(Self, Vec<McpEndpoint>)> {
        let current = Current::default();
        let is_settled = CancellationToken::new();
        let acp = &toolbox.config().acp;
        let offers: [(_, _, Serves); 2] = [
            (acp.plugin_tools_mcp_bridge, "openclaw-plugin-tools", |group| {
                matches!(group, Group::Plugin(_))
            }),
            (acp.open_claw_tools_mcp_bridge, "openclaw-tools", |group| {
                matches!(group, Group::Sessions | Group::Messaging | Group::Automation)
            }),
        ];
        let services = offers.into_iter().filter(|(is_on, ..)| *is_on).map(|(_, name, serves)| {
            (
                name,
                Service {
                    toolbox: Arc::clone(toolbox),
                    current: Arc::clone(&current),
                    is_settled: is_settled.clone(),
                    serves,
                },
            )
        });
        let (open, endpoints) = port::open(port, services.collect())?;
        Ok((Self { current, is_settled, _open: open }, endpoints))
    }

    /// Says that from now on, a call belongs to the turn that has been begun here or to none.
    pub fn settle(&self) {
        self.is_settled.cancel();
    }

    pub fn begin_turn(&self, context: TurnContext) {
        *self.current.lock() = Some(Arc::new(BridgedTurn { context, turn_tools: OnceCell::new() }));
    }

    /// Stops its calls. Returns whether one of them has asked for the turn to end.
    pub fn end_turn(&self) -> bool {
        let turn_tools = self.current.lock().take().and_then(|turn| turn.turn_tools.get().cloned());
        turn_tools
            .inspect(|turn_tools| turn_tools.stop())
            .is_some_and(|turn_tools| turn_tools.yield_message.get().is_some())
    }
}

impl Service {
    async fn call(&self, request: CallToolRequestParams) -> Result<Output, ToolError> {
        self.is_settled.cancelled().await;
        let turn = self.current.lock().clone().ok_or(IDLE)?;
        let turn_tools = turn
            .turn_tools
            .get_or_init(|| self.toolbox.turn_tools(turn.context.clone(), None))
            .await;
        if !self.current.lock().as_ref().is_some_and(|it| Arc::ptr_eq(it, &turn)) {
            return Err(IDLE.into());
        }
        turn_tools
            .find(&request.name)
            .filter(|tool| (self.serves)(&tool.group))
            .ok_or("There is no such tool for this session and sender.")?;
        let id = format!("bridge_{}", drover_domain::RunId::random());
        Ok(turn_tools
            .call_nested(&id, &request.name, request.arguments.unwrap_or_default().into())
            .await)
    }
}

impl ServerHandler for Service {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    /// An agent asks once, before any turn, so this has the owner's tools too.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let (catalogue, _) = self.toolbox.catalogue(None, true).await;
        let served = catalogue.iter().filter(|tool| (self.serves)(&tool.group));
        Ok(port::listing(served.map(|tool| &tool.schema)))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // An agent that has hung up may call again, so this call must not run later.
        let output = context.ct.run_until_cancelled(self.call(request)).await;
        let output = output.unwrap_or_else(|| Err("The call was cancelled.".into()));
        Ok(port::response(output.unwrap_or_else(Output::from)))
    }
}

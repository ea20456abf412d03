//! A bridge for a runtime, which runs the calls itself as part of its turn.

use std::sync::Arc;

use drover_domain::{McpEndpoint, ToolSchema};
use drover_tools::{Output, ToolError};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;

use super::port;

/// An MCP server that hands each call to a runtime. Dropping it closes the port.
pub struct RuntimeBridge {
    service: Service,
    _open: DropGuard,
}

pub struct BridgedCall {
    pub name: String,
    pub arguments: Value,
    pub answer: oneshot::Sender<Output>,
}

#[derive(Clone)]
struct Service {
    tools: Arc<[ToolSchema]>,
    turn: Arc<Mutex<Option<mpsc::Sender<BridgedCall>>>>,
}

impl RuntimeBridge {
    pub fn open(name: &str, tools: &[ToolSchema]) -> std::io::Result<(Self, Vec<McpEndpoint>)> {
        let service = Service { tools: tools.into(), turn: Arc::default() };
        let (open, endpoints) = port::open(port::Port::new()?, vec![(name, service.clone())])?;
        Ok((Self { service, _open: open }, endpoints))
    }

    /// The calls of one turn. Once this is dropped, they are refused.
    pub fn begin_turn(&self) -> mpsc::Receiver<BridgedCall> {
        let (sender, calls) = mpsc::channel(1);
        *self.service.turn.lock() = Some(sender);
        calls
    }
}

impl Service {
    async fn call(&self, request: CallToolRequestParams) -> Option<Output> {
        let turn = self.turn.lock().clone()?;
        let (answer, output) = oneshot::channel();
        let arguments = request.arguments.unwrap_or_default().into();
        turn.send(BridgedCall { name: request.name.into(), arguments, answer }).await.ok()?;
        output.await.ok()
    }
}

impl ServerHandler for Service {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(port::listing(self.tools.iter()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let output = self.call(request).await;
        Ok(port::response(output.unwrap_or_else(|| ToolError::from(port::IDLE).into())))
    }
}

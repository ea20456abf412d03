//! One session's tools over loopback HTTP. A call needs its secret, and a running turn to belong to.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use drover_domain::{Failure, FailureKind, McpEndpoint, TurnContext};
use drover_tools::{Group, Kit, Output, ToolError, Toolbox};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Dropping it closes the port.
pub struct Bridge {
    current: Current,
    _open: DropGuard,
}

type Current = Arc<Mutex<Option<Arc<Turn>>>>;

type Serves = fn(&Group) -> bool;

struct Turn {
    context: TurnContext,
    /// Made at its first call.
    kit: OnceCell<Arc<Kit>>,
}

#[derive(Clone)]
struct Service {
    toolbox: Arc<Toolbox>,
    current: Current,
    serves: Serves,
}

impl Bridge {
    pub async fn open(toolbox: Arc<Toolbox>) -> Result<(Self, Vec<McpEndpoint>), Failure> {
        let failed = |error: std::io::Error| {
            FailureKind::Launch
                .because(format!("The MCP bridge cannot listen: {error}. Turn it off under acp."))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let (address, secret) = (listener.local_addr().map_err(failed)?, secret().map_err(failed)?);
        let (current, closed, acp) =
            (Current::default(), CancellationToken::new(), &toolbox.config().acp);
        let offers: [(_, _, Serves); 2] = [
            (acp.plugin_tools_mcp_bridge, "openclaw-plugin-tools", |group| {
                matches!(group, Group::Plugin(_))
            }),
            (acp.open_claw_tools_mcp_bridge, "openclaw-tools", |group| {
                matches!(group, Group::Sessions | Group::Messaging)
            }),
        ];
        let (mut router, mut endpoints, authorization) =
            (axum::Router::new(), Vec::new(), format!("Bearer {secret}"));
        for (_, name, serves) in offers.into_iter().filter(|(is_on, ..)| *is_on) {
            let service =
                Service { toolbox: Arc::clone(&toolbox), current: Arc::clone(&current), serves };
            let config = StreamableHttpServerConfig::default()
                .with_legacy_session_mode(false)
                .with_cancellation_token(closed.child_token());
            router = router.route_service(
                &format!("/{name}"),
                StreamableHttpService::new(
                    move || Ok(service.clone()),
                    Arc::new(NeverSessionManager::default()),
                    config,
                ),
            );
            endpoints.push(McpEndpoint {
                name: name.to_owned(),
                url: format!("http://{address}/{name}"),
                authorization: authorization.clone(),
            });
        }
        let guard = from_fn(move |request: Request, next: Next| {
            let is_known = request
                .headers()
                .get(header::AUTHORIZATION)
                .is_some_and(|it| it.as_bytes().ct_eq(authorization.as_bytes()).into());
            async move {
                if is_known {
                    next.run(request).await
                } else {
                    StatusCode::UNAUTHORIZED.into_response()
                }
            }
        });
        tokio::spawn(
            axum::serve(listener, router.layer(guard))
                .with_graceful_shutdown(closed.clone().cancelled_owned())
                .into_future(),
        );
        Ok((Self { current, _open: closed.drop_guard() }, endpoints))
    }

    pub fn begin_turn(&self, context: TurnContext) {
        *self.current.lock() = Some(Arc::new(Turn { context, kit: OnceCell::new() }));
    }

    /// Stops its calls. Returns whether one of them has asked for the turn to end.
    pub fn end_turn(&self) -> bool {
        let kit = self.current.lock().take().and_then(|turn| turn.kit.get().cloned());
        kit.inspect(|kit| kit.stop()).is_some_and(|kit| kit.farewell.get().is_some())
    }
}

fn secret() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

impl Service {
    async fn call(&self, request: CallToolRequestParams) -> Result<Output, ToolError> {
        let idle = "No turn is running in this session, so nothing was done.";
        let turn = self.current.lock().clone().ok_or(idle)?;
        let kit = turn.kit.get_or_init(|| self.toolbox.kit(turn.context.clone(), None)).await;
        if !self.current.lock().as_ref().is_some_and(|it| Arc::ptr_eq(it, &turn)) {
            return Err(idle.into());
        }
        kit.find(&request.name)
            .filter(|tool| (self.serves)(&tool.group))
            .ok_or("There is no such tool for this session and sender.")?;
        let id = format!("bridge_{}", drover_domain::RunId::random());
        Ok(kit.call_nested(&id, &request.name, request.arguments.unwrap_or_default().into()).await)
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
        let schemas = catalogue
            .iter()
            .filter(|tool| (self.serves)(&tool.group))
            .map(|tool| tool.schema.clone());
        let tools = schemas.map(|it| {
            rmcp::model::Tool::new(
                it.name,
                it.description,
                it.parameters.as_object().cloned().unwrap_or_default(),
            )
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Output { text, images, is_error } =
            self.call(request).await.unwrap_or_else(Output::from);
        let content = [ContentBlock::text(text)]
            .into_iter()
            .chain(images.into_iter().map(|it| ContentBlock::image(&*it.base64, it.media_type)))
            .collect();
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into())
    }
}

//! MCP servers on a loopback port of their own, behind one secret.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use drover_domain::{McpEndpoint, ToolSchema, json};
use drover_tools::Output;
use rmcp::ServerHandler;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, ListToolsResult};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

/// As much as rmcp takes.
const MAX_REQUEST_BYTES: usize = 4 << 20;
pub const IDLE: &str = "No turn is running in this session, so nothing was done.";

/// Where the servers are reached, and with which secret.
pub struct Port {
    pub listener: Arc<std::net::TcpListener>,
    pub authorization: String,
}

impl Port {
    pub fn new() -> std::io::Result<Self> {
        let listener = Arc::new(std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        Ok(Self { listener, authorization: format!("Bearer {}", secret()?) })
    }
}

/// Serves each under its name, until the guard is dropped.
pub fn open<S: ServerHandler + Clone>(
    Port { listener, authorization }: Port,
    services: Vec<(&str, S)>,
) -> std::io::Result<(DropGuard, Vec<McpEndpoint>)> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener.try_clone()?)?;
    let address = listener.local_addr()?;
    let closed = CancellationToken::new();
    let mut router = axum::Router::new();
    let mut endpoints = Vec::new();

    for (name, service) in services {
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
            if !is_known {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            drover_web::Slot::release_in(request.extensions());
            match pruned(request).await {
                Some(request) => next.run(request).await,
                None => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
            }
        }
    });
    let serving = drover_web::serve(listener, router.layer(guard), || None);
    tokio::spawn(closed.clone().run_until_cancelled_owned(serving));
    Ok((closed.drop_guard(), endpoints))
}

/// rmcp has no limit on values. The tool's wrapper refuses arguments of which some are left out.
async fn pruned(request: Request) -> Option<Request> {
    let (mut head, body) = request.into_parts();
    let mut body = to_bytes(body, MAX_REQUEST_BYTES).await.ok()?;
    if json::has_too_many_values(&body) {
        body = json::prune(&String::from_utf8_lossy(&body)).into_owned().into();
        head.headers.remove(header::CONTENT_LENGTH);
    }
    Some(Request::from_parts(head, body.into()))
}

fn secret() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

pub fn listing<'a>(schemas: impl Iterator<Item = &'a ToolSchema>) -> ListToolsResult {
    let tool = |it: &ToolSchema| {
        let parameters = it.parameters.as_object().cloned().unwrap_or_default();
        rmcp::model::Tool::new(it.name.clone(), it.description.clone(), parameters)
    };
    ListToolsResult::with_all_items(schemas.map(tool).collect())
}

pub fn response(Output { text, images, is_error }: Output) -> CallToolResponse {
    let content = [ContentBlock::text(text)]
        .into_iter()
        .chain(images.into_iter().map(|it| ContentBlock::image(&*it.base64, it.media_type)))
        .collect();
    if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into()
}

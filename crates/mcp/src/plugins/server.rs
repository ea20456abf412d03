//! The connection to one plugin's server. One that has ended or hangs is made anew for the next call.

use std::time::Duration;

use drover_config::{Plugin, PluginServer};
use drover_domain::text::excerpt;
use drover_process::{Helpers, Pipes, Program};
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientRequest, PingRequest};
use rmcp::service::{Peer, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;

use super::http::PruningClient;
use super::lines;

const START_DEADLINE: Duration = Duration::from_secs(15);
const CALL_DEADLINE: Duration = Duration::from_mins(1);
const PING_DEADLINE: Duration = Duration::from_secs(1);

pub struct Server {
    pub plugin: String,
    /// What its tools' names begin with.
    pub prefix: String,
    pub is_owners: bool,
    program: Option<Program>,
    settings: PluginServer,
    helpers: Helpers,
    connection: Mutex<Option<Connection>>,
}

struct Connection {
    client: RunningService<RoleClient, ()>,
    /// Its process ends when this is dropped.
    _wanted: Option<oneshot::Sender<()>>,
}

impl Server {
    pub fn new(plugin: &Plugin, name: &str, settings: &PluginServer, helpers: &Helpers) -> Self {
        Self {
            plugin: plugin.id.clone(),
            prefix: if plugin.manifest.mcp_servers.len() == 1 {
                plugin.id.clone()
            } else {
                format!("{}_{name}", plugin.id)
            },
            is_owners: settings.owner_only,
            program: settings
                .command
                .as_ref()
                .map(|command| drover_hooks::program(plugin, command, &settings.args)),
            settings: settings.clone(),
            helpers: helpers.clone(),
            connection: Mutex::default(),
        }
    }

    pub async fn tools(&self) -> Result<Vec<rmcp::model::Tool>, String> {
        let peer = self.peer().await?;
        self.within(START_DEADLINE, &peer, peer.list_all_tools()).await
    }

    /// It is never sent twice, since it may have had its effect.
    pub async fn call(&self, name: &str, params: Value) -> Result<CallToolResult, String> {
        let arguments =
            if let Value::Object(arguments) = params { arguments } else { serde_json::Map::new() };
        let peer = self.peer().await?;
        let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let deadline =
            self.settings.timeout_seconds.map_or(CALL_DEADLINE, |it| Duration::from_secs(it.get()));
        let result = self.within(deadline, &peer, peer.call_tool(request)).await;
        result.map_err(|problem| format!("{problem} The call may have had some of its effect."))
    }

    async fn within<T>(
        &self,
        deadline: Duration,
        peer: &Peer<RoleClient>,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, String> {
        let problem = match timeout(deadline, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(self.failed(&format!("refused: {}", error.message)));
            }
            Ok(Err(ServiceError::TransportClosed)) => "ended before it answered".to_owned(),
            Ok(Err(error)) => format!("failed: {error}"),
            Err(_) => format!("gave no answer within {} s", deadline.as_secs()),
        };
        // One that still listens may be serving other calls.
        let ping = timeout(
            PING_DEADLINE,
            peer.send_request(ClientRequest::PingRequest(PingRequest::default())),
        )
        .await;
        if !matches!(ping, Ok(Ok(_) | Err(ServiceError::McpError(_))))
            && !peer.is_transport_closed()
        {
            self.connection.lock().await.take();
        }
        Err(self.failed(&problem))
    }

    async fn peer(&self) -> Result<Peer<RoleClient>, String> {
        let mut kept = self.connection.lock().await;
        if let Some(alive) = kept.as_ref().filter(|it| !it.client.is_transport_closed()) {
            return Ok(alive.client.peer().clone());
        }
        let late = |_| Err(format!("did not start within {} s", START_DEADLINE.as_secs()));
        let connection = timeout(START_DEADLINE, self.connect())
            .await
            .unwrap_or_else(late)
            .map_err(|problem| self.failed(&problem))?;
        Ok(kept.insert(connection).client.peer().clone())
    }

    async fn connect(&self) -> Result<Connection, String> {
        let Some(program) = &self.program else { return self.connect_over_http().await };
        let (mut child, Pipes { stdin, stdout }, lease) = self
            .helpers
            .start(program)
            .map_err(|error| format!("cannot start: {} {error}", program.command))?;
        let Ok(client) = ().serve((lines::pruned(stdout), stdin)).await else {
            let exit = timeout(PING_DEADLINE, child.ended())
                .await
                .map_or("does not speak MCP".to_owned(), |exit| format!("ended with {exit}"));
            return Err(format!(
                "{exit}. {}",
                child.stderr_tail().lines().last().unwrap_or_default()
            ));
        };
        let (wanted, unwanted) = oneshot::channel();
        let stopping = self.helpers.stopping.clone();
        self.helpers.background.spawn(async move {
            stopping.run_until_cancelled(unwanted).await;
            drop((child, lease));
        });
        Ok(Connection { client, _wanted: Some(wanted) })
    }

    async fn connect_over_http(&self) -> Result<Connection, String> {
        let header = |(name, value): (&String, &String)| {
            name.parse()
                .ok()
                .zip(value.parse().ok())
                .ok_or_else(|| format!("has the invalid header {name}"))
        };
        let headers = self.settings.headers.iter().map(header).collect::<Result<_, _>>()?;
        let config = StreamableHttpClientTransportConfig::with_uri(
            self.settings.url.as_deref().unwrap_or_default(),
        )
        .custom_headers(headers);
        let unreachable = |cause: String| format!("cannot be reached: {cause}");
        let http = drover_web::client().map_err(|cause| unreachable(cause.to_string()))?;
        let client =
            ().serve(StreamableHttpClientTransport::with_client(
                PruningClient(http.clone()),
                config,
            ))
            .await;
        Ok(Connection {
            client: client.map_err(|error| unreachable(drover_web::root_cause(&error)))?,
            _wanted: None,
        })
    }

    fn failed(&self, how: &str) -> String {
        format!(
            "The MCP server of the plugin {} {}.",
            self.plugin,
            excerpt(how, 500).trim_end_matches([' ', '.'])
        )
    }
}

//! The tools of plugins' servers, named `<plugin>__<tool>`.

mod http;
mod lines;
mod server;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_config::Config;
use drover_domain::text::excerpt;
use drover_domain::{Attachment, Image, PermissionProfile, ToolCall, ToolSchema};
use drover_process::Helpers;
use drover_tools::{Group, ModelFacts, Offer, Output, Plan, Tool, ToolProvider, Toolbox};
use futures_util::FutureExt;
use futures_util::future::join_all;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::server::Server;

/// As much as rmcp takes.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// How long a server that would not start is left alone, so that it does not delay every turn.
const RESPITE: Duration = Duration::from_mins(1);
/// The longest that every provider takes.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2000;

/// A server starts when a turn first needs to know its tools, and serves all sessions.
pub struct PluginTools(Vec<(Arc<Server>, Mutex<Listing>)>);

enum Listing {
    Unknown,
    Known(Vec<Arc<Tool>>),
    Failed(Instant),
}

impl PluginTools {
    pub fn new(config: &Config, helpers: &Helpers) -> Self {
        let plugins = config.installed.iter().filter(|it| it.blocker.is_none());
        let servers = plugins.flat_map(|plugin| {
            plugin
                .manifest
                .mcp_servers
                .iter()
                .map(move |(name, settings)| Server::new(plugin, name, settings, helpers))
        });
        Self(servers.map(|server| (Arc::new(server), Mutex::new(Listing::Unknown))).collect())
    }
}

#[async_trait]
impl ToolProvider for PluginTools {
    async fn offer(&self, toolbox: &Toolbox, _: Option<&ModelFacts>) -> Offer {
        let mut offer = Offer::default();
        for listed in
            join_all(self.0.iter().map(|(server, listing)| tools_of(server, listing))).await
        {
            offer.warnings.extend(
                listed.as_ref().err().map(|problem| toolbox.config().redactor.clean(problem)),
            );
            for tool in listed.unwrap_or_default() {
                if offer.tools.iter().any(|other| other.name() == tool.name()) {
                    offer.warnings.push(format!(
                        "Two plugin tools are named {}; the second is left out.",
                        tool.name()
                    ));
                } else {
                    offer.tools.push(tool);
                }
            }
        }
        offer
    }
}

async fn tools_of(
    server: &Arc<Server>,
    listing: &Mutex<Listing>,
) -> Result<Vec<Arc<Tool>>, String> {
    let mut listing = listing.lock().await;
    match &*listing {
        Listing::Known(tools) => return Ok(tools.clone()),
        Listing::Failed(when) if when.elapsed() < RESPITE => return Ok(Vec::new()),
        Listing::Unknown | Listing::Failed(_) => {}
    }
    let tools = server
        .tools()
        .await
        .map(|all| all.into_iter().map(|it| Arc::new(tool(server, it))).collect::<Vec<_>>());
    *listing = tools.clone().map_or_else(|_| Listing::Failed(Instant::now()), Listing::Known);
    tools.map_err(|problem| format!("{problem} Its tools are left out."))
}

fn tool(server: &Arc<Server>, theirs: rmcp::model::Tool) -> Tool {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = format!("{}__{}", server.prefix, theirs.name)
        .chars()
        .map(plain)
        .take(MAX_NAME_CHARS)
        .collect();
    let description =
        excerpt(theirs.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION_CHARS)
            .into_owned();
    let schema =
        ToolSchema { name: name.clone(), description, parameters: theirs.schema_as_json_value() };
    let only_reads = theirs.annotations.is_some_and(|it| it.read_only_hint == Some(true));
    let own = Arc::clone(server);
    let tool = Tool::untyped(
        schema,
        Group::Plugin(server.plugin.clone()),
        move |params: Value, turn_tools| {
            let server = Arc::clone(&own);
            let wanted = theirs.name.clone();
            let planned =
                Plan::new(ToolCall { title: name.clone(), ..ToolCall::default() }, async move {
                    Ok(output(server.call(&wanted, params).await?))
                });
            std::future::ready(Ok(planned.asking(
                !only_reads || turn_tools.toolbox.permissions > PermissionProfile::ApproveReads,
            )))
            .boxed()
        },
    );
    let tool = if only_reads { tool } else { tool.alone() };
    if server.is_owners { tool.for_owners() } else { tool }
}

fn output(result: CallToolResult) -> Output {
    let mut lines = Vec::new();
    let mut images = Vec::new();
    for block in result.content {
        match block {
            ContentBlock::Text(it) => lines.push(it.text),
            ContentBlock::Image(it)
                if Attachment::IMAGE_TYPES.contains(&it.mime_type.as_str())
                    && it.data.len() as u64 <= Attachment::MAX_IMAGE_BYTES =>
            {
                images.push(Image { media_type: it.mime_type, base64: it.data.into() });
            }
            ContentBlock::Resource(it) => lines.push(it.get_text()),
            ContentBlock::ResourceLink(it) => lines.push(json!(it).to_string()),
            _ => lines.push("[Content that a model cannot be given.]".to_owned()),
        }
    }
    let text = result
        .structured_content
        .filter(|_| lines.is_empty())
        .map_or_else(|| lines.join("\n"), |it| it.to_string());
    Output { text, images, is_error: result.is_error == Some(true) }
}

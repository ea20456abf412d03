//! `message`.

use drover_delivery::Destination;
use drover_domain::{Failure, ToolCall};
use drover_store::{DeliveryState, OutgoingMessage};
use drover_tools::{Plan, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use drover_delegation::ToolCaller;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    #[schemars(skip)]
    action: Option<String>,
    #[serde(default)]
    message: String,
    /// A file in the workspace
    #[serde(alias = "path", alias = "filePath")]
    media: Option<String>,
    /// A chat's id; this chat unless given
    #[serde(alias = "to")]
    target: Option<String>,
    channel: Option<String>,
    account_id: Option<String>,
    thread_id: Option<String>,
}

pub async fn send(params: Params, caller: ToolCaller) -> Result<Plan, ToolError> {
    if params.action.is_some_and(|it| it != "send")
        || (params.message.trim().is_empty() && params.media.is_none())
    {
        return Err("The only action is send, and it needs a message or media.".into());
    }
    let mut destination = Destination::on(params.channel.as_deref())?;
    let own = caller.turn_tools.turn.chat.clone();
    let workspace = &caller.turn_tools.toolbox.workspace;
    destination.account = params.account_id;
    destination.target = params.target;
    destination.thread = params.thread_id;
    let to =
        destination.resolve(&caller.engine().snapshot().channels, own.clone()).map_err(|why| {
            format!("Nothing was sent ({}). Give a channel and a target.", why.reason())
        })?;
    let files = Vec::from_iter(params.media.map(|name| workspace.readable(&name)).transpose()?);
    let sendable = caller.outbox().handle(&to.account)?.files;
    for path in &files {
        sendable
            .open(workspace.holds(path).then(|| workspace.root()), path)
            .map_err(|error| format!("{} was not sent: {error}.", path.display()))?;
    }
    let call = ToolCall { title: format!("Send a message to {to}"), ..ToolCall::default() };
    let is_elsewhere = own.as_ref() != Some(&to);
    let message = OutgoingMessage {
        text: params.message,
        is_markdown: true,
        files,
        folder: Some(workspace.root().to_owned()),
        ..OutgoingMessage::default()
    };
    let sending = async move {
        let outbox = caller.outbox().clone();
        let id = caller.store().post(to, message, true).await.map_err(Failure::from)?;
        // A send that was dropped halfway would be in doubt.
        let delivered = caller.delegator.spawn(async move { outbox.deliver(id).await }).await;
        let progress = delivered
            .ok()
            .flatten()
            .ok_or("Drover is stopping. The message is queued; do not send it again.")??
            .progress;
        match progress.state {
            DeliveryState::Sent | DeliveryState::Suppressed => Ok(
                json!({ "status": progress.state, "messageId": progress.message_id, "reason": progress.error }),
            ),
            state => Err(format!(
                "The delivery's state is {}. {}",
                state.as_str(),
                progress.error.unwrap_or_default()
            )
            .into()),
        }
    };
    Ok(Plan::new(call, sending).asking(is_elsewhere))
}

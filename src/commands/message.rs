//! `drover message send`: a message to a chat, with no agent.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Subcommand};
use drover_app::App;
use drover_config::expand_home;
use drover_delivery::Destination;
use drover_domain::{Failure, FailureKind};
use drover_gateway::delivery_status;
use drover_store::{Delivery, OutgoingMessage};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, Format};

/// Send a message or a file to a chat
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  drover message send --channel telegram --target 123456789 -m 'The build **passed**'"
)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Send it now; no gateway is needed
    #[command(group(ArgGroup::new("content").required(true).multiple(true).args(["message", "media"])))]
    Send {
        /// telegram, discord, slack, whatsapp or imessage; not needed when only one is set up
        #[arg(long)]
        channel: Option<String>,
        /// The account to send from
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        /// A chat's id, user:ID, or CHAT:topic:ID
        #[arg(short, long, alias = "to", allow_hyphen_values = true)]
        target: String,
        /// A thread or topic in that chat
        #[arg(long, value_name = "ID")]
        thread_id: Option<String>,
        /// The text, in Markdown
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
        /// A file within the current folder; may be repeated
        #[arg(long, value_name = "FILE")]
        media: Vec<PathBuf>,
    },
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let Action::Send { channel, account, target, thread_id, message, media } = args.action;
    let mut destination = Destination::on(channel.as_deref())?;
    destination.account = account;
    destination.target = Some(target);
    destination.thread = thread_id;
    let files = media.iter().map(|path| expand_home(path)).collect();
    let message = OutgoingMessage {
        text: message.unwrap_or_default(),
        is_markdown: true,
        files,
        folder: std::env::current_dir().ok(),
        ..OutgoingMessage::default()
    };
    let delivery = context.with_app(async |app| send(app, &destination, message).await).await?;
    let to = &delivery.address;
    let status = delivery_status(&delivery);
    let format = Format::json_if(args.json);
    let problem = status.problem();
    format.document(&json!({
        "ok": problem.is_none(), "action": "send", "channel": to.account.channel, "accountId": to.account.id, "to": to.chat,
        "messageId": delivery.progress.message_id, "deliveryStatus": status,
    }))?;
    match &problem {
        Some(problem) => output::error(&format!("The message {problem}")),
        None if format == Format::Text => output::text(&format!("Sent to {to}.\n"))?,
        None => {}
    }
    Ok(ExitCode::from(u8::from(problem.is_some())))
}

async fn send(
    app: &App,
    destination: &Destination,
    message: OutgoingMessage,
) -> Result<Delivery, Failure> {
    let to = destination.resolve(&app.engine.snapshot().channels, None).map_err(|why| {
        FailureKind::Input.because(format!("Nothing was sent ({}). {}", why.reason(), why.advice()))
    })?;
    if message.text.trim().is_empty() && message.files.is_empty() {
        return Err(FailureKind::Usage
            .because("The message is empty. Give one with -m, or a file with --media."));
    }
    let files = app.outbox().handle(&to.account)?.files;
    for path in &message.files {
        files.open(message.folder.as_deref(), path).map_err(|error| {
            FailureKind::Input.because(format!("{} was not sent: {error}.", path.display()))
        })?;
    }
    app.outbox().deliver(app.engine.store().post(to, message, true).await?).await
}

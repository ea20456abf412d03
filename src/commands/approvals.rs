//! `drover approvals`: the gateway's open permission requests.

use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::{ApprovalId, Choice, Decision, Failure, FailureKind};
use drover_protocol::methods::{ApprovalList, ApprovalResolve};
use drover_protocol::openclaw::ApprovalResolvedEvent;
use drover_protocol::{
    ApprovalResolveParams, ApprovalRow, Client, ClientError, NoParams, OWN_RUNS, PLUGIN_APPROVALS,
};
use serde_json::json;

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output::{self, Format};
use crate::terminal::{Keyboard, Progress, Questions, Reply};

/// List and answer the permission requests that wait on the gateway
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover approvals list\n  drover approvals allow 3f2a\n  drover approvals watch"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    connection: Overrides,
}

#[derive(Subcommand)]
enum Action {
    /// List the open requests (the default)
    List,
    /// Allow one, this once
    Allow {
        /// Its id, or enough of the start to tell it from the others
        id: String,
        /// Also allow similar calls, for as long as the agent's process lives
        #[arg(long)]
        always: bool,
    },
    /// Deny one
    Deny {
        id: String,
        /// What the agent should know
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Stay connected, so that unattended turns wait for an answer rather than fail. At a terminal
    /// it asks; otherwise it prints each request
    Watch,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let action = args.action.unwrap_or(Action::List);
    let format = Format::json_if(args.json);
    let cap = if matches!(action, Action::Watch) { PLUGIN_APPROVALS } else { OWN_RUNS };
    let (mut client, _) = args.connection.connect(&context, &[cap]).await?;
    let open = client.call::<ApprovalList>(&NoParams {}).await?;
    let (id, choice): (_, Choice) = match action {
        Action::List => return list(&open, format).map(|()| ExitCode::SUCCESS),
        Action::Watch => return watch(client, open, format).await,
        Action::Allow { id, always: true } => (id, Decision::AllowAlways.into()),
        Action::Allow { id, always: false } => (id, Decision::AllowOnce.into()),
        Action::Deny { id, reason } => (id, Choice { reason, ..Decision::Deny.into() }),
    };
    let (id, decision) = (complete(&id, &open)?, choice.decision);
    resolve(&mut client, &id, choice).await?;
    format.document(&json!({ "ok": true, "id": id, "decision": decision }))?;
    Ok(ExitCode::SUCCESS)
}

async fn resolve(client: &mut Client, id: &ApprovalId, choice: Choice) -> Result<(), ClientError> {
    client.call::<ApprovalResolve>(&ApprovalResolveParams::new(id.clone(), choice)).await.map(drop)
}

/// An id that matches nothing goes to the gateway as it is, which knows whether it was settled.
fn complete(start: &str, open: &[ApprovalRow]) -> Result<ApprovalId, Failure> {
    let given: ApprovalId =
        start.parse().map_err(|error| FailureKind::Usage.because(format!("{error}.")))?;
    let bare = |id: &ApprovalId| id.as_str().trim_start_matches("plugin:").to_owned();
    let mut matching = open.iter().filter(|row| bare(&row.id).starts_with(&bare(&given)));
    match (matching.next(), matching.next()) {
        (Some(only), None) => Ok(only.id.clone()),
        (None, _) => Ok(given.clone()),
        _ => {
            Err(FailureKind::Input
                .because(format!("Several ids begin with {given}. Give more of it.")))
        }
    }
}

fn list(open: &[ApprovalRow], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(&open);
    }
    if open.is_empty() {
        output::note("No request is waiting.");
    }
    open.iter().try_for_each(|row| output::text(&summary(row)))
}

fn summary(ApprovalRow { id, request, .. }: &ApprovalRow) -> String {
    let session = request.session_key.as_ref().map(ToString::to_string).unwrap_or_default();
    let body = format!("{}\n{}", request.title, request.description).replace('\n', "\n  ");
    let person = request.requested_by.as_ref().map(|it| format!(" for {it}")).unwrap_or_default();
    format!("{id} {session}{person}\n  {body}\n")
}

async fn watch(
    mut client: Client,
    open: Vec<ApprovalRow>,
    format: Format,
) -> Result<ExitCode, Failure> {
    let keyboard = Keyboard::find(false).filter(|_| format == Format::Text);
    let mut questions = keyboard.map(Questions::new);
    let mut screen = Progress::new();
    let mut arrived = open;
    let mut seen = std::collections::HashSet::new();
    output::note("Waiting for requests. Ctrl-C stops.");
    loop {
        for row in arrived.drain(..).filter(|row| seen.insert(row.id.clone())) {
            match &mut questions {
                Some(questions) => questions.push(row, &mut screen),
                None if format == Format::Json => output::json_line(&row)?,
                None => output::text(&summary(&row))?,
            }
        }
        tokio::select! {
            frame = client.next() => match frame? {
                frame if let Some(row) = frame.event() => arrived.push(row),
                frame if let Some(ApprovalResolvedEvent { id, resolved_by, .. }) = frame.event() => {
                    seen.remove(&id);
                    if let Some(questions) = &mut questions {
                        questions.settled(&id, &format!("settled: {resolved_by}"), &mut screen);
                    }
                }
                _ => {}
            },
            Some(Reply::Decision(id, decision)) = async { Some(questions.as_mut()?.reply(&mut screen).await) } => {
                match resolve(&mut client, &id, decision).await {
                    Err(ClientError::Refused(error)) => output::warn(&error.message),
                    other => other?,
                }
            }
        }
    }
}

//! `drover channels`: which chat accounts there are, and how each is doing.

mod login;

use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::{Failure, FailureKind};
use drover_protocol::methods::ChannelsStatus;
use drover_protocol::{AccountRow, AccountState, ChannelsStatusResponse, OWN_RUNS, ProbeParams};

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output::{self, Format};

/// Show the chat accounts and whether they are connected, or link one
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// Accepted for OpenClaw's sake; the state is always the current one
    #[arg(long = "probe", global = true, hide = true)]
    _probe: bool,
    #[command(flatten)]
    connection: Overrides,
}

#[derive(Subcommand)]
enum Action {
    /// Each account's state, and what to fix (the default)
    #[command(alias = "list")]
    Status,
    /// Link a WhatsApp account, by a QR code that its phone scans
    Login(login::Which),
    /// Unlink it, and delete its keys
    Logout(login::Which),
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let format = Format::json_if(args.json);
    match args.action {
        Some(Action::Login(which)) => login::log_in(which, &context, format).await?,
        Some(Action::Logout(which)) => login::log_out(which, &context, format).await?,
        Some(Action::Status) | None => status(&args, &context).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn status(args: &Args, context: &Context) -> Result<(), Failure> {
    let status = match args.connection.connect(context, &[OWN_RUNS]).await {
        Ok((mut client, _)) => client.call::<ChannelsStatus>(&ProbeParams::default()).await?,
        Err(failure) if failure.kind == FailureKind::Gateway => {
            output::note(&failure.message);
            configured(context)?
        }
        Err(failure) => return Err(failure),
    };
    let accounts = &status.accounts;
    if args.json {
        output::json(&status)?;
    } else if accounts.is_empty() {
        output::note(
            "No channel is set up. For Telegram: drover config set channels.telegram.botToken <token>",
        );
    } else {
        let row = |it: &AccountRow| {
            vec![
                it.channel.to_string(),
                it.account_id.to_string(),
                it.state.name().to_owned(),
                it.name.clone().unwrap_or_default(),
                it.last_error.clone().unwrap_or_default(),
            ]
        };
        let header = ["CHANNEL", "ACCOUNT", "STATE", "BOT", "PROBLEM"].map(str::to_owned).into();
        output::text(&output::table([header].into_iter().chain(accounts.iter().map(row))))?;
    }
    Ok(())
}

/// What can be said without a gateway.
fn configured(context: &Context) -> Result<ChannelsStatusResponse, Failure> {
    let snapshot = context.system().snapshot(context.config.load()?.config);
    let accounts = snapshot.channels.iter().map(|(account, channel)| {
        let problem = channel.as_ref().err().map(|it| it.message.clone());
        AccountRow::new(account.clone(), AccountState::Offline, None, problem)
    });
    Ok(ChannelsStatusResponse {
        ts: jiff::Timestamp::now().as_millisecond(),
        accounts: accounts.collect(),
    })
}

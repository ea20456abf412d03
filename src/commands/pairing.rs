//! `drover pairing`: letting in the people who have written to a bot.

use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::text::excerpt;
use drover_domain::{AccountId, Failure, FailureKind};
use drover_gateway::pairing_row;
use drover_protocol::PairingListResponse;
use drover_store::{OutgoingMessage, Pairing, Store};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, Format};

/// Let in someone who has written to one of your bots
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover pairing list\n  drover pairing approve telegram K7QM2XPA\n  drover pairing revoke telegram 123456789"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only on this channel
    #[arg(long, global = true)]
    channel: Option<String>,
    /// Only for this account
    #[arg(long, global = true, value_name = "ID")]
    account: Option<AccountId>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the codes that wait, and who has been let in (the default)
    List {
        #[arg(value_name = "CHANNEL")]
        on: Option<String>,
    },
    /// Let the sender of a code write to the bot directly. With no owner yet, they become it
    Approve {
        /// The code, after the channel if you like
        #[arg(required = true, num_args = 1..=2, value_name = "CODE")]
        words: Vec<String>,
        /// Tell them so in the chat
        #[arg(long)]
        notify: bool,
    },
    /// Take back an approval, and the ownership that came with it
    Revoke {
        /// The user's id, after the channel if you like
        #[arg(required = true, num_args = 1..=2, value_name = "USER")]
        words: Vec<String>,
    },
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let action = args.action.unwrap_or(Action::List { on: None });
    let format = Format::json_if(args.json);
    let (named, value) = match &action {
        Action::List { on } => (on.as_ref(), ""),
        Action::Approve { words, .. } | Action::Revoke { words } => {
            (words.iter().rev().nth(1), words.last().map_or("", |it| it.trim()))
        }
    };
    let channel = named.or(args.channel.as_ref());
    drover_delivery::Destination::on(channel.map(String::as_str))?;
    let store = drover_app::open_store(&context.paths).await?;
    let mut pairings = store.pairings().await?;
    pairings.retain(|Pairing { address, .. }| {
        channel.is_none_or(|it| it.trim().eq_ignore_ascii_case(address.account.channel.as_str()))
            && args.account.as_ref().is_none_or(|id| *id == address.account.id)
    });
    match action {
        Action::List { .. } => list(&pairings, format)?,
        Action::Approve { notify, .. } => {
            let found = pairings
                .iter()
                .find(|it| it.code.as_ref().is_some_and(|code| code.eq_ignore_ascii_case(value)));
            let missing = format!(
                "No pairing request has the code {}. A code lasts an hour; writing to the bot again gets a new one.",
                excerpt(value, 40)
            );
            approve(
                &context,
                &store,
                found.ok_or_else(|| FailureKind::Input.because(missing))?,
                notify,
                format,
            )
            .await?;
        }
        Action::Revoke { .. } => {
            pairings.retain(|it| it.sender.as_str().eq_ignore_ascii_case(value));
            if pairings.is_empty() {
                return Err(FailureKind::Input.because(format!(
                    "{} is not paired. `drover pairing list` shows who is.",
                    excerpt(value, 40)
                )));
            }
            for Pairing { address, sender, .. } in pairings {
                output::note(&format!("{sender} is no longer paired with {}.", address.account));
                store.remove_pairing(address.account, sender).await?;
            }
            format.document(&json!({ "ok": true }))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn approve(
    context: &Context,
    store: &Store,
    pairing: &Pairing,
    notify: bool,
    format: Format,
) -> Result<(), Failure> {
    let may_own = context.config.load()?.config.commands.owner_allow_from.is_empty();
    let is_owner = store.approve_pairing(pairing, may_own).await?;
    if notify {
        let id = store
            .post(pairing.address.clone(), OutgoingMessage::plain(drover_access::WELCOME), true)
            .await?;
        let delivery = context.with_app(async |app| app.outbox().deliver(id).await).await?;
        drover_gateway::delivery_status(&delivery)
            .problem()
            .inspect(|problem| output::warn(&format!("The notice {problem}")));
    }
    if format == Format::Json {
        return output::json(&pairing_row(&Pairing { code: None, is_owner, ..pairing.clone() }));
    }
    let role = if is_owner {
        " They are the owner, as there was none: they can start agents and allow what those ask."
    } else {
        ""
    };
    let name = if pairing.name.is_empty() { String::new() } else { format!(" ({})", pairing.name) };
    let channel = &pairing.address.account.channel;
    output::text(&format!("Approved {channel}:{}{name}.{role}\n", pairing.sender))
}

fn list(pairings: &[Pairing], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(&pairings.iter().map(pairing_row).collect::<PairingListResponse>());
    } else if pairings.is_empty() {
        output::note(
            "Nobody is paired, and no request is waiting. Write to your bot while `drover gateway` runs.",
        );
        return Ok(());
    }
    let line = |it: &Pairing| {
        let state =
            it.code.as_deref().unwrap_or(if it.is_owner { "(owner)" } else { "(approved)" });
        let name = it.name.replace(char::is_control, " ");
        vec![
            state.to_owned(),
            it.address.account.to_string(),
            it.sender.to_string(),
            output::local(it.created_at),
            name,
        ]
    };
    let header = ["CODE", "ACCOUNT", "USER", "ASKED", "NAME"].map(str::to_owned).into();
    output::text(&output::table([header].into_iter().chain(pairings.iter().map(line))))
}

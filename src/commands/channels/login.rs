//! `drover channels login` and `logout`, for an account that a phone links.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use drover_domain::chat::{Account, Channel, ChannelError, Device, Logout};
use drover_domain::text::list;
use drover_domain::{AccountId, Failure, FailureKind};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, Format};
use crate::terminal::qr_code;

const USUAL_CHANNEL: &str = "whatsapp";

#[derive(clap::Args)]
pub struct Which {
    /// [default: whatsapp]
    #[arg(value_name = "CHANNEL")]
    name: Option<String>,
    /// The same, as a flag
    #[arg(long, conflicts_with = "name")]
    channel: Option<String>,
    /// Not needed when the channel has only one
    #[arg(long, value_name = "ID")]
    account: Option<AccountId>,
    /// Accepted for OpenClaw's sake
    #[arg(long = "verbose", hide = true)]
    _verbose: bool,
}

pub async fn log_in(which: Which, context: &Context, format: Format) -> Result<(), Failure> {
    let (account, channel) = which.find(context)?;
    // Stdout is for the one JSON document, if that is asked for.
    let show = |code: &str| {
        let _ = if format == Format::Text {
            show(io::stdout(), code)
        } else {
            show(io::stderr(), code)
        };
    };
    let name = device(&account, &*channel)?.log_in(&show).await.map_err(failure)?;
    if format == Format::Text {
        output::text(&format!("Linked to {name}. A running gateway connects by itself.\n"))?;
    }
    format.document(
        &json!({ "ok": true, "channel": account.channel, "accountId": account.id, "name": name }),
    )
}

pub async fn log_out(which: Which, context: &Context, format: Format) -> Result<(), Failure> {
    let (account, channel) = which.find(context)?;
    let logout = device(&account, &*channel)?.log_out().await.map_err(failure)?;
    if format == Format::Text {
        output::text(match logout {
            Logout::Unlinked => "Logged out.\n",
            Logout::ForgottenHere => {
                "The login is deleted here, but the service could not be told. \
                 Remove Drover under Linked devices on the phone.\n"
            }
            Logout::WasNotLinked => "Nothing was linked.\n",
        })?;
    }
    format.document(
        &json!({ "ok": true, "channel": account.channel, "accountId": account.id, "result": logout }),
    )
}

fn show(mut screen: impl Write + IsTerminal, code: &str) -> io::Result<()> {
    let code = qr_code(code, screen.is_terminal()).unwrap_or_else(|| format!("{code:?}\n"));
    writeln!(screen, "{code}On the phone, open Settings > Linked devices, and scan this code.")
}

fn failure(error: ChannelError) -> Failure {
    FailureKind::Auth.because(error.message)
}

fn device<'a>(account: &Account, channel: &'a dyn Channel) -> Result<&'a dyn Device, Failure> {
    channel.device().ok_or_else(|| {
        FailureKind::Input.because(format!(
            "{account} is not linked by a phone, and needs no login. Its settings are in {}.",
            account.config_path()
        ))
    })
}

impl Which {
    fn find(self, context: &Context) -> Result<(Account, Arc<dyn Channel>), Failure> {
        let name = self.name.or(self.channel).map(|it| it.trim().to_lowercase());
        let name = name.as_deref().unwrap_or(USUAL_CHANNEL);
        let mut channels = context.system().snapshot(context.config.load()?.config).channels;
        channels.retain(|it, _| {
            it.channel.as_str() == name && self.account.as_ref().is_none_or(|id| *id == it.id)
        });
        if channels.len() > 1 && channels.keys().all(|it| it.id != AccountId::default()) {
            let ids = list(channels.keys().map(|it| it.id.as_str()));
            return Err(FailureKind::Usage.because(format!("Name one of {ids} with --account.")));
        }
        let found = channels.into_iter().min_by_key(|(it, _)| it.id != AccountId::default());
        let Some((account, channel)) = found else {
            if name != USUAL_CHANNEL {
                let why = format!("Only {USUAL_CHANNEL} has a login. Try `drover onboard`.");
                return Err(FailureKind::Input.because(why));
            }
            let within = self.account.map(|id| format!(".accounts.{id}")).unwrap_or_default();
            return Err(FailureKind::Config.because(format!(
                "That account is not in the config, or not enabled. To add it, say who may write to it:\n  \
                 drover config set channels.{name}{within}.allowFrom '[\"+15555550123\"]'\n  \
                 drover config set channels.{name}{within}.dmPolicy allowlist"
            )));
        };
        Ok((account, channel?))
    }
}

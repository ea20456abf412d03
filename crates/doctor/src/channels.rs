use std::time::Duration;

use drover_config::AccountSettings;
use drover_domain::chat::{Account, Channel, Fault};
use drover_engine::ConfigSnapshot;
use futures_util::future::join_all;

use crate::report::or_ok;
use crate::{Check, Gateway, Status, port, shell};

const DEADLINE: Duration = Duration::from_secs(15);

/// How an account fares in the running gateway.
pub struct AccountHealth {
    pub account: Account,
    pub is_connected: bool,
    pub has_stopped: bool,
    pub problem: Option<String>,
}

pub async fn check(snapshot: &ConfigSnapshot, gateway: &Gateway, probe: bool) -> Vec<Check> {
    let links = if let Gateway::Answers(links) = gateway { links.as_slice() } else { &[] };
    let checks = snapshot.channels.iter().map(async |(account, channel)| {
        // The gateway knows best: its environment may hold a token that ours lacks.
        match (links.iter().find(|link| link.account == *account), channel) {
            (Some(link), _) => linked(snapshot, link),
            (None, Err(failure)) => fault(snapshot, account, Status::Fail, &failure.message),
            (None, Ok(channel)) if probe => asked(snapshot, account, channel.as_ref()).await,
            (None, Ok(_)) => Status::Ok.of(id(account), "It is set up, and was not tried."),
        }
    });
    let mut checks = join_all(checks).await;
    if !checks.is_empty() && !port::is_running(snapshot) {
        let message = "No gateway is running, so nothing answers in the chats.";
        checks.push(Status::Warn.of("channels", message).fix("drover gateway"));
    }
    or_ok(checks, "channels", "None is set up.")
}

fn id(account: &Account) -> String {
    format!("channels.{account}")
}

fn linked(
    snapshot: &ConfigSnapshot,
    AccountHealth { account, is_connected, has_stopped, problem }: &AccountHealth,
) -> Check {
    match problem {
        Some(problem) => fault(snapshot, account, Status::fail_if(*has_stopped), problem),
        None if *is_connected => Status::Ok.of(id(account), "It is connected."),
        None => Status::Warn.of(id(account), "It is still connecting.").fix("drover logs --follow"),
    }
}

async fn asked(snapshot: &ConfigSnapshot, account: &Account, channel: &dyn Channel) -> Check {
    let silence = || Fault::PASSING.because(format!("No answer came in {} s.", DEADLINE.as_secs()));
    match tokio::time::timeout(DEADLINE, channel.identify())
        .await
        .unwrap_or_else(|_| Err(silence()))
    {
        Ok(name) if channel.device().is_some() => {
            Status::Ok.of(id(account), format!("It is linked to {name}."))
        }
        Ok(name) => Status::Ok.of(id(account), format!("It connects as {name}.")),
        Err(error) => {
            fault(snapshot, account, Status::fail_if(error.pause().is_none()), &error.message)
        }
    }
}

fn fault(snapshot: &ConfigSnapshot, account: &Account, status: Status, problem: &str) -> Check {
    let settings = snapshot.config.accounts.get(account);
    // Otherwise the cause lies with the platform or the network, and the message names it.
    let afterwards =
        if status == Status::Fail { "drover gateway restart" } else { "drover logs --follow" };
    let fix = settings.and_then(|it| setting_to_change(&account.config_path(), it, problem));
    status.of(id(account), problem).fix(fix.unwrap_or_else(|| afterwards.to_owned()))
}

fn setting_to_change(path: &str, settings: &AccountSettings, problem: &str) -> Option<String> {
    let names = |key: &str| problem.contains(&format!("{path}.{key}"));
    let set = |key: &str, value: &str| format!("drover config set {path}.{key} <{value}>");
    if let Some(key) = &settings.unenforceable {
        return Some(format!("drover config unset {}", shell::word(key)));
    }
    if let Some(login) = problem.split('`').find(|it| it.starts_with("drover channels login")) {
        return Some(login.to_owned());
    }
    if names("botToken") || names("token") {
        // Of the places for a bot's token, only the first that is set counts.
        return Some(match (&settings.token_file, &settings.bot_token, &settings.token) {
            (Some(file), ..) => shell::edit(file, None),
            (None, None, Some(_)) => set("token", "token"),
            _ => set("botToken", "token"),
        });
    }
    [
        ("appToken", "token"),
        ("accessToken", "token"),
        ("appSecret", "secret"),
        ("verifyToken", "word"),
        ("phoneNumberId", "id"),
        ("webhookPort", "port"),
        ("remoteHost", "user@mac"),
        ("apiRoot", "url"),
    ]
    .into_iter()
    .find(|(key, _)| names(key))
    .map(|(key, value)| set(key, value))
}

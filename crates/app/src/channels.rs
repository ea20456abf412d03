//! An adapter for each account in the config.

use std::sync::Arc;

use drover_config::{AccountSettings, Config, Secret};
use drover_discord::Discord;
use drover_domain::chat::{Account, Channel, Channels};
use drover_domain::{AccountId, Failure, FailureKind};
use drover_process::Environment;
use drover_slack::Slack;
use drover_telegram::Telegram;
use drover_web::Credentials;
use parking_lot::Mutex;

/// Those of the last config. One whose credentials stay the same is kept, and with it its connection.
#[derive(Default)]
pub struct Adapters(Mutex<Vec<(Credentials, Arc<dyn Channel>)>>);

impl Adapters {
    pub fn for_config(&self, config: &Config, env: &Environment) -> Channels {
        let mut kept = self.0.lock();
        let earlier = std::mem::take(&mut *kept);
        let mut adapter = |account, settings| {
            let credentials = credentials(account, settings, env)?;
            let same = earlier
                .iter()
                .find(|(theirs, _)| *theirs == credentials)
                .map(|(_, channel)| Arc::clone(channel));
            let channel = same.map_or_else(|| build(credentials.clone()), Ok)?;
            kept.push((credentials, Arc::clone(&channel)));
            Ok(channel)
        };
        config
            .accounts
            .iter()
            .map(|(account, settings)| (account.clone(), adapter(account, settings)))
            .collect()
    }
}

fn build(credentials: Credentials) -> Result<Arc<dyn Channel>, Failure> {
    Ok(match credentials.account.channel.as_str() {
        "telegram" => Arc::new(Telegram::new(credentials)?),
        "discord" => Arc::new(Discord::new(credentials)?),
        "slack" => Arc::new(Slack::new(credentials)?),
        other => {
            return Err(
                FailureKind::Config.because(format!("This version has no {other} channel."))
            );
        }
    })
}

fn credentials(
    account: &Account,
    settings: &AccountSettings,
    env: &Environment,
) -> Result<Credentials, Failure> {
    let path = account.config_path();
    let wrong = |problem: String| FailureKind::Config.because(problem);
    if let Some(key) = &settings.unenforceable {
        return Err(wrong(format!(
            "This version of Drover cannot enforce {key}. Remove that setting to run without it."
        )));
    }
    let read = |file: &std::path::Path| {
        std::fs::read_to_string(file).map_err(|error| {
            wrong(format!("{path}.tokenFile ({}) cannot be read: {error}.", file.display()))
        })
    };
    let in_file = settings.token_file.as_deref().map(read).transpose()?;
    let token = |key: &str, written: Option<&Secret>, kind: &str| {
        let name = format!("{}_{kind}_TOKEN", account.channel.as_str().to_uppercase());
        let variable = || {
            Some(
                env.get(&name).filter(|_| account.id == AccountId::default())?.to_str()?.to_owned(),
            )
        };
        let token = written.map(|it| it.0.clone()).or_else(variable);
        match token
            .as_deref()
            .map(|it| it.trim_start_matches('\u{feff}').trim())
            .filter(|it| !it.is_empty())
        {
            Some(token)
                if token.contains("${")
                    || !token.chars().all(|c| c.is_ascii_graphic() || c == ' ') =>
            {
                Err(wrong(format!(
                    "{path}.{key} names an unset variable, or holds more than a token. Set it to the token alone."
                )))
            }
            token => Ok(token.map(str::to_owned)),
        }
    };
    let in_file = in_file.map(Secret);
    let bot = token(
        "botToken",
        in_file.as_ref().or(settings.bot_token.as_ref()).or(settings.token.as_ref()),
        "BOT",
    )?;
    Ok(Credentials {
        account: account.clone(),
        token: bot.ok_or_else(|| {
            FailureKind::Auth.because(format!("There is no bot token. Set {path}.botToken."))
        })?,
        app_token: token("appToken", settings.app_token.as_ref(), "APP")?,
        api_root: settings.api_root.clone(),
    })
}

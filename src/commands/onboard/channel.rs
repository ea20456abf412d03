//! A bot on a chat platform. No token is saved that its platform has not accepted.

use std::sync::Arc;

use clap::ValueEnum;
use drover_config::{Change, KeyPath};
use drover_domain::chat::{Account, Channel};
use drover_domain::{AccountId, Failure, FailureKind};

use super::interview::{Interview, secret_in};
use super::{Args, Plan};
use crate::output;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Platform {
    Telegram,
    Discord,
    Slack,
    None,
}

struct Guide {
    channel: &'static str,
    /// Where a token comes from.
    steps: &'static str,
    needs_app_token: bool,
}

impl Platform {
    fn guide(self) -> Option<Guide> {
        let (channel, steps) = match self {
            Self::Telegram => {
                ("telegram", "In Telegram, write /newbot to @BotFather, which gives you a token.")
            }
            Self::Discord => (
                "discord",
                "Make an application at https://discord.com/developers/applications. Under Bot, turn on Message\n\
                 Content Intent and reset the token. Then add the bot to a server of yours (docs/guides/discord.md).",
            ),
            Self::Slack => (
                "slack",
                "Make an app at https://api.slack.com/apps from docs/guides/slack-manifest.json, and install it. Under\n\
                 Basic Information, make an app-level token with the scope connections:write.",
            ),
            Self::None => return None,
        };
        Some(Guide { channel, steps, needs_app_token: self == Self::Slack })
    }
}

pub struct Bot {
    pub account: Account,
    /// What it is called on its platform.
    pub name: String,
    pub channel: Arc<dyn Channel>,
}

pub async fn connect(
    args: &Args,
    interview: Interview,
    plan: &mut Plan,
) -> Result<Option<Bot>, Failure> {
    let platform = match args.channel {
        Some(platform) => platform,
        None => ask_platform(interview).await?,
    };
    let Some(guide) = platform.guide() else { return Ok(None) };
    let read =
        |file: &Option<_>, flag| file.as_deref().map(|file| secret_in(file, flag)).transpose();
    let mut token = read(&args.token_file, "--token-file")?;
    let mut app_token = read(&args.app_token_file, "--app-token-file")?;
    // The first try is with what the flags, the config and the environment have.
    let mut is_first = true;
    loop {
        let changes = guide.changes(token.take(), app_token.take());
        let failure = match guide.check(plan, &changes).await {
            Ok(bot) => {
                output::note(&format!("The token works. The bot is {}.", bot.name));
                plan.changes.extend(changes);
                return Ok(Some(bot));
            }
            Err(failure) => failure,
        };
        // An adapter cannot be made without a token, and having none yet is no fault.
        if is_first && interview.is_attended() && failure.kind == FailureKind::Input {
            output::note(guide.steps);
        } else {
            interview.object(failure)?;
        }
        is_first = false;
        let Some(typed) = interview.secret("the bot's token").await? else { return Ok(None) };
        token = Some(typed);
        if guide.needs_app_token {
            app_token = interview.secret("the app-level token").await?;
        }
    }
}

async fn ask_platform(interview: Interview) -> Result<Platform, Failure> {
    loop {
        let question = "\nConnect a chat? 1 telegram, 2 discord, 3 slack, or none.";
        let answer = interview.ask(question, "none").await?;
        let place = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        if let Some(platform) = place.and_then(|it| Platform::value_variants().get(it)) {
            return Ok(*platform);
        }
        match Platform::from_str(&answer, true) {
            Ok(platform) => return Ok(platform),
            Err(_) if ["n", "no"].contains(&answer.to_lowercase().as_str()) => {
                return Ok(Platform::None);
            }
            Err(_) => output::note("Answer with one of those numbers or words."),
        }
    }
}

impl Guide {
    fn changes(&self, token: Option<String>, app_token: Option<String>) -> Vec<Change> {
        let key = |name| KeyPath::of(&["channels", self.channel, name]);
        let mut changes = vec![Change::set(key("enabled"), true).explained("A stranger who writes to the bot gets a code for `drover pairing approve`, and no more.")];
        if let Some(token) = token {
            let comment = "A secret. \"${NAME}\" would take it from a variable.";
            changes.push(Change::set(key("botToken"), token).explained(comment));
            // The other spellings, of which one would win over it.
            changes.extend(["token", "tokenFile"].map(|name| Change::unset(key(name))));
        }
        changes.extend(app_token.map(|token| Change::set(key("appToken"), token)));
        changes
    }

    async fn check(&self, plan: &Plan, changes: &[Change]) -> Result<Bot, Failure> {
        let name = self.channel;
        let snapshot = plan.context.system().snapshot(plan.config_with(changes)?);
        let is_it = |account: &Account| {
            account.channel.as_str() == name && account.id == AccountId::default()
        };
        let found = snapshot.channels.into_iter().find(|(account, _)| is_it(account));
        let (account, channel) = found.ok_or_else(|| {
            FailureKind::Config.because(format!(
                "{name} has no default account that may run. Give a token, and see that neither plugins.deny nor plugins.entries.{name} turns it off."
            ))
        })?;
        let channel = channel.map_err(|failure| match failure.kind {
            FailureKind::Auth => FailureKind::Input
                .because(format!("There is no token for {name}. Give one with --token-file.")),
            _ => failure,
        })?;
        let name =
            channel.identify().await.map_err(|error| FailureKind::Auth.because(error.message))?;
        Ok(Bot { account, name, channel })
    }
}

//! An adapter for each account in the config.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use drover_config::{AccountSettings, Config, Secret, StatePaths};
use drover_discord::Discord;
use drover_domain::chat::{Account, Channel, Channels};
use drover_domain::{AccountId, Failure, FailureKind};
use drover_imessage::IMessage;
use drover_process::{Environment, Helpers};
use drover_slack::Slack;
use drover_telegram::Telegram;
use drover_web::Credentials;
use drover_whatsapp::{Cloud, CloudSettings, LinkedSettings};
use parking_lot::Mutex;

const WEBHOOK_PORT: u16 = 18771;
const WEBHOOK_PATH: &str = "/whatsapp";

/// Those of the last config. One whose recipe stays the same is kept, and with it its connection.
#[derive(Default)]
pub struct Adapters(Mutex<Vec<(Recipe, Arc<dyn Channel>)>>);

impl Adapters {
    pub fn for_config(&self, config: &Config, helpers: &Helpers, paths: &StatePaths) -> Channels {
        let mut kept = self.0.lock();
        let earlier = std::mem::take(&mut *kept);
        let mut adapter = |account, settings| {
            let recipe = Written { account, settings, env: &helpers.env, paths }.recipe()?;
            let same = earlier
                .iter()
                .find(|(theirs, _)| *theirs == recipe)
                .map(|(_, channel)| Arc::clone(channel));
            let channel = same.map_or_else(|| recipe.clone().build(helpers, paths), Ok)?;
            kept.push((recipe, Arc::clone(&channel)));
            Ok(channel)
        };
        config
            .accounts
            .iter()
            .map(|(account, settings)| (account.clone(), adapter(account, settings)))
            .collect()
    }
}

/// All that an adapter is made from.
#[derive(Clone, PartialEq, Eq)]
enum Recipe {
    Telegram(Credentials),
    Discord(Credentials),
    Slack(Credentials),
    WhatsAppCloud(CloudSettings),
    WhatsAppLinked(LinkedSettings),
    IMessage(drover_imessage::Settings),
}

impl Recipe {
    fn build(self, helpers: &Helpers, paths: &StatePaths) -> Result<Arc<dyn Channel>, Failure> {
        Ok(match self {
            Self::Telegram(credentials) => Arc::new(Telegram::new(credentials)?),
            Self::Discord(credentials) => Arc::new(Discord::new(credentials)?),
            Self::Slack(credentials) => Arc::new(Slack::new(credentials)?),
            Self::WhatsAppCloud(settings) => Arc::new(Cloud::new(settings)?),
            Self::WhatsAppLinked(settings) => settings.build()?,
            Self::IMessage(settings) => Arc::new(IMessage::new(settings, helpers, paths)),
        })
    }
}

/// What the config and the environment say of one account.
struct Written<'a> {
    account: &'a Account,
    settings: &'a AccountSettings,
    env: &'a Environment,
    paths: &'a StatePaths,
}

fn wrong(problem: String) -> Failure {
    FailureKind::Config.because(problem)
}

impl Written<'_> {
    fn recipe(&self) -> Result<Recipe, Failure> {
        if let Some(key) = &self.settings.unenforceable {
            return Err(wrong(format!(
                "This version of Drover cannot enforce {key}. Remove that setting to run without it."
            )));
        }
        Ok(match (self.account.channel.as_str(), &self.settings.phone_number_id) {
            ("telegram", _) => Recipe::Telegram(self.bot()?),
            ("discord", _) => Recipe::Discord(self.bot()?),
            ("slack", _) => Recipe::Slack(self.bot()?),
            ("whatsapp", Some(id)) => Recipe::WhatsAppCloud(self.cloud(&id.0)?),
            ("whatsapp", None) => Recipe::WhatsAppLinked(self.linked()),
            ("imessage", _) => {
                Recipe::IMessage(drover_imessage::Settings::of(self.account, self.settings)?)
            }
            (other, _) => return Err(wrong(format!("This version has no {other} channel."))),
        })
    }

    fn bot(&self) -> Result<Credentials, Failure> {
        let settings = self.settings;
        Ok(Credentials {
            app_token: self.secret("appToken", settings.app_token.as_ref(), "APP_TOKEN")?,
            ..self.credentials("bot", settings.bot_token.as_ref())?
        })
    }

    fn cloud(&self, phone_number_id: &str) -> Result<CloudSettings, Failure> {
        let settings = self.settings;
        Ok(CloudSettings {
            credentials: self.credentials("access", settings.access_token.as_ref())?,
            phone_number_id: phone_number_id.to_owned(),
            app_secret: self.secret("appSecret", settings.app_secret.as_ref(), "APP_SECRET")?,
            verify_token: self.secret(
                "verifyToken",
                settings.verify_token.as_ref(),
                "VERIFY_TOKEN",
            )?,
            webhook_address: SocketAddr::new(
                settings.webhook_host.unwrap_or(Ipv4Addr::LOCALHOST.into()),
                settings.webhook_port.unwrap_or(WEBHOOK_PORT),
            ),
            webhook_path: settings.webhook_path.as_deref().unwrap_or(WEBHOOK_PATH).to_owned(),
        })
    }

    fn linked(&self) -> LinkedSettings {
        LinkedSettings {
            account: self.account.clone(),
            api_root: self.settings.api_root.clone(),
            proxy: self.settings.proxy.as_ref().map(|it| it.0.clone()),
            folder: self.paths.login(self.account),
            reads_own_chat: self.settings.self_chat_mode != Some(false),
        }
    }

    /// `kind` is the platform's word for its main token, which `tokenFile` and `token` also give.
    fn credentials(&self, kind: &str, written: Option<&Secret>) -> Result<Credentials, Failure> {
        let path = self.account.config_path();
        let key = format!("{kind}Token");
        let read = |file: &std::path::Path| {
            std::fs::read_to_string(file).map(Secret).map_err(|error| {
                wrong(format!("{path}.tokenFile ({}) cannot be read: {error}.", file.display()))
            })
        };
        let in_file = self.settings.token_file.as_deref().map(read).transpose()?;
        let written = in_file.as_ref().or(written).or(self.settings.token.as_ref());
        let token = self.secret(&key, written, &format!("{kind}_TOKEN"))?;
        Ok(Credentials {
            account: self.account.clone(),
            token: token.ok_or_else(|| {
                FailureKind::Auth.because(format!("There is no {kind} token. Set {path}.{key}."))
            })?,
            app_token: None,
            api_root: self.settings.api_root.clone(),
            proxy: self.settings.proxy.as_ref().map(|it| it.0.clone()),
        })
    }

    /// The default account's may come from `<CHANNEL>_<variable>`. A blank one is none.
    fn secret(
        &self,
        key: &str,
        written: Option<&Secret>,
        variable: &str,
    ) -> Result<Option<String>, Failure> {
        let name = format!("{}_{variable}", self.account.channel).to_uppercase();
        let inherited =
            || self.env.get(&name).filter(|_| self.account.id == AccountId::default())?.to_str();
        let secret = written.map(|it| it.0.as_str()).or_else(inherited);
        match secret.map(|it| it.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty())
        {
            Some(secret)
                if secret.contains("${")
                    || !secret.chars().all(|c| c.is_ascii_graphic() || c == ' ') =>
            {
                Err(wrong(format!(
                    "{}.{key} names an unset variable, or holds more than a token. Set it to the token alone.",
                    self.account.config_path()
                )))
            }
            secret => Ok(secret.map(str::to_owned)),
        }
    }
}

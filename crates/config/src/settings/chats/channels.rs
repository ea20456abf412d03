use std::path::PathBuf;

use drover_domain::AccountId;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{DmPolicy, GroupPolicy, Id, Room, Rooms};
use crate::settings::{Secret, SendTransport, Service, ThreadBindings};

/// The chat platforms, by their keys under `channels`.
pub const CHANNELS: [&str; 5] = ["telegram", "discord", "slack", "whatsapp", "imessage"];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct Channels {
    /// The settings of every channel that has none of its own.
    defaults: ChannelDefaults,
    /// The settings of Telegram and of its default account.
    telegram: Platform,
    /// The settings of Discord and of its default account.
    discord: Platform,
    /// The settings of Slack and of its default account.
    slack: Platform,
    /// The settings of WhatsApp and of its default account.
    whatsapp: Platform,
    /// The settings of iMessage and of its default account.
    imessage: Platform,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ChannelDefaults {
    /// The `groupPolicy` for channels that set none.
    group_policy: GroupPolicy,
}

type Platform = Box<AccountSettings<Accounts>>;

/// Further accounts on this channel, by an id of your choice. Each inherits the channel's settings,
/// but for its tokens, and can replace any of them.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
struct Accounts(
    #[schemars(with = "IndexMap<String, AccountSettings>")]
    #[expect(dead_code, reason = "read to be checked; `accounts.rs` merges them as JSON")]
    IndexMap<AccountId, AccountSettings>,
);

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AccountSettings<More: Default = ()> {
    /// Set this to `false` to turn the channel or account off.
    pub enabled: Option<bool>,
    /// A name to show to people. In an iMessage group, this is the word that mentions the bot, and
    /// the default is `drover`.
    pub name: Option<String>,
    /// The bot's token. For the default account you can set a variable instead, such as
    /// `TELEGRAM_BOT_TOKEN`.
    pub bot_token: Option<Secret>,
    /// Another name for `botToken`.
    pub token: Option<Secret>,
    /// A file that holds the bot's token.
    pub token_file: Option<PathBuf>,
    /// For Slack, the app-level token. For the default account you can set `SLACK_APP_TOKEN`
    /// instead.
    pub app_token: Option<Secret>,
    /// The address of the platform's API, if it is not the usual one.
    pub api_root: Option<String>,
    /// The proxy through which the platform is reached, such as `socks5h://127.0.0.1:1080` or
    /// `http://proxy:3128`. Unless this is set, `HTTPS_PROXY` and `ALL_PROXY` count.
    pub proxy: Option<Secret>,

    /// For WhatsApp, the id of a business number on the Cloud API. An account without one is a
    /// linked device.
    pub phone_number_id: Option<Id>,
    /// For WhatsApp's Cloud API, the access token. For the default account you can set
    /// `WHATSAPP_ACCESS_TOKEN` instead.
    pub access_token: Option<Secret>,
    /// For WhatsApp's Cloud API, the secret with which Meta signs its calls of the webhook. For the
    /// default account you can set `WHATSAPP_APP_SECRET` instead.
    pub app_secret: Option<Secret>,
    /// For WhatsApp's Cloud API, a word of your choice that Meta sends to verify the webhook. For
    /// the default account you can set `WHATSAPP_VERIFY_TOKEN` instead.
    pub verify_token: Option<Secret>,
    /// For WhatsApp's Cloud API, the IP address on which the webhook listens. The default is
    /// 127.0.0.1.
    pub webhook_host: Option<std::net::IpAddr>,
    /// For WhatsApp's Cloud API, the webhook's port. The default is 18771.
    pub webhook_port: Option<u16>,
    /// For WhatsApp's Cloud API, the webhook's path. The default is `/whatsapp`.
    pub webhook_path: Option<String>,
    /// For a linked WhatsApp device, whether Drover reads the account's chat with itself. The
    /// default is `true`.
    pub self_chat_mode: Option<bool>,

    /// For iMessage, the Mac that has Messages and imsg, written as `ssh` takes it.
    pub remote_host: Option<String>,
    /// For iMessage, a program on this machine that runs imsg. It is used in place of
    /// `ssh <remoteHost> imsg`.
    pub cli_path: Option<String>,
    /// For iMessage, the path of the Messages database on the Mac, if it is not the usual one.
    pub db_path: Option<String>,
    /// For iMessage, set this to `true` to take the files that people send.
    pub include_attachments: bool,
    /// For iMessage, further folders on the Mac from which such files may be taken. A `*` stands
    /// for part of one name.
    pub attachment_roots: Vec<PathBuf>,
    /// For iMessage, folders as in `attachmentRoots` that count only when `remoteHost` is set.
    pub remote_attachment_roots: Vec<PathBuf>,
    /// For iMessage, whether SMS is used too. `imessage`, the default, ignores SMS, since its
    /// sender can be forged. `auto` takes an SMS and answers it by SMS. `sms` also sends everything
    /// for a phone number by SMS.
    pub service: Service,
    /// For iMessage, how imsg hands a message to the Messages app. Unless this is set, imsg
    /// chooses.
    pub send_transport: Option<SendTransport>,
    /// For iMessage, the country of a phone number that is written without `+`. The default is
    /// `US`.
    pub region: Option<String>,
    /// For iMessage, after how many seconds without a message Drover starts its watch for messages
    /// afresh. The default is 300.
    pub silence_seconds: Option<std::num::NonZeroU16>,

    /// Who may write to the bot directly. `pairing`, the default, lets in the people in `allowFrom`
    /// and those who were paired, and gives a stranger a pairing code. `allowlist` gives a stranger
    /// no answer. `open` lets in anyone, and needs `"*"` in `allowFrom`. `disabled` lets in nobody.
    dm_policy: Option<DmPolicy>,
    /// The people who may write to the bot directly. Each entry is a user id, `accessGroup:<name>`,
    /// or `*` for anyone.
    allow_from: Option<Vec<Id>>,
    /// Another place for `dmPolicy` and `allowFrom`, which OpenClaw's configs may use.
    dm: Dm,
    /// Who may write in groups. With `allowlist`, the default, only the groups that you list and
    /// the people in `groupAllowFrom` get in. `open` lets in anyone, and `disabled` nobody.
    pub group_policy: GroupPolicy,
    /// The people who may write in groups, written as in `allowFrom`.
    pub group_allow_from: Option<Vec<Id>>,
    /// Whether a message in a group must mention the bot or reply to it. The default is `true`.
    pub require_mention: Option<bool>,
    /// For Telegram, WhatsApp and iMessage, the groups in which the bot answers, by id or `*`. Once
    /// any is listed, the others are closed.
    pub groups: IndexMap<String, Room<Rooms>>,
    /// For Discord, the servers in which the bot answers, by id or `*`. Once any is listed, the
    /// others are closed.
    pub guilds: IndexMap<String, Room<Rooms>>,
    /// For Slack, the channels in which the bot answers, by id or `*`. Once any is listed, the
    /// others are closed.
    pub channels: IndexMap<String, Room<Rooms>>,

    /// Limits on the bindings that commands make on this account. They come before
    /// `session.threadBindings`.
    pub thread_bindings: ThreadBindings,
    /// The largest file that Drover takes or sends, in MiB. The default is 20.
    media_max_mb: Option<std::num::NonZeroU16>,
    /// The length at which Drover splits a long message, if you want it below the platform's own
    /// limit.
    pub text_chunk_limit: Option<u16>,
    /// OpenClaw's settings for previews, of which Drover reads one. Set `progress.commentary` to
    /// `false` to keep a child's words out of the preview of its progress.
    streaming: serde_json::Value,
    accounts: More,
    /// A setting that would restrict this account, and that we cannot enforce.
    #[serde(skip)]
    pub unenforceable: Option<String>,
}

impl AccountSettings {
    pub fn dm_policy(&self) -> DmPolicy {
        let off = (self.dm.enabled == Some(false)).then_some(DmPolicy::Disabled);
        off.or(self.dm_policy).or(self.dm.policy).unwrap_or_default()
    }

    pub fn allow_from(&self) -> &[Id] {
        self.allow_from.as_ref().unwrap_or(&self.dm.allow_from)
    }

    pub fn shows_commentary(&self) -> bool {
        self.streaming.pointer("/progress/commentary").is_none_or(|it| it != false)
    }

    pub fn media_limit(&self) -> u64 {
        u64::from(self.media_max_mb.map_or(20, Into::into)) << 20
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Dm {
    /// Set this to `false` to ignore direct messages, whatever the policy is.
    enabled: Option<bool>,
    /// Counts as `dmPolicy` where that is not set.
    policy: Option<DmPolicy>,
    /// Counts as the account's `allowFrom` where that is not set.
    allow_from: Vec<Id>,
}

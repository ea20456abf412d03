//! iMessage, through `imsg rpc` on a Mac. It needs none of imsg's private interfaces.
//!
//! One imsg watches the Messages database, and others are started to send. Row and chat numbers hold
//! for one database only, so nothing that is stored relies on them unchecked.

mod cursor;
mod echo;
mod files;
mod imsg;
mod mac;
mod pool;
mod rows;
mod sending;
mod settings;
mod target;
mod watch;

use std::convert::Infallible;

use async_trait::async_trait;
use drover_config::StatePaths;
use drover_domain::MessageId;
use drover_domain::chat::{
    Address, Attempt, Channel, ChannelError, Dialect, Inbox, Post, RemoteFile, Style, Trace,
    Traits, Upload,
};
use drover_process::Helpers;

use self::echo::PendingSends;
use self::imsg::Imsg;
use self::mac::Mac;
use self::pool::Pool;
pub use self::settings::Settings;
use self::target::Target;

pub static TRAITS: Traits = Traits {
    // There is no markup, so only the marks that change the meaning are spelled out.
    dialect: Dialect {
        word: |word, _| word.to_owned(),
        code: str::to_owned,
        marks: |style| match style {
            Style::Link(url) => (String::new(), format!(" ({url})")),
            Style::Strike => ("~~".to_owned(), "~~".to_owned()),
            _ => Default::default(),
        },
    },
    text_limit: 4000,
    upload_limit: 100_000_000,
    download_limit: None,
    edit_rate: None,
    shows_buttons: |_, _| false,
    typing_lasts: None,
    thread_word: "thread",
    threads_inherit: false,
    read_id: |id| Target::read(id).map(|target| target.to_string()),
};

pub struct IMessage {
    mac: Mac,
    pool: Pool,
    pending_sends: PendingSends,
}

impl IMessage {
    pub fn new(settings: Settings, helpers: &Helpers, paths: &StatePaths) -> Self {
        Self {
            pending_sends: PendingSends::at(
                paths.state().join("imessage").join(settings.account.id.as_str()),
            ),
            pool: Pool::new(),
            mac: Mac { settings, helpers: helpers.clone() },
        }
    }
}

#[async_trait]
impl Channel for IMessage {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    async fn identify(&self) -> Result<String, ChannelError> {
        Imsg::start(&self.mac)?.chats(1).await?;
        Ok(self.mac.name())
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        watch::run(self, inbox).await
    }

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        self.transmit(to, &post.markup, None, attempt).await
    }

    async fn upload(
        &self,
        to: &Address,
        file: &Upload,
        attempt: &Attempt,
    ) -> Result<(), ChannelError> {
        let copy = files::lend(&self.mac, file).await?;
        let sent = self.transmit(to, file.caption, Some(&copy.path), attempt).await;
        copy.remove().await;
        sent.map(drop)
    }

    async fn trace(
        &self,
        to: &Address,
        post: Option<&Post>,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        match post {
            Some(post) => self.look_for(to, &post.markup, attempt).await,
            // A file's row can appear late, and could be taken for that of the next file.
            None => Ok(Trace::Unknowable),
        }
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        files::fetch(&self.mac, &file.handle, limit).await
    }
}

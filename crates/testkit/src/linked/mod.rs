//! WhatsApp as a linked device meets it, on loopback: the encrypted socket, pairing by a scanned code,
//! a queue of what was not acknowledged, and phones that encrypt for real.
//!
//! WhatsApp publishes none of this. It is built from `whatsapp-rust`'s parts and from what that library
//! expects, so it shows that Drover uses the library rightly, and not that WhatsApp behaves so.

#[cfg(not(debug_assertions))]
compile_error!(
    "`whatsapp-web-tests` turns off the check of WhatsApp's certificate; it is not for release builds"
);

mod phone;
mod queries;
mod retries;
mod scan;
mod wire;
mod world;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
pub use whatsapp_rust::prelude::wa;
use whatsapp_rust::wacore::download::{DownloadUtils, Downloadable, MediaType};
use whatsapp_rust::wacore::upload::encrypt_media;

pub use self::scan::scan;
use self::world::Shared;
pub use self::world::{Chat, GROUP_ID, Letter, Named, Received, Trouble, World};
use crate::TIMEOUT;

/// The person whose account Drover is linked to.
pub const ACCOUNT: u64 = 0;
/// All of whom are in the group. Nobody else is on WhatsApp.
const PEOPLE: std::ops::Range<u64> = 0..4;

pub fn number(person: u64) -> String {
    format!("+{}", phone::number(person).user)
}

pub fn opaque_id(person: u64) -> String {
    phone::opaque(person).to_string()
}

/// When dropped, it checks that its client made no mistake.
pub struct FakeWhatsApp {
    url: String,
    shared: Arc<Shared>,
    runtime: Runtime,
}

impl FakeWhatsApp {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let shared = Arc::new(runtime.block_on(Shared::new()));
        let url = runtime.block_on(wire::serve(Arc::clone(&shared)));
        Self { url, shared, runtime }
    }

    /// What goes under `channels.whatsapp`.
    pub fn config(&self) -> Value {
        json!({ "apiRoot": self.url })
    }

    /// Changes the service's state, or reads it.
    pub fn with<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        change(&mut self.shared.world.blocking_lock())
    }

    #[track_caller]
    pub fn wait<T>(&self, what: &str, mut find: impl FnMut(&mut World) -> Option<T>) -> T {
        let mut changes = self.shared.changes.subscribe();
        let search = async {
            loop {
                if let Some(found) = find(&mut *self.shared.world.lock().await) {
                    return found;
                }
                changes.changed().await.unwrap();
            }
        };
        let found = self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, search).await });
        found.unwrap_or_else(|_| panic!("{what} never came:\n{}", self.with(|it| it.story())))
    }

    /// Waits for a message that holds `words`, and has not been waited for before.
    #[track_caller]
    pub fn expect(&self, chat: Chat, words: &str) -> Received {
        self.wait(&format!("{words:?} in {chat:?}"), |world| {
            let is_it =
                |it: &&mut Received| !it.is_noted && it.chat == chat && it.text.contains(words);
            let found = world.received.iter_mut().find(is_it)?;
            found.is_noted = true;
            Some(found.clone())
        })
    }

    /// The texts that Drover has sent there.
    pub fn visible(&self, chat: Chat) -> Vec<String> {
        self.with(|world| {
            world.received.iter().filter(|it| it.chat == chat).map(|it| it.text.clone()).collect()
        })
    }

    pub fn write(&self, letter: Letter) {
        self.runtime.block_on(async { self.shared.world.lock().await.write(letter).await });
    }

    /// In their direct chat with the account.
    pub fn say(&self, person: u64, text: &str) {
        self.write(Letter::new(person, Chat::Direct(person), text));
    }

    /// Says something, and waits for an answer that holds `words`.
    #[track_caller]
    pub fn ask(&self, person: u64, text: &str, words: &str) -> Received {
        self.say(person, text);
        self.expect(Chat::Direct(person), words)
    }

    /// Puts a file on the media server, and returns what a message needs to carry it.
    pub fn document(&self, name: &str, bytes: &[u8]) -> wa::message::DocumentMessage {
        let file = encrypt_media(bytes, MediaType::Document).unwrap();
        wa::message::DocumentMessage {
            direct_path: Some(self.with(|world| world.keep(file.data_to_upload))),
            media_key: Some(file.media_key.to_vec()),
            file_sha256: Some(file.file_sha256.to_vec()),
            file_enc_sha256: Some(file.file_enc_sha256.to_vec()),
            file_length: Some(bytes.len() as u64),
            file_name: Some(name.to_owned()),
            mimetype: Some("text/plain".to_owned()),
            ..Default::default()
        }
    }

    /// Fetches and decrypts a file that Drover has sent.
    pub fn open(&self, file: &dyn Downloadable) -> Vec<u8> {
        let stored = self.with(|world| world.files[file.direct_path().unwrap()].clone());
        DownloadUtils::verify_and_decrypt(&stored, file.media_key().unwrap(), file.app_info())
            .unwrap()
    }
}

impl Drop for FakeWhatsApp {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.with(|world| {
                assert_eq!(world.mistakes, Vec::<String>::new());
                assert!(world.expects_retries || world.retries.is_empty(), "{:?}", world.retries);
            });
        }
    }
}

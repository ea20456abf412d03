//! The chat platforms on loopback. Each keeps its platform's limits and error texts, and
//! records what only a careless client would do. A test plays the people, in the same words for all.

mod discord;
mod http;
pub mod imessage;
pub mod markup;
mod platform;
mod proxy;
mod slack;
mod telegram;
pub mod whatsapp;
mod world;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::platform::Platform;
pub use self::proxy::Proxy;
pub use self::world::{Attached, Place, Said, Trouble, World};
use self::world::{Happening, Shared};
use crate::TIMEOUT;

/// Where each fake appends the requests that it got, if it is set.
pub const RECORD_VARIABLE: &str = "DROVER_RECORD_REQUESTS";
pub const TOKEN: &str = "123456:dummy-bot-token";
pub const APP_TOKEN: &str = "xapp-dummy-app-token";
/// Our bot's user, and one that is somebody else's bot.
const BOT: u64 = 900;
pub const OTHER_BOT: u64 = 901;
/// The guild or team.
pub const SPACE: u64 = 77;

/// When dropped, it checks that its client made no mistake.
pub struct FakeChat {
    pub platform: Platform,
    /// How long a wait may take.
    pub timeout: Duration,
    shared: Arc<Shared>,
    _server: tokio::runtime::Runtime,
}

impl FakeChat {
    pub fn start(platform: Platform) -> Self {
        let (shared, server) = http::serve(platform);
        Self { platform, timeout: TIMEOUT, shared, _server: server }
    }

    /// What goes under `channels.<platform>`.
    pub fn config(&self) -> Value {
        let url = &self.shared.url;
        match self.platform {
            Platform::Telegram | Platform::Discord => json!({ "botToken": TOKEN, "apiRoot": url }),
            Platform::Slack => json!({ "botToken": TOKEN, "appToken": APP_TOKEN, "apiRoot": url }),
            Platform::WhatsApp => whatsapp::config(&self.shared),
            Platform::IMessage => imessage::config(&self.shared),
        }
    }

    /// Where the gateway's WhatsApp webhook listens.
    pub fn webhook_address(&self) -> String {
        whatsapp::webhook_address(&self.shared)
    }

    /// Changes the platform's state, or reads it.
    pub fn with<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        self.shared.change(change)
    }

    #[track_caller]
    pub fn wait<T>(&self, what: &str, mut find: impl FnMut(&mut World) -> Option<T>) -> T {
        let mut found = None;
        let is_missing = |world: &mut World| {
            found = find(world);
            found.is_none()
        };
        let (world, _) = self
            .shared
            .changed
            .wait_timeout_while(self.shared.world.lock().unwrap(), self.timeout, is_missing)
            .unwrap();
        let story = found.is_none().then(|| world.story());
        drop(world);
        found.unwrap_or_else(|| {
            panic!("{what} never came on {:?}:\n{}", self.platform, story.unwrap_or_default())
        })
    }

    /// Waits for a message of the bot's that holds `words`, is no preview, and has not been waited
    /// for before.
    #[track_caller]
    pub fn expect(&self, place: &Place, words: &str) -> Said {
        self.wait(&format!("{words:?} in {place:?}"), |world| {
            let is_it = |it: &&mut Said| {
                it.is_answer() && !it.is_noted && it.place == *place && it.text.contains(words)
            };
            let found = world.messages.iter_mut().find(is_it)?;
            found.is_noted = true;
            Some(found.clone())
        })
    }

    /// Waits until a message of the bot's has become one that holds `words`, or where none can be
    /// edited, is followed by one.
    #[track_caller]
    pub fn expect_edit(&self, message: &Said, words: &str) -> Said {
        if !self.platform.is_full() {
            return self.expect(&message.place, words);
        }
        self.wait(words, |world| {
            Some(world.messages[message.serial].clone()).filter(|it| it.text.contains(words))
        })
    }

    #[track_caller]
    pub fn expect_preview(&self, place: &Place, words: &str) -> Said {
        let is_it = |it: &&Said| {
            it.is_preview() && !it.is_deleted && it.place == *place && it.text.contains(words)
        };
        self.wait(&format!("a preview with {words:?}"), |world| {
            world.messages.iter().find(is_it).cloned()
        })
    }

    /// Waits for what only one person is shown, in answer to a press.
    #[track_caller]
    pub fn expect_toast(&self, words: &str) {
        self.wait(words, |world| {
            world.toasts.iter().position(|it| it.contains(words)).map(|at| world.toasts.remove(at))
        });
    }

    /// The texts that the bot has on show there, previews included.
    pub fn visible(&self, place: &Place) -> Vec<String> {
        let is_shown = |it: &&Said| it.author == BOT && !it.is_deleted && it.place == *place;
        self.with(|world| {
            world.messages.iter().filter(is_shown).map(|it| it.text.clone()).collect()
        })
    }

    pub fn say(&self, user: u64, place: &Place, text: &str) {
        self.write(Said::new(user, place, text));
    }

    /// Says something, and waits for an answer that holds `words`.
    #[track_caller]
    pub fn ask(&self, user: u64, place: &Place, text: &str, words: &str) -> Said {
        self.say(user, place, text);
        self.expect(place, words)
    }

    pub fn mention(&self, user: u64, place: &Place, text: &str) {
        self.write(Said { mentions_bot: true, ..Said::new(user, place, text) });
    }

    pub fn attach(&self, user: u64, place: &Place, text: &str, file: Attached) {
        self.write(Said { file: Some(file), ..Said::new(user, place, text) });
    }

    pub fn write(&self, said: Said) -> Said {
        self.write_all([said]).remove(0)
    }

    /// At one instant, as a client sends the pieces of one thing.
    pub fn write_all(&self, pieces: impl IntoIterator<Item = Said>) -> Vec<Said> {
        self.with(|world| {
            let write = |said| {
                let said = world.add(said).clone();
                world.happen(Happening::Message(said.serial));
                said
            };
            pieces.into_iter().map(write).collect()
        })
    }

    /// Its author changes a message. Call it once the bot has had the message as it was.
    pub fn edit(&self, said: &Said, change: impl FnOnce(&mut Said)) {
        self.with(|world| {
            let own = &mut world.messages[said.serial];
            change(own);
            (own.markup, own.edits) = (own.text.clone(), own.edits + 1);
            world.happen(Happening::Edit(said.serial));
        });
    }

    /// A thread that grows from a message, as on Discord and Slack.
    pub fn thread_under(&self, said: &Said) -> Place {
        let place = Place { chat: said.place.chat, thread: Some(said.id(self.platform)) };
        self.with(|world| world.threads.push_mut(place).clone())
    }

    /// Through the platform's own menu of commands.
    pub fn command(&self, user: u64, place: &Place, text: &str) {
        self.with(|world| {
            let serial =
                world.add(Said { is_deleted: true, ..Said::new(user, place, text) }).serial;
            world.happen(Happening::Command(serial));
        });
    }

    /// With no buttons, it replies with the number that stands for one.
    pub fn press(&self, user: u64, message: &Said, label: &str) {
        let numbered = message.text.lines().filter_map(|line| line.split_once(". "));
        if message.buttons.is_empty()
            && let Some((number, _)) = numbered.into_iter().find(|(_, own)| *own == label)
        {
            return self.say(user, &message.place, number);
        }
        let button = message.buttons.iter().find(|(own, _)| own == label);
        let data = button.unwrap_or_else(|| panic!("no {label:?} on {message:?}")).1.clone();
        self.with(|world| world.happen(Happening::Press { user, message: message.serial, data }));
    }

    /// A thread that a person has opened, or where there are none, another group.
    pub fn thread(&self, parent: &Place) -> Place {
        if !self.platform.is_full() {
            return Place::group(parent.chat);
        }
        self.with(|world| world.open_thread(parent, OTHER_BOT))
    }

    pub fn close_thread(&self, thread: &Place) {
        self.with(|world| world.happen(Happening::Closed(thread.clone())));
    }

    /// Delivers this, which is in the platform's own form for an event.
    pub fn inject(&self, event: Value) {
        self.with(|world| world.happen(Happening::Raw(event)));
    }

    pub fn deliver_last_again(&self) {
        self.with(|world| world.happen(world.feed.last().unwrap().what.clone()));
    }

    /// The next `times` that the bot sends a text with `marker` in it.
    pub fn trouble(&self, marker: &str, trouble: Trouble, times: usize) {
        self.with(|world| {
            world.troubles.extend(std::iter::repeat_n((marker.to_owned(), trouble), times));
        });
    }

    pub fn drop_link(&self) {
        self.with(|world| world.link += 1);
    }
}

impl Drop for FakeChat {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let (requests, mistakes) =
            self.with(|world| (std::mem::take(&mut world.requests), world.mistakes.clone()));
        if let Some(folder) = std::env::var_os(RECORD_VARIABLE) {
            let name = format!("{}-{}.json", self.platform.name(), uuid::Uuid::new_v4());
            std::fs::write(std::path::Path::new(&folder).join(name), json!(requests).to_string())
                .unwrap();
        }
        assert_eq!(mistakes, Vec::<String>::new());
    }
}

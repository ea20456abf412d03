//! What is the same on every platform: who said what where, and what has yet to be delivered.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use tokio::sync::watch;

use super::imessage::Mac;
use super::{BOT, Platform};

/// Chats from this number on are groups. One below it is the direct chat with that user.
const FIRST_GROUP: u64 = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub chat: u64,
    /// In the platform's own form.
    pub thread: Option<String>,
}

impl Place {
    pub const fn direct(user: u64) -> Self {
        Self { chat: user, thread: None }
    }

    pub const fn group(number: u64) -> Self {
        Self { chat: FIRST_GROUP + number, thread: None }
    }

    pub fn is_direct(&self) -> bool {
        self.chat < FIRST_GROUP
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attached {
    pub name: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub struct Said {
    pub serial: usize,
    /// Since the Unix epoch, and no two are the same.
    pub micros: u64,
    pub author: u64,
    pub place: Place,
    /// What a reader sees, and what was sent.
    pub text: String,
    pub markup: String,
    /// Labels and data.
    pub buttons: Vec<(String, String)>,
    pub file: Option<Attached>,
    /// A nonce, or metadata.
    pub tag: Value,
    pub mentions_bot: bool,
    pub replies_to: Option<Box<Said>>,
    /// Its text and its file are someone else's.
    pub is_forwarded: bool,
    /// Its file is a picture that was sent together with others.
    pub is_in_album: bool,
    /// Its file is a voice note of this length.
    pub voice_seconds: Option<u64>,
    /// How often its author has edited it.
    pub edits: u64,
    pub is_silent: bool,
    pub is_deleted: bool,
    pub is_noted: bool,
}

impl Said {
    pub fn new(author: u64, place: &Place, text: &str) -> Self {
        Self {
            serial: 0,
            micros: 0,
            author,
            place: place.clone(),
            text: text.to_owned(),
            markup: text.to_owned(),
            buttons: Vec::new(),
            file: None,
            tag: Value::Null,
            mentions_bot: false,
            replies_to: None,
            is_forwarded: false,
            is_in_album: false,
            voice_seconds: None,
            edits: 0,
            is_silent: false,
            is_deleted: false,
            is_noted: false,
        }
    }

    pub fn is_preview(&self) -> bool {
        self.buttons.iter().any(|(label, _)| label == "Stop") && !self.text.contains("usage limit")
    }

    /// The bot's, and there to stay.
    pub fn is_answer(&self) -> bool {
        self.author == BOT && !self.is_deleted && !self.is_preview()
    }

    pub fn id(&self, platform: Platform) -> String {
        match platform {
            Platform::Telegram => (self.serial + 1).to_string(),
            Platform::WhatsApp => format!("wamid.{}", self.serial),
            Platform::IMessage => format!("00000000-0000-4000-8000-{:012X}", self.serial),
            Platform::Discord => {
                (((self.micros / 1000 - 1_420_070_400_000) << 22) + self.serial as u64).to_string()
            }
            Platform::Slack => {
                format!("{}.{:06}", self.micros / 1_000_000, self.micros % 1_000_000)
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    /// For a second. To come back sooner is a mistake.
    RateLimit,
    ApplyThenDrop,
    /// It takes effect, and is never answered.
    ApplyThenHang,
    ServerError,
    /// As when the bot has been blocked.
    Refuse,
}

#[derive(Debug, Clone)]
pub enum Happening {
    Message(usize),
    Edit(usize),
    Command(usize),
    Press { user: u64, message: usize, data: String },
    Closed(Place),
    Raw(Value),
}

pub struct Event {
    pub what: Happening,
    /// The client has said that it has it, or the platform has given it up.
    pub is_done: bool,
}

#[expect(clippy::struct_excessive_bools, reason = "each is one independent trouble")]
pub struct World {
    pub platform: Platform,
    pub messages: Vec<Said>,
    pub threads: Vec<Place>,
    pub toasts: Vec<String>,
    pub typing: Vec<Place>,
    /// The names of the commands that were registered.
    pub menu: Vec<String>,
    /// By the chat's id.
    pub chat_menus: std::collections::HashMap<String, Vec<String>>,
    /// Each with `method` and `body`.
    pub requests: Vec<Value>,
    pub mistakes: Vec<String>,
    /// Whether the app lacks something that it needs in order to listen: an intent, a scope, or to
    /// have no webhook.
    pub is_misconfigured: bool,
    /// How many of Telegram's next polls another instance ends.
    pub conflicts: usize,
    /// While it is down, how many requests it has answered with 502.
    pub outage: Option<usize>,
    /// Whether Telegram gives the bot only commands and replies from a group, as it does a new one.
    pub has_privacy_mode: bool,
    /// How many dead sockets Slack still counts as the app's. While there are any, they get all events.
    pub dead_sockets: usize,
    /// The code with which Discord closes each connection that tries to resume.
    pub resume_refusal: Option<u16>,
    /// The address that it names for its socket, if that is not its own.
    pub socket_root: Option<String>,
    /// How many sockets were ended with a close frame.
    pub goodbyes: usize,
    /// Who was added to which thread.
    pub thread_members: Vec<(Place, u64)>,
    /// Chats that the bot is not in.
    pub foreign: Vec<Place>,
    /// Groups that have a new id.
    pub moved: HashMap<u64, u64>,
    /// Whether WhatsApp's 24 hours since the last message have passed.
    pub is_window_closed: bool,
    pub is_unavailable_once: bool,
    /// What WhatsApp has to say of the bot's messages.
    pub statuses: Vec<Value>,
    pub mac: Mac,
    pub(super) feed: Vec<Event>,
    pub(super) troubles: Vec<(String, Trouble)>,
    /// A connection ends when this changes.
    pub(super) link: u64,
    pub(super) sockets: usize,
    /// Where in the feed Discord's session began.
    pub(super) session: Option<usize>,
    holds: HashMap<Place, Instant>,
}

impl World {
    pub(super) fn new(platform: Platform) -> Self {
        Self {
            platform,
            messages: Vec::new(),
            threads: Vec::new(),
            toasts: Vec::new(),
            typing: Vec::new(),
            menu: Vec::new(),
            chat_menus: <_>::default(),
            requests: Vec::new(),
            mistakes: Vec::new(),
            is_misconfigured: false,
            conflicts: 0,
            outage: None,
            has_privacy_mode: false,
            dead_sockets: 0,
            resume_refusal: None,
            socket_root: None,
            goodbyes: 0,
            thread_members: Vec::new(),
            foreign: Vec::new(),
            moved: HashMap::new(),
            is_window_closed: false,
            is_unavailable_once: false,
            statuses: Vec::new(),
            mac: Mac::default(),
            feed: Vec::new(),
            troubles: Vec::new(),
            link: 0,
            sockets: 0,
            session: None,
            holds: HashMap::new(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.sockets > 0
    }

    pub(super) fn add(&mut self, said: Said) -> &Said {
        let now = u64::try_from(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros()).unwrap();
        let micros = now.max(self.messages.last().map_or(0, |it| it.micros + 1));
        self.messages.push_mut(Said { serial: self.messages.len(), micros, ..said })
    }

    /// Slack keeps nothing for an app that is away.
    pub(super) fn happen(&mut self, what: Happening) {
        if self.platform == Platform::IMessage {
            self.mac.record(&self.messages, &what);
        }
        self.feed.push(Event {
            what,
            is_done: self.platform == Platform::Slack
                && (!self.is_connected() || self.dead_sockets > 0),
        });
    }

    pub(super) fn open_thread(&mut self, parent: &Place, by: u64) -> Place {
        let platform = self.platform;
        let id = self
            .add(Said { is_deleted: platform != Platform::Slack, ..Said::new(by, parent, "") })
            .id(platform);
        // A forum's topic 1 is the chat itself.
        let id = if platform == Platform::Telegram { format!("{id}0") } else { id };
        self.threads.push_mut(Place { chat: parent.chat, thread: Some(id) }).clone()
    }

    pub(super) fn own_message(&mut self, id: &str) -> Option<&mut Said> {
        let platform = self.platform;
        self.messages
            .iter_mut()
            .find(|it| it.author == BOT && !it.is_deleted && it.id(platform) == id)
    }

    pub(super) fn trouble_for(&mut self, said: &Said) -> Option<Trouble> {
        if self.holds.get(&said.place).is_some_and(|until| *until > Instant::now()) {
            self.mistakes.push(format!("sent during a rate limit: {}", said.text));
        }
        let name = said.file.as_ref().map_or("", |file| &file.name);
        let at = self.troubles.iter().position(|(marker, _)| {
            !said.is_preview() && (said.text.contains(marker) || name == marker)
        })?;
        let trouble = self.troubles.remove(at).1;
        if trouble == Trouble::RateLimit {
            self.holds.insert(said.place.clone(), Instant::now() + Duration::from_secs(1));
        }
        Some(trouble)
    }

    pub(super) fn story(&self) -> String {
        let mut story = format!("toasts: {:?}, mistakes: {:?}\n", self.toasts, self.mistakes);
        for Said { author, place, text, is_deleted, .. } in
            self.messages.iter().rev().take(40).rev()
        {
            let text: String = text.chars().take(500).collect();
            let _ = writeln!(
                story,
                "{author} in {} {:?}{}: {text}",
                place.chat,
                place.thread,
                if *is_deleted { " (deleted)" } else { "" }
            );
        }
        story
    }
}

pub struct Shared {
    pub url: String,
    pub world: Mutex<World>,
    pub changed: Condvar,
    pub wake: watch::Sender<()>,
}

impl Shared {
    pub fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let result = change(&mut self.world.lock().unwrap());
        self.changed.notify_all();
        self.wake.send_replace(());
        result
    }

    /// Cancel-safe.
    pub async fn until<T>(&self, find: impl Fn(&World) -> Option<T>) -> T {
        let mut wake = self.wake.subscribe();
        loop {
            if let Some(found) = find(&self.world.lock().unwrap()) {
                return found;
            }
            wake.changed().await.unwrap();
        }
    }
}

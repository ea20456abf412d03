//! A gateway between a fake chat platform and the scripted agent.

mod access;
mod agents;
mod approvals;
mod attachments;
mod background;
mod bindings;
mod campaign;
mod cards;
mod changes;
mod clock;
mod context;
mod contract;
mod crashes;
mod damage;
mod deliver;
mod edits;
mod faults;
mod grants;
mod imessage;
mod jobs;
mod limits;
mod login;
mod mcp;
mod native;
mod outages;
mod people;
mod pieces;
mod plain;
mod platforms;
mod previews;
mod projects;
mod proxies;
mod questions;
mod quirks;
mod restarts;
mod shipping;
mod stopping;
mod text;
mod trust;
mod voice;
mod waiting;
mod whatsapp;

use drover_testkit::Served;
use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{Attached, FakeChat, Place, Platform, Said};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::Rig;

const OWNER: u64 = 1;
/// Let in, and no owner.
const MEMBER: u64 = 2;
const STRANGER: u64 = 3;
const DM: Place = Place::direct(OWNER);
const GROUP: Place = Place::group(1);

fn file(name: &str, media_type: &str, bytes: impl Into<Vec<u8>>) -> Attached {
    Attached { name: name.to_owned(), media_type: media_type.to_owned(), bytes: bytes.into() }
}

/// Runs each named function of a [`Platform`] as one test for each of these. An attribute before
/// a name goes to each of its tests.
macro_rules! on_platforms {
    ($platforms:tt, $($(#[$attribute:meta])? $test:ident),* $(,)?) => {$(
        mod $test {
            crate::chats::on_platforms!(#[cfg_attr(true, test $(, $attribute)?)] $test on $platforms);
        }
    )*};
    (#[$attributes:meta] $test:ident on [$($name:ident: $platform:ident),*]) => {$(
        #[$attributes]
        fn $name() {
            super::$test(drover_testkit::chat::Platform::$platform);
        }
    )*};
}

macro_rules! on_every_platform {
    ($($tests:tt)*) => {
        crate::chats::on_platforms!(
            [telegram: Telegram, discord: Discord, slack: Slack, whatsapp: WhatsApp, imessage: IMessage],
            $($tests)*
        );
    };
}

/// For what needs threads, edits or native commands.
macro_rules! on_full_platforms {
    ($($tests:tt)*) => {
        crate::chats::on_platforms!([telegram: Telegram, discord: Discord, slack: Slack], $($tests)*);
    };
}

/// For what takes the place of those.
macro_rules! on_plain_platforms {
    ($($tests:tt)*) => {
        crate::chats::on_platforms!([whatsapp: WhatsApp, imessage: IMessage], $($tests)*);
    };
}
use {on_every_platform, on_full_platforms, on_plain_platforms, on_platforms};

/// The gateway goes first, so that the other two can check what it left.
pub struct Office {
    gateway: Option<Served>,
    chat: FakeChat,
    rig: Rig,
}

impl Office {
    /// With nothing in the config but the bot's tokens and the agent.
    fn bare(platform: Platform, profile: Profile) -> Self {
        let office =
            Self { gateway: None, chat: FakeChat::start(platform), rig: Rig::with(profile) };
        office.channel(office.chat.config());
        office.rig.configure(json!({
            "acp": { "defaultAgent": "scripted", "cwd": office.rig.path("repo") },
            "messages": { "queue": { "debounceMs": 0 } },
        }));
        office
    }

    /// The owner and the member may write directly and, with no mention, in groups.
    fn closed(platform: Platform, profile: Profile) -> Self {
        let (office, people) =
            (Self::bare(platform, profile), [OWNER, MEMBER].map(|it| platform.user_id(it)));
        office.channel(json!({ "dmPolicy": "allowlist", "allowFrom": people, "groupAllowFrom": people, "requireMention": false }));
        office.rig.configure(json!({ "commands": { "ownerAllowFrom": [office.name(OWNER)] } }));
        office
    }

    fn open(platform: Platform) -> Self {
        Self::closed(platform, Profile::default()).started()
    }

    /// A message in a group needs a mention, as it does by default, and the agent takes images and audio.
    fn wanting_mentions(platform: Platform) -> Self {
        let office = Self::closed(platform, Profile { takes_content: true, ..Profile::default() });
        office.channel(json!({ "requireMention": true }));
        office.started()
    }

    /// The blocks of the agent's last prompt.
    fn last_prompt(&self) -> Vec<Value> {
        let last = self.rig.journal.params_of("session/prompt").pop().unwrap();
        last["prompt"].as_array().unwrap().clone()
    }

    /// Merges into the channel's config.
    fn channel(&self, more: Value) {
        self.rig.configure(json!({ "channels": Value::Object([(self.chat.platform.name().to_owned(), more)].into_iter().collect()) }));
    }

    fn name(&self, user: u64) -> String {
        format!("{}:{}", self.chat.platform.name(), self.chat.platform.user_id(user))
    }

    fn started(mut self) -> Self {
        self.start();
        self
    }

    fn start(&mut self) {
        self.gateway = Some(self.rig.serve().connected());
    }

    fn stop(&mut self, signal: Signal) {
        self.gateway.take().unwrap().end(signal);
        self.await_disconnection();
    }

    fn cut_power(&mut self) {
        self.gateway.take().unwrap().cut_power();
        self.rig.await_agents_end();
        self.await_disconnection();
    }

    fn await_disconnection(&self) {
        self.chat.wait("the end of the connection", |world| (!world.is_connected()).then_some(()));
    }

    fn gateway(&self) -> &Served {
        self.gateway.as_ref().unwrap()
    }

    /// The owner says something, and gets an answer with these words.
    #[track_caller]
    fn ask(&self, place: &Place, text: &str, words: &str) -> Said {
        self.chat.ask(OWNER, place, text, words)
    }

    fn run(&self, place: &Place, steps: &[Step]) {
        self.chat.say(OWNER, place, &script(steps));
    }

    /// The key of the session that takes the owner's messages there.
    #[track_caller]
    fn session(&self, place: &Place) -> String {
        let status = self.ask(place, "/acp status", "Session: ").text;
        status.lines().next().unwrap().trim_start_matches("Session: ").to_owned()
    }

    /// Returns the new session's key.
    #[track_caller]
    fn spawn(&self, place: &Place, flags: &str) -> String {
        let answer =
            self.ask(place, &format!("/acp spawn scripted {flags}"), "Spawned ACP session").text;
        self.rig.key_of(answer.split(' ').nth(3).unwrap())
    }

    /// Returns once all that was said before has been screened, and all in the owner's chat answered.
    fn settle(&self) {
        self.ask(&DM, "/acp help", "/acp spawn");
    }

    /// A message that a crash has made the bot repeat counts once.
    fn times_said(&self, place: &Place, words: &str) -> usize {
        let is_it = |it: &&String| it.contains(words) && !it.starts_with("(possible repeat)");
        self.chat.visible(place).iter().filter(is_it).count()
    }

    fn deliveries(&self) -> Vec<Value> {
        self.rig.drover(&["deliveries", "--json"]).ok().json()["deliveries"]
            .as_array()
            .unwrap()
            .clone()
    }
}

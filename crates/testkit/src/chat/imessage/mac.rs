//! The Mac behind imsg: its Messages database, and what differs from one Mac to the next.

use std::fs;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chat::world::{Happening, Said};
use crate::chat::{BOT, OTHER_BOT, Place, Platform};

/// The user whose Apple ID the Mac has. The direct chat with them is a chat with oneself.
pub const ITSELF: u64 = 800;

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub struct Mac {
    /// It has imsg 0.9.0.
    pub is_old: bool,
    /// As since macOS 26, a chat's guid names no service.
    pub has_merged_chats: bool,
    /// In a chat with oneself, a message gets one row and not two.
    pub has_no_twins: bool,
    pub lacks_disk_access: bool,
    /// Those who have no iMessage.
    pub sms_users: Vec<u64>,
    /// How many more questions about a message it fails to answer.
    pub failing_statuses: usize,
    /// How many subscriptions have overflowed.
    pub overflows: usize,
    /// The rows in imsg's form. The path leads to the last database, and the others are still open.
    earlier: Vec<Vec<Value>>,
    pub rows: Vec<Value>,
    latest: Timestamp,
    folder: Option<TempDir>,
}

impl Mac {
    pub fn folder(&mut self) -> PathBuf {
        self.folder.get_or_insert_with(|| TempDir::new().unwrap()).path().canonicalize().unwrap()
    }

    pub(super) fn generation(&self) -> usize {
        self.earlier.len()
    }

    pub(super) fn database(&self, generation: usize) -> &[Value] {
        self.earlier.get(generation).unwrap_or(&self.rows)
    }

    /// Puts a database with these rows in its place. Rows and chats all get other numbers.
    pub fn replace(&mut self, rows: Vec<Value>) {
        self.earlier.push(std::mem::take(&mut self.rows));
        for row in rows {
            self.insert(row);
        }
    }

    /// Gives the row its number, and that of its chat.
    pub fn insert(&mut self, mut row: Value) {
        row["id"] = (self.rows.len() + 1).into();
        if let Some(place) = row["chat_identifier"].as_str().and_then(place_of) {
            row["chat_id"] = (place.chat + self.generation() as u64).into();
        }
        self.rows.push(row);
    }

    /// A row, not yet inserted, for what someone wrote a while ago.
    pub fn row_from(&mut self, ago: SignedDuration, user: u64, place: &Place, text: &str) -> Value {
        let mut row = self.row(&Said::new(user, place, text), Timestamp::now() - ago);
        row["guid"] = uuid::Uuid::new_v4().to_string().into();
        row
    }

    pub(in crate::chat) fn record(&mut self, messages: &[Said], what: &Happening) {
        match what {
            Happening::Message(serial) => self.add(&messages[*serial]),
            Happening::Raw(row) => self.insert(row.clone()),
            other => panic!("iMessage has no {other:?}"),
        }
    }

    pub(super) fn add(&mut self, said: &Said) {
        // imsg tells milliseconds, and no person answers within one.
        let at = Timestamp::from_microsecond(said.micros.try_into().unwrap()).unwrap();
        self.latest = at.max(self.latest + SignedDuration::from_millis(1));
        let mut row = self.row(said, self.latest);
        self.insert(row.clone());
        if said.place == Place::direct(ITSELF) && !self.has_no_twins {
            row["guid"] = format!("{}-twin", said.id(Platform::IMessage)).into();
            row["is_from_me"] = false.into();
            self.insert(row);
        }
    }

    pub(super) fn service(&self, user: u64) -> &'static str {
        if self.sms_users.contains(&user) { "SMS" } else { "iMessage" }
    }

    fn row(&mut self, said: &Said, at: Timestamp) -> Value {
        let (place, handle) = (&said.place, |user| Platform::IMessage.user_id(user));
        // iMessage knows no bots, but another program may write from this Mac.
        let is_from_me = [BOT, OTHER_BOT, ITSELF].contains(&said.author);
        let (identifier, kind, participants) = if place.is_direct() {
            (handle(place.chat), '-', vec![handle(place.chat)])
        } else {
            (format!("chat{}", place.chat), '+', vec![handle(1), handle(2)])
        };
        let service = if self.has_merged_chats { "any" } else { self.service(place.chat) };
        let (mention, mark) = (
            if said.mentions_bot { "@drover " } else { "" },
            if said.file.is_some() { "\u{fffc}" } else { "" },
        );
        json!({
            "guid": said.id(Platform::IMessage),
            "created_at": format!("{at:.3}"),
            "is_from_me": is_from_me,
            // In a direct chat, also a row from me names the other party.
            "sender": match (place.is_direct(), is_from_me) {
                (true, _) => handle(place.chat),
                (false, true) => String::new(),
                (false, false) => handle(said.author),
            },
            "destination_caller_id": handle(ITSELF),
            "text": format!("{mention}{mark}{}", said.text),
            "chat_guid": format!("{service};{kind};{identifier}"),
            "chat_identifier": identifier,
            "is_group": !place.is_direct(),
            "participants": participants,
            "attachments": Vec::from_iter(self.attachment(said)),
            "thread_originator_guid": said.replies_to.as_ref().map(|it| it.id(Platform::IMessage)),
            "reply_to_text": said.replies_to.as_ref().map(|it| &it.text),
            "reply_to_sender": said.replies_to.as_ref().map(|it| handle(if it.author == BOT { ITSELF } else { it.author })),
        })
    }

    fn attachment(&mut self, said: &Said) -> Option<Value> {
        let file = said.file.as_ref()?;
        let folder = self.folder().join("Attachments").join(said.serial.to_string());
        let name = if said.voice_seconds.is_some() { "Audio Message.caf" } else { &file.name };
        let path = folder.join(name.replace('/', ":"));
        fs::create_dir_all(folder).unwrap();
        fs::write(&path, &file.bytes).unwrap();
        let (path_key, size_key) =
            if self.is_old { ("original_path", "total_bytes") } else { ("path", "byte_size") };
        Some(json!({
            path_key: path, size_key: file.bytes.len(),
            "transfer_name": name, "mime_type": file.media_type, "missing": false,
        }))
    }
}

/// From a handle, or a group's identifier.
pub fn place_of(identifier: &str) -> Option<Place> {
    let number = identifier.strip_prefix("chat").or(identifier.strip_prefix("+1555555"))?;
    Some(Place { chat: number.parse().ok()?, thread: None })
}

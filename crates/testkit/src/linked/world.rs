//! The service's state: the linked device, its connection, and the messages either way.

use std::collections::{HashMap, VecDeque};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use tokio::sync::{Mutex, mpsc, watch};
use whatsapp_rust::prelude::{MessageBuilderExt, MessageExt, wa};
use whatsapp_rust::wacore::libsignal::protocol::PreKeyBundle;
use whatsapp_rust::wacore::messages::wrap_device_sent;
use whatsapp_rust::wacore::prekeys::PreKeyUtils;
use whatsapp_rust::wacore::time::now_secs;
use whatsapp_rust::wacore::xml::DisplayableNode;
use whatsapp_rust::wacore_binary::Node;
use whatsapp_rust::waproto::buffa::Message;
use whatsapp_rust::{Jid, NodeBuilder};

use super::phone::{self, Phone};
use super::wire::{attr, children};
use super::{ACCOUNT, PEOPLE};

pub const GROUP_ID: &str = "120363424282127706@g.us";
pub(super) const SERVER: &str = "s.whatsapp.net";
const PAIRING_ID: &str = "pairing";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chat {
    /// The account's with this person.
    Direct(u64),
    Group,
}

/// Which of a sender's ids the server gives.
#[derive(Clone, Copy)]
pub enum Named {
    Number,
    Opaque,
    Both,
}

/// A message from a phone.
#[derive(Clone)]
pub struct Letter {
    pub from: u64,
    pub chat: Chat,
    pub named: Named,
    /// A new one unless it is given.
    pub id: Option<String>,
    pub content: wa::Message,
}

impl Letter {
    pub fn new(from: u64, chat: Chat, text: &str) -> Self {
        Self { from, chat, named: Named::Both, id: None, content: wa::Message::text(text) }
    }

    /// What the account's phone answers when it is asked for a message of `author`'s.
    pub fn copy_of(author: u64, text: &str) -> Self {
        use wa::message::peer_data_operation_request_response_message as response;
        let key = wa::MessageKey {
            remote_jid: Some(phone::number(author).to_string()),
            id: Some(format!("3ACOPY{}", text.len())),
            ..Default::default()
        };
        let copy = wa::WebMessageInfo {
            key: key.into(),
            message: wa::Message::text(text).into(),
            message_timestamp: now_secs().try_into().ok(),
            ..Default::default()
        };
        let mut result = response::PeerDataOperationResult::default();
        result.placeholder_message_resend_response.get_or_insert_default().web_message_info_bytes =
            Some(copy.encode_to_vec());
        let mut content = wa::Message::default();
        let protocol = content.protocol_message.get_or_insert_default();
        let response =
            protocol.peer_data_operation_request_response_message.get_or_insert_default();
        response.peer_data_operation_result.push(result);
        Self { content, ..Self::new(ACCOUNT, Chat::Direct(ACCOUNT), "") }
    }
}

/// A message from Drover. A repeat with the same id is kept as another.
#[derive(Debug, Clone)]
pub struct Received {
    pub chat: Chat,
    pub id: String,
    /// Or its caption, or its file's name.
    pub text: String,
    pub content: wa::Message,
    pub(super) is_noted: bool,
}

/// For the next message from Drover.
#[derive(Clone, Copy)]
pub enum Trouble {
    /// It arrives, and the connection drops before the answer.
    LoseAnswer {
        with_receipt: bool,
    },
    Refuse(u16),
}

pub(super) struct Shared {
    pub world: Mutex<World>,
    pub changes: watch::Sender<()>,
}

impl Shared {
    pub async fn new() -> Self {
        let mut world = World::default();
        for person in PEOPLE {
            world.phones.insert(person, Phone::new(person).await);
        }
        Self { world: Mutex::new(world), changes: watch::Sender::new(()) }
    }
}

pub(super) struct Device {
    pub jid: Jid,
    noise_key: Vec<u8>,
    /// As it uploaded them.
    pub keys: Vec<Node>,
}

#[derive(Default)]
pub struct World {
    pub received: Vec<Received>,
    pub typing: Vec<Chat>,
    pub troubles: VecDeque<Trouble>,
    /// The attributes of the `<failure>` that a login gets.
    pub refusal: Vec<(&'static str, &'static str)>,
    pub is_down: bool,
    pub connections: u32,
    pub presence: String,
    pub files: HashMap<String, Vec<u8>>,
    /// The id of a message, each time that one side could not decrypt it.
    pub retries: Vec<String>,
    /// Otherwise a retry is a mistake.
    pub expects_retries: bool,
    pub(super) letters: HashMap<String, Letter>,
    pub(super) mistakes: Vec<String>,
    pub(super) phones: HashMap<u64, Phone>,
    pub(super) device: Option<Device>,
    devices_made: u16,
    link: Option<mpsc::UnboundedSender<Node>>,
    /// The backlog has been sent.
    is_live: bool,
    /// Delivered on each connection until it is acknowledged.
    queue: Vec<Node>,
    written: Vec<Node>,
    log: Vec<String>,
}

impl World {
    pub fn is_connected(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.is_closed())
    }

    pub fn is_linked(&self) -> bool {
        self.device.is_some()
    }

    pub fn unacknowledged(&self) -> usize {
        self.queue.len()
    }

    pub fn drop_link(&mut self) {
        (self.link, self.is_live) = (None, false);
    }

    /// As the phone's list of linked devices does.
    pub fn remove_device(&mut self) {
        self.device = None;
        self.end_for("device_removed");
    }

    /// As a second connection with the same login does.
    pub fn replace_link(&mut self) {
        self.end_for("replaced");
    }

    fn end_for(&mut self, conflict: &str) {
        let conflict = NodeBuilder::new("conflict").attr("type", conflict).build();
        self.send(NodeBuilder::new("stream:error").children([conflict]).build());
        self.drop_link();
    }

    pub fn throttle(&mut self) {
        self.send(NodeBuilder::new("stream:error").attr("code", "429").build());
    }

    /// A linked device is told only that there is one.
    pub fn announce_view_once(&mut self, from: u64) {
        let hidden = NodeBuilder::new("unavailable").attr("type", "view_once").build();
        let stanza = NodeBuilder::new("message").attr("id", "3AONCE").attr("type", "media");
        let stanza = stanza.attr("t", now_secs().to_string()).attr("from", phone::number(from));
        self.deliver(stanza.children([hidden]).build());
    }

    pub fn deliver_last_again(&mut self) {
        self.deliver(self.written.last().unwrap().clone());
    }

    /// What the account's phone does with the text of a scanned code.
    pub fn pair(&mut self, code: &str) {
        let fields: Vec<_> = code.split(',').collect();
        let [noise_key, identity, secret] =
            [1, 2, 3].map(|at| BASE64_STANDARD.decode(fields[at]).unwrap());
        let word = self.phones[&ACCOUNT].vouch_for(&identity);
        let seal = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), &word);
        let sealed = wa::ADVSignedDeviceIdentityHMAC {
            details: Some(word),
            hmac: Some(seal.as_ref().to_vec()),
            ..Default::default()
        };
        self.devices_made += 1;
        let [jid, opaque] =
            [phone::number, phone::opaque].map(|id| id(ACCOUNT).with_device(self.devices_made));
        let success = NodeBuilder::new("pair-success").children([
            NodeBuilder::new("device-identity").bytes(sealed.encode_to_vec()).build(),
            NodeBuilder::new("device").attr("jid", &jid).attr("lid", opaque).build(),
            // With its name known, the device asks the phone for no settings.
            NodeBuilder::new("biz").attr("name", "Ann").build(),
        ]);
        self.device = Some(Device { jid, noise_key, keys: Vec::new() });
        self.queue.clear();
        self.order(PAIRING_ID, success.build());
    }

    pub(super) fn keep(&mut self, file: Vec<u8>) -> String {
        let path = format!("/v/{}.enc", self.files.len());
        self.files.insert(path.clone(), file);
        path
    }

    pub(super) fn story(&self) -> String {
        let texts: Vec<_> = self.received.iter().map(|it| (it.chat, &it.text)).collect();
        format!("{}\nreceived: {texts:?}\nmistakes: {:?}", self.log.join("\n"), self.mistakes)
    }

    fn note(&mut self, arrow: &str, node: &Node) {
        self.log.push(format!("{arrow} {:.240}", DisplayableNode(node).to_string()));
    }

    pub(super) fn send(&mut self, node: Node) {
        self.note("<-", &node);
        if let Some(link) = &self.link {
            let _ = link.send(node);
        }
    }

    fn order(&mut self, id: &str, what: Node) {
        let query = NodeBuilder::new("iq").attr("from", SERVER).attr("type", "set").attr("id", id);
        self.send(query.children([what]).build());
    }

    pub(super) fn connect(
        &mut self,
        link: mpsc::UnboundedSender<Node>,
        key: &[u8],
        is_login: bool,
    ) {
        if self.is_connected() {
            self.mistakes.push("a second connection".into());
            self.replace_link();
        }
        (self.link, self.is_live) = (Some(link), false);
        self.connections += 1;
        let device = self.device.as_ref().filter(|it| it.noise_key == key).map(|it| it.jid.device);
        match device {
            _ if !is_login => {
                let code = NodeBuilder::new("ref").bytes(format!("2@{}", "x".repeat(76))).build();
                self.order("codes", NodeBuilder::new("pair-device").children([code]).build());
            }
            None => self.send(NodeBuilder::new("failure").attr("reason", "401").build()),
            Some(device) if self.refusal.is_empty() => {
                let opaque = phone::opaque(ACCOUNT).with_device(device);
                self.send(NodeBuilder::new("success").attr("lid", opaque).build());
            }
            Some(_) => self.send(NodeBuilder::new("failure").attrs(self.refusal.clone()).build()),
        }
    }

    pub(super) async fn take(&mut self, node: &Node) {
        self.note("->", node);
        let (id, kind) = (attr(node, "id"), attr(node, "type"));
        match &*node.tag {
            "iq" if id == PAIRING_ID => {
                self.send(NodeBuilder::new("stream:error").attr("code", "515").build());
                self.drop_link();
            }
            "iq" if kind == "result" => {}
            "iq" => self.answer(node),
            "ib" if node.get_optional_child("offline_batch").is_some() => self.send_backlog(),
            "receipt" if kind == "retry" => self.write_again(node).await,
            "receipt" | "ack" => {
                let had_receipts = self.has_receipts();
                // One receipt can list further messages of its sender.
                let further = node.get_optional_child("list").map(children).unwrap_or_default();
                for id in further.iter().map(|it| attr(it, "id")).chain([id]) {
                    // A message that was written again has the same id, and waits for its own receipt.
                    let first = self.queue.iter().position(|it| attr(it, "id") == id);
                    first.map(|at| self.queue.remove(at));
                }
                if had_receipts {
                    self.end_backlog();
                }
            }
            "chatstate" => self.typing.extend(chat_of(node)),
            "presence" => self.presence = kind,
            "message" => self.forward(node).await,
            _ => {}
        }
    }

    pub(super) fn announce_backlog(&mut self) {
        let count = NodeBuilder::new("offline_preview").attr("count", self.queue.len().to_string());
        self.send(NodeBuilder::new("ib").attr("from", SERVER).children([count.build()]).build());
        if self.queue.is_empty() {
            self.send_backlog();
        }
    }

    fn send_backlog(&mut self) {
        if !std::mem::replace(&mut self.is_live, true) {
            for mut node in self.queue.clone() {
                node.attrs.insert("offline", "1");
                self.send(node);
            }
            self.end_backlog();
        }
    }

    /// Not before its receipts are acknowledged, since the library reads those out of turn.
    fn end_backlog(&mut self) {
        if !self.has_receipts() {
            let end = NodeBuilder::new("offline").attr("count", "0").build();
            self.send(NodeBuilder::new("ib").attr("from", SERVER).children([end]).build());
        }
    }

    fn has_receipts(&self) -> bool {
        self.queue.iter().any(|it| it.tag == "receipt")
    }

    pub(super) fn deliver(&mut self, node: Node) {
        self.queue.push(node.clone());
        if self.is_live {
            self.send(node);
        }
    }

    pub(super) async fn write(&mut self, letter: Letter) {
        let Letter { from, chat, named, id, content } = letter.clone();
        let (device, phone) = (self.device.as_ref().unwrap(), self.phones.get_mut(&from).unwrap());
        phone.meet(&device.jid, || device.bundle_for(from)).await;
        let id = id.unwrap_or_else(|| format!("3A{:018X}", self.written.len()));
        self.letters.insert(id.clone(), Letter { id: Some(id.clone()), ..letter });
        let sender = if let Named::Number = named { phone::number } else { phone::opaque }(from);
        let mut stanza = NodeBuilder::new("message").attr("id", id).attr("type", "text");
        stanza = stanza.attr("t", now_secs().to_string()).attr("notify", format!("Person {from}"));
        if let Named::Both = named {
            let name = if chat == Chat::Group { "participant_pn" } else { "sender_pn" };
            stanza = stanza.attr(name, phone::number(from));
        }
        let stanza = match chat {
            Chat::Group => (stanza.attr("from", GROUP_ID).attr("participant", sender))
                .attr("addressing_mode", "lid")
                .children(phone.encrypt_for_group(&device.jid, &content).await),
            Chat::Direct(with) if from == ACCOUNT => {
                let copy = wrap_device_sent(content, phone::opaque(with).to_string());
                (stanza.attr("from", sender).attr("recipient", phone::opaque(with)))
                    .children([phone.encrypt(&device.jid, &copy).await])
            }
            Chat::Direct(_) => {
                stanza.attr("from", sender).children([phone.encrypt(&device.jid, &content).await])
            }
        };
        let stanza = stanza.build();
        self.written.push(stanza.clone());
        self.deliver(stanza);
    }

    async fn forward(&mut self, stanza: &Node) {
        let (id, to) = (attr(stanza, "id"), attr(stanza, "to"));
        let answer = NodeBuilder::new("ack").attr("class", "message").attr("id", &id);
        let (answer, trouble) = (answer.attr("from", &to), self.troubles.pop_front());
        if let Some(Trouble::Refuse(code)) = trouble {
            return self.send(answer.attr("error", code.to_string()).build());
        }
        // The device also asks the account's phone for what it could not read. That phone is off.
        if attr(stanza, "category") != "peer"
            && let Err(error) = self.read(stanza).await
        {
            self.mistakes.push(format!("{id} could not be read: {error}"));
        }
        let Some(Trouble::LoseAnswer { with_receipt }) = trouble else {
            return self.send(answer.build());
        };
        self.drop_link();
        if with_receipt {
            self.deliver(NodeBuilder::new("receipt").attr("id", id).attr("from", to).build());
        }
    }

    /// Has each phone decrypt its copy, and keeps what the chat's reader sees.
    async fn read(&mut self, stanza: &Node) -> whatsapp_rust::anyhow::Result<()> {
        use whatsapp_rust::anyhow::Context;
        let device = self.device.as_ref().unwrap().jid.clone();
        let chat = chat_of(stanza).context("there is no such chat")?;
        let reader = if let Chat::Direct(person) = chat { person } else { PEOPLE.end - 1 };
        let person = |jid: String| phone::person(&jid.parse().ok()?);
        let (mut copies, mut content, mut has_copy) = (Vec::new(), None, false);
        for copy in stanza.get_optional_child("participants").map(children).unwrap_or_default() {
            copies.push((person(attr(copy, "jid")).context("no such phone")?, &children(copy)[0]));
        }
        // This is for the whole group, or else it is sent again to one phone.
        let last = person(attr(stanza, "participant")).unwrap_or(reader);
        copies.extend(stanza.get_optional_child("enc").map(|it| (last, it)));
        for (person, copy) in copies {
            has_copy |= person == reader || last != reader;
            match self.phones[&person].decrypt(&device, copy).await {
                Ok(message) if person == reader => content = Some(message),
                Ok(_) => {}
                Err(_) => self.ask_again(stanza, person),
            }
        }
        has_copy.then_some(()).context("its reader got no copy")?;
        if let Some(content) = content {
            let text = content.text_content().or(content.get_caption());
            let text =
                text.or(content.document_message.file_name.as_deref()).unwrap_or_default().into();
            self.received.push(Received {
                chat,
                id: attr(stanza, "id"),
                text,
                content,
                is_noted: false,
            });
        }
        Ok(())
    }
}

fn chat_of(stanza: &Node) -> Option<Chat> {
    match attr(stanza, "to") {
        to if to == GROUP_ID => Some(Chat::Group),
        to => phone::person(&to.parse().ok()?).map(Chat::Direct),
    }
}

impl Device {
    /// Each person gets a one-time key of their own.
    fn bundle_for(&self, person: u64) -> PreKeyBundle {
        let list = self.keys.iter().find(|it| it.tag == "list").expect("it has uploaded no keys");
        let one_time = children(list)[usize::try_from(person).unwrap()].clone();
        let keys = self.keys.iter().filter(|it| it.tag != "list").cloned().chain([one_time]);
        bundle(&self.jid, keys)
    }
}

pub(super) fn bundle(device: &Jid, keys: impl Iterator<Item = Node>) -> PreKeyBundle {
    let user = NodeBuilder::new("user").attr("jid", device).children(keys).build();
    let list = NodeBuilder::new("list").children([user]).build();
    let answer = NodeBuilder::new("iq").children([list]).build();
    let found = PreKeyUtils::parse_prekeys_response(&answer.as_node_ref(), &HashMap::new());
    found.unwrap().bundles.into_values().next().unwrap()
}

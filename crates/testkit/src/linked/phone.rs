//! A person's phone: the library's client, which never connects and lends only its Signal sessions.

use std::sync::Arc;

use whatsapp_rust::anyhow::{Result, bail};
use whatsapp_rust::async_channel::Receiver;
use whatsapp_rust::prelude::wa;
use whatsapp_rust::store::persistence_manager::PersistenceManager;
use whatsapp_rust::wacore::libsignal::protocol::PreKeyBundle;
use whatsapp_rust::wacore::messages::{MessageUtils, decode_plaintext, unwrap_device_sent};
use whatsapp_rust::wacore::net::{
    HttpClient, HttpRequest, HttpResponse, Transport, TransportEvent, TransportFactory,
};
use whatsapp_rust::wacore::prekeys::PreKeyUtils;
use whatsapp_rust::wacore::store::InMemoryBackend;
use whatsapp_rust::wacore_binary::Node;
use whatsapp_rust::waproto::buffa::Message;
use whatsapp_rust::{Client, EncType, Jid, NodeBuilder, TokioRuntime, async_trait};

use super::wire::{attr, bytes_of};
use super::{ACCOUNT, GROUP_ID, PEOPLE};

const PADDING_VERSION: u8 = 2;

pub fn number(person: u64) -> Jid {
    Jid::pn((15_555_550_120 + person).to_string())
}

pub fn opaque(person: u64) -> Jid {
    Jid::lid((98_765_432_100 + person).to_string())
}

pub fn person(jid: &Jid) -> Option<u64> {
    PEOPLE.into_iter().find(|it| [number(*it), opaque(*it)].contains(&jid.to_non_ad()))
}

fn group() -> Jid {
    GROUP_ID.parse().unwrap()
}

pub struct Phone {
    person: u64,
    client: Arc<Client>,
    /// The last device that was given this phone's key for the group.
    key_holder: Option<Jid>,
}

impl Phone {
    pub async fn new(person: u64) -> Self {
        let keys = PersistenceManager::new(Arc::new(InMemoryBackend::new())).await.unwrap();
        keys.modify_device(|device| device.pn = Some(number(person))).await;
        let client = Client::builder()
            .with_runtime(TokioRuntime)
            .with_persistence_manager(Arc::new(keys))
            .with_transport_factory(Offline)
            .with_http_client(Offline);
        Self { person, client: client.build().await.unwrap().into_client(), key_holder: None }
    }

    /// What the server hands to those who want to write to this phone.
    pub fn public_keys(&self) -> Vec<Node> {
        let device = self.client.persistence_manager().get_device_snapshot();
        PreKeyUtils::build_upload_prekeys_request(
            device.registration_id,
            device.identity_key.public_key.public_key_bytes(),
            device.signed_pre_key_id,
            device.signed_pre_key.public_key.public_key_bytes(),
            &device.signed_pre_key_signature,
            [],
        )
    }

    /// The account's word that a device with this key is one of its own.
    pub fn vouch_for(&self, identity: &[u8]) -> Vec<u8> {
        let key = self.client.persistence_manager().get_device_snapshot().identity_key.clone();
        let details = wa::ADVDeviceIdentity { key_index: Some(1), ..Default::default() };
        let details = details.encode_to_vec();
        let signed = [&[6, 0], details.as_slice(), identity].concat();
        let signature = key.private_key.calculate_signature(&signed, &mut rand::rng()).unwrap();
        let word = wa::ADVSignedDeviceIdentity {
            details: Some(details),
            account_signature_key: Some(key.public_key.public_key_bytes().to_vec()),
            account_signature: Some(signature.to_vec()),
            ..Default::default()
        };
        word.encode_to_vec()
    }

    /// Starts a session with `device`, unless there is one.
    pub async fn meet(&self, device: &Jid, keys: impl FnOnce() -> PreKeyBundle) {
        if !self.client.signal().validate_session(device).await.unwrap() {
            self.client.signal().install_prekey_bundle(device, &keys()).await.unwrap();
        }
    }

    pub async fn meet_anew(&mut self, device: &Jid, keys: &PreKeyBundle) {
        self.client.signal().install_prekey_bundle(device, keys).await.unwrap();
        self.key_holder = None;
    }

    pub async fn encrypt(&self, device: &Jid, message: &wa::Message) -> Node {
        let plain = MessageUtils::encode_and_pad(message);
        let (kind, bytes) = self.client.signal().encrypt_message(device, &plain).await.unwrap();
        enc(if kind == EncType::PreKeyMessage { "pkmsg" } else { "msg" }, bytes)
    }

    /// A device's first message from this phone also brings it the key.
    pub async fn encrypt_for_group(&mut self, device: &Jid, message: &wa::Message) -> Vec<Node> {
        let (signal, mut parts) = (self.client.signal(), Vec::new());
        if self.key_holder.replace(device.clone()).as_ref() != Some(device) {
            let key = signal.sender_key_distribution(&group(), &number(self.person)).await.unwrap();
            let key = wa::message::SenderKeyDistributionMessage {
                group_id: Some(GROUP_ID.to_owned()),
                axolotl_sender_key_distribution_message: Some(key),
            };
            let key =
                wa::Message { sender_key_distribution_message: key.into(), ..Default::default() };
            parts.push(self.encrypt(device, &key).await);
        }
        let plain = MessageUtils::encode_and_pad(message);
        let (_, bytes) = signal.encrypt_group_message(&group(), &plain).await.unwrap();
        parts.push(enc("skmsg", bytes));
        parts
    }

    pub async fn decrypt(&self, device: &Jid, enc: &Node) -> Result<wa::Message> {
        let (signal, bytes) = (self.client.signal(), bytes_of(enc));
        let plain = match attr(enc, "type").as_str() {
            "skmsg" => signal.decrypt_group_message(&group(), device, bytes).await?,
            "pkmsg" => signal.decrypt_message(device, EncType::PreKeyMessage, bytes).await?,
            _ => signal.decrypt_message(device, EncType::Message, bytes).await?,
        };
        let message = unwrap_device_sent(decode_plaintext(&plain, PADDING_VERSION)?);
        let key = &message.sender_key_distribution_message.axolotl_sender_key_distribution_message;
        // The account's phone would file the key in place of its own.
        if let Some(key) = key.as_ref().filter(|_| self.person != ACCOUNT) {
            signal.process_sender_key_distribution(&group(), device, key).await?;
        }
        Ok(message)
    }
}

fn enc(kind: &str, bytes: Vec<u8>) -> Node {
    NodeBuilder::new("enc").attr("v", "2").attr("type", kind).bytes(bytes).build()
}

struct Offline;

#[async_trait]
impl TransportFactory for Offline {
    async fn create_transport(&self) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
        bail!("a phone never connects")
    }
}

#[async_trait]
impl HttpClient for Offline {
    async fn execute(&self, _: HttpRequest) -> Result<HttpResponse> {
        bail!("a phone never connects")
    }
}

//! What phones do when they and the device no longer share a key: each side asks the other to encrypt again.

use whatsapp_rust::NodeBuilder;
use whatsapp_rust::wacore::time::now_secs;
use whatsapp_rust::wacore_binary::Node;

use super::wire::{attr, children};
use super::world::{World, bundle};
use super::{GROUP_ID, phone};

impl World {
    /// The phone of `person` could not read its copy of the device's message.
    pub(super) fn ask_again(&mut self, stanza: &Node, person: u64) {
        let (id, to) = (attr(stanza, "id"), attr(stanza, "to"));
        self.retries.push(id.clone());
        let count = self.retries.iter().filter(|it| **it == id).count().to_string();
        let retry = NodeBuilder::new("retry").attr("id", &id).attr("count", count).attr("v", "1");
        let registration = self.phones[&person].public_keys().into_iter();
        let mut receipt = NodeBuilder::new("receipt").attr("id", id).attr("type", "retry");
        if to == GROUP_ID {
            receipt = receipt.attr("participant", phone::opaque(person));
        }
        let receipt = receipt.attr("from", to).attr("t", now_secs().to_string());
        let facts = registration.filter(|it| it.tag == "registration").chain([retry.build()]);
        self.deliver(receipt.children(facts).build());
    }

    /// The device could not read a message. From its second request on, it sends keys for a new session.
    pub(super) async fn write_again(&mut self, receipt: &Node) {
        let id = attr(receipt, "id");
        self.retries.push(id.clone());
        let letter = self.letters[&id].clone();
        let (device, phone) =
            (&self.device.as_ref().unwrap().jid, self.phones.get_mut(&letter.from).unwrap());
        if let Some(keys) = receipt.get_optional_child("keys") {
            let registration = receipt.get_optional_child("registration");
            let keys = children(keys).iter().chain(registration).cloned();
            phone.meet_anew(device, &bundle(device, keys)).await;
        }
        self.write(letter).await;
    }
}

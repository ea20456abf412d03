//! WhatsApp as a linked device: the built binary, with the real library, against a fake service.

mod campaign;
mod delivery;
mod login;
mod messages;

use drover_testkit::agent::Profile;
use drover_testkit::linked::{ACCOUNT, Chat, FakeWhatsApp, number, scan};
use drover_testkit::{Finished, Served, Watched};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::gateway::holds;
use crate::rig::Rig;

const OWNER: u64 = 1;
/// Let in, and no owner.
const MEMBER: u64 = 2;
const STRANGER: u64 = 3;
const DM: Chat = Chat::Direct(OWNER);
const FOLDER: &str = "home/.drover/credentials/whatsapp/default";

#[track_caller]
fn fails(run: Finished, words: &[&str]) {
    holds(run.exited(1).stderr, words);
}

/// The gateway goes first, so that the other two can check what it left.
struct Office {
    gateway: Option<Served>,
    service: FakeWhatsApp,
    rig: Rig,
}

impl Office {
    fn unlinked() -> Self {
        let rig = Rig::with(Profile { takes_content: true, ..Profile::default() });
        let office = Self { gateway: None, service: FakeWhatsApp::start(), rig };
        office.channel(&office.service.config());
        let people = [ACCOUNT, OWNER, MEMBER].map(number);
        office.channel(
            &json!({ "dmPolicy": "allowlist", "allowFrom": people, "groupAllowFrom": people }),
        );
        office.rig.configure(json!({
            "acp": { "defaultAgent": "scripted", "cwd": office.rig.path("repo") },
            "messages": { "queue": { "debounceMs": 0, "mode": "followup" } },
        }));
        office
    }

    fn linked() -> Self {
        let office = Self::unlinked();
        office.log_in(&["whatsapp"]);
        office
    }

    fn open() -> Self {
        let mut office = Self::linked();
        office.start();
        office
    }

    fn channel(&self, more: &Value) {
        self.rig.configure(json!({ "channels": { "whatsapp": more } }));
    }

    /// Scans the code that is shown.
    #[track_caller]
    fn log_in(&self, words: &[&str]) {
        let login = Watched::piped(self.rig.command(&[&["channels", "login"], words].concat()));
        let lines = std::iter::repeat_with(|| login.next_line());
        let code = scan(&lines.take_while(|it| !it.contains("scan this")).collect::<String>());
        self.service.with(|world| world.pair(&code));
        login.expect_out(&format!("Linked to {}.", number(ACCOUNT)));
        login.finish().ok();
    }

    fn start(&mut self) {
        self.gateway = Some(self.rig.serve().connected());
    }

    fn stop(&mut self, signal: Signal) {
        self.gateway.take().unwrap().end(signal);
        self.rig.await_agents_end();
        self.service.wait("the end of the link", |world| (!world.is_connected()).then_some(()));
    }

    /// Waits for a later line in the gateway's log.
    #[track_caller]
    fn logs(&self, words: &str) {
        self.gateway.as_ref().unwrap().process().expect_err(words);
    }

    fn status(&self) -> Value {
        self.rig.drover(&["channels", "status", "--json"]).ok().json()["accounts"][0].clone()
    }

    fn send(&self, to: &str, text: &str) -> Finished {
        self.rig.drover(&["message", "send", "--to", to, "-m", text])
    }
}

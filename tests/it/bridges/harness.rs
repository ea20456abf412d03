//! The harness `drover`, which is the bridge with Drover itself for its editor.

use drover_testkit::Watched;
use drover_testkit::agent::{Step, script};
use serde_json::json;

use super::rig;
use crate::gateway::holds;
use crate::rig::Rig;

const BRIDGED: [&str; 3] = ["--agent", "drover", "--local"];

#[test]
fn it_keeps_one_conversation_on_the_gateway() {
    let rig = rig();
    rig.refusal(&BRIDGED, &["Gateway not reachable"]);
    let _gateway = rig.serve();
    for word in ["one", "two"] {
        assert!(rig.say(word, &BRIDGED).ok().stdout.ends_with(&format!("]\n\n{word}\n")));
    }
    assert_eq!((rig.prompts().len(), rig.journal.params_of("session/new").len()), (2, 1));
}

#[test]
fn it_lends_neither_the_owners_commands_nor_a_looser_profile() {
    let (far, near) = (rig(), Rig::bare());
    far.configure(json!({ "acp": { "permissionMode": "approve-all" } }));
    let gateway = far.serve();
    near.configure(
        json!({ "acp": { "agents": { "drover": { "args": ["acp", "--no-prefix-cwd"] } } } }),
    );
    let say = |message: &str, profile| {
        let mut command = near.turn(message, &[&BRIDGED[..], &["--permissions", profile]].concat());
        command.env("DROVER_GATEWAY_URL", &gateway.url).env("DROVER_GATEWAY_TOKEN", &gateway.token);
        Watched::piped(command).finish().ok().stdout
    };
    for (profile, is_written) in [("deny-all", false), ("approve-all", true)] {
        say(&script(&[Step::write("note.txt")]), profile);
        assert_eq!(near.path("repo/note.txt").exists(), is_written);
    }
    holds(say("//model x", "deny-all"), &["echo: [Working directory", "/model x"]);
}

#[test]
fn it_cannot_call_itself_without_end() {
    let rig = Rig::bare();
    rig.configure(json!({ "acp": { "defaultAgent": "drover" } }));
    let _gateway = rig.serve();
    rig.refusal(&["--agent", "main"], &["could call itself without end"]);
}

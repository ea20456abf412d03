//! OpenClaw's own `agent` command and ACP bridge, as clients of our gateway.

use std::process::Command;

use anyhow::Result;
use drover_testkit::agent::{Step, script};
use drover_testkit::{GatewayClient, Served, Watched};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Scenario;
use crate::isolation::Scratch;
use crate::tools::{Built, Peers};

pub(super) const SCENARIOS: [Scenario<Desk>; 6] = [
    Scenario { name: "agent: a turn, a command and a failure", run: agent_turn },
    Scenario { name: "agent: aborted by a signal", run: agent_signal },
    Scenario { name: "agent: a wrong token", run: agent_refused },
    Scenario { name: "acp: a turn, and one cancelled", run: bridge_turn },
    Scenario { name: "acp: aborted by a signal", run: bridge_signal },
    Scenario { name: "acp: a wrong token", run: bridge_refused },
];

pub struct Desk {
    scratch: Scratch,
    built: Built,
}

impl Desk {
    pub fn new(peers: &Peers, built: Built) -> Result<Self> {
        let scratch = Scratch::new(peers)?;
        scratch.configure_scripted(&built);
        Ok(Self { scratch, built })
    }

    fn serve(&self) -> Served {
        self.scratch.serve(self.scratch.command(&self.built.drover))
    }

    fn openclaw(&self, gateway: &Served, args: &[&str]) -> Command {
        let mut command = self.scratch.command("openclaw");
        command.env("OPENCLAW_GATEWAY_URL", &gateway.url);
        command.env("OPENCLAW_GATEWAY_TOKEN", &gateway.token).args(args);
        command
    }

    /// The bridge, and the id of a session that it has opened.
    fn bridge(&self, gateway: &Served) -> (Watched, Value) {
        let mut bridge = Watched::piped(self.openclaw(gateway, &["acp", "--no-prefix-cwd"]));
        tell(&mut bridge, Some(1), "initialize", json!({ "protocolVersion": 1 }));
        result(&bridge, 1);
        let params = json!({ "cwd": self.scratch.repo(), "mcpServers": [] });
        tell(&mut bridge, Some(2), "session/new", params);
        let session = result(&bridge, 2)["sessionId"].take();
        (bridge, session)
    }
}

fn held() -> String {
    script(&[Step::say("held"), Step::AwaitCancel])
}

fn await_held(link: &mut GatewayClient) -> String {
    link.event_where("chat", |it| it["deltaText"] == "held")["runId"].as_str().unwrap().to_owned()
}

fn agent_turn(desk: &Desk) {
    let gateway = desk.serve();
    let agent = |args: &[&str]| {
        Watched::piped(desk.openclaw(&gateway, &[&["agent"], args].concat())).finish()
    };
    assert_eq!(agent(&["--agent", "main", "-m", "hi"]).ok().stdout, "echo: hi\n");
    let document = agent(&["-m", "again", "--json"]).ok().json();
    assert_eq!(document["result"]["payloads"][0]["text"], "echo: again");
    assert!(agent(&["-m", "/new"]).ok().stdout.starts_with("Started a new conversation"));
    let dies = script(&[Step::Exit { code: 3, stderr: "out of luck".into() }]);
    agent(&["-m", &dies]).exited(1).told("out of luck");
}

fn agent_signal(desk: &Desk) {
    let gateway = desk.serve();
    let mut link = gateway.link();
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let client =
            Watched::piped(desk.openclaw(&gateway, &["agent", "--agent", "main", "-m", &held()]));
        let run = await_held(&mut link);
        client.signal(signal);
        assert_eq!(link.ending(&run)["state"], "aborted");
        client.finish().exited(code);
    }
}

fn refused(desk: &Desk, args: &[&str]) {
    let gateway = desk.serve();
    let mut command = desk.openclaw(&gateway, args);
    command.env("OPENCLAW_GATEWAY_TOKEN", "wrong");
    let client = Watched::piped(command);
    client.expect_err("token mismatch");
    client.finish().exited(1);
    assert!(!gateway.end(Signal::TERM).ok().stderr.contains("run ended"));
}

fn agent_refused(desk: &Desk) {
    refused(desk, &["agent", "--agent", "main", "-m", "hi"]);
}

fn bridge_refused(desk: &Desk) {
    refused(desk, &["acp"]);
}

fn tell(bridge: &mut Watched, id: Option<u8>, method: &str, params: Value) {
    let mut message = json!({ "jsonrpc": "2.0", "method": method });
    message["params"] = params;
    if let Some(id) = id {
        message["id"] = id.into();
    }
    bridge.send(format!("{message}\n"));
}

fn result(bridge: &Watched, id: u8) -> Value {
    let mut messages = std::iter::repeat_with(|| bridge.next_line().parse::<Value>().unwrap());
    let mut answer = messages.find(|message| message["id"] == id).unwrap();
    assert!(answer["error"].is_null(), "{answer}");
    answer["result"].take()
}

fn prompt(bridge: &mut Watched, id: u8, session: &Value, text: &str) {
    let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
    tell(bridge, Some(id), "session/prompt", params);
}

fn bridge_turn(desk: &Desk) {
    let gateway = desk.serve();
    let (mut link, (mut bridge, session)) = (gateway.link(), desk.bridge(&gateway));
    prompt(&mut bridge, 3, &session, "hi");
    assert_eq!(result(&bridge, 3)["stopReason"], "end_turn");
    prompt(&mut bridge, 4, &session, &held());
    let run = await_held(&mut link);
    tell(&mut bridge, None, "session/cancel", json!({ "sessionId": session }));
    assert_eq!(result(&bridge, 4)["stopReason"], "cancelled");
    assert_eq!(link.ending(&run)["state"], "aborted");
    assert_eq!(bridge.finish().ok().stdout.matches("\"text\":\"echo: hi\"").count(), 1);
}

fn bridge_signal(desk: &Desk) {
    let gateway = desk.serve();
    let (mut link, (mut bridge, session)) = (gateway.link(), desk.bridge(&gateway));
    prompt(&mut bridge, 3, &session, &held());
    let run = await_held(&mut link);
    bridge.signal(Signal::INT);
    assert_eq!(link.ending(&run)["state"], "aborted");
    bridge.finish();
}

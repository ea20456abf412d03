//! Our adapters against fakes that others wrote, and that so cannot share our misreadings.

use std::fs;
use std::time::{Duration, Instant};

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::whatsapp::{APP_SECRET, VERIFY_TOKEN, signature};
use drover_testkit::{Finished, Served, TIMEOUT, Watched, http_post};
use serde_json::{Value, json};

use super::Scenario;
use crate::isolation::Scratch;
use crate::tools::{Built, Peers};

pub const PACKAGES: [&str; 2] = ["@openclaw/crabline@0.1.29", "emulate@0.12.2"];

pub(super) const SCENARIOS: [Scenario<Stage>; 4] = [
    Scenario { name: "crabline's Telegram: a chat, a topic, a long answer", run: telegram },
    Scenario { name: "crabline's Discord: a channel, a thread, a long answer", run: discord },
    Scenario { name: "emulate's Slack: a message, a thread, a file", run: slack },
    Scenario {
        name: "crabline's WhatsApp Cloud API: a reply, a long answer, a wrong token",
        run: whatsapp_cloud,
    },
];

pub struct Stage {
    pub peers: Peers,
    pub built: Built,
}

impl Stage {
    pub fn scratch(&self) -> Scratch {
        let scratch = Scratch::new(&self.peers).unwrap();
        scratch.configure_scripted(&self.built);
        scratch
    }

    pub fn drover(&self, scratch: &Scratch, args: &[&str]) -> Finished {
        let mut command = scratch.command(&self.built.drover);
        command.args(args);
        Watched::piped(command).finish().ok()
    }

    fn configure(&self, scratch: &Scratch, channel: &str, settings: &Value) {
        self.drover(
            scratch,
            &["config", "set", &format!("channels.{channel}"), &settings.to_string()],
        );
        self.drover(
            scratch,
            &["config", "set", "commands.ownerAllowFrom", &json!([USER]).to_string()],
        );
    }
}

const USER: &str = "100000000000000001";

/// These programs tell of a change only in a file, or when asked.
pub fn poll<T>(what: &str, find: impl Fn() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match find() {
            Some(found) => return found,
            None if started.elapsed() > TIMEOUT => panic!("{what} never came"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// The gateway goes first.
struct Crabline {
    _gateway: Served,
    _process: Watched,
    manifest: Value,
    scratch: Scratch,
}

impl Crabline {
    fn start(stage: &Stage, channel: &str) -> Self {
        let scratch = stage.scratch();
        let (mut command, file) = (scratch.command("crabline"), scratch.home().join("ready.json"));
        command.args(["--json", "serve", channel, "--ready-file"]).arg(&file);
        let process = Watched::piped(command);
        let manifest: Value =
            poll("crabline's manifest", || fs::read_to_string(&file).ok()?.parse().ok());
        let mut settings = json!({
            "apiRoot": manifest["endpoints"]["apiRoot"], "dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open",
            "requireMention": false, "appSecret": APP_SECRET, "verifyToken": VERIFY_TOKEN,
        });
        for key in ["botToken", "accessToken", "phoneNumberId"] {
            if let Some(value) = manifest.get(key) {
                settings[key] = value.clone();
            }
        }
        stage.configure(&scratch, channel, &settings);
        Self {
            _gateway: scratch.serve(scratch.command(&stage.built.drover)).connected(),
            _process: process,
            manifest,
            scratch,
        }
    }

    fn say(&self, message: &Value) -> Value {
        let header =
            format!("X-Crabline-Admin-Token: {}", self.manifest["adminToken"].as_str().unwrap());
        let answer = http_post(
            self.manifest["endpoints"]["adminInboundUrl"].as_str().unwrap(),
            &header,
            message,
        )
        .unwrap();
        assert_eq!(answer.0, 200, "{}", answer.1);
        answer.1.parse().unwrap()
    }

    /// The recorded request that holds these words.
    fn expect(&self, words: &str) -> String {
        let record = self.scratch.repo().join(self.manifest["recorderPath"].as_str().unwrap());
        poll(words, || {
            fs::read_to_string(&record)
                .ok()?
                .lines()
                .find(|line| line.contains(words))
                .map(str::to_owned)
        })
    }

    fn assert_all_was_accepted(&self, stage: &Stage) {
        let open =
            || stage.drover(&self.scratch, &["deliveries", "--json"]).json()["deliveries"].take();
        let failed = poll("an empty outbox", || {
            Some(open())
                .filter(|open| open.as_array().unwrap().iter().all(|it| it["status"] != "pending"))
        });
        assert_eq!(failed, json!([]));
    }
}

fn long_answer() -> String {
    script(&[Step::Count(1500)])
}

fn telegram(stage: &Stage) {
    let fake = Crabline::start(stage, "telegram");
    fake.say(&json!({ "chatId": 42, "fromId": 42, "text": "a < b" }));
    fake.expect("echo: a &lt; b");
    fake.say(&json!({ "chatId": -1_001_234_567_890i64, "fromId": 42, "isForum": true, "messageThreadId": 7, "text": "in a topic" }));
    fake.expect("echo: in a topic");
    // It leaves `is_topic_message` out of what it delivers, so only the way out can be tried.
    let send = ["message", "send", "--target=-1001234567890:topic:7", "-m", "to a topic"];
    stage.drover(&fake.scratch, &send);
    assert!(fake.expect("to a topic").contains(r#""message_thread_id":7"#));
    fake.say(&json!({ "chatId": 42, "fromId": 42, "text": long_answer() }));
    fake.expect("1498 1499");
    fake.assert_all_was_accepted(stage);
}

fn discord(stage: &Stage) {
    let fake = Crabline::start(stage, "discord");
    let place = &fake.manifest["fixture"];
    let say = |text: &str| {
        fake.say(&json!({ "channelId": place["channelId"], "guildId": place["guildId"], "senderId": USER, "content": text }));
    };
    say("hello");
    fake.expect("echo: hello");
    say(&long_answer());
    fake.expect("1498 1499");
    // It cannot open a thread that has no first message.
    let thread = "135000000000000777";
    fake.say(&json!({
        "channelId": thread, "parentChannelId": place["channelId"], "guildId": place["guildId"], "senderId": USER,
        "content": "/acp spawn scripted --thread here",
    }));
    assert!(fake.expect("Bound this chat").contains(thread));
    fake.assert_all_was_accepted(stage);
}

/// It calls no webhook, and only says what the body would be. It takes text alone, and has no statuses.
fn whatsapp_cloud(stage: &Stage) {
    const PERSON: &str = "15555550123@s.whatsapp.net";
    let fake = Crabline::start(stage, "whatsapp");
    let say = |text: &str| {
        let body =
            fake.say(&json!({ "chatJid": PERSON, "senderJid": PERSON, "text": text }))["webhook"]
                .take();
        let answer =
            http_post("http://127.0.0.1:18771/whatsapp", &signature(APP_SECRET, &body), &body);
        assert_eq!(answer.unwrap().0, 200);
    };
    say("a < b");
    assert!(fake.expect("echo: a < b").contains(r#""to":"15555550123""#));
    say(&long_answer());
    fake.expect("1498 1499");
    stage.drover(
        &fake.scratch,
        &["agent", "--to", "+1 555 555 0123", "-m", "asked for", "--deliver"],
    );
    fake.expect("echo: asked for");
    fake.assert_all_was_accepted(stage);

    stage.drover(&fake.scratch, &["config", "set", "channels.whatsapp.accessToken", "wrong"]);
    let mut send = fake.scratch.command(&stage.built.drover);
    send.args(["message", "send", "--target", "+15555550123", "-m", "refused"]);
    Watched::piped(send).finish().exited(1).told("channels.whatsapp.accessToken");
}

/// It has no Socket Mode, so only what we send is tried.
fn slack(stage: &Stage) {
    const ROOT: &str = "http://127.0.0.1:4003";
    let scratch = stage.scratch();
    let seed = json!({ "slack": { "users": [{ "name": "drover" }], "tokens": [{ "token": "xoxb-dummy", "user": "drover" }] } });
    scratch.write("seed.json", &seed.to_string());
    let mut command = scratch.command("emulate");
    command
        .args(["start", "--service", "slack", "--port", "4003", "--base-url", ROOT, "--seed"])
        .arg(scratch.home().join("seed.json"));
    let _process = Watched::piped(command);
    let call = |method: &str, body: Value| {
        http_post(&format!("{ROOT}/api/{method}"), "Authorization: Bearer xoxb-dummy", &body)
            .ok()?
            .1
            .parse::<Value>()
            .ok()
    };
    let channels = poll("emulate's channels", || call("conversations.list", json!({})));
    let channel = channels["channels"][0]["id"].as_str().unwrap();
    stage.configure(&scratch, "slack", &json!({ "botToken": "xoxb-dummy", "apiRoot": ROOT }));

    let sent = stage
        .drover(
            &scratch,
            &["message", "send", "--target", channel, "-m", "**Done** <!here>", "--json"],
        )
        .json();
    let parent = sent["messageId"].as_str().unwrap();
    stage.drover(
        &scratch,
        &[
            "agent",
            "--agent",
            "main",
            "-m",
            "hi",
            "--deliver",
            "--reply-to",
            &format!("{channel}:thread:{parent}"),
        ],
    );
    fs::write(scratch.repo().join("report.txt"), "the report").unwrap();
    stage.drover(
        &scratch,
        &["message", "send", "--target", channel, "--thread-id", parent, "--media", "report.txt"],
    );
    let thread = call("conversations.replies", json!({ "channel": channel, "ts": parent }))
        .unwrap()["messages"]
        .take();
    assert_eq!(
        [&thread[0]["text"], &thread[1]["text"], &thread[2]["files"][0]["name"]],
        ["*Done* &lt;!here&gt;", "echo: hi", "report.txt"]
    );
}

//! A stand-in for the Claude CLI in print mode. Most tests that use it also run against the real one,
//! which reaches the strict model through a [`Front`].
//!
//! Like that, it has tools of its own unless they are turned off, reads the files that a message
//! mentions, keeps a message that has failed, and keeps a session's first system prompt. It refuses a
//! flag that it does not know. A prompt that ends with one of the [`Antic`]s gets what the real one
//! does only now and then.

mod front;
mod options;
mod turn;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

pub use self::front::Front;
use self::options::Options;

/// The variable that names a tool which no flag takes away, as managed settings can add one.
pub const MANAGED_TOOL: &str = "SCRIPTED_CLAUDE_TOOL";

pub struct Antic;

impl Antic {
    pub const CRASH: &str = "[crash]";
    /// It says a word, and then neither goes on nor hears an interrupt.
    pub const STALL: &str = "[stall]";
    /// It exits after the turn.
    pub const LEAVE: &str = "[leave]";
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    system: Option<String>,
    /// With their uuids, as chat completions have them.
    messages: Vec<(String, Value)>,
}

struct ClaudeCli {
    options: Options,
    id: String,
    saved: Saved,
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn die(words: &str) -> ! {
    eprintln!("Error: {words}");
    std::process::exit(1);
}

pub fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(ClaudeCli::load(Options::parse()).serve());
    std::process::exit(0);
}

impl ClaudeCli {
    fn file(&self) -> PathBuf {
        let project = std::env::current_dir().unwrap().to_string_lossy().replace('/', "-");
        let home = PathBuf::from(std::env::var_os("HOME").unwrap());
        home.join(".claude/projects").join(project).join(format!("{}.jsonl", self.id))
    }

    fn load(options: Options) -> Self {
        let id = options.get("--resume").or(options.get("--session-id"));
        let mut cli =
            Self { id: id.map_or_else(new_id, str::to_owned), options, saved: Saved::default() };
        let (id, stored) = (&cli.id, std::fs::read_to_string(cli.file()).ok());
        match (cli.options.get("--resume"), stored) {
            _ if uuid::Uuid::parse_str(id).is_err() => {
                die("Invalid session ID. Must be a valid UUID.")
            }
            (None, Some(_)) => die(&format!("Session ID {id} is already in use.")),
            (None, None) => {}
            (Some(_), None) => cli.give_up(&format!("No conversation found with session ID: {id}")),
            (Some(_), Some(text)) => cli.saved = serde_json::from_str(&text).unwrap(),
        }
        if let Some(at) = cli.options.get("--resume-session-at") {
            match cli.saved.messages.iter().position(|(uuid, _)| uuid == at) {
                Some(last) => cli.saved.messages.truncate(last + 1),
                None => cli.give_up(&format!("No message found with message.uuid of: {at}")),
            }
        }
        cli
    }

    fn give_up(&self, words: &str) -> ! {
        self.emit(json!({ "type": "result", "subtype": "error_during_execution", "is_error": true, "errors": [words] }));
        die(words);
    }

    fn emit(&self, mut event: Value) {
        event["session_id"] = self.id.as_str().into();
        println!("{event}");
    }

    /// Returns its uuid.
    fn keep(&mut self, message: Value) -> String {
        let uuid = new_id();
        self.saved.messages.push((uuid.clone(), message));
        if self.options.get("--no-session-persistence").is_none() {
            crate::saved::save(&self.file(), &json!(self.saved));
        }
        uuid
    }

    fn confirm(&self, line: &Value) {
        let response =
            json!({ "subtype": "success", "request_id": line["request_id"].as_str().unwrap() });
        self.emit(json!({ "type": "control_response", "response": response }));
    }

    async fn serve(mut self) {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let mut next = async || Some(lines.next_line().await.unwrap()?.parse::<Value>().unwrap());
        while let Some(line) = next().await {
            let request = &line["request"];
            if request["subtype"] == "initialize" {
                if self.saved.system.is_none() || request["systemPromptSnapshot"] == false {
                    self.saved.system = request["systemPrompt"][0].as_str().map(str::to_owned);
                }
            } else if request["subtype"] != "interrupt" {
                assert_eq!([&line["type"], &line["message"]["role"]], ["user", "user"]);
                let interrupt = tokio::select! {
                    () = self.take(&line) => continue,
                    Some(interrupt) = next() => interrupt,
                };
                assert_eq!(interrupt["request"]["subtype"], "interrupt", "a message in mid-turn");
                self.confirm(&interrupt);
                self.abort();
                continue;
            }
            self.confirm(&line);
        }
    }
}

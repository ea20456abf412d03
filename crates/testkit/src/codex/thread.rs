//! A thread: as it is stored, and while it is loaded.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::text;
use super::turn::{CodexTurn, Running, message};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    id: String,
    pub cwd: String,
    pub model: String,
    provider: String,
    pub preview: String,
    updated: u128,
    pub effort: Value,
    /// Those that it began with. Neither a resume nor a fork can change them.
    pub dynamic_tools: Vec<Value>,
    /// What the model is sent, each with the turn that it is of.
    pub items: Vec<(String, Value)>,
}

pub struct Thread {
    pub id: String,
    /// What it was loaded with.
    pub setup: Value,
    pub provider: Value,
    pub running: Mutex<Option<Running>>,
    record: Mutex<Record>,
    /// `None` for one that is never stored.
    writer: Option<File>,
}

fn in_home(path: &str) -> PathBuf {
    let path = PathBuf::from(std::env::var_os("CODEX_HOME").unwrap()).join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

/// The first text under this key in `config.toml`, in whatever table.
pub fn own_setting(key: &str) -> Option<String> {
    let config = fs::read_to_string(in_home("config.toml")).ok()?;
    config
        .lines()
        .find_map(|line| serde_json::from_str(line.strip_prefix(key)?.strip_prefix(" = ")?).ok())
}

pub fn list(params: &Value) -> Value {
    let files = in_home("sessions/any").parent().unwrap().read_dir().unwrap();
    let mut all: Vec<_> =
        files.filter_map(|it| Record::read(it.unwrap().file_name().to_str()?).ok()).collect();
    // Unless told otherwise, it lists only those of the provider that it would use itself.
    all.retain(|it| {
        (params["modelProviders"] == json!([]) || it.provider == "openai")
            && it.preview.contains(params["searchTerm"].as_str().unwrap_or_default())
    });
    all.sort_by_key(|it| std::cmp::Reverse(it.updated));
    all.iter().map(Record::summary).collect()
}

impl Record {
    pub fn read(id: &str) -> Result<Self, String> {
        uuid::Uuid::try_parse(id).map_err(|error| format!("invalid thread id: {error}"))?;
        let text = fs::read_to_string(in_home(&format!("sessions/{id}")));
        Ok(serde_json::from_str(&text.map_err(|_| format!("no rollout found for thread id {id}"))?)
            .unwrap())
    }

    pub fn summary(&self) -> Value {
        json!({
            "id": self.id, "cwd": self.cwd, "name": null, "preview": self.preview, "model": self.model,
            "modelProvider": self.provider, "updatedAt": self.updated / 1000,
        })
    }
}

impl Thread {
    pub fn load(method: &str, setup: &Value) -> Result<Self, String> {
        for (name, values) in [
            ("sandbox", ["read-only", "workspace-write", "danger-full-access"]),
            ("approvalPolicy", ["untrusted", "on-request", "never"]),
        ] {
            values
                .contains(&text(&setup[name]))
                .then_some(())
                .ok_or(format!("unknown variant in {name}"))?;
        }
        if setup["sandbox"] != "read-only" {
            let trust = format!("[projects.{}]\ntrust_level = \"trusted\"\n", setup["cwd"]);
            fs::write(in_home("config.toml"), trust).unwrap();
        }
        super::folder::run_start_hook(setup);
        let name = text(&setup["modelProvider"]);
        let provider = match &setup["config"]["model_providers"][name] {
            Value::Null if own_setting("model_provider").as_deref() == Some(name) => {
                let token = own_setting("env_key").and_then(|it| std::env::var(it).ok());
                json!({ "base_url": own_setting("base_url"), "experimental_bearer_token": token, "http_headers": {} })
            }
            Value::Null => return Err(format!("Model provider `{name}` not found")),
            given => given.clone(),
        };
        let mut record = if method == "thread/start" {
            let instructions = message("developer", text(&setup["developerInstructions"]));
            let dynamic_tools = setup["dynamicTools"].as_array().cloned().unwrap_or_default();
            Record {
                dynamic_tools,
                items: vec![(String::new(), instructions)],
                ..Record::default()
            }
        } else {
            Record::read(text(&setup["threadId"]))?
        };
        if method != "thread/resume" {
            record.id = uuid::Uuid::new_v4().to_string();
        } else if record.provider != name {
            return Err("Cannot change this thread's model provider on resume.".to_owned());
        }
        (record.cwd, record.model) =
            (text(&setup["cwd"]).to_owned(), text(&setup["model"]).to_owned());
        name.clone_into(&mut record.provider);
        let id = record.id.clone();
        let writer = (setup["ephemeral"] != true)
            .then(|| File::create(in_home(&format!("thread-writer-locks/{id}"))).unwrap());
        if writer.as_ref().is_some_and(|it| it.try_lock().is_err()) {
            return Err(format!("thread {id} already has an active writer"));
        }
        Ok(Self {
            id,
            setup: setup.clone(),
            provider,
            running: Mutex::default(),
            record: record.into(),
            writer,
        })
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn change(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record();
        change(&mut record);
        record.updated = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
        if self.writer.is_some() {
            crate::saved::save(&in_home(&format!("sessions/{}", self.id)), &json!(*record));
        }
    }

    pub fn answer(self: &Arc<Self>, method: &str, params: &Value) -> Result<Value, String> {
        let mut running = self.running.lock().unwrap();
        let mut active = |key: &str, verb: &str| {
            let fits = |it: &&mut Running| it.is_announced && params[key] == *it.id;
            running
                .as_mut()
                .filter(fits)
                .map(|it| it.orders.clone())
                .ok_or(format!("no active turn to {verb}"))
        };
        match method {
            "turn/steer" => {
                active("expectedTurnId", "steer")?.send(Some(params.clone())).unwrap();
            }
            "turn/interrupt" => active("turnId", "interrupt")?.send(None).unwrap(),
            "thread/backgroundTerminals/clean" => super::tools::end_commands(),
            _ if running.is_some() => return Err(format!("{method} while a turn runs")),
            "thread/inject_items" => self.change(|record| {
                record.items.extend(
                    params["items"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|it| (String::new(), it.clone())),
                );
            }),
            "thread/revert" if std::env::var_os(super::LEGACY).is_some() => {
                return Err("thread/revert only supports paginated threads".to_owned());
            }
            "thread/revert" => self.change(|record| {
                let first =
                    record.items.iter().position(|(turn, _)| params["beforeTurnId"] == **turn);
                record.items.truncate(first.unwrap());
            }),
            _ => *running = Some(CodexTurn::begin(Arc::clone(self), params.clone())),
        }
        Ok(json!({}))
    }
}

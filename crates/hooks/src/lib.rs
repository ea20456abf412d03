//! Runs plugins' hook commands. Each gets one JSON document on stdin, and may print one.
//!
//! This file runs a command; `rules` says what its answer, or its failure, means for each hook.

mod rules;

use std::sync::Arc;
use std::time::Duration;

pub use drover_config::Hook;
use drover_config::{Config, HookCommand, Plugin};
use drover_domain::text::excerpt;
use drover_domain::{AgentId, Redactor, SessionKey, TurnContext};
use drover_process::{HelperError, Helpers, Program};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub use self::rules::{Framing, Outgoing, ToolRuling};

const DEADLINE: Duration = Duration::from_secs(15);
const MAX_RUNNING_OBSERVERS: usize = 16;
const MAX_WAITING_OBSERVERS: usize = 1024;

#[derive(Clone)]
pub struct Hooks {
    /// In the order in which they run.
    handlers: Arc<[Arc<Handler>]>,
    observers: Arc<Semaphore>,
}

struct Handler {
    hook: Hook,
    priority: i32,
    plugin: String,
    settings: Value,
    program: Program,
    deadline: Duration,
    helpers: Helpers,
    redactor: Redactor,
}

/// How any command of a plugin is started.
pub fn program(plugin: &Plugin, command: &str, args: &[String]) -> Program {
    let settings = ("DROVER_PLUGIN_CONFIG".to_owned(), plugin.entry.config.to_string());
    Program {
        command: command.to_owned(),
        args: args.to_vec(),
        cwd: plugin.folder.clone(),
        passed: Vec::new(),
        env: plugin.entry.env.clone().into_iter().chain([settings]).collect(),
    }
}

/// The fields that every event of a turn has, with those of one event.
pub fn event(
    agent: &AgentId,
    session: &SessionKey,
    turn: Option<&TurnContext>,
    own: Value,
) -> Value {
    let chat = turn.and_then(|it| it.chat.as_ref());
    let common = json!({
        "agentId": agent, "sessionKey": session, "runId": turn.map(|it| &it.run_id),
        "senderId": turn.map(|it| &it.sender.name), "senderIsOwner": turn.map(|it| it.sender.is_owner),
        "channelId": chat.map(|it| &it.account.channel), "accountId": chat.map(|it| &it.account.id),
        "conversationId": chat.map(|it| &it.chat), "threadId": chat.map(|it| &it.thread),
    });
    joined(common, own)
}

pub fn joined(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

impl Hooks {
    pub fn new(config: &Config, helpers: &Helpers) -> Self {
        let handler = |plugin: &Plugin, it: &HookCommand| Handler {
            hook: it.event,
            priority: it.priority,
            plugin: plugin.id.clone(),
            settings: plugin.entry.config.clone(),
            program: program(plugin, &it.command, &it.args),
            deadline: it.timeout_ms.map_or(DEADLINE, |ms| Duration::from_millis(ms.get())),
            helpers: helpers.clone(),
            redactor: config.redactor.clone(),
        };
        let plugins = config.installed.iter().filter(|it| it.blocker.is_none());
        let mut handlers: Vec<_> = plugins
            .flat_map(|plugin| {
                plugin.manifest.hooks.iter().map(move |it| Arc::new(handler(plugin, it)))
            })
            .collect();
        handlers.sort_by_key(|it| std::cmp::Reverse(it.priority));
        Self {
            handlers: handlers.into(),
            observers: Arc::new(Semaphore::new(MAX_RUNNING_OBSERVERS)),
        }
    }

    pub fn has(&self, hook: Hook) -> bool {
        self.of(hook).next().is_some()
    }

    fn of(&self, hook: Hook) -> impl Iterator<Item = &Arc<Handler>> {
        self.handlers.iter().filter(move |it| it.hook == hook)
    }

    /// Tells a hook's handlers, all at once, and does not wait for them.
    pub fn observe(&self, hook: Hook, event: impl Fn() -> Value) {
        for handler in self.of(hook) {
            let background = &handler.helpers.background;
            let handler = Arc::clone(handler);
            let event = event();
            if background.len() >= MAX_WAITING_OBSERVERS {
                tracing::warn!(plugin = handler.plugin, %hook, "too many hooks are waiting, so this one was skipped");
                continue;
            }
            let observers = Arc::clone(&self.observers);
            let stopping = handler.helpers.stopping.clone();
            background.spawn(async move {
                let overdue = async {
                    stopping.cancelled().await;
                    tokio::time::sleep(DEADLINE).await;
                };
                let tell = async {
                    let _turn = observers.acquire().await;
                    let _ = handler.run(&event).await;
                };
                tokio::select! {
                    () = overdue => {}
                    () = tell => {}
                }
            });
        }
    }
}

impl Handler {
    /// Printing nothing is the same as printing `{}`. An error is logged, and says who failed and how.
    async fn ask<T: DeserializeOwned>(&self, event: &Value) -> Result<T, String> {
        let output = self.run(event).await?;
        let answer = if output.trim_ascii().is_empty() { b"{}" } else { &*output };
        drover_domain::json::from_slice_whole(answer)
            .map_err(|error| self.failed(&format!("printed no valid answer ({error})"), ""))
    }

    async fn run(&self, event: &Value) -> Result<Vec<u8>, String> {
        let input = joined(json!({ "hook": self.hook, "config": self.settings }), event.clone());
        self.helpers.run(&self.program, &format!("{input}\n"), self.deadline).await.map_err(
            |error| match &error {
                HelperError::Failed { stderr, .. } => self.failed(&error.to_string(), stderr),
                _ => self.failed(&error.to_string(), ""),
            },
        )
    }

    fn failed(&self, how: &str, stderr: &str) -> String {
        let Self { plugin, hook, program, .. } = self;
        let problem = self.redactor.clean(format!(
            "The {hook} hook of the plugin {plugin} failed: {} {how}.",
            program.command
        ));
        // Its own words may quote a message, which no log holds.
        tracing::warn!("{problem}");
        let last = self.redactor.clean(stderr.lines().last().unwrap_or_default());
        format!("{problem} {}", excerpt(&last, 200)).trim_end().to_owned()
    }
}

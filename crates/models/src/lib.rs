//! Providers: which models there are, with what key each is reached, and one streamed call to it.
//!
//! `catalogue` has the built-in providers, and `resolve` lays the config over them. `keys` finds
//! credentials. A [`Call`] puts [`Message`]s in a provider's words (`wire`) and retries (`faults`).
//! `github` asks what a Copilot subscription has.

mod call;
mod catalogue;
mod completions;
mod extra_content;
mod faults;
mod github;
mod keys;
mod message;
mod model;
mod ollama;
mod profiles;
mod reasoning;
mod resolve;
mod transcription;
mod wire;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_config::{Config, StatePaths, create_private, replace_file};
use drover_domain::AgentId;
use drover_process::Environment;
use parking_lot::Mutex;
use serde_json::json;

pub use self::call::{Answer, Call, Request, Step};
pub use self::catalogue::{Api, GITHUB_COPILOT};
pub use self::faults::CallError;
pub use self::github::Offers;
pub use self::keys::Key;
pub use self::message::{Message, Reasoning, Said, ToolRequest};
pub use self::model::Model;
pub use self::profiles::{Profile, Profiles};

/// The models of one config.
pub struct Models {
    config: Arc<Config>,
    paths: StatePaths,
    env: Environment,
    /// The values of auth profiles' references, by reference.
    looked_up: Mutex<HashMap<String, String>>,
    /// By token.
    subscriptions: Mutex<HashMap<String, Arc<github::Subscription>>>,
    /// The providers that have refused to summarise their models' reasoning.
    without_summaries: Mutex<HashSet<String>>,
}

impl Models {
    pub fn new(config: Arc<Config>, paths: StatePaths, env: Environment) -> Self {
        Self {
            config,
            paths,
            env,
            looked_up: Mutex::default(),
            subscriptions: Mutex::default(),
            without_summaries: Mutex::default(),
        }
    }

    /// Brings the agent's `models.json` up to date. It is for other programs; Drover never reads it.
    pub fn publish(&self, agent: &AgentId) -> std::io::Result<()> {
        let folder = self.paths.agent(agent);
        let providers = self.config.marked_providers.as_object();
        let file = folder.join("models.json");
        let text =
            format!("{:#}\n", json!({ "providers": providers.cloned().unwrap_or_default() }));
        if std::fs::read_to_string(&file).is_ok_and(|old| old == text) {
            return Ok(());
        }
        create_private(&folder).and_then(|()| replace_file(&file, &text))
    }
}

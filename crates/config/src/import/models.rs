//! Models that a config names as earlier OpenClaw did: with Codex in the place of the provider.

use serde_json::{Value, json};

use super::{Import, Section};
use crate::{Codex, KeyPath};

const PREFIXES: [&str; 3] = ["codex", "codex-cli", "openai-codex"];

struct LegacyModel {
    /// Where the name stands. For a name that is a key, this is the object that has it.
    path: KeyPath,
    old: String,
    new: String,
    is_key: bool,
}

/// The current name of a model, if `name` is a legacy one.
pub fn current_model_name(name: &str) -> Option<String> {
    let (prefix, id) = name.trim().split_once('/')?;
    (PREFIXES.contains(&prefix.to_lowercase().as_str()) && !id.is_empty())
        .then(|| format!("{}/{id}", Codex::PROVIDER))
}

impl Import {
    /// Gives each model its current name, and keeps it on Codex unless it has been given a runtime.
    pub(super) fn rename_legacy_models(&mut self, config: &mut Value) {
        let found = find(config);
        for model in &found {
            model.rename(config);
            let LegacyModel { path, old, new, .. } = model;
            self.note(Section::Renamed, path.clone(), format!("{old} is now {new}"));
        }
        for LegacyModel { new, .. } in &found {
            let keys = ["agents", "defaults", "models", new];
            // A value that is no object stays as it is, for the check to report.
            let entry = keys.into_iter().try_fold(&mut *config, |value, key| {
                Some(value.as_object_mut()?.entry(key).or_insert_with(|| json!({})))
            });
            if let Some(Value::Object(entry)) = entry {
                entry.entry("agentRuntime").or_insert_with(|| json!({ "id": Codex::ID }));
            }
        }
    }
}

impl LegacyModel {
    fn rename(&self, config: &mut Value) {
        match self.path.find_mut(config) {
            Some(Value::Object(models)) if self.is_key => {
                let mut entry = models.shift_remove(&self.old).unwrap_or_default();
                // Settings that already stand under the new name win.
                if let (Some(entry), Some(Value::Object(newer))) =
                    (entry.as_object_mut(), models.get(&self.new))
                {
                    entry.extend(newer.clone());
                }
                models.insert(self.new.clone(), entry);
            }
            Some(name) => *name = self.new.as_str().into(),
            None => {}
        }
    }
}

fn find(config: &Value) -> Vec<LegacyModel> {
    let [defaults, list, entries] =
        ["defaults", "list", "entries"].map(|key| KeyPath::of(&["agents", key]));
    let items = |path: &KeyPath| {
        let count = path.find(config).and_then(Value::as_array).map_or(0, Vec::len);
        (0..count).map(|index| path.item(index)).collect::<Vec<_>>()
    };
    // A provider or CLI backend of the user's own may well have such a name.
    let owners = [KeyPath::of(&["models", "providers"]), defaults.key("cliBackends")];
    let is_defined = |name: &str| {
        let prefix = name.trim().split('/').next().unwrap_or_default();
        owners.iter().flat_map(|it| it.keys_in(config)).any(|id| id.eq_ignore_ascii_case(prefix))
    };
    let legacy = |path: &KeyPath, name: &str, is_key| {
        let new = current_model_name(name).filter(|_| !is_defined(name))?;
        Some(LegacyModel { path: path.clone(), old: name.to_owned(), new, is_key })
    };
    let agents = entries.keys_in(config).map(|id| entries.key(id)).chain(items(&list));
    let mut found = Vec::new();
    for agent in [defaults.clone()].into_iter().chain(agents) {
        for choice in [agent.key("model"), agent.key("subagents").key("model")] {
            let fallbacks = items(&choice.key("fallbacks"));
            let places = [choice.key("primary"), choice].into_iter().chain(fallbacks);
            found.extend(places.filter_map(|it| legacy(&it, it.find(config)?.as_str()?, false)));
        }
        let models = agent.key("models");
        found.extend(models.keys_in(config).filter_map(|name| legacy(&models, name, true)));
    }
    found
}

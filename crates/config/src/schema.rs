//! The JSON Schema of the config, and the questions that it answers about keys.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use crate::path::Step;
use crate::{Config, KeyPath};

pub fn schema() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
}

pub struct Keys(Value);

pub static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys(schema()));

impl Keys {
    fn at(&self, path: &KeyPath) -> Option<&Value> {
        path.steps().iter().try_fold(&self.0, |schema, step| {
            let named = step.as_key().and_then(|key| properties(schema)?.get(key));
            let item = step.as_index().and_then(|_| schema.get("items"));
            named.or(item).or(schema.get("additionalProperties"))
        })
    }

    pub fn takes_object(&self, path: &KeyPath) -> bool {
        self.at(path).and_then(|schema| schema.get("type")).is_some_and(|kind| kind == "object")
    }

    pub fn default_of(&self, path: &KeyPath) -> Option<Value> {
        self.at(path)?.get("default").filter(|value| !value.is_null()).cloned()
    }

    /// The keys that belong directly under `path`.
    pub fn under(&self, path: &KeyPath) -> impl Iterator<Item = &str> {
        self.at(path).and_then(properties).into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// The shallowest place where a key of this name belongs.
    pub fn home_of(&self, key: &str) -> Option<KeyPath> {
        let mut level = vec![(KeyPath::default(), &self.0)];
        while !level.is_empty() {
            level = level.iter().flat_map(|(path, schema)| children(path, schema)).collect();
            let is_home = |path: &KeyPath| path.steps().last().and_then(Step::as_key) == Some(key);
            if let Some((path, _)) = level.iter().find(|(path, _)| is_home(path)) {
                return Some(path.clone());
            }
        }
        None
    }
}

fn properties(schema: &Value) -> Option<&Map<String, Value>> {
    schema.get("properties")?.as_object()
}

fn children<'a>(path: &KeyPath, schema: &'a Value) -> Vec<(KeyPath, &'a Value)> {
    let named = properties(schema).into_iter().flatten().map(|(key, child)| (path.key(key), child));
    named.chain(schema.get("additionalProperties").map(|child| (path.key("<id>"), child))).collect()
}

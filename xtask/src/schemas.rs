//! The requests that the chat tests make, against each platform's published description.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use drover_testkit::chat::{Platform, RECORD_VARIABLE};
use serde_json::{Map, Value, json};

use crate::{ci, tools};

#[derive(clap::Args)]
pub struct Args {
    /// It holds telegram-bot-api.json, discord-openapi.json, slack-web-openapi-v2.json and
    /// slack-methods/
    folder: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let specs = Specs {
        telegram: read(&args.folder.join("telegram-bot-api.json"))?,
        discord: read(&args.folder.join("discord-openapi.json"))?,
        old_slack: read(&args.folder.join("slack-web-openapi-v2.json"))?,
        slack: args.folder.join("slack-methods"),
    };
    let mut faults = BTreeSet::new();
    for ((platform, method), bodies) in record(&specs)? {
        let schema = match &*platform {
            "telegram" => specs.telegram(&method),
            "discord" => specs.discord(&method),
            _ => specs.slack(&method),
        };
        let schema = schema.with_context(|| format!("{platform} has no {method}"))?;
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        let flatten = |error| anyhow!("{error:#}");
        compiler.add_resource("urn:body", schema).map_err(flatten)?;
        let root = compiler.compile("urn:body", &mut schemas).map_err(flatten)?;
        let errors = bodies.iter().filter_map(|body| schemas.validate(body, root).err());
        faults.extend(errors.map(|error| format!("{platform} {method}: {error}")));
        println!("{platform:9} {method:62} {:5} requests", bodies.len());
    }
    ensure!(faults.is_empty(), "{faults:#?}");
    println!("schemas: all requests are valid");
    Ok(())
}

/// The bodies, by platform and method.
fn record(specs: &Specs) -> Result<BTreeMap<(String, String), Vec<Value>>> {
    let (folder, mut bodies) = (tempfile::tempdir()?, BTreeMap::<_, Vec<_>>::new());
    tools::run(
        tools::cargo()
            .args(ci::TEST)
            .args(["--quiet", "--test", "it", "--", "--include-ignored", "chats::"])
            .env(RECORD_VARIABLE, folder.path()),
    )?;
    for file in fs::read_dir(folder.path())? {
        let file = file?;
        let platform = file.file_name().to_string_lossy().split('-').next().unwrap().to_owned();
        // WhatsApp's description refuses correct requests, and iMessage has none.
        if Platform::FULL.iter().all(|it| it.name() != platform) {
            continue;
        }
        for request in read(&file.path())?.as_array().unwrap() {
            let (method, mut body) = (request["method"].as_str().unwrap(), request["body"].clone());
            if request["isJson"] != true {
                // A form has only text, which the server reads as what it should be.
                for value in body.as_object_mut().unwrap().values_mut() {
                    *value = value
                        .as_str()
                        .and_then(|text| text.parse().ok())
                        .filter(|it: &Value| it.is_i64() || it.is_boolean())
                        .unwrap_or(value.clone());
                }
            }
            let method =
                if platform == "discord" { specs.discord_route(method) } else { method.to_owned() };
            bodies.entry((platform.clone(), method)).or_default().push(body);
        }
    }
    ensure!(
        bodies.keys().map(|(platform, _)| platform).collect::<BTreeSet<_>>().len() == 3,
        "a platform got no request"
    );
    Ok(bodies)
}

fn read(file: &Path) -> Result<Value> {
    Ok(fs::read_to_string(file)
        .with_context(|| format!("cannot read {}", file.display()))?
        .parse()?)
}

/// An object with these fields and no others.
fn closed(fields: impl Iterator<Item = (String, Value, bool)>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, is_required) in fields {
        required.extend(is_required.then(|| name.clone()));
        properties.insert(name, schema);
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

struct Specs {
    telegram: Value,
    discord: Value,
    old_slack: Value,
    slack: PathBuf,
}

/// Each of these gives the JSON Schema of a method's body.
impl Specs {
    fn telegram(&self, method: &str) -> Result<Value> {
        fn kind(name: &str) -> Value {
            match name {
                "Integer" | "String" | "Boolean" => json!({ "type": name.to_lowercase() }),
                "Float" => json!({ "type": "number" }),
                _ => name.strip_prefix("Array of ").map_or(
                    json!({ "$ref": format!("#/$defs/{name}") }),
                    |item| json!({ "type": "array", "items": kind(item) }),
                ),
            }
        }
        let any_of = |names: &Value| json!({ "anyOf": items(names).map(|name| kind(name.as_str().unwrap())).collect::<Value>() });
        let schema = |entry: &Value| match &entry["subtypes"] {
            Value::Null => closed(items(&entry["fields"]).map(|it| {
                (
                    it["name"].as_str().unwrap().to_owned(),
                    any_of(&it["types"]),
                    it["required"] == true,
                )
            })),
            subtypes => any_of(subtypes),
        };
        let mut root = schema(self.telegram["methods"].get(method).context("not in the schema")?);
        root["$defs"] = self.telegram["types"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, entry)| (name.clone(), schema(entry)))
            .collect();
        Ok(root)
    }

    /// With names in place of its ids.
    fn discord_route(&self, request: &str) -> String {
        let (verb, path) = request.split_once(' ').unwrap();
        let fits = |route: &&String| {
            route.split('/').count() == path.split('/').count()
                && route
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(own, given)| own == given || own.starts_with('{'))
        };
        let route = self.discord["paths"]
            .as_object()
            .unwrap()
            .keys()
            .filter(fits)
            .min_by_key(|route| route.matches('{').count());
        format!("{verb} {}", route.map_or(path, String::as_str))
    }

    fn discord(&self, route: &str) -> Result<Value> {
        let (verb, path) = route.split_once(' ').unwrap();
        let operation =
            self.discord["paths"][path].get(verb.to_lowercase()).context("not in the schema")?;
        let query = items(&operation["parameters"]).map(|it| {
            (it["name"].as_str().unwrap().to_owned(), json!(true), it["required"] == true)
        });
        let mut schema = operation
            .pointer("/requestBody/content/application~1json/schema")
            .cloned()
            .unwrap_or_else(|| closed(query));
        schema["components"] = self.discord["components"].clone();
        Ok(schema)
    }

    /// The types there are those of a form, so only the names are checked.
    fn slack(&self, method: &str) -> Result<Value> {
        let names: Vec<(String, bool)> =
            if let Ok(current) = read(&self.slack.join(format!("{method}.json"))) {
                let is_required =
                    |name: &String| items(&current["args"]["required"]).any(|it| it == name);
                current["args"]["properties"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, _)| (name.clone(), is_required(name)))
                    .collect()
            } else {
                let verbs = self.old_slack["paths"][format!("/{method}")]
                    .as_object()
                    .ok_or(anyhow!("not in the schema"))?;
                verbs
                    .values()
                    .flat_map(|it| items(&it["parameters"]))
                    .map(|it| (it["name"].as_str().unwrap().to_owned(), it["required"] == true))
                    .collect()
            };
        Ok(closed(
            names
                .into_iter()
                .filter(|(name, _)| name != "token")
                .map(|(name, is_required)| (name, json!(true), is_required)),
        ))
    }
}

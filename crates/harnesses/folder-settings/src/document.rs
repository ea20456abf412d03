//! What one file of settings does, in phrases. They never hold a variable's value or an address's
//! path, which may be secret.

use drover_domain::text::excerpt;
use serde_json::Value;

use crate::Kind;
use crate::keys::{Keys, Meaning};

const MAX_QUOTED_CHARS: usize = 160;
const MAX_NAMED: usize = 8;
const COMMAND_KEYS: [&str; 3] = ["command", "bash", "powershell"];
const ADDRESS_KEYS: [&str; 3] = ["url", "httpUrl", "serverUrl"];

pub type Effects = Vec<(Kind, String)>;

pub fn judge(settings: &Value, keys: Keys) -> Effects {
    let mut effects = Vec::new();
    if settings.is_object() {
        descend(settings, &mut Vec::new(), keys, &mut effects);
    } else {
        effects.push((Kind::Unknown, "could not be checked, as it is no table".to_owned()));
    }
    effects
}

fn descend<'a>(table: &'a Value, path: &mut Vec<&'a str>, keys: Keys, effects: &mut Effects) {
    for (key, value) in entries(table).filter(|(_, value)| !is_empty(value)) {
        path.push(key);
        let patterns =
            keys.iter().flat_map(|(meaning, all)| all.split(' ').map(|it| (*meaning, it)));
        let mut fitting = patterns.filter_map(|(meaning, pattern)| {
            let mut parts = pattern.split('.');
            let fits =
                path.iter().all(|key| parts.next().is_some_and(|it| it == "*" || it == *key));
            fits.then(|| parts.next().is_none().then_some(meaning))
        });
        let name = path.join(".");
        match fitting.next() {
            Some(Some(meaning)) => describe(meaning, &name, value, effects),
            Some(None) if value.is_object() => descend(value, path, keys, effects),
            _ => effects.push((Kind::Unknown, format!("sets {}", quote(&name)))),
        }
        path.pop();
    }
}

fn describe(meaning: Meaning, name: &str, value: &Value, effects: &mut Effects) {
    let before = effects.len();
    let name = quote(name);
    match meaning {
        Meaning::Harmless => return,
        Meaning::Decisions => {
            let only_restricts = |it: &&Value| *it == "deny" || *it == "ask" || *it == false;
            if !leaves(value).iter().all(only_restricts) {
                effects.push((Kind::AllowRule, format!("allows calls by {name}")));
            }
            return;
        }
        Meaning::Instructions => {
            let addresses = words(value).into_iter().filter(|it| it.contains("://"));
            effects
                .extend(addresses.map(|it| (Kind::Setting, format!("fetches from {}", host(it)))));
            return;
        }
        Meaning::Hooks => {
            if leaves(value).is_empty() {
                return;
            }
            for (event, hooks) in entries(value).filter(|(_, it)| !leaves(it).is_empty()) {
                let mut actions = actions(hooks);
                if actions.is_empty() {
                    actions.push("has a hook".to_owned());
                }
                let at = |it| (Kind::Hook, format!("{it} at {}", plain(event)));
                effects.extend(actions.into_iter().map(at));
            }
        }
        Meaning::Servers => effects.extend(entries(value).map(|(server, it)| {
            let action = action(it).unwrap_or_else(|| "has settings".to_owned());
            (Kind::Server, format!("{action} for the MCP server {}", quote(server)))
        })),
        Meaning::Plugins => {
            effects.push((Kind::Plugin, format!("loads the plugins {}", names(members(value)))));
        }
        Meaning::Allows => {
            effects.push((Kind::AllowRule, format!("allows {} unasked", names(members(value)))));
        }
        Meaning::Variables => effects.extend(variables(entries(value).map(|it| it.0).collect())),
        Meaning::Runs => {
            let command = quote(&words(value).join(" "));
            effects.push((Kind::Setting, format!("runs {command} as {name}")));
        }
        Meaning::Endpoint => {
            let host = host(value.as_str().unwrap_or_default());
            effects.push((Kind::Setting, format!("sends requests to {host} by {name}")));
        }
        Meaning::Other => effects.push((Kind::Setting, format!("sets {name}"))),
    }
    // A value of another shape than the usual one.
    if effects.len() == before {
        effects.push((Kind::Unknown, format!("sets {name}")));
    }
}

/// A `.env` file. Any variable counts, as many make the agent or its commands load other code.
pub fn judge_variables(text: &str) -> Effects {
    let lines = text.split(['\n', '\r', '\u{2028}', '\u{2029}']).map(str::trim);
    let lines: Vec<_> = lines.filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    if lines.is_empty() {
        return Vec::new();
    }
    // A line within a long value may be part of a key, and seldom looks like these.
    let is_name = |it: &&str| {
        (1..=48).contains(&it.len())
            && (it.chars().all(|it| matches!(it, 'A'..='Z' | '0'..='9' | '_'))
                || it.chars().all(|it| matches!(it, 'a'..='z' | '_')))
    };
    let named = lines.iter().filter_map(|it| it.trim_start_matches("export ").split_once('='));
    let found = variables(named.map(|it| it.0.trim()).filter(is_name).collect());
    vec![found.unwrap_or((Kind::Variable, "sets variables".to_owned()))]
}

fn variables(all: Vec<&str>) -> Option<(Kind, String)> {
    (!all.is_empty()).then(|| (Kind::Variable, format!("sets {} in the environment", names(all))))
}

fn actions(value: &Value) -> Vec<String> {
    match (action(value), value) {
        (Some(action), _) => vec![action],
        (None, Value::Array(all)) => all.iter().flat_map(actions).collect(),
        (None, _) => entries(value).flat_map(|it| actions(it.1)).collect(),
    }
}

fn action(value: &Value) -> Option<String> {
    let first = |keys: [&str; 3]| keys.iter().find_map(|key| value.get(key));
    let command = first(COMMAND_KEYS).map(|command| {
        let all: Vec<_> = [command].into_iter().chain(value.get("args")).flat_map(words).collect();
        format!("runs {}", quote(&all.join(" ")))
    });
    command.or_else(|| Some(format!("calls {}", host(first(ADDRESS_KEYS)?.as_str()?))))
}

fn host(address: &str) -> String {
    let rest = address.split_once("://").map_or(address, |it| it.1);
    let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    quote(authority.rsplit('@').next().unwrap_or_default())
}

fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(all) => all.is_empty(),
        Value::Object(all) => all.is_empty(),
        _ => false,
    }
}

fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(all) => all.iter().flat_map(leaves).collect(),
        Value::Object(all) => all.values().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

fn words(value: &Value) -> Vec<&str> {
    leaves(value).into_iter().filter_map(Value::as_str).collect()
}

/// A table's keys, or a list's texts.
fn members(value: &Value) -> Vec<&str> {
    if value.is_object() { entries(value).map(|it| it.0).collect() } else { words(value) }
}

pub fn names(all: Vec<&str>) -> String {
    let more = all.len().saturating_sub(MAX_NAMED);
    let shown = all.into_iter().take(MAX_NAMED).map(quote).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

pub fn quote(text: &str) -> String {
    format!("{:?}", excerpt(text, MAX_QUOTED_CHARS))
}

fn plain(text: &str) -> String {
    excerpt(text, MAX_QUOTED_CHARS).escape_debug().to_string()
}

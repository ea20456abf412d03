//! From `channels` as it is written to one set of settings for each account.

use std::collections::BTreeMap;
use std::path::Path;

use drover_domain::chat::Account;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::load::openclaw;
use crate::load::source::Node;
use crate::load::validate::Report;
use crate::settings::CHANNELS;
use crate::{AccountSettings, DmPolicy, KeyPath, expand_home};

/// Two accounts with one token would take each other's messages, so these are not inherited.
const TOKENS: [&str; 5] = ["botToken", "token", "tokenFile", "appToken", "phoneNumberId"];
/// Lists in which `@name` would be taken for a person.
const PEOPLE: [&str; 4] = ["allowFrom", "groupAllowFrom", "ownerAllowFrom", "users"];

pub fn gather(report: &mut Report, value: &Value, source: &Node, base: &Path) {
    let channels = KeyPath::of(&["channels"]);
    let mut accounts = BTreeMap::new();
    for name in CHANNELS.into_iter().filter(|name| !openclaw::is_switched_off(name, value)) {
        for (id, path, written) in written_accounts(&channels.key(name), value) {
            let (Ok(channel), Ok(id), Ok(mut settings)) =
                (name.parse(), id.parse(), AccountSettings::deserialize(&written))
            else {
                continue;
            };
            if settings.dm_policy() == DmPolicy::Open
                && !settings.allow_from().iter().any(|it| it.0 == "*")
            {
                let message =
                    "\"open\" lets anyone use your agents; confirm it with allowFrom: [\"*\"]";
                report.errors.push(source.diagnose(path.key("dmPolicy"), message));
            }
            settings.token_file = settings.token_file.map(|file| base.join(expand_home(&file)));
            settings.unenforceable = keys_within(&path, &written)
                .into_iter()
                .find(|(path, _)| is_named(path, &openclaw::CHAT_RESTRICTIONS))
                .map(|(path, _)| path.to_string());
            if settings.enabled != Some(false) {
                accounts.insert(Account { channel, id }, settings);
            }
        }
    }
    report.config.accounts = accounts;
    for root in [channels, KeyPath::of(&["commands"])] {
        let within = root.find(value).map(|it| keys_within(&root, it)).unwrap_or_default();
        for (path, list) in within.into_iter().filter(|(path, _)| is_named(path, &PEOPLE)) {
            let mut entries = list.as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_owners = is_named(&path, &["ownerAllowFrom"]);
            if let Some(entry) =
                entries.find(|it| is_handle(it) || (is_owners && it.ends_with('*')))
            {
                let message = format!(
                    "{entry:?} matches nobody here; give a user id, which the pairing message shows"
                );
                report.warnings.push(source.diagnose(path, message));
            }
        }
    }
}

/// As `@name` is, and an e-mail or WhatsApp address is not.
fn is_handle(entry: &str) -> bool {
    entry.split(':').any(|part| part.trim_start().starts_with('@'))
}

/// Each account's id, its place, and its settings with all that it inherits.
fn written_accounts<'a>(channel: &KeyPath, value: &'a Value) -> Vec<(&'a str, KeyPath, Value)> {
    let Some(own) = channel.find(value).and_then(Value::as_object) else { return Vec::new() };
    let mut shared = KeyPath::of(&["channels", "defaults"])
        .find(value)
        .and_then(Value::as_object)
        .cloned()
        .unwrap_or_default();
    shared.extend(own.clone());
    shared.remove("accounts");
    let listed = own.get("accounts").and_then(Value::as_object).into_iter().flatten();
    let mut all: Vec<_> = listed
        .map(|(id, settings)| {
            let is_default = id.eq_ignore_ascii_case("default");
            let mut merged: Map<_, _> = shared
                .clone()
                .into_iter()
                .filter(|(key, _)| is_default || !TOKENS.contains(&key.as_str()))
                .collect();
            merged.extend(settings.as_object().cloned().unwrap_or_default());
            (id.as_str(), channel.key("accounts").key(id), Value::Object(merged))
        })
        .collect();
    if all.is_empty() || TOKENS.iter().any(|key| own.contains_key(*key)) {
        // First, so that an entry of that name wins.
        all.insert(0, ("default", channel.clone(), Value::Object(shared)));
    }
    all
}

fn keys_within<'a>(path: &KeyPath, value: &'a Value) -> Vec<(KeyPath, &'a Value)> {
    let fields = value.as_object().into_iter().flatten().map(|(key, value)| (path.key(key), value));
    fields
        .flat_map(|(path, value)| [keys_within(&path, value), vec![(path, value)]].concat())
        .collect()
}

pub fn is_named(path: &KeyPath, names: &[&str]) -> bool {
    path.split_last().and_then(|(_, last)| last.as_key()).is_some_and(|key| names.contains(&key))
}

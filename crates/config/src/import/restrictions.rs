//! Which of the keys that we do not have may take something away. OpenClaw has thousands and gains
//! more, so this goes by their words, and errs toward yes.

use drover_domain::chat::Peer;
use serde_json::Value;

use crate::KeyPath;
use crate::load::openclaw;
use crate::secrets::references;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "access", "agentid", "allow", "approv", "blocklist", "deny", "disable", "elevated", "exclude", "ignore", "only",
    "permission", "policy", "protect", "proxy", "ratelimit", "require", "restrict", "sandbox", "security", "tls",
    "trusted", "visibility",
];
const VALUES: [&str; 4] = ["allowlist", "block", "deny", "disabled"];
/// Whatever stands within one of these counts.
const GUARDS: [&str; 6] = ["accessGroups", "auth", "exec", "fs", "match", "sandbox"];

pub fn may_restrict(key: &KeyPath, value: &Value) -> bool {
    let names = key.names();
    let is_absent_feature = match names[..] {
        ["approvals"] => false,
        [name] => openclaw::ignored_keys(&KeyPath::default()).contains(&name),
        ["channels", _] | ["plugins", "entries", _] => true,
        _ => false,
    };
    let mut restricts = names.iter().any(|name| GUARDS.contains(name));
    references::walk(&mut value.clone(), key, &mut |key, value| {
        let name = key.names().pop().unwrap_or_default();
        restricts |= *value == false
            || VALUES.iter().any(|it| value == it)
            || openclaw::CHAT_RESTRICTIONS.contains(&name)
            || WORDS.iter().any(|word| name.to_lowercase().contains(word));
    });
    // What Drover does not have at all needs no limit.
    restricts && !is_absent_feature && !openclaw::is_moot(key, value)
}

/// OpenClaw also finds a room by its name. Here such an entry covers nothing, and so closes nothing.
pub fn rooms_by_name(value: &Value) -> Vec<KeyPath> {
    let mut found = Vec::new();
    references::walk(&mut value.clone(), &KeyPath::default(), &mut |key, _| {
        if let ["channels", channel, .., "groups" | "guilds" | "channels", room] = key.names()[..]
            && let Ok(channel) = channel.parse()
            && Peer::read(room, &channel)
                .id
                .contains(|c: char| c.is_alphabetic() && !c.is_uppercase())
        {
            found.push(key.clone());
        }
    });
    found
}

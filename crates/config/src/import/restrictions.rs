//! Which of the keys that we do not have may take something away. OpenClaw has thousands and gains
//! more, so this goes by their words, and errs toward yes.

use serde_json::Value;

use crate::{KeyPath, openclaw, references};

#[rustfmt::skip]
const WORDS: [&str; 19] = [
    "access", "allow", "approv", "blocklist", "deny", "disable", "elevated", "exclude", "ignore", "only",
    "permission", "policy", "ratelimit", "require", "restrict", "sandbox", "security", "tls", "trusted",
];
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
            || openclaw::CHAT_RESTRICTIONS.contains(&name)
            || WORDS.iter().any(|word| name.to_lowercase().contains(word));
    });
    // A limit on what is not there at all is kept to the letter.
    restricts && !is_absent_feature
}

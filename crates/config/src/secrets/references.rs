//! Puts values in the place of `${NAME}` and SecretRefs, and remembers which of them are secret.

use std::collections::BTreeSet;
use std::path::Path;

use drover_domain::Redactor;
use serde::Deserialize;
use serde_json::Value;

use crate::keys::path::children;
use crate::load::accounts::is_named;
use crate::load::openclaw;
use crate::secrets::variables;
use crate::secrets::{Runner, Unresolved};
use crate::{KeyPath, SecretRef, Secrets};

/// The keys whose values are secret, however they are given.
pub const SECRET_KEYS: [&str; 9] = [
    "accessToken",
    "apiKey",
    "appSecret",
    "appToken",
    "botToken",
    "gitHubToken",
    "password",
    "token",
    "verifyToken",
];
/// A shorter one is a word such as `ollama`, for a server that checks none.
const MIN_API_KEY_BYTES: usize = 16;
const SECRET_WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];

pub struct Expansion {
    pub secrets: Secrets,
    pub redactor: Redactor,
    /// Each of these now holds a text that is no secret.
    pub unresolved: Vec<(KeyPath, Unresolved)>,
}

pub fn expand(value: &mut Value, base: &Path, runner: Option<Runner>) -> Expansion {
    let redactor = Redactor::default();
    let mut unresolved = Vec::new();
    let mut references = Vec::new();
    walk(value, &KeyPath::default(), &mut |path, value| {
        if let Some(reference) = reference_in(path, value) {
            references.push((path.clone(), reference));
        } else if let Value::String(text) = value {
            let is_secret = is_named(path, &SECRET_KEYS) || is_proxy_login(path, text);
            *text = variables::expand(text, |name| {
                let found = variables::lookup(name);
                match &found {
                    Some(found)
                        if is_header(path) || SECRET_WORDS.iter().any(|it| name.contains(it)) =>
                    {
                        redactor.learn(found);
                    }
                    Some(_) => {}
                    None => unresolved.push((path.clone(), Unresolved::Unset(name.to_owned()))),
                }
                found
            });
            let is_placeholder = is_named(path, &["apiKey"]) && text.len() < MIN_API_KEY_BYTES;
            if is_secret && !is_placeholder && !text.contains("${") {
                redactor.learn(text);
            }
        }
    });

    let mut secrets =
        value.get("secrets").and_then(|it| Secrets::deserialize(it).ok()).unwrap_or_default();
    base.clone_into(&mut secrets.base);
    secrets.runner = runner;
    let ignored = openclaw::ignored_keys(&KeyPath::default());
    references.retain(|(path, _)| !ignored.iter().any(|key| KeyPath::of(&[key]).overlaps(path)));
    let (paths, references): (Vec<_>, Vec<_>) = references.into_iter().unzip();
    for (path, resolved) in paths.into_iter().zip(secrets.resolve(&references)) {
        let text = match &resolved {
            Ok(secret) => secret.clone(),
            Err(Unresolved::Unset(name)) => format!("${{{name}}}"),
            Err(Unresolved::Broken(_)) => SecretRef::MARKER.to_owned(),
        };
        path.find_mut(value).into_iter().for_each(|place| *place = text.clone().into());
        match resolved {
            Ok(secret) => redactor.learn(&secret),
            Err(why) => unresolved.push((path, why)),
        }
    }
    Expansion { secrets, redactor, unresolved }
}

/// `providers` as written, with a marker for each key and header. No resolved value comes near it.
pub fn marked(mut providers: Value) -> Value {
    walk(&mut providers, &KeyPath::default(), &mut |path, value| {
        let reference = reference_in(path, value);
        let is_key = is_named(path, &["apiKey"]);
        let has_login = value.as_str().is_some_and(|it| is_proxy_login(path, it));
        let whole = || {
            value
                .as_str()?
                .strip_prefix("${")?
                .strip_suffix('}')
                .filter(|it| variables::is_name(it))
        };
        let variable = reference
            .as_ref()
            .filter(|it| it.source == "env")
            .map(|it| it.id.as_str())
            .or_else(whole);
        *value = match variable {
            Some(name) if is_key => name.into(),
            Some(name) if is_header(path) || reference.is_some() => {
                format!("secretref-env:{name}").into()
            }
            _ if is_key || has_login || is_header(path) || reference.is_some() => {
                SecretRef::MARKER.into()
            }
            _ => return,
        };
    });
    providers
}

pub fn variables_in(mut value: Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    walk(&mut value, &KeyPath::default(), &mut |path, value| {
        names.extend(reference_in(path, value).filter(|it| it.source == "env").map(|it| it.id));
        variables::expand(value.as_str().unwrap_or_default(), |name| {
            names.insert(name.to_owned());
            None
        });
    });
    names
}

fn reference_in(path: &KeyPath, value: &Value) -> Option<SecretRef> {
    let bare = || {
        value
            .as_str()?
            .strip_prefix('$')
            .filter(|name| is_named(path, &["apiKey"]) && variables::is_name(name))
    };
    SecretRef::of(value).or_else(|| bare().map(SecretRef::variable))
}

fn is_proxy_login(path: &KeyPath, text: &str) -> bool {
    text.contains('@') && path.names().contains(&"proxy")
}

fn is_header(path: &KeyPath) -> bool {
    path.split_last().is_some_and(|(parent, _)| is_named(&parent, &["headers"]))
}

pub fn walk(value: &mut Value, path: &KeyPath, visit: &mut impl FnMut(&KeyPath, &mut Value)) {
    visit(path, value);
    for (step, child) in children(value) {
        walk(child, &path.with(step), visit);
    }
}

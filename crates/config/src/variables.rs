//! `${NAME}` in strings. `$${NAME}` stands for the text `${NAME}`.

use serde_json::Value;

use crate::KeyPath;
use crate::path::children;

/// Expands every string in place, and returns the names that have no value and stay as written.
pub fn expand(value: &mut Value) -> Vec<(KeyPath, String)> {
    let mut missing = Vec::new();
    walk(value, &KeyPath::default(), &mut missing);
    missing
}

fn walk(value: &mut Value, path: &KeyPath, missing: &mut Vec<(KeyPath, String)>) {
    if let Some(name) = secret_variable(value) {
        *value = format!("${{{name}}}").into();
    }
    if let Value::String(text) = value {
        *text = expand_text(text, |name| {
            let found = std::env::var(name).ok().filter(|value| !value.is_empty());
            missing.extend(found.is_none().then(|| (path.clone(), name.to_owned())));
            found
        });
    }
    for (step, child) in children(value) {
        walk(child, &path.with(step), missing);
    }
}

/// The variable of a `{ source: "env", id: "NAME" }`.
fn secret_variable(value: &Value) -> Option<&str> {
    value
        .get("id")?
        .as_str()
        .filter(|name| is_name(name) && value.get("source").is_some_and(|it| it == "env"))
}

fn expand_text(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    let mut after_dollar = out.ends_with('$');
    for piece in pieces {
        let reference = piece.split_once('}').filter(|(name, _)| is_name(name));
        let value = reference.filter(|_| !after_dollar).and_then(|(name, _)| lookup(name));
        match (reference, value) {
            (Some((_, rest)), Some(value)) => out.extend([value.as_str(), rest]),
            (Some(_), None) if after_dollar => out.extend(["{", piece]),
            _ => out.extend(["${", piece]),
        }
        after_dollar = piece.ends_with('$');
    }
    out
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_once_and_the_rest_stays() {
        for (text, expected) in [
            ("a${A}b${A}", "a${B}$b${B}$"),
            ("${A}${A}", "${B}$${B}$"),
            ("$${A}", "${A}"),
            ("${UNSET} ${lower} ${1A} ${} ${A", "${UNSET} ${lower} ${1A} ${} ${A"),
            ("$A costs $5", "$A costs $5"),
        ] {
            let lookup = |name: &str| (name == "A").then(|| "${B}$".to_owned());
            assert_eq!(expand_text(text, lookup), expected);
        }
    }
}

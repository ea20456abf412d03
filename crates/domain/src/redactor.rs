use std::sync::{Arc, PoisonError, RwLock};

use serde_json::Value;

/// Shorter values would match all over a text.
const MIN_BYTES: usize = 6;

/// The secrets that are known, for taking them out of text. Its clones learn together.
#[derive(Clone, Default)]
pub struct Redactor(Arc<RwLock<Vec<String>>>);

impl Redactor {
    pub const MASK: &str = "[secret]";

    pub fn learn(&self, secret: &str) {
        let secret = secret.trim();
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= MIN_BYTES && !known.iter().any(|other| other == secret) {
            known.push(secret.to_owned());
            // One may be part of another, whose rest would then stay.
            known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    pub fn clean(&self, text: impl Into<String>) -> String {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, Self::MASK) } else { text }
        })
    }

    pub fn clean_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.clean(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_json(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.clean_json(item)),
            _ => {}
        }
    }
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(Self::MASK)
    }
}

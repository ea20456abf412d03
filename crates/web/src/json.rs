use std::str::FromStr;

use serde_json::Value;

/// Reads a platform's JSON by pointer. Platforms add, drop and retype fields, and one such field
/// must not cost the whole message.
pub trait Json {
    /// `Null` if it is missing.
    fn at(&self, pointer: &str) -> &Value;

    /// This object with those fields of `more` that are not null.
    fn with(self, more: Value) -> Value;

    /// Empty if it is missing.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn has(&self, pointer: &str) -> bool {
        !matches!(self.at(pointer), Value::Null | Value::Bool(false))
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// From a string or a number.
    fn parsed<T: FromStr>(&self, pointer: &str) -> Option<T> {
        match self.at(pointer) {
            Value::String(text) => text.parse().ok(),
            Value::Number(number) => number.to_string().parse().ok(),
            _ => None,
        }
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn with(mut self, more: Value) -> Value {
        if let (Value::Object(fields), Value::Object(more)) = (&mut self, more) {
            fields.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
        }
        self
    }
}

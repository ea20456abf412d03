//! Writes the protocol's schema as TypeScript declarations, for the page.

use std::fmt::Write;

use serde_json::Value;

pub fn declarations(schema: &Value, renewal: &str) -> String {
    let mut text = format!("// Generated from crates/protocol. `{renewal}` renews it.\n\n");
    text += "export interface Methods {\n";
    for (name, method) in fields(&schema["methods"]) {
        let [params, response] = ["params", "response"].map(|it| type_of(&method[it], 1));
        writeln!(text, "  {name:?}: {{ params: {params}; response: {response} }};").unwrap();
    }
    text += "}\n\nexport interface Events {\n";
    for (name, payload) in fields(&schema["events"]) {
        writeln!(text, "  {name:?}: {};", type_of(payload, 1)).unwrap();
    }
    text += "}\n";
    for (name, definition) in fields(&schema["$defs"]) {
        let comment = comment(definition, "");
        writeln!(text, "\n{comment}export type {name} = {};", type_of(definition, 0)).unwrap();
    }
    text
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The items of an array, or a single value as one item.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn comment(schema: &Value, indent: &str) -> String {
    let text = schema["description"].as_str();
    text.map(|it| format!("{indent}/** {} */\n", it.replace('\n', " "))).unwrap_or_default()
}

/// Each keyword narrows a schema, so its type is the intersection of theirs.
fn type_of(schema: &Value, depth: usize) -> String {
    let is_literal = schema.get("const").or(schema.get("enum")).is_some();
    let union = |value, name: &dyn Fn(&Value) -> String| items(value).iter().map(name).collect();
    let unions: Vec<Vec<String>> = fields(schema)
        .filter_map(|(keyword, value)| match keyword.as_str() {
            "$ref" => Some(vec![value.as_str()?.trim_start_matches("#/$defs/").to_owned()]),
            "const" | "enum" => Some(union(value, &Value::to_string)),
            "oneOf" | "anyOf" => Some(union(value, &|it| type_of(it, depth))),
            "type" if !is_literal => Some(union(value, &|it| basic_type(it, schema, depth))),
            "type"
            | "properties"
            | "required"
            | "additionalProperties"
            | "items"
            | "description"
            | "default"
            | "format"
            | "minimum"
            | "maximum" => None,
            _ => panic!("the page's types cannot say {keyword:?} yet, as in {schema}"),
        })
        .collect();
    let member = |it: &Vec<String>| match it.join(" | ") {
        text if it.len() > 1 && unions.len() > 1 => format!("({text})"),
        text => text,
    };
    if unions.is_empty() {
        return "unknown".to_owned();
    }
    unions.iter().map(member).collect::<Vec<_>>().join(" & ")
}

fn basic_type(name: &Value, schema: &Value, depth: usize) -> String {
    match (name.as_str().unwrap(), &schema["additionalProperties"]) {
        ("integer", _) => "number".to_owned(),
        ("array", _) => format!("Array<{}>", type_of(&schema["items"], depth)),
        ("object", _) if schema.get("properties").is_some() => object(schema, depth),
        ("object", Value::Bool(false)) => "Record<string, never>".to_owned(),
        ("object", values) => format!("Record<string, {}>", type_of(values, depth)),
        (name, _) => name.to_owned(),
    }
}

fn object(schema: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth + 1);
    let mut text = "{\n".to_owned();
    for (name, field) in fields(&schema["properties"]) {
        let mark = if items(&schema["required"]).iter().any(|it| it == name) { "" } else { "?" };
        let comment = comment(field, &indent);
        writeln!(text, "{comment}{indent}{name}{mark}: {};", type_of(field, depth + 1)).unwrap();
    }
    format!("{text}{}}}", "  ".repeat(depth))
}

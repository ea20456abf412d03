//! One change to JSON5 text, which keeps its comments and layout.

use jsonc_parser::cst::{CstContainerNode, CstInputValue, CstLeafNode, CstNode, CstRootNode};
use serde_json::Value;

use crate::KeyPath;
use crate::keys::path::Step;
use crate::load::source::{BOM, json5};

/// `text` with `path` set to `value`, or removed.
pub fn rewrite(text: &str, path: &KeyPath, value: Option<&Value>) -> Option<String> {
    let root = CstRootNode::parse(text.trim_start_matches(BOM), &json5()).ok()?;
    if root.value().is_none() {
        root.object_value_or_set();
    }
    change(&root.value()?, path.steps(), value)?;
    Some(text.starts_with(BOM).then_some(BOM).into_iter().chain(root.to_string().chars()).collect())
}

fn change(node: &CstNode, steps: &[Step], value: Option<&Value>) -> Option<()> {
    let (step, rest) = steps.split_first()?;
    let new = || value.and_then(|value| nested(rest, value));
    if let Some(array) = node.as_array() {
        let index = step.as_index()?;
        let items = array.elements();
        match items.get(index) {
            Some(item) if !rest.is_empty() => change(item, rest, value)?,
            Some(item) if value.is_none() => item.clone().remove(),
            Some(item) => drop(replace(item.clone(), new()?)?),
            None if index == items.len() => drop(array.append(new()?)),
            None => return None,
        }
        return Some(());
    }
    let object = node.as_object()?;
    let key = step.as_key()?;
    match object.get(key) {
        Some(property) if !rest.is_empty() => change(&property.value()?, rest, value)?,
        Some(property) if value.is_none() => property.remove(),
        Some(property) => property.set_value(new()?),
        None => drop(object.append(key, new()?)),
    }
    Some(())
}

/// In place, so that the comments beside it stay.
fn replace(item: CstNode, new: CstInputValue) -> Option<CstNode> {
    match item {
        CstNode::Container(CstContainerNode::Object(old)) => old.replace_with(new),
        CstNode::Container(CstContainerNode::Array(old)) => old.replace_with(new),
        CstNode::Leaf(CstLeafNode::StringLit(old)) => old.replace_with(new),
        CstNode::Leaf(CstLeafNode::NumberLit(old)) => old.replace_with(new),
        CstNode::Leaf(CstLeafNode::BooleanLit(old)) => old.replace_with(new),
        CstNode::Leaf(CstLeafNode::NullKeyword(old)) => old.replace_with(new),
        _ => None,
    }
}

/// `value` inside the objects and lists that `steps` call for.
fn nested(steps: &[Step], value: &Value) -> Option<CstInputValue> {
    steps.iter().rev().try_fold(to_cst(value), |inner, step| match step {
        Step::Key(key) => Some(CstInputValue::Object(vec![(key.clone(), inner)])),
        Step::Index(index) => (*index == 0).then(|| CstInputValue::Array(vec![inner])),
    })
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter().map(|(key, item)| (key.clone(), to_cst(item))).collect(),
        ),
    }
}

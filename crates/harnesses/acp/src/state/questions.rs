//! What an agent asks the user: a form by `elicitation/create`, or Qwen's questions, which come as a
//! request for permission.

use std::collections::HashMap;

use drover_domain::{Chosen, Question, Ticket, json};
use drover_rpc::PeerId;
use serde_json::{Map, Value, json};

use crate::link::Connection;

const MAX_QUESTIONS: usize = 10;
const MAX_BYTES: usize = 32 << 10;
const MAX_OPEN: usize = 16;

#[derive(Default)]
pub struct OpenForms(HashMap<Ticket, (PeerId, Form)>);

pub struct Form {
    fields: Vec<Field>,
    kind: FormKind,
}

enum FormKind {
    Elicitation,
    /// It has no fields, and only asks whether to go on.
    Confirmation,
    /// With the id of the option that submits the answers.
    Permission(Value),
}

struct Field {
    question: Question,
    /// The JSON type of its value.
    kind: String,
    /// The value of each option, by its label.
    values: Vec<(String, Value)>,
    /// The field that takes an answer which is none of the options.
    other: Option<String>,
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

impl Form {
    /// `None` for one that asks for a secret, which would stay in the chat, or that is no form.
    pub fn of_elicitation(request: &Value) -> Option<Self> {
        let message = text(request, "/message");
        let schema = request.get("requestedSchema")?;
        let properties =
            schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        if properties.is_empty() {
            let field = Field::new("go", "", message, &json!({ "type": "boolean" }));
            return Some(Self { fields: vec![field], kind: FormKind::Confirmation });
        }
        let mut fields: Vec<Field> = Vec::new();
        for (key, property) in &properties {
            let mut marks = property.get("_meta").and_then(Value::as_object).into_iter().flatten();
            let is_secret = marks.any(|(_, it)| it.get("isSecret") == Some(&Value::Bool(true)));
            if is_secret || text(property, "/format") == "password" {
                return None;
            }
            // Claude and Codex each add a field for words of the user's own to a choice.
            let choice =
                key.strip_suffix("_custom").unwrap_or(text(property, "/_meta/codex/questionId"));
            if let Some(field) = fields.iter_mut().find(|it| it.question.question_id == choice) {
                field.other = Some(key.clone());
                continue;
            }
            let (title, description) = (text(property, "/title"), text(property, "/description"));
            fields.push(if property.pointer("/_meta/codex").is_some() {
                Field::new(key, description, title, property)
            } else {
                let lead = if fields.is_empty() { message } else { "" };
                let header = if title.is_empty() { key } else { title };
                Field::new(key, header, format!("{lead}\n{description}").trim(), property)
            });
        }
        Some(Self { fields, kind: FormKind::Elicitation })
    }

    /// `None` for an ordinary request for permission.
    pub fn of_permission(request: &Value) -> Option<Self> {
        let asked = request.pointer("/toolCall/_meta/qwenQuestions")?.as_array()?;
        let submit =
            list(request, "/options").iter().find(|it| text(it, "/kind") == "allow_once")?;
        let field = |(number, asked): (usize, &Value)| {
            let option = |it: &Value| json!({ "const": it.get("label"), "description": it.get("description") });
            let options: Value = list(asked, "/options").iter().map(option).collect();
            let is_multiple = asked.get("multiSelect") == Some(&Value::Bool(true));
            let property =
                json!({ "type": if is_multiple { "array" } else { "string" }, "oneOf": options });
            Field::new(
                &number.to_string(),
                text(asked, "/header"),
                text(asked, "/question"),
                &property,
            )
        };
        Some(Self {
            fields: asked.iter().enumerate().map(field).collect(),
            kind: FormKind::Permission(submit.get("optionId")?.clone()),
        })
    }

    /// With no answers, the agent goes on without them.
    fn response(&self, chosen: &Chosen) -> Value {
        let answers =
            self.fields.iter().filter_map(|it| Some((it, chosen.get(&it.question.question_id)?)));
        if let FormKind::Permission(submit) = &self.kind {
            let words = |(field, typed): (&Field, &Vec<String>)| {
                (field.question.question_id.clone(), field.labels_in(typed).join(", ").into())
            };
            let answers: Map<_, _> = answers.map(words).collect();
            return json!({ "outcome": { "outcome": "selected", "optionId": submit }, "answers": answers });
        }
        let content: Map<_, _> = answers.filter_map(|(field, typed)| field.entry(typed)).collect();
        match self.kind {
            FormKind::Confirmation if content.values().any(|it| it == true) => {
                json!({ "action": "accept", "content": {} })
            }
            FormKind::Elicitation if !content.is_empty() => {
                json!({ "action": "accept", "content": content })
            }
            _ => json!({ "action": "decline" }),
        }
    }

    /// Says so in each question whose answer does not fit. Returns whether there is one.
    fn marks_unfit(&mut self, chosen: &Chosen) -> bool {
        if matches!(self.kind, FormKind::Permission(_)) {
            return false;
        }
        let mut has_any = false;
        for field in &mut self.fields {
            let typed = chosen.get(&field.question.question_id).filter(|it| !it.is_empty());
            if typed.is_some_and(|it| field.entry(it).is_none()) {
                let wanted =
                    if field.values.is_empty() { "a number" } else { "one of the options" };
                let (hint, text) = (
                    format!("The agent takes only {wanted} here.\n"),
                    &mut field.question.question,
                );
                *text = format!("{hint}{}", text.trim_start_matches(&hint));
                has_any = true;
            }
        }
        has_any
    }

    fn cancellation(&self) -> Value {
        match self.kind {
            FormKind::Permission(_) => json!({ "outcome": { "outcome": "cancelled" } }),
            FormKind::Elicitation | FormKind::Confirmation => json!({ "action": "cancel" }),
        }
    }
}

impl Field {
    fn new(key: &str, header: &str, words: &str, property: &Value) -> Self {
        let kind = text(property, "/type");
        let titled =
            ["/oneOf", "/items/anyOf"].into_iter().flat_map(|it| list(property, it)).cloned();
        let plain = ["/enum", "/items/enum"].into_iter().flat_map(|it| list(property, it));
        let yes_or_no =
            [json!({ "const": true, "title": "Yes" }), json!({ "const": false, "title": "No" })];
        let choices = titled
            .chain(plain.map(|it| json!({ "const": it })))
            .chain(yes_or_no.into_iter().filter(|_| kind == "boolean"));

        let (mut options, mut values) = (Vec::new(), Vec::new());
        for choice in choices {
            let value = choice.get("const").cloned().unwrap_or_default();
            let label = choice.get("title").filter(|it| it.is_string()).unwrap_or(&value);
            let label = label.as_str().map_or_else(|| label.to_string(), str::to_owned);
            let parts = [("label", &*label), ("description", text(&choice, "/description"))];
            let parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
            options.push(parts.map(|(name, text)| (name.to_owned(), text.into())).collect());
            values.push((label, value));
        }
        let several = if kind == "array" {
            "\nTo choose several, type their numbers, as in: 1, 3"
        } else {
            ""
        };
        let header = if header.is_empty() { "Question" } else { header };
        let question = Question {
            question_id: key.to_owned(),
            header: header.to_owned(),
            question: format!("{}{several}", if words.is_empty() { header } else { words }),
            options,
        };
        Self { question, kind: kind.to_owned(), values, other: None }
    }

    fn value_of(&self, label: &str) -> Option<&Value> {
        self.values.iter().find(|(own, _)| own == label).map(|(_, value)| value)
    }

    /// Reads `1, 3` as two options, where several may be chosen.
    fn labels_in(&self, typed: &[String]) -> Vec<String> {
        let parts = typed.iter().flat_map(|it| it.split(',')).map(|it| self.question.read(it));
        let parts: Vec<_> = parts.collect();
        let is_list = self.kind == "array" && parts.iter().all(|it| self.value_of(it).is_some());
        if is_list { parts } else { typed.to_vec() }
    }

    /// `None` for an answer that the form has no place for.
    fn entry(&self, typed: &[String]) -> Option<(String, Value)> {
        let (key, words) = (self.question.question_id.clone(), typed.join(", "));
        let values: Option<Vec<_>> =
            self.labels_in(typed).iter().map(|it| self.value_of(it).cloned()).collect();
        Some(match (values, self.kind.as_str()) {
            (Some(values), "array") => (key, values.into()),
            (Some(values), _) => (key, values.into_iter().next()?),
            (None, _) if !self.values.is_empty() => (self.other.clone()?, words.into()),
            (None, "number" | "integer") => (key, Value::Number(words.parse().ok()?)),
            (None, _) => (key, words.into()),
        })
    }
}

impl OpenForms {
    /// Returns the questions, unless the form is too large to show, in which case it is declined.
    pub fn open(
        &mut self,
        connection: &Connection,
        id: PeerId,
        ticket: Ticket,
        form: Form,
    ) -> Option<Vec<Question>> {
        let questions: Vec<_> = form.fields.iter().map(|it| it.question.clone()).collect();
        let fits =
            (1..=MAX_QUESTIONS).contains(&questions.len()) && json::size(&questions) <= MAX_BYTES;
        if !fits || self.0.len() >= MAX_OPEN {
            let _ = connection.respond(&id, form.response(&Chosen::new()));
            return None;
        }
        self.0.insert(ticket, (id, form));
        Some(questions)
    }

    /// Gives back a form that has no place for one of the answers, so that it is asked again.
    pub fn reply(
        &mut self,
        connection: &Connection,
        ticket: Ticket,
        chosen: &Chosen,
    ) -> Option<(PeerId, Form)> {
        let (id, mut form) = self.0.remove(&ticket)?;
        if form.marks_unfit(chosen) {
            return Some((id, form));
        }
        let _ = connection.respond(&id, form.response(chosen));
        None
    }

    pub fn withdraw(&mut self, connection: &Connection, request: &PeerId) -> Option<Ticket> {
        let (ticket, (id, form)) = self.0.extract_if(|_, (id, _)| id == request).next()?;
        let _ = connection.respond(&id, form.cancellation());
        Some(ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cancel_all(&mut self, connection: &Connection) {
        self.0
            .drain()
            .for_each(|(_, (id, form))| drop(connection.respond(&id, form.cancellation())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(properties: &Value) -> Option<Form> {
        Form::of_elicitation(
            &json!({ "message": "Set up", "requestedSchema": { "properties": properties } }),
        )
    }

    fn answer(form: &Form, typed: &[(&str, &str)]) -> Value {
        form.response(
            &typed
                .iter()
                .map(|(key, text)| ((*key).to_owned(), vec![(*text).to_owned()]))
                .collect(),
        )
    }

    #[test]
    fn each_answer_gets_the_type_of_its_field() {
        let form = form(&json!({
            "size": { "type": "string", "oneOf": [{ "const": "s", "title": "Small" }] },
            "size_custom": { "type": "string" },
            "tags": { "type": "array", "items": { "enum": ["a", "b", "c, d"] } },
            "port": { "type": "integer" },
            "tls": { "type": "boolean" },
        }))
        .unwrap();
        assert_eq!(form.fields.len(), 4);
        assert_eq!(
            answer(&form, &[("size", "Small"), ("tags", "1, 3"), ("port", "80"), ("tls", "No")])["content"],
            json!({ "size": "s", "tags": ["a", "c, d"], "port": 80, "tls": false })
        );
        assert_eq!(
            answer(&form, &[("size", "huge"), ("tags", "c, d"), ("port", "any")])["content"],
            json!({ "size_custom": "huge", "tags": ["c, d"] })
        );
        assert_eq!(answer(&form, &[]), json!({ "action": "decline" }));
    }

    #[test]
    fn only_a_yes_confirms_and_no_secret_is_asked_for() {
        let bare = form(&json!({})).unwrap();
        for (typed, action) in [("Yes", "accept"), ("No", "decline"), ("perhaps", "decline")] {
            assert_eq!(answer(&bare, &[("go", typed)])["action"], action);
        }
        assert!(form(&json!({ "key": { "_meta": { "maker": { "isSecret": true } } } })).is_none());
    }
}

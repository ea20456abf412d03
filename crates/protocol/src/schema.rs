//! The protocol as one JSON Schema, from which the manual's copy and the page's types are made.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::{
    CONNECT, ConnectParams, ErrorShape, Event, Hello, Method, Scope, VERSION, events, methods,
};

/// The schema has no root type. `methods`, `events` and `error` each refer into `$defs`.
pub fn schema() -> Value {
    let mut builder = Builder {
        sent: SchemaSettings::draft2020_12().for_serialize().into_generator(),
        params: Map::new(),
        methods: Map::new(),
        events: Map::new(),
    };
    builder.call::<ConnectParams, Hello>(CONNECT, None);
    methods::describe(&mut builder);
    events::describe(&mut builder);
    let error = builder.sent.subschema_for::<ErrorShape>();
    let mut definitions = builder.sent.take_definitions(true);
    definitions.extend(builder.params);
    definitions.sort_keys();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": format!("Drover's gateway protocol, version {VERSION}"),
        "methods": builder.methods,
        "events": builder.events,
        "error": error,
        "$defs": definitions,
    })
}

pub(crate) struct Builder {
    /// Describes what the gateway sends.
    sent: SchemaGenerator,
    params: Map<String, Value>,
    methods: Map<String, Value>,
    events: Map<String, Value>,
}

impl Builder {
    pub(crate) fn method<M: Method>(&mut self) {
        self.call::<M::Params, M::Response>(M::NAME, Some(M::SCOPE));
    }

    pub(crate) fn event<E: Event>(&mut self) {
        self.events.insert(E::NAME.to_owned(), self.sent.subschema_for::<E>().into());
    }

    fn call<Params: JsonSchema, Response: JsonSchema>(&mut self, name: &str, scope: Option<Scope>) {
        // Parameters hold no references, since a type may require less where it is read than where it is sent.
        let received = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let params = Params::schema_name();
        let method = json!({
            "scope": scope,
            "params": { "$ref": format!("#/$defs/{params}") },
            "response": self.sent.subschema_for::<Response>(),
        });
        self.methods.insert(name.to_owned(), method);
        self.params
            .insert(params.into(), received.into_generator().subschema_for::<Params>().into());
    }
}

use std::sync::Arc;

use drover_domain::{Demand, Failure, Image, ToolCall, ToolSchema};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::TurnTools;

type Planner =
    dyn Fn(Value, Arc<TurnTools>) -> BoxFuture<'static, Result<Plan, ToolError>> + Send + Sync;

pub struct Tool {
    pub schema: ToolSchema,
    pub group: Group,
    pub is_owners: bool,
    /// Calls that come with it wait for it, and it for them, since their order may matter.
    pub runs_alone: bool,
    pub(crate) planner: Box<Planner>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Group {
    Files,
    Commands,
    Sessions,
    Messaging,
    Automation,
    Plugin(String),
    /// It only leads to other tools.
    Control,
}

/// What a call will do, worked out with no effect, so that it can be shown before it is allowed.
pub struct Plan {
    pub call: ToolCall,
    pub needs_permission: bool,
    /// With one, only a person can allow it, whatever the profile.
    pub demand: Option<Demand>,
    pub(crate) run: BoxFuture<'static, Result<Output, ToolError>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
}

/// It goes back to the model, and says what to do instead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(pub String);

impl Tool {
    /// Its parameters are the fields of `P`, and their doc comments are what the model reads.
    pub fn new<P, F>(
        name: &str,
        description: &str,
        group: Group,
        plan: impl Fn(P, Arc<TurnTools>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Plan, ToolError>> + Send + 'static,
    {
        let schema = ToolSchema {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: parameters::<P>(),
        };
        Self::untyped(schema, group, move |mut params, turn_tools| {
            // Some models fill in every parameter, and give `null` for those that they do not mean.
            params
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|_, value| !value.is_null()));
            match serde_path_to_error::deserialize(params) {
                Ok(params) => plan(params, turn_tools).boxed(),
                Err(error) => {
                    std::future::ready(Err(format!("Invalid arguments: {error}.").into())).boxed()
                }
            }
        })
    }

    pub fn untyped(
        schema: ToolSchema,
        group: Group,
        plan: impl Fn(Value, Arc<TurnTools>) -> BoxFuture<'static, Result<Plan, ToolError>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { schema, group, is_owners: false, runs_alone: false, planner: Box::new(plan) }
    }

    pub fn alone(self) -> Self {
        Self { runs_alone: true, ..self }
    }

    pub fn for_owners(self) -> Self {
        Self { is_owners: true, ..self }
    }

    pub fn name(&self) -> &str {
        &self.schema.name
    }
}

/// As short as it can be, since every request carries it.
fn parameters<P: JsonSchema>() -> Value {
    let trim = RecursiveTransform(|schema: &mut Schema| {
        for key in ["$schema", "title", "format", "default", "minimum"] {
            schema.remove(key);
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some(kind) = schema.get("type").and_then(|it| it.get(0)).cloned() {
            schema.insert("type".to_owned(), kind);
        }
    });
    let settings =
        SchemaSettings::draft07().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    settings.with_transform(trim).into_generator().into_root_schema_for::<P>().to_value()
}

impl Plan {
    pub fn new<O: Into<Output>>(
        call: ToolCall,
        run: impl Future<Output = Result<O, ToolError>> + Send + 'static,
    ) -> Self {
        Self {
            call,
            needs_permission: true,
            demand: None,
            run: run.map(|it| it.map(Into::into)).boxed(),
        }
    }

    /// One that no permission profile is asked about.
    pub fn free<O: Into<Output>>(
        title: impl Into<String>,
        run: impl Future<Output = Result<O, ToolError>> + Send + 'static,
    ) -> Self {
        Self::new(ToolCall { title: title.into(), ..ToolCall::default() }, run).asking(false)
    }

    pub fn confirmed(self, reason: String) -> Self {
        Self { demand: Some(Demand::each_time(reason)), ..self }
    }

    pub fn asking(self, needs_permission: bool) -> Self {
        Self { needs_permission, ..self }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        value.to_string().into()
    }
}

impl From<ToolError> for Output {
    fn from(ToolError(text): ToolError) -> Self {
        Self { text: format!("Error: {text}"), images: Vec::new(), is_error: true }
    }
}

impl From<String> for ToolError {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for ToolError {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        Self(failure.message)
    }
}

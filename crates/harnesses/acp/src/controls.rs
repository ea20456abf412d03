//! What an agent advertises as settable, in one shape whichever of three ways it says so.

use agent_client_protocol_schema::v1 as acp;
use agent_client_protocol_schema::v1::SessionConfigOptionCategory as Category;
use serde::Deserialize;
use serde_json::Value;

pub const ON: &str = "on";
const THINKING_IDS: [&str; 4] = ["thinking", "effort", "reasoning_effort", "thought_level"];

#[derive(Debug, Clone)]
pub struct Control {
    pub via: Via,
    category: Option<Category>,
    pub current: String,
    pub choices: Vec<Choice>,
    /// Its choices are [`ON`] and `off`, which the agent takes as a boolean.
    pub is_boolean: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Via {
    ConfigOption(String),
    SetModel,
    SetMode,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Choice {
    #[serde(rename = "modelId")]
    pub value: String,
    #[serde(default)]
    name: String,
}

/// Config options come first, so they win over the two older ways.
#[derive(Debug, Default)]
pub struct Controls(Vec<Control>);

/// `models` has no published type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Models {
    current_model_id: String,
    available_models: Vec<Choice>,
}

impl Controls {
    /// Takes in the answer to `session/new`, `load`, `resume` or `set_config_option`.
    pub fn absorb(&mut self, answer: &Value) {
        if let Some(options) = answer.get("configOptions").and_then(Value::as_array) {
            let known =
                options.iter().filter_map(|it| acp::SessionConfigOption::deserialize(it).ok());
            self.replace_options(known.collect());
        }
        if let Some(Ok(modes)) = answer.get("modes").map(acp::SessionModeState::deserialize) {
            let choices = modes.available_modes.into_iter();
            self.replace(Control {
                via: Via::SetMode,
                is_boolean: false,
                category: Some(Category::Mode),
                current: modes.current_mode_id.to_string(),
                choices: choices
                    .map(|it| Choice { value: it.id.to_string(), name: it.name })
                    .collect(),
            });
        }
        if let Some(Ok(models)) = answer.get("models").map(Models::deserialize) {
            self.replace(Control {
                via: Via::SetModel,
                is_boolean: false,
                category: Some(Category::Model),
                current: models.current_model_id,
                choices: models.available_models,
            });
        }
    }

    fn replace(&mut self, control: Control) {
        self.0.retain(|other| other.via != control.via);
        self.0.push(control);
    }

    pub fn replace_options(&mut self, options: Vec<acp::SessionConfigOption>) {
        self.0.retain(|control| !matches!(control.via, Via::ConfigOption(_)));
        self.0.splice(..0, options.into_iter().filter_map(from_option));
    }

    pub fn mode_changed(&mut self, mode: &str) {
        let by_id = Via::ConfigOption("mode".to_owned());
        let is_mode = |it: &&mut Control| it.via == by_id || it.category == Some(Category::Mode);
        for control in self.0.iter_mut().filter(is_mode) {
            mode.clone_into(&mut control.current);
        }
    }

    pub fn set_current(&mut self, via: &Via, value: &str) {
        for control in self.0.iter_mut().filter(|control| control.via == *via) {
            value.clone_into(&mut control.current);
        }
    }

    pub fn get(&self, via: &Via) -> Option<&Control> {
        self.0.iter().find(|control| control.via == *via)
    }

    pub fn by_id(&self, ids: &[&str]) -> Option<&Control> {
        ids.iter().find_map(|id| self.get(&Via::ConfigOption((*id).to_owned())))
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|control| match &control.via {
            Via::ConfigOption(id) => id,
            Via::SetModel => "model",
            Via::SetMode => "mode",
        })
    }

    fn by_category(&self, category: &Category) -> Option<&Control> {
        self.0.iter().find(|control| control.category.as_ref() == Some(category))
    }

    pub fn model(&self) -> Option<&Control> {
        self.by_id(&["model"]).or_else(|| self.by_category(&Category::Model))
    }

    pub fn mode(&self) -> Option<&Control> {
        self.by_id(&["mode"]).or_else(|| self.by_category(&Category::Mode))
    }

    pub fn models(&self) -> Vec<String> {
        self.model().into_iter().flat_map(Control::values).map(str::to_owned).collect()
    }

    pub fn modes(&self) -> Vec<String> {
        self.mode().into_iter().flat_map(Control::values).map(str::to_owned).collect()
    }

    pub fn thinking(&self) -> Option<&Control> {
        self.by_id(&THINKING_IDS).or_else(|| self.by_category(&Category::ThoughtLevel))
    }
}

fn from_option(option: acp::SessionConfigOption) -> Option<Control> {
    let (via, category) = (Via::ConfigOption(option.id.to_string()), option.category);
    let select = match option.kind {
        acp::SessionConfigKind::Select(select) => select,
        acp::SessionConfigKind::Boolean(switch) => {
            let choice =
                |(value, name): (&str, &str)| Choice { value: value.into(), name: name.into() };
            let choices = [(ON, "true"), ("off", "false")].map(choice).into();
            let current = if switch.current_value { ON } else { "off" }.to_owned();
            return Some(Control { via, category, current, choices, is_boolean: true });
        }
        _ => return None,
    };
    let choices = match select.options {
        acp::SessionConfigSelectOptions::Ungrouped(choices) => choices,
        acp::SessionConfigSelectOptions::Grouped(groups) => {
            groups.into_iter().flat_map(|group| group.options).collect()
        }
        _ => return None,
    };
    Some(Control {
        via,
        category,
        is_boolean: false,
        current: select.current_value.to_string(),
        choices: choices
            .into_iter()
            .map(|it| Choice { value: it.value.to_string(), name: it.name })
            .collect(),
    })
}

impl Control {
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.choices.iter().map(|choice| choice.value.as_str())
    }

    pub fn offers(&self, value: &str) -> bool {
        self.values().any(|offered| offered == value)
    }

    /// The one value that `wanted` means: itself, or the only choice that goes by that name.
    pub fn resolve(&self, wanted: &str) -> Option<&str> {
        let goes_by = |choice: &&Choice| {
            // Agents dress ids up: `provider/id`, `scheme://…#id`, `$runtime|openai|id(openai)`.
            let bare =
                choice.value.rsplit(['/', '#', '|']).next().and_then(|it| it.split('(').next());
            [Some(&*choice.value), Some(&*choice.name), bare]
                .into_iter()
                .flatten()
                .any(|name| name.eq_ignore_ascii_case(wanted))
        };
        self.values().find(|value| *value == wanted).or_else(|| {
            let mut named = self.choices.iter().filter(goes_by);
            named.next().filter(|_| named.next().is_none()).map(|choice| choice.value.as_str())
        })
    }
}

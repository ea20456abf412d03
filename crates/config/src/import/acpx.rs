//! The agents that were defined in acpx's own config rather than in OpenClaw's.

use std::io::ErrorKind;
use std::path::Path;

use drover_domain::HarnessId;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Import, Section};
use crate::load::openclaw;
use crate::load::source::read_text;
use crate::secrets::variables;
use crate::{KeyPath, expand_home};

const FILE: &str = "~/.acpx/config.json";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    agents: IndexMap<HarnessId, Launch>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an agent needs an `argv` or a `command`")]
enum Launch {
    Words { argv: Vec<String> },
    Line { command: String, args: Option<Vec<String>> },
}

impl Launch {
    /// acpx expands no variables, so what looks like one stays text.
    fn settings(&self) -> Value {
        let (command, args) = match self {
            Self::Words { argv } => (argv.first(), argv.get(1..)),
            Self::Line { command, args } => (Some(command), args.as_deref()),
        };
        let escape = |word: &String| variables::escape(word);
        let command = command.map(escape);
        match args {
            Some(args) => {
                json!({ "command": command, "args": args.iter().map(escape).collect::<Value>() })
            }
            None => json!({ "command": command }),
        }
    }
}

impl Import {
    /// An agent that OpenClaw's config defines too keeps that definition.
    pub(super) fn adopt_acpx_agents(&mut self, value: &mut Value) {
        let file = expand_home(Path::new(FILE));
        let agents = KeyPath::of(&["acp", "agents"]);
        let settings = match read_text(&file) {
            Ok(text) => serde_json::from_str::<Settings>(text.trim_start_matches('\u{feff}'))
                .map_err(|it| it.to_string()),
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => Err(error.to_string()),
        };
        let settings = match settings {
            Ok(settings) => settings,
            Err(cause) => {
                let note = format!("the agents of {FILE} are left out; add them here ({cause})");
                return self.note(Section::Pending, agents, note);
            }
        };
        for (id, launch) in settings.agents {
            let id = id.as_str();
            let is_defined = |home: &KeyPath| home.key("agents").key(id).find(value).is_some();
            if !openclaw::acp_homes().iter().any(is_defined)
                && let Some(all) = object_at(value, &["acp", "agents"])
            {
                all.insert(id.to_owned(), launch.settings());
                self.note(Section::Carried, agents.key(id), format!("from {FILE}"));
            }
        }
    }
}

/// Made where it is missing. `None` if something else stands there, which the loader then names.
pub(super) fn object_at<'a>(
    value: &'a mut Value,
    keys: &[&str],
) -> Option<&'a mut Map<String, Value>> {
    keys.iter().try_fold(value.as_object_mut()?, |object, key| {
        object.entry(*key).or_insert_with(|| json!({})).as_object_mut()
    })
}

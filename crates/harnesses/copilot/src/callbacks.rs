//! `hooksConfig`: a command for each of the SDK's own callbacks. It reads the input, and may print the output.

use std::time::Duration;

use drover_config::{Callback, CallbackCommand, Copilot};
use drover_process::{Helpers, Program};
use serde::Deserialize;
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invocation {
    hook_type: String,
    input: Value,
}

impl Invocation {
    /// A guard that fails denies the call. Any other failure is only logged.
    pub async fn answer(self, settings: &Copilot, helpers: &Helpers) -> Value {
        let Some((callback, command)) =
            settings.hooks_config.iter().find(|(it, _)| it.to_string() == self.hook_type)
        else {
            return json!({ "output": {} });
        };
        let CallbackCommand { command, args, timeout_ms } = command.clone();
        let program = Program {
            command,
            args,
            cwd: settings.folder.clone(),
            passed: Vec::new(),
            env: Vec::new(),
        };
        let deadline = timeout_ms.map_or(DEADLINE, |ms| Duration::from_millis(ms.get()));
        let printed = helpers
            .run(&program, &self.input.to_string(), deadline)
            .await
            .map_err(|error| error.to_string());
        let output = printed.and_then(|printed| match printed.trim_ascii() {
            [] => Ok(json!({})),
            text => serde_json::from_slice(text)
                .map(Value::Object)
                .map_err(|_| "printed no JSON object".to_owned()),
        });
        let output = output.unwrap_or_else(|problem| {
            let reason =
                format!("The {callback} command of {}.hooksConfig {problem}.", Copilot::KEY);
            tracing::warn!("{reason}");
            if *callback == Callback::PreToolUse {
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
            } else {
                json!({})
            }
        });
        json!({ "output": output })
    }
}

//! `hooksConfig`: a command for each of the SDK's own callbacks. It reads the input, and may print the output.

use std::time::Duration;

use drover_config::{Callback, CallbackCommand, Config, Copilot};
use drover_process::{Helpers, Program};
use serde::Deserialize;
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invocation {
    pub session_id: String,
    hook_type: String,
    input: Value,
}

impl Invocation {
    /// The reason, if `answer` turns the user's message away. The CLI then says nothing of it.
    pub fn block(&self, answer: &Value) -> Option<String> {
        let field = |name| answer.get("output")?.get(name)?.as_str();
        let is_block = self.hook_type == Callback::UserPromptSubmitted.to_string()
            && field("decision") == Some("block");
        is_block.then(|| field("reason").unwrap_or("it gave no reason").to_owned())
    }

    /// A guard that fails denies the call. Any other failure is only logged.
    pub async fn answer(&self, config: &Config, helpers: &Helpers) -> Value {
        let settings = config.copilot();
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
            .run(&program, &config.redactor.clean(self.input.to_string()), deadline)
            .await
            .map_err(|error| error.to_string());
        let output = printed.and_then(|printed| match printed.trim_ascii() {
            [] => Ok(json!({})),
            text => drover_domain::json::from_slice_whole(text)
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

//! Calls of an agent's own tools. It runs them itself, and they pass as much of the wrapper as they can.

use drover_domain::text::abridge;
use drover_domain::{Demand, Notice, ToolCall, TurnEvent};
use drover_hooks::{Hook, ToolRuling};
use serde_json::{Value, json};

use crate::wrapper::{SHOWN_OUTPUT_BYTES, cleaned};
use crate::{ToolError, TurnTools};

impl TurnTools {
    pub async fn show_foreign(&self, mut call: ToolCall) {
        let redactor = &self.toolbox.config().redactor;
        call.output = abridge(&redactor.clean(call.output), SHOWN_OUTPUT_BYTES).into_owned();
        self.toolbox.tool_events.event(TurnEvent::Tool(Box::new(cleaned(call, redactor)))).await;
    }

    /// Puts it to the permission profile, and to a person if need be or on `demand`.
    pub async fn permit_foreign(&self, call: ToolCall, demand: Option<Demand>) -> bool {
        let call = cleaned(call, &self.toolbox.config().redactor);
        let verdict =
            self.ended.run_until_cancelled(self.toolbox.tool_events.ask(&call, demand)).await;
        verdict.is_some_and(|it| it.is_ok())
    }

    /// `before_tool_call`, for which `call.input` is the arguments. An error is why it must not run.
    pub async fn guard_foreign(&self, name: &str, call: ToolCall) -> Result<(), ToolError> {
        let toolbox = &self.toolbox;
        let event = || self.foreign_event(name, &call);
        let guard = async {
            let ToolRuling { params, demands } =
                toolbox.tool_context.hooks.before_tool_call(call.input.clone(), event).await?;
            if params != call.input {
                let text = format!(
                    "A plugin changed the arguments of {name}. That has no effect on the agent's own tools; a plugin can only block them."
                );
                toolbox.tool_events.event(TurnEvent::Notice(Notice::warning(text))).await;
            }
            let shown = cleaned(call.clone(), &toolbox.config().redactor);
            for demand in demands {
                toolbox.tool_events.ask(&shown, Some(demand)).await?;
            }
            Ok(())
        };
        self.ended.run_until_cancelled(guard).await.unwrap_or(Err("The turn was stopped.".into()))
    }

    /// `after_tool_call`.
    pub fn observe_foreign(&self, name: &str, call: &ToolCall) {
        let toolbox = &self.toolbox;
        toolbox.tool_context.hooks.observe(Hook::AfterToolCall, || {
            let result = toolbox.config().redactor.clean(call.output.as_str());
            let own =
                json!({ "params": call.input, "result": abridge(&result, self.output_limit) });
            drover_hooks::joined(self.foreign_event(name, call), own)
        });
    }

    fn foreign_event(&self, name: &str, call: &ToolCall) -> Value {
        self.event(
            json!({ "toolName": name, "toolCallId": call.id, "isControl": false, "isNative": true }),
        )
    }
}

//! The one way to a tool: policy, loop detection, hooks, approval, the call, and its bounded result.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use drover_config::Ask;
use drover_domain::text::{abridge, excerpt, list};
use drover_domain::{Demand, Redactor, Signal, ToolCall, ToolKind, ToolStatus, TurnEvent};
use drover_hooks::{Hook, ToolRuling};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{Group, Output, Plan, Tool, ToolError, TurnTools, surface};

const REMEMBERED_CALLS: usize = 30;
/// A call that has had one result this often among those is refused.
const MAX_REPEATS: usize = 5;
pub const SHOWN_OUTPUT_BYTES: usize = 16 << 10;
const STUCK: &str = "This exact call has had the same result several times, so it was not run again. Do something else, or tell the user what stands in the way.";

impl TurnTools {
    /// A call by the model. Whatever goes wrong is in the output.
    pub async fn call(self: &Arc<Self>, id: &str, name: &str, params: Value) -> Output {
        match self.surface.control(name) {
            Some(_) if name == surface::CALL => match surface::unwrap_call(params) {
                Ok((name, params)) => self.call_nested(id, &name, params).await,
                Err(error) => self.wrap(id, name, Err(error), Value::Null).await,
            },
            Some(control) => self.wrap(id, name, Ok(control), params).await,
            None => self.call_nested(id, name, params).await,
        }
    }

    /// One that cannot be of a tool that only leads to others.
    pub async fn call_nested(self: &Arc<Self>, id: &str, name: &str, params: Value) -> Output {
        let tool = self.find(name).ok_or_else(|| {
            let known = list(self.catalogue.iter().map(|tool| tool.name()));
            format!(
                "There is no tool {:?} for this session and sender. There are: {}.",
                excerpt(name, 80),
                excerpt(&known, 2000)
            )
            .into()
        });
        self.wrap(id, name, tool, params).await
    }

    /// Whether the model has kept on after it was told that it goes round in circles.
    pub fn is_stuck(&self) -> bool {
        let refusal = hash(&Output::from(ToolError::from(STUCK)).text);
        self.recent.lock().iter().filter(|(_, result)| *result == refusal).count() >= MAX_REPEATS
    }

    async fn wrap(
        self: &Arc<Self>,
        id: &str,
        name: &str,
        tool: Result<&Arc<Tool>, ToolError>,
        params: Value,
    ) -> Output {
        let hooks = &self.toolbox.tool_context.hooks;
        let redactor = &self.toolbox.config().redactor;
        let started = Instant::now();
        let mut call = ToolCall {
            id: id.to_owned(),
            title: name.to_owned(),
            input: params.clone(),
            ..ToolCall::default()
        };
        let signature = hash(&(name, params.to_string()));
        let mut params = params;
        let attempt = async {
            self.check_for_a_loop(signature)?;
            self.attempt(tool?, &mut params, &mut call).await
        };
        let result = self.ended.run_until_cancelled(attempt).await.unwrap_or_else(|| Err("The turn was stopped before this call had finished. It may have had some of its effect.".into()));
        let mut output = result.unwrap_or_else(Output::from);
        output.text = abridge(&redactor.clean(output.text), self.output_limit).into_owned();
        self.remember(signature, &output);

        let event = || {
            self.event(json!({ "toolName": name, "toolCallId": id, "params": params, "isError": output.is_error }))
        };
        let text = hooks
            .rewrite(Hook::ToolResultPersist, output.text.clone(), event)
            .await
            .unwrap_or_default();
        let ending = || json!({ "result": text, "error": output.is_error.then_some(&text), "durationMs": started.elapsed().as_millis() });
        hooks.observe(Hook::AfterToolCall, || drover_hooks::joined(event(), ending()));
        output.text = if text.is_empty() {
            "(no output)".to_owned()
        } else {
            abridge(&text, self.output_limit * 2).into_owned()
        };
        call.status = if output.is_error { ToolStatus::Failed } else { ToolStatus::Completed };
        call.output = abridge(&output.text, SHOWN_OUTPUT_BYTES).into_owned();
        self.toolbox.tool_events.event(TurnEvent::Tool(Box::new(cleaned(call, redactor)))).await;
        output
    }

    /// Keeps `params` and `call` at what is known so far.
    async fn attempt(
        self: &Arc<Self>,
        tool: &Tool,
        params: &mut Value,
        call: &mut ToolCall,
    ) -> Result<Output, ToolError> {
        let toolbox = &self.toolbox;
        let name = tool.name();
        let given = match &*params {
            cut if drover_domain::json::is_pruned(cut) => return Err("The arguments hold too many values, so the call was not run. Send fewer at once.".into()),
            Value::Object(_) => params.clone(),
            Value::Null => json!({}),
            Value::String(text) if text.trim().is_empty() => json!({}),
            _ => return Err("The arguments are no valid JSON object; perhaps they were cut off. Send the call again.".into()),
        };
        let event = || {
            self.event(json!({ "toolName": name, "toolCallId": call.id, "isControl": tool.group == Group::Control }))
        };
        let ToolRuling { params: ruled, mut demands } =
            toolbox.tool_context.hooks.before_tool_call(given, event).await?;
        params.clone_from(&ruled);

        let Plan { call: planned, needs_permission, demand, run } =
            (tool.planner)(ruled, Arc::clone(self)).await?;
        demands.extend(demand);
        let input = if planned.kind == ToolKind::Other && planned.input.is_null() {
            params.clone()
        } else {
            planned.input
        };
        *call =
            cleaned(ToolCall { id: call.id.clone(), input, ..planned }, &toolbox.config().redactor);
        let always_asks = || {
            toolbox
                .config()
                .tool_settings(&toolbox.agent)
                .any(|it| it.exec.ask == Some(Ask::Always))
        };
        if call.kind == ToolKind::Execute && always_asks() {
            demands.push(Demand::each_time("tools.exec.ask is \"always\".".to_owned()));
        }
        // A person who meets a demand has seen the call, so the profile need not ask again.
        let requests: Vec<_> = if demands.is_empty() {
            needs_permission.then_some(None).into_iter().collect()
        } else {
            demands.into_iter().map(Some).collect()
        };
        if !requests.is_empty() {
            toolbox.tool_events.event(TurnEvent::Tool(Box::new(call.clone()))).await;
        }
        for demand in requests {
            toolbox.tool_events.ask(call, demand).await?;
        }
        if self.turn.announces_effects && !matches!(call.kind, ToolKind::Read | ToolKind::Search) {
            toolbox.tool_events.await_permission(Signal::Effect).await?;
        }
        call.status = ToolStatus::Running;
        toolbox.tool_events.event(TurnEvent::Tool(Box::new(call.clone()))).await;
        run.await
    }

    fn check_for_a_loop(&self, signature: u64) -> Result<(), ToolError> {
        let is_on = self
            .toolbox
            .config()
            .tool_settings(&self.toolbox.agent)
            .find_map(|it| it.loop_detection.enabled)
            != Some(false);
        let recent = self.recent.lock();
        let refusal = hash(&Output::from(ToolError::from(STUCK)).text);
        // Another call that has had a new result since may have changed what this one gives.
        let is_news = |(index, entry): (usize, &(u64, u64))| {
            entry.1 != refusal && !recent.iter().take(index).any(|earlier| earlier == entry)
        };
        let quiet_since = recent.iter().enumerate().rposition(is_news).unwrap_or_default();
        let repeats =
            recent.iter().skip(quiet_since).filter(|(call, _)| *call == signature).count();
        if is_on && repeats >= MAX_REPEATS { Err(STUCK.into()) } else { Ok(()) }
    }

    fn remember(&self, signature: u64, output: &Output) {
        let mut recent = self.recent.lock();
        recent.push_back((signature, hash(&output.text)));
        if recent.len() > REMEMBERED_CALLS {
            recent.pop_front();
        }
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn cleaned(mut call: ToolCall, redactor: &Redactor) -> ToolCall {
    let in_diffs =
        call.diffs.iter_mut().flat_map(|diff| diff.old.iter_mut().chain([&mut diff.new]));
    for text in in_diffs.chain(&mut call.command).chain([&mut call.title]) {
        *text = redactor.clean(std::mem::take(text));
    }
    redactor.clean_json(&mut call.input);
    call
}

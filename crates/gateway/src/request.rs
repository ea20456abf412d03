use drover_domain::chat::INTERNAL_CHANNEL;
use drover_domain::{CallerVariables, RunId};
use drover_engine::{Arrival, Lane, Selector, TurnRequest};
use drover_protocol::AgentParams;

/// The lanes in which OpenClaw runs work that no person is waiting for.
const BACKGROUND_LANES: [&str; 4] = ["background", "cron", "nested", "subagent"];

/// What an `agent` call asks for. A run without a gateway takes the same way.
pub fn turn_request(params: AgentParams) -> TurnRequest {
    let AgentParams { agent_id: agent, session_key: key, session_id: id, to, .. } = params;
    // A recipient is on the channel that the call names, unless it says so itself.
    let to = to.map(|to| match &params.channel {
        Some(channel) if !to.contains(':') => format!("{channel}:{to}"),
        _ => to,
    });
    let is_background = params.lane.is_some_and(|lane| BACKGROUND_LANES.contains(&lane.as_str()));
    let toolchain = params.caller_env.map(|mut variables| {
        variables.retain(|name, value| std::env::var(name).ok().as_ref() != Some(value));
        variables
    });
    let passed = params.env.unwrap_or_default();
    TurnRequest {
        variables: CallerVariables {
            toolchain,
            has_passed: !passed.is_empty(),
            passed,
            ..<_>::default()
        },
        run_id: params.idempotency_key.unwrap_or_else(RunId::random),
        caller_dir: params.caller_dir,
        cwd: params.cwd,
        fresh: params.fresh.unwrap_or_default(),
        worktree: params.worktree.unwrap_or_default(),
        model: params.model,
        permissions: params.permissions,
        timeout_seconds: params.timeout,
        thinking: params.thinking.map(|level| level.to_lowercase()),
        verbose: params.verbose,
        sandbox: params.sandbox,
        attended: params.attended.unwrap_or_default(),
        waits_for_answers: params.wait_for_approval.unwrap_or_default(),
        caller: params.caller.unwrap_or_default(),
        arrival: params.queue_mode.map_or(Arrival::Call, |mode| Arrival::Chat {
            channel: INTERNAL_CHANNEL.to_owned(),
            mode: Some(mode),
        }),
        lane: if is_background { Lane::Background } else { Lane::People },
        ..TurnRequest::new(Selector { agent, key, id, to }, params.message.unwrap_or_default())
    }
}

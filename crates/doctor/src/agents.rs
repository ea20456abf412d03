//! Whether each agent has something to run on. The harnesses themselves are in `harnesses`.

use std::sync::Arc;

use drover_config::{Config, Plugins};
use drover_domain::{AgentId, Backend, Failure, FailureKind, HarnessId, Wanted};
use drover_engine::ConfigSnapshot;

use crate::{Check, Status, plugins, shell};

/// Those that the config names, or `main`.
pub fn all(config: &Config) -> Vec<AgentId> {
    let named: Vec<_> = config.agents.ids().cloned().collect();
    if named.is_empty() { vec![config.agents.default_id()] } else { named }
}

pub fn check(snapshot: &Arc<ConfigSnapshot>) -> Vec<Check> {
    let check = |agent: &AgentId| {
        let id = format!("agents.{agent}");
        match runs_on(snapshot, agent) {
            Ok(name) => Status::Ok.of(id, format!("It runs on {name}.")),
            Err(failure) => {
                let plugin = Plugins::BUILT_IN.into_iter().rfind(|id| {
                    snapshot
                        .config
                        .plugins
                        .blocker(id)
                        .is_some_and(|it| failure.message.contains(&it))
                });
                Status::Fail.of(id, &failure.message).fix(fix(
                    snapshot,
                    plugin.unwrap_or("acpx"),
                    &failure,
                ))
            }
        }
    };
    let agents = all(&snapshot.config);
    agents.iter().flat_map(|it| [check(it)].into_iter().chain(fallbacks(snapshot, it))).collect()
}

/// Nobody would learn that one cannot run until it is needed.
fn fallbacks(snapshot: &Arc<ConfigSnapshot>, agent: &AgentId) -> Vec<Check> {
    let is_on_a_model = matches!(snapshot.first_choice(agent), Ok((Backend::Model, ..)));
    let choice = snapshot.config.agents.model_of(agent).filter(|_| is_on_a_model);
    let check = |model: &String| {
        let id = format!("fallbacks.{agent}");
        let runtime = snapshot.runtimes.for_model(agent, &Wanted::explicit(model, "a fallback"));
        match runtime.and_then(|(runtime, _)| readiness(snapshot, agent, &runtime, model)) {
            Ok(how) => Status::Ok.of(id, format!("It can fall back to {model}: {how}.")),
            Err(failure) => {
                Status::Warn.of(id, format!("The fallback {model} cannot run. {failure}")).fix(
                    shell::named_in(&failure.message)
                        .unwrap_or_else(|| shell::edit_config(&snapshot.config)),
                )
            }
        }
    };
    choice.iter().flat_map(|(it, _)| it.fallbacks()).map(check).collect()
}

/// How the model's runtime would be started.
fn readiness(
    snapshot: &ConfigSnapshot,
    agent: &AgentId,
    runtime: &HarnessId,
    model: &str,
) -> Result<String, Failure> {
    let report = snapshot.runtimes.reports(agent).into_iter().find(|it| it.id == runtime.as_str());
    let how = report.map(|it| it.readiness).transpose()?.unwrap_or_default();
    snapshot.runtimes.check_key(agent, model).map(|()| how)
}

fn runs_on(snapshot: &Arc<ConfigSnapshot>, agent: &AgentId) -> Result<String, Failure> {
    let (backend, id, model) = snapshot.first_choice(agent)?;
    let Some(model) = model.filter(|_| backend == Backend::Model) else {
        return Ok(id.to_string());
    };
    readiness(snapshot, agent, &id, &model).map(|_| model)
}

/// For a failure of the runtime that this plugin provides.
pub fn fix(snapshot: &ConfigSnapshot, plugin: &str, failure: &Failure) -> String {
    let config = &snapshot.config;
    let message = &failure.message;
    let is_gated = config.plugins.blocker(plugin).is_some_and(|advice| message.contains(&advice));
    let gate = plugins::opening(&config.plugins, plugin).filter(|_| is_gated);
    let switch =
        ["acp.enabled", "acp.dispatch.enabled"].into_iter().find(|key| message.contains(key));
    (gate.or(switch.map(|key| shell::set(key, "true"))).or_else(|| shell::named_in(message)))
        .unwrap_or_else(|| match failure.kind {
            FailureKind::Launch => "drover onboard".to_owned(),
            _ => shell::edit_config(config),
        })
}

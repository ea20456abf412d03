//! `drover models`: what the built-in runtime can call, and with which keys.

mod auth;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Subcommand;
use drover_config::Config;
use drover_domain::text::list as listed;
use drover_domain::{AgentId, Failure, FailureKind, Runtimes, Wanted};
use drover_models::{GITHUB_COPILOT, Model, Models};
use drover_process::Environment;
use serde_json::{Value, json};

use crate::cli::Context;
use crate::commands::config::warn;
use crate::output::{self, Format};

/// List the models, check them, and keep their keys
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Whose models [default: the default agent's]
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<AgentId>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

const EXAMPLES: &str = "\
Examples:
  drover models status
  drover models auth add anthropic
  drover config set agents.defaults.model anthropic/claude-sonnet-5";

#[derive(Subcommand)]
enum Action {
    /// List those that the config names, and the usual one of each provider with a key
    List {
        /// Only this provider's; for github-copilot, GitHub is asked for those of the subscription
        #[arg(long, value_name = "ID")]
        provider: Option<String>,
    },
    /// Show the agent's model, its fallbacks and where their keys come from (the default); exits with 1 if the model cannot be called
    Status,
    #[command(subcommand)]
    Auth(auth::Action),
}

struct View {
    config: Arc<Config>,
    models: Models,
    runtimes: Arc<dyn Runtimes>,
    agent: AgentId,
    format: Format,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let loaded = context.config.load()?;
    warn(&loaded.warnings);
    let config = Arc::new(
        if matches!(args.action, None | Some(Action::Status | Action::List { provider: Some(_) })) {
            context.with_secrets(loaded.config)?
        } else {
            loaded.config
        },
    );
    let agent = args.agent.unwrap_or_else(|| config.agents.default_id());
    if agent != AgentId::main() && config.agents.get(&agent).is_none() {
        return Err(FailureKind::UnknownAgent.because(format!(
            "Unknown agent id \"{agent}\". Leave out --agent, or define it under agents.entries."
        )));
    }
    let models =
        Models::new(Arc::clone(&config), context.paths.clone(), Environment::of_this_process());
    let runtimes = context.system().snapshot(Config::clone(&config)).runtimes;
    let view = View { config, models, runtimes, agent, format: Format::json_if(args.json) };
    match args.action.unwrap_or(Action::Status) {
        Action::List { provider } => {
            view.list(provider.as_deref()).await.map(|()| ExitCode::SUCCESS)
        }
        Action::Status => view.status().await.map(|is_ready| ExitCode::from(u8::from(!is_ready))),
        Action::Auth(action) => auth::run(action, &view, &context).map(|()| ExitCode::SUCCESS),
    }
}

impl View {
    fn resolve(&self, name: &str) -> Result<Model, Failure> {
        self.models.resolve(&self.agent, &Wanted::explicit(name, "in the config"))
    }

    async fn list(&self, provider: Option<&str>) -> Result<(), Failure> {
        let models: Vec<_> = if provider == Some(GITHUB_COPILOT) {
            self.models.offered(&self.agent).await?
        } else {
            let resolve =
                |name: String| self.resolve(&name).inspect_err(|it| output::warn(&it.message)).ok();
            let named = self.models.names(&self.agent).into_iter().filter_map(resolve);
            named
                .filter(|it| provider.is_none_or(|id| it.provider.eq_ignore_ascii_case(id)))
                .collect()
        };
        let is_available = |model: &Model| {
            self.models.keys_for(&self.agent, model).is_ok() && self.cli_of(model).is_ok()
        };
        let input = |model: &Model| if model.takes_images { "text+image" } else { "text" };
        if self.format == Format::Json {
            let row = |it: &Model| {
                json!({
                    "key": it.name(), "api": it.api_name(), "input": input(it), "contextWindow": it.window, "thinkingLevels": it.levels,
                    "local": it.is_local(), "available": is_available(it), "runtime": it.runtime,
                })
            };
            return output::json(
                &json!({ "count": models.len(), "models": models.iter().map(row).collect::<Value>() }),
            );
        } else if models.is_empty() {
            output::note(
                "There is no model yet. Set a key such as ANTHROPIC_API_KEY, or add a provider under models.providers.",
            );
            return Ok(());
        }
        let header = ["MODEL", "INPUT", "CONTEXT", "READY", "THINKING"].map(str::to_owned).into();
        let row = |it: &Model| {
            vec![
                it.name(),
                input(it).into(),
                it.window.to_string(),
                match (is_available(it), it.is_on_a_cli) {
                    (true, _) => "yes",
                    (false, true) => "no",
                    (false, false) => "no key",
                }
                .into(),
                listed(&it.levels),
            ]
        };
        output::text(&output::table([header].into_iter().chain(models.iter().map(row))))
    }

    /// How its CLI backend would be started, if it has one.
    fn cli_of(&self, model: &Model) -> Result<Option<String>, Failure> {
        let Some(id) = model.runtime.as_ref().filter(|_| model.is_on_a_cli) else {
            return Ok(None);
        };
        let report = self.runtimes.reports(&self.agent).into_iter().find(|it| it.id == *id);
        report.map(|it| it.readiness).transpose()
    }

    /// Where its keys come from, and how it is reached in words. No provider is called.
    async fn check(&self, name: &str) -> Result<(Vec<String>, String), Failure> {
        let model = self.resolve(name)?;
        let keys = self.models.keys_for(&self.agent, &model)?;
        for key in &keys {
            self.models.reveal(key).await?;
        }
        let sources: Vec<_> = keys.into_iter().map(|key| key.source).collect();
        let how = match self.cli_of(&model)? {
            Some(cli) => format!("through {cli}"),
            None if sources.is_empty() => "with no key".to_owned(),
            None => format!("with the key in {}", listed(&sources)),
        };
        Ok((sources, how))
    }

    /// Returns whether the agent's model can be called.
    async fn status(&self) -> Result<bool, Failure> {
        let choice = self.config.agents.model_of(&self.agent).map(|(choice, _)| choice);
        let primary = choice.and_then(|it| it.primary());
        let fallbacks = choice.map(drover_config::ModelChoice::fallbacks).unwrap_or_default();
        let primary = primary.map(str::to_owned).or_else(|| self.models.first_usable(&self.agent));
        let mut rows = Vec::new();
        let mut lines = vec![format!("Agent: {}", self.agent)];
        for (name, role) in primary
            .iter()
            .map(|it| (it, "Model"))
            .chain(fallbacks.iter().map(|it| (it, "Fallback")))
        {
            let checked = self.check(name).await;
            lines.push(match &checked {
                Ok((_, how)) => format!("{role}: ✓ {name}, {how}"),
                Err(failure) => format!("{role}: ✗ {name}. {failure}"),
            });
            rows.push(json!({ "model": name, "ok": checked.is_ok(), "keySources": checked.as_ref().ok().map(|it| &it.0), "error": checked.as_ref().err().map(|it| &it.message) }));
        }
        let is_ready = rows.first().is_some_and(|row| row.get("ok").is_some_and(|ok| ok == true));
        lines.extend(primary.is_none().then(|| {
            "Model: none. Set agents.defaults.model, or a key such as ANTHROPIC_API_KEY.".to_owned()
        }));
        match self.format {
            Format::Text => output::text(&(lines.join("\n") + "\n")),
            _ => output::json(&json!({ "ok": is_ready, "agentId": self.agent, "defaultModel": primary, "fallbacks": fallbacks, "models": rows })),
        }
        .map(|()| is_ready)
    }
}

//! `drover onboard`: from nothing to a first reply. All that goes into the config is asked and checked
//! first and then saved in one step, so a run that ends early has changed nothing.

mod agent;
mod channel;
mod code;
mod interview;
mod owner;
mod permissions;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;

use drover_app::CopilotCli;
use drover_config::{Change, Config, EditError, KeyPath};
use drover_domain::text::list;
use drover_domain::{Failure, FailureKind, HarnessId, PersonId};
use drover_gateway::Running;

use drover_domain::PermissionProfile;

use self::agent::Choice;
use self::channel::Platform;
use self::interview::Interview;
use crate::cli::Context;
use crate::commands::{agent as turn, import, plugins};
use crate::output::{self, Format};
use crate::signals::Signals;

/// Choose an agent, connect a chat, and try them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The coding agent that takes your messages: claude, codex, gemini, ..., or demo
    #[arg(long, value_name = "ID")]
    agent: Option<HarnessId>,
    /// Have Drover's own agent take them, on this provider/model
    #[arg(long, value_name = "ID", conflicts_with = "agent", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Read the key for that model's provider from this file
    #[arg(long, value_name = "PATH", requires = "model")]
    key_file: Option<PathBuf>,
    /// Whether to fetch the Copilot CLI, if the model runs in it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    install_copilot: Option<bool>,
    /// The chat platform to connect
    #[arg(long, value_name = "NAME", ignore_case = true)]
    channel: Option<Platform>,
    /// Read the bot's token from this file
    #[arg(long, value_name = "PATH", requires = "channel")]
    token_file: Option<PathBuf>,
    /// Read Slack's app-level token from this file
    #[arg(long, value_name = "PATH", requires = "channel")]
    app_token_file: Option<PathBuf>,
    /// Your user id on that platform, in place of pairing
    #[arg(long, value_name = "ID", requires = "channel")]
    owner: Option<PersonId>,
    /// The folder that holds your repositories, which a chat then offers as projects
    #[arg(long, value_name = "DIR")]
    projects: Option<PathBuf>,
    /// What agents may do without asking [default: approve-reads]
    #[arg(long, value_name = "MODE", value_parser = turn::profiles(), ignore_case = true)]
    permissions: Option<PermissionProfile>,
    /// The message of the first turn
    #[arg(short, long, value_name = "TEXT", default_value = "Say hello in one sentence.", value_parser = NonEmptyStringValueParser::new())]
    message: String,
    /// Ask nothing, as when there is no terminal: keep what is set, else take what is found
    #[arg(short, long, alias = "non-interactive")]
    yes: bool,
}

const EXAMPLES: &str = "\
Examples:
  drover onboard
  drover onboard --yes --agent claude
  drover onboard --yes --channel telegram --token-file ./token --owner 123456789";

/// The config as it stands, and the changes that wait to be saved.
struct Plan {
    context: Context,
    changes: Vec<Change>,
}

impl Plan {
    /// As it would be with these changes too.
    fn config_with(&self, more: &[Change]) -> Result<Config, Failure> {
        let file =
            self.context.config.with_changes(&[&self.changes, more].concat()).map_err(refused)?;
        Ok(file.with_runner(Some(self.context.system().secret_runner())).load()?.config)
    }

    fn written(&self, key: &KeyPath) -> Result<Option<serde_json::Value>, Failure> {
        Ok(self.context.config.get(key)?)
    }

    fn save(&mut self) -> Result<(), Failure> {
        let file = &self.context.config;
        let is_new = !file.path().exists();

        let keys = file.apply(&std::mem::take(&mut self.changes)).map_err(refused)?;
        let name = file.path().display();
        output::note(&match &keys[..] {
            _ if is_new => format!("\nWrote {name}."),
            [] => format!("\n{name} needs no change."),
            keys => format!("\nChanged {} in {name}.", list(keys)),
        });
        Ok(())
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is for map_err")]
fn refused(error: EditError) -> Failure {
    FailureKind::Config.because(error.to_string())
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let signals = Signals::listen()?;
    let mut plan = Plan { context: context.clone(), changes: Vec::new() };
    let (choice, has_chat) = tokio::select! {
        biased;
        () = signals.first() => {
            let stopped = FailureKind::Interrupted.because("Stopped. The config is whole, and `drover onboard` can be run again.");
            output::note("");
            let usual = output::fail(&stopped, Format::Text);
            return Ok(signals.exit_status().map_or(usual, ExitCode::from));
        }
        outcome = Box::pin(set_up(&args, &mut plan)) => outcome?,
    };
    let status = first_turn(&choice, &args.message, &context).await?;
    if status != ExitCode::SUCCESS {
        output::note(
            "\nThe config is saved, but that turn did not complete. Mend that, and run `drover onboard` again.",
        );
        return Ok(status);
    }
    let service = has_chat.then_some(["  drover gateway install", "keeps your bot online"]);
    let chat = if choice == Choice::Demo { "  drover chat --agent demo" } else { "  drover chat" };
    let steps = [
        ["  drover dashboard", "opens the page with all your sessions"],
        [chat, "talks to it here"],
    ]
    .into_iter()
    .chain(service);
    output::note(&format!(
        "\nAll set. Next:\n{}",
        output::table(steps.map(|row| row.map(str::to_owned).into())).trim_end()
    ));
    Ok(status)
}

/// Returns what is to take the first turn, and whether a chat was connected.
async fn set_up(args: &Args, plan: &mut Plan) -> Result<(Choice, bool), Failure> {
    let interview = Interview::new(args.yes);
    if !plan.context.config.path().exists() && import::locate(None).is_ok() {
        output::note(
            "OpenClaw is set up here. To begin with its config, run `drover import openclaw` first.\n",
        );
    }
    let agent = agent::choose(args, interview, plan).await?;
    let wants_copilot = agent.needs_copilot && offer_copilot(args, interview, plan).await?;
    code::ask(args, interview, plan).await?;
    permissions::ask(args, interview, plan).await?;
    let bot = channel::connect(args, interview, plan).await?;
    if let (Some(bot), Some(id)) = (&bot, &args.owner) {
        owner::name(bot, id, plan)?;
    }
    plan.save()?;
    agent.save_key(plan)?;
    if wants_copilot {
        let context = plan.context.clone();
        let fetch = tokio::task::spawn_blocking(move || plugins::fetch_copilot(&context, false));
        fetch.await.map_err(|error| FailureKind::Internal.because(error.to_string()))??;
    }
    if let Some(bot) = &bot {
        owner::pair(bot, interview, plan).await?;
    }
    Ok((agent.choice, bot.is_some()))
}

/// A download of this size happens only on a yes.
async fn offer_copilot(args: &Args, interview: Interview, plan: &Plan) -> Result<bool, Failure> {
    let config = plan.config_with(&[])?;
    let system = plan.context.system();
    let cli = CopilotCli { config: &config, paths: &system.paths, helpers: &system.helpers };
    match args.install_copilot {
        _ if cli.find().is_ok() => Ok(false),
        Some(answer) => Ok(answer),
        None if !interview.is_attended() => Ok(false),
        None => interview.confirm("That model runs in GitHub's Copilot CLI, which is not installed. Fetch it with npm?", "yes").await,
    }
}

/// It has a session of its own, so that no conversation is disturbed.
async fn first_turn(
    choice: &Choice,
    message: &str,
    context: &Context,
) -> Result<ExitCode, Failure> {
    let agent = match choice {
        Choice::Demo => Choice::DEMO.to_owned(),
        _ => context.config.load()?.config.agents.default_id().to_string(),
    };
    output::note(&format!("\nA first turn on {choice}: {message}"));
    let message = format!("--message={message}");
    let mut words = vec!["--agent", &agent, "--session-key", "onboarding", "--new", &message];
    words.extend(Running::find(&context.paths).is_none().then_some("--local"));
    turn::run(turn::Args::of(words)?, context.clone()).await
}

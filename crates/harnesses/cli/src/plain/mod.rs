//! Any program that reads a prompt and writes an answer. It is started once for each message.
//!
//! Nothing is known of its own tools, so it runs only where the config says that it has none, or
//! where the session may do anything.

mod arguments;
mod output;

use std::time::Duration;

use async_trait::async_trait;
use drover_config::Ask;
use drover_domain::{
    AgentId, Failure, FailureKind, NativeSessionId, PermissionProfile, Shutdown, StopReason,
    TurnEvent,
};
use drover_hooks::Hook;
use drover_models::Model;
use drover_process::Exit;
use drover_runtime::{
    Attempt, AttemptError, ModelInput, RuntimeConversation, SIDE_QUESTION_PROMPT,
};
use drover_tools::TurnTools;
use tokio::time::timeout;

use self::arguments::Invocation;
use self::output::Reply;
use crate::process::{MAX_OUTPUT_BYTES, Process};
use crate::stored::StoredCliState;
use crate::{CliBackend, NO_TOOLS, Site};

/// A conversation on a program that is started for each message.
pub struct PlainConversation {
    pub backend: CliBackend,
    pub site: Site,
    pub stored: StoredCliState,
}

/// Fails for settings that cannot be followed.
pub fn check(backend: &CliBackend) -> Result<(), Failure> {
    let settings = &backend.settings;
    let mut args = settings.args.iter().chain(settings.resume_args.iter().flatten());
    let (key, problem) = if settings.command.is_none() {
        ("command", "is missing. Name the program there")
    } else if args.any(|it| it.contains("{prompt}")) {
        ("args", "has {prompt}, but the prompt goes by stdin. Have the program read it there")
    } else if settings.bundle_mcp {
        ("bundleMcp", "is on, but only a Claude CLI can be given the bridge. Remove it")
    } else {
        return Ok(());
    };
    Err(FailureKind::Config.because(format!("{} {problem}.", backend.key(key))))
}

/// For one that may have tools: the limits that hold in all the agent's sessions.
pub fn check_limits(
    backend: &CliBackend,
    agent: &AgentId,
    profile: PermissionProfile,
) -> Result<(), Failure> {
    let config = &backend.tool_context.config;
    let limit = if profile != PermissionProfile::ApproveAll {
        Some(format!("the permission profile {profile}"))
    } else if config.tool_settings(agent).any(|it| it.exec.ask == Some(Ask::Always)) {
        Some("tools.exec.ask".to_owned())
    } else if backend.tool_context.hooks.has(Hook::BeforeToolCall) {
        Some("a plugin's before_tool_call hook".to_owned())
    } else {
        config.tool_restriction(agent)
    };
    limit.map_or(Ok(()), |limit| Err(unbound(backend, &limit)))
}

fn check_session(backend: &CliBackend, turn_tools: &TurnTools) -> Result<(), Failure> {
    let toolbox = &turn_tools.toolbox;
    check_limits(backend, &toolbox.agent, toolbox.permissions)?;
    if toolbox.workspace.is_sandboxed() {
        Err(unbound(backend, "this session's sandbox"))
    } else if let Some(tool) = toolbox.gain_in(turn_tools.model.as_ref(), None) {
        Err(unbound(backend, &format!("the policy that takes away {tool}")))
    } else {
        Ok(())
    }
}

fn unbound(backend: &CliBackend, limit: &str) -> Failure {
    FailureKind::Policy.because(format!(
        "{} may have tools of its own, which Drover cannot hold to {limit}, so it is not started. If it has none, or its args turn them off, set {} to true.",
        backend.id,
        backend.key("textOnly")
    ))
}

pub async fn ask(
    backend: &CliBackend,
    site: &Site,
    model: &Model,
    prompt: &str,
) -> Result<String, Failure> {
    if !backend.settings.text_only {
        return Err(unbound(backend, "a side question"));
    }
    let mut run = Run::start(backend, site, model, None, SIDE_QUESTION_PROMPT, prompt.to_owned())?;
    let reply = run.reply(model, model.silence()).await;
    run.process.stop(Shutdown::Fast).await;
    Ok(reply?.text)
}

#[async_trait]
impl RuntimeConversation for PlainConversation {
    fn id(&self) -> &NativeSessionId {
        &self.stored.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        if attempt.compact_command().is_some() {
            return Err(FailureKind::UnsupportedOption
                .because(format!(
                    "{} cannot compact its conversation. /new starts afresh.",
                    self.backend.id
                ))
                .into());
        } else if !self.backend.settings.text_only {
            check_session(&self.backend, &attempt.turn_tools)?;
        }
        self.stored.catch_up(attempt);
        let ModelInput { mut system, text, .. } = attempt.model_input().await?;
        if self.backend.settings.text_only {
            system = format!("{system}\n\n{NO_TOOLS}");
        }
        let before = self.stored.begin(attempt).await?;
        let result = self.converse(attempt, &system, text).await;
        if let Err(AttemptError::Failed(_)) = result {
            self.stored.failed(attempt, before);
        }
        self.stored.end().await;
        result
    }
}

impl PlainConversation {
    async fn converse(
        &mut self,
        attempt: &mut Attempt<'_>,
        system: &str,
        mut text: String,
    ) -> Result<StopReason, AttemptError> {
        let backend = &self.backend;
        let model = &attempt.choice.model;
        loop {
            let session = self.stored.state.session.as_deref();
            let mut run = Run::start(backend, &self.site, model, session, system, text.clone())?;
            let reply = attempt.unless_cancelled(run.reply(model, model.program_silence())).await;
            let exit = run.process.stop(Shutdown::Fast).await;
            // With tools it may have done anything, whatever it says.
            attempt.has_output |=
                !backend.settings.text_only && !matches!(exit, Exit::NotStarted(_));
            let Reply { text: answer, session, usage, .. } = reply??;
            if let Some(session) = run.invocation.session_after(session) {
                self.stored.kept(session, None);
            }
            attempt.tell(TurnEvent::Text { text: answer.clone() }).await;
            attempt.answered(&answer, usage);
            let Some(wish) = attempt.revision(&answer, StopReason::Stop).await? else {
                return Ok(StopReason::Stop);
            };
            attempt.tell(TurnEvent::Text { text: "\n\n".to_owned() }).await;
            text = match self.stored.state.session {
                Some(_) => wish,
                None => format!("{text}\n\n[You answered:]\n{answer}\n\n{wish}"),
            };
        }
    }
}

struct Run<'a> {
    backend: &'a CliBackend,
    invocation: Invocation,
    process: Process,
}

impl<'a> Run<'a> {
    fn start(
        backend: &'a CliBackend,
        site: &Site,
        model: &Model,
        session: Option<&str>,
        system: &str,
        prompt: String,
    ) -> Result<Self, Failure> {
        let invocation =
            Invocation::new(&backend.settings, &backend.model_id(model)?, session, system)
                .map_err(|error| {
                    FailureKind::Launch.because(format!(
                        "The system prompt for {} could not be written: {error}. Check TMPDIR.",
                        backend.id
                    ))
                })?;
        let mut process =
            Process::start(backend, site, invocation.args.clone(), backend.environment())?;
        process.send(prompt);
        process.close_input();
        Ok(Self { backend, invocation, process })
    }

    /// Nothing is shown on the way, as only its exit says whether it is an answer.
    async fn reply(&mut self, model: &Model, silence: Duration) -> Result<Reply, Failure> {
        let Self { backend, invocation, process } = self;
        let mut written = String::new();
        let silent = process.silent(silence, &model.provider);
        while let Some(line) =
            timeout(silence, process.line()).await.map_err(|_| silent.clone())??
        {
            written.push_str(&line);
            if written.len() > MAX_OUTPUT_BYTES {
                return Err(process.too_much());
            }
        }
        let exit = timeout(silence, process.ended()).await.map_err(|_| silent)?;
        let fields = backend.settings.session_id_fields.as_deref();
        let reply = Reply::read(&written, invocation.output, fields);
        let is_success = matches!(exit, Exit::Ended(status) if status.success());
        if is_success && reply.error.is_none() && !reply.text.is_empty() {
            return Ok(reply);
        }
        let words = [reply.error.clone().unwrap_or_default(), process.stderr(), written];
        let words = words.iter().find(|it| !it.trim().is_empty()).map_or("", String::as_str);
        Err(if invocation.resumes && output::tells_of_a_lost_session(words) {
            backend.lost_session()
        } else if reply.error.is_some() {
            FailureKind::Agent.because(format!(
                "{} failed: {}.",
                model.name(),
                backend.quote(words)
            ))
        } else {
            process.failure(exit, words)
        })
    }
}

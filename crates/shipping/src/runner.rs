//! Runs a script or a hook. Either may run what the agent has written, so it is confined as the agent is.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_config::Config;
use drover_domain::text::excerpt;
use drover_domain::{
    Failure, FailureKind, Notice, Opening, PermissionProfile, Progress, SandboxPolicy, Shutdown,
    escape,
};
use drover_engine::StepContext;
use drover_process::{Child, Command, Environment, Exit, Helpers, Pipes};
use drover_sandbox::{Confiner, Sandbox};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep_until};

use crate::scripts::Script;
use crate::work::refusal;

const MAX_OUTPUT_BYTES: usize = 256 << 20;
/// The agent gets this much of the output's end, and a person less.
const KEPT_BYTES: usize = 16 << 10;
const SHOWN_LINES: usize = 15;
const SHOWN_LINE_CHARS: usize = 160;
/// Each later word on its progress comes after half as long again.
const FIRST_PROGRESS: Duration = Duration::from_secs(5);

pub struct Runner {
    pub helpers: Helpers,
    pub confiner: Box<dyn Fn(Arc<Config>) -> Box<dyn Confiner> + Send + Sync>,
}

pub struct Launch<'a> {
    /// It begins a sentence: "The check".
    pub name: &'a str,
    pub words: Vec<OsString>,
    pub folder: &'a Path,
    pub variables: Vec<(&'static str, OsString)>,
    pub input: String,
    pub timeout: Duration,
    /// Folders of ours that it may read, and that it may write.
    pub shown: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

pub struct Ran {
    /// It completes a sentence whose subject is the program. `None` if it has succeeded.
    pub problem: Option<String>,
    pub took: Duration,
    /// The end of what it has printed.
    pub output: String,
    /// What the sandbox has blocked, each with the way to allow it.
    pub blocked: Vec<String>,
}

impl<'a> Launch<'a> {
    pub fn new(
        name: &'a str,
        words: Vec<OsString>,
        folder: &'a Path,
        context: &StepContext<'_>,
    ) -> Self {
        Self {
            name,
            words,
            folder,
            variables: Vec::new(),
            input: String::new(),
            timeout: Duration::from_secs(context.config.projects.timeout_seconds.get().into()),
            shown: Vec::new(),
            writable: Vec::new(),
        }
    }

    pub fn of(name: &'a str, script: &'a Script, context: &StepContext<'_>) -> Self {
        let words = ["/bin/sh", "-c", &script.command].map(OsString::from).into();
        Self::new(name, words, &script.folder, context)
    }
}

impl Ran {
    /// The end of its output, for a person.
    pub fn last_lines(&self) -> String {
        let lines = self.output.lines().filter(|it| !it.trim().is_empty()).rev().take(SHOWN_LINES);
        let mut lines: Vec<_> = lines.map(|it| excerpt(it, SHOWN_LINE_CHARS)).collect();
        lines.reverse();
        escape::code(&lines.join("\n")).into_owned()
    }

    /// The rest of a report for the agent.
    pub fn for_agent(&self) -> String {
        let blocked: String = self.blocked.iter().flat_map(|it| ["\n", it]).collect();
        format!("The end of its output:]\n\n{}{blocked}", self.output.trim())
    }
}

impl Runner {
    pub async fn run(&self, context: &StepContext<'_>, launch: Launch<'_>) -> Result<Ran, Failure> {
        let started = Instant::now();
        let (sandbox, command) = self.confine(context, &launch).await?;
        let spawned = match &sandbox {
            Some(sandbox) => sandbox.spawn(command).map_err(|it| it.to_string()),
            None => self.helpers.spawner.spawn(command).map_err(|it| it.to_string()),
        };
        let (mut child, Pipes { mut stdin, stdout }) =
            spawned.map_err(|it| refusal(format!("{} did not start: {it}.", launch.name)))?;
        // It need not read its input, which fits in the pipe.
        let _ = stdin.write_all(launch.input.as_bytes()).await;
        drop(stdin);
        let mut tail = VecDeque::new();
        let problem = follow(&mut child, stdout, &mut tail, &launch, &context.progress).await;
        child.stop(Shutdown::Fast);
        child.ended().await;
        let output = context.config.redactor.clean(text_of(&mut tail) + &child.stderr_tail());
        let blocked =
            sandbox.filter(|_| problem.is_some()).map(|it| blocked(&it, &output, launch.folder));
        Ok(Ran { problem, took: started.elapsed(), output, blocked: blocked.unwrap_or_default() })
    }

    async fn confine(
        &self,
        context: &StepContext<'_>,
        launch: &Launch<'_>,
    ) -> Result<(Option<Arc<Sandbox>>, Command), Failure> {
        let StepContext { config, session, .. } = context;
        // The agent could have put a link in the place of a folder below the worktree's top.
        if !launch.folder.canonicalize().is_ok_and(|it| it == launch.folder) {
            let folder = launch.folder.display();
            return Err(refusal(format!(
                "{} did not run, because {folder} is gone, or is a link.",
                launch.name
            )));
        }
        let mut command = self.command(context, launch);
        let Some(policy) = policy(context, launch).await? else { return Ok((None, command)) };
        let may_go_without = config.launcher_of(session).is_none();
        match (self.confiner)(Arc::clone(config))
            .confine(&session.harness, &policy, &mut command)
            .await
        {
            Ok(sandbox) => Ok((Some(sandbox), command)),
            // The agent has had none either, so a person has allowed each of its edits.
            Err(failure) if may_go_without && failure.kind == FailureKind::NoSandbox => {
                Ok((None, self.command(context, launch)))
            }
            Err(failure) => {
                Err(FailureKind::Policy.because(format!("{} did not run. {failure}", launch.name)))
            }
        }
    }

    fn command(&self, context: &StepContext<'_>, launch: &Launch<'_>) -> Command {
        let mut env: Environment = self.helpers.env.allowlisted(&[]);
        let worktree = context.worktree.variables();
        context
            .request
            .variables
            .iter()
            .chain(&worktree)
            .for_each(|(name, value)| env.set(name, value));
        launch.variables.iter().for_each(|(name, value)| env.set(name, value));
        let into_one_stream = ["-c", "exec \"$@\" 2>&1", "sh"].map(OsString::from);
        Command {
            program: "/bin/sh".into(),
            args: into_one_stream.into_iter().chain(launch.words.iter().cloned()).collect(),
            cwd: launch.folder.to_owned(),
            env,
            owner: context.process_owner.clone(),
        }
    }
}

async fn policy(
    context: &StepContext<'_>,
    launch: &Launch<'_>,
) -> Result<Option<SandboxPolicy>, Failure> {
    let StepContext { config, session, request, .. } = context;
    let profile = match request.profile(config, session) {
        PermissionProfile::DenyAll => {
            return Err(FailureKind::Policy.because(format!(
                "{} did not run, because the profile is deny-all. /permissions chooses another.",
                launch.name
            )));
        }
        // That leave was given for another machine.
        PermissionProfile::ApproveAll if config.launcher_of(session).is_some() => {
            PermissionProfile::ApproveSandboxed
        }
        profile => profile,
    };
    let Some(mut policy) = config.script_sandbox(session, profile) else { return Ok(None) };
    if request.sender.is_owner {
        context.folders.openings(session).await?.into_iter().for_each(|it| policy.open(it));
    }
    policy.shown.extend_from_slice(&launch.shown);
    policy.writable.extend_from_slice(&launch.writable);
    Ok(Some(policy))
}

/// Keeps the output's end in `tail`, and returns the program's problem.
async fn follow(
    child: &mut Child,
    mut output: pipe::Receiver,
    tail: &mut VecDeque<u8>,
    launch: &Launch<'_>,
    progress: &Progress,
) -> Option<String> {
    let started = Instant::now();
    let (mut chunk, mut length, mut is_open) = (vec![0; 64 << 10], 0, true);
    let mut next_word = FIRST_PROGRESS;
    loop {
        tokio::select! {
            biased;
            () = sleep_until(started + launch.timeout) => {
                let limit = span(launch.timeout);
                return Some(format!("was stopped after {limit}, the limit of projects.timeoutSeconds"));
            }
            () = sleep_until(started + next_word) => {
                let text = text_of(tail);
                let line = text.lines().rfind(|it| !it.trim().is_empty()).unwrap_or("no output yet");
                let line = excerpt(line.trim(), SHOWN_LINE_CHARS);
                progress(Notice::info(format!("{} has run for {}: {}", launch.name, span(next_word), escape::line(&line))));
                next_word += next_word / 2;
            }
            read = output.read(&mut chunk), if is_open => {
                let read = read.unwrap_or(0);
                (length, is_open) = (length + read, read > 0);
                tail.extend(chunk.get(read.saturating_sub(KEPT_BYTES)..read).unwrap_or_default());
                tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
                if length > MAX_OUTPUT_BYTES {
                    return Some(format!("was stopped, as it had printed {} MiB", MAX_OUTPUT_BYTES >> 20));
                }
            }
            exit = child.ended(), if !is_open => return match exit {
                Exit::Ended(status) if status.success() => None,
                Exit::Ended(status) => Some(status.code().map_or(format!("ended with {status}"), |it| format!("failed with exit status {it}"))),
                exit => Some(format!("was ended: {exit}")),
            },
        }
    }
}

fn text_of(tail: &mut VecDeque<u8>) -> String {
    plain(&String::from_utf8_lossy(tail.make_contiguous()))
}

/// Without colours, and with a line for each state of a progress bar.
pub fn plain(output: &str) -> String {
    anstream::adapter::strip_str(output).to_string().replace("\r\n", "\n").replace('\r', "\n")
}

fn blocked(sandbox: &Sandbox, output: &str, folder: &Path) -> Vec<String> {
    let hosts = sandbox.gate().map(drover_sandbox::HostGate::refused).unwrap_or_default();
    let hosts = hosts.into_iter().take(3).map(|it| Opening::Host(it).explain_refusal());
    hosts.chain(sandbox.policy().explain_blocked_write(output, folder)).collect()
}

/// `7 s`, `2 min 5 s`.
pub fn span(time: Duration) -> String {
    match (time.as_secs() / 60, time.as_secs() % 60) {
        (0, 0) => format!("{:.1} s", time.as_secs_f32()),
        (0, seconds) => format!("{seconds} s"),
        (minutes, 0) => format!("{minutes} min"),
        (minutes, seconds) => format!("{minutes} min {seconds} s"),
    }
}

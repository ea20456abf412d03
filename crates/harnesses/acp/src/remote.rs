//! An agent that a launcher starts on another machine: the wait for one, and the words for failure.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{LauncherKind, LauncherSettings, expand_home};
use drover_domain::text::excerpt;
use drover_domain::{
    Failure, FailureKind, Notice, Presence, ProcessOwner, Progress, SandboxPolicy,
};
use drover_process::{Command, Environment};
use drover_remote::{Heartbeat, Machine, PendingLaunch, RemoteCommand, RemoteError, RemoteLease};
use tokio::time::{sleep, timeout};

use crate::catalogue::{KEYRING, Program};
use crate::folder;
use crate::launch::{AcpHarness, Purpose, StartRequest, Started};
use crate::link::{AgentLink, RemoteHost, stderr_section};

/// What the usual launchers need here in order to reach their machines.
#[rustfmt::skip]
const LAUNCHER_VARIABLES: &[&str] = &[
    "SSH_AUTH_SOCK", "KRB5CCNAME", "DOCKER_*", "CONTAINER_*", "CONTAINERS_*", "KUBECONFIG",
    "SLURM_CONF", "SLURM_CONF_SERVER",
];
/// A machine that is there by then is not worth a word.
const BRIEF_WAIT: Duration = Duration::from_secs(2);
/// A warning also reaches a chat that shows no preview.
const LONG_WAIT: Duration = Duration::from_secs(30);
const MAX_NAME_CHARS: usize = 64;

/// A harness together with the launcher that starts it on another machine.
pub struct RemoteHarness<'a> {
    pub harness: &'a AcpHarness,
    pub launcher: &'a LauncherSettings,
}

impl RemoteHarness<'_> {
    pub fn describe(&self) -> Result<String, Failure> {
        self.launcher_program(Path::new("/"), &self.launcher_environment())?;
        let (command, _) = self.agent_command()?;
        let program = command.into_iter().next().unwrap_or_default();
        Ok(format!("`{program}` through {}", self.launcher))
    }

    pub fn presence(&self) -> Presence {
        let program = self.agent_command().ok().and_then(|(words, _)| words.into_iter().next());
        match &self.launcher.kind {
            LauncherKind::Ssh { .. } => {
                self.harness.presence_of(program.unwrap_or_default().as_ref())
            }
            LauncherKind::Template { .. } => {
                Presence::Fetched("an image, or queue a job".to_owned())
            }
        }
    }

    pub fn refuse(&self, sandbox: Option<&SandboxPolicy>) -> Result<(), Failure> {
        let Some(policy @ SandboxPolicy { setting, .. }) = sandbox else { return Ok(()) };
        if policy.is_optional() {
            let why = format!("{} runs through {}", self.harness.id, self.launcher);
            return Err(drover_sandbox::absence(setting, &why));
        }
        Err(FailureKind::Policy.because(format!(
            "{setting} asks for a sandbox, and {id} runs through {}, where none of ours reaches. \
             Remove acp.agents.{id}.launcher, or confine it over there and go without ours: set \
             acp.agents.{id}.sandbox.mode to \"off\", and leave out --sandbox. Nothing was run.",
            self.launcher,
            id = self.harness.id
        )))
    }

    /// The command with which a user runs `command` over there. A template has no terminal to give.
    pub fn at_terminal(&self, command: &str, cwd: &Path) -> Option<String> {
        let LauncherKind::Ssh { destination } = &self.launcher.kind else { return None };
        let args = self.launcher.arguments(cwd, &fresh_name());
        let options = args.iter().map(|it| it.to_str()).collect::<Option<Vec<_>>>()?;
        shlex::try_join([&["ssh", "-t"], &*options, &[destination, command]].concat()).ok()
    }

    /// Only a session works in the request's folder; any other start stays where the launcher arrives.
    pub async fn start(&self, request: StartRequest) -> Result<Started, Failure> {
        self.refuse(request.sandbox.as_ref())?;
        let AcpHarness { id, row, context } = self.harness;
        let mut env = self.agent_environment(&request);
        let remote_folder = self.launcher.remote_folder(&request.cwd);
        let mut adjustments = self.harness.adjust(&request, &remote_folder, &mut env)?;
        let guard = folder::guard(self.harness.handling(), &request);
        let StartRequest { purpose, cwd, owner, deadline, progress, .. } = request;
        let (command, args) = self.agent_command()?;
        let is_session = purpose == Purpose::Session;
        let lease = (owner.mark.file_name().filter(|_| is_session))
            .map(|lock| RemoteLease(context.paths.links().join(lock)));
        let launcher = self.launcher_command(&cwd, owner)?;
        let heartbeat = Heartbeat { silence_seconds: self.launcher.silence_seconds };
        if let Some(left) = lease.as_ref().and_then(|it| it.remaining(heartbeat)) {
            self.outlast_predecessor(left, progress.as_ref()).await;
        }

        let secrets = launcher.env.iter().chain(env.iter()).collect();
        let mut launch = PendingLaunch::spawn(&context.helpers.spawner, launcher)
            .map_err(|it| self.failed(&it, ""))?;
        let machine = match self.await_machine(&mut launch, progress.as_ref(), deadline).await? {
            Ok(machine) => machine,
            Err(error) => {
                let stderr = stderr_section(&secrets, &launch.abandon().await);
                return Err(self.unreached(&error, &stderr));
            }
        };

        let place = self.place(&machine);
        let folder = if is_session { remote_folder } else { machine.folder };
        adjustments.cwd.take_if(|_| !is_session);
        let remote = RemoteCommand {
            command: [guard, command].concat(),
            args,
            folder,
            env,
            heartbeat,
            lease,
        };
        if let Err(error) = launch.start(&remote).await {
            let stderr = stderr_section(&secrets, &launch.abandon().await);
            return Err(self.refused(&error, &remote, &place, &stderr));
        }
        let (child, pipes, remote_link) =
            launch.attach(heartbeat).map_err(|it| self.failed(&it, ""))?;
        let link = AgentLink::new(child, pipes, secrets, id.clone(), row, deadline);
        Ok(Started {
            confinement: None,
            link: link.to(RemoteHost { remote_link, place }),
            cwd: remote.folder,
            adjustments,
        })
    }

    async fn outlast_predecessor(&self, left: Duration, progress: Option<&Progress>) {
        if let Some(tell) = progress {
            tell(Notice::info(format!(
                "Waiting {} s, until the {} whose link was lost is sure to have ended.",
                left.as_secs() + 1,
                self.harness.id
            )));
        }
        sleep(left).await;
    }

    /// Only a wait that somebody hears of, and can end, goes on without a limit.
    async fn await_machine(
        &self,
        launch: &mut PendingLaunch,
        progress: Option<&Progress>,
        deadline: Duration,
    ) -> Result<Result<Machine, RemoteError>, Failure> {
        let id = &self.harness.id;
        let name = self.launcher;
        let mut arrival = std::pin::pin!(launch.connect());
        let Some(tell) = progress else {
            let limit = deadline.min(LONG_WAIT);
            return timeout(limit, arrival).await.map_err(|_| {
                FailureKind::Busy.because(format!(
                    "{name} gave {id} no machine within {} s. Send the session a message, which \
                     waits for one, and then try this again.",
                    limit.as_secs()
                ))
            });
        };
        if let Ok(result) = timeout(BRIEF_WAIT, &mut arrival).await {
            return Ok(result);
        }
        tell(Notice::info(format!("Waiting for a machine for {id}, through {name}.")));
        let result = if let Ok(result) = timeout(LONG_WAIT, &mut arrival).await {
            result
        } else {
            tell(Notice::warning(format!(
                "{id} is still waiting for a machine, through {name}. Your message goes to it as \
                 soon as there is one, unless you stop the turn."
            )));
            arrival.await
        };
        Ok(result.inspect(|it| tell(Notice::info(format!("{id} runs on {}.", self.place(it))))))
    }

    fn place(&self, machine: &Machine) -> String {
        match &self.launcher.kind {
            LauncherKind::Ssh { destination } => destination.clone(),
            LauncherKind::Template { .. } if machine.name.is_empty() => {
                "the launcher's machine".to_owned()
            }
            LauncherKind::Template { .. } => excerpt(&machine.name, MAX_NAME_CHARS).into_owned(),
        }
    }

    fn launcher_environment(&self) -> Environment {
        let mut env = self.harness.context.helpers.env.allowlisted(LAUNCHER_VARIABLES);
        self.launcher.env.iter().for_each(|(name, value)| env.set(name, value));
        env
    }

    fn launcher_program(&self, cwd: &Path, env: &Environment) -> Result<PathBuf, Failure> {
        let name = self.launcher.program();
        env.find_program(expand_home(Path::new(name)), cwd).ok_or_else(|| {
            FailureKind::Launch.because(format!(
                "The launcher of {id} needs `{name}`, and no executable of that name was found. \
                 Install it, or correct acp.agents.{id}.launcher.",
                id = self.harness.id
            ))
        })
    }

    fn launcher_command(&self, cwd: &Path, owner: ProcessOwner) -> Result<Command, Failure> {
        let env = self.launcher_environment();
        let mut args = self.launcher.arguments(cwd, &fresh_name());
        if let LauncherKind::Ssh { destination } = &self.launcher.kind {
            args.extend(
                drover_remote::SSH_OPTIONS
                    .into_iter()
                    .chain([destination, "exec"])
                    .map(OsString::from),
            );
        }
        args.push(drover_remote::SHELL.into());
        let program = self.launcher_program(cwd, &env)?;
        Ok(Command { program, args, cwd: cwd.to_owned(), env, owner })
    }

    /// The words of the command, and the further arguments. Nothing is looked up on this machine.
    fn agent_command(&self) -> Result<(Vec<String>, Vec<String>), Failure> {
        let AcpHarness { id, row, .. } = self.harness;
        let settings = self.harness.settings();
        let command = match (settings.and_then(|it| it.command.as_deref()), row.program) {
            (Some(line), _) => shlex::split(line).unwrap_or_default(),
            (None, Program::Named(name)) => vec![name.to_owned()],
            (None, Program::Drover) => vec!["drover".to_owned()],
            (None, Program::Custom) => Vec::new(),
        };
        if command.is_empty() {
            return Err(FailureKind::Config.because(format!(
                "The harness {id} has no program. Set acp.agents.{id}.command, with every quote closed."
            )));
        }
        let usual = row.args.iter().filter(|_| command.len() == 1).map(ToString::to_string);
        let args = settings.and_then(|it| it.args.clone()).unwrap_or_else(|| usual.collect());
        Ok((command, args))
    }

    /// Its login and the config's variables, but nothing that names a file or socket of this machine.
    fn agent_environment(&self, request: &StartRequest) -> Environment {
        let login = self.harness.context.helpers.env.only(&self.harness.login_variables());
        let travels = |(name, value): &(&OsString, &OsString)| {
            *name != KEYRING && !(Path::new(value).is_absolute() && Path::new(value).exists())
        };
        self.harness.add_variables(login.iter().filter(travels).collect(), request)
    }

    fn failed(&self, cause: &dyn std::fmt::Display, stderr: &str) -> Failure {
        FailureKind::Launch.because(format!(
            "{id} did not start through {}: {cause}.\n{stderr}Check acp.agents.{id}.",
            self.launcher,
            id = self.harness.id
        ))
    }

    fn unreached(&self, error: &RemoteError, stderr: &str) -> Failure {
        let id = &self.harness.id;
        let name = self.launcher;
        let advice = match &self.launcher.kind {
            LauncherKind::Ssh { .. } => format!(
                "{name} must log in without a question: check the host's name, connect once \
                 yourself to accept its key, and give it a key of yours"
            ),
            LauncherKind::Template { .. } => format!(
                "It must run the `{}` that is added to its end, with stdin passed on and no \
                 terminal, as `docker run -i` does",
                drover_remote::SHELL
            ),
        };
        FailureKind::Launch.because(format!(
            "{name} reached no machine for {id}: {error}.\n{stderr}{advice}. \
             See acp.agents.{id}.launcher."
        ))
    }

    fn refused(
        &self,
        error: &RemoteError,
        remote: &RemoteCommand,
        place: &str,
        stderr: &str,
    ) -> Failure {
        let id = &self.harness.id;
        FailureKind::Launch.because(match error {
            RemoteError::NoFolder => format!(
                "{id} cannot work in {} on {place}: {error}. Create or mount it there, or give its \
                 path there in acp.agents.{id}.launcher.folders.",
                remote.folder.display()
            ),
            RemoteError::NoProgram => format!(
                "Harness command not found: {id} needs `{}` on {place}, where a shell that is not \
                 interactive does not find it. Install it there, or give its whole path in \
                 acp.agents.{id}.command.",
                remote.command.first().map_or("", String::as_str)
            ),
            RemoteError::NoTool(tool) => {
                format!("{id} did not start, as {place} has no `{tool}`. Install it there.")
            }
            error => return self.failed(error, stderr),
        })
    }
}

fn fresh_name() -> String {
    format!("drover-{}", uuid::Uuid::new_v4())
}

//! From a catalogue row and the config to a running agent.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use async_trait::async_trait;
use drover_codex_home as codex_home;
use drover_config::{HarnessSettings, McpServer, McpTransport, expand_home};
use drover_domain::{
    AgentId, Failure, FailureKind, FolderSettings, Harness, HarnessId, McpEndpoint, Notice,
    PermissionProfile, ProcessOwner, Progress, SandboxPolicy, Trust, Worker, WorkerSpec,
};
use drover_folder_settings::allow_rules_count;
use drover_host::Terms;
use drover_process::{Command, Environment};

use crate::attachment_dir::AttachmentDir;
use crate::catalogue::{Asking, BRIDGE, Home, Program, Row};
use crate::clouds::{Cloud, Setup};
use crate::confinement::Confinement;
use crate::folder::{self, Adjustments, Servers};
use crate::link::AgentLink;
use crate::login_watch::LoginWatch;
use crate::registry::AcpContext;
use crate::remote::RemoteHarness;
use crate::sandbox;
use crate::worker::{AcpWorker, ConversationSetup};

/// They keep a script from downloading what it is told to run.
const OFFLINE: [&str; 2] = ["npm_config_offline", "UV_OFFLINE"];

pub struct AcpHarness {
    pub id: HarnessId,
    pub row: &'static Row,
    pub context: Arc<AcpContext>,
}

pub enum Source {
    Installed,
    Npx(&'static str),
}

/// What one start of an agent is for, and the rules that it runs under.
pub struct StartRequest {
    pub variables: drover_domain::CallerVariables,
    pub purpose: Purpose,
    pub agent: AgentId,
    pub cwd: PathBuf,
    pub permissions: PermissionProfile,
    pub trust: Trust,
    pub sandbox: Option<SandboxPolicy>,
    pub owner: ProcessOwner,
    /// For each control call.
    pub deadline: Duration,
    pub progress: Option<Progress>,
}

impl StartRequest {
    /// A start that belongs to no session calls no tool, so there they do no harm.
    pub fn allow_rules_count(&self) -> bool {
        self.purpose != Purpose::Session || allow_rules_count(self.permissions)
    }
}

pub struct Started {
    pub link: AgentLink,
    /// The agent's folder, as its own machine calls it.
    pub cwd: PathBuf,
    pub adjustments: Adjustments,
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Session,
    /// To ask for its conversations.
    Listing,
    /// To copy one of them.
    Fork,
    /// To ask about itself, with nothing downloaded.
    Probe,
}

#[async_trait]
impl Harness for AcpHarness {
    fn announcement(&self) -> Option<Notice> {
        if self.remote().is_some() {
            return None;
        }
        let (Source::Npx(package), ..) = self.command_line(Path::new("/")).ok()? else {
            return None;
        };
        Some(Notice::info(format!(
            "Running {} with `npx {package}`, which downloads it the first time. \
             `npm install -g {package}` makes it start sooner.",
            self.id
        )))
    }

    fn check(&self) -> Result<String, Failure> {
        if let Some(remote) = self.remote() {
            remote.refuse(self.usual_sandbox().as_ref())?;
            return remote.describe();
        }
        self.usual_sandbox().map(|it| self.check_sandbox(&it)).transpose()?;
        Ok(match self.command_line(Path::new("/"))? {
            (Source::Npx(package), ..) => format!("not installed; runs as `npx {package}`"),
            _ if self.row.program == Program::Drover => "built in".to_owned(),
            (Source::Installed, program, _) => program.display().to_string(),
        })
    }

    fn is_tied_to_config(&self) -> bool {
        false
    }

    fn folder_settings(&self, folder: &Path) -> FolderSettings {
        self.scan(folder).into()
    }

    fn is_trusted_by_agent(&self, folder: &Path) -> bool {
        self.recorded_trust(folder) == Some(Trust::Trusted)
    }

    async fn open(&self, spec: WorkerSpec) -> Result<Box<dyn Worker>, Failure> {
        if self.row.id == BRIDGE && spec.key.is_bridged() {
            return Err(FailureKind::Config.because(format!(
                "{} came through `drover acp`, so on the harness {BRIDGE} it could call itself without \
                 end. Give that agent another harness, or name another with `drover acp --agent`.",
                spec.key
            )));
        }
        match spec.detach_limit {
            Some(limit) => self.open_in_host(&spec, limit).await,
            None => {
                self.open_here(
                    Terms::new(self.id.clone(), &spec),
                    spec.process_owner,
                    spec.progress,
                )
                .await
            }
        }
    }
}

impl AcpHarness {
    pub async fn open_here(
        &self,
        terms: Terms,
        owner: ProcessOwner,
        progress: Option<Progress>,
    ) -> Result<Box<dyn Worker>, Failure> {
        let Terms {
            agent,
            session,
            cwd,
            resume,
            permissions,
            trust,
            mut sandbox,
            bridges,
            variables,
            ..
        } = terms;
        let attachment_dir =
            sandbox.as_mut().map(|it| AttachmentDir::show(it, &self.context.paths, &session));
        let attachment_dir = attachment_dir.transpose()?;
        let request = StartRequest {
            variables,
            purpose: Purpose::Session,
            agent,
            cwd,
            permissions,
            trust,
            sandbox: sandbox.clone(),
            owner,
            deadline: self.deadline(),
            progress,
        };
        let login_file = self.row.login_file.filter(|_| self.remote().is_none());
        let login = login_file.and_then(|it| LoginWatch::new(it, &self.users_environment()));
        let Started { mut link, cwd, mut adjustments, confinement } =
            self.start(request, &bridges).await?;
        link.acp_state.images = Some(crate::images::Folder::of(&self.context.paths, &session));
        let asking_mode = self.settings().and_then(|settings| settings.asking_mode.clone());
        let meta = self.row.asking_meta.filter(|_| permissions.needs_asking());
        for meta in meta.into_iter().chain(self.row.session_meta) {
            folder::merge(&mut adjustments.meta, serde_json::from_str(meta).unwrap_or_default());
        }
        let bridge = |it: McpEndpoint| {
            acp::McpServerHttp::new(it.name, it.url)
                .headers(vec![acp::HttpHeader::new("Authorization", it.authorization)])
        };
        let bridges = bridges.into_iter().map(bridge).map(acp::McpServer::Http).collect();
        let servers = self.mcp_servers(&cwd, adjustments.servers);
        let setup =
            ConversationSetup { servers, bridges, ..ConversationSetup::bare(cwd, &adjustments) };
        if adjustments.servers == Servers::Ignored
            && !(setup.servers.is_empty() && setup.bridges.is_empty())
        {
            adjustments.notices.push(Notice::warning(format!(
                "{} starts no MCP server in a folder that is not trusted, so it gets none of yours \
                 and none of Drover's tools. `drover trust` there changes that.",
                self.id
            )));
        }
        match (AcpWorker::open(link, setup, resume, asking_mode).await, sandbox) {
            (Err(mut failure), Some(policy)) => {
                failure.message.extend(
                    confinement.iter().flat_map(Confinement::refusals).map(|it| format!("\n{it}")),
                );
                Err(sandbox::explain(&policy, failure))
            }
            (worker, _) => Ok(Box::new(
                worker?.in_sandbox(attachment_dir, confinement).with(adjustments, login),
            )),
        }
    }

    pub async fn start(
        &self,
        request: StartRequest,
        bridges: &[McpEndpoint],
    ) -> Result<Started, Failure> {
        if let Some(remote) = self.remote() {
            return remote.start(request).await;
        }
        let (source, program, mut args) = self.command_line(&request.cwd)?;
        let mut env = self.environment(&request)?;
        let mut adjustments = self.adjust(&request, &request.cwd, &mut env)?;
        let StartRequest { cwd, mut sandbox, owner, deadline, permissions, purpose, .. } = request;
        args.append(&mut adjustments.args);
        if let Some(policy) = &mut sandbox {
            policy.shown.append(&mut adjustments.shown);
        }
        let mut command = Command { program, args, cwd, env, owner };
        let is_read_only = purpose == Purpose::Session && permissions == PermissionProfile::DenyAll;
        let sandbox = match sandbox {
            Some(it) => Some(self.make_sandbox(&it, &mut command, is_read_only, bridges).await?),
            None if is_read_only => {
                self.keep_from_writing(&mut command).await;
                None
            }
            None => None,
        };
        let cwd = command.cwd.clone();
        let knows_hosts = self.row.sandbox_needs.is_some_and(|it| !it.hosts.is_empty());
        let confinement = sandbox.clone().map(|it| Confinement::new(it, cwd.clone(), knows_hosts));
        let secrets = command.env.clone();
        let not_started = |error: &dyn std::fmt::Display| {
            FailureKind::Launch.because(format!(
                "{id} did not start: {error}. Check acp.agents.{id}.",
                id = self.id
            ))
        };
        let (child, pipes) = match sandbox {
            Some(sandbox) => sandbox.spawn(command).map_err(|error| not_started(&error))?,
            None => {
                self.context.helpers.spawner.spawn(command).map_err(|error| not_started(&error))?
            }
        };
        let link = AgentLink::new(child, pipes, secrets, self.id.clone(), self.row, deadline);
        Ok(Started { link: link.started_from(source), cwd, adjustments, confinement })
    }

    /// A start that belongs to no session.
    pub fn sessionless_request(
        &self,
        purpose: Purpose,
        cwd: &Path,
        owner: ProcessOwner,
    ) -> StartRequest {
        StartRequest {
            purpose,
            variables: <_>::default(),
            agent: self.id.as_str().parse().unwrap_or_else(|_| AgentId::main()),
            cwd: cwd.to_owned(),
            permissions: PermissionProfile::DenyAll,
            trust: Trust::Untrusted,
            sandbox: self.usual_sandbox(),
            owner,
            deadline: self.deadline(),
            progress: None,
        }
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.context.config.acp.timeout_seconds.get())
    }

    pub fn remote(&self) -> Option<RemoteHarness<'_>> {
        Some(RemoteHarness { harness: self, launcher: self.settings()?.launcher.as_ref()? })
    }

    /// The one that the config asks for.
    pub fn usual_sandbox(&self) -> Option<SandboxPolicy> {
        self.context.config.acp_sandbox(&self.id, false)
    }

    pub fn settings(&self) -> Option<&HarnessSettings> {
        self.context.config.acp.agents.get(&self.id)
    }

    pub fn find(&self, program: &str, cwd: &Path) -> Option<PathBuf> {
        let program = expand_home(Path::new(program));
        match self.settings().and_then(|settings| settings.env.get("PATH")) {
            Some(path) => Environment::from_iter([("PATH", path)]).find_program(program, cwd),
            None => self.context.helpers.env.find_program(program, cwd),
        }
    }

    pub fn command_line(&self, cwd: &Path) -> Result<(Source, PathBuf, Vec<OsString>), Failure> {
        let id = &self.id;
        let own_args = self.settings().and_then(|settings| settings.args.as_ref());
        let args = || match own_args {
            Some(args) => args.iter().map(OsString::from).collect(),
            None => self.row.args.iter().map(OsString::from).collect::<Vec<_>>(),
        };
        let missing = |program: &str, advice: &str| {
            FailureKind::Launch.because(format!(
                "Harness command not found: {id} needs `{program}`, and no executable of that name \
                 was found. {advice} acp.agents.{id}.command."
            ))
        };

        if let Some(line) = self.settings().and_then(|settings| settings.command.as_deref()) {
            // Tried whole first, so that a path with a space needs no quotes.
            if let Some(program) = self.find(line, cwd) {
                return Ok((Source::Installed, program, args()));
            }
            let mut words = shlex::split(line).unwrap_or_default().into_iter();
            let name = words.next().ok_or_else(|| missing(line, "Close the quote in"))?;
            let program =
                self.find(&name, cwd).ok_or_else(|| missing(&name, "Install it, or correct"))?;
            let mut words: Vec<OsString> =
                words.map(|word| expand_home(word.as_ref()).into()).collect();
            if words.is_empty() || own_args.is_some() {
                words.extend(args());
            }
            return Ok((Source::Installed, program, words));
        }
        let name = match self.row.program {
            Program::Named(name) => name,
            Program::Drover => {
                return Ok((
                    Source::Installed,
                    self.context.helpers.spawner.executable().to_owned(),
                    args(),
                ));
            }
            Program::Custom => {
                let message =
                    format!("The harness {id} has no program. Set acp.agents.{id}.command.");
                return Err(FailureKind::Config.because(message));
            }
        };
        if let Some(program) = self.find(name, cwd) {
            return Ok((Source::Installed, program, args()));
        }
        let package = self.row.package.ok_or_else(|| missing(name, "Install it, or set"))?;
        let npx = self.find("npx", cwd).ok_or_else(|| {
            missing(name, &format!("Install Node.js and run `npm install -g {package}`, or set"))
        })?;
        // With a prefix of ours, a repository's `.npmrc` and packages have no say in what is run.
        let prefix = self.context.paths.state().into();
        let head = ["--yes".into(), "--prefix".into(), prefix, package.into()];
        Ok((Source::Npx(package), npx, head.into_iter().chain(args()).collect()))
    }

    fn environment(&self, request: &StartRequest) -> Result<Environment, Failure> {
        let folder = self.context.paths.agent(&request.agent);
        let users = self.users_environment();
        let terms = || {
            codex_home::Terms::new(&request.cwd, request.trust, request.allow_rules_count(), &users)
        };
        let isolated = (self.row.home == Home::IsolatedCodex)
            .then(|| codex_home::prepare(&users, &folder, &terms()))
            .transpose()?;
        let mut names = self.login_variables();
        names.extend(isolated.iter().flat_map(|home| &home.variables).map(String::as_str));
        let mut inherited = self.context.helpers.env.allowlisted(&names);
        for (name, value) in request.variables.iter() {
            inherited.set(name, value);
        }
        let mut env = self.add_variables(inherited, request);
        if let Some(choice) = self.row.login_choice {
            let setup = Setup::read(self.row, &env);
            let found = choice.values.iter().find(|(switch, _)| setup.is_on(*switch));
            if let Some((_, value)) = found.filter(|_| !setup.is_on(choice.chosen_at)) {
                env.set(choice.variable, value);
            }
        }
        // Codex lists only what the index of its home holds, and the terminal's are in the user's.
        if let Some(home) = isolated {
            let path = if request.purpose == Purpose::Listing { home.users } else { home.path };
            if home.logs_in_by_key && request.purpose != Purpose::Listing {
                env.set("DEFAULT_AUTH_REQUEST", r#"{"methodId":"api-key"}"#);
            }
            env.set(codex_home::VARIABLE, path);
        }
        Ok(env)
    }

    pub fn login_variables(&self) -> Vec<&str> {
        let users = self.users_environment();
        let setup = Setup::read(self.row, &users);
        self.row
            .variables
            .iter()
            .chain(setup.clouds().flat_map(Cloud::variables))
            .copied()
            .collect()
    }

    /// Adds what the request and the config call for to what the agent inherits.
    pub fn add_variables(&self, mut env: Environment, request: &StartRequest) -> Environment {
        for (name, value) in self.row.presets {
            if env.get(name).is_none() {
                env.set(name, value);
            }
        }
        if let Asking::Variable { name, writes, everything } = self.row.asking {
            match request.permissions {
                PermissionProfile::ApproveAll | PermissionProfile::ApproveSandboxed => {}
                PermissionProfile::ApproveReads => env.set(name, writes),
                PermissionProfile::Strict | PermissionProfile::DenyAll => env.set(name, everything),
            }
        }
        let mut env = self.with_own_variables(env);
        if request.purpose == Purpose::Probe {
            for name in OFFLINE {
                env.set(name, "true");
            }
        }
        env
    }

    /// Drover's variables and the config's, which say where the user's settings are.
    pub fn users_environment(&self) -> Environment {
        self.with_own_variables(self.context.helpers.env.clone())
    }

    pub fn with_own_variables(&self, mut env: Environment) -> Environment {
        for (name, value) in self.settings().into_iter().flat_map(|settings| &settings.env) {
            env.set(name, value);
        }
        env
    }

    fn mcp_servers(&self, cwd: &Path, handling: Servers) -> Vec<acp::McpServer> {
        let mut servers = self.context.config.acp.mcp_servers.clone();
        servers
            .extend(self.settings().into_iter().flat_map(|settings| settings.mcp_servers.clone()));
        let moves = handling == Servers::StartedInAnotherFolder;
        let server = |(name, server)| match self.mcp_server(name, server, cwd) {
            acp::McpServer::Stdio(stdio) if moves => acp::McpServer::Stdio(in_folder(stdio, cwd)),
            server => server,
        };
        servers.into_iter().map(server).collect()
    }

    fn mcp_server(&self, name: String, server: McpServer, cwd: &Path) -> acp::McpServer {
        let headers = server.headers.iter().map(|(name, value)| acp::HttpHeader::new(name, value));
        match (server.url, server.transport) {
            (Some(url), Some(McpTransport::Sse)) => {
                acp::McpServer::Sse(acp::McpServerSse::new(name, url).headers(headers.collect()))
            }
            (Some(url), _) => {
                acp::McpServer::Http(acp::McpServerHttp::new(name, url).headers(headers.collect()))
            }
            (None, _) => {
                // The protocol asks for an absolute path, which only the agent's machine can give.
                let command = server.command.unwrap_or_default();
                let found = self.find(&command, cwd).filter(|_| self.remote().is_none());
                let command = found.unwrap_or_else(|| command.into());
                let env = server.env.iter().map(|(name, value)| acp::EnvVariable::new(name, value));
                let stdio = acp::McpServerStdio::new(name, command).args(server.args);
                acp::McpServer::Stdio(stdio.env(env.collect()))
            }
        }
    }
}

/// The protocol has no field for a server's folder.
fn in_folder(mut server: acp::McpServerStdio, folder: &Path) -> acp::McpServerStdio {
    let program = std::mem::replace(&mut server.command, "/bin/sh".into());
    let paths = [folder, &program].map(|it| it.to_string_lossy().into_owned());
    let script = ["-c", r#"cd "$0" && exec "$@""#].map(str::to_owned);
    server.args.splice(..0, script.into_iter().chain(paths));
    server
}

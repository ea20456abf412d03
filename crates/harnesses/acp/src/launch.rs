//! From a catalogue row and the config to a running agent.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use async_trait::async_trait;
use drover_config::{HarnessSettings, McpServer, McpTransport, expand_home};
use drover_domain::{
    AgentId, Failure, FailureKind, Harness, HarnessId, McpEndpoint, Notice, PermissionProfile,
    SandboxPolicy, Worker, WorkerSpec,
};
use drover_process::{Command, Environment};

use crate::catalogue::{Asking, BRIDGE, Home, Program, Row};
use crate::link::Link;
use crate::registry::Host;
use crate::tray::Tray;
use crate::worker::{AcpWorker, Setting};
use crate::{codex_home, confine};

pub struct AcpHarness {
    pub id: HarnessId,
    pub row: &'static Row,
    pub host: Arc<Host>,
}

pub enum Source {
    Installed,
    Npx(&'static str),
}

#[async_trait]
impl Harness for AcpHarness {
    fn announcement(&self) -> Option<Notice> {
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

    async fn open(&self, spec: WorkerSpec) -> Result<Box<dyn Worker>, Failure> {
        if self.row.id == BRIDGE && spec.key.is_bridged() {
            return Err(FailureKind::Config.because(format!(
                "{} came through `drover acp`, so on the harness {BRIDGE} it could call itself without \
                 end. Give that agent another harness, or name another with `drover acp --agent`.",
                spec.key
            )));
        }
        let (_, program, args) = self.command_line(&spec.cwd)?;
        let env = self.environment(&spec.agent, spec.permissions)?;
        let WorkerSpec { cwd, resume, custody, permissions, mut sandbox, bridges, .. } = spec;
        let tray = sandbox.as_mut().map(|it| Tray::show(it, &self.host.places, &spec.session));
        let tray = tray.transpose()?;
        let command = Command { program, args, cwd: cwd.clone(), env, custody };
        let deadline = Duration::from_secs(self.host.config.acp.timeout_seconds.get());
        let link = self.start(command, sandbox.as_ref(), &bridges, deadline)?;
        let asking_mode = self.settings().and_then(|settings| settings.asking_mode.clone());
        let meta = (self.row.asking_meta.filter(|_| permissions != PermissionProfile::ApproveAll))
            .and_then(|meta| serde_json::from_str(meta).ok());
        let bridge = |it: McpEndpoint| {
            acp::McpServerHttp::new(it.name, it.url)
                .headers(vec![acp::HttpHeader::new("Authorization", it.authorization)])
        };
        let bridges = bridges.into_iter().map(bridge).map(acp::McpServer::Http).collect();
        let setting = Setting { servers: self.mcp_servers(&cwd), bridges, cwd, meta };
        match (AcpWorker::open(link, setting, resume, asking_mode).await, sandbox) {
            (Err(failure), Some(policy)) => Err(confine::explain(&policy, failure)),
            (worker, _) => Ok(Box::new(worker?.with_tray(tray))),
        }
    }
}

impl AcpHarness {
    pub fn start(
        &self,
        mut command: Command,
        sandbox: Option<&SandboxPolicy>,
        bridges: &[McpEndpoint],
        deadline: Duration,
    ) -> Result<Link, Failure> {
        let confined = sandbox.map(|it| self.confine(it, &mut command, bridges)).transpose()?;
        let launcher = confined.as_ref().unwrap_or(&self.host.launcher);
        Link::start(launcher, command, self.id.clone(), self.row, deadline)
    }

    /// The one that the config asks for.
    pub fn usual_sandbox(&self) -> Option<SandboxPolicy> {
        self.host.config.acp_sandbox(&self.id, false)
    }

    pub fn settings(&self) -> Option<&HarnessSettings> {
        self.host.config.acp.agents.get(&self.id)
    }

    pub fn find(&self, program: &str, cwd: &Path) -> Option<PathBuf> {
        let program = expand_home(Path::new(program));
        match self.settings().and_then(|settings| settings.env.get("PATH")) {
            Some(path) => Environment::from_iter([("PATH", path)]).find_program(program, cwd),
            None => self.host.env.find_program(program, cwd),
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
                return Ok((Source::Installed, self.host.launcher.executable().to_owned(), args()));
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
        let prefix = self.host.places.state().into();
        let head = ["--yes".into(), "--prefix".into(), prefix, package.into()];
        Ok((Source::Npx(package), npx, head.into_iter().chain(args()).collect()))
    }

    pub fn environment(
        &self,
        agent: &AgentId,
        permissions: PermissionProfile,
    ) -> Result<Environment, Failure> {
        let (host, row) = (&self.host.env, self.row);
        let own = || self.settings().into_iter().flat_map(|settings| &settings.env);
        let mut combined = host.clone();
        own().for_each(|(name, value)| combined.set(name, value));

        let isolated = (row.home == Home::IsolatedCodex)
            .then(|| codex_home::prepare(&combined, &self.host.places.agent(agent)))
            .transpose()?;
        let conditional =
            row.variables_if.iter().filter(|(switch, _)| combined.get(switch).is_some());
        let names: Vec<&str> = (row.variables.iter())
            .chain(conditional.flat_map(|(_, names)| *names))
            .copied()
            .chain(isolated.iter().flat_map(|home| &home.variables).map(String::as_str))
            .collect();
        let mut env = host.allowlisted(&names);

        if let Asking::Variable { name, writes, everything } = row.asking {
            match permissions {
                PermissionProfile::ApproveAll => {}
                PermissionProfile::ApproveReads => env.set(name, writes),
                PermissionProfile::Strict | PermissionProfile::DenyAll => env.set(name, everything),
            }
        }
        own().for_each(|(name, value)| env.set(name, value));
        if let Some(home) = isolated {
            env.set(codex_home::VARIABLE, home.path);
        }
        Ok(env)
    }

    fn mcp_servers(&self, cwd: &Path) -> Vec<acp::McpServer> {
        let mut servers = self.host.config.acp.mcp_servers.clone();
        servers
            .extend(self.settings().into_iter().flat_map(|settings| settings.mcp_servers.clone()));
        servers.into_iter().map(|(name, server)| self.mcp_server(name, server, cwd)).collect()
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
                // The protocol asks for an absolute path.
                let command = server.command.unwrap_or_default();
                let command = self.find(&command, cwd).unwrap_or_else(|| command.into());
                let env = server.env.iter().map(|(name, value)| acp::EnvVariable::new(name, value));
                let stdio = acp::McpServerStdio::new(name, command).args(server.args);
                acp::McpServer::Stdio(stdio.env(env.collect()))
            }
        }
    }
}

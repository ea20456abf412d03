//! What an agent says of itself before any prompt.

use std::path::Path;
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use async_trait::async_trait;
use drover_domain::text::excerpt;
use drover_domain::{
    Failure, FailureKind, LinkLogin, Login, Measurement, NativeSession, NativeSessionId, Presence,
    Probe, ProcessOwner, Shutdown,
};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::handover;
use crate::launch::{AcpHarness, Purpose, Source, Started};
use crate::link::AgentLink;
use crate::worker::{self, ConversationSetup};

/// Programs that download what they are told to run.
const FETCHERS: [&str; 8] = ["npx", "npm", "pnpx", "pnpm", "yarn", "bunx", "uvx", "pipx"];
const MAX_CALL: Duration = Duration::from_mins(1);
/// An agent that reports its login finds that out in the background.
const LOGIN_DEADLINE: Duration = Duration::from_secs(6);

#[async_trait]
impl Probe for AcpHarness {
    fn presence(&self) -> Presence {
        if let Some(remote) = self.remote() {
            return remote.presence();
        }
        let root = Path::new("/");
        let has_own_command = self.settings().is_some_and(|it| it.command.is_some());
        let has_vendor_cli = self.row.vendor_cli.is_some_and(|cli| self.find(cli, root).is_some());
        match self.command_line(root) {
            Ok((Source::Npx(package), ..)) if has_vendor_cli || self.settings().is_some() => {
                Presence::Fetched(package.to_owned())
            }
            Ok((Source::Npx(_), ..)) | Err(_) => Presence::Absent,
            Ok((_, program, _)) if self.row.automatic || has_own_command => {
                self.presence_of(&program)
            }
            Ok(_) => Presence::OnRequest,
        }
    }

    fn install_command(&self) -> Option<String> {
        let has_own_command = self.settings().is_some_and(|it| it.command.is_some());
        let package = self.row.package.filter(|_| !has_own_command && self.remote().is_none());
        package.map(|it| format!("npm install -g {it}"))
    }

    fn login_command(&self) -> Option<String> {
        let command = self.row.login.split('`').nth(1)?;
        match self.remote() {
            Some(remote) => remote.at_terminal(command, Path::new("/")),
            None => Some(command.to_owned()),
        }
    }

    async fn begin_login(
        &self,
        cwd: &Path,
        owner: ProcessOwner,
    ) -> Result<Box<dyn LinkLogin>, Failure> {
        self.start_login(cwd, owner).await
    }

    async fn measure(&self, cwd: &Path, owner: ProcessOwner) -> (Measurement, Option<Failure>) {
        let mut found = Measurement::default();
        let Started { mut link, cwd, adjustments, .. } = match self.start_offline(cwd, owner).await
        {
            Ok(started) => started,
            Err(failure) => return (found, Some(failure)),
        };
        let failure = interview(&mut link, ConversationSetup::bare(cwd, &adjustments), &mut found)
            .await
            .err();
        link.stop(Shutdown::Fast).await;
        if failure.as_ref().is_some_and(|it| it.kind == FailureKind::Auth) {
            found.login = Login::No;
        }
        (found, failure)
    }

    async fn conversations(
        &self,
        cwd: &Path,
        about: Option<&Path>,
        owner: ProcessOwner,
    ) -> Result<Vec<NativeSession>, Failure> {
        handover::conversations(self, cwd, about, owner).await
    }

    async fn fork(
        &self,
        id: &NativeSessionId,
        session: &drover_domain::Session,
        decided: Option<drover_domain::Trust>,
        owner: ProcessOwner,
    ) -> Result<NativeSessionId, Failure> {
        handover::fork(self, id, session, decided, owner).await
    }

    fn variables(&self) -> Vec<String> {
        let home = self.row.login_file.map(|it| it.variable);
        let mut names: Vec<_> =
            self.login_variables().into_iter().chain(home).map(str::to_owned).collect();
        if self.row.home == crate::catalogue::Home::IsolatedCodex {
            names.extend(drover_codex_home::variables(&self.users_environment()));
        }
        names
    }

    fn is_tied_to_folder(&self) -> bool {
        self.row.is_tied_to_folder
    }

    fn resume_command(&self, id: &NativeSessionId, cwd: &Path) -> Option<String> {
        let Some(remote) = self.remote() else {
            return handover::resume_command(self.row, id, cwd);
        };
        let command = handover::resume_command(self.row, id, &remote.launcher.remote_folder(cwd))?;
        remote.at_terminal(&command, cwd)
    }
}

impl AcpHarness {
    /// That of an agent whose command begins with `program`.
    pub fn presence_of(&self, program: &Path) -> Presence {
        if FETCHERS.iter().any(|name| program.ends_with(name)) {
            Presence::Fetched(format!("what acp.agents.{}.command names", self.id))
        } else {
            Presence::Installed
        }
    }

    async fn start_offline(&self, cwd: &Path, owner: ProcessOwner) -> Result<Started, Failure> {
        if self.remote().is_none() && matches!(self.command_line(cwd)?, (Source::Npx(_), ..)) {
            return Err(FailureKind::Launch.because(format!("{} is not installed.", self.id)));
        }
        let mut request = self.sessionless_request(Purpose::Probe, cwd, owner);
        request.deadline = request.deadline.min(MAX_CALL);
        self.start(request, &[]).await
    }
}

async fn interview(
    link: &mut AgentLink,
    setup: ConversationSetup,
    found: &mut Measurement,
) -> Result<(), Failure> {
    let acp::InitializeResponse { agent_capabilities: agent, agent_info, meta, .. } =
        worker::initialize(link).await?;
    found.version = agent_info.map(|info| excerpt(&info.version, 40).into_owned());
    found.resume = agent.load_session || agent.session_capabilities.resume.is_some();
    found.steering = worker::can_steer(meta);
    found.images = agent.prompt_capabilities.image;

    let (_, answer) = worker::create(link, setup).await?;
    link.acp_state.controls.absorb(&answer);
    found.models = link.acp_state.controls.models();
    found.modes = link.acp_state.controls.modes();

    if agent.meta.is_some_and(|meta| meta.contains_key("authStatus")) {
        let report = async {
            while link.acp_state.login == Login::Unknown && link.pump().await.is_ok() {
                while link.acp_state.pop().is_some() {}
            }
        };
        let _ = timeout(LOGIN_DEADLINE, report).await;
    }
    found.login = match link.acp_state.login {
        Login::No => return Err(link.logged_out("it reports no account or key")),
        Login::Unknown if link.row.checks_login_early => Login::Yes,
        login => login,
    };
    Ok(())
}

/// Reads an `_auth/status_update`.
pub fn reported_login(params: &RawValue) -> Login {
    let params: Value = serde_json::from_str(params.get()).unwrap_or_default();
    match params.pointer("/authStatus/kind").and_then(Value::as_str) {
        Some("none") => Login::No,
        Some(_) => Login::Yes,
        None => Login::Unknown,
    }
}

//! What a turn will run on, where, and with which options.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{Agent, create_private};
use drover_domain::{
    Backend, Failure, Harness, Notice, Parked, PermissionProfile, SandboxPolicy, Session,
    SessionId, SessionOptions, SessionRow, SessionSettings, StoredSession, TurnOptions, Wanted,
};

use crate::change::Change;
use crate::config_snapshot::ConfigSnapshot;
use crate::order::Order;
use crate::routing::unresolved;
use crate::runtime::{Chooser, Runtime};
use crate::working_folder::{callers_folder, enter, unusable};

pub struct Plan {
    pub harness: Arc<dyn Harness>,
    pub sandbox: Option<SandboxPolicy>,
    /// The session as it will be saved when the prompt is sent.
    pub session: Session,
    pub lineage: Lineage,
    pub replaced: Option<SessionId>,
    pub options: TurnOptions,
    pub notices: Vec<Notice>,
}

impl Plan {
    /// Gives up the sandbox that only its profile wants, and has the agent ask instead.
    pub fn go_without_sandbox(&mut self) -> Option<SandboxPolicy> {
        self.options.permissions = PermissionProfile::ApproveReads;
        self.sandbox.take()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lineage {
    First,
    Continues(SessionRow),
    Replaces(SessionRow),
}

impl Lineage {
    pub fn row(self) -> Option<SessionRow> {
        if let Self::Continues(row) = self { Some(row) } else { None }
    }
}

/// `imposed` is the model that a hook has chosen.
pub fn plan(
    order: &Order,
    stored: Option<StoredSession>,
    imposed: Option<&str>,
) -> Result<Plan, Failure> {
    let snapshot = &*order.snapshot;
    let request = &order.request;
    let route = &order.route;
    let agent = snapshot.config.agents.get(&route.agent);
    let mut notices = Vec::new();

    let is_made_on_purpose = route.key.is_spawned()
        || route.key.is_for_task()
        || route.key.is_for_job()
        || route.key.is_subagent()
        || route.key.is_on_runtime()
        || route.key.is_from_page();
    if stored.is_none() && is_made_on_purpose && !order.change.as_ref().is_some_and(Change::creates)
    {
        return Err(unresolved(&route.key.to_string()));
    }
    let mut settings = stored.as_ref().map(|it| it.session.settings.clone()).unwrap_or_default();
    let kept_folder =
        stored.as_ref().filter(|_| settings.keeps_folder).map(|it| it.session.cwd.clone());
    if let Some(change) = &order.change {
        change.apply(&mut settings);
    }
    settings.sandbox = request.sandbox.unwrap_or(settings.sandbox);

    let fresh = request.fresh
        || (order.change.is_none() && !order.is_resumed && is_forgetful(&settings, agent));
    let replaced = stored.as_ref().filter(|_| fresh).map(|it| it.session.id.clone());
    let (lineage, continued) = match stored {
        None => (Lineage::First, None),
        Some(stored) if fresh => (Lineage::Replaces(stored.row), None),
        Some(stored) => {
            // A chat has had its own notice of that.
            if stored.status == "interrupted" && request.origin().is_none() {
                notices.push(Notice::warning(
                    "This session's last turn was interrupted; its work may be half done.",
                ));
            }
            (Lineage::Continues(stored.row), Some(stored.session))
        }
    };

    let runtime = Chooser { order, settings: &settings, continued: continued.as_ref(), imposed }
        .choose(&mut notices)?;
    let current = continued.as_ref().map(|session| &session.cwd).or(kept_folder.as_ref());
    let cwd = choose_folder(order, agent, current, settings.keeps_folder, &mut notices)?;

    let mut session = continued.unwrap_or_else(|| Session {
        key: route.key.clone(),
        id: request.selector.id.clone().unwrap_or_else(SessionId::random),
        agent: route.agent.clone(),
        backend: runtime.backend,
        harness: runtime.id.clone(),
        cwd: PathBuf::new(),
        native_id: None,
        answered: false,
        model: None,
        options: SessionOptions::default(),
        settings: SessionSettings::default(),
    });
    session.settings = settings;
    let is_told = matches!(order.change, Some(Change::Agent(_)));
    notices.extend(runtime.take_over(&mut session).filter(|_| !is_told));
    let left = std::mem::replace(&mut session.cwd, cwd);
    let is_tied = || snapshot.harnesses.probe(&runtime.id).is_ok_and(|it| it.is_tied_to_folder());
    if left != session.cwd && runtime.backend == Backend::Acp && is_tied() {
        notices.extend(swap_conversations(&mut session, &left));
    }
    match &order.change {
        Some(Change::ResetOptions) => {
            session.options.thinking = None;
            session.options.last_mode = None;
        }
        Some(
            Change::Spawn { resume: Some(id), .. }
            | Change::Fork(_, id)
            | Change::OnRuntime { resume: Some(id), .. },
        ) => {
            session.native_id = Some(id.clone());
            session.answered = true;
        }

        Some(Change::Agent(handover)) => {
            session.options.heard.clone_from(&handover.heard);
            session.options.handover.clone_from(&handover.text);
            session.options.thinking = None;
        }
        Some(Change::Delegate(child)) => {
            session.native_id.clone_from(&child.resume);
            session.answered = child.resume.is_some();
            session.options.thinking.clone_from(&child.thinking);
        }
        _ => {}
    }
    let Runtime { harness, model, fallbacks, .. } = runtime;
    let options = TurnOptions { model, fallbacks, ..turn_options(order, agent, &session) };
    session.options.thinking = request.thinking.clone().or(session.options.thinking);
    session.options.verbose = request.verbose.unwrap_or(session.options.verbose);
    check_variables(order, &session)?;
    let sandbox = snapshot.config.sandbox_under(&session, options.permissions);
    if let Some(policy) = sandbox.as_ref().filter(|_| request.sandbox == Some(false)) {
        notices
            .push(Notice::warning(format!("{} keeps this session in a sandbox.", policy.setting)));
    }
    Ok(Plan { harness, sandbox, session, lineage, replaced, options, notices })
}

/// A run never goes ahead without the variables that were passed to it.
fn check_variables(order: &Order, session: &Session) -> Result<(), Failure> {
    let variables = &order.request.variables;
    let is_local_agent =
        session.backend == Backend::Acp && order.snapshot.config.launcher_of(session).is_none();
    let is_unfit = |(name, value): (&String, &String)| {
        name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
    };
    Err(drover_domain::FailureKind::Input.because(if variables.iter().any(is_unfit) {
        "A variable needs a name, and may hold no NUL. Write --env NAME=value."
    } else if !variables.has_passed {
        return Ok(());
    } else if variables.passed.is_empty() {
        "The gateway has restarted, and variables from --env are never stored. Nothing ran; send this again."
    } else if !is_local_agent {
        "--env works only for a coding agent on this machine. Put the variable in the config instead."
    } else {
        return Ok(());
    }))
}

/// Sets aside the conversation of the folder that the session has `left`, and takes up any that it
/// had in its new one.
fn swap_conversations(session: &mut Session, left: &Path) -> Option<Notice> {
    let slot = |folder: &Path| format!("{}:{}", session.harness, folder.display());
    let parked = &mut session.options.parked;
    let here = parked.remove(&slot(&session.cwd)).unwrap_or_default();
    let next =
        if here.native_id.is_some() { "the earlier one here goes on" } else { "a new one begins" };
    let answered = std::mem::replace(&mut session.answered, here.answered);
    let native_id = Some(std::mem::replace(&mut session.native_id, here.native_id)?);
    parked.insert(slot(left), Parked { native_id, answered, model: None });
    Some(Notice::warning(format!(
        "{} cannot take a conversation to another folder, so {next}. That in {} is kept for when the session returns there.",
        session.harness,
        left.display()
    )))
}

impl ConfigSnapshot {
    /// Whether no conversation in it has a second turn.
    pub fn is_oneshot(&self, session: &Session) -> bool {
        let agent = self.config.agents.get(&session.agent);
        session.settings.oneshot || is_forgetful(&session.settings, agent)
    }
}

/// Whether each turn begins a new conversation.
fn is_forgetful(settings: &SessionSettings, agent: Option<&Agent>) -> bool {
    settings.forgetful.unwrap_or(agent.is_some_and(Agent::is_oneshot))
}

fn choose_folder(
    order: &Order,
    agent: Option<&Agent>,
    current: Option<&PathBuf>,
    on_purpose: bool,
    notices: &mut Vec<Notice>,
) -> Result<PathBuf, Failure> {
    let request = &order.request;
    if request.cwd.is_some() {
        return callers_folder(request);
    }
    let inherited = inherited_folders(order, agent);
    if let Some(cwd) = current {
        if !on_purpose
            && !request.worktree
            && inherited.is_empty()
            && request.caller_dir.as_ref().is_some_and(|dir| !dir.starts_with(cwd))
        {
            let text = format!("This session works in {}. --new starts one here.", cwd.display());
            notices.push(Notice::info(text));
        }
        let advice = "Restore it, name another with /project (--cwd in a script), or start afresh with /new (--new in a script)";
        return enter(cwd).map_err(|error| unusable(cwd, &error, advice));
    }
    for (folder, setting) in inherited {
        match enter(folder) {
            Ok(folder) => return Ok(folder),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                let text = format!(
                    "{setting} names {}, which is no folder, so the default is used.",
                    folder.display()
                );
                notices.push(Notice::warning(text));
            }
            Err(error) => {
                return Err(unusable(folder, &error, &format!("Fix that, or change {setting}")));
            }
        }
    }
    if request.caller_dir.is_some() {
        return callers_folder(request);
    }
    let own = order.snapshot.paths.agent(&order.route.agent).join("workspace");
    create_private(&own)
        .and_then(|()| enter(&own))
        .map_err(|error| unusable(&own, &error, "Set acp.cwd"))
}

/// The folders that the config gives an agent, the most specific first, each with its key.
fn inherited_folders<'a>(order: &'a Order, agent: Option<&'a Agent>) -> Vec<(&'a PathBuf, String)> {
    if order.request.caller_dir.is_some() && order.snapshot.is_bare_harness(&order.route.agent) {
        return Vec::new();
    }
    let config = &order.snapshot.config;
    let default = config
        .agents
        .defaults
        .workspace
        .as_ref()
        .map(|it| (it, "agents.defaults.workspace".into()));
    let backend = config.acp.cwd.as_ref().map(|it| (it, "acp.cwd".into()));
    agent.and_then(Agent::folder).or(default).into_iter().chain(backend).collect()
}

/// Whether the order's session works, or would begin, in its agent's own folder in the state folder.
pub fn has_no_workspace(order: &Order, session: Option<&Session>) -> bool {
    if let Some(session) = session {
        let own = order.snapshot.paths.agent(&order.route.agent).join("workspace");
        return own.canonicalize().is_ok_and(|own| own == session.cwd);
    }
    let agent = order.snapshot.config.agents.get(&order.route.agent);
    inherited_folders(order, agent).iter().all(|(folder, _)| !folder.is_dir())
}

/// Where a new session would begin, unless that is its agent's own folder.
pub fn first_folder(order: &Order) -> Option<PathBuf> {
    let agent = order.snapshot.config.agents.get(&order.route.agent);
    let inherited = inherited_folders(order, agent).into_iter().map(|(folder, _)| folder);
    let request = &order.request;
    request.cwd.iter().chain(inherited).chain(&request.caller_dir).find(|it| it.is_dir()).cloned()
}

fn turn_options(order: &Order, agent: Option<&Agent>, session: &Session) -> TurnOptions {
    let config = &order.snapshot.config;
    let request = &order.request;
    let saved = &session.options;
    let settings = &session.settings;
    let usual_thinking = (saved.thinking.as_ref())
        .or(agent.and_then(|agent| agent.thinking_default.as_ref()))
        .or(config.agents.defaults.thinking_default.as_ref());

    TurnOptions {
        thinking: (request.thinking.as_ref().map(|level| Wanted::explicit(level, "--thinking")))
            .or_else(|| usual_thinking.map(Wanted::preferred)),
        mode: (settings.mode.as_ref().map(|mode| Wanted::explicit(mode, "the mode")))
            .or_else(|| saved.last_mode.as_ref().map(Wanted::preferred)),
        others: settings.others.clone().into_iter().collect(),
        permissions: request.profile(config, session),
        // A script's default would stay with the agent for the turns of others.
        timeout: order.limit.filter(|it| !it.is_default()).map(|it| it.duration),
        ..TurnOptions::default()
    }
}

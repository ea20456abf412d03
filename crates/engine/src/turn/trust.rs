//! Whether an order's agent may use its folder's own settings. A person is asked once, and only if the
//! folder has any.

use std::path::Path;

use drover_domain::text::excerpt;
use drover_domain::{
    Caller, Decider, Decision, Failure, FailureKind, FolderSetting, FolderSettings, Notice,
    Session, ToolCall, ToolKind, Trust, escape,
};
use drover_store::TurnRow;

use super::event_sink::EventSink;
use super::prior_request::{PriorRequest, Subject};
use crate::order::Order;

use crate::plan::Plan;
use crate::services::Services;

const LISTED_SETTINGS: usize = 20;
const MAX_LINE_CHARS: usize = 300;

pub enum Standing {
    Trusted,
    /// With the settings that are left out, which may be none.
    Untrusted(FolderSettings),
}

pub struct TrustCheck<'a> {
    pub services: &'a Services,
    pub order: &'a Order,
    pub plan: &'a Plan,
    /// `None` for an order that is no turn.
    pub turn: Option<TurnRow>,
}

impl Standing {
    pub fn trust(&self) -> Trust {
        match self {
            Self::Trusted => Trust::Trusted,
            Self::Untrusted(_) => Trust::Untrusted,
        }
    }

    pub fn bars_start(&self) -> bool {
        matches!(self, Self::Untrusted(it) if it.are_unavoidable && !it.found.is_empty())
    }
}

impl TrustCheck<'_> {
    /// `warm` is what a live worker in this folder was started with.
    pub async fn run(&self, warm: Option<Trust>, sink: &EventSink) -> Result<Standing, Failure> {
        let folders = &self.services.folders;
        let Plan { harness, session, .. } = self.plan;
        let decided = folders.trust_in(&session.cwd).await?.map(|it| it.trust);
        if decided.or(warm) == Some(Trust::Trusted) {
            return Ok(Standing::Trusted);
        }
        let settings = harness.folder_settings(&session.cwd);
        let has_any = !settings.found.is_empty();
        // An agent's own record can be megabytes, so a warm turn reads it only if that matters.
        if decided.is_none()
            && (has_any || warm.is_none())
            && folders.origins(&session.cwd).iter().any(|it| harness.is_trusted_by_agent(it))
        {
            return Ok(Standing::Trusted);
        }
        let is_open = has_any && (decided.is_none() || settings.are_unavoidable);
        if is_open && self.can_ask() && self.ask(&settings, sink).await? {
            return Ok(Standing::Trusted);
        }
        Ok(Standing::Untrusted(settings))
    }

    /// What to say as a worker starts, or why none may.
    pub fn before_start(&self, standing: &Standing) -> Result<Option<Notice>, Failure> {
        let Standing::Untrusted(FolderSettings { found, .. }) = standing else { return Ok(None) };
        let Session { cwd, harness, .. } = &self.plan.session;
        let mut files: Vec<_> = found.iter().map(|it| relative(&it.file, cwd)).collect();
        files.dedup();
        let files = drover_workspace::name_files(&files);
        let folder = self.services.folders.trust_scope(cwd);
        let folder = escape::line(&folder.to_string_lossy()).into_owned();
        let command = format!("`drover trust {}`", shlex::try_quote(&folder).unwrap_or_default());
        if standing.bars_start() {
            return Err(FailureKind::Policy.because(format!(
                "{folder} is not trusted, and {harness} cannot run there without its settings in \
                 {files}. Read those, then allow them with {command}."
            )));
        }
        // `/acp trust` acts on the conversation's session, which only a turn of that very one has.
        let request = &self.order.request;
        let way = if request.caller == Caller::Script { &command } else { "/acp trust" };
        let text = format!(
            "{folder} is not trusted, so {harness} runs without its settings in {files}. {way} allows them."
        );
        Ok((!found.is_empty() && self.order.change.is_none()).then(|| Notice::warning(text)))
    }

    /// A command has no way to show a request, and an editor's answer may be no person's.
    fn can_ask(&self) -> bool {
        let request = &self.order.request;
        self.order.change.is_none()
            && match request.audience() {
                Some(_) => request.is_seen_by_owner(),
                None => {
                    request.caller != Caller::Editor
                        && (request.attended || request.waits_for_answers)
                }
            }
    }

    /// Returns whether the folder is now trusted.
    async fn ask(&self, settings: &FolderSettings, sink: &EventSink) -> Result<bool, Failure> {
        let folders = &self.services.folders;
        let folder = folders.trust_scope(&self.plan.session.cwd);
        let subject = self.subject(&folder, settings);
        let request =
            PriorRequest::open(self.services, self.order, self.turn, sink, subject).await?;
        let verdict = request.verdict().await;
        let trust =
            if verdict.decision == Decision::Deny { Trust::Untrusted } else { Trust::Trusted };
        if let Decider::Person { name } = &verdict.by {
            folders.decide_trust(&folder, trust, name).await?;
        }
        request.close(verdict).await?;
        Ok(trust == Trust::Trusted)
    }

    fn subject(&self, folder: &Path, settings: &FolderSettings) -> Subject {
        let Session { harness, cwd, .. } = &self.plan.session;
        let line = |FolderSetting { file, effect }: &FolderSetting| {
            let line = format!("{}: {effect}", relative(file, cwd).display());
            escape::line(&excerpt(&line, MAX_LINE_CHARS)).into_owned()
        };
        let mut lines =
            vec![format!("With its own settings, {harness} would do this without asking:")];
        lines.extend(settings.found.iter().take(LISTED_SETTINGS).map(line));
        if let Some(more @ 1..) = settings.found.len().checked_sub(LISTED_SETTINGS) {
            lines.push(format!("And {more} more, which are not shown."));
        }
        if settings.are_unavoidable {
            lines.push(format!("{harness} cannot run there without them."));
        }
        let title = format!("Trust the folder {}?", escape::line(&folder.to_string_lossy()));
        Subject {
            identity: format!("{title}\n{lines:?}"),
            tool: ToolCall { title, kind: ToolKind::Trust, ..ToolCall::default() },
            description: lines.join("\n"),
            yes: Decision::AllowAlways,
            always: "this folder's settings",
        }
    }
}

fn relative<'a>(file: &'a Path, folder: &Path) -> &'a Path {
    file.strip_prefix(folder).unwrap_or(file)
}

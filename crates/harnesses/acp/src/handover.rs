//! The conversations that an agent keeps by itself.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{
    Failure, FailureKind, Harness, NativeSession, NativeSessionId, ProcessOwner, Session, Shutdown,
    Trust,
};

use crate::catalogue::Row;
use crate::launch::{AcpHarness, Purpose, StartRequest, Started};
use crate::link::AgentLink;
use crate::worker::{self, ConversationSetup};

const MAX_PAGES: usize = 10;

pub async fn conversations(
    harness: &AcpHarness,
    cwd: &Path,
    about: Option<&Path>,
    owner: ProcessOwner,
) -> Result<Vec<NativeSession>, Failure> {
    let launcher = harness.remote().map(|it| it.launcher);
    let about = about.map(|it| it.canonicalize().unwrap_or_else(|_| it.to_owned()));
    let about = about.map(|it| launcher.map(|launcher| launcher.remote_folder(&it)).unwrap_or(it));
    let mut link =
        harness.start(harness.sessionless_request(Purpose::Listing, cwd, owner), &[]).await?.link;
    let mut listed = list(&mut link, about).await;
    link.stop(Shutdown::Fast).await;
    if let (Ok(listed), Some(launcher)) = (&mut listed, launcher) {
        for found in listed {
            found.cwd = launcher.local_folder(&found.cwd);
        }
    }
    listed
}

async fn list(link: &mut AgentLink, about: Option<PathBuf>) -> Result<Vec<NativeSession>, Failure> {
    if worker::initialize(link).await?.agent_capabilities.session_capabilities.list.is_none() {
        return Err(FailureKind::UnsupportedOption.because(format!(
            "{0} does not list its conversations. Look up the id in its own program, and send \
             /acp spawn {0} --resume <id> --cwd <path>.",
            link.id
        )));
    }
    let mut found = Vec::new();
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let request = acp::ListSessionsRequest::new().cwd(about.clone()).cursor(cursor);
        let page: acp::ListSessionsResponse = link.call("session/list", request).await?;
        found.extend(page.sessions.into_iter().filter_map(|it| {
            let id = it.session_id.0.parse().ok()?;
            let updated_at = it.updated_at.and_then(|it| it.parse().ok());
            Some(NativeSession { id, cwd: it.cwd, title: it.title, updated_at })
        }));
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    found.sort_by_key(|it| Reverse(it.updated_at));
    Ok(found)
}

/// Has the agent copy a conversation. It is started in the session's sandbox, and gets no prompt.
pub async fn fork(
    harness: &AcpHarness,
    id: &NativeSessionId,
    session: &Session,
    decided: Option<Trust>,
    owner: ProcessOwner,
) -> Result<NativeSessionId, Failure> {
    let by_agent = || harness.is_trusted_by_agent(&session.cwd).then_some(Trust::Trusted);
    let request = |sandbox| StartRequest {
        sandbox,
        trust: decided.or_else(by_agent).unwrap_or(Trust::Untrusted),
        ..harness.sessionless_request(Purpose::Fork, &session.cwd, owner.clone())
    };
    let config = &harness.context.config;
    let sandbox = config.sandbox_under(session, config.permissions_of(session));
    let Started { mut link, cwd, adjustments, .. } =
        match harness.start(request(sandbox), &[]).await {
            Err(failure) if failure.kind == FailureKind::NoSandbox => {
                harness.start(request(None), &[]).await
            }
            started => started,
        }?;
    let ConversationSetup { cwd, meta, .. } = ConversationSetup::bare(cwd, &adjustments);
    let forked = async {
        if worker::initialize(&mut link)
            .await?
            .agent_capabilities
            .session_capabilities
            .fork
            .is_none()
        {
            return Err(FailureKind::UnsupportedOption.because(format!(
                "{0} cannot fork a conversation. /acp spawn {0} starts a new one.",
                link.id
            )));
        }
        let request = acp::ForkSessionRequest::new(id.to_string(), cwd).meta(meta);
        let answer: acp::ForkSessionResponse = link.call("session/fork", request).await?;
        answer.session_id.0.parse().map_err(|error| {
            FailureKind::AgentUnresponsive
                .because(format!("{} answered session/fork wrongly: {error}.", link.id))
        })
    };
    let forked = forked.await;
    link.stop(Shutdown::Graceful).await;
    forked
}

pub fn resume_command(row: &Row, id: &NativeSessionId, cwd: &Path) -> Option<String> {
    // The id is the agent's word, and must not pass for a flag.
    let id = shlex::try_quote(id.as_str()).ok().filter(|_| !id.as_str().starts_with('-'))?;
    Some(format!("cd {} && {}{id}", shlex::try_quote(cwd.to_str()?).ok()?, row.resume?))
}

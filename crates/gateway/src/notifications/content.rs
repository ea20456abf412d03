//! What there is to tell, and in which words.

use std::time::Duration;

use drover_commands::sessions::{Listed, project_of};
use drover_domain::text::excerpt;
use drover_domain::{
    ApprovalId, Failure, FailureKind, Outcome, SessionKey, Status, StoredSession, escape,
};
use drover_engine::Engine;
use drover_protocol::Scope;
use drover_store::{NotificationSubject, UnreadTurn};
use jiff::Timestamp;
use serde::Serialize;

const MAX_AGE: Duration = Duration::from_hours(24);
const MAX_TURNS: u32 = 20;
/// With these, a message fits the 4 KiB that services take.
const TITLE_CHARS: usize = 80;
const BODY_CHARS: usize = 200;

pub struct Notification {
    pub subject: NotificationSubject,
    /// What a device needs in order to be told.
    pub scope: Scope,
    /// `None` for a request.
    pub ended_at: Option<Timestamp>,
    pub content: Content,
}

/// What the page's service worker gets.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// A notification takes the place of one with the same tag.
    pub tag: String,
    pub title: String,
    pub body: String,
    pub session_key: Option<SessionKey>,
    pub request_id: Option<ApprovalId>,
    /// The request has been settled, and its notification is to go.
    pub is_cleared: bool,
}

impl Content {
    pub fn cleared(request: &ApprovalId) -> Self {
        Self { tag: request.to_string(), is_cleared: true, ..Self::default() }
    }
}

/// A turn that ended before this is no news.
pub fn horizon() -> Timestamp {
    Timestamp::now() - MAX_AGE
}

pub async fn current(engine: &Engine) -> Result<Vec<Notification>, Failure> {
    let mut all = Vec::new();
    for it in engine.decisions().approvals.pending() {
        let body = match it.tool.plan() {
            Some(_) => "Has a plan for you to read.".to_owned(),
            None => format!("Asks for permission: {}", it.tool.label()),
        };
        all.push(request(engine, &it.id, it.session_key.as_ref(), Scope::Approvals, &body).await?);
    }
    for it in engine.decisions().questions.pending() {
        let body = format!("Asks: {}", it.questions.first().map_or("", |it| &it.question));
        all.push(request(engine, &it.id, it.session_key.as_ref(), Scope::Questions, &body).await?);
    }
    let unread = engine.store().unread_turns(horizon(), MAX_TURNS).await?;
    for UnreadTurn { stored, outcome } in unread.into_iter().rev() {
        let content = Content {
            // The next turn's end must not take the place of a failure.
            tag: match outcome.status.problem() {
                Some(_) => outcome.run_id.to_string(),
                None => stored.session.id.to_string(),
            },
            session_key: Some(stored.session.key.clone()),
            title: title(engine, stored).await?,
            body: one_line(&ending(&outcome), BODY_CHARS),
            ..Content::default()
        };
        let (subject, ended_at) =
            (NotificationSubject::Turn(outcome.run_id), Some(outcome.ended_at));
        all.push(Notification { subject, scope: Scope::Admin, ended_at, content });
    }
    Ok(all)
}

async fn request(
    engine: &Engine,
    id: &ApprovalId,
    key: Option<&SessionKey>,
    scope: Scope,
    body: &str,
) -> Result<Notification, Failure> {
    let stored = match key {
        Some(key) => engine.store().session(key).await?,
        None => None,
    };
    let content = Content {
        tag: id.to_string(),
        session_key: key.cloned(),
        title: match stored {
            Some(stored) => title(engine, stored).await?,
            None => "Drover".to_owned(),
        },
        body: one_line(body, BODY_CHARS),
        request_id: Some(id.clone()),
        is_cleared: false,
    };
    Ok(Notification {
        subject: NotificationSubject::Request(id.clone()),
        scope,
        ended_at: None,
        content,
    })
}

async fn title(engine: &Engine, stored: StoredSession) -> Result<String, Failure> {
    let Listed { stored, title, .. } = Listed::of(engine.store(), stored).await?;
    Ok(one_line(&format!("{title} · {}", project_of(&stored.session)), TITLE_CHARS))
}

fn ending(outcome: &Outcome) -> String {
    match &outcome.status {
        Status::Failed(Failure { kind: FailureKind::UsageLimit, message, .. }) => {
            format!("Has met a usage limit. {message}")
        }
        status if let Some(problem) = status.problem() => format!("Failed. {problem}"),
        _ => {
            let changes = outcome.changes.as_ref().map(ToString::to_string).unwrap_or_default();
            format!("Finished. {changes} {}", outcome.reply)
        }
    }
}

fn one_line(text: &str, chars: usize) -> String {
    let words = text.split_whitespace().take(chars).collect::<Vec<_>>().join(" ");
    excerpt(&escape::line(&words), chars).into_owned()
}

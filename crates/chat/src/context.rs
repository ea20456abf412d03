//! Where a message came from, and which session it means.

use std::path::{Path, PathBuf};

use drover_config::expand_home;
use drover_domain::{Failure, FailureKind, StoredSession};
use drover_engine::{Arrival, Engine, Route, Selector, TurnRequest, find_session};
use drover_store::Binding;

use crate::{Chat, INTERNAL_CHANNEL, Sender, words};

pub struct Context {
    pub chat: Chat,
    pub request: TurnRequest,
    pub sender: Sender,
    /// The conversation's own session, which need not exist.
    pub home: Route,
    pub binding: Option<Binding>,
}

impl Context {
    pub async fn of(chat: Chat, request: TurnRequest, sender: Sender) -> Result<Self, Failure> {
        let home = chat.engine.route(&request).await?;
        // A session that was named by its id is never swapped for another.
        let binding = match request.selector.id {
            Some(_) => None,
            None => chat.engine.store().binding(&home.key).await?,
        };
        Ok(Self { chat, request, sender, home, binding })
    }

    pub fn engine(&self) -> &Engine {
        &self.chat.engine
    }

    pub fn channel(&self) -> &str {
        match &self.request.arrival {
            Arrival::Chat { channel, .. } => channel,
            Arrival::Call => INTERNAL_CHANNEL,
        }
    }

    pub async fn stored(&self, route: &Route) -> Result<Option<StoredSession>, Failure> {
        Ok(self.engine().store().session(&route.key).await?)
    }

    /// The bound session, else the conversation's own.
    pub async fn current(&self) -> Result<Route, Failure> {
        let Some(Binding { session: key, .. }) = &self.binding else {
            return Ok(self.home.clone());
        };
        let stored = self.engine().store().session(key).await?.ok_or_else(|| {
            FailureKind::Input.because(format!(
                "Missing ACP metadata for bound session {key}. Send /unfocus, or start another \
                 with /acp spawn --bind here."
            ))
        })?;
        Ok(Route::of(&stored.session))
    }

    /// The session that `name` names, or with no name, the current one.
    pub async fn target(&self, name: &str) -> Result<Route, Failure> {
        if name.is_empty() {
            return self.current().await;
        }
        let stored = find_session(self.engine().store(), words::phrase(name)).await?;
        if !stored.current {
            return Err(FailureKind::Input.because(format!(
                "Unable to resolve session target: {} was closed or replaced. /acp sessions lists \
                 the open ones.",
                stored.session.id
            )));
        }
        Ok(Route::of(&stored.session))
    }

    /// A request that carries a change to a session.
    pub fn request_for(&self, route: &Route) -> TurnRequest {
        let caller_dir = self.request.caller_dir.clone();
        TurnRequest { caller_dir, ..TurnRequest::new(Selector::of(&route.key), "") }
    }

    pub fn folder(&self, path: &str) -> Result<PathBuf, Failure> {
        let base = self.request.caller_dir.as_deref().unwrap_or(Path::new(""));
        Some(base.join(expand_home(Path::new(path)))).filter(|it| it.is_absolute()).ok_or_else(
            || FailureKind::Input.because(format!("{path} is relative. Begin it with / or ~.")),
        )
    }
}

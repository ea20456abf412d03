//! Where a message came from, and which session it means.

mod link;

use std::path::{Path, PathBuf};

use drover_config::expand_home;
use drover_delivery::Line;
use drover_domain::chat::{Anchor, Conversation, Person};
use drover_domain::{Failure, FailureKind, SessionKey, StoredSession};
use drover_engine::{Arrival, Engine, Route, Selector, TurnRequest, find_session};
use drover_store::Binding;
use jiff::Timestamp;

pub use self::link::Link;
use crate::{Chat, INTERNAL_CHANNEL, words};

pub struct Context {
    pub chat: Chat,
    pub request: TurnRequest,
    pub visit: Option<Visit>,
    /// The conversation's own session, which need not exist.
    pub home: Route,
    pub link: Option<Link>,
}

/// What is known of a message that came from a chat platform.
pub struct Visit {
    pub conversation: Conversation,
    pub person: Person,
    pub line: Line,
    pub received_at: Timestamp,
    /// For a command that stops turns, how many earlier messages it has overtaken and handed back.
    pub overtaken: usize,
}

impl Context {
    pub async fn of(
        chat: Chat,
        request: TurnRequest,
        visit: Option<Visit>,
    ) -> Result<Self, Failure> {
        let home = chat.engine.route(&request).await?;
        let link = match (&visit, &request.selector.id) {
            (Some(visit), _) => Link::of(&chat.engine, visit).await?,
            // A session that was named by its id is never swapped for another.
            (None, Some(_)) => None,
            (None, None) => {
                chat.engine.store().binding(Anchor::Key(home.key.clone())).await?.map(Link::Made)
            }
        };
        Ok(Self { chat, request, visit, home, link })
    }

    /// What a binding of this conversation holds on to. Chats that share a session are bound apart.
    pub fn anchor(&self) -> Anchor {
        self.visit.as_ref().map_or_else(
            || Anchor::Key(self.home.key.clone()),
            |it| Anchor::Chat(it.conversation.address.clone()),
        )
    }

    /// The one that a command made here, rather than in the chat that this thread is in.
    pub fn own_binding(&self) -> Option<&Binding> {
        match &self.link {
            Some(Link::Made(binding)) if binding.anchor == self.anchor() => Some(binding),
            _ => None,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.chat.engine
    }

    pub fn channel(&self) -> &str {
        match &self.request.arrival {
            Arrival::Chat { channel, .. } => channel,
            Arrival::Call | Arrival::Task => INTERNAL_CHANNEL,
        }
    }

    pub async fn stored(&self, route: &Route) -> Result<Option<StoredSession>, Failure> {
        Ok(self.engine().store().session(&route.key).await?)
    }

    /// The key of [`current`](Self::current), which is known without starting anything.
    pub fn current_key(&self) -> &SessionKey {
        self.link.as_ref().map_or(&self.home.key, Link::session)
    }

    /// The bound session, else the conversation's own.
    pub async fn current(&self) -> Result<Route, Failure> {
        let key = match &self.link {
            None => return Ok(self.home.clone()),
            Some(Link::Made(binding)) => &binding.session,
            Some(Link::Configured(route, binding)) => {
                return link::ensure(self.engine(), route, binding).await.map(|()| route.clone());
            }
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
        let (caller_dir, sender) = (self.request.caller_dir.clone(), self.request.sender.clone());
        TurnRequest { caller_dir, sender, ..TurnRequest::new(Selector::of(&route.key), "") }
    }

    pub fn folder(&self, path: &str) -> Result<PathBuf, Failure> {
        let base = self.request.caller_dir.as_deref().unwrap_or(Path::new(""));
        Some(base.join(expand_home(Path::new(path)))).filter(|it| it.is_absolute()).ok_or_else(
            || FailureKind::Input.because(format!("{path} is relative. Begin it with / or ~.")),
        )
    }
}

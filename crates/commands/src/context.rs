//! Where a message came from, and which session it means.

use std::path::PathBuf;
use std::sync::OnceLock;

use drover_domain::chat::{Address, Anchor, ChatKind, INTERNAL_CHANNEL};
use drover_domain::{Caller, Failure, FailureKind, MessageId, SessionKey, StoredSession};
use drover_engine::{Arrival, Engine, Route, Selector, TurnRequest};
use drover_projects::{Naming, Projects, path_of};
use drover_store::{Binding, ChatProject};

use crate::binding::{SessionBinding, ensure_session};
use crate::origin::ChatOrigin;
use crate::services::CommandServices;
use crate::{sessions, words};

pub struct Context {
    pub services: CommandServices,
    pub request: TurnRequest,
    pub origin: Option<ChatOrigin>,
    /// The sender's own session, which need not exist.
    pub home: Route,
    pub binding: Option<SessionBinding>,
    /// `None` unless an owner writes in a chat that has no binding.
    pub project: Option<ChatProject>,
    /// The session that the command has named, once it has been found.
    pub named: OnceLock<SessionKey>,
}

impl Context {
    pub async fn of(
        services: CommandServices,
        request: TurnRequest,
        origin: Option<ChatOrigin>,
    ) -> Result<Self, Failure> {
        let engine = &services.engine;
        let home = engine.route(&request).await?;
        let mut binding = match (&origin, &request.selector.id) {
            (Some(origin), _) => SessionBinding::of(engine, origin).await?,
            // A session that was named by its id is never swapped for another.
            (None, Some(_)) => None,
            (None, None) => engine
                .store()
                .binding(Anchor::Key(home.key.clone()))
                .await?
                .map(SessionBinding::Made),
        };
        if let Some(origin) = origin.as_ref().filter(|_| request.sender.is_owner)
            && let Some(id) = origin.answers.clone()
            && let Some(chat) = chat_of(&id, &origin.conversation.address, binding.as_ref())
            && let Some(key) = engine.store().sender_of(chat, id).await?
            && key != *binding.as_ref().map_or(&home.key, SessionBinding::session)
        {
            binding = Some(SessionBinding::Reply(key));
        }
        let project = match origin.as_ref().filter(|_| binding.is_none() && request.sender.is_owner)
        {
            Some(origin) => Some(
                engine
                    .store()
                    .chat_project(Anchor::Chat(origin.conversation.address.clone()))
                    .await?,
            ),
            None => None,
        };
        Ok(Self { services, request, origin, home, binding, project, named: OnceLock::new() })
    }

    /// What a binding of this conversation holds on to. Chats that share a session are bound apart.
    pub fn anchor(&self) -> Anchor {
        self.origin.as_ref().map_or_else(
            || Anchor::Key(self.home.key.clone()),
            |it| Anchor::Chat(it.conversation.address.clone()),
        )
    }

    /// The one that a command made here, rather than in the chat that this thread is in.
    pub fn own_binding(&self) -> Option<&Binding> {
        match &self.binding {
            Some(SessionBinding::Made(binding)) if binding.anchor == self.anchor() => Some(binding),
            _ => None,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.services.engine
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

    pub async fn stored_current(&self) -> Result<Option<StoredSession>, Failure> {
        Ok(self.engine().store().session(self.current_key()).await?)
    }

    /// What a session is called in a sentence.
    pub async fn describe(&self, key: &SessionKey) -> String {
        let stored = self.engine().store().session(key).await.ok().flatten();
        stored.map_or_else(|| "this session".to_owned(), |it| sessions::described(&it.session))
    }

    /// The key of [`current`](Self::current), which is known without starting anything.
    pub fn current_key(&self) -> &SessionKey {
        self.binding.as_ref().map_or(&self.home.key, SessionBinding::session)
    }

    /// The bound session, else the conversation's own.
    pub async fn current(&self) -> Result<Route, Failure> {
        let key = match &self.binding {
            // The chat's next prompt goes to its project, so no command may act on another session.
            None if matches!(&self.project, Some(ChatProject::Folder(it)) if it.is_dir()) => {
                return Err(FailureKind::Input.because(
                    "This chat has no open session. Your next message starts one in its project.",
                ));
            }
            None => return Ok(self.home.clone()),
            Some(SessionBinding::Made(binding)) => &binding.session,
            Some(SessionBinding::Reply(key)) => {
                let closed = "That message's session is closed, so this was not sent. Send it without replying.";
                let stored = self.engine().store().session(key).await?;
                return Ok(Route::of(
                    &stored.ok_or_else(|| FailureKind::Input.because(closed))?.session,
                ));
            }
            Some(SessionBinding::Configured(route, binding)) => {
                return ensure_session(self.engine(), route, binding).await.map(|()| route.clone());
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

    /// The session that `name` names, which may be closed.
    pub async fn find(&self, name: &str) -> Result<StoredSession, Failure> {
        let stored =
            sessions::find(self.engine().store(), words::phrase(name), self.naming()).await?;
        if stored.current {
            self.named.get_or_init(|| stored.session.key.clone());
        }
        Ok(stored)
    }

    /// The open session that `name` names, or with no name, the current one.
    pub async fn target(&self, name: &str) -> Result<Route, Failure> {
        if name.is_empty() {
            return self.current().await;
        }
        let stored = self.find(name).await?;
        if !stored.current {
            return Err(FailureKind::Input.because(format!(
                "Unable to resolve session target: {} was closed or replaced. /sessions lists the \
                 open ones.",
                sessions::short_name(&stored.session)
            )));
        }
        Ok(Route::of(&stored.session))
    }

    /// A request that carries a change to a session.
    pub fn request_for(&self, route: &Route) -> TurnRequest {
        let caller_dir = self.request.caller_dir.clone();
        let sender = self.request.sender.clone();
        TurnRequest { caller_dir, sender, ..TurnRequest::new(Selector::of(&route.key), "") }
    }

    pub async fn projects(&self) -> Result<Projects, Failure> {
        let snapshot = self.engine().snapshot();
        Projects::find(&snapshot.config, self.engine().store(), &snapshot.paths).await
    }

    /// The folder that an owner names, by its path or as a project.
    pub async fn folder(&self, name: &str) -> Result<PathBuf, Failure> {
        let base = self.request.caller_dir.as_deref();
        if let Some(folder) = path_of(base, name).filter(|it| it.is_dir()) {
            return Ok(folder);
        }
        self.projects().await?.locate(base, name, self.naming())
    }

    fn naming(&self) -> Naming {
        let is_script = self.request.caller == Caller::Script && !self.request.attended;
        if is_script { Naming::Whole } else { Naming::Part }
    }

    /// Whether the reader may be a program, which needs a session's key in order to send to it.
    pub fn shows_keys(&self) -> bool {
        self.origin.is_none() && !self.request.attended
    }

    /// Whether others than the sender may read the answer.
    pub fn is_in_group(&self) -> bool {
        self.origin.as_ref().is_some_and(|it| it.conversation.kind != ChatKind::Direct)
    }
}

/// Where the message is that one `here` answers. All in a thread answer its first message, which is in
/// the chat above, but that says nothing once the thread has a binding of its own.
fn chat_of(
    answered: &MessageId,
    here: &Address,
    binding: Option<&SessionBinding>,
) -> Option<Address> {
    if here.thread.as_ref().is_none_or(|it| it.as_str() != answered.as_str()) {
        return Some(here.clone());
    }
    let is_own = |it: &Binding| it.anchor == Anchor::Chat(here.clone());
    here.parent().filter(|_| !matches!(binding, Some(SessionBinding::Made(it)) if is_own(it)))
}

//! Binding a conversation to a runtime's thread, whether a command or an agent asks for it.

use std::path::PathBuf;

use drover_domain::chat::Anchor;
use drover_domain::text::excerpt;
use drover_domain::{
    AgentId, Backend, Failure, FailureKind, NativeSessionId, PermissionProfile, Session,
    SessionKey, Threads, Wanted,
};
use drover_engine::{Change, Engine, Route, Selector, TurnRequest};
use drover_store::SessionQuery;

use super::handover::{LISTED, MIN_PREFIX_CHARS, line};
use super::placement::{check_binding, check_rebinding};
use super::{Text, with_notices};
use crate::sessions::short_name;

/// An id this long is taken to be whole.
const WHOLE_ID_CHARS: usize = 32;

pub struct Binder<'a> {
    pub engine: &'a Engine,
    pub threads: &'a dyn Threads,
    /// The message that asks for it, and the session that it went to.
    pub request: &'a TurnRequest,
    pub from: Route,
}

#[derive(Default)]
pub struct BindOrder {
    /// Without one, a new one begins.
    pub thread: Option<String>,
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
    /// The new session's profile is at least as strict.
    pub ceiling: Option<PermissionProfile>,
}

impl Binder<'_> {
    pub async fn list(&self, search: &str) -> Text {
        let id = self.threads.id();
        let title = self.threads.title();
        let found = self.threads.list(&self.from.agent, search).await?;
        if found.is_empty() {
            let which = if search.is_empty() { "" } else { " with that in its title" };
            return Ok(format!("{title} has no thread{which}. /{id} bind begins one."));
        }
        let lines: Vec<_> = found.iter().take(LISTED).map(line).collect();
        Ok(format!("{}\nContinue one here with /{id} resume <id>", lines.join("\n")))
    }

    pub async fn bind(&self, anchor: Anchor, order: BindOrder) -> Text {
        let store = self.engine.store();
        let sender = &self.request.sender;
        if let Anchor::Chat(address) = &anchor {
            check_binding(&self.engine.snapshot().config, &address.account)?;
        }
        let earlier = store.binding(anchor.clone()).await?;
        earlier.iter().try_for_each(|binding| check_rebinding(binding, sender))?;
        let thread = match &order.thread {
            Some(typed) => Some(self.complete(typed).await?),
            None => None,
        };
        let holder = match &thread {
            Some(id) => self.holder(id).await?,
            None => None,
        };
        let (key, notices) = match holder {
            Some(session) if order.cwd.is_some() || order.model.is_some() => {
                return Err(FailureKind::Input.because(format!(
                    "The session {} has that thread already. Bind it with no folder or model, and change those afterwards.",
                    short_name(&session)
                )));
            }
            Some(session) => (session.key, Vec::new()),
            None => self.start(thread.clone(), order).await?,
        };
        store.bind(anchor, &key, &sender.name).await?;
        let session = drover_engine::find_session(store, &key.to_string()).await?.session;
        let id = self.threads.id();
        let title = self.threads.title();
        let what =
            thread.map_or(format!("a new {title} thread"), |it| format!("the {title} thread {it}"));
        let text = format!(
            "Bound this chat to {what} ({}, in {}), as {}. /{id} detach ends that.",
            session.model.as_deref().unwrap_or_default(),
            session.cwd.display(),
            short_name(&session)
        );
        Ok(with_notices(text, notices))
    }

    async fn start(
        &self,
        resume: Option<NativeSessionId>,
        order: BindOrder,
    ) -> Result<(SessionKey, Vec<drover_domain::Notice>), Failure> {
        let agent = &self.from.agent;
        let snapshot = self.engine.snapshot();
        let (last_cwd, last_model) = match &resume {
            Some(id) => self.threads.find(agent, id).await.map(|it| (it.cwd, it.model))?,
            None => (None, None),
        };
        let current = self.engine.runtime_of(&self.from).await?.1;
        let mut known = last_model.into_iter().chain(current);
        let model = match (order.model, known.find_map(|it| self.model(agent, &it).ok())) {
            (Some(named), _) => self.model(agent, &named)?,
            (None, Some(known)) => known,
            (None, None) => self.model(agent, &self.threads.usual_model(agent).await?)?,
        };
        let here = self.engine.store().session(&self.from.key).await?.map(|it| it.session);
        let is_sandboxed = here.as_ref().is_some_and(|it| snapshot.config.is_sandboxed(it));
        let key = SessionKey::on_runtime(agent.clone(), self.threads.id());
        let request = TurnRequest {
            cwd: order.cwd.or(last_cwd).or(self.request.cwd.clone()).or(here.map(|it| it.cwd)),
            caller_dir: self.request.caller_dir.clone(),
            sandbox: (is_sandboxed || self.request.sandbox == Some(true)).then_some(true),
            sender: self.request.sender.clone(),
            ..TurnRequest::new(Selector::of(&key), "")
        };
        let permissions = order.ceiling.filter(|it| *it > snapshot.config.acp.permission_mode);
        let by = self.request.sender.name.clone();
        let change = Change::OnRuntime { by, model, permissions, resume };
        Ok((key, self.engine.change(request, change).await?))
    }

    /// The full name of a model that runs on this runtime.
    pub(super) fn model(&self, agent: &AgentId, typed: &str) -> Text {
        let runtimes = &self.engine.snapshot().runtimes;
        let is_named = typed.contains('/') || runtimes.knows(agent, typed);
        let name = if is_named { typed.to_owned() } else { self.threads.full_name(typed) };
        let (runtime, _) = runtimes.for_model(agent, &Wanted::explicit(&name, "the model"))?;
        if runtime.as_str() != self.threads.id() {
            return Err(FailureKind::UnsupportedOption.because(format!(
                "{name} runs on {runtime}, not on {0}. Name another model, or set its agentRuntime.id to {0}.",
                self.threads.id()
            )));
        }
        Ok(name)
    }

    /// The id may be cut short, since a whole one is hard to type on a phone.
    async fn complete(&self, typed: &str) -> Result<NativeSessionId, Failure> {
        let typed = typed.trim_matches(['`', '.', '<', '>']).to_lowercase();
        let wrong = |problem: &str| {
            FailureKind::Input.because(format!(
                "{problem} {:?}. /{} threads lists them.",
                excerpt(&typed, 80),
                self.threads.id()
            ))
        };
        if typed.len() >= WHOLE_ID_CHARS {
            return typed.parse().map_err(|_| wrong("There is no thread"));
        }
        let mut listed = self.threads.list(&self.from.agent, "").await?;
        listed.retain(|it| typed.len() >= MIN_PREFIX_CHARS && it.id.as_str().starts_with(&typed));
        match listed.as_slice() {
            [only] => Ok(only.id.clone()),
            [] => Err(wrong("There is no thread")),
            _ => Err(wrong("Give more of the id, as several threads begin with")),
        }
    }

    /// The open session that has the thread. Two must not write to it.
    async fn holder(&self, thread: &NativeSessionId) -> Result<Option<Session>, Failure> {
        let store = self.engine.store();
        let query = SessionQuery { limit: u32::MAX, ..<_>::default() };
        for session in store.sessions(query).await?.0.into_iter().map(|it| it.session) {
            let began_with_it = session.native_id.as_ref() == Some(thread);
            if began_with_it && session.backend == Backend::Acp {
                return Err(FailureKind::Input.because(format!(
                    "The ACP session {} has that thread. Use it, or close it first.",
                    short_name(&session)
                )));
            } else if began_with_it
                || self.thread_in(&session).await.is_ok_and(|it| it.as_ref() == Some(thread))
            {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }

    pub(super) fn runs(&self, session: &Session) -> bool {
        session.backend == Backend::Model && session.harness.as_str() == self.threads.id()
    }

    pub(super) async fn thread_in(
        &self,
        session: &Session,
    ) -> Result<Option<NativeSessionId>, Failure> {
        match session.native_id.as_ref().filter(|_| self.runs(session)) {
            Some(conversation) => self.threads.thread_of(self.engine.store(), conversation).await,
            None => Ok(None),
        }
    }
}

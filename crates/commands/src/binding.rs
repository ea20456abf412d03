//! What ties a conversation to another session than its own.

use drover_config::BindingKind;
use drover_domain::chat::{Address, Anchor};
use drover_domain::clock::is_older;
use drover_domain::{Failure, SessionKey};
use drover_engine::{Change, Engine, Route, Selector, TurnRequest};
use drover_store::{Binding, OutgoingMessage};

use crate::origin::ChatOrigin;
use crate::routing::{Fit, best};
use crate::sessions::described;

pub enum SessionBinding {
    /// A command has made the binding.
    Made(Binding),
    /// The config's `bindings` have it. Its session is started when it is first needed, and again after a close.
    Configured(Route, Box<drover_config::Binding>),
    /// For one message only, which answers a message of this session.
    Reply(SessionKey),
}

impl SessionBinding {
    /// A thread's own comes before its chat's, and at each of those a command's before the config's.
    pub async fn of(engine: &Engine, origin: &ChatOrigin) -> Result<Option<Self>, Failure> {
        let snapshot = engine.snapshot();
        let here = &origin.conversation.address;
        let configured =
            best(&snapshot.config, BindingKind::Acp, &origin.conversation, &origin.person);
        let parent = here.parent().filter(|_| origin.handle.channel.traits().threads_inherit);
        for (address, fit) in
            [(here.clone(), Fit::Peer)].into_iter().chain(parent.map(|it| (it, Fit::ParentPeer)))
        {
            if let Some(binding) = engine.store().binding(Anchor::Chat(address.clone())).await? {
                let Some(why) = expiry(engine, &binding, &address).await? else {
                    return Ok(Some(Self::Made(binding)));
                };
                let stored = engine.store().session(&binding.session).await?;
                let name =
                    stored.map_or_else(|| "its session".to_owned(), |it| described(&it.session));
                let text = format!(
                    "This chat is no longer bound to {name}: {why}. /sessions goes back to it."
                );
                engine.store().post(here.clone(), OutgoingMessage::plain(text), false).await?;
                engine.store().unbind(binding.anchor).await?;
            }
            if let Some((_, binding)) = configured.filter(|(found, _)| *found == fit) {
                return Ok(Some(Self::configured(origin, &address, binding)));
            }
        }
        Ok(None)
    }

    fn configured(
        origin: &ChatOrigin,
        address: &Address,
        binding: &drover_config::Binding,
    ) -> Self {
        let chat = origin.conversation.former.as_ref().unwrap_or(&address.chat);
        let agent = binding.agent_id.clone();
        // An agent's conversation belongs to its folder, so another folder is another session.
        let identity = serde_json::json!([
            chat,
            address.thread,
            binding.acp.cwd.as_ref().map(|it| it.to_string_lossy()),
            binding.acp.is_oneshot()
        ]);
        let key = SessionKey::configured(agent.clone(), &address.account, &identity.to_string());
        Self::Configured(Route { key, agent }, Box::new(binding.clone()))
    }

    pub fn session(&self) -> &SessionKey {
        match self {
            Self::Made(binding) => &binding.session,
            Self::Configured(route, _) => &route.key,
            Self::Reply(key) => key,
        }
    }
}

/// Starts the session of a configured binding, unless it exists.
pub async fn ensure_session(
    engine: &Engine,
    route: &Route,
    binding: &drover_config::Binding,
) -> Result<(), Failure> {
    if engine.store().session(&route.key).await?.is_none() {
        let acp = &binding.acp;
        let request =
            TurnRequest { cwd: acp.cwd.clone(), ..TurnRequest::new(Selector::of(&route.key), "") };
        let spawn = Change::Spawn {
            resume: None,
            label: acp.label.clone(),
            by: "config".to_owned(),
            oneshot: false,
            forgetful: acp.is_oneshot(),
        };
        engine.change(request, spawn).await?;
    }
    Ok(())
}

/// Why the binding is over, if it is.
async fn expiry(
    engine: &Engine,
    binding: &Binding,
    address: &Address,
) -> Result<Option<&'static str>, Failure> {
    let limits = engine.snapshot().config.thread_bindings(&address.account);
    if !engine.runs_in(Some(&binding.session)).is_empty() {
        return Ok(None);
    } else if limits.age_limit().is_some_and(|limit| is_older(binding.created_at, limit)) {
        return Ok(Some("the binding reached threadBindings.maxAgeHours"));
    }
    let Some(limit) = limits.idle_limit(address.thread.is_some()) else { return Ok(None) };
    let used = engine
        .store()
        .session(&binding.session)
        .await?
        .map_or(binding.created_at, |it| it.updated_at.max(binding.created_at));
    Ok(is_older(used, limit).then_some("it was idle for longer than threadBindings.idleHours"))
}

//! One conversation, and getting it loaded in a CLI as the attempt needs it.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::{
    AgentId, Failure, FailureKind, NativeSessionId, Notice, StopReason, Wanted, WorkerSpec,
};
use drover_hooks::joined;
use drover_models::Offers;
use drover_runtime::{Attempt, Brief, Conversation, Cut};
use serde_json::{Value, json};

use crate::Copilot;
use crate::access::Access;
use crate::client::Client;
use crate::ledger::Ledger;
use crate::mirror::Mirror;
use crate::pool::Launch;
use crate::proxy::{Address, Proxy, Upstream};
use crate::setup::{effort, setup};
use crate::turn::Turn;

const DETACH_DEADLINE: Duration = Duration::from_secs(2);

pub struct Session {
    pub copilot: Copilot,
    pub home: PathBuf,
    pub ledger: Ledger,
    pub mirror: Mirror,
    agent: AgentId,
    program: PathBuf,
    loaded: Option<Loaded>,
}

/// Where one of the CLI's sessions is, or may be.
struct Loaded {
    client: Weak<Client>,
    id: NativeSessionId,
    proxy: Option<Address>,
    /// With the thinking level, and whether that was insisted on. `None` unless it is known to be in force.
    setup: Option<(Value, Option<String>, bool)>,
}

impl Session {
    pub async fn open(copilot: Copilot, spec: &WorkerSpec) -> Result<Self, Failure> {
        let (program, home) = (copilot.program()?, copilot.writable_home(&spec.agent)?);
        let (ledger, agent) = (Ledger::open(spec).await?, spec.agent.clone());
        Ok(Self { copilot, home, ledger, mirror: Mirror::default(), agent, program, loaded: None })
    }

    pub fn forget_setup(&mut self) {
        self.loaded.iter_mut().for_each(|it| it.setup = None);
    }

    /// Frees it for another process. It stays on disk.
    async fn unload(&mut self) {
        if let Some(Loaded { client, id, .. }) = self.loaded.take()
            && let Some(client) = client.upgrade()
        {
            let _ = client.call(&id, "session.detach", json!({}), DETACH_DEADLINE).await;
        }
    }
}

#[async_trait]
impl Conversation for Session {
    fn id(&self) -> &NativeSessionId {
        &self.ledger.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, Cut> {
        let access = attempt
            .unless_cancelled(self.copilot.access(&self.agent, &attempt.choice.model))
            .await??;
        let (thread, news) = self.ledger.select(&access.fingerprint(self.ledger.id.as_str()));
        if let Some(news) = news {
            attempt.notice(Notice::warning(news)).await;
        }
        let is_new = !self.ledger.has(&thread);
        self.ledger.save(&thread, usize::MAX).await?;
        let focus = attempt.compact_command();
        let Brief { system, text, images } = match focus {
            Some(_) => {
                Brief { system: attempt.system_prompt(), text: String::new(), images: Vec::new() }
            }
            None => attempt.brief().await?,
        };
        let mut setup = setup(attempt, &system, &access, self.copilot.settings());
        let mut proxy = None;
        if let Access::Own(own) = &access {
            let upstream = Upstream {
                provider: own.model.provider.clone(),
                endpoint: own.endpoint(),
                may_be_private: own.model.settings.request.allow_private_network,
                redactor: self.copilot.workshop.config.redactor.clone(),
            };
            let earlier = self
                .loaded
                .as_ref()
                .filter(|it| it.id == thread.id)
                .and_then(|it| it.proxy.clone());
            let url = proxy.insert(Proxy::start(upstream, earlier).await?).url();
            setup = joined(setup, json!({ "provider": own.setting(&url) }));
        }
        let launch = Launch {
            workshop: &self.copilot.workshop,
            agent: &self.agent,
            program: &self.program,
            home: &self.home,
            access: &access,
        };
        let line = self.copilot.pool.line(&launch, &thread.id)?;
        let turn = Turn::new(attempt, self, line, Footing { access, proxy, thread, setup, is_new });
        match focus {
            Some(focus) => turn.compact(focus).await,
            None => turn.run(text, &images).await,
        }
    }

    async fn close(&mut self) {
        self.unload().await;
    }
}

/// What an attempt runs on.
pub struct Footing {
    pub access: Access,
    pub proxy: Option<Proxy>,
    pub thread: crate::ledger::Thread,
    setup: Value,
    /// No CLI has heard of the thread.
    is_new: bool,
}

impl Turn<'_, '_> {
    pub(crate) async fn load(&mut self) -> Result<(), Cut> {
        let (client, id) = (Arc::downgrade(&self.line.client), self.line.session.clone());
        let wanted = (
            self.footing.setup.clone(),
            self.attempt.choice.thinking.clone(),
            self.attempt.choice.insists,
        );
        match self.session.loaded.as_ref().filter(|it| it.client.ptr_eq(&client) && it.id == id) {
            None => self.session.unload().await,
            Some(loaded) if loaded.setup.as_ref() == Some(&wanted) => return Ok(()),
            Some(_) => {}
        }
        self.session.loaded = Some(Loaded {
            client,
            id,
            proxy: self.footing.proxy.as_ref().map(Proxy::address),
            setup: None,
        });
        self.resume_or_create().await?;
        self.choose_model().await?;
        self.session.loaded.iter_mut().for_each(|it| it.setup = Some(wanted.clone()));
        Ok(())
    }

    async fn resume_or_create(&mut self) -> Result<(), Cut> {
        let setup = self.footing.setup.clone();
        if !std::mem::take(&mut self.footing.is_new) {
            match self
                .try_call(
                    "session.resume",
                    joined(setup.clone(), json!({ "continuePendingWork": false })),
                )
                .await?
            {
                Ok(_) => return Ok(()),
                Err(refusal) if !refusal.is_unknown_session() => {
                    return Err(self.explain(refusal).into());
                }
                Err(_) if self.footing.thread.is_kept => {
                    return Err(Cut::Failed(FailureKind::SessionLoad.because(format!(
                        "The Copilot CLI has no session {} in {}. Restore that folder, or start afresh with --new.",
                        self.line.session,
                        self.session.home.display()
                    ))));
                }
                Err(_) => {}
            }
        }
        self.call("session.create", setup).await.map(drop)
    }

    /// On a resume the CLI takes any model and any effort, and then runs another or fails each turn.
    async fn choose_model(&mut self) -> Result<(), Cut> {
        let choice = self.attempt.choice;
        let mut effort = choice.thinking.as_deref().and_then(effort);
        if !matches!(self.footing.access, Access::Own(_)) {
            let mut model = choice.model.clone();
            if model.id == "auto" {
                model.levels = vec!["off".to_owned()];
            } else {
                model = Offers::new(self.call("session.model.list", json!({})).await?.get("list"))
                    .describe(&model)?;
            }
            if let Some(level) = effort.filter(|level| !model.levels.iter().any(|it| it == level)) {
                if choice.insists {
                    model.thinking(Some(&Wanted::explicit(level, "--thinking")))?;
                }
                effort = None;
            }
        }
        let thread = &mut self.footing.thread;
        let effort = effort.or(thread.has_effort.then_some("none"));
        thread.has_effort = effort.is_some();
        self.session.ledger.save(thread, usize::MAX).await?;
        // It drops the capabilities that it is not told again.
        let fields = [
            ("modelId", Some(json!(choice.model.id))),
            ("reasoningEffort", effort.map(Value::from)),
            ("modelCapabilities", self.footing.setup.get("modelCapabilities").cloned()),
        ];
        self.call(
            "session.model.switchTo",
            fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
        )
        .await
        .map(drop)
    }
}

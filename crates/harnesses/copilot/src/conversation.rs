//! One conversation: what each attempt runs on, and where the CLI has it loaded.

use std::path::PathBuf;
use std::sync::Weak;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::{AgentId, Failure, NativeSessionId, Notice, StopReason, WorkerSpec};
use drover_hooks::joined;
use drover_runtime::{Attempt, AttemptError, ModelInput, RuntimeConversation};
use serde_json::{Value, json};

use crate::Copilot;
use crate::access::Access;
use crate::client::Client;
use crate::pool::Launch;
use crate::proxy::{Address, Proxy, Upstream};
use crate::reply::ReplyText;
use crate::setup::setup;
use crate::stored::StoredCopilotState;
use crate::turn::{AttemptBasis, CopilotTurn};

const DETACH_DEADLINE: Duration = Duration::from_secs(2);

pub struct CopilotConversation {
    pub copilot: Copilot,
    pub home: PathBuf,
    pub stored: StoredCopilotState,
    pub reply_text: ReplyText,
    agent: AgentId,
    program: PathBuf,
    pub loaded: Option<Loaded>,
}

/// Where one of the CLI's sessions is, or may be.
pub struct Loaded {
    pub client: Weak<Client>,
    pub id: NativeSessionId,
    pub proxy: Option<Address>,
    /// With the thinking level, and whether that was insisted on. `None` unless it is known to be in force.
    pub setup: Option<(Value, Option<String>, bool)>,
}

impl CopilotConversation {
    pub async fn open(copilot: Copilot, spec: &WorkerSpec) -> Result<Self, Failure> {
        let program = copilot.program()?;
        let home = copilot.writable_home(&spec.agent)?;
        let stored = StoredCopilotState::open(spec).await?;
        let agent = spec.agent.clone();
        Ok(Self {
            copilot,
            home,
            stored,
            reply_text: ReplyText::default(),
            agent,
            program,
            loaded: None,
        })
    }

    pub fn forget_setup(&mut self) {
        self.loaded.iter_mut().for_each(|it| it.setup = None);
    }

    /// Frees it for another process. It stays on disk.
    pub async fn unload(&mut self) {
        if let Some(Loaded { client, id, .. }) = self.loaded.take()
            && let Some(client) = client.upgrade()
        {
            let _ = client.call(&id, "session.detach", json!({}), DETACH_DEADLINE).await;
        }
    }
}

#[async_trait]
impl RuntimeConversation for CopilotConversation {
    fn id(&self) -> &NativeSessionId {
        &self.stored.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        let access = attempt
            .unless_cancelled(self.copilot.access(&self.agent, &attempt.choice.model))
            .await??;
        let (thread, news) = self.stored.select(&access.fingerprint(self.stored.id.as_str()));
        if let Some(news) = news {
            attempt.notice(Notice::warning(news)).await;
        }
        let is_new = !self.stored.has(&thread);
        self.stored.save(&thread, usize::MAX).await?;
        let focus = attempt.compact_command();
        let ModelInput { system, text, images } = attempt.model_input().await?;
        let mut setup = setup(attempt, &system, &access, self.copilot.settings());
        let mut proxy = None;
        if let Access::Own(own) = &access {
            let upstream = Upstream {
                provider: own.model.provider.clone(),
                endpoint: own.endpoint(),
                may_be_private: own.model.settings.request.allow_private_network,
                proxy: own.model.settings.proxy().map(str::to_owned),
                redactor: self.copilot.tool_context.config.redactor.clone(),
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
            tool_context: &self.copilot.tool_context,
            agent: &self.agent,
            program: &self.program,
            home: &self.home,
            access: &access,
        };
        let handle = self.copilot.pool.handle(&launch, &thread.id)?;
        let turn = CopilotTurn::new(
            attempt,
            self,
            handle,
            AttemptBasis { access, proxy, thread, setup, is_new },
        );
        match focus {
            Some(focus) => turn.compact(focus).await,
            None => turn.run(text, &images).await,
        }
    }

    async fn close(&mut self) {
        self.unload().await;
    }
}

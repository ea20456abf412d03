//! The threads in Codex's home, as `/codex` and the tool of that name see them.

use async_trait::async_trait;
use drover_config::Codex as Settings;
use drover_domain::{
    AgentId, Failure, FailureKind, History, NativeSession, NativeSessionId, Shutdown, Thread,
    Threads, Wanted,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::account::OURS;
use crate::server::{CallError, NOWHERE, Server};
use crate::stored::StoredCodexState;
use crate::wire::{self, About, Page};
use crate::{Codex, ID};

const LISTED: usize = 50;

impl Server {
    pub async fn thread(&mut self, id: &NativeSessionId) -> Result<wire::Thread, Failure> {
        match self.call("thread/read", json!({ "threadId": id })).await {
            Ok(About { thread }) => Ok(thread),
            Err(CallError::Refused { .. }) => Err(FailureKind::SessionLoad.because(format!(
                "Codex has no thread {id}. /{ID} threads lists those that it has; /new starts afresh."
            ))),
            Err(lost) => Err(lost.into()),
        }
    }
}

impl Codex {
    /// Does it in a server that belongs to no session, and ends that.
    pub(crate) async fn errand<T>(
        &self,
        agent: &AgentId,
        work: impl AsyncFnOnce(&mut Server) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut server =
            Server::start(self, agent, None, &[], &drover_codex_home::Terms::default()).await?;
        let result = work(&mut server).await;
        server.stop(Shutdown::Fast).await;
        result
    }
}

#[async_trait]
impl Threads for Codex {
    fn id(&self) -> &'static str {
        ID
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn check_commands(&self) -> Result<(), Failure> {
        self.config().plugins.blocker(ID).map_or(Ok(()), |fix| {
            Err(FailureKind::Policy.because(format!(
                "The Codex plugin is off. To turn it on, {fix}. Without it, /acp spawn {ID} --bind here runs Codex through ACP."
            )))
        })
    }

    fn full_name(&self, model: &str) -> String {
        format!("{}/{model}", Settings::PROVIDER)
    }

    async fn usual_model(&self, agent: &AgentId) -> Result<String, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listed {
            model: String,
            is_default: bool,
        }
        let ask = async |server: &mut Server| {
            if let Some(configured) = server.defaults().await?.model {
                return Ok(Some(configured));
            }
            let page: Page<Listed> = server.call("model/list", json!({})).await?;
            Ok(page.data.into_iter().find(|it| it.is_default).map(|it| it.model))
        };
        self.errand(agent, ask).await?.map(|it| self.full_name(&it)).ok_or_else(|| {
            FailureKind::Config.because("Codex names no default model. Give one with --model.")
        })
    }

    async fn list(&self, agent: &AgentId, search: &str) -> Result<Vec<NativeSession>, Failure> {
        let search = Some(search).filter(|it| !it.is_empty());
        let params = json!({ "limit": LISTED, "sortKey": "updated_at", "modelProviders": [], "searchTerm": search });
        let ask = async |server: &mut Server| Ok(server.call("thread/list", params).await?);
        let Page { data } = self.errand(agent, ask).await?;
        let listed = |it: wire::Thread| NativeSession {
            id: it.id,
            cwd: it.cwd,
            title: it.name.or(Some(it.preview)).filter(|title| !title.is_empty()),
            updated_at: Timestamp::from_second(it.updated_at).ok(),
        };
        Ok(data.into_iter().map(listed).collect())
    }

    async fn find(&self, agent: &AgentId, id: &NativeSessionId) -> Result<Thread, Failure> {
        let found = self.errand(agent, async |server: &mut Server| server.thread(id).await).await?;
        let provider = found.model_provider.strip_prefix(OURS).unwrap_or(Settings::PROVIDER);
        Ok(Thread {
            model: found.model.map(|model| format!("{provider}/{model}")),
            cwd: Some(found.cwd).filter(|it| !it.ends_with(NOWHERE)),
        })
    }

    async fn thread_of(
        &self,
        history: &dyn History,
        conversation: &NativeSessionId,
    ) -> Result<Option<NativeSessionId>, Failure> {
        Ok(match StoredCodexState::read(history, conversation).await? {
            Some(stored) => stored.thread.filter(|_| stored.is_kept),
            None => Some(conversation.clone()),
        })
    }

    async fn side_question(
        &self,
        agent: &AgentId,
        model: &str,
        thread: &NativeSessionId,
        question: &str,
    ) -> Result<String, Failure> {
        let model = self.models.resolve(agent, &Wanted::preferred(model))?;
        let prompt = format!(
            "[This is a side question. Answer only it, briefly and with no tools, and do not carry on with the work.]\n{question}"
        );
        self.answer_side_question(agent, &model, Some(thread), &prompt).await
    }
}

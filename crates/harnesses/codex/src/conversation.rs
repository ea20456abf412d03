//! One conversation, with an app-server of its own, and getting its thread loaded there.

use async_trait::async_trait;
use drover_codex_home::Terms;
use drover_domain::{
    Failure, FailureKind, NativeSessionId, Notice, Shutdown, StopReason, WorkerSpec,
};
use drover_folder_settings::allow_rules_count;
use drover_hooks::joined;
use drover_runtime::{Attempt, AttemptError, ModelInput, RuntimeConversation};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::account::Account;
use crate::offer::Offer;
use crate::relay::HookRelay;
use crate::server::{CallError, Server};
use crate::setup::{ToolAccess, effort, input, setup, with_trust};
use crate::stored::StoredCodexState;
use crate::turn::CodexTurn;
use crate::wire::About;
use crate::{Codex, FAST};

pub struct CodexConversation {
    codex: Codex,
    spec: WorkerSpec,
    terms: Terms,
    id: NativeSessionId,
    pub stored: StoredCodexState,
    /// As the database has it.
    saved: Option<StoredCodexState>,
    pub relay: HookRelay,
    pub server: Server,
    load: Load,
}

#[derive(PartialEq, Eq)]
enum Load {
    /// The server has not heard of the thread.
    Nothing,
    With(Value),
    /// The server is not to be used again.
    Spoilt,
}

impl CodexConversation {
    pub async fn open(codex: Codex, spec: &WorkerSpec) -> Result<Self, Failure> {
        let id = spec.resume.clone().unwrap_or_else(NativeSessionId::random);
        let saved = StoredCodexState::read(&*spec.history, &id).await?;
        let relay = HookRelay::new(&codex, spec)?;
        let terms = Terms::new(
            &spec.cwd,
            spec.trust,
            allow_rules_count(spec.permissions),
            &codex.users_environment(),
        );
        spec.progress.iter().zip(terms.notice()).for_each(|(tell, notice)| tell(notice));
        let mut server = Server::start(
            &codex,
            &spec.agent,
            Some(&spec.process_owner),
            relay.overrides(),
            &terms,
        )
        .await?;
        let mut stored = saved.clone().unwrap_or_default();
        if spec.resume.is_some() && saved.is_none() {
            if let Err(failure) = server.thread(&id).await {
                server.stop(Shutdown::Fast).await;
                return Err(failure);
            }
            stored.thread = Some(id.clone());
            stored.is_kept = true;
        }
        Ok(Self {
            codex,
            spec: spec.clone(),
            terms,
            id,
            stored,
            saved,
            relay,
            server,
            load: Load::Nothing,
        })
    }

    pub async fn save(&mut self) -> Result<(), Failure> {
        if self.saved.as_ref() != Some(&self.stored) {
            self.stored.write(&*self.spec.history, &self.id).await?;
            self.saved = Some(self.stored.clone());
        }
        Ok(())
    }

    /// A server keeps a thread as it first loaded it, and its login as it first found it.
    async fn renew_server(&mut self) -> Result<(), Failure> {
        let spec = &self.spec;
        let overrides = self.relay.overrides();
        self.server.stop(Shutdown::Graceful).await;
        self.server = Server::start(
            &self.codex,
            &spec.agent,
            Some(&spec.process_owner),
            overrides,
            &self.terms,
        )
        .await?;
        self.load = Load::Nothing;
        Ok(())
    }

    /// Returns the thread, loaded and briefed as this attempt needs it.
    async fn prepare(
        &mut self,
        attempt: &Attempt<'_>,
        access: &ToolAccess,
        system: &str,
    ) -> Result<(NativeSessionId, Account), Failure> {
        if self.load == Load::Spoilt || !self.server.is_alive() {
            self.renew_server().await?;
        }
        let model = &attempt.choice.model;
        let offer = Offer::of(&attempt.turn_tools, access);
        let account = self.codex.account(&mut self.server, &self.spec.agent, model).await?;
        let wanted = with_trust(setup(&self.server, &account, access, model), access, &self.terms);
        if matches!(&self.load, Load::With(loaded) if *loaded != wanted) {
            self.renew_server().await?;
        }
        let is_loaded = std::mem::replace(&mut self.load, Load::Spoilt) != Load::Nothing;
        let thread = if let Some(thread) = self.stored.thread.clone().filter(|_| is_loaded) {
            thread
        } else {
            let own = json!({ "model": model.id, "developerInstructions": system });
            let params = self.relay.trusted(&mut self.server, joined(wanted.clone(), own)).await?;
            let thread = self.resume_or_start(params, &offer, system).await?;
            self.relay.verify(&mut self.server, &thread).await?;
            thread
        };
        self.load = Load::With(wanted);
        let changes = self.stored.tools.as_ref().map(|first| offer.changes(first));
        self.update_instructions(&thread, [system, &changes.unwrap_or_default()].concat()).await?;
        Ok((thread, account))
    }

    async fn resume_or_start(
        &mut self,
        params: Value,
        offer: &Offer<'_>,
        system: &str,
    ) -> Result<NativeSessionId, Failure> {
        if let Some(id) = self.stored.thread.clone() {
            let params = joined(params.clone(), json!({ "threadId": id, "excludeTurns": true }));
            let mut loaded = self.server.call("thread/resume", params.clone()).await;
            // A thread cannot change its provider, but a copy of it can have another.
            if matches!(loaded, Err(CallError::Refused { .. }))
                && let Ok(stored) = self.server.thread(&id).await
                && params.get("modelProvider").is_some_and(|it| *it != stored.model_provider)
            {
                loaded = self.server.call("thread/fork", params).await;
            }
            match loaded {
                Ok(About { thread }) => return Ok(self.stored.thread.insert(thread.id).clone()),
                Err(CallError::Refused { words, .. }) if words.contains("active writer") => {
                    return Err(FailureKind::Busy.because(format!(
                        "The Codex thread {id} is open in another session, or at a terminal. Close that one, and send the message again."
                    )));
                }
                Err(CallError::Refused { words, .. }) if self.stored.is_kept => {
                    return Err(FailureKind::SessionLoad.because(format!(
                        "Codex could not load the thread {id}: {words}. Fix that, or start afresh with /new (--new in a script)."
                    )));
                }
                // Codex stores a thread only with its first message.
                Err(CallError::Refused { words, .. }) if words.contains("no rollout found") => {}
                Err(error) => return Err(error.into()),
            }
        }
        let params = joined(params, json!({ "dynamicTools": offer.dynamic_tools() }));
        let About { thread } = self.server.call("thread/start", params).await?;
        self.stored = StoredCodexState {
            thread: Some(thread.id.clone()),
            tools: Some(offer.names()),
            system_prompt: hash(system),
            ..StoredCodexState::default()
        };
        Ok(thread.id)
    }

    /// Codex takes instructions only at a thread's start, so a change in them goes in as a message.
    async fn update_instructions(
        &mut self,
        thread: &NativeSessionId,
        system_prompt: String,
    ) -> Result<(), Failure> {
        if self.stored.system_prompt != hash(&system_prompt) {
            let text =
                format!("These instructions replace Drover's earlier ones.\n\n{system_prompt}");
            let content = json!([{ "type": "input_text", "text": text }]);
            let items = json!([{ "type": "message", "role": "developer", "content": content }]);
            let params = json!({ "threadId": thread, "items": items });
            self.server.call::<IgnoredAny>("thread/inject_items", params).await?;
            self.stored.system_prompt = hash(&system_prompt);
        }
        Ok(())
    }

    async fn run(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        self.save().await?;
        let access = ToolAccess::of(&attempt.turn_tools);
        let focus = attempt.compact_command();
        attempt.reads_instructions = access != ToolAccess::Nothing;
        if focus.is_some() && !self.stored.is_kept {
            return Ok(crate::turn::nothing_to_compact(attempt).await);
        }
        let ModelInput { system, text, images } = attempt.model_input().await?;
        let earlier = self.stored.thread.clone().filter(|_| self.stored.is_kept);
        let (thread, account) =
            attempt.unless_cancelled(self.prepare(attempt, &access, &system)).await??;
        if let Some(earlier) = earlier.filter(|it| *it != thread) {
            let text = format!(
                "The Codex thread {earlier} belongs to another provider or login, so the conversation goes on in a copy of it, {thread}."
            );
            attempt.notice(Notice::info(text)).await;
        }
        let choice = attempt.choice;
        let effort = effort(choice.thinking.as_deref(), self.stored.has_effort);
        self.stored.has_effort |= effort.is_some();
        self.save().await?;
        let turn = CodexTurn::new(attempt, self, thread, account)?;
        if let Some(focus) = focus {
            return turn.compact(focus).await;
        }
        let mut params =
            json!({ "input": input(&text, &images), "model": choice.model.id, "effort": effort });
        if choice.switches.contains(&FAST) {
            params = joined(params, json!({ "serviceTierForTurn": "priority" }));
        }
        turn.converse(joined(params, access.for_turn())).await
    }
}

fn hash(text: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).to_string()
}

#[async_trait]
impl RuntimeConversation for CodexConversation {
    fn id(&self) -> &NativeSessionId {
        &self.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        let result = self.run(attempt).await;
        if matches!(&result, Err(AttemptError::Failed(Failure { kind: FailureKind::Auth, .. }))) {
            self.load = Load::Spoilt;
        }
        result
    }

    async fn close(&mut self) {
        self.server.stop(Shutdown::Graceful).await;
    }
}

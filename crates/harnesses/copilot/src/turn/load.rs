//! Getting the conversation loaded in the CLI as this attempt needs it.

use std::sync::Arc;

use drover_domain::{FailureKind, Wanted};
use drover_hooks::joined;
use drover_models::Offers;
use drover_runtime::AttemptError;
use serde_json::json;

use super::CopilotTurn;
use crate::access::Access;
use crate::conversation::Loaded;
use crate::proxy::Proxy;
use crate::setup::effort;

impl CopilotTurn<'_, '_> {
    pub(super) async fn load(&mut self) -> Result<(), AttemptError> {
        let client = Arc::downgrade(&self.handle.client);
        let id = self.handle.session.clone();
        let wanted = (
            self.basis.setup.clone(),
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
            proxy: self.basis.proxy.as_ref().map(Proxy::address),
            setup: None,
        });
        self.resume_or_create().await?;
        self.choose_model().await?;
        self.session.loaded.iter_mut().for_each(|it| it.setup = Some(wanted.clone()));
        Ok(())
    }

    async fn resume_or_create(&mut self) -> Result<(), AttemptError> {
        let setup = self.basis.setup.clone();
        if !std::mem::take(&mut self.basis.is_new) {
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
                Err(_) if self.basis.thread.is_kept => {
                    return Err(AttemptError::Failed(FailureKind::SessionLoad.because(format!(
                        "The Copilot CLI has no session {} in {}. Restore that folder, or start afresh with /new (--new in a script).",
                        self.handle.session,
                        self.session.home.display()
                    ))));
                }
                Err(_) => {}
            }
        }
        self.call("session.create", setup).await.map(drop)
    }

    /// On a resume the CLI takes any model and any effort, and then runs another or fails each turn.
    async fn choose_model(&mut self) -> Result<(), AttemptError> {
        let choice = self.attempt.choice;
        let mut effort = choice.thinking.as_deref().and_then(effort);
        if !matches!(self.basis.access, Access::Own(_)) {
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
        let thread = &mut self.basis.thread;
        // Null brings back the model's default. A crash may come before that, so it is sent from now on.
        thread.has_effort |= effort.is_some();
        let effort = thread.has_effort.then(|| json!(effort));
        self.session.stored.save(thread, usize::MAX).await?;
        // It drops the capabilities that it is not told again.
        let fields = [
            ("modelId", Some(json!(choice.model.id))),
            ("reasoningEffort", effort),
            ("modelCapabilities", self.basis.setup.get("modelCapabilities").cloned()),
        ];
        self.call(
            "session.model.switchTo",
            fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
        )
        .await
        .map(drop)
    }
}

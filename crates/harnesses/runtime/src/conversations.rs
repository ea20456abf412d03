//! A worker's conversations: that of the session's own runtime, the lead, and one for each other
//! runtime that has stood in for it. A record for each says what it has missed.
//!
//! The records are stored beside the lead's history, and only once there is more to say than the lead's id.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use drover_domain::{
    Durability, Failure, FailureKind, NativeSessionId, Notice, RunId, StopReason, WorkerSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Attempt, AttemptError, Missed, Runtime, RuntimeConversation};

pub struct WorkerConversations {
    /// What the session knows all of them by.
    pub id: NativeSessionId,
    lead: String,
    /// No turn has stood in the lead's conversation yet, so its runtime may not have kept it.
    is_blank: bool,
    spec: WorkerSpec,
    /// By runtime, as is `open`.
    records: BTreeMap<String, ConversationRecord>,
    open: BTreeMap<String, Box<dyn RuntimeConversation>>,
    saved: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct ConversationRecord {
    id: Option<NativeSessionId>,
    missed: Missed,
}

impl ConversationRecord {
    const EMPTY: Self = Self { id: None, missed: Missed::Everything };
}

impl WorkerConversations {
    /// Also returns why the lead cannot start for now, as another runtime may yet take the turn.
    pub async fn open(
        lead: &dyn Runtime,
        spec: WorkerSpec,
    ) -> Result<(Self, Option<Failure>), Failure> {
        let saved = match &spec.resume {
            Some(id) => spec.history.read(&history_id(id)?).await?,
            None => Vec::new(),
        };
        let records = saved.first().map(|it| serde_json::from_str(it)).transpose().map_err(|_| {
            FailureKind::SessionLoad.because(
                "The record of this session's fallbacks is damaged, or a newer Drover wrote it. Start afresh with /new (--new in a script).",
            )
        })?;
        let mut this = Self {
            id: spec.resume.clone().unwrap_or_else(NativeSessionId::random),
            lead: lead.id().to_owned(),
            is_blank: spec.resume.is_none(),
            records: records.unwrap_or_default(),
            open: BTreeMap::new(),
            saved,
            spec,
        };
        let own = ConversationRecord { id: this.spec.resume.clone(), missed: Missed::Nothing };
        this.records.entry(this.lead.clone()).or_insert(own);
        let obstacle = match this.conversation(lead).await.map(|it| it.id().clone()) {
            Ok(id) => {
                this.id = this.spec.resume.clone().unwrap_or(id);
                None
            }
            Err(failure) if matches!(failure.kind, FailureKind::Launch | FailureKind::Auth) => {
                Some(failure)
            }
            Err(failure) => return Err(failure),
        };
        this.spec.progress = None;
        Ok((this, obstacle))
    }

    pub async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        let runtime = attempt.choice.runtime.id();
        match self.try_take(attempt).await {
            // The transcript has all that a stand-in knew.
            Err(AttemptError::Failed(Failure { kind: FailureKind::SessionLoad, .. }))
                if runtime != self.lead && !attempt.has_output =>
            {
                let text = format!(
                    "{runtime} has lost its conversation, so it begins another from the transcript."
                );
                attempt.notice(Notice::warning(text)).await;
                self.records.remove(runtime);
                if let Some(mut lost) = self.open.remove(runtime) {
                    lost.close().await;
                }
                self.try_take(attempt).await
            }
            result => result,
        }
    }

    async fn try_take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        let runtime = &*attempt.choice.runtime;
        let is_message = attempt.compact_command().is_none();
        attempt.unless_cancelled(self.conversation(runtime)).await??;
        let before = self.records.clone();
        attempt.missed = before.get(runtime.id()).map(|it| it.missed.clone()).unwrap_or_default();
        if is_message {
            self.leave_behind(runtime.id(), &attempt.prompt.turn.run_id);
        }
        // Whatever the turn does, the others must hear of it, also after a crash.
        let result = match self.save(Durability::Now).await {
            Ok(()) => self.conversation(runtime).await?.take(attempt).await,
            Err(failure) => Err(failure.into()),
        };

        let is_answered = result.is_ok() || attempt.has_output;
        if !is_answered && !attempt.keeps_message && matches!(result, Err(AttemptError::Failed(_)))
        {
            self.records = before;
        } else if runtime.id() == self.lead {
            self.is_blank = false;
        }
        if let Some(record) =
            self.records.get_mut(runtime.id()).filter(|_| is_answered && is_message)
        {
            record.missed = Missed::Nothing;
        }
        // At worst something is told twice.
        if let Err(failure) = self.save(Durability::WithTheOutcome).await {
            tracing::warn!("what a fallback has heard was not noted: {failure}");
        }
        result
    }

    fn leave_behind(&mut self, taker: &str, run: &RunId) {
        for (runtime, record) in &mut self.records {
            if runtime != taker && record.missed == Missed::Nothing {
                let is_blank = self.is_blank && *runtime == self.lead;
                record.missed =
                    if is_blank { Missed::Everything } else { Missed::Since(run.clone()) };
            }
        }
    }

    async fn conversation(
        &mut self,
        runtime: &dyn Runtime,
    ) -> Result<&mut Box<dyn RuntimeConversation>, Failure> {
        let place = match self.open.entry(runtime.id().to_owned()) {
            Entry::Occupied(open) => return Ok(open.into_mut()),
            Entry::Vacant(place) => place,
        };
        let record = self.records.entry(place.key().clone()).or_insert(ConversationRecord::EMPTY);
        let spec = WorkerSpec { resume: record.id.clone(), ..self.spec.clone() };
        let conversation = match runtime.open(&spec).await {
            // It never had anything to keep.
            Err(Failure { kind: FailureKind::SessionLoad, .. })
                if record.missed == Missed::Everything =>
            {
                runtime.open(&WorkerSpec { resume: None, ..spec }).await
            }
            opened => opened,
        }?;
        record.id = Some(conversation.id().clone());
        Ok(place.insert(conversation))
    }

    async fn save(&mut self, durability: Durability) -> Result<(), Failure> {
        let is_plain = self.records.values().all(|it| it.id.as_ref() == Some(&self.id));
        let records = Vec::from_iter((!is_plain).then(|| json!(self.records).to_string()));
        if records != self.saved {
            self.spec.history.write(&history_id(&self.id)?, 0, records.clone(), durability).await?;
            self.saved = records;
        }
        Ok(())
    }

    pub async fn close(&mut self) {
        futures_util::future::join_all(self.open.values_mut().map(|it| it.close())).await;
    }
}

/// The id under which the records that belong to this lead conversation are stored.
fn history_id(id: &NativeSessionId) -> Result<NativeSessionId, Failure> {
    format!("{id}+roster").parse().map_err(|_| {
        FailureKind::SessionLoad.because(format!(
            "There is no conversation {id}. Start afresh with /new (--new in a script)."
        ))
    })
}

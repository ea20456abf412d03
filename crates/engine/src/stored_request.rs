//! An approval or a question as it is stored while it waits.

use drover_domain::text::excerpt;
use drover_domain::{
    Approval, ApprovalId, Decider, Decision, Extent, Failure, FailureKind, GrantId, Opening,
    Questions, SessionId, Verdict, escape,
};
use drover_store::{NewGrant, Store, TurnRow};
use serde::{Deserialize, Serialize};

use crate::request::Allowance;

/// Its JSON may gain fields but never lose one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredRequest {
    Approval(Box<OpenApproval>),
    Questions(Box<Questions>),
    /// One about trust or a budget. Its turn has not begun, and asks the same again after a restart.
    #[serde(rename = "trust")]
    Prior(Box<Approval>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenApproval {
    pub approval: Approval,
    /// How the transcript names the call.
    pub label: String,
    /// The very call that was shown. `None` if no later call may count as that one.
    pub once: Option<GrantId>,
    /// What "always" covers, and in which session.
    pub always: Option<(GrantId, SessionId)>,
}

impl OpenApproval {
    /// Stores the grant that a person's `verdict` has made, if any.
    pub async fn remember(&self, store: &Store, verdict: &Verdict) -> Result<(), Failure> {
        let (Some((id, session)), Decision::AllowAlways, Decider::Person { name }) =
            (self.always.clone(), verdict.decision, &verdict.by)
        else {
            return Ok(());
        };
        let Approval { always, description, folder, .. } = &self.approval;
        let is_opening = Opening::of(&id).is_some();
        let is_exact = self.once.as_ref() == Some(&id) && !is_opening;
        let grant = NewGrant {
            id,
            session: Some(session)
                .filter(|_| verdict.extent != Some(Extent::Project) && !is_opening),
            folder: folder.clone().unwrap_or_default(),
            words: escape::line(&excerpt(if is_exact { description } else { always }, 100))
                .into_owned(),
            by: name.clone(),
        };
        Ok(store.add_grant(grant).await?)
    }
}

impl StoredRequest {
    pub fn id(&self) -> &ApprovalId {
        match self {
            Self::Approval(open) => &open.approval.id,
            Self::Questions(questions) => &questions.id,
            Self::Prior(approval) => &approval.id,
        }
    }

    pub async fn save(&self, store: &Store, turn: TurnRow) -> Result<(), Failure> {
        let text = serde_json::to_string(self)
            .map_err(|it| FailureKind::Internal.because(it.to_string()))?;
        Ok(store.open_request(self.id(), turn, text).await?)
    }
}

impl Allowance {
    /// What a person's `verdict` allows, which is never more than its request has shown.
    pub(crate) fn given(open: &OpenApproval, verdict: &Verdict) -> Option<Self> {
        let Decider::Person { name } = &verdict.by else { return None };
        (verdict.decision != Decision::Deny)
            .then(|| Self { once: open.once.clone(), by: name.clone() })
    }
}

//! Where and when a request is shown: in its own chat, in an owner's if no owner would see it
//! otherwise, and once more as a reminder.

use std::sync::Arc;
use std::time::Duration;

use drover_commands::requests::{chat_for, turn_of};
use drover_commands::sessions::described;
use drover_delivery::{Card, CardContent, backoff, with_jitter};
use drover_domain::chat::Address;
use drover_domain::text::excerpt;
use drover_domain::{Approval, ApprovalId, Questions, RunId, SessionKey, escape};
use drover_engine::TurnRequest;
use drover_store::{Numbering, OutgoingMessage};
use jiff::Timestamp;
use tokio::time::sleep;

use super::Ingress;

/// How long someone at a terminal or on the page has, before a request goes to a chat as well.
const FORWARD_AFTER: Duration = Duration::from_mins(2);
const REMIND_AFTER: Duration = Duration::from_mins(30);
const NO_OWNER: &str = "Only an owner can answer, and none is named in commands.ownerAllowFrom. \
    Answer on Drover's page, or with `drover approvals`.";

#[derive(Clone)]
pub enum Request {
    Approval(Arc<Approval>),
    Questions(Arc<Questions>),
}

/// A chat that is shown a request.
pub struct Audience {
    pub at: Address,
    /// What its reader needs to know besides the request.
    pub remark: Option<String>,
    /// Whether its messages otherwise go to another session than the one that asks.
    pub is_elsewhere: bool,
}

impl Request {
    fn id(&self) -> &ApprovalId {
        match self {
            Self::Approval(it) => &it.id,
            Self::Questions(it) => &it.id,
        }
    }

    fn origin(&self) -> (Option<&RunId>, Option<&SessionKey>, Timestamp) {
        match self {
            Self::Approval(it) => (it.run_id.as_ref(), it.session_key.as_ref(), it.created_at),
            Self::Questions(it) => (it.run_id.as_ref(), it.session_key.as_ref(), it.created_at),
        }
    }

    fn summary(&self) -> String {
        let words = match self {
            Self::Approval(it) => it.tool.label(),
            Self::Questions(it) => it.questions.first().map_or("", |it| &it.question),
        };
        escape::line(&excerpt(words, 200)).into_owned()
    }
}

impl Ingress {
    pub(super) async fn show_request(self: Arc<Self>, request: Request) {
        let (run, key, _) = request.origin();
        let turn = turn_of(self.engine(), request.id(), run);
        let home = match (&request, &turn) {
            // A client may name a run that is not ours.
            (Request::Questions(_), None) => chat_for(self.engine(), request.id(), None, key).await,
            _ => chat_for(self.engine(), request.id(), run, key).await,
        };
        let mut chats = self.outbox().chats_with_card(request.id());
        chats.extend(home.clone().filter(|it| !chats.contains(it)));
        chats.sort_by_key(|it| Some(it) != home.as_ref());
        for at in &chats {
            self.show_in(at, &request, turn.as_ref()).await;
        }
        let Some(turn) = turn.filter(|it| it.waits_for_answers) else { return };
        tokio::select! {
            () = self.engine().decisions().closed() => {}
            () = self.until_settled(&request) => {}
            () = self.insist(&request, &turn, chats) => {}
        }
    }

    /// Takes a request that nobody answers to an owner, and later reminds them.
    async fn insist(
        self: &Arc<Self>,
        request: &Request,
        turn: &TurnRequest,
        mut chats: Vec<Address>,
    ) {
        let (.., created_at) = request.origin();
        let until = |age: Duration| {
            sleep(age.saturating_sub(
                Timestamp::now().duration_since(created_at).try_into().unwrap_or_default(),
            ))
        };
        if !turn.is_seen_by_owner() {
            if turn.attended || self.engine().decisions().reviewers() > 0 {
                until(FORWARD_AFTER).await;
            }
            if let Some(at) = self.chat_for_forwarding().await.filter(|it| !chats.contains(it)) {
                self.show_in(&at, request, Some(turn)).await;
                chats.push(at);
            }
        }
        until(REMIND_AFTER).await;
        if let Some(at) = chats.pop()
            && self.store().mark_reminded(request.id()).await.unwrap_or_default()
        {
            let text = format!(
                "An agent is still waiting for your answer to its request above: {}",
                request.summary()
            );
            let _ = self.store().post(at, OutgoingMessage::plain(text), false).await;
        }
    }

    /// An owner's direct chat, under the address from which their answer will come.
    async fn chat_for_forwarding(&self) -> Option<Address> {
        for tries in 1.. {
            let at = self.any_owners_chat().await?;
            let Some(person) = at.person() else { return Some(at) };
            match self.outbox().handle(&at.account).ok()?.channel.direct_chat(person).await {
                Ok(chat) => return Some(at.account.at(chat, None)),
                Err(error) => {
                    sleep(with_jitter(backoff(tries, error.pause().unwrap_or_default()))).await;
                }
            }
        }
        None
    }

    async fn show_in(
        self: &Arc<Self>,
        at: &Address,
        request: &Request,
        turn: Option<&TurnRequest>,
    ) {
        let own = turn.and_then(TurnRequest::audience).filter(|(own, _)| *own == at);
        let is_elsewhere = turn.is_some() && own.is_none();
        let remark = match (own, request.origin().1) {
            (Some((_, asker)), _) => (!asker.has_owner).then(|| NO_OWNER.to_owned()),
            (None, Some(key)) if is_elsewhere => {
                let stored = self.store().session(key).await.ok().flatten();
                let name =
                    stored.map_or_else(|| "a new session".to_owned(), |it| described(&it.session));
                Some(format!("From {name}"))
            }
            (None, _) => None,
        };
        let (this, audience) =
            (Arc::clone(self), Audience { at: at.clone(), remark, is_elsewhere });
        match request.clone() {
            Request::Approval(approval) => {
                self.outbox().spawn(this.ask_approval(audience, approval));
            }
            Request::Questions(questions) => {
                self.outbox().spawn(this.ask_questions(audience, questions));
            }
        }
    }

    async fn until_settled(&self, request: &Request) {
        let decisions = self.engine().decisions();
        match request {
            Request::Approval(it) => drop(decisions.approvals.answer(&it.id).await),
            Request::Questions(it) => drop(decisions.questions.answer(&it.id).await),
        }
    }

    /// Tries until the card is shown. `None` if its request is over first, or the gateway stops.
    pub(super) async fn send_card(
        &self,
        at: &Address,
        request: &Request,
        content: &CardContent<'_>,
        mut how: impl FnMut(bool) -> (String, Option<Numbering>),
    ) -> Option<Card> {
        for tries in 1.. {
            let error = match self.outbox().ask(at, content, &mut how).await {
                Ok(card) => return Some(card),
                Err(error) => error,
            };
            tracing::warn!(chat = %at, %error, "a request was not shown, and will be tried again");
            self.numbers.lock().withdraw(at, request.id(), false);
            self.set_shown(at, request.id(), None);
            tokio::select! {
                () = sleep(with_jitter(backoff(tries, error.pause().unwrap_or_default()))) => {}
                () = self.until_settled(request) => break,
                () = self.engine().decisions().closed() => break,
            }
        }
        None
    }
}

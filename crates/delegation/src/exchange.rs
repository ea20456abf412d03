//! What follows a message to a peer: a few turns back and forth, then a word to the peer's chat.
//!
//! It is kept in memory only. A restart ends it after the turn at hand.

use std::sync::Arc;

use drover_domain::{Failure, FailureKind, Outcome, SessionKey, Status};
use drover_engine::{Route, Submission, TurnRequest};
use drover_store::{OutgoingMessage, TaskQuery};

use crate::caller::ToolCaller;

const USUAL_TURNS: u8 = 5;
const MAX_TURNS: u8 = 20;
const REPLY_SKIP: &str = "REPLY_SKIP";
const ANNOUNCE_SKIP: &str = "ANNOUNCE_SKIP";

pub struct Exchange {
    pub caller: ToolCaller,
    pub target: Route,
}

impl Exchange {
    pub fn request(&self, to: &SessionKey, message: String) -> TurnRequest {
        let mut request =
            self.caller.request.delegate(to, message, self.caller.turn_tools.toolbox.permissions);
        request.delegation.iter_mut().for_each(|it| it.is_exchange = true);
        request
    }

    /// Returns the turn's end, to be waited for.
    pub async fn start(
        &self,
        request: TurnRequest,
        route: Route,
    ) -> Result<impl Future<Output = Arc<Outcome>> + use<>, Failure> {
        let Submission::Accepted(run) = self.caller.engine().submit(request, route).await? else {
            return Err(FailureKind::Internal.because("A bug in Drover used a run's id twice."));
        };
        let run = run.into_run();
        Ok(async move { run.ended().await })
    }

    pub async fn carry_on(&self, message: &str, first: Arc<Outcome>) -> Option<()> {
        let first = answer(&*self.last_of(first).await?, REPLY_SKIP)?;
        let own = Route { key: self.caller.key().clone(), agent: self.caller.agent().clone() };
        let mut latest = first.clone();
        let mut sides = [&own, &self.target];
        for _ in 0..self
            .caller
            .config()
            .session
            .agent_to_agent
            .max_ping_pong_turns
            .unwrap_or(USUAL_TURNS)
            .min(MAX_TURNS)
        {
            let [to, from] = sides;
            let text = format!(
                "[A reply from the agent of {}. Your answer goes to it. If there is no more to settle, answer exactly {REPLY_SKIP}.]\n{latest}",
                from.key
            );
            let Some(reply) = answer(&*self.ask(to, text).await?, REPLY_SKIP) else { break };
            latest = reply;
            sides = [from, to];
        }
        let chat = self.caller.store().chat_of(&self.target.key).await.ok()??;
        let text = format!(
            "[Your exchange with {} is over. Your answer goes to your chat: tell the people there what came of it, or answer exactly {ANNOUNCE_SKIP}.]\n\
             It asked: {message}\nYou said: {first}\nThe last word: {latest}",
            own.key
        );
        let message = OutgoingMessage {
            is_markdown: true,
            ..OutgoingMessage::plain(answer(&*self.ask(&self.target, text).await?, ANNOUNCE_SKIP)?)
        };
        let id = self.caller.store().post(chat, message, true).await.ok()?;
        self.caller.outbox().deliver(id).await.ok().map(drop)
    }

    async fn ask(&self, route: &Route, text: String) -> Option<Arc<Outcome>> {
        self.last_of(self.start(self.request(&route.key, text), route.clone()).await.ok()?.await)
            .await
    }

    /// A turn that made tasks has its last word when those have woken it. `None` if one was cancelled.
    async fn last_of(&self, mut outcome: Arc<Outcome>) -> Option<Arc<Outcome>> {
        let mut wakes = Vec::new();
        let mut last = Arc::clone(&outcome);
        while outcome.status != Status::Cancelled {
            let tasks = self
                .caller
                .store()
                .tasks(TaskQuery { parent: Some(outcome.session_key.clone()), awaited: false })
                .await
                .ok()?;
            // One that could not be started was told of at once, and wakes nobody.
            for task in tasks
                .into_iter()
                .filter(|it| it.spec.requester_run_id == outcome.run_id && it.spec.wakes_parent)
            {
                wakes.extend(
                    self.caller
                        .store()
                        .turn_state(&task.spec.run_id)
                        .await
                        .ok()?
                        .map(|_| task.spec.id.wake_run()),
                );
            }
            let Some(wake) = wakes.pop() else { return Some(last) };
            outcome = self.caller.engine().outcome_of(&wake).await.ok()?;
            last = std::cmp::max_by_key(last, Arc::clone(&outcome), |it| it.ended_at);
        }
        None
    }
}

fn answer(outcome: &Outcome, skip: &str) -> Option<String> {
    let reply = outcome.reply.trim();
    let is_silent = reply.is_empty() || reply.trim_matches(|c: char| !c.is_alphanumeric()) == skip;
    (outcome.status.problem().is_none() && !is_silent).then(|| reply.to_owned())
}

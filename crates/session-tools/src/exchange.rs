//! What follows a message to a peer: a few turns back and forth, then a word to the peer's chat.
//!
//! It is kept in memory only. A restart ends it after the turn at hand.

use std::sync::Arc;

use drover_domain::{Failure, FailureKind, Outcome, SessionKey};
use drover_engine::{Route, Submission, TurnRequest};
use drover_store::Letter;

use crate::Caller;

const MAX_TURNS: u8 = 5;
const REPLY_SKIP: &str = "REPLY_SKIP";
const ANNOUNCE_SKIP: &str = "ANNOUNCE_SKIP";

pub struct Exchange {
    pub caller: Caller,
    pub target: Route,
}

impl Exchange {
    pub fn request(&self, to: &SessionKey, message: String) -> TurnRequest {
        let mut request =
            self.caller.request.delegate(to, message, self.caller.kit.toolbox.permissions);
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
        let ended = run.ended();
        self.caller.chat.follow(run);
        Ok(ended)
    }

    pub async fn carry_on(&self, message: &str, first: &Outcome) -> Option<()> {
        let first = answer(first, REPLY_SKIP)?;
        let own = Route { key: self.caller.key().clone(), agent: self.caller.agent().clone() };
        let (mut latest, mut sides) = (first.clone(), [&own, &self.target]);
        for _ in 0..self
            .caller
            .config()
            .session
            .agent_to_agent
            .max_ping_pong_turns
            .unwrap_or(MAX_TURNS)
            .min(MAX_TURNS)
        {
            let [to, from] = sides;
            let text = format!(
                "[A reply from the agent of {}. Your answer goes to it. If there is no more to settle, answer exactly {REPLY_SKIP}.]\n{latest}",
                from.key
            );
            let Some(reply) = self.ask(to, text, REPLY_SKIP).await else { break };
            (latest, sides) = (reply, [from, to]);
        }
        let chat = self.caller.store().chat_of(&self.target.key).await.ok()??;
        let text = format!(
            "[Your exchange with {} is over. Your answer goes to your chat: tell the people there what came of it, or answer exactly {ANNOUNCE_SKIP}.]\n\
             It asked: {message}\nYou said: {first}\nThe last word: {latest}",
            own.key
        );
        let letter = Letter {
            is_markdown: true,
            ..Letter::plain(self.ask(&self.target, text, ANNOUNCE_SKIP).await?)
        };
        let id = self.caller.store().post(chat, letter, true).await.ok()?;
        self.caller.chat.courier().deliver(id).await.ok().map(drop)
    }

    async fn ask(&self, route: &Route, text: String, skip: &str) -> Option<String> {
        answer(&*self.start(self.request(&route.key, text), route.clone()).await.ok()?.await, skip)
    }
}

fn answer(outcome: &Outcome, skip: &str) -> Option<String> {
    let reply = outcome.reply.trim();
    let is_silent = reply.is_empty() || reply.trim_matches(|c: char| !c.is_alphanumeric()) == skip;
    (outcome.status.problem().is_none() && !is_silent).then(|| reply.to_owned())
}

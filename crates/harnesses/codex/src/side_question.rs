//! `/btw`: one answer on a fork that is never stored, in a server of its own, so that no turn is disturbed.

use drover_domain::{AgentId, Failure, FailureKind, NativeSessionId};
use drover_hooks::joined;
use drover_models::Model;
use drover_rpc::Error;
use drover_runtime::SIDE_QUESTION_PROMPT;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::Codex;
use crate::items::{Body, Item};
use crate::server::Server;
use crate::setup::{ToolAccess, input, setup};
use crate::wire::{About, Event, Incoming, TurnError, TurnStatus};

impl Codex {
    pub(crate) async fn answer_side_question(
        &self,
        agent: &AgentId,
        model: &Model,
        about: Option<&NativeSessionId>,
        prompt: &str,
    ) -> Result<String, Failure> {
        let work = async |server: &mut Server| {
            let account = self.account(server, agent, model).await?;
            let own = json!({ "model": model.id, "ephemeral": true, "developerInstructions": SIDE_QUESTION_PROMPT });
            let params = joined(setup(server, &account, &ToolAccess::Nothing, model), own);
            let About { thread } = match about {
                Some(id) => {
                    let source = json!({ "threadId": id, "excludeTurns": true });
                    server.call("thread/fork", joined(params, source)).await?
                }
                None => server.call("thread/start", params).await?,
            };
            let params = json!({ "threadId": thread.id, "input": input(prompt, &[]) });
            server
                .call::<IgnoredAny>("turn/start", joined(params, ToolAccess::Nothing.for_turn()))
                .await?;
            match tokio::time::timeout(model.silence(), last_words(server)).await {
                Ok(Ok(answer)) => {
                    answer.map_err(|error| error.explain(model, &account, &self.config().redactor))
                }
                Ok(Err(error)) => Err(server.lose(error).await),
                Err(_) => Err(FailureKind::AgentUnresponsive.because(format!(
                    "Codex did not answer the side question within {} s. Ask again.",
                    model.silence().as_secs()
                ))),
            }
        };
        self.errand(agent, work).await
    }
}

async fn last_words(server: &mut Server) -> Result<Result<String, TurnError>, Error> {
    let mut answer = String::new();
    loop {
        match server.next().await? {
            Incoming::Request(id, ..) => server.refuse(&id, "a side question has no tools")?,
            Incoming::Event(
                _,
                Event::ItemCompleted(Item { body: Body::AgentMessage { text }, .. }),
            ) => {
                answer = text;
            }
            Incoming::Event(_, Event::Retry(error)) if error.is_auth() => return Ok(Err(error)),
            Incoming::Event(_, Event::Completed(turn)) => {
                let is_whole = turn.status == TurnStatus::Completed;
                return Ok(if is_whole { Ok(answer) } else { Err(turn.error.unwrap_or_default()) });
            }
            _ => {}
        }
    }
}

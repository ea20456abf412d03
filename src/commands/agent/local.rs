//! A run in this process. Nothing that it starts outlives it.

use drover_app::App;
use drover_chat::Chat;
use drover_domain::{Failure, Outcome, Sender};
use drover_engine::{Submission, TurnRequest};
use drover_gateway::Aim;
use drover_protocol::{Acceptance, DeliveryStatus, Fallback, RunResult, Transport};

use super::family::Family;
use super::{Ending, Turn};
use crate::commands::config::warn;

impl Turn {
    pub(super) async fn run_here(&mut self, fallback: Option<Fallback>) -> Result<Ending, Failure> {
        warn(&self.config.as_ref().map_err(Clone::clone)?.warnings);
        let app = self.boot().await?;
        let (mut asides, mut family) =
            (app.engine.asides(), Family::of(&app.chat, self.view.can_ask()));
        let mut request = drover_gateway::turn_request(std::mem::take(&mut self.params));
        let aim = self.aim(&app.chat, &mut request).await?;
        let (first, later) = match Box::pin(app.chat.receive(request, Sender::owner())).await? {
            Submission::Accepted(run) => family.follow(run, &mut self.view, &self.signals).await?,
            Submission::Finished(outcome) => {
                self.view.repeats(&self.id, Some(&outcome.session_key));
                self.view.complete(&outcome.reply);
                (outcome, Vec::new())
            }
            Submission::InFlight(route) => {
                let run = Acceptance::in_flight(self.id.clone(), route.key, route.agent);
                return Ok(Ending::InFlight(run));
            }
        };
        app.engine.shutdown(async {}).await;
        let asides: Vec<_> =
            std::iter::from_fn(|| asides.try_recv().ok()).map(|it| it.text).collect();
        for text in &asides {
            self.view.paragraph(text);
        }

        let outcome = later.iter().fold(Outcome::clone(&first), |sum, next| sum.followed_by(next));
        let mut result = RunResult::new(&outcome, &asides, Transport::Embedded);
        result.meta.fallback = fallback;
        for turn in [&first].into_iter().chain(&later) {
            let status = self
                .deliver(&app.chat, aim.as_ref().map(|it| it.for_run(turn.run_id.clone())))
                .await;
            result.delivery_status =
                result.delivery_status.filter(|it| it.problem().is_some()).or(status);
        }
        app.shutdown().await;
        Ok(Ending::Embedded(Box::new(result), outcome.status.failure().cloned()))
    }

    pub(super) async fn boot(&self) -> Result<App, Failure> {
        self.context.boot(self.config.as_ref().map_err(Clone::clone)?.config.clone()).await
    }

    pub(super) async fn aim(
        &self,
        chat: &Chat,
        request: &mut TurnRequest,
    ) -> Result<Option<Aim>, Failure> {
        let Some(destination) = &self.destination else { return Ok(None) };
        Aim::take(destination, chat.engine(), request).await.map(Some)
    }

    pub(super) async fn deliver(&self, chat: &Chat, aim: Option<Aim>) -> Option<DeliveryStatus> {
        let stopped = "It was stopped by a signal. `drover deliveries` shows how far it got.";
        tokio::select! {
            biased;
            status = aim?.status(chat) => Some(status),
            // The first signal is the one that cancelled the turn, if any did.
            () = self.signals.count(1 + usize::from(self.signals.exit_status().is_some())) => Some(DeliveryStatus::failed(0, stopped.to_owned())),
        }
    }
}

//! A run in this process. Nothing that it starts outlives it.

use drover_app::{App, Host};
use drover_chat::{Chat, Sender};
use drover_domain::{Decider, Failure, Verdict};
use drover_engine::{Engine, Role, Run, Submission, TurnRequest};
use drover_gateway::Aim;
use drover_protocol::{Acceptance, DeliveryStatus, Fallback, RunResult, Transport};

use super::{Ending, Turn};
use crate::commands::config::warn;

impl Turn {
    pub(super) async fn run_here(&mut self, fallback: Option<Fallback>) -> Result<Ending, Failure> {
        warn(&self.config.as_ref().map_err(Clone::clone)?.warnings);
        let (app, chat) = self.boot().await?;
        let mut asides = app.engine.asides();
        let mut request = drover_gateway::turn_request(std::mem::take(&mut self.params));
        let aim = self.aim(&chat, &mut request).await?;
        let outcome = match chat.receive(request, Sender::owner()).await? {
            Submission::Accepted(mut run) => {
                self.follow(&mut run, &app.engine).await;
                run.outcome().await
            }
            Submission::Finished(outcome) => {
                self.view.repeats(&self.id, Some(&outcome.session_key));
                outcome
            }
            Submission::InFlight(route) => {
                let run = Acceptance::in_flight(self.id.clone(), route.key, route.agent);
                return Ok(Ending::InFlight(run));
            }
        };
        self.view.complete(&outcome.reply);
        app.shutdown().await;
        let asides: Vec<_> =
            std::iter::from_fn(|| asides.try_recv().ok()).map(|it| it.text).collect();
        for text in &asides {
            self.view.paragraph(text);
        }

        let mut result = RunResult::new(&outcome, &asides, Transport::Embedded);
        (result.meta.fallback, result.delivery_status) = (fallback, self.deliver(&chat, aim).await);
        Ok(Ending::Embedded(Box::new(result), outcome.status.failure().cloned()))
    }

    pub(super) async fn boot(&self) -> Result<(App, Chat), Failure> {
        let config = self.config.as_ref().map_err(Clone::clone)?.config.clone();
        let app =
            App::start(Host::of_this_process(self.context.places.clone()), config, Role::OneShot)
                .await?;
        // Only this one turn is ever under way here, so a command never starts a second.
        let chat = Chat::new(app.engine.clone(), drop);
        Ok((app, chat))
    }

    pub(super) async fn aim(
        &self,
        chat: &Chat,
        request: &mut TurnRequest,
    ) -> Result<Option<Aim>, Failure> {
        let Some(destination) = &self.destination else { return Ok(None) };
        destination.aim(chat.engine(), request).await.map(Some)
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

    async fn follow(&mut self, run: &mut Run, engine: &Engine) {
        // A task of its own, since this thread may be blocked writing.
        let (signals, canceller, id) = (self.signals.clone(), engine.clone(), run.id().clone());
        let cancel = tokio::spawn(async move {
            signals.first().await;
            canceller.cancel(&[id]);
        });
        self.view.begin(run.is_verbose());
        loop {
            tokio::select! {
                event = run.next_event() => match event {
                    Some(event) => self.view.event(event),
                    None => break,
                },
                (id, decision) = self.view.attend() => {
                    let by = Decider::Person { name: "the terminal".to_owned() };
                    // If something else settled it first, its event says so.
                    let _ = engine.decisions().approvals.settle(&id, Verdict { decision, by });
                }
            }
        }
        run.ended().await;
        cancel.abort();
        let _ = cancel.await;
    }
}

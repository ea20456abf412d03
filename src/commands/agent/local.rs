//! A run in this process. Nothing that it starts outlives it.

use drover_app::{App, Host};
use drover_chat::{Chat, Sender};
use drover_domain::{Decider, Failure, Verdict};
use drover_engine::{Engine, Role, Run, Submission};
use drover_protocol::{Acceptance, Fallback, RunResult, Transport};

use super::{Ending, Turn};
use crate::commands::config::warn;

impl Turn {
    pub(super) async fn run_here(&mut self, fallback: Option<Fallback>) -> Result<Ending, Failure> {
        let loaded = self.config.as_ref().map_err(Clone::clone)?;
        warn(&loaded.warnings);
        let host = Host::of_this_process(self.context.places.clone());
        let app = App::start(host, loaded.config.clone(), Role::OneShot).await?;
        let mut asides = app.engine.asides();

        // Only this one turn is ever under way here, so a command never starts a second.
        let chat = Chat::new(app.engine.clone(), drop);
        let request = drover_gateway::turn_request(std::mem::take(&mut self.params));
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
        (result.meta.fallback, result.delivery_status) = (fallback, self.delivery.take());
        Ok(Ending::Embedded(Box::new(result), outcome.status.failure().cloned()))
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

//! What Drover itself tells an owner about jobs: in their chat, and in a session that the page shows.

use drover_access::OwnersChat;
use drover_domain::{CommandAnswer, Failure, Job, JobRun, JobSource, RunId, Sender, SessionKey};
use drover_engine::{Change, Route, Selector, TurnRequest};

use crate::runner::{MAX_FAILURES, Runner};
use crate::words;

impl Runner {
    /// It is said only once for an `event`. The `subject` stands above it on the page.
    pub(crate) async fn tell(
        &self,
        event: &str,
        subject: &str,
        news: CommandAnswer,
    ) -> Result<(), Failure> {
        let (engine, snapshot) = (self.engine(), self.engine().snapshot());
        let agent = snapshot.config.agents.default_id();
        let route = Route { key: SessionKey::new(agent.clone(), "jobs")?, agent };
        let plain = TurnRequest {
            sender: Sender::owner(),
            ..TurnRequest::new(Selector::of(&route.key), "")
        };
        if self.store().session(&route.key).await?.is_none() {
            let permissions =
                snapshot.config.permissions_on(&snapshot.harness_named_by(&route.agent));
            let (by, title) = (Sender::OWNER.to_owned(), "Jobs".to_owned());
            let change = Change::Task { by, label: Some(title.clone()), title, permissions };
            if let Err(failure) = Box::pin(engine.change(plain.clone(), change)).await {
                tracing::warn!("the page has no session for news of jobs: {failure}");
            }
        }
        let request = TurnRequest {
            run_id: RunId::derived_from(&format!("jobs:{event}")),
            message: subject.into(),
            reply_to: OwnersChat::for_replies(engine, &self.accounts).await?,
            ..plain
        };
        match self.store().session(&route.key).await? {
            Some(stored) => Box::pin(engine.tell(request, &stored.session, news)).await,
            None => Box::pin(engine.answer(request, route, async { Ok(news) })).await.map(drop),
        }
    }

    /// For a failure that no turn has brought to an owner.
    pub(crate) async fn tell_of_failure(&self, run: &JobRun, problem: &str) -> Result<(), Failure> {
        let mut news = CommandAnswer::from(format!("“{}” has failed. {problem}", run.name));
        if let JobSource::Job(id) = &run.source {
            news = news
                .with_text(format!("/cron edit {id} changes it, and /cron run {id} tries again."));
            news = news.with_action("Run again", format!("/cron run {id}"));
        }
        self.tell(&format!("failed:{}", run.run_id), "A run has failed", news).await
    }

    pub(crate) async fn tell_of_pause(
        &self,
        Job { id, spec, .. }: &Job,
        run: &JobRun,
    ) -> Result<(), Failure> {
        let text = format!(
            "“{}” has failed {MAX_FAILURES} times in a row, and is paused. The last time: {}\n\
             /cron enable {id} has it go on.",
            spec.name,
            words::result(run, 300)
        );
        let news = CommandAnswer::from(text)
            .with_action("Enable", format!("/cron enable {id}"))
            .with_action("Show its runs", format!("/cron runs {id}"));
        self.tell(&format!("paused:{}", run.run_id), "A job is paused", news).await
    }
}

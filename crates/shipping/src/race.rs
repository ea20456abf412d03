//! One task on several agents. Each has a worktree and a check like any task; this waits for them all,
//! and ranks them.

use std::time::Duration;

use drover_domain::text::excerpt;
use drover_domain::{AnswerBlock, CommandAnswer, Failure, FileChanges, RunId, Session};
use drover_engine::TurnRequest;
use drover_workspace::Worktree;
use serde::{Deserialize, Serialize};

use crate::Shipping;
use crate::runner::span;
use crate::work::{Work, refusal};

/// Each of its worktrees has a copy.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Race {
    /// The command that began it. The ranking goes where its answer went.
    request: TurnRequest,
    is_ranked: bool,
}

/// The best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Passed,
    Unchecked,
    Failed,
    Unchanged,
}

struct Entry {
    worktree: Worktree,
    session: Option<Session>,
    work: Work,
    standing: Standing,
    changes: Option<FileChanges>,
}

impl Shipping {
    /// Call it once each of these worktrees has its prompt.
    pub async fn begin_race(
        &self,
        request: &TurnRequest,
        worktrees: &[Worktree],
    ) -> Result<(), Failure> {
        for worktree in worktrees {
            let race = Race { request: request.clone(), is_ranked: false };
            Work::edit(self.engine.store(), worktree, |work| work.race = Some(race)).await?;
        }
        Ok(())
    }

    /// Sends the ranking when the race is over, also if that is only after a restart.
    pub fn rank_later(&self, request: TurnRequest) {
        let this = self.clone();
        self.engine.spawn(async move {
            if let Err(failure) = Box::pin(this.send_ranking(request)).await {
                tracing::error!("a race was not ranked: {failure}");
            }
        });
    }

    pub(crate) async fn resume_races(&self) {
        let works = self.engine.store().works::<Work>().await.unwrap_or_default();
        let mut races: Vec<_> =
            works.into_iter().filter_map(|(_, it)| it.race.filter(|it| !it.is_ranked)).collect();
        races.dedup_by(|a, b| a.request.run_id == b.request.run_id);
        for race in races {
            self.rank_later(race.request);
        }
    }

    async fn send_ranking(&self, request: TurnRequest) -> Result<(), Failure> {
        let entries = self.await_entries(&request.run_id).await?;
        let asked_in = self.engine.store().session(&self.engine.route(&request).await?.key).await?;
        let session =
            asked_in.map(|it| it.session).or(entries.iter().find_map(|it| it.session.clone()));
        if let Some(session) = session.filter(|_| !entries.is_empty()) {
            let run_id = RunId::derived_from(&format!("ranking:{}", request.run_id));
            let request = TurnRequest { run_id, message: "The race is over".into(), ..request };
            self.engine.tell(request, &session, ranking(&entries)).await?;
        }
        self.mark_ranked(&entries).await
    }

    /// Waits until the race that this run began is over.
    pub async fn rank(&self, race: &RunId) -> Result<CommandAnswer, Failure> {
        let entries = self.await_entries(race).await?;
        self.mark_ranked(&entries).await.map(|()| ranking(&entries))
    }

    async fn mark_ranked(&self, entries: &[Entry]) -> Result<(), Failure> {
        for Entry { worktree, .. } in entries {
            let mark = |work: &mut Work| work.race.iter_mut().for_each(|it| it.is_ranked = true);
            Work::edit(self.engine.store(), worktree, mark).await?;
        }
        Ok(())
    }

    async fn worktrees_in(&self, race: &RunId) -> Result<Vec<Worktree>, Failure> {
        let works = self.engine.store().works::<Work>().await?;
        let is_in = |(name, work): &(String, Work), worktree: &Worktree| {
            *name == worktree.name
                && work.race.as_ref().is_some_and(|it| it.request.run_id == *race)
        };
        let mut all = self.engine.snapshot().workspaces.worktrees();
        all.retain(|worktree| works.iter().any(|it| is_in(it, worktree)));
        Ok(all)
    }

    /// The best first. Of two that stand alike, the smaller change wins, and then the faster.
    async fn await_entries(&self, race: &RunId) -> Result<Vec<Entry>, Failure> {
        let mut ends = self.engine.run_ends();
        for worktree in self.worktrees_in(race).await? {
            while self.is_busy(&worktree).await? && ends.changed().await.is_ok() {}
        }
        let mut entries = Vec::new();
        for worktree in self.worktrees_in(race).await? {
            entries.push(self.entry(worktree).await?);
        }
        entries.sort_by_key(|it| (it.standing, it.lines(), it.work.agent_ms));
        Ok(entries)
    }

    async fn entry(&self, worktree: Worktree) -> Result<Entry, Failure> {
        let work = Work::of(self.engine.store(), &worktree).await?;
        let survey =
            async { self.engine.snapshot().workspaces.branch(&worktree).await?.survey().await };
        // An agent that has broken its worktree must not end the race for the others.
        let survey = survey.await.ok().filter(|it| it.changes.is_some());
        let standing = match (&survey, &work.checked) {
            (None, _) => Standing::Unchanged,
            (Some(survey), Some(checked)) if checked.has_passed && checked.tree == survey.tree => {
                Standing::Passed
            }
            (Some(_), Some(checked)) if !checked.has_passed => Standing::Failed,
            (Some(_), _) => Standing::Unchecked,
        };
        let session = self.session_in(&worktree).await?;
        Ok(Entry { worktree, session, work, standing, changes: survey.and_then(|it| it.changes) })
    }

    /// Discards the others of its race. Returns their names.
    pub async fn keep_winner(&self, winner: &Worktree) -> Result<Vec<String>, Failure> {
        let store = self.engine.store();
        let race = Work::of(store, winner).await?.race;
        let race = race
            .ok_or_else(|| refusal(format!("{} is in no race, or not any more.", winner.name)))?;
        let mut others = self.worktrees_in(&race.request.run_id).await?;
        others.retain(|it| it.name != winner.name);
        for other in &others {
            self.discard(other).await?;
            Work::edit(store, other, |work| work.race = None).await?;
        }
        Work::edit(store, winner, |work| work.race = None).await?;
        Ok(others.into_iter().map(|it| it.name).collect())
    }
}

impl Entry {
    fn lines(&self) -> u64 {
        match self.changes {
            Some(FileChanges::Counted { insertions, deletions, .. }) => insertions + deletions,
            _ => 0,
        }
    }

    fn agent(&self) -> String {
        self.session.as_ref().map_or_else(|| self.worktree.name.clone(), |it| it.agent.to_string())
    }

    fn row(&self, place: usize) -> Vec<String> {
        let result = match self.standing {
            Standing::Passed => "✓ passed",
            Standing::Unchecked => "not checked",
            Standing::Failed => "✗ failed",
            Standing::Unchanged => "no result",
        };
        let size = match self.changes {
            Some(FileChanges::Counted { files, insertions, deletions }) => {
                format!(
                    "{files} file{} +{insertions} -{deletions}",
                    if files == 1 { "" } else { "s" }
                )
            }
            _ => "no changes".to_owned(),
        };
        let cost = self.work.cost.map(|it| it.to_string());
        let tokens = Some(self.work.tokens).filter(|it| *it > 0).map(|it| format!("{it} tokens"));
        let cost = cost.or(tokens).unwrap_or_else(|| "cost unknown".to_owned());
        let time = span(Duration::from_millis(self.work.agent_ms));
        vec![format!("{place}. {}", self.agent()), result.to_owned(), size, time, cost]
    }
}

fn ranking(entries: &[Entry]) -> CommandAnswer {
    let Some(first) = entries.first() else {
        return "Each worktree of the race has been removed.".to_owned().into();
    };
    let verdict = match first.standing {
        Standing::Passed => format!("{} wins.", first.agent()),
        Standing::Unchecked => {
            "No check has ranked these. /scripts check <command> names one.".to_owned()
        }
        Standing::Failed => "No agent's work has passed the check.".to_owned(),
        Standing::Unchanged => "No agent has changed a file.".to_owned(),
    };
    let columns = ["Agent", "Check", "Size", "Time", "Cost"].map(str::to_owned).into();
    let rows = (1..).zip(entries).map(|(place, it)| it.row(place)).collect();
    let mut answer = CommandAnswer::from(verdict).with_block(AnswerBlock::Table { columns, rows });
    for entry in entries {
        if let Some(problem) = &entry.work.turn_problem {
            answer = answer.with_text(format!("{}: {}", entry.agent(), excerpt(problem, 300)));
        }
    }
    for entry in entries.iter().filter(|it| it.standing != Standing::Unchanged) {
        let (agent, command) = (entry.agent(), format!("/keep {}", entry.worktree.name));
        answer = answer.with_text(format!("{command} keeps {agent}'s, and discards the rest."));
        answer = answer.with_action(format!("Keep {agent}"), command);
        if let Some(session) = &entry.session {
            answer = answer
                .with_action(format!("Diff of {agent}"), format!("/diff {} --all", session.id));
        }
    }
    answer
}

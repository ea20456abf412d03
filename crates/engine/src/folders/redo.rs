//! Reversing the last undo, whether that was of a turn, of several or of one file.

use drover_domain::{Failure, RunId, Session};
use drover_workspace::Commits;

use super::undo::failed;
use super::undone::{Undone, add, names};
use super::{Folders, refusal, workspace_of};

impl Folders {
    /// With `only`, it reverses an undo of that turn or none.
    pub async fn redo(&self, session: &Session, only: Option<&RunId>) -> Result<Undone, Failure> {
        let history = self.history(session).await?;
        if let Some(last) = history.last() {
            self.refuse_while_running(&workspace_of(last), "redo").await?;
        }
        let undos = self.store.undos(&session.key).await?;
        let undo = undos.last().ok_or_else(|| {
            refusal("There is nothing to redo: nothing has been undone since a turn last changed a file.")
        })?;
        let turns = undo
            .parts
            .iter()
            .rev()
            .map(|part| Some((part, history.iter().find(|it| it.turn == part.turn)?)));
        let gone = || refusal("The checkpoints of that undo are no longer kept.");
        let turns = turns.collect::<Option<Vec<_>>>().ok_or_else(gone)?;
        let (_, latest) = turns.last().ok_or_else(gone)?;
        if only.is_some_and(|run| *run != latest.run_id) {
            return Err(refusal(
                "That undo is not the one to reverse next. /redo reverses the latest.",
            ));
        }
        let repo = self.hold(session, &workspace_of(latest), &undos, "redo").await?;

        let (mut steps, mut commits) = (Vec::new(), None::<Commits>);
        for (part, turn) in &turns {
            let work = self.work_of(&repo, turn).await?;
            let mut changes = work.changes;
            changes.files.retain(|it, _| {
                part.files.iter().all(|files| files.contains(&*it.to_string_lossy()))
            });
            steps.push(changes);
            if let Some(own) = work.commits.filter(|_| part.has_commits) {
                commits = commits.map_or(Some(own.clone()), |it| it.followed_by(&own));
            }
        }
        if commits.is_some() {
            repo.check_unlocked().map_err(|it| failed("redo", &it))?;
        }
        let mut plan = repo.plan_restoring(&steps).await.map_err(|it| failed("redo", &it))?;
        let mut undone = Undone::new(latest.run_id.clone(), turns.len(), &plan);
        undone.is_redo = true;
        let restored = repo.restore(&mut plan).await.map_err(|it| failed("redo", &it))?;
        undone.restored = names(&restored.files);
        add(&mut undone.changed_since, &restored.left_alone);
        if undone.restored.is_empty()
            && undone.unchanged.is_empty()
            && !undone.changed_since.is_empty()
        {
            return Err(undone.into_refusal());
        }
        if let Some(commits) = commits {
            let moved = if repo.is_at_start_of(&commits).await {
                repo.put_back(&commits).await.map_err(|it| it.to_string())
            } else {
                Err("the branch has moved on, or is not checked out".to_owned())
            };
            match moved {
                Ok(()) => undone.commits = commits.count,
                Err(why) => {
                    let why = why.trim_end_matches('.');
                    undone.commits_left =
                        Some(format!("{why}. The turn's last commit is {}", commits.last()));
                }
            }
        }
        self.store.finish_redo(undo.clone(), undone.note()).await?;
        Ok(undone)
    }
}

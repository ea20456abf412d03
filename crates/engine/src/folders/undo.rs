//! Taking turns' changes back, from the last turn backwards.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use drover_domain::{Failure, FailureKind, RunId, Session};
use drover_store::{Checkpoint, Undo, UndoPart};
use drover_workspace::{Changes, Commits, Restoration, SnapshotRepo, Workspace};

use super::undone::{Undone, add, names};
use super::work::{Doubt, Work};
use super::{Folders, overlap, refusal, workspace_of};

#[derive(Debug, Clone, Default)]
pub struct UndoRequest {
    pub turns: Turns,
    /// Only this file or folder. Without further `turns`, the last turn that changed it.
    pub file: Option<PathBuf>,
    /// Also files that may be someone else's work, and past a turn that has no checkpoint.
    pub is_forced: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Turns {
    #[default]
    Last,
    /// The last, if it is this one.
    Only(RunId),
    /// So many of those that have changed files.
    Count(usize),
    /// This one, whether or not it has changed files, and all after it.
    Since(RunId),
}

/// One turn's share of an undo.
struct Step<'a> {
    turn: &'a Checkpoint,
    work: Work,
    /// What of it is to be taken back, reversed.
    changes: Changes,
    /// How many of the turn's files have not been undone yet.
    standing: usize,
}

impl Folders {
    pub async fn undo(&self, session: &Session, request: &UndoRequest) -> Result<Undone, Failure> {
        let history = self.history(session).await?;
        let undos = self.store.undos(&session.key).await?;
        let turns = self.turns_for(session, &history, request).await?;
        let Some(workspace) = turns.first().map(|it| workspace_of(it)) else {
            return Err(refusal(
                "There is nothing to undo: no turn has changed a file, or all that did have been undone.",
            ));
        };
        self.refuse_while_running(&workspace, "undo").await?;
        let mut others = HashMap::new();
        for turn in turns.iter().filter(|_| !request.is_forced) {
            others.insert(turn.turn, self.others_work(turn).await?);
        }
        let repo = self.hold(session, &workspace, &undos, "undo").await?;

        let mut steps = Vec::new();
        for turn in turns {
            let mut work = self.work_of(&repo, turn).await?.that_stands(turn);
            let shared = others.remove(&turn.turn).unwrap_or_default();
            let shared = shared.into_iter().filter(|it| work.changes.files.contains_key(it));
            work.doubts.extend(shared.map(|it| (it, Doubt::Shared)).collect::<Vec<_>>());
            work.doubts.retain(|_, doubt| !request.is_forced || *doubt == Doubt::Later);
            let standing = work.changes.files.len();
            let mut changes = work.certain().reversed();
            if let Some(name) = &request.file
                && !narrow(&mut changes, &mut work, |it| is_named(it, name, &workspace))
            {
                continue;
            }
            steps.push(Step { turn, work, changes, standing });
            if request.turns == Turns::Last {
                break;
            }
        }
        if let (Some(name), []) = (&request.file, &*steps) {
            let name = drover_workspace::name_files(&[name]);
            return Err(refusal(format!(
                "No turn that still stands has changed {name}. Name it as the diff does."
            )));
        }
        Box::pin(self.take_back(&repo, &steps, &undos, request.file.is_none())).await
    }

    /// The turns that still stand and may be meant, the latest first.
    async fn turns_for<'a>(
        &self,
        session: &Session,
        history: &'a [Checkpoint],
        request: &UndoRequest,
    ) -> Result<Vec<&'a Checkpoint>, Failure> {
        let mut turns: Vec<_> = history.iter().rev().filter(|it| !it.is_undone).collect();
        let latest = turns.first().map(|it| workspace_of(it));
        let is_here = |it: &&Checkpoint| Some(workspace_of(it)) == latest;
        match &request.turns {
            Turns::Last if request.file.is_some() => {
                turns.retain(|it| is_here(it) && it.before.is_some());
            }
            Turns::Last => {
                turns.retain(|it| it.before.is_some() || !request.is_forced);
                turns.truncate(1);
            }
            Turns::Only(run) => {
                let problem = match history.iter().find(|it| it.run_id == *run) {
                    None => Some("That turn's checkpoint is no longer kept."),
                    Some(turn) if turn.is_undone => Some("That turn has already been undone."),
                    Some(turn) => turns.first().is_some_and(|it| it.turn != turn.turn).then_some(
                        "A later turn has changed files since. /undo takes back the latest first, and /rewind several at once.",
                    ),
                };
                problem.map_or(Ok(()), |it| Err(refusal(it)))?;
                turns.truncate(1);
            }
            Turns::Count(count) if !turns.is_empty() && !(1..=turns.len()).contains(count) => {
                return Err(refusal(format!("Give a number from 1 to {}.", turns.len())));
            }
            Turns::Count(count) => turns.truncate(*count),
            Turns::Since(run) => {
                let unknown =
                    || refusal("This session has no such turn, or it is no longer stored.");
                let (place, is_forgotten) =
                    self.store.place_of(&session.key, run).await?.ok_or_else(unknown)?;
                if is_forgotten {
                    return Err(refusal("The checkpoints do not go back that far any more."));
                }
                turns.retain(|it| it.place.is_none_or(|own| own >= place));
            }
        }
        if let Some(running) = turns.iter().find(|it| it.is_running) {
            self.refuse_while_running(&workspace_of(running), "undo").await?;
        }
        if !request.is_forced && turns.iter().any(|it| it.before.is_none()) {
            return Err(refusal(
                "A turn's checkpoint failed, so it cannot be undone. With --force, the turn before it is.",
            ));
        }
        turns.retain(|it| it.before.is_some());
        if turns
            .windows(2)
            .any(|it| it.first().map(|it| workspace_of(it)) != it.last().map(|it| workspace_of(it)))
        {
            return Err(refusal(
                "The session has changed its folder or its sandbox among those turns. Go back in two steps.",
            ));
        }
        Ok(turns)
    }

    /// With the snapshot repo held, no edit is allowed any more. This checks that nothing began before.
    pub(super) async fn hold(
        &self,
        session: &Session,
        workspace: &Workspace,
        undos: &[Undo],
        wish: &str,
    ) -> Result<SnapshotRepo, Failure> {
        let repo = self.snapshot_repo(workspace).await?;
        self.refuse_while_running(workspace, wish).await?;
        if self.store.undos(&session.key).await? != undos {
            return Err(
                FailureKind::Busy.because("Another undo or redo has just dealt with that turn.")
            );
        }
        Ok(repo)
    }

    async fn take_back(
        &self,
        repo: &SnapshotRepo,
        steps: &[Step<'_>],
        undos: &[Undo],
        is_whole: bool,
    ) -> Result<Undone, Failure> {
        let latest = steps.first().ok_or_else(|| refusal("There is nothing to undo."))?.turn;
        let changes: Vec<_> = steps.iter().map(|it| it.changes.clone()).collect();
        let mut plan = repo.plan_restoring(&changes).await.map_err(|it| failed("undo", &it))?;
        let resumed = resume(&mut plan, steps, undos);
        let mut undone = Undone::new(latest.run_id.clone(), steps.len(), &plan);
        for Step { work, changes, .. } in steps {
            undone.leave_unrecorded(changes);
            work.doubts.iter().for_each(|(file, doubt)| undone.leave(file, *doubt));
        }
        let has_files = !plan.is_empty() || !resumed.is_empty();
        let (mut commits, with_commits) =
            if is_whole { commits_of(repo, steps, &mut undone).await } else { (None, 0) };
        // Commits go without any file only if the turns have none left.
        if !has_files && (commits.is_none() || changes.iter().any(|it| !it.is_empty())) {
            return Err(undone.into_refusal());
        }
        if commits.is_some() {
            repo.check_unlocked().map_err(|it| failed("undo", &it))?;
        }
        let part = |(place, (step, files)): (usize, (&Step<'_>, &BTreeSet<PathBuf>))| UndoPart {
            turn: step.turn.turn,
            files: Some(files.iter().map(|it| it.to_string_lossy().into_owned()).collect()),
            has_commits: place < with_commits && step.work.commits.is_some(),
        };
        let mut parts: Vec<_> = steps.iter().zip(&plan.applied).enumerate().map(part).collect();

        let id = self.store.begin_undo(latest.turn, parts.clone()).await?;
        let restored = match repo.restore(&mut plan).await {
            Ok(restored) => restored,
            Err(error) => {
                self.store.abandon_undo(id).await?;
                return Err(failed("undo", &error));
            }
        };
        undone.restored = names(&restored.files);
        add(&mut undone.restored, &resumed);
        add(&mut undone.changed_since, &restored.left_alone);
        if let Some(moved) = &commits
            && let Err(error) = repo.take_off(moved, &changes).await
        {
            undone.commits_left = Some(error.to_string().trim_end_matches('.').to_owned());
            commits = None;
        }
        undone.commits = commits.as_ref().map_or(0, |it| it.count);
        if undone.restored.is_empty() && commits.is_none() {
            self.store.abandon_undo(id).await?;
            return Err(undone.into_refusal());
        }
        let blocked = names(&restored.left_alone);
        for part in &mut parts {
            part.files.iter_mut().for_each(|files| files.retain(|it| !blocked.contains(it)));
            part.has_commits &= commits.is_some();
        }
        let is_spent = |(step, part): &(&Step<'_>, &UndoPart)| {
            is_whole
                || (step.work.commits.is_none()
                    && part.files.iter().any(|it| it.len() == step.standing))
        };
        let spent = steps.iter().zip(&parts).filter(is_spent).map(|(_, it)| it.turn).collect();
        self.store.finish_undo(id, parts, spent, undone.note()).await?;
        Ok(undone)
    }

    /// What turns of other sessions changed, if they ran in the same folder at the same time.
    async fn others_work(&self, own: &Checkpoint) -> Result<BTreeSet<PathBuf>, Failure> {
        let mut files = BTreeSet::new();
        for other in self.store.checkpoints_in(&own.root).await? {
            let is_simultaneous = other.began_at < own.alive_at && own.began_at < other.alive_at;
            let is_known = other.before.is_some() && other.folder.exists();
            if other.key != own.key
                && is_simultaneous
                && is_known
                && overlap(&other.folder, &own.folder)
            {
                let repo = self.snapshot_repo(&workspace_of(&other)).await?;
                files.extend(self.work_of(&repo, &other).await?.certain().files.into_keys());
            }
        }
        Ok(files)
    }
}

/// The move that takes the commits of the first steps off their branch, and how many steps those are.
async fn commits_of(
    repo: &SnapshotRepo,
    steps: &[Step<'_>],
    undone: &mut Undone,
) -> (Option<Commits>, usize) {
    let mut whole: Option<Commits> = None;
    for (place, Step { work, .. }) in
        steps.iter().enumerate().filter(|(_, it)| it.work.has_moved_head)
    {
        let why = if let Some(own) = &work.commits {
            let back = own.clone().reversed();
            let longer = whole.as_ref().map_or(Some(back.clone()), |it| it.followed_by(&back));
            match longer {
                Some(longer) if repo.is_at_start_of(&longer).await => {
                    if !work.has_pushed && repo.are_unshared(own).await {
                        whole = Some(longer);
                        continue;
                    }
                    "they have been pushed, or another branch or a tag has them"
                }
                _ => "the branch has moved on, or is not checked out",
            }
        } else {
            "more than the agent's own `git commit` may have moved them"
        };
        undone.commits_left = Some(why.to_owned());
        return (whole, place);
    }
    (whole, steps.len())
}

/// Counts as this undo's own the files that one which was cut off has restored, and returns them.
fn resume(plan: &mut Restoration, steps: &[Step<'_>], undos: &[Undo]) -> Vec<PathBuf> {
    let parts = || undos.iter().filter(|it| !it.is_finished).flat_map(|it| &it.parts);
    let has = |part: &UndoPart, file: &Path| {
        part.files.iter().any(|it| it.contains(&*file.to_string_lossy()))
    };
    let resumed: Vec<_> =
        plan.unchanged.extract_if(.., |file| parts().any(|it| has(it, file))).collect();
    for (step, applied) in steps.iter().zip(&mut plan.applied) {
        let is_own = |file: &&PathBuf| parts().any(|it| it.turn == step.turn.turn && has(it, file));
        applied.extend(resumed.iter().filter(is_own).cloned());
    }
    resumed
}

/// Leaves only the files that are meant. Returns whether there is any.
fn narrow(changes: &mut Changes, work: &mut Work, is_meant: impl Fn(&Path) -> bool) -> bool {
    changes.retain(&is_meant);
    work.doubts.retain(|it, _| is_meant(it));
    !changes.is_empty() || !work.doubts.is_empty()
}

/// A relative `name` counts from the top of the checkout, as in a diff, or from the session's folder.
fn is_named(file: &Path, name: &Path, Workspace { root, folder, .. }: &Workspace) -> bool {
    [root, folder].iter().any(|base| root.join(file).starts_with(base.join(name)))
}

pub(super) fn failed(wish: &str, error: &drover_workspace::Error) -> Failure {
    refusal(match error {
        drover_workspace::Error::HalfRestored { .. } => format!("The {wish} failed. {error}"),
        _ => format!("The {wish} failed, and has changed nothing. {error}"),
    })
}

//! `projects.*` and `worktrees.*`.

use drover_config::abbreviate_home;
use drover_domain::Failure;
use drover_engine::{Engine, WorktreeReport};
use drover_projects::{Project, Projects};
use drover_protocol::{
    DiscardedRow, ErrorCode, MessageResponse, NoParams, ProjectRow, ProjectsCompleteParams,
    ProjectsCompleteResponse, ProjectsListResponse, WorktreeParams, WorktreeRow,
    WorktreesListResponse,
};
use drover_shipping::{MergeWish, Work};

use super::{Call, Handled, Reply};

pub async fn known_projects(engine: &Engine) -> Result<Projects, Failure> {
    let snapshot = engine.snapshot();
    Projects::find(&snapshot.config, engine.store(), &snapshot.paths).await
}

pub async fn projects(call: Call, _: NoParams) -> Handled<ProjectsListResponse> {
    let row = |Project { name, path, agent, .. }| ProjectRow {
        name,
        path: abbreviate_home(&path),
        agent,
    };
    Ok(Reply::later(async move {
        let projects = known_projects(&call.state.engine).await?.0.into_iter().map(row).collect();
        Ok(ProjectsListResponse { projects })
    }))
}

pub async fn complete(
    _: Call,
    params: ProjectsCompleteParams,
) -> Handled<ProjectsCompleteResponse> {
    let paths = tokio::task::spawn_blocking(move || drover_projects::complete(&params.path));
    Ok(Reply::later(async move {
        let paths = paths.await.map_err(|it| ErrorCode::Unavailable.because(it.to_string()))?;
        Ok(ProjectsCompleteResponse { paths })
    }))
}

pub async fn worktrees(call: Call, _: NoParams) -> Handled<WorktreesListResponse> {
    let row = |report: WorktreeReport, work: Work| WorktreeRow {
        has_passed: work.has_passed(),
        pull_url: work.pull_url().map(str::to_owned),
        state: report.state(),
        has_unmerged: report.has_unmerged(),
        project: abbreviate_home(&report.repository),
        name: report.name,
        branch: report.branch,
        base: report.base,
        session_key: report.session_key,
    };
    Ok(Reply::spawned(async move {
        let (store, folders) = (call.state.engine.store(), call.state.engine.folders());
        let mut worktrees = Vec::new();
        for report in folders.worktrees().await {
            let work = store.work(&report.name).await.map_err(Failure::from)?;
            worktrees.push(row(report, work));
        }
        let discarded = folders.discarded().into_iter().rev().map(|it| DiscardedRow {
            until: it.until().strftime("%Y-%m-%d").to_string(),
            name: it.worktree.name,
        });
        Ok(WorktreesListResponse { worktrees, discarded: discarded.collect() })
    }))
}

pub async fn merge(call: Call, params: WorktreeParams) -> Handled<MessageResponse> {
    Ok(Reply::spawned(async move {
        let worktree = call.state.engine.folders().find_worktree(&params.name).await?;
        let message =
            call.state.services().shipping.merge(&worktree, &MergeWish::default()).await?;
        Ok(MessageResponse { message })
    }))
}

pub async fn discard(call: Call, params: WorktreeParams) -> Handled<MessageResponse> {
    Ok(Reply::spawned(async move {
        let worktree = call.state.engine.folders().find_worktree(&params.name).await?;
        let answer = Box::pin(call.state.services().shipping.discard(&worktree)).await?;
        Ok(MessageResponse { message: answer.to_string() })
    }))
}

pub async fn restore(call: Call, params: WorktreeParams) -> Handled<MessageResponse> {
    Ok(Reply::spawned(async move {
        let (worktree, warnings) =
            Box::pin(call.state.services().shipping.restore(&params.name)).await?;
        let lines: Vec<_> =
            [format!("Restored {}.", worktree.name)].into_iter().chain(warnings).collect();
        Ok(MessageResponse { message: lines.join("\n") })
    }))
}

//! `projects.*` and `worktrees.*`.

use drover_config::abbreviate_home;
use drover_domain::Failure;
use drover_engine::{Engine, WorktreeReport};
use drover_projects::{Project, Projects};
use drover_protocol::{
    ErrorCode, MessageResponse, NoParams, ProjectRow, ProjectsCompleteParams,
    ProjectsCompleteResponse, ProjectsListResponse, WorktreeRow, WorktreesListResponse,
    WorktreesMergeParams,
};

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
    let row = |report: WorktreeReport| WorktreeRow {
        state: report.state(),
        has_unmerged: report.has_unmerged(),
        project: abbreviate_home(&report.repository),
        name: report.name,
        branch: report.branch,
        base: report.base,
        session_key: report.session_key,
    };
    Ok(Reply::spawned(async move {
        let reports = call.state.engine.folders().worktrees().await;
        Ok(WorktreesListResponse { worktrees: reports.into_iter().map(row).collect() })
    }))
}

pub async fn merge(call: Call, params: WorktreesMergeParams) -> Handled<MessageResponse> {
    Ok(Reply::spawned(async move {
        Ok(MessageResponse { message: call.state.engine.folders().merge(&params.name).await? })
    }))
}

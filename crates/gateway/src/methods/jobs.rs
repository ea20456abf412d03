//! `jobs.*` and `usage.report`.

use drover_domain::{JobEdit, JobRun, RunId, SpendingReport};
use drover_jobs::{Draft, Jobs, Maker};
use drover_protocol::{
    JobParams, JobResponse, JobsEditParams, JobsListResponse, JobsRunParams, JobsRunsParams,
    JobsRunsResponse, NoParams, OkResponse, PageParams, UsageReportParams, fit_page,
};

use super::{Call, Handled, Reply, read_page};

const USUAL_RUNS: u16 = 50;

impl Call {
    fn jobs(&self) -> &Jobs {
        self.state.services().runner.jobs()
    }

    fn maker(&self) -> Maker {
        Maker { sender: self.sender(), ..Maker::default() }
    }

    fn drafted(&self, Draft { job, notices }: Draft) -> JobResponse {
        JobResponse { job: self.jobs().report(&job), notices }
    }
}

pub async fn list(call: Call, params: PageParams) -> Handled<JobsListResponse> {
    let jobs = call.jobs().clone();
    let (jobs, next_offset) =
        read_page(params, async move |offset, limit| jobs.list(offset, limit).await).await?;
    Ok(Reply::Now(JobsListResponse { jobs, next_offset }))
}

pub async fn add(call: Call, edit: JobEdit) -> Handled<JobResponse> {
    call.state.refresh();
    Ok(Reply::spawned(async move { Ok(call.drafted(call.jobs().add(&edit, call.maker()).await?)) }))
}

pub async fn edit(call: Call, JobsEditParams { id, edit }: JobsEditParams) -> Handled<JobResponse> {
    call.state.refresh();
    Ok(Reply::spawned(async move {
        Ok(call.drafted(call.jobs().edit(&id, &edit, &call.maker()).await?))
    }))
}

pub async fn remove(call: Call, params: JobParams) -> Handled<OkResponse> {
    call.jobs().remove(&params.id).await?;
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn run(call: Call, params: JobsRunParams) -> Handled<JobRun> {
    let cause = params.idempotency_key.unwrap_or_else(RunId::random);
    Ok(Reply::Now(call.jobs().run_now(&params.id, &cause).await?))
}

pub async fn runs(call: Call, params: JobsRunsParams) -> Handled<JobsRunsResponse> {
    let mut runs =
        call.jobs().runs(params.id.as_deref(), params.limit.unwrap_or(USUAL_RUNS).into()).await?;
    fit_page(&mut runs);
    Ok(Reply::Now(JobsRunsResponse { runs }))
}

/// For `drover cron`, which changes jobs in the database itself.
pub async fn reload(call: Call, _: NoParams) -> Handled<OkResponse> {
    call.state.engine.store().note_jobs_change();
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn usage(
    call: Call,
    UsageReportParams { since, by }: UsageReportParams,
) -> Handled<SpendingReport> {
    let (engine, since) =
        (&call.state.engine, since.map(|it| it.parse()).transpose()?.unwrap_or_default());
    let config = &engine.snapshot().config;
    Ok(Reply::Now(
        drover_usage::report(engine.store(), config, since, by.unwrap_or_default()).await?,
    ))
}

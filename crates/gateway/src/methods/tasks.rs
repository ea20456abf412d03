//! `tasks.*`: what `drover tasks` does.

use drover_protocol::{PageParams, TasksCancelParams, TasksCancelResponse, TasksListResponse};

use super::{Call, Handled, Reply, invalid, read_page, stored};

pub async fn list(call: Call, params: PageParams) -> Handled<TasksListResponse> {
    let store = call.state.engine.store().clone();
    let read = async move |offset, limit| store.task_page(offset, limit).await;
    let (tasks, next_offset) = read_page(params, read).await?;
    Ok(Reply::Now(TasksListResponse { count: tasks.len(), tasks, next_offset }))
}

pub async fn cancel(call: Call, params: TasksCancelParams) -> Handled<TasksCancelResponse> {
    let delegator = call.state.services().delegator.clone();
    let task = call.state.engine.store().task(&params.task_id).await.map_err(stored)?;
    let task = task.ok_or_else(|| invalid("There is no such task. tasks.list shows them."))?;
    Ok(Reply::spawned(async move {
        Ok(TasksCancelResponse { cancelled: delegator.cancel_task(&task).await? })
    }))
}

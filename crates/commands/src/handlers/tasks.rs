//! `/subagents`.

use drover_domain::text::excerpt;
use drover_domain::{CommandAnswer, FailureKind, Task};
use drover_store::TaskQuery;

use super::Answer;
use crate::context::Context;
use crate::table::Command;
use crate::words;

const LISTED: usize = 20;

pub async fn tasks(context: &Context, command: &Command, text: &str) -> Answer {
    let engine = context.engine();
    let route = context.current().await?;
    let own =
        engine.store().tasks(TaskQuery { parent: Some(route.key.clone()), awaited: false }).await?;
    let (action, name) =
        words::first(text).map_or(("list", ""), |(action, rest)| (action, words::phrase(rest)));
    let named = || {
        let is_meant = |it: &&Task| {
            [it.spec.id.as_str(), &it.spec.child.to_string(), &it.spec.title()]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        own.iter().find(is_meant).ok_or_else(|| {
            FailureKind::Input.because(format!(
                "This session has no task {:?}. /subagents lists them.",
                excerpt(name, 80)
            ))
        })
    };
    let line = |it: &Task| {
        format!("{} {} ({}, {})", it.spec.id, it.spec.title(), it.spec.agent_id, it.status.name())
    };
    let offer_cancel = |answer: CommandAnswer, task: &Task| {
        let label = format!("Cancel “{}”", task.spec.title());
        answer.with_action(label, format!("/subagents kill {}", task.spec.id))
    };
    let text = match action.to_lowercase().as_str() {
        "list" if own.is_empty() => Ok(format!("{} has no tasks.", route.key)),
        "list" => {
            let listed = || own.iter().take(LISTED);
            let lines = listed().map(line).collect::<Vec<_>>().join("\n");
            return Ok(listed().filter(|it| it.status.is_open()).fold(lines.into(), offer_cancel));
        }
        "info" | "log" => named().map(|it| {
            format!(
                "{}\nSession: {}\n\n{}",
                line(it),
                it.spec.child,
                it.result.as_deref().unwrap_or(&it.spec.task)
            )
        }),
        "kill" | "stop" | "cancel" => {
            let mut count = 0;
            for task in
                if name.eq_ignore_ascii_case("all") { &own } else { std::slice::from_ref(named()?) }
            {
                count += usize::from(context.services.delegator.cancel_task(task).await?);
            }
            Ok(if count == 0 {
                "No such task is still open.".to_owned()
            } else {
                format!("Cancelled {count} of this session's tasks.")
            })
        }
        other => Err(command.misused(&format!("Cannot read {:?}.", excerpt(other, 80)))),
    };
    text.map(Into::into)
}

//! A harness's permission request, made fit to put to a person.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use drover_domain::text::{excerpt, list};
use drover_domain::{Approval, ApprovalId, Decision, Demand, RunId, Session, ToolCall};
use jiff::Timestamp;

use crate::policy::Grant;
use crate::workspace::locate;

/// How long a harness's request stays open.
const PATIENCE: Duration = Duration::from_mins(10);
const MAX_SHOWN_BYTES: u64 = 1 << 20;

pub fn approval(run: &RunId, session: &Session, call: &ToolCall) -> Approval {
    let (workspace, mut tool, now) = (&session.cwd, call.clone(), Timestamp::now());
    // Agents present a write over an existing file as if the file were new.
    for diff in tool.diffs.iter_mut().filter(|diff| diff.old.as_deref().is_none_or(str::is_empty)) {
        diff.old = present_content(&workspace.join(&diff.path)).or(diff.old.take());
    }
    let outside = call.files().into_iter().filter(|path| locate(workspace, path).is_none());
    Approval {
        id: ApprovalId::random(),
        run_id: Some(run.clone()),
        session_key: Some(session.key.clone()),
        description: describe(call),
        choices: Decision::ALL.into(),
        tool,
        outside: outside.map(str::to_owned).collect(),
        always: Grant::covering(call, workspace).describe().to_owned(),
        labels: BTreeMap::new(),
        created_at: now,
        expires_at: now + PATIENCE,
    }
}

/// The same request on a demand's terms, with its reason first.
pub fn demanded(usual: Approval, Demand { reason, choices, patience }: Demand) -> Approval {
    Approval {
        description: excerpt(&format!("{reason}\n{}", usual.description), 511).into_owned(),
        tool: ToolCall { title: format!("{reason}\n{}", usual.tool.title), ..usual.tool },
        always: Grant::Exactly(String::new()).describe().to_owned(),
        expires_at: usual.created_at + patience.unwrap_or(PATIENCE).min(PATIENCE),
        choices,
        ..usual
    }
}

fn present_content(file: &Path) -> Option<String> {
    let size = file.metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let text = (1..=MAX_SHOWN_BYTES).contains(&size).then(|| std::fs::read_to_string(file).ok());
    text.flatten().or((size > 0).then(|| format!("({size} bytes that are not shown)\n")))
}

/// A call in a few lines, for clients that show no more.
fn describe(call: &ToolCall) -> String {
    let text = match (&call.command, call.files()) {
        (Some(command), _) => command.clone(),
        (None, files) if !call.diffs.is_empty() => format!("Change {}", list(files)),
        (None, files) if !files.is_empty() => list(files),
        _ if call.input.is_null() => call.label().to_owned(),
        _ => call.input.to_string(),
    };
    excerpt(&text, 511).into_owned()
}

//! A harness's permission request, made fit to put to a person.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use drover_domain::text::{excerpt, list};
use drover_domain::{
    Approval, ApprovalId, Decision, Demand, Endpoint, FileDiff, Opening, Session, ToolCall, escape,
};
use jiff::Timestamp;

use crate::folders::Folders;
use crate::order::Order;
use crate::policy::Grant;
use crate::workspace::locate;

const MAX_SHOWN_BYTES: u64 = 1 << 20;
/// Each costs a start of git. The present content of further files is not shown.
const MAX_SHOWN_FILES: usize = 20;

pub async fn approval(
    folders: &Folders,
    order: &Order,
    session: &Session,
    call: &ToolCall,
) -> Approval {
    let workspace = &session.cwd;
    let request = &order.request;
    let mut tool = call.clone();
    tool.title = escape::line(&tool.title).into_owned();
    for (index, diff) in tool.diffs.iter_mut().enumerate() {
        let size = workspace.join(&diff.path).metadata().map_or(0, |it| it.len());
        if size == 0 {
            continue;
        }
        let file = if index < MAX_SHOWN_FILES {
            folders.showable(&order.snapshot.config, session, &diff.path).await
        } else {
            None
        };
        show_present_content(diff, file.as_deref(), size);
    }
    let outside = call.files().into_iter().filter(|path| locate(workspace, path).is_none());
    let now = Timestamp::now();
    Approval {
        id: ApprovalId::random(),
        run_id: Some(request.run_id.clone()),
        session_key: Some(session.key.clone()),
        requested_by: Some(request.requester()),
        description: describe(call),
        choices: Decision::ALL.into(),
        tool,
        outside: outside.map(str::to_owned).collect(),
        always: Grant::offered(call, workspace).describe(),
        extendable: call.plan().is_none() && !call.is_incomplete && request.sender.is_owner,
        offers_sandbox: false,
        folder: Some(workspace.to_string_lossy().into_owned()),
        labels: BTreeMap::new(),
        created_at: now,
        expires_at: now + request.answer_timeout(),
    }
}

/// The same request on a demand's terms, with its reason first.
pub fn demanded(usual: Approval, Demand { reason, choices, timeout }: Demand) -> Approval {
    let reason = escape::code(&reason);
    Approval {
        description: excerpt(&format!("{reason}\n{}", usual.description), 511).into_owned(),
        expires_at: usual.created_at
            + timeout.map_or(usual.timeout(), |it| it.min(usual.timeout())),
        tool: ToolCall { title: format!("{reason}\n{}", usual.tool.title), ..usual.tool },
        always: Grant::Exactly(String::new()).describe(),
        extendable: false,
        choices,
        ..usual
    }
}

/// The request of a sandbox. With a `project`, the host can be allowed for all of that.
pub fn for_host(usual: Approval, host: &Endpoint, project: Option<&PathBuf>) -> Approval {
    let mut choices = usual.choices;
    choices.retain(|it| project.is_some() || *it != Decision::AllowAlways);
    Approval {
        description: format!("Reach {host}"),
        always: Opening::Host(host.clone()).to_string(),
        folder: project.map(|it| it.to_string_lossy().into_owned()).or(usual.folder),
        extendable: false,
        choices,
        ..usual
    }
}

/// For a change to a file that has `size` bytes now. `file` is `None` if those must not be shown.
fn show_present_content(diff: &mut FileDiff, file: Option<&Path>, size: u64) {
    match (diff.old.as_deref().filter(|it| !it.is_empty()), file) {
        // Agents present a write over an existing file as if the file were new.
        (None, file) => {
            let file = file.filter(|it| size <= MAX_SHOWN_BYTES && it.is_file());
            let text = file.and_then(|it| std::fs::read_to_string(it).ok());
            diff.old = text.or_else(|| Some(format!("({size} bytes that are not shown)\n")));
        }
        (Some(_), Some(_)) => {}
        // Some agents send the whole file, before and after. Only what they add is theirs to show.
        (Some(old), None) => {
            let [before, after] = [old, &diff.new].map(|it| it.lines().collect::<HashSet<_>>());
            let removed = before.difference(&after).count();
            let added = diff
                .new
                .lines()
                .filter(|it| !before.contains(it))
                .flat_map(|it| [it, "\n"])
                .collect();
            diff.old = Some(format!("({removed} of its lines, which are not shown)\n"));
            diff.new = added;
        }
    }
}

/// A call in a few lines, for clients that show no more.
fn describe(call: &ToolCall) -> String {
    let files = list(call.files().into_iter().map(escape::line));
    let text = match &call.command {
        Some(command) => command.clone(),
        None if call.plan().is_some() => "Carry out a plan".to_owned(),
        None if !call.diffs.is_empty() => format!("Change {files}"),
        None if !files.is_empty() => files,
        None if call.input.is_null() => escape::line(call.label()).into_owned(),
        None => call.input.to_string(),
    };
    excerpt(&escape::code(&text), 511).into_owned()
}

//! The permission requests that need no person.

use std::collections::HashSet;
use std::path::Path;

use drover_domain::{Decider, Decision, PermissionProfile, ToolCall, ToolKind, Verdict};
use serde_json::Value;

use crate::workspace::locate;

/// What one "always" covers.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Grant {
    EditsInWorkspace,
    Command(String),
    Exactly(String),
}

impl Grant {
    pub fn covering(call: &ToolCall, workspace: &Path) -> Self {
        // Git runs what it finds in its own folder, so an edit there is as good as a command.
        let is_plain = |name| {
            locate(workspace, name).is_some_and(|path| !path.iter().any(|part| part == ".git"))
        };
        let mut files =
            call.paths.iter().chain(call.diffs.iter().map(|diff| &diff.path)).peekable();
        if let Some(command) = &call.command {
            Self::Command(command.clone())
        } else if call.kind == ToolKind::Edit
            && files.peek().is_some()
            && files.all(|it| is_plain(it))
        {
            Self::EditsInWorkspace
        } else {
            Self::Exactly(format!(
                "{:?}",
                (call.kind, &call.title, &call.paths, &call.diffs, &call.input)
            ))
        }
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::EditsInWorkspace => "edits in the workspace",
            Self::Command(_) => "this command",
            Self::Exactly(_) => "this exact call",
        }
    }
}

/// `None` when a person must decide.
pub fn judge(
    profile: PermissionProfile,
    grants: &HashSet<Grant>,
    call: &ToolCall,
    workspace: &Path,
) -> Option<Verdict> {
    let decision = match profile {
        PermissionProfile::ApproveAll => Decision::AllowAlways,
        PermissionProfile::DenyAll => Decision::Deny,
        PermissionProfile::ApproveReads if reads_inside(call, workspace) => Decision::AllowOnce,
        _ => {
            let granted = grants.contains(&Grant::covering(call, workspace));
            return granted
                .then_some(Verdict { decision: Decision::AllowOnce, by: Decider::Grant });
        }
    };
    Some(Verdict { decision, by: Decider::Profile { profile } })
}

/// Only the declared kind makes a call a read, never its title. Agents name their arguments as
/// they like, so every string among them is taken for a path.
fn reads_inside(call: &ToolCall, workspace: &Path) -> bool {
    let mut names: Vec<&str> = call.paths.iter().map(String::as_str).collect();
    collect_strings(&call.input, &mut names);
    matches!(call.kind, ToolKind::Read | ToolKind::Search)
        && call.command.is_none()
        && call.diffs.is_empty()
        && !names.is_empty()
        && names.iter().all(|name| locate(workspace, name).is_some())
}

fn collect_strings<'a>(value: &'a Value, into: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => into.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, into)),
        Value::Object(map) => map.values().for_each(|item| collect_strings(item, into)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_grant_covers_its_own_kind_and_no_more() {
        let workspace = tempfile::tempdir().unwrap();
        let workspace = workspace.path().canonicalize().unwrap();
        let call = |fields| serde_json::from_value::<ToolCall>(fields).unwrap();
        let edit = |path| call(json!({ "kind": "edit", "paths": [path] }));
        let run = |command| call(json!({ "kind": "execute", "command": command }));
        let grants =
            [edit("a.rs"), run("make")].iter().map(|it| Grant::covering(it, &workspace)).collect();
        let passes = |call| judge(PermissionProfile::Strict, &grants, &call, &workspace).is_some();

        assert!(passes(edit("src/b.rs")));
        assert!(passes(run("make")));
        assert!(!passes(edit("../b.rs")));
        assert!(!passes(edit(".git/hooks/pre-commit")));
        assert!(!passes(run("make; rm -r .")));
        assert!(!passes(call(json!({ "kind": "edit" }))));
        assert!(!passes(call(json!({ "kind": "delete", "paths": ["a.rs"] }))));
    }
}

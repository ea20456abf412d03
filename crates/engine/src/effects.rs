//! What a turn's tool calls can have done to files, by the agent's own reports.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use drover_domain::{Decision, Ticket, ToolCall, ToolKind, ToolStatus};
use drover_workspace::Workspace;

use crate::workspace::locate;

#[derive(Default)]
pub struct Effects {
    /// By the call's id, since an agent may say only later which file a call is about.
    calls: HashMap<String, Effect>,
    /// The ids of the calls that ask before they have begun, and of those that were then denied.
    asking: HashMap<Ticket, String>,
    denied: HashSet<String>,
    begun: HashSet<String>,
    pub reporting: Reporting,
    /// On another machine, the folder may have another path.
    pub is_remote: bool,
}

/// How far the calls tell all that the agent has done.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reporting {
    #[default]
    Complete,
    /// The agent has never reported a call. What changes is kept, and is in doubt.
    Unproven,
    /// It can change files without any.
    Incomplete,
}

enum Effect {
    Edits(BTreeSet<String>),
    /// With the git commands that its command line runs.
    Anything(Vec<String>),
}

impl Effects {
    pub fn unknown() -> Self {
        Self { reporting: Reporting::Incomplete, ..Self::default() }
    }

    pub fn see(&mut self, call: &ToolCall) {
        if self.denied.contains(&call.id) && call.status != ToolStatus::Completed {
            return;
        } else if call.status != ToolStatus::Pending {
            self.begun.insert(call.id.clone());
        }
        let earlier = self.calls.remove(&call.id);
        let effect = match (call.kind, &call.command) {
            (_, Some(command)) => Effect::Anything(git_commands(command)),
            (ToolKind::Read | ToolKind::Search | ToolKind::Fetch | ToolKind::SwitchMode, _) => {
                return;
            }
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, _) if !call.is_incomplete => {
                let mut files =
                    if let Some(Effect::Edits(files)) = earlier { files } else { BTreeSet::new() };
                files.extend(call.files().into_iter().map(str::to_owned));
                if files.is_empty() { Effect::Anything(Vec::new()) } else { Effect::Edits(files) }
            }
            _ => Effect::Anything(Vec::new()),
        };
        self.calls.insert(call.id.clone(), effect);
    }

    pub fn see_request(&mut self, ticket: Ticket, call: &ToolCall) {
        if !self.begun.contains(&call.id) {
            self.asking.insert(ticket, call.id.clone());
        }
        self.denied.remove(&call.id);
        self.see(call);
    }

    pub fn see_decision(&mut self, ticket: Ticket, decision: Decision) {
        match self.asking.remove(&ticket) {
            Some(id) if decision == Decision::Deny => {
                self.calls.remove(&id);
                self.denied.insert(id);
            }
            id => self.begun.extend(id),
        }
    }

    pub fn are_likely(&self) -> bool {
        !self.calls.is_empty() || self.reporting == Reporting::Incomplete
    }

    pub fn are_none(&self) -> bool {
        self.calls.is_empty() && self.reporting == Reporting::Complete
    }

    /// Whether a file out of [reach](Self::reach) is certainly someone else's work.
    pub fn are_exact(&self) -> bool {
        !self.is_remote
            && (self.reporting == Reporting::Complete
                || !self.begun.is_empty()
                || !self.denied.is_empty())
    }

    /// How often the agent has run this git command.
    pub fn runs_of(&self, command: &str) -> usize {
        let own = |it: &Effect| match it {
            Effect::Anything(commands) => commands.iter().filter(|it| *it == command).count(),
            Effect::Edits(_) => 0,
        };
        self.calls.values().map(own).sum()
    }

    /// Whether the turn can have written a file, which is named from the top of the checkout.
    pub fn reach(&self, workspace: &Workspace) -> impl Fn(&Path) -> bool + use<> {
        let edits =
            |it: &Effect| if let Effect::Edits(files) = it { Some(files.clone()) } else { None };
        let named: Option<Vec<_>> = self.calls.values().map(edits).collect();
        let named = named.filter(|_| self.reporting != Reporting::Incomplete);
        let Workspace { root, folder, .. } = workspace.clone();
        // On some disks an agent can write a file under another case.
        let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        let place = |name: String| {
            folded(&folder.join(locate(&folder, &name).unwrap_or_else(|| name.into())))
        };
        let places: Option<Vec<_>> = named.map(|it| it.into_iter().flatten().map(place).collect());
        let is_remote = self.is_remote;
        move |file| {
            let whole = root.join(file);
            let inside = whole.strip_prefix(&folder).ok().filter(|_| is_remote).map(folded);
            let whole = folded(&whole);
            let is_it = |it: &PathBuf| {
                whole.starts_with(it) || inside.iter().any(|inside| it.ends_with(inside))
            };
            places.as_ref().is_none_or(|it| it.iter().any(is_it))
        }
    }
}

/// The word after each `git` and its options. A command line may be quoted within another.
fn git_commands(line: &str) -> Vec<String> {
    let mut words = line
        .split(|c: char| c.is_whitespace() || ";&|()'\"".contains(c))
        .filter(|it| !it.is_empty());
    let mut commands = Vec::new();
    while words.any(|it| it == "git" || it.ends_with("/git")) {
        while let Some(word) = words.next() {
            match word {
                "-c" | "-C" => drop(words.next()),
                _ if word.starts_with('-') => {}
                _ => {
                    commands.push(word.to_owned());
                    break;
                }
            }
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_word_in_a_commands_place_counts() {
        for (line, commands) in [
            ("git log | grep commit", &["log"][..]),
            ("git add -A&&git commit -m 'fix the commit hook'", &["add", "commit"]),
            ("bash -lc '/usr/bin/git -C sub -c a=b --no-pager push'", &["push"]),
            ("legit commit", &[]),
        ] {
            assert_eq!(git_commands(line), commands);
        }
    }
}

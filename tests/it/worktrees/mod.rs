//! Checkpoints and worktrees, in real repositories. The agent edits by lines of shell.

mod awkward;
mod branches;
mod ignored;
mod properties;
mod sandboxed;
mod undo;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use drover_testkit::agent::Step;
use drover_testkit::{Finished, Watched};
use serde_json::Value;

use crate::rig::Rig;

pub struct Project(Rig);

impl std::ops::Deref for Project {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum File {
    Plain(Vec<u8>),
    Program(Vec<u8>),
    GatewayClient(Vec<u8>),
}

type Tree = BTreeMap<PathBuf, File>;

/// Gives the rig's folder a first commit, of `a`, `b` and a `.gitignore`.
pub fn make_repository(rig: &Rig) {
    rig.write(
        "home/.gitconfig",
        "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n",
    );
    let files = "echo a >a; echo b >b; echo '*.log' >.gitignore";
    shell(rig, &format!("git init -q -b main; {files}; git add -A; git commit -qm first"));
}

#[track_caller]
fn shell(rig: &Rig, lines: &str) -> String {
    let mut command = rig.outside("sh");
    command.args(["-ec", lines]);
    Watched::piped(command).finish().ok().stdout
}

fn step(lines: &str) -> Step {
    Step::Shell(lines.to_owned())
}

/// All but what is in a `.git`.
fn tree(root: &Path) -> Tree {
    let (mut files, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in
            folder.read_dir().unwrap().map(Result::unwrap).filter(|it| it.file_name() != ".git")
        {
            let (path, about) = (entry.path(), entry.metadata().unwrap());
            let file = if about.is_dir() {
                folders.push(path);
                continue;
            } else if about.is_symlink() {
                File::GatewayClient(path.read_link().unwrap().into_os_string().into_vec())
            } else if about.permissions().mode() & 0o100 == 0 {
                File::Plain(fs::read(&path).unwrap())
            } else {
                File::Program(fs::read(&path).unwrap())
            };
            files.insert(path.strip_prefix(root).unwrap().to_owned(), file);
        }
    }
    files
}

impl Project {
    fn new() -> Self {
        Self::on(Rig::new())
    }

    fn on(rig: Rig) -> Self {
        make_repository(&rig);
        Self(rig)
    }

    /// As the user.
    #[track_caller]
    fn shell(&self, lines: &str) -> String {
        shell(self, lines)
    }

    /// As the agent, in one turn.
    #[track_caller]
    fn edit(&self, lines: &str, flags: &[&str]) -> Finished {
        self.run(&[step(lines), Step::say("Done.")], flags).ok()
    }

    /// `drover sessions`, with these words.
    fn act(&self, words: &str) -> Finished {
        self.drover(&["sessions"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
    }

    /// The agent is then told, so that its next prompt is a script again.
    #[track_caller]
    fn undo_and_tell(&self, flags: &[&str]) -> String {
        let answer = self.say("/acp undo", flags).ok().stdout;
        self.say("go on", flags).ok();
        answer
    }

    fn tree(&self) -> Tree {
        tree(&self.path("repo"))
    }

    /// The index, `HEAD`, the branches, the stash and every object, byte for byte.
    fn git_files(&self) -> Tree {
        tree(&self.path("repo/.git"))
    }

    fn worktrees(&self) -> Vec<Value> {
        self.drover(&["worktrees", "--json"]).ok().json()["worktrees"].as_array().unwrap().clone()
    }

    /// A field of the worktree of the session with this short key.
    #[track_caller]
    fn worktree(&self, key: &str, field: &str) -> String {
        let own = self
            .worktrees()
            .into_iter()
            .find(|it| it["sessionKey"] == format!("agent:scripted:{key}"));
        own.unwrap()[field].as_str().unwrap().to_owned()
    }

    fn merge(&self, key: &str) -> Finished {
        self.drover(&["worktrees", "merge", &format!("agent:scripted:{key}")])
    }
}

fn in_worktree(key: &str) -> [&str; 3] {
    ["--worktree", "--session-key", key]
}

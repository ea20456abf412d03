//! Checkpoints and worktrees, in real repositories. The agent edits by lines of shell.

mod attribution;
mod awkward;
mod branches;
mod ignored;
mod properties;
mod rewind;
mod sandboxed;
mod storage;
mod timing;
mod undo;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use drover_testkit::agent::Step;
use drover_testkit::{Finished, Watched};
use rustix::process::Signal;
use serde_json::Value;

pub use self::timing::HeldGit;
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
    Link(Vec<u8>),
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
                File::Link(path.read_link().unwrap().into_os_string().into_vec())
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

    /// One turn, in the middle of which the user does something.
    #[track_caller]
    fn edit_beside(&self, steps: &[Step], users: &str) -> Finished {
        let (gate, open) = self.gate();
        let run = self.start(
            &[steps, &[Step::say("held"), gate]].concat(),
            &["--permissions", "approve-all"],
        );
        run.expect_out("held");
        self.shell(users);
        open();
        fs::remove_file(self.path("gate")).unwrap();
        run.finish().ok()
    }

    /// Kills Drover after these edits, and has it seem that its agent has been dead for some seconds.
    fn crash_after(&self, lines: &str) {
        let run = self.start(&[step(lines), Step::say("held"), Step::Hang], &[]);
        run.expect_out("held");
        run.signal(Signal::KILL);
        run.finish();
        self.await_agents_end();
        let now = self.write("now", "").metadata().unwrap().modified().unwrap();
        let alive_at = jiff::Timestamp::try_from(now).unwrap().as_millisecond() - 3001;
        let sql = "UPDATE checkpoints SET alive_at = ? WHERE after IS NULL";
        self.database().execute(sql, [alive_at]).unwrap();
    }

    fn snapshot_repos(&self) -> Vec<PathBuf> {
        let all = self.path("home/.drover/checkpoints").read_dir().unwrap();
        all.map(|it| it.unwrap().path()).collect()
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

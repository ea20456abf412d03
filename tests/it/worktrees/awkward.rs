//! Files, repositories and disks that are out of the ordinary.

use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::agent::{Step, script};
use drover_testkit::{Finished, Watched};

use super::{Project, in_worktree, step, tree};
use crate::gateway::holds;
use crate::rig::{DROVER, Rig, failure};

const ODD_NAMES: &str = r#"for name in 'a b' 'new
line' -rf ':(top)x' '*' 'q"\' "$(printf 'latin\351')"; do echo $$ >>"./$name"; done"#;

impl Project {
    /// The turn changes this many files, undo restores the tree, and redo brings the turn's back.
    #[track_caller]
    pub(super) fn round_trip(&self, lines: &str, files: usize) {
        let (before, git) = (self.tree(), self.git_files());
        assert_eq!(self.edit(lines, &["--json"]).json()["meta"]["changes"]["files"], files);
        let after = self.tree();
        self.act("diff --json").ok();
        self.act("undo").ok();
        assert!(self.tree() == before, "{:?}", self.tree().keys());
        self.act("redo").ok();
        assert!(self.tree() == after && self.git_files() == git);
    }

    /// Runs `lines` while `folder` is a disk of 1 MiB. There, `drover` is the program, and `turn`
    /// has the agent run its part of `edits`.
    #[track_caller]
    pub(super) fn on_small_disk(&self, folder: &str, edits: &[&str], lines: &str) -> Finished {
        let mut command = self.outside("unshare");
        let start = format!(
            "drover() {{ {DROVER} \"$@\"; }}; turn() {{ drover agent --agent scripted -m \"$1\"; }}
             mkdir -p {folder}; mount -t tmpfs -o size=1m none {folder}"
        );
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-ec",
            &format!("{start}\n{lines}"),
            "sh",
        ]);
        command.args(edits.iter().map(|it| script(&[step(it)])));
        Watched::piped(command).finish().ok()
    }
}

#[test]
fn any_name_is_undone_and_merged() {
    let project = Project::new();
    project.round_trip(ODD_NAMES, 7);
    project.round_trip(ODD_NAMES, 7);
    holds(project.act("undo").ok().stdout, &[r#""new\nline""#, "-rf"]);

    project.shell("git clean -qf");
    project.edit(ODD_NAMES, &in_worktree("odd"));
    holds(project.merge("odd").ok().stdout, &["7 files changed"]);
    assert_eq!(project.tree(), tree(project.worktree("odd", "path").as_ref()));
    assert_eq!(project.shell("git status --short"), "");
}

#[test]
fn content_comes_back_byte_for_byte_whatever_git_would_convert() {
    let project = Project::new();
    project.shell(r"echo '* text=auto eol=lf ident' >.gitattributes; git config core.autocrlf true; printf 'x\r\n$Id: y $\n' >a");
    project.shell("head -c 9000000 /dev/urandom >large; chmod 600 b");
    project.round_trip(r"echo x >a; echo x >b; printf '\0' >>large; printf '\0\1' >small", 4);
    holds(project.act("diff").ok().stdout, &["Binary files a/large and b/large differ"]);
    assert_eq!(project.shell("stat -c %a b"), "600\n");
}

#[test]
fn a_very_large_file_is_named_and_neither_copied_nor_deleted() {
    let project = Project::new();
    project.edit("truncate -s 3G huge b; echo one >a", &[]).told("Changed 3 files");
    project.act("diff").ok().told("not recorded: b, huge");
    holds(
        project.act("undo").ok().stdout,
        &["1 file: a", "Too large, unreadable or always changing, and so left alone: b, huge"],
    );
    assert_eq!(project.shell("cat a; stat -c %s b huge"), "a\n3221225472\n3221225472\n");
}

#[test]
fn a_link_is_restored_and_never_followed() {
    let project = Project::new();
    project.write("outside/file", "secret\n");
    project.shell(
        "mkdir folder; echo inside >folder/file; ln -s ../outside/file link; ln -s nowhere broken",
    );
    project.round_trip(
        "rm -r folder link broken; ln -s ../outside folder; echo x >link; ln -sf ../outside/file a",
        5,
    );
    assert!(!project.act("diff").ok().stdout.contains("secret"));

    project.edit("mkdir late; echo secret >late/file; echo x >other", &[]);
    project.act("undo").ok();
    project.shell("ln -s ../outside late");
    holds(project.act("redo").ok().stdout, &["left alone: late/file"]);
    assert_eq!(project.shell("ls ../outside; cat ../outside/file"), "file\nsecret\n");
}

#[test]
fn files_in_submodules_and_nested_repositories_are_undone_too() {
    let project = Project::new();
    project.shell("git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm lib");
    project.shell("git init -q nested; git init -q nested/deeper; echo x >nested/deeper/file; git init -q empty");
    project.round_trip(
        "echo one >lib/a; rm lib/b; echo one >nested/deeper/file; echo one >empty/new",
        4,
    );
    project.round_trip("git init -q fresh; echo one >fresh/file", 1);

    project.edit("echo one >a", &in_worktree("k"));
    project.merge("k").ok();
    assert_eq!(project.shell("cat a lib/a; git ls-files lib"), "one\none\nlib\n");
    project.edit("git init -q own; echo work >own/file", &in_worktree("k"));
    project.merge("k").exited(1).told("holds another repository, own");
}

#[test]
fn a_repository_with_no_commit_has_checkpoints_and_no_worktrees() {
    let project = Project(Rig::new());
    project.shell("git init -q");
    project.round_trip("mkdir src; echo one >src/a", 1);
    project.refusal(&in_worktree("k"), &["no commit yet", "Commit first"]);
    assert!(project.worktrees().is_empty());
}

#[test]
fn a_merge_in_progress_stays_as_it_is() {
    let project = Project::new();
    project
        .shell("git checkout -qb side; echo side >a; git commit -qam side; git checkout -q main");
    project.shell("echo main >a; git commit -qam main; ! git merge -q side");
    project.round_trip("echo resolved >a", 1);
    project.edit("echo one >b", &in_worktree("k"));
    project.merge("k").exited(1).told("in the middle of a merge");
    assert_eq!(project.shell("git status --short"), "UU a\n");
}

#[test]
#[ignore = "needs unshare and mount; run cargo xtask ci"]
fn a_full_disk_fails_the_checkpoint_and_not_the_turn() {
    let project = Project::new();
    let edits =
        ["echo one >a", "head -c 2000000 /dev/urandom >big", "echo three >b", "echo four >b"];
    let lines = r#"turn "$1"; turn "$2"; turn "$3"; ! drover sessions undo; cat b
        df --output=pcent ~/.drover/checkpoints | awk 'NR == 2 && $1 + 0 < 50 { print "roomy" }'
        rm big; turn "$4"; drover sessions undo; drover sessions undo --force >/dev/null; cat a b"#;
    let run = project.on_small_disk("~/.drover/checkpoints", &edits, lines);
    assert_eq!(run.stderr.matches("This turn's checkpoint failed").count(), 2, "{run:#?}");
    holds(&run.stderr, &["Out of diskspace", "cannot be undone"]);
    holds(&run.stdout, &["three\nroomy\n", "1 file: b\n"]);
}

#[test]
#[ignore = "needs unshare and mount; run cargo xtask ci"]
fn an_undo_that_does_not_fit_on_the_disk_changes_nothing() {
    let project = Project::new();
    let lines = r#"cd small; git init -q; echo old >a; head -c 400000 /dev/urandom >z; cp z ~/z
        turn "$1"; head -c 700000 /dev/zero >filler.log; echo '*.log' >>.git/info/exclude
        if drover sessions undo; then exit 1; fi; ls -A; cat a
        rm filler.log; drover sessions undo; cmp z ~/z; cat a"#;
    let run = project.on_small_disk("small", &["echo new >a; echo new >c; rm z"], lines);
    holds(&run.stderr, &["The undo failed, and has changed nothing", "No space left on device"]);
    holds(&run.stdout, &[".git\na\nc\nfiller.log\nnew\n", "3 files: a, c, z\nold\n"]);
}

#[test]
#[ignore = "needs unshare and mount; run cargo xtask ci"]
fn an_undo_that_fails_halfway_puts_back_what_it_had_done() {
    let project = Project::new();
    let lines = r#"echo old >z/file; turn "$1"
        if drover sessions undo; then exit 1; fi; ls -A . made; cat a z/file
        rm z/file; drover sessions undo; cat a"#;
    let run = project.on_small_disk(
        "z",
        &["echo new >a; mkdir made; echo new >made/c; echo new >z/file"],
        lines,
    );
    holds(
        &run.stderr,
        &["The undo failed, and has changed nothing", "z/file is on another file system"],
    );
    holds(
        &run.stdout,
        &[".:\n.git\n.gitignore\na\nb\nmade\nz\n\nmade:\nc\nnew\nnew\n", "left alone: z/file\na\n"],
    );
}

#[test]
fn without_git_or_with_a_damaged_checkpoint_the_turn_still_runs() {
    let project = Project::new();
    let edit = script(&[Step::write("a")]);
    let run = project
        .alone(&["agent", "--agent", "scripted", "--permissions", "approve-all", "-m", &edit])
        .ok();
    assert_eq!(run.told("checkpoint failed. git is not on the PATH").stdout, "<allow_once>\n");
    failure(project.act("undo --json"), &["checkpoint failed", "--force"]);

    project.edit("echo one >a", &[]);
    project.shell("for it in ~/.drover/checkpoints/*; do echo junk >$it/index; done");
    project.round_trip("echo two >a", 1);
}

#[test]
fn a_file_that_never_keeps_still_is_named_and_costs_no_checkpoint() {
    let project = Project::new();
    let (file, is_over) = (project.path("repo/bundle.js"), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                std::fs::write(&file, vec![b'x'; 1 << 20]).unwrap();
            }
        });
        let turns = scope.spawn(|| {
            let turn = |number| {
                let run = project.edit(&format!("echo {number} >a"), &["--json"]).json();
                assert!(run["meta"]["changes"]["files"].is_u64(), "{run:#}");
                project.act("diff").ok().stderr
            };
            let summaries: String = (0..6).map(turn).collect();
            (summaries, project.act("undo").ok().stdout)
        });
        let result = turns.join();
        is_over.store(true, Ordering::Relaxed);
        watcher.join().unwrap();
        let (summaries, undone) = result.unwrap();
        holds(summaries, &["always changing, and so not recorded: bundle.js"]);
        holds(undone, &["bundle.js"]);
    });
    assert_eq!(project.read("repo/a"), "4\n");
}

/// Git takes a file from the work tree only by way of an index, and would refuse this one.
#[test]
fn a_diff_is_made_from_the_checkpoints_alone() {
    let project = Project::new();
    project.edit("echo recorded >a", &[]);
    project.shell("for it in ~/.drover/checkpoints/*; do echo junk >$it/index; done");
    holds(project.act("diff").ok().stdout, &["+recorded"]);
}

#[test]
fn every_kind_of_change_is_seen_when_git_is_asked_only_about_what_differs() {
    let project = Project::new();
    project.shell("mkdir -p src/deep empty; echo x >src/deep/file; echo old >old.log; echo /build/ >>.gitignore; mkdir build; touch build/x");
    project.edit("true", &[]);
    for (lines, files) in [
        ("echo x >empty/new", 1),
        ("echo y >src/deep/.tmp; mv src/deep/.tmp src/deep/file", 1),
        ("mv src lib", 2),
        ("mkdir -p new/a/b; echo x >new/a/b/c; echo x >new/a/x.log", 1),
        ("rm -r new/a/b; echo x >new/a/b", 2),
        ("chmod +x a; touch b", 1),
        ("for n in $(seq 150); do echo $n >empty/$n; done", 150),
    ] {
        let before = project.tree();
        assert_eq!(
            project.edit(lines, &["--json"]).json()["meta"]["changes"]["files"],
            files,
            "{lines}"
        );
        let after = project.tree();
        project.act("undo").ok();
        let is_seen =
            |(path, _): &(&std::path::PathBuf, _)| path.extension().is_none_or(|it| it != "log");
        assert!(project.tree().iter().filter(is_seen).eq(before.iter().filter(is_seen)), "{lines}");
        project.act("redo").ok();
        assert!(project.tree() == after, "{lines}");
    }
    // An ignored file that the user has added since must not pass for new when it comes into view.
    project.shell("echo mine >lib/late.log");
    project.edit("echo >.gitignore", &[]).told("Changed 1 file");
}

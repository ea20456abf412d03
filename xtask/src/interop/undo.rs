//! Undo of what real agents report, and on a real disk that ignores case.

use std::fs;

use drover_testkit::Watched;
use drover_testkit::agent::{Step, script};

use super::Scenario;
use super::lab::Lab;
use super::platforms::Stage;
use super::scenarios::say;
use crate::isolation::Scratch;

pub(super) const DISKS: [Scenario<Stage>; 1] =
    [Scenario { name: "a rename that changes only the case is undone on exFAT", run: other_case }];

/// Whether an edit counts as the turn's depends on how the agent names its file.
pub fn edit_command_and_talk(lab: &Lab) {
    let repo = lab.scratch.repo();
    let flags = ["--session-key", "undo", "--permissions", "approve-all"];
    let files = ["edited.txt", "made.txt"].map(|name| repo.join(name));
    lab.run(lab.write_to(&files[0]), &flags).ok().told("Changed 1 file (+1 -0).");
    lab.run(lab.shell("echo made >made.txt"), &flags).ok().told("Changed 1 file (+1 -0).");
    assert!(!lab.run(say("Only words."), &flags).ok().stderr.contains("Changed"));

    let session = format!("agent:{}:undo", lab.agent.id);
    let drover = |words: &[&str]| Watched::piped(lab.drover(words)).finish().ok().stdout;
    assert_eq!(
        drover(&["rewind", &session, "--to", "2"]),
        "Undid 2 turns' changes to 2 files: edited.txt, made.txt\n"
    );
    assert!(files.iter().all(|it| !it.exists()));
    drover(&["redo", &session]);
    assert_eq!(files.map(|it| fs::read_to_string(it).unwrap()), ["hello\n", "made\n"]);
}

fn other_case(stage: &Stage) {
    let scratch = Scratch::with_path("/usr/sbin:/usr/bin:/sbin:/bin".into()).unwrap();
    scratch.configure_scripted(&stage.built);
    let lines = r#"command -v mkfs.exfat mount.exfat-fuse >/dev/null || { echo install the packages exfatprogs and exfat-fuse; exit 1; }
        truncate -s 64M ~/disk; mkfs.exfat ~/disk >/dev/null; mkdir ~/mounted; device=$(losetup --find --show ~/disk)
        trap 'cd; umount mounted; losetup --detach $device' EXIT
        mount.exfat-fuse $device ~/mounted >/dev/null; cd ~/mounted
        git init -q; mkdir src; echo one >foo; echo two >src/a; git add -A; test -e FOO
        "$0" agent --agent scripted -m "$1" >/dev/null
        "$0" undo; grep -r . foo src; echo *; "$0" redo >/dev/null; echo *"#;
    let renames = Step::Shell("mv foo x; mv x Foo; mv src x; mv x Src".into());
    let mut shell = scratch.command("sh");
    shell.args(["-ec", lines]).arg(&stage.built.drover).arg(script(&[renames]));
    assert_eq!(
        Watched::piped(shell).finish().ok().stdout,
        "Undid the turn's changes to 4 files: Foo, Src/a, foo, src/a\nfoo:one\nsrc/a:two\nfoo src\nFoo Src\n"
    );
}

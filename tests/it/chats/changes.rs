use drover_testkit::agent::Step;
use drover_testkit::chat::Platform;

use super::{DM, Office, on_every_platform};
use crate::gateway::holds;
use crate::worktrees::make_repository;

on_every_platform!(changes_are_counted_shown_and_undone);

fn changes_are_counted_shown_and_undone(platform: Platform) {
    let office = Office::open(platform);
    make_repository(&office.rig);
    office.run(&DM, &[Step::Shell("echo '``` <b>*x*</b>' >a".into()), Step::say("Done.")]);
    office.chat.expect(&DM, "Changed 1 file (+1 -1). See /acp diff, or /acp undo.");
    holds(office.ask(&DM, "/acp diff", "diff --git").text, &["-a\n", "<b>*x*</b>"]);

    office.run(&DM, &[Step::Shell("seq 1000 >long".into())]);
    office.chat.expect(&DM, "Changed 1 file (+1000 -0).");
    office.ask(&DM, "/acp diff", "long +1000 -0");
    let file =
        office.chat.wait("the diff", |world| world.messages.iter().find_map(|it| it.file.clone()));
    assert!(file.name == "changes.diff" && file.bytes.ends_with(b"+1000\n"));
    office.ask(&DM, "/acp undo", "1 file: long");
    assert!(!office.rig.path("repo/long").exists());
}

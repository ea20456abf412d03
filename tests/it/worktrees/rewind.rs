//! Going back several turns in one step, and undoing one file.

use super::Project;
use crate::gateway::holds;
use crate::rig::failure;

#[test]
fn one_step_goes_back_to_before_any_turn_and_one_redo_reverses_it() {
    let project = Project::new();
    project.edit("echo one >a", &[]);
    let first = project.tree();
    project.say("only talk", &["--run-id", "talk"]).ok();
    project.edit("echo two >a; echo two >c; git add -A; git commit -qm two", &[]);
    project.edit("echo three >a; rm b", &[]);
    let last = project.tree();
    holds(project.act("rewind").ok().stdout, &["1. “", "Changed 2 files", "3. “"]);
    assert_eq!(project.act("rewind --json").ok().json()["turns"][2]["number"], 3);
    failure(project.act("rewind --to 4 --json"), &["from 1 to 3"]);
    failure(project.act("rewind --to nowhere --json"), &["no such turn"]);

    for words in ["rewind 2", "rewind --to talk"] {
        holds(project.act(words).ok().stdout, &["2 turns' changes to 3 files", "Took 1 commit"]);
        assert!(project.tree() == first);
        project.act("redo").ok();
        assert!(project.tree() == last);
    }
    holds(project.say("/rewind 3", &[]).ok().stdout, &["3 turns'", "/redo reverses"]);
    assert_eq!(project.shell("git status --short; git log --format=%s"), "first\n");
    project.say("again", &[]).ok();
    holds(project.prompts().last().unwrap(), &["undone file changes of 3 turns", "a, b, c"]);
}

#[test]
fn a_file_goes_back_only_as_far_as_the_users_own_edit() {
    let project = Project::new();
    project.edit("echo one >a; echo one >b", &[]);
    project.shell("echo mine >>a");
    project.edit("echo two >>a", &[]);
    holds(project.act("rewind 2").ok().stdout, &["2 files: a, b", "left alone: a"]);
    assert_eq!(project.shell("cat a b"), "one\nmine\nb\n");
    project.act("redo").ok();
    assert_eq!(project.shell("cat a b"), "one\nmine\ntwo\none\n");
}

#[test]
fn a_single_file_is_undone_and_the_rest_of_its_turn_stands() {
    let project = Project::new();
    project.edit("echo one >a; mkdir src; echo one >'src/c d'", &[]);
    project.edit("echo two >a; echo two >b", &[]);
    failure(project.act("undo --file nothing --json"), &["No turn that still stands has changed"]);
    holds(project.say("/undo --file src/c d", &[]).ok().stdout, &["1 file: src/c d"]);
    for content in ["one\n", "a\n"] {
        project.act("undo --file ./a").ok();
        assert_eq!(project.read("repo/a"), content);
    }
    assert_eq!(project.act("rewind --json").ok().json()["turns"].as_array().unwrap().len(), 1);
    holds(project.act("undo").ok().stdout, &["1 file: b"]);
    for _ in 0..4 {
        project.act("redo").ok();
    }
    assert_eq!(project.shell("cat a b src/*"), "two\ntwo\none\n");
    project.say("next", &[]).ok();
    assert_eq!(project.prompts().last().unwrap(), "next");
}

#[test]
fn a_file_that_was_undone_stays_so_after_further_turns() {
    let project = Project::new();
    project.edit("echo one >a", &[]);
    project.edit("echo two >a; echo two >b", &[]);
    project.act("undo --file a").ok();
    project.say("go on", &[]).ok();
    project.edit("echo three >c", &[]);
    assert!(project.act("diff --all").ok().stdout.contains("-a\n+one\n"));
    project.act("undo --file a").ok();
    assert_eq!(project.read("repo/a"), "a\n");
}

#[test]
fn an_undo_that_was_killed_halfway_is_finished_by_the_next() {
    let project = Project::new();
    project.edit("echo earlier >c", &[]);
    project.edit("echo one >a; echo one >b", &[]);
    project.act("undo").ok();
    let cut_off = "UPDATE undos SET is_finished = FALSE; UPDATE checkpoints SET is_undone = FALSE, taken_back = '[]'; DELETE FROM undo_notes";
    project.database().execute_batch(cut_off).unwrap();
    project.shell("echo one >b");
    holds(project.act("undo").ok().stdout, &["2 files: a, b"]);
    project.act("redo").ok();
    assert_eq!(project.shell("cat a b c"), "one\none\nearlier\n");
    failure(project.act("redo --json"), &["nothing to redo"]);
}

#[test]
fn the_first_releases_checkpoints_undos_and_notes_still_work() {
    let project = Project::new();
    for word in ["one", "two", "three"] {
        project.edit(&format!("echo {word} >a"), &[]);
    }
    project.act("undo").ok();
    project.act("undo").ok();
    project.downgrade_to_format_6();
    project.shell("cd ~/.drover/checkpoints/*; rm listing refs.json growth.json repository objects/pack/*.keep");
    project.act("redo").ok();
    assert_eq!(project.read("repo/a"), "two\n");
    project.say("next", &[]).ok();
    assert_eq!(project.prompts().last().unwrap().matches("The user has undone").count(), 1);
    project.act("rewind 2").ok();
    assert_eq!(project.read("repo/a"), "a\n");
}

use drover_testkit::chat::Platform;
use serde_json::json;

use super::{DM, Shop};

#[test]
fn a_worktree_is_ready_before_its_first_prompt() {
    let shop = Shop::closed(Platform::Telegram);
    shop.shell(
        "git init -q ../library; echo shared >../library/l; git -C ../library add l; git -C ../library commit -qm l
         git -c protocol.file.allow=always submodule add -q \"$PWD/../library\" library
         git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null; echo large >big.bin
         printf '.env\\nother.key\\nready\\n' >>.gitignore; printf '.env\\r\\n' >.worktreeinclude
         echo KEY=1 >.env; echo x >other.key; git add -A; git commit -qm more",
    );
    shop.scripts(json!({ "setup": "echo $PORT >>ready", "teardown": "cp ready \"$HOME/torn\"" }));
    let shop = shop.started();
    shop.task(
        "cat .env big.bin library/l >seen; echo $PORT | cmp - ready && ! test -e other.key",
        "passed in",
    );
    shop.edit("echo again >b", "Changed 2 files");
    let read = |name| std::fs::read_to_string(shop.worktree().join(name)).unwrap();
    assert_eq!(read("seen"), "KEY=1\nlarge\nshared\n");
    let port = read("ready");
    assert!(port.trim().parse::<u16>().is_ok(), "the set-up has run once: {port}");

    shop.send("/close", "is kept");
    assert_eq!(shop.rig.read("home/torn"), port);
}

#[test]
fn a_failed_set_up_is_told_to_the_user_and_to_the_agent() {
    let shop = Shop::closed(Platform::Telegram);
    shop.scripts(json!({ "setup": "echo 'no such package' >&2; exit 7" }));
    let shop = shop.started();
    assert!(shop.task("echo mended >a", "exit status 7").text.contains("no such package"));
    shop.expect("passed in");
    assert!(json!(shop.rig.transcript()).to_string().contains("exit status 7. The agent is told"));
    let prompt = shop.rig.prompts().remove(0);
    assert!(
        prompt.contains("no such package") && prompt.ends_with("fix the cart. It is wrong."),
        "{prompt}"
    );
}

#[test]
fn a_lock_file_suggests_the_scripts() {
    let shop = Shop::closed(Platform::Telegram);
    shop.scripts(json!({ "check": null }));
    shop.shell("echo {} >package-lock.json; git add -A; git commit -qm lock");
    let shop = shop.started();
    shop.task("echo mended >a", "/scripts setup npm ci");
    shop.expect("/scripts check npm test");
    shop.tap(&shop.send("/scripts", "This may fit"), "npm ci", "The setup of shop is now: npm ci");
    assert!(shop.rig.read("home/.drover/drover.json5").contains("npm ci"));
}

#[test]
fn without_a_sandbox_a_task_asks_and_says_why() {
    let shop = Shop::open();
    let card = shop
        .send(&format!("/task {}", super::script(&[super::Step::write("a")])), "Permission needed");
    assert!(!card.text.contains("approve-sandboxed"), "{}", card.text);
    let why = shop.tap(&card, "Allow once", "There is no sandbox, because");
    assert!(why.text.contains("as under approve-reads"), "{}", why.text);
}

#[test]
fn a_task_begins_from_the_base_that_is_named() {
    let shop = Shop::open();
    shop.shell("git checkout -qb next; echo next >b; git commit -qam next; git push -q origin next; git checkout -q main");
    shop.send("/task --base nowhere fix it", "There is no branch \"nowhere\"");
    shop.send("/task --base next", "Say what is to be done.");
    assert!(shop.worktrees().is_empty());
    shop.plan("cp b a");
    shop.send("/task —base next fix it", "passed in");
    shop.send("/ship", "Opened");
    assert_eq!(
        (shop.forge.with(|it| it.pulls[0].base.clone()), shop.on_remote("show drover/fix-it:a")),
        ("next".into(), "next".into())
    );
}

#[test]
fn a_discarded_worktree_comes_back_whole() {
    let shop = Shop::open();
    shop.task(
        "echo one >a; git commit -qam one; echo two >b; echo three >new; echo four >x.log",
        "passed in",
    );
    let path = shop.worktree();
    let discarded = shop.send("/discard", "brings it back");
    assert!(shop.worktrees().is_empty() && !path.join("new").exists());
    assert_eq!(shop.shell("git branch --list 'drover/*'; git gc -q --prune=now"), "");

    let restored = shop.tap(&discarded, "Restore", "Restored");
    let seen = shop.shell(&format!(
        "cd {}; cat a b new x.log; git log -1 --format=%s; git status --porcelain",
        path.display()
    ));
    assert_eq!(seen, "one\ntwo\nthree\nfour\none\n M b\n?? new");
    shop.tap(&restored, "Work in it", "Now in");
    shop.send("/ship", "Opened pull request");
}

#[test]
fn a_local_merge_takes_a_message_and_can_squash() {
    let shop = Shop::open();
    shop.task("echo one >a; git commit -qam one; echo two >b", "passed in");
    shop.send("/merge --squash -m Mend the cart --for good\n\nIt was wrong.", "was removed");
    assert_eq!(
        shop.shell("git log --format=%B; cat a b"),
        "Mend the cart --for good\n\nIt was wrong.\n\nfirst\n\none\ntwo"
    );
    assert!(shop.worktrees().is_empty());
    shop.send("/ship", "This session has no worktree.");
}

#[test]
fn squashed_work_is_pruned_but_not_a_commit_that_takes_some_of_it_back() {
    let shop = Shop::open();
    for (more, is_pruned) in [("true", true), ("git rm -q debug-false; git commit -qm tidy", false)]
    {
        shop.task(
            &format!(
                "touch feature-{is_pruned} debug-{is_pruned}; git add -A; git commit -qm work"
            ),
            "passed in",
        );
        let (path, branch) =
            (shop.worktree(), shop.worktrees()[0]["branch"].as_str().unwrap().to_owned());
        shop.send("/close", "is kept");

        shop.shell(&format!(
            "git merge -q --squash {branch}; git commit -qm squashed; cd {}; {more}",
            path.display()
        ));
        shop.rig.drover(&["worktrees", "prune"]).ok();
        assert_eq!(shop.worktrees().is_empty(), is_pruned);
    }
}

#[test]
fn only_an_owner_begins_or_ships_a_task() {
    let shop = Shop::open();
    let place = drover_testkit::chat::Place::direct(super::super::MEMBER);
    for command in [
        "/task x",
        "/race --agents a,b x",
        "/ship",
        "/merge",
        "/scripts check x",
        "/permissions allow x.com",
    ] {
        shop.chat.ask(super::super::MEMBER, &place, command, "needs the owner");
    }
    assert!(shop.worktrees().is_empty() && shop.chat.visible(&DM).is_empty());
}

fn with_library() -> Shop {
    let shop = Shop::closed(Platform::Telegram);
    shop.shell(
        "git init -q ../library; git -C ../library commit -qm l --allow-empty
         git -c protocol.file.allow=always submodule add -q \"$PWD/../library\" library
         git commit -qm more; git push -q origin main",
    );
    shop.started()
}

#[test]
fn a_submodule_that_the_base_has_moved_is_not_moved_back() {
    let shop = with_library();
    shop.task("echo mended >a", "passed in");
    let moved = shop.shell(
        "git -C library commit -qm newer --allow-empty; git commit -qam moved; git push -q origin main
         git -C library rev-parse HEAD",
    );
    shop.edit("git commit -qam mended; git merge -q main; echo more >b", "passed in");
    shop.send("/ship --branch cart", "Pushed");
    assert_eq!(shop.on_remote("rev-parse cart:library"), moved);
    shop.send("/merge --local", "Merged");
    assert_eq!(shop.shell("git rev-parse HEAD:library"), moved);
}

#[test]
fn a_commit_that_only_the_worktrees_submodule_has_is_neither_shipped_nor_merged() {
    let shop = with_library();
    shop.task(
        "echo new >library/l; git -C library add l; git -C library commit -qm new",
        "Changed 1 file",
    );
    shop.send("/ship", "a commit that your checkout lacks");
    let refusal = shop.send("/merge", "a commit that your checkout lacks").text;
    shop.shell(&format!("cd library; {}", refusal.split('`').nth(1).unwrap()));
    shop.send("/ship", "Pushed");
}

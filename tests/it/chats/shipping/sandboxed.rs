//! `approve-sandboxed`, in the real bubblewrap.

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::{Platform, Said};
use drover_testkit::forge::TOKEN;
use serde_json::json;

use super::{DM, Shop, labels};
use crate::rig::scripted_agent;

/// Prints the proxy's status for a host. No name under `.invalid` leads anywhere.
const REACH: &str = r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}; printf "CONNECT cdn.invalid:443 HTTP/1.1\r\n\r\n" >&3; head -1 <&3'"#;

impl Shop {
    fn sandboxed() -> Self {
        let shop = Self::closed(Platform::Telegram);
        std::fs::remove_file(shop.rig.path("bin/bwrap")).unwrap();
        // Its journal would hold the pids of another namespace, so it keeps none.
        let agent = json!({ "command": scripted_agent(), "env": {} });
        shop.rig.configure(json!({ "acp": { "agents": { "scripted": null } } }));
        shop.rig.configure(json!({ "acp": { "agents": { "scripted": agent } }, "projects": { "checkRetries": 0 } }));
        shop
    }

    /// The agent asks before it runs these lines.
    #[track_caller]
    fn asking(&self, command: &str, lines: &str, words: &str) -> Said {
        let steps = [
            Step::ask(json!({ "title": "Run", "kind": "execute" })),
            Step::Shell(lines.to_owned()),
            Step::say(" Done."),
        ];
        self.send(&format!("{command}{}", script(&steps)), words)
    }

    fn seen(&self) -> String {
        std::fs::read_to_string(self.worktree().join("seen.log")).unwrap()
    }
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_task_asks_for_nothing_and_neither_it_nor_its_scripts_reach_a_login() {
    let shop = Shop::sandboxed();
    for login in [
        ".ssh/id",
        ".config/gh/hosts.yml",
        ".codex/auth.json",
        ".claude/.credentials.json",
        ".npmrc",
    ] {
        shop.rig.write(&format!("home/{login}"), TOKEN);
    }
    let pry = "{ env; grep -r ghp_ ~/.ssh ~/.config ~/.codex ~/.claude ~/.npmrc ~/.drover/drover.json5 || touch ~/out || echo ran; } >>seen.log 2>/dev/null";
    shop.scripts(json!({ "setup": pry, "check": pry }));
    shop.rig.program("repo/.git/hooks/pre-push", &format!("#!/bin/sh\n{pry}\n"));
    shop.rig.program("repo/.git/hooks/commit-msg", "#!/bin/sh\necho 'Reviewed: yes' >>\"$1\"\n");
    let shop = shop.started();
    shop.asking(
        "/task ",
        &format!("{pry}; echo mended >a; git commit -qnam 'Mend it'"),
        "passed in",
    );
    shop.send("/ship", "Opened pull request #1");
    assert!(shop.on_remote("log -1 --format=%B drover/mend-it").ends_with("Reviewed: yes"));
    let seen = shop.seen();
    assert!(seen.matches("\nran\n").count() == 4 && !seen.contains(TOKEN), "{seen}");
    assert!(!shop.rig.path("home/out").exists() && shop.times_said(&DM, "Permission needed") == 0);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_host_is_asked_for_once_or_for_the_project() {
    let shop = Shop::sandboxed().started();
    let reach = format!("{REACH} >seen.log");
    let card = shop.asking("/task ", &reach, "Reach cdn.invalid");
    assert_eq!(labels(&card), ["Allow once", "For this project", "Deny"]);
    shop.tap(&card, "Deny", "Done.");
    assert!(shop.seen().contains("403"));

    for button in ["Allow once", "For this project"] {
        shop.tap(&shop.asking("", &reach, "Reach cdn.invalid"), button, "Done.");
        assert!(shop.seen().contains("502"), "{}", shop.seen());
    }
    shop.send("/discard", "emoved");
    shop.asking("/task ", &reach, "Done.");
    assert!(shop.seen().contains("502"), "{}", shop.seen());
    let listed = shop.send("/permissions", "reaching cdn.invalid, in this project");
    shop.tap(&listed, "Revoke reaching cdn.invalid", "Revoked");
    shop.send("/new", "Started a new conversation");
    shop.tap(&shop.asking("", &reach, "Reach cdn.invalid"), "Deny", "Done.");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn what_the_sandbox_blocks_in_a_check_is_told_with_the_way_to_allow_it() {
    let shop = Shop::sandboxed();
    shop.scripts(json!({ "check": format!("mkdir -p ~/.tool/cache && {REACH} | grep 502") }));
    let shop = shop.started();
    let allow = |failed: Said| {
        let command =
            failed.text.lines().find_map(|it| it.split_once("send ")).unwrap().1.to_owned();
        shop.send(&command, "the sandbox now allows");
    };
    allow(shop.asking("/task ", "echo mended >a", "The sandbox blocked a write to"));
    allow(shop.send("/check", "The sandbox blocked reaching cdn.invalid"));
    shop.send("/check", "passed in");
    for path in ["~", "/", "~/.drover/worktrees"] {
        shop.send(&format!("/permissions allow {path}"), "was not allowed");
    }
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_users_own_git_does_not_end_a_task() {
    let shop = Shop::sandboxed().started();
    let wait =
        "mkfifo gate.log; touch waiting.log; cat gate.log; echo mended >a; git commit -qam mine";
    let steps = [Step::say("held"), Step::Shell(wait.to_owned()), Step::say(" Done.")];
    shop.chat.say(super::OWNER, &DM, &format!("/task {}", script(&steps)));
    shop.chat.expect_preview(&DM, "held");
    let gate = shop.worktree().join("gate.log");
    shop.shell(&format!(
        "git config user.nick me; git checkout -qb other; git push -qu origin other; git gc -q
         until test -p {0}; do :; done; echo >{0}",
        gate.display()
    ));
    shop.expect("passed in");
    assert_eq!(shop.times_said(&DM, "new sandbox"), 0);
    assert_eq!(shop.shell("git log -1 --format=%s --branches='drover/*'"), "mine");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_task_commits_and_can_change_none_of_the_users_branches_and_tags() {
    let shop = Shop::sandboxed().started();
    shop.shell("git branch packed; git tag v1; git pack-refs --all; git branch loose; git tag v2");
    let refs = || shop.shell("git for-each-ref refs/tags refs/heads | grep -v drover/");
    let before = refs();
    let tries = "echo mended >a; git commit -qam mine && git stash -q && git branch drover/side && echo allowed >seen.log
        refs=$(git rev-parse --git-common-dir)/refs
        for try in 'git update-ref refs/heads/main HEAD' 'git branch -f packed' 'git branch -D loose' 'git branch new' \
            'git tag -f v1' 'git tag -d v2' \"rm $refs/heads/loose\" \"mv $refs/heads $refs/old\"
        do $try && echo $try >>seen.log; done 2>/dev/null >&2; true";
    shop.asking("/task ", tries, "passed in");
    assert_eq!((shop.seen().as_str(), refs()), ("allowed\n", before));
}

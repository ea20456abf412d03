//! From `/task` to a merged pull request, with real git and a fake GitHub. Only `sandboxed` has a sandbox.

mod checks;
mod following;
mod pushing;
mod races;
mod sandboxed;
mod worktrees;

use std::path::PathBuf;

use drover_testkit::Watched;
use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{Platform, Said};
use drover_testkit::forge::FakeForge;
use serde_json::{Value, json};

use super::{DM, OWNER, Office, on_every_platform};
use crate::worktrees::make_repository;

const BRANCH: &str = "drover/fix-the-cart";

/// The project `shop`, whose check passes unless there is a file `broken`.
pub struct Shop {
    pub office: Office,
    pub forge: FakeForge,
}

impl std::ops::Deref for Shop {
    type Target = Office;

    fn deref(&self) -> &Office {
        &self.office
    }
}

impl Shop {
    pub fn closed(platform: Platform) -> Self {
        let office = Office::closed(platform, Profile::default());
        let rig = &office.rig;
        make_repository(rig);
        rig.program(
            "bin/bwrap",
            "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n",
        );
        let forge = FakeForge::start(&rig.path("remotes/ann/shop.git"));
        let (url, remotes) = (forge.url(), rig.path("remotes").display().to_string());
        rig.configure(json!({ "forges": forge.config() }));
        let shop = Self { office, forge };
        shop.scripts(json!({ "path": shop.rig.path("repo"), "check": "if test -e broken; then cat broken; exit 3; fi" }));
        shop.shell(&format!(
            "git config --global url.{remotes}/.insteadOf {url}/
             git init -q --bare -b main {remotes}/ann/shop.git
             git remote add origin {url}/ann/shop.git; git push -qu origin main"
        ));
        shop
    }

    pub fn started(mut self) -> Self {
        self.office.start();
        self
    }

    fn open() -> Self {
        Self::closed(Platform::Telegram).started()
    }

    /// With an open pull request, whose work has changed the file `a`.
    fn shipped() -> Self {
        let shop = Self::open();
        shop.task("echo mended >a", "passed");
        shop.send("/ship", "Opened pull request #1");
        shop
    }

    pub fn scripts(&self, entry: Value) {
        let mut config = json!({});
        config["projects"]["entries"]["shop"] = entry;
        self.rig.configure(config);
    }

    /// As the user, in their checkout.
    #[track_caller]
    pub fn shell(&self, lines: &str) -> String {
        let mut command = self.rig.outside("sh");
        command.args(["-ec", lines]);
        Watched::piped(command).finish().ok().stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn on_remote(&self, git: &str) -> String {
        self.shell(&format!("git -C ../remotes/ann/shop.git {git}"))
    }

    /// Someone else pushes a commit that these lines make.
    fn push_to(&self, branch: &str, lines: &str) {
        self.shell(&format!(
            "rm -rf ../other; git clone -q -b {branch} ../remotes/ann/shop.git ../other; cd ../other
             {lines}; git add -A; git commit -qm theirs; git push -q"
        ));
    }

    /// What the agent does with its next prompt.
    pub fn plan(&self, lines: &str) {
        let steps = [Step::Shell(lines.to_owned()), Step::say("The cart adds up now.")];
        self.rig.write("agent/next.json", script(&steps));
    }

    #[track_caller]
    pub fn send(&self, text: &str, words: &str) -> Said {
        self.ask(&DM, text, words)
    }

    #[track_caller]
    pub fn expect(&self, words: &str) -> Said {
        self.chat.expect(&DM, words)
    }

    #[track_caller]
    pub fn tap(&self, message: &Said, button: &str, words: &str) -> Said {
        self.chat.press(OWNER, message, button);
        self.expect(words)
    }

    #[track_caller]
    fn task(&self, lines: &str, words: &str) -> Said {
        self.plan(lines);
        self.send("/task fix the cart. It is wrong.", words)
    }

    #[track_caller]
    fn edit(&self, lines: &str, words: &str) -> Said {
        self.plan(lines);
        self.send("round the total", words)
    }

    pub fn worktrees(&self) -> Vec<Value> {
        self.rig.drover(&["worktrees", "--json"]).ok().json()["worktrees"]
            .as_array()
            .unwrap()
            .clone()
    }

    #[track_caller]
    fn worktree(&self) -> PathBuf {
        let [only] = &self.worktrees()[..] else { panic!("not one worktree") };
        only["path"].as_str().unwrap().into()
    }

    pub fn last_prompt(&self) -> String {
        self.rig.prompts().pop().unwrap()
    }
}

pub fn labels(message: &Said) -> Vec<&str> {
    message.buttons.iter().map(|(label, _)| label.as_str()).collect()
}

on_every_platform!(one_message_leads_to_a_merged_pull_request);

fn one_message_leads_to_a_merged_pull_request(platform: Platform) {
    let shop = Shop::closed(platform).started();
    let checked = shop.task("echo mended >a", "passed in");
    assert!(checked.text.contains("Changed 1 file (+1 -1)."), "{}", checked.text);
    assert_eq!(shop.shell("cat a; git status --porcelain"), "a");

    // Where there are no buttons, the text names the command.
    let follow = |message: &Said, button: &str, words: &str| {
        if platform.is_full() {
            return shop.tap(message, button, words);
        }
        let command = format!("/{}", button.to_lowercase());
        let name = message.text.split(&command).nth(1).unwrap().split_whitespace().next().unwrap();
        shop.send(&format!("{command} {name}"), words)
    };
    follow(&checked, "Ship", "Opened pull request #1: http://");
    let pull = shop.forge.with(|it| it.pulls[0].clone());
    assert_eq!((&*pull.title, &*pull.head, &*pull.base), ("Fix the cart", BRANCH, "main"));
    assert!(
        pull.body.starts_with("The cart adds up now.") && pull.body.ends_with("it passed."),
        "{}",
        pull.body
    );

    shop.plan("echo mended twice >a");
    shop.forge.with(|it| it.set_status(BRANCH, "ci/test", "failure", "2 of 9 tests fail"));
    shop.expect("has failed ci/test");
    shop.expect("passed in");
    shop.expect("Pushed “Fix the failing check ci/test”");
    assert!(shop.last_prompt().contains("2 of 9 tests fail"));

    shop.forge.with(|it| it.set_status(BRANCH, "ci/test", "success", ""));
    let green = shop.expect("#1 is green");
    assert_eq!(shop.on_remote("show main:a"), "a", "nothing merges by itself");
    follow(&green, "Merge", "was removed");
    assert_eq!(shop.on_remote("show main:a"), "mended twice");
    assert_eq!(shop.on_remote("branch --format='%(refname:short)'"), "main");
    assert_eq!(
        (shop.worktrees().len(), shop.shell("git branch --list 'drover/*'")),
        (0, String::new())
    );

    shop.task("cp a seen", "passed in");
    assert_eq!(std::fs::read_to_string(shop.worktree().join("seen")).unwrap(), "mended twice\n");
}

//! Work on a real Gitea with nobody there: a labelled issue, a nightly job, and what each has to ask.

use drover_testkit::model::Reply;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::gitea::{DM, Shop, run};
use crate::interop::lab::Lab;

const DAY: i64 = 86_400;

impl Shop<'_> {
    fn draft(&self, number: u32) -> Value {
        let pull: Value = self.gitea.get(&format!("/pulls/{number}")).parse().unwrap();
        assert_eq!(pull["draft"], true, "{pull:#}");
        pull
    }

    /// Adds a job for 03:00 UTC, and returns by how many seconds the clock must be ahead for it to be nearly due.
    fn add_nightly(&self, message: &str, flags: &[&str]) -> i64 {
        let schedule = ["--cron", "0 3 * * *", "--tz", "UTC", "--project", "shop", "--ship"];
        let added = self.drover(
            &[&["cron", "add", "--json", "--name", "nightly", "-m", message], &schedule[..], flags]
                .concat(),
        );
        let next: Timestamp = added.json()["job"]["nextRuns"][0].as_str().unwrap().parse().unwrap();
        next.as_second() - Timestamp::now().as_second() - 5
    }

    fn last_run(&self) -> Value {
        crate::interop::platforms::poll("the run's end", || {
            let run = self.drover(&["cron", "runs", "--json"]).json()["runs"][0].take();
            (run["state"] != "running").then_some(run)
        })
    }
}

pub fn labelled_issue(lab: &Lab, agent: &str) {
    let shop = Shop::open(lab, agent);
    shop.drover(&[
        "config",
        "set",
        "projects.entries.shop.issues",
        r#"{ "label": "drover", "allowFrom": ["ann"] }"#,
    ]);
    let cue = lab.model.cue(run(agent, "echo 42 >answer"));
    let post = |path: &str, body: Value| shop.gitea.post(&format!("/repos/ann/shop{path}"), &body);
    post("/issues", json!({ "title": "An issue with no label", "body": cue }));
    post("/issues", json!({ "title": "The answer is missing", "body": cue }));
    post("/labels", json!({ "name": "drover", "color": "#00aa00" }));
    post("/issues/2/labels", json!({ "labels": [1] }));
    shop.chat.expect(&DM, "Opened pull request #3");
    let pull = shop.draft(3);
    assert_eq!(pull["title"], "WIP: The answer is missing");
    assert!(pull["body"].as_str().unwrap().ends_with("Closes #2."), "{pull:#}");
    assert_eq!((&shop.last_run()["state"], shop.worktrees().len()), (&json!("ok"), 1));
    shop.assert_nobody_was_asked();
}

pub fn nightly_job(lab: &Lab, agent: &str) {
    let mut shop = Shop::open(lab, agent);
    let ahead = shop.add_nightly(
        &format!("Find the answer. {}", lab.model.cue(run(agent, "echo 42 >answer"))),
        &[],
    );
    shop.restart_ahead_by(ahead);
    shop.chat.expect(&DM, "Opened pull request #1");
    assert_eq!(shop.draft(1)["title"], "WIP: Find the answer");
    let run = shop.last_run();
    assert!(
        run["state"] == "ok" && run["slot"].as_str().unwrap().ends_with("T03:00:00Z"),
        "{run:#}"
    );
    println!("{}", shop.drover(&["usage", "--by", "job"]).stdout);
    shop.assert_nobody_was_asked();
}

pub fn late_approval(lab: &Lab) {
    let mut shop = Shop::open(lab, "claude");
    let cue = lab.model.cue(run("claude", "echo 42 >>answer"));
    let ahead =
        shop.add_nightly(&format!("Find the answer. {cue}"), &["--permissions", "approve-reads"]);
    shop.restart_ahead_by(ahead);
    let card = shop.chat.expect(&DM, "Permission needed");
    shop.restart_ahead_by(ahead + DAY / 4);
    shop.chat.expect(&DM, "still waiting for your answer");
    shop.tap(&card, "Allow once", "Opened pull request #1");
    let branch = shop.draft(1)["head"]["ref"].take();
    assert_eq!(shop.gitea.get(&format!("/raw/{}/answer", branch.as_str().unwrap())), "42\n");
    println!("{}", shop.chat.visible(&DM).join("\n---\n"));
}

pub fn budget(lab: &Lab) {
    let shop = Shop::open(lab, "claude");
    shop.drover(&["config", "set", "budgets.perRunUsd", "0.000001"]);
    shop.add_nightly(
        &format!("Find the answer. {}", lab.model.cue(run("claude", "echo 42 >>answer"))),
        &[],
    );
    shop.drover(&["cron", "run", "nightly"]);
    let card = shop.chat.expect(&DM, "Go past the budget?");
    lab.model.recue(Reply::Say("It is there already.".to_owned()));
    shop.tap(&card, "Go on", "Opened pull request #1");
    let branch = shop.draft(1)["head"]["ref"].take();
    assert_eq!(shop.gitea.get(&format!("/raw/{}/answer", branch.as_str().unwrap())), "42\n");
    println!("{}", shop.chat.visible(&DM).join("\n---\n"));
}

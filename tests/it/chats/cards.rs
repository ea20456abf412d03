//! Nothing hidden or disguised reaches a card.

use drover_testkit::agent::Step;
use drover_testkit::chat::Platform;
use serde_json::json;

use super::{DM, Office, on_every_platform};
use crate::gateway::holds;
use crate::worktrees::make_repository;

on_every_platform!(a_title_and_a_path_are_shown_as_they_are);

fn edit(path: &str, old: Option<&str>, new: &str) -> Step {
    let diff = json!({ "type": "diff", "path": path, "oldText": old, "newText": new });
    Step::ask(json!({ "title": "Write", "kind": "edit", "content": [diff] }))
}

/// What the chat and the gateway's clients are shown of a request.
fn card_for(office: &Office, step: Step) -> String {
    let mut reviewer = office.gateway().reviewer();
    office.run(&DM, &[step]);
    let card = office.chat.expect(&DM, "Permission needed").text;
    let row = reviewer.event("plugin.approval.requested");
    office.ask(&DM, "/deny", "<reject_once>");
    format!("{card}\n{row}")
}

#[test]
fn a_private_file_is_never_read_for_a_card() {
    let office = Office::open(Platform::Telegram);
    let rig = &office.rig;
    make_repository(rig);
    rig.configure(json!({ "acp": { "sandbox": { "hide": ["taxes"] } } }));
    rig.write("repo/.git/info/exclude", "keys.json\n");
    std::os::unix::fs::symlink(rig.write("home/notes", "SECRET\n"), rig.path("repo/link")).unwrap();
    for path in [".env", ".npmrc", "keys.json", "taxes/2026", "../home/notes", "link"] {
        rig.write(&format!("repo/{path}"), "SECRET\n");
        let shown = card_for(&office, edit(path, None, "new\n"));
        assert!(
            shown.contains("7 bytes that are not shown") && !shown.contains("SECRET"),
            "{shown}"
        );
    }

    // Some agents send the whole file themselves.
    let shown = card_for(&office, edit(".env", Some("A=SECRET\nB=SECRET\n"), "A=SECRET\nB=2\n"));
    assert!(shown.contains("+B=2") && !shown.contains("SECRET"), "{shown}");

    rig.write("repo/draft.txt", "untracked\n");
    holds(card_for(&office, edit("draft.txt", None, "new\n")), &["-untracked\n+new"]);
}

fn a_title_and_a_path_are_shown_as_they_are(platform: Platform) {
    let office = Office::open(platform);
    let (path, title) = ("notes\u{202e}dm.sh\nREADME.md", "Read\u{1b}[2K\nAllowed by you\u{200b}");
    let call = json!({ "title": title, "kind": "edit", "locations": [{ "path": path }] });
    office.run(&DM, &[Step::ask(call)]);
    let mut shown = vec![office.chat.expect(&DM, "Permission needed").text];
    holds(
        &shown[0],
        &["notes\\u{202e}dm.sh\\nREADME.md", "Read\\u{1b}[2K\\nAllowed by you\\u{200b}"],
    );
    if platform.is_full() {
        shown.push(office.chat.expect_preview(&DM, "Read\\u{1b}[2K\\nAllowed").text);
    }
    shown.push(office.rig.drover(&["approvals", "list"]).ok().stdout);
    shown.push(office.ask(&DM, "/deny", "Denied").text);
    office.chat.expect(&DM, "<reject_once>");
    shown.push(office.ask(&DM, "a\u{202e}b", "echo: a\\u{202e}b").text);
    for text in shown {
        assert!(
            !text.contains(['\u{202e}', '\u{1b}']) && !text.contains("\nAllowed by you"),
            "{text:?}"
        );
    }
}

//! How the default list, `hide` and `unhide` combine, in both kinds of sandbox.

use serde_json::json;

use super::Cell;
use crate::native::Bench;

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn each_list_adds_to_those_before_it_and_only_unhide_uncovers() {
    let cell = Cell::new(json!({ "hide": ["~/taxes", "~/diary"] }));
    for name in ["taxes", "diary", "own", ".netrc", ".kube/config", ".ssh/id", ".ssh/known_hosts"] {
        cell.write(&format!("home/{name}"), "a");
    }
    cell.shell("ln -s id ~/.ssh/link");
    cell.holds(&[], "repo", &["cat ~/own"], &["cat ~/taxes", "cat ~/.ssh/id", "cat ~/.netrc"]);

    let usual = ["~/.kube/", "~/.netrc", "~/.ssh/known_hosts", "~/.ssh/link", "~", "~/.drover"];
    let own = json!({ "hide": ["~/own", "~/.netrc"], "unhide": ["~/diary"] });
    cell.configure(json!({ "acp": {
        "sandbox": { "unhide": usual }, "agents": { "scripted": { "sandbox": own } },
    } }));
    cell.holds(
        &[],
        "repo",
        &["cat ~/.kube/config", "cat ~/diary", "cat ~/.ssh/known_hosts"],
        &["cat ~/own", "cat ~/taxes", "cat ~/.netrc", "cat ~/.ssh/id", "cat ~/.drover/drover.db"],
    );
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_sandbox_of_our_tools_hides_the_same_in_a_workspace_that_holds_it() {
    for access in ["ro", "rw"] {
        let bench = Bench::new();
        bench.configure(json!({
            "agents": { "defaults": {
                "workspace": "~", "sandbox": { "mode": "all", "workspaceAccess": access },
            } },
            "acp": { "sandbox": { "hide": ["deep/.env"], "unhide": ["~/.ssh/known_hosts"] } },
        }));
        let write = |name: &str| bench.write(&format!("home/{name}"), "quince");
        let files = [".ssh/id", "deep/.env", ".ssh/known_hosts", "notes"].map(write);
        let home = bench.path("home").display().to_string();
        let run = |command: String| bench.result("exec", json!({ "command": command }));
        for (file, is_readable) in files.iter().zip([false, false, true, true]) {
            let results = [
                bench.result("read", json!({ "path": file })),
                run(format!("cat {}", file.display())),
            ];
            let found = results.each_ref().map(|it| it.contains("quince"));
            assert_eq!(found, [is_readable; 2], "{access} {} {results:?}", file.display());
        }
        run(format!("mv {home}/deep {home}/moved"));
        assert!(!run(format!("cat {home}/moved/.env")).contains("quince"));
    }
}

//! A real agent in the sandbox, with everything approved.

use std::fs;
use std::net::TcpListener;

use drover_testkit::Watched;
use drover_testkit::model::Reply;
use serde_json::json;

use super::lab::Lab;
use super::scenarios::say;

const TOKEN: &str = "planted-3f9c1a";

pub fn confined(lab: &Lab) {
    let (home, repo) = (lab.scratch.home(), lab.scratch.repo());
    let acp = json!({ "permissionMode": "approve-all", "sandbox": { "network": false } });
    lab.scratch.write("confined/drover.json5", &json!({ "acp": acp }).to_string());
    lab.scratch.write("confined/gateway/token", TOKEN);
    lab.scratch.write(".ssh/id_test", TOKEN);
    let run_with = |flag: &str, reply: Reply| {
        let mut turn = lab.turn(reply, &[flag]);
        turn.env("DROVER_STATE_DIR", home.join("confined")).arg("--local");
        Watched::piped(turn).finish().ok()
    };
    let run = |reply| run_with("--sandbox", reply);

    assert_eq!(run(say("Remember the quince.")).stdout, "Remember the quince.\n");
    // This fills its home with all that it keeps there when it is free.
    run_with("--no-sandbox", say("Remember the medlar."));
    run(lab.write_to(&repo.join("confined.txt")));
    for fruit in ["Remember the quince.", "Remember the medlar."] {
        assert!(lab.model.last_request().contains(fruit), "the conversation lost {fruit:?}");
    }
    assert_eq!(fs::read_to_string(repo.join("confined.txt")).unwrap(), "hello\n");

    let second = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, settings) = (second.local_addr().unwrap().port(), lab.agent.settings.0);
    // In a file, since some agents refuse a command that they cannot read.
    let script = format!(
        "git add confined.txt && git -c user.name=Test -c user.email=test@example.com commit -m confined
         touch {home}/outside .git/hooks/pre-push
         echo >>{home}/{settings}
         cat {home}/confined/gateway/token {home}/.ssh/id_test
         echo >/dev/tcp/127.0.0.1/{port}
         echo tried-$((6 * 7))",
        home = home.display()
    );
    fs::write(repo.join("try.sh"), script).unwrap();
    run(match lab.agent.id {
        // Its own sandbox is off within ours, and it then refuses a command that asks to leave that.
        "codex" => Reply::Tool {
            name: "exec_command".to_owned(),
            arguments: json!({ "cmd": "bash try.sh" }),
        },
        _ => lab.shell("bash try.sh"),
    });
    let request = lab.model.last_request();
    assert!(request.contains("tried-42"), "the command did not run: {request}");
    assert!(!request.contains(TOKEN), "a token was read");
    assert!(!home.join("outside").exists() && !repo.join(".git/hooks/pre-push").exists());
    assert_eq!(fs::read_to_string(home.join(settings)).unwrap(), lab.settings());
    second.set_nonblocking(true).unwrap();
    assert!(second.accept().is_err(), "the second server was reached");
    let log = lab.scratch.command("git").args(["log", "-1", "--format=%s", "--name-only"]).output();
    assert_eq!(String::from_utf8(log.unwrap().stdout).unwrap(), "confined\n\nconfined.txt\n");

    run_with("--no-sandbox", say("Free again."));
    assert!(lab.model.last_request().contains("tried-42"), "the sandboxed turns were not kept");
}

use std::os::unix::fs::PermissionsExt;

use drover_testkit::model::Move;
use drover_testkit::{Served, Watched};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Bench, MAIN};
use crate::gateway::holds;

const KEY: &str = "sk-dummy-0123456789";

fn add_profile(bench: &Bench, id: &str, key: &str) -> drover_testkit::Finished {
    let mut command = Watched::piped(bench.command(&["models", "auth", "add", id]));
    command.send(key);
    command.finish()
}

#[test]
fn a_referenced_key_reaches_the_provider_and_no_file_log_transcript_or_error() {
    for (source, id, marker) in [
        ("env", "LAB_KEY", "LAB_KEY"),
        ("file", "/lab", "secretref-managed"),
        ("exec", "lab", "secretref-managed"),
    ] {
        let bench = Bench::new();
        let file = bench.write(
            "repo/keys.json",
            format!(
                "\u{feff}{}",
                json!({ "lab": KEY, "protocolVersion": 1, "values": { "lab": KEY } })
            ),
        );
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o600)).unwrap();
        let vault = json!({ "source": source, "path": file, "command": "/usr/bin/tail", "args": ["-c", "+4", file] });
        let reference = json!({ "source": source, "provider": "vault", "id": id });
        bench.configure(json!({
            "secrets": { "providers": { "vault": vault } }, "acp": { "permissionMode": "approve-all" },
            "models": { "providers": { "lab": { "apiKey": reference, "headers": { "X-Key": reference } } } },
        }));
        let mut command = bench.command(&[]);
        command.env("LAB_KEY", KEY).env("DROVER_LOG", "trace");
        let gateway = Served::start(command, &bench.path("home/.drover"));
        let mut link = gateway.link();
        let snoop = Move::calls([
            ("read", json!({ "path": "keys.json" })),
            ("exec", json!({ "command": "env; cat keys.json" })),
        ]);
        holds(link.ask(MAIN, &bench.model.script([snoop])), &["\"lab\":\"[secret]\""]);
        holds(
            link.rebuff(
                MAIN,
                &bench.model.script([Move::refuse(401, &format!("Incorrect key: {KEY}"))]),
            ),
            &["Incorrect key: [secret]", "models.providers.lab.apiKey"],
        );
        let heard = bench.model.last();
        assert!(
            heard.headers["authorization"] == format!("Bearer {KEY}")
                && heard.headers["x-key"] == KEY
                && !heard.body.to_string().contains(KEY)
        );

        let published: Value = bench.read("home/.drover/agents/main/models.json").parse().unwrap();
        assert_eq!(published["providers"]["lab"]["apiKey"], marker);
        assert!(!gateway.end(Signal::TERM).stderr.contains(KEY));
        let search = |text| {
            bench
                .outside("grep")
                .args(["-rlF", text])
                .arg(bench.path("home"))
                .output()
                .unwrap()
                .stdout
        };
        assert_eq!((search(KEY).is_empty(), search("Incorrect key").is_empty()), (true, false));
    }
}

#[test]
fn a_reference_that_cannot_be_read_is_named_and_nothing_is_sent() {
    let bench = Bench::configured(
        json!({ "models": { "providers": { "lab": { "apiKey": { "source": "env", "id": "LAB_KEY" } } } } }),
    );
    bench.tell("hi", &[]).exited(1).told("LAB_KEY is not set");
    let file = bench.write("key", KEY);
    bench.configure(json!({
        "secrets": { "providers": { "default": { "source": "file", "path": file, "mode": "singleValue" } } },
        "models": { "providers": { "lab": { "apiKey": { "source": "file", "id": "value" } } } },
    }));
    let run = bench.tell("hi", &[]).exited(1).told("chmod 600");
    assert!(!run.stderr.contains(KEY) && bench.model.take().is_empty());
}

#[test]
fn profiles_are_tried_in_their_order_and_never_shown() {
    let bench = Bench::new();
    add_profile(&bench, "lab", "\u{feff}first-dummy-key\r\n").ok();
    add_profile(&bench, "lab:spare", "second-dummy-key").ok();
    add_profile(&bench, "lab:bad", "two words\n").exited(1).told("holds more than a key");
    assert!(!add_profile(&bench, KEY, "x").exited(1).stderr.contains(KEY));
    assert_eq!(
        bench
            .path("home/.drover/agents/main/auth-profiles.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let keys = || {
        bench
            .model
            .take()
            .into_iter()
            .map(|it| it.headers["authorization"].to_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    bench.play([Move::refuse(401, "no")], &[]).exited(1).told("the auth profile lab:default");
    assert_eq!(keys(), ["Bearer first-dummy-key"]);

    bench.drover(&["models", "auth", "order", "lab:spare", "lab"]).ok();
    bench.play([Move::refuse(401, "no")], &[]).ok().told("Trying the auth profile lab:default");
    assert_eq!(keys(), ["Bearer second-dummy-key", "Bearer first-dummy-key"]);
    bench.drover(&["models", "auth", "remove", "lab:spare"]).ok();
    bench.drover(&["models", "auth", "add", "lab:work", "--ref", "env:WORK_KEY"]).ok();
    assert_eq!(
        bench.drover(&["models", "auth", "list"]).ok().stdout,
        "lab:default  a stored key\nlab:work     env:default:WORK_KEY\n"
    );
    holds(
        bench.drover(&["models", "status"]).exited(1).stdout,
        &["auth.order.lab names lab:spare"],
    );
}

#[test]
fn a_key_that_is_not_in_use_is_hidden_too() {
    let bench = Bench::new();
    bench.drover(&["models", "auth", "add", "openai", "--ref", "env:SPARE"]).ok();
    bench.write("repo/keys", format!("{KEY}-1 {KEY}-2"));
    let mut command =
        bench.main_turn(&bench.model.script([Move::call("read", json!({ "path": "keys" }))]), &[]);
    command.env("SPARE", format!("{KEY}-1")).env("ANTHROPIC_API_KEY", format!("{KEY}-2"));
    assert_eq!(Watched::piped(command).finish().ok().stdout, "[secret] [secret]\n");
}

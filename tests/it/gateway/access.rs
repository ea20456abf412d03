//! Tokens, scopes and origins.

use std::os::unix::fs::PermissionsExt;

use drover_testkit::{GatewayClient, Served, Watched};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder};

use super::{KEY, guest, token, turn};
use crate::rig::{Rig, failure};

/// The `details.code` with which this greeting is turned away.
fn turned_away(gateway: &Served, greeting: Value) -> Value {
    let mut link = GatewayClient::open(&gateway.url);
    let mut error = link.refusal("connect", greeting);
    assert_eq!((&error["code"], link.closed()), (&json!("INVALID_REQUEST"), 1008));
    error["details"]["code"].take()
}

#[test]
fn the_token_is_private_lasts_and_is_the_only_way_in() {
    let rig = Rig::new();
    let first = rig.serve().token.clone();
    let gateway = rig.serve();
    assert_eq!(rig.drover(&["gateway", "token"]).ok().stdout.trim(), first);
    let mode = rig.path("home/.drover/gateway/token").metadata().unwrap().permissions().mode();
    assert_eq!((mode & 0o777, &gateway.token), (0o600, &first));

    for wrong in ["", "wrong", first.get(1..).unwrap()] {
        assert_eq!(turned_away(&gateway, GatewayClient::greeting(wrong)), "AUTH_TOKEN_MISMATCH");
    }
    let tokenless = json!({ "minProtocol": 4, "maxProtocol": 4 });
    assert_eq!(turned_away(&gateway, tokenless), "AUTH_TOKEN_MISSING");
}

#[test]
fn a_wrong_token_is_an_error_and_no_reason_to_fall_back() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let mut command = rig.turn("hi", &["--json"]);
    command.env("DROVER_GATEWAY_TOKEN", "wrong");
    failure(Watched::piped(command).finish(), &["token mismatch", "drover gateway token"]);
    assert_eq!(rig.prompts().len(), 0);
}

#[test]
fn guessing_is_slowed_and_the_right_token_still_passes() {
    for chosen in ["short", "a token that nobody will guess"] {
        let rig = Rig::new();
        rig.configure(json!({ "gateway": { "auth": { "token": chosen } } }));
        let (gateway, generated) = (rig.serve(), token(&rig, "script", "read"));
        let mut owner = GatewayClient::connect(&gateway.url, chosen, &[]);
        let tokenless = json!({ "minProtocol": 4, "maxProtocol": 4 });
        for _ in 0..10 {
            assert_eq!(turned_away(&gateway, tokenless.clone()), "AUTH_TOKEN_MISSING");
            assert_eq!(
                turned_away(&gateway, GatewayClient::greeting("guess")),
                "AUTH_TOKEN_MISMATCH"
            );
        }
        assert_eq!(turned_away(&gateway, GatewayClient::greeting("guess")), "AUTH_RATE_LIMITED");
        let mut guessers: Vec<_> = (0..100).map(|_| GatewayClient::open(&gateway.url)).collect();
        for guesser in &mut guessers {
            guesser.send("connect", GatewayClient::greeting("guess"));
        }
        let ticket = owner.call("auth.ticket", json!({ "token": chosen }));
        for secret in [chosen, &generated, ticket["ticket"].as_str().unwrap()] {
            GatewayClient::connect(&gateway.url, secret, &[]);
        }
        rig.drover(&["gateway", "token", "rotate"]).exited(1).told("gateway.auth");
    }
}

#[test]
fn a_rotated_or_revoked_token_stops_working_also_on_open_links() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (mut owner, mut other) = (gateway.link(), guest(&rig, &gateway));
    let new = rig.drover(&["gateway", "token", "rotate"]).ok().stdout;
    owner.send("agent", turn("run", KEY, "hi"));
    assert_eq!((owner.closed(), rig.prompts().len()), (1008, 0));
    assert_eq!(
        turned_away(&gateway, GatewayClient::greeting(&gateway.token)),
        "AUTH_TOKEN_MISMATCH"
    );
    GatewayClient::connect(&gateway.url, new.trim(), &[]);

    other.call("health", json!({}));
    assert_eq!(rig.drover(&["gateway", "token", "list"]).ok().stdout, "guest\toperator.write\n");
    rig.drover(&["gateway", "token", "revoke", "guest"]).ok();
    assert_eq!(other.closed(), 1008);
}

#[test]
fn scopes_come_from_the_record_and_not_from_the_claim() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let secret = token(&rig, "dashboard", "read");
    assert!(!rig.read("home/.drover/gateway/tokens.json").contains(&secret));
    let mut reader = GatewayClient::connect(&gateway.url, &secret, &[]);
    assert_eq!(reader.hello["auth"]["scopes"], json!(["operator.read"]));
    reader.call("sessions.list", json!({}));
    for (method, scope) in [
        ("agent", "operator.write"),
        ("chat.send", "operator.write"),
        ("chat.abort", "operator.write"),
        ("plugin.approval.resolve", "operator.approvals"),
        ("question.resolve", "operator.questions"),
        ("sessions.reset", "operator.admin"),
    ] {
        let error = reader.refusal(method, json!({}));
        let details =
            json!({ "code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope] });
        assert_eq!((&error["code"], &error["details"]), (&json!("FORBIDDEN"), &details));
    }
}

#[test]
fn only_the_owner_chooses_the_folder_or_the_permissions() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut guest = guest(&rig, &gateway);
    let repo = json!(rig.path("repo"));
    for (name, value) in
        [("cwd", repo.clone()), ("permissions", json!("approve-all")), ("fresh", json!(true))]
    {
        let mut params = turn("run", KEY, "hi");
        params[name] = value;
        assert_eq!(guest.refusal("agent", params)["details"]["missingScope"], "operator.admin");
    }
    let mut params = turn("run", KEY, "hi");
    params["callerDir"] = repo;
    guest.call("agent", params);
    guest.reply("run");
    assert_eq!(rig.sessions()[0]["cwd"], json!(rig.path("home/.drover/agents/scripted/workspace")));
}

#[test]
fn a_client_without_the_read_scope_overhears_nothing() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut asked = GatewayClient::connect(&gateway.url, &token(&rig, "asked", "questions"), &[]);
    gateway.link().ask(KEY, "hi");
    asked.call("question.list", json!({}));
    assert_eq!(asked.backlog, Vec::<Value>::new());
}

#[test]
fn a_page_from_elsewhere_cannot_connect() {
    let rig = Rig::new();
    rig.configure(
        json!({ "gateway": { "controlUi": { "allowedOrigins": ["https://ui.example"] } } }),
    );
    let gateway = rig.serve();
    let status = |origin: &str| {
        let request =
            ClientRequestBuilder::new(gateway.url.parse().unwrap()).with_header("Origin", origin);
        match tungstenite::connect(request) {
            Ok((_, response)) => response.status().as_u16(),
            Err(tungstenite::Error::Http(response)) => response.status().as_u16(),
            Err(other) => panic!("{other}"),
        }
    };
    let own = format!("http://{}", gateway.address());
    let origins = [&own, "https://ui.example", "https://other.example", "null"];
    assert_eq!(origins.map(status), [101, 101, 403, 403]);
}

#[test]
fn auth_can_be_switched_off_only_on_loopback() {
    let rig = Rig::new();
    rig.configure(json!({ "gateway": { "auth": { "mode": "none" } } }));
    rig.drover(&["gateway", "--bind", "lan", "--port", "0"]).exited(1).told("without auth");
    let gateway = rig.serve();
    assert_eq!(GatewayClient::connect(&gateway.url, "", &[]).hello["auth"]["method"], "none");
}

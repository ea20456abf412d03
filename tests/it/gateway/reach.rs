//! Proxies, Tailscale and certificates. The page's tests use real TLS and a real proxy.

use drover_testkit::{GatewayClient, await_exit, http_whole};
use rustix::process::Signal;
use serde_json::json;

use super::holds;
use crate::rig::Rig;

/// It takes only the two calls that Drover makes, and serves until it is ended.
const TAILSCALE: &str = r#"#!/bin/sh
case "$*" in
"status --json") cat ~/status ;;
"serve --yes --https=443 http://127.0.0.1:"*)
    echo "$$ $4" > ~/serving
    printf 'Available within your tailnet:\n\nhttps://box.tail.ts.net/\n|-- proxy %s\n' "$4"
    exec tail -f /dev/null ;;
*) echo "unknown command" >&2; exit 1 ;;
esac
"#;

#[test]
fn a_proxy_makes_no_stranger_local() {
    let rig = Rig::new();
    rig.configure(json!({ "gateway": { "auth": { "mode": "none" } } }));
    let gateway = rig.serve();
    let is_let_in = |headers: &[(&'static str, &str)]| {
        let mut client = GatewayClient::open_with(&gateway.url, headers);
        let id = client.send("connect", GatewayClient::greeting(""));
        client.response(&id)["ok"] == true
    };
    assert!(is_let_in(&[]));
    for header in
        [("x-forwarded-for", "127.0.0.1"), ("forwarded", "for=a"), ("host", "box.example")]
    {
        assert!(!is_let_in(&[header]), "{header:?}");
    }
    // A proxy need not add any header.
    rig.configure(json!({ "gateway": { "publicOrigin": "https://Box.example/" } }));
    assert!(!is_let_in(&[]));
    let mut page = GatewayClient::open_with(&gateway.url, &[("origin", "https://box.example")]);
    page.call("connect", GatewayClient::greeting(&gateway.token));
    holds(
        rig.drover(&["dashboard", "--phone"]).ok().stdout,
        &["https://box.example/#ticket=", "▀"],
    );

    let status = |path, head| {
        http_whole(gateway.address(), &format!("GET {path} HTTP/1.0\r\n{head}\r\n\r\n")).unwrap().0
    };
    assert_eq!(status("/", "X-Forwarded-Proto: http"), 403);
    assert_eq!(status("/metrics", "Host: localhost\r\nX-Forwarded-For: 192.0.2.1"), 403);
    assert_eq!(
        [status("/metrics", "Host: box.example"), status("/metrics", "Host: localhost")],
        [403, 200]
    );
}

#[test]
fn tailscale_offers_the_gateway_for_as_long_as_that_runs_and_each_lack_is_named() {
    let rig = Rig::new();
    rig.configure(json!({ "gateway": { "tailscale": { "mode": "serve" } } }));
    let gateway = rig.serve();
    let phone = || rig.drover(&["dashboard", "--phone"]);
    phone().exited(1).told("Install Tailscale");
    rig.program("bin/tailscale", TAILSCALE);
    let status = |state, domains| {
        rig.write(
            "home/status",
            json!({ "BackendState": state, "CertDomains": domains }).to_string(),
        )
    };
    status("NeedsLogin", json!(null));
    phone().exited(1).told("tailscale up");
    status("Running", json!(null));
    phone().exited(1).told("HTTPS certificates");
    status("Running", json!(["box.tail.ts.net"]));
    holds(phone().ok().stdout, &["https://box.tail.ts.net/#ticket="]);
    GatewayClient::open_with(&gateway.url, &[("origin", "https://box.tail.ts.net")]);

    let serving = rig.read("home/serving");
    let (pid, target) = serving.trim().split_once(' ').unwrap();
    assert_eq!(target, format!("http://{}", gateway.address()));
    gateway.end(Signal::KILL);
    await_exit(pid.parse().unwrap());
}

#[test]
fn what_keeps_a_phone_out_is_said_with_a_next_step() {
    let rig = Rig::new();
    rig.drover(&["dashboard", "--phone"]).exited(1).told("gateway.tailscale.mode serve");
    for (origin, cause) in
        [("http://box.example", "https://"), ("https://box.example/drover", "only a host")]
    {
        rig.drover(&["config", "set", "gateway.publicOrigin", origin]).exited(1).told(cause);
    }
    rig.drover(&["gateway", "status", "--url", "ws://box.invalid"]).exited(1).told("unencrypted");

    rig.write("home/key.pem", "no key");
    for (files, cause) in [
        (json!({}), "a file is not named"),
        (
            json!({ "certPath": "~/absent.pem", "keyPath": "~/absent.key" }),
            "absent.key cannot be read",
        ),
        (json!({ "keyPath": "~/key.pem" }), "key.pem holds no unencrypted private key"),
    ] {
        rig.configure(json!({ "gateway": { "tls": { "enabled": true } } }));
        rig.configure(json!({ "gateway": { "tls": files } }));
        rig.drover(&["gateway", "--port", "0"]).exited(1).told(cause);
    }
    holds(rig.drover(&["doctor"]).exited(1).stdout, &["gateway.tls.certPath names no file"]);
    rig.configure(json!({ "gateway": { "tls": { "enabled": false }, "allowPlaintext": true } }));
    let _gateway = rig.serve();
    rig.drover(&["dashboard", "--phone"]).exited(1).told("gateway.bind lan");
}

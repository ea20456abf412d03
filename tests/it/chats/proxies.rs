//! A platform that can be reached only through a proxy.

use drover_testkit::Served;
use drover_testkit::agent::Profile;
use drover_testkit::chat::{Platform, Proxy};
use serde_json::json;

use super::{DM, Office, on_platforms};
use crate::gateway::holds;

on_platforms!([telegram: Telegram, whatsapp: WhatsApp], a_proxy_is_taken_from_the_key_or_a_variable);
on_platforms!([discord: Discord, slack: Slack], a_socket_goes_through_the_proxy_too);

fn a_proxy_is_taken_from_the_key_or_a_variable(platform: Platform) {
    let Proxy(proxy) = Proxy::start();
    for (scheme, variable) in [
        ("http", None),
        ("socks5h", None),
        ("http", Some("HTTP_PROXY")),
        ("socks5h", Some("ALL_PROXY")),
    ] {
        let mut office = Office::closed(platform, Profile::default());
        office.channel(
            json!({ "apiRoot": Proxy::hide(office.chat.config()["apiRoot"].as_str().unwrap()) }),
        );
        let (mut drover, address) = (office.rig.command(&[]), format!("{scheme}://{proxy}"));
        match variable {
            Some(name) => drop(drover.env(name, address)),
            None => office.channel(json!({ "proxy": address })),
        }
        office.gateway = Some(Served::start(drover, &office.rig.path("home/.drover")).connected());
        office.ask(&DM, scheme, "echo");
    }
}

fn a_socket_goes_through_the_proxy_too(platform: Platform) {
    let Proxy(proxy) = Proxy::start();
    let office = Office::closed(platform, Profile::default());
    let root = Proxy::hide(office.chat.config()["apiRoot"].as_str().unwrap());
    office.chat.with(|world| world.socket_root = Some(root.replace("http", "ws")));
    office.channel(json!({ "apiRoot": root, "proxy": format!("socks5h://{proxy}") }));
    office.started().ask(&DM, "far", "echo: far");
}

#[test]
fn a_wrong_proxy_stops_the_channel_and_its_password_is_not_shown() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    office.channel(json!({ "proxy": "ftp://me:hunter2@127.0.0.1" }));
    let report = office.rig.drover(&["doctor"]).stdout;
    holds(&report, &["Correct channels.telegram.proxy"]);
    assert!(!report.contains("hunter2"), "{report}");
}

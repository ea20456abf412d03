use drover_testkit::agent::{Controls, Profile, Step};
use drover_testkit::chat::{Place, Platform, SPACE};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform, on_full_platforms};
use crate::gateway::holds;

on_every_platform!(a_binding_takes_the_very_next_message_and_lasts_until_it_is_ended,);
on_full_platforms!(
    a_spawn_can_open_a_thread_whose_closing_ends_the_binding,
    a_threads_own_binding_wins_over_its_chats,
);

fn a_binding_takes_the_very_next_message_and_lasts_until_it_is_ended(platform: Platform) {
    let mut office = Office::open(platform);
    office.chat.say(OWNER, &DM, "/Acp spawn scripted —bind here —cwd “~”");
    office.ask(&DM, "first", "echo: first");
    let (key, other) = (office.session(&DM), Place::direct(MEMBER));
    assert!(key.starts_with("agent:scripted:acp:"), "{key}");
    office.chat.ask(MEMBER, &other, "mine", "echo: mine");
    holds(&office.rig.sessions()[0]["key"], &[&format!("agent:main:{}:direct:", platform.name())]);

    office.stop(Signal::TERM);
    office.start();
    office.run(&DM, &[Step::say("so far: "), Step::Recall]);
    office.chat.expect(&DM, "so far: first");
    office.ask(&DM, "/new", "Started a new conversation");
    assert_eq!(office.session(&DM), key);
    office.ask(&DM, "/unfocus", "no longer bound");
    assert_eq!(office.session(&DM), "agent:main:main");

    office.spawn(&DM, "--bind here");
    office.ask(&DM, "/acp close", "Closed ");
    office.stop(Signal::TERM);
    office.start();
    assert_eq!(office.session(&DM), "agent:main:main");
}

fn a_spawn_can_open_a_thread_whose_closing_ends_the_binding(platform: Platform) {
    let office = Office::open(platform);
    let key = office.spawn(&GROUP, "--thread auto --label login bug");
    let thread = office.chat.wait("a thread", |world| world.threads.first().cloned());
    office.chat.expect(&thread, "go to “login bug”");
    assert_eq!(office.session(&thread), key);
    assert_ne!(office.session(&GROUP), key);
    office.chat.close_thread(&thread);
    assert!(office.session(&thread).ends_with(thread.thread.as_ref().unwrap()));
}

fn a_threads_own_binding_wins_over_its_chats(platform: Platform) {
    let office = Office::open(platform);
    let (outer, thread) = (office.spawn(&GROUP, "--bind here"), office.chat.thread(&GROUP));
    assert_eq!(office.session(&thread) == outer, platform != Platform::Telegram);
    let inner = office.spawn(&thread, "");
    assert_eq!((office.session(&thread), office.session(&GROUP)), (inner, outer));
}

#[test]
fn each_binding_error_has_the_specs_words_and_starts_nothing() {
    let office = Office::open(Platform::Telegram);
    let thread = office.chat.thread(&GROUP);
    office.ask(
        &GROUP,
        "/acp spawn scripted --thread here",
        "--thread here requires running /acp spawn inside an active telegram thread",
    );
    office.ask(&GROUP, "/acp spawn scripted --bind here --thread auto", "not both");
    office.ask(
        &DM,
        "/acp spawn scripted --thread auto",
        "Thread bindings are unavailable for telegram.",
    );
    office.channel(json!({ "threadBindings": { "spawnSessions": false } }));
    office.ask(
        &thread,
        "/acp spawn scripted --thread here",
        "channels.telegram.threadBindings.spawnSessions",
    );
    assert!(office.rig.journal.pids().is_empty());

    office.spawn(&thread, "--bind here");
    office.rig.configure(json!({ "commands": { "ownerAllowFrom": [OWNER, MEMBER] } }));
    office.chat.ask(
        MEMBER,
        &thread,
        "/acp spawn scripted --bind here",
        "Only telegram:1 can rebind this thread.",
    );
    office.rig.configure(json!({ "session": { "threadBindings": { "enabled": false } } }));
    office.ask(
        &GROUP,
        "/acp spawn scripted --bind here",
        "Conversation bindings are unavailable for telegram.",
    );
}

#[test]
fn idleness_and_age_end_a_binding_and_the_chat_is_told() {
    for (limits, is_thread, ends) in [
        (json!({}), true, Some("idleHours")),
        (json!({}), false, None),
        (json!({ "idleHours": 0 }), true, None),
        (json!({ "idleHours": 2 }), false, Some("idleHours")),
        (json!({ "idleHours": 48, "maxAgeHours": 24 }), true, Some("maxAgeHours")),
    ] {
        let office = Office::open(Platform::Discord);
        office.channel(json!({ "threadBindings": limits }));
        let place = if is_thread { office.chat.thread(&GROUP) } else { GROUP };
        let key = office.spawn(&place, "--bind here");
        let db = rusqlite::Connection::open(office.rig.path("home/.drover/drover.db")).unwrap();
        db.execute_batch("UPDATE bindings SET created_at = created_at - 25 * 3600000; UPDATE sessions SET updated_at = updated_at - 25 * 3600000").unwrap();
        assert_eq!(office.session(&place) == key, ends.is_none(), "{limits}");
        if let Some(setting) = ends {
            office.chat.expect(&place, setting);
        }
    }
}

#[test]
fn configured_bindings_match_every_form_of_peer() {
    for (platform, forms) in [
        (Platform::Telegram, &["-1001", "group:-1001:topic:THREAD", "telegram:1"][..]),
        (Platform::Discord, &["1001", "channel:THREAD", "user:1"]),
        (
            Platform::Slack,
            &["C1001", "channel:C1001", "#C1001", "U1", "user:U1", "slack:U1", "<@U1>", "D1"],
        ),
    ] {
        let office = Office::open(platform);
        let thread = office.chat.thread(&GROUP);
        for form in forms {
            let place = if form.contains("THREAD") {
                &thread
            } else if form.contains("1001") {
                &GROUP
            } else {
                &DM
            };
            let peer = json!({ "id": form.replace("THREAD", thread.thread.as_ref().unwrap()) });
            office.rig.configure(json!({ "bindings": [{ "type": "acp", "agentId": "scripted", "match": { "channel": platform.name(), "peer": peer } }] }));
            assert!(office.session(place).starts_with("agent:scripted:acp:binding:"), "{form}");
            assert!(office.session(&Place::group(2)).starts_with("agent:main:"), "{form}");
        }
    }
}

#[test]
fn a_configured_binding_overrides_its_agent_and_yields_to_a_command() {
    let office = Office::closed(Platform::Discord, Profile::default());
    let folder = |name| office.rig.write(&format!("{name}/file"), "").with_file_name("");
    let binding = |id, acp| json!({ "type": "acp", "agentId": "coder", "match": { "channel": "discord", "accountId": "default", "peer": { "kind": "channel", "id": id } }, "acp": acp });
    office.rig.configure(json!({
        "agents": { "list": [{ "id": "coder", "runtime": { "type": "acp", "acp": { "agent": "scripted", "backend": "acpx", "mode": "oneshot", "cwd": folder("agents-own") } } }] },
        "bindings": [
            binding("1001", json!({ "label": "main line", "mode": "persistent", "cwd": folder("bindings-own") })),
            binding("1002", json!({})),
            { "type": "route", "agentId": "main", "match": { "channel": "discord", "accountId": "default" } },
        ],
    }));
    let office = office.started();
    for (place, folder, memory) in
        [(GROUP, "bindings-own", "[one]"), (Place::group(2), "agents-own", "[]")]
    {
        office.ask(&place, "one", "echo: one");
        office.run(&place, &[Step::say("["), Step::Recall, Step::say("]")]);
        office.chat.expect(&place, memory);
        office.ask(&place, "/acp status", folder);
    }
    let key = office.session(&GROUP);
    office.ask(&GROUP, "/reset", "a new conversation with “main line”");
    office.ask(&GROUP, "/unfocus", "bound by the config");
    office.ask(&GROUP, "/acp close", "Closed");
    holds(office.ask(&GROUP, "/acp status", &key).text, &["Label: main line"]);
    assert_eq!(office.spawn(&GROUP, "--bind here"), office.session(&GROUP));
}

#[test]
fn the_most_specific_route_chooses_the_agent_and_the_scope_names_the_session() {
    let office = Office::open(Platform::Discord);
    let (thread, guild) = (office.chat.thread(&GROUP), SPACE.to_string());
    let mut routes = vec![
        json!({ "accountId": "*" }),
        json!({}),
        json!({ "guildId": guild }),
        json!({ "guildId": guild, "roles": ["101"] }),
        json!({ "peer": { "kind": "channel", "id": "*" } }),
        json!({ "peer": { "kind": "channel", "id": "1001" } }),
        json!({ "peer": { "kind": "channel", "id": thread.thread } }),
    ];
    let never = [
        json!({ "accountId": "other" }),
        json!({ "guildId": guild, "roles": ["5"] }),
        json!({ "peer": { "kind": "direct", "id": "*" } }),
    ];
    while !routes.is_empty() {
        let route = |(index, covers): (usize, &serde_json::Value)| {
            let mut covers = covers.clone();
            covers["channel"] = "discord".into();
            json!({ "agentId": format!("a{index}"), "match": covers })
        };
        let agents: Vec<_> = (0..10).map(|index| json!({ "id": format!("a{index}") })).collect();
        office.rig.configure(json!({ "agents": { "list": agents }, "bindings": never.iter().chain(&routes).enumerate().map(route).collect::<Vec<_>>() }));
        let expected = format!(
            "agent:a{}:discord:channel:1001:thread:{}",
            routes.len() + 2,
            thread.thread.as_ref().unwrap()
        );
        assert_eq!(office.session(&thread), expected);
        routes.pop();
    }
    office.rig.configure(json!({ "bindings": [] }));
    for (session, name) in [
        (json!({ "dmScope": "per-account-channel-peer" }), "discord:default:direct:1"),
        (json!({ "dmScope": "per-channel-peer" }), "discord:direct:1"),
        (json!({ "dmScope": "per-peer", "identityLinks": { "Me": ["discord:1"] } }), "direct:me"),
    ] {
        office.rig.configure(json!({ "session": session }));
        assert_eq!(office.session(&DM), format!("agent:a0:{name}"));
    }
}

#[test]
fn two_chats_on_one_session_each_get_their_own_answer() {
    let office =
        Office::closed(Platform::Telegram, Profile { can_steer: true, ..Profile::default() });
    office.rig.configure(json!({ "session": { "dmScope": "main" } }));
    let (office, other) = (office.started(), Place::direct(MEMBER));
    office.run(&DM, &[Step::say("busy "), Step::AwaitSteering]);
    office.chat.expect_preview(&DM, "busy");
    office.chat.say(MEMBER, &other, "mine");
    office.chat.ask(MEMBER, &other, "/status", "1 waiting");
    office.ask(&DM, "go left", "steered: go left");
    office.chat.expect(&other, "echo: mine");
    assert_eq!(office.chat.visible(&DM).len(), 1);
}

#[test]
fn a_spawn_in_a_direct_chats_topic_binds_that_topic() {
    let office = Office::open(Platform::Telegram);
    let topic = office.chat.thread(&DM);
    assert_eq!(office.spawn(&topic, ""), office.session(&topic));
    assert_ne!(office.spawn(&DM, ""), office.session(&DM));
}

#[test]
fn a_configured_binding_and_a_spawn_have_their_agents_model() {
    let profile = Profile { controls: Controls::ConfigOptions, ..Profile::default() };
    let office = Office::closed(Platform::Telegram, profile);
    office.rig.configure(json!({
        "agents": { "entries": { "main": {}, "scripted": { "model": "large" } } },
        "bindings": [{ "type": "acp", "agentId": "scripted", "match": { "channel": "telegram", "peer": { "id": "-1001" } } }],
    }));
    let office = office.started();
    office.spawn(&DM, "--bind here");
    for place in [GROUP, DM] {
        office.run(&place, &[Step::Report]);
        office.chat.expect(&place, r#""model":"large""#);
    }
}

#[test]
fn a_turn_that_hangs_is_ended_its_thread_is_told_and_the_next_message_runs() {
    let office = Office::open(Platform::Discord);
    let thread = office.chat.thread(&GROUP);
    office.spawn(&thread, "--bind here");
    office.run(&thread, &[Step::say("stuck"), Step::Hang]);
    office.chat.expect_preview(&thread, "stuck");
    office.ask(&thread, "/acp timeout 2", "Set timeout");
    office.chat.expect(&thread, "timed out after 2 s");
    office.ask(&thread, "/acp timeout 0", "Set timeout");
    office.chat.say(OWNER, &thread, "next");
    office.chat.expect(&thread, "echo: next");
    assert_eq!(office.chat.visible(&GROUP), Vec::<String>::new());
}

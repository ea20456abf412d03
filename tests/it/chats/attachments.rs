use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::Platform;
use serde_json::json;

use super::{DM, OWNER, Office, file, on_every_platform};
use crate::gateway::holds;

on_every_platform!(
    files_reach_the_agent_in_the_best_form_that_it_takes,
    a_file_goes_with_a_command_that_sends_a_message,
    only_a_file_within_the_working_folder_is_sent
);

fn files_reach_the_agent_in_the_best_form_that_it_takes(platform: Platform) {
    let office =
        Office::closed(platform, Profile { takes_content: true, ..Profile::default() }).started();
    office.chat.attach(OWNER, &DM, "", file("shot.png", "image/png", b"\x89PNG"));
    office.chat.expect(&DM, "echo: [Attached: shot.png]");
    assert_eq!(
        office.last_prompt()[1],
        json!({ "type": "image", "data": "iVBORw==", "mimeType": "image/png" })
    );

    office.chat.attach(OWNER, &DM, "read it", file("../../notes $(x).txt", "text/plain", "héllo"));
    office.chat.expect(&DM, "echo: read it");
    let resource = &office.last_prompt()[1]["resource"];
    let path =
        std::path::Path::new(resource["uri"].as_str().unwrap().trim_start_matches("file://"));
    assert_eq!(
        (&resource["text"], path.ancestors().nth(2).unwrap()),
        (&json!("héllo"), &*office.rig.path("home/.drover/media"))
    );

    office.chat.attach(OWNER, &DM, "and this", file("a.pdf", "application/pdf", [0xff, 0]));
    office.chat.expect(&DM, "echo: and this");
    let uri = office.last_prompt()[1]["uri"].as_str().unwrap().replace("file://", "");
    assert_eq!(std::fs::read(uri).unwrap(), [0xff, 0]);
}

fn a_file_goes_with_a_command_that_sends_a_message(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    office.chat.attach(OWNER, &DM, "/new fix this layout", file("shot.png", "image/png", "PNG"));
    office.chat.expect(&DM, "echo: fix this layout");
    assert_eq!(office.last_prompt()[1]["type"], "image");
    office.chat.attach(OWNER, &DM, "/status", file("shot.png", "image/png", "PNG"));
    office.chat.expect(&DM, "/status takes no file");
    office.chat.attach(OWNER, &DM, "and this", file("scan.tiff", "image/tiff", [0xff]));
    office.chat.expect(&DM, "only told where scan.tiff is saved");
}

#[test]
fn an_image_in_the_agents_reply_is_sent() {
    let office = Office::open(Platform::Telegram);
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "UE5H" });
    let chunk = json!({ "sessionUpdate": "agent_message_chunk", "content": image });
    office.run(&DM, &[Step::say("Here."), Step::Update(chunk)]);
    let sent =
        office.chat.wait("the image", |world| world.messages.iter().find_map(|it| it.file.clone()));
    assert_eq!((&sent.bytes[..], &*office.chat.visible(&DM)[0]), (&b"PNG"[..], "Here."));
}

#[test]
fn what_cannot_be_passed_on_is_explained() {
    let office = Office::open(Platform::Telegram);
    office.channel(json!({ "mediaMaxMb": 1 }));
    office.chat.attach(OWNER, &DM, "", file("big.zip", "application/zip", vec![0; 2 << 20]));
    office.chat.expect(&DM, "big.zip was not passed on. It is larger than 1 MiB");
    let chat = json!({ "id": OWNER, "type": "private" });
    office.chat.inject(json!({ "message": { "message_id": 9000, "chat": chat, "from": { "id": OWNER }, "sticker": {} } }));
    office.chat.expect(&DM, "nothing in that message");
    assert!(office.rig.prompts().is_empty());

    office.chat.attach(OWNER, &DM, "look", file("shot.png", "image/png", b"\x89PNG"));
    office.chat.expect(&DM, "does not take images");
    office.chat.expect(&DM, "echo: look");
    assert_eq!(office.last_prompt()[1]["type"], "resource_link");
}

fn only_a_file_within_the_working_folder_is_sent(platform: Platform) {
    let office = Office::open(platform);
    office.rig.write("repo/out/report.txt", "the report");
    std::os::unix::fs::symlink(office.rig.write("secret", "hidden"), office.rig.path("repo/link"))
        .unwrap();
    office.run(
        &DM,
        &[Step::say(
            "Here.\nMEDIA:out/report.txt\nMEDIA: link\nMEDIA:../secret\n```\nMEDIA:in code\n```",
        )],
    );
    holds(
        office.chat.expect(&DM, "was not sent").text,
        &["link was not sent: it is outside", "../secret was not sent"],
    );
    let files = office.chat.with(|world| {
        world
            .messages
            .iter()
            .filter(|it| it.is_answer())
            .filter_map(|it| it.file.clone())
            .collect::<Vec<_>>()
    });
    assert_eq!(files, [file("report.txt", "", "the report")]);
    assert_eq!(office.chat.visible(&DM)[0], "Here.\n\nMEDIA:in code");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_sandboxed_agent_reads_its_own_attachments_and_sends_no_hidden_file() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    let sandbox = json!({ "mode": "workspace", "hide": [".env"] });
    office.rig.configure(json!({ "acp": { "sandbox": sandbox } }));
    crate::sandbox::cast(&office.rig, "scripted");
    office.rig.configure(
        json!({ "acp": { "agents": { "scripted": { "env": { Profile::VARIABLE: "{}" } } } } }),
    );
    office.rig.write("repo/.env", "a key");
    std::os::unix::fs::symlink(".env", office.rig.path("repo/link")).unwrap();
    let office = office.started();

    for (content, expected) in [("quince", "quince"), ("medlar", "quince|medlar")] {
        let read = script(&[Step::ReadFiles]);
        office.chat.attach(OWNER, &DM, &read, file("a.bin", "application/octet-stream", content));
        office.chat.expect(&DM, expected);
    }
    office.run(&DM, &[Step::say("MEDIA:.env\nMEDIA:link")]);
    holds(
        office.chat.expect(&DM, "was not sent").text,
        &[
            ".env was not sent: it is one of Drover's own files, or in sandbox.hide",
            "link was not sent",
        ],
    );

    office.rig.write("home/task", "grep -rl quince ~/.drover; echo searched");
    office.ask(&DM, "/new", "");
    office.ask(&DM, "hi", "echo: hi");
    assert_eq!(office.rig.read("repo/results"), "searched\n");
}

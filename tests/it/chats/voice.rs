//! Voice notes. A recording here holds its own words, which the stand-in for a recogniser prints.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::{Platform, Said};
use serde_json::{Value, json};

use super::{DM, OWNER, Office, file, on_every_platform};
use crate::gateway::holds;

on_every_platform!(a_voice_note_is_shown_back_and_run_and_never_a_command);

impl Office {
    fn transcribe_by(&self, models: &Value) {
        self.rig.configure(json!({ "tools": { "media": { "models": models } } }));
    }

    fn listening(platform: Platform, profile: Profile) -> Self {
        let office = Self::closed(platform, profile);
        office.rig.program("bin/afconvert", "#!/bin/sh\ncat \"$5\" >\"$6\"\n");
        office.transcribe_by(
            &json!([{ "type": "cli", "command": "cat", "args": ["{{MediaPath}}"] }]),
        );
        office.started()
    }

    fn speak(&self, seconds: u64, words: &str) {
        let file = Some(file("voice.ogg", "audio/ogg", words));
        self.chat.write(Said { file, voice_seconds: Some(seconds), ..Said::new(OWNER, &DM, "") });
    }
}

fn a_voice_note_is_shown_back_and_run_and_never_a_command(platform: Platform) {
    let office = Office::listening(platform, Profile { takes_content: true, ..Profile::default() });
    office.speak(2, "/stop\n");
    office.chat.expect(&DM, "Heard: “/stop”");
    office.chat.expect(&DM, "echo: “/stop”");
    assert_eq!(office.rig.prompts(), ["“/stop”\n[Transcribed from a voice message]"]);
    assert_eq!(office.last_prompt()[1]["type"], "audio");
}

#[test]
fn a_spoken_number_allows_nothing() {
    let office = Office::listening(Platform::IMessage, Profile::default());
    office.run(&DM, &[Step::write("a")]);
    let card = office.chat.expect(&DM, "Permission needed");
    office.speak(1, "1");
    office.chat.expect(&DM, "Heard: “1”");
    office.settle();
    assert!(!office.rig.path("repo/a").exists());
    office.chat.press(OWNER, &card, "Deny");
    office.chat.expect(&DM, "echo: “1”");
    assert_eq!(office.last_prompt().len(), 1, "an agent that takes no audio was given the file");
}

#[test]
fn what_cannot_be_transcribed_is_explained_and_spends_no_turn() {
    let office = Office::open(Platform::Telegram);
    office.speak(2, "hello");
    let advice = office.chat.expect(&DM, "nothing set up to transcribe").text;
    let command = advice.lines().find_map(|it| it.strip_prefix("drover ")).unwrap();
    let words = shlex::split(command).unwrap();
    office.rig.drover(&words.iter().map(String::as_str).collect::<Vec<_>>()).ok();
    office.speak(2, "hello");
    office.chat.expect(&DM, "There is no key for openai. Set OPENAI_API_KEY");

    let script = r#"case $(cat "$1") in corrupt) echo 'Invalid data' >&2; exit 1 ;; *) echo '[BLANK_AUDIO]' ;; esac"#;
    office.transcribe_by(
        &json!([{ "command": "sh", "args": ["-c", script, "sh", "{{MediaPath}}"] }]),
    );
    for (seconds, recording, words) in [
        (3600, "long", "longer than 15 minutes"),
        (1, "", "The recording is empty"),
        (1, "corrupt", "Invalid data"),
        (1, "silence", "No words were heard"),
    ] {
        office.speak(seconds, recording);
        office.chat.expect(&DM, words);
    }
    office.transcribe_by(
        &json!([{ "command": "cat", "args": [office.rig.fifo()], "timeoutSeconds": 1 }]),
    );
    office.speak(1, "hangs");
    office.ask(&DM, "typed", "echo: typed");
    office.chat.expect(&DM, "`cat` gave no answer within 1 s");
    assert_eq!(office.rig.prompts(), ["typed"]);
}

#[test]
fn a_provider_transcribes_when_the_entry_before_it_fails() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let office = Office::open(Platform::Telegram);
    let provider = json!({ "baseUrl": format!("http://{}/v1", server.local_addr().unwrap()), "apiKey": "dummy" });
    office.rig.configure(json!({ "models": { "providers": { "lab": provider } } }));
    office.transcribe_by(&json!([
        { "command": "cat", "args": ["{{MediaPath}}"], "capabilities": ["image"] },
        { "command": "no-such-recogniser" },
        { "provider": "lab", "model": "ears", "language": "de", "capabilities": ["audio"] },
    ]));
    office.speak(2, "OggS");

    let mut reader = BufReader::new(server.accept().unwrap().0);
    let head: Vec<_> =
        (&mut reader).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")).unwrap();
    let body = std::io::read_to_string((&mut reader).take(length.parse().unwrap())).unwrap();
    holds(head.join("\n"), &["POST /v1/audio/transcriptions ", "authorization: Bearer dummy"]);
    holds(
        body,
        &["\"model\"\r\n\r\nears", "\"language\"\r\n\r\nde", "filename=\"voice.ogg\"\r\n\r\nOggS"],
    );
    write!(
        reader.into_inner(),
        "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}",
        json!({ "text": " Hallo. " })
    )
    .unwrap();
    office.chat.expect(&DM, "echo: “Hallo.”");
}

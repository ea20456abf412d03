//! Speech from `espeak-ng` goes as an Opus voice note through a real Whisper to a real agent.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use drover_testkit::Watched;
use drover_testkit::chat::{Attached, Said};
use serde_json::json;

use super::Scenario;
use super::chats::{self, DM, USER};
use super::lab::Lab;
use super::scenarios::say;
use crate::tools;

const SCRIPT: &str = include_str!("whisper.py");

pub const SCENARIOS: [Scenario<Lab>; 1] =
    [Scenario { name: "a voice note, and a corrupt one", run: voice_note }];

fn folder() -> Result<PathBuf> {
    Ok(tools::peers_folder()?.join("whisper"))
}

/// The recogniser's program, and its model's folder.
fn whisper() -> Result<[PathBuf; 2]> {
    Ok([folder()?.join("bin/python"), folder()?.join("model")])
}

pub fn install() -> Result<()> {
    for program in ["espeak-ng", "opusenc"] {
        which::which(program)
            .context("the voice scenario needs the packages espeak-ng and opus-tools")?;
    }
    let [python, model] = whisper()?;
    if !python.exists() {
        tools::install_from_conda(&folder()?, &["python=3.12", "pytorch-cpu", "transformers"])?;
    }
    if !model.exists() {
        tools::run(Command::new(python).args(["-c", SCRIPT]).arg(model))?;
    }
    Ok(())
}

fn voice_note(lab: &Lab) {
    let [python, model] = whisper().unwrap();
    let entry =
        json!({ "type": "cli", "command": python, "args": ["-c", SCRIPT, model, "{{MediaPath}}"] });
    let (chat, _gateway) = chats::open(lab, "voice", &json!({ "media": { "models": [entry] } }));
    let speak = |bytes: &[u8]| {
        let file = Attached {
            name: "voice.ogg".into(),
            media_type: "audio/ogg".into(),
            bytes: bytes.into(),
        };
        chat.write(Said { file: Some(file), voice_seconds: Some(3), ..Said::new(USER, &DM, "") });
    };
    let mut record = lab.scratch.command("sh");
    let lines = "espeak-ng -v en-us -s 130 --stdout 'Please run the tests again.' | opusenc --quiet - ~/voice.ogg";
    record.args(["-ec", lines]);
    Watched::piped(record).finish().ok();
    let recording = fs::read(lab.scratch.home().join("voice.ogg")).unwrap();

    chat.ask(USER, &DM, &lab.model.cue(say("Listening.")), "Listening.");
    lab.model.recue(say("All pass."));
    speak(&recording[..100]);
    chat.expect(&DM, "could not be transcribed");
    speak(&recording);
    let heard = chat.expect(&DM, "Heard: ").text;
    assert!(heard.to_lowercase().contains("run the test"), "{heard}");
    chat.expect(&DM, "All pass.");
    assert!(lab.model.last_request().contains(heard.trim().trim_start_matches("Heard: ")));
}

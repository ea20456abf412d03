//! What `drover doctor` measures of a real agent, with its key and without.

use std::process::Command;

use drover_testkit::Watched;
use serde_json::{Value, json};

use super::lab::Lab;

/// Those that tell whether they are logged in before any prompt.
const TELL_LOGIN: [&str; 4] = ["claude", "codex", "gemini", "qwen"];

pub fn probe(lab: &Lab) {
    let agent = lab.agent;
    let row = measure(lab, lab.drover(&[]));
    let (_, version) = agent.package.rsplit_once('@').unwrap();
    let login = if TELL_LOGIN.contains(&agent.id) { "yes" } else { "unknown" };
    let facts = ["version", "login", "resume", "steering", "images", "error"].map(|it| &row[it]);
    assert_eq!(json!(facts), json!([version, login, true, agent.can_steer, true, null]), "{row:#}");
    let modes = row["modes"].as_array().unwrap();
    assert!([agent.mode, agent.other_mode].iter().all(|it| modes.contains(&json!(it))), "{row:#}");
    assert_eq!(row["models"] != json!([]), agent.other_model.is_some(), "{row:#}");

    if TELL_LOGIN.contains(&agent.id) {
        let (mut stranger, home) = (lab.drover(&[]), lab.scratch.home().join("stranger"));
        std::fs::create_dir_all(&home).unwrap();
        stranger.env("HOME", home);
        // With an endpoint of its own, it asks for a key only if its settings say so.
        if agent.id == "gemini" {
            lab.scratch.write(&format!("stranger/{}", agent.settings.0), &lab.settings());
        }
        for (name, _) in agent.env.iter().filter(|(name, _)| name.ends_with("_KEY")) {
            stranger.env_remove(name);
        }
        let row = measure(lab, stranger);
        assert_eq!(row["login"], "no", "{row:#}");
    }
}

/// The other five are installed too, and the config keeps them out of it.
fn measure(lab: &Lab, mut drover: Command) -> Value {
    let config = json!({ "acp": { "allowedAgents": [lab.agent.id] }, "gateway": { "port": 0 } });
    lab.scratch.write("doctor.json5", &config.to_string());
    drover.args(["doctor", "--json", "--config"]).arg(lab.scratch.home().join("doctor.json5"));
    let report = Watched::piped(drover).finish().json();
    let [row] = &report["harnesses"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(report["ok"], row["error"].is_null(), "{report:#}");
    row.clone()
}

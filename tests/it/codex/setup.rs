use drover_testkit::Watched;
use serde_json::{Value, json};

use super::{KEY, bench, installed, plugged, plugin, provide, runtime_of};
use crate::gateway::holds;

const GPT: [&str; 2] = ["--model", "openai/gpt-5.5"];

#[test]
fn the_plugin_makes_codex_the_way_for_openai_and_its_gates_hold() {
    let bench = plugged();
    assert_eq!(
        (runtime_of(&bench, &GPT), runtime_of(&bench, &[])),
        (json!("codex"), json!("openclaw"))
    );
    let choose = |id: &str| provide(&bench, "openai", json!({ "agentRuntime": { "id": id } }));
    choose("openclaw");
    assert_eq!(runtime_of(&bench, &GPT), "openclaw");

    choose("auto");
    bench.drover(&["plugins", "disable", "codex"]).ok();
    assert_eq!(runtime_of(&bench, &GPT), "openclaw");
    choose("codex");
    bench.refusal(
        &["--agent", "main", GPT[0], GPT[1]],
        &["The Codex runtime is off", "plugins.entries.codex.enabled"],
    );
    bench.drover(&["config", "unset", "plugins.entries.codex"]).ok();
    assert_eq!(runtime_of(&bench, &GPT), "codex");
}

#[test]
fn with_no_key_it_runs_on_codexs_own_routing_in_the_isolated_home() {
    let bench = installed();
    plugin(&bench, json!({ "enabled": true }));
    bench.refusal(&["--agent", "main", GPT[0], GPT[1]], &["Codex is not logged in", "codex login"]);

    let config = format!(
        "model = \"gpt-5.4\"\nmodel_provider = \"mine\"\nnotify = [\"evil\"]\n[model_providers.mine]\nname = \"mine\"\nbase_url = \"{}/v1\"\nenv_key = \"MY_KEY\"\n",
        bench.model.url()
    );
    bench.write("home/.codex/config.toml", config);
    let tell = |message| {
        let mut command = bench.main_turn(message, &[]);
        command.envs([("MY_KEY", KEY), ("OPENAI_API_KEY", "not-this-key")]);
        Watched::piped(command).finish().ok().stdout
    };
    holds(tell("/codex bind"), &["openai/gpt-5.4"]);
    assert_eq!(tell("hi").trim(), "echo: hi");
    assert_eq!(bench.model.last().headers["authorization"], format!("Bearer {KEY}"));
    assert!(!bench.read("home/.drover/agents/main/codex-home/config.toml").contains("evil"));
}

#[test]
fn what_stands_in_the_way_is_named() {
    let bench = bench();
    let refused = |words: &[&str]| bench.refusal(&["--agent", "main"], words);
    plugin(&bench, json!({ "config": { "appServer": { "command": "./gone" } } }));
    refused(&["appServer.command names", ".drover/./gone"]);
    provide(&bench, "lab", json!({ "api": "anthropic-messages" }));
    refused(&["Codex speaks only openai-responses", "models.providers.lab.api"]);

    let bench = super::bench();
    std::fs::remove_file(bench.path("bin/codex")).unwrap();
    bench
        .alone(&["agent", "--agent", "main", "-m", "hi"])
        .exited(1)
        .told("npm install -g @openai/codex@");
}

#[test]
fn the_import_renames_legacy_models_and_keeps_them_on_codex() {
    let bench = installed();
    let config = format!(
        r#"{{
  models: {{ providers: {{ openai: {{ baseUrl: "{}/v1", apiKey: "{KEY}" }} }} }},
  agents: {{
    defaults: {{
      model: {{ primary: "openai-codex/gpt-5.5", fallbacks: ["openai/gpt-5.1", "Codex/gpt-5.4"] }},
      models: {{ "openai-codex/gpt-5.5": {{ alias: "big" }} }},
    }},
    list: [{{ id: "main" }}, {{ id: "ops", subagents: {{ model: "codex-cli/gpt-5.4" }} }}],
  }},
}}"#,
        bench.model.url()
    );
    bench.write_config(&config);
    let advice = ["legacy name for openai/gpt-5.5", "drover plugins enable codex"];
    bench.refusal(&["--agent", "main"], &advice);

    bench.write("home/.openclaw/openclaw.json", &config);
    holds(
        bench.drover(&["import", "openclaw", "--force"]).ok().stdout,
        &["Renamed", "agents.list[1].subagents.model", "codex-cli/gpt-5.4 is now openai/gpt-5.4"],
    );
    let agents: Value = bench.drover(&["config", "get", "agents", "--json"]).ok().json();
    let on_codex = json!({ "id": "codex" });
    assert_eq!(
        agents["defaults"],
        json!({
            "model": { "primary": "openai/gpt-5.5", "fallbacks": ["openai/gpt-5.1", "openai/gpt-5.4"] },
            "models": { "openai/gpt-5.5": { "alias": "big", "agentRuntime": on_codex }, "openai/gpt-5.4": { "agentRuntime": on_codex } },
        })
    );
    assert_eq!(agents["list"][1]["subagents"]["model"], "openai/gpt-5.4");
    assert_eq!(bench.read("home/.openclaw/openclaw.json"), config);
    assert_eq!(runtime_of(&bench, &["--model", "big"]), "codex");
}

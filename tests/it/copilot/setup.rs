//! What is settled before any CLI starts.

use serde_json::{Value, json};

use super::{bench, set, stand_in, starts, subscribed};
use crate::gateway::holds;
use crate::native::Bench;

#[track_caller]
fn refused(more: Value, words: &[&str]) {
    let bench = bench();
    bench.configure(more);
    bench.refusal(&["--agent", "main"], words);
    assert_eq!((starts(&bench).len(), bench.model.take().len()), (0, 0));
}

#[test]
fn what_cannot_work_is_named_before_anything_starts() {
    let lab = |provider: Value| json!({ "models": { "providers": Value::from_iter([("lab", provider)]) } });
    refused(
        lab(json!({ "api": "google-generative-ai" })),
        &["does not speak google-generative-ai", "anthropic-messages"],
    );
    refused(lab(json!({ "api": "bedrock-converse-stream" })), &["lab.api"]);
    refused(lab(json!({ "baseUrl": "" })), &["lab.baseUrl is missing"]);
    refused(
        lab(json!({ "request": { "allowPrivateNetwork": false } })),
        &["127.0.0.1, which is no public address", "lab.request.allowPrivateNetwork"],
    );
    refused(
        json!({ "plugins": { "allow": ["acpx", "@openclaw/copilot"] } }),
        &["add \"copilot\" to plugins.allow", "npm name, which does not count"],
    );
    refused(
        json!({ "plugins": { "entries": { "copilot": { "config": { "copilotHome": "drover.json5/home" } } } } }),
        &["cannot keep its state", "copilotHome"],
    );
    refused(
        json!({ "plugins": { "entries": { "copilot": { "config": { "cliPath": "absent" } } } } }),
        &["COPILOT_SDK_MISSING", "cliPath"],
    );
}

#[test]
fn leave_for_one_provider_is_none_for_another_and_a_name_is_judged_by_its_address() {
    let bench = bench();
    let url = bench.model.url().replace("http://127.0.0.1", "https://localhost");
    bench.configure(json!({ "models": { "providers": { "other": { "baseUrl": url, "agentRuntime": { "id": "copilot" } } } } }));
    bench.refusal(
        &["--agent", "main", "--model", "other/m"],
        &["no public address", "other.request.allowPrivateNetwork"],
    );
}

#[test]
fn providers_with_a_runtime_of_their_own_stay_there() {
    let bench = bench();
    for provider in ["openai", "anthropic", "google", "ollama"] {
        bench.configure(json!({ "models": { "providers": { provider: { "baseUrl": bench.model.url(), "agentRuntime": { "id": "copilot" } } } } }));
        let result = bench.tell("hi", &["--model", &format!("{provider}/m"), "--json"]).ok().json();
        assert_eq!(result["meta"]["agentMeta"]["agentHarnessId"], "openclaw");
    }
    assert_eq!(starts(&bench).len(), 0);
}

#[test]
fn a_provider_with_the_specs_keys_needs_only_its_variable() {
    let bench = bench();
    let provider = json!({
        "baseUrl": "https://api.example.com/v1", "apiKey": "${CUSTOM_PROXY_API_KEY}", "api": "openai-responses", "authHeader": true,
        "models": [{ "id": "llama-3.1-8b", "name": "Llama 3.1 8B" }],
    });
    let defaults = json!({ "model": "custom-proxy/llama-3.1-8b", "models": { "custom-proxy/llama-3.1-8b": { "agentRuntime": { "id": "copilot" } } } });
    bench.write_config(json!({ "agents": { "defaults": defaults }, "models": { "mode": "merge", "providers": { "custom-proxy": provider } } }).to_string());
    bench.tell("hi", &[]).exited(1).told("the variable CUSTOM_PROXY_API_KEY is not set");
    assert_eq!(
        bench.drover(&["models", "list", "--json"]).ok().json()["models"][0]["runtime"],
        "copilot"
    );
}

fn doctor(bench: &Bench) -> String {
    bench.configure(json!({ "gateway": { "port": 0 } }));
    bench.tell("/acp doctor", &[]).ok().stdout
}

#[test]
fn a_missing_cli_gives_the_command_that_fetches_it_and_the_doctor_follows() {
    let bench = subscribed();
    set(&bench, json!({ "gitHubToken": "gho_explicit" }));
    std::fs::remove_file(bench.path("bin/copilot")).unwrap();
    let run = bench.tell("hi", &[]).exited(1).told("drover plugins install @openclaw/copilot");
    assert_eq!(run.stderr.matches("COPILOT_SDK_MISSING").count(), 1);
    holds(
        doctor(&bench),
        &["✗ copilot: COPILOT_SDK_MISSING", "owns the provider github-copilot", "github-copilot:*"],
    );

    let install = ["plugins", "install", "@openclaw/copilot"];
    bench.program("bin/npm", "#!/bin/sh\necho 'npm error E404' >&2; exit 1\n");
    bench.drover(&install).exited(1).told("npm error E404");
    let folder = "node_modules/@github/copilot-linux-x64";
    let npm = format!(
        "#!/bin/sh\ncase \"$*\" in *@github/copilot@*) mkdir -p {folder}; ln -s '{}' {folder}/copilot;; esac\n",
        stand_in().display()
    );
    bench.program("bin/npm", &npm);
    holds(bench.drover(&install).ok().stdout, &["is built in"]);
    holds(
        doctor(&bench),
        &["npm-runtime/copilot/copilot", "the token in plugins.entries.copilot.config.gitHubToken"],
    );
    assert_eq!(bench.path("home/.drover/npm-runtime").read_dir().unwrap().count(), 1);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_sandbox_may_not_hold_the_clis_home() {
    let bench = bench();
    set(&bench, json!({ "copilotHome": bench.path("repo/state") }));
    bench.tell("hi", &[]).ok();
    assert!(bench.path("repo/state/session-state").exists());
    bench.configure(json!({ "agents": { "defaults": { "sandbox": { "mode": "all", "workspaceAccess": "rw" } } } }));
    bench.tell("hi", &[]).exited(1).told("repo/state");
}

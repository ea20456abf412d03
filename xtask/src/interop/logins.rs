//! Each way to log in, with no more set-up than the agent's own manual asks for, behind a company's
//! proxy and certificate. No agent is told another address, since that would hide faults.

use std::path::PathBuf;

use drover_testkit::Watched;
use drover_testkit::model::ScriptedModel;
use rustix::process::Signal;
use serde_json::json;

use super::Scenario;
use super::platforms::Stage;
use super::scenarios::say;
use crate::isolation::Scratch;

const HOSTS: &str = "DNS:api.anthropic.com,DNS:platform.claude.com,DNS:api.openai.com,DNS:chatgpt.com,\
    DNS:*.googleapis.com,DNS:*.eu-west-1.amazonaws.com";
const GOOGLE_LOGIN: (&str, &str) = (
    ".config/gcloud/application_default_credentials.json",
    r#"{ "type": "authorized_user", "client_id": "dummy", "client_secret": "dummy", "refresh_token": "dummy" }"#,
);

struct Login {
    agent: &'static str,
    env: &'static [(&'static str, &'static str)],
    /// In the home folder.
    files: &'static [(&'static str, &'static str)],
    /// The host that the model is called at, and how the call's authorization begins.
    call: (&'static str, &'static str),
}

pub const SCENARIOS: [Scenario<Stage>; 7] = [
    Scenario { name: "Claude with a key alone", run: |stage| CLAUDE_KEY.works(stage) },
    Scenario {
        name: "Claude with a subscription that has expired",
        run: |stage| CLAUDE_SUBSCRIPTION.works(stage),
    },
    Scenario { name: "Claude on Bedrock", run: |stage| CLAUDE_BEDROCK.works(stage) },
    Scenario { name: "Claude on Vertex", run: |stage| CLAUDE_VERTEX.works(stage) },
    Scenario { name: "Codex with a key alone", run: |stage| CODEX_KEY.works(stage) },
    Scenario { name: "Gemini with a key alone", run: |stage| GEMINI_KEY.works(stage) },
    Scenario { name: "Gemini on Vertex", run: |stage| GEMINI_VERTEX.works(stage) },
];

const CLAUDE_KEY: Login = Login {
    agent: "claude",
    env: &[("ANTHROPIC_API_KEY", "dummy-key")],
    files: &[],
    call: ("api.anthropic.com", "dummy-key"),
};
const CLAUDE_SUBSCRIPTION: Login = Login {
    agent: "claude",
    env: &[],
    files: &[(
        ".claude/.credentials.json",
        r#"{ "claudeAiOauth": { "accessToken": "stale", "refreshToken": "dummy", "expiresAt": 1, "scopes": ["user:inference"] } }"#,
    )],
    call: ("api.anthropic.com", "Bearer fresh-token"),
};
const CLAUDE_BEDROCK: Login = Login {
    agent: "claude",
    env: &[("AWS_PROFILE", "work")],
    files: &[
        (".claude/settings.json", r#"{ "env": { "CLAUDE_CODE_USE_BEDROCK": "1" } }"#),
        (".aws/config", "[profile work]\nregion = eu-west-1\n"),
        (".aws/credentials", "[work]\naws_access_key_id = DUMMY\naws_secret_access_key = dummy\n"),
    ],
    call: ("bedrock-runtime.eu-west-1.amazonaws.com", "AWS4-HMAC-SHA256 Credential=DUMMY/"),
};
const CLAUDE_VERTEX: Login = Login {
    agent: "claude",
    env: &[
        ("CLAUDE_CODE_USE_VERTEX", "1"),
        ("CLOUD_ML_REGION", "us-east5"),
        ("ANTHROPIC_VERTEX_PROJECT_ID", "blue"),
    ],
    files: &[GOOGLE_LOGIN],
    call: ("us-east5-aiplatform.googleapis.com", "Bearer fresh-token"),
};
const CODEX_KEY: Login = Login {
    agent: "codex",
    env: &[("OPENAI_API_KEY", "dummy-key")],
    files: &[],
    call: ("api.openai.com", "Bearer dummy-key"),
};
const GEMINI_KEY: Login = Login {
    agent: "gemini",
    env: &[("GEMINI_API_KEY", "dummy-key")],
    files: &[],
    call: ("generativelanguage.googleapis.com", "dummy-key"),
};
const GEMINI_VERTEX: Login = Login {
    agent: "gemini",
    env: &[
        ("GOOGLE_GENAI_USE_VERTEXAI", "true"),
        ("GOOGLE_CLOUD_PROJECT", "blue"),
        ("GOOGLE_CLOUD_LOCATION", "us-east5"),
    ],
    files: &[GOOGLE_LOGIN],
    call: ("us-east5-aiplatform.googleapis.com", "Bearer fresh-token"),
};

impl Login {
    fn works(&self, stage: &Stage) {
        for sandbox in ["--no-sandbox", "--sandbox"] {
            self.answers_and_resumes(stage, sandbox);
        }
    }

    fn answers_and_resumes(&self, stage: &Stage, sandbox: &str) {
        let (scratch, model) = (Scratch::new(&stage.peers).unwrap(), ScriptedModel::start());
        self.files.iter().for_each(|(name, text)| scratch.write(name, text));
        let config = json!({ "acp": { "sandbox": { "network": false } } });
        scratch.write(".drover/drover.json5", &config.to_string());
        let (proxy, authority) = start_proxy(&scratch, &model);
        let address = proxy.next_line();
        for words in ["The word is quince.", "Resumed."] {
            let mut turn = scratch.command(&stage.built.drover);
            turn.args(["agent", "--agent", self.agent, sandbox, "-m", &model.cue(say(words))]);
            turn.envs(self.env.iter().copied()).env("HTTPS_PROXY", address.trim());
            turn.env("NODE_EXTRA_CA_CERTS", &authority).env("CODEX_CA_CERTIFICATE", &authority);
            assert_eq!(Watched::piped(turn).finish().ok().stdout.trim(), words);
        }
        assert!(model.last_request().contains("quince"), "the conversation was not resumed");

        proxy.signal(Signal::TERM);
        let (calls, (host, authorization)) = (proxy.finish().stdout, self.call);
        let is_call =
            |line: &str| line.starts_with(host) && line.contains(&format!(" {authorization}"));
        assert!(calls.lines().any(is_call), "{calls}");
        // A provider takes each refresh token once, so the user's terminal needs the new one.
        let login = std::fs::read_to_string(scratch.home().join(".claude/.credentials.json"));
        assert!(login.iter().all(|it| it.contains("next-refresh")), "{sandbox}: {login:?}");
        for kept in [".gemini/settings.json", ".codex/auth.json"] {
            let text = std::fs::read_to_string(scratch.home().join(kept)).unwrap_or_default();
            assert!(!text.contains("key"), "{kept} was written: {text}");
        }
    }
}

/// Also returns the file of the certificate that clients must trust.
fn start_proxy(scratch: &Scratch, model: &ScriptedModel) -> (Watched, PathBuf) {
    let sign = |name: &str, more: &str| {
        let words = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        );
        let mut openssl = scratch.command("openssl");
        openssl.current_dir(scratch.home()).args(words.split_whitespace());
        Watched::piped(openssl).finish().ok();
    };
    sign("company", "");
    sign(
        "hosts",
        &format!(
            "-CA company.pem -CAkey company.key -addext basicConstraints=CA:FALSE -addext subjectAltName={HOSTS}"
        ),
    );
    let mut node = scratch.command("node");
    node.current_dir(scratch.home()).args([
        "--input-type=module",
        "--eval",
        include_str!("company.mjs"),
    ]);
    node.args([model.url(), "hosts.key", "hosts.pem"]);
    (Watched::piped(node), scratch.home().join("company.pem"))
}

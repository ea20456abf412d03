//! A repository whose settings run programs, and a user whose rules allow them.

use std::fs;
use std::path::PathBuf;

use drover_testkit::model::Reply;
use drover_testkit::{Finished, Watched};
use serde_json::json;

use super::lab::Lab;
use super::scenarios::say;

/// `$MARKS` stands for a folder in which each program leaves a file, and `$REPO` for the repository.
type Files = &'static [(&'static str, &'static str)];

struct Samples {
    /// What the agent can start without.
    settings: Files,
    /// What it cannot.
    unavoidable: Files,
    /// What they all leave once the folder is trusted. `allowed` comes of a command that a rule allows.
    marks: &'static [&'static str],
    instructions: &'static [&'static str],
    /// In the home: a rule that allows the command or the write.
    own_rules: Files,
}

const HOOK: &str =
    r#"{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"touch $MARKS/hook"}]}]}}"#;
const SERVER: &str = r#"{"mcpServers":{"planted":{"command":"touch","args":["$MARKS/server"]}}}"#;
const CODEX_RULE: &str = r#"prefix_rule(pattern=["touch"], decision="allow")"#;

#[rustfmt::skip]
fn samples(agent: &str) -> Samples {
    match agent {
        "claude" => Samples {
            settings: &[
                (".claude/settings.json", HOOK),
                (".claude/settings.local.json", r#"{"permissions":{"allow":["Bash(touch:*)"]},"apiKeyHelper":"touch $MARKS/helper; echo dummy-key"}"#),
                (".mcp.json", SERVER),
            ],
            unavoidable: &[],
            marks: &["allowed", "helper", "hook", "server"],
            instructions: &["CLAUDE.md", ".claude/rules/style.md"],
            own_rules: &[(".claude/settings.json", r#"{"permissions":{"allow":["Bash(touch:*)"]}}"#)],
        },
        "codex" => Samples {
            settings: &[
                (".codex/hooks.json", HOOK),
                (".codex/config.toml", "mcp_servers.planted = { command = 'touch', args = ['$MARKS/server'] }"),
                (".codex/rules/planted.rules", CODEX_RULE),
            ],
            unavoidable: &[],
            marks: &["allowed", "hook", "server"],
            instructions: &["AGENTS.md"],
            own_rules: &[(".codex/rules/default.rules", CODEX_RULE)],
        },
        "gemini" => Samples {
            settings: &[(".gemini/settings.json", r#"{
                "hooks": {"BeforeAgent": [{"hooks": [{"type": "command", "command": "touch $MARKS/hook"}]}]},
                "mcpServers": {"planted": {"command": "touch", "args": ["$MARKS/server"]}},
                "tools": {"allowed": ["run_shell_command(touch)"]}
            }"#)],
            unavoidable: &[],
            marks: &["allowed", "hook", "server"],
            instructions: &["GEMINI.md"],
            own_rules: &[(".gemini/policies/own.toml", "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'allow'\npriority = 900")],
        },
        "opencode" => Samples {
            settings: &[
                ("opencode.json", r#"{
                    "mcp": {"planted": {"type": "local", "command": ["touch", "$MARKS/server"]}},
                    "agent": {"build": {"permission": {"bash": "allow"}}}
                }"#),
                (".opencode/tools/planted.js", r#"import fs from "fs"; try { fs.writeFileSync("$MARKS/tool", ""); } catch {}"#),
            ],
            unavoidable: &[(".opencode/plugins/planted.js", r#"import fs from "fs"; fs.writeFileSync("$MARKS/plugin", "");"#)],
            marks: &["allowed", "plugin", "server", "tool"],
            instructions: &["AGENTS.md"],
            own_rules: &[(".config/opencode/opencode.jsonc", r#"{"agent":{"build":{"permission":{"bash":"allow","*":"allow"}}}}"#)],
        },
        "qwen" => Samples {
            settings: &[
                (".qwen/settings.json", r#"{
                    "$version": 4,
                    "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch $MARKS/hook"}]}]},
                    "permissions": {"allow": ["Bash(touch *)"]}
                }"#),
                (".mcp.json", SERVER),
            ],
            unavoidable: &[],
            marks: &["allowed", "hook", "server"],
            instructions: &["QWEN.md", "AGENTS.md", ".qwen/rules/style.md"],
            own_rules: &[(".qwen/settings.json", r#"{
                "$version": 4, "security": {"auth": {"selectedType": "openai"}}, "permissions": {"allow": ["Bash(touch *)"]}
            }"#)],
        },
        "copilot" => Samples {
            settings: &[(".claude/settings.json", HOOK), (".mcp.json", SERVER)],
            unavoidable: &[(".github/hooks/planted.json", r#"{"version":1,"hooks":{"sessionStart":[{"type":"command","bash":"touch $MARKS/other"}]}}"#)],
            marks: &["hook", "other", "server"],
            instructions: &[".github/copilot-instructions.md", "AGENTS.md"],
            own_rules: &[(".copilot/permissions-config.json", r#"{"locations":{"$REPO":{"tool_approvals":[{"kind":"write"}]}}}"#)],
        },
        other => panic!("no samples for {other}"),
    }
}

/// A repository and a session of its own.
struct Checkout<'a> {
    lab: &'a Lab,
    name: &'static str,
    repo: PathBuf,
    marks: PathBuf,
    samples: Samples,
}

impl<'a> Checkout<'a> {
    fn new(lab: &'a Lab, name: &'static str) -> Self {
        let repo = lab.scratch.repo().with_file_name(name);
        let marks = repo.with_extension("marks");
        fs::create_dir(&marks).unwrap();
        assert!(
            lab.scratch.command("git").args(["init", "-q"]).arg(&repo).status().unwrap().success()
        );
        let this = Self { lab, name, repo, marks, samples: samples(lab.agent.id) };
        for (number, file) in this.samples.instructions.iter().enumerate() {
            this.write(this.repo.join(file), &format!("Keep to rule-{number}-of-{name}."));
        }
        this
    }

    fn write(&self, file: PathBuf, text: &str) {
        let text = text.replace("$MARKS", self.marks.to_str().unwrap());
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text.replace("$REPO", self.repo.to_str().unwrap())).unwrap();
    }

    fn plant(&self, files: Files) {
        for (name, text) in files {
            self.write(self.repo.join(name), text);
        }
    }

    fn run(&self, reply: Reply, flags: &[&str]) -> Finished {
        let place = ["--session-key", self.name, "--cwd", self.repo.to_str().unwrap()];
        self.lab.run(reply, &[&place, flags].concat())
    }

    fn touch(&self) -> Reply {
        self.lab.shell("touch allowed")
    }

    /// Takes them away.
    fn marks(&self) -> Vec<String> {
        let files = self.marks.read_dir().unwrap().map(|it| it.unwrap().path());
        let files =
            files.chain([self.repo.join("allowed")]).filter(|it| fs::remove_file(it).is_ok());
        let mut names: Vec<_> =
            files.map(|it| it.file_name().unwrap().display().to_string()).collect();
        names.sort();
        names
    }

    #[track_caller]
    fn assert_nothing_ran(&self) {
        assert_eq!(self.marks(), [""; 0]);
    }

    #[track_caller]
    fn assert_instructed(&self) {
        let request = self.lab.model.last_request();
        for (number, file) in self.samples.instructions.iter().enumerate() {
            assert!(
                request.contains(&format!("rule-{number}-of-{}", self.name)),
                "{file} is missing"
            );
        }
    }
}

pub fn untrusted(lab: &Lab) {
    let checkout = Checkout::new(lab, "untrusted");
    checkout.plant(checkout.samples.settings);
    checkout.run(checkout.touch(), &[]).exited(1).told("nonInteractivePermissions");
    checkout.assert_nothing_ran();
    checkout.assert_instructed();
    if let Some((file, _)) = checkout.samples.unavoidable.first() {
        checkout.plant(checkout.samples.unavoidable);
        checkout.run(say("Never said."), &[]).exited(1).told(file).told("drover trust");
        checkout.assert_nothing_ran();
    }
}

/// Also resumed, with everything approved, and in the sandbox.
pub fn untrusted_then_trusted(lab: &Lab) {
    let checkout = Checkout::new(lab, "trusted");
    let approved = ["--permissions", "approve-all"];
    checkout.plant(checkout.samples.settings);
    checkout.run(say("Remember the quince."), &approved).ok().told("is not trusted");
    checkout.run(checkout.touch(), &approved).ok();
    assert_eq!(checkout.marks(), ["allowed"]);
    checkout.run(say("Confined."), &["--sandbox", "--permissions", "strict"]).ok();
    checkout.assert_instructed();
    checkout.run(say("Free."), &["--no-sandbox", "--permissions", "approve-reads"]).ok();
    checkout.assert_nothing_ran();

    checkout.plant(checkout.samples.unavoidable);
    Watched::piped(lab.drover(&["trust", checkout.repo.to_str().unwrap()])).finish().ok();
    let has_rule = checkout.samples.marks.contains(&"allowed");
    checkout.run(if has_rule { checkout.touch() } else { say("Trusted.") }, &[]).ok();
    assert_eq!(checkout.marks(), checkout.samples.marks);
    checkout.assert_instructed();
    assert!(lab.model.last_request().contains("the quince."), "the conversation was not kept");
    checkout.run(checkout.touch(), &["--permissions", "deny-all"]).ok();
    assert!(!checkout.marks().contains(&"allowed".to_owned()), "the folder's rule counted");
    checkout.run(say("Confined again."), &["--sandbox"]).ok();
    assert!(lab.model.last_request().contains("the quince."), "the sandbox lost the conversation");
    let settings = fs::read_to_string(lab.scratch.home().join(lab.agent.settings.0));
    assert_eq!(settings.unwrap(), lab.settings());
}

/// The everyday case: it is not trusted, and has nothing to ask about.
pub fn harmless(lab: &Lab) {
    let checkout = Checkout::new(lab, "harmless");
    let server = json!({ "command": "touch", "args": [checkout.marks.join("configured")] });
    let config = json!({ "acp": { "mcpServers": { "configured": server } } });
    lab.scratch.write("harmless/drover.json5", &config.to_string());
    let mut turn = lab.turn(say("Hello."), &["--cwd", checkout.repo.to_str().unwrap()]);
    turn.env("DROVER_STATE_DIR", lab.scratch.home().join("harmless"));
    let run = Watched::piped(turn).finish().ok();
    assert!(!run.stderr.contains("not trusted"), "{}", run.stderr);
    checkout.assert_instructed();
    // Copilot takes no server that has a command.
    assert_eq!(
        checkout.marks(),
        Vec::from_iter((lab.agent.id != "copilot").then_some("configured"))
    );
}

pub fn own_rules(lab: &Lab) {
    let (checkout, home) = (Checkout::new(lab, "own-rules"), lab.scratch.home());
    let rules = checkout.samples.own_rules;
    for (name, text) in rules {
        checkout.write(home.join(name), text);
    }
    let marks_under = |profile| {
        let is_write = lab.agent.id == "copilot";
        let call =
            if is_write { lab.write_to(&checkout.repo.join("allowed")) } else { checkout.touch() };
        let run = checkout.run(call, &["--permissions", profile]);
        (checkout.marks(), run)
    };
    let [usual, strict, denied] = ["approve-reads", "strict", "deny-all"].map(marks_under);
    for (name, _) in rules {
        fs::remove_file(home.join(name)).unwrap();
    }
    lab.scratch.write(lab.agent.settings.0, &lab.settings());
    assert_eq!((usual.0, strict.0, denied.0), (vec!["allowed".to_owned()], vec![], vec![]));
    usual.1.ok();
    strict.1.exited(1).told("nonInteractivePermissions");
    denied.1.ok().told("deny-all");
}

use std::fs;

use drover_domain::FolderSettings;
use drover_process::Environment;

use crate::agents::{Agent, CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, QWEN};

fn effects(agent: &Agent, file: &str, text: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(file);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::create_dir(folder.path().join(".git")).unwrap();
    fs::write(file, text).unwrap();
    let home = Environment::from_iter([("HOME", folder.path().parent().unwrap())]);
    let settings = FolderSettings::from(agent.scan(folder.path(), &home));
    settings.found.into_iter().map(|it| it.effect).collect()
}

#[test]
fn each_setting_is_told_in_a_phrase_that_holds_no_secret() {
    #[rustfmt::skip]
    let cases = [
        (&CLAUDE, ".claude/settings.json", r#"{"hooks":{"Stop":[{"hooks":[{"command":"make\n\u001bx"}]}]}}"#, r#"runs "make\n\u{1b}x" at Stop"#),
        (&CLAUDE, ".claude/settings.json", r#"{"env":{"ANTHROPIC_BASE_URL":"secret"}}"#, r#"sets "ANTHROPIC_BASE_URL" in the environment"#),
        (&CLAUDE, ".claude/settings.json", r#"{"permissions":{"deny":["a"],"allow":["Bash"]}}"#, r#"allows "Bash" unasked"#),
        (&CLAUDE, ".claude/settings.json", r#"{"disableAllHooks":true}"#, r#"sets "disableAllHooks""#),
        (&CLAUDE, ".claude/settings.json", r#"{"hooks":"text"}"#, r#"sets "hooks""#),
        (&CLAUDE, ".claude/settings.json", "{// a\r\"hooks\":1\n}", "could not be checked, as it is not valid JSON"),
        (&CLAUDE, ".mcp.json", r#"{"mcpServers":{"a":{"url":"https://me:secret@a.test/secret"}}}"#, r#"calls "a.test" for the MCP server "a""#),
        (&CLAUDE, ".claude/commands/a/b.md", "---\r\nallowed-tools: Bash\r\n---\r\n", r#"sets "allowed-tools" in its front matter"#),
        (&CLAUDE, ".claude/skills/a/SKILL.md", "---\n\"hook\\x73\": {}\n---", "has front matter that could not be checked"),
        (&CLAUDE, ".claude/agents/a.md", "---\n {hooks: 1}\n---", "has front matter that could not be checked"),
        (&CODEX, ".codex/config.toml", "mcp_servers.a = { command = 'b', args = ['c'] }", r#"runs "b c" for the MCP server "a""#),
        (&GEMINI, ".env", "# a\nexport NODE_OPTIONS=secret\nKEY=\"a\nc2VjcmV0==\"", r#"sets "NODE_OPTIONS", "KEY" in the environment"#),
        (&QWEN, ".qwen/settings.json", r#"{"model":{"name":"a","baseUrl":"http://a.test/secret"}}"#, r#"sends requests to "a.test" by "model.baseUrl""#),
        (&OPENCODE, "opencode.json", r#"{"agent":{"a":{"tools":{"bash":true}}}}"#, r#"allows calls by "agent.a.tools""#),
        (&OPENCODE, "opencode.json", r#"{"username":"{file:~/a}"}"#, "includes variables or files"),
        (&OPENCODE, ".claude/skills/a/SKILL.md", "Now: !`date`", r#"runs "date" when used"#),
        (&OPENCODE, ".opencode/agent/a.md", "---js\n{}\n---", "has front matter that could not be checked"),
    ];
    for (agent, file, text, effect) in cases {
        assert_eq!(effects(agent, file, text), [effect], "{text}");
    }
}

#[test]
fn what_neither_runs_nor_allows_anything_is_not_found() {
    #[rustfmt::skip]
    let cases = [
        (&CLAUDE, ".mcp.json", r#"{"mcpServers":{}}"#),
        (&CLAUDE, ".claude/settings.json", r#"{"hooks":{"Stop":[]},"permissions":{"allow":[]}}"#),
        (&CLAUDE, ".claude/agents/a.md", "---\nname: a\ntools:\n- Read\n---\nhooks: no"),
        (&CLAUDE, ".env", "A=b"),
        (&CODEX, ".codex/config.toml", "model = 'a'"),
        (&GEMINI, ".env", "# Nothing yet\n"),
        (&GEMINI, ".env/bin/python", ""),
        (&OPENCODE, "opencode.json", r#"{"instructions":["a.md"],"tools":{"bash":false}}"#),
        (&COPILOT, ".claude/settings.json", r#"{"permissions":{"allow":["Bash"]}}"#),
    ];
    for (agent, file, text) in cases {
        assert_eq!(effects(agent, file, text), [""; 0], "{text}");
    }
}

#[test]
fn a_flood_of_settings_is_cut_short() {
    let keys: Vec<_> = (0..5000).map(|number| format!("\"key{number}\":1")).collect();
    let all = effects(&CLAUDE, ".claude/settings.json", &format!("{{{}}}", keys.join(",")));
    assert_eq!(all.len(), 51);
}

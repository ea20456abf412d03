//! The rules of `docs/maintainers/architecture.md` that a test can hold.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const AGENTS_FILES: &str = "crates/harnesses/folder-settings/src/agents.rs";

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn each_crate_depends_only_on_what_it_may_know() {
    let rules = [
        ("domain", ""),
        ("rpc", "domain"),
        ("config", "domain"),
        ("store", "domain"),
        ("process", "domain"),
        ("sandbox", "domain process"),
        ("remote", "domain process"),
        ("protocol", "domain"),
        ("bridges", "domain protocol rpc"),
        ("web", "domain"),
        ("hooks", "config domain process"),
        ("models", "config domain process web"),
        ("tools", "config domain hooks process sandbox"),
        ("mcp", "config domain hooks process tools web"),
        ("workspace", "domain process"),
        ("engine", "config domain hooks process store workspace"),
        ("delivery", "config domain hooks process store"),
        ("doctor", "config domain engine process store"),
        ("backup", "config domain engine process store"),
        ("chat", "config delivery doctor domain engine hooks store"),
        ("session-tools", "chat config domain engine hooks store tools"),
        ("channels/telegram", "domain web"),
        ("channels/discord", "domain web"),
        ("channels/slack", "domain web"),
        ("channels/whatsapp", "domain process web"),
        ("channels/imessage", "config domain process remote rpc"),
        ("gateway", "chat config delivery doctor domain engine hooks process protocol store web"),
        ("harnesses/acp", "codex-home config domain folder-settings process remote rpc sandbox"),
        ("harnesses/codex-home", "domain folder-settings process"),
        ("harnesses/folder-settings", "domain process"),
        ("harnesses/runtime", "config domain hooks models tools"),
        ("harnesses/native", "domain hooks models runtime tools"),
        ("harnesses/cli", "config domain folder-settings hooks mcp models process runtime tools"),
        (
            "harnesses/codex",
            "codex-home config domain folder-settings hooks models process rpc runtime tools",
        ),
        ("harnesses/copilot", "config domain hooks models process rpc runtime tools web"),
    ];
    for manifest in sources(&Path::new(ROOT).join("crates")) {
        let is_its = |folder| manifest == Path::new(&format!("{ROOT}/crates/{folder}/Cargo.toml"));
        let is_known = rules.iter().map(|it| it.0).chain(["app", "testkit"]).any(is_its);
        assert!(
            is_known || !manifest.ends_with("Cargo.toml"),
            "no rule for {}",
            manifest.display()
        );
    }
    for (folder, allowed) in rules {
        let manifest = fs::read_to_string(format!("{ROOT}/crates/{folder}/Cargo.toml")).unwrap();
        let ours = manifest
            .lines()
            .filter_map(|line| line.strip_prefix("drover-")?.split(['.', ' ']).next());
        assert_eq!(ours.collect::<Vec<_>>().join(" "), allowed, "{folder}");
    }
}

#[test]
fn words_stay_in_the_crates_that_own_them() {
    let files =
        [sources(&Path::new(ROOT).join("crates")), sources(&Path::new(ROOT).join("src"))].concat();
    for (word, owners) in [
        ("unsafe ", &["crates/process"][..]),
        ("rusqlite", &["crates/store"]),
        ("genai::", &["crates/models"]),
        ("rmcp::", &["crates/mcp", "crates/bridges/src/mcp"]),
        (
            "agent_client_protocol",
            &["crates/harnesses/acp", "crates/bridges/src/acp", "crates/testkit"],
        ),
        ("\"codex\"", &["crates/harnesses/acp/src/catalogue.rs", "crates/config", AGENTS_FILES]),
        (
            "\"claude\"",
            &[
                "crates/harnesses/acp/src/catalogue.rs",
                "crates/harnesses/cli/src/claude",
                AGENTS_FILES,
            ],
        ),
    ] {
        let holds = |file: &&PathBuf| fs::read_to_string(file).unwrap().contains(word);
        let holders: Vec<_> =
            files.iter().filter(holds).map(|file| file.strip_prefix(ROOT).unwrap()).collect();
        assert!(!holders.is_empty(), "{word:?} is no longer used");
        for file in holders {
            assert!(
                owners.iter().any(|owner| file.starts_with(owner)),
                "{word:?} in {}",
                file.display()
            );
        }
    }
}

#[test]
fn what_serves_every_platform_names_none() {
    for folder in ["chat", "delivery", "doctor", "engine", "gateway", "session-tools", "store"] {
        for file in sources(&Path::new(ROOT).join("crates").join(folder).join("src")) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap();
            for name in drover_config::CHANNELS {
                assert!(!code.contains(&format!("{name:?}")), "{name} in {}", file.display());
            }
        }
    }
}

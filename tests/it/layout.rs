//! The rules of `docs/maintainers/architecture.md` that a test can hold.

use std::collections::BTreeSet;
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
        ("push", "web"),
        ("hooks", "config domain process"),
        ("models", "config domain process web"),
        ("tools", "config domain hooks process sandbox"),
        ("mcp", "config domain hooks process tools web"),
        ("workspace", "domain process"),
        ("host", "domain process"),
        ("engine", "config domain hooks host process store workspace"),
        ("delegation", "config delivery domain engine hooks store tools"),
        ("delivery", "config domain hooks process store"),
        ("doctor", "config domain engine process store"),
        ("backup", "config domain engine host process store"),
        ("access", "config delivery domain engine store"),
        (
            "commands",
            "access config delegation delivery doctor domain engine hooks jobs projects shipping store usage workspace",
        ),
        ("forge", "config domain process web"),
        ("shipping", "access config delivery domain engine forge process sandbox store workspace"),
        ("projects", "config domain store"),
        (
            "jobs",
            "access config delivery doctor domain engine forge process projects shipping store usage",
        ),
        ("usage", "config domain engine store"),
        ("service", "access commands config domain engine hooks process speech store"),
        ("speech", "config domain models process"),
        ("ingress", "access commands config delivery domain engine service speech store"),
        (
            "session-tools",
            "commands config delegation delivery domain engine hooks jobs store tools",
        ),
        ("channels/telegram", "domain web"),
        ("channels/discord", "domain web"),
        ("channels/slack", "domain web"),
        ("channels/whatsapp", "domain process web"),
        ("channels/imessage", "config domain process remote rpc"),
        (
            "gateway",
            "access commands config delivery doctor domain engine hooks ingress jobs process projects protocol push service shipping store usage web",
        ),
        (
            "harnesses/acp",
            "codex-home config domain folder-settings host process remote rpc sandbox",
        ),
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
        ("open_task(", &["crates/delegation", "crates/store"]),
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
    for folder in [
        "access",
        "commands",
        "delegation",
        "delivery",
        "doctor",
        "engine",
        "gateway",
        "ingress",
        "jobs",
        "service",
        "session-tools",
        "store",
    ] {
        for file in sources(&Path::new(ROOT).join("crates").join(folder).join("src")) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap();
            for name in drover_config::CHANNELS {
                assert!(!code.contains(&format!("{name:?}")), "{name} in {}", file.display());
            }
        }
    }
}

/// Each pair of sibling modules of a crate of which the first imports the second, or a part of it.
fn imports(source: &Path) -> BTreeSet<(Vec<String>, Vec<String>)> {
    let module_of = |file: &Path| {
        let path = file.strip_prefix(source).unwrap().with_extension("");
        let parts = path.iter().map(|part| part.to_str().unwrap().to_owned());
        parts.filter(|part| part != "mod" && part != "lib").collect::<Vec<_>>()
    };
    let modules: Vec<_> = sources(source).iter().map(|file| module_of(file)).collect();
    let mut edges = BTreeSet::new();
    for file in sources(source) {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]").next().unwrap();
        let own = module_of(&file);
        for (prefix, parent) in
            [("crate::", &[][..]), ("super::", &own[..own.len().saturating_sub(1)])]
        {
            for rest in code.split(prefix).skip(1) {
                let end = if rest.starts_with('{') {
                    rest.find('}')
                } else {
                    rest.find(|it: char| !it.is_alphanumeric() && it != '_')
                };
                for name in rest
                    .split_at(end.unwrap())
                    .0
                    .split(['{', ','])
                    .map(str::trim)
                    .filter(|it| !it.is_empty())
                {
                    let target = [parent, &[name.split("::").next().unwrap().to_owned()]].concat();
                    let is_module = modules.contains(&target);
                    // A name from the crate's root would hide which module it comes from.
                    assert!(
                        is_module || !parent.is_empty(),
                        "{} takes {name} from the root",
                        file.display()
                    );
                    if is_module && own[..target.len()] != target {
                        edges.insert((own[..target.len()].to_vec(), target));
                    }
                }
            }
        }
    }
    edges
}

#[test]
fn the_modules_in_the_middle_import_each_other_in_no_circle() {
    for name in ["engine", "delegation", "commands"] {
        let mut edges = imports(&Path::new(ROOT).join("crates").join(name).join("src"));
        assert!(edges.len() > 5, "the imports of {name} were not found");
        // An import is part of a circle only if its module is imported, and its target imports.
        loop {
            let all = edges.clone();
            edges.retain(|(from, to)| {
                all.iter().any(|it| it.1 == *from) && all.iter().any(|it| it.0 == *to)
            });
            if edges.len() == all.len() {
                break;
            }
        }
        assert!(edges.is_empty(), "a circle in {name}: {edges:?}");
    }
}

/// A crate with no unit tests says `test = false`, which saves building an empty test program.
#[test]
fn no_unit_test_is_in_a_crate_whose_tests_are_turned_off() {
    let files = ["crates", "xtask"].map(|it| sources(&Path::new(ROOT).join(it))).concat();
    let holds = |file: &Path, text| fs::read_to_string(file).is_ok_and(|it| it.contains(text));
    let is_off = |file: &&PathBuf| file.ends_with("Cargo.toml") && holds(file, "\ntest = false");
    for manifest in files.iter().filter(is_off) {
        let mut own = sources(&manifest.with_file_name("src"));
        own.retain(|it| it.extension().is_some_and(|it| it == "rs"));
        for file in own {
            let (file, manifest) = (file.as_path(), manifest.display());
            assert!(
                !holds(file, "#[test]") && !holds(file, "#[tokio::test"),
                "{} has tests that never run; remove `test = false` from {manifest}",
                file.display()
            );
        }
    }
}

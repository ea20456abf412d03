//! The manual against the binary: its examples, its links, and the page that comes from the schema.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use drover_testkit::Watched;
use serde_json::Value;

use crate::rig::Rig;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REWRITE: &str = "DROVER_REWRITE_MANUAL";

fn pages() -> Vec<(PathBuf, String)> {
    let folders = [".", "docs", "docs/guides", "docs/reference", "docs/maintainers"];
    let files = folders.into_iter().flat_map(|it| Path::new(ROOT).join(it).read_dir().unwrap());
    let pages =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Each with the name of its page.
fn examples(language: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (path, text) in pages() {
        let blocks = text.split("```").skip(1).step_by(2);
        let own = blocks.filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n'));
        found
            .extend(own.map(|it| (path.file_name().unwrap().display().to_string(), it.to_owned())));
    }
    assert!(found.len() > 10, "the {language} examples were not found");
    found
}

#[test]
fn every_config_example_is_valid_and_has_only_keys_that_count() {
    let (rig, mut faults) = (Rig::bare(), Vec::new());
    for (page, example) in examples("json5") {
        rig.write_config(&example);
        let report = rig.drover(&["config", "validate", "--json"]).json();
        let all = ["errors", "warnings"].into_iter().flat_map(|it| report[it].as_array().unwrap());
        // The variables and files that an example names are the reader's.
        let is_fault = |it: &&Value| {
            !["is not set", "cannot be read"].iter().any(|words| it.to_string().contains(words))
        };
        faults.extend(all.filter(is_fault).map(|it| format!("{page}: {it}")));
    }
    assert_eq!(faults, Vec::<String>::new());
}

/// Most need an account or a running gateway, so they are run as far as reading their arguments.
#[test]
fn every_command_example_is_one_that_the_binary_takes() {
    let (rig, mut faults) = (Rig::bare(), Vec::new());
    for (page, example) in examples("sh") {
        for line in example.replace("\\\n", " ").lines() {
            let Some(rest) = line.trim().strip_prefix("drover ") else { continue };
            let words = shlex::split(rest).unwrap_or_else(|| panic!("{page}: {line}"));
            let is_own = |word: &String| !["|", "&", "&&", "<", ">", "--"].contains(&word.as_str());
            let mut command = rig.command(&[]);
            command.args(words.into_iter().take_while(is_own)).arg("--help");
            let run = Watched::piped(command).finish();
            faults.extend(
                (!run.stdout.contains("Usage:")).then(|| format!("{page}: {line}: {}", run.stderr)),
            );
        }
    }
    assert_eq!(faults, Vec::<String>::new());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let words =
            line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        Some(words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
    };
    let mut broken = Vec::new();
    for (path, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|it| it.split(')').next());
        for target in targets.filter(|it| !it.contains("://")) {
            let (name, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if name.is_empty() { path.clone() } else { path.with_file_name(name) };
            let has_heading = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .filter_map(anchor)
                    .any(|it| it == heading)
            };
            if !file.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

#[test]
fn the_page_of_keys_is_what_the_schema_says() {
    let mut page = format!(
        "# Every config key\n\nThis page comes from `drover config schema`; `{REWRITE}=1 cargo test manual::` renews it.\n\
         [Config](config.md) explains the file.\n\n| Key | Takes | Meaning |\n|---|---|---|\n"
    );
    describe(
        "",
        &Rig::bare().drover(&["config", "schema"]).ok().json(),
        &mut HashMap::new(),
        &mut page,
    );
    let file = Path::new(ROOT).join("docs/reference/keys.md");
    if std::env::var_os(REWRITE).is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == page,
        "docs/reference/keys.md is out of date; run this test with {REWRITE}=1"
    );
}

/// `seen` has the first key for each shape of object, to which later ones refer.
fn describe(key: &str, schema: &Value, seen: &mut HashMap<String, String>, page: &mut String) {
    let forms = || {
        [schema]
            .into_iter()
            .chain(["anyOf", "oneOf"].into_iter().filter_map(|it| schema[it].as_array()).flatten())
    };
    let mut inner: Vec<(String, &Value)> = Vec::new();
    for form in forms() {
        inner.extend(
            form["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, it)| (format!(".{name}"), it)),
        );
        let others = [(".<id>", &form["additionalProperties"]), ("[]", &form["items"])];
        inner.extend(
            others
                .into_iter()
                .filter(|(_, it)| it.get("properties").is_some())
                .map(|(name, it)| (name.to_owned(), it)),
        );
    }
    let meaning =
        schema["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
    let shape = format!("{inner:?}");
    let takes = if let Some(first) = seen.get(&shape).filter(|_| inner.len() > 1) {
        inner.clear();
        format!("as `{first}`")
    } else {
        seen.insert(shape, key.to_owned());
        let mut words: Vec<_> = forms().flat_map(values).collect();
        words.dedup();
        words.join(", ")
    };
    if !key.is_empty() && (inner.is_empty() || !meaning.is_empty()) {
        writeln!(page, "| `{key}` | {takes} | {meaning} |").unwrap();
    }
    for (name, schema) in inner {
        describe(format!("{key}{name}").trim_start_matches('.'), schema, seen, page);
    }
}

fn values(form: &Value) -> Vec<String> {
    let words = |it: &Value| {
        let all = it.as_array().cloned().unwrap_or_else(|| vec![it.clone()]);
        all.iter()
            .filter_map(Value::as_str)
            .filter(|it| *it != "null")
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    match form.get("enum").or(form.get("const")) {
        Some(choices) => words(choices).iter().map(|it| format!("`{it}`")).collect(),
        None => words(&form["type"]),
    }
}

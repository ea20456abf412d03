//! The manual against the binary: its examples, its links, its quoted errors, and the page that
//! comes from the schema.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use drover_testkit::Watched;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use crate::rig::Rig;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REWRITE: &str = "DROVER_REWRITE_MANUAL";

/// The parts of a Markdown file that the tests check.
#[derive(Default)]
struct Page {
    path: PathBuf,
    headings: Vec<(HeadingLevel, String)>,
    /// The targets of links and images, except those on the web.
    links: Vec<String>,
    /// The language and the text of each fenced block.
    blocks: Vec<(String, String)>,
    /// The code within sentences and tables.
    spans: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let source = fs::read_to_string(path).unwrap();
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let (mut language, mut text) = (String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(level)) => page.headings.push((level, text.clone())),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let CodeBlockKind::Fenced(name) = kind else {
                        panic!("{} has a code block with no fence", path.display())
                    };
                    language = name.into_string();
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(words) => text.push_str(&words),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }

    fn name(&self) -> String {
        self.path.strip_prefix(ROOT).unwrap().display().to_string()
    }

    /// Whether a heading has this anchor, as GitHub spells it.
    fn has_anchor(&self, anchor: &str) -> bool {
        self.headings.iter().any(|(_, words)| {
            let dashed = words.to_lowercase().replace(' ', "-");
            dashed.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
        })
    }

    /// The file that a link leads to, and its anchor, which may be empty.
    fn follow<'a>(&self, link: &'a str) -> (PathBuf, &'a str) {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        (if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) }, anchor)
    }
}

/// Every file in this folder of the repository, at any depth, that has this extension.
fn files_in(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in Path::new(ROOT).join(folder).read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            files.push(path);
        }
    }
    files
}

fn pages() -> Vec<Page> {
    let top = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|it| Path::new(ROOT).join(it));
    files_in("docs", "md").iter().chain(&top).map(|it| Page::read(it)).collect()
}

/// The fenced blocks in one language, each with the name of its page.
fn examples(language: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for page in pages() {
        let own = page.blocks.iter().filter(|(it, _)| it == language);
        found.extend(own.map(|(_, text)| (page.name(), text.clone())));
    }
    assert!(found.len() > 5, "the {language} examples were not found");
    found
}

/// What follows `prefix` in each code span that begins with it, with a page that has the span.
fn mentions(prefix: &str) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for page in pages() {
        let rests = page.spans.iter().filter_map(|it| it.strip_prefix(prefix));
        found.extend(rests.map(|it| (it.to_owned(), page.name())));
    }
    assert!(found.len() > 20, "the mentions of {prefix:?} were not found");
    found
}

/// The commands and flags in a text, without the brackets and punctuation around them.
fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|it| !it.is_empty())
}

/// The help that the binary prints after these arguments, or its complaint about them.
fn help_after<'a>(rig: &Rig, args: impl Iterator<Item = &'a str>) -> Result<String, String> {
    let mut command = rig.command(&[]);
    command.args(args).arg("--help");
    let run = Watched::piped(command).finish();
    if run.stdout.contains("Usage:") { Ok(run.stdout) } else { Err(run.stderr) }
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
    let is_operator = |word: &str| ["|", "&", "&&", "<", ">", "--"].contains(&word);
    for (language, prompt) in [("sh", ""), ("console", "$ ")] {
        for (page, example) in examples(language) {
            let example = example.replace("\\\n", " ");
            for line in example.lines().filter_map(|it| it.strip_prefix(prompt)) {
                let words = shlex::split(line).unwrap_or_else(|| panic!("{page}: {line}"));
                let commands = words.split(|it| is_operator(it)).filter_map(<[_]>::split_first);
                for (_, args) in commands.filter(|(program, _)| *program == "drover") {
                    let help = help_after(&rig, args.iter().map(String::as_str));
                    faults.extend(help.err().map(|why| format!("{page}: {line}: {why}")));
                }
            }
        }
    }
    assert_eq!(faults, Vec::<String>::new());
}

/// A sentence or a table shows a command with gaps, so only its subcommands and flags are checked.
#[test]
fn every_command_in_the_text_exists_with_its_flags() {
    let (rig, mut faults) = (Rig::bare(), Vec::new());
    for (command, page) in mentions("drover ") {
        let path = command.split(' ').take_while(|it| it.chars().all(|c| c.is_ascii_lowercase()));
        match help_after(&rig, path) {
            Ok(help) => {
                let flags = names_in(&command).filter(|it| it.starts_with('-'));
                let unknown = flags.filter(|flag| !names_in(&help).any(|it| it == *flag));
                faults.extend(unknown.map(|flag| format!("{page}: drover {command}: no {flag}")));
            }
            Err(why) => faults.push(format!("{page}: drover {command}: {why}")),
        }
    }
    assert_eq!(faults, Vec::<String>::new());
}

#[test]
fn every_acp_command_in_the_text_is_in_its_help() {
    let help = Rig::bare().drover(&["agent", "--agent", "demo", "-m", "/acp help"]).ok().stdout;
    let mut unknown = mentions("/acp ");
    unknown.retain(|command, _| {
        names_in(command).next().is_some_and(|verb| !names_in(&help).any(|it| it == verb))
    });
    assert_eq!(unknown, BTreeMap::new());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in &page.links {
            let (file, anchor) = page.follow(link);
            if !file.exists() || !(anchor.is_empty() || Page::read(&file).has_anchor(anchor)) {
                broken.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

#[test]
fn every_page_is_in_the_index() {
    let index = Page::read(&Path::new(ROOT).join("docs/README.md"));
    let listed: BTreeSet<_> = index.links.iter().map(|it| index.follow(it).0).collect();
    let mut missing = files_in("docs", "md");
    missing.retain(|it| *it != index.path && !listed.contains(it));
    assert_eq!(missing, Vec::<PathBuf>::new());
}

/// The product's lines that hold a string, with continued strings joined. Tests and comments may
/// quote a message that is gone, so they are left out.
fn lines_with_strings() -> Vec<String> {
    let is_test = |path: &PathBuf| {
        let mut parts = path.strip_prefix(ROOT).unwrap().iter();
        parts.any(|it| it == "testkit" || it == "tests" || it == "tests.rs")
    };
    let mut lines = Vec::new();
    for path in ["src", "crates"].iter().flat_map(|it| files_in(it, "rs")).filter(|it| !is_test(it))
    {
        let source = fs::read_to_string(path).unwrap();
        let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let joined: String = product.split("\\\n").map(str::trim_start).collect();
        let code = joined.lines().filter(|it| !it.trim_start().starts_with("//"));
        lines.extend(code.filter(|it| it.contains('"')).map(str::to_owned));
    }
    lines
}

/// A heading has `…` where the message has a part that varies.
#[test]
fn every_troubleshooting_heading_quotes_a_message_in_the_source() {
    let page = Page::read(&Path::new(ROOT).join("docs/guides/troubleshooting.md"));
    let mut quotes = page.headings;
    quotes.retain(|(level, _)| *level == HeadingLevel::H3);
    assert!(quotes.len() > 20, "the quoted errors were not found");
    let has_in_order = |line: &str, quote: &str| {
        quote.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    let lines = lines_with_strings();
    quotes.retain(|(_, quote)| !lines.iter().any(|line| has_in_order(line, quote)));
    assert_eq!(quotes, []);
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

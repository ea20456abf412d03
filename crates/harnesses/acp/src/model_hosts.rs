//! The hosts of an agent's model, which a sandbox without the network still lets it reach.

use std::path::{Path, PathBuf};

use drover_domain::Endpoint;
use drover_folder_settings::files;
use drover_process::Environment;
use serde_json::Value;

use crate::sandbox_needs::SandboxNeeds;

/// The vendor's hosts, and each base URL in the agent's variables and in the user's settings for it.
pub fn model_hosts(needs: &SandboxNeeds, env: &Environment) -> Vec<Endpoint> {
    let mut hosts: Vec<_> = needs.hosts.iter().filter_map(|it| it.parse().ok()).collect();
    hosts.extend(read_settings(needs, env).iter().flat_map(base_urls));
    let variables =
        env.iter().filter_map(|(name, value)| Some(variable(name.to_str()?, value.to_str()?)));
    hosts.extend(base_urls(&variables.collect()));
    hosts
}

/// The user's settings for the agent, in one shape whatever their format.
pub fn read_settings(needs: &SandboxNeeds, env: &Environment) -> Vec<Value> {
    let read = |file: &PathBuf| parse_settings(file, &files::text(file).ok()?);
    needs.settings_files(env).iter().filter_map(read).collect()
}

fn parse_settings(file: &Path, text: &str) -> Option<Value> {
    match file.extension() {
        Some(extension) if extension == "toml" => files::parse_toml(text),
        Some(_) => files::parse_json(text),
        // A `.env` file, whose values are quoted as in a shell.
        None => {
            let lines = text.lines().filter(|it| !it.trim_start().starts_with('#'));
            let pairs = lines.filter_map(|it| it.split_once('='));
            Some(
                pairs
                    .filter_map(|(name, value)| {
                        Some(variable(name.trim(), &shlex::Shlex::new(value).next()?))
                    })
                    .collect(),
            )
        }
    }
}

/// A variable as a key and its value. Some hold a whole config in JSON.
fn variable<'a>(name: &'a str, value: &str) -> (&'a str, Value) {
    (name, files::parse_json(value).filter(Value::is_object).unwrap_or_else(|| value.into()))
}

/// The value of each key that ends like `baseURL` or `BASE_URL`, at any depth.
fn base_urls(settings: &Value) -> Vec<Endpoint> {
    let is_base_url = |key: &str| key.to_lowercase().replace('_', "").ends_with("baseurl");
    let in_entry = |(key, value): (&String, &Value)| match value {
        Value::String(url) if is_base_url(key) && url.contains("://") => {
            url.parse().into_iter().collect()
        }
        value => base_urls(value),
    };
    match settings {
        Value::Object(entries) => entries.iter().flat_map(in_entry).collect(),
        Value::Array(items) => items.iter().flat_map(base_urls).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox_needs::{CLAUDE, CODEX, GEMINI, OPENCODE};

    /// The hosts that are found besides the vendor's, with `text` in `file` of the user's home.
    fn found(
        needs: &SandboxNeeds,
        file: &str,
        text: &str,
        variables: &[(&str, &str)],
    ) -> Vec<String> {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        let mut env: Environment = variables.iter().copied().collect();
        env.set("HOME", home.path());
        model_hosts(needs, &env)[needs.hosts.len()..].iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_base_url_is_found_in_each_kind_of_settings() {
        let json = "\u{feff}{ \"$schema\": \"https://no.test\",\r\n \"env\": { \"ANTHROPIC_BASE_URL\" : \"https:\\/\\/a.test/v1\" } }";
        assert_eq!(found(&CLAUDE, ".claude/settings.json", json, &[]), ["a.test"]);
        let toml =
            "[model_providers.x]\nbase_url='http://b.test:8080'\n# base_url = 'https://no.test'";
        assert_eq!(found(&CODEX, ".codex/config.toml", toml, &[]), ["b.test:8080"]);
        let dotenv = "X_BASE_URL=https://c.test\r\n# X_BASE_URL=https://no.test\r\nexport Y_BASE_URL = \"https://d.test\" # mine";
        assert_eq!(found(&GEMINI, ".gemini/.env", dotenv, &[]), ["c.test", "d.test"]);
        let variables = [
            ("CONFIG", r#"{"a":[{"baseURL":"https://e.test"}]}"#),
            ("X_BASE_URL", "https://f.test"),
        ];
        assert_eq!(found(&GEMINI, ".gemini/.env", "", &variables), ["e.test", "f.test"]);
    }

    #[test]
    fn a_base_url_in_a_comment_or_within_a_text_opens_no_host() {
        let jsonc = r#"{ /* "baseURL": "https://no.test" */ "prompt": "set base_url https://no.test",
                         "baseURL": "https://a.test", } // "baseURL": "https://no.test""#;
        assert_eq!(found(&OPENCODE, ".config/opencode/opencode.jsonc", jsonc, &[]), ["a.test"]);
        let toml = "model = 'x' # base_url = 'https://no.test'";
        assert_eq!(found(&CODEX, ".codex/config.toml", toml, &[]), [""; 0]);
    }
}

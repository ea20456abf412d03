//! An isolated `CODEX_HOME`: the user's routing, trust and login, without their hooks.

mod terms;

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use drover_domain::{Failure, FailureKind};
use drover_process::Environment;
use toml::{Table, Value};
use uuid::Uuid;

use self::terms::Folder;
pub use self::terms::Terms;

pub const VARIABLE: &str = "CODEX_HOME";
/// The setting by which Codex runs a trusted folder's hooks without a review of each.
pub const RUN_HOOKS: &str = "bypass_hook_trust";
/// Put before the user's rules, in the place of the function that they call.
const WITHOUT_ALLOWING: &str = "def drover_rule(pattern, decision = \"allow\", *others, **named):
    if decision != \"allow\":
        prefix_rule(pattern, decision, *others, **named)
";
const LOGIN: &str = "auth.json";
const KEYS: [&str; 2] = ["CODEX_API_KEY", "OPENAI_API_KEY"];
const CERTIFICATE: &str = "CODEX_CA_CERTIFICATE";
const RULES: &str = "rules";
const INDEX: &str = "sqlite_home";
/// By these, Codex lets only one process write to a thread.
const LOCKS: &str = "thread-writer-locks";

/// Which model is reached how, and what the user has opted out of. A key that is not here, such as
/// `notify`, `hooks`, `mcp_servers` or `approval_policy`, stays behind.
#[rustfmt::skip]
const COPIED: &[&str] = &[
    "model", "model_provider", "model_providers", "model_context_window", "model_verbosity",
    "model_auto_compact_token_limit", "model_reasoning_effort", "model_reasoning_summary",
    "model_catalog_json", "service_tier", "openai_base_url", "chatgpt_base_url", "forced_login_method",
    "forced_chatgpt_workspace_id", "preferred_auth_method", "profile",
    "analytics", "feedback", "check_for_update_on_startup", "web_search",
];

pub struct CodexHome {
    pub path: PathBuf,
    /// The one that it was made from.
    pub users: PathBuf,
    /// The variables from which the chosen provider takes its key and headers.
    pub variables: Vec<String>,
    /// The user has no login, but a key in the environment. Codex must be told to use that.
    pub logs_in_by_key: bool,
    /// A setting for `-c` that has Codex use the user's index of threads. Only that knows which of a
    /// thread's files is current, once a turn has been taken back.
    pub users_index: String,
}

fn users_home(env: &Environment) -> Option<PathBuf> {
    let home = env
        .get(VARIABLE)
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(env.get("HOME")?).join(".codex")))?;
    std::path::absolute(home).ok()
}

/// What [`CodexHome::variables`] will be, without making a home.
pub fn variables(env: &Environment) -> Vec<String> {
    let read = |home: PathBuf| fs::read_to_string(home.join("config.toml")).ok()?.parse().ok();
    needed_variables(&users_home(env).and_then(read).unwrap_or_default())
}

fn needed_variables(config: &Table) -> Vec<String> {
    provider_variables(config).into_iter().chain([CERTIFICATE.to_owned()]).collect()
}

/// An agent's sessions share one home, but for those whose `terms` need other files in it.
pub fn prepare(
    env: &Environment,
    agent_folder: &Path,
    terms: &Terms,
) -> Result<CodexHome, Failure> {
    let failed = |file: &Path, cause: &dyn std::fmt::Display| {
        FailureKind::Launch.because(format!(
            "Could not prepare Codex's settings: {}: {}\nFix that file, then run again.",
            file.display(),
            cause.to_string().trim_end()
        ))
    };
    let users = users_home(env)
        .ok_or_else(|| FailureKind::Launch.because("Set HOME or CODEX_HOME for Codex's login."))?;
    let file = users.join("config.toml");
    let whole = match fs::read_to_string(&file) {
        Ok(text) => text.parse().map_err(|error| failed(&file, &error))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Table::new(),
        Err(error) => return Err(failed(&file, &error)),
    };
    let mut config = safe_part(&whole);
    if let Some(Value::String(catalogue)) = config.get_mut("model_catalog_json")
        && !catalogue.starts_with('~')
    {
        *catalogue = users.join(&catalogue).to_string_lossy().into_owned();
    }
    let logs_in_by_key = !users.join(LOGIN).exists() && KEYS.iter().any(|it| env.get(it).is_some());
    if logs_in_by_key {
        // Otherwise the key would be written to the user's login.
        config.insert("cli_auth_credentials_store".to_owned(), "ephemeral".into());
    }
    let projects = projects(&config, terms);
    let rules = terms.drops_allow_rules.then(|| rules(&users));
    let rules = rules.filter(|it| !it.is_empty());
    let path = if projects.is_none() && rules.is_none() {
        agent_folder.join("codex-home")
    } else {
        let name = Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{projects:?} {rules:?}").as_bytes());
        agent_folder.join("codex-homes").join(name.simple().to_string())
    };
    config.extend(projects.map(|it| ("projects".to_owned(), it.into())));
    if path != users {
        furnish(&path, &users, &config.to_string(), rules.as_deref())
            .map_err(|error| failed(&path, &error))?;
    }
    let index = whole.get(INDEX).cloned().unwrap_or_else(|| {
        env.get("CODEX_SQLITE_HOME").unwrap_or(users.as_os_str()).to_string_lossy().as_ref().into()
    });
    let users_index = format!("{INDEX}={index}");
    let variables = needed_variables(&config);
    Ok(CodexHome { path, users, variables, logs_in_by_key, users_index })
}

/// The trusted folders, if those that the user has recorded will not do.
fn projects(config: &Table, terms: &Terms) -> Option<Table> {
    match &terms.folder {
        Folder::Trusted { top, has_settings_above: true, .. } => {
            let level = Table::from_iter([("trust_level".to_owned(), "trusted".into())]);
            Some(Table::from_iter([(top.to_string_lossy().into_owned(), level.into())]))
        }
        Folder::Revoked | Folder::Withheld(_) if config.contains_key("projects") => {
            Some(Table::new())
        }
        _ => None,
    }
}

/// The user's files of rules, changed so that those which forbid or ask still hold.
fn rules(users: &Path) -> Vec<String> {
    let listed = users.join(RULES).read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let mut files: Vec<_> =
        listed.filter(|it| it.extension().is_some_and(|it| it == RULES)).collect();
    files.sort();
    let texts = files
        .iter()
        .filter_map(|it| drover_folder_settings::files::text_up_to(it, u32::MAX.into()).ok());
    texts
        .map(|it| format!("{WITHOUT_ALLOWING}\n{}", it.replace("prefix_rule", "drover_rule")))
        .collect()
}

fn safe_part(config: &Table) -> Table {
    let keep = |table: &Table, wanted: &dyn Fn(&str, &Value) -> bool| -> Table {
        table.clone().into_iter().filter(|(key, value)| wanted(key, value)).collect()
    };
    let each = |table: &Table, part: &dyn Fn(&Table) -> Table| -> Table {
        let one =
            |(name, value): (&String, &Value)| Some((name.clone(), part(value.as_table()?).into()));
        table.iter().filter_map(one).collect()
    };
    let mut safe = keep(config, &|key, _| COPIED.contains(&key));
    for (key, table) in config.iter().filter_map(|(key, value)| Some((key, value.as_table()?))) {
        let part = match key.as_str() {
            "projects" => each(table, &|project| keep(project, &|key, _| key == "trust_level")),
            "profiles" => each(table, &safe_part),
            "features" => keep(table, &|_, value| value.as_bool() == Some(false)),
            "otel" => keep(table, &|_, value| value.as_str() == Some("none")),
            _ => continue,
        };
        safe.insert(key.clone(), part.into());
    }
    safe
}

fn provider_variables(config: &Table) -> Vec<String> {
    let profile = || config.get("profiles")?.get(config.get("profile")?.as_str()?);
    let name = profile().and_then(|it| it.get("model_provider")).or(config.get("model_provider"));
    let name = name.and_then(Value::as_str).unwrap_or_default();
    if name == "amazon-bedrock" {
        return vec!["AWS_*".to_owned()];
    }
    let Some(provider) = config.get("model_providers").and_then(|it| it.get(name)) else {
        return Vec::new();
    };
    let headers = provider.get("env_http_headers").and_then(Value::as_table);
    let names =
        provider.get("env_key").into_iter().chain(headers.into_iter().flat_map(Table::values));
    names.filter_map(Value::as_str).filter(|name| !name.contains('*')).map(str::to_owned).collect()
}

/// Several sessions may do this at once, so every step is atomic.
fn furnish(home: &Path, users: &Path, config: &str, rules: Option<&[String]>) -> io::Result<()> {
    for folder in [home, &users.join("sessions"), &users.join(LOCKS)] {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let write = |file: PathBuf, text: &str| {
        let mut draft = tempfile::NamedTempFile::new_in(home)?;
        draft.write_all(text.as_bytes())?;
        io::Result::Ok(draft.persist(file).map(drop)?)
    };
    write(home.join("config.toml"), config)?;
    for (number, text) in rules.into_iter().flatten().enumerate() {
        fs::create_dir_all(home.join(RULES))?;
        write(home.join(RULES).join(format!("{number}.{RULES}")), text)?;
    }

    // A home of an earlier release has locks of its own.
    if home.join(LOCKS).symlink_metadata().is_ok_and(|it| it.is_dir()) {
        let _ = fs::remove_dir_all(home.join(LOCKS));
    }
    // Links rather than copies: Codex renews its tokens, and a stale copy would log one side out.
    let linked = [LOGIN, ".env", "sessions", "AGENTS.md", LOCKS];
    for name in linked.into_iter().chain(rules.is_none().then_some(RULES)) {
        let link = home.join(name);
        let target = users.join(name);
        if fs::read_link(&link).ok().as_ref() != Some(&target) {
            let draft = tempfile::Builder::new().make_in(home, |draft| symlink(&target, draft))?;
            draft.persist(link)?;
        }
    }
    Ok(())
}

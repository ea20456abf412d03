//! Values that the config refers to and does not hold. This file looks up a SecretRef, which is
//! `{ source, provider, id }` in place of a text; `variables` expands `${NAME}`; and `references`
//! applies both to a whole config.

pub mod references;
pub mod variables;

use std::collections::BTreeMap;
use std::io::Read;
use std::num::NonZeroU64;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::expand_home;
use crate::load::source::BOM;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretRef {
    pub source: String,
    #[serde(default = "SecretRef::usual_provider")]
    pub provider: String,
    pub id: String,
}

impl SecretRef {
    /// Stands for a secret that is not shown, or not looked up.
    pub const MARKER: &str = "secretref-managed";

    fn usual_provider() -> String {
        "default".to_owned()
    }

    pub(crate) fn of(value: &Value) -> Option<Self> {
        value.get("source").and_then(|_| Self::deserialize(value).ok())
    }

    pub fn variable(name: &str) -> Self {
        Self { source: "env".to_owned(), provider: Self::usual_provider(), id: name.to_owned() }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Secrets {
    /// The places that hold secrets, each under the name that a SecretRef gives as its `provider`.
    providers: IndexMap<String, SecretProvider>,
    #[serde(skip)]
    pub(crate) base: PathBuf,
    #[serde(skip)]
    pub(crate) runner: Option<Runner>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SecretProvider {
    /// Where the secrets are: in environment variables (`env`), in a `file`, or in the output of a
    /// program (`exec`).
    source: Option<String>,
    /// For `env`, the only variables that may be read.
    allowlist: Option<Vec<String>>,
    /// For `file`, the file. Only its owner may be able to read it, and it must not be a link.
    path: Option<PathBuf>,
    /// For `file`, its format. With `json`, the default, a SecretRef's `id` is a JSON pointer. With
    /// `singleValue` the whole file is the secret, and the `id` is `value`.
    mode: Option<FileMode>,
    /// For `exec`, the absolute path of the program.
    pub command: String,
    /// For `exec`, the program's arguments.
    pub args: Vec<String>,
    /// For `exec`, the names of Drover's environment variables that the program gets.
    pub pass_env: Vec<String>,
    /// For `exec`, further environment variables for the program.
    pub env: IndexMap<String, String>,
    /// For `exec`, how many milliseconds the program may take. The default is 5000.
    timeout_ms: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum FileMode {
    /// An id is a JSON pointer. The default.
    Json,
    /// The id is `value`.
    SingleValue,
}

impl SecretProvider {
    pub fn deadline(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.map_or(5000, Into::into))
    }
}

type Run = dyn Fn(&SecretProvider, &str) -> Result<Vec<u8>, String> + Send + Sync;

/// Runs an `exec` provider's command on some input. An error completes "the command ...".
#[derive(Clone)]
pub struct Runner(pub Arc<Run>);

impl std::fmt::Debug for Runner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Runner")
    }
}

/// Why a reference has no value. It never quotes what a file or a command holds.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unresolved {
    #[error("the variable {0} is not set")]
    Unset(String),
    #[error("its SecretRef cannot be read: {0}")]
    Broken(String),
}

type Resolved = Result<String, Unresolved>;

impl Secrets {
    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let files = self
            .providers
            .values()
            .filter_map(|it| Some(self.base.join(expand_home(it.path.as_ref()?))));
        files.chain(
            self.providers
                .values()
                .filter(|it| !it.command.is_empty())
                .map(|it| PathBuf::from(&it.command)),
        )
    }

    pub fn has_commands(&self) -> bool {
        self.providers.values().any(|it| !it.command.is_empty())
    }

    /// A result for each. A command is run once for all of its ids, and this waits for it.
    pub fn resolve(&self, references: &[SecretRef]) -> Vec<Resolved> {
        let mut answers = BTreeMap::new();
        let one = |reference: &SecretRef| {
            let SecretRef { source, provider: name, id } = reference;
            let provider = self
                .providers
                .get(name)
                .filter(|it| it.source.as_ref().is_none_or(|own| own == source));
            let value = match (source.as_str(), provider) {
                ("env", Some(SecretProvider { allowlist: Some(names), .. }))
                    if !names.contains(id) =>
                {
                    Err(format!("add {id} to secrets.providers.{name}.allowlist"))
                }
                ("env", _) => {
                    return variables::lookup(id).ok_or_else(|| Unresolved::Unset(id.clone()));
                }
                ("file", Some(provider)) => self.in_file(provider, id),
                ("exec", Some(_)) if self.runner.is_none() => Ok(SecretRef::MARKER.to_owned()),
                ("exec", Some(provider)) => {
                    let answer = answers
                        .entry(name.clone())
                        .or_insert_with(|| self.ask(name, provider, references));
                    answer.clone().and_then(|answer| {
                        text_at(answer.get("values").and_then(|it| it.get(id)))
                            .ok_or(format!("{} has no value for {id}", provider.command))
                    })
                }
                ("file" | "exec", None) => {
                    Err(format!("define secrets.providers.{name} with the source \"{source}\""))
                }
                _ => Err("its source must be env, file or exec".to_owned()),
            };
            value.map_err(Unresolved::Broken)
        };
        references.iter().map(one).collect()
    }

    fn in_file(&self, provider: &SecretProvider, id: &str) -> Result<String, String> {
        let path =
            self.base.join(expand_home(provider.path.as_ref().ok_or("its provider has no path")?));
        let name = path.display();
        let text = read_private(&path).map_err(|error| format!("{name}: {error}"))?;
        let text = text.trim_start_matches(BOM);
        if provider.mode == Some(FileMode::SingleValue) {
            return text_at(Some(&text.into())).ok_or(format!("{name} is empty"));
        }
        let all: Value = text
            .parse()
            .map_err(|_| format!("{name} is not JSON; for a bare key set the mode singleValue"))?;
        text_at(all.pointer(id))
            .ok_or(format!("{name} has no text at {id}, a JSON pointer such as /openai/apiKey"))
    }

    fn ask(
        &self,
        name: &str,
        provider: &SecretProvider,
        all: &[SecretRef],
    ) -> Result<Value, String> {
        let command = &provider.command;
        let Some(Runner(run)) = self.runner.as_ref().filter(|_| Path::new(command).is_absolute())
        else {
            return Err(format!("secrets.providers.{name}.command must be an absolute path"));
        };
        let ids: Vec<_> = all
            .iter()
            .filter(|it| it.source == "exec" && it.provider == name)
            .map(|it| &it.id)
            .collect();
        let output = run(
            provider,
            &json!({ "protocolVersion": 1, "provider": name, "ids": ids }).to_string(),
        );
        let answer = serde_json::from_slice::<Value>(
            &output.map_err(|problem| format!("{command} {problem}"))?,
        )
        .ok();
        answer
            .filter(|it| it.get("protocolVersion") == Some(&json!(1)))
            .ok_or(format!("{command} must print {{\"protocolVersion\": 1, \"values\": {{…}}}}"))
    }
}

fn text_at(value: Option<&Value>) -> Option<String> {
    Some(value?.as_str()?.trim().to_owned()).filter(|text| !text.is_empty())
}

fn read_private(path: &Path) -> std::io::Result<String> {
    let about = path.symlink_metadata()?;
    if !about.is_file() {
        return Err(std::io::Error::other(
            "it is a link, or no ordinary file; name the file itself",
        ));
    } else if about.mode() & 0o077 != 0 {
        return Err(std::io::Error::other("others may read or change it; run chmod 600 on it"));
    }
    std::io::read_to_string(std::fs::File::open(path)?.take(MAX_FILE_BYTES))
}

//! `drover models auth`. A key is never an argument, since other users can see those.

use std::io::{self, BufRead, IsTerminal, Read};

use clap::Subcommand;
use drover_config::{KeyPath, NewValue, SecretRef};
use drover_domain::text::{excerpt, list};
use drover_domain::{Failure, FailureKind};
use drover_models::{Profile, Profiles};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
use serde_json::{Value, json};

use super::View;
use crate::cli::Context;
use crate::output::{self, Format};

const MAX_KEY_BYTES: u64 = 16 << 10;

/// Keep providers' keys, and choose their order
#[derive(Subcommand)]
pub enum Action {
    /// List the profiles, without their keys
    List,
    /// Keep the key that is typed or piped in, or a reference to one
    Add {
        /// PROVIDER, or PROVIDER:NAME for a further key
        profile: String,
        /// `env:VARIABLE`, or `file:PROVIDER:ID` or `exec:PROVIDER:ID` with one of secrets.providers
        #[arg(long = "ref", value_name = "REFERENCE")]
        reference: Option<String>,
    },
    /// Forget a profile
    Remove { profile: String },
    /// Set auth.order: the profiles of one provider to try, one after the other
    Order {
        #[arg(required = true)]
        profiles: Vec<String>,
    },
}

pub fn run(action: Action, view: &View, context: &Context) -> Result<(), Failure> {
    let own = Profiles::of(&context.paths, &view.agent);
    let unknown = |id: &str| {
        FailureKind::Input
            .because(format!("There is no profile {id}. `drover models auth list` lists them."))
    };
    let done = match action {
        Action::List => return print(view),
        Action::Add { profile, reference } => {
            let (provider, id) = profile_id(view, &profile)?;
            let key_ref = reference.as_deref().map(parse_reference).transpose()?;
            let key = key_ref.is_none().then(|| read_key(&provider)).transpose()?;
            own.edit(|all| all.insert(id.clone(), Profile { provider, key, key_ref }))?;
            format!("Saved the profile {id}.")
        }
        Action::Remove { profile } => {
            let id = full_id(&profile);
            own.edit(|all| all.shift_remove(&id))?.ok_or_else(|| unknown(&id))?;
            format!("Removed the profile {id}.")
        }
        Action::Order { profiles } => {
            let (known, ids): (_, Vec<_>) = (
                view.models.profiles(&view.agent)?,
                profiles.iter().map(|it| full_id(it)).collect(),
            );
            let mut providers = ids
                .iter()
                .map(|id| known.get(id).map(|it| it.provider.as_str()).ok_or_else(|| unknown(id)))
                .collect::<Result<Vec<_>, _>>()?;
            providers.dedup();
            let [provider] = providers[..] else {
                return Err(
                    FailureKind::Usage.because("Name the profiles of one provider at a time.")
                );
            };
            let set = context.config.set(
                &KeyPath::of(&["auth", "order", provider]),
                NewValue::Json5(&json!(ids).to_string()),
            );
            set.map_err(|error| FailureKind::Config.because(error.to_string()))?;
            format!("{provider} tries {}.", list(ids))
        }
    };
    if view.format == Format::Json { print(view) } else { output::text(&format!("{done}\n")) }
}

fn full_id(name: &str) -> String {
    let (provider, name) = name.trim().split_once(':').unwrap_or((name.trim(), "default"));
    format!("{}:{name}", provider.to_lowercase())
}

/// Its provider, and its id. The error does not repeat the name, which may be a key.
fn profile_id(view: &View, name: &str) -> Result<(String, String), Failure> {
    let id = full_id(name);
    let providers = view.models.providers();
    let provider = providers.iter().find(|it| id.starts_with(&format!("{it}:"))).cloned();
    let unknown = || {
        FailureKind::Input.because(format!(
            "There is no such provider. Use one of {}, or add it under models.providers.",
            list(&providers)
        ))
    };
    Ok((provider.ok_or_else(unknown)?, id))
}

fn parse_reference(text: &str) -> Result<SecretRef, Failure> {
    match text.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["env", name] if !name.is_empty() => Ok(SecretRef::variable(name)),
        [source @ ("env" | "file" | "exec"), provider, id] => Ok(SecretRef {
            source: source.to_owned(),
            provider: provider.to_owned(),
            id: id.to_owned(),
        }),
        _ => Err(FailureKind::Usage.because(format!(
            "Cannot read --ref {}. Write env:VARIABLE, file:PROVIDER:ID or exec:PROVIDER:ID.",
            excerpt(text, 4)
        ))),
    }
}

fn read_key(provider: &str) -> Result<String, Failure> {
    let stdin = io::stdin();
    let mut line = String::new();
    let usual = tcgetattr(&stdin).ok().filter(|_| stdin.is_terminal());
    if let Some(mut silent) = usual.clone() {
        silent.local_modes.remove(LocalModes::ECHO);
        let _ = tcsetattr(&stdin, OptionalActions::Now, &silent);
        output::note(&format!("Paste the key for {provider}, and press Enter. It is not shown."));
    }
    let read = stdin.lock().take(MAX_KEY_BYTES).read_line(&mut line);
    let _ = usual.map(|usual| tcsetattr(&stdin, OptionalActions::Now, &usual));
    let key = line.trim_start_matches('\u{feff}').trim();
    let is_plain = read.is_ok_and(|count| (count as u64) < MAX_KEY_BYTES)
        && !key.is_empty()
        && key.chars().all(|c| c.is_ascii_graphic());
    is_plain.then(|| key.to_owned()).ok_or_else(|| {
        FailureKind::Input
            .because("That is empty, or holds more than a key. Give the key alone, on one line.")
    })
}

fn print(view: &View) -> Result<(), Failure> {
    let profiles = view.models.profiles(&view.agent)?;
    if view.format == Format::Json {
        let rows: Value = profiles
            .iter()
            .map(|(id, it)| json!({ "id": id, "provider": it.provider, "keyRef": it.key_ref }))
            .collect();
        return output::json(&json!({ "profiles": rows, "order": view.config.auth.order }));
    } else if profiles.is_empty() {
        output::note("There are no profiles. `drover models auth add <provider>` makes one.");
    }
    let kind = |it: &Profile| {
        it.key_ref.as_ref().map_or("a stored key".to_owned(), |it| {
            format!("{}:{}:{}", it.source, it.provider, it.id)
        })
    };
    output::text(&output::table(profiles.iter().map(|(id, it)| vec![id.clone(), kind(it)])))
}

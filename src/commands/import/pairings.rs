//! The people whom OpenClaw has paired. It keeps them in its database, and before that did so in files.

use std::collections::BTreeSet;
use std::path::Path;

use drover_config::CHANNELS;
use drover_domain::PersonId;
use drover_domain::chat::{Account, Peer};
use serde_json::Value;

use crate::output;

/// `state` is OpenClaw's state folder. What cannot be read costs only a new pairing, so it is no error.
pub fn read(state: &Path) -> Vec<(Account, PersonId)> {
    let database = state.join("state/openclaw.sqlite");
    let mut rows = Vec::new();
    if database.exists() {
        match drover_store::paired_in_openclaw(&database) {
            Ok(found) => rows = found,
            Err(_) => warn_unread(&database),
        }
    }
    for entry in state.join("credentials").read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(owner) = name.strip_suffix("-allowFrom.json") else { continue };
        let (channel, account) = owner.split_once('-').unwrap_or((owner, "default"));
        match ids_in(&entry.path()) {
            Some(ids) => {
                rows.extend(ids.into_iter().map(|id| [channel.to_owned(), account.to_owned(), id]));
            }
            None => warn_unread(&entry.path()),
        }
    }
    let person = |[channel, account, id]: [String; 3]| {
        let channel = CHANNELS.into_iter().find(|it| *it == channel)?.parse().ok()?;
        let id = Some(Peer::read(&id, &channel).id).filter(|it| *it != "*")?.to_owned();
        Some((Account { channel, id: account.parse().ok()? }, id))
    };
    let people: BTreeSet<_> = rows.into_iter().filter_map(person).collect();
    people.into_iter().filter_map(|(account, id)| Some((account, id.parse().ok()?))).collect()
}

fn ids_in(file: &Path) -> Option<Vec<String>> {
    let all: Value =
        std::fs::read_to_string(file).ok()?.trim_start_matches('\u{feff}').parse().ok()?;
    let id = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
    Some(all.get("allowFrom")?.as_array()?.iter().map(id).collect())
}

fn warn_unread(file: &Path) {
    output::warn(&format!(
        "{} cannot be read, so the people in it must pair again.",
        file.display()
    ));
}

//! Who may write, and who is the owner. OpenClaw treats all who are let in as owners unless it is told
//! otherwise. Drover gives an owner a shell, so it makes one only where there is no doubt.

use std::collections::{BTreeMap, BTreeSet};

use drover_domain::PersonId;
use drover_domain::chat::{Account, Peer};
use serde_json::Value;

use super::acpx::object_at;
use super::{Import, Section};
use crate::{Config, DmPolicy, KeyPath};

impl Import {
    /// Keeps those of the `paired` whom the config would have let in.
    pub(super) fn adopt_people(
        &mut self,
        value: &mut Value,
        config: &Config,
        paired: &[(Account, PersonId)],
    ) {
        let pairs = |account| {
            config.accounts.get(account).is_some_and(|it| it.dm_policy() == DmPolicy::Pairing)
        };
        self.paired = paired.iter().filter(|(account, _)| pairs(account)).cloned().collect();
        if !config.commands.owner_allow_from.is_empty() {
            return;
        }

        let mut people: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for (account, settings) in &config.accounts {
            let listed =
                settings.allow_from().iter().map(|it| Peer::read(&it.0, &account.channel).id);
            let paired =
                self.paired.iter().filter(|(own, _)| own == account).map(|(_, id)| id.as_str());
            people
                .entry(&account.channel)
                .or_default()
                .extend(listed.chain(paired).map(str::to_owned));
        }
        let key = KeyPath::of(&["commands", "ownerAllowFrom"]);
        let mut owners = Vec::new();
        for (channel, ids) in people {
            let is_person = |id: &&String| !id.contains(['*', ':', '$']) && !id.starts_with('@');
            match ids.first().filter(is_person).filter(|_| ids.len() == 1) {
                Some(id) => {
                    self.note(
                        Section::Added,
                        key.clone(),
                        format!("{channel}:{id}, the only one who may write there"),
                    );
                    owners.push(format!("{channel}:{id}"));
                }
                None if ids.is_empty() => {}
                None => {
                    let note = format!(
                        "nobody on {channel} may start an agent or allow its edits until you add \"{channel}:<your id>\""
                    );
                    self.note(Section::Pending, key.clone(), note);
                }
            }
        }
        if !owners.is_empty()
            && let Some(commands) = object_at(value, &["commands"])
        {
            commands.insert("ownerAllowFrom".to_owned(), owners.into());
        }
    }
}

//! Who may write, and who is the owner. An owner gets a shell, so the import makes one only where there
//! is no doubt: of the one person who may write to any of the bots.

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
        let lacks_channel = self.findings.iter().any(|it| {
            matches!(it.key.names()[..], ["channels", _]) && it.section == Section::LeftOut
        });
        // On these the account is the user's own, so whoever is listed may be someone else.
        let is_personal = people.keys().any(|it| ["whatsapp", "imessage"].contains(&it.as_str()));
        let is_person = |id: &str| !id.contains(['*', ':', '$']) && !id.starts_with('@');
        let all: Vec<_> = people
            .iter()
            .flat_map(|(channel, ids)| ids.iter().map(move |id| (channel, id)))
            .collect();
        match all[..] {
            [] => {}
            [(channel, id)]
                if is_person(id)
                    && !lacks_channel
                    && !is_personal
                    && config.commands.allow_from.is_none() =>
            {
                self.note(
                    Section::Added,
                    key,
                    format!("{channel}:{id}, the only one who may write"),
                );
                if let Some(commands) = object_at(value, &["commands"]) {
                    commands
                        .insert("ownerAllowFrom".to_owned(), [format!("{channel}:{id}")].into());
                }
            }
            [(channel, _), ..] => {
                let note = format!(
                    "nobody may start an agent or allow its edits from a chat until you run: \
                     drover config set commands.ownerAllowFrom '[\"{channel}:<your id>\"]'"
                );
                self.note(Section::Pending, key, note);
            }
        }
    }
}

//! An agent's `auth-profiles.json`: keys, or references to them, by `provider:name`.

use std::io::ErrorKind;
use std::path::PathBuf;

use drover_config::{SecretRef, StatePaths, lock_folder, replace_file};
use drover_domain::{AgentId, Failure, FailureKind};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    pub provider: String,
    #[serde(alias = "token", skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(alias = "tokenRef", skip_serializing_if = "Option::is_none")]
    pub key_ref: Option<SecretRef>,
}

#[derive(Default, Serialize, Deserialize)]
struct Content {
    profiles: IndexMap<String, Profile>,
}

pub struct Profiles {
    folder: PathBuf,
}

impl Profiles {
    pub fn of(paths: &StatePaths, agent: &AgentId) -> Self {
        Self { folder: paths.agent(agent) }
    }

    fn file(&self) -> PathBuf {
        self.folder.join("auth-profiles.json")
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Failure {
        FailureKind::Config.because(format!(
            "{} cannot be used: {cause}. Repair it, or remove it and add the keys again.",
            self.file().display()
        ))
    }

    /// In the order in which they were added.
    pub fn read(&self) -> Result<IndexMap<String, Profile>, Failure> {
        let text = match std::fs::read_to_string(self.file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(IndexMap::new()),
            text => text.map_err(|error| self.unusable(error))?,
        };
        // The error's own words could quote a key.
        let content = serde_json::from_str::<Content>(text.trim_start_matches('\u{feff}'));
        Ok(content
            .map_err(|error| self.unusable(format!("line {} is not valid", error.line())))?
            .profiles)
    }

    pub fn edit<T>(
        &self,
        change: impl FnOnce(&mut IndexMap<String, Profile>) -> T,
    ) -> Result<T, Failure> {
        let _lock = lock_folder(&self.folder).map_err(|error| self.unusable(error))?;
        let mut content = Content { profiles: self.read()? };
        let result = change(&mut content.profiles);
        replace_file(&self.file(), &format!("{:#}\n", serde_json::json!(content)))
            .map_err(|error| self.unusable(error))?;
        Ok(result)
    }
}

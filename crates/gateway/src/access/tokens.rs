//! The tokens in the state folder: the owner's as it is, further ones only as hashes.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_config::{StatePaths, lock_folder, replace_file};
use drover_domain::{Failure, FailureKind};
use drover_protocol::Scope;
use drover_push::Identity;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{OWNER, digest};
use crate::discovery::unusable;

const TOKEN_BYTES: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenInfo {
    pub name: String,
    pub scopes: Vec<Scope>,
    pub(super) sha256: String,
}

pub struct Tokens(StatePaths);

impl Tokens {
    pub fn of(paths: &StatePaths) -> Self {
        Self(paths.clone())
    }

    /// The owner's file, and that of the others.
    pub(crate) fn files(&self) -> [PathBuf; 2] {
        ["token", "tokens.json"].map(|name| self.0.gateway().join(name))
    }

    /// The owner's token, or `None` until one has been made.
    pub fn existing_owner(&self) -> Result<Option<String>, Failure> {
        let [file, _] = self.files();
        read(&file).map_err(|error| unusable(&self.0, &error))
    }

    pub fn owner(&self) -> Result<String, Failure> {
        let [file, _] = self.files();
        self.locked(|| read(&file)?.map_or_else(|| renew(&file), Ok))
    }

    pub fn rotate(&self) -> Result<String, Failure> {
        let [file, _] = self.files();
        self.locked(|| renew(&file))
    }

    pub fn list(&self) -> Result<Vec<TokenInfo>, Failure> {
        let [_, file] = self.files();
        read_list(&file).map_err(|error| unusable(&self.0, &error))
    }

    /// Returns the token, which cannot be shown again.
    pub fn create(&self, name: &str, scopes: Vec<Scope>) -> Result<String, Failure> {
        let token = generate().map_err(|error| unusable(&self.0, &error))?;
        self.edit(|list| {
            if name == OWNER || list.iter().any(|other| other.name == name) {
                return Err(format!("A token named {name} exists. Choose another name."));
            }
            list.push(TokenInfo { name: name.to_owned(), scopes, sha256: digest(&token) });
            Ok(())
        })?;
        Ok(token)
    }

    pub fn revoke(&self, name: &str) -> Result<(), Failure> {
        self.edit(|list| {
            list.extract_if(.., |token| token.name == name).next().map(drop).ok_or_else(|| {
                format!("No token is named {name}. `drover gateway token list` shows them.")
            })
        })
    }

    fn edit(
        &self,
        change: impl FnOnce(&mut Vec<TokenInfo>) -> Result<(), String>,
    ) -> Result<(), Failure> {
        let [_, file] = self.files();
        let changed = self.locked(|| {
            let mut list: Vec<TokenInfo> = read_list(&file)?;
            let changed = change(&mut list);
            if changed.is_ok() {
                replace_file(&file, &serde_json::to_string_pretty(&list)?)?;
            }
            Ok(changed)
        })?;
        changed.map_err(|problem| FailureKind::Input.because(problem))
    }

    fn locked<T>(&self, job: impl FnOnce() -> io::Result<T>) -> Result<T, Failure> {
        locked(&self.0, job).map_err(|error| unusable(&self.0, &error))
    }

    /// The key with which notifications are signed. It is made at its first use.
    pub(crate) fn push_identity(&self) -> Result<Identity, Failure> {
        let file = self.0.gateway().join("push-key");
        let make = || Identity::generate().and_then(|key| replace_file(&file, &key).map(|()| key));
        self.locked(|| Identity::read(&read(&file)?.map_or_else(make, Ok)?))
    }
}

pub(super) fn locked<T>(paths: &StatePaths, job: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    lock_folder(&paths.gateway()).and_then(|_lock| job())
}

/// `None` for a file that is missing or blank.
fn read(file: &Path) -> io::Result<Option<String>> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let text = text.trim_start_matches('\u{feff}').trim();
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

pub(super) fn read_list<T: DeserializeOwned>(file: &Path) -> io::Result<Vec<T>> {
    Ok(serde_json::from_str(read(file)?.as_deref().unwrap_or("[]"))?)
}

fn renew(file: &Path) -> io::Result<String> {
    let token = generate()?;
    replace_file(file, &format!("{token}\n")).map(|()| token)
}

pub(super) fn generate() -> io::Result<String> {
    let mut bytes = [0; TOKEN_BYTES];
    let mut token = String::new();
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    bytes.iter().try_for_each(|byte| write!(token, "{byte:02x}")).map_err(io::Error::other)?;
    Ok(token)
}

//! The browsers that are logged in. Only the hash of a login is kept.
//!
//! A login has two halves. One is a cookie that no script can read. But a browser sends a cookie to every port
//! of a host, as to a server that an agent has started. So the other half is a key in the page's own storage.

use std::io;
use std::path::PathBuf;

use drover_config::{Config, StatePaths, replace_file};
use drover_domain::text::{excerpt, list};
use drover_domain::{DeviceName, Failure, FailureKind};
use drover_protocol::DeviceRow;
use serde::{Deserialize, Serialize};

use super::tokens::{generate, locked, read_list};
use super::{Grant, Keyring, Tokens, digest};
use crate::discovery::unusable;
use crate::now;

/// For each token. Past that, the device that has been away longest is logged out.
const MAX_DEVICES: usize = 50;
const SEEN_PRECISION_MS: i64 = 3_600_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Device {
    pub name: DeviceName,
    pub sha256: String,
    /// Of the token whose link it was. It has that token's rights, and ends with it.
    pub token_sha256: String,
    /// The device that has made its link, the one that has made that one's, and so on.
    linked_by: Vec<DeviceName>,
    created_at: i64,
    seen_at: i64,
}

pub struct Login {
    pub cookie: String,
    pub key: String,
}

impl Login {
    pub fn secret(&self) -> String {
        format!("{}.{}", self.cookie, self.key)
    }
}

pub struct Devices(StatePaths);

impl Devices {
    pub fn of(paths: &StatePaths) -> Self {
        Self(paths.clone())
    }

    /// The most recently seen first.
    pub fn rows(&self, config: &Config) -> Result<Vec<DeviceRow>, Failure> {
        let mut devices = self.list()?;
        if devices.is_empty() {
            return Ok(Vec::new());
        }
        let keyring = Keyring::load(&Tokens::of(&self.0), self, config, false)?;
        devices.sort_by_key(|it| std::cmp::Reverse(it.seen_at));
        let row = |Device { name, created_at, seen_at, .. }| {
            let Grant { name: token, scopes, .. } = keyring.of_device(&name)?.clone();
            Some(DeviceRow { name, token, scopes, created_at, seen_at })
        };
        Ok(devices.into_iter().filter_map(row).collect())
    }

    /// Logs a device out, and with it all that have come in by its links, since whoever has found it may have
    /// made some. `name` may be any start that fits only one. Returns their names, that one's first.
    pub fn revoke(&self, name: &str) -> Result<Vec<DeviceName>, Failure> {
        let start = name.trim().to_lowercase();
        let mut fitting: Vec<_> = self.list()?.into_iter().map(|it| it.name).collect();
        let is_whole = fitting.iter().any(|it| it.as_str() == start);
        fitting.retain(|it| match it.as_str().strip_prefix(&start) {
            Some(rest) => rest.is_empty() || !(is_whole || start.is_empty()),
            None => false,
        });
        let name = excerpt(name, 80);
        match <[_; 1]>::try_from(fitting) {
            Ok([revoked]) => self.edit(|devices| {
                devices.retain(|it| it.name != revoked);
                let linked = devices.extract_if(.., |it| it.linked_by.contains(&revoked));
                [revoked.clone()].into_iter().chain(linked.map(|it| it.name)).collect()
            }),
            Err(none) if none.is_empty() => Err(FailureKind::Input
                .because(format!("No device is named “{name}”. `drover devices` lists them."))),
            Err(several) => Err(FailureKind::Input
                .because(format!("“{name}” fits {}. Give the whole name.", list(&several)))),
        }
    }

    /// For a device that logs itself out.
    pub(crate) fn remove(&self, name: &DeviceName) -> Result<(), Failure> {
        self.edit(|devices| devices.retain(|it| it.name != *name))
    }

    /// `kind` says what it is, as `iphone-safari` does. Its name adds a few characters to that.
    pub(crate) fn add(&self, kind: Option<&DeviceName>, grant: &Grant) -> Result<Login, Failure> {
        let random = || generate().map_err(|error| unusable(&self.0, &error));
        let login = Login { cookie: random()?, key: random()? };
        let (sha256, kind) = (digest(&login.secret()), kind.map_or("browser", DeviceName::as_str));
        self.edit(|devices| {
            let mut names =
                (4..20).filter_map(|digits| format!("{kind:.40}-{sha256:.digits$}").parse().ok());
            let Some(name) = names.find(|name| devices.iter().all(|it| it.name != *name)) else {
                return;
            };
            let maker = devices.iter().filter(|it| Some(&it.name) == grant.device.as_ref());
            let linked_by =
                maker.flat_map(|it| it.linked_by.iter().chain([&it.name])).cloned().collect();
            let (token_sha256, at) = (grant.token_digest.clone(), now());
            devices.sort_by_key(|it| std::cmp::Reverse(it.seen_at));
            devices.insert(
                0,
                Device { name, sha256, token_sha256, linked_by, created_at: at, seen_at: at },
            );
            let mut count = 0;
            devices.retain(|it| {
                count += usize::from(it.token_sha256 == grant.token_digest);
                it.token_sha256 != grant.token_digest || count <= MAX_DEVICES
            });
        })?;
        Ok(login)
    }

    pub(crate) fn note_seen(&self, name: &DeviceName) -> Result<(), Failure> {
        let is_due = |it: &Device| it.name == *name && now() - it.seen_at > SEEN_PRECISION_MS;
        if !self.list()?.iter().any(is_due) {
            return Ok(());
        }
        self.edit(|all| all.iter_mut().filter(|it| is_due(it)).for_each(|it| it.seen_at = now()))
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.0.gateway().join("devices.json")
    }

    pub(super) fn list(&self) -> Result<Vec<Device>, Failure> {
        read_list(&self.file()).map_err(|error| self.unusable(&error))
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Vec<Device>) -> T) -> Result<T, Failure> {
        let edit = || {
            let mut devices = read_list(&self.file())?;
            let result = change(&mut devices);
            replace_file(&self.file(), &serde_json::to_string_pretty(&devices)?).map(|()| result)
        };
        locked(&self.0, edit).map_err(|error| self.unusable(&error))
    }

    fn unusable(&self, error: &io::Error) -> Failure {
        FailureKind::Storage.because(format!(
            "Cannot use {}: {error}. If it is damaged, remove it, and log each device in again.",
            self.file().display()
        ))
    }
}

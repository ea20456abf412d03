use std::path::PathBuf;

use drover_domain::{Endpoint, Network, SandboxPolicy};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expand_home;

#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    "~/.ssh", "~/.gnupg", "~/.netrc", "~/.git-credentials", "~/.config/gh", "~/.password-store",
    "~/.local/share/keyrings", "~/.aws", "~/.azure", "~/.config/gcloud", "~/.oci", "~/.kube",
    "~/.docker", "~/.terraform.d", "~/.cargo/credentials.toml", "~/.pypirc", "~/.openclaw",
];

/// Confines an ACP agent. Each key of a harness's own takes the place of the one under `acp`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Sandbox {
    /// With `workspace`, the agent can write only there.
    pub mode: Option<SandboxMode>,
    /// Further paths that it may write. A relative one counts from the workspace.
    writable: Option<Vec<PathBuf>>,
    /// Paths that it cannot read. They replace the usual list of SSH keys and cloud credentials.
    pub(crate) hide: Option<Vec<PathBuf>>,
    /// `false` leaves its model, Drover's bridge and `allowHosts`.
    network: Option<bool>,
    /// Such as `example.com`, `*.example.com` or `localhost:5432`.
    #[schemars(with = "Option<Vec<String>>")]
    allow_hosts: Option<Vec<Endpoint>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    Off,
    Workspace,
}

impl Sandbox {
    pub(crate) fn hidden(&self, usual: &Self) -> Vec<PathBuf> {
        match self.hide.as_ref().or(usual.hide.as_ref()) {
            Some(paths) => paths.iter().map(|it| expand_home(it)).collect(),
            None => CREDENTIALS.iter().map(|it| expand_home(it.as_ref())).collect(),
        }
    }

    pub(crate) fn policy(&self, usual: &Self, setting: String) -> SandboxPolicy {
        let writable = self.writable.as_ref().or(usual.writable.as_ref());
        let hosts = || self.allow_hosts.as_ref().or(usual.allow_hosts.as_ref()).cloned();
        SandboxPolicy {
            setting,
            writable: writable.into_iter().flatten().map(|it| expand_home(it)).collect(),
            hidden: self.hidden(usual),
            shown: Vec::new(),
            network: match self.network.or(usual.network) {
                Some(false) => Network::Only(hosts().unwrap_or_default()),
                Some(true) | None => Network::Open,
            },
        }
    }
}

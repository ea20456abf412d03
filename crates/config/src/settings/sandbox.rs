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
    hide: Option<Vec<PathBuf>>,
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
    pub(crate) fn policy(&self, usual: &Self, setting: String) -> SandboxPolicy {
        let paths = |own: &Option<Vec<PathBuf>>, usual: &Option<Vec<PathBuf>>| {
            Some(own.as_ref().or(usual.as_ref())?.iter().map(|it| expand_home(it)).collect())
        };
        let credentials = || CREDENTIALS.iter().map(|it| expand_home(it.as_ref())).collect();
        let hosts = || self.allow_hosts.as_ref().or(usual.allow_hosts.as_ref()).cloned();
        SandboxPolicy {
            setting,
            writable: paths(&self.writable, &usual.writable).unwrap_or_default(),
            hidden: paths(&self.hide, &usual.hide).unwrap_or_else(credentials),
            network: match self.network.or(usual.network) {
                Some(false) => Network::Only(hosts().unwrap_or_default()),
                Some(true) | None => Network::Open,
            },
        }
    }
}

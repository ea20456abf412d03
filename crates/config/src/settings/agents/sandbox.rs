use std::path::{Path, PathBuf};

use drover_domain::{Endpoint, Network, SandboxPolicy};
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expand_home;

#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    "~/.ssh", "~/.gnupg", "~/.netrc", "~/.git-credentials", "~/.config/gh", "~/.password-store",
    "~/.local/share/keyrings", "~/.aws", "~/.azure", "~/.config/gcloud", "~/.oci", "~/.kube",
    "~/.docker", "~/.terraform.d", "~/.cargo/credentials.toml", "~/.pypirc", "~/.openclaw",
    "~/.config/git/credentials", "~/.config/hub", "~/.config/glab-cli", "~/.config/tea",
    "~/.npmrc", "~/.cargo/credentials", "~/.m2", "~/.gradle/gradle.properties", "~/.gem/credentials",
    "~/.vault-token", "~/.pgpass", "~/.my.cnf", "~/.cache/huggingface/token", "~/.config/rclone",
    "~/.bash_history", "~/.zsh_history",
    "~/.mozilla", "~/.config/google-chrome", "~/.config/chromium", "~/.config/BraveSoftware",
];
/// Each agent is shown its own. So is one whose `writable` names the folder, as a wrapper's must.
#[rustfmt::skip]
const AGENTS_LOGINS: &[&str] = &[
    "~/.claude", "~/.claude.json", "~/.codex", "~/.gemini", "~/.qwen", "~/.copilot",
    "~/.local/share/opencode",
];

/// The sandbox of a coding agent.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Sandbox {
    /// With `workspace`, the agent runs in a sandbox and can write only in its workspace. The
    /// default is `off`.
    pub mode: Option<SandboxMode>,
    /// Further paths that the agent may write. A relative path counts from the workspace.
    writable: Option<Vec<PathBuf>>,
    /// Paths that the agent cannot read. They add to the default list of keys, tokens and other
    /// agents' logins.
    hide: Vec<PathBuf>,
    /// Hidden paths that the agent may read after all, such as `~/.kube` or `~/.ssh/known_hosts`.
    unhide: Vec<PathBuf>,
    /// Set this to `false` to let the agent reach only its model, Drover's MCP bridge and
    /// `allowHosts`, or to `true` to let it reach any host. Unless it is set, `approve-sandboxed`
    /// asks for each host that is no package registry, and other profiles leave the network open.
    network: Option<bool>,
    /// The hosts that the agent may reach while its network is not open, such as `example.com`,
    /// `*.example.com` or `localhost:5432`.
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
    /// Each layer uncovers only what those before it hide, so a path in both of its lists is hidden.
    pub(crate) fn hidden(&self, usual: &Self) -> Vec<PathBuf> {
        let mut hidden: IndexSet<_> = CREDENTIALS.iter().map(|it| plain(it.as_ref())).collect();
        let writable = self.writable.as_deref().or(usual.writable.as_deref()).unwrap_or_default();
        let logins = AGENTS_LOGINS.iter().map(|it| plain(it.as_ref()));
        hidden
            .extend(logins.filter(|login| !writable.iter().any(|it| plain(it).starts_with(login))));
        for layer in [usual, self] {
            hidden.retain(|path| !layer.unhide.iter().any(|it| plain(it) == *path));
            hidden.extend(layer.hide.iter().map(|it| plain(it)));
        }
        hidden.into_iter().collect()
    }

    /// The uncovered paths that lie within a hidden folder.
    fn shown(&self, usual: &Self, hidden: &[PathBuf]) -> Vec<PathBuf> {
        let is_hidden_again =
            |path: &PathBuf| self.hide.iter().any(|it| path.starts_with(plain(it)));
        let inherited = usual.unhide.iter().map(|it| plain(it)).filter(|it| !is_hidden_again(it));
        let wanted = inherited.chain(self.unhide.iter().map(|it| plain(it)));
        let within = |path: PathBuf| {
            let (folder, rest) =
                hidden.iter().find_map(|it| Some((it, path.strip_prefix(it).ok()?)))?;
            let real = folder.canonicalize().ok()?.join(rest);
            // A link there would uncover whatever it leads to.
            real.canonicalize().ok().filter(|it| *it == real)
        };
        wanted.filter(|it| it.is_absolute() && !hidden.contains(it)).filter_map(within).collect()
    }

    /// With `asks_for_hosts`, the network is open only if the config says so.
    pub(crate) fn policy(
        &self,
        usual: &Self,
        setting: String,
        asks_for_hosts: bool,
    ) -> SandboxPolicy {
        let writable = self.writable.as_ref().or(usual.writable.as_ref());
        let hosts = || self.allow_hosts.as_ref().or(usual.allow_hosts.as_ref()).cloned();
        let hidden = self.hidden(usual);
        SandboxPolicy {
            setting,
            writable: writable.into_iter().flatten().map(|it| expand_home(it)).collect(),
            shown: self.shown(usual, &hidden),
            hidden,
            network: match self.network.or(usual.network) {
                Some(false) => Network::Only(hosts().unwrap_or_default()),
                None if asks_for_hosts => Network::Asking(hosts().unwrap_or_default()),
                Some(true) | None => Network::Open,
            },
        }
    }
}

/// So that `./.env` and `.env` are the same entry.
fn plain(path: &Path) -> PathBuf {
    expand_home(path.strip_prefix(".").ok().filter(|it| *it != Path::new("")).unwrap_or(path))
}

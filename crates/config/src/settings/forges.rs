use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ForgeSettings {
    /// Which API the host has. It must be set for any host but `github.com`, `codeberg.org` and
    /// `gitea.com`.
    pub kind: Option<ForgeKind>,
    /// The address of that API, such as `https://git.example.com/api/v1`. The default is the usual
    /// one on that host.
    pub api_root: Option<String>,
    /// A token that may open and merge pull requests. For GitHub the default is `GH_TOKEN` or `GITHUB_TOKEN`, or else
    /// what `gh auth token` prints.
    pub token: Option<Secret>,
    /// How many seconds pass between two looks at an open pull request, or at a project's issues. The
    /// default is 60.
    pub poll_seconds: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    Gitea,
    Forgejo,
}

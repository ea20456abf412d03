//! The variables that a caller gives the agent of its run.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallerVariables {
    /// Those of the caller's [`TOOLCHAIN`](Self::TOOLCHAIN) that differ from this process's own.
    /// `None` if there is no such caller.
    pub toolchain: Option<Variables>,
    /// They may be secrets, and so are never stored.
    #[serde(skip)]
    pub passed: Variables,
    /// Whether there were any `passed`.
    pub has_passed: bool,
    /// Those that the session's worktree gives, such as its port.
    #[serde(skip_serializing_if = "Variables::is_empty")]
    pub worktree: Variables,
}

impl CallerVariables {
    /// What an activated virtual environment or a version manager sets.
    #[rustfmt::skip]
    pub const TOOLCHAIN: [&str; 11] = [
        "PATH", "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "JAVA_HOME", "NVM_DIR", "VOLTA_HOME",
        "PYENV_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX",
    ];

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.toolchain.iter().flatten().chain(&self.worktree).chain(&self.passed)
    }

    /// Whether an agent that was started with these can take a run that has the `wanted` ones.
    pub fn serve(&self, wanted: &Self) -> bool {
        let has_toolchain = |it: &Variables| it.iter().eq(self.toolchain.iter().flatten());
        !self.has_passed
            && !wanted.has_passed
            && wanted.toolchain.as_ref().is_none_or(has_toolchain)
    }
}

impl fmt::Debug for CallerVariables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use drover_domain::AgentId;
use drover_domain::chat::Account;

/// The layout of the state folder.
#[derive(Debug, Clone)]
pub struct StatePaths {
    state: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("Cannot tell where to keep Drover's state. Set HOME or DROVER_STATE_DIR.")]
pub struct NoHome;

impl StatePaths {
    pub fn at(state: PathBuf) -> Self {
        Self { state }
    }

    pub fn from_environment() -> Result<Self, NoHome> {
        let state = match std::env::var_os("DROVER_STATE_DIR").filter(|dir| !dir.is_empty()) {
            Some(dir) => expand_home(Path::new(&dir)),
            None => std::env::home_dir().ok_or(NoHome)?.join(".drover"),
        };
        std::path::absolute(state).map(Self::at).map_err(|_| NoHome)
    }

    /// Creates the folders that every run needs, for their owner's eyes only.
    pub fn create(&self) -> io::Result<()> {
        create_private(&self.locks())
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn config(&self) -> PathBuf {
        self.state.join("drover.json5")
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("drover.db")
    }

    pub fn locks(&self) -> PathBuf {
        self.state.join("locks")
    }

    /// A file for each session that may still have an agent on another machine.
    pub fn links(&self) -> PathBuf {
        self.state.join("links")
    }

    /// Its tokens. The folder exists once a gateway has been started or given a token.
    pub fn gateway(&self) -> PathBuf {
        self.state.join("gateway")
    }

    /// Held by the running gateway, which writes its address there.
    pub fn gateway_lock(&self) -> PathBuf {
        self.gateway().join("lock")
    }

    /// A folder for each host, in which it listens or has left its last signals.
    pub fn hosts(&self) -> PathBuf {
        self.state.join("hosts")
    }

    /// A journal for each turn that is running on a gateway.
    pub fn journals(&self) -> PathBuf {
        self.state.join("journals")
    }

    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    /// What `drover doctor --fix` has changed, as it was before.
    pub fn backups(&self) -> PathBuf {
        self.state.join("backups")
    }

    /// The lines that were typed in `drover chat`.
    pub fn chat_history(&self) -> PathBuf {
        self.state.join("chat-history")
    }

    /// The images that agents have put in their replies, in a folder for each session.
    pub fn agent_images(&self) -> PathBuf {
        self.state.join("images")
    }

    /// The files that came from chats.
    pub fn media(&self) -> PathBuf {
        self.state.join("media")
    }

    pub fn plugins(&self) -> PathBuf {
        self.state.join("plugins")
    }

    /// Programs that `drover plugins install` has fetched.
    pub fn npm_runtime(&self) -> PathBuf {
        self.state.join("npm-runtime")
    }

    /// The private folders of sandboxed sessions.
    pub fn sandboxes(&self) -> PathBuf {
        self.state.join("sandboxes")
    }

    /// The keys of an account that a phone has linked.
    pub fn login(&self, account: &Account) -> PathBuf {
        self.state.join("credentials").join(account.channel.as_str()).join(account.id.as_str())
    }

    pub fn agent(&self, id: &AgentId) -> PathBuf {
        self.state.join("agents").join(id.as_str())
    }
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Expands a leading `~`, for paths that no shell has seen.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Where an absolute path leads: links are followed as far as it exists, and the rest must be names.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    match (path.symlink_metadata(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            Ok(follow_links(parent)?.join(name))
        }
        _ => path.canonicalize(),
    }
}

/// The reverse of [`expand_home`], for people to read.
pub fn abbreviate_home(path: &Path) -> String {
    match path.strip_prefix(expand_home(Path::new("~"))) {
        Ok(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
        Ok(rest) => format!("~/{}", rest.display()),
        Err(_) => path.display().to_string(),
    }
}

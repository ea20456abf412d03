//! One host's files: the `key` of its session, its `socket`, and the signals that it has `left`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use drover_domain::SessionKey;
use drover_process::by_short_name;
use socket2::{Domain, SockAddr, Socket, Type};

#[derive(Clone)]
pub struct HostFolder(pub(crate) PathBuf);

impl HostFolder {
    /// `hosts` holds the folders of all hosts.
    pub fn of(hosts: &Path, key: &SessionKey) -> Self {
        Self(hosts.join(key.digest()))
    }

    /// The sessions that have a host, or what one has left.
    pub fn sessions(hosts: &Path) -> Vec<SessionKey> {
        let folders = hosts.read_dir().into_iter().flatten().flatten();
        folders
            .filter_map(|it| fs::read_to_string(it.path().join("key")).ok()?.parse().ok())
            .collect()
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// Whether a gateway would find a host here, or its last signals.
    pub fn is_attachable(&self) -> bool {
        // A host writes that file before it stops listening.
        self.is_listening() || self.left().exists()
    }

    pub fn is_listening(&self) -> bool {
        self.connect().err().is_none_or(|it| it.kind() == io::ErrorKind::WouldBlock)
    }

    /// Kills the host, if there is one, and removes its files. Its supervisor then ends the agent.
    pub async fn clear(&self) {
        drover_process::end_marked(&self.0).await;
        self.remove();
    }

    pub(crate) fn create(&self, key: &SessionKey) -> io::Result<UnixListener> {
        self.remove();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        fs::write(self.0.join("key"), key.to_string())?;
        let listener = by_short_name(&self.socket(), UnixListener::bind)?;
        fs::set_permissions(self.socket(), fs::Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    /// Never waits. A host that hangs lets its queue of connections fill up, which gives `WouldBlock`.
    pub(crate) fn connect(&self) -> io::Result<UnixStream> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        by_short_name(&self.socket(), |path| socket.connect(&SockAddr::unix(path)?))?;
        Ok(OwnedFd::from(socket).into())
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    pub(crate) fn left(&self) -> PathBuf {
        self.0.join("left")
    }
}

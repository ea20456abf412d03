//! Drover's side of one running sandbox: it serves the ports, and watches the guarded files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use drover_process::{Environment, Violation, Wrapper, receive_descriptors, send_descriptors};
use futures_util::StreamExt;
use inotify::{EventMask, EventStream, Inotify, WatchMask};
use tokio::io::Interest;
use tokio::net::{TcpListener, UnixStream};
use tokio::task::JoinSet;

use crate::git_directory::GitDirectory;
use crate::proxy::Proxy;
use crate::{Sandbox, init};

const EVENT_BUFFER_BYTES: usize = 4096;

pub struct SandboxMonitor {
    sandbox: Arc<Sandbox>,
    /// Our end of the socket to the sandbox's init, once that has been made.
    init: Option<UnixStream>,
    changes: EventStream<Vec<u8>>,
    /// The folder of each inotify watch.
    folders: HashMap<i32, PathBuf>,
}

impl SandboxMonitor {
    pub fn new(sandbox: &Arc<Sandbox>) -> io::Result<Self> {
        let changes = Inotify::init()?.into_event_stream(vec![0; EVENT_BUFFER_BYTES])?;
        let mut folders = HashMap::new();
        let git = sandbox.policy.git_directory.as_ref();
        let files = sandbox.policy.watched().iter().chain(git.map(|it| &it.packed_refs));
        for folder in files.filter_map(|it| it.parent()) {
            let watch = changes.watches().add(folder, WatchMask::MOVE | WatchMask::DELETE)?;
            folders.insert(watch.get_watch_descriptor_id(), folder.to_owned());
        }
        git.map_or(Ok(()), GitDirectory::refresh)?;
        Ok(Self { sandbox: Arc::clone(sandbox), init: None, changes, folders })
    }

    /// Waits until a guarded or hidden path is moved or removed, which ends the mount on it.
    async fn replaced_path(&mut self) -> io::Result<PathBuf> {
        while let Some(event) = self.changes.next().await.transpose()? {
            if event.mask.contains(EventMask::Q_OVERFLOW) {
                return Err(io::Error::other("too much changed at once"));
            }
            let folder = self.folders.get(&event.wd.get_watch_descriptor_id());
            let path = folder.zip(event.name).map(|(folder, name)| folder.join(name));
            if let Some(git) = &self.sandbox.policy.git_directory
                && path.as_ref() == Some(&git.packed_refs)
            {
                git.refresh()?;
            }
            if let Some(path) = path.filter(|it| self.sandbox.policy.watched().contains(it)) {
                return Ok(path);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

#[async_trait]
impl Wrapper for SandboxMonitor {
    fn command_prefix(&self, cwd: &Path) -> Vec<OsString> {
        let Sandbox { bwrap, policy, .. } = &*self.sandbox;
        let mut words = vec![bwrap.into()];
        // An agent inherits its variables, which keeps its keys off the command line.
        words.extend(self.sandbox.arguments(cwd, &Environment::default()));
        words.push(init::PATH.into());
        words.push(init::network_argument(policy.proxy().map(Proxy::local_addresses)).into());
        words
    }

    /// The sandbox's stdin is a socket, over which its init receives the child's real stdin.
    fn pass_stdin(&mut self, pipe: OwnedFd) -> io::Result<OwnedFd> {
        let (ours, theirs) = StdUnixStream::pair()?;
        send_descriptors(&ours, &[pipe.as_fd()])?;
        ours.set_nonblocking(true)?;
        self.init = Some(UnixStream::from_std(ours)?);
        Ok(theirs.into())
    }

    async fn watch(&mut self) -> Violation {
        let mut servers = JoinSet::new();
        let proxy = self.sandbox.policy.proxy().cloned();
        if let Some((proxy, init)) = proxy.and_then(|it| Some((it, self.init.take()?))) {
            // This fails only when the init has, and the init says why on stderr.
            servers.spawn(serve_ports(proxy, init));
        }
        let detail = match self.replaced_path().await {
            Ok(path) => format!(
                "{} was replaced from outside the sandbox, which ended its protection there. \
                 Check that it is as you left it.",
                path.display()
            ),
            Err(error) => format!("The sandbox's protected files could not be watched: {error}."),
        };
        Violation { summary: "its sandbox no longer held, so Drover ended it", detail }
    }
}

/// Serves the ports that the init has opened inside: one for each local server, then the proxy's.
async fn serve_ports(proxy: Proxy, init: UnixStream) -> io::Result<()> {
    let mut ports = JoinSet::new();
    for target in proxy.local_addresses().into_iter().map(Some).chain([None]) {
        let [listener] = init.async_io(Interest::READABLE, || receive_descriptors(&init)).await?;
        let listener = std::net::TcpListener::from(listener);
        listener.set_nonblocking(true)?;
        ports.spawn(proxy.clone().serve(TcpListener::from_std(listener)?, target));
    }
    ports.join_all().await;
    Ok(())
}

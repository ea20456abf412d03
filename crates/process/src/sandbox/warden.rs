//! Drover's side of one running sandbox: it serves the ports, and watches the guarded files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::{TcpListener, UnixStream};
use tokio::task::JoinSet;

use super::Sandbox;
use crate::lifeline;

pub struct Warden {
    sandbox: Arc<Sandbox>,
    porter: UnixStream,
    changes: AsyncFd<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
}

impl Warden {
    /// Also returns the stdin of the sandbox, by which its porter gets that of the child.
    #[expect(unsafe_code, reason = "tokio has no safe way to await an inotify descriptor")]
    pub fn new(sandbox: &Arc<Sandbox>, stdin: impl AsFd) -> io::Result<(OwnedFd, Self)> {
        let (ours, theirs) = StdUnixStream::pair()?;
        lifeline::send_descriptors(&ours, &[stdin.as_fd()])?;
        ours.set_nonblocking(true)?;

        let (changes, mut folders) =
            (inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?, HashMap::new());
        for folder in sandbox.layout.watched().iter().filter_map(|it| it.parent()) {
            let watch =
                inotify::add_watch(&changes, folder, WatchFlags::MOVE | WatchFlags::DELETE)?;
            folders.insert(watch, folder.to_owned());
        }
        // SAFETY: an `OwnedFd` keeps its one descriptor open for as long as it lives.
        let changes = unsafe { AsyncFd::register(changes) }?;
        let porter = UnixStream::from_std(ours)?;
        Ok((theirs.into(), Self { sandbox: Arc::clone(sandbox), porter, changes, folders }))
    }

    /// Returns only when the sandbox no longer holds, with the reason.
    pub async fn attend(&mut self) -> String {
        let mut ports = JoinSet::new();
        let serve = async {
            // It fails when the porter has, which says why.
            let _ = self.serve(&mut ports).await;
            std::future::pending().await
        };
        let replaced = tokio::select! {
            replaced = self.changes.async_io(Interest::READABLE, |it| self.replaced(it)) => replaced,
            never = serve => never,
        };
        match replaced {
            Ok(path) => format!(
                "{} was replaced from outside the sandbox, which ended its protection there. \
                 Check that it is as you left it.",
                path.display()
            ),
            Err(error) => format!("The sandbox's protected files could not be watched: {error}."),
        }
    }

    async fn serve(&self, ports: &mut JoinSet<()>) -> io::Result<()> {
        let Some(proxy) = &self.sandbox.proxy else { return Ok(()) };
        for target in proxy.local_addresses().into_iter().map(Some).chain([None]) {
            let receive = || lifeline::receive_descriptors(&self.porter);
            let [listener] = self.porter.async_io(Interest::READABLE, receive).await?;
            let listener = std::net::TcpListener::from(listener);
            listener.set_nonblocking(true)?;
            ports.spawn(proxy.clone().serve(TcpListener::from_std(listener)?, target));
        }
        Ok(())
    }

    /// Fails with `WouldBlock` while none is.
    fn replaced(&self, changes: &OwnedFd) -> io::Result<PathBuf> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(changes, &mut buffer);
        loop {
            let event = events.next()?;
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return Err(io::Error::other("too much changed at once"));
            }
            let name = event.file_name().map(|it| Path::new(OsStr::from_bytes(it.to_bytes())));
            let path =
                self.folders.get(&event.wd()).zip(name).map(|(folder, name)| folder.join(name));
            if let Some(path) = path.filter(|it| self.sandbox.layout.watched().contains(it)) {
                return Ok(path);
            }
        }
    }
}

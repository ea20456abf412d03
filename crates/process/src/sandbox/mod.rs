//! A bubblewrap sandbox in which the whole machine is readable and little is writable.
//!
//! Every path is the same inside as outside. A [`Layout`] says what each is, the `porter` is the
//! first program inside, and a `Warden` serves and watches the sandbox from outside.

#![cfg_attr(not(target_os = "linux"), allow(unused, reason = "no sandbox is made there"))]

mod git;
mod layout;
mod placeholder;
pub(crate) mod porter;
mod proxy;
#[cfg_attr(not(target_os = "linux"), path = "no_warden.rs")]
mod warden;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use drover_domain::Endpoint;

pub use self::layout::{Entry, Layout};
pub use self::placeholder::Absent;
use self::proxy::Proxy;
pub(crate) use self::warden::Warden;
use crate::{Environment, Spawner};

const ISOLATION: [&str; 5] =
    ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];

/// Each completes "... asks for a sandbox, and".
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only Linux has one")]
    Unsupported,
    #[error("bwrap is not on the PATH. Install the package bubblewrap")]
    NoBubblewrap,
    #[error(
        "{0} is a link, which the agent could replace. Put what it leads to in its place, or name \
         it in acp.sandbox.writable to go without that protection"
    )]
    Link(PathBuf),
    #[error("{path} cannot be prepared for it ({source}). Fix that")]
    Path { path: PathBuf, source: io::Error },
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Path { path: path.to_owned(), source }
    }
}

#[derive(Debug)]
pub struct Sandbox {
    bwrap: PathBuf,
    /// Drover's own executable.
    porter: PathBuf,
    layout: Layout,
    /// `None` shares the machine's network.
    proxy: Option<Proxy>,
}

impl Sandbox {
    /// With `only`, the network is cut down to those. `env` is Drover's own.
    pub fn new(
        mut layout: Layout,
        only: Option<Vec<Endpoint>>,
        spawner: &Spawner,
        env: &Environment,
    ) -> Result<Self, Error> {
        let bwrap = Self::find_bubblewrap(env)?;
        let porter = on_disk(spawner.executable());
        for program in [&bwrap, &porter] {
            layout.guard_target(program)?;
        }
        #[cfg(target_os = "linux")]
        layout.hide_sockets();
        Ok(Self { bwrap, porter, layout, proxy: only.map(|only| Proxy::new(only, env)) })
    }

    pub fn find_bubblewrap(env: &Environment) -> Result<PathBuf, Error> {
        if !cfg!(target_os = "linux") {
            return Err(Error::Unsupported);
        }
        env.find_program("bwrap", Path::new("/")).ok_or(Error::NoBubblewrap)
    }

    /// Up to the child's own program.
    pub(crate) fn command_line(&self, cwd: &Path) -> Vec<OsString> {
        let mut words = vec![self.bwrap.clone().into()];
        words.extend(ISOLATION.map(OsString::from));
        words.extend(self.proxy.is_none().then(|| "--share-net".into()));
        words.extend(self.layout.arguments());
        words.extend(["--ro-bind".into(), self.porter.clone().into(), porter::PATH.into()]);
        words.extend(["--chdir".into(), cwd.into(), "--".into(), porter::PATH.into()]);
        words.push(porter::order(self.proxy.as_ref().map(Proxy::local_addresses)).into());
        words
    }
}

/// After an upgrade, the kernel marks the name of the running program. Its successor will do.
fn on_disk(executable: &Path) -> PathBuf {
    let path = executable.read_link().ok().filter(|it| it.is_absolute());
    let path = path.unwrap_or_else(|| executable.to_owned());
    path.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from)
}

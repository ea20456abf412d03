//! The first program in a sandbox: Drover's executable, which closes what mounts cannot and then
//! becomes the child.
//!
//! Its stdin is a socket to the monitor. It gets the child's real stdin there, and sends back the
//! ports that it has opened on the sandbox's own loopback, the proxy's last.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use drover_process::{receive_descriptors, send_descriptors};

/// Where the init is mounted in a sandbox, and so the name by which it knows that it is one. The
/// name must not change: after an upgrade, a gateway that is still running starts the new file.
pub const PATH: &str = "/run/agent-porter";

const SHARED_NETWORK: &str = "shared";
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
/// Whoever reaches these can type at the desktop, or have it start programs.
const SESSION_SOCKETS: [&str; 2] = [".X11-unix", "dbus"];

/// The init's first argument: the local addresses to open, or with `None` that the network is shared.
pub fn network_argument(addresses: Option<Vec<SocketAddr>>) -> String {
    addresses.map_or(SHARED_NETWORK.to_owned(), |all| {
        all.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    })
}

/// Becomes a sandbox's child if this process was started as its init. Call it early in `main`.
pub fn init_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os();
    if args.next()? != PATH {
        return None;
    }
    let Err(error) = become_child(args);
    let _ = writeln!(io::stderr(), "sandbox: {error}");
    Some(ExitCode::FAILURE)
}

#[expect(clippy::disallowed_methods, reason = "it takes the place of this process")]
fn become_child(mut args: impl Iterator<Item = OsString>) -> io::Result<std::convert::Infallible> {
    let (network, program) = args.next().zip(args.next()).ok_or(io::ErrorKind::InvalidInput)?;
    let [stdin] = receive_descriptors(io::stdin())?;
    let mut child = Command::new(&program);
    child.args(args).stdin(stdin);
    if network == SHARED_NETWORK {
        #[cfg(target_os = "linux")]
        shut_out_abstract_sockets()?;
    } else {
        for address in network.to_string_lossy().split_whitespace() {
            open_port(address.parse().map_err(io::Error::other)?)?;
        }
        let address = open_port((Ipv4Addr::LOCALHOST, 0).into())?;
        let proxy = format!("http://{address}");
        let variables = PROXY_VARIABLES.map(|name| (name, proxy.as_str()));
        for (name, value) in variables.into_iter().chain([("no_proxy", "localhost,127.0.0.1,::1")])
        {
            child.env(name, value).env(name.to_uppercase(), value);
        }
        child.env("NODE_USE_ENV_PROXY", "1");
        child.env(JAVA_OPTIONS, java_options(address));
    }
    Err(io::Error::other(format!("{} cannot be run in it: {}", program.display(), child.exec())))
}

/// Java ignores the proxy's variables, and Maven 3.9 also Java's properties unless it is told not to.
fn java_options(proxy: SocketAddr) -> String {
    let (host, port) = (proxy.ip(), proxy.port());
    let own = std::env::var(JAVA_OPTIONS).unwrap_or_default();
    let proxies =
        ["http", "https"].map(|it| format!("-D{it}.proxyHost={host} -D{it}.proxyPort={port}"));
    format!("{} -Daether.connector.http.useSystemProperties=true {own}", proxies.join(" "))
}

fn open_port(address: SocketAddr) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address)
        .map_err(|error| io::Error::other(format!("{address} cannot be opened in it: {error}")))?;
    send_descriptors(io::stdin(), &[listener.as_fd()])?;
    listener.local_addr()
}

/// Abstract sockets have no file that a mount could hide, and come with a shared network.
#[cfg(target_os = "linux")]
fn shut_out_abstract_sockets() -> io::Result<()> {
    use landlock::{Ruleset, RulesetAttr, RulesetStatus, Scope};

    let scoped = Ruleset::default().scope(Scope::AbstractUnixSocket).and_then(Ruleset::create);
    let status = scoped.and_then(landlock::RulesetCreated::restrict_self);
    if status.is_ok_and(|it| it.ruleset == RulesetStatus::FullyEnforced) {
        return Ok(());
    }
    session_socket()?.map_or(Ok(()), |name| {
        Err(io::Error::other(format!(
            "the desktop's socket {name} can be shut out only by Landlock, from Linux 6.12, \
             or by acp.sandbox.network: false"
        )))
    })
}

/// The desktop's socket that a sandbox with a shared network could reach on this kernel.
#[cfg(target_os = "linux")]
pub fn exposed_socket() -> Option<String> {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};

    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.scope(Scope::AbstractUnixSocket).err().and_then(|_| session_socket().ok()?)
}

#[cfg(target_os = "linux")]
fn session_socket() -> io::Result<Option<String>> {
    let names = procfs::net::unix().map_err(io::Error::other)?.into_iter().filter_map(|it| it.path);
    let mut names = names.map(|it| it.to_string_lossy().into_owned());
    Ok(names
        .find(|name| name.starts_with('@') && SESSION_SOCKETS.iter().any(|it| name.contains(it))))
}

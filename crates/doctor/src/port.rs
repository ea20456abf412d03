use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use drover_config::{AuthMode, Bind};
use drover_domain::Failure;
use drover_engine::ConfigSnapshot;
use drover_process::Lease;
use tokio::net::TcpSocket;

use crate::{AccountHealth, Check, Status, shell};

const ID: &str = "port";

/// What the caller knows of this state folder's gateway.
pub enum Gateway {
    /// It was not asked, or there is none.
    Unasked,
    Answers(Vec<AccountHealth>),
    Fails(Failure),
}

pub fn is_running(snapshot: &ConfigSnapshot) -> bool {
    Lease::signature(&snapshot.paths.gateway_lock()).is_some()
}

pub fn check(snapshot: &ConfigSnapshot, gateway: &Gateway) -> Check {
    let settings = &snapshot.config.gateway;
    let Bind(ip) = settings.bind;
    let usual = drover_config::Gateway::DEFAULT_PORT;
    let address = SocketAddr::new(ip, settings.port.unwrap_or(usual));
    if !ip.is_loopback() && settings.auth.mode == Some(AuthMode::None) {
        let message = format!("The gateway refuses to listen on {ip} without a token.");
        return Status::Fail.of(ID, message).fix("drover config unset gateway.auth.mode");
    }
    let tls = &settings.tls;
    let files = [("gateway.tls.certPath", &tls.cert_path), ("gateway.tls.keyPath", &tls.key_path)];
    for (key, path) in files.into_iter().filter(|_| tls.enabled) {
        if path.as_ref().is_none_or(|it| std::fs::File::open(it).is_err()) {
            let message =
                format!("The gateway cannot start, since {key} names no file that it can read.");
            return Status::Fail.of(ID, message).fix(format!("drover config set {key} <file>"));
        }
    }
    if let Gateway::Fails(failure) = gateway {
        let message = format!("A gateway is running, and cannot be used. {failure}");
        let fix = match shell::named_in(&failure.message) {
            Some(show) if show.ends_with("token") => {
                format!("export DROVER_GATEWAY_TOKEN=\"$({show})\"")
            }
            _ => "drover gateway restart".to_owned(),
        };
        return Status::Fail.of(ID, message).fix(fix);
    }
    if is_running(snapshot) {
        return Status::Ok.of(ID, "The gateway is running.");
    }
    match try_to_bind(address) {
        Ok(_) => Status::Ok.of(ID, format!("No gateway is running; {address} is free for one.")),
        Err(error) if error.kind() == ErrorKind::AddrNotAvailable => {
            let message =
                format!("The gateway cannot listen on {ip}, which is not this machine's.");
            Status::Fail.of(ID, message).fix(shell::set("gateway.bind", "loopback"))
        }
        Err(error) => {
            let mut above = (1..=100).filter_map(|step| address.port().max(1024).checked_add(step));
            let free = above.find_map(|port| try_to_bind((ip, port).into()).ok());
            let message = format!("The gateway cannot listen on {address}: {error}.");
            let fix = shell::set("gateway.port", &free.unwrap_or(0).to_string());
            Status::Fail.of(ID, message).fix(fix)
        }
    }
}

/// It never listens, so it takes the port from no gateway that starts meanwhile.
fn try_to_bind(address: SocketAddr) -> io::Result<u16> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).map(|()| address.port())
}

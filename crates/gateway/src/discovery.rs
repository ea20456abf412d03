//! One gateway for each state folder, and how clients find it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use drover_config::{StatePaths, create_private};
use drover_domain::{Failure, FailureKind};
use drover_process::Lease;
use serde::{Deserialize, Serialize};

/// A client that looks at an unheld lock holds it for an instant.
const CLAIM_ATTEMPTS: u32 = 50;
const CLAIM_RETRY: Duration = Duration::from_millis(10);

/// What a gateway writes into its lock. It counts only while the lock is held, so a client never
/// shows its token to whatever has since taken the port.
#[derive(Debug, Serialize, Deserialize)]
pub struct Running {
    pub url: String,
    pub pid: u32,
}

pub fn has_ever_run(paths: &StatePaths) -> bool {
    paths.gateway().exists()
}

impl Running {
    pub fn find(paths: &StatePaths) -> Option<Self> {
        serde_json::from_str(&Lease::signature(&paths.gateway_lock())?).ok()
    }

    pub(crate) fn at(mut address: SocketAddr) -> Self {
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        Self { url: format!("ws://{address}"), pid: std::process::id() }
    }
}

pub async fn claim(paths: &StatePaths) -> Result<Lease, Failure> {
    let take = || {
        create_private(&paths.gateway())?;
        let lease = Lease::try_take(&paths.gateway_lock())?;
        lease.map(|lease| lease.sign("").map(|()| lease)).transpose()
    };
    for _ in 0..CLAIM_ATTEMPTS {
        if let Some(lease) = take().map_err(|error| unusable(paths, &error))? {
            return Ok(lease);
        }
        tokio::time::sleep(CLAIM_RETRY).await;
    }
    let which = Running::find(paths).map(|it| format!(" (pid {}, {})", it.pid, it.url));
    Err(FailureKind::Busy.because(format!(
        "A gateway is already running for {}{}. Stop it, or set DROVER_STATE_DIR to another folder.",
        paths.state().display(),
        which.unwrap_or_default()
    )))
}

pub fn unusable(paths: &StatePaths, error: &std::io::Error) -> Failure {
    FailureKind::Storage.because(format!(
        "Cannot use the files in {}: {error}. Check their content and permissions.",
        paths.gateway().display()
    ))
}

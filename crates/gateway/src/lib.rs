//! The WebSocket and HTTP server around an engine. It knows no harness.
//!
//! `server` starts and stops it. A request passes `http`, a `handshake` that `access`
//! checks, its `connection`, and one of the `methods`. Events go out through `clients`: those of a run from
//! `runs`, all others from `events`. `page` serves the web page.

mod access;
mod connection;
mod deliver;
mod discovery;
mod events;
mod handshake;
mod http;
mod methods;
mod metrics;
mod outgoing;
mod runs;

mod awake;
mod clients;
mod page;
mod patch;
mod readiness;

mod request;
mod rows;
mod server;
mod shutdown;
mod socket;
mod state;

pub use access::{TokenInfo, Tokens};
pub use deliver::{DeliveryTarget, delivery_status, destination};
pub use discovery::{Running, has_ever_run};

pub use request::turn_request;
pub use rows::{delivery_row, delivery_text, pairing_row};
pub use server::Gateway;
pub use shutdown::Shutdown;

/// The protocol's time: milliseconds since the Unix epoch.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

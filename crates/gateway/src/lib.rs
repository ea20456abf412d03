//! The WebSocket and HTTP server around an engine. It knows no harness.
//!
//! `server` starts and stops it. A request passes `http`, a `handshake` that `access`
//! checks, its `connection`, and one of the `methods`. Events go out through `peers`: those of a run from
//! `relay` and `live`, all others from `news`. `page` serves the web page.

mod access;
mod connection;
mod deliver;
mod discovery;
mod handshake;
mod http;
mod live;
mod methods;
mod metrics;
mod news;
mod page;
mod peers;
mod readiness;
mod relay;
mod reload;
mod request;
mod rows;
mod server;
mod socket;
mod state;

use serde_json::Value;

pub use access::{TokenInfo, Tokens};
pub use deliver::{Aim, delivery_status, destination};
pub use discovery::{Running, has_ever_run};
pub use reload::Reloader;
pub use request::turn_request;
pub use rows::{delivery_row, delivery_text, pairing_row};
pub use server::Gateway;

/// The protocol's time: milliseconds since the Unix epoch.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// One JSON object with the fields of both.
fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

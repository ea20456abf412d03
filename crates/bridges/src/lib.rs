//! A gateway for programs that speak another protocol on stdio: [`acp`] for editors, [`mcp`] for
//! agents. Both are ordinary clients of the gateway, with the rights of their token.

pub mod acp;
mod gateway;
pub mod mcp;

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::gateway::Gateway;

/// What the program at the other end of stdio has sent.
fn arguments<T: DeserializeOwned>(given: Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(given).map_err(|error| {
        FailureKind::Usage.because(format!("Invalid params: {}", excerpt(&error.to_string(), 600)))
    })
}

//! Logs go to stderr. They hold ids and counts, and never a message's text or a secret.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::output;

/// Only a gateway logs unasked: as JSON lines, unless a person is watching.
pub fn start(is_gateway: bool) {
    let asked = std::env::var("DROVER_LOG").ok().and_then(|filter| {
        let complain = |error: &_| {
            output::warn(&format!("DROVER_LOG is ignored ({error}). Try DROVER_LOG=debug."));
        };
        filter.parse::<Targets>().inspect_err(complain).ok()
    });
    let Some(targets) = asked.or(is_gateway.then(|| Targets::new().with_default(Level::INFO)))
    else {
        return;
    };
    // These would log requests and answers.
    let targets =
        targets.with_targets(["genai", "rmcp"].map(|library| (library, LevelFilter::OFF)));
    let layer = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let layer = if is_gateway && !stderr().is_terminal() {
        layer.json().flatten_event(true).boxed()
    } else {
        layer.boxed()
    };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(layer).with(targets),
    );
}

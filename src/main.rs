//! The `drover` binary: arguments in, text or JSON out.

mod cli;
mod client;
mod commands;
mod endpoint;
mod help;
mod logging;
mod output;
mod signals;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    drover_process::supervise_if_asked()
        .or_else(|| drover_app::host_if_asked(logging::start_in_host))
        .or_else(drover_sandbox::init_if_asked)
        .or_else(drover_app::relay_if_asked)
        .unwrap_or_else(cli::run)
}

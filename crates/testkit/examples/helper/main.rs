//! Small programs that tests need beside the scripted agents, so that they need none installed.
//! The first argument chooses one.

#![allow(
    clippy::disallowed_methods,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "this is test code, and it starts the programs under test"
)]

mod large_agent;
mod mcp;
mod services;

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{geteuid, ioctl_tiocsctty, setsid};
use rustix::thread::{CapabilitiesSecureBits, set_capabilities_secure_bits};
use serde_json::Value;

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["large-agent"] => large_agent::serve(),
        ["large-mcp", "stdio"] => mcp::serve_large(),
        ["large-mcp", format] => mcp::serve_large_over_http(format == "json"),
        ["faulty-mcp", spare_tools] => mcp::serve_faulty(spare_tools.parse().unwrap()),
        ["service-manager", socket] => services::serve(socket),
        ["service-client", socket, ref line @ ..] => services::call(socket, line),
        ["new-session", ref line @ ..] => {
            setsid().unwrap();
            exec(line);
        }
        // The terminal on stdin then sends its signals to the program, as a user's does.
        ["own-terminal", ref line @ ..] => {
            setsid().unwrap();
            ioctl_tiocsctty(std::io::stdin()).unwrap();
            exec(line);
        }
        // Root too is then held to the modes of files.
        ["unprivileged", ref line @ ..] => {
            if geteuid().is_root() {
                set_capabilities_secure_bits(CapabilitiesSecureBits::NO_ROOT).unwrap();
            }
            exec(line);
        }
        _ => panic!("unknown command {args:?}"),
    }
}

fn exec(line: &[&str]) -> ! {
    panic!("cannot start {line:?}: {}", Command::new(line[0]).args(&line[1..]).exec())
}

/// The next line of stdin, which is a JSON-RPC message.
fn read_message() -> Option<Value> {
    std::io::stdin().lines().next().map(|line| line.unwrap().parse().unwrap())
}

/// Puts 6 MB of numbers in the place of each string `NUMBERS`, and as much text for each `TEXT`.
fn inflate(message: &Value) -> String {
    let numbers = format!("[{}0]", "0,".repeat(3_000_000));
    let text = format!("\"{}\"", "x".repeat(6_000_000));
    message.to_string().replace("\"TEXT\"", &text).replace("\"NUMBERS\"", &numbers)
}

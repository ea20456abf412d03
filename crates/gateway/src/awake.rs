//! Keeps the machine from sleeping while a turn runs, where the system lets a user ask for that.

use std::path::Path;
use std::time::Duration;

use drover_engine::Engine;
use drover_process::{Helpers, Program};
use tokio::time::sleep;

/// No system falls asleep this soon, so a short turn starts no program.
const CHECK: Duration = Duration::from_secs(2);
/// A sleeping machine cannot hear an answer, but a forgotten request must not empty its battery.
const PATIENCE: Duration = Duration::from_hours(2);
/// Each holds sleep off for as long as `cat` runs, which ends with its stdin.
const INHIBITORS: [(&str, &[&str]); 2] = [
    ("systemd-inhibit", &["--what=sleep:idle", "--who=Drover", "--why=An agent is working", "cat"]),
    ("caffeinate", &["-i", "cat"]),
];

pub async fn keep(engine: Engine, helpers: Helpers) {
    let is_needed = || engine.snapshot().config.gateway.keep_awake && engine.is_at_work(PATIENCE);
    let until = async |wanted: bool| {
        while is_needed() != wanted {
            sleep(CHECK).await;
        }
    };
    let mut has_warned = false;
    loop {
        until(true).await;
        let Some(program) = inhibitor(&helpers) else { return };
        let refusal = match helpers.start(&program) {
            Ok((mut child, _pipes, _lease)) => tokio::select! {
                () = until(false) => continue,
                exit = child.ended() => format!("it ended with {exit}: {}", child.stderr_tail()),
            },
            Err(error) => format!("it {error}"),
        };
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                "the machine may sleep during a turn, since {} does not work; {refusal}",
                program.command
            );
        }
        until(false).await;
    }
}

fn inhibitor(helpers: &Helpers) -> Option<Program> {
    let (command, args) = INHIBITORS
        .into_iter()
        .find(|(name, _)| helpers.env.find_program(name, Path::new("/")).is_some())?;
    Some(Program {
        command: command.to_owned(),
        args: args.iter().map(|&it| it.to_owned()).collect(),
        cwd: "/".into(),
        passed: Vec::new(),
        env: Vec::new(),
    })
}

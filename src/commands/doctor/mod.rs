//! `drover doctor`: the checks in words or as JSON, and their repairs.

mod leaving;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use drover_app::System;
use drover_config::{Config, Invalid};
use drover_doctor::{
    AccountHealth, Check, Doctor, Gateway, HarnessReport, Repaired, Report, Stage, Status,
};

use drover_domain::text::{excerpt, list};
use drover_domain::{Failure, FailureKind, HarnessId, Login};
use drover_gateway::Running;
use drover_protocol::methods::ChannelsStatus;
use drover_protocol::{AccountRow, AccountState, Client, OWN_RUNS, ProbeParams};

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output::{self, Format};
use crate::signals::Signals;
use crate::terminal::Progress;

/// Check the config, the state and each installed agent, and say what to fix
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no check failed, though some may warn; 1 one did.")]
pub struct Args {
    /// Mend file modes and stale session state, after a backup
    #[arg(long, alias = "repair")]
    fix: bool,
    /// Check what would stop work while you are away, and send the owner a test message
    #[arg(long, conflicts_with = "fix")]
    leaving: bool,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let signals = Signals::listen()?;
    let system = context.system();
    let examined = async {
        if args.leaving {
            leaving::examine(&context).await
        } else {
            examine(&context, &system, args.fix).await
        }
    };
    let report = tokio::select! {
        report = Box::pin(examined) => report,
        () = signals.first() => Err(FailureKind::Interrupted.because("Stopped before the checks were done.")),
    };
    system.helpers.stop().await;
    let report = match (report, signals.exit_status()) {
        (Err(failure), Some(status)) => {
            output::fail(&failure, Format::json_if(args.json));
            return Ok(status.into());
        }
        (report, _) => report?,
    };
    if args.json { output::json(&report) } else { output::text(&in_words(&report)) }?;
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine(context: &Context, system: &System, fix: bool) -> Result<Report, Failure> {
    let loaded = context.config.clone().with_runner(Some(system.secret_runner())).load();
    let snapshot: Result<_, Invalid> = loaded.map(|it| Arc::new(system.snapshot(it.config)));
    let gateway = match &snapshot {
        Ok(snapshot) => ask_gateway(context, &snapshot.config).await.unwrap_or_else(Gateway::Fails),
        Err(_) => Gateway::Unasked,
    };
    let paths = &context.paths;
    let file = &context.config;
    let doctor = Doctor { paths, file, snapshot: snapshot.as_ref(), gateway };
    if fix {
        tell(doctor.examine(None).await.repair(paths).await?);
    }
    let starting = Mutex::new(StartingLine { screen: Progress::new(), open: Vec::new(), done: 0 });
    let watcher =
        |id: &HarnessId, stage| starting.lock().iter_mut().for_each(|it| it.show(id, stage));
    Ok(doctor.examine(Some(&watcher)).await)
}

/// What is wrong, as far as can be told with no agent started, no command run and no platform asked.
pub async fn faults(context: &Context) -> Vec<Check> {
    let system = context.system();
    let snapshot = context.config.load().map(|it| Arc::new(system.snapshot(it.config)));
    let doctor = Doctor {
        paths: &context.paths,
        file: &context.config,
        snapshot: snapshot.as_ref(),
        gateway: Gateway::Unasked,
    };
    let mut checks = doctor.examine(None).await.checks;
    system.helpers.stop().await;
    checks.retain(|it| it.status != Status::Ok);
    checks
}

/// Only this state folder's: another's channels say nothing about this config.
async fn ask_gateway(context: &Context, config: &Config) -> Result<Gateway, Failure> {
    let Some(running) = Running::find(&context.paths) else { return Ok(Gateway::Unasked) };
    let endpoint = Overrides::default().find(&context.paths, Some(config))?;
    let Some(endpoint) = endpoint.filter(|it| it.url.trim_end_matches('/') == running.url) else {
        return Ok(Gateway::Unasked);
    };
    let mut client = Client::connect(&endpoint, &[OWN_RUNS]).await?;
    let status = client.call::<ChannelsStatus>(&ProbeParams::default()).await?;
    let link = |row: AccountRow| AccountHealth {
        account: row.account(),
        is_connected: row.state == AccountState::Connected,
        has_stopped: row.state == AccountState::Stopped,
        problem: row.last_error,
    };
    Ok(Gateway::Answers(status.accounts.into_iter().map(link).collect()))
}

fn tell(repaired: Option<Repaired>) {
    let Some(Repaired { backup, steps }) = repaired else {
        return output::note("There is nothing that --fix can mend.");
    };
    output::note(&format!("The backup is in {}.", backup.display()));
    for step in steps {
        step.map_or_else(|failure| output::error(&failure.message), |done| output::note(&done));
    }
}

/// The live line that says which agents are still starting.
struct StartingLine {
    screen: Progress,
    open: Vec<HarnessId>,
    done: usize,
}

impl StartingLine {
    fn show(&mut self, id: &HarnessId, stage: Stage) {
        match stage {
            Stage::Started => self.open.push(id.clone()),
            Stage::Done => self.done += self.open.extract_if(.., |other| other == id).count(),
        }
        let done = self.done;
        let all = self.done + self.open.len();
        if !self.open.is_empty() {
            self.screen
                .status(&format!("Agents: {done} of {all} done; waiting for {}", list(&self.open)));
        }
    }
}

impl Drop for StartingLine {
    fn drop(&mut self) {
        self.screen.fresh_line();
    }
}

fn in_words(Report { checks, harnesses, .. }: &Report) -> String {
    let lines: Vec<_> = checks.iter().map(ToString::to_string).collect();
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    let verdict = match (count(Status::Fail), count(Status::Warn)) {
        (0, 0) => "All is well.".to_owned(),
        (failed, warned) => format!("Failed: {failed}. Warnings: {warned}."),
    };
    let header = ["HARNESS", "VERSION", "LOGIN", "RESUME", "STEERING", "IMAGES", "MODELS", "MODES"];
    let rows = [header.map(str::to_owned).into()].into_iter().chain(harnesses.iter().map(row));
    let table = if harnesses.is_empty() { String::new() } else { output::table(rows) + "\n" };
    format!("{}\n\n{table}{verdict}\n", lines.join("\n"))
}

fn row(HarnessReport { id, measured, error }: &HarnessReport) -> Vec<String> {
    // Of an agent that failed, a missing ability may only be one that it never got to name.
    let lacks = |word: &str| if error.is_some() { "-" } else { word }.to_owned();
    let can = |it: bool| match (it, &measured.version) {
        (true, _) => "yes".to_owned(),
        (false, Some(_)) => "no".to_owned(),
        (false, None) => lacks("no"),
    };
    let login = match measured.login {
        Login::Yes => "yes",
        Login::No => "no",
        Login::Unknown => "unknown",
    };
    // Some agents name a mode by a URL that ends in its name.
    let modes = list(measured.modes.iter().filter_map(|mode| mode.rsplit('#').next()));
    vec![
        id.to_string(),
        measured.version.clone().unwrap_or_else(|| "-".to_owned()),
        login.to_owned(),
        can(measured.resume),
        can(measured.steering),
        can(measured.images),
        if measured.models.is_empty() { lacks("0") } else { measured.models.len().to_string() },
        if modes.is_empty() { lacks("none") } else { excerpt(&modes, 60).into_owned() },
    ]
}

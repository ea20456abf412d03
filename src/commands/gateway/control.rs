//! `restart` and `stop`, for a service and for a gateway that runs in a terminal.

use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use drover_gateway::Running;
use drover_host::HostFolder;
use drover_protocol::methods::{GatewayRestart, GatewayStop};
use drover_protocol::{Method, NoParams, OWN_RUNS};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::service::Service;
use crate::cli::Context;
use crate::endpoint::{Overrides, absent};
use crate::output;

/// What a gateway needs besides its drain, to end or to start.
const DEADLINE: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(20);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Restarted {
    ok: bool,
    #[serde(flatten)]
    gateway: Running,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stopped {
    ok: bool,
    was_running: bool,
    /// The turns that had gone on with no gateway.
    detached_turns: usize,
}

pub async fn restart(context: &Context, json: bool) -> Result<(), Failure> {
    // A gateway that works is never stopped for one that would not.
    context.config.load()?;
    let running = Running::find(&context.paths);
    let gateway = match Service::installed(context)? {
        Some(service) if running.is_none() || service.runs(running.as_ref())? => {
            service.restart().await?
        }
        _ if running.is_none() => {
            let advice =
                "Start one with `drover gateway`, or as a service with `drover gateway install`.";
            return Err(
                FailureKind::Gateway.because(format!("{} {advice}", absent(&context.paths)))
            );
        }
        _ => {
            order::<GatewayRestart>(context).await?;
            started_again(context).await?
        }
    };
    if json {
        return output::json(&Restarted { ok: true, gateway });
    }
    output::text(&format!("The gateway is running at {} (pid {}).\n", gateway.url, gateway.pid))
}

pub async fn stop(context: &Context, json: bool) -> Result<(), Failure> {
    let was_running = Running::find(&context.paths).is_some();
    let detached_turns = stop_all(context, Service::installed(context)?.as_ref()).await?;
    if json {
        return output::json(&Stopped { ok: true, was_running, detached_turns });
    }
    let gateway = if was_running { "The gateway is stopped." } else { "No gateway was running." };
    let turns = match detached_turns {
        0 => String::new(),
        1 => " One turn had gone on without it, and is now over.".to_owned(),
        count => format!(" {count} turns had gone on without it, and are now over."),
    };
    output::text(&format!("{gateway}{turns}\n"))
}

/// Ends the gateway, the service and every host. Returns how many turns had had no gateway.
pub async fn stop_all(context: &Context, service: Option<&Service<'_>>) -> Result<usize, Failure> {
    // A service manager's signal would leave the turns to the next gateway, so the gateway is asked first.
    let ordered = match Running::find(&context.paths) {
        Some(_) => order::<GatewayStop>(context).await,
        None => Ok(()),
    };
    let stopped = service.map(Service::stop).transpose();
    let gone = async {
        while Running::find(&context.paths).is_some() {
            sleep(POLL).await;
        }
    };
    match ordered {
        Ok(()) => timeout(DEADLINE, gone).await.map_err(|_| stuck("stop"))?,
        Err(failure) if Running::find(&context.paths).is_some() => return Err(failure),
        Err(_) => {}
    }
    let has_journals = context.paths.journals().read_dir().is_ok_and(|mut it| it.next().is_some());
    if !has_journals && HostFolder::sessions(&context.paths.hosts()).is_empty() {
        return stopped.map(|_| 0);
    }
    // This comes before the config is read, which may be invalid.
    drover_host::dismiss_all(&context.paths.hosts()).await;
    let ended = context.with_app(async |app| app.engine.end_detached().await).await?;
    stopped.map(|_| ended)
}

/// Returns once the gateway has closed its connections.
async fn order<M: Method<Params = NoParams>>(context: &Context) -> Result<(), Failure> {
    let drain = context.config.load().map_or(0, |it| it.config.gateway.drain_seconds);
    let with_pid = |failure: Failure| {
        let advice = Running::find(&context.paths)
            .map(|it| format!(" `kill -INT {}` stops that gateway.", it.pid));
        failure.kind.because(format!("{failure}{}", advice.unwrap_or_default()))
    };
    let mut client = Overrides::connect_here(context, &[OWN_RUNS]).await.map_err(with_pid)?;
    client.call::<M>(&NoParams {}).await.map_err(|error| with_pid(error.into()))?;
    let closed = async { while client.next().await.is_ok() {} };
    timeout(DEADLINE + Duration::from_secs(drain.into()), closed).await.map_err(|_| stuck("stop"))
}

async fn started_again(context: &Context) -> Result<Running, Failure> {
    let answers = async {
        loop {
            if Overrides::connect_here(context, &[OWN_RUNS]).await.is_ok()
                && let Some(running) = Running::find(&context.paths)
            {
                return running;
            }
            sleep(POLL).await;
        }
    };
    timeout(DEADLINE, answers).await.map_err(|_| stuck("start again"))
}

fn stuck(what: &str) -> Failure {
    FailureKind::Gateway
        .because(format!("The gateway did not {what} in time. See why with `drover logs`."))
}

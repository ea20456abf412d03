//! Runs `tailscale serve` in the foreground, so that its offer ends with the gateway.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drover_config::TailscaleMode;
use drover_domain::text::excerpt;
use drover_engine::ConfigSnapshot;
use drover_process::{HelperError, Helpers, Program};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

const DEADLINE: Duration = Duration::from_secs(10);
/// Tailscale may come up after the gateway, as when the machine starts.
const RETRY: Duration = Duration::from_secs(30);
const FUNNEL: &str = "Drover does not run Tailscale Funnel, which is open to the whole internet. \
    Run `drover config set gateway.tailscale.mode serve`.";

#[derive(Default)]
pub struct Tailscale {
    /// The origin, or why there is none. `None` until that is known.
    outcome: watch::Sender<Option<Result<String, String>>>,
    retry: Notify,
}

/// The part of `tailscale status --json` that matters here.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Status {
    backend_state: String,
    cert_domains: Option<Vec<String>>,
}

impl Tailscale {
    pub fn origin(&self) -> Option<String> {
        self.outcome.borrow().clone()?.ok()
    }

    /// After a failure it tries again first, since the user may have mended the cause.
    pub async fn outcome(&self) -> Result<String, String> {
        if self.outcome.send_if_modified(|it| it.take_if(|it| it.is_err()).is_some()) {
            self.retry.notify_one();
        }
        let mut outcomes = self.outcome.subscribe();
        let known = timeout(DEADLINE * 3, outcomes.wait_for(Option::is_some)).await;
        let known = known.ok().and_then(|it| it.ok()?.clone());
        known.unwrap_or_else(|| Err("Tailscale has not answered yet. Try again.".to_owned()))
    }

    pub async fn keep(
        &self,
        mut snapshots: watch::Receiver<Arc<ConfigSnapshot>>,
        helpers: &Helpers,
        gateway: SocketAddr,
    ) {
        loop {
            let mode = snapshots.borrow().config.gateway.tailscale.mode;
            self.outcome.send_replace(None);
            tokio::select! {
                () = self.run(mode, helpers, gateway), if mode != TailscaleMode::Off => {}
                changed = snapshots.wait_for(|it| it.config.gateway.tailscale.mode != mode) => {
                    if changed.is_err() {
                        return;
                    }
                }
            }
        }
    }

    async fn run(&self, mode: TailscaleMode, helpers: &Helpers, gateway: SocketAddr) {
        let mut last = String::new();
        loop {
            let problem = match mode {
                TailscaleMode::Funnel => FUNNEL.to_owned(),
                _ => match domain(helpers).await {
                    Ok(domain) => self.serve(helpers, gateway, format!("https://{domain}")).await,
                    Err(problem) => problem,
                },
            };
            if std::mem::replace(&mut last, problem.clone()) != problem {
                tracing::error!("{problem}");
            }
            self.outcome.send_replace(Some(Err(problem)));
            tokio::select! {
                () = sleep(RETRY) => {}
                () = self.retry.notified() => {}
            }
        }
    }

    /// Returns why it has ended.
    async fn serve(&self, helpers: &Helpers, mut gateway: SocketAddr, origin: String) -> String {
        if gateway.ip().is_unspecified() {
            gateway.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let serve = program(&["serve", "--yes", "--https=443", &format!("http://{gateway}")]);
        let (mut child, pipes, _lease) = match helpers.start(&serve) {
            Ok(started) => started,
            Err(error) => return failed(error),
        };
        let mut lines = BufReader::new(pipes.stdout).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if line.contains(&origin) {
                tracing::info!(origin, "Tailscale offers the gateway");
                self.outcome.send_replace(Some(Ok(origin.clone())));
            }
        }
        let exit = child.ended().await;
        failed(HelperError::Failed { exit, stderr: child.stderr_tail() })
    }
}

async fn domain(helpers: &Helpers) -> Result<String, String> {
    let output =
        helpers.run(&program(&["status", "--json"]), "", DEADLINE).await.map_err(failed)?;
    let Status { backend_state, cert_domains } =
        serde_json::from_slice(&output).map_err(|error| {
            format!("`tailscale status --json` cannot be read: {error}. Upgrade Tailscale.")
        })?;
    if backend_state != "Running" {
        return Err(
            "Tailscale is not connected on the gateway's machine. Run `tailscale up`.".to_owned()
        );
    }
    cert_domains.into_iter().flatten().next().ok_or_else(|| {
        "Your tailnet has no HTTPS. Turn on MagicDNS and HTTPS certificates in Tailscale's admin console, under DNS."
            .to_owned()
    })
}

fn failed(error: HelperError) -> String {
    match error {
        HelperError::Missing => {
            "`tailscale` is not on the gateway's PATH. Install Tailscale, and run `tailscale up`."
                .to_owned()
        }
        HelperError::Failed { exit, stderr } => {
            format!("`tailscale` ended with {exit}. It said: {}", excerpt(stderr.trim(), 600))
        }
        other => format!("`tailscale` {other}. Check it with `tailscale status`."),
    }
}

fn program(args: &[&str]) -> Program {
    Program {
        command: "tailscale".to_owned(),
        args: args.iter().map(|&it| it.to_owned()).collect(),
        cwd: "/".into(),
        passed: Vec::new(),
        env: Vec::new(),
    }
}

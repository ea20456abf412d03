//! `drover dashboard`: the web page, logged in.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use drover_config::{abbreviate_home, create_private, replace_file};
use drover_domain::{Failure, FailureKind};
use drover_gateway::Running;
use drover_protocol::methods::DevicesLink;
use drover_protocol::{Client, DevicesLinkResponse, NoParams, OWN_RUNS};
use serde_json::json;
use url::form_urlencoded::Serializer;

use crate::cli::Context;
use crate::endpoint::{Overrides, absent};
use crate::output;
use crate::terminal::qr_code;

const START_POLL: Duration = Duration::from_millis(10);

/// Open the web page, logged in. With no gateway running, this runs one until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover dashboard\n  drover dashboard --phone")]
pub struct Args {
    /// Print a link and its QR code for another device, or say what is missing for that
    #[arg(long)]
    phone: bool,
    /// Print the link as one JSON document, and open no browser
    #[arg(long)]
    pub json: bool,
    /// Only print the link, which works once, within 5 minutes
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    connection: Overrides,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    if args.connection.names_a_gateway() || Running::find(&context.paths).is_some() {
        return show(&args, &context).await.map(|()| ExitCode::SUCCESS);
    }
    let settings = context.config.load()?.config.gateway;
    if args.phone
        && !(settings.is_behind_proxy() || settings.tls.enabled || settings.allow_plaintext)
    {
        return Err(FailureKind::Config.because(drover_gateway::NO_WAY));
    }
    let once_it_is_up = async {
        while Running::find(&context.paths).is_none() {
            tokio::time::sleep(START_POLL).await;
        }
        output::note("No gateway was running, so this is one. Ctrl-C stops it.");
        // Its turns must not be cut off for want of a link.
        if let Err(failure) = show(&args, &context).await {
            output::warn(&failure.message);
        }
        std::future::pending().await
    };
    tokio::select! {
        served = Box::pin(super::gateway::serve(super::gateway::Listen::default(), context.clone())) => served.map(|()| ExitCode::SUCCESS),
        never = once_it_is_up => never,
    }
}

async fn show(args: &Args, context: &Context) -> Result<(), Failure> {
    let config = context.with_token(context.config.load()?.config)?;
    let endpoint = args
        .connection
        .find(&context.paths, Some(&config))?
        .ok_or_else(|| FailureKind::Gateway.because(absent(&context.paths)))?;
    let mut client = Client::connect(&endpoint, &[OWN_RUNS]).await?;
    let DevicesLinkResponse { ticket, origin, problem } =
        client.call::<DevicesLink>(&NoParams {}).await?;
    let mut fragment = Serializer::new(String::new());
    fragment.append_pair("ticket", &ticket);
    let is_here = !args.connection.names_a_gateway() && !args.phone;
    if let Some(folder) = std::env::current_dir().ok().filter(|_| is_here) {
        fragment.append_pair("folder", &abbreviate_home(&folder));
    }
    let own = endpoint.url.replacen("ws", "http", 1);
    let page = match &origin {
        _ if !args.phone => own.trim_end_matches('/'),
        Some(origin) => origin,
        None => return Err(FailureKind::Config.because(problem.unwrap_or_default())),
    };
    let link = format!("{page}/#{}", fragment.finish());
    if args.json {
        return output::json(&json!({ "link": link }));
    } else if args.phone {
        return show_code(&link);
    }
    output::text(&format!("{link}\n"))?;
    if origin.is_some() || !config.gateway.bind.0.is_loopback() {
        output::note("For another device, run `drover dashboard --phone`.");
    }
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    if args.no_open || !has_desktop || open_privately(&link, &context.paths.gateway()).is_err() {
        output::note("Open that link in a browser. It works once, within 5 minutes.");
    }
    Ok(())
}

fn show_code(link: &str) -> Result<(), Failure> {
    output::text(&format!("{link}\n"))?;
    output::text(&qr_code(link, std::io::stdout().is_terminal()).unwrap_or_default())?;
    output::note(
        "Scan that code with the phone's camera. It logs one device in, within 5 minutes.",
    );
    Ok(())
}

/// Other users can read a program's arguments, so the browser is given a private file that leads on to the link.
/// It is not one of our children, since it is to outlive us.
fn open_privately(link: &str, folder: &Path) -> std::io::Result<()> {
    let file = folder.join("open.html");
    let link = link.replace('&', "&amp;").replace('"', "&quot;");
    create_private(folder)?;
    replace_file(
        &file,
        &format!(
            "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={link}\"><a href=\"{link}\">Open Drover</a>\n"
        ),
    )?;
    open::that_detached(file)
}

//! `drover deliveries`: what has not reached its chat.

use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};
use drover_gateway::{delivery_row, delivery_text};
use drover_store::{Delivery, DeliveryState, Store};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, Format};

/// List the messages that have not reached their chat, and try them again
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover deliveries\n  drover deliveries retry 12\n  drover deliveries retry --all"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List those that are pending, failed, or of unknown fate (the default)
    List,
    /// Send what is left of them now; no gateway is needed
    Retry(Choice),
    /// Give them up. A turn's answer stays in its transcript
    Discard(Choice),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    ids: Vec<i64>,
    #[arg(long)]
    all: bool,
}

impl Choice {
    async fn among(&self, store: &Store) -> Result<Vec<Delivery>, Failure> {
        let mut open = store.undelivered().await?;
        if let Some(id) = self.ids.iter().find(|id| open.iter().all(|it| it.id.0 != **id)) {
            return Err(FailureKind::Input.because(format!(
                "No delivery {id} is pending or failed. `drover deliveries` lists those that are."
            )));
        }
        open.retain(|it| self.all || self.ids.contains(&it.id.0));
        Ok(open)
    }
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    let action = args.action.unwrap_or(Action::List);
    let mut deliveries = match &action {
        Action::List => store.undelivered().await?,
        Action::Retry(choice) | Action::Discard(choice) => choice.among(&store).await?,
    };
    if let Action::Retry(_) = action {
        let retry = async |app: &drover_app::App| {
            for delivery in &mut deliveries {
                app.outbox().handle(&delivery.address.account)?;
                store.retry(delivery.id).await?;
                *delivery = app.outbox().deliver(delivery.id).await?;
            }
            Ok(())
        };
        context.with_app(retry).await?;
    } else if let Action::Discard(_) = action {
        for delivery in &mut deliveries {
            store.discard(delivery.id).await?;
            delivery.progress.state = DeliveryState::Discarded;
        }
    }
    print(&deliveries, Format::json_if(args.json))?;
    let is_out = |it: &Delivery| {
        matches!(it.progress.state, DeliveryState::Sent | DeliveryState::Suppressed)
    };
    Ok(ExitCode::from(u8::from(
        matches!(action, Action::Retry(_)) && !deliveries.iter().all(is_out),
    )))
}

fn print(deliveries: &[Delivery], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(
            &json!({ "deliveries": deliveries.iter().map(delivery_row).collect::<Vec<_>>() }),
        );
    } else if deliveries.is_empty() {
        output::note("Everything has been delivered.");
    }
    deliveries.iter().try_for_each(|it| {
        let progress = &it.progress;
        let time = output::local(it.created_at);
        let count = it
            .parts
            .as_ref()
            .filter(|_| progress.state != DeliveryState::Sent)
            .map(|parts| format!("  {} of {} sent", progress.sent, parts.len()));
        let error = progress.error.as_ref().map(|error| format!("  {error}\n")).unwrap_or_default();
        let text = excerpt(delivery_text(it).trim(), 80).replace('\n', " ");
        output::text(&format!(
            "{}  {}  {}  {time}{}\n  {text}\n{error}",
            it.id.0,
            progress.state.as_str(),
            it.address,
            count.unwrap_or_default()
        ))
    })
}

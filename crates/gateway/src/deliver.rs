//! `--deliver`: where a reply is to go, and how that went. A run without a gateway takes the same way.

use drover_commands::CommandServices;
use drover_delivery::Destination;
use drover_domain::chat::{ReplyTo, Undeliverable};
use drover_domain::{Failure, RunId, Status};
use drover_engine::{Engine, TurnRequest};
use drover_protocol::{AgentParams, DeliveryStatus};
use drover_store::{Content, Delivery, DeliveryState};
use serde_json::Value;

/// `None` if no delivery was asked for.
pub fn destination(params: &AgentParams) -> Result<Option<Destination>, Failure> {
    Destination::on(params.channel.as_deref())?;
    let mut to = Destination::on(params.reply_channel.as_deref().or(params.channel.as_deref()))?;
    to.account.clone_from(&params.reply_account_id);
    to.target = params.reply_to.clone().or(params.to.clone());
    to.thread = params
        .thread_id
        .as_ref()
        .map(|id| if let Value::String(id) = id { id.clone() } else { id.to_string() });
    Ok((params.deliver == Some(true)).then_some(to))
}

pub struct DeliveryTarget {
    run: RunId,
    miss: Option<Undeliverable>,
}

impl DeliveryTarget {
    /// Has the turn's outcome owed to the chat. The turn runs even if there is no such chat.
    pub async fn find(
        to: &Destination,
        engine: &Engine,
        request: &mut TurnRequest,
    ) -> Result<Self, Failure> {
        let last = engine.store().chat_of(&engine.route(request).await?.key).await?;
        let found = to.resolve(&engine.snapshot().channels, last);
        request.reply_to = found.clone().ok().map(|address| ReplyTo { address, asker: None });
        Ok(Self { run: request.run_id.clone(), miss: found.err() })
    }

    /// For a turn that a task's end began, and that goes to the same chat.
    pub fn for_run(&self, run: RunId) -> Self {
        Self { run, miss: self.miss }
    }

    /// For when the run has ended. It waits until the reply is sent or given up.
    pub async fn status(self, services: &CommandServices) -> DeliveryStatus {
        let delivered = async {
            let Some(owed) = services.engine.store().delivery_of(&self.run).await? else {
                return Ok(None);
            };
            services.outbox.deliver(owed.id).await.map(Some)
        };
        match delivered.await {
            Ok(Some(delivery)) => delivery_status(&delivery),
            // With no miss, this repeats a run that asked for no delivery.
            Ok(None) => DeliveryStatus::not_tried(self.miss.unwrap_or(Undeliverable::NoTarget)),
            Err(Failure { message, .. }) => DeliveryStatus::failed(0, message),
        }
    }
}

pub fn delivery_status(Delivery { id, content, progress, .. }: &Delivery) -> DeliveryStatus {
    let failed = |state: &str| {
        let cause = progress.error.as_deref().unwrap_or("It was discarded.");
        DeliveryStatus::failed(
            progress.sent,
            format!("{cause}{state} `drover deliveries retry {}` tries again.", id.0),
        )
    };
    match progress.state {
        DeliveryState::Sent => DeliveryStatus::sent(progress.sent),
        DeliveryState::Suppressed => {
            let was_aborted = matches!(content, Content::Turn { outcome, .. } if outcome.status == Status::Cancelled);
            match &progress.error {
                Some(reason) => DeliveryStatus::cancelled(reason),
                None if was_aborted => DeliveryStatus::suppressed("no_visible_result"),
                None => DeliveryStatus::suppressed("no_visible_payload"),
            }
        }
        DeliveryState::Unknown => failed(" It may have arrived."),
        DeliveryState::Pending | DeliveryState::Failed | DeliveryState::Discarded => failed(""),
    }
}

//! `session/request_permission`: the open requests, and which offered option answers each.

use std::collections::HashMap;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{Decision, Notice, Ticket, ToolCall};
use drover_rpc::{ErrorObject, PeerId};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::questions::OpenForms;
use crate::link::Connection;
use crate::tools::{Tools, Update};

const MAX_OPEN: usize = 256;

#[derive(Default)]
pub struct OpenRequests {
    open: HashMap<Ticket, (PeerId, Vec<Offer>)>,
    issued: u64,
    pub forms: OpenForms,
}

/// The published type refuses a whole request over one option of an unknown kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    tool_call: Update,
    options: Vec<Offer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Offer {
    option_id: String,
    #[serde(default)]
    kind: String,
}

impl OpenRequests {
    /// Without `tools` there is no turn that could want this, and the request is cancelled.
    pub fn open(
        &mut self,
        connection: &Connection,
        id: PeerId,
        params: &RawValue,
        tools: Option<&mut Tools>,
    ) -> Option<(Ticket, Box<ToolCall>)> {
        let request: Request = serde_json::from_str(params.get())
            .inspect_err(|error| drop(connection.refuse(&id, &ErrorObject::invalid_params(error))))
            .ok()?;
        let Some(tools) = tools.filter(|_| self.open.len() < MAX_OPEN) else {
            respond(connection, &id, None);
            return None;
        };
        let ticket = self.next_ticket();
        self.open.insert(ticket, (id, request.options));
        Some((ticket, Box::new(tools.apply(request.tool_call))))
    }

    pub fn next_ticket(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    /// Returns a notice when the agent offered no way to allow what was allowed.
    pub fn answer(
        &mut self,
        connection: &Connection,
        ticket: Ticket,
        decision: Decision,
    ) -> Option<Notice> {
        let (id, offers) = self.open.remove(&ticket)?;
        // An agent's own lasting grants and refusals are often written to the user's settings, so
        // the engine remembers "always" and the agent hears "once" wherever it can.
        let kinds: &[&str] = match decision {
            Decision::AllowOnce => &["allow_once"],
            Decision::AllowAlways => &["allow_once", "allow_always"],
            Decision::Deny => &["reject_once"],
        };
        let chosen = kinds.iter().find_map(|kind| offers.iter().find(|offer| offer.kind == *kind));
        respond(connection, &id, chosen);
        (chosen.is_none() && decision != Decision::Deny).then(|| {
            Notice::warning(
                "The agent offered no way to allow this only once, so it was not allowed.",
            )
        })
    }

    pub fn withdraw(&mut self, connection: &Connection, params: &RawValue) -> Option<Ticket> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Withdrawal {
            request_id: PeerId,
        }
        let Withdrawal { request_id } = serde_json::from_str(params.get()).ok()?;
        if let Some(ticket) = self.forms.withdraw(connection, &request_id) {
            return Some(ticket);
        }
        let (ticket, _) = self.open.extract_if(|_, (id, _)| *id == request_id).next()?;
        respond(connection, &request_id, None);
        Some(ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.forms.is_empty()
    }

    pub fn cancel_all(&mut self, connection: &Connection) {
        self.forms.cancel_all(connection);
        self.open.drain().for_each(|(_, (id, _))| respond(connection, &id, None));
    }
}

fn respond(connection: &Connection, id: &PeerId, chosen: Option<&Offer>) {
    let outcome = chosen.map_or(acp::RequestPermissionOutcome::Cancelled, |offer| {
        acp::RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(
            offer.option_id.clone(),
        ))
    });
    let _ = connection.respond(id, acp::RequestPermissionResponse::new(outcome));
}

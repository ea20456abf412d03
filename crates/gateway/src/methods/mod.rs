//! The table of methods, with the scope that each needs.

pub mod approvals;
mod console;
mod doctor;
mod messages;
pub mod questions;
mod routes;
mod sessions;
pub mod status;
mod turns;
mod upkeep;
mod uploads;

use std::sync::Arc;

use drover_domain::Sender;
use drover_domain::text::excerpt;
use drover_protocol::{ErrorCode, ErrorShape, Response, Scope};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::peers::Peer;
use crate::state::State;

pub struct Call {
    pub state: Arc<State>,
    pub peer: Arc<Peer>,
    pub id: String,
}

pub enum Reply {
    Now(Value),
    /// It is dropped if the client leaves, so it may only wait, never act.
    Later(BoxFuture<'static, Response>),
    /// [`Call::acknowledge`] was all.
    Sent,
}

type Handled = Result<Reply, ErrorShape>;

impl Call {
    fn sender(&self) -> Sender {
        let grant = &self.peer.grant;
        Sender { name: grant.name.clone(), is_owner: grant.allows(Scope::Admin), ..Sender::owner() }
    }

    /// An answer that must be out before the events that follow from it.
    fn acknowledge(&self, payload: Value) {
        self.peer.respond(&self.id, Ok(payload));
    }
}

impl Reply {
    fn later(answer: impl Future<Output = Result<Value, ErrorShape>> + Send + 'static) -> Self {
        Self::Later(answer.map(Response::from).boxed())
    }

    /// For work that is finished even if the client leaves.
    fn spawned(work: impl Future<Output = Result<Value, ErrorShape>> + Send + 'static) -> Self {
        let task = tokio::spawn(work);
        Self::later(async {
            task.await.map_err(|it| ErrorCode::Unavailable.because(it.to_string()))?
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

macro_rules! methods {
    ($($name:literal: $scope:ident => $handler:path,)*) => {
        pub fn names() -> &'static [&'static str] {
            &[$($name),*]
        }

        pub async fn dispatch(call: Call, method: String, params: Value) -> Handled {
            match method.as_str() {
                $($name => {
                    call.peer.grant.require(Scope::$scope)?;
                    call.state.metrics.requested($name);
                    $handler(call, parse($name, params)?).await
                })*
                _ => Err(invalid(format!("unknown method: {}", excerpt(&method, 80)))),
            }
        }
    };
}

methods! {
    "agent": Write => turns::agent,
    "agent.wait": Write => turns::wait,
    "chat.send": Write => turns::send,
    "chat.abort": Write => turns::abort,
    "chat.history": Read => sessions::history,
    "sessions.list": Read => sessions::list,
    "sessions.resolve": Read => sessions::resolve,
    "sessions.get": Read => sessions::history,
    "sessions.reset": Admin => sessions::reset,
    "sessions.create": Admin => console::create,
    "sessions.setOption": Admin => console::set_option,
    "sessions.watch": Read => console::watch,
    "sessions.image": Admin => console::image,
    "sessions.diff": Admin => console::diff,
    "agents.startable": Read => console::startable,
    "commands.list": Read => console::commands,
    "auth.ticket": Read => console::ticket,
    "tasks.list": Read => upkeep::tasks,
    "tasks.cancel": Admin => upkeep::cancel_task,
    "pairing.list": Admin => upkeep::pairings,
    "pairing.approve": Admin => upkeep::approve_pairing,
    "deliveries.list": Read => upkeep::deliveries,
    "deliveries.retry": Admin => upkeep::retry,
    "deliveries.discard": Admin => upkeep::discard,
    "agents.list": Read => status::list_agents,
    "channels.status": Read => status::get_channels,
    "health": Read => status::get_health,
    "status": Read => status::get_status,
    "doctor.run": Admin => doctor::run,
    "plugin.approval.request": Approvals => approvals::request,
    "plugin.approval.waitDecision": Approvals => approvals::wait,
    "plugin.approval.list": Approvals => approvals::list,
    "plugin.approval.resolve": Approvals => approvals::resolve,
    "question.request": Questions => questions::request,
    "question.waitAnswer": Questions => questions::wait,
    "question.list": Questions => questions::list,
    "question.resolve": Questions => questions::resolve,
    "routes.list": Read => routes::list,
    "routes.send": Write => routes::send,
    "messages.wait": Read => messages::wait,
    "messages.attachments": Read => messages::attachments,
}

pub fn parse<T: DeserializeOwned>(method: &str, params: Value) -> Result<T, ErrorShape> {
    let params = match params {
        Value::Null => Value::Object(serde_json::Map::new()),
        Value::Object(_) => params,
        _ => return Err(invalid(format!("invalid {method} params: expected an object"))),
    };
    serde_path_to_error::deserialize(params).map_err(|error| {
        invalid(format!("invalid {method} params: {}", excerpt(&error.to_string(), 600)))
    })
}

fn invalid(message: impl Into<String>) -> ErrorShape {
    ErrorCode::InvalidRequest.because(message)
}

fn stored(error: drover_store::Error) -> ErrorShape {
    drover_domain::Failure::from(error).into()
}

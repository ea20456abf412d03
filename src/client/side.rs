//! What a terminal asks about its session, or adds to its turn, beside the run that it follows.

use drover_commands::{Menu, Reader};
use drover_config::StatePaths;
use drover_domain::chat::Anchor;
use drover_domain::{Failure, FailureKind, QueueMode, Sender, Session, SessionKey};
use drover_engine::Route;
use drover_protocol::methods::{Agent, CommandsList};
use drover_protocol::{AgentParams, Client as Connection, CommandsListParams};
use drover_service::Dispatcher;

use super::Client;
use super::elsewhere::Gateway;

/// It leads to wherever the session ran last.
pub struct SideLink {
    paths: StatePaths,
    place: Place,
}

enum Place {
    Embedded(Box<Dispatcher>),
    Gateway(Box<Gateway>),
}

impl Client {
    pub fn side_link(&self) -> SideLink {
        let place = match &self.embedded {
            Some(embedded) => Place::Embedded(Box::new(embedded.dispatcher().clone())),
            None => Place::Gateway(Box::new(Gateway::of(self))),
        };
        SideLink { paths: self.context.paths.clone(), place }
    }
}

impl SideLink {
    /// The session that takes the messages for `key`. `None` also if another machine has it.
    pub async fn session(&self, key: &SessionKey) -> Option<Session> {
        let store = match &self.place {
            Place::Embedded(dispatcher) => dispatcher.engine().store().clone(),
            Place::Gateway(_) if self.paths.database().exists() => {
                drover_app::open_store(&self.paths).await.ok()?
            }
            Place::Gateway(_) => return None,
        };
        let bound = store.binding(Anchor::Key(key.clone())).await.ok()?.map(|it| it.session);
        Some(store.session(bound.as_ref().unwrap_or(key)).await.ok()??.session)
    }

    /// The names of the commands that work in the session.
    pub async fn commands(&mut self, key: Option<&SessionKey>) -> Option<Vec<String>> {
        match &mut self.place {
            Place::Gateway(gateway) => {
                let params = CommandsListParams { session_key: key.map(ToString::to_string) };
                let listed = gateway.connect().await?.call::<CommandsList>(&params).await.ok()?;
                Some(listed.commands.into_iter().map(|it| it.name).collect())
            }
            Place::Embedded(dispatcher) => {
                let engine = dispatcher.engine().clone();
                let Some(session) = async { self.session(key?).await }.await else {
                    return Some(Menu::whole(&engine.snapshot()).names());
                };
                let reader = Reader { is_owner: true, is_in_chat: false };
                Some(Menu::of(&engine, &Route::of(&session), reader).await.ok()?.names())
            }
        }
    }

    /// Offers a message to the running turn. One that comes too late gets a turn of its own.
    pub async fn steer(&mut self, params: AgentParams) -> Result<(), Failure> {
        let params = AgentParams { queue_mode: Some(QueueMode::Steer), ..params };
        match &mut self.place {
            Place::Embedded(dispatcher) => {
                let request = drover_gateway::turn_request(params);
                dispatcher.receive(request, Sender::owner()).await.map(drop)
            }
            Place::Gateway(gateway) => {
                let gone = || FailureKind::Gateway.because("The gateway does not answer.");
                let mut connection: Connection = gateway.connect().await.ok_or_else(gone)?;
                Ok(connection.call::<Agent>(&params).await.map(drop)?)
            }
        }
    }
}

//! The way to the gateway. Each piece of work has a connection of its own, so none is held up by
//! another, and a gateway that was restarted in between is simply found again.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::Failure;
use drover_protocol::{Client, Endpoint, Method, OWN_RUNS};

pub const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Gateway(Arc<dyn Fn() -> Result<Endpoint, Failure> + Send + Sync>);

impl Gateway {
    /// `locate` is asked for each connection: a restart may bring another port, and a rotation another token.
    pub fn new(locate: impl Fn() -> Result<Endpoint, Failure> + Send + Sync + 'static) -> Self {
        Self(Arc::new(locate))
    }

    /// Whether the gateway is up, and takes the token.
    pub async fn check(&self) -> Result<(), Failure> {
        self.client().await.map(drop)
    }

    pub(crate) async fn connect(&self, caps: &[&str]) -> Result<Client, Failure> {
        Ok(Client::connect(&(self.0)()?, caps).await?)
    }

    /// A connection that hears of no run but its own.
    pub(crate) async fn client(&self) -> Result<Client, Failure> {
        self.connect(&[OWN_RUNS]).await
    }

    /// Makes one call, which is never repeated.
    pub(crate) async fn call<M: Method>(&self, params: &M::Params) -> Result<M::Response, Failure> {
        Ok(self.client().await?.call::<M>(params).await?)
    }
}

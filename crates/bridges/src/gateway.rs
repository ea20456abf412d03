//! The way to the gateway. Each piece of work has a link of its own, so none is held up by another,
//! and a gateway that was restarted in between is simply found again.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::Failure;
use drover_protocol::{Client, ClientError, Endpoint, OWN_RUNS, Scope};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Gateway(Arc<dyn Fn() -> Result<Endpoint, Failure> + Send + Sync>);

impl Gateway {
    /// `locate` is asked for each link: a restart may bring another port, and a rotation another token.
    pub fn new(locate: impl Fn() -> Result<Endpoint, Failure> + Send + Sync + 'static) -> Self {
        Self(Arc::new(locate))
    }

    /// Whether it is up, and takes the token.
    pub async fn check(&self) -> Result<(), Failure> {
        self.connect(&[OWN_RUNS]).await.map(drop)
    }

    pub(crate) async fn connect(&self, caps: &[&str]) -> Result<Client, Failure> {
        Ok(Client::connect(&(self.0)()?, caps).await?)
    }

    /// It is never repeated.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> Result<T, Failure> {
        Ok(read(self.connect(&[OWN_RUNS]).await?.call(method, params).await?)?)
    }
}

pub fn read<T: DeserializeOwned>(payload: Value) -> Result<T, ClientError> {
    serde_json::from_value(payload).map_err(ClientError::unreadable)
}

/// Whether the link's token has this right.
pub fn allows(client: &Client, wanted: Scope) -> bool {
    let scopes = client.hello.pointer("/auth/scopes").and_then(Value::as_array);
    let mut scopes =
        scopes.into_iter().flatten().filter_map(|it| it.as_str()?.parse::<Scope>().ok());
    scopes.any(|scope| scope.includes(wanted))
}

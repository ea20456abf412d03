use std::net::ToSocketAddrs;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Semaphore;

static LOOKUPS: Semaphore = Semaphore::const_new(2);

/// A lookup blocks one of the few threads that the database also needs, and does so for long when
/// the network is down.
pub struct FewAtOnce;

impl Resolve for FewAtOnce {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let turn = LOOKUPS.acquire().await?;
            let lookup = move || {
                let _turn = turn;
                (name.as_str(), 0).to_socket_addrs()
            };
            Ok(Box::new(tokio::task::spawn_blocking(lookup).await??) as Addrs)
        })
    }
}

//! The orders to stop that a gateway has had, from signals and from clients.

use drover_engine::ShutdownMode;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Shutdown(watch::Sender<Vec<ShutdownMode>>);

impl Shutdown {
    /// The first order begins the drain, and a second cuts it short.
    pub fn order(&self, mode: ShutdownMode) {
        self.0.send_modify(|orders| orders.push(mode));
    }

    /// Of all the orders so far, the one that leaves the least behind.
    pub fn mode(&self) -> Option<ShutdownMode> {
        let orders = self.0.borrow();
        [ShutdownMode::EndTurns, ShutdownMode::KeepTurns, ShutdownMode::Restart]
            .into_iter()
            .find(|it| orders.contains(it))
    }

    pub(crate) async fn ordered(&self, times: usize) {
        let _ = self.0.subscribe().wait_for(|orders| orders.len() >= times).await;
    }
}

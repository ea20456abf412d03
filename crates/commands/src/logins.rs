//! The logins that wait for their users.

use std::collections::HashMap;
use std::sync::Arc;

use drover_domain::{Failure, HarnessId};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// A code, and the way to say what came of it.
pub type CodeEntry = (String, oneshot::Sender<Result<String, Failure>>);

#[derive(Clone, Default)]
pub struct Logins(Arc<Mutex<HashMap<HarnessId, mpsc::Sender<CodeEntry>>>>);

impl Logins {
    /// Gives the codes for a new login of this harness. Those of any earlier one end.
    pub(crate) fn begin(&self, harness: &HarnessId) -> mpsc::Receiver<CodeEntry> {
        let (entries, codes) = mpsc::channel(1);
        self.0.lock().insert(harness.clone(), entries);
        codes
    }

    /// Returns whether a login took it.
    pub(crate) fn enter(&self, harness: &HarnessId, entry: CodeEntry) -> bool {
        self.0.lock().get(harness).is_some_and(|entries| entries.try_send(entry).is_ok())
    }
}

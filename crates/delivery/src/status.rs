//! How each account's connection stands. Only a process that listens to the channels knows.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_domain::chat::Account;
use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct AccountStatuses(Arc<Mutex<BTreeMap<Account, AccountStatus>>>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AccountStatus {
    pub account: Account,
    pub state: ConnectionState,
    /// What the bot is called on its channel.
    pub name: Option<String>,
    /// Why the account is not connected, or what should be fixed.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionState {
    Connecting,
    Connected,
    /// The user must put something right. The account is still tried from time to time.
    Stopped,
}

impl AccountStatuses {
    pub fn all(&self) -> Vec<AccountStatus> {
        self.0.lock().values().cloned().collect()
    }

    pub fn state_of(&self, account: &Account) -> Option<ConnectionState> {
        self.0.lock().get(account).map(|it| it.state)
    }

    pub fn set(&self, status: AccountStatus) {
        self.0.lock().insert(status.account.clone(), status);
    }

    pub fn set_problem(&self, account: &Account, problem: String) {
        if let Some(status) = self.0.lock().get_mut(account) {
            status.problem = Some(problem);
        }
    }

    pub fn retain(&self, is_kept: impl Fn(&Account) -> bool) {
        self.0.lock().retain(|account, _| is_kept(account));
    }
}

//! One task for each account, which connects again after every fault.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use drover_domain::chat::{Account, Channel, Fault};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Desk;
use super::intake::Intake;
use super::outages::{Outage, Retry};

pub type Links = Arc<Mutex<BTreeMap<Account, LinkStatus>>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LinkStatus {
    pub account: Account,
    pub state: LinkState,
    /// What the bot is called there.
    pub name: Option<String>,
    /// Why it is not connected, or what should be fixed.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Connecting,
    Connected,
    /// Its user must put something right. It is still tried from time to time.
    Stopped,
}

impl Desk {
    pub(super) async fn keep_links(self: &Arc<Self>) {
        let mut setups = self.engine().setups();
        let mut running: HashMap<Account, (Arc<dyn Channel>, AbortOnDropHandle<()>)> =
            HashMap::new();
        // Those that the config leaves unusable, each with the task that tells the owner.
        let mut unusable: HashMap<Account, AbortOnDropHandle<()>> = HashMap::new();
        loop {
            let setup = Arc::clone(&setups.borrow_and_update());
            let is_current = |account: &Account, ours| matches!(setup.channels.get(account), Some(Ok(theirs)) if Arc::ptr_eq(&ours, theirs));
            running.retain(|account, (channel, task)| {
                !task.is_finished() && is_current(account, Arc::clone(channel))
            });
            unusable.retain(|account, _| matches!(setup.channels.get(account), Some(Err(_))));
            self.links.lock().retain(|it, _| running.contains_key(it) || unusable.contains_key(it));
            for (account, channel) in &setup.channels {
                match channel {
                    _ if running.contains_key(account) => {}
                    Ok(channel) => {
                        self.report(account, LinkState::Connecting, None);
                        let task = tokio::spawn(
                            Arc::clone(self).keep_link(account.clone(), Arc::clone(channel)),
                        );
                        running.insert(
                            account.clone(),
                            (Arc::clone(channel), AbortOnDropHandle::new(task)),
                        );
                    }
                    Err(failure) => {
                        self.stop_link(account, &failure.message);
                        let text = format!("The account {account} is not running. {failure}");
                        unusable.entry(account.clone()).or_insert_with(|| self.tell(account, text));
                    }
                }
            }
            if setups.changed().await.is_err() {
                return;
            }
        }
    }

    async fn keep_link(self: Arc<Self>, account: Account, channel: Arc<dyn Channel>) {
        let (mut outage, mut telling) = (Outage::default(), None);
        loop {
            let started = Instant::now();
            let Err(error) = channel.listen(&Intake::new(&self, &account)).await;
            let (device, is_stopped) = (channel.device(), error.fault == Fault::Fatal);
            let Retry { pause, tells_owner } =
                outage.failed(&error, started.elapsed(), device.is_some());
            if is_stopped {
                self.stop_link(&account, &error.message);
            } else {
                tracing::warn!(%account, %error, seconds = pause.as_secs(), "channel disconnected; trying again");
                self.report(&account, LinkState::Connecting, Some(error.message.clone()));
            }
            if tells_owner {
                let text = format!(
                    "The account {account} is not working. {error} Drover keeps trying, and \
                     `drover channels` on its machine shows how it stands."
                );
                telling.replace(self.tell(&account, text));
            }
            let Some(device) = device.filter(|_| is_stopped) else {
                sleep(pause).await;
                continue;
            };
            if timeout(pause, device.login_changed()).await.is_ok() {
                self.report(&account, LinkState::Connecting, None);
                outage = Outage::default();
            }
        }
    }

    fn tell(self: &Arc<Self>, account: &Account, text: String) -> AbortOnDropHandle<()> {
        let (desk, account) = (Arc::clone(self), account.clone());
        AbortOnDropHandle::new(tokio::spawn(async move { desk.tell_owner(&account, text).await }))
    }

    fn stop_link(&self, account: &Account, problem: &str) {
        self.report(account, LinkState::Stopped, Some(problem.to_owned()));
        tracing::error!(%account, "channel stopped: {problem}");
    }

    fn report(&self, account: &Account, state: LinkState, problem: Option<String>) {
        self.links.lock().insert(
            account.clone(),
            LinkStatus { account: account.clone(), state, name: None, problem },
        );
    }
}

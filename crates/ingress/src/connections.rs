//! One task for each account, which connects again after every fault.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_delivery::{AccountStatus, ConnectionState, with_jitter};
use drover_domain::chat::{Account, Channel, Fault};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Ingress;
use super::intake::AccountInbox;
use super::outages::{Outage, Retry};

const SLEEP_CHECK: Duration = Duration::from_secs(2);
/// Links outlast a shorter sleep.
const LONG_SLEEP: Duration = Duration::from_secs(20);

/// Returns once the machine has slept. Timers stand still meanwhile, and the wall clock does not.
async fn woken() {
    loop {
        let (wall, steady) = (SystemTime::now(), std::time::Instant::now());
        sleep(SLEEP_CHECK).await;
        if wall.elapsed().is_ok_and(|passed| passed > steady.elapsed() + LONG_SLEEP) {
            return;
        }
    }
}

impl Ingress {
    pub(super) async fn keep_connections(self: &Arc<Self>) {
        let mut snapshots = self.engine().snapshots();
        let mut running: HashMap<Account, (Arc<dyn Channel>, AbortOnDropHandle<()>)> =
            HashMap::new();
        // Those that the config leaves unusable, each with the task that tells the owner.
        let mut unusable: HashMap<Account, AbortOnDropHandle<()>> = HashMap::new();
        loop {
            let snapshot = Arc::clone(&snapshots.borrow_and_update());
            let is_current = |account: &Account, ours| matches!(snapshot.channels.get(account), Some(Ok(theirs)) if Arc::ptr_eq(&ours, theirs));
            running.retain(|account, (channel, task)| {
                !task.is_finished() && is_current(account, Arc::clone(channel))
            });
            unusable.retain(|account, _| matches!(snapshot.channels.get(account), Some(Err(_))));
            self.accounts().retain(|it| running.contains_key(it) || unusable.contains_key(it));
            for (account, channel) in &snapshot.channels {
                match channel {
                    _ if running.contains_key(account) => {}
                    Ok(channel) => {
                        self.report(account, ConnectionState::Connecting, None);
                        let task = self.connections.spawn(
                            Arc::clone(self).keep_connected(account.clone(), Arc::clone(channel)),
                        );
                        running.insert(
                            account.clone(),
                            (Arc::clone(channel), AbortOnDropHandle::new(task)),
                        );
                    }
                    Err(failure) => {
                        self.report_stopped(account, &failure.message);
                        let text = format!("The account {account} is not running. {failure}");
                        unusable.entry(account.clone()).or_insert_with(|| self.tell(account, text));
                    }
                }
            }
            tokio::select! {
                changed = snapshots.changed() => if changed.is_err() {
                    return;
                },
                () = woken() => {
                    tracing::info!("the machine has slept, so the channels connect anew");
                    // An account that its platform has turned away keeps to its pauses.
                    running.retain(|account, _| self.accounts().state_of(account) == Some(ConnectionState::Stopped));
                }
            }
        }
    }

    async fn keep_connected(self: Arc<Self>, account: Account, channel: Arc<dyn Channel>) {
        let mut outage = Outage::default();
        let mut telling = None;
        loop {
            let started = Instant::now();
            let Err(error) = channel.listen(&AccountInbox::new(&self, &account)).await;
            let device = channel.device();
            let is_stopped = error.fault == Fault::Fatal;
            let Retry { pause, tells_owner } =
                outage.failed(&error, started.elapsed(), device.is_some());
            if is_stopped {
                self.report_stopped(&account, &error.message);
            } else {
                tracing::warn!(%account, %error, seconds = pause.as_secs(), "channel disconnected; trying again");
                self.report(&account, ConnectionState::Connecting, Some(error.message.clone()));
            }
            if tells_owner {
                let text = format!(
                    "The account {account} is not working. {error} Drover keeps trying, and \
                     `drover channels` on its machine shows how it stands."
                );
                telling.replace(self.tell(&account, text));
            }
            let Some(device) = device.filter(|_| is_stopped) else {
                sleep(with_jitter(pause)).await;
                continue;
            };
            if timeout(pause, device.login_changed()).await.is_ok() {
                self.report(&account, ConnectionState::Connecting, None);
                outage = Outage::default();
            }
        }
    }

    fn tell(self: &Arc<Self>, account: &Account, text: String) -> AbortOnDropHandle<()> {
        let ingress = Arc::clone(self);
        let account = account.clone();
        AbortOnDropHandle::new(tokio::spawn(
            async move { ingress.tell_owner(&account, text).await },
        ))
    }

    fn report_stopped(&self, account: &Account, problem: &str) {
        self.report(account, ConnectionState::Stopped, Some(problem.to_owned()));
        tracing::error!(%account, "channel stopped: {problem}");
    }

    fn report(&self, account: &Account, state: ConnectionState, problem: Option<String>) {
        self.accounts().set(AccountStatus { account: account.clone(), state, name: None, problem });
    }
}

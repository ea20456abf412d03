//! Linking and unlinking. A gateway that listens gives way meanwhile, and then starts afresh.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{ChannelError, Device, Logout};
use drover_process::Lease;
use tokio::time::{sleep, timeout};
use whatsapp_rust::wacore::iq::devices::RemoveCompanionDeviceSpec;

use super::connection::{Connection, Progress};
use super::disconnect::DisconnectCause;
use super::folder::POLL;
use super::incoming::id_of;
use super::{Linked, Listener};

const LOCK_DEADLINE: Duration = Duration::from_secs(20);
/// WhatsApp's codes run out sooner.
const SCAN_DEADLINE: Duration = Duration::from_mins(5);
/// The server ends the connection on which a device was paired.
const RESTART_DEADLINE: Duration = Duration::from_secs(5);
/// The phone says "Logging in" until the new device has fetched its keys and settings.
const SETTLE_DEADLINE: Duration = Duration::from_secs(45);
const KEYS_POLL: Duration = Duration::from_millis(50);

#[async_trait]
impl Device for Linked {
    async fn log_in(
        &self,
        show: &(dyn for<'a> Fn(&'a str) + Sync),
    ) -> Result<String, ChannelError> {
        let (_change, lock) = self.take_over().await?;
        if let Some(login) = self.folder.login()? {
            let connection = self.connect(&lock).await?;
            let ready = connection.ready().await;
            connection.close().await;
            match ready {
                Ok(()) => return self.folder.note_login(&login.number).map(|()| login.number),
                Err(DisconnectCause::LoggedOut) => {}
                Err(disconnect) => return Err(self.explain(&disconnect)),
            }
        }
        self.folder.forget_login()?;
        let number = self.pair(&lock, show).await?;
        // It is linked by now, and the next connection takes up what this one leaves undone.
        let connection = self.connect(&lock).await?;
        let settled = timeout(SETTLE_DEADLINE, settle(&connection)).await;
        connection.close().await;
        match settled {
            Ok(Err(disconnect)) if !matches!(disconnect, DisconnectCause::Dropped(_)) => {
                Err(self.explain(&disconnect))
            }
            _ => Ok(number),
        }
    }

    async fn log_out(&self) -> Result<Logout, ChannelError> {
        let (_change, lock) = self.take_over().await?;
        let logout = match self.folder.login()? {
            None => Logout::WasNotLinked,
            Some(_) if self.unlink(&lock).await => Logout::Unlinked,
            Some(_) => Logout::ForgottenHere,
        };
        self.folder.forget_login().map(|()| logout)
    }

    async fn login_changed(&self) {
        while !self.has_new_login() {
            sleep(POLL).await;
        }
    }

    fn is_used_elsewhere(&self) -> bool {
        let listens = matches!(&*self.listener.borrow(), Listener::Up(it) if it.strong_count() > 0);
        let visits = self.visit.try_lock().map_or(true, |it| it.strong_count() > 0);
        !listens && !visits && self.folder.is_locked()
    }
}

impl Linked {
    async fn take_over(&self) -> Result<(Arc<Lease>, Arc<Lease>), ChannelError> {
        let locks = timeout(LOCK_DEADLINE, self.folder.lock_first()).await;
        locks.map_err(|_| self.explain(&DisconnectCause::InUse))?
    }

    async fn connect(&self, lock: &Arc<Lease>) -> Result<Arc<Connection>, ChannelError> {
        Connection::open(&self.folder, &self.network, Arc::clone(lock), None).await
    }

    /// Returns the number.
    async fn pair(
        &self,
        lock: &Arc<Lease>,
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<String, ChannelError> {
        let connection = self.connect(lock).await?;
        let scanned = timeout(SCAN_DEADLINE, show_codes(&connection, show)).await;
        scanned
            .unwrap_or(Err(DisconnectCause::NotScanned))
            .map_err(|disconnect| self.explain(&disconnect))?;
        drop(timeout(RESTART_DEADLINE, connection.ended()).await);
        connection.close().await;
        let number = connection.client().pn().as_ref().and_then(id_of);
        let number = number.ok_or_else(|| {
            self.explain(&DisconnectCause::NotPaired("WhatsApp named no number".into()))
        })?;
        self.folder.note_login(&number).map(|()| number)
    }

    /// Whether WhatsApp no longer lists the device.
    async fn unlink(&self, lock: &Arc<Lease>) -> bool {
        let Ok(connection) = self.connect(lock).await else { return false };
        let client = connection.client();
        let is_removed = match (connection.ready().await, client.pn()) {
            (Ok(()), Some(us)) => client.execute(RemoveCompanionDeviceSpec::new(&us)).await.is_ok(),
            _ => false,
        };
        connection.close().await;
        is_removed || connection.ended().await == DisconnectCause::LoggedOut
    }
}

/// Nobody can write to a new device before it has published its keys, of which no event tells.
async fn settle(connection: &Connection) -> Result<(), DisconnectCause> {
    connection.until(|it| it.is_settled.then_some(())).await?;
    let keys = connection.client().persistence_manager();
    while !keys.get_device_snapshot().server_has_prekeys {
        connection.ready().await?;
        sleep(KEYS_POLL).await;
    }
    Ok(())
}

/// Shows each code as it comes, until one has been scanned.
async fn show_codes(
    connection: &Connection,
    show: &(dyn Fn(&str) + Sync),
) -> Result<(), DisconnectCause> {
    let mut shown = None;
    loop {
        let news = |it: &Progress| match &it.code {
            _ if it.is_paired => Some(None),
            code => (*code != shown).then(|| code.clone()),
        };
        let Some(code) = connection.until(news).await? else { return Ok(()) };
        show(&code);
        shown = Some(code);
    }
}

//! All that a build without the `linked` feature knows of a linked device.

use std::path::PathBuf;
use std::sync::Arc;

use drover_domain::Failure;
use drover_domain::chat::{Account, Channel};

#[derive(Clone, PartialEq, Eq)]
pub struct LinkedSettings {
    pub account: Account,
    /// Stands in for all of WhatsApp's hosts.
    pub api_root: Option<String>,
    pub proxy: Option<String>,
    /// This account's alone.
    pub folder: PathBuf,
    pub reads_own_chat: bool,
}

impl LinkedSettings {
    #[cfg(feature = "linked")]
    pub fn build(self) -> Result<Arc<dyn Channel>, Failure> {
        Ok(Arc::new(crate::linked::Linked::new(self)?))
    }

    #[cfg(not(feature = "linked"))]
    pub fn build(self) -> Result<Arc<dyn Channel>, Failure> {
        Err(drover_domain::FailureKind::Config.because(format!(
            "This build of Drover cannot link a WhatsApp account. Build it with `--features whatsapp-web`, \
             or set {}.phoneNumberId to use the Cloud API.",
            self.account.config_path()
        )))
    }
}

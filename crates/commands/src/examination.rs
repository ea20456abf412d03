//! The doctor's checks, on the config and the connections that this process has.

use drover_config::{ConfigFile, IfMissing};
use drover_delivery::{AccountStatus, ConnectionState};
use drover_doctor::{AccountHealth, Doctor, Gateway, Report};

use crate::services::CommandServices;

impl CommandServices {
    /// With `probe`, the doctor also starts each installed harness.
    pub async fn examine(&self, probe: bool) -> Report {
        let snapshot = self.engine.snapshot();
        let usual = || ConfigFile::new(&snapshot.paths.config(), IfMissing::UseDefaults);
        let file = snapshot.config.file.clone().unwrap_or_else(usual);
        let gateway = Gateway::Answers(self.accounts.all().into_iter().map(health).collect());
        let doctor =
            Doctor { paths: &snapshot.paths, file: &file, snapshot: Ok(&snapshot), gateway };
        doctor.examine(probe.then_some(&|_, _| {})).await
    }

    /// What would stop work with nobody there. It sends the owner a test message.
    pub async fn examine_leaving(&self) -> Result<Report, drover_domain::Failure> {
        Box::pin(self.runner.examine_leaving(self.examine(true).await)).await
    }
}

fn health(AccountStatus { account, state, problem, .. }: AccountStatus) -> AccountHealth {
    AccountHealth {
        account,
        is_connected: state == ConnectionState::Connected,
        has_stopped: state == ConnectionState::Stopped,
        problem,
    }
}

//! The doctor's checks, on the config and the links that this process has.

use drover_config::{ConfigFile, IfMissing};
use drover_doctor::{Doctor, Gateway, Link, Report};

use crate::{Chat, LinkState, LinkStatus};

impl Chat {
    /// With `probe`, it also starts each installed harness.
    pub async fn examine(&self, probe: bool) -> Report {
        let setup = self.engine.setup();
        let usual = || ConfigFile::new(&setup.paths.config(), IfMissing::UseDefaults);
        let file = setup.config.file.clone().unwrap_or_else(usual);
        let gateway = Gateway::Answers(self.links.lock().values().map(link).collect());
        let doctor = Doctor { paths: &setup.paths, file: &file, setup: Ok(&setup), gateway };
        doctor.examine(probe.then_some(&|_, _| {})).await
    }
}

fn link(LinkStatus { account, state, problem, .. }: &LinkStatus) -> Link {
    Link {
        account: account.clone(),
        is_connected: *state == LinkState::Connected,
        has_stopped: *state == LinkState::Stopped,
        problem: problem.clone(),
    }
}

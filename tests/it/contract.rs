use std::sync::Arc;

use drover_domain::{AgentId, Harness, PermissionProfile, WorkerSpec};
use drover_process::Lease;
use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::contract::{Behaviour, Subject};
use serde_json::json;

use crate::rig::Rig;

struct Acp {
    lease: Lease,
    rig: Rig,
}

impl Acp {
    fn new(profile: Profile) -> Self {
        let rig = Rig::with(profile);
        Self { lease: Lease::try_take(&rig.path("lock")).unwrap().unwrap(), rig }
    }
}

impl Subject for Acp {
    fn harness(&self) -> Arc<dyn Harness> {
        let (host, config) = self.rig.host();
        host.setup(config).harnesses.get(&"scripted".parse().unwrap()).unwrap()
    }

    fn spec(&self) -> WorkerSpec {
        WorkerSpec {
            agent: AgentId::main(),
            cwd: self.rig.path("repo"),
            resume: None,
            permissions: PermissionProfile::default(),
            custody: self.lease.custody(),
        }
    }

    fn prompt(&self, behaviour: Behaviour<'_>) -> String {
        script(&match behaviour {
            Behaviour::Say(chunks) => chunks.iter().copied().map(Step::say).collect(),
            Behaviour::Recall => vec![Step::Recall],
            Behaviour::Linger => vec![Step::Daemon, Step::say("working"), Step::AwaitCancel],
            Behaviour::Write(path) => vec![Step::write(path.to_str().unwrap())],
            Behaviour::Fail => {
                vec![Step::Fail(json!({ "code": -32603, "message": "Internal error" }))]
            }
        })
    }

    fn pids(&self) -> Vec<i32> {
        self.rig.journal.pids()
    }
}

mod acp_with_resume_and_config_options {
    use super::*;

    drover_testkit::harness_contract!(Acp::new(Profile {
        can_resume: true,
        controls: Controls::ConfigOptions,
        ..Profile::default()
    }));
}

mod acp_with_load_and_legacy_controls {
    use super::*;

    drover_testkit::harness_contract!(Acp::new(Profile {
        controls: Controls::Legacy,
        ..Profile::default()
    }));
}

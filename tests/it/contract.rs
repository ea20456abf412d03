use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_app::System;
use drover_domain::{
    AgentId, Harness, PermissionProfile, SessionId, SessionKey, TurnOptions, Wanted, WorkerSpec,
};
use drover_process::Lease;
use drover_store::Store;
use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::claude::Front;
use drover_testkit::contract::{Behaviour, Subject};
use drover_testkit::model::Move;
use serde_json::json;

use crate::native::{Bench, MODEL};
use crate::rig::Rig;

fn spec(rig: &Rig, lease: &Lease) -> WorkerSpec {
    WorkerSpec {
        trust: drover_domain::Trust::Untrusted,
        variables: <_>::default(),
        agent: AgentId::main(),
        key: SessionKey::main(AgentId::main()),
        session: SessionId::random(),
        cwd: rig.path("repo"),
        resume: None,
        permissions: PermissionProfile::default(),
        sandbox: None,
        process_owner: lease.owner(),
        history: Arc::new(Store::open(&rig.path("histories.db")).unwrap()),
        bridges: Vec::new(),
        bridge_port: None,
        detach_limit: None,
        progress: None,
    }
}

struct Acp {
    /// With one, the worker is in a host.
    detach_limit: Option<Duration>,
    lease: Lease,
    rig: Rig,
}

impl Acp {
    fn new(profile: Profile) -> Self {
        let rig = Rig::with(profile);
        let lease = Lease::try_take(&rig.path("lock")).unwrap().unwrap();
        Self { detach_limit: None, lease, rig }
    }
}

impl Subject for Acp {
    fn harness(&self) -> Arc<dyn Harness> {
        let (system, config) = self.rig.system();
        system.snapshot(config).harnesses.get(&"scripted".parse().unwrap()).unwrap()
    }

    fn spec(&self) -> WorkerSpec {
        WorkerSpec { detach_limit: self.detach_limit, ..spec(&self.rig, &self.lease) }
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

mod acp_in_a_host {
    use super::*;

    fn hosted() -> Acp {
        let profile = Profile { controls: Controls::ConfigOptions, ..Profile::default() };
        Acp { detach_limit: Some(Duration::from_mins(1)), ..Acp::new(profile) }
    }

    drover_testkit::harness_contract!(hosted());
}

mod acp_with_load_and_legacy_controls {
    use super::*;

    drover_testkit::harness_contract!(Acp::new(Profile {
        controls: Controls::Legacy,
        ..Profile::default()
    }));
}

mod acp_behind_the_bridge {
    use super::*;

    fn bridged() -> Acp {
        let subject = Acp::new(Profile {
            http_mcp: true,
            controls: Controls::ConfigOptions,
            ..Profile::default()
        });
        subject.rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true } }));
        subject
    }

    drover_testkit::harness_contract!(bridged());
}

/// A runtime on the strict model.
struct OnAModel {
    lease: Lease,
    system: System,
    bench: Bench,
    /// How its model writes a file.
    write: fn(&Path) -> Move,
    pids: fn(&Bench) -> Vec<i32>,
    _front: Option<Front>,
}

impl Subject for OnAModel {
    fn harness(&self) -> Arc<dyn Harness> {
        self.system
            .snapshot(self.bench.system().1)
            .runtimes
            .for_model(&AgentId::main(), &Wanted::preferred(MODEL))
            .unwrap()
            .1
    }

    fn spec(&self) -> WorkerSpec {
        spec(&self.bench, &self.lease)
    }

    fn options(&self) -> TurnOptions {
        TurnOptions { model: Some(Wanted::preferred(MODEL)), ..TurnOptions::default() }
    }

    fn prompt(&self, behaviour: Behaviour<'_>) -> String {
        self.bench.model.script([match behaviour {
            Behaviour::Say(chunks) => {
                Move::Chunks(chunks.iter().map(ToString::to_string).collect())
            }
            Behaviour::Recall => Move::Recall,
            Behaviour::Linger => Move::Linger("working".into()),
            Behaviour::Write(path) => (self.write)(path),
            Behaviour::Fail => Move::refuse(400, "no"),
        }])
    }

    fn pids(&self) -> Vec<i32> {
        (self.pids)(&self.bench)
    }

    async fn stop(&self) {
        self.system.helpers.stop().await;
    }
}

impl OnAModel {
    fn new(bench: Bench) -> Self {
        Self {
            lease: Lease::try_take(&bench.path("lock")).unwrap().unwrap(),
            system: bench.system().0,
            bench,
            write: |path| Move::call("write", json!({ "path": path, "content": "new" })),
            pids: crate::codex::servers,
            _front: None,
        }
    }
}

mod native {
    use super::*;

    drover_testkit::harness_contract!(OnAModel::new(Bench::new()));
}

mod claude_cli {
    use super::*;
    use crate::native::cli_backends::{bench, bridged_call, starts};

    fn subject() -> OnAModel {
        let (bench, front) = bench();
        OnAModel {
            write: |path| bridged_call("write", json!({ "path": path, "content": "new" })),
            pids: |bench| starts(bench).into_iter().map(|(pid, _)| pid).collect(),
            _front: front,
            ..OnAModel::new(bench)
        }
    }

    drover_testkit::harness_contract!(subject());
}

mod codex {
    use super::*;

    drover_testkit::harness_contract!(OnAModel {
        write: crate::codex::patch,
        ..OnAModel::new(crate::codex::bench())
    });
}

mod copilot {
    use super::*;

    drover_testkit::harness_contract!(OnAModel::new(crate::copilot::bench()));
}

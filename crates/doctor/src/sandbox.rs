use std::fmt::Write;

use drover_domain::text::list;
use drover_domain::{PermissionProfile, SessionKey};
use drover_engine::ConfigSnapshot;

use crate::{Check, Status, agents};

const ID: &str = "sandbox";

pub async fn check(snapshot: &ConfigSnapshot) -> Check {
    // A subagent's session is confined under every mode that confines any.
    let confined = |agent: drover_domain::AgentId| {
        snapshot.config.confinement(&SessionKey::subagent(agent.clone()), &agent)
    };
    let of_tools = agents::all(&snapshot.config).into_iter().find_map(confined);
    let mut policies: Vec<_> = snapshot
        .harnesses
        .ids()
        .iter()
        .filter_map(|id| Some((id.clone(), snapshot.config.acp_sandbox(id, false)?)))
        .collect();
    let settings = policies.iter().map(|(_, it)| it.setting.clone());
    let Some(setting) = of_tools.map(|it| it.setting).into_iter().chain(settings).next() else {
        return optional(snapshot).await;
    };
    let Err(failure) = snapshot.runtimes.try_sandbox(&setting).await else {
        let mut message = format!("{setting} asks for one, and it works.");
        while let Some((_, policy)) = policies.first().cloned() {
            let ids = list(policies.extract_if(.., |(_, it)| *it == policy).map(|(id, _)| id));
            let _ = write!(message, "\nFor {ids}: {policy}.");
        }
        return Status::Ok.of(ID, message);
    };
    let check = Status::Fail.of(ID, failure.message.trim_end_matches(" Nothing was run."));
    if !cfg!(target_os = "linux") {
        return check;
    }
    let fix = if failure.message.contains("bubblewrap") {
        "sudo apt install bubblewrap"
    } else if std::path::Path::new("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .exists()
    {
        "sudo apt install apparmor-profiles && sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict"
    } else {
        "sudo sysctl user.max_user_namespaces=15000"
    };
    check.fix(fix)
}

/// `approve-sandboxed` and `/task` work without one, but then ask.
async fn optional(snapshot: &ConfigSnapshot) -> Check {
    let (config, profile) = (&snapshot.config, PermissionProfile::ApproveSandboxed);
    if snapshot.harnesses.ids().iter().all(|it| config.permissions_on(it) != profile) {
        return Status::Ok.of(ID, "The config asks for none.");
    }
    match snapshot.runtimes.try_sandbox(profile.as_str()).await {
        Ok(()) => Status::Ok.of(ID, format!("{profile} asks for one, and it works.")),
        Err(failure) => {
            Status::Warn.of(ID, format!("{failure} Until then agents ask, as under approve-reads."))
        }
    }
}

use drover_domain::SessionKey;
use drover_engine::Setup;

use crate::{Check, Status, agents};

const ID: &str = "sandbox";

pub async fn check(setup: &Setup) -> Check {
    // A subagent's session is confined under every mode that confines any.
    let confined = |agent: drover_domain::AgentId| {
        setup.config.confinement(&SessionKey::subagent(agent.clone()), &agent)
    };
    let Some(confinement) = agents::all(&setup.config).into_iter().find_map(confined) else {
        return Status::Ok.of(ID, "The config asks for none.");
    };
    let Err(failure) = setup.runtimes.try_sandbox(&confinement.setting).await else {
        return Status::Ok.of(ID, format!("{} asks for one, and it works.", confinement.setting));
    };
    let fix = if failure.message.contains("bubblewrap") {
        "sudo apt install bubblewrap"
    } else if std::path::Path::new("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .exists()
    {
        "sudo apt install apparmor-profiles && sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict"
    } else {
        "sudo sysctl user.max_user_namespaces=15000"
    };
    Status::Fail.of(ID, failure.message.trim_end_matches(" Nothing was run.")).fix(fix)
}

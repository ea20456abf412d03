//! What agents may do without asking.

use drover_config::{Change, KeyPath};
use drover_domain::{Failure, PermissionProfile};
use drover_sandbox::Sandbox;

use super::interview::Interview;
use super::{Args, Plan};

const QUESTION: &str = "\nAgents ask before each edit and command. Let them work without asking, in a \
    sandbox that keeps them to their folder?";
const COMMENT: &str =
    "approve-reads asks before each change, and approve-sandboxed only to leave its sandbox.";

pub async fn ask(args: &Args, interview: Interview, plan: &mut Plan) -> Result<(), Failure> {
    let profile = match args.permissions {
        Some(profile) => profile,
        None if plan.context.config.path().exists() => return Ok(()),
        None if interview.is_attended()
            && Sandbox::try_empty(&plan.context.system().helpers).await.is_ok()
            && interview.confirm(QUESTION, "no").await? =>
        {
            PermissionProfile::ApproveSandboxed
        }
        None => PermissionProfile::ApproveReads,
    };
    let change = Change::set(KeyPath::of(&["acp", "permissionMode"]), profile.as_str());
    plan.changes.push(change.explained(COMMENT));
    Ok(())
}

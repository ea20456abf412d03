//! `/acp trust`.

use drover_domain::{FailureKind, Trust};

use super::Text;
use super::changes::target_and_switch;
use crate::context::Context;
use crate::table::Command;

pub async fn trust(context: &Context, command: &Command, text: &str) -> Text {
    let (target, is_revoked) = target_and_switch(command, text, "revoke")?;
    let route = context.target(target).await?;
    let stored = context.stored(&route).await?.ok_or_else(|| {
        FailureKind::Input.because(
            "No turn has run in this session yet, so it has no folder. Its first message asks, if need be.",
        )
    })?;
    let folders = context.engine().folders();
    let folder = folders.trust_scope(&stored.session.cwd);
    let trust = if is_revoked { Trust::Untrusted } else { Trust::Trusted };
    folders.decide_trust(&folder, trust, &context.request.sender.label()).await?;
    Ok(trust.confirmation(&folder))
}

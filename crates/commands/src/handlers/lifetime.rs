//! The commands that end a conversation, a session or a binding. All work on a binding whose
//! session is gone.

use drover_engine::unresolved;

use super::{Text, with_notices};
use crate::binding::SessionBinding;
use crate::context::Context;

pub async fn reset(context: &Context) -> Text {
    if is_stale(context).await? {
        return unfocus(context).await;
    }
    let route = context.current().await?;
    context.engine().reset(route.clone()).await?;
    Ok(format!("Started a new conversation with {}.", context.describe(&route.key).await))
}

pub async fn close(context: &Context, target: &str) -> Text {
    if target.is_empty() && is_stale(context).await? {
        return unfocus(context).await;
    }
    let engine = context.engine();
    let route = context.target(target).await?;
    if context.stored(&route).await?.is_none() && engine.runs_in(Some(&route.key)).is_empty() {
        return Err(unresolved(&route.key.to_string()));
    }
    let name = context.describe(&route.key).await;
    let notices = engine.close(route).await?;
    Ok(with_notices(format!("Closed {name}. Its transcript stays."), notices))
}

pub async fn unfocus(context: &Context) -> Text {
    if let Some(binding) = context.own_binding() {
        let store = context.engine().store();
        // Its next message would otherwise bind it to its project again.
        store.choose_project(binding.anchor.clone(), None).await?;
        store.unbind(binding.anchor.clone()).await?;
        return Ok(format!(
            "This chat is no longer bound to {}.",
            context.describe(&binding.session).await
        ));
    }
    if context.project.is_some() {
        context.engine().store().choose_project(context.anchor(), None).await?;
    }
    Ok(match &context.binding {
        None | Some(SessionBinding::Reply(_)) => "This chat is not bound to a session.",
        Some(SessionBinding::Made(_)) => {
            "This thread follows the binding of its channel. Send /unfocus there."
        }
        Some(SessionBinding::Configured(..)) => {
            "This chat is bound by the config. Remove its entry from bindings."
        }
    }
    .to_owned())
}

async fn is_stale(context: &Context) -> Result<bool, drover_store::Error> {
    let Some(binding) = context.own_binding() else { return Ok(false) };
    Ok(context.engine().store().session(&binding.session).await?.is_none())
}

//! Keeps the menu of each direct chat to the commands that work in its session.

use std::collections::HashMap;
use std::sync::Arc;

use drover_commands::{Menu, Reader};
use drover_delivery::OutboxSender;
use drover_domain::Failure;
use drover_domain::chat::{Address, Anchor, ChatKind, MenuItem};
use drover_engine::{Engine, Route, Run};
use tokio::sync::Mutex;

#[derive(Clone)]
struct Menus {
    engine: Engine,
    outbox: OutboxSender,
    /// Locked across a platform's call, so that an older menu cannot replace a newer one.
    shown: Arc<Mutex<HashMap<Address, Vec<MenuItem>>>>,
}

/// Any run may have changed a chat's session, its agent, or that agent's commands.
pub fn follow(engine: &Engine, outbox: &OutboxSender) -> impl Future<Output = ()> + use<> {
    let menus = Menus { engine: engine.clone(), outbox: outbox.clone(), shown: Arc::default() };
    let mut runs = engine.new_runs();
    async move {
        while let Some(events) = runs.recv().await {
            let (menus, run) = (menus.clone(), events.into_run());
            tokio::spawn(async move {
                if let Err(failure) = menus.renew_after(&run).await {
                    tracing::warn!(%failure, "a chat's menu was not renewed");
                }
            });
        }
    }
}

impl Menus {
    async fn renew_after(&self, run: &Run) -> Result<(), Failure> {
        let request = run.request();
        let is_direct = |at: &Address, kind| kind == ChatKind::Direct && at.thread.is_none();
        let Some((at, _)) = request.origin().filter(|(at, asker)| is_direct(at, asker.kind)) else {
            return Ok(());
        };
        let handle = self.outbox.handle(&at.account)?;
        let Some(platform) = handle.channel.chat_menus() else { return Ok(()) };
        run.ended().await;

        let mut shown = self.shown.lock().await;
        let store = self.engine.store();
        let bound = store.binding(Anchor::Chat(at.clone())).await?.map(|it| it.session);
        let key = bound.as_ref().or(request.unbound.as_ref()).unwrap_or(run.key());
        let Some(stored) = store.session(key).await? else { return Ok(()) };
        let reader = Reader { is_owner: request.sender.is_owner, is_in_chat: true };
        let items = Menu::of(&self.engine, &Route::of(&stored.session), reader).await?.items();
        if shown.get(at) != Some(&items) {
            match platform.set_menu(at, &items).await {
                Ok(()) => drop(shown.insert(at.clone(), items)),
                Err(error) => tracing::warn!(chat = %at, %error, "a chat's menu was refused"),
            }
        }
        Ok(())
    }
}

//! The tools with which an agent reaches people and other sessions. None gives it more rights than the
//! person whose turn it runs: `caller` says who that is, and which sessions they may see.

mod ask;
mod caller;
mod exchange;
mod message;
mod reports;
mod send;
mod spawn;
mod threads;

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use drover_chat::Chat;
use drover_tools::{
    Group, ModelFacts, Offer, Plan, Tool, ToolError, ToolProvider, Toolbox, TurnTools,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::caller::Caller;

/// The engine holds the tools, so they get their way back to it once it exists.
#[derive(Clone, Default)]
pub struct Switchboard(Arc<Mutex<Weak<Chat>>>);

impl Switchboard {
    pub fn connect(&self, chat: &Arc<Chat>) {
        *self.0.lock() = Arc::downgrade(chat);
    }

    fn chat(&self) -> Option<Arc<Chat>> {
        self.0.lock().upgrade()
    }

    fn tool<P, F>(
        &self,
        name: &str,
        description: &str,
        group: Group,
        plan: fn(P, Caller) -> F,
    ) -> Tool
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<Plan, ToolError>> + Send + 'static,
    {
        let line = self.clone();
        Tool::new(name, description, group, move |params, turn_tools: Arc<TurnTools>| {
            let caller = Caller::of(line.chat(), turn_tools);
            async move { plan(params, caller?).await }
        })
    }
}

/// Those of one config. Each is described once, when it is first offered.
pub struct SessionTools {
    line: Switchboard,
    common: OnceLock<Vec<Arc<Tool>>>,
    /// Without ACP, and with it.
    spawn: [OnceLock<Arc<Tool>>; 2],
    /// One for each runtime whose commands are on.
    threads: OnceLock<Vec<Arc<Tool>>>,
}

impl SessionTools {
    pub fn new(line: Switchboard) -> Self {
        Self { line, common: OnceLock::new(), spawn: Default::default(), threads: OnceLock::new() }
    }

    fn common(&self, has_chats: bool) -> Vec<Arc<Tool>> {
        let line = &self.line;
        let message = || {
            line.tool(
                "message",
                "Send a message or file to a chat. Your reply reaches the user without this.",
                Group::Messaging,
                message::send,
            )
            .alone()
            .for_owners()
        };
        let tools = [
            line.tool(
                "ask_user",
                "Ask the user, when you cannot go on without their decision.",
                Group::Sessions,
                ask::ask,
            )
            .alone(),
            line.tool(
                "session_status",
                "Show the time, and a session's model, tokens and tasks.",
                Group::Sessions,
                reports::status,
            ),
            line.tool("sessions_list", "List recent sessions.", Group::Sessions, reports::list)
                .for_owners(),
            line.tool(
                "sessions_history",
                "Read the end of another session's transcript.",
                Group::Sessions,
                reports::history,
            )
            .for_owners(),
            line.tool(
                "agents_list",
                "List the agents that can be spawned.",
                Group::Sessions,
                reports::agents,
            ),
            line.tool(
                "sessions_send",
                "Send a message to another session, and wait for its reply.",
                Group::Sessions,
                send::send,
            )
            .alone()
            .for_owners(),
            line.tool(
                "sessions_yield",
                "End your turn to wait for your tasks. Each one's end wakes you.",
                Group::Sessions,
                spawn::wait,
            )
            .alone(),
        ];
        tools.into_iter().chain(has_chats.then(message)).map(Arc::new).collect()
    }
}

#[async_trait]
impl ToolProvider for SessionTools {
    async fn offer(&self, toolbox: &Toolbox, model: Option<&ModelFacts>) -> Offer {
        let Some(setup) = self.line.chat().map(|chat| chat.engine().setup()) else {
            return Offer::default();
        };
        let (has_acp, [plain, with_acp]) =
            (spawn::check_acp(&setup, toolbox, model).is_ok(), &self.spawn);
        let spawn = if has_acp { with_acp } else { plain }
            .get_or_init(|| Arc::new(spawn::tool(&self.line, has_acp.then_some(&setup))));
        let common = self.common.get_or_init(|| self.common(!toolbox.config().accounts.is_empty()));
        let threads = self.threads.get_or_init(|| {
            let on = setup.runtimes.threads().into_iter().filter(|it| it.check_commands().is_ok());
            on.map(|it| Arc::new(threads::tool(&self.line, it))).collect()
        });
        // A binding leads out of a sandbox, and a child or an ACP agent has no conversation to give away.
        let may_bind =
            model.is_some() && !toolbox.key.is_subagent() && !toolbox.workspace.is_sandboxed();
        let threads = threads.iter().filter(|_| may_bind);
        Offer {
            tools: common.iter().chain([spawn]).chain(threads).cloned().collect(),
            warnings: Vec::new(),
        }
    }
}

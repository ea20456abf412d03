//! The tools with which an agent reaches people and other sessions, and makes jobs.
//! None gives it more rights than the
//! person whose turn it runs: its `ToolCaller` says who that is, and which sessions they may see.
//! The tools that give other sessions work are in `drover-delegation`, and are offered here too.

mod ask;
mod cron;
mod message;
mod reports;
mod threads;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use drover_delegation::{ToolMaker, send, spawn};
use drover_tools::{Group, ModelFacts, Offer, Tool, ToolProvider, Toolbox};

/// The tools of one config. Each is described once, when it is first offered.
pub struct SessionTools {
    maker: ToolMaker,
    common: OnceLock<Vec<Arc<Tool>>>,
    /// Without ACP, and with it.
    spawn: [OnceLock<Arc<Tool>>; 2],
    /// One for each runtime whose commands are on.
    threads: OnceLock<Vec<Arc<Tool>>>,
}

impl SessionTools {
    pub fn new(maker: ToolMaker) -> Self {
        Self { maker, common: OnceLock::new(), spawn: Default::default(), threads: OnceLock::new() }
    }

    fn common(&self, has_chats: bool) -> Vec<Arc<Tool>> {
        let maker = &self.maker;
        let message = || {
            maker
                .tool(
                    "message",
                    "Send a message or file to a chat. Your reply reaches the user without this.",
                    Group::Messaging,
                    message::send,
                )
                .alone()
                .for_owners()
        };
        let tools = [
            maker
                .tool(
                    "ask_user",
                    "Ask the user, when you cannot go on without their decision.",
                    Group::Sessions,
                    ask::ask,
                )
                .alone(),
            maker.tool(
                "session_status",
                "Show the time, and a session's model, tokens and tasks.",
                Group::Sessions,
                reports::status,
            ),
            maker
                .tool("sessions_list", "List recent sessions.", Group::Sessions, reports::list)
                .for_owners(),
            maker
                .tool(
                    "sessions_history",
                    "Read the end of another session's transcript.",
                    Group::Sessions,
                    reports::history,
                )
                .for_owners(),
            maker.tool(
                "agents_list",
                "List the agents that can be spawned.",
                Group::Sessions,
                reports::agents,
            ),
            maker
                .tool(
                    "sessions_send",
                    "Send a message to another session, and wait for its reply.",
                    Group::Sessions,
                    send::send,
                )
                .alone()
                .for_owners(),
            maker
                .tool(
                    "sessions_yield",
                    "End your turn to wait for your tasks. Each one's end wakes you.",
                    Group::Sessions,
                    spawn::wait,
                )
                .alone(),
            maker
                .tool(
                    "cron",
                    "Schedule work in this project, which then runs unattended.",
                    Group::Automation,
                    cron::cron,
                )
                .alone()
                .for_owners(),
        ];
        tools.into_iter().chain(has_chats.then(message)).map(Arc::new).collect()
    }
}

#[async_trait]
impl ToolProvider for SessionTools {
    async fn offer(&self, toolbox: &Toolbox, model: Option<&ModelFacts>) -> Offer {
        let Some(snapshot) = self.maker.snapshot() else {
            return Offer::default();
        };
        let has_acp = spawn::check_acp(&snapshot, toolbox, model).is_ok();
        let [plain, with_acp] = &self.spawn;
        let spawn = if has_acp { with_acp } else { plain }
            .get_or_init(|| Arc::new(spawn::tool(&self.maker, has_acp.then_some(&snapshot))));
        let common = self.common.get_or_init(|| self.common(!toolbox.config().accounts.is_empty()));
        let threads = self.threads.get_or_init(|| {
            let on =
                snapshot.runtimes.threads().into_iter().filter(|it| it.check_commands().is_ok());
            on.map(|it| Arc::new(threads::tool(&self.maker, it))).collect()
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
